//! The accepted file, `checks`, `gate` and the least length of a password.

use pg_test::{Cluster, Session};

use crate::NONE;

const RELEASED: &str = include_str!("../../../released/0.2.0.accepted.toml");

pub fn entry(code: &str, subject: &str, until: &str) -> String {
    format!("[[accept]]\ncode = \"{code}\"\n{subject}\nreason = \"Known.\"\nuntil = {until}\n")
}

fn start(settings: &str, rules: &str) -> (Cluster, Session) {
    let cluster = Cluster::start(&format!("pg_scram.accepted_file = 'accepted.toml'\n{settings}"));
    cluster.write("data/accepted.toml", "");
    cluster.set_hba(rules);
    let mut db = cluster.admin();
    db.md5_role("erp", "xK29 qq");
    (cluster, db)
}

fn check(db: &mut Session, code: &str) -> String {
    db.value(&format!("SELECT state, findings FROM scram.checks WHERE code = '{code}'"))
}

#[test]
fn the_released_file_accepts_each_kind_of_subject() {
    let (cluster, mut db) = start(
        "log_statement = ddl\nprimary_conninfo = 'password=x'",
        "host all erp 127.0.0.0/8 md5",
    );
    assert_eq!(db.rows("TABLE scram.findings").len(), 5);
    cluster.write("data/accepted.toml", RELEASED);
    // The rule is followed to another line.
    cluster.set_hba("# moved\nhost  all  erp  127.0.0.0/8  md5  # why");
    assert_eq!(db.rows("SELECT code FROM scram.summary"), ["stored_password"]);
    assert_eq!(
        db.rows("SELECT code, subject, until, state, findings FROM scram.accepted"),
        [
            "md5_secret|erp|2999-03-31|active|1",
            "hba_md5|host all erp 127.0.0.0/8 md5|2999-03-31|active|1",
            "password_logging|log_statement|2999-03-31|active|1",
            "stored_password|primary_conninfo|2020-03-31|expired|1",
            "enumerable_roles||2999-03-31|active|1",
        ]
    );
    let report =
        "SELECT r->'passed' ? 'md5_secret', r->'counts'->'high', jsonb_array_length(r->'findings'),
        r->'accepted' = (SELECT jsonb_agg(a) FROM scram.accepted a) FROM scram.report() r";
    assert_eq!(db.value(report), "f|0|1|t");
    let states = ["md5_secret", "stored_password", "hba_trust", "unused_role", "banned_password"]
        .map(|code| check(&mut db, code));
    assert_eq!(states, ["accepted|0", "failed|1", "passed|0", "off|0", "off|0"]);
    assert_eq!(
        db.value("SELECT count(*), count(*) FILTER (WHERE controls <> '{}') FROM scram.checks"),
        "39|18"
    );
    db.run("SELECT scram.gate('medium')");
}

#[test]
fn a_control_names_its_edition_and_the_clause_that_asks_for_the_check() {
    let (_cluster, mut db) = start("", "");
    for (code, controls) in [
        ("stale_password", &["PCI DSS 4 8.3.9", "PCI DSS 4 8.6.3"][..]),
        ("short_salt", &["NIST SP 800-132 5.1"]),
        ("hba_ident", &["CIS PostgreSQL 17 v1.0.0 5.4"]),
    ] {
        let sql = format!("SELECT unnest(controls) FROM scram.checks WHERE code = '{code}'");
        assert_eq!(db.rows(&sql), controls);
    }
}

#[test]
fn a_finding_is_accepted_only_by_naming_all_of_it_and_through_its_last_day() {
    let (cluster, mut db) =
        start("", "host all a 127.0.0.1/32 trust\nhost all b 127.0.0.1/32 trust");
    db.run("SET timezone = 'Etc/GMT-14'");
    let [today, yesterday] =
        [0, 1].map(|back| db.value(&format!("SELECT (now() AT TIME ZONE 'UTC')::date - {back}")));
    let rule = |user, until| {
        entry("hba_trust", &format!("rule = 'host all {user} 127.0.0.1/32 trust'"), until)
    };
    for (file, code, state, entries) in [
        (entry("md5_secret", "", &today), "md5_secret", "failed|1", &["unused"][..]),
        (entry("md5_secret", "role = 'ERP'", &today), "md5_secret", "failed|1", &["unused"]),
        (entry("md5_secret", "role = 'erp'", &today), "md5_secret", "accepted|0", &["active"]),
        (entry("md5_secret", "role = 'erp'", &yesterday), "md5_secret", "failed|1", &["expired"]),
        (rule("a", &today), "hba_trust", "failed|1", &["unused"]),
        (
            rule("a", &today) + &rule("b", &yesterday),
            "hba_trust",
            "failed|1",
            &["active", "expired"],
        ),
        (rule("a", &today) + &rule("b", &today), "hba_trust", "accepted|0", &["active", "active"]),
    ] {
        cluster.write("data/accepted.toml", &file);
        assert_eq!(check(&mut db, code), state, "{file}");
        assert_eq!(db.rows("SELECT state FROM scram.accepted"), entries, "{file}");
    }
}

#[test]
fn an_unusable_file_accepts_nothing_and_fails_the_gate() {
    let (cluster, mut db) = start("", "host all all all scram-sha-256");
    let sound = entry("md5_secret", "role = 'erp'", "2999-01-01");
    let assert_closed = |db: &mut Session, cause: &str| {
        assert_eq!(db.findings("md5_secret").len(), 1);
        for rows in ["findings", "audit_passwords()"] {
            let detail =
                db.value(&format!("SELECT detail FROM scram.{rows} WHERE code = 'not_checked'"));
            assert!(detail.contains(cause), "{detail}");
        }
        assert!(db.fails("SELECT scram.gate('critical')", "23514").contains(cause));
        assert!(db.fails("TABLE scram.accepted", "F0000").contains(cause));
    };
    for (rest, cause) in [
        (entry("md5", "", "2999-01-01"), "line 7: unknown code"),
        ("#".repeat(1 << 20), "the limit is 1 MB"),
    ] {
        cluster.write("data/accepted.toml", sound.clone() + &rest);
        assert_closed(&mut db, cause);
    }
    std::fs::remove_file(cluster.path("data/accepted.toml")).unwrap();
    assert_closed(&mut db, "not found");
    db.fails("SET pg_scram.accepted_file = ''", "55P02");
}

#[test]
fn entries_about_passwords_are_for_those_who_may_audit_passwords() {
    let (cluster, mut db) = start("", "local all all trust");
    db.scram_role("kiosk", "changeme", 4096);
    db.run("CREATE ROLE monitor LOGIN; GRANT EXECUTE ON FUNCTION scram.accepted, scram.report, scram.report_html, scram.gate TO monitor");
    cluster.write(
        "data/accepted.toml",
        entry("banned_password", "role = 'kiosk'", "2999-01-01")
            + &entry("banned_password", "role = 'erp'", "2999-01-01"),
    );
    assert_eq!(db.rows("SELECT * FROM scram.audit_passwords()"), NONE);
    assert_eq!(
        db.rows("SELECT subject, state, findings FROM scram.accepted"),
        ["kiosk|active|1", "erp|unused|0"]
    );
    let mentions = "SELECT scram.report()::text ~ 'kiosk', split_part(scram.report_html(), 'Who can log in', 1) ~ 'kiosk', (SELECT count(*) FROM scram.accepted)";
    let mut monitor = cluster.session("monitor");
    assert_eq!((db.value(mentions), monitor.value(mentions)), ("t|t|2".into(), "f|f|0".into()));
    for call in ["gate()", "report_html(true)"] {
        assert!(
            monitor.fails(&format!("SELECT scram.{call}"), "42501").contains("audit_passwords")
        );
    }
    monitor.fails("SELECT scram.gate('high', false)", "23514");
}

#[test]
fn the_documented_job_fails_on_a_weak_password_a_broken_file_and_no_server() {
    let cluster = Cluster::start("");
    let (mut db, job) =
        (cluster.admin(), || crate::docs::run_shell(&cluster, "staying-clean.md", "scram.gate"));
    cluster.set_hba("host all all 127.0.0.1/32 scram-sha-256");
    db.run("ALTER ROLE postgres PASSWORD 'postgres'");
    let printed = job().unwrap_err();
    assert!(
        printed.contains("critical name_as_password: postgres")
            && printed.contains("scram.set_random_password"),
        "{printed}"
    );
    db.run("SELECT scram.gate('high', false), scram.set_random_password('postgres')");
    job().unwrap();
    cluster.write("data/pg_hba.conf", "nonsense");
    assert!(job().unwrap_err().contains("not_checked: pg_hba.conf line 1"));
    db.fails("SELECT scram.gate('grave')", "22023");
    cluster.stop();
    job().unwrap_err();
}

#[test]
fn the_gate_and_the_page_stay_short_with_100000_findings() {
    let (cluster, mut db) = start("", "host all all all scram-sha-256");
    db.many_roles(34_000, "'md5' || md5('the same')");
    let reason = "é<".repeat(120);
    let file = (1..2000).map(|n| {
        entry("expired", &format!("role = 'r{n}'"), "2999-01-01").replace("Known.", &reason)
    });
    cluster.write("data/accepted.toml", file.collect::<String>());
    let message = db.fails("SELECT scram.gate('high', false)", "23514");
    assert!(message.contains("with 102002 findings") && message.len() < 1000, "{message}");
    let page = db.value("SELECT scram.report_html()");
    assert!(
        page.len() < 5_000_000
            && page.contains("33801 more rows are left out")
            && page.contains("1799 more rows")
    );
}

#[test]
fn a_short_password_is_refused_where_its_length_shows() {
    let cluster = Cluster::start(
        "shared_preload_libraries = 'passwordcheck, pg_scram'\npg_scram.policy = enforce\npg_scram.min_password_length = 12",
    );
    let (mut db, mut latin1) = (cluster.admin(), cluster.database("latin1", "LATIN1"));
    db.run("CREATE ROLE u");
    for db in [&mut db, &mut latin1] {
        for call in ["ALTER ROLE u PASSWORD %", "SELECT scram.set_password('u', %, 5000)"] {
            assert!(
                db.fails(&call.replace('%', "'ééééa123456'"), "22023")
                    .ends_with("shorter than 12 characters")
            );
            db.run(&call.replace('%', "'ééééa1234567'"));
        }
    }
    db.run("SELECT scram.set_password('u', scram.verifier('k9'))");
    db.run("SET pg_scram.min_password_length = 1000");
    assert_eq!(db.value("SELECT length(password) FROM scram.set_random_password('u')"), "1000");
}
