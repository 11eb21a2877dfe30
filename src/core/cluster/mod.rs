//! Roles, their memberships and minimum counts, and the decisions about a role's password.
//!
//! The extension reads the catalogs into these types. Nothing here knows about pg_hba.

mod minimums;
mod password_change;
pub mod policy;
mod role_list;
mod role_pattern;
mod roles;
mod twin_mark;
mod twins;

pub use minimums::RoleIterations;
pub use password_change::{CurrentSecret, Plan, random_password, storable};
pub use role_list::RoleList;
pub use roles::{Membership, Role, RoleId, Roles};
pub use twin_mark::{Login, TWIN_SETTING, TWIN_SUFFIX, TwinMark, twin_name};
pub use twins::{Pair, is_retired};

pub(crate) use twins::{TwinFault, keeps_role_setting, marked_name, twin_faults};
