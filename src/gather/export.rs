//! Gathers an export: this server's record with its sessions and answers, and the records that it has imported.
//!
//! `export_logins` and both sides of an exchange use it. It reads only shared catalogs, so it needs no database.

use scram_core::record::imports_file::Depth;
use scram_core::record::{Export, Server, ServerRecord};
use scram_core::{Error, Result, SqlState};

use crate::catalog::roles::{self, RolesByOid};
use crate::gather::clients;
use crate::pg::encoding::shown;
use crate::state::{imports, keys, login_record, questions};

/// It has the imports that `is_wanted` accepts. With it go warnings of what it lacks.
pub fn gather(is_wanted: impl Fn(&Server) -> bool) -> Result<(Export, Vec<Error>)> {
    login_record::require()?;
    let mut lacks = Vec::new();
    let mut own = clients::own_record(&clients::open_sessions()?, None)?.own;
    own.count_sessions_as_logins();
    own.answers = questions::signed_answers(&own.server)?;
    let imported = match imports::read(Depth::Whole) {
        // An error would stop the very exchange that mends the file.
        Err(error) if error.sqlstate == SqlState::DataCorrupted => {
            lacks.push(Error {
                message: format!("the export has no imports: {}", error.message),
                ..error
            });
            Vec::new()
        }
        other => other?.0,
    };
    let roles = roles::by_oid()?;
    let imported =
        imported.into_iter().map(|import| import.record).filter(|record| is_wanted(&record.server));
    let imported = imported.map(|record| with_names(record, &roles));
    let (mut export, left_out) = Export::new(with_names(own, &roles), imported.collect())?;
    match keys::cluster() {
        Ok(cluster) => {
            clients::change_key(export.servers.iter_mut().collect(), keys::own(), &cluster)?
        }
        Err(error) => {
            lacks.push(Error {
                message: format!("other servers cannot check the export's tags: {}", error.message),
                ..error
            });
        }
    }
    lacks.extend(left_out.iter().map(|server| {
        Error::new(
            SqlState::ProgramLimitExceeded,
            format!("the export leaves out the record of server {}", server.label(shown)),
            "The export has no room for it, or it is dated in the future. Import that server's own export \
             where it is needed.",
        )
    }));
    Ok((export, lacks))
}

/// Gives each role its present name, and leaves out those that have been dropped.
fn with_names(mut record: ServerRecord, roles: &RolesByOid) -> ServerRecord {
    record.retain_roles(|known| {
        let Some(role) = roles.get(&known.role) else { return false };
        known.name = role.name;
        if !role.can_login {
            // Its watch starts only when it is given LOGIN.
            known.watched_seconds = 0;
            known.quiet_seconds = 0;
            known.was_used = false;
            known.was_reset = false;
        }
        true
    });
    record
}
