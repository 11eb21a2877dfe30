//! Allows for the passwords that the caller's own transaction has set.
//!
//! The record hears of those only at the commit, so each client is judged as if it had heard already.

use std::collections::HashMap;

use crate::base::check_for_interrupts;
use crate::dry_run::conditions::Conditions;
use crate::dry_run::credentials::Replayed;
use crate::dry_run::prediction::Prediction;
use crate::dry_run::reason::Reason;
use crate::record::{Change, ClientEntry, Credential};

/// The changes to each role's secret, by its OID and in order.
pub struct PendingSecrets(pub HashMap<u32, Vec<Change>>);

impl PendingSecrets {
    fn of(&self, client: &ClientEntry) -> &[Change] {
        self.0.get(&client.key.role).map_or(&[], Vec::as_slice)
    }

    pub fn judge<'a>(&self, conditions: Conditions<'a>, replayed: Replayed) -> Prediction<'a> {
        check_for_interrupts();
        let mut client = *replayed.client;
        self.of(replayed.client).iter().for_each(|change| client.note(change));
        conditions.judge(Replayed { client: &client, ..replayed })
    }

    /// After a second change, the password may be the one that the client has.
    pub fn surely_outdates(&self, client: &ClientEntry, before: Option<&Prediction>) -> bool {
        let mut passwords = self.of(client).iter().filter_map(|change| match *change {
            Change::Password { is_known_to_differ, .. } => Some(is_known_to_differ),
            _ => None,
        });
        let earlier =
            before.and_then(|prediction| prediction.by_pg_hba).map(|obstacle| obstacle.reason);
        (passwords.next(), passwords.next()) == (Some(true), None)
            && !client.credential.has(Credential::IS_OUTDATED)
            && earlier != Some(Reason::OTHER_SECRET)
    }
}
