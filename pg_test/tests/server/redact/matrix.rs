//! A marker password in every generated case, on real servers. It must appear nowhere.

use pg_test::Connection;

use crate::NONE;
use crate::redact::cases::{self, Case, FORMS, Form, KINDS};
use crate::redact::site::{Site, exchange, first, in_session, last, simple};
use crate::redact::{MASK, leaks};

fn cases_for(site: &Site) -> Vec<Case> {
    cases::all(site.cluster.major() < 19)
}

fn shown(case: &Case) -> String {
    format!("{}; {}", case.before, case.messages[0].1.escape_ascii())
}

/// The client's replies, and what the views show afterwards.
fn run(
    site: &mut Site,
    (connection, pid): &mut (Connection, String),
    case: &Case,
) -> (Vec<String>, String) {
    exchange(connection, &simple(&case.before));
    let replies = exchange(connection, &case.messages);
    let views = site.views(pid);
    // The timeout of a case can strike here too.
    while exchange(connection, &simple("ROLLBACK")).last().unwrap() != "ZI" {}
    (replies, views)
}

/// Runs each case whose number is `start` modulo `step`.
fn assert_nothing_leaks(mut site: Site, records_all: bool, (start, step): (usize, usize)) {
    let cases = cases_for(&site);
    let mut client = site.connect(records_all);
    let mut wrong = Vec::new();
    for case in cases.iter().skip(start).step_by(step) {
        let (replies, views) = run(&mut site, &mut client, case);
        let error = replies.iter().find(|reply| reply.starts_with('E') && case.must_succeed);
        if error.is_some() || !leaks(&views).is_empty() {
            wrong.push(format!("{}\n  {error:?} {:?}", shown(case), leaks(&views)));
        }
    }
    assert!(
        wrong.is_empty(),
        "{} cases, such as\n{}",
        wrong.len(),
        wrong[..wrong.len().min(12)].join("\n")
    );
    let log = site.assert_logs_are_clean();
    assert!(log.matches(MASK).count() > cases.len() / step / 2);
    pg_test::tell(&format!("no leak in {} cases", cases.len() / step));
}

/// `make test-full` runs all cases in each of these tests. Otherwise the tests share them out.
fn share(start: usize) -> (usize, usize) {
    if std::env::var_os("PG_TEST_FULL").is_some() { (0, 1) } else { (start, 3) }
}

#[test]
fn differential_no_case_leaks_when_all_is_recorded_and_we_are_loaded_first() {
    assert_nothing_leaks(Site::start(first), true, share(0));
}

#[test]
fn differential_no_case_leaks_when_all_is_recorded_and_we_are_loaded_last() {
    assert_nothing_leaks(Site::start(last), true, share(1));
}

#[test]
fn differential_no_case_leaks_when_all_is_recorded_and_each_session_loads_us() {
    assert_nothing_leaks(Site::start(in_session), true, share(2));
}

#[test]
fn differential_no_case_leaks_under_the_default_settings() {
    assert_nothing_leaks(Site::start(last), false, (0, 1));
}

/// This also shows that the search for the marker works in every place.
#[test]
fn differential_without_masking_the_cases_leak_and_the_client_is_told_the_same() {
    let mut sites =
        [Site::start(first), Site::start(|others| first(others) + "\npg_scram.redact = off")];
    let mut clients = sites.each_ref().map(|site| site.connect(false));
    let mut views = String::new();
    let is_timed = |case: &&Case| case.before.contains("timeout");
    for case in cases_for(&sites[0]).iter().filter(|case| !is_timed(case)).step_by(share(0).1 + 1) {
        let (masked, _) = run(&mut sites[0], &mut clients[0], case);
        let (plain, shown_without) = run(&mut sites[1], &mut clients[1], case);
        assert_eq!(masked, plain, "{}", shown(case));
        views += &(shown_without + "\n");
    }
    let monitor = sites[1].has("pg_stat_monitor").then_some("monitor|");
    for view in ["activity|", "statements|"].into_iter().chain(monitor) {
        assert!(
            views.lines().any(|line| line.starts_with(view) && !leaks(line).is_empty()),
            "{view}"
        );
    }
    let [masked, plain] = sites.each_mut().map(Site::logs);
    assert!(plain.iter().all(|(_, text)| !leaks(text).is_empty()));
    let entries = |log: &str| {
        ["ERROR:  ", "WARNING:  ", "DETAIL:  ", "HINT:  "].map(|level| log.matches(level).count())
    };
    assert_eq!(entries(&masked[0].1), entries(&plain[0].1));
}

#[test]
fn the_report_of_a_deadlock_masks_the_statement_of_each_process() {
    let mut site = Site::start(first);
    let [(mut one, pid), (mut other, _)] =
        [true, false].map(|records_all| site.connect(records_all));
    let mut count = 0;
    for (kind, form) in KINDS.iter().zip(FORMS[..5].iter().cycle()) {
        exchange(&mut one, &simple("BEGIN; SELECT pg_advisory_xact_lock(1)"));
        exchange(&mut other, &simple("BEGIN; SELECT pg_advisory_xact_lock(2)"));
        one.send(&simple(&format!("{}; SELECT pg_advisory_xact_lock(2)", kind.written(*form))));
        // The report has only the first kilobyte of this text, which ends inside the password.
        let long = KINDS[0].written(Form::Plain).replace("Zq7", &"Zq7".repeat(200));
        other.send(&simple(&format!("SELECT pg_advisory_xact_lock(1); {long}")));
        let replies = std::thread::scope(|scope| {
            let end = |connection: &mut Connection| {
                [connection.replies(), exchange(connection, &simple("ROLLBACK"))].concat()
            };
            [&mut one, &mut other]
                .map(|connection| scope.spawn(move || end(connection)))
                .map(|end| end.join().unwrap())
                .concat()
        });
        count += usize::from(replies.iter().any(|reply| reply.contains("C40P01")));
        assert_eq!(leaks(&site.views(&pid)), NONE);
    }
    assert_eq!(count, KINDS.len());
    assert!(site.assert_logs_are_clean().contains(
        ": SELECT pg_advisory_xact_lock(1); CREATE ROLE fresh LOGIN PASSWORD <redacted> VALID"
    ));
}
