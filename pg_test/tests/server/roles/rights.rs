//! The role functions need exactly the rights that `ALTER ROLE` needs.

use pg_test::Cluster;

#[test]
fn rights_equal_those_of_alter_role() {
    let cluster = Cluster::start("");
    let mut admin = cluster.admin();
    admin.run(
        "CREATE ROLE plain LOGIN; CREATE ROLE replica LOGIN REPLICATION; CREATE ROLE boss LOGIN SUPERUSER;
         CREATE ROLE creator LOGIN CREATEROLE; CREATE ROLE manager LOGIN CREATEROLE; CREATE ROLE stranger LOGIN;
         CREATE ROLE mere_admin LOGIN; CREATE ROLE deputy LOGIN CREATEROLE IN ROLE manager;
         GRANT plain, replica, boss TO manager, mere_admin WITH ADMIN OPTION;
         SELECT scram.set_password(role_name, 'right') FROM scram.roles",
    );
    let mut stranger = cluster.session("stranger");
    for call in [
        "set_password('stranger', 'x')",
        "rehash('stranger', 'x')",
        "set_random_password('stranger')",
        "password_matches('stranger', 'x')",
    ] {
        assert!(stranger.fails(&format!("SELECT scram.{call}"), "42501").contains("for function"));
    }
    admin.run("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA scram TO PUBLIC");

    let mut allowed = 0;
    for caller in
        ["boss", "creator", "manager", "deputy", "mere_admin", "plain", "replica", "stranger"]
    {
        let mut db = cluster.session(caller);
        let mut trial = |sql: &str| {
            db.run("BEGIN");
            let outcome = db
                .attempt(sql)
                .map(drop)
                .map_err(|e| (e.code().code().to_owned(), e.message().to_owned()));
            db.run("ROLLBACK");
            outcome
        };
        for role in ["plain", "replica", "boss", "creator", "nobody", "pg_monitor"] {
            for (clause, calls) in [
                ("", &["set_password(%)", "rehash(%)", "password_matches(%)"][..]),
                ("VALID UNTIL 'infinity'", &["set_password(%, NULL, 'infinity')"]),
            ] {
                let expected =
                    trial(&format!("ALTER ROLE {role} PASSWORD 'new' {clause}")).map_err(|e| e.0);
                allowed += usize::from(expected.is_ok());
                for call in calls {
                    let [right, wrong] = ["right", "wrong"].map(|guess| {
                        trial(&format!(
                            "SELECT scram.{}",
                            call.replace('%', &format!("'{role}', '{guess}'"))
                        ))
                    });
                    assert_eq!(right, wrong, "{caller} on {role}: {call}");
                    assert_eq!(right.map_err(|e| e.0), expected, "{caller} on {role}: {call}");
                }
                let until = if clause.is_empty() { "NULL" } else { "'infinity'" };
                let random =
                    trial(&format!("SELECT scram.set_random_password('{role}', NULL, {until})"));
                assert_eq!(random.map_err(|e| e.0), expected, "{caller} on {role}");
            }
        }
    }
    assert!((15..40).contains(&allowed), "both outcomes must be common: {allowed}");
}

#[test]
fn read_only_transactions_and_standbys_are_refused() {
    let primary = Cluster::start("");
    primary.admin().scram_role("r", "pw", 4096);
    let standby = primary.standby();
    for mut db in [
        primary.session_with("postgres", "postgres", "-c default_transaction_read_only=on"),
        standby.admin(),
    ] {
        for call in [
            "set_password('r', 'pw')",
            "set_password('r', 'new')",
            "rehash('r', 'stale')",
            "set_random_password('r')",
        ] {
            db.fails(&format!("SELECT scram.{call}"), "25006");
        }
        assert_eq!(db.value("SELECT scram.password_matches('r', 'pw')"), "t");
    }
}
