//! Lists the open sessions of clients.
//!
//! The facts are those of `pg_stat_activity`, but they do not depend on the caller's privileges.

use std::net::IpAddr;

use pgrx::pg_sys::Oid;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use scram_core::base::memory::CollectOrFail;
use scram_core::hba::listeners::Transport;

use crate::pg::shim::{self, ShimSession};

pub struct Session {
    /// The role that logged in.
    pub role: u32,
    /// It is invalid for physical replication.
    pub database: Oid,
    pub address: Option<IpAddr>,
    pub transport: Transport,
}

pub fn open_sessions() -> Vec<Session> {
    // SAFETY: it allocates in a memory context of its own.
    let count = unsafe { pg_guard_ffi_boundary(|| shim::shim_count_processes()) };
    (1..=count).filter_map(describe).collect_or_fail()
}

fn describe(number: i32) -> Option<Session> {
    let mut session = ShimSession::default();
    // SAFETY: the snapshot has this many processes, and nothing has cleared it since.
    let is_client = unsafe { shim::shim_describe_session(number, &raw mut session) };
    let address = address(&session.address[..session.address_length]);
    is_client.then(|| Session {
        role: session.role,
        database: session.database.into(),
        address,
        transport: transport(address, session.uses_tls, session.uses_gss_encryption),
    })
}

/// A client on the Unix socket has no octets.
pub(super) fn address(octets: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(octets) {
        Ok(octets) => Some(octets.into()),
        Err(_) => <[u8; 16]>::try_from(octets).ok().map(IpAddr::from),
    }
}

pub(super) fn transport(address: Option<IpAddr>, uses_tls: bool, uses_gss: bool) -> Transport {
    if address.is_none() {
        Transport::Local
    } else if uses_tls {
        Transport::Tls
    } else if uses_gss {
        Transport::Gss
    } else {
        Transport::Plain
    }
}
