//! Gives access to the questions of rehash at login in shared memory.
//!
//! They have a lock of their own, which only the logins of weak roles that the setting names take.
//! This file also keeps the marks on disk in step with them, outside that lock.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use scram_core::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use scram_core::record::imports_file::Depth;
use scram_core::record::{Change, SecretDigest, Server, ServerId, SignedAnswer};
use scram_core::rehash::mark::Mark;
use scram_core::rehash::{Carried, LeftBehind, Questions, declines_elsewhere};
use scram_core::{Error, Result, SqlState};

use crate::catalog::roles;
use crate::catalog::settings::definitions::MAX_LOGINS;
use crate::pg::runtime::catching::contained;
use crate::pg::scan::Moment;
use crate::pg::shared_memory::{self, Region};
use crate::state::{imports, keys, marks};

/// There is room for an answer from each client of the login record.
fn capacity() -> usize {
    MAX_LOGINS.get() as usize
}

/// The size of the shared memory, in 8-byte words.
pub fn words() -> usize {
    Questions::words(capacity())
}

/// Runs `work` under the lock. The error says how to preload the library.
pub fn with<T>(work: impl FnOnce(&mut Questions) -> T) -> Result<T> {
    shared_memory::with(Region::Questions, |region| work(&mut Questions::new(region, capacity())))
        .ok_or_else(|| {
            Error::new(
                SqlState::ObjectNotInPrerequisiteState,
                "rehash at login needs pg_scram to be preloaded",
                "Add pg_scram to shared_preload_libraries, and restart the server.",
            )
        })
}

pub fn require() -> Result<()> {
    with(|_| ())
}

/// The digest of the present secret of each of these roles, or `None` if it has none.
fn present_secrets(roles: Vec<u32>) -> Result<HashMap<u32, Option<SecretDigest>>> {
    let mut secrets: HashMap<_, _> = roles.into_iter().map(|role| (role, None)).collect_or_fail();
    if !secrets.is_empty() {
        roles::for_each_secret(Moment::Now, |role, secret| {
            if let Some(digest) = secrets.get_mut(&role) {
                *digest = Some(keys::own().digest(&secret));
            }
        })?;
    }
    Ok(secrets)
}

/// The answers of all roles, for the export of `server`, which is this one.
pub fn signed_answers(server: &Server) -> Result<Vec<SignedAnswer>> {
    let mut answers = Vec::new();
    for (role, secret) in present_secrets(with(|questions| questions.roles())?)? {
        check_for_interrupts();
        let Some(secret) = secret else { continue };
        let fingerprint = keys::own().fingerprint(role, &secret);
        let learned = with(|questions| questions.learned(role, Some(fingerprint)))?;
        let sign = |(client, answer)| server.signer(keys::own()).sign(client, answer, &secret);
        learned.answers().map(sign).collect_into_or_fail(&mut answers);
    }
    answers.sort_unstable();
    Ok(answers)
}

/// The verifiers that were learned on this server or below it.
pub fn to_carry(own: ServerId) -> Result<Vec<Carried>> {
    let mut verifiers = Vec::new();
    for role in with(|questions| questions.roles())? {
        check_for_interrupts();
        verifiers.reserve_or_fail(1).extend(with(|questions| questions.to_carry(role, own))?);
    }
    Ok(verifiers)
}

/// Forgets the clients of one role, or of all. A role that has declined is still not asked.
pub fn forget_clients(role: Option<u32>) -> Result<()> {
    let roles = role.map_or_else(|| with(|questions| questions.roles()), |role| Ok(vec![role]))?;
    roles.into_iter().try_for_each(|role| match with(|all| all.forget_clients(role))? {
        Some(LeftBehind::Obsolete(mark)) => marks::remove(&mark),
        Some(LeftBehind::Declined(mark)) => marks::erase_client(&mark),
        None => Ok(()),
    })
}

/// Removes a mark that is obsolete. If that fails, the role shows as declined after the next start.
pub fn discard(mark: Option<Mark>) {
    if let Some(mark) = mark {
        contained("remove a mark of rehash at login", || marks::remove(&mark));
    }
}

/// Runs in the postmaster, at its start and after a crash. If it fails, nobody is asked.
pub fn load() -> Result<()> {
    keys::require_own()?;
    let mut found = marks::list()?;
    found.sort_unstable_by_key(|mark| Reverse(mark.number));
    let mut restored = HashSet::new();
    for mark in found {
        if !restored.reserve_or_fail(1).insert(mark.role) {
            discard(Some(mark));
            continue;
        }
        let client = marks::client_of(&mark);
        if !with(|questions| questions.restore(mark, client))? {
            let message = "more roles have declined than pg_scram.max_logins has room for";
            return Err(Error::new(SqlState::ProgramLimitExceeded, message, ""));
        }
    }
    with(|questions| questions.note_loaded())
}

/// Forgets what a committed statement has made obsolete.
pub fn apply(change: &Change) {
    let (role, tag) = match *change {
        Change::Password { role, tag, .. } | Change::Rehash { role, new: tag, .. } => {
            (role, Some(tag))
        }
        Change::Drop { role } => (role, None),
        _ => return,
    };
    let obsolete = with(|questions| {
        questions.outdate(role, questions.last_question(), |secret| Some(secret.tag()) == tag)
    });
    discard(obsolete.ok().flatten());
}

/// Forgets what was made obsolete by changes that no hook has reported, as on a standby.
pub fn compare_with_catalog() -> Result<()> {
    let (roles, last_question) = with(|questions| (questions.roles(), questions.last_question()))?;
    for (role, secret) in present_secrets(roles)? {
        let current = secret.map(|secret| keys::own().fingerprint(role, &secret));
        discard(with(|questions| {
            questions.outdate(role, last_question, |old| Some(*old) == current)
        })?);
    }
    Ok(())
}

/// Keeps this server from asking the roles that have declined on another, and only those.
pub fn follow_other_servers() -> Result<()> {
    let imports = imports::read(Depth::Whole).unwrap_or_default();
    let (roles, last_question) = with(|questions| (questions.roles(), questions.last_question()))?;
    let declining = declines_elsewhere(&imports).map(|(_, signed)| signed.client.key.role);
    let secrets = present_secrets(declining.collect_or_fail())?;
    let cluster_key = keys::cluster().ok();
    let mut declined = HashSet::new();
    for (server, signed) in declines_elsewhere(&imports) {
        let role = signed.client.key.role;
        let key =
            cluster_key.as_ref().filter(|key| server.key == Some(key.id())).unwrap_or(keys::own());
        let is_about = |secret: &&SecretDigest| server.signer(key).has_signed(signed, secret);
        let Some(secret) = secrets[&role].as_ref().filter(is_about) else { continue };
        let current = keys::own().fingerprint(role, secret);
        declined.push_or_fail(role);
        discard(with(|questions| {
            let obsolete = questions.outdate(role, last_question, |old| *old == current);
            questions.note_decline_elsewhere(role, current);
            obsolete
        })?);
    }
    let mut others = roles.into_iter().filter(|role| !declined.contains(role));
    others.try_for_each(|role| with(|questions| questions.forget_decline_elsewhere(role)))
}
