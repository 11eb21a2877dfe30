//! Reads the settings and the security labels of roles, of which their twins have copies.
//!
//! One role's are read by index. The audit compares those of all pairs in one scan of each catalog.

use std::collections::{HashMap, HashSet};

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::audit::Uncopied;
use scram_core::base::{CollectOrFail, ReserveOrFail};
use scram_core::cluster::{Pair, Roles};
use scram_core::rotation::twin_settings::{self, ALL, SettingsRow};

use crate::catalog::databases::Databases;
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::{Array, Text};

#[derive(PartialEq, Eq)]
pub struct Label {
    pub provider: Vec<u8>,
    pub text: Vec<u8>,
}

/// By the OID of the role.
type ByRole<T> = HashMap<u32, Vec<T>>;

/// What `ALTER ROLE ... SET` has stored for a role, or with [`ALL`] for every role.
pub fn settings_of(role: u32, databases: &Databases) -> Result<Vec<SettingsRow>> {
    let mut rows = ByRole::new();
    for database in databases.oids().chain([ALL]) {
        read_settings(Source::Settings { database, role }, &mut rows)?;
    }
    Ok(rows.remove(&role).unwrap_or_default())
}

pub fn labels_of(role: u32) -> Result<Vec<Label>> {
    Ok(read_labels(Source::LabelsOf(role))?.remove(&role).unwrap_or_default())
}

pub fn uncopied(roles: &Roles) -> Result<Uncopied> {
    let pairs: Vec<Pair> = Pair::all(roles).collect_or_fail();
    if pairs.is_empty() {
        return Ok(Uncopied::default());
    }
    let mut settings = ByRole::new();
    read_settings(Source::All(Catalog::DB_ROLE_SETTING), &mut settings)?;
    let labels = read_labels(Source::All(Catalog::SHSECLABEL))?;
    Ok(Uncopied {
        settings: twins_that_lack(&pairs, &settings, twin_settings::lacks_any),
        labels: twins_that_lack(&pairs, &labels, |twin, role| {
            role.iter().any(|label| !twin.contains(label))
        }),
    })
}

/// `lacks` is given the twin's items, and then the role's.
fn twins_that_lack<T>(
    pairs: &[Pair],
    items: &ByRole<T>,
    lacks: fn(&[T], &[T]) -> bool,
) -> HashSet<u32> {
    let of = |login: u32| items.get(&login).map_or(&[][..], Vec::as_slice);
    let lacking = pairs.iter().filter(|pair| lacks(of(pair.twin().oid), of(pair.role().oid)));
    lacking.map(|pair| pair.twin().oid).collect_or_fail()
}

fn read_settings(source: Source, rows: &mut ByRole<SettingsRow>) -> Result<()> {
    scan!(source, |setdatabase: Oid, setrole: Oid, setconfig: Option<Array<Text>>| {
        let entries = setconfig.iter().flat_map(Array::iter).flatten();
        let entries = entries.map(|entry| entry.to_vec()).collect_or_fail();
        let row = SettingsRow { database: setdatabase.to_u32(), entries };
        rows.reserve_or_fail(1).entry(setrole.to_u32()).or_default().push_or_fail(row);
    })
}

fn read_labels(source: Source) -> Result<ByRole<Label>> {
    let mut labels = ByRole::new();
    scan!(source, |objoid: Oid, classoid: Oid, provider: Text, label: Text| {
        if classoid == Catalog::AUTHID.oid() {
            let label = Label { provider: provider.to_vec(), text: label.to_vec() };
            labels.reserve_or_fail(1).entry(objoid.to_u32()).or_default().push_or_fail(label);
        }
    })?;
    Ok(labels)
}
