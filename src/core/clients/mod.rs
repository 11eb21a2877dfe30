//! The clients of the cluster.

pub mod failing;
pub mod line_use;
pub mod sessions;
