//! Describes the client that this backend is authenticating.
//!
//! The facts come from the server's `Port` and `HbaLine`, through `shim.c`.

use std::net::IpAddr;

use pgrx::pg_sys;
use scram_core::hba::{Method, Transport};

use crate::pg::runtime::memory::c_bytes;
use crate::pg::{sessions, shim};

/// A client that is being authenticated. The names are whatever it chose to send.
pub struct ConnectingClient<'a> {
    pub role: &'a [u8],
    /// `None` for physical replication.
    pub database: Option<&'a [u8]>,
    pub is_replication: bool,
    /// `None` on the Unix socket.
    pub address: Option<IpAddr>,
    pub transport: Transport,
    pub has_certificate: bool,
    /// The common name in its certificate.
    pub certificate_name: Option<&'a [u8]>,
    /// The method and the text of the matching pg_hba line. Without such a line, the method is
    /// `reject`.
    pub method: Method,
    pub line: &'a [u8],
    /// The file and the number of that line.
    pub line_place: (&'a [u8], i32),
    pub application_name: &'a [u8],
    /// The method has accepted it, whatever became of its certificate.
    pub is_identified: bool,
}

/// Returns `None` unless this backend has matched a client against pg_hba and is still
/// authenticating it.
pub fn with_client<T>(work: impl FnOnce(ConnectingClient) -> T) -> Option<T> {
    // SAFETY: the other functions are called only during authentication, and their strings last as
    // long.
    unsafe {
        if !shim::shim_is_authenticating() {
            return None;
        }
        let mut octets = [0; 16];
        let length = shim::shim_client_address(octets.as_mut_ptr());
        let address = sessions::address(&octets[..length]);
        let transport = sessions::transport(
            address,
            shim::shim_client_uses_tls(),
            shim::shim_client_uses_gss_encryption(),
        );
        let mut file = std::ptr::null();
        let number = shim::shim_client_hba_place(&raw mut file);
        Some(work(ConnectingClient {
            role: c_bytes(shim::shim_client_role())?,
            database: c_bytes(shim::shim_client_database()).filter(|name| !name.is_empty()),
            is_replication: pg_sys::am_walsender,
            address,
            transport,
            has_certificate: shim::shim_client_has_certificate(),
            certificate_name: c_bytes(shim::shim_client_certificate_name()),
            method: Method::named(c_bytes(shim::shim_client_method())?)?,
            line: c_bytes(shim::shim_client_hba_line()).unwrap_or_default(),
            line_place: (c_bytes(file).unwrap_or_default(), number),
            application_name: c_bytes(shim::shim_client_application_name()).unwrap_or_default(),
            is_identified: shim::shim_client_is_identified(),
        }))
    }
}
