//! What each rule has to say. There is no way to pass but for the rule to say so.

use std::collections::HashSet;

use super::{Code, Finding, RULES, Rule, Severity};
use crate::memory::{Gather, Room};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Passed,
    Failed,
    NotChecked,
    Off,
}

impl State {
    pub fn name(self) -> &'static str {
        ["passed", "failed", "not_checked", "off"][self as usize]
    }
}

pub enum Verdict {
    /// It needs something switched on; a sentence says what.
    Off(&'static str),
    Ran {
        findings: Vec<Finding>,
        /// The `not_checked` rows for what it could not judge.
        gaps: Vec<Finding>,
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
        Self::Ran { findings, gaps: gaps.into_iter().gather() }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Off(_) => State::Off,
            Self::Ran { findings, .. } if !findings.is_empty() => State::Failed,
            Self::Ran { gaps, .. } if !gaps.is_empty() => State::NotChecked,
            Self::Ran { .. } => State::Passed,
        }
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
pub(super) fn sort(findings: &mut [Finding]) {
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

/// A verdict for each rule.
pub struct Audit {
    /// By [`Code`].
    pub(super) verdicts: Vec<Verdict>,
}

impl Audit {
    pub(super) fn new(judge: impl FnMut(&Rule) -> Verdict) -> Self {
        Self { verdicts: RULES.iter().map(judge).collect() }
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
        let gaps = self.verdicts.iter().flat_map(Verdict::gaps);
        gaps.filter(|gap| seen.room().insert((&gap.role_name, &gap.object, &gap.detail))).gather()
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
        let mut gaps: Vec<Finding> = self.gaps().into_iter().cloned().gather();
        sort(&mut gaps);
        let lists = self.verdicts.into_iter().filter_map(|verdict| match verdict {
            Verdict::Off(_) => None,
            Verdict::Ran { findings, .. } => Some(findings),
        });
        let mut lists: Vec<_> = lists.chain([gaps]).map(Vec::into_iter).collect();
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
