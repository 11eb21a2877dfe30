//! What starts from the last release: upgrades, and the rehearsal of the manual's guide.

mod clients;
mod rehearsal;
mod upgrades;

use std::sync::RwLock;

use pg_test::{Server, path_from};

/// One test lays the new files over the release's, and needs those to itself meanwhile.
static RELEASED_FILES: RwLock<()> = RwLock::new(());

fn released() -> Server {
    Server(path_from("PG_TEST_RELEASED_BIN"))
}
