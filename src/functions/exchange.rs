//! `scram.exchange`, the upstream server's side of an exchange. The core's `messages.rs` has the steps.
//!
//! Anybody may execute it, so that a standby needs no grant. It writes no catalog, and so waits for no commit.

use std::net::IpAddr;

use scram_core::sharing::{Greeting, Offer, VERSION};
use scram_core::{Error, Result, SqlState};

use crate::catalog::roles;
use crate::gather::{exchanged, export};
use crate::pg::role::rights::caller_may_replicate;
use crate::pg::sql::{Bytea, Filled};
use crate::pg::{guc, server, sessions};
use crate::state::{exchange, keys, login_record};

pub fn exchange(offer: Option<Bytea>) -> Result<Filled<impl FnOnce(&mut [u8]) + use<>>> {
    if !caller_may_replicate() {
        return Err(Error::new(
            SqlState::InsufficientPrivilege,
            "permission denied to exchange login records",
            "Only a role with REPLICATION may do that. A standby does it by itself.",
        ));
    }
    login_record::require()?;
    let caller = Caller::find();
    let reply = match offer {
        None => greet(caller),
        Some(offer) => accept(&offer, caller)?,
    };
    Ok(Filled {
        length: reply.len(),
        fill: move |output: &mut [u8]| output.copy_from_slice(&reply),
    })
}

#[derive(Clone, Copy)]
struct Caller {
    address: Option<IpAddr>,
    /// A standby streams under the same role, from the same address. It gets all that this server knows anyway.
    is_streaming: bool,
}

impl Caller {
    fn find() -> Self {
        let open = sessions::open_sessions();
        let own = open.iter().find(|session| session.pid == sessions::own_pid());
        let role = server::authenticated_role().to_u32();
        let streams_for = |own: &sessions::Session| {
            open.iter()
                .any(|other| other.is_standby && (other.role, other.address) == (role, own.address))
        };
        Self {
            address: own.and_then(|own| own.address),
            is_streaming: own.is_some_and(streams_for),
        }
    }
}

fn greet(caller: Caller) -> Vec<u8> {
    // The offer comes next, and no line of the log may hold it.
    guc::set_for_session("pg_scram.redact", "on");
    let key = keys::cluster().ok().filter(|_| caller.is_streaming);
    let greeting = Greeting {
        version: VERSION,
        system_identifier: server::system_identifier(),
        server_id: login_record::tracking().server.0,
        address: caller.address,
        known: exchanged::known(),
        key: key.map(|key| key.to_file().to_string()),
    };
    greeting.to_bytes()
}

fn accept(offer: &[u8], caller: Caller) -> Result<Vec<u8>> {
    let key = keys::cluster().ok().filter(|_| caller.is_streaming);
    let Offer { known, export, verifiers } = Offer::parse(offer, server::now(), key.as_ref())?;
    let sender = export.made_by;
    let was_known = !exchange::is_on() || exchanged::known().has_any_of(sender);
    exchanged::take_records(export.servers, &roles::by_oid()?)?;
    verifiers.iter().try_for_each(exchanged::take_verifier)?;
    exchange::note_from_below(was_known);
    let (reply, _) = export::gather(|server| server.id != sender && !known.has(server))?;
    Ok(reply.into_json().into_bytes())
}
