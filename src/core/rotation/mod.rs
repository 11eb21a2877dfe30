//! Rotation: giving a role a new password through its twin, with no failed login.
//!
//! `checks` says whether the catalogs allow it, and `twin_settings` makes the twin act as the role. `progress`
//! tells which clients have not moved, and `survivor` whether the login that is left works. `passwords` says what
//! a new password of the role does to the twin. The pair itself is in `cluster`, and its way through pg_hba in `hba`.

mod checks;
mod passwords;
mod progress;
mod survivor;
pub mod twin_settings;

pub use checks::{Circumstances, cannot_start, check_rename, check_start, open_rotation};
pub use passwords::{PasswordEdit, TwinEffect, effect_on_twin};
pub use progress::Rotation;
pub use survivor::{check_survivor, why_unusable};
