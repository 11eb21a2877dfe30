//! Counts the clients that each line of pg_hba would take now.
//!
//! The record does not keep line numbers, because lines move. So each client is matched against the file
//! afresh. A client whose line is not certain counts on each line that may take it.

use std::collections::HashMap;

use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts, memory};
use crate::clients::standing::Clients;
use crate::hba::{Connection, Line, Method, Model, Transport};
use crate::record::ClientKey;

#[derive(Clone, Copy, Default)]
pub struct LineUse {
    /// The clients that the line takes, or may take.
    pub clients: u32,
    /// It takes at least one of them for certain.
    pub is_certain: bool,
    pub logins: u64,
    pub last_login: i64,
}

/// One line as people see it in a list.
pub struct LineSummary {
    pub label: String,
    pub rule: String,
    is_reachable: bool,
    /// `None` without the login record.
    pub usage: Option<LineUse>,
}

impl LineSummary {
    /// `None` if it is not known.
    pub fn state(&self) -> Option<&'static str> {
        if !self.is_reachable {
            return Some("unreachable");
        }
        match self.usage? {
            LineUse { clients: 0, .. } => Some("unused"),
            LineUse { is_certain, .. } => is_certain.then_some("used"),
        }
    }
}

pub fn summarise(model: &Model, clients: &Clients) -> Vec<LineSummary> {
    let is_known = clients.records.is_tracking && clients.records.imports_fault.is_none();
    let uses = is_known.then(|| count(model, clients));
    let lines = model.file.lines.iter().zip(model.reach_of_lines()).enumerate();
    let summaries = lines.map(|(index, (line, reach))| LineSummary {
        label: line.label(),
        rule: line.rule.to_string(),
        is_reachable: reach.possibly,
        usage: uses
            .as_ref()
            .map(|uses| if reach.possibly { uses[index] } else { LineUse::default() }),
    });
    summaries.collect_or_fail()
}

impl LineUse {
    fn add(&mut self, other: Self) {
        self.clients += other.clients;
        self.is_certain |= other.is_certain;
        self.logins = self.logins.saturating_add(other.logins);
        self.last_login = self.last_login.max(other.last_login);
    }
}

/// One for each line. A client that is gone still counts if it has failed within the period.
pub fn count(model: &Model, clients: &Clients) -> Vec<LineUse> {
    let mut uses = memory::filled(LineUse::default(), model.file.lines.len());
    for ((key, own), client) in across_servers(clients) {
        let Some(role) = clients.roles.with_oid(key.role) else { continue };
        for &transport in [own].iter().chain(own.fallbacks()) {
            let connection =
                Connection { role, database: key.database(), address: key.address(), transport };
            let found = model.first_match(connection);
            let is_certain = client.is_certain && transport == own && found.uncertain.is_empty();
            for line in found.uncertain.iter().copied().chain(found.line) {
                uses[model.file.position_of(line)].add(LineUse { is_certain, ..client });
            }
            // Only a client that used to get in, and is now refused, may come by another transport.
            let admits = |line: &Line| line.method != Method::Reject;
            if client.logins == 0 || found.line.is_some_and(admits) {
                break;
            }
        }
    }
    uses
}

/// For each line, the clients that have logged in without TLS and that it would take now. A client whose line is
/// not certain counts once, on the first of them that is `wanted`.
pub fn count_without_tls(model: &Model, clients: &Clients, wanted: fn(&Line) -> bool) -> Vec<u32> {
    let mut counts = memory::filled(0, model.file.lines.len());
    for ((key, transport), client) in across_servers(clients) {
        let lacks_tls = matches!(transport, Transport::Plain | Transport::Gss) && client.logins > 0;
        let Some(role) = clients.roles.with_oid(key.role).filter(|_| lacks_tls) else { continue };
        let found = model.first_match(Connection {
            role,
            database: key.database(),
            address: key.address(),
            transport,
        });
        if let Some(line) = found.uncertain.into_iter().chain(found.line).find(|line| wanted(line))
        {
            counts[model.file.position_of(line)] += 1;
        }
    }
    counts
}

/// Adds up the clients that differ only in their server. One that is superseded may not come again.
fn across_servers<'a>(clients: &Clients<'a>) -> HashMap<(&'a ClientKey, Transport), LineUse> {
    let mut sums: HashMap<_, LineUse> = HashMap::new();
    for client in clients.all().iter().filter(|client| client.transport() != Transport::Worker) {
        check_for_interrupts();
        let has_failed = client.last_failure != 0 && client.last_failure >= clients.period.earliest;
        if has_failed || !client.is_gone() {
            let sum = sums.reserve_or_fail(1).entry((&client.entry.key, client.transport()));
            sum.or_insert(LineUse { clients: 1, ..LineUse::default() }).add(LineUse {
                clients: 0,
                is_certain: has_failed || client.is_current(),
                logins: client.logins,
                last_login: client.entry.last_login,
            });
        }
    }
    sums
}
