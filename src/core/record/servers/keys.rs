//! Takes the tags of one server's record from one key to another.
//!
//! Most servers have one key, which is the cluster's. But a standby that began without it keeps its own
//! record under a key of its own. It converts what it exports and what it has imported.

use std::collections::HashMap;

use crate::base::check_for_interrupts;
use crate::record::credential::Credential;
use crate::record::servers::server_record::ServerRecord;
use crate::record::tags::{SecretDigest, TagKey};

/// For each role, the secrets that a tag may be about.
pub type SecretsByRole = HashMap<u32, Vec<SecretDigest>>;

impl ServerRecord {
    /// A tag cannot be read, but only made again. So one that is about none of the `secrets` stays, and
    /// is then about none under the new key either.
    pub fn change_key(&mut self, from: &TagKey, to: &TagKey, secrets: &SecretsByRole) {
        if self.server.key != Some(from.id()) {
            return;
        }
        let secrets_of = |role| {
            check_for_interrupts();
            secrets.get(&role).into_iter().flatten()
        };
        for client in &mut self.clients {
            let (role, tag) = (client.key.role, &mut client.credential.secret_tag);
            if let Some(secret) =
                secrets_of(role).find(|s| from.tag_of_digest(role, s.short) == *tag)
            {
                *tag = to.tag_of_digest(role, secret.short);
            }
        }
        let (old, new) = (self.server.signer(from), self.server.signer(to));
        for signed in &mut self.answers {
            if let Some(secret) =
                secrets_of(signed.client.key.role).find(|s| old.has_signed(signed, s))
            {
                *signed = new.sign(signed.client, signed.answer, secret);
            }
        }
        self.server.key = Some(to.id());
    }

    /// Turns the digests in a record of pg_scram 0.3.0 into tags. Without a key, it removes them.
    pub(crate) fn sign_digests(&mut self, key: Option<&TagKey>) {
        for client in &mut self.clients {
            check_for_interrupts();
            match key {
                Some(key) => client.sign_digest(key),
                None => client.credential.secret_tag = 0,
            }
        }
        for signed in &mut self.answers {
            check_for_interrupts();
            signed.tag =
                key.map_or([0; 16], |key| self.server.signer(key).tag_of_digest(&signed.tag));
        }
        self.server.key = key.map(TagKey::id);
    }

    /// Flags each client of a copy, unless its tag can be compared with those that `key` makes.
    pub fn flag_other_key(&mut self, key: &TagKey) {
        if self.server.key != Some(key.id()) {
            for client in &mut self.clients {
                client.credential.flags |= Credential::HAS_OTHER_KEY;
            }
        }
    }
}
