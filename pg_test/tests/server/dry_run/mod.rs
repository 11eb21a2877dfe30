//! `dry_run` and `lockouts`, whose verdicts are tried on real logins.

mod candidate;
mod changes;
mod differential;
mod lockouts;
