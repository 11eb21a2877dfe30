//! Picks the known clients of a role: those that must have answered before it is ready.
//!
//! They are its current clients whose latest login was by md5 or SCRAM. A rehash does not affect the others, nor a
//! standby's exchange, which uses the same library as its streaming.
//!
//! A client that uses several servers has to answer on only one. But the Unix sockets of two servers are on
//! different machines, so their clients are different programs.

use std::collections::HashSet;

use crate::base::{ReserveOrFail, check_for_interrupts};
use crate::clients::{ClientLabel, Clients};
use crate::hba::{Method, Transport};
use crate::record::{ClientId, Credential, FixedName};

/// This is equal for the clients of all servers that are one program.
pub(super) type Program = (ClientId, Option<FixedName>);

pub(super) fn program(label: &ClientLabel) -> Program {
    (label.id, label.server.filter(|_| label.id.transport() == Transport::Local))
}

/// Each program is in one of the lists, once.
#[derive(Default)]
pub(crate) struct KnownClients {
    pub current: Vec<ClientLabel>,
    /// Nothing waits for these.
    pub superseded: Vec<ClientLabel>,
}

impl KnownClients {
    pub(crate) fn of_role(clients: &Clients, role: u32) -> Self {
        // Under the method `password`, the server takes any secret and the client notices nothing.
        let affected = (clients.of_role(role))
            .filter(|client| client.uses_password() && client.entry.method() != Method::Password)
            .filter(|client| !client.entry.credential.has(Credential::ONLY_EXCHANGES));
        let mut known = Self::default();
        let mut programs = HashSet::new();
        for (list, is_current) in [(&mut known.current, true), (&mut known.superseded, false)] {
            for client in affected.clone().filter(|client| client.is_current() == is_current) {
                check_for_interrupts();
                let label = client.label(clients.records);
                if programs.reserve_or_fail(1).insert(program(&label)) {
                    list.push_or_fail(label);
                }
            }
        }
        known
    }
}
