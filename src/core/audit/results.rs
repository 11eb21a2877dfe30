use std::collections::HashSet;

use crate::audit::accepted::entry::Exception;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::table::{Code, RULES, Rule};
use crate::audit::verdict::{Verdict, sort};
use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
fn cause(not_checked: &Finding) -> (&Option<String>, &Option<String>, &str) {
    (&not_checked.role_name, &not_checked.object, &not_checked.detail)
}

/// A verdict for each rule.
pub struct Audit {
    /// By [`Code`].
    pub(crate) verdicts: Vec<Verdict>,
    /// Those that hinder no rule in particular.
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

    /// One in which no rule has run.
    pub fn blank() -> Self {
        Self::new(|_| Verdict::Off("It was not run."))
    }

    /// Gives the rules about passwords their verdicts, from what a `PasswordAudit` found.
    pub fn add_passwords(&mut self, mut found: Vec<Finding>) {
        let unchecked: Vec<Finding> =
            found.extract_if(.., |f| f.code == Code::NotChecked).collect_or_fail();
        for code in Code::OF_PASSWORDS {
            let own = found.extract_if(.., |finding| finding.code == code);
            let unchecked = unchecked.iter().inspect(|_| check_for_interrupts()).cloned();
            self.verdicts[code as usize] = Verdict::with_unchecked(own, unchecked);
        }
    }

    pub fn verdicts(&self) -> impl Iterator<Item = (&'static Rule, &Verdict)> {
        RULES.iter().zip(&self.verdicts)
    }

    pub fn verdict(&self, code: Code) -> &Verdict {
        &self.verdicts[code as usize]
    }

    /// One row for each cause, however many rules it hinders.
    pub fn unchecked(&self) -> Vec<&Finding> {
        let mut seen = HashSet::new();
        let unchecked =
            self.verdicts.iter().flat_map(Verdict::unchecked).chain(&self.other_unchecked);
        unchecked
            .filter(|not_checked| seen.reserve_or_fail(1).insert(cause(not_checked)))
            .collect_or_fail()
    }

    /// By [`Severity`], with the gaps.
    pub fn counts(&self) -> [usize; Severity::ALL.len()] {
        let mut counts = [0; Severity::ALL.len()];
        let all = self.verdicts.iter().flat_map(Verdict::findings).chain(self.unchecked());
        all.for_each(|finding| counts[finding.severity as usize] += 1);
        counts
    }

    /// All findings and gaps, worst first. Each is freed as soon as it has been used.
    pub fn into_findings(self) -> impl Iterator<Item = Finding> {
        let (mut lists, mut all_unchecked) = (Vec::new(), self.other_unchecked);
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
        let mut turns = Severity::ALL
            .into_iter()
            .flat_map({
                let count = lists.len();
                move |severity| (0..count).map(move |list| (severity, list))
            })
            .peekable();
        std::iter::from_fn(move || {
            loop {
                let &(severity, list) = turns.peek()?;
                match lists[list].as_slice().first() {
                    Some(next) if next.severity == severity => return lists[list].next(),
                    _ => turns.next(),
                };
            }
        })
    }
}
