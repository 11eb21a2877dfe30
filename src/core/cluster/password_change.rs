//! Decides what a request to set or rehash a password has to do.
//!
//! If the password matches and its secret is sound, the plan is to keep it. A new salt would break
//! every pooler that holds a copy of the verifier.

use zeroize::Zeroizing;

use crate::scram::{Iterations, Kernel, Password, Secret, Verifier, needs_rehash};
use crate::{Error, Result};

/// A role's present secret, and the counts that apply to it.
pub struct CurrentSecret<'a> {
    pub role: &'a [u8],
    pub secret: Option<&'a Secret>,
    pub minimum: i32,
    pub default_count: i32,
    pub max: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    Keep,
    /// The same password, under a new verifier.
    Rehash(Iterations),
    Replace(Iterations),
    Mismatch,
}

impl CurrentSecret<'_> {
    fn count(&self) -> Option<i32> {
        self.secret?.verifier().map(|verifier| verifier.count)
    }

    pub fn matches(&self, password: &Password, kernel: Kernel) -> Result<bool> {
        Ok(match self.secret {
            Some(Secret::Scram(verifier)) => {
                let count = Iterations::of_stored(verifier.count, self.max)?;
                verifier.has_both(&verifier.keys_for(password, count, kernel))
            }
            Some(Secret::Md5(secret)) => secret.matches(password, self.role),
            Some(Secret::Plaintext { .. }) | None => false,
        })
    }

    /// A given count is used as it is. Without one, the count never goes down.
    pub fn new_count(&self, given: Option<Iterations>) -> Result<Iterations> {
        let kept = self.count().unwrap_or(0).max(self.default_count);
        given.map_or_else(|| Iterations::new(kept, self.max), Ok)
    }

    pub fn plan_rehash(
        &self,
        password: &Password,
        given: Option<Iterations>,
        kernel: Kernel,
    ) -> Result<Plan> {
        if !self.matches(password, kernel)? {
            return Ok(Plan::Mismatch);
        }
        let minimum = given.map_or(self.minimum, Iterations::get);
        let sound = !self.secret.is_some_and(|secret| needs_rehash(secret, self.role, minimum));
        if sound && given.is_none_or(|given| Some(given.get()) == self.count()) {
            return Ok(Plan::Keep);
        }
        self.new_count(given).map(Plan::Rehash)
    }

    pub fn plan_set(
        &self,
        password: &Password,
        given: Option<Iterations>,
        kernel: Kernel,
    ) -> Result<Plan> {
        // A secret above the maximum cannot be compared, but it must be possible to replace it.
        let comparable = self.count().is_none_or(|count| count <= self.max);
        match comparable.then(|| self.plan_rehash(password, given, kernel)).transpose()? {
            None | Some(Plan::Mismatch) => self.new_count(given).map(Plan::Replace),
            Some(plan) => Ok(plan),
        }
    }
}

/// Checks that a ready-made verifier would give a working password that is not empty, and returns
/// its count.
pub fn storable(verifier: &Verifier, max: i32, kernel: Kernel) -> Result<Iterations> {
    if let Some(problem) = verifier.problem() {
        let message = format!("verifier is unusable: {problem}");
        return Err(Error::invalid(message, "Make a new one with scram.verifier()."));
    }
    let count = Iterations::new(verifier.count, max)?;
    if verifier.has_either(&verifier.keys_for(&Password::EMPTY, count, kernel)) {
        return Err(Error::invalid(
            "verifier is that of the empty password",
            "ALTER ROLE ... PASSWORD NULL removes a password.",
        ));
    }
    Ok(count)
}

/// Makes a password of 32 characters, or `min_length` if that is more. It has both cases, a digit and
/// one of `-`, `_` and `.`, which need no quoting in a URI or a shell. It does not start with one of
/// those, and does not contain `avoided`. Apart from that, all such passwords are equally likely.
pub fn random_password(
    min_length: usize,
    avoided: Option<&[u8]>,
    mut fill: impl FnMut(&mut [u8]) -> Result<()>,
) -> Result<Zeroizing<Vec<u8>>> {
    const CHARACTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
    let length = min_length.max(32);
    let classes = [
        u8::is_ascii_uppercase,
        u8::is_ascii_lowercase,
        u8::is_ascii_digit,
        u8::is_ascii_punctuation,
    ];
    let is_complete = |password: &[u8]| {
        password.len() == length
            && password[0].is_ascii_alphanumeric()
            && classes.iter().all(|class| password.iter().any(class))
    };
    let mut noise = Zeroizing::new(vec![0; 4 * length]);
    let mut password = Zeroizing::new(Vec::with_capacity(length));
    // Drawing again avoids the bias of wrapping around, or of patching in a missing class.
    while !is_complete(&password) {
        fill(&mut noise)?;
        password.clear();
        for &character in noise.iter().filter_map(|n| CHARACTERS.get(usize::from(n & 127))) {
            if password.len() < length {
                password.push(character);
            }
            if avoided.is_some_and(|part| !part.is_empty() && password.ends_with(part)) {
                password.pop();
            }
        }
    }
    Ok(password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_passwords_skip_spare_values_and_are_drawn_again_until_they_have_each_class() {
        let without_digit = [0, 26, 62].repeat(43);
        let without_symbol = [0, 26, 52].repeat(43);
        let with_symbol_first = [62, 0, 26, 52].repeat(32);
        let sound = [&[0, 100][..], &[64, 63, 62, 61, 51, 25].repeat(21)].concat();
        let mut draws = [without_digit, without_symbol, with_symbol_first, sound].into_iter();
        let fill = |noise: &mut [u8]| {
            noise.copy_from_slice(&draws.next().unwrap()[..128]);
            Ok(())
        };
        assert_eq!(
            &random_password(0, None, fill).unwrap()[..],
            b"A._-9zZ._-9zZ._-9zZ._-9zZ._-9zZ."
        );
    }
}
