//! Compares what pg_hba does with a role and with its twin.
//!
//! A line that names a role does not match its twin, which then falls through to a later line. The two
//! can differ only where some line matches one of them and not the other, or has a map that tells them apart.
//! So each such line is probed with both logins: in each of its databases and transports, and at each address
//! where another line begins or ends.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::base::{CollectOrFail, check_for_interrupts};
use crate::cluster::{Pair, RoleId};
use crate::hba::address::Range;
use crate::hba::judge::MethodResult;
use crate::hba::line::{Line, User};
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

/// How well a line that checks a secret protects the password. An `md5` line uses SCRAM for a verifier.
fn protection(line: &Line, has_md5: bool) -> u8 {
    match line.method {
        Method::Password => 0,
        Method::Md5 if has_md5 => 1,
        _ => 2,
    }
}

/// Whether the line's map leads some system user to the twin, and not to its role.
fn has_mapping_of_its_own(model: &Model, line: &Line, pair: Pair) -> bool {
    let Some((map, mapped)) = line.map().zip(model.mapped.as_ref()) else { return false };
    let users_of = |login| mapped.leading_to(map, login).map(|it| &it.system_user.text);
    let of_role: HashSet<_> = users_of(pair.role()).collect_or_fail();
    users_of(pair.twin()).any(|user| !of_role.contains(user))
}

impl Outcomes<'_> {
    /// Whether the twin, which is the second, gets in without something that its role would need, or shows its
    /// password where the role would not.
    fn favours_twin(&self, model: &Model, pair: Pair) -> bool {
        let is_open = |line: &&Line| {
            let outcome = model.outcome(line, pair.twin());
            !matches!(outcome, MethodResult::Rejected | MethodResult::NoMapping)
        };
        let Some(second) = self.second.filter(is_open) else { return false };
        let Some(first) = self.first else { return true };
        let keeps_certificate = certificate_level(second) >= certificate_level(first);
        if first.method == Method::Trust {
            !keeps_certificate
        } else if first.method.checks_secret() && second.method.checks_secret() {
            let has_md5 = pair.twin().has_md5();
            !keeps_certificate || protection(second, has_md5) < protection(first, has_md5)
        } else {
            !second.authenticates_like(first) || has_mapping_of_its_own(model, second, pair)
        }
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

/// If the twin has an easier or a weaker way in than its role, the role's line there and the twin's.
pub fn escape<'a>(model: &Model<'a>, pair: Pair) -> Option<Outcomes<'a>> {
    let lines = &model.file.lines;
    let logins = [pair.role_id, pair.twin_id];
    let own = logins.map(|id| model.own_lines(id));
    let has_database = logins.map(|id| model.database_test(id));
    let shared = model.shared_lines_by_role();
    let is_unequal = |&index: &usize| has_mapping_of_its_own(model, &lines[index], pair);
    let unequal_maps: BTreeSet<usize> = (0..lines.len()).filter(is_unequal).collect();
    let candidates: BTreeSet<usize> =
        own.iter().flatten().chain(shared).chain(&unequal_maps).copied().collect();
    let databases = model.databases.iter().map(|name| Some(name.as_bytes()));
    let databases =
        databases.chain((pair.twin().replicates || pair.twin().is_superuser).then_some(None));
    for index in candidates {
        let line = &lines[index];
        let is_for_all = line.users.contains(&User::All);
        let has_user = [0, 1].map(|login| is_for_all || own[login].binary_search(&index).is_ok());
        let matches = |login: usize, database: Option<&[u8]>| {
            has_user[login] && has_database[login](line, database)
        };
        let may_differ = |&name: &Option<&[u8]>| {
            matches(0, name) != matches(1, name)
                || matches(1, name) && unequal_maps.contains(&index)
        };
        let mut addresses = None;
        for database in databases.clone().filter(may_differ) {
            let addresses = addresses.get_or_insert_with(|| addresses_to_probe(model, line));
            let transports = line.transports.iter();
            for &transport in transports.filter(|&&t| model.file.listeners.transports[t as usize]) {
                for &address in addresses.iter() {
                    let connection =
                        Connection { role: pair.role_id, database, address, transport };
                    let outcomes = outcomes(model, connection, pair.twin_id);
                    if let Some(easier) =
                        outcomes.into_iter().find(|it| it.favours_twin(model, pair))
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

/// A sentence on the result of [`escape`], and what to do about it.
pub fn describe_escape(Outcomes { first, second }: Outcomes, pair: Pair) -> (String, String) {
    match first.zip(second).filter(|(first, second)| first.authenticates_like(second)) {
        Some((_, line)) => (
            format!(
                "The map of {} leads a system user to the twin, and not to the role.",
                line.label()
            ),
            "Make pg_ident.conf treat both logins alike on every server, and reload.".into(),
        ),
        None => (
            format!(
                "The twin gets in by {}, where the role meets {}.",
                label(second),
                label(first)
            ),
            fix(pair),
        ),
    }
}

/// A sentence on the result of [`refusal`].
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
