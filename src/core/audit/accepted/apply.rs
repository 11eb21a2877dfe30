use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use crate::audit::accepted::entry::{AcceptedFile, Entry, Exception, Key};
use crate::audit::finding::Finding;
use crate::audit::results::Audit;
use crate::audit::rules::table::Code;
use crate::audit::snapshot::DAY;
use crate::audit::verdict::Verdict;
use crate::base::interrupts::check_for_interrupts;
use crate::base::memory;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::hba::line::MOST_LABELLED;
impl Audit {
    /// Takes the accepted findings out. `now` is in microseconds since 2000, in UTC.
    pub fn accept(&mut self, file: AcceptedFile, now: i64) {
        let entries = file.unwrap_or_else(|fault| {
            let detail =
                format!("Nothing is accepted, as the accepted file cannot be used: {fault}.");
            let not_checked = Finding::not_checked(
                detail,
                "Mend the file. It is read at each use, so no reload is needed.",
            );
            self.other_unchecked.push(not_checked.of_object("pg_scram.accepted_file"));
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
                check_for_interrupts();
                !is_accepted(finding, &named)
            });
            *accepted = before - findings.len();
        }
        let counts: Vec<usize> =
            entries.iter().map(|entry| named[&entry.key()].1.get()).collect_or_fail();
        self.exceptions.reserve_or_fail(entries.len());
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
        (None, Some(_)) if finding.rules.len() > MOST_LABELLED => None,
        (None, Some(object)) => Some(Key::Object(object)),
        (None, None) => Some(Key::None),
    };
    let rules: HashSet<Key> = finding.rules.iter().map(|rule| Key::Rule(rule)).collect_or_fail();
    let by = |keys: &[Key]| {
        let entries = || keys.iter().map(|&key| named.get(&(finding.code, key)));
        let is_named = !keys.is_empty() && entries().all(|entry| entry.is_some());
        is_named
            && entries().flatten().fold(true, |all, (is_in_force, count)| {
                count.set(count.get() + 1);
                all && *is_in_force
            })
    };
    by(own.as_slice()) | by(&rules.into_iter().collect_or_fail::<Vec<_>>())
}
