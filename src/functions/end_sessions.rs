//! `scram.end_sessions`.
//!
//! It locks nothing, so no session of the role can hold it up.

use scram_core::base::Name;
use scram_core::hba::Transport;
use scram_core::{Error, Result, SqlState};

use crate::catalog::account::Account;
use crate::catalog::twins;
use crate::changes::password_request::alterable_account;
use crate::changes::session_ends;
use crate::gather::arguments;
use crate::pg::sessions::open_sessions;
use crate::pg::sql::Text;
use crate::pg::{server, shared_memory};
use crate::state::role_changes;

pub fn end_sessions(role_name: Option<Text>) -> Result<i32> {
    let name = arguments::required_role_name(role_name)?;
    let role = administered(&name)?.role;
    if !shared_memory::exists() {
        return Err(Error::new(
            SqlState::ObjectNotInPrerequisiteState,
            "cannot end sessions, because pg_scram is not preloaded",
            "Use pg_terminate_backend() on each server. Or add pg_scram to shared_preload_libraries, and restart.",
        ));
    }
    if server::is_read_only() {
        return Err(Error::new(
            SqlState::ReadOnlySqlTransaction,
            "cannot end sessions in a read-only transaction",
            "Run this on the primary, in a read-write transaction. Each standby then ends its own.",
        ));
    }
    let twin = twins::twin_of(&role)?.map(|twin| twin.account.role.oid);
    let logins = Vec::from_iter([role.oid].into_iter().chain(twin));
    logins.iter().copied().for_each(session_ends::at_commit);
    let line = format!("sessions of role \"{name}\" ended by \"{}\"", server::current_user());
    role_changes::at_commit(None, Some(line));
    let open = open_sessions().into_iter().filter(|session| session.transport != Transport::Worker);
    Ok(open.filter(|session| logins.contains(&session.role)).count() as i32)
}

/// Whoever may lock a twin may end its sessions too.
fn administered(name: &Name) -> Result<Account> {
    let account = arguments::existing_account(name.as_bytes())?;
    match twins::role_of_twin(&account.role)? {
        Some(role) if role.oid.caller_may_alter(&role.role, true) => Ok(account),
        _ => alterable_account(name, true),
    }
}
