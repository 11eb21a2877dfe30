//! A server that logs to every destination, beside the extensions that record statements.

use std::fs;

use pg_test::{Cluster, Connection, Login, Server, Session, not_tested, output, wait_until};

use crate::NONE;
use crate::redact::leaks;

pub type Message = (u8, Vec<u8>);

pub fn simple(sql: &str) -> Vec<Message> {
    vec![(b'Q', format!("{sql}\0").into())]
}

/// Parse, Bind, Execute and Sync, with the parameter as text.
pub fn extended(sql: &str, parameter: Option<&str>) -> Vec<Message> {
    let value =
        parameter.map(|value| [&(value.len() as u32).to_be_bytes(), value.as_bytes()].concat());
    let bind = [&[0, 0, 0, 0, 0, value.is_some().into()], &value.unwrap_or_default()[..], &[0, 0]];
    vec![
        (b'P', format!("\0{sql}\0\0\0").into()),
        (b'B', bind.concat()),
        (b'E', vec![0; 5]),
        (b'S', vec![]),
    ]
}

pub fn exchange(connection: &mut Connection, messages: &[Message]) -> Vec<String> {
    connection.send(messages);
    connection.replies()
}

/// Every setting that `password_logging` knows and that masking cures, and those for trees.
const RECORDING: &str = "log_statement=all log_min_duration_statement=0 log_min_duration_sample=0 \
    log_transaction_sample_rate=1 log_parameter_max_length_on_error=-1 log_min_messages=debug2 \
    log_min_error_statement=debug5 log_error_verbosity=verbose log_lock_waits=on log_parser_stats=on \
    log_planner_stats=on log_executor_stats=on debug_print_parse=on debug_print_rewritten=on debug_pretty_print=off \
    auto_explain.log_min_duration=0 auto_explain.log_verbose=on auto_explain.log_nested_statements=on \
    pg_stat_statements.track=all pg_stat_statements.track_planning=on";

pub struct Site {
    pub cluster: Cluster,
    /// It logs nothing, and is not tracked.
    pub watcher: Session,
    libraries: Vec<&'static str>,
    /// The library that stands in for syslog.
    syslog: String,
}

impl Site {
    /// `preload` puts `pg_scram` into the list of the other libraries, or into a setting of its own.
    pub fn start(preload: impl Fn(&str) -> String) -> Self {
        let cluster = Server::under_test().start("");
        let available = cluster.admin().rows("SELECT name FROM pg_available_extensions");
        let mut libraries = vec!["pg_stat_statements", "auto_explain"];
        for name in ["pgaudit", "pg_cron", "pg_stat_monitor"] {
            if available.iter().any(|available| available == name) {
                libraries.push(name);
            } else {
                not_tested(&format!(
                    "masking beside {name}, which PostgreSQL {} lacks here",
                    cluster.major()
                ));
            }
        }
        let jsonlog = if cluster.can_test("jsonlog", 15) { ", jsonlog" } else { "" };
        let syslog = cluster
            .admin()
            .value("SELECT setting || '/syslog.so' FROM pg_config WHERE name = 'PKGLIBDIR'");
        let folder = cluster.home().display();
        cluster.stop();
        cluster.configure(&format!(
            "{}\nlogging_collector = on\nlog_directory = '{folder}'\nlog_filename = 'log'\nlog_rotation_size = 0\n\
             log_destination = 'stderr, csvlog, syslog{jsonlog}'\nsyslog_split_messages = off\n\
             deadlock_timeout = 5ms\npassword_encryption = md5\njit = off\nautovacuum = off",
            preload(&libraries.join(", "))
        ));
        launch(&cluster, &syslog);
        let mut site = Self { watcher: watcher(&cluster), cluster, libraries, syslog };
        for name in
            ["pg_stat_statements", "dblink", "postgres_fdw"].iter().chain(&site.libraries[2..])
        {
            site.watcher.run(&format!("CREATE EXTENSION {name}"));
        }
        site.watcher.run(
            "CREATE ROLE app; CREATE ROLE nobody; CREATE TABLE one (a text); CREATE TABLE two (a text CHECK (false));
             CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
             CREATE USER MAPPING FOR app SERVER s OPTIONS (user 'u')",
        );
        site
    }

    pub fn restart(&mut self) {
        self.cluster.stop();
        launch(&self.cluster, &self.syslog);
        self.watcher = watcher(&self.cluster);
    }

    pub fn has(&self, library: &str) -> bool {
        self.libraries.contains(&library)
    }

    /// A superuser's connection, and the id of its process.
    pub fn connect(&self, records_all: bool) -> (Connection, String) {
        let mut settings: Vec<&str> = RECORDING.split_whitespace().collect();
        if self.has("pgaudit") {
            settings.extend([
                "pgaudit.log=all",
                "pgaudit.log_parameter=on",
                "pgaudit.log_relation=on",
            ]);
        }
        if self.has("pg_stat_monitor") {
            settings.extend([
                "pg_stat_monitor.pgsm_track=all",
                "pg_stat_monitor.pgsm_track_planning=on",
            ]);
        }
        let options: String = settings
            .iter()
            .filter(|_| records_all)
            .map(|setting| format!(" -c {setting}"))
            .collect();
        let login = Login::new("postgres", "").via("socket").with("client_encoding", "UTF8");
        let mut connection = login.with("options", &options).begin(&self.cluster);
        let pid = connection.query("SELECT pg_backend_pid()");
        (connection, pid)
    }

    /// What the views show of this process now, and of all statements since the last call.
    pub fn views(&mut self, pid: &str) -> String {
        let mut sql = format!(
            "SELECT 'activity', query FROM pg_stat_activity WHERE pid = {pid};
             SELECT 'statements', query FROM pg_stat_statements; SELECT FROM pg_stat_statements_reset();"
        );
        if self.has("pg_stat_monitor") {
            sql += "SELECT 'monitor', query, top_query, encode(textsend(message), 'escape') FROM pg_stat_monitor; SELECT FROM pg_stat_monitor_reset()";
        }
        self.watcher.rows(&sql).join("\n")
    }

    /// The name and the text of each destination, once all that was logged so far has arrived.
    pub fn logs(&mut self) -> Vec<(&'static str, String)> {
        let end = self.watcher.value("SELECT gen_random_uuid()");
        self.watcher.run(&format!("DO $$ BEGIN RAISE LOG '{end}'; END $$"));
        let has_json = self.cluster.major() >= 15;
        let names = ["log", "log.csv", "log.syslog", "log.json"]
            .into_iter()
            .take(3 + usize::from(has_json));
        let read = |name| {
            let mut text = String::new();
            wait_until("the log has arrived", || {
                text = String::from_utf8_lossy(&fs::read(self.cluster.path(name)).unwrap()).into();
                text.contains(&end)
            });
            (name, text)
        };
        names.map(read).collect()
    }

    /// Returns the text of stderr.
    #[track_caller]
    pub fn assert_logs_are_clean(&mut self) -> String {
        let mut logs = self.logs();
        for (name, text) in &logs {
            assert_eq!(leaks(text), NONE, "in {name}");
        }
        logs.swap_remove(0).1
    }
}

fn watcher(cluster: &Cluster) -> Session {
    let quiet = "-c pg_stat_statements.track=none -c pg_stat_monitor.pgsm_track=none";
    cluster.session_with("postgres", "postgres", quiet)
}

fn launch(cluster: &Cluster, syslog: &str) {
    let mut start = cluster.as_owner("pg_ctl");
    start.env("LD_PRELOAD", syslog);
    output(start.args(["-s", "-w", "-D", "data", "-l", "log.start", "start"]));
}

pub fn first(others: &str) -> String {
    format!("shared_preload_libraries = 'pg_scram, {others}'")
}

pub fn last(others: &str) -> String {
    format!("shared_preload_libraries = '{others}, pg_scram'")
}

pub fn in_session(others: &str) -> String {
    format!("shared_preload_libraries = '{others}'\nsession_preload_libraries = pg_scram")
}
