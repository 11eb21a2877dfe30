//! Records each attempt to log in, and each background worker.
//!
//! A failure is recorded at once. A client that passes authentication can still be refused, so its
//! attempt waits for the server's decision. This runs before the client is trusted, and an error
//! here must not fail the login.

use std::cell::Cell;

use scram_core::hba::{Method, Transport, tokens};
use scram_core::record::{
    Attempt, ClientKey, Credential, FailureNote, FixedName, NO_ROLE, Outcome, options_tag,
};
use scram_core::rehash::EMPTY_SESSION;
use scram_core::sharing::APPLICATION_NAME;
use scram_core::{Error, Result, SqlState};

use crate::catalog::settings::{asks_any_role, client_networks};
use crate::hooks::{failure_cause, rehash_at_login};
use crate::pg::hooks::admission::{self, Admission};
use crate::pg::hooks::client::ConnectingClient;
use crate::pg::hooks::login::{self, Authentication, LoginRole, Next};
use crate::pg::hooks::session_end;
use crate::pg::hooks::worker_start::StartedWorker;
use crate::pg::runtime::catching::contained;
use crate::pg::runtime::guard::wiping_stack;
use crate::pg::{server, subtransaction};
use crate::state::{keys, login_record, sessions};

thread_local! {
    static AUTHENTICATED: Cell<Option<Attempt>> = const { Cell::new(None) };
    /// A login by md5 or SCRAM, and its time.
    static ADMITTED: Cell<Option<(Attempt, i64)>> = const { Cell::new(None) };
}

pub fn on_authentication(client: ConnectingClient, authentication: Authentication) {
    const WHAT: &str = "record a login";
    if authentication == Authentication::Passed && !login_record::is_on() {
        note_untracked_login();
    }
    if !login_record::is_on() && authentication != Authentication::Passed {
        return;
    }
    // People type passwords where the role's name belongs, so an unknown name is never kept. This
    // comes before any other look at the catalogs, so the secret is the one that was just checked.
    // An error in it is not caught, because no login gets in without the same lookup.
    let role = login::role(client.role);
    let Some(role) = role.as_ref().filter(|_| authentication == Authentication::Passed) else {
        // The work is the same for a role and for an unknown name, so its time tells the client nothing.
        subtransaction::contained(WHAT, || note_failure(&client, authentication, role.as_ref()));
        return;
    };
    let is_ended = !sessions::enter(role.oid, client.method.checks_secret());
    if is_ended {
        login::finish_with(refuse_ended_login);
    }
    let may_ask = asks_any_role() && !is_ended && !is_exchange(&client, role);
    // Most logins read no other catalog, and a subtransaction would cost them several page faults.
    if role.can_login && !may_ask {
        contained(WHAT, || {
            await_admission(&client, role);
            Ok(())
        });
    } else {
        subtransaction::contained(WHAT, || note_and_consider(&client, role, may_ask));
    }
}

/// Any client can give this name. But all that a role with REPLICATION gains by it is not to be asked.
fn is_exchange(client: &ConnectingClient, role: &LoginRole) -> bool {
    role.may_replicate && client.application_name == APPLICATION_NAME.as_bytes()
}

#[cold]
fn refuse_ended_login() -> Result<Next> {
    Ok(Next::Refuse(Error::new(
        SqlState::AdminShutdown,
        "terminating connection, because the role's sessions were ended during this login",
        "Connect again.",
    )))
}

#[cold]
fn note_untracked_login() {
    contained("note a login that is not tracked", || {
        login_record::with(|record| record.note_untracked_login());
        Ok(())
    });
}

fn note_and_consider(client: &ConnectingClient, role: &LoginRole, may_ask: bool) -> Result<()> {
    await_admission(client, role);
    let is_candidate = match role.secret.as_ref().filter(|_| may_ask) {
        Some(secret) => wiping_stack(|| rehash_at_login::consider(client, role.oid, secret))?,
        None => false,
    };
    // The server never looks for the database of a client that leaves when it is asked, or whose role
    // is NOLOGIN.
    if let Some(attempt) = AUTHENTICATED.get().filter(|_| is_candidate || !role.can_login) {
        let database_exists = client.database.map_or(Ok(true), login::database_exists)?;
        AUTHENTICATED.set(Some(Attempt { database_exists, ..attempt }));
    }
    Ok(())
}

pub fn on_worker(worker: StartedWorker) -> Result<()> {
    let Some(role) = login::role(worker.role).filter(|_| login_record::is_on()) else {
        return Ok(());
    };
    let flags = if role.can_login { 0 } else { Credential::BYPASSES_NOLOGIN };
    let attempt = Attempt {
        key: ClientKey::new(role.oid, Some(worker.database), None),
        database_exists: true,
        transport: Transport::Worker,
        method: Method::Trust,
        credential: Credential { flags, ..Credential::default() },
        failure: FailureNote::default(),
        role_name: FixedName::new(worker.role),
        application_name: FixedName::new(worker.kind),
    };
    login_record::note(&attempt, Outcome::Login);
    Ok(())
}

fn attempt_of(
    client: &ConnectingClient,
    authentication: Authentication,
    role: Option<&LoginRole>,
) -> Attempt {
    let key = match role {
        Some(role) => ClientKey::new(role.oid, client.database, client.address),
        None => ClientKey::new(NO_ROLE, None, client.address),
    };
    Attempt {
        key: client_networks().key_of(key),
        // For a client that has passed, the server is about to look that up itself.
        database_exists: key.database().is_none(),
        transport: client.transport,
        method: role.map_or(Method::Reject, |role| client.method.with(role.secret.as_ref())),
        credential: Credential::default(),
        failure: failure_cause::note_of(client, authentication, role),
        role_name: FixedName::new(if role.is_some() { client.role } else { b"" }),
        application_name: FixedName::new(b""),
    }
}

#[cold]
fn note_failure(
    client: &ConnectingClient,
    authentication: Authentication,
    role: Option<&LoginRole>,
) -> Result<()> {
    if login_record::is_on() {
        let mut attempt = attempt_of(client, authentication, role);
        attempt.database_exists |= client.database.map_or(Ok(true), login::database_exists)?;
        let has_left = authentication == Authentication::HungUp;
        login_record::note(&attempt, if has_left { Outcome::Hangup } else { Outcome::Failure });
    }
    Ok(())
}

fn await_admission(client: &ConnectingClient, role: &LoginRole) {
    if login_record::is_on() {
        let credential = Credential {
            secret_tag: keys::own().tag(role.oid, role.secret.as_ref()),
            options_tag: options_tag_of(client.line),
            flags: credential_flags(client, role),
        };
        AUTHENTICATED.set(Some(Attempt {
            credential,
            ..attempt_of(client, Authentication::Passed, Some(role))
        }));
        admission::listen(on_admission);
    }
}

fn on_admission(admission: Admission) {
    let Some(mut attempt) = AUTHENTICATED.take() else { return };
    attempt.database_exists |= login::has_found_database();
    attempt.application_name = login::application_name();
    attempt.failure = failure_cause::after_refusal(attempt.failure);
    let outcome = if admission == Admission::Admitted {
        Outcome::Login
    } else if rehash_at_login::has_left() {
        Outcome::Hangup
    } else if has_shown_credential(&attempt) {
        Outcome::Refusal
    } else {
        Outcome::Failure
    };
    login_record::note(&attempt, outcome);
    if outcome == Outcome::Login && matches!(attempt.method, Method::Md5 | Method::Scram) {
        ADMITTED.set(Some((attempt, server::now())));
        session_end::listen(on_end_without_command);
    }
}

fn on_end_without_command() {
    let Some((login, time)) = ADMITTED.take() else { return };
    if server::now() - time < EMPTY_SESSION {
        login_record::note(&login, Outcome::EmptySession);
    }
}

/// Anybody passes `trust`, so that says nothing about the client.
fn has_shown_credential(attempt: &Attempt) -> bool {
    let method = attempt.method;
    method.checks_secret() || method.sends_password() || method == Method::Cert
}

fn options_tag_of(line: &[u8]) -> u32 {
    let fields = if line.contains(&b'=') { tokens::split(line) } else { Vec::new() };
    // The first four fields are never options, even if a name in them has an equals sign.
    options_tag(tokens::options(fields.get(4..).unwrap_or_default()))
}

fn credential_flags(client: &ConnectingClient, role: &LoginRole) -> u32 {
    let mut flags = 0;
    if client.has_certificate {
        flags |= Credential::HAS_CERTIFICATE;
    }
    if client.certificate_name == Some(client.role) {
        flags |= Credential::CERTIFICATE_NAMES_ROLE;
    }
    if client.is_replication {
        flags |= Credential::REPLICATES | Credential::ONLY_REPLICATES;
    }
    if is_exchange(client, role) {
        flags |= Credential::ONLY_EXCHANGES;
    }
    flags
}
