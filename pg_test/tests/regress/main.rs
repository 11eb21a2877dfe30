//! Runs PostgreSQL's own regression tests with everything logged, on a stock server and on one that masks.
//!
//! Both must give the same results, and their logs may differ only in masked secrets.

use std::collections::BTreeMap;
use std::fs;

use pg_test::{Cluster, Server, attempt, output, path_from};
use serde_json::Value;

const MASK: &str = "<redacted>";
const TEXTS: [&str; 8] = [
    "error_severity",
    "state_code",
    "message",
    "detail",
    "hint",
    "internal_query",
    "context",
    "statement",
];

struct Run {
    /// What psql has printed, by the name of each test.
    results: BTreeMap<String, Vec<u8>>,
    /// The texts of each entry that a test's own session has logged.
    log: Vec<String>,
}

fn run(library: &str) -> Run {
    let tests = path_from("PG_TEST_REGRESS");
    let cluster = Server::under_test().initialised();
    cluster.configure(&format!(
        "shared_preload_libraries = 'pg_stat_statements{library}'\npg_stat_statements.track = all\n\
         pg_stat_statements.track_planning = on\ncompute_query_id = regress\nshared_buffers = 128MB\n\
         logging_collector = on\nlog_destination = jsonlog\nlog_filename = 'all'\nlog_rotation_size = 0\n\
         log_statement = all\nlog_min_duration_statement = 0\nlog_min_messages = info\nlog_min_error_statement = info\n\
         log_parameter_max_length_on_error = -1\nmax_prepared_transactions = 2"
    ));
    cluster.launch("");
    pg_regress(&cluster, tests.to_str().unwrap());
    let log = fs::read(cluster.path("data/log/all.json")).unwrap();
    let entries = log.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    let entries =
        entries.map(|line| serde_json::from_str::<Value>(&String::from_utf8_lossy(line)).unwrap());
    // Our own lines tell of changed passwords, and one test has a backend list its memory contexts.
    let is_ours =
        |entry: &Value| entry["message"].as_str().is_some_and(|text| text.contains("pg_scram"));
    let of_tests =
        entries.filter(|entry| entry["backend_type"] == "client backend" && !is_ours(entry));
    let files = fs::read_dir(cluster.path("results")).unwrap().map(|file| file.unwrap());
    let results =
        files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()));
    Run { results: results.collect(), log: of_tests.map(|entry| without_numbers(&entry)).collect() }
}

#[track_caller]
fn pg_regress(cluster: &Cluster, tests: &str) {
    let libraries = cluster.admin().value("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'");
    // The server writes files there too.
    output(cluster.as_owner("/bin/mkdir").arg("results"));
    let mut command = cluster.as_owner(format!("{libraries}/pgxs/src/test/regress/pg_regress"));
    command
        .arg(format!("--bindir={}", path_from("PG_TEST_BIN").display()))
        .arg("--host")
        .arg(cluster.home());
    command.args(["--port", &cluster.port.to_string(), "--user=postgres", "--max-connections=1"]);
    command.args([
        "--inputdir",
        tests,
        "--dlpath",
        tests,
        "--schedule",
        &format!("{tests}/parallel_schedule"),
    ]);
    // The tests can be from another minor version than the server, so a few may not give what they expect.
    let (Ok(printed) | Err(printed)) = attempt(&mut command);
    assert!(printed.matches("... ok").count() > 200, "{printed}");
}

/// Durations, OIDs, temporary folders and the depth at which the stack overflows differ from run to run.
fn without_numbers(entry: &Value) -> String {
    let mut lines: Vec<&str> = TEXTS
        .iter()
        .flat_map(|name| entry[name].as_str().unwrap_or_default().split('\n'))
        .collect();
    lines.dedup();
    let text = lines.join("\n");
    let home = path_from("PG_TEST_WORK");
    let mut parts = text.split(home.to_str().unwrap());
    let start = parts.next().unwrap_or_default();
    let after_folders =
        parts.map(|part| part.trim_start_matches('/').trim_start_matches(char::is_alphanumeric));
    [start]
        .into_iter()
        .chain(after_folders)
        .flat_map(str::chars)
        .filter(|c| !c.is_ascii_digit())
        .collect()
}

/// Whether `masked` is `plain` with some parts replaced by masks.
fn is_masked_form(masked: &str, plain: &str) -> bool {
    let parts: Vec<&str> = masked.split(MASK).collect();
    let [first, between @ .., last] = &parts[..] else { return false };
    let middle = plain.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|middle| {
            between.iter().try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

#[test]
fn the_results_are_equal_and_the_logs_differ_only_in_masked_secrets() {
    let [stock, ours] = std::thread::scope(|scope| {
        ["", ", pg_scram"]
            .map(|library| scope.spawn(move || run(library)))
            .map(|run| run.join().unwrap())
    });
    let names =
        stock.results.keys().filter(|&name| stock.results.get(name) != ours.results.get(name));
    assert_eq!(names.collect::<Vec<_>>(), pg_test::NONE);
    let (plain, masked) = (stock.log, ours.log);
    assert_eq!(plain.len(), masked.len());
    let mut different = 0;
    for (plain, masked) in plain.iter().zip(&masked).filter(|(plain, masked)| plain != masked) {
        let has_secret = plain.to_lowercase().contains("password");
        // A statement that does not parse has all its literals masked, if it is of a kind that has secrets.
        let is_mistyped = plain.contains("syntax error at or near");
        assert!(is_masked_form(masked, plain) && (has_secret || is_mistyped), "{plain}\n{masked}");
        different += 1;
    }
    pg_test::tell(&format!(
        "the tests logged {} entries, of which {different} were masked",
        plain.len()
    ));
    assert!((20..40).contains(&different));
}
