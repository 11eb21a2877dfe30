//! The one error type, which the extension raises as a server error.
//!
//! Its texts reach the log, so nothing may put a password, a key or a secret into them.

/// The SQLSTATEs that we raise, under the names that PostgreSQL gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlState {
    InvalidParameterValue,
    ProgramLimitExceeded,
    InvalidPassword,
    InsufficientPrivilege,
    UndefinedObject,
    ReservedName,
    NameTooLong,
    ReadOnlySqlTransaction,
    UndefinedFile,
    IoError,
    DataCorrupted,
    ProtocolViolation,
    DatatypeMismatch,
    ConfigFileError,
    CheckViolation,
    ObjectNotInPrerequisiteState,
    ObjectInUse,
    DuplicateObject,
    FeatureNotSupported,
    AdminShutdown,
    OutOfMemory,
    SystemError,
    InternalError,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub sqlstate: SqlState,
    /// What happened. It starts in lower case and has no full stop, as the server's messages do.
    pub message: String,
    /// What to do next, in whole sentences.
    pub hint: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(sqlstate: SqlState, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { sqlstate, message: message.into(), hint: hint.into() }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(SqlState::InvalidParameterValue, message, hint)
    }
}
