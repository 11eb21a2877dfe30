//! The benchmarks. Each prints a Markdown table, and each target is a ratio within the run.

mod audit;
mod derivation;
mod dry_run;
mod exports;
mod floors;
mod growth;
mod large;
mod logins;
mod plot;
mod record;
mod redaction;
mod rehash;
mod release;
mod remembered;
mod reports;
mod rotation;
mod saves;
mod sharing;
mod sql;
mod twins;

use std::ops::RangeBounds;
use std::time::Instant;

use pg_test::Cluster;

fn main() {
    let sections: [(&str, fn()); _] = [
        ("derivation", derivation::single),
        ("batch", derivation::batch),
        ("floors", floors::run),
        ("release", release::run),
        ("full", release::with_record),
        ("cores", release::cores),
        ("hmac", sql::hmac),
        ("guessing", sql::guessing),
        ("remembered", remembered::run),
        ("cancel", sql::cancel),
        ("audit", audit::run),
        ("growth", growth::run),
        ("large", large::run),
        ("peers", large::against_peers),
        ("reports", reports::run),
        ("logins", logins::run),
        ("preloading", record::preloading),
        ("redaction", redaction::run),
        ("record", record::run),
        ("waits", exports::waits),
        ("saves", saves::run),
        ("exports", exports::run),
        ("sharing", sharing::run),
        ("dry_run", dry_run::run),
        ("rehash", rehash::run),
        ("rotation", rotation::run),
        ("twins", twins::run),
    ];
    let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model =
        cpu.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or("unknown CPU");
    println!("# PostgreSQL {} on {model}", cluster().admin().value("SHOW server_version"));
    let only = std::env::var("ONLY").unwrap_or_default();
    for (name, run) in
        sections.into_iter().filter(|(name, _)| only.is_empty() || only.contains(name))
    {
        println!("\n## {name}\n");
        run();
    }
}

fn cluster() -> Cluster {
    Cluster::start("jit = off\nmax_parallel_workers = 0\nautovacuum = off\nshared_buffers = 256MB")
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    std::hint::black_box(work());
    start.elapsed().as_secs_f64()
}

/// Each contender's results. They take turns, so that drift hits all alike.
fn in_turns(
    rounds: usize,
    contenders: usize,
    mut measure: impl FnMut(usize) -> f64,
) -> Vec<Vec<f64>> {
    let mut results = vec![Vec::new(); contenders];
    for _ in 0..rounds {
        results.iter_mut().enumerate().for_each(|(index, results)| results.push(measure(index)));
    }
    results
}

/// For fixed work on one core, which other load can only slow down.
fn fastest(rounds: usize, contenders: usize, measure: impl FnMut(usize) -> f64) -> Vec<f64> {
    let least = |times: Vec<f64>| times.into_iter().fold(f64::INFINITY, f64::min);
    in_turns(rounds, contenders, measure).into_iter().map(least).collect()
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// For short work that a stray delay would otherwise dominate.
fn medians(rounds: usize, contenders: usize, measure: impl FnMut(usize) -> f64) -> Vec<f64> {
    in_turns(rounds, contenders, measure).into_iter().map(median).collect()
}

/// For what users get over time, the host's slow spells included.
fn means(rounds: usize, contenders: usize, measure: impl FnMut(usize) -> f64) -> Vec<f64> {
    let mean = |results: Vec<f64>| results.iter().sum::<f64>() / rounds as f64;
    in_turns(rounds, contenders, measure).into_iter().map(mean).collect()
}

fn header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn target(what: &str, figure: f64, goal: impl RangeBounds<f64> + std::fmt::Debug) {
    let verdict = if goal.contains(&figure) { "met" } else { "NOT MET" };
    println!("\n{what}: {figure:.2} (target {goal:?}: {verdict})");
}
