//! `scram.audit_passwords`: what it finds, who may run it, and how it reads the banned file.

use pg_test::{Cluster, PRELOAD, Session, literal, reference_verifier};

use crate::NONE;

fn audit(db: &mut Session, arguments: &str) -> Vec<String> {
    db.rows(&format!("SELECT severity, code, role_name FROM scram.audit_passwords({arguments})"))
}

#[test]
fn empty_named_and_banned_passwords_are_found_behind_scram_and_md5() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.plant("blank", "LOGIN", &literal(&reference_verifier("", 77, b"salt")));
    db.md5_role("blank5", "");
    for (role, password) in
        [("Ⅸself", "Ⅸself"), ("listed", "IX"), ("common", "changeme"), ("sound", "xK29 qq")]
    {
        db.scram_role(role, password, 100 + role.len() as i32);
    }
    for (role, password) in [("self5", "self5"), ("listed5", "Ⅸ"), ("sound5", "IX")] {
        db.md5_role(role, password);
    }
    let always = [
        "critical|empty_password|blank",
        "critical|empty_password|blank5",
        "critical|name_as_password|self5",
        "critical|name_as_password|Ⅸself",
    ];
    assert_eq!(audit(&mut db, "'{}'"), always);
    assert_eq!(audit(&mut db, "")[4..], ["high|banned_password|common"]);
    let listed = "ARRAY['zebra', NULL, '', 'Ⅸ', 'self5']";
    assert_eq!(audit(&mut db, listed)[..4], always);
    assert_eq!(
        audit(&mut db, listed)[4..],
        ["high|banned_password|listed", "high|banned_password|listed5"]
    );
    assert!(!db.rows("SELECT * FROM scram.audit_passwords()").concat().contains("changeme"));
    assert_eq!(db.findings("banned_password"), NONE);

    assert_eq!(audit(&mut db, "roles => '{common,sound,common}'"), ["high|banned_password|common"]);
    db.fails("SELECT scram.audit_passwords(roles => '{nobody}')", "42704");
    db.fails("SELECT scram.audit_passwords(roles => ARRAY[repeat('n', 64)])", "42622");
    db.fails("SELECT scram.audit_passwords(ARRAY[repeat('p', 65536)])", "54000");
    db.fails("SELECT scram.audit_passwords(time_limit => '-1 s')", "22023");
    assert_eq!(db.notices(), NONE);
}

#[test]
fn a_match_on_either_key_is_reported() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let [weak, sound] =
        ["changeme", "xK29 qq"].map(|password| reference_verifier(password, 9, b"salt"));
    let half = weak.len() - 44;
    db.plant("stored", "LOGIN", &literal(&format!("{}{}", &weak[..half], &sound[half..])));
    db.plant("server", "LOGIN", &literal(&format!("{}{}", &sound[..half], &weak[half..])));
    assert_eq!(audit(&mut db, ""), ["high|banned_password|server", "high|banned_password|stored"]);
}

#[test]
fn every_role_is_matched_with_its_own_word_by_every_kernel() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.many_roles(
        90,
        "scram.verifier('w' || substr(rolname, 2), 1 + substr(rolname, 2)::int * 37 % 101)",
    );
    for kernel in ["portable", "sha-ni", "avx2", "avx512"] {
        let found = format!(
            "SET pg_scram.kernel = '{kernel}';
             SELECT count(*), bool_and(substr(role_name, 2)::int % 2 = 1)
             FROM scram.audit_passwords(ARRAY(SELECT 'w' || generate_series(1, 200, 2)))"
        );
        assert_eq!(db.value(&found), "45|t", "{kernel}");
    }
}

#[test]
fn what_is_skipped_is_not_checked() {
    let cluster = Cluster::start("");
    let mut admin = cluster.admin();
    for role in ["auditor", "other"] {
        admin.scram_role(role, "changeme", 10);
    }
    admin.plant("junk", "LOGIN SUPERUSER", "'junk'");
    admin.plant("heavy", "LOGIN", "replace(scram.verifier('pw'), '$4096:', '$10000001:')");
    admin.run("GRANT EXECUTE ON FUNCTION scram.audit_passwords TO auditor");
    let mut db = cluster.session("auditor");
    let skipped = |roles: &[&str]| {
        roles.iter().map(|role| format!("medium|not_checked|{role}")).collect::<Vec<_>>()
    };
    assert_eq!(audit(&mut db, "")[0], "high|banned_password|auditor");
    assert_eq!(audit(&mut db, "")[1..], skipped(&["heavy", "junk", "other", "postgres"]));
    assert_eq!(
        db.value(
            "SELECT count(DISTINCT detail) FROM scram.audit_passwords() WHERE code = 'not_checked'"
        ),
        "1"
    );

    admin.run("ALTER ROLE auditor CREATEROLE; GRANT other TO auditor WITH ADMIN OPTION");
    assert_eq!(
        audit(&mut db, "roles => '{other,junk}'"),
        ["high|banned_password|other", "medium|not_checked|junk"]
    );
    admin
        .run("ALTER ROLE auditor NOCREATEROLE; GRANT SELECT (rolpassword) ON pg_authid TO auditor");
    assert_eq!(audit(&mut db, "")[2..], skipped(&["heavy", "junk"]));
}

#[test]
fn long_work_is_announced_reports_progress_and_obeys_its_limit() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.many_roles(20, "scram.verifier(CASE rolname WHEN 'r20' THEN 'w1' ELSE 'sound' END)");
    let rows = audit(&mut db, "ARRAY(SELECT 'w' || generate_series(1, 500000)), NULL, '4 s'");
    assert_eq!(rows[0], "high|banned_password|r20");
    assert!(
        rows.len() == 20 && rows[1..].iter().all(|row| row.starts_with("medium|not_checked|")),
        "{rows:?}"
    );
    let notices = db.notices();
    assert!(
        notices[0].contains("500002 guesses for each role will take about")
            && notices[1].contains("% done"),
        "{notices:?}"
    );
}

#[test]
fn the_file_is_read_anew_however_it_was_saved() {
    let cluster = Cluster::start("pg_scram.banned_passwords_file = 'banned.txt'");
    let mut db = cluster.admin();
    db.scram_role("r", "zwei Wörter", 2);
    db.scram_role("common", "changeme", 2);
    let call = "SELECT scram.audit_passwords()";
    assert!(db.fails(call, "58P01").contains("\"banned.txt\""));

    // The built-in list comes after the file.
    let both = ["high|banned_password|common", "high|banned_password|r"];
    let utf16: Vec<u8> =
        "\u{feff}a\r\n\r\nzwei Wörter".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let million =
        (0..1_000_000).map(|n| format!("word{n}\n")).collect::<String>() + "zwei Wörter\n";
    for file in ["\u{feff}zwei Wörter\r\n".as_bytes(), &utf16, million.as_bytes()] {
        cluster.write("data/banned.txt", file);
        assert_eq!(audit(&mut db, ""), both);
    }
    for padded in ["zwei Wörter \n", "\tzwei Wörter\t\r\n", "zwei Wörter\u{a0}"] {
        cluster.write("data/banned.txt", padded);
        assert_eq!(audit(&mut db, ""), both);
    }
    let path = cluster.write("data/banned.txt", "zweiWörter\nzwei  Wörter\n");
    assert_eq!(audit(&mut db, ""), both[..1]);

    std::fs::File::options().write(true).open(&path).unwrap().set_len((64 << 20) + 1).unwrap();
    db.fails(call, "54000");
    cluster.write("data/banned.txt", "a");
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o0)).unwrap();
    assert!(db.fails(call, "58030").ends_with("permission denied"));
    std::fs::remove_file(&path).unwrap();
    pg_test::output(pg_test::command("mkfifo").arg(&path));
    assert!(db.fails(call, "58030").ends_with("not a regular file"));
}

#[test]
fn a_doubtful_file_is_no_pass_and_its_readable_words_are_still_tried() {
    let cluster = Cluster::start(&format!(
        "{PRELOAD}pg_scram.policy = enforce\npg_scram.banned_passwords_file = 'banned.txt'"
    ));
    let mut db = cluster.admin();
    cluster.set_hba("host all all 127.0.0.1/32 scram-sha-256");
    cluster.write("data/banned.txt", "nothing of note");
    db.run("CREATE ROLE r LOGIN PASSWORD 'Winter2026 in Oslo'; SELECT scram.gate('high')");
    let unmarked: Vec<u8> = "пароль\nhunter2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (file, cause) in [
        (&b"\r\n"[..], "it holds no password"),
        (b"Winter2026 in Oslo 12\nhunter2 3\n", "line 1 ends in a count"),
        (b"hunter2\n\xef\xe0\xf0\xee\xeb\xfc\n", "line 2 is not text in UTF-8"),
        (&unmarked, "line 1 is not text in UTF-8"),
    ] {
        cluster.write("data/banned.txt", file);
        db.notices();
        assert!(db.fails("SELECT scram.gate('high')", "23514").contains(cause));
        let page = db.value("SELECT scram.report_html(true)");
        assert!(page.contains("Incomplete") && page.contains(cause));
        assert_eq!(audit(&mut db, ""), ["medium|not_checked|"]);
        assert_eq!(audit(&mut db, "'{given}'"), NONE);

        db.notices();
        db.run("SELECT scram.set_random_password('r') FROM generate_series(1, 2)");
        let notices = db.notices();
        assert!(notices.len() == 1 && notices[0].ends_with(cause), "{notices:?}");
    }
    db.run("ALTER ROLE r PASSWORD 'Winter2026 in Oslo'");
    cluster.write("data/banned.txt", b"caf\xe9\nWinter2026 in Oslo");
    assert_eq!(audit(&mut db, ""), ["high|banned_password|r", "medium|not_checked|"]);
    assert!(db.fails("ALTER ROLE r PASSWORD 'Winter2026 in Oslo'", "22023").contains("banned"));
}
