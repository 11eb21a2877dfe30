//! Finds the passwords for other servers that the catalogs hold in the clear.
//!
//! Only the place and the remote user's name are kept, and never the password.

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::audit::{RemoteLogin, StoredPassword};
use scram_core::base::ReserveOrFail;
use scram_core::cluster::Roles;

use crate::pg::encoding;
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::{Array, NameData, Text};

/// Searches the user mappings of this database, and the subscriptions of all databases.
pub fn passwords(roles: &Roles) -> Result<Vec<StoredPassword>> {
    let mut found = Vec::new();
    let mut add = |login: RemoteLogin, object| {
        found.push_or_fail(StoredPassword {
            object,
            user: login.user.map(|user| encoding::name(&user)),
        });
    };
    scan!(
        Source::All(Catalog::USER_MAPPING),
        |umuser: Oid, umserver: Oid, umoptions: Option<Array<Text>>| {
            let mut login = RemoteLogin::default();
            for option in umoptions.iter().flat_map(Array::iter).flatten() {
                let mut parts = option.0.splitn(2, |&byte| byte == b'=');
                login.note(parts.next().unwrap_or_default(), parts.flatten().copied());
            }
            let Some(role) = roles.one_or_all(umuser).filter(|_| login.has_password) else {
                return Ok(());
            };
            let role = role.map_or("PUBLIC".into(), |id| roles[id].name.to_string());
            let mut server = String::new();
            scan!(Source::ByOid(Catalog::FOREIGN_SERVER, umserver), |srvname: NameData| server =
                encoding::shown(srvname.0))?;
            add(login, format!("user mapping for {role} on server {server}"));
        }
    )?;
    scan!(Source::All(Catalog::SUBSCRIPTION), |subname: NameData, subconninfo: Option<Text>| {
        // From 19 on, a subscription can use a foreign server and its user mapping instead.
        let Some(conninfo) = subconninfo else { return Ok(()) };
        let login = RemoteLogin::parse(&conninfo);
        if login.has_password {
            add(login, format!("subscription {}", encoding::name(subname.0)));
        }
    })?;
    Ok(found)
}
