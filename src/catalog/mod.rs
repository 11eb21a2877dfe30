pub mod config;
pub mod databases;
pub mod definitions;
pub mod exposures;
pub mod hba;
pub mod roles;
pub mod settings;
pub mod stored_passwords;
