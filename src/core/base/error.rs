//! The one error type. Nothing that builds one may put a password, key or secret into it.

/// What went wrong, at the grain of a SQLSTATE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    InvalidArgument,
    LimitExceeded,
    WrongPassword,
    NotPermitted,
    NoSuchRole,
    ReservedName,
    NameTooLong,
    ReadOnly,
    FileMissing,
    FileUnreadable,
    TypeMismatch,
    Configuration,
    GateFailed,
    NotReady,
    OutOfMemory,
    System,
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub class: Class,
    /// Lower case, without a full stop.
    pub message: String,
    /// Whole sentences.
    pub hint: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(class: Class, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { class, message: message.into(), hint: hint.into() }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Class::InvalidArgument, message, hint)
    }
}
