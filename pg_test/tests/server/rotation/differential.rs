//! Applies the same random statements to a plain role and to a rotated one, and compares real logins.

use std::collections::BTreeSet;

use pg_test::rotation::{NewLogin, force_rotation};
use pg_test::{Cluster, Login, Session, start_recording};
use proptest::collection::vec;
use proptest::sample::select;

use crate::hba::generated::rounds;
use crate::samples;

/// `%` is the role. `{new}` is a password that it never had, `{first}` its first, and `{now}` one that works.
const STATEMENTS: &[&str] = &[
    "ALTER ROLE % NOLOGIN",
    "ALTER USER % LOGIN",
    "ALTER ROLE % LOGIN",
    "ALTER ROLE % SUPERUSER",
    "ALTER ROLE % NOSUPERUSER",
    "ALTER ROLE % REPLICATION",
    "ALTER USER % NOREPLICATION",
    "ALTER ROLE % CREATEDB BYPASSRLS",
    "ALTER ROLE % CREATEROLE",
    "ALTER ROLE % NOCREATEDB NOCREATEROLE",
    "ALTER ROLE % NOINHERIT",
    "ALTER ROLE % INHERIT",
    "ALTER ROLE % CONNECTION LIMIT 0",
    "ALTER ROLE % CONNECTION LIMIT 20",
    "ALTER ROLE % VALID UNTIL '2001-01-01'",
    "ALTER ROLE % VALID UNTIL '12999-01-01 12:00:00.000001+05'",
    "ALTER ROLE % WITH LOGIN CONNECTION LIMIT -1 VALID UNTIL 'infinity'",
    "ALTER ROLE % SET work_mem = '5MB'",
    "ALTER USER % SET search_path = 'a, b', \"$user\"",
    "ALTER ROLE % SET log_lock_waits = off",
    "ALTER ROLE % SET role = owner",
    "ALTER ROLE % SET role = 'none'",
    "ALTER ROLE % IN DATABASE shop SET work_mem = '7MB'",
    "ALTER ROLE % IN DATABASE shop SET role = owner",
    "ALTER ROLE % IN DATABASE shop RESET ALL",
    "ALTER ROLE % RESET work_mem",
    "ALTER ROLE % RESET ALL",
    "GRANT readers TO %",
    "REVOKE readers FROM %",
    "ALTER GROUP readers ADD USER %",
    "ALTER GROUP shoppers DROP USER %",
    "GRANT SELECT ON public.t TO %",
    "REVOKE ALL ON public.t FROM %",
    "SECURITY LABEL ON ROLE % IS 'masked'",
    "SECURITY LABEL FOR labels ON ROLE % IS NULL",
    "ALTER ROLE % RENAME TO %x",
    "ALTER GROUP % RENAME TO %x",
    "DROP ROLE %",
    "ALTER ROLE % PASSWORD NULL",
    "ALTER ROLE % PASSWORD ''",
    "ALTER ROLE % PASSWORD '{new}'",
    "ALTER USER % ENCRYPTED PASSWORD '{new}' VALID UNTIL '2999-01-01'",
    "ALTER ROLE % PASSWORD '{first}'",
    "ALTER ROLE % PASSWORD '{now}'",
    // This is what psql's \password sends.
    "ALTER USER % PASSWORD '{verifier of new}'",
    "SELECT scram.set_password('%', '{new}', 1)",
    "SELECT scram.set_password('%', '{first}', 1)",
    "SELECT scram.set_password('%', '{now}', 1, '2998-01-01')",
    "SELECT password FROM scram.set_random_password('%', 1)",
];

/// All that a session shows of itself, apart from the login's own name.
const VIEW: &str = "SELECT concat_ws(' ', replace(current_user, '%', 'itself'), current_setting('is_superuser'),
    current_setting('work_mem'), current_setting('search_path'), current_setting('log_lock_waits'),
    (SELECT (rolcreatedb, rolcreaterole, rolbypassrls) FROM pg_roles WHERE rolname = current_user),
    (SELECT (rolsuper, rolreplication, rolconnlimit, coalesce(rolvaliduntil, 'infinity')) FROM pg_roles WHERE rolname = session_user),
    (SELECT label FROM pg_shseclabel WHERE objoid = session_user::regrole),
    pg_has_role('readers', 'USAGE'), pg_has_role(session_user, 'readers', 'USAGE'), pg_has_role(session_user, 'readers', 'MEMBER'),
    (SELECT has_table_privilege(session_user, oid, 'SELECT') FROM pg_class WHERE relname = 't'))";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Caller {
    Superuser,
    Manager,
    Itself,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wrapping {
    None,
    DoBlock,
    RolledBack,
    Prepared,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Started,
    Finished,
    StartedBack,
    FinishedBack,
    Cancelled,
}

/// Whether it is the twin's, and the password.
type Credential = (bool, String);

struct Trial<'a> {
    cluster: &'a Cluster,
    db: &'a mut Session,
    manager: &'a mut Session,
    plain: String,
    rotated: String,
    plain_password: String,
    /// The passwords of the rotated role that stand for that one.
    aliases: BTreeSet<String>,
    /// Every password that it has had.
    history: BTreeSet<String>,
}

impl Trial<'_> {
    fn rotate(&mut self, stage: Stage, by_manager: bool) {
        let (db, role) =
            (if by_manager { &mut *self.manager } else { &mut *self.db }, &self.rotated);
        let new = match stage {
            Stage::Started | Stage::Cancelled => vec![NewLogin::start(db, role)],
            Stage::Finished => vec![force_rotation(db, role)],
            Stage::StartedBack => vec![force_rotation(db, role), NewLogin::start(db, role)],
            Stage::FinishedBack => vec![force_rotation(db, role), force_rotation(db, role)],
        };
        if let Stage::Cancelled = stage {
            db.run(&format!("SELECT scram.cancel_rotation('{role}')"));
        }
        self.aliases.extend(new.into_iter().map(|login| login.password));
        self.history.clone_from(&self.aliases);
    }

    /// What the catalog accepts of all the passwords that it has had.
    fn stored(&mut self) -> BTreeSet<Credential> {
        let (role, history) =
            (&self.rotated, Vec::from_iter(self.history.iter().cloned()).join(","));
        let rows = self.db.rows(&format!(
            "SELECT rolname <> '{role}', password FROM pg_authid, unnest('{{{history}}}'::text[]) password
             WHERE rolname IN ('{role}', '{role}_twin') AND scram.verify(password, rolpassword)"
        ));
        rows.iter().map(|row| (row.starts_with('t'), row[2..].into())).collect()
    }

    fn login_name(&self, is_twin: bool) -> String {
        format!("{}{}", self.rotated, if is_twin { "_twin" } else { "" })
    }

    /// The rows, or the SQLSTATE. `login` is the name under which the role itself connects.
    fn run(
        &mut self,
        sql: &str,
        caller: Caller,
        wrapping: Wrapping,
        login: &str,
    ) -> Result<Vec<String>, String> {
        let mut own_session = (caller == Caller::Itself).then(|| self.cluster.session(login));
        let usual = if caller == Caller::Manager { &mut *self.manager } else { &mut *self.db };
        let session = own_session.as_mut().unwrap_or(usual);
        let sql = match wrapping {
            Wrapping::DoBlock if !sql.starts_with("SELECT password") => {
                format!("DO $$ BEGIN EXECUTE $e${sql}$e$; END $$")
            }
            Wrapping::None | Wrapping::DoBlock => sql.into(),
            Wrapping::RolledBack => format!("BEGIN; {sql}; ROLLBACK"),
            Wrapping::Prepared => format!("BEGIN; {sql}; PREPARE TRANSACTION '{login}'"),
        };
        let result = session.attempt(&sql).map_err(|error| error.code().code().to_owned());
        session.run("ROLLBACK");
        session.notices();
        if wrapping == Wrapping::Prepared && result.is_ok() {
            self.db.run(&format!("COMMIT PREPARED '{login}'"));
        }
        result
    }

    /// Returns the SQLSTATE that the rotated role got, or `ok`.
    fn step(&mut self, (template, caller, wrapping): (&str, Caller, Wrapping)) -> String {
        let before = self.stored();
        let (is_twin, now) = before.last().cloned().unwrap_or((false, self.plain_password.clone()));
        let may_connect = format!(
            "SELECT 1 FROM pg_roles WHERE rolname = '{}' AND rolcanlogin AND rolconnlimit <> 0",
            self.plain
        );
        let caller = if caller == Caller::Itself && self.db.rows(&may_connect).is_empty() {
            Caller::Superuser
        } else {
            caller
        };
        let new = format!("new{}", self.history.len());
        let verifier = pg_test::reference_verifier(&new, 1, b"sixteen bytes...");
        let sql = |role: &str, now: &str| {
            let sql =
                template.replace('%', role).replace("{new}", &new).replace("{first}", "first");
            sql.replace("{now}", now).replace("{verifier of new}", &verifier)
        };
        let (of_rotated, of_plain) =
            (sql(&self.rotated, &now), sql(&self.plain, &self.plain_password));
        let rotated = self.run(&of_rotated, caller, wrapping, &self.login_name(is_twin));
        let is_refused = rotated.as_ref().is_err_and(|state| state == "55000");
        if is_refused {
            assert!(
                template.contains(" PASSWORD '{") && caller != Caller::Itself && is_twin,
                "{of_rotated}"
            );
        } else {
            let plain = self.run(&of_plain, caller, wrapping, &self.plain.clone());
            assert_eq!(rotated.as_ref().err(), plain.as_ref().err(), "{of_rotated} by {caller:?}");
            if let (Ok(plain), Ok(rotated), false) =
                (&plain, &rotated, wrapping == Wrapping::RolledBack)
            {
                let passwords = match template {
                    _ if template.contains("random") => {
                        Some((plain[0].clone(), rotated[0].clone()))
                    }
                    _ if template.contains("new}") => Some((new.clone(), new)),
                    _ if template.contains("{first}") => Some(("first".into(), "first".into())),
                    _ if template.contains("{now}") => Some((self.plain_password.clone(), now)),
                    _ => None,
                };
                self.note(template, passwords);
            }
        }
        let after = self.stored();
        let sets_password =
            template.to_lowercase().contains("password") || template.starts_with("DROP");
        assert!(
            after == before || sets_password && rotated.is_ok(),
            "{of_rotated}: {before:?} became {after:?}"
        );
        self.compare(&before, &after);
        rotated.err().unwrap_or("ok".into())
    }

    fn note(&mut self, template: &str, passwords: Option<(String, String)>) {
        if let Some((plain, rotated)) = passwords {
            if plain != self.plain_password {
                self.aliases.clear();
            }
            self.plain_password = plain;
            self.aliases.insert(rotated.clone());
            self.history.insert(rotated);
        }
        if template.contains("RENAME") {
            self.plain.push('x');
            self.rotated.push('x');
        }
    }

    /// What a real login sees in each database and as a standby, or `None` where it is refused.
    fn views(&self, role: &str, login: &str, password: &str) -> [Option<String>; 3] {
        [Some("postgres"), Some("shop"), None].map(|database| {
            let mut session = Login::new(login, password).to(database).begin(self.cluster);
            let view = session.answer.is_in.then(|| {
                database.map_or(String::new(), |_| session.query(&VIEW.replace('%', role)))
            });
            session.close();
            view
        })
    }

    fn compare(&mut self, before: &BTreeSet<Credential>, after: &BTreeSet<Credential>) {
        let has_password = format!(
            "SELECT 1 FROM pg_authid WHERE rolname = '{}' AND rolpassword IS NOT NULL",
            self.plain
        );
        assert_eq!(after.is_empty(), self.db.rows(&has_password).is_empty());
        let expected = self.views(&self.plain, &self.plain, &self.plain_password);
        for (is_twin, password) in after {
            assert!(self.aliases.contains(password), "{password} has outlived the plain role's");
            assert_eq!(self.views(&self.rotated, &self.login_name(*is_twin), password), expected);
        }
        for (is_twin, password) in before.difference(after) {
            assert!(!Login::new(self.login_name(*is_twin), password).at(self.cluster).is_in);
        }
    }
}

fn run_sequences(half: usize) -> BTreeSet<String> {
    let (cluster, mut db) = start_recording(
        "shared_preload_libraries = 'pg_scram, labels'\nmax_prepared_transactions = 2",
    );
    cluster.set_hba("local all all trust\nhost all,replication all 127.0.0.0/8 md5");
    db.run("CREATE DATABASE shop");
    db.run(
        "CREATE ROLE manager LOGIN CREATEROLE; CREATE ROLE readers ADMIN manager; CREATE ROLE shoppers ADMIN manager; CREATE ROLE owner;
         CREATE TABLE t (); REVOKE CONNECT ON DATABASE shop FROM PUBLIC; GRANT CONNECT ON DATABASE shop TO shoppers;
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA scram TO PUBLIC",
    );
    let mut manager = cluster.session("manager");
    let stages = [
        Stage::Started,
        Stage::Finished,
        Stage::StartedBack,
        Stage::FinishedBack,
        Stage::Cancelled,
    ];
    let callers = [Caller::Superuser, Caller::Superuser, Caller::Manager, Caller::Itself];
    let wrappings = [
        Wrapping::None,
        Wrapping::None,
        Wrapping::DoBlock,
        Wrapping::RolledBack,
        Wrapping::Prepared,
    ];
    let step = (select(STATEMENTS), select(callers.to_vec()), select(wrappings.to_vec()));
    let sequences =
        samples((select(stages.to_vec()), proptest::bool::ANY, vec(step, 3..9)), rounds(60, 2000));
    let mut states = BTreeSet::new();
    for (number, (stage, by_manager, steps)) in
        sequences.into_iter().enumerate().skip(half).step_by(2)
    {
        let [plain, rotated] = ["plain", "rotated"].map(|kind| format!("{kind}{number}_"));
        for role in [&plain, &rotated] {
            db.scram_role(role, "first", 1);
            db.run(&format!(
                "GRANT owner, shoppers TO {role}; GRANT {role} TO manager WITH ADMIN OPTION"
            ));
        }
        println!("{stage:?}, then {steps:?}");
        let (plain_password, aliases) = ("first".into(), BTreeSet::from(["first".into()]));
        let (cluster, history) = (&cluster, BTreeSet::new());
        let mut trial = Trial {
            cluster,
            db: &mut db,
            manager: &mut manager,
            plain,
            rotated,
            plain_password,
            aliases,
            history,
        };
        trial.rotate(stage, by_manager);
        states.extend(steps.into_iter().map(|step| trial.step(step)));
        let Trial { plain, rotated, .. } = trial;
        let high = "SELECT detail FROM scram.findings WHERE code = 'rotation_broken' AND detail !~ 'has been dropped. '";
        assert_eq!(db.rows(high), pg_test::NONE);
        for role in db.rows(&format!(
            "SELECT rolname FROM pg_roles WHERE rolname ~ '^({plain}|{rotated})' ORDER BY 1 DESC"
        )) {
            db.run(&format!("DROP OWNED BY {role}; DROP ROLE {role}"));
        }
    }
    states
}

#[test]
fn differential_a_statement_has_the_effect_that_it_would_have_without_a_twin() {
    let halves = std::thread::scope(|scope| {
        [0, 1].map(|half| scope.spawn(move || run_sequences(half))).map(|half| half.join().unwrap())
    });
    for state in ["ok", "42501", "55000"] {
        assert!(halves.iter().any(|states| states.contains(state)), "{halves:?}");
    }
}
