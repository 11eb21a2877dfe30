//! The three keys that RFC 5802 derives from a salted password.
//!
//! A verifier stores StoredKey and ServerKey. ClientKey stays with the client, and is enough to log
//! in.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use zeroize::{ZeroizeOnDrop, Zeroizing};

use crate::scram::hmac::{HmacKey, sha256};
use crate::scram::pbkdf2::lane::Derived;

#[derive(ZeroizeOnDrop)]
pub struct Keys {
    client: [u8; 32],
    pub stored: [u8; 32],
    pub server: [u8; 32],
}

impl Keys {
    pub fn of(salted_password: &Derived) -> Self {
        let key = HmacKey::new(&**salted_password);
        let client = key.mac(b"Client Key");
        let server = key.mac(b"Server Key");
        Self { client, stored: sha256(&client), server }
    }

    /// `scram_client_key` and `scram_server_key` for libpq 18.
    pub fn for_libpq(&self) -> [Zeroizing<String>; 2] {
        [&self.client, &self.server].map(|key| Zeroizing::new(BASE64.encode(key)))
    }
}
