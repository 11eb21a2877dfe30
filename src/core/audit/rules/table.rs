//! The table of all rules: the code of each, what it checks, and the controls that it is evidence
//! for.
//!
//! The macro makes both the enum [`Code`] and the list [`RULES`] from the table, so they have the
//! same order. Findings of equal severity are listed in that order.

pub struct Rule {
    pub code: Code,
    /// What it checks, as a sentence that is true when it passes.
    pub checks: &'static str,
    /// The controls that it is evidence for.
    pub controls: &'static [&'static str],
}

macro_rules! rules {
    ($($variant:ident $name:literal [$($control:ident),*], $checks:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code { $($variant,)* NotChecked }

        impl Code {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* Self::NotChecked => "not_checked" }
            }
        }

        /// By [`Code`].
        pub static RULES: &[Rule] = &[$(
            Rule { code: Code::$variant, checks: $checks, controls: &[$($control),*] },
        )*];
    };
}

const CIS_UNUSED: &str = "CIS PostgreSQL 17 v1.0.0 4.4";
const CIS_LOCAL: &str = "CIS PostgreSQL 17 v1.0.0 5.3";
const CIS_HOST: &str = "CIS PostgreSQL 17 v1.0.0 5.4";
const STIG_STORED: &str = "DISA STIG CD16-00-003800";
const STIG_SENT: &str = "DISA STIG CD16-00-003900";
const PCI_DEFAULTS: &str = "PCI DSS 4 2.2.2";
const PCI_UNREADABLE: &str = "PCI DSS 4 8.3.2";
const PCI_INACTIVE: &str = "PCI DSS 4 8.2.6";
const PCI_AGE_OF_PEOPLE: &str = "PCI DSS 4 8.3.9";
const PCI_AGE_OF_SERVICES: &str = "PCI DSS 4 8.6.3";
const RFC_COUNT: &str = "RFC 7677 4";
const NIST: &str = "NIST SP 800-63B-4 3.1.1.2";
const NIST_SALT: &str = "NIST SP 800-132 5.1";

rules! {
    WeakIterations "weak_iterations" [RFC_COUNT, NIST], "Every verifier has at least its role's minimum iteration count.";
    InvalidIterations "invalid_iterations" [], "Every verifier has a positive iteration count.";
    Md5Secret "md5_secret" [STIG_STORED, PCI_UNREADABLE], "No secret is md5.";
    UnreadableSecret "unreadable_secret" [STIG_STORED], "The server can use every secret.";
    ClientLimit "client_limit" [], "No iteration count is higher than common drivers accept.";
    PredictableSalt "predictable_salt" [NIST], "No salt is predictable.";
    ShortSalt "short_salt" [NIST_SALT], "Every salt has 16 bytes or more.";
    SharedSalt "shared_salt" [NIST], "No two roles share a salt or a secret.";
    Expired "expired" [], "No LOGIN role is past its VALID UNTIL.";
    ExpiresSoon "expires_soon" [], "No LOGIN role expires within 14 days.";
    NoPassword "no_password" [], "No LOGIN role lacks a password that it needs.";
    LingeringSession "lingering_session" [], "No open session belongs to a role that is locked, or to a password that is gone.";
    RotationBroken "rotation_broken" [], "Every twin acts as its role, and is bound by the same restrictions.";
    ReadsSecrets "reads_secrets" [], "Only superusers can read the secrets.";
    HbaLockout "hba_lockout" [], "No role with an md5 secret is locked out by lines that require SCRAM.";
    HbaPartialLockout "hba_partial_lockout" [], "No SCRAM line refuses a role whose md5 secret another line accepts.";
    HbaTrust "hba_trust" [CIS_LOCAL, CIS_HOST], "No pg_hba line lets clients in without authentication.";
    HbaCleartext "hba_cleartext" [CIS_HOST, STIG_SENT, PCI_UNREADABLE], "No pg_hba line has passwords sent in the clear.";
    HbaIdent "hba_ident" [CIS_HOST], "No pg_hba line lets a remote machine say who its user is.";
    HbaMap "hba_map" [], "Every user name map that pg_hba names exists, and none leads every user to a superuser.";
    HbaUnencrypted "hba_unencrypted" [], "No pg_hba line takes a password from a remote address without encryption.";
    HbaMd5 "hba_md5" [CIS_HOST, STIG_SENT], "No pg_hba line accepts md5.";
    HbaUnreachable "hba_unreachable" [], "No pg_hba line is hidden by earlier ones.";
    HbaUnused "hba_unused" [], "Every pg_hba line that lets in remote addresses is in use.";
    Md5Default "md5_default" [STIG_STORED], "New passwords are stored as SCRAM verifiers.";
    PasswordLogging "password_logging" [PCI_UNREADABLE], "No setting records the statements that set passwords.";
    StoredPassword "stored_password" [PCI_UNREADABLE], "No password is stored in the clear.";
    EnumerableRoles "enumerable_roles" [], "A login's challenge does not show which roles exist.";
    PolicyInactive "policy_inactive" [], "If pg_scram.policy is set, it is also in force.";
    UnknownRole "unknown_role" [], "Every entry of pg_scram.role_iterations names a role.";
    LoginFailing "login_failing" [], "No real client keeps failing to log in.";
    PasswordGuessing "password_guessing" [], "No address keeps sending wrong passwords.";
    UnusedRole "unused_role" [CIS_UNUSED, PCI_INACTIVE], "Every LOGIN role is in use.";
    StalePassword "stale_password" [PCI_AGE_OF_PEOPLE, PCI_AGE_OF_SERVICES], "No password is older than pg_scram.max_password_age.";
    RecordInactive "record_inactive" [], "The login record keeps time and is saved, its imports and its key can be used, and a standby exchanges it.";
    RehashAtLogin "rehash_at_login" [], "The server asks no client for its password after authentication.";
    EmptyPassword "empty_password" [PCI_DEFAULTS], "No password is empty.";
    NameAsPassword "name_as_password" [PCI_DEFAULTS, NIST], "No password is its role's name.";
    BannedPassword "banned_password" [PCI_DEFAULTS, NIST], "No password is banned or a common default.";
}

impl Code {
    /// Those that only `audit_passwords` can find.
    pub const OF_PASSWORDS: [Self; 3] =
        [Self::EmptyPassword, Self::NameAsPassword, Self::BannedPassword];
}
