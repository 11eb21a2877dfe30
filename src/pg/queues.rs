//! A channel between a backend and one of its workers, as two message queues in dynamic shared memory.
//!
//! The messages can hold words and secrets. So the backend wipes the queues when it lets go of the segment,
//! which the server also has it do after an error, and when it exits.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, fence};

use pgrx::pg_sys::{self, Datum, dsm_segment, shm_mq, shm_mq_handle, shm_mq_result};
use scram_core::base::channel::{Channel, Closed, Message};
use scram_core::base::{ReserveOrFail, check_for_interrupts};

use crate::pg::runtime::memory;
use crate::pg::version;

const QUEUE_BYTES: usize = 1 << 16;
/// The room that a channel needs in its segment: the queues, and a line of the cache for one flag.
pub(super) const CHANNEL_BYTES: usize = 2 * QUEUE_BYTES + 64;

pub struct Queues {
    outgoing: *mut shm_mq_handle,
    incoming: *mut shm_mq_handle,
    /// The first of them may have been sent in part.
    unsent: RefCell<VecDeque<Message>>,
    place: *mut c_void,
}

/// This is set before the queues are wiped, so that a worker never takes their zeros for a message.
///
/// # Safety
/// The segment must outlive the result.
unsafe fn is_wiped<'a>(place: *mut c_void) -> &'a AtomicBool {
    // SAFETY: passed on from the caller.
    unsafe { AtomicBool::from_ptr(place.byte_add(2 * QUEUE_BYTES).cast()) }
}

/// The queue to the worker, and the one from it.
fn queues_at(place: *mut c_void) -> [*mut c_void; 2] {
    [place, place.wrapping_byte_add(QUEUE_BYTES)]
}

impl Queues {
    /// Makes the backend's end.
    ///
    /// # Safety
    /// `place` must have [`CHANNEL_BYTES`] in `segment`. That and the current context must outlive the result.
    pub(super) unsafe fn create(place: *mut c_void, segment: *mut dsm_segment) -> Self {
        // SAFETY: passed on from the caller.
        unsafe {
            is_wiped(place).store(false, SeqCst);
            pg_sys::on_dsm_detach(segment, Some(wipe), place.into());
            let [outgoing, incoming] =
                queues_at(place).map(|at| pg_sys::shm_mq_create(at, QUEUE_BYTES));
            Self::join(place, [outgoing, incoming], segment)
        }
    }

    /// Makes the worker's end.
    ///
    /// # Safety
    /// The backend must have created a channel at `place` in `segment`, which must outlive the result.
    pub(super) unsafe fn attach(place: *mut c_void, segment: *mut dsm_segment) -> Self {
        let [incoming, outgoing] = queues_at(place).map(<*mut c_void>::cast);
        // SAFETY: passed on from the caller.
        unsafe { Self::join(place, [outgoing, incoming], segment) }
    }

    unsafe fn join(
        place: *mut c_void,
        [outgoing, incoming]: [*mut shm_mq; 2],
        segment: *mut dsm_segment,
    ) -> Self {
        // SAFETY: both queues exist, and nobody else has these ends of them.
        unsafe {
            pg_sys::shm_mq_set_sender(outgoing, pg_sys::MyProc);
            pg_sys::shm_mq_set_receiver(incoming, pg_sys::MyProc);
            let [outgoing, incoming] =
                [outgoing, incoming].map(|queue| pg_sys::shm_mq_attach(queue, segment, null_mut()));
            Self { outgoing, incoming, unsent: RefCell::default(), place }
        }
    }

    /// Has the channel close if this worker ends before it has attached.
    ///
    /// # Safety
    /// `worker` must stay valid while the channel is used.
    pub(super) unsafe fn watch(&self, worker: *mut pg_sys::BackgroundWorkerHandle) {
        // SAFETY: passed on from the caller.
        unsafe { pg_sys::shm_mq_set_handle(self.incoming, worker) }
    }

    pub(super) fn close(self) {
        // SAFETY: the handles are used no more.
        unsafe {
            pg_sys::shm_mq_detach(self.outgoing);
            pg_sys::shm_mq_detach(self.incoming);
        }
    }

    fn is_wiped(&self) -> bool {
        fence(SeqCst);
        // SAFETY: the segment outlives this value.
        unsafe { is_wiped(self.place) }.load(SeqCst)
    }

    /// Sends what fits, and says whether that was all. What is for a process that has gone counts as sent.
    pub(super) fn flush(&self) -> bool {
        let mut unsent = self.unsent.borrow_mut();
        while let Some(message) = unsent.front().filter(|_| !self.is_wiped()) {
            // SAFETY: the handle is valid, and a message that was sent in part is passed again unchanged.
            if unsafe { version::send_without_waiting(self.outgoing, message) }
                == shm_mq_result::SHM_MQ_WOULD_BLOCK
            {
                return false;
            }
            unsent.pop_front();
        }
        true
    }
}

impl Channel for Queues {
    fn send(&self, message: Message) {
        self.unsent.borrow_mut().push_back(message);
        self.flush();
    }

    fn receive(&self) -> Result<Option<Message>, Closed> {
        self.flush();
        if self.is_wiped() {
            return Err(Closed);
        }
        let (mut length, mut start) = (0, null_mut());
        // SAFETY: the handle is valid. The server's bytes last until the next call, and are copied at once.
        unsafe {
            match pg_sys::shm_mq_receive(self.incoming, &raw mut length, &raw mut start, true) {
                shm_mq_result::SHM_MQ_SUCCESS => {
                    let mut message = Message::default();
                    let bytes = std::slice::from_raw_parts(start.cast::<u8>(), length);
                    message.reserve_or_fail(length).extend_from_slice(bytes);
                    if self.is_wiped() { Err(Closed) } else { Ok(Some(message)) }
                }
                shm_mq_result::SHM_MQ_WOULD_BLOCK => Ok(None),
                _ => {
                    // A parallel worker's own error says more.
                    check_for_interrupts();
                    Err(Closed)
                }
            }
        }
    }

    fn wait(&self) {
        wait_for_latch();
    }
}

/// Sleeps until this process is woken, or for 10 ms.
pub(super) fn wait_for_latch() {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: the latch is this process's own.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as c_int, 10, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    check_for_interrupts();
}

/// It spares the queues' headers, because a worker that is being ended may still use them.
unsafe extern "C-unwind" fn wipe(_: *mut dsm_segment, place: Datum) {
    // SAFETY: the segment is still mapped. The smallest queue is a header and one unit of alignment.
    unsafe {
        is_wiped(place.cast_mut_ptr()).store(true, SeqCst);
        fence(SeqCst);
        let header = pg_sys::shm_mq_minimum_size - pg_sys::MAXIMUM_ALIGNOF as usize;
        for queue in queues_at(place.cast_mut_ptr()) {
            memory::write_zeros(queue.byte_add(header).cast(), QUEUE_BYTES - header);
        }
    }
}
