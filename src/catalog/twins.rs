//! Reads what the catalogs say of twins, for code that looks at one role.
//!
//! The name and the membership are looked up first, so a role that has nothing to do with a twin costs no
//! scan.

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::base::{CollectOrFail, MAX_NAME_BYTES, ReserveOrFail};
use scram_core::cluster::{Login, TWIN_SETTING, TWIN_SUFFIX, TwinMark, twin_name};
use scram_core::rotation::twin_settings::{ALL, SettingsRow};

use crate::catalog::config;
use crate::catalog::databases::Databases;
use crate::pg::role::rights::RoleOid;
use crate::pg::scan::{Catalog, Moment, Source, scan};
use crate::pg::server;
use crate::pg::sql::{Array, Text};

/// If this has the name and the membership of a twin, its own OID and its role's name.
fn likely_twin(name: &[u8]) -> Option<(RoleOid, &[u8])> {
    let role = name.strip_suffix(TWIN_SUFFIX).filter(|_| name.len() <= MAX_NAME_BYTES)?;
    Some((RoleOid::named(name).filter(|twin| twin.is_member_of(role))?, role))
}

fn mark_of(name: &[u8]) -> Option<TwinMark> {
    let (twin, role) = likely_twin(name)?;
    let settings = config::scoped(Moment::Now, &[TWIN_SETTING]).ok()?;
    let own =
        settings.iter().find(|own| (own.role, own.database) == (twin.into(), Oid::INVALID))?;
    TwinMark::parse(&own.value).filter(|mark| mark.role == role)
}

/// If this is a twin, its role's name. The mark cannot be read during a login, so there the name and
/// the membership decide.
pub fn role_of(name: &[u8]) -> Option<&[u8]> {
    let (_, role) = likely_twin(name)?;
    (server::database() == Oid::INVALID || mark_of(name).is_some()).then_some(role)
}

/// Whether this login is out of use, because its partner is the current one and no rotation is open.
pub fn is_idle(name: &[u8]) -> bool {
    let rests_on = |login, mark: TwinMark| mark.started.is_none() && mark.current == login;
    mark_of(name).is_some_and(|mark| rests_on(Login::Role, mark))
        || mark_of(&twin_name(name)).is_some_and(|mark| rests_on(Login::Twin, mark))
}

/// What `ALTER ROLE ... SET` has stored for a role, or with [`ALL`] for every role.
pub fn settings_of(role: u32, databases: &Databases) -> Result<Vec<SettingsRow>> {
    let mut rows = Vec::new();
    scan!(
        Source::All(Catalog::DB_ROLE_SETTING),
        |setdatabase: Oid, setrole: Oid, setconfig: Option<Array<Text>>| {
            let database = setdatabase.to_u32();
            if setrole.to_u32() == role
                && (database == ALL || databases.name_of(setdatabase).is_some())
            {
                let entries = setconfig.iter().flat_map(Array::iter).flatten();
                let entries = entries.map(|entry| entry.to_vec()).collect_or_fail();
                rows.push_or_fail(SettingsRow { database, entries });
            }
        }
    )?;
    Ok(rows)
}
