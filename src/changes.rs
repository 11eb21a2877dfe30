//! What this transaction has done to roles. It is told to the log only if it commits.

use std::cell::RefCell;

use scram_core::memory::Room;

use crate::pg::message;
use crate::pg::transaction::{self, Ending};

thread_local! {
    /// Each log line, with the subtransaction that it belongs to.
    static PENDING: RefCell<Vec<(u32, String)>> = const { RefCell::new(Vec::new()) };
}

pub fn log_at_commit(line: String) {
    transaction::listen(on_ending);
    PENDING.with_borrow_mut(|pending| pending.room().push((transaction::subtransaction(), line)));
}

fn on_ending(ending: Ending) {
    let note = match ending {
        Ending::Commit => "",
        Ending::Prepare => ", if the prepared transaction commits",
        Ending::RollbackTo(first) => {
            return PENDING.with_borrow_mut(|pending| {
                pending
                    .truncate(pending.iter().rposition(|p| p.0 < first).map_or(0, |last| last + 1));
            });
        }
    };
    for (_, line) in PENDING.take() {
        message::log(&format!("{line}{note}"));
    }
}
