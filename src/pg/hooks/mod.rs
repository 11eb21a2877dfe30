pub mod client;
pub mod login;
pub mod password_check;
pub mod startup;
pub mod transaction;
pub mod utility;
