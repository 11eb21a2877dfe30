//! Makes the text of a new verifier.
//!
//! The form is `SCRAM-SHA-256$<count>:<salt>$<StoredKey>:<ServerKey>`, with the last three in
//! base64.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use zeroize::Zeroizing;

use crate::scram::iterations::Iterations;
use crate::scram::keys::Keys;
use crate::scram::password::Password;
use crate::scram::pbkdf2::kernel::Kernel;
use crate::scram::secret::types::{MAX_SECRET_BYTES, SALT_BYTES, SCHEME};
use crate::{Error, Result};

/// A salt that gives a storable verifier.
#[derive(Clone, Copy)]
pub struct Salt<'a>(&'a [u8]);

impl<'a> Salt<'a> {
    pub fn new(bytes: &'a [u8], count: Iterations) -> Result<Self> {
        let most = (MAX_SECRET_BYTES - text_bytes(count, 0)) / 4 * 3;
        if (1..=most).contains(&bytes.len()) {
            return Ok(Self(bytes));
        }
        Err(Error::invalid(
            format!("a salt of {} bytes is out of range", bytes.len()),
            format!(
                "Salts of 1 to {most} bytes keep the verifier within {MAX_SECRET_BYTES} bytes. Pass NULL \
                 for a random one."
            ),
        ))
    }
}

impl<'a> From<&'a [u8; SALT_BYTES]> for Salt<'a> {
    fn from(bytes: &'a [u8; SALT_BYTES]) -> Self {
        Self(bytes)
    }
}

/// The length of a verifier: the scheme, the count, the salt, two keys and four separators.
pub fn text_bytes(count: Iterations, salt_bytes: usize) -> usize {
    SCHEME.len() + count.get().ilog10() as usize + 1 + salt_bytes.div_ceil(3) * 4 + 2 * 44 + 4
}

/// The text of a verifier, byte for byte as the server writes it.
pub fn format(count: Iterations, salt: Salt, keys: &Keys) -> Zeroizing<String> {
    // The string is sized once, because growing it would leave a copy behind.
    let mut text = Zeroizing::new(String::with_capacity(text_bytes(count, salt.0.len())));
    text.push_str(&format!("{SCHEME}${}", count.get()));
    for (separator, field) in [(':', salt.0), ('$', &keys.stored), (':', &keys.server)] {
        text.push(separator);
        BASE64.encode_string(field, &mut text);
    }
    text
}

pub fn verifier(
    password: &Password,
    count: Iterations,
    salt: Salt,
    kernel: Kernel,
) -> Zeroizing<String> {
    format(count, salt, &Keys::of(&kernel.derive(password.prepared(), salt.0, count)))
}
