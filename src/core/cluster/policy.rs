//! Judges a password or secret that is about to be stored.
//!
//! Plaintext can be compared with the banned list directly. A secret that the client has hashed can
//! only be guessed at, within a budget. The caller decides whether each result is an error or a
//! warning.

use crate::base::{Name, check_for_interrupts};
use crate::scram::{
    Banned, FIRST_GUESSES, Guess, Iterations, Kernel, MAX_SECRET_BYTES, Password, SaslPrep, Search,
    Secret, Target, Weakness, check_password_length, near_miss_error,
};
use crate::{Error, Result};

/// The most iterations spent on guesses against one verifier.
pub const BUDGET: usize = 100_000_000;

/// What will become of a plaintext password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hashing {
    Md5,
    Scram(i32),
}

pub struct ProposedPassword<'a> {
    pub role: &'a Name,
    /// The text after PASSWORD, and the server's reading of it.
    pub supplied: &'a [u8],
    pub secret: &'a Secret,
    pub hashing: Hashing,
    pub minimum: i32,
    pub max: i32,
    /// The number of characters in `supplied`, and the fewest that are allowed.
    pub characters: usize,
    pub min_length: usize,
    pub kernel: Kernel,
    pub saslprep: SaslPrep,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Guessed {
    Refused(Error),
    /// Nothing matched, but the budget ended before the list did. This holds the warning to give.
    Partly(Error),
    Clean,
}

impl ProposedPassword<'_> {
    fn count(&self) -> Option<i32> {
        match (self.secret, self.hashing) {
            (Secret::Scram(verifier), _) => Some(verifier.count),
            (Secret::Plaintext { .. }, Hashing::Scram(count)) if !self.supplied.is_empty() => {
                Some(count)
            }
            _ => None,
        }
    }

    fn violation(&self, clause: &str, hint: impl Into<String>) -> Error {
        violation(self.role, clause, hint)
    }

    /// Whether the server would never finish deriving at this count. Even `warn` refuses that.
    pub fn is_endless(&self) -> bool {
        self.count() == Some(i32::MAX)
    }

    /// The error for a count or a length that is too costly to work on, for us or for another
    /// checker.
    pub fn excess(&self) -> Option<Error> {
        let max = self.max.min(i32::MAX - 1);
        if let Some(count) = self.count().filter(|&count| count > max) {
            let clause = format!("the iteration count {count} is above the maximum of {max}");
            return Some(self.violation(&clause, "Use a count within pg_scram.max_iterations."));
        }
        let error = check_password_length(self.supplied).err()?;
        Some(Error { sqlstate: error.sqlstate, ..self.violation("it is too long", error.hint) })
    }

    /// Whether the server will take this as the empty password, and remove the role's secret.
    pub fn is_removal(&self) -> bool {
        match self.secret {
            Secret::Scram(v) => Iterations::of_stored(v.count, self.max).is_ok_and(|count| {
                v.keys_for(&Password::EMPTY, count, self.kernel).server == v.server_key
            }),
            Secret::Md5(secret) => secret.matches(&Password::EMPTY, self.role.as_bytes()),
            Secret::Plaintext { .. } => self.supplied.is_empty(),
        }
    }

    /// Only the length of plaintext is known.
    pub fn is_short(&self) -> bool {
        matches!(self.secret, Secret::Plaintext { .. }) && self.characters < self.min_length
    }

    /// Everything that is wrong with it and can be seen without guessing.
    pub fn flaws(&self) -> Vec<Error> {
        let weaknesses: Vec<Weakness> = match (self.secret, self.hashing) {
            (Secret::Plaintext { .. }, Hashing::Md5) => vec![Weakness::Md5],
            (Secret::Plaintext { .. }, Hashing::Scram(count)) => {
                Weakness::of_count(count, self.minimum).into_iter().collect()
            }
            (secret, _) => Weakness::all(secret, self.role.as_bytes(), self.minimum).collect(),
        };
        let mut flaws: Vec<Error> =
            weaknesses.into_iter().map(|w| self.violation(&w.describe(), self.hint(w))).collect();
        match self.secret {
            Secret::Plaintext { near_miss: Some(problem) } => {
                let error = near_miss_error(problem);
                flaws.push(self.violation(&error.message, error.hint));
            }
            _ if self.is_short() => {
                flaws.push(too_short(self.role, self.min_length));
            }
            Secret::Scram(verifier) if verifier.text_bytes > MAX_SECRET_BYTES => {
                flaws.push(self.violation("the verifier is over 512 bytes", "Use a 16-byte salt."));
            }
            _ => {}
        }
        flaws
    }

    fn hint(&self, weakness: Weakness) -> String {
        let instead = match weakness {
            Weakness::Md5 => "SCRAM (password_encryption = 'scram-sha-256')".into(),
            Weakness::InvalidCount(_) | Weakness::LowCount { .. } => {
                format!(
                    "{} iterations or more (scram_iterations, from PostgreSQL 16)",
                    self.minimum
                )
            }
            _ => "a salt of 16 random bytes".into(),
        };
        format!("Use {instead}, or call scram.set_password().")
    }

    /// Whether it is the role's name or banned. `in_utf8` is the plaintext in the list's encoding,
    /// where the database has another.
    pub fn guess(&self, banned: &Banned, in_utf8: Option<&[u8]>) -> Result<Guessed> {
        let Some(target) = Target::new(self.role.as_bytes(), self.secret, self.max)? else {
            for spelling in [Some(self.supplied), in_utf8].into_iter().flatten() {
                if let Some(guess) = look_up(self.role.as_bytes(), spelling, banned, self.saslprep)?
                {
                    return Ok(Guessed::Refused(guessable(self.role, guess)));
                }
            }
            return Ok(Guessed::Clean);
        };
        // `is_removal` has spent one derivation already.
        let depth = (BUDGET / self.count().unwrap_or(1).max(1) as usize).saturating_sub(1);
        let mut targets = [target];
        Search { kernel: self.kernel, saslprep: self.saslprep, banned, depth, helpers: &[] }
            .run(&mut targets, |_, _| true)?;
        let [Target { found, tried, .. }] = targets;
        Ok(match found {
            Some(guess) => Guessed::Refused(guessable(self.role, guess)),
            None if tried == FIRST_GUESSES + banned.count() => Guessed::Clean,
            None => Guessed::Partly(Error::invalid(
                format!(
                    "password of role \"{}\" was checked against only the first {} of {} banned \
                     passwords",
                    self.role,
                    tried.saturating_sub(FIRST_GUESSES),
                    banned.count()
                ),
                "The policy spends at most 100 million iterations on a verifier. \
                 scram.audit_passwords() covers the whole list.",
            )),
        })
    }
}

fn violation(role: &Name, clause: &str, hint: impl Into<String>) -> Error {
    Error::invalid(format!("password of role \"{role}\" fails pg_scram.policy: {clause}"), hint)
}

pub fn too_short(role: &Name, min_length: usize) -> Error {
    let clause = format!("it is shorter than {min_length} characters");
    violation(role, &clause, "Choose a longer one, or call scram.set_random_password().")
}

pub fn guessable(role: &Name, guess: Guess) -> Error {
    let hint = "Choose another password, or call scram.set_random_password().";
    violation(role, guess.describe(), hint)
}

/// Whether a plaintext password is the role's name or banned. It compares prepared forms, as those
/// decide which passwords open the same verifier.
pub fn look_up(
    role: &[u8],
    plaintext: &[u8],
    banned: &Banned,
    saslprep: SaslPrep,
) -> Result<Option<Guess>> {
    let Ok(password) = Password::new(plaintext, saslprep) else { return Ok(None) };
    let listed = banned.words().map(|word| (Guess::Banned, word));
    for (guess, word) in [(Guess::Name, role)].into_iter().chain(listed) {
        check_for_interrupts();
        if Password::new(word, saslprep)?.prepared() == password.prepared() {
            return Ok(Some(guess));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scram::{Dialect, Kernel, mint};

    /// The clauses of all that is wrong with `supplied`, for role `someone`.
    fn faults(supplied: &str, hashing: Hashing) -> Vec<String> {
        let attempt = ProposedPassword {
            role: &"someone".into(),
            supplied: supplied.as_bytes(),
            secret: &Secret::parse(supplied.as_bytes(), Dialect::Strsep),
            hashing,
            minimum: 10,
            max: 100,
            characters: supplied.len(),
            min_length: 7,
            kernel: Kernel::Portable,
            saslprep: |_| None,
        };
        let guessed = match attempt.guess(&Banned::built_in(), None).unwrap() {
            Guessed::Refused(error) | Guessed::Partly(error) => Some(error),
            Guessed::Clean => None,
        };
        let all = attempt.excess().into_iter().chain(attempt.flaws()).chain(guessed);
        all.map(|error| error.message.split_once("policy: ").unwrap().1.into()).collect()
    }

    #[test]
    fn plaintext_and_its_verifier_are_judged_alike_but_for_the_length() {
        let count = Iterations::new(10, 10).unwrap();
        let kernel = Kernel::Portable;
        for (password, fault) in
            [("xK29 qq", None), ("someone", Some(Guess::Name)), ("changeme", Some(Guess::Banned))]
        {
            let prepared = Password::new(password.as_bytes(), |_| None).unwrap();
            let verifier = mint::verifier(&prepared, count, b"0123456789abcdef".into(), kernel);
            let expected = Vec::from_iter(fault.map(Guess::describe));
            assert_eq!(faults(password, Hashing::Scram(10)), expected);
            assert_eq!(faults(&verifier, Hashing::Md5), expected);
        }
        assert_eq!(faults("xK29 q", Hashing::Scram(10)), ["it is shorter than 7 characters"]);
        for (hashing, part) in
            [(Hashing::Md5, "md5"), (Hashing::Scram(9), "below"), (Hashing::Scram(101), "above")]
        {
            assert!(faults("xK29 qq", hashing).concat().contains(part));
        }
    }
}
