//! Ends the sessions of roles when the transaction commits.
//!
//! The roles wait in a list until then, so a transaction that stays open holds up nobody. Their end marks are
//! written at the last moment, and the sessions are signalled just after the commit.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use scram_core::base::CollectOrFail;
use scram_core::{Error, Result, SqlState};

use crate::pg::hooks::transaction::{self, TransactionEnd};
use crate::pg::hooks::until_commit::UntilCommit;
use crate::state::sessions;

thread_local! {
    static ROLES: RefCell<UntilCommit<u32>> = const { RefCell::new(UntilCommit::new()) };
    static WRITTEN_MARK: Cell<Option<i64>> = const { Cell::new(None) };
}

pub fn at_commit(role: u32) {
    transaction::listen(after_end);
    transaction::before_end(before_end);
    ROLES.with_borrow_mut(|all| all.push(role));
}

fn roles() -> HashSet<u32> {
    ROLES.with_borrow(|all| all.iter().copied().collect_or_fail())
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
        ROLES.with_borrow_mut(|all| all.roll_back_to(first));
    }
    if matches!(end, TransactionEnd::Commit | TransactionEnd::RollbackTo(0))
        && let Some(mark) = WRITTEN_MARK.take()
    {
        let roles = roles();
        ROLES.set(UntilCommit::new());
        sessions::settle(&roles, mark);
    }
}
