//! An ordinary connection from a standby to the server that it streams from.
//!
//! It uses the libpq that the server's own libpqwalreceiver is linked with. That library's interface sends a query
//! only as text, cannot be interrupted while it sends, and before 17 needs a walsender. So libpq is called directly.

use std::ffi::{CString, c_char, c_int, c_long, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use pgrx::pg_sys;
use scram_core::Result;
use scram_core::base::{CollectOrFail, Name, check_for_interrupts};
use scram_core::sharing::faults::{self, FailedConnection};
use scram_core::sharing::{APPLICATION_NAME, MAX_MESSAGE_BYTES, own_address};

use crate::pg::runtime::memory::c_bytes;
use crate::pg::sessions;

type Handle = *mut c_void;
type Texts = *const *const c_char;
type Numbers = *const c_int;

macro_rules! libpq {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Libpq { $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)* }

        impl Libpq {
            fn load() -> Self {
                Self { $(
                    // SAFETY: this is the function's type in libpq-fe.h. The server raises an error if it is missing.
                    $name: unsafe {
                        let name = concat!(stringify!($name), "\0").as_ptr().cast();
                        let address = pg_sys::load_external_function(c"libpqwalreceiver".as_ptr(), name, true, null_mut());
                        std::mem::transmute::<Handle, unsafe extern "C" fn($($argument),*) $(-> $result)?>(address)
                    },
                )* }
            }
        }
    };
}

libpq! {
    PQconnectStartParams(Texts, Texts, c_int) -> Handle;
    PQconnectPoll(Handle) -> c_int;
    PQconninfoParse(*const c_char, *mut *mut c_char) -> Handle;
    PQconninfoFree(Handle);
    PQconnectionNeedsPassword(Handle) -> c_int;
    PQstatus(Handle) -> c_int;
    PQsocket(Handle) -> c_int;
    PQhost(Handle) -> *const c_char;
    PQport(Handle) -> *const c_char;
    PQuser(Handle) -> *const c_char;
    PQerrorMessage(Handle) -> *const c_char;
    PQsetErrorVerbosity(Handle, c_int) -> c_int;
    PQsetNoticeProcessor(Handle, extern "C" fn(Handle, *const c_char), Handle) -> Handle;
    PQsetnonblocking(Handle, c_int) -> c_int;
    PQsendQueryParams(Handle, *const c_char, c_int, *const c_uint, Texts, Numbers, Numbers, c_int) -> c_int;
    PQflush(Handle) -> c_int;
    PQconsumeInput(Handle) -> c_int;
    PQisBusy(Handle) -> c_int;
    PQgetResult(Handle) -> Handle;
    PQresultErrorField(Handle, c_int) -> *const c_char;
    PQgetisnull(Handle, c_int, c_int) -> c_int;
    PQgetlength(Handle, c_int, c_int) -> c_int;
    PQgetvalue(Handle, c_int, c_int) -> *const u8;
    PQclear(Handle);
    PQfinish(Handle);
}

// The values of libpq's enums.
const CONNECTION_BAD: c_int = 1;
const POLLING_FAILED: c_int = 0;
const POLLING_READING: c_int = 1;
const POLLING_WRITING: c_int = 2;
const POLLING_OK: c_int = 3;
const VERBOSE_ERRORS: c_int = 2;
const BINARY: c_int = 1;

/// Every wait ends at one deadline, and at a request to shut down.
pub struct UpstreamConnection {
    libpq: Libpq,
    handle: Handle,
    start: Instant,
    limit: Duration,
}

impl UpstreamConnection {
    pub fn open(conninfo: &[u8], database: &Name, limit: Duration) -> Result<Self> {
        extern "C" fn ignore_notice(_: Handle, _: *const c_char) {}
        // libpq expands the first `dbname` as a connection string, and the others then replace its values.
        let keywords = [c"dbname", c"dbname", c"application_name", c"replication"];
        let values = [conninfo, database.as_bytes(), APPLICATION_NAME.as_bytes(), b"0"];
        let values = values.map(|value| CString::new(value).unwrap_or_default());
        let keywords: Vec<_> =
            keywords.iter().map(|keyword| keyword.as_ptr()).chain([null()]).collect();
        let pointers: Vec<_> = values.iter().map(|value| value.as_ptr()).chain([null()]).collect();
        let libpq = Libpq::load();
        // SAFETY: both lists end in null. libpq takes a null handle as a connection that has failed.
        unsafe {
            // Its message about a bad string can quote the password.
            let parsed = (libpq.PQconninfoParse)(values[0].as_ptr(), null_mut());
            if parsed.is_null() {
                return Err(faults::bad_conninfo());
            }
            (libpq.PQconninfoFree)(parsed);
            let handle = (libpq.PQconnectStartParams)(keywords.as_ptr(), pointers.as_ptr(), 1);
            let connection = Self { libpq, handle, start: Instant::now(), limit };
            let libpq = &connection.libpq;
            (libpq.PQsetErrorVerbosity)(handle, VERBOSE_ERRORS);
            (libpq.PQsetNoticeProcessor)(handle, ignore_notice, null_mut());
            let mut state = if (libpq.PQstatus)(handle) == CONNECTION_BAD {
                POLLING_FAILED
            } else {
                POLLING_WRITING
            };
            while state != POLLING_OK {
                match state {
                    POLLING_FAILED => {
                        return Err(faults::cannot_connect(&connection.failure(database)));
                    }
                    POLLING_READING => connection.wait(pg_sys::WL_SOCKET_READABLE)?,
                    _ => connection.wait(pg_sys::WL_SOCKET_WRITEABLE)?,
                }
                state = (libpq.PQconnectPoll)(handle);
            }
            (libpq.PQsetnonblocking)(handle, 1);
            Ok(connection)
        }
    }

    fn failure(&self, database: &Name) -> FailedConnection {
        // SAFETY: each of these gives null or a terminated text, which is copied at once.
        let read = |field: unsafe extern "C" fn(Handle) -> *const c_char| unsafe {
            c_bytes(field(self.handle)).unwrap_or_default().to_vec()
        };
        let name = |field| Name::printable_if_ascii(&read(field));
        FailedConnection {
            message: read(self.libpq.PQerrorMessage),
            // SAFETY: it takes any handle.
            lacks_password: unsafe { (self.libpq.PQconnectionNeedsPassword)(self.handle) } != 0,
            host: name(self.libpq.PQhost).to_string(),
            port: name(self.libpq.PQport).to_string(),
            database: database.clone(),
            user: name(self.libpq.PQuser),
            own_address: sessions::walreceiver()
                .and_then(|walreceiver| own_address(walreceiver.pid)),
        }
    }

    /// Returns once the socket is ready for one of these events.
    fn wait(&self, events: u32) -> Result<()> {
        let all = events | pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
        loop {
            check_for_interrupts();
            let left = self.limit.checked_sub(self.start.elapsed());
            let left = left.ok_or_else(|| faults::timed_out(self.limit.as_secs()))?;
            // SAFETY: the latch is this process's own, and the connection has a socket.
            unsafe {
                let (socket, milliseconds) =
                    ((self.libpq.PQsocket)(self.handle), left.as_millis() as c_long);
                let ready = pg_sys::WaitLatchOrSocket(
                    pg_sys::MyLatch,
                    all as c_int,
                    socket,
                    milliseconds,
                    pg_sys::PG_WAIT_EXTENSION,
                );
                pg_sys::ResetLatch(pg_sys::MyLatch);
                if ready as u32 & events != 0 {
                    return Ok(());
                }
            }
        }
    }

    /// The first value that a query gives, unless that is NULL or there is none. Its argument and that value
    /// travel as they are.
    pub fn value(&mut self, query: &str, argument: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let (libpq, handle) = (&self.libpq, self.handle);
        let query = CString::new(query).unwrap_or_default();
        let bytes = argument.unwrap_or_default();
        let (count, start, length) =
            (argument.is_some().into(), bytes.as_ptr().cast(), bytes.len() as c_int);
        // SAFETY: libpq copies the argument. Each result is cleared once.
        unsafe {
            self.check((libpq.PQsendQueryParams)(
                handle,
                query.as_ptr(),
                count,
                null(),
                &start,
                &length,
                &BINARY,
                BINARY,
            ))?;
            self.finish_traffic()?;
            let result = (libpq.PQgetResult)(handle);
            let value = self.read(result);
            (libpq.PQclear)(result);
            let value = value?;
            // libpq takes no further query until it has said that there is no further result.
            self.finish_traffic()?;
            (libpq.PQclear)((libpq.PQgetResult)(handle));
            Ok(value)
        }
    }

    /// Sends what is left to send, and receives until a result is whole.
    fn finish_traffic(&self) -> Result<()> {
        let (libpq, handle) = (&self.libpq, self.handle);
        // SAFETY: these take any handle.
        unsafe {
            loop {
                let flushed = (libpq.PQflush)(handle);
                self.check((flushed >= 0).into())?;
                if flushed == 0 && (libpq.PQisBusy)(handle) == 0 {
                    return Ok(());
                }
                self.wait(
                    pg_sys::WL_SOCKET_READABLE
                        | if flushed == 0 { 0 } else { pg_sys::WL_SOCKET_WRITEABLE },
                )?;
                self.check((libpq.PQconsumeInput)(handle))?;
            }
        }
    }

    fn check(&self, has_succeeded: c_int) -> Result<()> {
        if has_succeeded != 0 {
            return Ok(());
        }
        // SAFETY: the message is terminated, and is copied at once.
        Err(faults::lost(
            unsafe { c_bytes((self.libpq.PQerrorMessage)(self.handle)) }.unwrap_or_default(),
        ))
    }

    /// # Safety
    /// `result` must be null, or one of libpq's that has not been cleared.
    unsafe fn read(&self, result: Handle) -> Result<Option<Vec<u8>>> {
        let libpq = &self.libpq;
        // SAFETY: passed on from the caller. libpq calls a value NULL that is not there.
        unsafe {
            let field = |letter: u8| c_bytes((libpq.PQresultErrorField)(result, letter.into()));
            if let Some(message) = field(b'M') {
                return Err(faults::refused(message, field(b'H').unwrap_or_default()));
            }
            self.check(((libpq.PQstatus)(self.handle) != CONNECTION_BAD).into())?;
            if (libpq.PQgetisnull)(result, 0, 0) != 0 {
                return Ok(None);
            }
            let length = ((libpq.PQgetlength)(result, 0, 0) as usize).min(MAX_MESSAGE_BYTES);
            Ok(Some(
                std::slice::from_raw_parts((libpq.PQgetvalue)(result, 0, 0), length)
                    .iter()
                    .copied()
                    .collect_or_fail(),
            ))
        }
    }
}

impl Drop for UpstreamConnection {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { (self.libpq.PQfinish)(self.handle) }
    }
}
