//! The one error type. Nothing that builds one may put a password, key or secret into it.

/// What went wrong, at the grain of a SQLSTATE.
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
    DatatypeMismatch,
    ConfigFileError,
    CheckViolation,
    ObjectNotInPrerequisiteState,
    OutOfMemory,
    SystemError,
    InternalError,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub sqlstate: SqlState,
    /// Lower case, without a full stop.
    pub message: String,
    /// Whole sentences.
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
