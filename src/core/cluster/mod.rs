//! Roles, their memberships and minimum counts, and the decisions about a role's password.
//!
//! The extension reads the catalogs into these types. Nothing here knows about pg_hba.

mod attributes;
mod database_list;
mod minimums;
mod password_change;
pub mod policy;
mod role_list;
mod role_pattern;
mod roles;
mod twin_faults;
mod twin_mark;
mod twins;

pub use attributes::{Attribute, clauses_for_twin};
pub use database_list::DatabaseList;
pub use minimums::RoleIterations;
pub use password_change::{CurrentSecret, Plan, random_password, storable};
pub use role_list::RoleList;
pub use roles::{Membership, Role, RoleId, Roles};
pub use twin_mark::{Login, TWIN_SETTING, TWIN_SUFFIX, TwinMark, twin_name};
pub use twins::{Pair, is_left_over, is_renamed_twin, is_retired};

pub(crate) use twin_faults::{TwinFault, marked_name, twin_faults};
pub(crate) use twins::keeps_role_setting;
