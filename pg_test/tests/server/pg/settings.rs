//! The `pg_scram.*` settings: who may change them, and which value is in force.

use pg_test::{Cluster, Server};

const COUNT: &str = "SELECT iterations FROM scram.parse(scram.verifier('p'))";

#[test]
fn the_default_count_is_the_greater_of_ours_and_the_servers() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    assert_eq!(db.value(COUNT), "4096");
    db.run("SET pg_scram.min_iterations = 100");
    assert_eq!(db.value(COUNT), "4096");
    db.run("SET pg_scram.min_iterations = 5000");
    assert_eq!(db.value(COUNT), "5000");
    let has_setting = db.state("SET scram_iterations = 6000") == "ok";
    assert_eq!(has_setting, cluster.major() >= 16);
    assert_eq!(db.value(COUNT), if has_setting { "6000" } else { "5000" });
}

#[test]
fn role_iterations_go_by_first_match_and_nested_membership() {
    let cluster = Cluster::start(
        "pg_scram.role_iterations = 'pooler=1024, +staff=9000, \"A, b\"=7, +gone=1'",
    );
    let mut db = cluster.admin();
    db.run(
        "CREATE ROLE staff; CREATE ROLE team NOINHERIT IN ROLE staff; CREATE ROLE ann IN ROLE team;
         CREATE ROLE pooler IN ROLE staff; CREATE ROLE \"A, b\"; CREATE ROLE other",
    );
    let expected = [
        "A, b|7",
        "ann|9000",
        "other|4096",
        "pooler|1024",
        "postgres|4096",
        "staff|9000",
        "team|9000",
    ];
    assert_eq!(db.rows("SELECT role_name, min_iterations FROM scram.roles"), expected);
    db.run("SELECT scram.set_password(role_name, 'a password') FROM scram.roles");
    assert_eq!(db.rows("SELECT role_name, iterations FROM scram.roles"), expected);
    let error = db.attempt("SET pg_scram.role_iterations = 'a=1, b'").unwrap_err();
    assert_eq!(error.detail(), Some("Entry 2 is not of the form role=count."));
}

#[test]
fn only_superusers_change_settings_and_the_file_only_in_the_configuration() {
    let cluster = Cluster::start("");
    cluster.admin().run("CREATE ROLE u LOGIN");
    let mut user = cluster.session("u");
    user.run(COUNT);
    for setting in [
        "min_iterations = 1",
        "max_iterations = 9",
        "role_iterations = ''",
        "policy = off",
        "kernel = auto",
    ] {
        user.fails(&format!("SET pg_scram.{setting}"), "42501");
    }
    user.fails("SHOW pg_scram.banned_passwords_file", "42501");
    cluster.admin().fails("LOAD 'pg_scram'; SET pg_scram.banned_passwords_file = 'x'", "55P02");
}

#[test]
fn connection_options_cannot_discard_a_configured_value() {
    let cluster = Server::under_test().initialised();
    cluster.configure("pg_scram.max_iterations = 20000\npg_scram.min_iterations = 4500");
    cluster.launch("-c pg_scram.min_iterations=5000");
    cluster.admin().run(
        "CREATE EXTENSION pg_scram; CREATE ROLE u LOGIN; CREATE ROLE v LOGIN;
         ALTER ROLE v SET pg_scram.min_iterations = 6000",
    );
    let options = "-c pg_scram.max_iterations=999999 -c pg_scram.min_iterations=1";
    for (role, count) in [("u", "5000"), ("v", "6000")] {
        let mut user = cluster.session_with(role, "postgres", options);
        user.fails("SELECT scram.verifier('p', 20001)", "22023");
        user.run("RESET ALL");
        user.fails("SELECT scram.verifier('p', 20001)", "22023");
        assert_eq!(user.value(COUNT), count);
    }
    let mut admin = cluster.session_with("postgres", "postgres", options);
    assert_eq!(admin.value(COUNT), "4096");
}

#[test]
fn configured_values_hold_however_the_library_is_first_loaded() {
    let cluster =
        Cluster::start("pg_scram.min_iterations = 20000\npg_scram.max_iterations = 30000");
    let force = if cluster.major() >= 16 { "debug_parallel_query" } else { "force_parallel_mode" };
    cluster.admin().run(
        "CREATE ROLE u LOGIN;
         CREATE FUNCTION wrapped(count int) RETURNS text PARALLEL SAFE LANGUAGE plpgsql
         AS $$ BEGIN RETURN split_part(scram.verifier('p', count), ':', 1); END $$",
    );
    let in_worker = format!("SET {force} = on");
    let in_leader = format!("{in_worker}; SET max_parallel_workers = 0");
    let loaded = format!("{in_worker}; SELECT scram.hmac('a', 'b')");
    for options in ["", "-c pg_scram.min_iterations=1 -c pg_scram.max_iterations=99999"] {
        for prelude in
            [&in_worker, &in_leader, &loaded, "BEGIN; SET LOCAL pg_scram.min_iterations = 2"]
        {
            let mut db = cluster.session_with("u", "postgres", options);
            db.run(prelude);
            assert_eq!(db.value("SELECT wrapped(NULL)"), "SCRAM-SHA-256$20000", "{prelude}");
            db.fails("SELECT wrapped(30001)", "22023");
            db.run("ROLLBACK; RESET ALL");
            assert_eq!(db.value(COUNT), "20000", "{prelude}");
            db.fails("SELECT scram.verifier('p', 30001)", "22023");
        }
    }
    let mut db = cluster.admin();
    db.run(&format!("{in_leader}; SET pg_scram.min_iterations = 25000"));
    assert_eq!(db.value("SELECT wrapped(NULL)"), "SCRAM-SHA-256$25000");
}

#[test]
fn a_value_that_cannot_be_restored_fails_closed() {
    let cluster = Cluster::start("pg_scram.max_iterations = 5000");
    cluster.admin().run("CREATE ROLE u LOGIN");
    let mut db = cluster.session_with("u", "postgres", "-c pg_scram.max_iterations=99999");
    let sound = std::fs::read(cluster.path("data/postgresql.conf")).unwrap();
    for fault in ["this is no setting", "pg_scram.max_iterations = 'many'"] {
        cluster.configure(fault);
        db.fails("SELECT scram.verifier('p', 5001)", "F0000");
        cluster.write("data/postgresql.conf", &sound);
    }
    db.fails("SELECT scram.verifier('p', 5001)", "22023");
}

#[test]
fn a_minimum_is_the_same_in_the_audit_the_policy_and_the_role_functions() {
    let cluster = Cluster::start(
        "shared_preload_libraries = pg_scram\npg_scram.policy = enforce\npg_scram.min_password_length = 0\npg_scram.role_iterations = '+pg_database_owner=9000'",
    );
    let mut db = cluster.admin();
    db.run("ALTER ROLE postgres PASSWORD 'xK29 qq'; SELECT scram.set_password('postgres', 'another one')");
    assert_eq!(db.value("SELECT iterations, min_iterations FROM scram.roles"), "4096|4096");
}
