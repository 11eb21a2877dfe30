//! Rehash at login.

mod asking;
mod hostile;
mod standby;
mod storing;
