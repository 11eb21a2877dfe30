//! Works out why a login has failed, from what the server has just checked.
//!
//! The server tells that only to its log, and in the log's language.

use scram_core::hba::{Method, MethodResult};
use scram_core::record::{FailureCause, FailureNote, LinePlace};

use crate::pg::hooks::client::ConnectingClient;
use crate::pg::hooks::login::{self, Authentication, LoginRole};
use crate::pg::server;

/// For a client that has passed, the cause is the one for which the server may still refuse it.
pub fn note_of(
    client: &ConnectingClient,
    authentication: Authentication,
    role: Option<&LoginRole>,
) -> FailureNote {
    let (file, number) = client.line_place;
    let has_sent_password = authentication == Authentication::Failed && !client.is_identified;
    let cause = match (authentication, role) {
        (Authentication::HungUp, _) => FailureCause::Hangup,
        _ if client.method == Method::Reject && number == 0 => FailureCause::NoLine,
        _ if client.method == Method::Reject => FailureCause::Rejected,
        (Authentication::Passed, None) => FailureCause::UnknownRole,
        (Authentication::Passed, Some(role)) if !role.can_login => FailureCause::Nologin,
        _ if !has_sent_password || !client.method.checks_secret() => FailureCause::Other,
        (_, None) => FailureCause::UnknownRole,
        (_, Some(role)) => cause_in_secret(client.method, role),
    };
    let is_wrong = matches!(
        cause,
        FailureCause::WrongPassword | FailureCause::NoPassword | FailureCause::UnknownRole
    );
    FailureNote::new(cause, LinePlace::new(file, number), has_sent_password && is_wrong)
}

#[cold]
fn cause_in_secret(method: Method, role: &LoginRole) -> FailureCause {
    let is_expired = role.valid_until.is_some_and(|end| end < server::now());
    match MethodResult::of_secret(method, role.secret.as_ref(), is_expired) {
        MethodResult::NoPassword => FailureCause::NoPassword,
        MethodResult::Expired => FailureCause::Expired,
        MethodResult::NeedsScram => FailureCause::NeedsScram,
        _ => FailureCause::WrongPassword,
    }
}

/// For a client that has passed, once the server has refused it.
pub fn after_refusal(note: FailureNote) -> FailureNote {
    if login::was_denied_connecting() { note.with_cause(FailureCause::NoConnect) } else { note }
}
