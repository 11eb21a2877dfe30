//! The tests that run on every supported version, by topic. Each test has a cluster of its own.

mod audit;
mod clients;
mod docs;
mod dry_run;
mod hba;
mod pg;
mod record;
mod redact;
mod rehash;
mod roles;
mod rotation;
mod scram;
mod sharing;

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
