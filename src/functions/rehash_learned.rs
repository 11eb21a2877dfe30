//! `scram.rehash_learned`, which stores the verifiers that were learned at login.
//!
//! A verifier is bound to a role's OID, name and secret. That binding is checked against the version
//! of the role's row that is then locked, so a concurrent change can never be overwritten with an
//! old password. Each role is written in a subtransaction, so that one refusal leaves the others.

use scram_core::base::{DatabaseText, Name, ReserveOrFail, check_for_interrupts};
use scram_core::clients::Scope;
use scram_core::rehash::{Assessor, Learned, LearnedVerifier, RehashState, RoleIdentity, Ticket};
use scram_core::scram::needs_rehash;
use scram_core::{Error, Result};

use crate::catalog::account::Account;
use crate::catalog::roles;
use crate::catalog::settings::Settings;
use crate::changes::password_request::{
    alterable_account, current_secret, require_writable, store_rehashed,
};
use crate::gather::rehash::{learned_about, named_weak_roles, subject_of};
use crate::gather::{arguments, clients};
use crate::hooks::policy;
use crate::pg::role::rights::RoleOid;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sql::{SetOf, Text, row};
use crate::pg::subtransaction::{self, Refusal};
use crate::state::{keys, questions};

row! {
    pub struct RehashRow {
        role_name: String,
        status: &'static str,
        detail: String,
    }
}

enum Outcome {
    Rehashed {
        count: i32,
    },
    NotLearned(&'static str),
    Stale(&'static str),
    /// The message of whoever refused.
    Refused(String),
}

const HAS_CHANGED: &str =
    "The role's secret or its name has changed since the verifier was learned.";

const NEEDS_NAME: &str = "This server cannot check the verifier, and the role is powerful. If you trust the standby, \
                          call scram.rehash_learned() with the role's name.";

impl Outcome {
    fn into_row(self, role: &Name) -> RehashRow {
        let (status, detail) = match self {
            Self::Rehashed { count } => {
                ("rehashed", format!("The secret is now a verifier with {count} iterations."))
            }
            Self::NotLearned(detail) => ("not_learned", detail.into()),
            Self::Stale(detail) => ("stale", detail.into()),
            Self::Refused(cause) => (
                "refused",
                format!(
                    "The verifier was refused: {cause}. A weak password needs rotation, not a \
                     rehash: call scram.start_rotation(), and move the role's clients."
                ),
            ),
        };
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
    let (records, roles) = (clients::records()?.with_imports()?, roles::read(server::now())?);
    let clients = clients::in_use(&records, &roles)?;
    let assessor = Assessor::new(&clients, keys::own());
    let mut run = Run { settings, assessor, rehashed: Vec::new(), has_md5: false };
    let rows = match (role_name, ticket) {
        (Some(name), ticket) => vec![run.one_role(&arguments::role_name(&name)?, ticket.as_ref())?],
        (None, None) => run.all_ready_roles()?,
        (None, Some(_)) => {
            return Err(Error::invalid(
                "a ticket needs a role_name",
                "Pass the name that was given to scram.learned_ticket().",
            ));
        }
    };
    run.warn();
    Ok(SetOf::new(rows))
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
        let mut rows = Vec::new();
        for (role, identity) in named_weak_roles(self.assessor.clients.roles, self.settings) {
            check_for_interrupts();
            let learned = learned_about(role)?;
            if let Some(verifier) = &learned.verifier
                && self.assessor.assess(&identity, &learned).state == RehashState::Ready
                && RoleOid::of(role).caller_may_alter(role, false)
            {
                let outcome = match self.assessor.needs_its_name(role.oid, &learned) {
                    true => Outcome::NotLearned(NEEDS_NAME),
                    false => self.store(&role.name, verifier)?,
                };
                rows.push_or_fail(self.row(outcome, &role.name, &learned));
            }
        }
        Ok(rows)
    }

    fn one_role(&mut self, name: &Name, ticket: Option<&Ticket>) -> Result<RehashRow> {
        let account = alterable_account(name, false)?;
        let current = current_secret(&account, self.settings);
        let identity = subject_of(&account.role, current.minimum);
        let is_weak = current
            .secret
            .is_some_and(|secret| needs_rehash(secret, current.role, current.minimum));
        let mut learned = learned_about(&account.role)?;
        if let Some(ticket) = ticket {
            learned.verifier = Some(ticket.verifier);
            learned.origin = None;
        }
        let outcome = match (learned.verifier, identity) {
            (None, _) if learned.is_outdated => Outcome::Stale(HAS_CHANGED),
            (None, _) => Outcome::NotLearned(
                "No client of this role has given its password. The view \
                 scram.learned says why.",
            ),
            (Some(verifier), Some(identity)) if verifier.is_for(&identity) => {
                if !is_weak {
                    Outcome::NotLearned("The role's secret is not weak, so it is kept.")
                } else if !verifier.suits(&identity) {
                    Outcome::NotLearned(
                        "The role's minimum count is above that of the learned verifier, so its \
                         clients must be asked again.",
                    )
                } else {
                    let outcome = self.store(name, &verifier)?;
                    if let Outcome::Rehashed { .. } = outcome {
                        self.warn_unless_ready(name, &identity, &learned, ticket);
                    }
                    outcome
                }
            }
            _ if ticket.is_some() => Outcome::Stale(
                "The ticket is for another role, or the role's secret or name has changed since.",
            ),
            _ => Outcome::Stale(HAS_CHANGED),
        };
        Ok(self.row(outcome, name, &learned))
    }

    fn row(&self, outcome: Outcome, role: &Name, learned: &Learned) -> RehashRow {
        let mut row = outcome.into_row(role);
        if let Some(origin) = self.assessor.origin_of(learned) {
            row.detail += &format!(" It was learned on server {origin}.");
        }
        row
    }

    fn store(&mut self, name: &Name, verifier: &LearnedVerifier) -> Result<Outcome> {
        let account = loop {
            check_for_interrupts();
            let account = Account::read(name.as_bytes())?.filter(|account| {
                subject_of(&account.role, 0).is_some_and(|identity| verifier.is_for(&identity))
            });
            let Some(account) = account else { return Ok(Outcome::Stale(HAS_CHANGED)) };
            if account.lock()? {
                break account;
            }
        };
        let allowed = policy::check_learned(name, verifier.traits(), self.settings)
            .and_then(|()| self.settings.count(verifier.count()));
        let count = match allowed {
            Ok(count) => count,
            Err(error) => return Ok(Outcome::Refused(error.message)),
        };
        let written = subtransaction::attempt(|| store_rehashed(&account, verifier.text(), count))?;
        if let Err(Refusal { message, sqlstate }) = written {
            // Another extension's message may quote what it was given.
            let cause =
                message.replace(&DatabaseText::new(verifier.text()).to_string(), "<redacted>");
            message::log(&format!(
                "could not rehash role \"{name}\": {cause} (SQLSTATE {sqlstate})"
            ));
            return Ok(Outcome::Refused(cause));
        }
        self.has_md5 |= account.role.has_md5();
        self.rehashed.push_or_fail(account.role.oid);
        Ok(Outcome::Rehashed { count: count.get() })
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
