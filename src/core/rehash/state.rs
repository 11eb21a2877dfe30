//! Says whether a role can be rehashed without breaking a client, and if not, why.
//!
//! It compares the answers with the known clients. The state is the worst that applies, and the
//! detail has a sentence for each thing that stands in the way.

use std::collections::HashSet;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::CollectOrFail;
use crate::base::text::list_some;
use crate::record::client_id::ClientId;
use crate::record::key::FixedName;
use crate::record::servers::answer::Answer;
use crate::rehash::identity::Subject;
use crate::rehash::known::{Imported, KnownClient, Sighting};
use crate::rehash::questions::{Progress, Question};

/// The most clients that one sentence names.
const CLIENTS_SHOWN: usize = 3;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Held,
    Declined,
    Waiting,
    Ready,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Declined => "declined",
            Self::Waiting => "waiting",
            Self::Ready => "ready",
        }
    }
}

pub struct Assessment {
    pub state: State,
    pub detail: String,
    /// The number of known clients.
    pub clients: usize,
    /// Those of them that have answered, rightly or not.
    pub answered: usize,
    /// When the verifier was learned, if there is one that suits the role.
    pub learned_at: Option<i64>,
}

pub struct Evidence<'a> {
    pub subject: &'a Subject,
    pub progress: &'a Progress,
    /// `None` while the login record is off.
    pub known: Option<&'a [KnownClient]>,
    pub imported: &'a Imported,
    /// Turns a name into text.
    pub show: fn(&[u8]) -> String,
}

struct Obstacle {
    state: State,
    sentence: String,
}

impl Evidence<'_> {
    pub fn assess(&self) -> Assessment {
        let progress = self.progress;
        let is_learned = progress.verifier.is_some_and(|verifier| verifier.suits(self.subject));
        // The answers behind a verifier that no longer suits the role will be asked for again.
        let right = if is_learned { &progress.right[..] } else { &[] };
        let answers = self.with_imported(right, Answer::Right).into_iter();
        let answers = answers.chain(self.with_imported(&progress.wrong, Answer::Wrong));
        let answers: HashSet<Sighting> = answers.map(Sighting::program).collect_or_fail();
        let known = self.known.unwrap_or_default();
        let silent =
            known.iter().map(|known| known.seen).filter(|&seen| !has_answered(seen, &answers));
        let silent: Vec<Sighting> = silent.collect_or_fail();

        let mut obstacles = self.dangers(is_learned);
        obstacles.extend(self.doubt(&silent));
        if !matches!(progress.question, Question::Declined(_)) {
            obstacles.extend(self.delays(is_learned, &silent));
        }
        let state = obstacles.iter().map(|obstacle| obstacle.state).min().unwrap_or(State::Ready);
        let sentences: Vec<&str> = obstacles.iter().map(|obstacle| &*obstacle.sentence).collect();
        Assessment {
            state,
            detail: match state {
                State::Ready => "Every known client has given the right password.".into(),
                _ => sentences.join(" "),
            },
            clients: known.len(),
            answered: known.len() - silent.len(),
            learned_at: is_learned.then_some(progress.learned_at),
        }
    }

    /// The clients that gave `answer`: those `here`, and those of other servers.
    fn with_imported(&self, here: &[ClientId], answer: Answer) -> Vec<Sighting> {
        let imported = self.imported.checked.iter().filter(|(_, given)| *given == answer);
        let here = here.iter().copied().map(Sighting::here);
        here.chain(imported.map(|&(seen, _)| seen)).collect_or_fail()
    }

    /// What waiting will not cure.
    fn dangers(&self, is_learned: bool) -> Vec<Obstacle> {
        let progress = self.progress;
        let mut found = Vec::new();
        let wrong = self.with_imported(&progress.wrong, Answer::Wrong);
        if !wrong.is_empty() {
            let sentence = format!(
                "A client answered with something other than the password, as a pooler does that \
                 holds only the secret: {}.",
                self.list(&wrong)
            );
            found.push(Obstacle { state: State::Held, sentence });
        }
        if is_learned && progress.verifier.is_some_and(|v| v.traits().splits_drivers) {
            let sentence = "Drivers prepare this password differently for SCRAM, so some would \
                            fail after a rehash. The view scram.clients lists them.";
            found.push(Obstacle { state: State::Held, sentence: sentence.into() });
        }
        if let Question::Declined(client) = progress.question {
            let named = client
                .map(|id| format!(": {}", self.list(&[Sighting::here(id)])))
                .unwrap_or_default();
            let sentence = format!(
                "A client left without answering{named}. No client of this role is asked until \
                 scram.ask_again() is called."
            );
            found.push(Obstacle { state: State::Declined, sentence });
        }
        let left = self.with_imported(&[], Answer::Left);
        if !left.is_empty() {
            let sentence = format!("A client left without answering: {}.", self.list(&left));
            found.push(Obstacle { state: State::Declined, sentence });
        }
        found
    }

    /// The answers that would change the state, if they could be checked.
    fn doubt(&self, silent: &[Sighting]) -> Option<Obstacle> {
        if self.imported.unchecked.is_empty() {
            return None;
        }
        let silent: HashSet<Sighting> = silent.iter().map(|seen| seen.program()).collect_or_fail();
        let weighty = (self.imported.unchecked.iter())
            .filter(|(seen, answer)| *answer != Answer::Right || silent.contains(&seen.program()));
        let weighty: Vec<Sighting> = weighty.map(|&(seen, _)| seen).collect_or_fail();
        (!weighty.is_empty()).then(|| Obstacle {
            state: State::Waiting,
            sentence: format!(
                "An answer cannot be checked, because its record was made with another key: {}. \
                 Give every server the primary's key, and import that record again.",
                self.list(&weighty)
            ),
        })
    }

    /// `silent` are the known clients that have not answered.
    fn delays(&self, is_learned: bool, silent: &[Sighting]) -> Vec<Obstacle> {
        let progress = self.progress;
        let left = self.with_imported(&[], Answer::Left);
        let unasked = (silent.iter().copied())
            .filter(|seen| progress.question != Question::Open(seen.id) && !left.contains(seen));
        let unencrypted: Vec<_> =
            unasked.clone().filter(|seen| !seen.id.is_private()).collect_or_fail();
        let absent: Vec<_> = unasked.filter(|seen| seen.id.is_private()).collect_or_fail();
        let mut right = self.with_imported(&[], Answer::Right);
        right.retain(|seen| seen.server.is_some());

        let mut found = Vec::new();
        let mut add = |sentence: &str| {
            found.push(Obstacle { state: State::Waiting, sentence: sentence.into() });
        };
        if !is_learned {
            add(self.why_nothing_is_learned());
        }
        if !is_learned && !right.is_empty() {
            let list = self.list(&right);
            add(&format!(
                "Another server can give a ticket, because a client has answered: {list}."
            ));
        }
        if let Question::Open(id) = progress.question {
            add(&format!("A client is being asked now: {}.", self.list(&[Sighting::here(id)])));
        }
        if !unencrypted.is_empty() {
            let list = self.list(&unencrypted);
            add(&format!("A client that is not encrypted is never asked: {list}."));
        }
        if !absent.is_empty() {
            add(&format!("A client must log in again to be asked: {}.", self.list(&absent)));
        }
        if progress.lacks_room {
            add("There was no room for an answer. Rehash the roles that are ready, or raise \
                 pg_scram.max_logins.");
        }
        if progress.lacks_marks {
            add("Nobody is asked, because the server could not read at its start which clients \
                 had left. Its log has the cause.");
        }
        if self.known.is_none() {
            add("The role's clients are unknown, because pg_scram.track_logins is off.");
        }
        found
    }

    fn why_nothing_is_learned(&self) -> &'static str {
        match self.progress.verifier {
            None if self.known.is_some_and(<[_]>::is_empty) => {
                "Nothing is learned yet, and no known client uses this role's password."
            }
            None => "Nothing is learned yet.",
            Some(verifier) if verifier.is_for(self.subject) => {
                "The role's minimum count has risen above that of the learned verifier."
            }
            Some(_) => "The role has been renamed since its verifier was learned.",
        }
    }

    fn list(&self, clients: &[Sighting]) -> String {
        let mut sorted: Vec<&Sighting> = clients.iter().collect_or_fail();
        sorted.sort_unstable_by_key(|&seen| (seen.server, seen.id.order()));
        list_some(sorted.into_iter().map(|seen| self.describe(seen)), clients.len(), CLIENTS_SHOWN)
    }

    fn describe(&self, seen: &Sighting) -> String {
        let mut known = self.known.unwrap_or_default().iter();
        let known = known.find(|known| known.seen.program() == seen.program());
        let application = known.map_or(FixedName::new(b""), |known| known.application_name);
        seen.id.describe_fully(application, seen.server, self.show)
    }
}

/// A network has answered when one of its addresses has.
fn has_answered(seen: Sighting, answers: &HashSet<Sighting>) -> bool {
    check_for_interrupts();
    answers.contains(&seen.program())
        || seen.id.key.is_network() && answers.iter().any(|answer| seen.id.covers(&answer.id))
}
