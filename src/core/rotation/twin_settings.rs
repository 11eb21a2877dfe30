//! Works out the settings that make a twin's sessions the same as its role's.
//!
//! The twin gets a copy of each of the role's settings. Its setting `role` then makes it act as the role,
//! unless the role's own sessions would act as yet another.

use std::collections::BTreeMap;

use crate::cluster::{TWIN_SETTING, TwinMark};

/// In `pg_db_role_setting`, this OID stands for all databases or for all roles.
pub const ALL: u32 = 0;

const ROLE: &[u8] = b"role";
const MARK: &[u8] = TWIN_SETTING.as_bytes();

/// One row of `pg_db_role_setting`, without its role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsRow {
    pub database: u32,
    /// Each is `name=value`.
    pub entries: Vec<Vec<u8>>,
}

impl SettingsRow {
    fn value(&self, name: &[u8]) -> Option<&[u8]> {
        self.entries.iter().find_map(|entry| value_of(entry, name))
    }

    fn set(&mut self, name: &[u8], value: &[u8]) {
        self.entries.retain(|entry| value_of(entry, name).is_none());
        self.entries.push([name, b"=", value].concat());
    }
}

fn value_of<'a>(entry: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = entry.split_at_checked(name.len())?;
    rest.strip_prefix(b"=").filter(|_| start.eq_ignore_ascii_case(name))
}

fn row_for(rows: &mut Vec<SettingsRow>, database: u32) -> &mut SettingsRow {
    let position = rows.iter().position(|row| row.database == database).unwrap_or_else(|| {
        rows.push(SettingsRow { database, entries: Vec::new() });
        rows.len() - 1
    });
    &mut rows[position]
}

/// The twin's settings, from the role's own and from those that apply to all roles.
pub fn for_twin(
    of_role: Vec<SettingsRow>,
    of_all: &[SettingsRow],
    mark: &TwinMark,
) -> Vec<SettingsRow> {
    let mut rows = of_role;
    if row_for(&mut rows, ALL).value(ROLE).is_none() {
        // The twin's setting for all databases would override these, which the role's sessions obey.
        for general in of_all {
            let Some(acting) = general.value(ROLE) else { continue };
            let own = row_for(&mut rows, general.database);
            if own.value(ROLE).is_none() {
                own.set(ROLE, acting);
            }
        }
    }
    for row in &mut rows {
        let acting = row.value(ROLE);
        // `none` stands for the role that has logged in.
        if acting == Some(b"none") || acting.is_none() && row.database == ALL {
            row.set(ROLE, &mark.role);
        }
    }
    with_mark(rows, mark)
}

pub fn with_mark(mut rows: Vec<SettingsRow>, mark: &TwinMark) -> Vec<SettingsRow> {
    row_for(&mut rows, ALL).set(MARK, &mark.to_text());
    rows
}

/// The database and the value of each setting `role` in these rows.
pub fn acting_roles(rows: &[SettingsRow]) -> BTreeMap<u32, Vec<u8>> {
    rows.iter().filter_map(|row| Some((row.database, row.value(ROLE)?.to_vec()))).collect()
}

/// Puts back what was set on the twin alone, wherever the role's own setting is as it was. `before` and `after`
/// come from [`for_twin`].
pub fn keeping_own(
    twin: &[SettingsRow],
    before: &[SettingsRow],
    mut after: Vec<SettingsRow>,
) -> Vec<SettingsRow> {
    for (database, name, value) in ordinary_entries(twin) {
        if value_in(before, database, name) == value_in(&after, database, name) {
            row_for(&mut after, database).set(name, value);
        }
    }
    after
}

/// Whether the twin lacks one of its role's settings, or has another value for it.
pub fn lacks_any(twin: &[SettingsRow], role: &[SettingsRow]) -> bool {
    ordinary_entries(role)
        .any(|(database, name, value)| value_in(twin, database, name) != Some(value))
}

/// The database, the name and the value of each setting but `role` and the mark.
fn ordinary_entries(rows: &[SettingsRow]) -> impl Iterator<Item = (u32, &[u8], &[u8])> {
    let entries = rows.iter().flat_map(|row| row.entries.iter().map(|entry| (row.database, entry)));
    entries.filter_map(|(database, entry)| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        let is_special = [ROLE, MARK].iter().any(|special| special.eq_ignore_ascii_case(name));
        (!is_special).then_some((database, name, &value[1..]))
    })
}

fn value_in<'a>(rows: &'a [SettingsRow], database: u32, name: &[u8]) -> Option<&'a [u8]> {
    rows.iter().find(|row| row.database == database)?.value(name)
}
