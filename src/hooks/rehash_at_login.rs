//! Asks a client of a weak role for its password, and makes a new verifier of the answer.
//!
//! 1. `consider` runs right after authentication, and lets most logins go on at once.
//! 2. `ask` runs after other extensions' hooks. It becomes the role's one open question, writes its
//!    mark, asks, and checks the answer. The password is wiped when it returns.
//! 3. `settle` runs when the server admits or refuses the client, also if the backend is exiting. An
//!    answer counts only if the client is admitted.
//!
//! An error in any step is logged, and the login goes on.

use std::cell::RefCell;
use std::time::Instant;

use scram_core::base::Name;
use scram_core::cluster::CurrentSecret;
use scram_core::hba::Method;
use scram_core::record::{ClientId, ClientKey, FixedName};
use scram_core::rehash::mark::Mark;
use scram_core::rehash::{
    ClientKind, Closing, Ending, LearnedVerifier, NoAnswer, Opening, PATIENCE, QuestionNumber,
    RoleIdentity, Traits, kind_of_client,
};
use scram_core::scram::{Password, Preparation, SALT_BYTES, Secret, mint, needs_rehash};
use scram_core::{Error, Result, SqlState};

use crate::catalog::account::Account;
use crate::catalog::groups;
use crate::catalog::settings::Settings;
use crate::hooks::policy;
use crate::pg::hooks::admission::{self, Admission};
use crate::pg::hooks::client::ConnectingClient;
use crate::pg::hooks::connection::ClientConnection;
use crate::pg::hooks::login::{self, Next};
use crate::pg::role::rights::RoleOid;
use crate::pg::runtime::message;
use crate::pg::{crypto, encoding, server};
use crate::state::{keys, login_record, marks, questions, sessions};

/// A login that is likely to be asked.
#[derive(Clone)]
struct Candidate {
    name: Name,
    /// The role, with the secret that the client has passed against.
    identity: RoleIdentity,
    client: ClientId,
    application_name: FixedName,
    last_question: QuestionNumber,
}

struct OpenQuestion {
    candidate: Candidate,
    mark: Mark,
    /// How the question would end if the backend did so now. It is `None` until the client is asked,
    /// and while its answer is checked.
    ending: Option<Ending>,
    asked_at: Instant,
}

thread_local! {
    static CANDIDATE: RefCell<Option<Candidate>> = const { RefCell::new(None) };
    static QUESTION: RefCell<Option<OpenQuestion>> = const { RefCell::new(None) };
}

/// `secret` is the one that `client` has just passed against. Returns whether it is likely to be asked.
pub fn consider(client: &ConnectingClient, role: u32, secret: &Secret) -> Result<bool> {
    let id = ClientId::new(ClientKey::new(role, client.database, client.address), client.transport);
    if !matches!(client.method, Method::Md5 | Method::Scram) {
        return Ok(false);
    }
    let settings = Settings::get()?;
    let oid = RoleOid::new(role);
    let current = settings.current_secret(oid, client.role, Some(secret));
    if !needs_rehash(secret, client.role, current.minimum) || current.new_count(None).is_err() {
        return Ok(false);
    }
    let who = settings.rehash_at_login();
    if !who.trusts_connection(&id) || !who.roles.covers(client.role, groups::is_member(&[oid])) {
        return Ok(false);
    }
    let identity = RoleIdentity::new(role, client.role, secret, current.minimum, keys::own());
    let application_name = FixedName::new(client.application_name);
    let wanted = questions::with(|all| {
        all.may_ask(&identity, &id, application_name).then(|| all.last_question())
    })?;
    let Some(last_question) = wanted else { return Ok(false) };
    if !who.roles.single_roles().any(|name| name == client.role) && !is_no_health_check(&id)? {
        return Ok(false);
    }
    let name = encoding::name(client.role);
    CANDIDATE.set(Some(Candidate { name, identity, client: id, application_name, last_question }));
    login::finish_with(ask);
    Ok(true)
}

/// Only the login record can tell.
fn is_no_health_check(client: &ClientId) -> Result<bool> {
    if !login_record::is_on() {
        return Ok(false);
    }
    let record = login_record::contents(Some(&[client.key.role]))?;
    let kind = kind_of_client(client, &record, server::now());
    if kind == ClientKind::HasReturned {
        login_record::with(|record| record.note_return());
    }
    Ok(kind == ClientKind::Application)
}

fn ask() -> Result<Next> {
    let Some(candidate) = CANDIDATE.take() else { return Ok(Next::GoOn) };
    let Some(account) = unchanged_account(&candidate)? else { return Ok(Next::GoOn) };
    let Some(mut connection) = ClientConnection::take() else { return Ok(Next::GoOn) };
    let Opening::Granted { mark, needs_verifier } = open_question(&candidate)? else {
        return Ok(Next::GoOn);
    };
    marks::write(&mark, &candidate.client).map_err(|error| Error {
        message: format!("role \"{}\" is not asked: {}", candidate.name, error.message),
        ..error
    })?;

    QUESTION.with_borrow_mut(|question| {
        if let Some(question) = question {
            question.ending = Some(Ending::Left);
            question.asked_at = Instant::now();
        }
    });
    let answer = match connection.ask_for_password() {
        Ok(answer) => answer,
        Err(NoAnswer::HungUp) => return Ok(Next::Exit),
        Err(NoAnswer::Malformed(fault)) => return Ok(Next::Refuse(malformed(fault))),
    };
    set_ending(None);
    questions::discard(Some(mark));
    let mut ending = judge(&answer, &candidate.identity, &account, needs_verifier)?;
    if matches!(ending, Ending::Wrong) {
        sessions::note_wrong_answer(&candidate.client);
    } else if sessions::has_wrong_answer(&candidate.client) {
        // The pooler that lacks the password is still connected, so this is another program on its host.
        ending = Ending::Wrong;
    }
    set_ending(Some(ending));
    Ok(Next::GoOn)
}

/// Reads the role afresh. Returns `None` if it cannot log in, or if it has changed since the client
/// began to authenticate, because that client's answer would then prove nothing.
fn unchanged_account(Candidate { name, identity, .. }: &Candidate) -> Result<Option<Account>> {
    Ok(Account::read(name.as_bytes())?.filter(|Account { role, .. }| {
        let key = keys::own();
        let now =
            |secret| RoleIdentity::new(role.oid, name.as_bytes(), secret, identity.minimum, key);
        role.can_login && role.secret.as_ref().map(now) == Some(*identity)
    }))
}

/// If the question is granted, `settle` will close it.
fn open_question(candidate: &Candidate) -> Result<Opening> {
    let Candidate { identity, client, application_name, last_question, .. } = *candidate;
    admission::listen(settle);
    let candidate = candidate.clone();
    let (obsolete, opening) = questions::with(|all| {
        let obsolete =
            all.outdate(identity.role, last_question, |secret| *secret == identity.secret);
        (obsolete, all.open(&identity, &client, application_name))
    })?;
    if let Opening::Granted { mark, .. } = opening {
        QUESTION.set(Some(OpenQuestion {
            candidate,
            mark,
            ending: None,
            asked_at: Instant::now(),
        }));
    }
    questions::discard(obsolete);
    Ok(opening)
}

fn set_ending(ending: Option<Ending>) {
    QUESTION.with_borrow_mut(|question| {
        if let Some(question) = question {
            question.ending = ending;
        }
    });
}

/// Whether this backend's client has been asked, and has not answered.
pub fn has_left() -> bool {
    QUESTION.with_borrow(|question| {
        matches!(question, Some(OpenQuestion { ending: Some(Ending::Left), .. }))
    })
}

fn malformed(fault: &str) -> Error {
    Error::new(
        SqlState::ProtocolViolation,
        format!("invalid reply to the server's second request for a password: {fault}"),
        "Connect again. The server does not ask this role again.",
    )
}

fn judge(
    answer: &[u8],
    identity: &RoleIdentity,
    Account { oid, role, .. }: &Account,
    needs_verifier: bool,
) -> Result<Ending> {
    let settings = Settings::get()?;
    let current = settings.current_secret(*oid, role.name.as_bytes(), role.secret.as_ref());
    let Ok(password) = Password::new(answer, crypto::saslprep) else { return Ok(Ending::Wrong) };
    // The server would take a verifier of the empty password as a request to remove the secret.
    if password.prepared().is_empty() || !current.matches(&password, settings.kernel()?)? {
        return Ok(Ending::Wrong);
    }
    let verifier = needs_verifier.then(|| learn(&password, identity, &current, settings));
    Ok(Ending::Right(verifier.transpose()?.map(Box::new)))
}

fn learn(
    password: &Password,
    identity: &RoleIdentity,
    current: &CurrentSecret,
    settings: Settings,
) -> Result<LearnedVerifier> {
    let count = current.new_count(None)?;
    let mut salt = [0; SALT_BYTES];
    crypto::fill_random(&mut salt)?;
    let text = mint::verifier(password, count, (&salt).into(), settings.kernel()?);
    let traits = Traits {
        characters: encoding::characters(password.raw()).try_into().unwrap_or(u16::MAX),
        guess: policy::guess_at_login(current.role, password.raw(), settings),
        splits_drivers: matches!(current.secret, Some(Secret::Md5(_)))
            && password.preparation() != Preparation::Untouched,
    };
    Ok(LearnedVerifier::new(identity.binding, count.get(), text.as_bytes(), traits))
}

fn settle(admission: Admission) {
    let Some(OpenQuestion { candidate, mark, ending, asked_at }) = QUESTION.take() else { return };
    // Without an ending, a fault of ours has been logged already.
    let is_worth_a_line = ending.is_some();
    let ending = match ending {
        Some(Ending::Left) if asked_at.elapsed() >= PATIENCE => Ending::Silent,
        Some(Ending::Left) => Ending::Left,
        Some(answer) if admission == Admission::Admitted => answer,
        _ => Ending::Withdrawn,
    };
    let now = server::now();
    let closing =
        questions::with(|all| all.close(mark, &ending, now)).unwrap_or(Closing::Forgotten);
    if closing == Closing::Forgotten || matches!(ending, Ending::Withdrawn) {
        questions::discard(Some(mark));
    }
    if is_worth_a_line && closing != Closing::Unchanged {
        log(&candidate, &ending, closing == Closing::Counted);
    }
}

fn log(Candidate { name, client, .. }: &Candidate, ending: &Ending, has_counted: bool) {
    let outcome = match ending {
        Ending::Right(_) => "gave the right password",
        Ending::Wrong => "answered with something other than the password",
        Ending::Left => "left without answering",
        Ending::Silent => "did not answer within three seconds",
        Ending::Withdrawn => "answered, but was then refused",
    };
    let client = client.describe(encoding::shown);
    let caveat = if has_counted { "" } else { ", but the role has changed or been reset since" };
    message::log(&format!(
        "rehash at login of role \"{name}\": the client from {client} {outcome}{caveat}"
    ));
}
