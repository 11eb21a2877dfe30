//! Runs random histories of logins and changes, and checks what rehash at login promises.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::clients::ClientLabel;
use crate::clients::tests::SHOW;
use crate::record::{ClientId, FixedName};
use crate::rehash::identity::RoleIdentity;
use crate::rehash::known::KnownClients;
use crate::rehash::learned::{Learned, Question};
use crate::rehash::mark::{self, Mark};
use crate::rehash::questions::{Closing, Ending, Opening, Questions};
use crate::rehash::state::{Assessment, RehashState, RoleFacts};
use crate::rehash::tests::{client, identity, verifier};
use crate::rehash::verifier::Traits;

fn assess(identity: &RoleIdentity, learned: &Learned, clients: &[ClientId]) -> Assessment {
    let current = clients.iter().copied().map(ClientLabel::here).collect();
    let known = Some(&KnownClients { current, ..KnownClients::default() });
    RoleFacts {
        identity,
        learned,
        known,
        imported: &Default::default(),
        missing_standby: None,
        who: &Default::default(),
        show: SHOW,
    }
    .assess()
}

fn program() -> FixedName {
    FixedName::new(b"")
}

/// What the manual says is known of one role, kept in the plainest way.
#[derive(Default)]
struct Model {
    /// For each client that has answered, whether it was right.
    answers: HashMap<ClientId, bool>,
    ever_wrong: HashSet<ClientId>,
    /// If a question was left unanswered, whether its mark is still there.
    silence: Option<bool>,
    /// The role as it was when its verifier was learned.
    learned_for: Option<RoleIdentity>,
    question: Option<(Mark, ClientId)>,
    is_declined: bool,
}

impl Model {
    fn has_mark(&self) -> bool {
        self.question.is_some() || self.silence == Some(true)
    }
}

struct Login {
    identity: RoleIdentity,
    client: ClientId,
    mark: Mark,
    needs_verifier: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Begin {
        role: u32,
        host: u8,
    },
    /// Ends one of the logins that are being asked: rightly, wrongly, by leaving, by silence or by a refusal.
    End {
        which: usize,
        how: u8,
    },
    ChangeSecret {
        role: u32,
    },
    Rename {
        role: u32,
    },
    RaiseMinimum {
        role: u32,
    },
    AskAgain {
        role: u32,
    },
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    let role = 1..4_u32;
    prop_oneof![
        12 => (role.clone(), 0..4_u8).prop_map(|(role, host)| Step::Begin { role, host }),
        12 => (0..9_usize, 0..10_u8).prop_map(|(which, how)| Step::End { which, how }),
        1 => role.clone().prop_map(|role| Step::ChangeSecret { role }),
        1 => role.clone().prop_map(|role| Step::Rename { role }),
        1 => role.clone().prop_map(|role| Step::RaiseMinimum { role }),
        2 => role.prop_map(|role| Step::AskAgain { role }),
        1 => Just(Step::Crash),
    ]
}

/// A server, with the model beside it.
struct World {
    capacity: usize,
    words: Vec<u64>,
    disk: HashMap<String, ClientId>,
    /// The name, the secret and the minimum of each role.
    catalog: HashMap<u32, (u8, u8, i32)>,
    models: HashMap<u32, Model>,
    logins: Vec<Login>,
}

impl World {
    fn new(capacity: usize) -> Self {
        let mut world = Self {
            capacity,
            words: vec![0; Questions::words(capacity)],
            disk: HashMap::new(),
            catalog: (1..4).map(|role| (role, (0, 0, 1))).collect(),
            models: (1..4).map(|role| (role, Model::default())).collect(),
            logins: Vec::new(),
        };
        world.questions().note_loaded();
        world
    }

    fn questions(&mut self) -> Questions<'_> {
        Questions::new(&mut self.words, self.capacity)
    }

    fn identity(&self, role: u32) -> RoleIdentity {
        let (name, secret, minimum) = self.catalog[&role];
        identity(role, name, secret, minimum)
    }

    fn model(&mut self, role: u32) -> &mut Model {
        self.models.get_mut(&role).unwrap()
    }

    fn discard(&mut self, mark: Option<Mark>) {
        mark.map(|mark| self.disk.remove(&mark.file_name()));
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Begin { role, host } => self.begin(role, client(role, host)),
            Step::End { .. } if self.logins.is_empty() => {}
            Step::End { which, how } => {
                let login = self.logins.remove(which % self.logins.len());
                self.end(login, how);
            }
            Step::ChangeSecret { role } => {
                self.catalog.get_mut(&role).unwrap().1 += 1;
                let last_question = self.questions().last_question();
                let obsolete = self.questions().outdate(role, last_question, |_| false);
                self.discard(obsolete);
                *self.model(role) = Model::default();
            }
            Step::Rename { role } => self.catalog.get_mut(&role).unwrap().0 += 1,
            Step::RaiseMinimum { role } => self.catalog.get_mut(&role).unwrap().2 += 1,
            Step::AskAgain { role } => {
                let obsolete = self.questions().forget(role);
                self.discard(obsolete);
                *self.model(role) = Model::default();
            }
            Step::Crash => self.crash(),
        }
    }

    fn begin(&mut self, role: u32, client: ClientId) {
        let identity = self.identity(role);
        let opening = self.questions().open(&identity, &client, program());
        let model = self.model(role);
        let is_outgrown = model.learned_for.is_some_and(|old| old != identity);
        let is_wanted = model.question.is_none()
            && (is_outgrown
                || model.ever_wrong.contains(&client)
                || !model.answers.contains_key(&client));
        if !is_wanted {
            return assert_eq!(opening, Opening::Denied);
        }
        if is_outgrown {
            *model = Model { silence: model.silence, ..Model::default() };
        }
        let taken = |model: &Model| model.answers.len() + usize::from(model.question.is_some());
        let others = self.models.iter().filter(|&(&other, model)| {
            other != role && (taken(model) > 0 || model.silence.is_some())
        });
        if self.models.values().map(taken).sum::<usize>() == self.capacity
            || others.count() == self.capacity
        {
            return assert_eq!(opening, Opening::NoRoom);
        }
        let Opening::Granted { mark, needs_verifier } = opening else { panic!("{opening:?}") };
        assert_eq!(needs_verifier, self.model(role).learned_for.is_none());
        self.model(role).question = Some((mark, client));
        self.disk.insert(mark.file_name(), client);
        self.logins.push(Login { identity, client, mark, needs_verifier });
    }

    fn end(&mut self, Login { identity, client, mark, needs_verifier }: Login, how: u8) {
        let ending = match how {
            0 => Ending::Left,
            1 => Ending::Wrong,
            2 => Ending::Withdrawn,
            3 => Ending::Silent,
            _ => {
                Ending::Right(needs_verifier.then(|| verifier(&identity, Traits::default()).into()))
            }
        };
        let has_counted = self.questions().close(mark, &ending, 1) != Closing::Forgotten;
        if !has_counted || !matches!(ending, Ending::Left | Ending::Silent) {
            self.discard(Some(mark));
        }
        let model = self.model(identity.role);
        assert_eq!(has_counted, model.question == Some((mark, client)));
        if !has_counted {
            return;
        }
        let had_silence = model.silence.is_some();
        if had_silence || matches!(ending, Ending::Silent) {
            model.silence = Some(!had_silence);
        }
        match ending {
            Ending::Silent if !had_silence => {}
            Ending::Left | Ending::Silent => return model.is_declined = true,
            Ending::Withdrawn => {}
            Ending::Wrong => {
                model.answers.insert(client, false);
                model.ever_wrong.insert(client);
            }
            Ending::Right(_) => {
                model.answers.insert(client, true);
                model.learned_for.get_or_insert(identity);
            }
        }
        model.question = None;
    }

    fn crash(&mut self) {
        self.words.fill(0);
        self.logins.clear();
        for (role, model) in &mut self.models {
            let was_marked = std::mem::take(model).has_mark();
            assert_eq!(
                was_marked,
                self.disk.keys().any(|name| name.starts_with(&format!("{role}-")))
            );
        }
        for (name, client) in self.disk.clone() {
            let mark = Mark::from_file_name(&name).unwrap();
            *self.model(mark.role) =
                Model { question: Some((mark, client)), is_declined: true, ..Model::default() };
            let client = mark::client_in(mark.role, &mark::content(&client));
            assert!(self.questions().restore(mark, client));
        }
        self.questions().note_loaded();
    }

    fn check(&mut self, role: u32, known: &[ClientId]) {
        let identity = self.identity(role);
        let learned = self.questions().learned(role, Some(identity.secret));
        let model = &self.models[&role];
        let question = match model.question {
            Some((_, client)) if model.is_declined => Question::Declined(Some(client)),
            Some((_, client)) if !model.answers.contains_key(&client) => Question::Open(client),
            _ => Question::None,
        };
        assert_eq!(learned.question, question);
        let is_learned = model.learned_for == Some(identity);
        assert_eq!(learned.verifier.is_some_and(|verifier| verifier.suits(&identity)), is_learned);

        let all_are_right = known.iter().all(|client| model.answers.get(client) == Some(&true));
        let expected = if model.answers.values().any(|is_right| !is_right) {
            RehashState::Held
        } else if model.is_declined {
            RehashState::Declined
        } else if is_learned && all_are_right && question == Question::None && !learned.lacks_room {
            RehashState::Ready
        } else {
            RehashState::Waiting
        };
        assert_eq!(assess(&identity, &learned, known).state, expected);
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn who_is_asked_and_each_state_follow_the_rules(
        capacity in 1..12_usize,
        hosts in prop::collection::hash_set(0..4_u8, 0..3),
        steps in prop::collection::vec(step(), 0..150),
    ) {
        let mut world = World::new(capacity);
        for step in steps {
            world.take(step);
            for role in 1..4 {
                let known: Vec<_> = hosts.iter().map(|&host| client(role, host)).collect();
                world.check(role, &known);
            }
            let open = world.models.values().filter(|model| model.has_mark());
            prop_assert_eq!(world.disk.len(), open.count());
        }
    }
}

#[test]
fn a_login_with_an_older_secret_cannot_undo_a_newer_decline() {
    let mut world = World::new(4);
    let old = world.identity(1);
    let before_the_change = world.questions().last_question();
    for step in [
        Step::ChangeSecret { role: 1 },
        Step::Begin { role: 1, host: 1 },
        Step::End { which: 0, how: 0 },
    ] {
        world.take(step);
    }
    let mut questions = world.questions();
    assert_eq!(questions.outdate(1, before_the_change, |secret| *secret == old.secret), None);
    assert_eq!(questions.open(&old, &client(1, 2), program()), Opening::Denied);
    world.check(1, &[]);
}

#[test]
fn an_answer_without_room_keeps_the_role_waiting_until_there_is_room() {
    let mut world = World::new(2);
    let state = |world: &mut World| {
        let identity = world.identity(1);
        assess(&identity, &world.questions().learned(1, Some(identity.secret)), &[]).state
    };
    let answer = |world: &mut World, role, host| {
        world.take(Step::Begin { role, host });
        world.take(Step::End { which: 0, how: 9 });
    };
    answer(&mut world, 1, 1);
    answer(&mut world, 2, 1);
    assert_eq!(state(&mut world), RehashState::Ready);
    answer(&mut world, 1, 2);
    assert_eq!(state(&mut world), RehashState::Waiting);
    world.take(Step::ChangeSecret { role: 2 });
    answer(&mut world, 1, 2);
    assert_eq!(state(&mut world), RehashState::Ready);
}

#[test]
fn nobody_is_asked_before_the_marks_are_loaded() {
    let mut words = vec![0; Questions::words(1)];
    assert!(!Questions::new(&mut words, 1).may_ask(
        &identity(1, 1, 1, 1),
        &client(1, 1),
        program()
    ));
}
