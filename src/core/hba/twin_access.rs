//! Compares what pg_hba does with a role and with its twin.
//!
//! A line that names a role does not match its twin, which then falls through to a later line. The two
//! can differ only where some line matches one of them and not the other. So each such line is probed
//! with both logins: in each of its databases and transports, and at each address where another line
//! begins or ends.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::base::{CollectOrFail, check_for_interrupts};
use crate::cluster::{Pair, RoleId};
use crate::hba::address::Range;
use crate::hba::line::Line;
use crate::hba::method::Method;
use crate::hba::model::{Connection, Match, Model};

/// The lines that one connection meets under two logins. `None` stands for no line.
#[derive(Clone, Copy)]
pub struct Outcomes<'a> {
    pub first: Option<&'a Line>,
    pub second: Option<&'a Line>,
}

/// Each way in which the connection can end under its own role and under `second`. There are several if
/// that depends on a host name or on a part of a network.
fn outcomes<'a>(model: &Model<'a>, connection: Connection, second: RoleId) -> Vec<Outcomes<'a>> {
    let ends = |found: Match<'a>| -> Vec<Option<&'a Line>> {
        found.uncertain.into_iter().map(Some).chain([found.line]).collect_or_fail()
    };
    let firsts = ends(model.first_match(connection));
    let seconds = ends(model.first_match(Connection { role: second, ..connection }));
    // One login cannot get past an address at which the other one stops.
    let stops_at = |end: Option<&Line>, passed: &[Option<&Line>]| {
        check_for_interrupts();
        end.is_some_and(|end| passed.iter().flatten().any(|line| line.address == end.address))
    };
    let mut outcomes = Vec::new();
    for (first_at, &first) in firsts.iter().enumerate() {
        let possible = seconds.iter().enumerate().filter(|&(second_at, &second)| {
            !stops_at(first, &seconds[..second_at]) && !stops_at(second, &firsts[..first_at])
        });
        possible.map(|(_, &second)| Outcomes { first, second }).collect_into_or_fail(&mut outcomes);
    }
    outcomes
}

/// How much a line asks of a client's certificate.
fn certificate_level(line: &Line) -> u8 {
    match line.option("clientcert") {
        Some(b"verify-full") => 2,
        Some(_) => 1,
        None => 0,
    }
}

impl Outcomes<'_> {
    /// Whether the second login gets in without something that the first would need.
    fn is_easier_for_second(&self) -> bool {
        let Some(second) = self.second.filter(|line| line.method != Method::Reject) else {
            return false;
        };
        let Some(first) = self.first else { return true };
        let asks_no_less = first.method == Method::Trust
            || first.method.checks_secret() && second.method.checks_secret();
        let keeps_certificate = certificate_level(second) >= certificate_level(first);
        !(second.authenticates_like(first) || asks_no_less && keeps_certificate)
    }

    /// Whether a client that gets in with the first login's password would not with the second's.
    fn loses_client(&self) -> bool {
        let Some(first) = self.first.filter(|line| line.method.checks_secret()) else {
            return false;
        };
        // With `verify-full`, the client's certificate is for the name of the first login.
        !self.second.is_some_and(|second| {
            (second.method.checks_secret() || second.method == Method::Trust)
                && certificate_level(second) <= certificate_level(first).min(1)
        })
    }
}

/// If pg_hba may not take this client under the login `new`, the lines that it meets.
pub fn refusal<'a>(model: &Model<'a>, client: Connection, new: RoleId) -> Option<Outcomes<'a>> {
    outcomes(model, client, new).into_iter().find(Outcomes::loses_client)
}

/// If the twin gets in somewhere more easily than its role, the role's line there and the twin's.
pub fn escape<'a>(model: &Model<'a>, pair: Pair) -> Option<Outcomes<'a>> {
    let lines = &model.file.lines;
    let logins = [pair.role_id, pair.twin_id];
    let own = logins.map(|id| model.own_lines(id));
    let has_database = logins.map(|id| model.database_test(id));
    let shared = model.shared_lines_by_role();
    let candidates: BTreeSet<usize> = own.iter().flatten().chain(shared).copied().collect();
    let databases = model.databases.iter().map(|name| Some(name.as_bytes()));
    let databases = databases.chain(pair.twin().replicates.then_some(None));
    for index in candidates {
        let line = &lines[index];
        let is_for_all = shared.binary_search(&index).is_ok();
        let has_user = [0, 1].map(|login| is_for_all || own[login].binary_search(&index).is_ok());
        let matches =
            |login: usize, database| has_user[login] && has_database[login](line, database);
        let mut addresses = None;
        for database in databases.clone().filter(|&name| matches(0, name) != matches(1, name)) {
            let addresses = addresses.get_or_insert_with(|| addresses_to_probe(model, line));
            let transports = line.transports.iter();
            for &transport in transports.filter(|&&t| model.file.listeners.transports[t as usize]) {
                for &address in addresses.iter() {
                    let connection =
                        Connection { role: pair.role_id, database, address, transport };
                    let outcomes = outcomes(model, connection, pair.twin_id);
                    if let Some(easier) = outcomes.into_iter().find(Outcomes::is_easier_for_second)
                    {
                        return Some(easier);
                    }
                }
            }
        }
        check_for_interrupts();
    }
    None
}

/// One address from each stretch of the line's addresses that no line divides.
fn addresses_to_probe(model: &Model, line: &Line) -> Vec<Option<IpNet>> {
    if line.is_local() {
        return vec![None];
    }
    let ranges = model.file.lines.iter().flat_map(|line| line.address.possible_ranges());
    let starts = ranges.flat_map(|range| {
        [range.low, range.high.saturating_add(1)].map(|low| Range { low, high: low, ..*range })
    });
    let within = starts.filter(|start| {
        model.file.listeners.families[usize::from(start.is_v6)]
            && line.address.possible_ranges().any(|range| range.contains(start))
    });
    let distinct: BTreeSet<IpAddr> = within.map(Range::first).collect();
    distinct.into_iter().map(|address| Some(address.into())).collect_or_fail()
}

fn label(line: Option<&Line>) -> String {
    line.map_or("no line".into(), Line::label)
}

/// A sentence on the result of [`escape`].
pub fn describe_escape(Outcomes { first, second }: Outcomes) -> String {
    format!("The twin gets in by {}, where the role meets {}.", label(second), label(first))
}

/// The same for [`refusal`].
pub fn describe_refusal(Outcomes { first, second }: Outcomes) -> String {
    match second.filter(|&line| certificate_level(line) == 2) {
        Some(line) => format!("By {}, the client's certificate must name its login.", line.label()),
        None => {
            format!("The client gets in by {}, and would meet {}.", label(first), label(second))
        }
    }
}

pub fn fix(pair: Pair) -> String {
    let (role, twin) = (pair.role().name.as_sql(), pair.twin().name.as_sql());
    format!(
        "Make pg_hba treat both logins alike on every server, and reload. In place of {role}, write +{role}, \
         which also matches any other member, or {role},{twin}."
    )
}
