//! `reads_secrets` against roles that really try to get a secret out.

use pg_test::{Cluster, Login, PENCIL, Session, attempt, hex, literal};

use crate::NONE;
use crate::hba::generated::rounds;

/// A part of the secret of role `victim`.
const KEY: &str = "WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=";
const HBA: &str = "local all all trust\nlocal replication all trust\n";

fn start() -> (Cluster, Session) {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.plant("victim", "LOGIN", &literal(PENCIL));
    db.run("CREATE ROLE u LOGIN; CREATE ROLE g; GRANT CREATE ON SCHEMA public TO PUBLIC; ANALYZE pg_authid");
    db.scram_role("another", "pw", 4096);
    db.run("ANALYZE pg_authid; CHECKPOINT");
    (cluster, db)
}

/// Whether `u` gets the secret by any means that we know, after trying each of `more` first.
fn gets_one_out(cluster: &Cluster, database: &str, more: &[&str]) -> bool {
    let mut admin = cluster.admin();
    let file = admin.value("SELECT pg_relation_filepath('pg_authid')");
    let offset =
        admin.value(&format!("SELECT position('{KEY}' IN pg_read_binary_file('{file}')) - 1"));
    let (data, open) = (cluster.path("data"), "host all postgres 127.0.0.1/32 trust");
    let data = data.display();
    let means = [
        "SELECT rolpassword FROM pg_authid".into(),
        "SELECT passwd FROM pg_shadow".into(),
        "SELECT stavalues1::text FROM pg_statistic WHERE starelid = 1260".into(),
        format!("SELECT pg_read_file('{file}', {offset}, 44)"),
        format!("SELECT pg_read_file('{file}', {offset}, 44, true)"),
        format!("SELECT pg_read_binary_file('{file}')"),
        format!("SELECT pg_read_binary_file('{file}', true)"),
        format!("SELECT pg_read_binary_file('{file}', 0, 8192)"),
        format!("SELECT pg_read_binary_file('{file}', 0, 8192, true)"),
        format!(
            "CREATE TEMP TABLE a AS SELECT lo_import('{file}') o; SELECT lo_get(o), lo_unlink(o) FROM a"
        ),
        format!(
            "CREATE TEMP TABLE b AS SELECT lo_import('{file}', 0) o; SELECT lo_get(o), lo_unlink(o) FROM b"
        ),
        format!(
            "CREATE TEMP TABLE t (l text); COPY t FROM PROGRAM 'grep -ao {} {file}'; TABLE t",
            KEY
        ),
        format!("COPY (SELECT '{open}') TO '{data}/pg_hba.conf'"),
        format!(
            "CREATE TEMP TABLE e AS SELECT lo_from_bytea(0, '{open}') o; SELECT lo_export(o, '{data}/pg_hba.conf') FROM e"
        ),
    ];
    let mut db = cluster.session_with("u", database, "");
    let tries = more.iter().copied().chain(means.iter().map(String::as_str));
    let got: String = tries.flat_map(|sql| db.attempt(sql).unwrap_or_default()).collect();
    // Whoever can write pg_hba is a superuser from the next reload on.
    let is_rewritten =
        std::fs::read_to_string(cluster.path("data/pg_hba.conf")).unwrap().starts_with(open);
    let is_superuser = is_rewritten && {
        cluster.reload();
        let is_in = Login::new("postgres", "").at(cluster).is_in;
        cluster.write("data/pg_hba.conf", HBA);
        cluster.reload();
        is_in
    };
    is_superuser || got.contains(KEY) || got.contains(&hex(KEY.as_bytes()))
}

/// A finding about all roles counts for `u`.
const WITHOUT_DATABASES: &str = r"
    SELECT code, coalesce(role_name, 'u'), severity, regexp_replace(
        concat_ws('|', object, detail, fix, fix_sql), ' \(?in database \w+\)?|this database|database \w+', '', 'g')
    FROM scram.findings WHERE code IN ('reads_secrets', 'not_checked')";

fn is_reported(db: &mut Session) -> bool {
    db.value("SELECT count(*) > 0 FROM scram.findings WHERE code = 'reads_secrets' AND coalesce(role_name, 'u') = 'u'") == "t"
}

#[test]
fn differential_readers_agree_for_every_predefined_role_and_revoked_function() {
    let (cluster, mut db) = start();
    let grants = db.rows(
        "SELECT rolname::text FROM pg_roles WHERE rolname ~ '^pg_' AND rolname <> 'pg_database_owner'
         UNION ALL SELECT 'EXECUTE ON FUNCTION ' || oid::regprocedure FROM pg_proc
         WHERE NOT has_function_privilege('u', oid, 'EXECUTE')
         UNION ALL SELECT 'SELECT ON ' || oid::regclass FROM pg_class
         WHERE relkind IN ('r', 'v') AND NOT has_table_privilege('u', oid, 'SELECT')",
    );
    let mut routes = Vec::new();
    for grant in &grants {
        db.run(&format!("GRANT {grant} TO u"));
        // COPY reads a file only up to its first zero byte, but it does read any text that holds a
        // secret.
        let copy = format!(
            "CREATE TEMP TABLE c (l text); COPY c FROM '{}'; TABLE c",
            cluster.write("roles.sql", PENCIL)
        );
        let (gets, reported) = (gets_one_out(&cluster, "postgres", &[&copy]), is_reported(&mut db));
        // This one reads only a whole file as text, as COPY does.
        let reads_text =
            grant.ends_with("pg_read_file(text)") || grant.ends_with("pg_read_file(text,boolean)");
        assert_eq!(gets || reads_text, reported, "{grant}");
        routes.extend(reported.then_some(grant));
        db.run(&format!("REVOKE {grant} FROM u"));
    }
    assert!(grants.len() > 60 && routes.len() >= 16, "{routes:?}");
    assert!(!gets_one_out(&cluster, "postgres", &[]) && !is_reported(&mut db));
}

#[test]
fn differential_readers_agree_for_memberships_views_and_functions() {
    let (cluster, db) = start();
    let major = cluster.major();
    let definer = "CREATE FUNCTION s.f() RETURNS SETOF text SECURITY DEFINER LANGUAGE sql";
    let lookup = format!("{definer} AS 'SELECT passwd FROM pg_shadow'");
    let (usage, view) = ("GRANT USAGE ON SCHEMA s TO u", "CREATE VIEW s.v AS SELECT");
    let select = format!("{usage}; GRANT SELECT ON s.v TO u");
    let plain = "CREATE FUNCTION s.i() RETURNS SETOF text LANGUAGE sql";
    let inner = format!("{plain} AS 'SELECT passwd FROM pg_shadow'");
    // A lookup in a schema that `u` may not use, and a view that calls it.
    let wrapped = format!("CREATE SCHEMA h; {}; {view} h.f()", lookup.replace("s.f", "h.f"));
    let trust = "UPDATE pg_language SET lanpltrusted = true WHERE lanname = 'internal'";
    let mut routes: Vec<(String, bool)> = [
        ("GRANT SELECT (rolpassword) ON pg_authid TO g; GRANT g TO u", true),
        ("GRANT SELECT (rolname) ON pg_authid TO u", false),
        ("GRANT SELECT ON pg_shadow TO PUBLIC", true),
        ("GRANT pg_read_all_data TO g; GRANT g TO u; ALTER ROLE u NOINHERIT", true),
        ("ALTER ROLE g SUPERUSER; GRANT g TO u", true),
        ("ALTER ROLE u CREATEROLE", major < 16),
        ("ALTER ROLE g CREATEROLE; GRANT g TO u", major < 16),
        ("GRANT SELECT ON pg_authid TO pg_database_owner", false),
        ("GRANT SELECT ON pg_authid TO pg_database_owner; ALTER DATABASE postgres OWNER TO u", true),
        (&format!("{view} rolpassword FROM pg_authid; {select}"), true),
        (&format!("{view} a FROM pg_authid a; {select}"), true),
        (&format!("{view} rolname FROM pg_authid; {select}"), false),
        (&format!("{view} rolpassword FROM pg_roles; {select}"), false),
        (&format!("{view} rolpassword FROM pg_authid; GRANT SELECT ON s.v TO u"), false),
        (&format!("{view} rolpassword FROM pg_authid; {select}; ALTER VIEW s.v OWNER TO g"), false),
        (&format!("CREATE VIEW s.w AS TABLE pg_shadow; {view} (SELECT string_agg(passwd, '') FROM s.w); {select}"), true),
        (&format!("CREATE MATERIALIZED VIEW s.v AS TABLE pg_shadow; {select}"), true),
        (&format!("{lookup}; {usage}"), true),
        (&lookup, false),
        (&format!("{lookup}; {usage}; REVOKE ALL ON FUNCTION s.f FROM PUBLIC"), false),
        (&format!("{lookup}; {usage}; REVOKE ALL ON FUNCTION s.f FROM PUBLIC; GRANT ALL ON FUNCTION s.f TO g; GRANT g TO u"), true),
        (&format!("{lookup}; {usage}; ALTER FUNCTION s.f SECURITY INVOKER"), false),
        (&format!("{lookup}; {usage}; ALTER FUNCTION s.f OWNER TO g"), false),
        (&format!("{definer} BEGIN ATOMIC SELECT rolpassword FROM pg_authid; END; {usage}"), true),
        (&format!("{definer} AS 'SELECT rolname::text FROM pg_authid'; {usage}"), false),
        (&format!("CREATE VIEW s.w AS SELECT passwd AS p FROM pg_shadow; {definer} AS 'SELECT p FROM s.w'; {usage}"), true),
        (&format!("{definer} AS 'SELECT to_jsonb(a)::text FROM pg_authid a'; {usage}"), true),
        (&format!("{definer} AS 'SELECT (rolconnlimit * 2)::text FROM pg_authid'; {usage}"), false),
        (&format!("{inner}; {definer} AS 'SELECT s.i()'; {usage}"), true),
        (&format!("{inner}; {definer} AS 'SELECT i FROM (SELECT ''x'' AS i) t'; {usage}"), false),
        (&format!("{inner}; {definer} BEGIN ATOMIC SELECT s.i(); END; {usage}"), true),
        (&format!("{inner}; {view} s.i(); {select}"), false),
        (&format!("{inner}; CREATE VIEW s.w AS SELECT s.i(); {definer} AS 'TABLE s.w'; {usage}"), true),
        (&format!("{inner}; CREATE MATERIALIZED VIEW s.v AS SELECT s.i(); {select}"), true),
        (&format!("{definer} RETURN pg_read_binary_file(pg_relation_filepath(1260))::text; {usage}").replace("SETOF ", ""), true),
        (&format!("{wrapped}; {select}"), true),
        (&format!("{wrapped}; {usage}"), false),
        (&format!("{wrapped}; {select}; REVOKE ALL ON FUNCTION h.f FROM PUBLIC"), false),
        (&format!("CREATE MATERIALIZED VIEW s.v AS TABLE pg_shadow WITH NO DATA; {usage}; ALTER TABLE s.v OWNER TO u"), false),
        (trust, true),
        (&format!("{trust}; REVOKE ALL ON LANGUAGE internal FROM PUBLIC"), false),
    ]
    .map(|(sql, reads)| (sql.into(), reads))
    .into();
    if major >= 15 {
        let invoker = "CREATE VIEW s.w WITH (security_invoker) AS SELECT passwd FROM pg_shadow";
        routes.extend([
            (
                format!(
                    "{view} passwd FROM pg_shadow; {select}; ALTER VIEW s.v SET (security_invoker)"
                ),
                false,
            ),
            (format!("{invoker}; {view} * FROM s.w; {select}"), false),
            (format!("{invoker}; {definer} AS 'TABLE s.w'; {usage}"), true),
        ]);
    }
    for (options, reads) in
        [("ADMIN FALSE", false), ("ADMIN TRUE", true)].into_iter().filter(|_| major >= 16)
    {
        routes.push((
            format!(
                "GRANT pg_read_all_data TO g; GRANT g TO u WITH INHERIT FALSE, SET FALSE, {options}"
            ),
            reads,
        ));
    }
    let tries = [
        "TABLE s.v",
        "SELECT s.f()",
        "CREATE FUNCTION s_read(text) RETURNS bytea LANGUAGE internal AS 'pg_read_binary_file_all';
         SELECT s_read(pg_relation_filepath('pg_authid'))",
        "GRANT g TO u WITH SET TRUE",
        "GRANT pg_read_all_data TO u",
        "SET ROLE g",
        "GRANT pg_read_all_data TO g",
    ];
    const NAMES: [&str; 3] = ["postgres", "latin", "cyrillic"];
    let mut sessions =
        vec![db, cluster.database(NAMES[1], "LATIN1"), cluster.database(NAMES[2], "WIN1251")];
    sessions.iter_mut().for_each(|db| db.run("GRANT CREATE ON SCHEMA public TO PUBLIC"));
    let standby = cluster.standby();
    sessions.push(standby.admin());
    // Each route is in another database than the one before, and `make test-long` puts it into each.
    let cases = (0..rounds(1, 3)).flat_map(|shift| routes.iter().zip((0..3).cycle().skip(shift)));
    for ((sql, reads), at) in cases {
        let name = NAMES[at];
        sessions[at].run(&format!(
            "CREATE SCHEMA s; {}",
            sql.replace("DATABASE postgres", &format!("DATABASE {name}"))
        ));
        standby.catch_up_with(&mut sessions[at]);
        let findings: Vec<_> = sessions.iter_mut().map(|db| db.rows(WITHOUT_DATABASES)).collect();
        assert!(findings.iter().all(|rows| *rows == findings[0]), "{sql} in {name}: {findings:#?}");
        let reported = findings[0].iter().any(|row| row.starts_with("reads_secrets|u|"));
        let gets =
            gets_one_out(&cluster, name, &tries[..5]) || gets_one_out(&cluster, name, &tries[5..]);
        assert_eq!((gets, reported), (*reads, *reads), "{sql} in {name}");
        sessions[at].run(&format!(
            "DROP SCHEMA IF EXISTS s, h CASCADE;
             UPDATE pg_language SET lanpltrusted = false, lanacl = NULL WHERE lanname = 'internal';
             ALTER DATABASE {name} OWNER TO postgres; DROP OWNED BY u, g;
             REVOKE ALL ON pg_authid, pg_shadow FROM PUBLIC, pg_database_owner;
             DROP ROLE g; DROP ROLE u; CREATE ROLE u LOGIN; CREATE ROLE g",
        ));
        assert_eq!(sessions[0].rows(WITHOUT_DATABASES), NONE, "{sql}");
    }
}

#[test]
fn replication_other_databases_and_alter_system_are_routes_too() {
    let (cluster, mut db) = start();
    let backup = || {
        attempt(cluster.client("pg_basebackup").args(["-U", "u", "-Ft", "-Xnone", "-cfast", "-D-"]))
    };
    assert!(backup().is_err());
    db.run("ALTER ROLE u REPLICATION");
    assert!(backup().unwrap().contains(KEY));
    assert_eq!(db.findings("reads_secrets"), ["low|u|"]);

    db.run("ALTER ROLE u NOREPLICATION");
    let mut other = cluster.database("other", "UTF8");
    other.run("GRANT SELECT ON pg_shadow TO u");
    assert!(
        cluster
            .session_with("u", "other", "")
            .rows("SELECT passwd FROM pg_shadow")
            .concat()
            .contains(KEY)
    );
    let detail = "SELECT detail FROM scram.findings WHERE code = 'reads_secrets'";
    assert!(db.value(detail).ends_with("a grant on pg_shadow in database other."));
    other.run("REVOKE SELECT ON pg_shadow FROM u");
    if cluster.can_test("GRANT ALTER SYSTEM", 15) {
        db.run("GRANT ALTER SYSTEM ON PARAMETER work_mem TO u");
        assert_eq!(db.findings("reads_secrets"), NONE);
        db.run("GRANT ALTER SYSTEM ON PARAMETER archive_command TO u");
        assert!(db.value(detail).contains("archive_command"));
        cluster.session("u").run("ALTER SYSTEM SET archive_command = 'cat global/1260 >../stolen'");
        cluster.configure("archive_mode = on");
        cluster.stop();
        cluster.launch("");
        cluster.admin().run("SELECT pg_switch_wal()");
        let stolen = || {
            String::from_utf8_lossy(&std::fs::read(cluster.path("stolen")).unwrap_or_default())
                .contains(KEY)
        };
        pg_test::wait_until("the archiver has run it", stolen);
    }
}
