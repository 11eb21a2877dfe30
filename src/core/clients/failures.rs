//! Lists the clients of every server that have failed, and says what to do about each.
//!
//! The reason was noted when the attempt failed. All that has happened to the role since is looked up here.

use std::collections::HashMap;

use ipnet::IpNet;

use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use crate::clients::records::Records;
use crate::cluster::{Pair, RoleId, Roles};
use crate::hba::{HbaFile, Transport};
use crate::record::{ClientEntry, ClientKey, FailureCause, LinePlace, NO_DATABASE, NO_ROLE};

/// One client, with all its methods. For names that are no role, it is all clients of one address.
pub struct FailedClient<'a> {
    /// The position of its server's record in [`Records::all`].
    pub record: usize,
    /// `None` for a name that is no role.
    pub role: Option<RoleId>,
    pub failures: u64,
    pub last_failure: i64,
    pub cause: FailureCause,
    /// The entry of its latest failure.
    entry: &'a ClientEntry,
    last_login: i64,
}

impl<'a> FailedClient<'a> {
    /// A hang-up counts only until the next login, because psql hangs up before it asks for a password.
    pub(super) fn of(
        record: usize,
        role: Option<RoleId>,
        entries: &[&'a ClientEntry],
    ) -> Option<Self> {
        let failed = *entries.iter().max_by_key(|entry| entry.last_failure)?;
        let left = entries
            .iter()
            .filter(|entry| entry.hangups > 0 && entry.last_miss > failed.last_failure);
        let sum = |count: fn(&ClientEntry) -> u32| {
            entries.iter().map(|&entry| u64::from(count(entry))).sum::<u64>()
        };
        let (entry, last_failure, cause, hangups) = match left
            .max_by_key(|entry| (entry.last_miss, entry.sequence))
        {
            Some(&left) => (left, left.last_miss, FailureCause::Hangup, sum(|entry| entry.hangups)),
            None => (failed, failed.last_failure, failed.failure.cause(), 0),
        };
        let failures = sum(|entry| entry.failures) + hangups;
        let last_login = entries.iter().map(|entry| entry.last_login).max()?;
        (failures > 0).then_some(Self {
            record,
            role,
            failures,
            last_failure,
            cause,
            entry,
            last_login,
        })
    }

    /// `None` for physical replication, and for a database that did not exist.
    pub fn database(&self) -> Option<&[u8]> {
        self.entry.key.database().filter(|&name| name != NO_DATABASE)
    }

    pub fn address(&self) -> Option<IpNet> {
        self.entry.key.address()
    }

    pub fn transport(&self) -> Transport {
        self.entry.transport()
    }
}

/// The latest come first.
pub fn failed_clients<'a>(records: &'a Records, roles: &Roles) -> Vec<FailedClient<'a>> {
    let identity = |entry: &ClientEntry| -> (ClientKey, Option<u8>) {
        (entry.key, (entry.key.role != NO_ROLE).then_some(entry.transport() as u8))
    };
    let mut failed = Vec::new();
    for (position, record) in records.all().enumerate() {
        let mut entries: Vec<&ClientEntry> = record.clients.iter().collect_or_fail();
        entries.sort_unstable_by_key(|entry| identity(entry));
        for of_client in entries.chunk_by(|a, b| identity(a) == identity(b)) {
            check_for_interrupts();
            let oid = of_client[0].key.role;
            let role = roles.with_oid(oid);
            if role.is_some() || oid == NO_ROLE {
                failed.reserve_or_fail(1).extend(FailedClient::of(position, role, of_client));
            }
        }
    }
    failed.sort_unstable_by_key(|client| (std::cmp::Reverse(client.last_failure), client.record));
    failed
}

/// Writes the `detail` of any number of failures.
pub struct Explainer<'a> {
    roles: &'a Roles,
    password_changes: HashMap<u32, i64>,
    /// This server's files of pg_hba, by their tags. Most servers of a cluster have the same.
    files: HashMap<u16, String>,
}

impl<'a> Explainer<'a> {
    pub fn new(records: &Records, roles: &'a Roles, hba: &HbaFile) -> Self {
        let names = hba.lines.chunk_by(|a, b| a.file == b.file).map(|lines| &lines[0].file);
        let files = names
            .map(|name| (LinePlace::tag_of(name.as_bytes()), name.to_string()))
            .collect_or_fail();
        Self { roles, password_changes: records.password_changes(), files }
    }

    pub fn detail(&self, client: &FailedClient) -> String {
        let LinePlace { number, file } = client.entry.failure.line;
        let file = self.files.get(&file).map_or("pg_hba", String::as_str);
        let lacks_database = client.entry.key.database() == Some(NO_DATABASE);
        let sentences = [
            Some(advice(client.cause).into()),
            (number != 0).then(|| format!("The client met {file} line {number}.")),
            lacks_database.then(|| "Its database does not exist.".into()),
            client.role.and_then(|id| self.change_of_role(id, client)),
            (client.last_login > client.last_failure).then(|| "It has logged in since.".into()),
        ];
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    }

    fn change_of_role(&self, id: RoleId, client: &FailedClient) -> Option<String> {
        let oid = self.roles[id].oid;
        if let Some(pair) = Pair::of_either(self.roles, id)
            .filter(|pair| pair.idle().is_some_and(|it| it.oid == oid))
        {
            let whose = if pair.role().oid == oid { "its twin" } else { "itself," };
            return Some(format!("The role now logs in as {whose} \"{}\".", pair.current().name));
        }
        let has_changed =
            client.last_login != 0 && *self.password_changes.get(&oid)? > client.last_login;
        has_changed
            .then(|| "The role's password was changed after this client's last login.".into())
    }
}

fn advice(cause: FailureCause) -> &'static str {
    match cause {
        FailureCause::WrongPassword => "The password is wrong. Give the client the present one.",
        FailureCause::UnknownRole => {
            "The name is that of no role. Correct the client. The server's log has the name, which may be a password."
        }
        FailureCause::Hangup => {
            "The client left when it was asked for its password. It has none, or its driver cannot use the method. \
             The view scram.clients lists the drivers."
        }
        FailureCause::NoLine => {
            "No pg_hba line matches the client. Add one, or have the client use TLS, and reload."
        }
        FailureCause::Rejected => {
            "pg_hba rejects the client. Add a line above that one if it should get in, and reload."
        }
        FailureCause::NeedsScram => {
            "The line requires SCRAM, and the role's secret is md5. Call scram.rehash() with its password."
        }
        FailureCause::NoPassword => {
            "The line requires a password, and the role has none. Give it one with scram.set_password()."
        }
        FailureCause::Expired => {
            "The role's password has expired. Extend it with ALTER ROLE ... VALID UNTIL."
        }
        FailureCause::Nologin => {
            "The role is NOLOGIN. If the client should get in, run ALTER ROLE ... LOGIN."
        }
        FailureCause::NoConnect => {
            "The client was authenticated, and then refused. Check the role's CONNECT or REPLICATION, the connection \
             limits of the role and the database, and whether the database allows connections."
        }
        FailureCause::Other => "The server's log has the cause.",
    }
}
