//! How the library lives in the server: its loading, its settings, its errors and its memory.

mod boundary;
mod errors;
mod errors_injected;
mod leaks;
mod lifecycle;
pub mod memory;
mod robustness;
mod settings;
mod wiping;
