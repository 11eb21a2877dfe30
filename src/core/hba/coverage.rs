//! Puts the transports and addresses of all lines on one number line.
//!
//! The ends of all address ranges are sorted, and replaced by their ranks. Each transport then gets a
//! stretch of its own, as long as there are ranks. After that a line covers a few intervals of small
//! numbers.
//!
//! pg_scram does not resolve host names. A scenario either gives each name a placeholder address
//! where no other line is, or lets it match everywhere. The truth lies between those two answers.

use crate::base::{CollectOrFail, Interner, ReserveOrFail, check_for_interrupts};
use crate::hba::address::{EVERYWHERE, MAPPED, Range, Unresolved};
use crate::hba::first_matches::Points;
use crate::hba::line::Line;
use crate::hba::listeners::{Listeners, Transport};

/// Which connections the solver considers.
#[derive(Clone, Copy)]
pub(super) struct Scenario {
    pub listeners: Listeners,
    pub with_replication: bool,
    /// Databases that could be created count too.
    pub with_future_databases: bool,
    /// A line with a host name hides all that it could, and is itself never reached. That leaves
    /// the lines that are reachable whatever the names stand for.
    pub names_match_everywhere: bool,
}

/// Where a line applies. The two lists differ only if its address is a name.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Coverage<T> {
    /// Where a connection can reach the line from.
    pub matches: Vec<T>,
    /// Where it keeps connections from reaching later lines.
    pub hides: Vec<T>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Addresses {
    range: Range,
    /// These are not real addresses, but the numbers of names.
    is_placeholder: bool,
}

/// A position within a transport's stretch, before it is replaced by its rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    is_v6: bool,
    is_placeholder: bool,
    /// It lies just past the highest address.
    is_past_end: bool,
    address: u128,
}

/// Returns the distinct coverages, and for each line the position of its own among them.
pub(super) fn of_lines(lines: &[Line], scenario: Scenario) -> (Vec<Coverage<Points>>, Vec<usize>) {
    let mut names = Interner::default();
    let mut distinct = Interner::default();
    let mut coverage_of = Vec::new();
    for line in lines {
        check_for_interrupts();
        let addresses = addresses_of(line, scenario, &mut names);
        coverage_of.push_or_fail(distinct.id((line.transports, addresses)));
    }
    let distinct = distinct.into_values();

    let all = distinct.iter().flat_map(|(_, own)| own.matches.iter().chain(&own.hides));
    let mut ranked: Vec<Position> = all.flat_map(ends).collect_or_fail();
    ranked.sort_unstable();
    ranked.dedup();
    let coverages = distinct.iter().map(|(transports, Coverage { matches, hides })| {
        check_for_interrupts();
        let on_transports = |all| intervals(all, transports, scenario, &ranked);
        Coverage { matches: on_transports(matches), hides: on_transports(hides) }
    });
    (coverages.collect_or_fail(), coverage_of)
}

/// The position of the first address, and the one after the last.
fn ends(&Addresses { range, is_placeholder }: &Addresses) -> [Position; 2] {
    let start =
        Position { is_v6: range.is_v6, is_placeholder, is_past_end: false, address: range.low };
    let (address, is_past_end) = range.high.overflowing_add(1);
    [start, Position { is_past_end, address, ..start }]
}

fn real(&range: &Range) -> Addresses {
    Addresses { range, is_placeholder: false }
}

fn placeholder(is_v6: bool, low: u128, high: u128) -> Addresses {
    Addresses { range: Range { is_v6, low, high }, is_placeholder: true }
}

/// `names` numbers the names from 0. A name's placeholder is its number plus one.
fn addresses_of(
    line: &Line,
    scenario: Scenario,
    names: &mut Interner<Unresolved>,
) -> Coverage<Addresses> {
    let address = &line.address;
    let mut matches: Vec<Addresses> = address.ranges.iter().map(real).collect();
    let mut hides = matches.clone();
    for family in address.ranges.iter().filter(|range| EVERYWHERE.contains(range)) {
        hides.push(placeholder(family.is_v6, 0, u128::MAX));
        // No name stands for a whole family, so some address is unlike all names. Placeholder 0 is
        // that one.
        if scenario.names_match_everywhere {
            matches.push(placeholder(family.is_v6, 0, 0));
        }
    }
    let within = address.unresolved_within();
    match &address.unresolved {
        None => {}
        Some(_) if scenario.names_match_everywhere => hides.extend(within.iter().map(real)),
        Some(Unresolved::Loopback) => matches.extend(within.iter().map(real)),
        Some(name) => {
            let number = names.id(name.clone()) as u128 + 1;
            let own = within.iter().map(|family| placeholder(family.is_v6, number, number));
            matches.extend(own.clone());
            hides.extend(own);
        }
    }
    Coverage { matches, hides }
}

/// Where the addresses lie on each of these transports, as far as the scenario allows them.
fn intervals(
    all: &[Addresses],
    transports: &[Transport],
    scenario: Scenario,
    ranked: &[Position],
) -> Vec<Points> {
    let Listeners { transports: is_offered, families } = scenario.listeners;
    let mut intervals = Vec::new();
    for addresses in all {
        let ranks = ends(addresses).map(|end| ranked.partition_point(|&other| other < end));
        let can_occur = addresses.is_placeholder
            || scenario.with_future_databases
            || !MAPPED.contains(&addresses.range);
        let is_heard = families[usize::from(addresses.range.is_v6)] && can_occur;
        for &transport in transports {
            if is_offered[transport as usize] && (transport == Transport::Local || is_heard) {
                let stretch = transport as usize * ranked.len();
                let [start, end] = ranks.map(|rank| (stretch + rank) as u32);
                intervals.push(Points { start, end });
            }
        }
    }
    intervals
}
