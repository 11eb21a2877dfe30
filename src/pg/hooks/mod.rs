//! Installs the server's hooks, and turns their C arguments into safe values.
//!
//! Every hook calls the one that was there before it. What pg_scram then does is in the top-level
//! folder `hooks`.

pub mod admission;
pub mod client;
pub mod connection;
pub mod login;
pub mod password_check;
pub mod session_end;
pub mod startup;
pub mod transaction;
pub mod until_commit;
pub mod utility;
pub mod worker_start;
