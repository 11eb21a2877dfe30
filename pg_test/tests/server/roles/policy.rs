//! What `pg_scram.policy` refuses, warns of and lets through.

use pg_test::{Cluster, PENCIL, Session, attempt, command, literal, output, reference_verifier};

use crate::{NONE, assert_cancels};

/// The length has a test of its own.
const ENFORCE: &str = "shared_preload_libraries = pg_scram\npg_scram.policy = enforce\npg_scram.min_password_length = 0\n";
const SALT: &[u8] = b"0123456789abcdef";

fn alter(db: &mut Session, password: &str) -> String {
    db.state(&format!("ALTER ROLE someone PASSWORD {}", literal(password)))
}

#[test]
fn enforce_refuses_what_warn_reports_and_off_ignores() {
    let cluster = Cluster::start(&format!("{ENFORCE}pg_scram.max_iterations = 20000"));
    let mut db = cluster.admin();
    db.run("CREATE ROLE someone LOGIN");
    for (password, state, reason) in [
        (format!("md5{}", "0".repeat(32)), "22023", "is md5"),
        (reference_verifier("sound", 4095, SALT), "22023", "below the minimum of 4096"),
        (PENCIL.replace("4096", "0"), "22023", "count as 0"),
        (PENCIL.replace("4096", "20001"), "22023", "above the maximum of 20000"),
        (reference_verifier("sound", 4096, &SALT[1..]), "22023", "only 15 bytes"),
        (reference_verifier("sound", 4096, b"someone"), "22023", "salt is the role's name"),
        (reference_verifier("sound", 4096, &[0; 16]), "22023", "one repeated byte"),
        (format!("{PENCIL}\n"), "22023", "looks like a secret"),
        ("é".repeat(2049), "54000", "too long"),
        ("someone".into(), "22023", "password is the role's name"),
        (reference_verifier("someone", 4096, SALT), "22023", "password is the role's name"),
        ("change\u{ad}me".into(), "22023", "banned"),
        (reference_verifier("changeme", 4096, SALT), "22023", "banned"),
    ] {
        let sql = format!("ALTER ROLE someone PASSWORD {}", literal(&password));
        db.run(&format!("ALTER ROLE someone PASSWORD '{PENCIL}'"));
        let message = db.fails(&sql, state);
        assert!(message.contains(reason), "{message}");
        assert_eq!(db.secret_of("someone"), PENCIL);
        for (policy, warnings) in [("warn", vec![format!("WARNING: {message}")]), ("off", vec![])] {
            db.run(&format!("SET pg_scram.policy = {policy}; {sql}; RESET pg_scram.policy"));
            let ours: Vec<String> =
                db.notices().into_iter().filter(|n| n.contains("pg_scram")).collect();
            assert_eq!(ours, warnings);
            assert_ne!(db.secret_of("someone"), PENCIL);
        }
    }
    db.fails("CREATE ROLE another PASSWORD 'another'", "22023");
    let log = cluster.log();
    assert!(
        log.matches(" PASSWORD ").count() == 14
            && log.matches(" PASSWORD <redacted>\n").count() == 14
    );
}

#[test]
fn sound_passwords_and_removals_pass_in_silence() {
    let cluster = Cluster::start(ENFORCE);
    let mut db = cluster.admin();
    db.run("CREATE ROLE someone LOGIN PASSWORD 'md5isweak'");
    assert_eq!(alter(&mut db, PENCIL), "ok");
    assert_eq!(db.notices(), NONE);
    assert!(cluster.logs_in("someone", "pencil"));

    let [empty, sound] = ["", "sound"].map(|password| reference_verifier(password, 4096, SALT));
    let half = empty.len() - 44;
    let opens_to_nothing =
        format!("ALTER ROLE someone PASSWORD '{}{}'", &empty[..half], &sound[half..]);
    assert!(db.fails(&opens_to_nothing, "22023").ends_with("is empty"));
    for removal in ["NULL", "''", &literal(&reference_verifier("", 1, b"s"))] {
        db.run(&format!("RESET ALL; ALTER ROLE someone PASSWORD '{PENCIL}'; SET password_encryption = md5; SET pg_scram.min_iterations = 9000"));
        db.run(&format!("ALTER ROLE someone PASSWORD {removal}"));
        assert_eq!(db.secret_of("someone"), "");
    }
    db.run("RESET ALL; SET pg_scram.max_iterations = 1; ALTER ROLE someone PASSWORD ''");
}

#[test]
fn plaintext_is_judged_by_the_hashing_that_it_will_get() {
    let cluster = Cluster::start(&format!("{ENFORCE}pg_scram.role_iterations = '+staff=9000'"));
    let mut db = cluster.admin();
    db.run(
        "CREATE ROLE staff; CREATE ROLE team IN ROLE staff; CREATE ROLE someone LOGIN IN ROLE team",
    );
    assert_eq!(alter(&mut db, "sound"), "22023");
    db.fails("CREATE ROLE joiner PASSWORD 'sound' IN ROLE team", "22023");
    db.run("CREATE ROLE outsider PASSWORD 'sound'");
    if cluster.can_test("scram_iterations", 16) {
        db.run("SET scram_iterations = 9000; ALTER ROLE someone PASSWORD 'sound'; SET scram_iterations = 1");
        db.fails("ALTER ROLE outsider PASSWORD 'sound'", "22023");
    }
    db.run("SET password_encryption = md5");
    assert!(db.fails("ALTER ROLE outsider PASSWORD 'sound'", "22023").contains("md5"));

    for count in [9000, 60_000] {
        db.run(&format!("SELECT scram.set_password('someone', 'sound', {count})"));
        assert!(cluster.logs_in("someone", "sound"));
        db.fails(&format!("SELECT scram.set_password('someone', 'changeme', {count})"), "22023");
        db.fails(
            &format!("SELECT scram.set_password('someone', scram.verifier('changeme', {count}))"),
            "22023",
        );
    }
    for count in [4096, 8999] {
        assert!(
            db.fails(&format!("SELECT scram.set_random_password('someone', {count})"), "22023")
                .contains(&count.to_string())
        );
    }
}

#[test]
fn work_on_a_verifier_is_bounded() {
    let cluster =
        Cluster::start(&format!("{ENFORCE}pg_scram.banned_passwords_file = 'banned.txt'"));
    let mut db = cluster.admin();
    db.run("CREATE ROLE someone");
    assert_eq!(alter(&mut db, "sound"), "58P01");
    db.run("SET pg_scram.policy = warn; ALTER ROLE someone PASSWORD 'sound'; RESET ALL; ALTER ROLE someone PASSWORD NULL");
    assert!(db.notices()[0].contains("cannot use banned passwords file"));

    cluster.write("data/banned.txt", (1..=2000).map(|n| format!("wörd{n}\n")).collect::<String>());
    let [within, beyond] =
        ["wörd997", "wörd998"].map(|word| reference_verifier(word, 100_000, SALT));
    assert_eq!([&within, &beyond].map(|verifier| alter(&mut db, verifier)), ["22023", "ok"]);
    let all = 2000 + scram_core::scram::Banned::built_in().count();
    assert!(db.notices()[0].ends_with(&format!("only the first 997 of {all} banned passwords")));
    assert_eq!(alter(&mut db, "wörd2000"), "22023");
    assert_eq!(alter(&mut cluster.database("latin1", "LATIN1"), "wörd2000"), "22023");
    assert_cancels(&mut db, &format!("ALTER ROLE someone PASSWORD '{beyond}'"));
}

#[test]
fn passwordcheck_and_the_policy_both_apply_in_either_order() {
    for libraries in ["passwordcheck, pg_scram", "pg_scram, passwordcheck"] {
        let cluster = Cluster::start(&format!("{ENFORCE}shared_preload_libraries = '{libraries}'"));
        let mut db = cluster.admin();
        db.run("CREATE ROLE someone PASSWORD 'long and sound 1'");
        assert!(db.fails("ALTER ROLE someone PASSWORD 'password123'", "22023").contains("banned"));
        for policy in ["enforce", "warn", "off"] {
            db.run(&format!("SET pg_scram.policy = {policy}"));
            assert_eq!(
                db.fails("ALTER ROLE someone PASSWORD 'x1'", "22023"),
                "password is too short"
            );
            assert_eq!(
                db.fails("SELECT scram.set_password('someone', 'x1', 5000)", "22023"),
                "password is too short"
            );
        }
        // Either of them, or the server, would work on this for half an hour.
        for policy in ["enforce", "warn"] {
            db.run(&format!(
                "SET pg_scram.policy = {policy}; SET pg_scram.max_iterations = 2147483647"
            ));
            assert_eq!(alter(&mut db, &PENCIL.replace("4096", "2147483647")), "22023");
        }
    }
}

#[test]
fn psqls_password_command_is_checked_and_users_cannot_opt_out() {
    let cluster = Cluster::start(ENFORCE);
    cluster.admin().run("CREATE ROLE someone LOGIN");
    let type_in = |password: &str| {
        let typed =
            std::fs::File::open(cluster.write("typed", format!("{password}\n{password}\n")))
                .unwrap();
        // With no terminal of its own, psql reads the password from standard input.
        let psql = cluster.psql();
        let mut detached = command("setsid");
        detached.arg("--wait").arg(psql.get_program()).args(psql.get_args());
        detached.envs(psql.get_envs().filter_map(|(name, value)| Some((name, value?))));
        attempt(detached.args(["-U", "someone", "-c", "\\password"]).stdin(typed))
    };
    assert!(type_in("changeme").unwrap_err().contains("banned"));
    type_in("xK29 qq").unwrap();
    assert!(cluster.logs_in("someone", "xK29 qq"));

    let mut user = cluster.session("someone");
    user.fails("SET pg_scram.policy = off", "42501");
    user.fails("ALTER ROLE someone SET pg_scram.policy = off", "42501");
    let refused = cluster.login("someone", "xK29 qq", "options=-cpg_scram.policy=off").unwrap_err();
    assert!(refused.contains("permission denied to set parameter"), "{refused}");
}

#[test]
fn weak_roles_are_restored_with_the_documented_switch() {
    let (old, new) = (Cluster::start(""), Cluster::start(ENFORCE));
    old.admin().scram_role("weak", "changeme", 10);
    let dump =
        output(old.client("pg_dumpall").arg("--roles-only")).replace("CREATE ROLE postgres;", "");
    new.write("roles.sql", dump);
    let refused = attempt(new.psql().args(["-1", "-f"]).arg(new.path("roles.sql"))).unwrap_err();
    assert!(refused.contains("fails pg_scram.policy"), "{refused}");
    crate::docs::run_shell(&new, "policy.md", "pg_scram.policy=off").unwrap();
    assert!(new.logs_in("weak", "changeme"));
}

#[test]
fn a_new_password_needs_15_characters_and_a_rehash_of_a_shorter_one_only_warns() {
    let cluster = Cluster::start("shared_preload_libraries = pg_scram");
    let mut db = cluster.admin();
    db.run("CREATE ROLE someone LOGIN PASSWORD 'x'; SET pg_scram.policy = enforce");
    for short in ["x", "fourteen chars"] {
        assert_eq!(alter(&mut db, short), "22023");
    }
    db.fails("SELECT scram.set_password('someone', 'fourteen chars')", "22023");
    assert_eq!(alter(&mut db, "fifteen letters"), "ok");
    for function in ["rehash", "set_password"] {
        db.md5_role(function, "xK29 qq");
        assert_eq!(
            db.value(&format!("SELECT status FROM scram.{function}('{function}', 'xK29 qq')")),
            "rehashed"
        );
        let notices = db.notices();
        assert!(
            notices.len() == 1 && notices[0].ends_with("shorter than 15 characters"),
            "{notices:?}"
        );
        assert!(
            db.secret_of(function).starts_with("SCRAM") && cluster.logs_in(function, "xK29 qq")
        );
    }
    // A rehash that is refused for another reason leaves the rule in force.
    db.md5_role("banned", "changeme");
    assert!(db.fails("SELECT scram.rehash('banned', 'changeme')", "22023").contains("banned list"));
    assert_eq!(alter(&mut db, "x"), "22023");
}
