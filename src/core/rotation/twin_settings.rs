//! Works out the settings that make a twin's sessions the same as its role's.
//!
//! The twin gets a copy of each of the role's settings. Its setting `role` then makes it act as the role,
//! unless the role's own sessions would act as yet another.

use crate::cluster::{TWIN_SETTING, TwinMark};

/// In `pg_db_role_setting`, this OID stands for all databases or for all roles.
pub const ALL: u32 = 0;

/// One row of `pg_db_role_setting`, without its role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsRow {
    pub database: u32,
    /// Each is `name=value`.
    pub entries: Vec<Vec<u8>>,
}

impl SettingsRow {
    fn value(&self, name: &str) -> Option<&[u8]> {
        self.entries.iter().find_map(|entry| value_of(entry, name))
    }

    fn set(&mut self, name: &str, value: &[u8]) {
        self.entries.retain(|entry| value_of(entry, name).is_none());
        self.entries.push([name.as_bytes(), b"=", value].concat());
    }
}

fn value_of<'a>(entry: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (start, rest) = entry.split_at_checked(name.len())?;
    rest.strip_prefix(b"=").filter(|_| start.eq_ignore_ascii_case(name.as_bytes()))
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
    if row_for(&mut rows, ALL).value("role").is_none() {
        // The twin's setting for all databases would override these, which the role's sessions obey.
        for general in of_all {
            let Some(acting) = general.value("role") else { continue };
            let own = row_for(&mut rows, general.database);
            if own.value("role").is_none() {
                own.set("role", acting);
            }
        }
    }
    for row in &mut rows {
        let acting = row.value("role");
        // `none` stands for the role that has logged in.
        if acting == Some(b"none") || acting.is_none() && row.database == ALL {
            row.set("role", &mark.role);
        }
    }
    with_mark(rows, mark)
}

pub fn with_mark(mut rows: Vec<SettingsRow>, mark: &TwinMark) -> Vec<SettingsRow> {
    row_for(&mut rows, ALL).set(TWIN_SETTING, &mark.to_text());
    rows
}
