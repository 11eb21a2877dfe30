//! Records each attempt to log in, and each background worker.
//!
//! A failure is recorded at once. A client that passes authentication can still be refused, so its
//! attempt waits for the server's decision. This runs before the client is trusted, and an error
//! here must not fail the login.

use std::cell::Cell;

use scram_core::hba::{Method, Transport, tokens};
use scram_core::record::{Attempt, ClientKey, Credential, FixedName, Outcome, options_tag};
use scram_core::{Error, Result, SqlState};

use crate::catalog::settings::{asks_any_role, client_networks};
use crate::hooks::rehash_at_login;
use crate::pg::hooks::admission::{self, Admission};
use crate::pg::hooks::client::ConnectingClient;
use crate::pg::hooks::login::{self, Authentication, LoginRole, Next};
use crate::pg::hooks::worker_start::StartedWorker;
use crate::pg::runtime::catching::contained;
use crate::pg::runtime::guard::wiping_stack;
use crate::pg::subtransaction;
use crate::state::{keys, login_record, sessions};

thread_local! {
    static AUTHENTICATED: Cell<Option<Attempt>> = const { Cell::new(None) };
}

pub fn on_authentication(client: ConnectingClient, authentication: Authentication) {
    const WHAT: &str = "record a login";
    let may_ask = authentication == Authentication::Passed && asks_any_role();
    if authentication == Authentication::Passed && !login_record::is_on() {
        note_untracked_login();
    }
    if !login_record::is_on() && authentication != Authentication::Passed {
        return;
    }
    // People type passwords where the role's name belongs, so an unknown name is never kept. This
    // comes before any other look at the catalogs, so the secret is the one that was just checked.
    // An error in it is not caught, because no login gets in without the same lookup.
    let Some(role) = login::role(client.role) else { return };
    let is_ended = authentication == Authentication::Passed
        && !sessions::enter(role.oid, client.method.checks_secret());
    if is_ended {
        login::finish_with(refuse_ended_login);
    }
    let may_ask = may_ask && !is_ended;
    if !login_record::is_on() && !may_ask {
        return;
    }
    // Most logins read no other catalog, and a subtransaction would cost them several page faults.
    if authentication == Authentication::Passed && role.can_login && !may_ask {
        contained(WHAT, || note(&client, authentication, &role));
    } else {
        subtransaction::contained(WHAT, || {
            note_and_consider(&client, authentication, &role, may_ask)
        });
    }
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

fn note_and_consider(
    client: &ConnectingClient,
    authentication: Authentication,
    role: &LoginRole,
    may_ask: bool,
) -> Result<()> {
    if login_record::is_on() {
        note(client, authentication, role)?;
    }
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
        role_name: FixedName::new(worker.role),
        application_name: FixedName::new(worker.kind),
    };
    login_record::note(&attempt, Outcome::Login);
    Ok(())
}

fn note(client: &ConnectingClient, authentication: Authentication, role: &LoginRole) -> Result<()> {
    let secret = role.secret.as_ref();
    let attempt = Attempt {
        key: client_networks().key_of(ClientKey::new(role.oid, client.database, client.address)),
        database_exists: match client.database {
            // For a client that has passed, the server is about to look that up itself.
            Some(name) => authentication != Authentication::Passed && login::database_exists(name)?,
            None => true,
        },
        transport: client.transport,
        method: client.method.with(secret),
        credential: Credential {
            secret_tag: keys::own().tag(role.oid, secret),
            options_tag: options_tag_of(client.line),
            flags: credential_flags(client),
        },
        role_name: FixedName::new(client.role),
        application_name: FixedName::new(b""),
    };
    match authentication {
        Authentication::Failed => login_record::note(&attempt, Outcome::Failure),
        Authentication::HungUp => login_record::note(&attempt, Outcome::Hangup),
        Authentication::Passed => {
            AUTHENTICATED.set(Some(attempt));
            admission::listen(on_admission);
        }
    }
    Ok(())
}

fn on_admission(admission: Admission) {
    let Some(mut attempt) = AUTHENTICATED.take() else { return };
    attempt.database_exists |= login::has_found_database();
    attempt.application_name = login::application_name();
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

fn credential_flags(client: &ConnectingClient) -> u32 {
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
    flags
}
