//! `hba_access`: the lines of pg_hba that each role can reach.

use scram_core::hba::file::File;
use scram_core::hba::method::Outcome;
use scram_core::hba::model::Model;
use scram_core::{Error, Result, SqlState};

use crate::catalog::databases::Databases;
use crate::catalog::{hba, roles};
use crate::functions::arguments;
use crate::pg::runtime::message;
use crate::pg::sql::array::Array;
use crate::pg::sql::set_of::{SetOf, row};
use crate::pg::sql::value::Text;
use crate::pg::{reload, server};
row! {
    pub struct HbaRoute {
        role_name: String,
        object: String,
        rule: String,
        method: &'static str,
        outcome: &'static str,
    }
}

/// An error for a file that the server would refuse.
pub fn loadable(file: File) -> Result<File> {
    let cause = match file.broken.first() {
        _ if file.loads() => return Ok(file),
        Some(line) => format!("{line} is broken"),
        None => "it is empty or cannot be read".into(),
    };
    Err(Error::new(
        SqlState::ConfigFileError,
        format!("the server could not load pg_hba as it is on disk: {cause}"),
        "Mend what pg_hba_file_rules shows in its error column.",
    ))
}

pub fn hba_access(role_names: Option<Array<Text>>) -> Result<SetOf<'static, HbaRoute>> {
    let (roles, databases) = (roles::read(server::now())?, Databases::read()?.open());
    let mut ids = arguments::chosen_roles(role_names, &roles)?;
    ids.retain(|&id| roles[id].can_login);
    ids.sort_unstable_by_key(|&id| roles[id].name.as_bytes());
    let (file, paths) = hba::read()?;
    let file = loadable(file)?;
    if !reload::has_loaded(&paths) {
        message::warning(
            "pg_hba may have changed after the last reload",
            "These rows are for the file on disk. Other rules may be in force until the next reload.",
        );
    }
    Ok(SetOf::pushed(move |push| {
        let model = Model::new(&file, &roles, &databases);
        for id in ids {
            let role = &roles[id];
            for (line, is_sure) in model.access(id).all() {
                push(HbaRoute {
                    role_name: role.name.to_string(),
                    object: line.label(),
                    rule: line.rule.to_string(),
                    method: line.method.name(),
                    outcome: if is_sure { line.method.outcome(role) } else { Outcome::Unknown }
                        .name(),
                })?;
            }
        }
        Ok(())
    }))
}
