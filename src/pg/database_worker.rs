//! Has a background worker read another database, and send one message back.
//!
//! The worker is the bootstrap superuser, but it runs no SQL, and so no code of that database. The backend may
//! itself hold a lock that the worker needs, and the server cannot see that deadlock. So the worker gives up
//! on any lock after a while.

use std::ffi::c_char;
use std::time::{Duration, Instant};

use pgrx::pg_sys::{self, Datum, GucContext, GucSource, Oid};
use scram_core::Result;
use scram_core::audit::SearchFailure;
use scram_core::base::channel::{Channel, Message, wait_for_message};

use crate::pg::queues::{CHANNEL_BYTES, Queues, wait_for_latch};
use crate::pg::runtime::memory;
use crate::pg::shim;
use crate::pg::worker::{self, DynamicWorker};

/// Its `backend_type`. Such a worker is no client of the database.
pub const NAME: &str = "pg_scram database search";

#[derive(Clone, Copy)]
pub struct Patience {
    pub for_slot: Duration,
    /// For each lock. DROP DATABASE, and CREATE DATABASE from a template, wait five seconds for others to leave.
    pub for_lock: Duration,
}

/// What the worker is told at its start.
#[derive(Clone, Copy)]
struct Orders {
    database: Oid,
    lock_milliseconds: u32,
}

/// Ends the worker if the backend leaves early, as at a cancel.
struct Running(DynamicWorker);

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // SAFETY: the handle is valid, also if its worker has ended.
            unsafe { pg_sys::TerminateBackgroundWorker(self.0.0) }
        }
    }
}

/// Runs `function` of this library in that database. It returns once the worker has gone.
pub fn ask(
    database: Oid,
    function: &str,
    patience: Patience,
) -> std::result::Result<Message, SearchFailure> {
    // SAFETY: the segment has room for the channel, and outlives it. After an error, the transaction's abort
    // detaches it. `bgw_extra` has room for the orders.
    unsafe {
        let segment =
            pg_sys::dsm_create(CHANNEL_BYTES, pg_sys::DSM_CREATE_NULL_IF_MAXSEGMENTS as i32);
        if segment.is_null() {
            return Err(SearchFailure::NoWorker);
        }
        let channel = Queues::create(pg_sys::dsm_segment_address(segment), segment);
        let mut worker = worker::describe(NAME, function);
        worker.bgw_main_arg = pg_sys::dsm_segment_handle(segment).into();
        let orders = Orders { database, lock_milliseconds: patience.for_lock.as_millis() as u32 };
        worker.bgw_extra.as_mut_ptr().cast::<Orders>().write_unaligned(orders);

        let answer =
            start(worker, patience.for_slot).ok_or(SearchFailure::NoWorker).and_then(|running| {
                channel.watch(running.0.0);
                let message = wait_for_message(&channel);
                pg_sys::WaitForBackgroundWorkerShutdown(running.0.0);
                message.map_err(|_closed| SearchFailure::WorkerFailed)
            });
        channel.close();
        pg_sys::dsm_detach(segment);
        answer
    }
}

fn start(worker: pg_sys::BackgroundWorker, patience: Duration) -> Option<Running> {
    let start = Instant::now();
    loop {
        match DynamicWorker::start_as(worker) {
            None if start.elapsed() < patience => wait_for_latch(),
            errand => return errand.map(Running),
        }
    }
}

/// The worker's side. It connects, runs `read` in a transaction, and sends the result.
///
/// # Safety
/// This process must be a worker of [`ask`], and `argument` the one that the server has given it.
pub unsafe fn answer(argument: Datum, read: fn() -> Result<Message>) -> Result<i32> {
    // SAFETY: the server's own sequence of calls. The segment stays attached until the worker exits.
    unsafe {
        shim::shim_worker_handle_signals();
        let segment = pg_sys::dsm_attach(argument.value() as u32);
        if segment.is_null() {
            return Ok(0);
        }
        let channel = Queues::attach(pg_sys::dsm_segment_address(segment), segment);
        let extra: *const c_char = (*pg_sys::MyBgworkerEntry).bgw_extra.as_ptr();
        let Orders { database, lock_milliseconds } = extra.cast::<Orders>().read_unaligned();
        // The database's own settings cannot override these.
        for (name, value) in [
            ("lock_timeout", &*lock_milliseconds.to_string()),
            ("client_encoding", "SQL_ASCII"),
            ("quote_all_identifiers", "off"),
        ] {
            let [name, value] = [name, value].map(|text| memory::c_string(text.as_bytes()));
            pg_sys::SetConfigOption(name, value, GucContext::PGC_SUSET, GucSource::PGC_S_OVERRIDE);
        }
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database, Oid::INVALID, 0);
        pg_sys::StartTransactionCommand();
        let message = read()?;
        pg_sys::CommitTransactionCommand();
        channel.send(message);
        while !channel.flush() {
            channel.wait();
        }
        Ok(0)
    }
}
