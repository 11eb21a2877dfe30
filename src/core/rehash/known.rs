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
use crate::rehash::who::{WATCH, holds_its_role};

/// This is equal for the clients of all servers that are one program.
pub(super) type Program = (ClientId, Option<FixedName>);

pub(super) fn program(label: &ClientLabel) -> Program {
    (label.id, label.server.filter(|_| label.id.transport() == Transport::Local))
}

/// Each program is either current or superseded, and is listed once.
#[derive(Default)]
pub(crate) struct KnownClients {
    pub current: Vec<ClientLabel>,
    /// Nothing waits for these.
    pub superseded: Vec<ClientLabel>,
    /// Those that hold the role, because they look like health checks. They are in one of the other lists too.
    pub health_checks: Vec<ClientLabel>,
    /// A client is not asked yet, because it has been known for too short a time.
    pub has_new_client: bool,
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

    /// For a role that the setting does not name itself.
    pub(super) fn look_for_health_checks(&mut self, clients: &Clients, role: u32) {
        let now = clients.records.own.server.as_of;
        for client in clients.of_role(role).filter(|client| client.logins > 0) {
            check_for_interrupts();
            self.has_new_client |= now.saturating_sub(client.first_login) < WATCH;
            if holds_its_role(client.entry, now) {
                self.health_checks.push_or_fail(client.label(clients.records));
            }
        }
    }
}
