//! Both ends of the talk between a search and a process that helps it.
//!
//! The search first sends the kernel, and then one batch whenever the helper asks. A helper asks as soon as it
//! begins a batch, so the next one is there in time. It ends when the search closes the channel.

use std::cell::Cell;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::base::channel::{Channel, Closed, decode, encode, wait_for_message};
use crate::scram::guess::batch::{Batch, Tried};
use crate::scram::guess::guesser::Guesser;
use crate::scram::password::SaslPrep;
use crate::scram::pbkdf2::kernel::Kernel;

#[derive(Serialize, Deserialize)]
enum FromHelper {
    WantsBatch,
    Results(Vec<Tried>),
}

/// A search's end.
pub struct Helper<'a> {
    pub(super) channel: &'a dyn Channel,
    wants_batch: Cell<bool>,
}

impl<'a> Helper<'a> {
    pub fn new(channel: &'a dyn Channel, kernel: Kernel) -> Self {
        channel.send(encode(&kernel));
        Self { channel, wants_batch: Cell::new(false) }
    }

    /// All the results that have arrived.
    pub(super) fn take_results(&self) -> Result<Vec<Tried>, Closed> {
        let mut all = Vec::new();
        while let Some(message) = self.channel.receive()? {
            match decode(&message) {
                FromHelper::WantsBatch => self.wants_batch.set(true),
                FromHelper::Results(results) => all.extend(results),
            }
        }
        Ok(all)
    }

    /// Sends the next batch, if the helper has asked for one.
    pub(super) fn supply<'b>(&self, next_batch: impl FnOnce() -> Option<Batch<'b>>) {
        if let Some(batch) = self.wants_batch.get().then(next_batch).flatten() {
            self.wants_batch.set(false);
            self.channel.send(encode(&batch));
        }
    }
}

/// The helper's end. It returns only once the channel is closed.
pub fn help_with_guesses(channel: &dyn Channel, saslprep: SaslPrep) -> Result<(), Closed> {
    let mut guesser = Guesser::new(decode(&wait_for_message(channel)?), saslprep);
    channel.send(encode(&FromHelper::WantsBatch));
    let mut next = None;
    loop {
        let batch = match next.take() {
            None if guesser.is_idle() => Some(wait_for_message(channel)?),
            batch => batch,
        };
        let mut report = |results: Vec<Tried>| {
            if !results.is_empty() {
                channel.send(encode(&FromHelper::Results(results)));
            }
            match channel.receive() {
                Ok(Some(message)) => next = Some(message),
                Ok(None) => {}
                Err(Closed) => return ControlFlow::Break(()),
            }
            ControlFlow::Continue(())
        };
        let flow = match batch {
            Some(batch) => {
                channel.send(encode(&FromHelper::WantsBatch));
                guesser.start(&decode(&batch), &mut report)
            }
            None => guesser.step(&mut report),
        };
        if flow.is_break() {
            return Err(Closed);
        }
    }
}
