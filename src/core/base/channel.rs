//! Messages between two of the server's processes.
//!
//! Both run the same library, so a message is a value in postcard's wire format, and has no version.

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::base::memory::ReserveOrFail;

pub type Message = Zeroizing<Vec<u8>>;

/// The other process has gone, and all that it has sent has been received.
#[derive(Debug)]
pub struct Closed;

/// One end of a queue in each direction.
pub trait Channel {
    /// It never waits. What does not fit the queue yet is sent on by later calls of this or of `receive`.
    fn send(&self, message: Message);

    /// The next message, if it has arrived whole.
    fn receive(&self) -> Result<Option<Message>, Closed>;

    /// Sleeps until any channel of this process may have moved, or for a few milliseconds. It can be cancelled.
    fn wait(&self);
}

pub fn wait_for_message(channel: &dyn Channel) -> Result<Message, Closed> {
    loop {
        match channel.receive()? {
            Some(message) => return Ok(message),
            None => channel.wait(),
        }
    }
}

pub fn encode(value: &impl Serialize) -> Message {
    const FITS: &str = "our messages have no part that postcard lacks";
    let size = postcard::experimental::serialized_size(value).expect(FITS);
    let mut message = Message::default();
    message.reserve_or_fail(size).resize(size, 0);
    postcard::to_slice(value, &mut message).expect(FITS);
    message
}

pub fn decode<'a, T: Deserialize<'a>>(message: &'a [u8]) -> T {
    postcard::from_bytes(message).expect("the same library has written the message")
}
