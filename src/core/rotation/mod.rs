//! Rotation: giving a role a new password through its twin, with no failed login.
//!
//! `checks` says whether the catalogs allow it, and `twin_settings` makes the twin act as the role. `progress`
//! tells which clients have not moved. The pair itself is in `cluster`, and its way through pg_hba in `hba`.

pub mod checks;
pub mod progress;
pub mod twin_settings;
