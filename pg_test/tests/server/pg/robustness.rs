//! No argument may crash a backend or give an internal error, and no number of calls may leak
//! memory.

use pg_test::{Cluster, PENCIL, literal};

fn edge_values(sql_type: &str) -> Vec<String> {
    let pencil = literal(PENCIL);
    let values: &[&str] = match sql_type {
        "text" => &[
            "''",
            "'r'",
            "'critical'",
            "'pencil'",
            &pencil,
            "repeat('x', 63)",
            "repeat('x', 65535)",
            "repeat('é', 2049)",
            "repeat('x', 2000000)",
        ],
        "bytea" => &["''", "'\\x00'", "repeat('x', 2000000)"],
        "jsonb" => {
            &["'null'", "'[]'", "'{}'", "'1e100000'", "scram.report()", "scram.export_logins()"]
        }
        "boolean" => &["true", "false"],
        "integer" => &["-2147483648", "0", "1", "4096", "4097", "2147483647"],
        "text[]" => &[
            "'{}'",
            "'{NULL}'",
            "'{\"\"}'",
            "'{{r},{r}}'",
            "ARRAY[repeat('x', 65536)]",
            "array_fill(NULL::text, '{5000001}')",
        ],
        "integer[]" => &["'{}'", "'{NULL}'", "'{{1},{4096}}'", "'{2147483647}'"],
        "interval" => &["'0'", "'-178000000 years'", "'178000000 years'", "'1 us'"],
        "timestamp with time zone" => {
            &["'-infinity'", "'4713-01-01 BC'", "'294276-12-31 23:59:59+00'"]
        }
        other => panic!("no edge values for {other}"),
    };
    values.iter().chain(&["NULL"]).map(|value| format!("({value})::{sql_type}")).collect()
}

#[test]
fn no_argument_gives_an_internal_error_or_a_crash() {
    let cluster = Cluster::start(
        "shared_preload_libraries = pg_scram\npg_scram.max_iterations = 4096\nlog_min_error_statement = panic",
    );
    let mut db = cluster.admin();
    db.scram_role("r", "r", 2);
    let functions = db.rows(
        "SELECT proname, CASE WHEN provariadic <> 0 THEN 'VARIADIC ' END, oidvectortypes(proargtypes)
         FROM pg_proc WHERE pronamespace = 'scram'::regnamespace",
    );
    let exported = include_str!("../../../../src/lib.rs").matches(" handles ").count();
    assert_eq!(functions.len(), exported);
    for function in functions {
        let [name, variadic, types] = function.split('|').collect::<Vec<_>>()[..] else {
            panic!("{function}")
        };
        let lists =
            types.split(", ").filter(|t| !t.is_empty()).fold(vec![vec![]], |lists, sql_type| {
                let values = edge_values(sql_type);
                lists
                    .iter()
                    .flat_map(|list| {
                        values.iter().map(move |v| [&list[..], std::slice::from_ref(v)].concat())
                    })
                    .collect()
            });
        let states: Vec<String> = (lists.iter())
            .map(|list| {
                let sql =
                    format!("SELECT count(*) FROM scram.{name}({variadic}{})", list.join(", "));
                // A rotation can end only if one is open.
                let setup = match name {
                    "finish_rotation" | "cancel_rotation" => {
                        "BEGIN; SELECT scram.start_rotation('r');"
                    }
                    "start_rotation" => "BEGIN;",
                    _ => "",
                };
                let state = db.state(&format!("{setup}{sql}"));
                if !setup.is_empty() {
                    db.run("ROLLBACK");
                }
                assert!(
                    ["ok", "22023", "54000", "42622", "42704", "28P01", "23514"]
                        .contains(&state.as_str())
                        || (name, state.as_str()) == ("dry_run", "F0000")
                        || name.ends_with("_rotation") && state.starts_with("5500"),
                    "{state}: {sql}"
                );
                state
            })
            .collect();
        assert!(states.contains(&"ok".into()), "{name} never ran");
    }
}

#[test]
fn many_calls_leave_memory_flat() {
    let cluster =
        Cluster::start("log_min_messages = fatal\nclient_min_messages = error\njit = off");
    let mut db = cluster.admin();
    db.scram_role("r", "pé", 1);
    let secret = literal(&db.secret_of("r"));
    // `left(..., n)` keeps each call from being folded or cached.
    let pure = format!(
        "scram.verifier(left('pé', n + 1), 1) IS NULL OR NOT scram.verify(left('pé', n + 1), {secret})
         OR scram.hmac(int4send(n), int4send(n / 2)) = scram.pbkdf2(int4send(n), 's', 1)
         OR scram.verifier_batch(ARRAY[n::text], 1) IS NULL OR NOT scram.password_matches('r', left('pé', n + 1))
         OR NOT EXISTS (SELECT FROM scram.parse(left({secret}, n + 200)))
         OR NOT EXISTS (SELECT FROM scram.client_keys(left('pé', n + 1), {secret}))
         OR NOT EXISTS (SELECT FROM scram.set_password('r', left('pé', n + 1), 1))"
    );
    let one_query = |calls: u32| {
        format!("SELECT count(*) FROM (SELECT generate_series(1, {calls}) n) s WHERE {pure}")
    };
    let many_statements = |calls: u32| {
        format!(
            "DO $$ BEGIN FOR n IN 1..{calls} LOOP
                 PERFORM scram.hmac(int4send(n), 'key'), scram.verifier(n::text, 1), scram.parse(n::text);
                 IF n % 20 = 0 THEN
                     BEGIN PERFORM scram.verifier('', n); EXCEPTION WHEN invalid_parameter_value THEN END;
                 END IF;
                 IF n % 1000 = 0 THEN PERFORM scram.report(), scram.roles(), scram.audit_passwords(); COMMIT; END IF;
             END LOOP; END $$"
        )
    };
    let calls = if std::env::var_os("PG_TEST_FULL").is_some() { 1_000_000 } else { 200_000 };
    db.run(&one_query(10_000));
    db.run(&many_statements(10_000));
    let before = db.memory_kb("VmHWM");
    assert_eq!(db.value(&one_query(calls)), "0");
    let after_query = db.memory_kb("VmHWM");
    db.run(&many_statements(calls));
    let after_statements = db.memory_kb("VmHWM");
    // The smallest possible leak is 16 bytes a call, and this allows 4.
    assert!(
        after_statements < before + u64::from(calls) * 4 / 1024,
        "peak kB: {before}, {after_query}, {after_statements}"
    );
}
