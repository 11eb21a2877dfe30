//! The mark of a question: a small file that exists from before a client is asked until it answers.
//!
//! A mark that is still there at the server's start stands for a client that left. All that matters
//! is in the file's name, so a file that a crash has cut short still counts. The name is
//! `<role's OID>-<question's number>-<fingerprint of the secret, in hex>.asked`. The content names the
//! client in three lines: its transport, its address and its database.
//!
//! The names that pg_scram 0.3.0 gave have no ending, and a digest in place of the fingerprint.

use hex::FromHex;

use crate::hba::Transport;
use crate::record::{ClientId, ClientKey, Fingerprint, SecretDigest, TagKey};

const ENDING: &str = ".asked";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub role: u32,
    /// Later questions have higher numbers.
    pub number: u64,
    pub secret: Fingerprint,
}

impl Mark {
    pub fn file_name(&self) -> String {
        format!("{}-{}-{}{ENDING}", self.role, self.number, hex::encode(self.secret.0))
    }

    /// Returns `None` for any name that `file_name` would not give.
    pub fn from_file_name(name: &str) -> Option<Self> {
        let mut parts = name.strip_suffix(ENDING)?.split('-');
        let role = parts.next()?.parse().ok().filter(|&role| role != 0)?;
        let number = parts.next()?.parse().ok().filter(|number| (1..1 << 62).contains(number))?;
        let secret = Fingerprint(FromHex::from_hex(parts.next()?).ok()?);
        let mark = Self { role, number, secret };
        (secret.0 != [0; 20] && mark.file_name() == name).then_some(mark)
    }

    /// The mark that stands for a file of pg_scram 0.3.0, if the name is that of one.
    pub fn from_name_with_digest(name: &str, key: &TagKey) -> Option<Self> {
        let old = Self::from_file_name(&format!("{name}{ENDING}"))?;
        let secret = key.fingerprint(old.role, &SecretDigest::from_bytes(old.secret.0));
        Some(Self { secret, ..old })
    }
}

pub fn content(client: &ClientId) -> Vec<u8> {
    let address = client.key.address_text().unwrap_or_default();
    let head = format!("{}\n{address}\n", client.transport().name());
    [head.as_bytes(), client.key.database().unwrap_or_default(), b"\n"].concat()
}

/// The client that a mark's content names, unless the content is damaged.
pub fn client_in(role: u32, content: &[u8]) -> Option<ClientId> {
    let mut lines = content.strip_suffix(b"\n")?.splitn(3, |&byte| byte == b'\n');
    let transport = Transport::named(lines.next()?)?;
    let address = match lines.next()? {
        [] => None,
        text => Some(str::from_utf8(text).ok()?.parse().ok()?),
    };
    Some(ClientId::new(ClientKey::new(role, Some(lines.next()?), address), transport))
}
