//! Rotation: giving a role a new password through its twin, with no failed login.
//!
//! `checks` says whether the catalogs allow it, and `twin_settings` makes the twin act as the role. `progress`
//! tells which clients have not moved. The pair itself is in `cluster`, and its way through pg_hba in `hba`.

mod checks;
mod progress;
pub mod twin_settings;

pub use checks::{cannot_start, check_start, open_rotation, why_unusable};
pub use progress::Rotation;
