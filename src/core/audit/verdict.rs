//! The result of one rule.
//!
//! A rule passes only by returning a verdict with no finding and nothing unchecked. So a rule that
//! did not run can never look as if it had passed.

use std::borrow::Cow;

use crate::audit::finding::Finding;
use crate::audit::rules::table::Rule;
use crate::base::CollectOrFail;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleState {
    Passed,
    Failed,
    Accepted,
    NotChecked,
    Off,
}

impl RuleState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Accepted => "accepted",
            Self::NotChecked => "not_checked",
            Self::Off => "off",
        }
    }
}

pub enum Verdict {
    /// The rule needs something to be turned on. The sentence says what.
    Off(&'static str),
    Ran {
        findings: Vec<Finding>,
        /// The `not_checked` rows for what it could not judge.
        unchecked: Vec<Finding>,
        /// How many of its findings were accepted and taken out.
        accepted: usize,
        /// What a DBA should know even if nothing was found.
        remark: Option<Cow<'static, str>>,
    },
}

impl Verdict {
    pub(crate) fn of(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self::with_unchecked(findings, [])
    }

    pub(crate) fn with_unchecked(
        findings: impl IntoIterator<Item = Finding>,
        unchecked: impl IntoIterator<Item = Finding>,
    ) -> Self {
        let mut findings: Vec<Finding> = findings.into_iter().collect_or_fail();
        sort(&mut findings);
        Self::Ran {
            findings,
            unchecked: unchecked.into_iter().collect_or_fail(),
            accepted: 0,
            remark: None,
        }
    }

    pub(crate) fn with_remark(mut self, text: Option<impl Into<Cow<'static, str>>>) -> Self {
        if let Self::Ran { remark, .. } = &mut self {
            *remark = text.map(Into::into);
        }
        self
    }

    pub fn state(&self) -> RuleState {
        match self {
            Self::Off(_) => RuleState::Off,
            Self::Ran { findings, .. } if !findings.is_empty() => RuleState::Failed,
            Self::Ran { unchecked, .. } if !unchecked.is_empty() => RuleState::NotChecked,
            Self::Ran { accepted: 1.., .. } => RuleState::Accepted,
            Self::Ran { .. } => RuleState::Passed,
        }
    }

    /// What the rule checks, or why it is off, or its remark.
    pub fn detail<'a>(&'a self, rule: &Rule) -> &'a str {
        match self {
            Self::Off(text) => text,
            Self::Ran { remark, .. } => remark.as_deref().unwrap_or(rule.checks),
        }
    }

    /// Whether the rule has run, and has left nothing out.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self, Self::Ran { unchecked, remark: None, .. } if unchecked.is_empty())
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

    pub fn unchecked(&self) -> &[Finding] {
        match self {
            Self::Off(_) => &[],
            Self::Ran { unchecked, .. } => unchecked,
        }
    }
}

/// Sorts the worst first, and then by role. Findings about lines and settings keep their order.
pub(crate) fn sort(findings: &mut [Finding]) {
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
