//! The standby's side of one exchange, in a background worker of its own. The core's `messages.rs` has the steps.
//!
//! It is in no database, and holds no transaction open while it waits. So it never holds up replay.

use std::time::Duration;

use scram_core::Result;
use scram_core::base::Name;
use scram_core::record::{Export, Server, ServerId};
use scram_core::sharing::{Greeting, Offer, faults};

use crate::catalog::roles;
use crate::catalog::settings::sharing;
use crate::gather::{exchanged, export};
use crate::pg::upstream::UpstreamConnection;
use crate::pg::worker::Worker;
use crate::pg::{crypto, server};
use crate::state::{exchange, keys, questions};

/// Whoever owns the database could make a function of that name where the extension is missing.
const FIND_FUNCTION: &str = "SELECT 'found' FROM pg_proc, pg_depend, pg_extension
    WHERE pg_proc.oid = to_regprocedure('scram.exchange(bytea)') AND extname = 'pg_scram'
      AND (classid, objid, refobjid) = (pg_proc.tableoid, pg_proc.oid, pg_extension.oid)";
const FIND_VERSION: &str = "SELECT extversion FROM pg_extension WHERE extname = 'pg_scram'";

/// Returns the exit code.
pub fn run() -> Result<i32> {
    let outcome = exchange_records(&mut Worker::start());
    exchange::note_end(outcome.err().as_ref());
    Ok(0)
}

fn exchange_records(worker: &mut Worker) -> Result<()> {
    let interval_seconds = sharing::interval_seconds();
    let mut upstream = connect(&sharing::database(), interval_seconds)?;
    // That server has now turned masking on for this session, or else it has raised an error.
    let greeting = upstream.value("SELECT scram.exchange(NULL::bytea)", None)?;
    let greeting = Greeting::parse(&greeting.unwrap_or_default())?;
    if greeting.system_identifier != server::system_identifier() {
        return Err(faults::other_cluster());
    }
    let upstream_id = ServerId(greeting.server_id);
    exchange::note_upstream(upstream_id, greeting.address);
    greeting.key.as_ref().map_or(Ok(()), |key| keys::receive(key.as_bytes()))?;

    let is_wanted = |server: &Server| !greeting.known.has(server) && server.id != upstream_id;
    let (mut export, _) = worker.in_transaction(|_| export::gather(is_wanted))?;
    note_interval(&mut export, interval_seconds);
    let verifiers = questions::to_carry(export.made_by)?;
    let key = keys::cluster().ok().filter(|_| greeting.key.is_some());
    let offer = Offer { known: exchanged::known(), export, verifiers }
        .into_bytes(key.as_ref(), crypto::fill_random)?;
    let reply = upstream.value("SELECT scram.exchange($1::bytea)", Some(&offer))?;
    drop((upstream, offer));

    let mut export = Export::parse(&reply.unwrap_or_default(), server::now(), None)?;
    note_interval(&mut export, interval_seconds);
    exchanged::take_records(export.servers, &worker.in_transaction(|_| roles::by_oid())?)
}

fn connect(database: &Name, interval_seconds: u32) -> Result<UpstreamConnection> {
    let conninfo = sharing::primary_conninfo();
    if conninfo.trim_ascii().is_empty() {
        return Err(faults::no_conninfo());
    }
    let limit = Duration::from_secs(interval_seconds.clamp(10, 60).into());
    let mut upstream = UpstreamConnection::open(&conninfo, database, limit)?;
    upstream
        .value("SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', false)", None)?;
    if upstream.value(FIND_FUNCTION, None)?.is_none() {
        return Err(faults::lacks_function(
            database,
            upstream.value(FIND_VERSION, None)?.as_deref(),
        ));
    }
    Ok(upstream)
}

/// The record of the export's maker is renewed as often as this standby exchanges.
fn note_interval(export: &mut Export, seconds: u32) {
    for record in export.servers.iter_mut().filter(|record| record.server.id == export.made_by) {
        record.server.interval_seconds = seconds;
    }
}
