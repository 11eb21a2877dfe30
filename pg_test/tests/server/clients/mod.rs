//! Who counts as a client of the cluster, and for how long.

mod failures;
mod hba_lines;
mod networks;
mod reasons;
mod sessions;
mod standbys;
mod standing;
mod watch;
