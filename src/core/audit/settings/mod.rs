pub mod command_line;
pub mod configuration;
pub mod hazards;
pub mod scope;
