//! A setting that lists networks.
//!
//! The addresses in each of `pg_scram.client_networks` count as one client, as those of pods do.
//! A login is recorded under its network, so new addresses take no room. Entries from before the
//! setting are merged in each copy of the record, and stay as they are in the record itself.

use std::collections::HashMap;

use ipnet::IpNet;

use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use crate::record::credential::Credential;
use crate::record::entries::ClientEntry;
use crate::record::key::ClientKey;

/// Each login compares its address with all of them.
const MAX_NETWORKS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Networks(Vec<IpNet>);

impl Networks {
    /// The error is a sentence for the setting's DETAIL.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let entries = text.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        let mut networks = Vec::new();
        for (number, entry) in (1..).zip(entries).filter(|(_, entry)| !entry.is_empty()) {
            let network: IpNet =
                (str::from_utf8(entry).ok()).and_then(|entry| entry.parse().ok()).ok_or_else(
                    || format!("Entry {number} is not an address, a slash and a length."),
                )?;
            if network != network.trunc() {
                let meant = network.trunc();
                return Err(format!(
                    "Entry {number} has bits set after its length, unlike {meant}."
                ));
            }
            if networks.len() == MAX_NETWORKS {
                return Err(format!("The list has more than {MAX_NETWORKS} networks."));
            }
            networks.push(network);
        }
        Ok(Self(networks))
    }

    pub fn all(&self) -> &[IpNet] {
        &self.0
    }

    /// Whether one of them holds the key's address, or some address of the key's network.
    pub fn overlaps(&self, key: &ClientKey) -> bool {
        let overlaps =
            |own: IpNet| self.0.iter().any(|other| other.contains(&own) || own.contains(other));
        key.address().is_some_and(overlaps)
    }

    /// The narrowest network that holds the key's address.
    fn network_of(&self, key: &ClientKey) -> Option<IpNet> {
        let address = key.address()?;
        let holding = self.0.iter().filter(|network| network.contains(&address));
        holding.copied().max_by_key(IpNet::prefix_len)
    }

    /// The key under which this client is recorded.
    pub fn key_of(&self, key: ClientKey) -> ClientKey {
        self.network_of(&key).map_or(key, |network| key.at(network))
    }

    /// Makes one entry of those that differ only in their address within a network.
    pub fn group(&self, clients: &mut Vec<ClientEntry>) {
        let is_inside = |client: &mut ClientEntry| {
            check_for_interrupts();
            self.network_of(&client.key).is_some()
        };
        let mut inside: Vec<ClientEntry> = clients.extract_if(.., is_inside).collect_or_fail();
        let mut last_logins: HashMap<ClientKey, i64> = HashMap::new();
        for client in &mut inside {
            client.key = self.key_of(client.key);
            let last = last_logins.reserve_or_fail(1).entry(client.key).or_insert(i64::MIN);
            *last = client.last_login.max(*last);
        }
        // A login from any address ends the run of misses of all.
        for client in inside.iter_mut().filter(|client| client.last_miss < last_logins[&client.key])
        {
            client.misses = 0;
            client.credential.flags &= !Credential::WAS_REFUSED;
        }
        inside
            .sort_unstable_by_key(|client| (client.identity(), client.logins > 0, client.sequence));
        let groups = inside.chunk_by(|a, b| a.identity() == b.identity());
        clients.extend(groups.filter_map(|group| group.iter().copied().reduce(combine)));
    }
}

/// `later` has the later login, if either has one.
fn combine(earlier: ClientEntry, later: ClientEntry) -> ClientEntry {
    const OF_ANY: u32 = Credential::WAS_REFUSED | Credential::HAS_SESSION;
    let first_logins = [earlier.first_login, later.first_login].into_iter();
    let credential = if earlier.logins == 0 {
        later.credential
    } else {
        later.credential.after(earlier.credential)
    };
    let flags = credential.flags | earlier.credential.flags & OF_ANY;
    let (older, newer) = if earlier.last_failure <= later.last_failure {
        (earlier, later)
    } else {
        (later, earlier)
    };
    ClientEntry {
        failure: newer.failure.after(newer.last_failure, older.failure, older.last_failure),
        misses: earlier.misses.saturating_add(later.misses),
        credential: Credential { flags, ..later.credential },
        logins: earlier.logins.saturating_add(later.logins),
        failures: earlier.failures.saturating_add(later.failures),
        hangups: earlier.hangups.saturating_add(later.hangups),
        first_login: first_logins.filter(|&time| time != 0).min().unwrap_or(0),
        last_login: earlier.last_login.max(later.last_login),
        last_failure: earlier.last_failure.max(later.last_failure),
        last_miss: earlier.last_miss.max(later.last_miss),
        last_empty_session: earlier.last_empty_session.max(later.last_empty_session),
        ..later
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::attempt::Outcome;
    use crate::record::tests::{SampleRecord, attempt};

    #[test]
    fn the_setting_takes_networks_and_names_the_entry_that_is_none() {
        let parse = |text: &str| Networks::parse(text.as_bytes());
        assert_eq!(parse(" 10.0.0.0/8,\tfd00::/8 ,\r\n"), parse("10.0.0.0/8,fd00::/8"));
        assert_eq!(parse(" "), Ok(Networks::default()));
        for text in ["::/0,10.0.0.1", "::/0,10.0.0.1/8", "::/0,::/129", "::/0,é", "::/0,::/0 ::/0"]
        {
            assert!(parse(text).unwrap_err().starts_with("Entry 2 "), "{text}");
        }
        assert!(parse(&"::/0,".repeat(256)).is_ok() && parse(&"::/0,".repeat(257)).is_err());
    }

    #[test]
    fn addresses_add_up_in_their_narrowest_network() {
        let region = &mut SampleRecord::new(9);
        let steps = [
            (1, Outcome::Login),
            (2, Outcome::Failure),
            (3, Outcome::Login),
            (4, Outcome::Failure),
            (17, Outcome::Login),
            (99, Outcome::Login),
        ];
        for (host, outcome) in steps {
            region.note(&attempt(1, host), outcome);
        }
        let mut clients = region.contents().clients;
        Networks::parse(b"10.0.0.0/26, 10.0.0.0/28").unwrap().group(&mut clients);
        let shown = clients.iter().map(|client| {
            let ClientEntry { logins, failures, misses, first_login, last_login, .. } = client;
            let address = client.key.address_text().unwrap();
            format!("{address} {logins} {failures} {misses} {}", last_login - first_login)
        });
        let expected = ["10.0.0.99 1 0 0 0", "10.0.0.0/28 2 2 1 2", "10.0.0.0/26 1 0 0 0"];
        assert_eq!(shown.collect::<Vec<_>>(), expected);
    }
}
