//! Rehash at login.

mod asking;
mod choosing;
mod hostile;
mod standby;
mod storing;
