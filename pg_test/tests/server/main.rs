//! The tests that run on every supported version, by topic. Each test has a cluster of its own.

mod advice;
mod audit_access;
mod audit_hba;
mod audit_passwords;
mod audit_scope;
mod audit_secrets;
mod audit_settings;
mod boundary;
mod concurrency;
mod cost;
mod differential_dry_run;
mod differential_logins;
mod differential_logs;
mod differential_readers;
mod docs;
mod dry_run;
mod dry_run_candidate;
mod errors;
mod errors_injected;
mod generated;
mod hba_access;
mod hba_lines;
mod hba_loaded;
mod keys;
mod leaks;
mod learning;
mod learning_cluster;
mod learning_hostile;
mod learning_storing;
mod lifecycle;
mod lockouts;
mod meddling;
mod memory;
mod parsing;
mod policy;
mod record;
mod record_cluster;
mod record_erasing;
mod record_failures;
mod record_file;
mod record_imports;
mod record_networks;
mod record_safety;
mod record_sessions;
mod record_watch;
mod remembered_guesses;
mod rights;
mod robustness;
mod role_hooks;
mod roles;
mod rotation;
mod rotation_audit;
mod rotation_cluster;
mod rotation_guards;
mod rotation_load;
mod rotation_twin;
mod settings;
mod staying_clean;
mod verifiers;
mod wiping;

use pg_test::NONE;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

/// The same values in every run.
fn samples<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn table(text: &'static str) -> Vec<Vec<&'static str>> {
    text.lines().skip(1).map(|line| line.split('\t').collect()).collect()
}

/// For work that would take minutes. The bound tells a cancel from an end, and is no benchmark.
#[track_caller]
fn assert_cancels(session: &mut pg_test::Session, sql: &str) {
    session.run("SET statement_timeout = '100ms'");
    let start = std::time::Instant::now();
    session.fails(sql, "57014");
    assert!(start.elapsed().as_secs() < 10, "{sql} outlasted its cancel");
    session.run("RESET statement_timeout");
}

/// A name that breaks any SQL that fails to quote it.
const HOSTILE: &str = "a\"b'; --";
