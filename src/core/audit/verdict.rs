//! What each rule has to say. There is no way to pass but for the rule to say so.

use std::collections::HashSet;

use super::accepted::Exception;
use super::{Code, Finding, RULES, Rule, Severity};
use crate::memory::{Gather, Room};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Passed,
    Failed,
    Accepted,
    NotChecked,
    Off,
}

impl State {
    pub fn name(self) -> &'static str {
        ["passed", "failed", "accepted", "not_checked", "off"][self as usize]
    }
}

pub enum Verdict {
    /// It needs something switched on; a sentence says what.
    Off(&'static str),
    Ran {
        findings: Vec<Finding>,
        /// The `not_checked` rows for what it could not judge.
        gaps: Vec<Finding>,
        /// How many more findings it had.
        accepted: usize,
    },
}

impl Verdict {
    pub(super) fn of(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self::with_gaps(findings, [])
    }

    pub(super) fn with_gaps(
        findings: impl IntoIterator<Item = Finding>,
        gaps: impl IntoIterator<Item = Finding>,
    ) -> Self {
        let mut findings: Vec<Finding> = findings.into_iter().gather();
        sort(&mut findings);
        Self::Ran { findings, gaps: gaps.into_iter().gather(), accepted: 0 }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Off(_) => State::Off,
            Self::Ran { findings, .. } if !findings.is_empty() => State::Failed,
            Self::Ran { gaps, .. } if !gaps.is_empty() => State::NotChecked,
            Self::Ran { accepted: 1.., .. } => State::Accepted,
            Self::Ran { .. } => State::Passed,
        }
    }

    /// What the rule checks, or why it is off.
    pub fn detail(&self, rule: &Rule) -> &'static str {
        if let Self::Off(reason) = self { reason } else { rule.checks }
    }

    pub fn accepted(&self) -> usize {
        if let Self::Ran { accepted, .. } = self { *accepted } else { 0 }
    }

    /// Worst first.
    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Off(_) => &[],
            Self::Ran { findings, .. } => findings,
        }
    }

    pub fn gaps(&self) -> &[Finding] {
        match self {
            Self::Off(_) => &[],
            Self::Ran { gaps, .. } => gaps,
        }
    }
}

/// Worst first, then by role; findings of lines and settings keep their order.
fn sort(findings: &mut [Finding]) {
    findings.iter_mut().zip(0..).for_each(|(finding, position)| finding.position = position);
    findings.sort_unstable_by(|a, b| {
        (a.severity, a.code, &a.role_name, a.position).cmp(&(
            b.severity,
            b.code,
            &b.role_name,
            b.position,
        ))
    });
}

fn cause(gap: &Finding) -> (&Option<String>, &Option<String>, &str) {
    (&gap.role_name, &gap.object, &gap.detail)
}

/// A verdict for each rule.
pub struct Audit {
    /// By [`Code`].
    pub(super) verdicts: Vec<Verdict>,
    /// Those that hinder no rule in particular.
    pub(super) other_gaps: Vec<Finding>,
    pub exceptions: Vec<Exception>,
}

impl Audit {
    pub(super) fn new(judge: impl FnMut(&Rule) -> Verdict) -> Self {
        Self { verdicts: RULES.iter().map(judge).collect(), other_gaps: vec![], exceptions: vec![] }
    }

    /// One in which no rule has run.
    pub fn blank() -> Self {
        Self::new(|_| Verdict::Off("It was not run."))
    }

    /// Gives the rules about passwords their verdicts, from what a `PasswordAudit` found.
    pub fn add_passwords(&mut self, mut found: Vec<Finding>, poll: crate::Poll) {
        let gaps: Vec<Finding> = found.extract_if(.., |f| f.code == Code::NotChecked).gather();
        for code in Code::OF_PASSWORDS {
            let own = found.extract_if(.., |finding| finding.code == code);
            let gaps = gaps.iter().inspect(|_| poll()).cloned();
            self.verdicts[code as usize] = Verdict::with_gaps(own, gaps);
        }
    }

    pub fn verdicts(&self) -> impl Iterator<Item = (&'static Rule, &Verdict)> {
        RULES.iter().zip(&self.verdicts)
    }

    pub fn verdict(&self, code: Code) -> &Verdict {
        &self.verdicts[code as usize]
    }

    /// One row for each cause, however many rules it hinders.
    pub fn gaps(&self) -> Vec<&Finding> {
        let mut seen = HashSet::new();
        let gaps = self.verdicts.iter().flat_map(Verdict::gaps).chain(&self.other_gaps);
        gaps.filter(|gap| seen.room().insert(cause(gap))).gather()
    }

    /// By [`Severity`], with the gaps.
    pub fn counts(&self) -> [usize; Severity::ALL.len()] {
        let mut counts = [0; Severity::ALL.len()];
        let all = self.verdicts.iter().flat_map(Verdict::findings).chain(self.gaps());
        all.for_each(|finding| counts[finding.severity as usize] += 1);
        counts
    }

    /// All findings and gaps, worst first. Each is freed as soon as it has been used.
    pub fn into_findings(self) -> impl Iterator<Item = Finding> {
        let (mut lists, mut all_gaps) = (Vec::new(), self.other_gaps);
        for verdict in self.verdicts {
            if let Verdict::Ran { findings, gaps, .. } = verdict {
                lists.push(findings.into_iter());
                gaps.into_iter().gather_into(&mut all_gaps);
            }
        }
        let mut seen = HashSet::new();
        let is_first: Vec<bool> =
            all_gaps.iter().map(|gap| seen.room().insert(cause(gap))).gather();
        let mut is_first = is_first.into_iter();
        all_gaps.retain(|_| is_first.next() == Some(true));
        sort(&mut all_gaps);
        lists.push(all_gaps.into_iter());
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
