//! Lets the server's parser of pg_hba read a text in place of the real file.
//!
//! `pg_hba_file_rules` opens whatever `HbaFileName` names. For a moment that is a file which exists only
//! in this backend's memory. Logins are not affected, because each uses the rules that the postmaster
//! has loaded.

use std::ffi::{CString, c_char};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use pgrx::pg_sys;
use scram_core::{Error, Result, SqlState};

/// Puts the real name back, after an error too.
struct RealName(*mut c_char);

impl Drop for RealName {
    fn drop(&mut self) {
        // SAFETY: a plain global.
        unsafe { pg_sys::HbaFileName = self.0 }
    }
}

pub fn as_pg_hba<T>(text: &[u8], read: impl FnOnce() -> Result<T>) -> Result<T> {
    let file = in_memory(text).map_err(|error| {
        let message = format!("cannot hold the candidate in memory: {}", error.kind());
        Error::new(
            SqlState::SystemError,
            message,
            "The server may lack memory or file descriptors.",
        )
    })?;
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).expect("it has no NUL");
    // SAFETY: the server only reads the name, and gets its own back before this one is freed.
    let _real =
        RealName(unsafe { (&raw mut pg_sys::HbaFileName).replace(path.as_ptr().cast_mut()) });
    read()
}

fn in_memory(text: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a static C string.
    let descriptor = unsafe { libc::memfd_create(c"pg_hba".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(text)?;
    Ok(file)
}
