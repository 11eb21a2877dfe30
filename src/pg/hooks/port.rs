//! The client of this backend. The bindings leave `Port` and `HbaLine` opaque, so their leading
//! fields are declared here: those that come before any that depends on how the server was built.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::net::IpAddr;

use pgrx::pg_sys;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use scram_core::hba::listeners::Transport;
use scram_core::hba::method::Method;

use crate::pg::runtime::memory;

#[repr(C, align(8))]
struct SocketStorage([u8; 128]);

#[repr(C)]
struct Port {
    socket: c_int,
    is_nonblocking: bool,
    protocol: u32,
    local: SocketAddress,
    remote: SocketAddress,
    remote_host: *const c_char,
    remote_hostname: *const c_char,
    remote_hostname_resolution: [c_int; 2],
    remote_port: *const c_char,
    #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
    can_accept_connections: c_int,
    #[cfg(feature = "pg18")]
    local_host: [c_char; 64],
    database_name: *const c_char,
    user_name: *const c_char,
    command_line_options: *const c_char,
    setting_options: *const c_void,
    application_name: *const c_char,
    hba: *const HbaLine,
}

#[repr(C)]
struct SocketAddress {
    storage: SocketStorage,
    length: u32,
}

#[repr(C)]
struct HbaLine {
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    source_file: *const c_char,
    line_number: c_int,
    raw_line: *const c_char,
    connection_type: c_int,
    databases: *const c_void,
    roles: *const c_void,
    address: SocketStorage,
    address_length: c_int,
    mask: SocketStorage,
    mask_length: c_int,
    comparison: c_int,
    hostname: *const c_char,
    method: c_int,
}

/// Functions that only a server with TLS or GSS has.
#[derive(Clone, Copy, Default)]
struct Optional {
    tls_version: Option<unsafe extern "C-unwind" fn(*const Port) -> *const c_char>,
    tls_subject: Option<unsafe extern "C-unwind" fn(*const Port, *mut c_char, usize)>,
    gss_encrypts: Option<unsafe extern "C-unwind" fn(*const Port) -> bool>,
}

thread_local! {
    static OPTIONAL: Cell<Optional> = Cell::default();
}

/// Done once in the postmaster, so that no login has to.
pub fn look_up_functions() {
    /// # Safety
    /// `F` must be the type of that function.
    unsafe fn find<F>(name: &CStr) -> Option<F> {
        // SAFETY: passed on from the caller.
        unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
    }
    // SAFETY: the types are those of `libpq-be.h`.
    OPTIONAL.set(unsafe {
        Optional {
            tls_version: find(c"be_tls_get_version"),
            tls_subject: find(c"be_tls_get_peer_subject_name"),
            gss_encrypts: find(c"be_gssapi_get_enc"),
        }
    });
}

/// A client that is being authenticated. Nothing in it can be trusted yet.
pub struct Client<'a> {
    pub role: &'a [u8],
    /// `None` for physical replication.
    pub database: Option<&'a [u8]>,
    pub is_replication: bool,
    pub address: Option<IpAddr>,
    pub transport: Transport,
    /// As `/O=Acme/CN=app`; empty without a certificate.
    pub certificate_subject: Vec<u8>,
    /// Of the pg_hba line that matched.
    pub method: Method,
    pub line: &'a [u8],
}

/// `None` unless this backend has matched a client against pg_hba and is still authenticating it.
pub fn with_client<T>(work: impl FnOnce(Client) -> T) -> Option<T> {
    // SAFETY: the layouts are the server's, and what they point to lasts through authentication.
    unsafe {
        let port =
            pg_sys::MyProcPort.cast::<Port>().as_ref().filter(|_| pg_sys::ClientAuthInProgress)?;
        let line = port.hba.as_ref()?;
        let storage = (&raw const port.remote.storage).cast::<libc::sockaddr>();
        let address = match c_int::from((*storage).sa_family) {
            libc::AF_INET => {
                Some((*storage.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                Some((*storage.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into())
            }
            _ => None,
        };
        let optional = OPTIONAL.get();
        let transport = match address {
            None => Transport::Local,
            Some(_) if optional.tls_version.is_some_and(|version| !version(port).is_null()) => {
                Transport::Tls
            }
            Some(_) if optional.gss_encrypts.is_some_and(|encrypts| encrypts(port)) => {
                Transport::Gss
            }
            Some(_) => Transport::Plain,
        };
        let mut subject = [0; 1024];
        if let Some(tls_subject) = optional.tls_subject.filter(|_| transport == Transport::Tls) {
            pg_guard_ffi_boundary(|| tls_subject(port, subject.as_mut_ptr(), 1024));
        }
        Some(work(Client {
            role: memory::c_bytes(port.user_name)?,
            database: memory::c_bytes(port.database_name).filter(|name| !name.is_empty()),
            is_replication: pg_sys::am_walsender,
            address,
            transport,
            certificate_subject: memory::c_bytes(subject.as_ptr())?.to_vec(),
            // The first two are `reject`, and no line at all.
            method: *Method::ALL.get(usize::try_from(line.method).ok()?.saturating_sub(1))?,
            line: memory::c_bytes(line.raw_line).unwrap_or_default(),
        }))
    }
}
