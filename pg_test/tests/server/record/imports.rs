//! What an import does with good, repeated, wrong and oversized input.

use std::fs;

use pg_test::recording::{export, import_sql, let_100_days_pass, stopped_with_clients, unused};
use pg_test::{Cluster, Login, NONE, Session, checkout, output, recorded, start_recording};
use serde_json::{Value, json};

const IMPORTS: &str = "data/pg_stat/pg_scram.imports";
const IMPORTED: &str =
    "SELECT c.* FROM scram.cluster_logins c JOIN scram.servers USING (server) WHERE NOT is_local";

/// This server's export, as if another one with this number had made it.
fn from_other(db: &mut Session, number: u32) -> Value {
    let mut json: Value = serde_json::from_str(&export(db)).unwrap();
    json["servers"] = json!([json["servers"][0]]);
    json["made_by"] = json!(format!("{number:016x}"));
    json["servers"][0]["id"] = json["made_by"].clone();
    json["servers"][0]["name"] = json!(format!("other{number}"));
    json["servers"][0]["is_primary"] = json!(false);
    json
}

/// A server on which `app` has logged in. So has `postgres`, by trust and then by peer.
fn start() -> (Cluster, Session) {
    let (cluster, db) = start_recording("");
    assert!(cluster.logs_in("app", "pw"));
    (cluster, db)
}

#[test]
fn the_newest_export_wins_in_any_order_and_a_servers_own_changes_nothing() {
    let (cluster, mut db) = start();
    let older = from_other(&mut db, 1);
    assert!(cluster.logs_in("new", "pw"));
    let newer = from_other(&mut db, 1);
    let mut results = Vec::new();
    for order in [[&older, &newer, &older], [&newer, &newer, &older]] {
        db.run("SELECT scram.reset_logins()");
        order.into_iter().for_each(|json| db.run(&import_sql(json)));
        results.push(db.rows(IMPORTED));
    }
    assert!(results[0] == results[1] && results[0].len() == 4, "{results:?}");
    assert_eq!(db.notices(), NONE);
    assert_eq!(
        cluster.own_log().last().unwrap(),
        "logins imported by \"postgres\": servers 1, clients 3, skipped 0"
    );

    let rows = db.rows("SELECT clients, skipped FROM scram.import_logins(scram.export_logins())");
    assert_eq!(rows, ["0|1", "4|0"]);
    assert!(db.notices().concat().contains("made under this server's own id"));
    cluster.stop_immediately();
    cluster.launch("");
    assert_eq!(cluster.admin().rows(IMPORTED), results[0]);
}

#[test]
fn only_roles_with_the_same_oid_and_name_are_taken_and_they_then_follow_the_role() {
    let (cluster, mut db) = start();
    db.md5_role("kept", "pw");
    assert!(cluster.logs_in("new", "pw") && cluster.logs_in("kept", "pw"));
    let json = from_other(&mut db, 1);
    db.run("DROP ROLE app; CREATE ROLE app LOGIN; ALTER ROLE new RENAME TO renamed");
    assert_eq!(db.rows(&import_sql(&json)), ["other1|3|2"]);
    let names = format!("SELECT DISTINCT role_name FROM ({IMPORTED}) i ORDER BY 1");
    db.run("ALTER ROLE kept RENAME TO later");
    assert_eq!(db.rows(&names), ["later", "postgres"]);
    db.run("SELECT scram.reset_logins('later')");
    assert_eq!(db.rows(&names), ["postgres"]);
}

#[test]
fn an_open_session_is_a_login_at_the_time_of_the_export() {
    let (cluster, mut db) = start();
    let _pool = cluster.session("new");
    db.run("SELECT scram.reset_logins('new')");
    let json = from_other(&mut db, 1);
    db.run(&import_sql(json));
    let sql = "SELECT role_name, method, last_login = as_of FROM scram.cluster_logins JOIN scram.servers USING (server) \
               WHERE NOT is_local ORDER BY 1, 2";
    assert_eq!(db.rows(sql), ["app|md5|f", "new|unknown|t", "postgres|peer|t", "postgres|trust|t"]);
}

#[test]
fn wrong_input_is_refused_and_changes_nothing() {
    let (cluster, mut db) = start();
    let good = from_other(&mut db, 1);
    db.run(&import_sql(&good));
    let before = fs::read(cluster.path(IMPORTS)).unwrap();
    let with = |pointer: &str, value: &str| {
        let mut json = good.clone();
        *json.pointer_mut(pointer).unwrap() = json!("HOLE");
        json.to_string().replace("\"HOLE\"", value)
    };
    let deep = format!("{}{}", "[".repeat(3000), "]".repeat(3000));
    for (json, message) in [
        ("null".into(), "expected an object"),
        ("[\"pg_scram logins\", 1]".into(), "expected an object"),
        (json!("{}").to_string(), "expected an object"),
        ("{}".into(), "missing field `format`"),
        (
            "{\"format\": \"pg_scram logins\", \"version\": 3, \"servers\": 5}".into(),
            "newer than ours",
        ),
        (with("/servers", &deep), "invalid type: sequence"),
        (with("/servers/0/name", &deep), "expected a string"),
        (with("/servers/0/name", &format!("\"{}\"", "x".repeat(1 << 20))), "too long"),
        (with("/servers/0/name", "\"é\""), "not ASCII"),
        (with("/servers/0/watched_seconds", "1e100000"), "a number"),
        (with("/servers/0/watched_seconds", "-1"), "integer `-1`"),
        (with("/servers/0/clients/0/logins", "0.5"), "client 1: invalid type: floating point"),
        (with("/servers/0/as_of", "\"9999-12-31T23:59:59Z\""), "in the future"),
    ] {
        let error = db.fails(&import_sql(&json), "22023");
        assert!(error.contains(message) && error.len() < 300, "{json:.100}: {error}");
    }
    db.fails("SELECT scram.import_logins(NULL)", "22023");
    assert!(fs::read(cluster.path(IMPORTS)).unwrap() == before);
}

#[test]
fn extreme_values_and_hostile_names_stay_text_in_any_encoding() {
    let (cluster, mut db) = start();
    let mut latin1 = cluster.database("latin1", "LATIN1");
    latin1.md5_role("café", "pw");
    assert!(Login::new(b"caf\xe9", "pw").at(&cluster).is_in);
    let mut json = from_other(&mut db, 1);
    let server = &mut json["servers"][0];
    server["name"] = json!("<b>%0ALOG:  pg_scram: forged%FF");
    server["watched_seconds"] = json!(u32::MAX);
    for client in server["clients"].as_array_mut().unwrap() {
        client["logins"] = json!(i64::MAX);
        client["first_login"] = json!("1970-01-01T00:00:00Z");
        client["last_failure"] = json!("9999-12-31T23:59:59Z");
        client["application_name"] = json!("%FF'; --");
    }
    assert!(db.value(&import_sql(&json)).starts_with("<b>\\x0aLOG:  pg_scram: forged\\xff|"));
    let sql = format!(
        "SELECT role_name, application_name, logins, last_failure < now() FROM ({IMPORTED}) i WHERE role_name ~ 'caf'"
    );
    assert_eq!(db.value(&sql), "caf\\xe9|\\xff'; --|9223372036854775807|t");
    assert_eq!(latin1.value(&sql), "café|ÿ'; --|9223372036854775807|t");
    assert!(export(&mut latin1).is_ascii());
    let page = db.value("SELECT scram.report_html()");
    assert!(page.contains(";\\x0aLOG:  pg_scram: forged\\xff") && !page.contains("<b>\\x0a"));
    assert!(!cluster.log().contains("forged"));
}

#[test]
fn an_export_over_the_limit_is_refused_within_a_cap_on_memory() {
    let (cluster, mut db) = start();
    let json = from_other(&mut db, 1);
    let many = |element: &str, count: u32| {
        format!("(SELECT jsonb_agg({element}) FROM generate_series(1, {count}))")
    };
    db.run(&format!(
        "CREATE TABLE inputs (j jsonb); CREATE TABLE good AS SELECT '{json}'::jsonb AS j"
    ));
    for (path, list) in [
        ("servers", many("j->'servers'->0 || jsonb_build_object('name', generate_series)", 101)),
        ("servers,0,clients", many("generate_series", 300_001)),
        ("servers,0,roles", many("generate_series", 900_000)),
    ] {
        db.run(&format!("INSERT INTO inputs SELECT jsonb_set(j, '{{{path}}}', {list}) FROM good"));
    }
    // As text, each of these would have gigabytes.
    for number in ["1e100000", "0e-16000"] {
        let list = many(&format!("'{number}'::jsonb"), 200_000);
        db.run(&format!(
            "INSERT INTO inputs SELECT j || jsonb_build_object('x', {list}) FROM good"
        ));
    }
    let mut capped = cluster.admin();
    capped.run("SELECT scram.import_logins(j) FROM good");
    let cap = format!("--as={}:", (capped.memory_kb("VmSize") + 30_000) * 1024);
    let pid = capped.value("SELECT pg_backend_pid()");
    output(cluster.as_owner("/usr/bin/prlimit").args(["--pid", &pid, &cap]));
    for (row, (state, message)) in [
        ("54000", "has more than 100 servers"),
        ("54000", "has more than 300000 clients"),
        ("54000", "has more than 500000 roles"),
        ("22023", "is malformed: a number has too many digits"),
        ("22023", "is malformed: a number has too many digits"),
    ]
    .into_iter()
    .enumerate()
    {
        let sql =
            format!("SELECT scram.import_logins(j) FROM (TABLE inputs OFFSET {row} LIMIT 1) i");
        assert_eq!(capped.fails(&sql, state), format!("the export {message}"));
    }
}

#[test]
fn running_out_of_memory_fails_one_import_and_a_large_one_evicts_no_client() {
    let cluster = stopped_with_clients(50_000);
    cluster.launch("");
    let mut db = cluster.admin();
    db.run("CREATE TABLE big AS SELECT jsonb_set(scram.export_logins(), '{servers,0,id}', '\"00000000000000ff\"') AS j");
    let import = "SELECT clients FROM big, scram.import_logins(j)";
    let mut outcomes = Vec::new();
    for spare_mb in [5, 30, 45, 400] {
        let mut capped = cluster.admin();
        let cap = format!("--as={}:", (capped.memory_kb("VmSize") + spare_mb * 1024) * 1024);
        let pid = capped.value("SELECT pg_backend_pid()");
        output(cluster.as_owner("/usr/bin/prlimit").args(["--pid", &pid, &cap]));
        outcomes.push(capped.state(import));
        assert_eq!(cluster.path(IMPORTS).exists(), outcomes.contains(&"ok".into()));
    }
    outcomes.dedup();
    assert_eq!(outcomes, ["53200", "ok"]);
    assert_eq!(db.rows("SELECT clients FROM scram.servers"), ["50002"; 2]);
    let again = "DO $$ BEGIN LOOP PERFORM scram.import_logins(j) FROM big; END LOOP; END $$";
    crate::assert_cancels(&mut db, again);
    assert_eq!(db.value(import), "50002");
}

#[test]
fn imports_at_once_all_count_and_the_oldest_server_goes_when_there_is_no_room() {
    let (cluster, mut db) = start();
    let exports: Vec<Value> = (1..=101).map(|number| from_other(&mut db, number)).collect();
    std::thread::scope(|scope| {
        for share in exports[..100].chunks(20) {
            let mut db = cluster.admin();
            scope.spawn(move || share.iter().for_each(|json| db.run(&import_sql(json))));
        }
    });
    let kept = "SELECT count(*), bool_or(server = 'other1') FROM scram.servers WHERE NOT is_local";
    assert_eq!(db.value(kept), "100|t");
    db.run(&import_sql(&exports[100]));
    assert!(db.notices().concat().contains("server other1 is not kept"));
    assert_eq!(db.value(kept), "100|f");
    assert_eq!(db.value("SELECT count(*) FROM scram.import_logins(scram.export_logins())"), "100");
    assert_eq!(recorded(&mut db, "role_name"), ["app"]);
}

#[test]
fn damaged_imports_are_unknown_and_never_nothing() {
    let (cluster, _) = start_recording("");
    let_100_days_pass(&cluster);
    let mut db = cluster.admin();
    let json = from_other(&mut db, 1);
    db.run(&import_sql(&json));
    assert_eq!(unused(&mut db), ["app", "new"]);
    cluster.write(IMPORTS, &fs::read(cluster.path(IMPORTS)).unwrap()[..100]);
    assert_eq!(
        db.value("SELECT state FROM scram.checks WHERE code = 'unused_role'"),
        "not_checked"
    );
    db.fails("TABLE scram.cluster_logins", "XX001");
    export(&mut db);
    assert!(db.notices().concat().contains("the export has no imports"));
    db.run(&import_sql(&json));
    assert!(unused(&mut db).len() == 2 && cluster.path(&format!("{IMPORTS}.bad")).exists());
}

#[test]
fn the_audit_reports_any_damage_to_the_imports_with_the_cure() {
    let (cluster, mut db) = start();
    let json = from_other(&mut db, 1);
    db.run(&import_sql(&json));
    let whole = fs::read(cluster.path(IMPORTS)).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 40] ^= 1;
    for damaged in [&whole[..whole.len() - 1], &[], &flipped] {
        assert_eq!(db.findings("record_inactive"), NONE);
        cluster.write(IMPORTS, damaged);
        // Nothing but the cure makes the finding go away.
        db.run("CREATE ROLE passing LOGIN; DROP ROLE passing");
        db.attempt("SELECT scram.ask_again('app')").ok();
        let finding =
            db.value("SELECT severity, fix FROM scram.findings WHERE code = 'record_inactive'");
        assert!(
            finding.starts_with("medium|") && finding.contains("import the logins"),
            "{finding}"
        );
        db.run(&import_sql(&json));
    }
}

#[test]
fn an_export_names_each_server_that_it_has_no_room_for() {
    let (_cluster, mut db) = start();
    let json = from_other(&mut db, 1);
    db.run(&format!("CREATE TABLE model AS SELECT '{json}'::jsonb AS j"));
    for number in 1..=3 {
        db.run(&format!(
            "SELECT scram.import_logins(jsonb_set(j, '{{servers,0}}', j #> '{{servers,0}}' || jsonb_build_object(
                 'id', '000000000000000{number}', 'name', 'other{number}', 'as_of', '2026-01-0{number}T00:00:00Z',
                 'clients', (SELECT jsonb_agg(client) FROM jsonb_path_query_first(j, '$.servers[0].clients[0]') client, generate_series(1, 100000)))))
             FROM model"
        ));
    }
    assert_eq!(db.notices(), NONE);
    assert_eq!(db.value("SELECT jsonb_array_length(scram.export_logins() -> 'servers')"), "3");
    assert_eq!(db.notices(), ["WARNING: the export leaves out the record of server other1"]);
}

#[test]
fn the_export_of_each_release_and_that_of_the_manual_are_imported_whole() {
    let (_cluster, mut db) = start_recording("");
    let released =
        fs::read_to_string(checkout().join("pg_test/released/0.3.0.export.json")).unwrap();
    db.run("DROP ROLE app, new; CREATE ROLE billing LOGIN");
    for (json, clients) in [(released, "2|0"), (pg_test::manual::example("export.json"), "1|0")] {
        let parsed: Value = serde_json::from_str(&json).unwrap();
        let oid = &parsed["servers"][0]["roles"].as_array().unwrap().last().unwrap()["oid"];
        db.run(&format!("UPDATE pg_authid SET oid = {oid} WHERE rolname = 'billing'"));
        assert!(db.value(&import_sql(json)).ends_with(clients));
    }
}
