//! Replaces this backend's text in `pg_stat_activity`, and leaves its state, its times and its query id.

use pgrx::pg_sys;

use crate::pg::runtime::memory;
use crate::pg::shim;

/// The text that others see, which is cut at `track_activity_query_size`. It holds until the next change.
pub(super) fn text<'a>() -> &'a [u8] {
    // SAFETY: only this backend writes its entry, whose text is terminated.
    unsafe { pg_sys::MyBEEntry.as_ref().and_then(|entry| memory::c_bytes(entry.st_activity_raw)) }
        .unwrap_or_default()
}

/// Nothing is shown while `track_activities` is off.
pub(super) fn replace(masked: &[u8]) {
    if !text().is_empty() {
        // SAFETY: there is an entry. The function reads this many bytes, and raises no error.
        unsafe { shim::shim_replace_activity(masked.as_ptr().cast(), masked.len()) }
    }
}
