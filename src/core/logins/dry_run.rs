//! The dry run: what would happen to each recorded client if it logged in again.
//!
//! For each client it finds the pg_hba line that would match, and asks whether the credential that
//! the client showed last time would satisfy that line. It then makes the checks that the server
//! makes after authentication. A certain failure is reported ahead of an uncertain one.

use std::collections::HashMap;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::cluster::roles::{Role, Roles};
use crate::hba::line::Line;
use crate::hba::listeners::Transport;
use crate::hba::method::{Method, Outcome};
use crate::hba::model::{Connection, Model};
use crate::logins::entries::{ClientEntry, Credential, options_tag};
use crate::logins::reason::Reason;
use crate::scram::hmac::HmacKey;
use crate::scram::secret::types::Secret;

/// A client that would fail, or might.
pub struct Lockout<'a> {
    pub client: &'a ClientEntry,
    /// The role's present name, or the name that the client gave if the role is gone.
    pub role_name: &'a [u8],
    /// The pg_hba line that is the cause, if one is.
    pub line: Option<&'a Line>,
    pub reason: Reason,
}

/// Takes a client's role, database and transport.
pub type Refusal<'a> = &'a dyn Fn(&Role, &[u8], Transport) -> Option<Reason>;

pub struct DryRun<'a> {
    pub model: &'a Model<'a>,
    pub roles: &'a Roles,
    /// The key for `Secret::tag`.
    pub tag_key: &'a HmacKey,
    /// Why a role cannot connect to a database by this transport, if it cannot.
    pub refusal: Refusal<'a>,
    /// Whether pg_hba or the role's secret may have changed since a time.
    pub changed_since: &'a dyn Fn(&Role, i64) -> bool,
    /// Whether `pg_ident.conf` may have changed since a time.
    pub maps_changed_since: &'a dyn Fn(i64) -> bool,
}

/// The latest login with one key and transport. The same pg_hba line matches all of those.
struct Latest<'a> {
    client: &'a ClientEntry,
    has_used_scram: bool,
}

impl<'a> DryRun<'a> {
    /// Judges the clients that have a session, or have logged in at `earliest` or later.
    pub fn run(&self, clients: &'a [ClientEntry], earliest: i64) -> Vec<Lockout<'a>> {
        let mut by_key = HashMap::new();
        for client in clients.iter().filter(|client| client.logins > 0) {
            check_for_interrupts();
            let entry = by_key.reserve_or_fail(1).entry((&client.key, client.transport()));
            let latest = entry.or_insert(Latest { client, has_used_scram: false });
            latest.has_used_scram |= client.method() == Method::Scram;
            if client.sequence >= latest.client.sequence {
                latest.client = client;
            }
        }
        let current = by_key.into_values().filter(|Latest { client, .. }| {
            client.last_login >= earliest || client.credential.has(Credential::HAS_SESSION)
        });
        current.filter_map(|latest| self.judge(&latest)).collect_or_fail()
    }

    fn offers(&self, transport: Transport) -> bool {
        self.model.file.listeners.transports[transport as usize]
    }

    fn judge(&self, latest: &Latest<'a>) -> Option<Lockout<'a>> {
        let client = latest.client;
        let Some(id) = self.roles.with_oid(client.key.role) else {
            return Some(Lockout {
                client,
                role_name: client.role_name.as_bytes(),
                line: None,
                reason: Reason::DROPPED,
            });
        };
        let role = &self.roles[id];
        let lockout =
            |line, reason| Lockout { client, role_name: role.name.as_bytes(), line, reason };
        if client.transport() == Transport::Worker {
            return self.for_worker(client, role).map(|reason| lockout(None, reason));
        }
        if let Some(reason) = self.before_pg_hba(client, role) {
            return Some(lockout(None, reason));
        }

        let found = self.model.first_match(Connection {
            role: id,
            database: client.key.database(),
            address: client.key.address(),
            transport: client.transport(),
        });
        let reason =
            found.line.map_or(Some(Reason::NO_LINE), |line| self.at_line(latest, role, line));
        let differs = |line: &&Line| self.at_line(latest, role, line) != reason;
        let by_pg_hba = match found.uncertain.into_iter().find(differs) {
            Some(line) if line.address.unresolved.is_some() => {
                Some(lockout(Some(line), Reason::BY_NAME))
            }
            Some(line) => Some(lockout(Some(line), Reason::SPLIT_NETWORK)),
            None => reason.map(|reason| lockout(found.line, reason)),
        };
        if by_pg_hba.as_ref().is_some_and(|lockout| lockout.reason.is_definite()) {
            return by_pg_hba;
        }
        self.after_authentication(client, role).map(|reason| lockout(None, reason)).or(by_pg_hba)
    }

    /// Neither pg_hba nor a secret applies to a worker.
    fn for_worker(&self, client: &ClientEntry, role: &Role) -> Option<Reason> {
        if !role.can_login && !client.credential.has(Credential::BYPASSES_NOLOGIN) {
            return Some(Reason::NOLOGIN);
        }
        let is_renamed = role.name.as_bytes() != client.role_name.as_bytes();
        match (self.refusal)(role, client.key.database()?, Transport::Worker) {
            Some(Reason::NO_DATABASE) => Some(Reason::WORKER_NAME),
            refusal => refusal.or(is_renamed.then_some(Reason::WORKER_NAME)),
        }
    }

    fn before_pg_hba(&self, client: &ClientEntry, role: &Role) -> Option<Reason> {
        if role.name.as_bytes() != client.role_name.as_bytes() {
            return Some(Reason::RENAMED);
        }
        match client.transport() {
            Transport::Tls if !self.offers(Transport::Tls) => Some(Reason::NO_TLS),
            Transport::Gss if !self.offers(Transport::Gss) => Some(Reason::NO_GSS),
            // The other transports change only at a restart.
            _ => None,
        }
    }

    fn after_authentication(&self, client: &ClientEntry, role: &Role) -> Option<Reason> {
        let database = client.key.database();
        let replicates = database.is_none() || client.credential.has(Credential::REPLICATES);
        if !role.can_login {
            Some(Reason::NOLOGIN)
        } else if replicates && !role.replicates && !role.is_superuser {
            Some(Reason::NO_REPLICATION)
        } else {
            (self.refusal)(role, database?, client.transport())
        }
    }

    /// Why the client would fail, or might, if this line matched it.
    fn at_line(&self, latest: &Latest, role: &Role, line: &Line) -> Option<Reason> {
        match line.method.outcome(role) {
            Outcome::Rejected => return Some(Reason::REJECTED),
            Outcome::NeedsScram => return Some(Reason::NEEDS_SCRAM),
            Outcome::NoPassword => return Some(Reason::NO_PASSWORD),
            Outcome::Expired => return Some(Reason::EXPIRED),
            Outcome::Unknown => return Some(Reason::ODD_SECRET),
            Outcome::Allowed => {}
        }
        let client = latest.client;
        if client.is_unrecorded() {
            return self.without_record(client, role, line);
        }
        let before = client.method();
        let after = line.method.with(role.secret.as_ref());
        let options = line.options.iter().map(|(name, value)| (&name[..], &value[..]));
        let is_as_before = before == after && options_tag(options) == client.credential.options_tag;
        let certificate = certificate_needed(line);
        if !is_as_before && certificate.is_some_and(|flag| !client.credential.has(flag)) {
            return Some(Reason::NO_CERTIFICATE);
        }
        match after {
            Method::Trust => None,
            Method::Gss if !self.offers(Transport::Gss) => Some(Reason::NO_KEYTAB),
            Method::Cert if certificate == Some(Credential::CERTIFICATE_NAMES_ROLE) => None,
            _ if after.checks_secret() && before.checks_secret() => {
                self.with_password(latest, role, after)
            }
            _ if before != after => Some(Reason::METHOD_CHANGED),
            _ => {
                let has_new_map =
                    line.option("map").is_some() && (self.maps_changed_since)(client.last_login);
                (!is_as_before || has_new_map).then_some(Reason::OTHER_OPTIONS)
            }
        }
    }

    /// Judges a session of which only one thing is known: that it got in when it started.
    fn without_record(&self, client: &ClientEntry, role: &Role, line: &Line) -> Option<Reason> {
        let asks_nothing = line.method == Method::Trust && certificate_needed(line).is_none();
        let may_differ = (self.changed_since)(role, client.last_login)
            || line.method.checks_secret() && client.credential.has(Credential::IS_OUTDATED)
            || line.option("map").is_some() && (self.maps_changed_since)(client.last_login);
        (may_differ && !asks_nothing).then_some(Reason::UNRECORDED)
    }

    /// Judges a client that gave the role's password last time, and would be asked for it by
    /// `method`.
    fn with_password(&self, latest: &Latest, role: &Role, method: Method) -> Option<Reason> {
        let shown = latest.client.credential;
        if Secret::tag(role.secret.as_ref(), self.tag_key) == shown.secret_tag {
            (method == Method::Scram && !latest.has_used_scram).then_some(Reason::NEW_TO_SCRAM)
        } else if shown.has(Credential::IS_OUTDATED) {
            Some(Reason::PASSWORD_CHANGED)
        } else {
            Some(Reason::OTHER_SECRET)
        }
    }
}

/// The flag of [`Credential`] that a client needs at this line, if the line asks for a certificate.
fn certificate_needed(line: &Line) -> Option<u32> {
    let must_name_role = if line.method == Method::Cert {
        line.option("map").is_none() && line.option("clientname").is_none()
    } else {
        line.option("clientcert")? == b"verify-full"
    };
    Some(if must_name_role {
        Credential::CERTIFICATE_NAMES_ROLE
    } else {
        Credential::HAS_CERTIFICATE
    })
}
