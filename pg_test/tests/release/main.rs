//! Tests that start from a released version.

mod migration;
mod old_manual;
mod rolling;
mod stored;
mod twins;
mod upgrades;

use std::sync::RwLock;

/// One test lays the new files over those of 0.1.0, and needs them to itself meanwhile.
static FIRST_RELEASE_FILES: RwLock<()> = RwLock::new(());
