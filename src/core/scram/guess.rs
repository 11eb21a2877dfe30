//! Tries a list of passwords against stored secrets.
//!
//! Each guess goes to every role before the next guess does, so stopping early leaves out only the
//! least likely guesses. All derivations share one pool, which keeps the kernel's lanes full across
//! roles and counts.

use crate::Result;
use crate::base::{CollectOrFail, check_for_interrupts};
use crate::scram::banned::Banned;
use crate::scram::hmac::HmacKey;
use crate::scram::iterations::Iterations;
use crate::scram::keys::Keys;
use crate::scram::password::{Password, SaslPrep};
use crate::scram::pbkdf2::kernel::Kernel;
use crate::scram::pbkdf2::lane::Lane;
use crate::scram::pbkdf2::pool::Pool;
use crate::scram::secret::types::{Md5Secret, Secret, Verifier};

/// The kinds of guess, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guess {
    Empty,
    Name,
    Banned,
}

impl Guess {
    /// A lower-case clause for a message. It never says which word matched.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Empty => "the password is empty",
            Self::Name => "the password is the role's name",
            Self::Banned => "the password is on the banned list",
        }
    }
}

#[derive(Clone, Copy)]
enum Hashed<'a> {
    Scram(&'a Verifier, Iterations),
    Md5(&'a Md5Secret),
}

pub struct Target<'a> {
    role: &'a [u8],
    secret: Hashed<'a>,
    /// How many guesses have been completed. They are always the first ones, with no gap, because
    /// derivations of one count end in the order in which they began. A search goes on from here.
    pub tried: usize,
    /// No further guess is started, because another call is making them.
    pub is_paused: bool,
    pub found: Option<Guess>,
}

impl<'a> Target<'a> {
    /// Returns `None` for text that is not a secret, and an error for a count above `max`.
    pub fn new(role: &'a [u8], secret: &'a Secret, max: i32) -> Result<Option<Self>> {
        let secret = match secret {
            Secret::Scram(v) => Hashed::Scram(v, Iterations::of_stored(v.count, max)?),
            Secret::Md5(secret) => Hashed::Md5(secret),
            Secret::Plaintext { .. } => return Ok(None),
        };
        Ok(Some(Self { role, secret, tried: 0, is_paused: false, found: None }))
    }

    /// The work of one guess, with its set-up, in units of one iteration.
    pub fn work(&self) -> u64 {
        match self.secret {
            Hashed::Scram(_, count) => u64::from(count.get().unsigned_abs()) + 30,
            Hashed::Md5(_) => 6,
        }
    }

    fn record(&mut self, guess: Guess, matched: bool) -> u64 {
        self.tried += 1;
        if matched {
            self.found = Some(self.found.map_or(guess, |earlier| earlier.min(guess)));
        }
        self.work()
    }
}

/// The guesses that come before the list: the empty password and the role's name.
pub const FIRST_GUESSES: usize = 2;

const MD5_BYTES_PER_CHECK: usize = 1 << 19;

pub struct Search<'a> {
    pub kernel: Kernel,
    pub saslprep: SaslPrep,
    pub banned: &'a Banned<'a>,
    /// The most guesses for each role.
    pub depth: usize,
}

impl Search<'_> {
    /// `proceed` is told the work done so far, every few milliseconds, and may stop the search.
    /// It may also pause targets. Returns false if it has stopped the search.
    pub fn run(
        &self,
        targets: &mut [Target],
        proceed: impl FnMut(u64, &mut [Target]) -> bool,
    ) -> Result<bool> {
        let starts: Vec<usize> = targets.iter().map(|target| target.tried).collect_or_fail();
        let mut open: Vec<usize> =
            (0..targets.len()).filter(|&index| starts[index] < self.depth).collect_or_fail();
        let pool = Pool::new(self.kernel);
        let mut run = Run { pool, targets, proceed, work: 0, unchecked_bytes: 0 };
        let first: [_; FIRST_GUESSES] = [Guess::Empty, Guess::Name].map(|g| (g, &b""[..]));
        let listed = self.banned.words().map(|word| (Guess::Banned, word));
        let guesses = first.into_iter().chain(listed).take(self.depth).enumerate();
        for (position, (guess, word)) in guesses {
            open.retain(|&index| {
                run.targets[index].found.is_none() && !run.targets[index].is_paused
            });
            if open.is_empty() {
                break;
            }
            let mut due =
                open.iter().copied().filter(|&index| starts[index] <= position).peekable();
            if due.peek().is_none() {
                check_for_interrupts();
                continue;
            }
            let mut candidate = self.candidate(word)?;
            for index in due {
                if guess == Guess::Name {
                    candidate = self.candidate(run.targets[index].role)?;
                }
                if !run.attempt(index, guess, &candidate) {
                    return Ok(false);
                }
            }
        }
        while !run.pool.is_empty() {
            if !run.step() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn candidate<'w>(&self, word: &'w [u8]) -> Result<Candidate<'w>> {
        if !word.is_ascii() {
            // SASLprep can take milliseconds.
            check_for_interrupts();
        }
        let password = Password::new(word, self.saslprep)?;
        let key = HmacKey::new(password.prepared());
        Ok(Candidate { password, key })
    }
}

/// A guess at a verifier that is in the pool.
struct Derivation<'a> {
    target: usize,
    guess: Guess,
    verifier: &'a Verifier,
}

/// A word, prepared once for all the targets.
struct Candidate<'w> {
    password: Password<'w>,
    key: HmacKey,
}

/// The state of a search that is running.
struct Run<'r, 'a, F> {
    pool: Pool<Derivation<'a>>,
    targets: &'r mut [Target<'a>],
    proceed: F,
    work: u64,
    /// The bytes that md5 has hashed since the last check for interrupts.
    unchecked_bytes: usize,
}

impl<F: FnMut(u64, &mut [Target]) -> bool> Run<'_, '_, F> {
    /// Starts one guess. Returns false if the search is to stop.
    fn attempt(
        &mut self,
        index: usize,
        guess: Guess,
        Candidate { password, key }: &Candidate,
    ) -> bool {
        match self.targets[index].secret {
            Hashed::Scram(verifier, count) => {
                while self.pool.is_full() {
                    if !self.step() {
                        return false;
                    }
                }
                let lane = Lane::new(key, &verifier.salt);
                self.pool.push(lane, count, Derivation { target: index, guess, verifier });
                true
            }
            Hashed::Md5(secret) => {
                let target = &mut self.targets[index];
                self.work += target.record(guess, secret.matches(password, target.role));
                self.unchecked_bytes += password.raw().len() + 64;
                if self.unchecked_bytes < MD5_BYTES_PER_CHECK {
                    return true;
                }
                self.unchecked_bytes = 0;
                self.step()
            }
        }
    }

    fn step(&mut self) -> bool {
        self.pool.step(|Derivation { target, guess, verifier }, derived| {
            self.work +=
                self.targets[target].record(guess, verifier.has_either(&Keys::of(&derived)));
        });
        (self.proceed)(self.work, self.targets)
    }
}
