//! The verdicts of all rules, and the ways to list their findings.
//!
//! One cause, such as a broken pg_hba, can keep several rules from being checked. It is listed only
//! once.

use std::collections::HashSet;

use crate::audit::accepted::entry::Exception;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::table::{Code, RULES, Rule};
use crate::audit::verdict::{Verdict, sort};
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};

fn cause(not_checked: &Finding) -> (&Option<String>, &Option<String>, &str) {
    (&not_checked.role_name, &not_checked.object, &not_checked.detail)
}

/// A verdict for each rule.
pub struct Audit {
    /// Indexed by [`Code`].
    pub(crate) verdicts: Vec<Verdict>,
    /// The `not_checked` rows that belong to no rule.
    pub(crate) other_unchecked: Vec<Finding>,
    pub exceptions: Vec<Exception>,
}

impl Audit {
    pub(crate) fn new(judge: impl FnMut(&Rule) -> Verdict) -> Self {
        Self {
            verdicts: RULES.iter().map(judge).collect(),
            other_unchecked: vec![],
            exceptions: vec![],
        }
    }

    /// An audit in which no rule has run.
    pub fn blank() -> Self {
        Self::new(|_| Verdict::Off("The rule was not run."))
    }

    /// Gives the rules about passwords their verdicts, from what a `PasswordAudit` found.
    pub fn add_passwords(&mut self, mut found: Vec<Finding>) {
        let unchecked: Vec<Finding> =
            found.extract_if(.., |f| f.code == Code::NotChecked).collect_or_fail();
        for code in Code::OF_PASSWORDS {
            let own = found.extract_if(.., |finding| finding.code == code);
            // A row that names no role is about the banned file.
            let applies = |row: &&Finding| row.role_name.is_some() || code == Code::BannedPassword;
            let unchecked = unchecked.iter().filter(applies);
            let unchecked = unchecked.inspect(|_| check_for_interrupts()).cloned();
            self.verdicts[code as usize] = Verdict::with_unchecked(own, unchecked);
        }
    }

    pub fn verdicts(&self) -> impl Iterator<Item = (&'static Rule, &Verdict)> {
        RULES.iter().zip(&self.verdicts)
    }

    pub fn verdict(&self, code: Code) -> &Verdict {
        &self.verdicts[code as usize]
    }

    /// One `not_checked` row for each cause.
    pub fn unchecked(&self) -> Vec<&Finding> {
        let mut seen = HashSet::new();
        let unchecked =
            self.verdicts.iter().flat_map(Verdict::unchecked).chain(&self.other_unchecked);
        unchecked
            .filter(|not_checked| seen.reserve_or_fail(1).insert(cause(not_checked)))
            .collect_or_fail()
    }

    /// The number of rows of each [`Severity`], including those of `not_checked`.
    pub fn counts(&self) -> [usize; Severity::ALL.len()] {
        let mut counts = [0; Severity::ALL.len()];
        let all = self.verdicts.iter().flat_map(Verdict::findings).chain(self.unchecked());
        all.for_each(|finding| counts[finding.severity as usize] += 1);
        counts
    }

    /// All rows, worst first. Each is freed as soon as the caller has used it.
    pub fn into_findings(self) -> impl Iterator<Item = Finding> {
        let mut lists = Vec::new();
        let mut all_unchecked = self.other_unchecked;
        for verdict in self.verdicts {
            if let Verdict::Ran { findings, unchecked, .. } = verdict {
                lists.push(findings.into_iter());
                unchecked.into_iter().collect_into_or_fail(&mut all_unchecked);
            }
        }
        let mut seen = HashSet::new();
        let is_first: Vec<bool> = all_unchecked
            .iter()
            .map(|not_checked| seen.reserve_or_fail(1).insert(cause(not_checked)))
            .collect_or_fail();
        let mut is_first = is_first.into_iter();
        all_unchecked.retain(|_| is_first.next() == Some(true));
        sort(&mut all_unchecked);
        lists.push(all_unchecked.into_iter());
        lists.retain(|list| list.len() > 0);
        // Each list is sorted by severity, and the lists are in the order of the rules.
        std::iter::from_fn(move || {
            let heads = lists.iter_mut().filter(|list| list.len() > 0);
            heads.min_by_key(|list| list.as_slice()[0].severity)?.next()
        })
    }
}
