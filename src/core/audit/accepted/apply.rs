//! Takes the accepted findings out of an audit.
//!
//! A finding is accepted if an entry in force has its code and its subject. A finding about several
//! pg_hba lines needs an entry for each line. Every entry also counts the findings that it matches,
//! so that an unused one can be shown.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use crate::audit::accepted::entry::{AcceptedEntry, AcceptedFile, Exception, Key};
use crate::audit::finding::Finding;
use crate::audit::results::Audit;
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::time::DAY;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts, memory};
use crate::hba::MOST_LABELLED;

impl Audit {
    /// Takes the accepted findings out. `now` is in microseconds since 2000, in UTC.
    pub fn accept(&mut self, file: AcceptedFile, now: i64) {
        let entries = file.unwrap_or_else(|fault| {
            let detail = format!(
                "No finding is accepted, because the accepted file cannot be used: {fault}."
            );
            let not_checked = Finding::not_checked(
                detail,
                "Correct the file. It is read at each use, so no reload is needed.",
            );
            self.other_unchecked.push(not_checked.of_object("pg_scram.accepted_file"));
            Vec::new()
        });
        let is_expired = |entry: &AcceptedEntry| i64::from(entry.last_day()) < now.div_euclid(DAY);
        let mut acceptances: Acceptances = memory::with_capacity(entries.len());
        let mut has_entries = vec![false; self.verdicts.len()];
        for entry in &entries {
            acceptances.entry(entry.key()).or_default().is_in_force |= !is_expired(entry);
            has_entries[entry.code as usize] = true;
        }
        for (verdict, _) in self.verdicts.iter_mut().zip(has_entries).filter(|(_, has)| *has) {
            let Verdict::Ran { findings, accepted, .. } = verdict else { continue };
            let before = findings.len();
            findings.retain(|finding| {
                check_for_interrupts();
                !is_accepted(finding, &acceptances)
            });
            *accepted = before - findings.len();
        }
        let counts: Vec<usize> =
            entries.iter().map(|entry| acceptances[&entry.key()].findings.get()).collect_or_fail();
        self.exceptions.reserve_or_fail(entries.len());
        for (entry, count) in entries.into_iter().zip(counts) {
            let verdict = self.verdict(entry.code);
            let is_known = match entry.code {
                _ if entry.is_about_passwords() => matches!(verdict, Verdict::Ran { .. }),
                // It may be for a database that was not searched.
                Code::ReadsSecrets | Code::StoredPassword => count > 0 || verdict.is_whole(),
                _ => true,
            };
            self.exceptions.push(Exception {
                is_expired: is_expired(&entry),
                findings: is_known.then_some(count),
                entry,
            });
        }
    }
}

/// What the entries for one code and subject have in common.
#[derive(Default)]
struct Acceptance {
    is_in_force: bool,
    findings: Cell<usize>,
}

type Acceptances<'a> = HashMap<(Code, Key<'a>), Acceptance>;

/// A finding is matched by its role if it has one. Otherwise it is matched by its object, or by its
/// lines.
fn is_accepted(finding: &Finding, acceptances: &Acceptances) -> bool {
    let subject = match (&finding.role_name, &finding.object) {
        (Some(role), _) => Some(Key::Role(role)),
        // This object ends in "and N more", so it does not say which lines are meant.
        (None, Some(_)) if finding.rules.len() > MOST_LABELLED => None,
        (None, Some(object)) => Some(Key::Object(object)),
        (None, None) => Some(Key::None),
    };
    let rules: HashSet<Key> = finding.rules.iter().map(|rule| Key::Rule(rule)).collect_or_fail();
    let rules: Vec<Key> = rules.into_iter().collect_or_fail();
    let other_names =
        finding.other_names.iter().filter(|&name| finding.object.as_ref() != Some(name));
    // All are tried, so that all matching entries count the finding.
    let by_subject = (subject.into_iter().chain(other_names.map(|name| Key::Object(name))))
        .filter(|&key| count_match(finding.code, &[key], acceptances))
        .count();
    let by_rules = count_match(finding.code, &rules, acceptances);
    by_subject > 0 || by_rules
}

/// If each key has an entry, this counts a finding for each. Returns whether they are also all in
/// force.
fn count_match(code: Code, keys: &[Key], acceptances: &Acceptances) -> bool {
    let found = || keys.iter().map(|&key| acceptances.get(&(code, key)));
    if keys.is_empty() || found().any(|acceptance| acceptance.is_none()) {
        return false;
    }
    for acceptance in found().flatten() {
        acceptance.findings.set(acceptance.findings.get() + 1);
    }
    found().flatten().all(|acceptance| acceptance.is_in_force)
}
