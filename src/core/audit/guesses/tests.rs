//! Checks that the memory changes no result, whatever happens between and during calls.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::audit::guesses::memory::{CLAIM_LASTS, Digest, GuessMemory};
use crate::audit::guesses::sharing::{GuessMemoryLock, Share};
use crate::scram::{
    Banned, Dialect, FIRST_GUESSES, Guess, Iterations, Kernel, Password, Search, Secret, Target,
    mint,
};

struct Server {
    region: RefCell<Vec<u64>>,
    now: Cell<u64>,
    /// Each one's name and secret.
    roles: Vec<(String, Secret)>,
    list: Vec<u8>,
}

struct Call<'a>(&'a Server, u32);

impl GuessMemoryLock for Call<'_> {
    fn with<T>(&self, work: impl FnOnce(&mut GuessMemory) -> T) -> T {
        work(&mut GuessMemory::new(&mut self.0.region.borrow_mut(), self.1, self.0.now.get()))
    }

    /// The call that it waits for is suspended, and so loses its claims in the end.
    fn wait(&self) {
        self.0.now.set(self.0.now.get() + CLAIM_LASTS / 2);
    }

    fn work_per_report(&self, _: usize) -> u64 {
        1
    }
}

fn word(number: u8) -> String {
    format!("w{number}")
}

fn secret(password: u8) -> Secret {
    let word = word(password);
    let password_text = Password::new(word.as_bytes(), |_| None).unwrap();
    let count = Iterations::new(1 + i32::from(password % 3), 9).unwrap();
    let text = mint::verifier(&password_text, count, (&[1; 16]).into(), Kernel::best());
    Secret::parse(text.as_bytes(), Dialect::Strsep)
}

#[derive(Debug, PartialEq)]
struct Outcome {
    found: Vec<Option<Guess>>,
    is_whole: bool,
    work: u64,
}

impl Server {
    fn new(secrets: usize, passwords: impl Iterator<Item = u8>) -> Self {
        let roles = passwords.enumerate().map(|(n, password)| (format!("r{n}"), secret(password)));
        let region = vec![0; GuessMemory::words(secrets)].into();
        Self { region, now: Cell::new(1), roles: roles.collect(), list: (0..40).collect() }
    }

    /// Call 0 has no memory.
    fn audit(&self, call: u32, mut proceed: impl FnMut(u64) -> bool) -> Outcome {
        let text: String = self.list.iter().map(|&number| word(number) + "\n").collect();
        let banned = Banned::parse(text.into_bytes().into()).unwrap();
        let depth = FIRST_GUESSES + self.list.len();
        let search = Search {
            kernel: Kernel::best(),
            saslprep: |_| None,
            banned: &banned,
            depth,
            helpers: &[],
        };
        let roles = self.roles.iter().map(|(name, secret)| (name.as_bytes(), secret));
        let mut targets: Vec<Target> = roles
            .clone()
            .map(|(name, secret)| Target::new(name, secret, 9).unwrap().unwrap())
            .collect();
        let (list, key) = (banned.file_digest(), crate::record::tests::key(1));
        let digests = roles.map(|(name, secret)| Digest::new(name, secret, &list, &key)).collect();
        let mut work = 0;
        let mut proceed = |so_far| {
            work = so_far;
            proceed(so_far)
        };
        if call == 0 {
            search.run(&mut targets, |so_far, _| proceed(so_far)).unwrap();
        } else {
            Share { lock: &Call(self, call), digests }.run(&search, &mut targets, proceed).unwrap();
        }
        let is_whole = targets.iter().all(|target| target.found.is_some() || target.tried == depth);
        Outcome { found: targets.iter().map(|target| target.found).collect(), is_whole, work }
    }
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn results_equal_those_without_the_memory(
        room in prop::sample::select(&[16_usize, 64][..]),
        steps in prop::collection::vec((0..9_u8, 0..20_usize, 0..60_u8), 1..25),
    ) {
        let mut server = Server::new(room, (30..50).rev());
        for (action, index, number) in steps {
            let budget = u64::from(number) * 300;
            match action {
                0 => server.roles[index].1 = secret(number),
                1 => server.roles[index].0 = word(number),
                2 => server.list[index] = number,
                3 => server.list.rotate_left(index),
                4 => server.region.get_mut().fill(0),
                5 => drop(server.audit(1, |work| work < budget)),
                6 => {
                    let cancel = |work| work < budget || resume_unwind(Box::new("cancel"));
                    let _cancelled = catch_unwind(AssertUnwindSafe(|| server.audit(1, cancel)));
                }
                _ => {
                    // A second call runs in the middle of the first.
                    let mut inner = None;
                    let outer = server.audit(1, |work| {
                        if work >= budget && inner.is_none() {
                            inner = Some(server.audit(2, |work| action == 7 || work < budget));
                        }
                        true
                    });
                    let expected = server.audit(0, |_| true).found;
                    prop_assert!(outer.is_whole);
                    for outcome in inner.into_iter().chain([outer]).filter(|outcome| outcome.is_whole) {
                        prop_assert_eq!(&outcome.found, &expected);
                    }
                }
            }
        }
        prop_assert_eq!(server.audit(1, |_| true).found, server.audit(0, |_| true).found);
    }
}

#[test]
fn only_what_has_changed_is_hashed_again_and_short_calls_add_up() {
    let mut server = Server::new(64, (0..20).map(|n| 60 + 3 * n));
    let whole = server.audit(0, |_| true).work;
    let runs: Vec<bool> =
        (0..10).map(|_| server.audit(1, |work| work < whole / 8).is_whole).collect();
    assert!(!runs[5] && runs[9], "{runs:?}");
    assert_eq!(server.audit(2, |_| true).work, 0);
    server.roles[3].1 = secret(150);
    assert_eq!(server.audit(1, |_| true).work, whole / 20);
}

#[test]
fn a_match_is_not_remembered_and_a_call_under_way_cannot_put_it_back() {
    let server = Server::new(16, [39].into_iter());
    let whole = server.audit(0, |_| true);
    let mut has_overtaken = false;
    // The second call finds the match. The first then goes on a little, and reports how far it has come.
    server.audit(1, |_| {
        !std::mem::replace(&mut has_overtaken, true) && server.audit(2, |_| true).is_whole
    });
    for _ in 0..2 {
        assert_eq!(server.audit(3, |_| true), whole);
    }
}
