//! Keeps track of what this transaction has done to roles.
//!
//! Each change waits in a list. The log and the login record hear of it when the transaction
//! commits, and a rollback to a savepoint removes the later entries.

use std::cell::RefCell;
use std::collections::HashMap;

use scram_core::base::ReserveOrFail;
use scram_core::cluster::Role;
use scram_core::record::{Change, FixedName};

use crate::pg::hooks::transaction::{self, TransactionEnd};
use crate::pg::hooks::until_commit::UntilCommit;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::state::{login_record, questions};

struct Pending {
    change: Option<Change>,
    line: Option<String>,
}

thread_local! {
    static PENDING: RefCell<UntilCommit<Pending>> = const { RefCell::new(UntilCommit::new()) };
}

pub fn at_commit(change: Option<Change>, line: Option<String>) {
    transaction::listen(on_transaction_end);
    PENDING.with_borrow_mut(|all| all.push(Pending { change, line }));
}

/// What this transaction has done to the secret of each role, by OID and in order.
pub fn pending_secrets() -> HashMap<u32, Vec<Change>> {
    let mut by_role: HashMap<u32, Vec<Change>> = HashMap::new();
    PENDING.with_borrow(|all| {
        for change in all.iter().filter_map(|pending| pending.change) {
            if let Change::Password { role, .. } | Change::Rehash { role, .. } = change {
                by_role.reserve_or_fail(1).entry(role).or_default().push_or_fail(change);
            }
        }
    });
    by_role
}

fn on_transaction_end(end: TransactionEnd) {
    if let TransactionEnd::RollbackTo(first) = end {
        PENDING.with_borrow_mut(|all| all.roll_back_to(first));
        return;
    }
    for Pending { change, line } in PENDING.replace(UntilCommit::new()).iter() {
        if let (Some(change), TransactionEnd::Commit) = (change, end) {
            login_record::apply(change);
            questions::apply(change);
        }
        let note = if end == TransactionEnd::Prepare {
            ", if the prepared transaction commits"
        } else {
            ""
        };
        if let Some(line) = line {
            message::log(&format!("{line}{note}"));
        }
    }
}

/// `status` says what happened to the password, such as `changed` or `removed`.
pub fn log_line(role: &Role, status: &str) -> String {
    let form = match role.secret.as_ref().filter(|_| status != "removed") {
        None => String::new(),
        Some(secret) => {
            secret.verifier().map_or(", as md5".into(), |v| format!(", at {} iterations", v.count))
        }
    };
    format!("password of role \"{}\" {status} by \"{}\"{form}", role.name, server::current_user())
}

/// Makes sure that the login record has an entry for the role, if it can log in.
pub fn track_at_commit(role: &Role) {
    if role.can_login {
        let name = FixedName::new(role.name.as_bytes());
        at_commit(Some(Change::Track { role: role.oid, name }), None);
    }
}
