//! Decides which clients are asked for their password, and remembers what came of it.
//!
//! A region of fixed size holds a table of roles and a table of answers. The answers of one role
//! form a list, newest first. A role has at most one open question, and it is always the first in
//! that list. If its client leaves, the question stays open for good, and so nobody else is asked.
//!
//! A client that has answered wrongly is asked again and again, because a pooler may come to hold the password.
//! Its latest answer counts. Programs can share a client, so this goes only for the `application_name` of that answer.
//!
//! A login calls `may_ask`, reads the role again to see that it has not changed, calls `outdate` and
//! `open`, and at its end calls `close`. Whenever a method returns a [`Mark`] as obsolete, the
//! caller removes that file.

use bytemuck::{Pod, Zeroable};

use crate::base::{CollectOrFail, ReserveOrFail};
use crate::record::{
    ClientId, Fingerprint, FixedName, RegionSplitter, ServerId, Table, hash, words_for,
};
use crate::rehash::entries::{AnswerEntry, RoleEntry};
use crate::rehash::identity::RoleIdentity;
use crate::rehash::learned::{Carried, Learned, Question};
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
    /// The client has not replied in time.
    Silent,
    Wrong,
    /// It comes with a verifier if `Opening::Granted` asked for one.
    Right(Option<Box<LearnedVerifier>>),
}

/// What came of closing a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    Counted,
    /// The client has given the same answer as the last time.
    Unchanged,
    /// The role has been forgotten since the question was opened.
    Forgotten,
}

/// The mark of a role whose clients have been forgotten.
pub enum LeftBehind {
    Obsolete(Mark),
    /// It stays, but must no longer name its client.
    Declined(Mark),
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
    /// that the settings allow it, and that the role's secret is weak.
    pub fn may_ask(
        &mut self,
        identity: &RoleIdentity,
        client: &ClientId,
        program: FixedName,
    ) -> bool {
        if self.header.is_loaded == 0 {
            return false;
        }
        let entry = self.entry(identity.role).filter(|entry| entry.secret == identity.secret);
        let Some(entry) = entry.copied() else { return true };
        let is_asked_again = |answer: &mut AnswerEntry| {
            answer.was_ever_wrong != 0 && answer.program == hash(program.as_bytes())
        };
        entry.question == 0
            && entry.is_declined_elsewhere == 0
            && (entry.must_learn_again(identity)
                || self.answer_of(client).is_none_or(is_asked_again))
    }

    /// Makes this client the one of its role that is being asked. What is known of an earlier
    /// secret must have been given to `outdate` first.
    pub fn open(
        &mut self,
        identity: &RoleIdentity,
        client: &ClientId,
        program: FixedName,
    ) -> Opening {
        if !self.may_ask(identity, client, program) {
            return Opening::Denied;
        }
        let silence = self.entry(identity.role).map_or(0, |entry| entry.silence);
        if let Some(entry) = self.entry(identity.role).copied() {
            if !entry.is_outdated() && entry.secret != identity.secret {
                return Opening::Denied;
            }
            if entry.is_outdated() || entry.must_learn_again(identity) {
                self.forget(identity.role);
            }
        }
        self.header.sequence += 1;
        let number = if silence == 0 { self.header.sequence } else { silence };
        let mark = Mark { role: identity.role, number, secret: identity.secret };
        let is_repeat = self.answer_of(client).is_some().into();
        let question = AnswerEntry::question(*client, hash(program.as_bytes()));
        let Some(entry) = self.add_question(mark, AnswerEntry { is_repeat, ..question }) else {
            return Opening::NoRoom;
        };
        entry.silence = silence;
        Opening::Granted { mark, needs_verifier: !entry.has_own_verifier() }
    }

    pub fn close(&mut self, mark: Mark, ending: &Ending, now: i64) -> Closing {
        let entry = self.entry(mark.role).filter(|entry| entry.mark() == Some(mark));
        let Some(entry) = entry else { return Closing::Forgotten };
        match ending {
            Ending::Silent if entry.silence == 0 => entry.silence = mark.number,
            Ending::Left | Ending::Silent => {
                entry.is_declined = 1;
                return Closing::Counted;
            }
            Ending::Right(Some(verifier)) => {
                entry.verifier = **verifier;
                entry.learned_at = now;
                entry.origin = ServerId::zeroed();
            }
            Ending::Right(None) | Ending::Wrong | Ending::Withdrawn => {}
        }
        entry.question = 0;
        let slot = entry.first_answer;
        match ending {
            Ending::Right(_) => self.note_answer(slot, true),
            Ending::Wrong => self.note_answer(slot, false),
            _ => {
                self.withdraw(mark.role, slot);
                Closing::Counted
            }
        }
    }

    /// `slot` has the question that was open.
    fn note_answer(&mut self, slot: u32, is_right: bool) -> Closing {
        let AnswerEntry { client, is_repeat, .. } = *self.answers.get(slot);
        if is_repeat != 0 {
            self.withdraw(client.key.role, slot);
        }
        let answer = self.answer_of(&client).expect("the question or an older answer is there");
        let was_right = std::mem::replace(&mut answer.is_right, is_right.into()) != 0;
        answer.was_ever_wrong |= u8::from(!is_right);
        if is_repeat != 0 && was_right == is_right { Closing::Unchanged } else { Closing::Counted }
    }

    /// Notes that a client of this role has left on another server. It then need not lose a login here too. What is
    /// known of an earlier secret must have been given to `outdate` first.
    pub fn note_decline_elsewhere(&mut self, role: u32, secret: Fingerprint) {
        if let Some(entry) = self.entry_for(role, secret) {
            entry.is_declined_elsewhere = 1;
        }
    }

    pub fn forget_decline_elsewhere(&mut self, role: u32) {
        if let Some(entry) = self.entry(role) {
            entry.is_declined_elsewhere = 0;
        }
    }

    /// Takes a verifier that a standby has learned for this role, unless there is one of our own or no room. What is
    /// known of an earlier secret must have been given to `outdate` first.
    pub fn carry(&mut self, identity: &RoleIdentity, carried: &Carried) {
        let entry = self.entry_for(identity.role, identity.secret);
        if let Some(entry) = entry.filter(|entry| !entry.has_own_verifier()) {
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
        let Some(entry) = self.add_question(mark, AnswerEntry::question(client, 0)) else {
            return false;
        };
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
        learned.has_had_silence = entry.silence != 0;
        let mut slot = entry.first_answer;
        while slot != 0 {
            let AnswerEntry { client, next, is_right, is_repeat, .. } = *self.answers.get(slot);
            if slot == entry.first_answer && entry.is_declined != 0 {
                learned.question = Question::Declined(Some(client).filter(|c| c.key.role != 0));
            } else if slot == entry.first_answer && entry.question != 0 {
                // Until a repeated question is answered, the older answer stands.
                learned.question =
                    if is_repeat == 0 { Question::Open(client) } else { Question::None };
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

    /// The role's entry, which is made if there is room. It is `None` if the entry is about another secret.
    fn entry_for(&mut self, role: u32, secret: Fingerprint) -> Option<&mut RoleEntry> {
        if self.entry(role).is_some_and(|entry| entry.is_outdated()) {
            self.forget(role);
        }
        if self.role_slot(role).is_none() && !self.roles.is_full() {
            self.header.sequence += 1;
            self.add_role(Mark { role, number: self.header.sequence, secret });
        }
        self.entry(role).filter(|entry| entry.secret == secret)
    }

    fn answer_of(&mut self, client: &ClientId) -> Option<&mut AnswerEntry> {
        let slot = self.answers.find(client.hash(), |answer| answer.client == *client)?;
        Some(self.answers.get_mut(slot))
    }

    /// Returns the role's entry, or `None` if there is no room.
    fn add_question(&mut self, mark: Mark, question: AnswerEntry) -> Option<&mut RoleEntry> {
        let role_slot = self.role_slot(mark.role);
        if self.answers.is_full() {
            self.roles.get_mut(role_slot?).lacks_room = 1;
            return None;
        }
        let role_slot = role_slot.or_else(|| self.add_role(mark))?;
        let entry = self.roles.get_mut(role_slot);
        let answer = AnswerEntry { next: entry.first_answer, ..question };
        entry.first_answer = self.answers.insert(answer.client.hash(), answer);
        entry.question = mark.number;
        entry.lacks_room = 0;
        Some(entry)
    }

    /// It makes room by removing the entries that are outdated, or have only what another server has told.
    fn add_role(&mut self, Mark { role, number, secret }: Mark) -> Option<u32> {
        if self.roles.is_full() {
            for slot in 1..=self.roles.len() as u32 {
                let entry = *self.roles.get(slot);
                if entry.first_answer == 0 && entry.silence == 0 {
                    self.roles.remove(entry.role, slot);
                }
            }
        }
        let entry = RoleEntry { role, secret, created: number, ..RoleEntry::zeroed() };
        (!self.roles.is_full()).then(|| self.roles.insert(role, entry))
    }

    /// Removes the role's newest answer, which is in `slot`.
    fn withdraw(&mut self, role: u32, slot: u32) {
        let next = self.remove_answer(slot);
        let Some(entry) = self.entry(role) else { return };
        entry.first_answer = next;
        if next == 0 && entry.silence == 0 && entry.is_declined_elsewhere == 0 {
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
