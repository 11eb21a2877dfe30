//! A candidate pg_hba as people paste it, and what its caller may learn.

use pg_test::manual::example;
use pg_test::{Cluster, NONE, Session, literal, start_recording};

fn call(text: &str) -> String {
    format!("SELECT object, reason FROM scram.dry_run({}) WHERE role_name = 'app'", literal(text))
}

/// A server on which `app` has logged in.
fn start() -> (Cluster, Session) {
    let (cluster, db) = start_recording("");
    assert!(cluster.logs_in("app", "pw"));
    (cluster, db)
}

#[test]
fn a_text_gives_what_the_server_gives_for_that_file() {
    let (cluster, mut db) = start();
    cluster.write("data/names", "\"new\",\r\napp");
    cluster.write("data/empty", "");
    let loaded = std::fs::read(cluster.path("data/pg_hba.conf")).unwrap();
    for text in [
        "# CRLF\r\nhost all app all reject\r\n",
        "\n\thost\tall\tapp\tall\treject",
        "host all \\\n  new,\\\r\n app all reject\nhost all all all md5",
        "host all new all md5 # app \\\nhost all app all reject\nhost all all all reject",
        "host all \"app\",\"a\"\"b\" 127.0.0.1 255.0.0.0 reject",
        "host a\"l\"l @names all reject",
        "host all \"@names\" all md5\nhost all @empty,app all reject",
        "\u{feff}host all app all reject",
        "\u{feff}# a comment\nhost all app all reject",
        "host all app all md5\nhost\u{a0}all app all reject",
        "# old Mac\rhost all app all reject\r\nhost all all all reject",
        "host all app all md5\n\nhost all app all “reject”",
        "host all \"app all reject",
        "host all app 127.0.0.1 reject",
        "host all @empty all reject",
        "- host all app all reject",
    ] {
        cluster.write("data/pg_hba.conf", text);
        let broken = db.rows("SELECT line_number FROM pg_hba_file_rules WHERE auth_method IS NULL");
        let on_disk = "SELECT replace(object, 'pg_hba.conf', 'candidate'), reason FROM scram.lockouts() \
                       WHERE role_name = 'app'";
        let expected = broken.is_empty().then(|| db.rows(on_disk));
        cluster.write("data/pg_hba.conf", &loaded);
        match expected {
            Some(rows) => assert!(rows.len() == 1 && db.rows(&call(text)) == rows, "{text:?}"),
            None => {
                let error = db.fails(&call(text), "F0000");
                assert!(
                    error.contains(&format!("candidate line {} ", broken[0])),
                    "{text:?}: {error}"
                );
            }
        }
    }
    assert!(db.fails(&call("# only this"), "F0000").ends_with("it has no rule"));
    assert!(db.fails(&call("\u{feff}local all all peer"), "F0000").contains("byte order mark"));
    db.fails("SELECT scram.dry_run(repeat('#', 1048577))", "54000");
    // The server's own view reads the real file again.
    assert_eq!(db.value("SELECT count(*) FROM pg_hba_file_rules"), "4");
}

#[test]
fn an_error_names_the_line_and_its_fault_but_no_password() {
    let (cluster, mut db) = start();
    let with_password = match cluster.major() {
        ..19 => "host all all all radius radiusservers=127.0.0.1 radiussecrets=Mar",
        _ => "host all all all ldap ldapserver=127.0.0.1 ldapbasedn=a ldapbindpasswd=Mar",
    };
    for (rest, fault) in [
        (" ker7", "2 is broken: authentication option not in name=value format"),
        (",ker7=x", "2 is broken: unrecognized authentication option name"),
        ("\nker7", "3 is broken: invalid connection type"),
    ] {
        let error = db.fails(&call(&format!("local all all peer\n{with_password}{rest}")), "F0000");
        assert!(error.ends_with(&format!("candidate line {fault}")), "{error}");
    }
    assert!(!cluster.log().contains("ker7"));
}

#[test]
fn an_error_that_quotes_only_names_is_given_whole() {
    let (cluster, mut db) = start();
    cluster.enable_tls();
    cluster.reload();
    let loaded = std::fs::read(cluster.path("data/pg_hba.conf")).unwrap();
    let mut assert_whole = |method: &str| {
        let line = format!("host all all all {method}");
        cluster.write("data/pg_hba.conf", &line);
        let expected = db.value("SELECT error FROM pg_hba_file_rules");
        cluster.write("data/pg_hba.conf", &loaded);
        let error = db.fails(&call(&line), "F0000");
        assert!(error.ends_with(&format!("line 1 is broken: {expected}")), "{line}: {error}");
    };
    assert_whole("md5 map=staff");
    assert_whole("md5 clientcert=verify-ca");
    assert_whole("md5 clientname=DN");
    if cluster.major() < 19 {
        assert_whole("radius radiusservers=127.0.0.1");
        assert_whole("radius radiusservers=127.0.0.1 radiussecrets=\"a,b\"");
    } else {
        assert_whole("ldap ldapserver=127.0.0.1");
        assert_whole("ldap ldapserver=127.0.0.1 ldapprefix=a ldapbasedn=b");
        assert_whole("ldap ldapbasedn=a ldapsearchattribute=b ldapsearchfilter=c");
        assert_whole("md5 validator.tenant=a");
    }
    if cluster.can_test("OAuth", 18) {
        assert_whole("oauth issuer=https://issuer.invalid scope=all");
        cluster.configure("oauth_validator_libraries = validator");
        cluster.reload();
        assert_whole("oauth issuer=https://issuer.invalid scope=all validator=other");
    }
}

#[test]
fn a_caller_needs_no_right_to_see_the_settings_of_tls() {
    let (cluster, mut db) = start();
    cluster.enable_tls();
    cluster.reload();
    db.run("CREATE ROLE ci LOGIN; GRANT EXECUTE ON FUNCTION scram.dry_run TO ci");
    let mut ci = cluster.session("ci");
    ci.fails("SHOW ssl_min_protocol_version", "42501");
    let named = "SELECT reason FROM scram.dry_run('local all all peer') WHERE role_name = 'app'";
    assert_eq!(ci.rows(named), ["no_line"]);
}

#[test]
fn a_caller_who_may_not_read_files_learns_nothing_about_them() {
    let (cluster, mut db) = start();
    db.run("CREATE ROLE ci LOGIN; GRANT EXECUTE ON FUNCTION scram.dry_run TO ci");
    cluster.write("data/names", "app");
    let mut ci = cluster.session("ci");
    let mut texts = vec!["host all @NAME all reject", "host all all all @NAME", "@NAME"];
    if cluster.can_test("include in pg_hba", 16) {
        texts.extend(["include NAME", "include_if_exists NAME", "include_dir NAME"]);
    }
    for text in texts {
        for name in ["names", "missing", "base", "../data/PG_VERSION"] {
            let error = ci.fails(&call(&text.replace("NAME", name)), "42501");
            assert_eq!(error, "permission denied to read the file that candidate line 1 names");
        }
    }
    assert_eq!(ci.rows(&call("host all all all md5")), NONE);
    db.run("GRANT pg_read_server_files TO ci");
    assert_eq!(ci.rows(&call("host all @names all reject")), ["candidate line 1|rejected"]);
    assert!(
        ci.fails(&call("\nhost all @missing all md5"), "F0000").contains("line 2 names a file")
    );
}

#[test]
fn the_largest_candidate_can_be_cancelled_and_leaves_no_file_open() {
    let (cluster, mut db) = start();
    let descriptors = format!("/proc/{}/fd", db.value("SELECT pg_backend_pid()"));
    let again = "DO $$ BEGIN LOOP \
                 PERFORM scram.dry_run(repeat(E'host all app 10.0.0.0/8 md5\\n', 37000)); END LOOP; END $$";
    crate::assert_cancels(&mut db, again);
    let targets =
        std::fs::read_dir(descriptors).unwrap().map(|entry| entry.unwrap().path().read_link());
    assert!(!format!("{:?}", targets.collect::<Vec<_>>()).contains("memfd"));
    assert_eq!(db.value("SHOW hba_file"), cluster.path("data/pg_hba.conf").display().to_string());
}

#[test]
fn the_ci_recipe_fails_on_a_certain_row_and_on_any_error() {
    let (cluster, _) = start();
    let script = example("check_pg_hba.sh");
    let check = |rules: &str| {
        let path = cluster.write("it's new.conf", format!("local all all trust\n{rules}"));
        cluster.shell(&script, &[&path])
    };
    assert!(check("host all all all md5").is_ok());
    assert!(check("host all all all password").unwrap().contains("method_changed"));
    assert!(check("host all all all reject").unwrap_err().contains("rejected"));
    assert!(check("host all all all md55").unwrap_err().contains("line 2 is broken"));
    cluster.shell(&script, &["missing.conf"]).unwrap_err();
}

#[test]
fn an_error_names_what_an_editor_has_done_to_the_text_and_a_line_far_down() {
    let (_cluster, mut db) = start();
    let many = "local all all trust\n".repeat(1234);
    for (text, cause) in [
        ("local all all trust\rhost all all all md5\r".into(), "its lines end in a bare CR"),
        ("# the rules\rlocal all all trust\r".into(), "its lines end in a bare CR"),
        (
            "local all all trust\r\nhost all\u{a0}all all md5\r\n".into(),
            "line 2 is broken: it has a no-break space",
        ),
        (
            "host all all all scram\u{2011}sha\u{2011}256".into(),
            "line 1 is broken: it has a dash that is not ASCII",
        ),
        (format!("{many}x\n{many}y\n"), "line 1235 is broken: invalid connection type"),
    ] {
        let message = db.fails(&call(&text), "F0000");
        assert!(message.contains(cause), "{message}");
    }
    let before = db.memory_kb("VmHWM");
    assert!(db.fails(&call(&"x\n".repeat(500_000)), "F0000").contains("line 1 is broken"));
    assert!(db.memory_kb("VmHWM") - before < 30_000);
}
