pub mod attempt;
pub mod contents;
pub mod dry_run;
pub mod entries;
pub mod file;
mod queue;
pub mod reason;
pub mod record;
mod region;
mod table;
#[cfg(test)]
pub(crate) mod tests;
