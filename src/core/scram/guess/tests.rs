//! Checks that helpers change no result, with threads in the place of processes.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::base::channel::{Channel, Closed, Message};
use crate::scram::{
    Banned, Dialect, FIRST_GUESSES, Guess, Helper, Iterations, Kernel, Password, Search, Secret,
    Target, help_with_guesses, mint,
};

struct Pipe(Sender<Message>, Receiver<Message>);

impl Pipe {
    fn pair() -> (Self, Self) {
        let (there, back) = (channel(), channel());
        (Self(there.0, back.1), Self(back.0, there.1))
    }
}

impl Channel for Pipe {
    fn send(&self, message: Message) {
        let _may_be_closed = self.0.send(message);
    }

    fn receive(&self) -> Result<Option<Message>, Closed> {
        match self.1.try_recv() {
            Err(TryRecvError::Disconnected) => Err(Closed),
            message => Ok(message.ok()),
        }
    }

    fn wait(&self) {
        std::thread::yield_now();
    }
}

const WORDS: usize = 120;

/// The guess at this position, for the role `r`. The list ends before the last positions.
fn word(position: usize) -> String {
    ["", "r"].get(position).map_or(format!("w{position}"), |word| word.to_string())
}

/// A count of 0 stands for md5.
fn secret(position: usize, count: i32) -> Secret {
    use md5::{Digest, Md5};
    let word = word(position);
    let text = match Iterations::new(count, count) {
        Ok(count) => {
            let password = Password::new(word.as_bytes(), |_| None).unwrap();
            mint::verifier(&password, count, (&[1; 16]).into(), Kernel::best()).to_string()
        }
        Err(_) => format!("md5{}", hex::encode(Md5::digest(word + "r"))),
    };
    Secret::parse(text.as_bytes(), Dialect::Strsep)
}

fn search(targets: &mut [Target], helpers: usize, budget: u64) -> bool {
    let words: Vec<String> = (FIRST_GUESSES..WORDS).map(word).collect();
    let banned = Banned::of(words.iter().map(String::as_bytes)).unwrap();
    let kernel = Kernel::best();
    std::thread::scope(|scope| {
        let start = |_| {
            let (ours, theirs) = Pipe::pair();
            scope.spawn(move || help_with_guesses(&theirs, |_| None));
            ours
        };
        let pipes: Vec<Pipe> = (0..helpers).map(start).collect();
        let helpers: Vec<Helper> = pipes.iter().map(|pipe| Helper::new(pipe, kernel)).collect();
        let search =
            Search { kernel, saslprep: |_| None, banned: &banned, depth: WORDS, helpers: &helpers };
        search.run(targets, |work, _| work < budget).unwrap()
    })
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_search_finds_each_match_and_leaves_no_gap_wherever_it_stops(
        roles in prop::collection::vec((0..2 * WORDS, prop::sample::select(&[0, 1, 300, 2000][..]), 0..WORDS), 1..60),
        helpers in 0..4_usize,
        budget in 0..1_000_000_u64,
    ) {
        let secrets: Vec<Secret> = roles.iter().map(|&(position, count, _)| secret(position, count)).collect();
        let mut targets: Vec<Target> = (secrets.iter().zip(&roles))
            .map(|(secret, &(position, _, start))| Target {
                tried: start.min(position),
                ..Target::new(b"r", secret, 2000).unwrap().unwrap()
            })
            .collect();
        search(&mut targets, helpers, budget);
        for (target, &(position, ..)) in targets.iter().zip(&roles) {
            prop_assert!(target.found.is_some() || target.tried <= position);
        }
        prop_assert!(search(&mut targets, helpers, u64::MAX));
        for (target, &(position, ..)) in targets.iter().zip(&roles) {
            prop_assert_eq!(target.found, (position < WORDS).then(|| Guess::at(position)));
            prop_assert!(target.found.is_some() || target.tried == WORDS);
        }
    }
}

#[test]
fn a_helper_that_has_gone_is_an_error() {
    let (secret, banned, kernel) = (secret(WORDS, 1), Banned::built_in(), Kernel::best());
    let (pipe, _) = Pipe::pair();
    let helpers = [Helper::new(&pipe, kernel)];
    let search =
        Search { kernel, saslprep: |_| None, banned: &banned, depth: 9, helpers: &helpers };
    let error = search.run(&mut [Target::new(b"r", &secret, 1).unwrap().unwrap()], |_, _| true);
    assert!(error.unwrap_err().message.contains("worker has ended"));
}
