//! Decides which clients are asked for their password, and remembers what came of it.
//!
//! A region of fixed size holds a table of roles and a table of answers. The answers of one role
//! form a list, newest first. A role has at most one open question, and it is always the first in
//! that list. If its client leaves, the question stays open for good, and so nobody else is asked.
//!
//! A login calls `may_ask`, reads the role again to see that it has not changed, calls `outdate` and
//! `open`, and at its end calls `close`. Whenever a method returns a [`Mark`] as obsolete, the
//! caller removes that file.

use bytemuck::{Pod, Zeroable};

use crate::base::{CollectOrFail, ReserveOrFail};
use crate::record::{Answer, ClientId, Fingerprint, RegionSplitter, ServerId, Table, words_for};
use crate::rehash::identity::RoleIdentity;
use crate::rehash::mark::Mark;
use crate::rehash::verifier::LearnedVerifier;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    /// The number of the latest question.
    sequence: u64,
    /// This is 1 once every mark on disk has been read.
    is_loaded: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RoleEntry {
    role: u32,
    /// The secret that all the rest is about. It is all zeros in an outdated entry, which only
    /// records that a verifier was learned for an earlier secret.
    secret: Fingerprint,
    /// The number of its first question.
    created: u64,
    /// The number of the open question, or 0.
    question: u64,
    learned_at: i64,
    /// The server on which the verifier was learned, or 0 for this one.
    origin: ServerId,
    verifier: LearnedVerifier,
    first_answer: u32,
    is_declined: u32,
    /// A client could not be asked, because the table of answers was full.
    lacks_room: u32,
}

impl RoleEntry {
    fn mark(&self) -> Option<Mark> {
        let mark = Mark { role: self.role, number: self.question, secret: self.secret };
        (self.question != 0).then_some(mark)
    }

    /// A carried verifier cannot be checked, so one from this server's own client is better.
    fn has_own_verifier(&self) -> bool {
        self.verifier.exists() && self.origin == ServerId::zeroed()
    }

    fn is_outdated(&self) -> bool {
        self.secret == Fingerprint::zeroed()
    }

    /// After a rename or a rise of the minimum, all clients are asked again.
    fn must_learn_again(&self, identity: &RoleIdentity) -> bool {
        self.verifier.exists() && !self.verifier.suits(identity)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AnswerEntry {
    client: ClientId,
    /// The slot of the role's next older answer, or 0.
    next: u32,
    is_right: u32,
}

/// A point in the order of the questions. A caller takes one before it reads the catalog, because an
/// entry that is made afterwards may be about a secret that it did not see.
#[derive(Clone, Copy, Debug)]
pub struct QuestionNumber(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// The login may ask, once it has written the mark.
    Granted {
        mark: Mark,
        needs_verifier: bool,
    },
    NoRoom,
    Denied,
}

/// How a question ended.
pub enum Ending {
    /// It was not sent, or the login was refused afterwards. It counts for nothing.
    Withdrawn,
    Left,
    Wrong,
    /// It comes with a verifier if `Opening::Granted` asked for one.
    Right(Option<Box<LearnedVerifier>>),
}

/// The mark of a role whose clients have been forgotten.
pub enum LeftBehind {
    Obsolete(Mark),
    /// It stays, but must no longer name its client.
    Declined(Mark),
}

/// A copy of what is known about one role's present secret.
#[derive(Default)]
pub struct Learned {
    /// It may no longer suit the role.
    pub verifier: Option<LearnedVerifier>,
    pub learned_at: i64,
    /// The standby on which that was learned, if an exchange has carried it here.
    pub origin: Option<ServerId>,
    /// A verifier was learned for an earlier secret.
    pub is_outdated: bool,
    pub right: Vec<ClientId>,
    pub wrong: Vec<ClientId>,
    pub question: Question,
    pub lacks_room: bool,
    /// Nobody is asked, because the marks could not be read at the server's start.
    pub lacks_marks: bool,
}

impl Learned {
    /// What each client did when it was asked.
    pub fn answers(&self) -> impl Iterator<Item = (ClientId, Answer)> {
        let right = self.right.iter().map(|&client| (client, Answer::Right));
        let wrong = self.wrong.iter().map(|&client| (client, Answer::Wrong));
        let left = match self.question {
            Question::Declined(Some(client)) => Some((client, Answer::Left)),
            _ => None,
        };
        right.chain(wrong).chain(left)
    }
}

/// A verifier on its way from a standby to the primary.
pub struct Carried {
    pub role: u32,
    pub origin: ServerId,
    pub learned_at: i64,
    pub verifier: LearnedVerifier,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Question {
    #[default]
    None,
    Open(ClientId),
    /// The client is not known if its mark was damaged.
    Declined(Option<ClientId>),
}

pub struct Questions<'a> {
    header: &'a mut Header,
    roles: Table<'a, RoleEntry>,
    answers: Table<'a, AnswerEntry>,
}

impl<'a> Questions<'a> {
    /// The size of the region, in 8-byte words. It holds `capacity` answers.
    pub fn words(capacity: usize) -> usize {
        words_for::<Header>(1)
            + Table::<RoleEntry>::words(capacity)
            + Table::<AnswerEntry>::words(capacity)
    }

    /// The region must start as zeros.
    pub fn new(region: &'a mut [u64], capacity: usize) -> Self {
        let region = &mut RegionSplitter(region);
        Self {
            header: &mut region.take(1)[0],
            roles: Table::new(region, capacity),
            answers: Table::new(region, capacity),
        }
    }

    pub fn last_question(&self) -> QuestionNumber {
        QuestionNumber(self.header.sequence)
    }

    /// Whether a client that has just passed authentication should be asked. The caller has checked
    /// that the setting names the role, and that its secret is weak.
    pub fn may_ask(&mut self, identity: &RoleIdentity, client: &ClientId) -> bool {
        if self.header.is_loaded == 0 || !client.is_private() {
            return false;
        }
        match self.entry(identity.role).copied() {
            Some(entry) if entry.secret == identity.secret => {
                entry.question == 0
                    && (entry.must_learn_again(identity) || !self.has_answered(client))
            }
            _ => true,
        }
    }

    /// Makes this client the one of its role that is being asked. What is known of an earlier
    /// secret must have been given to `outdate` first.
    pub fn open(&mut self, identity: &RoleIdentity, client: &ClientId) -> Opening {
        if !self.may_ask(identity, client) {
            return Opening::Denied;
        }
        if let Some(entry) = self.entry(identity.role).copied() {
            if !entry.is_outdated() && entry.secret != identity.secret {
                return Opening::Denied;
            }
            if entry.is_outdated() || entry.must_learn_again(identity) {
                self.forget(identity.role);
            }
        }
        self.header.sequence += 1;
        let mark =
            Mark { role: identity.role, number: self.header.sequence, secret: identity.secret };
        match self.add_question(mark, client) {
            Some(entry) => Opening::Granted { mark, needs_verifier: !entry.has_own_verifier() },
            None => Opening::NoRoom,
        }
    }

    /// Returns false if the question no longer counts, because its role has been forgotten since.
    pub fn close(&mut self, mark: Mark, ending: &Ending, now: i64) -> bool {
        let entry = self.entry(mark.role).filter(|entry| entry.mark() == Some(mark));
        let Some(entry) = entry else { return false };
        if let Ending::Left = ending {
            entry.is_declined = 1;
            return true;
        }
        if let Ending::Right(Some(verifier)) = ending {
            entry.verifier = **verifier;
            entry.learned_at = now;
            entry.origin = ServerId::zeroed();
        }
        entry.question = 0;
        let slot = entry.first_answer;
        match ending {
            Ending::Withdrawn => self.withdraw(mark.role, slot),
            _ => self.answers.get_mut(slot).is_right = matches!(ending, Ending::Right(_)).into(),
        }
        true
    }

    /// Takes a verifier that a standby has learned for this role, unless there is one of our own or no room. What is
    /// known of an earlier secret must have been given to `outdate` first.
    pub fn carry(&mut self, identity: &RoleIdentity, carried: &Carried) {
        let (role, secret) = (identity.role, identity.secret);
        if self.entry(role).is_some_and(|entry| entry.is_outdated()) {
            self.forget(role);
        }
        if self.role_slot(role).is_none() && !self.roles.is_full() {
            self.header.sequence += 1;
            self.add_role(Mark { role, number: self.header.sequence, secret });
        }
        let is_wanted =
            |entry: &&mut RoleEntry| entry.secret == secret && !entry.has_own_verifier();
        if let Some(entry) = self.entry(role).filter(is_wanted) {
            entry.verifier = carried.verifier;
            entry.learned_at = carried.learned_at;
            entry.origin = carried.origin;
        }
    }

    /// The role's verifier, for the upstream server. `own` is this server's id.
    pub fn to_carry(&mut self, role: u32, own: ServerId) -> Option<Carried> {
        let entry = self.entry(role).filter(|entry| entry.verifier.exists())?;
        let origin = if entry.has_own_verifier() { own } else { entry.origin };
        Some(Carried { role, origin, learned_at: entry.learned_at, verifier: entry.verifier })
    }

    /// Forgets all about a role, and returns the mark that is then obsolete.
    pub fn forget(&mut self, role: u32) -> Option<Mark> {
        let slot = self.role_slot(role)?;
        let entry = *self.roles.get(slot);
        let mut answer = entry.first_answer;
        while answer != 0 {
            answer = self.remove_answer(answer);
        }
        self.roles.remove(role, slot);
        entry.mark()
    }

    /// Forgets all about a role but that it has declined. Then no client of it is named any more.
    pub fn forget_clients(&mut self, role: u32) -> Option<LeftBehind> {
        let is_declined = self.entry(role)?.is_declined != 0;
        let mark = self.forget(role)?;
        if is_declined {
            self.restore(mark, None);
            return Some(LeftBehind::Declined(mark));
        }
        Some(LeftBehind::Obsolete(mark))
    }

    /// Forgets what is known of a role's secret unless `is_current` accepts that secret, and returns
    /// the mark that is then obsolete. `is_current` knows the catalog as it was after `last_question`.
    pub fn outdate(
        &mut self,
        role: u32,
        last_question: QuestionNumber,
        is_current: impl FnOnce(&Fingerprint) -> bool,
    ) -> Option<Mark> {
        let entry = *self.entry(role)?;
        if entry.is_outdated() || entry.created > last_question.0 || is_current(&entry.secret) {
            return None;
        }
        let mark = self.forget(role);
        if entry.verifier.exists() {
            self.roles.insert(role, RoleEntry { role, ..RoleEntry::zeroed() });
        }
        mark
    }

    /// Takes a mark that was found at the server's start as a decline. Returns false if there is no
    /// room for it. Each role may have only one.
    pub fn restore(&mut self, mark: Mark, client: Option<ClientId>) -> bool {
        self.header.sequence = self.header.sequence.max(mark.number);
        let client = client.unwrap_or(ClientId::zeroed());
        let Some(entry) = self.add_question(mark, &client) else { return false };
        entry.is_declined = 1;
        true
    }

    /// Declares that every decline has been restored, so that clients may be asked.
    pub fn note_loaded(&mut self) {
        self.header.is_loaded = 1;
    }

    /// The roles of whose secret something is known.
    pub fn roles(&mut self) -> Vec<u32> {
        let entries = self.roles.slots().iter().filter(|entry| !entry.is_outdated());
        entries.map(|entry| entry.role).collect_or_fail()
    }

    /// `secret` is the role's present one.
    pub fn learned(&mut self, role: u32, secret: Option<Fingerprint>) -> Learned {
        let mut learned = Learned {
            lacks_room: self.answers.is_full(),
            lacks_marks: self.header.is_loaded == 0,
            ..Learned::default()
        };
        let Some(entry) = self.entry(role).copied() else { return learned };
        if Some(entry.secret) != secret {
            learned.is_outdated = entry.is_outdated() || entry.verifier.exists();
            return learned;
        }
        learned.verifier = Some(entry.verifier).filter(LearnedVerifier::exists);
        learned.learned_at = entry.learned_at;
        learned.origin = Some(entry.origin).filter(|&origin| origin != ServerId::zeroed());
        learned.lacks_room = entry.lacks_room != 0;
        let mut slot = entry.first_answer;
        while slot != 0 {
            let AnswerEntry { client, next, is_right } = *self.answers.get(slot);
            if slot == entry.first_answer && entry.is_declined != 0 {
                learned.question = Question::Declined(Some(client).filter(|c| c.key.role != 0));
            } else if slot == entry.first_answer && entry.question != 0 {
                learned.question = Question::Open(client);
            } else if is_right != 0 {
                learned.right.push_or_fail(client);
            } else {
                learned.wrong.push_or_fail(client);
            }
            slot = next;
        }
        learned
    }

    fn role_slot(&mut self, role: u32) -> Option<u32> {
        self.roles.find(role, |entry| entry.role == role)
    }

    fn entry(&mut self, role: u32) -> Option<&mut RoleEntry> {
        self.role_slot(role).map(|slot| self.roles.get_mut(slot))
    }

    fn has_answered(&mut self, client: &ClientId) -> bool {
        self.answers.find(client.hash(), |answer| answer.client == *client).is_some()
    }

    /// Returns the role's entry, or `None` if there is no room.
    fn add_question(&mut self, mark: Mark, client: &ClientId) -> Option<&mut RoleEntry> {
        let role_slot = self.role_slot(mark.role);
        if self.answers.is_full() {
            self.roles.get_mut(role_slot?).lacks_room = 1;
            return None;
        }
        let role_slot = role_slot.unwrap_or_else(|| self.add_role(mark));
        let entry = self.roles.get_mut(role_slot);
        let answer = AnswerEntry { client: *client, next: entry.first_answer, is_right: 0 };
        entry.first_answer = self.answers.insert(client.hash(), answer);
        entry.question = mark.number;
        entry.lacks_room = 0;
        Some(entry)
    }

    /// While there is room for an answer, removing the entries that have none makes room for a role. Those are
    /// outdated, or have only a verifier that the next exchange brings again.
    fn add_role(&mut self, Mark { role, number, secret }: Mark) -> u32 {
        if self.roles.is_full() {
            for slot in 1..=self.roles.len() as u32 {
                let entry = *self.roles.get(slot);
                if entry.first_answer == 0 {
                    self.roles.remove(entry.role, slot);
                }
            }
        }
        self.roles.insert(role, RoleEntry { role, secret, created: number, ..RoleEntry::zeroed() })
    }

    /// Removes the role's newest answer, which is in `slot`.
    fn withdraw(&mut self, role: u32, slot: u32) {
        let next = self.remove_answer(slot);
        if let Some(entry) = self.entry(role) {
            entry.first_answer = next;
        }
        if next == 0 {
            self.forget(role);
        }
    }

    /// Returns the slot of the role's next older answer.
    fn remove_answer(&mut self, slot: u32) -> u32 {
        let AnswerEntry { client, next, .. } = *self.answers.get(slot);
        self.answers.remove(client.hash(), slot);
        next
    }
}
