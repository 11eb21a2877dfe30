//! Findings that a DBA has accepted, each for a reason and until a date.

pub mod file;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use toml::value::Date;

use super::{Audit, Code, DAY, Finding, Verdict};
use crate::memory::{self, Gather, Room};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    None,
    Role(String),
    Rule(String),
    /// A setting is the object of its findings.
    Object(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub code: Code,
    pub subject: Subject,
    pub reason: String,
    pub until: Date,
}

/// The kinds of [`Subject`], to look one up without owning its text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    None,
    Role(&'a str),
    Rule(&'a str),
    Object(&'a str),
}

impl Entry {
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
        let (year, month) = (i32::from(year) - i32::from(month < 3), (i32::from(month) + 9) % 12);
        365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + i32::from(day)
            - 730_426
    }

    pub fn is_about_passwords(&self) -> bool {
        Code::OF_PASSWORDS.contains(&self.code)
    }

    fn key(&self) -> (Code, Key<'_>) {
        let key = match &self.subject {
            Subject::None => Key::None,
            Subject::Role(role) => Key::Role(role),
            Subject::Rule(rule) => Key::Rule(rule),
            Subject::Object(object) => Key::Object(object),
        };
        (self.code, key)
    }
}

/// An entry, and what it came to.
pub struct Exception {
    pub entry: Entry,
    pub is_expired: bool,
    /// Those that it names; `None` if its rule did not run.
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

/// The entries, or why the file is of no use.
pub type AcceptedFile = Result<Vec<Entry>, String>;

impl Audit {
    /// Takes the accepted findings out. `now` is in microseconds since 2000, in UTC.
    pub fn accept(&mut self, file: AcceptedFile, now: i64, poll: crate::Poll) {
        let entries = file.unwrap_or_else(|fault| {
            let detail =
                format!("Nothing is accepted, as the accepted file cannot be used: {fault}.");
            let gap = Finding::not_checked(
                detail,
                "Mend the file. It is read at each use, so no reload is needed.",
            );
            self.other_gaps.push(gap.of_object("pg_scram.accepted_file"));
            Vec::new()
        });
        let is_expired = |entry: &Entry| i64::from(entry.last_day()) < now.div_euclid(DAY);
        let mut named: Named = memory::with_capacity(entries.len());
        let mut has_entries = vec![false; self.verdicts.len()];
        for entry in &entries {
            named.entry(entry.key()).or_default().0 |= !is_expired(entry);
            has_entries[entry.code as usize] = true;
        }
        for (verdict, _) in self.verdicts.iter_mut().zip(has_entries).filter(|(_, has)| *has) {
            let Verdict::Ran { findings, accepted, .. } = verdict else { continue };
            let before = findings.len();
            findings.retain(|finding| {
                poll();
                !is_accepted(finding, &named)
            });
            *accepted = before - findings.len();
        }
        let counts: Vec<usize> = entries.iter().map(|entry| named[&entry.key()].1.get()).gather();
        self.exceptions.room_for(entries.len());
        for (entry, count) in entries.into_iter().zip(counts) {
            let has_run = !entry.is_about_passwords()
                || matches!(self.verdict(entry.code), Verdict::Ran { .. });
            self.exceptions.push(Exception {
                is_expired: is_expired(&entry),
                findings: has_run.then_some(count),
                entry,
            });
        }
    }
}

/// For each subject: whether some entry for it is in force, and how many findings it names.
type Named<'a> = HashMap<(Code, Key<'a>), (bool, Cell<usize>)>;

/// A finding is named by its role if it has one; else by its object, or by the rule of each of its lines.
fn is_accepted(finding: &Finding, named: &Named) -> bool {
    let own = match (&finding.role_name, &finding.object) {
        (Some(role), _) => Some(Key::Role(role)),
        // Such a label leaves some of its lines unnamed.
        (None, Some(_)) if finding.rules.len() > crate::hba::MOST_LABELLED => None,
        (None, Some(object)) => Some(Key::Object(object)),
        (None, None) => Some(Key::None),
    };
    let rules: HashSet<Key> = finding.rules.iter().map(|rule| Key::Rule(rule)).gather();
    let by = |keys: &[Key]| {
        let entries = || keys.iter().map(|&key| named.get(&(finding.code, key)));
        let is_named = !keys.is_empty() && entries().all(|entry| entry.is_some());
        is_named
            && entries().flatten().fold(true, |all, (is_in_force, count)| {
                count.set(count.get() + 1);
                all && *is_in_force
            })
    };
    by(own.as_slice()) | by(&rules.into_iter().gather::<Vec<_>>())
}
