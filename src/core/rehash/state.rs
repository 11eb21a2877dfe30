//! Says whether a role can be rehashed without breaking a client, and if not, why.
//!
//! It compares the answers with the known clients. The state is the worst that applies, and the
//! detail has a sentence for each thing that stands in the way.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::base::text::sentence;
use crate::base::{CollectOrFail, check_for_interrupts};
use crate::clients::{ClientLabel, Clients, Gap, NOT_WAITED_FOR, Show};
use crate::record::{Answer, ClientId, FixedName, TagKey};
use crate::rehash::answers::{AnswersElsewhere, ImportedAnswers};
use crate::rehash::identity::RoleIdentity;
use crate::rehash::known::{KnownClients, Program, program};
use crate::rehash::learned::{Learned, Question};
use crate::rehash::who::WhoIsAsked;

/// The most clients that one sentence names.
const CLIENTS_SHOWN: usize = 3;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RehashState {
    Held,
    Declined,
    Waiting,
    Ready,
}

impl RehashState {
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
    pub state: RehashState,
    pub detail: String,
    /// The number of known clients.
    pub clients: usize,
    /// Those of them that have answered, rightly or not.
    pub answered: usize,
    /// When the verifier was learned, if there is one that suits the role.
    pub learned_at: Option<i64>,
}

/// Assesses any number of roles against the same records.
pub struct Assessor<'a> {
    pub clients: &'a Clients<'a>,
    imported: ImportedAnswers<'a>,
    key: &'a TagKey,
    who: WhoIsAsked,
    /// The OIDs of the roles that the setting names itself.
    single_roles: HashSet<u32>,
    /// A sentence on a standby whose record is missing.
    missing_standby: Option<String>,
    /// The OIDs of the roles for which no carried verifier is stored unasked.
    powerful: OnceCell<HashSet<u32>>,
}

impl<'a> Assessor<'a> {
    pub fn new(clients: &'a Clients<'a>, key: &'a TagKey, who: WhoIsAsked) -> Self {
        let (records, roles) = (clients.records, clients.roles);
        let single_roles = who.roles.single_roles().filter_map(|name| roles.find(name));
        let missing = records.missing_standby(i64::MIN).filter(|_| records.is_tracking);
        let missing_standby = missing
            .map(|standby| sentence(&Gap::Standby { standby, since: None }.describe(records.show)));
        Self {
            clients,
            imported: ImportedAnswers::new(records),
            key,
            single_roles: single_roles.map(|id| roles[id].oid).collect_or_fail(),
            who,
            missing_standby,
            powerful: OnceCell::new(),
        }
    }

    pub fn assess(&self, identity: &RoleIdentity, learned: &Learned) -> Assessment {
        let records = self.clients.records;
        let mut known =
            records.is_tracking.then(|| KnownClients::of_role(self.clients, identity.role));
        if let Some(known) = known.as_mut().filter(|_| !self.single_roles.contains(&identity.role))
        {
            known.look_for_health_checks(self.clients, identity.role);
        }
        let imported = &self.imported.about(identity.role, &identity.digest, self.key);
        let missing_standby = self.missing_standby.as_deref();
        let facts = RoleFacts {
            identity,
            learned,
            known: known.as_ref(),
            imported,
            missing_standby,
            who: &self.who,
            show: records.show,
        };
        let mut assessment = facts.assess();
        if let Some(origin) = self.origin_of(learned).filter(|_| assessment.learned_at.is_some()) {
            assessment.detail += &format!(" The verifier was learned on server {origin}.");
            if self.needs_its_name(identity.role, learned) {
                assessment.detail += " This server cannot check it, and the role is powerful. So \
                                      scram.rehash_learned() stores it only if it is given the role's name.";
            }
        }
        assessment
    }

    /// The name of the standby from which the verifier was carried here, if it was.
    pub fn origin_of(&self, learned: &Learned) -> Option<String> {
        let (origin, records) = (learned.origin?, self.clients.records);
        let record = records.all().find(|record| record.server.id == origin);
        Some(record.map_or(origin.to_string(), |record| record.server.label(records.show.name)))
    }

    /// Whether the verifier was carried, and the role has SUPERUSER, CREATEROLE or REPLICATION or can become one that has.
    pub fn needs_its_name(&self, role: u32, learned: &Learned) -> bool {
        let roles = self.clients.roles;
        let powerful = || {
            let holders = roles
                .audited()
                .filter(|(_, role)| role.is_superuser || role.creates_roles || role.replicates);
            let members =
                roles.with_members(holders.map(|(id, _)| id), |membership| membership.can_set);
            members.into_iter().map(|id| roles[id].oid).collect_or_fail()
        };
        learned.origin.is_some() && self.powerful.get_or_init(powerful).contains(&role)
    }
}

pub(super) struct RoleFacts<'a> {
    pub identity: &'a RoleIdentity,
    pub learned: &'a Learned,
    /// `None` while the login record is off.
    pub known: Option<&'a KnownClients>,
    pub imported: &'a AnswersElsewhere,
    pub missing_standby: Option<&'a str>,
    pub who: &'a WhoIsAsked,
    pub show: Show,
}

struct Obstacle {
    state: RehashState,
    sentence: String,
}

impl RoleFacts<'_> {
    pub(super) fn assess(&self) -> Assessment {
        let learned = self.learned;
        let is_learned = learned.verifier.is_some_and(|verifier| verifier.suits(self.identity));
        // The answers behind a verifier that no longer suits the role will be asked for again.
        let right = if is_learned { &learned.right[..] } else { &[] };
        let answers = self.with_imported(right, Answer::Right).into_iter();
        let answers = answers.chain(self.with_imported(&learned.wrong, Answer::Wrong));
        let answers: HashSet<Program> = answers.map(|client| program(&client)).collect_or_fail();
        let known = self.current();
        let silent = known.iter().filter(|client| !has_answered(client, &answers));
        let silent: Vec<ClientLabel> = silent.copied().collect_or_fail();

        let mut obstacles = self.dangers(is_learned);
        obstacles.extend(self.doubt(&silent));
        let has_checks = self.known.is_some_and(|known| !known.health_checks.is_empty());
        if !has_checks && !matches!(learned.question, Question::Declined(_)) {
            obstacles.extend(self.delays(is_learned, &silent));
        }
        let state =
            obstacles.iter().map(|obstacle| obstacle.state).min().unwrap_or(RehashState::Ready);
        let mut sentences: Vec<String> = obstacles.into_iter().map(|each| each.sentence).collect();
        if state == RehashState::Ready {
            sentences.push("Every known client has given the right password.".into());
        }
        let superseded = self.known.iter().flat_map(|known| &known.superseded);
        let superseded = superseded.filter(|client| !has_answered(client, &answers));
        let superseded: Vec<ClientLabel> = superseded.copied().collect_or_fail();
        if !superseded.is_empty() {
            sentences.push(format!("{NOT_WAITED_FOR}: {}.", self.list(&superseded)));
        }
        Assessment {
            state,
            detail: sentences.join(" "),
            clients: known.len(),
            answered: known.len() - silent.len(),
            learned_at: is_learned.then_some(learned.learned_at),
        }
    }

    fn current(&self) -> &[ClientLabel] {
        self.known.map_or(&[], |known| &known.current)
    }

    /// The clients that gave `answer`: those `here`, and those of other servers.
    fn with_imported(&self, here: &[ClientId], answer: Answer) -> Vec<ClientLabel> {
        let imported = self.imported.checked.iter().filter(|(_, given)| *given == answer);
        let here = here.iter().copied().map(ClientLabel::here);
        here.chain(imported.map(|&(client, _)| client)).collect_or_fail()
    }

    /// What waiting will not cure.
    fn dangers(&self, is_learned: bool) -> Vec<Obstacle> {
        let learned = self.learned;
        let mut found = Vec::new();
        let wrong = self.with_imported(&learned.wrong, Answer::Wrong);
        if !wrong.is_empty() {
            let sentence = format!(
                "A client answered with something other than the password, as a pooler does that \
                 holds only the secret: {}. It is asked again at each login.",
                self.list(&wrong)
            );
            found.push(Obstacle { state: RehashState::Held, sentence });
        }
        if let Some(checks @ [_, ..]) = self.known.map(|known| &known.health_checks[..]) {
            let sentence = format!(
                "A client looks like a health check, because in the last hour it has ended a session within a second \
                 and with no command: {}. A pooler fails over if its check does not answer, so no client of this role is \
                 asked unless pg_scram.rehash_at_login has the role's own name.",
                self.list(checks)
            );
            found.push(Obstacle { state: RehashState::Held, sentence });
        }
        if is_learned && learned.verifier.is_some_and(|v| v.traits().splits_drivers) {
            let sentence = "Drivers prepare this password differently for SCRAM, so some would \
                            fail after a rehash. The view scram.clients lists them.";
            found.push(Obstacle { state: RehashState::Held, sentence: sentence.into() });
        }
        if let Question::Declined(client) = learned.question {
            let named = client
                .map(|id| format!(": {}", self.list(&[ClientLabel::here(id)])))
                .unwrap_or_default();
            let what = match learned.has_had_silence {
                true => "left without answering, after an earlier silence",
                false => "left without answering",
            };
            let sentence = format!(
                "A client {what}{named}. No client of this role is asked until \
                 scram.ask_again() is called."
            );
            found.push(Obstacle { state: RehashState::Declined, sentence });
        }
        let left = self.with_imported(&[], Answer::Left);
        if !left.is_empty() {
            let sentence = format!("A client left without answering: {}.", self.list(&left));
            found.push(Obstacle { state: RehashState::Declined, sentence });
        }
        found
    }

    /// The answers that would change the state, if they could be checked.
    fn doubt(&self, silent: &[ClientLabel]) -> Option<Obstacle> {
        if self.imported.unchecked.is_empty() {
            return None;
        }
        let silent: HashSet<Program> = silent.iter().map(program).collect_or_fail();
        let weighty = (self.imported.unchecked.iter()).filter(|(client, answer)| {
            *answer != Answer::Right || silent.contains(&program(client))
        });
        let weighty: Vec<ClientLabel> = weighty.map(|&(client, _)| client).collect_or_fail();
        (!weighty.is_empty()).then(|| Obstacle {
            state: RehashState::Waiting,
            sentence: format!(
                "An answer cannot be checked, because its record was made with another key: {}. \
                 Give every server the primary's key, and import that record again.",
                self.list(&weighty)
            ),
        })
    }

    /// `silent` are the known clients that have not answered.
    fn delays(&self, is_learned: bool, silent: &[ClientLabel]) -> Vec<Obstacle> {
        let learned = self.learned;
        let left = self.with_imported(&[], Answer::Left);
        let left: HashSet<Program> = left.iter().map(program).collect_or_fail();
        let unasked = silent.iter().copied().filter(|client| {
            learned.question != Question::Open(client.id) && !left.contains(&program(client))
        });
        let is_trusted = |client: &ClientLabel| self.who.trusts_connection(&client.id);
        let unencrypted: Vec<_> =
            unasked.clone().filter(|client| !is_trusted(client)).collect_or_fail();
        let absent: Vec<_> = unasked.filter(is_trusted).collect_or_fail();
        let mut right = self.with_imported(&[], Answer::Right);
        right.retain(|client| client.server.is_some());

        let mut found = Vec::new();
        let mut add = |sentence: &str| {
            found.push(Obstacle { state: RehashState::Waiting, sentence: sentence.into() });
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
        if let Question::Open(id) = learned.question {
            add(&format!("A client is being asked now: {}.", self.list(&[ClientLabel::here(id)])));
        }
        if !unencrypted.is_empty() {
            let list = self.list(&unencrypted);
            add(&format!(
                "A client that is not encrypted is never asked, unless pg_scram.rehash_plain_networks has its address: {list}."
            ));
        }
        if !absent.is_empty() {
            add(&format!("A client must log in again to be asked: {}.", self.list(&absent)));
            if self.known.is_some_and(|known| known.has_new_client) {
                add("A new client is asked only when it has been known for two minutes.");
            }
        }
        if learned.has_had_silence && !silent.is_empty() {
            add(
                "A client has not answered within three seconds. If that happens again, the role is declined.",
            );
        }
        if learned.lacks_room {
            add("There was no room for an answer. Rehash the roles that are ready, or raise \
                 pg_scram.max_logins.");
        }
        if learned.lacks_marks {
            add("Nobody is asked, because the server could not read at its start which clients \
                 had left. Its log has the cause.");
        }
        self.missing_standby.inspect(|sentence| add(sentence));
        if self.known.is_none() {
            add("The role's clients are unknown, because pg_scram.track_logins is off.");
        }
        found
    }

    fn why_nothing_is_learned(&self) -> &'static str {
        match self.learned.verifier {
            None if self.known.is_some_and(|known| known.current.is_empty()) => {
                "Nothing is learned yet, and no known client uses this role's password."
            }
            None => "Nothing is learned yet.",
            Some(verifier) if verifier.is_for(self.identity) => {
                "The role's minimum count has risen above that of the learned verifier."
            }
            Some(_) => "The role has been renamed since its verifier was learned.",
        }
    }

    /// An answer does not come with the name of its program, but a known client does.
    fn list(&self, clients: &[ClientLabel]) -> String {
        let names = self.current().iter().map(|known| (program(known), known.application_name));
        let names: HashMap<Program, FixedName> = names.collect_or_fail();
        let named = clients.iter().map(|&client| match names.get(&program(&client)) {
            Some(&application_name) => ClientLabel { application_name, ..client },
            None => client,
        });
        ClientLabel::list(named, CLIENTS_SHOWN, self.show)
    }
}

/// A network has answered when one of its addresses has.
fn has_answered(client: &ClientLabel, answers: &HashSet<Program>) -> bool {
    check_for_interrupts();
    answers.contains(&program(client))
        || client.id.key.is_network() && answers.iter().any(|(id, _)| client.id.covers(id))
}
