//! Asks the client that this backend has just authenticated for its password.
//!
//! The server's own way of reading would leave the password in buffers that we cannot reach. So the
//! reply is read straight from the connection, and a GSS packet is decrypted here.

use std::io::{self, Read};

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use scram_core::rehash::{NoAnswer, PATIENCE, read_reply};
use zeroize::Zeroizing;

use crate::pg::shim;

/// The server's own limit, `PQ_GSS_MAX_PACKET_SIZE`.
const MAX_GSS_PACKET_BYTES: usize = 16_384;

/// While this exists, `authentication_timeout` stands still. So our own work, however slow, cannot end
/// the login.
pub struct ClientConnection(());

impl ClientConnection {
    /// Returns `None` if no client is being authenticated, or if it has already sent its next
    /// message, which then cannot be a reply.
    pub fn take() -> Option<Self> {
        // SAFETY: the second function is called only during authentication.
        if unsafe { !shim::shim_is_authenticating() || shim::shim_client_has_unread_input() } {
            return None;
        }
        set_timeout(false);
        Some(Self(()))
    }

    /// A silence of [`PATIENCE`] or a shutdown ends the backend without a return from here.
    pub fn ask_for_password(&mut self) -> Result<Zeroizing<Vec<u8>>, NoAnswer> {
        let milliseconds = PATIENCE.as_millis() as i32;
        // SAFETY: a `ClientConnection` exists only during authentication.
        let uses_gss = unsafe {
            pg_guard_ffi_boundary(|| shim::shim_client_request_password(milliseconds));
            shim::shim_client_uses_gss_encryption()
        };
        let reply = if uses_gss { read_through_gss() } else { read_reply(&mut Socket) };
        set_timeout(false);
        reply
    }
}

impl Drop for ClientConnection {
    fn drop(&mut self) {
        set_timeout(true);
    }
}

fn set_timeout(is_running: bool) {
    // SAFETY: every backend has registered that timeout.
    unsafe { pg_guard_ffi_boundary(|| shim::shim_client_set_timeout(is_running)) }
}

/// The client's bytes, after TLS.
struct Socket;

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = buffer.as_mut_ptr();
        let length = buffer.len();
        // SAFETY: only a `ClientConnection` reads, and at most `length` bytes are written.
        unsafe {
            pg_guard_ffi_boundary(|| {
                usize::try_from(shim::shim_client_read(start, length))
                    .map_err(|_| io::Error::last_os_error())
            })
        }
    }
}

fn read_through_gss() -> Result<Zeroizing<Vec<u8>>, NoAnswer> {
    let mut stream = GssStream::default();
    let password = read_reply(&mut stream)?;
    // The server would never see what is left of the packet.
    if stream.consumed < stream.packet.len() {
        return Err(NoAnswer::Malformed("another message follows it too early"));
    }
    Ok(password)
}

/// The content of GSS packets, each of which comes after its length.
#[derive(Default)]
struct GssStream {
    packet: Zeroizing<Vec<u8>>,
    consumed: usize,
}

impl GssStream {
    fn next_packet() -> io::Result<Zeroizing<Vec<u8>>> {
        let mut length = [0; 4];
        Socket.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_GSS_PACKET_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut packet = Zeroizing::new(vec![0; length]);
        Socket.read_exact(&mut packet)?;
        // SAFETY: only a `ClientConnection` reads, and the packet has this length.
        let length = unsafe { shim::shim_client_decrypt(packet.as_mut_ptr(), length) };
        packet.truncate(usize::try_from(length).map_err(|_| io::ErrorKind::InvalidData)?);
        Ok(packet)
    }
}

impl Read for GssStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.consumed == self.packet.len() {
            *self = Self { packet: Self::next_packet()?, consumed: 0 };
        }
        let count = (&self.packet[self.consumed..]).read(buffer)?;
        self.consumed += count;
        Ok(count)
    }
}
