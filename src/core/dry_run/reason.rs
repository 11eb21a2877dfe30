//! The reasons for which the dry run names a client.
//!
//! Programs compare a reason's name, so the names never change. Several causes can share a name,
//! and the detail tells them apart.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    pub name: &'static str,
    pub detail: &'static str,
}

impl Reason {
    pub const NO_LINE: Self = Self::new("no_line", "No pg_hba line would match the client.");
    pub const NO_TLS: Self =
        Self::new("no_line", "The client used TLS, which the server no longer offers.");
    pub const NO_GSS: Self = Self::new(
        "no_line",
        "The client used GSS encryption, and the server no longer has a keytab.",
    );
    pub const REJECTED: Self = Self::new("rejected", "This line would reject the client.");
    pub const NO_MAPPING: Self =
        Self::new("rejected", "This line's map in pg_ident.conf maps nobody to the role.");
    pub const NO_AUTHORITY: Self = Self::new(
        "rejected",
        "This line requires a client certificate, and the server has no ssl_ca_file.",
    );
    pub const NEEDS_SCRAM: Self =
        Self::new("needs_scram", "This line requires SCRAM, and the role's secret is md5.");
    pub const NO_PASSWORD: Self =
        Self::new("no_password", "This line requires a password, and the role has none.");
    pub const EXPIRED: Self =
        Self::new("expired", "This line requires a password, and the role's password has expired.");
    pub const NOLOGIN: Self = Self::new("nologin", "The role is NOLOGIN.");
    pub const NO_CONNECT: Self = Self::new("no_connect", "The role lacks CONNECT on the database.");
    pub const NO_CONNECTIONS: Self =
        Self::new("no_connect", "The role or the database does not allow connections.");
    pub const NO_REPLICATION: Self =
        Self::new("no_connect", "The client replicates, and the role lacks REPLICATION.");
    pub const DROPPED: Self = Self::new("dropped", "The role has been dropped.");
    pub const RENAMED: Self = Self::new(
        "dropped",
        "The role has been renamed, so the name that the client gave no longer exists.",
    );
    pub const NO_DATABASE: Self = Self::new("dropped", "The database has been dropped or renamed.");
    pub const PASSWORD_CHANGED: Self =
        Self::new("password_changed", "The password has been set since the client last used it.");

    pub const NEW_TO_SCRAM: Self = Self::new(
        "method_changed",
        "The client would have to use SCRAM, and has not been seen to use it. Old drivers cannot.",
    );
    pub const NO_CERTIFICATE: Self = Self::new(
        "method_changed",
        "This line requires a client certificate for the role, and the client has not shown one.",
    );
    pub const METHOD_CHANGED: Self = Self::new(
        "method_changed",
        "This line requires a kind of credential that the client has not shown.",
    );
    pub const MAY_INSIST: Self = Self::new(
        "method_changed",
        "This line uses another method. A client with channel_binding=require or require_auth refuses that.",
    );
    pub const MAY_FALL_BACK: Self = Self::new(
        "unknown",
        "The client would be refused on its transport. With sslmode=prefer or allow, it may get in on another.",
    );
    pub const OTHER_TLS: Self = Self::new(
        "unknown",
        "A setting or a certificate of TLS has changed, and waits for a reload. The client may not accept it.",
    );
    pub const OTHER_PG_HBA: Self = Self::new(
        "unknown",
        "This server's pg_hba refuses the client, and that of its own server is not known here.",
    );
    pub const BY_NAME: Self = Self::new(
        "unknown",
        "The matching line depends on a host name, samehost or samenet, which pg_scram does not resolve.",
    );
    pub const SPLIT_NETWORK: Self =
        Self::new("unknown", "This line treats a part of the network differently from the rest.");
    pub const UNRECORDED: Self = Self::new(
        "unknown",
        "The record lacks the login of this open session, and its secret or pg_hba may have changed since.",
    );
    pub const WORKER_NAME: Self = Self::new(
        "unknown",
        "The worker's role or database has been renamed or dropped. A worker that knows both by OID may go on.",
    );
    pub const TWIN_ESCAPES: Self = Self::new(
        "unknown",
        "The client logs in as the twin of a role that is locked. It goes on, until the twin is locked too.",
    );
    pub const TWIN_ALONE: Self = Self::new(
        "unknown",
        "The client logs in as a twin that can no longer act as its role, so its queries may be refused.",
    );
    pub const ODD_SECRET: Self = Self::new("unknown", "Many clients cannot use the role's secret.");
    pub const NO_KEYTAB: Self =
        Self::new("unknown", "This line requires GSS, and pg_scram finds no keytab on the server.");
    pub const OTHER_SECRET: Self = Self::new(
        "unknown",
        "The secret has changed, but not by a statement on this server. The password may have changed too.",
    );
    pub const OTHER_KEY: Self = Self::new(
        "unknown",
        "The client's record was made with another key, so it is not known whether it has the present password.",
    );
    pub const OTHER_OPTIONS: Self =
        Self::new("unknown", "The line's options have changed since the client last logged in.");
    pub const OTHER_MAPS: Self = Self::new(
        "unknown",
        "The mappings of pg_ident.conf may have changed since the client last logged in.",
    );

    const fn new(name: &'static str, detail: &'static str) -> Self {
        Self { name, detail }
    }

    /// Whether the client is certain to fail.
    pub fn is_definite(self) -> bool {
        !matches!(self.name, "method_changed" | "unknown")
    }
}
