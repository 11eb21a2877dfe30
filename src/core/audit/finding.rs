//! One row of the audit: what is wrong, how bad it is, and how to fix it.
//!
//! A rule gives each finding a base severity. [`Finding::of_role`] raises that for a powerful role,
//! and lowers it for one that cannot log in.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use crate::audit::rules::table::Code;
use crate::base::CollectOrFail;
use crate::cluster::Role;
use crate::hba::{Line, line_label};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    High,
    Medium,
    Low,
    Info,
}

impl Severity {
    pub const ALL: [Self; 5] = [Self::Critical, Self::High, Self::Medium, Self::Low, Self::Info];

    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
            Self::Info => "info",
        }
    }

    /// Weighs a finding by what its role can do.
    fn for_role(self, role: &Role) -> Self {
        match self {
            Self::Low | Self::Info => self,
            _ if !role.can_login || role.is_expired && !role.bypasses_expiry => Self::Low,
            _ if !role.is_superuser && !role.replicates => self,
            Self::Medium => Self::High,
            Self::High | Self::Critical => Self::Critical,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    #[serde(serialize_with = "code_name")]
    pub code: Code,
    pub role_name: Option<String>,
    pub object: Option<String>,
    pub detail: Cow<'static, str>,
    pub fix: Cow<'static, str>,
    pub fix_sql: Option<String>,
    /// The text of each pg_hba line, for a finding that is about lines and not about a role.
    #[serde(skip)]
    pub rules: Box<[String]>,
    /// The accepted file may also know the object by these.
    #[serde(skip)]
    pub(crate) other_names: Box<[String]>,
    #[serde(skip)]
    pub(crate) position: u32,
}

fn code_name<S: Serializer>(code: &Code, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(code.name())
}

pub(crate) const RELOAD: &str = "Reload with SELECT pg_reload_conf(), and audit again.";
/// The most names that a detail lists.
pub(crate) const NAMES_SHOWN: usize = 5;

impl Finding {
    pub(crate) fn new(
        code: Code,
        severity: Severity,
        detail: impl Into<Cow<'static, str>>,
        fix: impl Into<Cow<'static, str>>,
    ) -> Self {
        let detail = detail.into();
        let fix = fix.into();
        let (role_name, object, fix_sql, rules, other_names, position) = Default::default();
        Self {
            severity,
            code,
            role_name,
            object,
            detail,
            fix,
            fix_sql,
            rules,
            other_names,
            position,
        }
    }

    pub(crate) fn not_checked(
        detail: impl Into<Cow<'static, str>>,
        fix: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::new(Code::NotChecked, Severity::Medium, detail, fix)
    }

    /// Names the role, and adjusts the severity to what the role can do.
    pub(crate) fn of_role(self, role: &Role) -> Self {
        Self { severity: self.severity.for_role(role), ..self.naming(role) }
    }

    /// Names the role, and leaves the severity as it is.
    pub(crate) fn naming(self, role: &Role) -> Self {
        Self { role_name: Some(role.name.to_string()), ..self }
    }

    pub(crate) fn of_object(self, object: impl Into<String>) -> Self {
        Self { object: Some(object.into()), ..self }
    }

    pub(crate) fn of_lines(self, lines: &[&Line]) -> Self {
        let rules: Vec<String> = lines.iter().map(|line| line.rule.to_string()).collect_or_fail();
        Self {
            rules: rules.into(),
            ..self.of_object(line_label(lines.iter().copied(), lines.len()))
        }
    }

    pub(crate) fn with_sql(self, fix_sql: Option<String>) -> Self {
        Self { fix_sql, ..self }
    }

    /// The role, or else the object.
    pub fn subject(&self) -> Option<&str> {
        self.role_name.as_deref().or(self.object.as_deref())
    }
}
