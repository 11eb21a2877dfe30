//! A connection that answers in text, as psql -At would.

use std::sync::{Arc, Mutex};

use postgres::error::DbError;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::{identifier, literal};

pub struct Session {
    pub client: Client,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Session {
    pub fn open(mut config: Config) -> Self {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&notices);
        config.notice_callback(move |notice| {
            sink.lock().unwrap().push(format!("{}: {}", notice.severity(), notice.message()));
        });
        Self { client: config.connect(NoTls).unwrap(), notices }
    }

    /// Each row with `|` between its columns, and NULL as nothing.
    pub fn attempt(&mut self, sql: &str) -> Result<Vec<String>, Box<DbError>> {
        let messages = self.client.simple_query(sql).map_err(|error| {
            let error = error.as_db_error().unwrap_or_else(|| panic!("{sql}: {error:?}"));
            assert!(error.file() != Some("pg_scram") || error.hint().is_some(), "no hint: {error}");
            Box::new(error.clone())
        })?;
        let text = |message: SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).unwrap_or("")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        };
        Ok(messages.into_iter().filter_map(text).collect())
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        match self.attempt(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql:.500}\n{} {error}", error.code().code()),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// The only row.
    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql:.500}: {rows:?}");
        rows.remove(0)
    }

    /// `ok`, or the SQLSTATE.
    pub fn state(&mut self, sql: &str) -> String {
        self.attempt(sql).map_or_else(|error| error.code().code().into(), |_| "ok".into())
    }

    /// The message of an error that must have this SQLSTATE.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, state: &str) -> String {
        let Err(error) = self.attempt(sql) else { panic!("{sql:.500} did not fail") };
        assert_eq!(error.code().code(), state, "{sql:.500}: {error}");
        error.message().into()
    }

    /// The notices and warnings since the last call.
    pub fn notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap())
    }

    pub fn secret_of(&mut self, role: &str) -> String {
        self.value(&format!("SELECT rolpassword FROM pg_authid WHERE rolname = {}", literal(role)))
    }

    /// Creates a role whose `rolpassword` is the SQL expression `secret`, past all of the server's
    /// checks.
    #[track_caller]
    pub fn plant(&mut self, role: &str, attributes: &str, secret: &str) {
        self.create_role(role, attributes);
        let role = literal(role);
        self.run(&format!("UPDATE pg_authid SET rolpassword = {secret} WHERE rolname = {role}"));
    }

    /// From 19 on, a name gets a line break only by an update of the catalog.
    pub fn create_role(&mut self, role: &str, attributes: &str) {
        let plain = role.replace(['\n', '\r'], " ");
        self.run(&format!("CREATE ROLE {} {attributes}", identifier(&plain)));
        if plain != role {
            let (role, plain) = (literal(role), literal(&plain));
            self.run(&format!("UPDATE pg_authid SET rolname = {role} WHERE rolname = {plain}"));
        }
    }

    /// Creates a LOGIN role with an md5 secret.
    pub fn md5_role(&mut self, role: &str, password: &str) {
        self.plant(role, "LOGIN", &format!("'md5' || md5({} || rolname)", literal(password)));
    }

    /// Creates a LOGIN role with a verifier.
    pub fn scram_role(&mut self, role: &str, password: &str, count: i32) {
        self.plant(role, "LOGIN", &format!("scram.verifier({}, {count})", literal(password)));
        self.notices();
    }

    /// Creates LOGIN roles `r1`, `r2` and so on. `secret` may use `rolname`.
    pub fn many_roles(&mut self, count: u32, secret: &str) {
        // From 16, each CREATE ROLE holds a lock until its commit.
        self.run(&format!(
            "DO $$ BEGIN FOR i IN 1..{count} LOOP
                 EXECUTE 'CREATE ROLE r' || i || ' LOGIN';
                 IF i % 1000 = 0 THEN COMMIT; END IF;
             END LOOP; END $$"
        ));
        self.run(&format!(
            "UPDATE pg_authid SET rolpassword = {secret} WHERE rolname ~ '^r[0-9]+$'"
        ));
        self.notices();
    }

    /// `severity|role_name|object` for each finding with this code.
    #[track_caller]
    pub fn findings(&mut self, code: &str) -> Vec<String> {
        self.rows(&format!(
            "SELECT severity, role_name, object FROM scram.findings WHERE code = '{code}'"
        ))
    }

    /// A line of the backend's /proc status, in kB: `RssAnon` or `VmHWM`.
    pub fn memory_kb(&mut self, measure: &str) -> u64 {
        crate::memory_kb(&self.value("SELECT pg_backend_pid()"), measure)
    }
}
