//! The programs that people set passwords with, unchanged, on a server that records every statement.

use pg_test::{Cluster, attempt, output, tool};

use crate::manual::run_ansible;

const MARKER: &str = "Zq7";

fn start(library: &str) -> Cluster {
    let cluster = Cluster::start(&format!(
        "shared_preload_libraries = 'pg_stat_statements{library}'\nlog_statement = all\npg_stat_statements.track = all"
    ));
    cluster.admin().run("CREATE EXTENSION pg_stat_statements");
    cluster
}

/// Runs `program` on a stock server, where it must leak, and on ours. Afterwards `app` must have the password.
fn assert_leaks_only_without_us(program: impl Fn(&Cluster)) {
    for (library, leaks) in [("", true), (", pg_scram", false)] {
        let cluster = start(library);
        program(&cluster);
        let statements = cluster.admin().rows("SELECT query FROM pg_stat_statements").concat();
        let shows_secret =
            |text: &str| [MARKER, "SCRAM-SHA-256$4096"].iter().any(|secret| text.contains(secret));
        assert_eq!(
            [cluster.log(), statements].map(|text| shows_secret(&text)),
            [leaks; 2],
            "{}",
            cluster.log()
        );
        assert!(cluster.logs_in("app", "Zq7 it's"));
    }
}

#[test]
fn psql_leaks_nothing() {
    let script = "CREATE ROLE app LOGIN PASSWORD :'password';\nCREATE ROLE app LOGIN PASSWORD :'password';\n\
                  ALTER ROLE app PASSWORD :\"password\";\n\
                  SELECT format('ALTER ROLE %I PASSWORD %L', 'app', :'password') \\gexec\n\\password app\n";
    assert_leaks_only_without_us(|cluster| {
        cluster.write("script.sql", script);
        // Without a terminal, psql reads the new password from its input.
        let psql = r#"printf '%s\n' "$1" "$1" | setsid -w psql -X -v password="$1" -f script.sql"#;
        cluster.shell(psql, &["Zq7 it's"]).unwrap();
        assert!(cluster.log().contains("statement: ALTER USER"));
    });
}

#[test]
fn ansibles_postgresql_user_leaks_nothing() {
    let tasks = "- community.postgresql.postgresql_user: {name: app, password: Zq7 first}\n\
                 - community.postgresql.postgresql_user: {name: app, password: \"Zq7 it's\"}\n";
    assert_leaks_only_without_us(|cluster| drop(run_ansible(cluster, tasks, "").unwrap()));
}

#[test]
fn psycopg2_with_parameters_leaks_nothing() {
    let program = r#"
import psycopg2
connection = psycopg2.connect('')
connection.autocommit = True
cursor = connection.cursor()
cursor.execute('CREATE ROLE app LOGIN PASSWORD %s', ['Zq7\\'])
try:
    cursor.execute('CREATE ROLE app LOGIN PASSWORD %(password)s', {'password': 'Zq7'})
except psycopg2.errors.DuplicateObject:
    cursor.execute('SELECT scram.set_password(%s, %s)', ['app', "Zq7 it's"])
"#;
    assert_leaks_only_without_us(|cluster| {
        drop(output(cluster.client(tool("python/bin/python")).args(["-c", program])))
    });
}

#[test]
fn a_restore_of_pg_dumpall_leaks_nothing() {
    let source = Cluster::start("");
    source.admin().run(
        "CREATE ROLE app LOGIN PASSWORD 'Zq7 it''s'; ALTER ROLE app SET app.secret = 'Zq7';
         CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
         CREATE USER MAPPING FOR app SERVER s OPTIONS (user 'u', password 'Zq7');
         CREATE SUBSCRIPTION sub CONNECTION 'host=/nowhere password=Zq7' PUBLICATION p WITH (connect = false);
         CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $$ SELECT 'postgres://u:Zq7@h' $$",
    );
    let dump = output(&mut source.client("pg_dumpall"));
    assert_leaks_only_without_us(|cluster| {
        let file = cluster.write("dump.sql", &dump);
        // The second time, everything exists already.
        for _ in 0..2 {
            attempt(cluster.client("psql").args(["-Xq", "-f", &file])).unwrap();
        }
        assert!(cluster.log().contains("role \"app\" already exists"));
    });
}
