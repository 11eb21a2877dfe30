//! Lists the open sessions of clients and workers, with the standbys among them, and ends a session.
//!
//! The facts are those of `pg_stat_activity`, but they do not depend on the caller's privileges.

use std::cell::Cell;
use std::ffi::c_int;
use std::net::IpAddr;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Oid};
use scram_core::base::CollectOrFail;
use scram_core::hba::Transport;
use scram_core::record::FixedName;

use crate::pg::database_worker;
use crate::pg::runtime::catching::contained;
use crate::pg::runtime::memory;
use crate::pg::shim::{self, ShimSession};

pub struct Session {
    pub pid: i32,
    /// The role that logged in.
    pub role: u32,
    /// It is invalid for physical replication.
    pub database: Oid,
    pub address: Option<IpAddr>,
    pub transport: Transport,
    pub is_replication: bool,
    /// It is a physical walsender whose client reports a replay position.
    pub is_standby: bool,
    pub started: i64,
    /// For a worker, its type.
    pub application_name: FixedName,
}

/// The most clients and walsenders that can be connected at once.
pub fn most_clients() -> usize {
    // SAFETY: plain globals.
    unsafe { (pg_sys::MaxConnections + pg_sys::max_wal_senders) as usize }
}

pub fn own_pid() -> i32 {
    // SAFETY: a plain global.
    unsafe { pg_sys::MyProcPid }
}

/// When this backend's client connected.
pub fn own_start() -> i64 {
    // SAFETY: a plain global.
    unsafe { pg_sys::MyStartTimestamp }
}

/// Runs `work` when this backend exits, while it can still take locks in shared memory. It is for one caller.
pub fn at_exit(work: fn()) {
    thread_local! {
        static WORK: Cell<Option<fn()>> = const { Cell::new(None) };
    }
    extern "C-unwind" fn on_exit(_: c_int, _: pg_sys::Datum) {
        contained("note the end of a session", || {
            WORK.get().inspect(|work| work());
            Ok(())
        });
    }
    WORK.set(Some(work));
    // SAFETY: the callback does not unwind.
    unsafe { pg_sys::on_shmem_exit(Some(on_exit), pg_sys::Datum::null()) };
}

/// Signals a backend and its children, as `pg_terminate_backend` does. The caller must know that it is alive.
pub fn terminate(pid: i32) {
    assert!(pid > 1);
    // SAFETY: it only sends a signal.
    unsafe { libc::kill(-pid, libc::SIGTERM) };
}

/// A number that changes when a standby begins or ceases to stream from this server.
pub fn standbys_checksum() -> i64 {
    // SAFETY: it reads shared memory under the locks that guard it, and raises no error.
    unsafe { shim::shim_sum_standbys() }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Walreceiver {
    pub pid: i32,
    /// That of the server which it streams from.
    pub port: u16,
}

/// It is `None` unless this is a standby that is connected to its upstream server.
pub fn walreceiver() -> Option<Walreceiver> {
    let mut port = 0;
    // SAFETY: as above.
    let pid = unsafe { shim::shim_walreceiver(&raw mut port) };
    (pid != 0).then_some(Walreceiver { pid, port: port as u16 })
}

pub fn open_sessions() -> Vec<Session> {
    // SAFETY: it allocates in a memory context of its own.
    let count = unsafe { pg_guard_ffi_boundary(|| shim::shim_count_processes()) };
    (1..=count).filter_map(describe).collect_or_fail()
}

fn describe(number: i32) -> Option<Session> {
    // SAFETY: zeros are valid for each field.
    let mut session: ShimSession = unsafe { std::mem::zeroed() };
    let target = &raw mut session;
    // SAFETY: the snapshot has this many processes, and nothing has cleared it since.
    if !unsafe { pg_guard_ffi_boundary(|| shim::shim_describe_session(number, target)) } {
        return None;
    }
    // SAFETY: the name is terminated.
    let application_name = unsafe { memory::c_bytes(session.application_name.as_ptr()) };
    if session.is_worker && application_name == Some(database_worker::NAME.as_bytes()) {
        return None;
    }
    let address = address(&session.address[..session.address_length]);
    Some(Session {
        pid: session.pid,
        role: session.role,
        database: session.database.into(),
        address,
        transport: if session.is_worker {
            Transport::Worker
        } else {
            transport(address, session.uses_tls, session.uses_gss_encryption)
        },
        is_replication: session.is_replication,
        is_standby: session.is_standby,
        started: session.started,
        application_name: FixedName::new(application_name.unwrap_or_default()),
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
