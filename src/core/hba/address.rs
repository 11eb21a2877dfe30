//! The client addresses that a pg_hba line matches.
//!
//! An address field gives ranges that certainly match, and perhaps an unresolved part. pg_scram
//! looks up no host name, because a lookup can hang and can give another answer at the next login.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::base::DatabaseText;
use crate::hba::tokens::Token;

/// The addresses of one family from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Range {
    pub is_v6: bool,
    pub low: u128,
    pub high: u128,
}

pub(super) const EVERYWHERE: [Range; 2] = [
    Range { is_v6: false, low: 0, high: u32::MAX as u128 },
    Range { is_v6: true, low: 0, high: u128::MAX },
];
const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const LOOPBACK: [Range; 3] = [
    Range { is_v6: false, low: 0x7f00_0000, high: 0x7fff_ffff },
    Range { is_v6: true, low: 1, high: 1 },
    Range { is_v6: true, low: 0xffff_7f00_0000, high: 0xffff_7fff_ffff },
];
/// IPv4 addresses mapped into IPv6. No client has one, because the server's IPv6 sockets take IPv6
/// only.
pub(super) const MAPPED: Range =
    Range { is_v6: true, low: 0xffff << 32, high: (0x1_0000 << 32) - 1 };

impl Range {
    fn single(address: IpAddr) -> Self {
        let bits = match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        Self { is_v6: address.is_ipv6(), low: bits, high: bits }
    }

    pub(crate) fn first(self) -> IpAddr {
        if self.is_v6 {
            Ipv6Addr::from_bits(self.low).into()
        } else {
            Ipv4Addr::from_bits(self.low as u32).into()
        }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.is_v6 == other.is_v6 && self.low <= other.high && other.low <= self.high
    }

    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.is_v6 == other.is_v6 && self.low <= other.low && other.high <= self.high
    }
}

/// Whether 127.0.0.1 and ::1 are known to be called `localhost`.
#[derive(Clone, Copy, Default)]
pub struct Localhost([bool; 2]);

impl Localhost {
    /// From the text of `/etc/hosts`, where an address's name is the first on its first line.
    pub fn from_hosts(hosts: &str) -> Self {
        Self(LOCALHOST.map(|address| {
            let mut lines = hosts.lines().map(str::split_whitespace);
            let name = lines.find_map(|mut words| {
                words.next().filter(|word| word.parse() == Ok(address)).and(words.next())
            });
            name.is_some_and(|name| name.eq_ignore_ascii_case("localhost"))
        }))
    }
}

/// The part of an address field that cannot be written as ranges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unresolved {
    /// Any loopback address.
    Loopback,
    /// Whatever a host name, `samehost` or `samenet` stands for.
    Name(String),
    /// A netmask whose ones are not contiguous. One client can be tested against it, but it is not
    /// a range.
    Masked { is_v6: bool, bits: u128, mask: u128 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// What it surely matches.
    pub ranges: Vec<Range>,
    pub unresolved: Option<Unresolved>,
}

impl Address {
    pub(crate) fn everywhere() -> Self {
        Self { ranges: EVERYWHERE.into(), unresolved: None }
    }

    pub(crate) fn network(address: IpAddr, mask: IpAddr) -> Self {
        let (Range { is_v6, low, .. }, mask) = (Range::single(address), Range::single(mask).low);
        let hosts = !mask & EVERYWHERE[usize::from(is_v6)].high;
        match hosts & hosts.wrapping_add(1) {
            0 => Self {
                ranges: vec![Range { is_v6, low: low & mask, high: low | hosts }],
                unresolved: None,
            },
            _ => Self {
                ranges: vec![],
                unresolved: Some(Unresolved::Masked { is_v6, bits: low & mask, mask }),
            },
        }
    }

    /// Keywords are in lower case and without quotes. Anything else is a host name.
    pub(crate) fn word(token: &Token, localhost: Localhost) -> Self {
        let name = DatabaseText::new(&token.text[..]).to_string();
        let own = LOCALHOST.map(Range::single);
        let (ranges, unresolved) = match (&*name, token.is_quoted) {
            ("all", false) => return Self::everywhere(),
            ("samehost" | "samenet", false) => (own.into(), Unresolved::Name(name)),
            _ if name.eq_ignore_ascii_case("localhost") => {
                let known = own.into_iter().zip(localhost.0).filter(|(_, is_known)| *is_known);
                (known.map(|(range, _)| range).collect(), Unresolved::Loopback)
            }
            // In quotes, so that it differs from the keyword of the same spelling.
            _ => (vec![], Unresolved::Name(format!("\"{}\"", name.to_ascii_lowercase()))),
        };
        Self { ranges, unresolved: Some(unresolved) }
    }

    /// Returns `None` if that depends on a name, or on which address of the network is meant.
    pub(crate) fn matches(&self, network: IpNet) -> Option<bool> {
        let high = Range::single(network.broadcast()).high;
        let client = Range { high, ..Range::single(network.network()) };

        match &self.unresolved {
            _ if self.ranges.iter().any(|range| range.contains(&client)) => Some(true),
            Some(Unresolved::Masked { is_v6, bits, mask }) if client.low == client.high => {
                Some(client.is_v6 == *is_v6 && client.low & mask == *bits)
            }
            _ if self.possible_ranges().any(|range| range.overlaps(&client)) => None,
            _ => Some(false),
        }
    }

    /// All that it may match.
    pub(crate) fn possible_ranges(&self) -> impl Iterator<Item = &Range> {
        self.ranges.iter().chain(self.unresolved_within())
    }

    /// The ranges that the unresolved part lies within.
    pub(crate) fn unresolved_within(&self) -> &'static [Range] {
        match self.unresolved {
            None => &[],
            Some(Unresolved::Loopback) => &LOOPBACK[..2],
            Some(Unresolved::Name(_)) => &EVERYWHERE,
            Some(Unresolved::Masked { is_v6, .. }) => &EVERYWHERE[usize::from(is_v6)..][..1],
        }
    }

    pub(crate) fn is_this_machine(&self) -> bool {
        let is_loopback = |range| LOOPBACK.iter().any(|loopback| loopback.contains(range));
        self.ranges.iter().all(is_loopback)
            && match &self.unresolved {
                None | Some(Unresolved::Loopback) => true,
                Some(Unresolved::Name(name)) => name == "samehost",
                Some(Unresolved::Masked { .. }) => false,
            }
    }
}
