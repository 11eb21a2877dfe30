//! One entry of the accepted file.
//!
//! An entry has a code and at most one subject. It stays in force until the end of its last day, in
//! UTC.

use toml::value::Date;

use crate::audit::rules::table::Code;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    None,
    Role(String),
    Rule(String),
    /// This also stands for a setting, which is the object of its findings.
    Object(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AcceptedEntry {
    pub code: Code,
    pub subject: Subject,
    pub reason: String,
    pub until: Date,
}

/// A [`Subject`] that borrows its text, for looking one up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key<'a> {
    None,
    Role(&'a str),
    Rule(&'a str),
    Object(&'a str),
}

impl AcceptedEntry {
    pub fn subject(&self) -> Option<&str> {
        match &self.subject {
            Subject::None => None,
            Subject::Role(text) | Subject::Rule(text) | Subject::Object(text) => Some(text),
        }
    }

    /// In days since 2000-01-01.
    pub fn last_day(&self) -> i32 {
        let Date { year, month, day } = self.until;
        // With years that start in March, the leap day comes last.
        let year = i32::from(year) - i32::from(month < 3);
        let month = (i32::from(month) + 9) % 12;
        365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + i32::from(day)
            - 730_426
    }

    pub fn is_about_passwords(&self) -> bool {
        Code::OF_PASSWORDS.contains(&self.code)
    }

    pub(crate) fn key(&self) -> (Code, Key<'_>) {
        let key = match &self.subject {
            Subject::None => Key::None,
            Subject::Role(role) => Key::Role(role),
            Subject::Rule(rule) => Key::Rule(rule),
            Subject::Object(object) => Key::Object(object),
        };
        (self.code, key)
    }
}

/// An entry, and its effect on an audit.
pub struct Exception {
    pub entry: AcceptedEntry,
    pub is_expired: bool,
    /// How many findings it matches, or `None` if its rule did not run or may have missed them.
    pub findings: Option<usize>,
}

impl Exception {
    pub fn state(&self) -> &'static str {
        match self.findings {
            _ if self.is_expired => "expired",
            Some(0) => "unused",
            _ => "active",
        }
    }
}

/// The entries, or why the file cannot be used.
pub type AcceptedFile = Result<Vec<AcceptedEntry>, String>;
