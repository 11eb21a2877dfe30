//! The report in a real browser. Screenshots go to `target/report`.

use pg_test::{Cluster, Login, checkout, command, output, raw_text, tool};
use serde_json::{Value, json};

const HOSTILE: &str = "<img src=//127.0.0.1:1/x onerror=alert(1)></style>\"'";

/// What `inspect.js` sees of the page that the documented command writes.
fn inspect(cluster: &Cluster, name: &str) -> Value {
    let folder = checkout().join("target/report");
    std::fs::create_dir_all(&folder).unwrap();
    let page = output(cluster.client("psql").args(["-XAtc", "SELECT scram.report_html(true)"]));
    assert!(page.is_ascii());
    std::fs::write(folder.join(format!("{name}.html")), page).unwrap();
    let mut node = command("node");
    node.env("NODE_PATH", tool("node/node_modules"))
        .arg(checkout().join("pg_test/tests/browser/inspect.js"));
    let seen: Value = serde_json::from_str(&output(node.arg(folder.join(name)))).unwrap();
    for (key, expected) in [("requests", json!([])), ("overflow", json!(0)), ("foreign", json!(0))]
    {
        assert_eq!(seen[key], expected, "{key}");
    }
    assert_ne!(seen["backgrounds"][0], seen["backgrounds"][1]);
    seen
}

#[track_caller]
fn assert_shows(seen: &Value, texts: &[&str]) {
    let mut rest = seen["text"].as_str().unwrap();
    for text in texts {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("{text} is not next in:\n{rest}")).1;
    }
}

fn start(name: &str) -> Cluster {
    let settings = format!(
        "shared_preload_libraries = pg_scram\ncluster_name = '{name}'\npg_scram.accepted_file = 'accepted.toml'"
    );
    let cluster = Cluster::start(&settings);
    cluster.write("data/accepted.toml", "");
    cluster
}

#[test]
fn a_clean_cluster_passes() {
    let cluster = start("shop");
    cluster.set_hba("host all all 127.0.0.1/32 scram-sha-256");
    cluster.admin().many_roles(12, "scram.verifier('sound ' || rolname)");
    assert!(cluster.logs_in("r1", "sound r1"));
    assert_shows(
        &inspect(&cluster, "clean"),
        &["Password audit of shop", "Passed", "What was not checked", "unused_role", "None."],
    );
}

#[test]
fn a_messy_cluster_shows_each_part_in_order() {
    let cluster = start("billing");
    let mut db = cluster.admin();
    db.many_roles(41, "scram.verifier('sound ' || rolname)");
    ["erp", "etl", "legacy_web", "reports"].iter().for_each(|role| db.md5_role(role, "xK29 qq"));
    db.scram_role("deploy", "changeme", 100);
    db.run("ALTER ROLE deploy SUPERUSER; ALTER ROLE etl SET log_min_duration_statement = 0; GRANT pg_read_all_data TO reports");
    cluster.write("data/accepted.toml", include_str!("../../released/0.2.0.accepted.toml"));
    cluster.set_hba("host all all 127.10.0.0/16 scram-sha-256\nhost all all 127.0.0.0/8 md5");
    assert!(cluster.logs_in("erp", "xK29 qq") && cluster.logs_in("etl", "xK29 qq"));
    assert!(
        (1..20).all(|n| Login::new(format!("r{n}"), &format!("sound r{n}")).at(&cluster).is_in)
    );
    let parts = [
        "Failed",
        "Findings by severity",
        "Roles by secret",
        "by md5",
        "2",
        "weak_iterations",
        "Fix:",
        "md5_secret",
    ];
    let rest = [
        "Accepted exceptions",
        "The vendor's driver",
        "Every check",
        "PCI DSS",
        "pg_scram.policy",
        "90d",
    ];
    assert_shows(&inspect(&cluster, "messy"), &[&parts[..], &rest].concat());

    db.run("CREATE ROLE reader LOGIN; GRANT EXECUTE ON FUNCTION scram.report_html TO reader; SET ROLE reader");
    let page = db.value("SELECT scram.report_html()");
    assert!(!page.contains("how they log in") && !page.contains("last logged in"));
}

#[test]
fn hostile_and_foreign_text_stays_text() {
    let cluster = start("<b>x</b>");
    let mut db = cluster.admin();
    let long = "W".repeat(63);
    [HOSTILE, &long, "Ёж 日本", "evil\u{202e}nimda", "new\nline"]
        .iter()
        .for_each(|role| db.md5_role(role, "xK29 qq"));
    let mut latin1 = cluster.database("latin1", "LATIN1");
    latin1.md5_role("café", "xK29 qq");
    let reason = format!("<script>alert(1)</script> {}", "Ω".repeat(200));
    cluster.write(
        "data/accepted.toml",
        format!("[[accept]]\ncode = 'expired'\nreason = '{reason}'\nuntil = 2999-01-01"),
    );
    cluster.set_hba("host all all 127.0.0.0/8 md5");
    assert!(Login::new(HOSTILE, "xK29 qq").with("application_name", HOSTILE).at(&cluster).is_in);
    let texts = [
        "<b>x</b>",
        HOSTILE,
        &long,
        "caf\\xe9",
        "evil\\u202enimda",
        "new\\x0aline",
        "Ёж 日本",
        &reason,
    ];
    assert_shows(&inspect(&cluster, "hostile"), &texts);
    assert_eq!(
        latin1
            .value(&format!("SELECT strpos(scram.report_html(), {}) > 0", raw_text(b"caf&#233;"))),
        "t"
    );
}

#[test]
fn each_role_that_can_log_in_has_a_row_with_its_twin() {
    let cluster = start("many");
    let mut db = cluster.admin();
    db.many_roles(5000, "'md5' || md5('sound ' || rolname)");
    cluster.set_hba("host all all 127.0.0.0/8 md5");
    db.run("SELECT scram.set_password('r10', 'a sound one'); SELECT scram.start_rotation('r1'); ALTER ROLE r100 NOLOGIN");
    assert!(cluster.logs_in("r10", "a sound one"));
    let seen = inspect(&cluster, "many");
    let list = seen["text"].as_str().unwrap().split_once("Who can log in").unwrap().1;
    assert!(
        list.contains("Roles: 5000.")
            && list.matches("\tmd5\tmd5\t").count() == 4997
            && !list.contains("r100\t")
    );
    let rows = [
        "postgres\nsuperuser",
        "r1\ntwin: r1_twin",
        "md5, scram-sha-256\tmd5, scram-sha-256\tnot seen",
    ];
    assert_shows(
        &seen,
        &[&rows[..], &["r10\tscram-sha-256\tscram-sha-256\t20", "UTC\t20", "UTC\nr1000"]].concat(),
    );
}
