//! Findings, their codes and their severities.

use std::borrow::Cow;

use super::Role;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
        ["critical", "high", "medium", "low", "info"][self as usize]
    }

    /// Weighs a finding by what its role can do.
    fn for_role(self, role: &Role) -> Self {
        match self {
            Self::Low | Self::Info => self,
            _ if !role.can_login || role.is_expired => Self::Low,
            _ if !role.is_superuser && !role.replicates => self,
            Self::Medium => Self::High,
            Self::High | Self::Critical => Self::Critical,
        }
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

codes! {
    WeakIterations "weak_iterations"
    InvalidIterations "invalid_iterations"
    Md5Secret "md5_secret"
    UnreadableSecret "unreadable_secret"
    ClientLimit "client_limit"
    PredictableSalt "predictable_salt"
    ShortSalt "short_salt"
    SharedSalt "shared_salt"
    Expired "expired"
    ExpiresSoon "expires_soon"
    NoPassword "no_password"
    ReadsSecrets "reads_secrets"
    HbaLockout "hba_lockout"
    HbaTrust "hba_trust"
    HbaCleartext "hba_cleartext"
    HbaMd5 "hba_md5"
    Md5Default "md5_default"
    PasswordLogging "password_logging"
    EnumerableRoles "enumerable_roles"
    PolicyInactive "policy_inactive"
    EmptyPassword "empty_password"
    NameAsPassword "name_as_password"
    BannedPassword "banned_password"
    NotChecked "not_checked"
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    pub role_name: Option<String>,
    pub object: Option<String>,
    pub detail: String,
    pub fix: Cow<'static, str>,
    pub fix_sql: Option<String>,
    /// For `not_checked`: the codes that cannot count as passed.
    pub gaps: &'static [Code],
}

impl Finding {
    pub(super) fn new(
        code: Code,
        severity: Severity,
        detail: impl Into<String>,
        fix: impl Into<Cow<'static, str>>,
    ) -> Self {
        let (detail, fix) = (detail.into(), fix.into());
        Self {
            severity,
            code,
            role_name: None,
            object: None,
            detail,
            fix,
            fix_sql: None,
            gaps: &[],
        }
    }

    pub(super) fn not_checked(
        gaps: &'static [Code],
        detail: impl Into<String>,
        fix: &'static str,
    ) -> Self {
        Self { gaps, ..Self::new(Code::NotChecked, Severity::Medium, detail, fix) }
    }

    pub(super) fn of_role(mut self, role: &Role) -> Self {
        // A gap is as wide whoever falls into it.
        if self.code != Code::NotChecked {
            self.severity = self.severity.for_role(role);
        }
        Self { role_name: Some(role.name.to_string()), ..self }
    }

    pub(super) fn of_object(self, object: impl Into<String>) -> Self {
        Self { object: Some(object.into()), ..self }
    }

    pub(super) fn with_sql(self, fix_sql: Option<String>) -> Self {
        Self { fix_sql, ..self }
    }
}

/// Worst first, then by code and role; findings of lines and settings keep their order.
pub(super) fn sorted(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by(|a, b| {
        (a.severity, a.code, &a.role_name).cmp(&(b.severity, b.code, &b.role_name))
    });
    findings
}

/// Makes a sentence of a lower-case clause.
pub(super) fn sentence(clause: &str) -> String {
    let mut sentence = format!("{clause}.");
    sentence[..1].make_ascii_uppercase();
    sentence
}
