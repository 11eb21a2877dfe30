//! The transports and addresses of a line, as runs of points on one axis.

use crate::base::interner::Interner;
use crate::hba::address::{Doubt, EVERYWHERE, MAPPED, Range};
use crate::hba::line::Line;
use crate::hba::listeners::{Listeners, Transport};

/// Which connections are asked about, and how doubts are settled.
#[derive(Clone, Copy)]
pub struct Question {
    pub listeners: Listeners,
    pub with_replication: bool,
    pub with_future_databases: bool,
    /// Else a host name is taken to be where no other line is.
    pub names_hide_what_they_could: bool,
}

/// A transport and a family, whether it is the made-up address of a name, and the address.
pub type Point = ((Transport, bool, bool), u128);

/// Where a line can be reached from, and where it hides later lines from.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Footprint<T> {
    pub claims: Vec<T>,
    pub hides: Vec<T>,
}

pub fn footprint(
    line: &Line,
    question: Question,
    names: &mut Interner<Doubt>,
) -> Footprint<[Point; 2]> {
    let address = &line.address;
    let real = |range: &Range| (*range, false);
    let made_up = |is_v6, low, high| (Range { is_v6, low, high }, true);
    let mut claims: Vec<(Range, bool)> = address.ranges.iter().map(real).collect();
    let mut hides = claims.clone();
    for whole in address.ranges.iter().filter(|range| EVERYWHERE.contains(range)) {
        hides.push(made_up(whole.is_v6, 0, u128::MAX));
        // No name stands for a whole family, so some address is far from all of them.
        claims.extend(question.names_hide_what_they_could.then(|| made_up(whole.is_v6, 0, 0)));
    }
    match &address.doubt {
        None => {}
        Some(_) if question.names_hide_what_they_could => {
            hides.extend(address.doubtful().iter().map(real))
        }
        Some(Doubt::Loopback) => claims.extend(address.doubtful().iter().map(real)),
        Some(doubt) => {
            let id = names.id(doubt.clone()) as u128 + 1;
            let own = address.doubtful().iter().map(|range| made_up(range.is_v6, id, id));
            claims.extend(own.clone());
            hides.extend(own);
        }
    }
    let Listeners { transports, families } = question.listeners;
    let spread = |ranges: &[(Range, bool)]| {
        let offered = line.transports.iter().filter(|&&transport| transports[transport as usize]);
        let on = |&transport: &Transport| {
            let is_open = move |(range, is_made_up): &&(Range, bool)| {
                transport == Transport::Local
                    || families[usize::from(range.is_v6)]
                        && (*is_made_up
                            || question.with_future_databases
                            || !MAPPED.contains(range))
            };
            ranges.iter().filter(is_open).map(move |&(range, is_made_up)| {
                [range.low, range.high].map(|end| ((transport, range.is_v6, is_made_up), end))
            })
        };
        offered.flat_map(on).collect()
    };
    Footprint { claims: spread(&claims), hides: spread(&hides) }
}
