//! Records each attempt to log in.
//!
//! A failure is recorded at once. A client that passes authentication can still be refused, for
//! example for NOLOGIN or a missing CONNECT. So its attempt waits until the connection's first
//! transaction ends, and counts as a login only if that commits. This runs before the client is
//! trusted, and an error here must never fail the login.

use std::cell::Cell;

use scram_core::Result;
use scram_core::hba::tokens;
use scram_core::logins::attempt::{Attempt, Outcome};
use scram_core::logins::entries::{ClientKey, Credential, FixedName, options_tag};

use crate::login_record::shared;
use crate::pg::hooks::client::Client;
use crate::pg::hooks::login::Authentication;
use crate::pg::hooks::transaction::TransactionEnd;
use crate::pg::hooks::{login, transaction};

thread_local! {
    static AUTHENTICATED: Cell<Option<Attempt>> = const { Cell::new(None) };
}

pub fn on_authentication(client: Client, authentication: Authentication) -> Result<()> {
    if !shared::is_on() {
        return Ok(());
    }
    // People type passwords where the role's name belongs, so an unknown name is never kept.
    let Some((role, secret)) = login::role(client.role) else { return Ok(()) };
    let attempt = Attempt {
        key: ClientKey::new(role, client.database, client.address),
        database_exists: match client.database {
            // For a client that has passed, the server is about to look that up itself.
            Some(name) => authentication != Authentication::Passed && login::database_exists(name)?,
            None => true,
        },
        transport: client.transport,
        method: client.method.with(secret.as_ref()),
        credential: Credential {
            secret_tag: shared::tag(secret.as_ref()),
            options_tag: options_tag_of(client.line),
            flags: credential_flags(&client),
        },
        role_name: FixedName::new(client.role),
        application_name: FixedName::new(b""),
    };
    match authentication {
        Authentication::Failed => record(&attempt, Outcome::Failure),
        Authentication::HungUp => record(&attempt, Outcome::Hangup),
        Authentication::Passed => {
            AUTHENTICATED.set(Some(attempt));
            transaction::listen(on_first_transaction_end);
        }
    }
    Ok(())
}

fn on_first_transaction_end(end: TransactionEnd) {
    let Some(mut attempt) = AUTHENTICATED.take() else { return };
    attempt.database_exists |= login::has_found_database();
    attempt.application_name = login::application_name();
    record(&attempt, if end == TransactionEnd::Commit { Outcome::Login } else { Outcome::Failure });
}

fn record(attempt: &Attempt, outcome: Outcome) {
    shared::with(|record| record.note(attempt, outcome));
}

fn options_tag_of(line: &[u8]) -> u32 {
    let fields = if line.contains(&b'=') { tokens::split(line) } else { Vec::new() };
    // The first four fields are never options, even if a name in them has an equals sign.
    options_tag(tokens::options(fields.get(4..).unwrap_or_default()))
}

fn credential_flags(client: &Client) -> u32 {
    let mut flags = 0;
    if client.has_certificate {
        flags |= Credential::HAS_CERTIFICATE;
    }
    if client.certificate_name == Some(client.role) {
        flags |= Credential::CERTIFICATE_NAMES_ROLE;
    }
    if client.is_replication {
        flags |= Credential::REPLICATES;
    }
    flags
}
