//! Judges one client under some conditions.
//!
//! It finds the pg_hba line that would match, and asks `credentials` about that line. It also makes the
//! checks that the server makes on the role and the database. A certain failure is reported ahead of an
//! uncertain one.

use crate::base::CollectOrFail;
use crate::cluster::{Attribute, Pair, Role, RoleId};
use crate::dry_run::conditions::Conditions;
use crate::dry_run::credentials::Replayed;
use crate::dry_run::reason::Reason;
use crate::hba::{Connection, Line, Transport};
use crate::record::{ClientEntry, Credential};

/// Why a client would fail, or might.
#[derive(Clone, Copy)]
pub struct Obstacle<'a> {
    pub reason: Reason,
    /// The pg_hba line that is the cause, if one is.
    pub line: Option<&'a Line>,
}

impl From<Reason> for Obstacle<'_> {
    fn from(reason: Reason) -> Self {
        Self { reason, line: None }
    }
}

#[derive(Default)]
pub struct Prediction<'a> {
    /// `None` if the role has been dropped.
    pub role: Option<&'a Role>,
    /// What the role or the database has against the client. That is the same on every server.
    pub by_catalogs: Option<Reason>,
    pub by_pg_hba: Option<Obstacle<'a>>,
    /// Each line that the client may meet, with what would happen there. `None` stands for no line.
    pub(super) lines: Vec<(Option<&'a Line>, Option<Reason>)>,
}

impl<'a> Prediction<'a> {
    pub fn obstacle(&self) -> Option<Obstacle<'a>> {
        let certain = self.by_pg_hba.filter(|obstacle| obstacle.reason.is_definite());
        certain.or(self.by_catalogs.map(Obstacle::from)).or(self.by_pg_hba)
    }

    /// Whether the client would get past some line if it had the role's present password.
    pub fn depends_on_password(&self) -> bool {
        self.lines.iter().any(|(_, reason)| *reason == Some(Reason::PASSWORD_CHANGED))
    }
}

impl<'a> Conditions<'a> {
    pub fn judge(&self, replayed: Replayed) -> Prediction<'a> {
        let client = replayed.client;
        let Some(id) = self.roles.with_oid(client.key.role) else {
            return Prediction { by_catalogs: Some(Reason::DROPPED), ..Prediction::default() };
        };
        let role = &self.roles[id];
        let is_renamed = role.name.as_bytes() != client.role_name.as_bytes();
        let mut prediction = Prediction { role: Some(role), ..Prediction::default() };
        if client.transport() == Transport::Worker {
            prediction.by_catalogs = self.for_worker(client, id, is_renamed);
        } else if is_renamed {
            prediction.by_catalogs = Some(Reason::RENAMED);
        } else {
            prediction.by_catalogs =
                self.after_authentication(client, id).or_else(|| self.as_twin(client, id));
            prediction.by_pg_hba = self.by_any_transport(replayed, id, &mut prediction);
        }
        prediction
    }

    /// Neither pg_hba nor a secret applies to a worker.
    fn for_worker(&self, client: &ClientEntry, id: RoleId, is_renamed: bool) -> Option<Reason> {
        if !self.roles[id].can_login && !client.credential.has(Credential::BYPASSES_NOLOGIN) {
            return Some(Reason::NOLOGIN);
        }
        match (self.refusal)(id, client) {
            Some(Reason::NO_DATABASE) => Some(Reason::WORKER_NAME),
            refusal => refusal.or(is_renamed.then_some(Reason::WORKER_NAME)),
        }
    }

    fn after_authentication(&self, client: &ClientEntry, id: RoleId) -> Option<Reason> {
        let role = &self.roles[id];
        if !role.can_login {
            Some(Reason::NOLOGIN)
        } else if replicates(client) && !role.replicates && !role.is_superuser {
            Some(Reason::NO_REPLICATION)
        } else {
            (self.refusal)(id, client)
        }
    }

    /// Whoever locks or drops a role must hear of the clients that use it through its twin.
    fn as_twin(&self, client: &ClientEntry, id: RoleId) -> Option<Reason> {
        self.roles[id].twin_mark.as_ref()?;
        let Some(pair) = Pair::of_twin(self.roles, id).filter(|pair| pair.acts_as_role()) else {
            return Some(Reason::TWIN_ALONE);
        };
        let is_locked = pair.escapes().any(|attribute| match attribute {
            Attribute::ValidUntil => pair.role().is_expired,
            Attribute::ConnectionLimit => pair.role().connection_limit == 0,
            Attribute::Replication => replicates(client),
            Attribute::Login => true,
            Attribute::Superuser => false,
        });
        is_locked.then_some(Reason::TWIN_ESCAPES)
    }

    /// With `sslmode=prefer` or `allow`, a client that is refused tries another transport. The server
    /// cannot tell which clients do, so a failure is certain only if it is so on each transport.
    fn by_any_transport(
        &self,
        replayed: Replayed,
        id: RoleId,
        prediction: &mut Prediction<'a>,
    ) -> Option<Obstacle<'a>> {
        let transport = replayed.client.transport();
        let own = self.by_transport(replayed, id, transport, prediction);
        let is_certain = own.is_some_and(|own| own.reason.is_definite());
        let may_start_otherwise = replayed.failed_otherwise.is_some() || self.tls.is_changing;
        // Where the client has failed before, the same method only makes it fall back as before.
        let is_familiar = |obstacle: Obstacle| {
            let method = obstacle.line.map(|line| line.method.with(self.roles[id].secret.as_ref()));
            method == replayed.failed_otherwise && !self.tls.is_changing
        };
        if is_certain || may_start_otherwise {
            for &other in transport.fallbacks().iter().filter(|&&other| self.offers(other)) {
                match self.by_transport(replayed, id, other, prediction) {
                    Some(other) if other.reason.is_definite() => {}
                    _ if is_certain => {
                        return own.map(|own| Obstacle { reason: Reason::MAY_FALL_BACK, ..own });
                    }
                    Some(other) if own.is_none() && !is_familiar(other) => return Some(other),
                    _ => {}
                }
            }
        }
        own
    }

    /// This adds the lines that it looks at to `prediction`.
    fn by_transport(
        &self,
        replayed: Replayed,
        id: RoleId,
        transport: Transport,
        prediction: &mut Prediction<'a>,
    ) -> Option<Obstacle<'a>> {
        if !self.offers(transport) {
            let reason = if transport == Transport::Tls { Reason::NO_TLS } else { Reason::NO_GSS };
            return Some(reason.into());
        }
        let key = &replayed.client.key;
        let connection =
            Connection { role: id, database: key.database(), address: key.address(), transport };
        let found = self.model.first_match(connection);
        let at_line = |line| match self.at_line(replayed, &self.roles[id], line) {
            Some(reason) if reason.is_definite() => Some(reason),
            _ if transport == Transport::Tls && self.tls.is_changing => Some(Reason::OTHER_TLS),
            doubt => doubt,
        };
        let reason = found.line.map_or(Some(Reason::NO_LINE), at_line);
        let start = prediction.lines.len();
        let uncertain = found.uncertain.into_iter().map(|line| (Some(line), at_line(line)));
        uncertain.chain([(found.line, reason)]).collect_into_or_fail(&mut prediction.lines);

        let is_certain = |reason: Option<Reason>| reason.is_some_and(Reason::is_definite);
        let differs = |other| other != reason && !(is_certain(other) && is_certain(reason));
        match prediction.lines[start..].iter().find(|(_, other)| differs(*other)) {
            Some(&(Some(line), _)) => {
                let is_by_name = line.address.unresolved.is_some();
                let reason = if is_by_name { Reason::BY_NAME } else { Reason::SPLIT_NETWORK };
                Some(Obstacle { reason, line: Some(line) })
            }
            _ => reason.map(|reason| Obstacle { reason, line: found.line }),
        }
    }
}

fn replicates(client: &ClientEntry) -> bool {
    client.key.database().is_none() || client.credential.has(Credential::REPLICATES)
}
