//! The SQL functions of a rotation.
//!
//! `start` and `end` write the catalogs, under the `locks` on both logins. `list` shows the open
//! rotations. All of them judge the clients by the same `evidence`.

pub mod end;
mod evidence;
pub mod list;
mod locks;
pub mod start;
