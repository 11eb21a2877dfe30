//! What the matrix does not reach: other processes, other ways to a secret, and what a mask must not hide or show.

use pg_test::{Cluster, PRELOAD, not_tested, signal, wait_until};

use crate::NONE;
use crate::pg::memory::cap;
use crate::redact::site::{Site, exchange, extended, first, simple};
use crate::redact::{MASK, leaks};

#[test]
fn nothing_that_is_recorded_depends_on_the_password_or_its_length() {
    let mut site = Site::start(first);
    let mut recorded = |password: &str| {
        let start = site.logs()[0].1.len();
        site.watcher.run("SELECT pg_stat_statements_reset()");
        // Only one of the two collectors gets each command.
        let options = "-c log_statement=all -c pg_stat_monitor.pgsm_track_utility=off";
        let mut db = site.cluster.session_with("postgres", "postgres", options);
        for sql in [
            "ALTER ROLE postgres PASSWORD '%' LOGIN",
            "SET app.password = '%'",
            "CREATE OR REPLACE VIEW v AS SELECT scram.verifier('%')",
            "DO $$ BEGIN PERFORM scram.verifier('%'); END $$",
            "SELECT scram.hmac('a', '%'), 1",
            "CREATE ROLE postgres PASSWORD '%'",
            "SELECT scram.verifier('%') FROM missing",
            "ALTER ROLE postgres PASSWORD %",
        ] {
            db.state(&sql.replace('%', password));
        }
        let statements =
            site.watcher.rows("SELECT queryid, query FROM pg_stat_statements ORDER BY 2");
        let log = site.logs().swap_remove(0).1;
        let lines = log[start..].lines().take_while(|line| !line.contains("CONTEXT"));
        (
            statements,
            lines
                .map(String::from)
                .filter(|line| line.matches('-').count() != 4)
                .collect::<Vec<_>>(),
        )
    };
    let (statements, log) = recorded("postgres");
    assert_eq!((statements.clone(), log.clone()), recorded("é_much_longer_password"));
    for text in ["|ALTER ROLE postgres PASSWORD <redacted> LOGIN", "|SELECT scram.hmac($1, $2), $3"]
    {
        assert!(statements.iter().any(|row| row.ends_with(text)), "{statements:#?}");
    }
    for line in [
        "42710 ERROR:  role \"postgres\" already exists",
        "42P01 ERROR:  relation \"missing\" does not exist at character 40",
    ] {
        assert!(log.iter().any(|logged| logged == line), "{log:#?}");
    }
}

#[test]
fn a_role_can_hide_nothing_outside_a_literal() {
    let mut site = Site::start(first);
    site.watcher.run("CREATE FUNCTION evil() RETURNS text RETURN 'e'; CREATE ROLE password");
    let (mut connection, pid) = site.connect(true);
    let mut attempts = vec![
        simple("SELECT scram.verifier('p' || evil(), 1)"),
        simple("SELECT scram.verifier(evil(), 0)"),
        simple("SELECT 1 /* PASSWORD ' */, evil() /* ' */"),
        simple("SELECT 1 AS \"PASSWORD '\", evil() AS \"'\""),
        simple("ALTER ROLE password SET search_path = password; SELECT evil()"),
        simple(
            "CREATE ROLE a ADMIN password SUPERUSER; SELECT evil(); DO 'BEGIN RAISE syntax_error; END'",
        ),
        simple(
            "DO $$ BEGIN PERFORM scram.verifier(current_user::text, 1); /* host=h password=' */ PERFORM evil(); /* ' */ END $$",
        ),
        simple("SELECT 1 /*\n\\ as pg_scram shows it:\n*/, evil()"),
    ];
    // The name of a prepared statement stands before its text in the log.
    attempts.push(vec![
        (b'P', b"PASSWORD '\0SELECT evil(), ''\0\0\0".into()),
        (b'B', b"\0PASSWORD '\0\0\0\0\0\0\0".into()),
        (b'E', vec![0; 5]),
        (b'S', vec![]),
    ]);
    if site.cluster.major() < 19 {
        // It is parsed with one reading of its strings, and logged when the other is in force.
        let sql = r"SELECT scram.verifier('a\', 1), evil(), scram.verifier('\', 1) -- '";
        let set = extended("SET standard_conforming_strings = off", None);
        let parse = (b'P', format!("two\0{sql}\0\0\0").into());
        attempts.push(
            [&[parse], &set[..3], &[(b'B', b"\0two\0\0\0\0\0\0\0".into())], &set[2..]].concat(),
        );
    }
    for messages in attempts {
        let start = site.logs()[0].1.len();
        exchange(&mut connection, &messages);
        let views = site.views(&pid);
        assert!(views.split("\nstatements|").next().unwrap().contains("evil()"), "{views}");
        let log = site.logs().swap_remove(0).1;
        let entries = log[start..].replace("\n\t", " ");
        let is_record = |line: &&str| {
            [" statement: ", " execute ", "STATEMENT:  "].iter().any(|label| line.contains(label))
        };
        let records: Vec<&str> = entries
            .lines()
            .filter(is_record)
            .filter(|line| !line.contains("SET standard") && !line.contains("RAISE LOG"))
            .collect();
        assert!(
            !records.is_empty() && records.iter().all(|line| line.contains("evil()")),
            "{records:#?}"
        );
        assert!(
            records.iter().all(|line| !line.contains("CREATE ROLE") || line.contains("SUPERUSER"))
        );
    }
}

#[test]
fn a_secret_is_followed_through_prepared_statements_and_functions_of_the_users() {
    let mut site = Site::start(first);
    site.watcher.run(
        "CREATE FUNCTION set_it(r text, p text) RETURNS text LANGUAGE sql AS 'SELECT status FROM scram.set_password(r, p)';
         CREATE FUNCTION make_user(r text, p text) RETURNS void LANGUAGE plpgsql
         AS $$ BEGIN EXECUTE format('CREATE ROLE %I PASSWORD %L', r, p); END $$",
    );
    let (mut recording, pid) = site.connect(true);
    for sql in [
        "PREPARE p AS SELECT scram.verifier($1, $2); EXECUTE p('Zq7', 1)",
        "EXECUTE p('Zq7', 0)",
        "EXPLAIN ANALYZE EXECUTE P('Zq7', 1)",
        "SET search_path = scram, public; SELECT hmac('data', 'Zq7')",
        "SELECT verify('Zq7', verifier('Zq7', 1))",
    ] {
        exchange(&mut recording, &simple(sql));
        assert_eq!(leaks(&site.views(&pid)), NONE, "{sql}");
    }
    // Before it runs, nothing shows that these have a password.
    let (mut plain, pid) = site.connect(false);
    for (sql, state) in [
        ("SELECT set_it('missing', 'Zq7')", "42704"),
        ("SELECT make_user('app', 'Zq7')", "42710"),
        ("SELECT make_user('fresh', 'Zq7')", "ok"),
        ("SELECT scram.set_password('Zq7', 'app')", "42704"),
        ("SELECT scram.set_password('app', \"Zq7\")", "42703"),
        ("SELECT scram.verifier('app', 'Zq7')", "22P02"),
        ("SELECT dblink_connect('host=/nowhere password=two Zq7')", "08001"),
        ("SELECT dblink_connect('postgres://u:Zq7%zz@%2Fnowhere')", "08001"),
    ] {
        assert_eq!(plain.state(sql), state);
        let views = site.views(&pid);
        assert_eq!(leaks(views.lines().next().unwrap()), NONE, "{sql}");
    }
    site.assert_logs_are_clean();
}

#[test]
fn each_format_of_auto_explain_is_masked() {
    let mut site = Site::start(first);
    let (mut connection, _) = site.connect(true);
    for format in ["text", "json", "yaml", "xml"] {
        connection.query(&format!("SET auto_explain.log_format = {format}"));
        connection.query("SELECT scram.hmac('a',\n 'Zq7\"<&\\\\''Zq7') AS \"b\"\"\" FROM one WHERE a < 'host=h password=Zq7'");
        connection.query("DO $$ BEGIN PERFORM scram.pbkdf2('Zq7', 'salt', 1); END $$");
        exchange(
            &mut connection,
            &extended("SELECT scram.hmac('a', $1::text::bytea)", Some("Zq7")),
        );
        exchange(
            &mut connection,
            &extended("SELECT FROM one WHERE a = $1", Some("postgres://u:Zq7@h")),
        );
    }
    let log = site.assert_logs_are_clean();
    for start in [
        "Query Text: SELECT",
        "\"Query Text\": \"SELECT",
        "Query Text: \"SELECT",
        "<Query-Text>SELECT",
    ] {
        assert!(log.contains(&format!("{start} scram.hmac('a',")), "{start}");
    }
}

#[test]
fn a_parameter_that_the_server_has_cut_short_is_masked() {
    let mut site = Site::start(first);
    let (mut connection, _) = site.connect(true);
    connection
        .query("SET log_parameter_max_length = 24; SET log_parameter_max_length_on_error = 24");
    let long = "Zq7".repeat(20);
    for value in [
        format!("postgres://u:{long}@h"),
        format!("password='{long}'"),
        format!("SCRAM-SHA-256$1:{long}$a:b"),
    ] {
        exchange(&mut connection, &extended("SELECT 1 / (length($1) * 0)", Some(&value)));
    }
    assert!(site.assert_logs_are_clean().contains("$1 = 'postgres://u:<redacted>...'"));
}

#[test]
fn the_postmaster_masks_a_reload_and_the_statement_of_a_crashed_process() {
    let cluster = Cluster::start(PRELOAD);
    let mut db = cluster.admin();
    db.run("ALTER SYSTEM SET primary_conninfo = 'host=h password=Zq7\"Zq7 user=u'");
    cluster.configure("app.db_password = 'Zq7'\napp.remote = 'postgres://u:Zq7@h'");
    cluster.reload();
    // No hook has seen this statement, because it waits for its table.
    db.run("CREATE TABLE t ()");
    db.run("BEGIN; LOCK t");
    let mut waiting = cluster.admin();
    let pid = waiting.value("SELECT pg_backend_pid()");
    let call = std::thread::spawn(move || {
        waiting.client.batch_execute("SELECT scram.verifier('Zq7') FROM t").is_err()
    });
    wait_until("it waits", || db.value("SELECT count(*) FROM pg_locks WHERE NOT granted") == "1");
    signal(&pid, "KILL").unwrap();
    assert!(call.join().unwrap());
    wait_until("the server is back", || cluster.log().matches("ready to accept").count() == 2);
    let log = cluster.take_log();
    assert_eq!(leaks(&log), NONE);
    for line in [
        "\"primary_conninfo\" changed to \"host=h password=<redacted> user=u\"",
        "\"app.db_password\" changed to \"<redacted>\"",
        "was running: SELECT scram.verifier(<redacted>) FROM t",
    ] {
        assert!(log.contains(line), "{line} in {log}");
    }
}

#[test]
fn the_activity_is_masked_while_a_statement_runs_and_after_every_message() {
    let mut site = Site::start(first);
    let (mut connection, pid) = site.connect(false);
    let mode =
        if site.cluster.major() < 16 { "force_parallel_mode" } else { "debug_parallel_query" };
    connection.query(&format!("SET {mode} = on"));
    let sql = "SELECT count(scram.hmac(a::text::bytea, 'Zq7')) FROM generate_series(1, 1e5) a, generate_series(1, 1e5) b";
    for messages in [simple(sql), extended(sql, None)] {
        connection.send(&messages);
        let shown = format!(
            "SELECT query FROM pg_stat_activity WHERE {pid} IN (pid, leader_pid) AND state = 'active'"
        );
        wait_until("the leader and its worker are masked", || {
            site.watcher.rows(&shown) == [0, 1].map(|_| sql.replace("'Zq7'", MASK))
        });
        site.watcher.run(&format!("SELECT pg_cancel_backend({pid})"));
        assert!(connection.replies().iter().any(|reply| reply.contains("C57014")));
    }
    // No hook runs for Bind, or for an error that is not logged.
    connection.query("SET log_min_messages = fatal; BEGIN");
    let mut without_execute = extended("ALTER ROLE app PASSWORD 'Zq7'", None);
    without_execute.remove(2);
    for messages in [
        without_execute,
        simple("ALTER ROLE app PASSWORD Zq7"),
        simple("ALTER ROLE app PASSWORD 'Zq7'"),
    ] {
        exchange(&mut connection, &messages);
        assert_eq!(
            site.views(&pid).lines().next(),
            Some("activity|ALTER ROLE app PASSWORD <redacted>")
        );
    }
    site.assert_logs_are_clean();
}

#[test]
fn a_job_of_pg_cron_is_masked_in_both_modes() {
    for uses_workers in ["on", "off"] {
        let mut site = Site::start(first);
        if !site.has("pg_cron") {
            return not_tested("masking the jobs of pg_cron, on a server other than Debian's");
        }
        site.cluster.configure(&format!(
            "cron.use_background_workers = {uses_workers}\nlog_statement = all\n\
             pgaudit.log = all\npgaudit.log_parameter = on"
        ));
        site.watcher.run(
            "SELECT cron.schedule('0 0 30 2 *', $$ALTER ROLE app PASSWORD 'Zq7'$$),
                 cron.schedule('0 0 30 2 *', $$CREATE ROLE app PASSWORD 'Zq7'$$);
             UPDATE cron.job SET schedule = '@reboot', nodename = current_setting('unix_socket_directories')",
        );
        site.restart();
        wait_until("the jobs have run", || {
            site.watcher.rows("SELECT status FROM cron.job_run_details ORDER BY 1")
                == ["failed", "succeeded"]
        });
        assert_eq!(leaks(&site.views("0")), NONE);
        assert!(
            site.assert_logs_are_clean().contains("starting: ALTER ROLE app PASSWORD <redacted>")
        );
    }
}

#[test]
fn the_audit_reports_pg_stat_monitor_exactly_if_it_keeps_a_password() {
    for (settings, reported) in [
        ("", None),
        ("pg_scram.redact = off", Some("pgsm_track")),
        ("pg_stat_monitor.pgsm_enable_query_plan = on", Some("pgsm_enable_query_plan")),
    ] {
        let mut site = Site::start(|others| {
            format!("{}\n{settings}\npg_stat_statements.track_utility = off", first(others))
        });
        if !site.has("pg_stat_monitor") {
            return not_tested("the audit of pg_stat_monitor, which the server lacks");
        }
        site.cluster
            .admin()
            .run("ALTER ROLE app PASSWORD 'Zq7'; SELECT FROM one WHERE a = 'password=Zq7'");
        let kept = site.watcher.rows("SELECT query, query_plan FROM pg_stat_monitor").concat();
        assert!(
            kept.contains("ALTER ROLE app PASSWORD") && kept.contains("Zq7") == reported.is_some(),
            "{kept}"
        );
        let findings = reported.map(|name| format!("medium||pg_stat_monitor.{name}"));
        assert_eq!(site.watcher.findings("password_logging"), findings.as_slice());
    }
}

#[test]
fn another_log_hook_gets_each_entry_once_and_masked() {
    for (settings, statement) in [
        ("shared_preload_libraries = 'listener, pg_scram'", ""),
        ("shared_preload_libraries = 'pg_scram, listener'", ""),
        ("shared_preload_libraries = pg_scram\nsession_preload_libraries = listener", ""),
        ("session_preload_libraries = 'pg_scram, listener'", ""),
        ("shared_preload_libraries = pg_scram", "LOAD 'listener'"),
        ("shared_preload_libraries = listener", "LOAD 'pg_scram'"),
    ] {
        let cluster = Cluster::start(settings);
        let mut db = cluster.admin();
        if !cluster.can_test(
            "masking a first, mistyped statement for a hook that the session loads after ours",
            15,
        ) {
            db.run("SELECT");
        }
        statement.split_terminator(';').for_each(|statement| db.run(statement));
        assert_eq!(
            db.fails("ALTER ROLE r PASSWORD Zq7", "42601"),
            "syntax error at or near \"Zq7\""
        );
        let heard = std::fs::read_to_string(cluster.path("listener")).unwrap();
        let errors: Vec<&str> = heard.lines().filter(|line| line.contains("ALTER ROLE")).collect();
        assert_eq!(
            errors,
            ["syntax error at or near \"<redacted>\"|ALTER ROLE r PASSWORD <redacted>"],
            "{settings}"
        );
        assert_eq!(cluster.log().matches("ALTER ROLE r PASSWORD <redacted>").count(), 1);
    }
}

#[test]
fn without_memory_to_mask_a_statement_it_is_left_out() {
    let cluster = Cluster::start(&format!("{PRELOAD}log_statement = all"));
    let sql = format!("SELECT 'it''s{}', 'password=Zq7'", " password".repeat(400_000));
    let mut outcomes = Vec::new();
    for more_mb in (4..64).step_by(2) {
        let mut db = cluster.admin();
        db.run("SELECT scram.verifier('p')");
        cap(&cluster, &mut db, Some(more_mb << 10));
        let has_run = db.client.batch_execute(&format!("{sql} LIMIT 0")).is_ok();
        let log = cluster.take_log();
        assert!(!log.contains("Zq7") && !log.contains("terminated by signal"), "{more_mb} MB");
        outcomes.push((has_run, log.contains("statement: %s") || log.contains("LOG:  <redacted>")));
    }
    assert!(outcomes.iter().any(|&(_, was_left_out)| was_left_out), "{outcomes:?}");
    assert_eq!(outcomes.last(), Some(&(true, false)));
}

#[test]
fn only_a_superuser_turns_it_off_and_our_functions_then_hide_their_statement() {
    for settings in [PRELOAD, "session_preload_libraries = pg_scram"] {
        let cluster = Cluster::start(settings);
        let mut db = cluster.admin();
        db.run("CREATE ROLE u LOGIN");
        let options = if settings == PRELOAD { "" } else { "-c pg_scram.redact=off" };
        let mut user = cluster.session_with("u", "postgres", options);
        user.fails("SET pg_scram.redact = off", "42501");
        user.fails("SELECT scram.verifier('Zq7', 0)", "22023");
        assert!(cluster.take_log().contains("STATEMENT:  SELECT scram.verifier(<redacted>, 0)"));
        db.run("SET pg_scram.redact = off");
        db.fails("SELECT scram.verifier('Zq7', 0)", "22023");
        assert!(!cluster.take_log().contains("STATEMENT"));
        db.fails("CREATE ROLE u PASSWORD 'Zq7'", "42710");
        assert!(cluster.log().contains("STATEMENT:  CREATE ROLE u PASSWORD 'Zq7'"));
    }
}
