//! The client addresses of a pg_hba line.

use std::net::IpAddr;

/// An inclusive run of addresses of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    is_v6: bool,
    low: u128,
    high: u128,
}

const fn v4(low: u32, high: u32) -> Range {
    Range { is_v6: false, low: low as u128, high: high as u128 }
}

pub const EVERYWHERE: [Range; 2] =
    [v4(0, u32::MAX), Range { is_v6: true, low: 0, high: u128::MAX }];
const LOCALHOST: [Range; 2] =
    [v4(0x7f00_0001, 0x7f00_0001), Range { is_v6: true, low: 1, high: 1 }];
const LOOPBACK: [Range; 3] = [
    v4(0x7f00_0000, 0x7fff_ffff),
    LOCALHOST[1],
    Range { is_v6: true, low: 0xffff_7f00_0000, high: 0xffff_7fff_ffff },
];

impl Range {
    fn of(address: &str, mask: &str) -> Option<Self> {
        let (is_v6, address, hosts) = match (address.parse().ok()?, mask.parse().ok()?) {
            (IpAddr::V4(a), IpAddr::V4(m)) => (false, a.to_bits().into(), (!m.to_bits()).into()),
            (IpAddr::V6(a), IpAddr::V6(m)) => (true, a.to_bits(), !m.to_bits()),
            _ => return None,
        };
        let is_contiguous = hosts & u128::wrapping_add(hosts, 1) == 0;
        is_contiguous.then_some(Self { is_v6, low: address & !hosts, high: address | hosts })
    }

    pub fn is_loopback(&self) -> bool {
        LOOPBACK.iter().any(|l| l.is_v6 == self.is_v6 && l.low <= self.low && self.high <= l.high)
    }

    /// Wider than an IPv4 /8 or an IPv6 /32, so that no host name or local network covers it.
    pub fn is_vast(&self) -> bool {
        self.high - self.low >= 1 << if self.is_v6 { 96 } else { 24 }
    }
}

/// Takes `taken` out of `ranges`.
pub fn subtract(ranges: &mut Vec<Range>, taken: &[Range]) {
    for cut in taken {
        let overlaps = |r: &Range| r.is_v6 == cut.is_v6 && r.low <= cut.high && cut.low <= r.high;
        while let Some(index) = ranges.iter().position(overlaps) {
            let range = ranges.swap_remove(index);
            if range.low < cut.low {
                ranges.push(Range { high: cut.low - 1, ..range });
            }
            if cut.high < range.high {
                ranges.push(Range { low: cut.high + 1, ..range });
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Address {
    /// What it surely matches.
    pub ranges: Vec<Range>,
    /// It also matches what only a login would tell: a host name, `samenet`, a mask with holes.
    pub opaque: Option<String>,
}

impl Address {
    /// From the view's two columns; a `local` line has neither.
    pub fn new(address: Option<&str>, mask: Option<&str>) -> Self {
        let (ranges, opaque) = match (address.map(str::to_ascii_lowercase).as_deref(), mask) {
            (None | Some("all"), _) => (EVERYWHERE.to_vec(), None),
            (Some("localhost"), _) => (LOCALHOST.to_vec(), None),
            (Some(own @ ("samehost" | "samenet")), _) => (LOCALHOST.to_vec(), Some(own.into())),
            (Some(host), None) => (vec![], Some(host.into())),
            (Some(address), Some(mask)) => match Range::of(address, mask) {
                Some(range) => (vec![range], None),
                None => (vec![], Some(format!("{address}/{mask}"))),
            },
        };
        Self { ranges, opaque }
    }

    pub fn is_this_machine(&self) -> bool {
        self.ranges.iter().all(Range::is_loopback)
            && self.opaque.as_ref().is_none_or(|o| o == "samehost")
    }
}
