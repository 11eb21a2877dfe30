//! `scram.learned`, `scram.learned_ticket` and `scram.ask_again`.
//!
//! They read and reset what rehash at login keeps in shared memory. They write no catalog, and so
//! also work on a standby.

use scram_core::Result;
use scram_core::cluster::Role;
use scram_core::rehash::{Assessor, NONCE_BYTES, RehashState, RoleIdentity, Ticket};

use crate::catalog::roles;
use crate::catalog::settings::Settings;
use crate::changes::password_request::{alterable_account, current_secret};
use crate::gather::arguments;
use crate::gather::clients::{with_clients_in_use, with_clients_of};
use crate::gather::rehash::{identity_of, learned_about, named_weak_roles};
use crate::pg::runtime::message;
use crate::pg::sql::{SetOf, Text, Timestamp, row};
use crate::pg::{crypto, server};
use crate::state::{imports, keys, marks, questions};

row! {
    pub struct LearnedRow {
        role_name: String,
        state: &'static str,
        detail: String,
        clients: i32,
        answered: i32,
        learned_at: Option<Timestamp>,
    }
}

pub fn learned() -> Result<SetOf<'static, LearnedRow>> {
    questions::require()?;
    let settings = Settings::get()?;
    let roles = roles::read(server::now())?;
    Ok(SetOf::pushed(move |push| {
        with_clients_in_use(&roles, |clients| {
            let assessor = Assessor::new(clients, keys::own(), settings.rehash_at_login());
            named_weak_roles(&roles, settings).into_iter().try_for_each(|(role, identity)| {
            let mut assessment = assessor.assess(&identity, &learned_about(role)?);
            if assessment.state == RehashState::Waiting && exceeds_maximum(role, &identity, settings) {
                assessment.detail +=
                    " Nobody is asked, because the count would be above pg_scram.max_iterations.";
            }
            push(LearnedRow {
                role_name: role.name.to_string(),
                state: assessment.state.name(),
                detail: assessment.detail,
                clients: assessment.clients as i32,
                answered: assessment.answered as i32,
                learned_at: assessment.learned_at.map(Timestamp),
            })
        })
        })
    }))
}

fn exceeds_maximum(role: &Role, identity: &RoleIdentity, settings: Settings) -> bool {
    let verifier = role.secret.as_ref().and_then(|secret| secret.verifier());
    verifier.map_or(0, |verifier| verifier.count).max(identity.minimum) > settings.max
}

pub fn learned_ticket(role_name: Option<Text>) -> Result<Option<String>> {
    questions::require()?;
    let name = arguments::required_role_name(role_name)?;
    let account = alterable_account(&name, false)?;
    let key = keys::cluster()?;
    let settings = Settings::get()?;
    let minimum = current_secret(&account, settings).minimum;
    let Some(identity) = identity_of(&account.role, minimum) else { return Ok(None) };
    let learned = learned_about(&account.role)?;
    let Some(verifier) = learned.verifier.filter(|verifier| verifier.suits(&identity)) else {
        return Ok(None);
    };
    let state = with_clients_of(&account.role, |clients| {
        Ok(Assessor::new(clients, keys::own(), settings.rehash_at_login())
            .assess(&identity, &learned)
            .state)
    })?;
    let mut nonce = [0; NONCE_BYTES];
    crypto::fill_random(&mut nonce)?;
    Ok(Some(Ticket { verifier, state }.seal(&key, nonce)))
}

pub fn ask_again(role_name: Option<Text>) -> Result<()> {
    questions::require()?;
    let name = arguments::required_role_name(role_name)?;
    let role = arguments::existing_account(name.as_bytes())?.role;
    let update =
        imports::edit(|record| record.answers.retain(|answer| answer.client.key.role != role.oid))?;
    let line =
        format!("rehash at login of role \"{name}\" reset by \"{}\"", server::current_user());
    message::log_and_do(&line, || {
        update.commit()?;
        questions::with(|all| all.forget(role.oid))?.map_or(Ok(()), |mark| marks::remove(&mark))
    })
}
