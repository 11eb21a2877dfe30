//! `scram.hba_access`, which lists the lines of pg_hba that each role can reach.
//!
//! It judges the file as it is on disk, and warns if the server may have loaded another.

use scram_core::Result;
use scram_core::hba::{MethodResult, Model};

use crate::catalog::databases::Databases;
use crate::catalog::{hba, roles};
use crate::gather::arguments;
use crate::pg::server;
use crate::pg::sql::{Array, SetOf, Text, row};

row! {
    pub struct HbaRoute {
        role_name: String,
        object: String,
        rule: String,
        method: &'static str,
        outcome: &'static str,
    }
}

pub fn hba_access(role_names: Option<Array<Text>>) -> Result<SetOf<'static, HbaRoute>> {
    let roles = roles::read(server::now())?;
    let databases = Databases::read()?.open();
    let mut ids = arguments::chosen_roles(role_names, &roles)?;
    ids.retain(|&id| roles[id].can_login);
    ids.sort_unstable_by_key(|&id| roles[id].name.as_bytes());
    let file = hba::read_for_rows()?;
    let maps = hba::read_maps().0.ok();
    Ok(SetOf::pushed(move |push| {
        let model = Model::new(&file, &roles, &databases).with_maps(maps.as_ref());
        for id in ids {
            let role = &roles[id];
            for (line, is_sure) in model.access(id).all() {
                let outcome =
                    if is_sure { model.outcome(line, role) } else { MethodResult::Unknown };
                push(HbaRoute {
                    role_name: role.name.to_string(),
                    object: line.label(),
                    rule: line.rule.to_string(),
                    method: line.method.name(),
                    outcome: outcome.name(),
                })?;
            }
        }
        Ok(())
    }))
}
