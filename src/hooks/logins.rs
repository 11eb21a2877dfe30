//! Notes each try at logging in. This runs before the client is trusted, and must never fail it.

use std::cell::Cell;

use scram_core::Result;
use scram_core::hba::tokens;
use scram_core::logins::attempt::{Attempt, Outcome};
use scram_core::logins::entries::{ClientKey, Credential, FixedName, options_tag};

use crate::login_record::shared;
use crate::pg::hooks::login::Authentication;
use crate::pg::hooks::port::Client;
use crate::pg::hooks::transaction::TransactionEnd;
use crate::pg::hooks::{login, transaction};

thread_local! {
    static AUTHENTICATED: Cell<Option<Attempt>> = const { Cell::new(None) };
}

pub fn on_authentication(client: Client, authentication: Authentication) -> Result<()> {
    // People type passwords where the name belongs, so nothing is kept of one that is no role.
    let Some((role, secret)) = shared::is_on().then(|| login::role(client.role)).flatten() else {
        return Ok(());
    };
    let mut parts = client.certificate_subject.split(|&byte| byte == b'/');
    let flags = [
        (Credential::HAS_CERTIFICATE, !client.certificate_subject.is_empty()),
        (
            Credential::CERTIFICATE_NAMES_ROLE,
            parts.any(|part| part.strip_prefix(b"CN=") == Some(client.role)),
        ),
        (Credential::REPLICATES, client.is_replication),
    ];
    let fields = if client.line.contains(&b'=') { tokens::split(client.line) } else { Vec::new() };
    let attempt = Attempt {
        key: ClientKey::new(role, client.database, client.address),
        database_exists: match client.database {
            Some(name) => authentication != Authentication::Passed && login::database_exists(name)?,
            None => true,
        },
        transport: client.transport,
        method: client.method.with(secret.as_ref()),
        credential: Credential {
            secret_tag: shared::tag(secret.as_ref()),
            // The first four fields are never options, whatever a name in them holds.
            options_tag: options_tag(tokens::options(fields.get(4..).unwrap_or_default())),
            flags: flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0).sum(),
        },
        role_name: FixedName::new(client.role),
        application_name: FixedName::new(b""),
    };
    let outcome = match authentication {
        Authentication::Failed => Outcome::Failure,
        Authentication::HungUp => Outcome::Hangup,
        Authentication::Passed => {
            AUTHENTICATED.set(Some(attempt));
            transaction::listen(on_first_transaction_end);
            return Ok(());
        }
    };
    shared::with(|record| record.note(&attempt, outcome));
    Ok(())
}

/// A connection's first transaction commits only once NOLOGIN, CONNECT and the rest have been passed.
fn on_first_transaction_end(end: TransactionEnd) {
    let Some(attempt) = AUTHENTICATED.take() else { return };
    let database_exists = attempt.database_exists || login::has_found_database();
    let attempt =
        Attempt { database_exists, application_name: login::application_name(), ..attempt };
    let outcome = if end == TransactionEnd::Commit { Outcome::Login } else { Outcome::Failure };
    shared::with(|record| record.note(&attempt, outcome));
}
