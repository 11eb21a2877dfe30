//! The dry run: what would become of each recorded way of logging in.

use std::collections::HashMap;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::cluster::roles::{Role, RoleId, Roles};
use crate::hba::line::Line;
use crate::hba::listeners::Transport;
use crate::hba::method::{Method, Outcome};
use crate::hba::model::{Connection, Model};
use crate::logins::entries::{ClientEntry, Credential, options_tag};
use crate::logins::reason::Reason;
use crate::scram::hmac::HmacKey;
use crate::scram::secret::types::Secret;

/// The line, if one is to blame, and why.
pub type Lockout<'a> = (Option<&'a Line>, Reason);

pub struct DryRun<'a> {
    pub model: &'a Model<'a>,
    pub roles: &'a Roles,
    /// For `Secret::tag`.
    pub tag_key: &'a HmacKey,
    /// What keeps a role out of a database, if anything.
    pub refusal: &'a dyn Fn(&Role, &[u8]) -> Option<Reason>,
    /// Whether `pg_ident.conf` may have changed since a time.
    pub maps_changed_since: &'a dyn Fn(i64) -> bool,
}

impl<'a> DryRun<'a> {
    /// The ways with a login from `earliest` on that would fail or are in doubt, with their role.
    pub fn run<'w>(
        &self,
        clients: &'w [ClientEntry],
        earliest: i64,
    ) -> Vec<(&'w ClientEntry, Option<RoleId>, Lockout<'a>)> {
        // The same place and transport always meet the same line, so its latest way speaks for all.
        let mut latest: HashMap<_, (&ClientEntry, bool)> = HashMap::new();
        for client in clients.iter().filter(|client| client.logins > 0) {
            check_for_interrupts();
            let (kept, knows_scram) = latest
                .reserve_or_fail(1)
                .entry((&client.key, client.transport()))
                .or_insert((client, false));
            *knows_scram |= client.method() == Method::Scram;
            *kept = std::cmp::max_by_key(*kept, client, |client| client.sequence);
        }

        let replayed = latest.into_values().filter(|(client, _)| client.last_login >= earliest);
        let judge = |(client, knows_scram): (&'w ClientEntry, bool)| {
            let id = self.roles.with_oid(client.key.role);
            Some((
                client,
                id,
                id.map_or(Some((None, Reason::DROPPED)), |id| self.judge(client, id, knows_scram))?,
            ))
        };
        replayed.filter_map(judge).collect_or_fail()
    }

    fn offers(&self, transport: Transport) -> bool {
        self.model.file.listeners.transports[transport as usize]
    }

    fn judge(&self, client: &ClientEntry, id: RoleId, knows_scram: bool) -> Option<Lockout<'a>> {
        let (role, database) = (&self.roles[id], client.key.database());
        if role.name.as_bytes() != client.role_name.as_bytes() {
            return Some((None, Reason::RENAMED));
        }
        let (address, transport) = (client.key.address(), client.transport());
        match transport {
            _ if self.offers(transport) => {}
            Transport::Tls => return Some((None, Reason::NO_TLS)),
            Transport::Gss => return Some((None, Reason::NO_GSS)),
            // The others change only at a restart.
            Transport::Local | Transport::Plain => {}
        }
        let found = self.model.first_match(Connection { role: id, database, address, transport });
        let at = |line: &Line| self.at_line(client, role, line, knows_scram);
        let by_line = found.line.map_or(Some(Reason::NO_LINE), at);
        let by_hba = match found.doubtful.into_iter().find(|line| at(line) != by_line) {
            Some(line) => Some((Some(line), Reason::BY_NAME)),
            None => by_line.map(|reason| (found.line, reason)),
        };
        let replicates = database.is_none() || client.credential.has(Credential::REPLICATES);
        let afterwards = || match () {
            () if !role.can_login => Some(Reason::NOLOGIN),
            () if replicates && !role.replicates && !role.is_superuser => {
                Some(Reason::NO_REPLICATION)
            }
            () => (self.refusal)(role, database?),
        };
        let definite = by_hba.filter(|(_, reason)| reason.is_definite());
        definite.or_else(|| afterwards().map(|reason| (None, reason))).or(by_hba)
    }

    fn at_line(
        &self,
        client: &ClientEntry,
        role: &Role,
        line: &Line,
        knows_scram: bool,
    ) -> Option<Reason> {
        match line.method.outcome(role) {
            Outcome::Rejected => return Some(Reason::REJECTED),
            Outcome::NeedsScram => return Some(Reason::NEEDS_SCRAM),
            Outcome::NoPassword => return Some(Reason::NO_PASSWORD),
            Outcome::Expired => return Some(Reason::EXPIRED),
            Outcome::Unknown => return Some(Reason::ODD_SECRET),
            Outcome::Allowed => {}
        }
        let (shown, before, after) =
            (client.credential, client.method(), line.method.with(role.secret.as_ref()));
        let has_map = line.option("map").is_some();
        let needed = match line.option("clientcert") {
            Some(b"verify-full") if after != Method::Cert => Credential::CERTIFICATE_NAMES_ROLE,
            _ if after == Method::Cert && !has_map && line.option("clientname").is_none() => {
                Credential::CERTIFICATE_NAMES_ROLE
            }
            None if after != Method::Cert => 0,
            _ => Credential::HAS_CERTIFICATE,
        };
        let options = line.options.iter().map(|(name, value)| (&name[..], &value[..]));
        let is_as_before = before == after && options_tag(options) == shown.options_tag;
        if needed != 0 && !shown.has(needed) && !is_as_before {
            return Some(Reason::NO_CERTIFICATE);
        }
        match after {
            Method::Trust => None,
            Method::Gss if !self.offers(Transport::Gss) => Some(Reason::NO_KEYTAB),
            Method::Cert if needed == Credential::CERTIFICATE_NAMES_ROLE => None,
            _ if after.checks_secret() && before.checks_secret() => {
                let is_same = Secret::tag(role.secret.as_ref(), self.tag_key) == shown.secret_tag;
                match (is_same, shown.has(Credential::IS_OUTDATED)) {
                    (false, true) => Some(Reason::PASSWORD_CHANGED),
                    (false, false) => Some(Reason::OTHER_SECRET),
                    (true, _) => {
                        (after == Method::Scram && !knows_scram).then_some(Reason::NEW_TO_SCRAM)
                    }
                }
            }
            _ if before != after => Some(Reason::METHOD_CHANGED),
            _ => (!is_as_before || has_map && (self.maps_changed_since)(client.last_login))
                .then_some(Reason::OTHER_OPTIONS),
        }
    }
}
