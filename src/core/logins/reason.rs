#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    pub name: &'static str,
    pub detail: &'static str,
}

macro_rules! reasons {
    ($($constant:ident $name:literal $detail:literal)*) => {
        impl Reason { $(pub const $constant: Self = Self { name: $name, detail: $detail };)* }
    };
}

reasons! {
    NO_LINE "no_line" "No pg_hba line would take it."
    NO_TLS "no_line" "It came over TLS, which the server no longer offers."
    NO_GSS "no_line" "It came with GSS encryption, and the server no longer has a keytab."
    REJECTED "rejected" "This line would reject it."
    NEEDS_SCRAM "needs_scram" "This line wants SCRAM, and the role's secret is md5."
    NO_PASSWORD "no_password" "This line wants a password, and the role has none."
    EXPIRED "expired" "This line wants a password, and the role's has expired."
    NOLOGIN "nologin" "The role is NOLOGIN."
    NO_CONNECT "no_connect" "The role lacks CONNECT on the database."
    NO_CONNECTIONS "no_connect" "The role or the database takes no connections."
    NO_REPLICATION "no_connect" "It replicates, and the role lacks REPLICATION."
    DROPPED "dropped" "The role is gone."
    RENAMED "dropped" "The role has been renamed, so the name that this client gave is gone."
    NO_DATABASE "dropped" "The database is gone, or has been renamed."
    PASSWORD_CHANGED "password_changed" "The password has been set since this client last used it."
    NEW_TO_SCRAM "method_changed" "It would have to use SCRAM, which it has not been seen to do. An old driver cannot."
    NO_CERTIFICATE "method_changed" "This line wants a client certificate for the role, and it has not shown one."
    METHOD_CHANGED "method_changed" "This line wants a credential that it has not shown."
    BY_NAME "unknown" "Which line takes it hangs on what a host name or a local network stands for."
    ODD_SECRET "unknown" "The role's secret is one that many clients cannot use."
    NO_KEYTAB "unknown" "This line wants GSS, and no keytab is seen on the server."
    OTHER_SECRET "unknown" "The secret has changed by no statement on this server, so the password may have."
    OTHER_OPTIONS "unknown" "The line's options, or pg_ident.conf, have changed since this login."
}

impl Reason {
    pub fn is_definite(self) -> bool {
        !matches!(self.name, "method_changed" | "unknown")
    }
}
