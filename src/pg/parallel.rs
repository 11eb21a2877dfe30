//! Runs a function of this library in the server's parallel workers, with a channel to each.
//!
//! These are the workers that CREATE INDEX uses. So the server keeps to its limits on them, passes their errors on
//! to the backend, and ends them when the backend's transaction aborts.

use std::ffi::CStr;

use pgrx::pg_sys;
use scram_core::Result;

use crate::pg::queues::{CHANNEL_BYTES, Queues};
use crate::pg::server;

/// The key of the channels in the segment's table of contents.
const CHANNELS: u64 = 1;

/// Runs `work` beside at most `wanted` workers, which may be none at all. They must end when their channels
/// close. After an error, they run until the transaction is aborted.
pub fn with_workers<T>(
    function: &CStr,
    wanted: usize,
    work: impl FnOnce(&[Queues]) -> Result<T>,
) -> Result<T> {
    // SAFETY: the server's own sequence of calls. The segment has room for the channels, which are closed
    // before it is detached.
    unsafe {
        let wanted = wanted.min(pg_sys::max_parallel_maintenance_workers as usize);
        if wanted == 0 || server::is_parallel_worker() || !pg_sys::ActiveSnapshotSet() {
            return work(&[]);
        }
        pg_sys::EnterParallelMode();
        let context =
            pg_sys::CreateParallelContext(c"pg_scram".as_ptr(), function.as_ptr(), wanted as i32);
        (*context).estimator.space_for_chunks += wanted * CHANNEL_BYTES;
        (*context).estimator.number_of_keys += 1;
        pg_sys::InitializeParallelDSM(context);
        let place = pg_sys::shm_toc_allocate((*context).toc, wanted * CHANNEL_BYTES);
        pg_sys::shm_toc_insert((*context).toc, CHANNELS, place);
        // The server has lowered this number to 0 if it could not have a segment.
        let mut channels: Vec<Queues> = (0..(*context).nworkers as usize)
            .map(|number| Queues::create(place.byte_add(number * CHANNEL_BYTES), (*context).seg))
            .collect();
        pg_sys::LaunchParallelWorkers(context);
        channels.truncate((*context).nworkers_launched as usize);
        for (number, channel) in channels.iter().enumerate() {
            channel.watch((*(*context).worker.add(number)).bgwhandle);
        }

        let result = work(&channels)?;

        channels.into_iter().for_each(Queues::close);
        pg_sys::WaitForParallelWorkersToFinish(context);
        pg_sys::DestroyParallelContext(context);
        pg_sys::ExitParallelMode();
        Ok(result)
    }
}

/// A worker's end of its channel.
///
/// # Safety
/// The arguments must be what the server has given to a worker of [`with_workers`].
pub unsafe fn channel_of_worker(
    segment: *mut pg_sys::dsm_segment,
    contents: *mut pg_sys::shm_toc,
) -> Queues {
    // SAFETY: passed on from the caller. The text is static.
    unsafe {
        let activity = c"/* pg_scram: guessing passwords */";
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, activity.as_ptr());
        let place = pg_sys::shm_toc_lookup(contents, CHANNELS, false);
        Queues::attach(
            place.byte_add(pg_sys::ParallelWorkerNumber as usize * CHANNEL_BYTES),
            segment,
        )
    }
}
