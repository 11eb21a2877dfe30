//! What is known of this standby's exchange, in shared memory.
//!
//! The exchange's worker writes how it went. The writer reads that for its schedule, and the audit for its finding.

use std::net::IpAddr;

use bytemuck::{Pod, Zeroable};
use scram_core::record::{ClientKey, FixedName, ServerId, Standby, Upstream};
use scram_core::sharing::Event;
use scram_core::{Error, SqlState};

use crate::catalog::settings::sharing;
use crate::pg::server;
use crate::pg::shared_memory::{self, Region};

const TEXT_BYTES: usize = 512;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Status {
    /// The upstream server at the last exchange, or 0.
    upstream: ServerId,
    /// Only its address is used, which is this server's as that one sees it.
    seen_at: ClientKey,
    application_name: FixedName,
    /// How many exchanges have come to an end.
    ended: u64,
    /// 1 if a standby below has sent its record, and 2 if that standby was not known.
    from_below: u64,
    /// Why the last one has failed and what to do, in ASCII. They are empty if it has not.
    cause: [u8; TEXT_BYTES],
    fix: [u8; TEXT_BYTES],
}

pub const WORDS: usize = size_of::<Status>() / 8;

fn with<T>(work: impl FnOnce(&mut Status) -> T) -> Option<T> {
    shared_memory::with(Region::Exchange, |region| work(&mut bytemuck::cast_slice_mut(region)[0]))
}

fn status() -> Status {
    with(|status| *status).unwrap_or(Status::zeroed())
}

pub fn is_on() -> bool {
    server::is_in_recovery() && sharing::interval_seconds() != 0
}

/// What this standby streams from.
pub fn upstream() -> Option<Upstream> {
    let Status { upstream, seen_at, application_name, .. } = status();
    if !is_on() || upstream == ServerId::zeroed() {
        return sharing::upstream_as_seen_here();
    }
    let seen_as =
        Standby { address: seen_at.address().map(|network| network.addr()), application_name };
    Some(Upstream { id: Some(upstream), port: 0, seen_as })
}

pub fn note_upstream(id: ServerId, own_address: Option<IpAddr>) {
    let (seen_at, name) = (ClientKey::new(0, None, own_address), sharing::application_name());
    with(|status| (status.upstream, status.seen_at, status.application_name) = (id, seen_at, name));
}

pub fn forget_upstream() {
    with(|status| status.upstream = ServerId::zeroed());
}

/// Why the last exchange has failed, if it has.
pub fn fault() -> Option<Error> {
    let text = |bytes: &[u8]| {
        bytes
            .iter()
            .take_while(|&&byte| byte != 0)
            .map(|&byte| char::from(byte))
            .collect::<String>()
    };
    let Status { cause, fix, .. } = status();
    (is_on() && cause[0] != 0)
        .then(|| Error::new(SqlState::ObjectNotInPrerequisiteState, text(&cause), text(&fix)))
}

pub fn note_end(fault: Option<&Error>) {
    let padded = |text: &str| {
        let mut bytes =
            text.chars().map(|character| if character.is_ascii() { character as u8 } else { b'?' });
        std::array::from_fn(|_| bytes.next().unwrap_or(0))
    };
    let (cause, fix) = fault.map_or(("", ""), |fault| (&fault.message, &fault.hint));
    let (cause, fix) = (padded(cause), padded(fix));
    with(|status| (status.cause, status.fix, status.ended) = (cause, fix, status.ended + 1));
}

pub fn count_ended() -> u64 {
    status().ended
}

/// A standby below has sent its record.
pub fn note_from_below(was_known: bool) {
    with(|status| status.from_below = status.from_below.max(if was_known { 1 } else { 2 }));
}

pub fn take_from_below() -> Option<Event> {
    match with(|status| std::mem::take(&mut status.from_below))? {
        0 => None,
        1 => Some(Event::RecordChanged),
        _ => Some(Event::ClusterChanged),
    }
}
