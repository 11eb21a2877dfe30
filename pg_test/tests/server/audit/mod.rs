//! The audit: its rules, its reports, and guessing passwords.

mod access;
mod advice;
mod databases;
mod differential_logs;
mod differential_readers;
mod hba;
mod parallel;
mod passwords;
mod remembered_guesses;
mod scope;
mod secrets;
mod settings;
mod staying_clean;
