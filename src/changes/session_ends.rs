//! Ends the sessions of roles when the transaction commits.
//!
//! The roles wait in a list until then, so a transaction that stays open holds up nobody. Their end marks are
//! written at the last moment, and the sessions are signalled just after the commit.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use scram_core::base::{CollectOrFail, ReserveOrFail};
use scram_core::{Error, Result, SqlState};

use crate::pg::hooks::transaction::{self, TransactionEnd};
use crate::state::sessions;

struct Pending {
    subtransaction: u32,
    role: u32,
}

thread_local! {
    static REQUESTS: RefCell<Vec<Pending>> = const { RefCell::new(Vec::new()) };
    static WRITTEN_MARK: Cell<Option<i64>> = const { Cell::new(None) };
}

pub fn at_commit(role: u32) {
    transaction::listen(after_end);
    transaction::before_end(before_end);
    let request = Pending { subtransaction: transaction::subtransaction(), role };
    REQUESTS.with_borrow_mut(|all| all.push_or_fail(request));
}

fn roles() -> HashSet<u32> {
    REQUESTS.with_borrow(|all| all.iter().map(|request| request.role).collect_or_fail())
}

fn before_end(end: TransactionEnd) -> Result<()> {
    let roles = roles();
    if roles.is_empty() {
        return Ok(());
    }
    if end == TransactionEnd::Prepare {
        return Err(Error::new(
            SqlState::FeatureNotSupported,
            "cannot PREPARE a transaction that has called scram.end_sessions()",
            "Call it in a transaction of its own, after COMMIT PREPARED.",
        ));
    }
    WRITTEN_MARK.set(Some(transaction::with_snapshot(|| sessions::write_marks(&roles))?));
    Ok(())
}

fn after_end(end: TransactionEnd) {
    if let TransactionEnd::RollbackTo(first) = end {
        REQUESTS.with_borrow_mut(|all| {
            let last_kept = all.iter().rposition(|request| request.subtransaction < first);
            all.truncate(last_kept.map_or(0, |last| last + 1));
        });
    }
    if matches!(end, TransactionEnd::Commit | TransactionEnd::RollbackTo(0))
        && let Some(mark) = WRITTEN_MARK.take()
    {
        let roles = roles();
        REQUESTS.take();
        sessions::settle(&roles, mark);
    }
}
