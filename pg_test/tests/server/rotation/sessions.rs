//! `end_sessions`, and the finding for sessions that should have been ended.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use pg_test::manual::block;
use pg_test::recording::{carry, wait_for_writer};
use pg_test::rotation::{NewLogin, force_rotation};
use pg_test::{
    Cluster, Connection, Login, NONE, PgBouncer, Session, output, start_recording, wait_until,
};

use crate::rotation::load::Running;

const END: &str = "SELECT scram.end_sessions('app')";

#[track_caller]
fn assert_ends(session: &mut Connection) {
    wait_until("the session has ended", || session.is_ended());
}

/// Returns once the standby's writer has acted on all that the primary has committed.
fn wait_for_standby(standby: &Cluster, db: &mut Session) {
    for _ in 0..2 {
        let mut canary = Login::new("new", "pw").begin(standby);
        db.run("SELECT scram.end_sessions('new')");
        assert_ends(&mut canary);
    }
}

/// A login that has been sent its md5 challenge.
fn under_way(server: &Cluster) -> Connection {
    Login { password: None, ..Login::new("app", "") }.begin(server)
}

#[test]
fn after_a_leak_no_session_is_left_on_any_server_or_behind_the_pooler() {
    let (primary, mut db) = start_recording("");
    db.scram_role("pooler", "pw", 16);
    db.run("GRANT SELECT ON pg_shadow, pg_authid TO pooler; SELECT scram.rehash('app', 'pw', 16); ALTER ROLE app REPLICATION");
    let twin = NewLogin::start(&mut db, "app");
    primary.set_hba("local replication all trust\nlocal all all trust\nhost all,replication all 127.0.0.0/8 md5");
    let standby = primary.standby();
    let cascading = standby.standby();
    let servers = [&primary, &standby, &cascading];
    let pooler = PgBouncer::start(
        &primary,
        "\"console\" \"console\"\n\"pooler\" \"pw\"\n",
        "admin_users = console\nauth_user = pooler\npool_mode = transaction",
    );
    let leaked = [Login::new("app", "pw"), twin.login()];

    let direct = servers.iter().flat_map(|server| leaked.iter().map(|login| login.begin(server)));
    let mut held: Vec<Connection> = direct.chain([twin.login().to(None).begin(&primary)]).collect();
    let mut pooled = [("app", "pw"), ("app_twin", &twin.password)].map(|(name, password)| {
        let mut config = postgres::Config::new();
        config.host("127.0.0.1").port(pooler.port).dbname("postgres").user(name).password(password);
        Session::open(config)
    });
    pooled.iter_mut().for_each(|session| session.run("SELECT"));
    let mut others = servers.map(|server| Login::new("new", "pw").begin(server));
    assert!(held.iter_mut().all(|session| !session.is_ended()));

    let is_running = AtomicBool::new(true);
    let password = std::thread::scope(|scope| {
        let reconnecting = servers.map(|server| {
            scope.spawn(|| {
                let mut kept = std::collections::VecDeque::new();
                for login in leaked.iter().cycle().take_while(|_| is_running.load(SeqCst)) {
                    kept.extend(
                        login.try_begin(server).ok().filter(|session| session.answer.is_in),
                    );
                    kept.drain(..kept.len().saturating_sub(20));
                }
                kept
            })
        });
        let row = db.attempt(&block("shutting-out.md", "sql", "set_random_password"));
        let sessions =
            "SELECT count(*) FROM pg_stat_activity WHERE usename ~ '^app' AND state IS NOT NULL";
        let running = Running(&is_running);
        for server in servers {
            wait_until("none is left", || server.admin().value(sessions) == "0");
        }
        drop(running);
        held.extend(reconnecting.into_iter().flat_map(|thread| thread.join().unwrap()));
        row.unwrap()[0].split_once('|').unwrap().0.to_owned()
    });
    held.iter_mut().for_each(assert_ends);

    let console = format!(
        "host=127.0.0.1 port={} dbname=pgbouncer user=console password=console",
        pooler.port
    );
    let step = block("poolers.md", "sh", "KILL").replace("shop", "postgres");
    primary.shell(&format!("console=$1\n{step}"), &[&console]).unwrap();
    assert!(pooler.logs_in(&primary, "app", &password) && !pooler.logs_in(&primary, "app", "pw"));
    assert!(!pooler.logs_in(&primary, "app_twin", &twin.password));
    assert!(pooled.iter_mut().all(|session| session.client.simple_query("SELECT").is_err()));
    assert!(others.iter_mut().all(|session| !session.is_ended()));
}

#[test]
fn only_a_commit_ends_sessions_and_never_the_callers_own() {
    let (cluster, mut db) = start_recording("max_prepared_transactions = 1");
    db.run("ALTER ROLE app SUPERUSER");
    let (mut own, mut other) = (cluster.session("app"), Login::new("app", "pw").begin(&cluster));
    for sql in ["BEGIN; %; ROLLBACK", "BEGIN; SAVEPOINT s; %; ROLLBACK TO s; COMMIT"] {
        assert_eq!(db.rows(&sql.replace('%', END)), ["2"]);
    }
    db.fails(&format!("BEGIN; {END}; PREPARE TRANSACTION 'p'"), "0A000");
    db.run("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    db.fails(&format!("INSERT INTO t VALUES (1), (1); {END}"), "23505");
    db.fails(&format!("BEGIN READ ONLY; {END}"), "25006");
    db.run(&format!("ROLLBACK; BEGIN; {END}"));
    // An open transaction holds up no other call, and nor does a session of the role.
    other.query("BEGIN; ALTER ROLE app PASSWORD 'mine'");
    assert!(!other.is_ended() && !cluster.own_log().concat().contains("sessions of"));
    own.run(END);
    assert_ends(&mut other);
    own.run("SELECT");
    db.run("COMMIT");
    wait_until("it has ended", || own.client.simple_query("SELECT").is_err());
    assert_eq!(cluster.own_log().concat().matches("sessions of role \"app\" ended by").count(), 2);

    db.run("GRANT EXECUTE ON FUNCTION scram.end_sessions TO new");
    cluster.session("new").fails("SELECT scram.end_sessions('new')", "42501");
    db.fails("SELECT scram.end_sessions('nobody')", "42704");
    db.fails("SELECT scram.end_sessions(NULL)", "22023");
}

#[test]
fn a_login_that_is_under_way_does_not_get_in_and_one_just_after_it_stays() {
    let (primary, mut db) = start_recording("");
    let standby = primary.standby();
    standby.admin().fails(END, "25006");
    for _ in 0..3 {
        let mut before = [&primary, &standby].map(under_way);
        db.run(END);
        standby.catch_up_with(&mut db);
        let mut after = [&primary, &standby].map(under_way);
        let mut at_once = [&primary, &standby].map(|server| Login::new("app", "pw").begin(server));
        assert_eq!(
            before.each_mut().map(|login| login.answer_challenge("pw").state.clone()),
            ["57P01"; 2]
        );
        wait_for_standby(&standby, &mut db);
        assert!(after.iter_mut().all(|login| login.answer_challenge("pw").is_in));
        assert!(at_once.iter_mut().all(|session| !session.is_ended()));
    }
}

#[test]
fn a_leaver_is_out_even_if_the_role_is_dropped_before_the_standby_replays_any_of_it() {
    let (primary, mut db) = start_recording("");
    db.scram_role("ann", "pw", 1);
    let twin = force_rotation(&mut db, "ann");
    let standby = primary.standby();
    let mut sessions = [&primary, &standby].map(|server| twin.login().begin(server));
    standby.admin().run("SELECT pg_wal_replay_pause()");
    db.run(&block("shutting-out.md", "sql", "NOLOGIN"));
    assert_ends(&mut sessions[0]);
    assert!(!twin.logs_in(&primary));
    db.run("DROP ROLE ann, ann_twin");
    assert!(!sessions[1].is_ended());
    standby.admin().run("SELECT pg_wal_replay_resume()");
    assert_ends(&mut sessions[1]);
}

#[test]
fn later_sessions_stay_after_a_restart_a_promotion_and_a_restore() {
    let (primary, mut db) = start_recording("");
    db.run(END);
    assert!(!output(&mut primary.client("pg_dumpall")).contains("ended the sessions"));
    let standby = primary.standby();
    standby.stop();
    db.run(END);
    standby.launch("");
    standby.catch_up_with(&mut db);
    let mut later = Login::new("app", "pw").begin(&standby);
    wait_for_standby(&standby, &mut db);
    primary.stop();
    primary.launch("");
    let mut there = standby.admin();
    there.run("SELECT pg_promote()");
    let mut sessions = [&primary, &standby].map(|server| Login::new("app", "pw").begin(server));
    wait_for_writer(&mut there);
    wait_for_writer(&mut primary.admin());
    assert!(!later.is_ended() && sessions.iter_mut().all(|session| !session.is_ended()));
    there.run(END);
    assert_ends(&mut later);
    assert_ends(&mut sessions[1]);
}

#[test]
fn a_locked_catalog_holds_up_no_login() {
    let (primary, mut db) = start_recording("");
    let standby = primary.standby();
    // The server's own first login reads that catalog.
    standby.admin();
    db.run("BEGIN; LOCK pg_shseclabel");
    primary.admin().run("CREATE TABLE flushes_the_lock ()");
    standby.catch_up_with(&mut primary.admin());
    let mut session = Login::new("app", "pw").begin(&standby);
    assert!(session.answer.is_in);
    db.run(&format!("{END}; COMMIT"));
    assert_ends(&mut session);
}

/// Slots and process ids are used again, and sessions come and go while others are ended.
#[test]
fn no_session_of_another_role_is_ended() {
    let (cluster, mut db) = start_recording("max_connections = 12\nmax_wal_senders = 0");
    std::thread::scope(|scope| {
        let bystander = scope.spawn(|| {
            for _ in 0..150 {
                let mut session = Login::new("new", "pw").begin(&cluster);
                assert!(session.answer.is_in && !session.is_ended());
                session.close();
            }
        });
        while !bystander.is_finished() {
            let leaving = Login::new("app", "pw").begin(&cluster);
            std::thread::scope(|scope| {
                scope.spawn(|| leaving.close());
                db.run(END);
            });
        }
    });
}

#[test]
fn a_session_lingers_on_any_server_once_its_password_is_gone() {
    let (primary, mut db) = start_recording("");
    db.run("ALTER ROLE app SUPERUSER");
    let standby = primary.standby();
    let mut sessions = [&primary, &standby].map(|server| Login::new("app", "pw").begin(server));
    let _without_password = primary.session("new");
    let mut after = |sql: &str| {
        db.run(sql);
        carry(&standby, &primary);
        db.findings("lingering_session")
    };
    assert_eq!(
        after(
            "SELECT scram.rehash('app', 'pw', 1); ALTER ROLE app PASSWORD 'pw'; ALTER ROLE new PASSWORD NULL"
        ),
        NONE
    );
    assert_eq!(after("ALTER ROLE app PASSWORD 'another'"), ["low|app|"]);
    // A later login of the same client hides nothing.
    assert!(primary.logs_in("app", "another"));
    assert_eq!(after("SELECT"), ["low|app|"]);
    assert_eq!(
        after("SELECT scram.start_rotation('app'); SELECT scram.finish_rotation('app', true)"),
        ["medium|app|"]
    );
    let detail = "SELECT detail FROM scram.findings WHERE code = 'lingering_session'";
    assert!(primary.admin().value(detail).contains("1 open session, 1 open session on server"));

    let [here, there] = &mut sessions;
    here.state("SELECT pg_terminate_backend(pg_backend_pid())");
    let oid = primary.admin().value("SELECT 'app'::regrole::oid");
    assert_eq!(after("DROP ROLE app, app_twin"), [format!("medium||dropped role {oid}")]);
    there.state("SELECT pg_terminate_backend(pg_backend_pid())");
    wait_until("no session lingers", || after("SELECT").is_empty());
}
