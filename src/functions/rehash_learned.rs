//! `scram.rehash_learned`, which chooses among the verifiers that were learned at login, and reports on each.

use scram_core::base::{CollectOrFail, Name, ReserveOrFail, check_for_interrupts};
use scram_core::clients::{Clients, Scope};
use scram_core::rehash::{Assessor, Learned, RehashState, RoleIdentity, Ticket};
use scram_core::scram::needs_rehash;
use scram_core::{Error, Result};

use crate::catalog::account::Account;
use crate::catalog::roles;
use crate::catalog::settings::Settings;
use crate::changes::learned_verifiers::{self, HAS_CHANGED, RehashOutcome, Write, prepare};
use crate::changes::password_request::{alterable_account, current_secret, require_writable};
use crate::gather::rehash::{identity_of, learned_about, named_weak_roles};
use crate::gather::{arguments, clients};
use crate::pg::role::rights;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sql::{SetOf, Text, row};
use crate::state::{keys, questions};

row! {
    pub struct RehashRow {
        role_name: String,
        status: &'static str,
        detail: String,
    }
}

const NEEDS_NAME: &str = "This server cannot check the verifier, and the role is powerful. If you trust the standby, \
                          call scram.rehash_learned() with the role's name.";

impl RehashOutcome {
    /// `origin` is the standby from which the verifier was carried here.
    fn into_row(self, role: &Name, origin: Option<String>) -> RehashRow {
        let (status, mut detail) = match self {
            Self::Rehashed { count } => {
                ("rehashed", format!("The secret is now a verifier with {count} iterations."))
            }
            Self::NotLearned(detail) => ("not_learned", detail.into()),
            Self::Stale(detail) => ("stale", detail.into()),
            Self::Refused { cause, advice } => {
                ("refused", format!("The verifier was refused: {cause}. {advice}"))
            }
        };
        if let Some(origin) = origin {
            detail += &format!(" It was learned on server {origin}.");
        }
        RehashRow { role_name: role.to_string(), status, detail }
    }
}

pub fn rehash_learned(
    role_name: Option<Text>,
    ticket: Option<Text>,
) -> Result<SetOf<'static, RehashRow>> {
    questions::require()?;
    require_writable()?;
    let ticket = ticket.map(|text| Ticket::open(&text, &keys::cluster()?)).transpose()?;
    let settings = Settings::get()?;
    let run = |clients: &Clients, choose: &dyn Fn(&mut Run) -> Result<Vec<RehashRow>>| {
        let assessor = Assessor::new(clients, keys::own(), settings.rehash_at_login());
        let mut run = Run { settings, assessor, rehashed: Vec::new(), has_md5: false };
        let rows = choose(&mut run)?;
        run.warn();
        Ok(SetOf::new(rows))
    };
    match (role_name, ticket) {
        (Some(name), ticket) => {
            let account = alterable_account(&arguments::role_name(&name)?, false)?;
            let one_role = |run: &mut Run| Ok(vec![run.one_role(&account, ticket.as_ref())?]);
            clients::with_clients_of(&account.role, |clients| run(clients, &one_role))
        }
        (None, None) => clients::with_clients_in_use(&roles::read(server::now())?, |clients| {
            run(clients, &|run| run.all_ready_roles())
        }),
        (None, Some(_)) => Err(Error::invalid(
            "a ticket needs a role_name",
            "Pass the name that was given to scram.learned_ticket().",
        )),
    }
}

/// One call.
struct Run<'a> {
    settings: Settings,
    assessor: Assessor<'a>,
    /// The OIDs of the roles.
    rehashed: Vec<u32>,
    /// An md5 secret has been replaced.
    has_md5: bool,
}

impl Run<'_> {
    fn all_ready_roles(&mut self) -> Result<Vec<RehashRow>> {
        let roles = self.assessor.clients.roles;
        let may_alter = rights::caller_may_alter_among(roles);
        let (mut chosen, mut writes) = (Vec::new(), Vec::new());
        for (role, identity) in named_weak_roles(roles, self.settings) {
            check_for_interrupts();
            let learned = learned_about(role)?;
            if let Some(verifier) = &learned.verifier
                && self.assessor.assess(&identity, &learned).state == RehashState::Ready
                && roles.with_oid(role.oid).is_some_and(&may_alter)
            {
                let prepared = match self.assessor.needs_its_name(role.oid, &learned) {
                    true => Err(RehashOutcome::NotLearned(NEEDS_NAME)),
                    false => prepare(&role.name, verifier, self.settings)?,
                };
                let unwritten = prepared.map(|write| writes.push_or_fail(write)).err();
                chosen.push_or_fail((&role.name, self.assessor.origin_of(&learned), unwritten));
            }
        }
        let mut written = self.store(&writes)?.into_iter();
        let rows = chosen.into_iter().filter_map(|(name, origin, unwritten)| {
            Some(unwritten.or_else(|| written.next())?.into_row(name, origin))
        });
        Ok(rows.collect_or_fail())
    }

    fn one_role(&mut self, account: &Account, ticket: Option<&Ticket>) -> Result<RehashRow> {
        let name = &account.role.name;
        let current = current_secret(account, self.settings);
        let identity = identity_of(&account.role, current.minimum);
        let is_weak = current
            .secret
            .is_some_and(|secret| needs_rehash(secret, current.role, current.minimum));
        let mut learned = learned_about(&account.role)?;
        if let Some(ticket) = ticket {
            learned.verifier = Some(ticket.verifier);
            learned.origin = None;
        }
        let outcome = match (learned.verifier, identity) {
            (None, _) if learned.is_outdated => RehashOutcome::Stale(HAS_CHANGED),
            (None, _) => RehashOutcome::NotLearned(
                "No client of this role has given its password. The view \
                 scram.learned says why.",
            ),
            (Some(verifier), Some(identity)) if verifier.is_for(&identity) => {
                if !is_weak {
                    RehashOutcome::NotLearned("The role's secret is not weak, so it is kept.")
                } else if !verifier.suits(&identity) {
                    RehashOutcome::NotLearned(
                        "The role's minimum count is above that of the learned verifier, so its \
                         clients must be asked again.",
                    )
                } else {
                    let outcome = match prepare(name, &verifier, self.settings)? {
                        Ok(write) => self.store(&[write])?.remove(0),
                        Err(outcome) => outcome,
                    };
                    if let RehashOutcome::Rehashed { .. } = outcome {
                        self.warn_unless_ready(name, &identity, &learned, ticket);
                    }
                    outcome
                }
            }
            _ if ticket.is_some() => RehashOutcome::Stale(
                "The ticket is for another role, or the role's secret or name has changed since.",
            ),
            _ => RehashOutcome::Stale(HAS_CHANGED),
        };
        Ok(outcome.into_row(name, self.assessor.origin_of(&learned)))
    }

    /// Returns an outcome for each, and notes the roles for `warn`.
    fn store(&mut self, writes: &[Write]) -> Result<Vec<RehashOutcome>> {
        let outcomes = learned_verifiers::store(writes)?;
        for (Write { account, .. }, outcome) in writes.iter().zip(&outcomes) {
            if let RehashOutcome::Rehashed { .. } = outcome {
                self.has_md5 |= account.role.has_md5();
                self.rehashed.push_or_fail(account.role.oid);
            }
        }
        Ok(outcomes)
    }

    fn warn_unless_ready(
        &self,
        name: &Name,
        identity: &RoleIdentity,
        learned: &Learned,
        ticket: Option<&Ticket>,
    ) {
        const HINT: &str =
            "Check those clients. Until the transaction commits, ROLLBACK undoes the rehash.";
        let assessment = self.assessor.assess(identity, learned);
        if assessment.state != RehashState::Ready {
            let state = assessment.state.name();
            message::warning(&format!("role \"{name}\" was {state}: {}", assessment.detail), HINT);
        }
        if let Some(state) =
            ticket.map(|ticket| ticket.state).filter(|&state| state != RehashState::Ready)
        {
            let state = state.name();
            let text = format!("role \"{name}\" was {state} on the server that made the ticket");
            message::warning(&text, HINT);
        }
    }

    /// Says once what `ready` cannot promise.
    fn warn(&self) {
        if self.has_md5 {
            message::warning(
                "clients that logged in by md5 must now use SCRAM, and a very old driver cannot",
                "The view scram.clients lists the drivers. Watch for the finding login_failing.",
            );
        }
        if !self.rehashed.is_empty() {
            clients::warn_of_gaps(self.assessor.clients, Scope::Roles(&self.rehashed));
        }
    }
}
