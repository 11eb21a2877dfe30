//! Finds the passwords that the catalogs and pg_stat_statements hold in the clear.
//!
//! Only the place and the remote user's name are kept, and never the password.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::audit::{StoredKind, StoredPassword, UserMapping};
use scram_core::base::{RemoteLogin, ReserveOrFail, check_for_interrupts};
use scram_core::cluster::Roles;
use scram_core::redact::{setting_shows_secret, statement_shows_secret};

use crate::catalog::databases::Databases;
use crate::pg::encoding;
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::{Array, NameData, Text};

/// Those that belong to no single database.
pub fn passwords(roles: &Roles, databases: &Databases) -> Result<Vec<StoredPassword>> {
    let mut found = in_subscriptions()?;
    add_settings(roles, databases, &mut found)?;
    let kind = match count_statements_with_secret() {
        Ok(0) => None,
        Ok(count) => Some(StoredKind::Statements(count)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => Some(StoredKind::UnreadStatements(error.kind().to_string())),
    };
    found.extend(kind.map(|kind| StoredPassword { object: "pg_stat_statements".into(), kind }));
    Ok(found)
}

/// This reads the extension's file, so that it works from any database and runs no SQL. A zero ends each text.
fn count_statements_with_secret() -> io::Result<usize> {
    let mut file =
        BufReader::with_capacity(1 << 16, File::open("pg_stat_tmp/pgss_query_texts.stat")?);
    let (mut text, mut count) = (Vec::new(), 0);
    while let block @ [_, ..] = file.fill_buf()? {
        check_for_interrupts();
        for piece in block.split_inclusive(|&byte| byte == 0) {
            text.reserve_or_fail(piece.len()).extend_from_slice(piece);
            if text.pop_if(|byte| *byte == 0).is_some() {
                count += usize::from(statement_shows_secret(&text));
                text.clear();
            }
        }
        let length = block.len();
        file.consume(length);
    }
    Ok(count)
}

fn add_settings(
    roles: &Roles,
    databases: &Databases,
    found: &mut Vec<StoredPassword>,
) -> Result<()> {
    scan!(
        Source::All(Catalog::DB_ROLE_SETTING),
        |setdatabase: Oid, setrole: Oid, setconfig: Option<Array<Text>>| {
            for entry in setconfig.iter().flat_map(Array::iter).flatten() {
                let mut parts = entry.0.splitn(2, |&byte| byte == b'=');
                let [name, value] = std::array::from_fn(|_| parts.next().unwrap_or_default());
                if let Some(role) =
                    roles.one_or_all(setrole).filter(|_| setting_shows_secret(name, value))
                {
                    let role = role.map(|id| format!(" for role {}", roles[id].name));
                    let database =
                        databases.name_of(setdatabase).map(|name| format!(" in database {name}"));
                    let object = format!(
                        "setting {}{}{}",
                        encoding::name(name),
                        role.unwrap_or_default(),
                        database.unwrap_or_default()
                    );
                    found.push_or_fail(StoredPassword { object, kind: StoredKind::Setting });
                }
            }
        }
    )
}

/// Those of the database that this process is connected to.
pub fn in_user_mappings() -> Result<Vec<UserMapping>> {
    let mut found = Vec::new();
    scan!(
        Source::All(Catalog::USER_MAPPING),
        |umuser: Oid, umserver: Oid, umoptions: Option<Array<Text>>| {
            let mut login = RemoteLogin::default();
            for option in umoptions.iter().flat_map(Array::iter).flatten() {
                let mut parts = option.0.splitn(2, |&byte| byte == b'=');
                login.note(parts.next().unwrap_or_default(), parts.flatten().copied());
            }
            if login.has_password {
                let mut server = String::new();
                scan!(Source::ByOid(Catalog::FOREIGN_SERVER, umserver), |srvname: NameData| {
                    server = encoding::shown(srvname.0);
                })?;
                let remote_user = login.user.map(|user| encoding::shown(&user));
                found.push_or_fail(UserMapping { role: umuser.to_u32(), server, remote_user });
            }
        }
    )?;
    Ok(found)
}

fn in_subscriptions() -> Result<Vec<StoredPassword>> {
    let mut found = Vec::new();
    scan!(Source::All(Catalog::SUBSCRIPTION), |subname: NameData, subconninfo: Option<Text>| {
        // From 19 on, a subscription can use a foreign server and its user mapping instead.
        let Some(conninfo) = subconninfo else { return Ok(()) };
        let login = RemoteLogin::parse(&conninfo);
        if login.has_password {
            found.push_or_fail(StoredPassword {
                object: format!("subscription {}", encoding::name(subname.0)),
                kind: StoredKind::Remote { user: login.user.map(|user| encoding::name(&user)) },
            });
        }
    })?;
    Ok(found)
}
