//! The ways that users get pg_scram, each tried on a server that has nothing else of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use pg_test::stored::InUse;
use pg_test::{Cluster, RELEASES, Server, attempt, checkout, command, output, path_from};

/// Has `install` put pg_scram into the staged server, uses it, and has `remove` take it away.
fn assert_works(shell: impl Fn(&str) -> String, install: &str, remove: &str) {
    let leftovers = "find \"$ROOT\" -name 'pg_scram*'";
    assert_eq!(shell(leftovers), "");
    shell(install);

    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.scram_role("weak", "pw", 100);
    assert!(cluster.logs_in("weak", "pw"));
    assert_eq!(db.findings("weak_iterations"), ["high|weak|"]);
    assert_eq!(
        db.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_scram'"),
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(
        db.rows(&format!(
            "SELECT source FROM pg_extension_update_paths('pg_scram') WHERE target = '{}' AND path IS NOT NULL ORDER BY 1",
            env!("CARGO_PKG_VERSION")
        )),
        RELEASES
    );
    shell(remove);
    assert_eq!(shell(leftovers), "");
}

#[test]
fn the_package_and_an_install_from_a_clone_outlive_the_checkout() {
    let work = tempfile::tempdir_in(path_from("PG_TEST_WORK")).unwrap();
    let root = path_from("PG_TEST_BIN").ancestors().nth(5).unwrap().to_owned();
    assert!(root.starts_with(path_from("PG_TEST_WORK")));
    let shell = |script: &str| {
        let mut shell = command("sh");
        shell.env("ROOT", &root);
        shell
            .current_dir(&work)
            .env("PG_CONFIG", path_from("PG_TEST_CONFIG"))
            .env("SOURCE", checkout());
        output(shell.args(["-ec", script]))
    };
    // The working tree as a commit, so that changes not yet committed are tested too.
    shell(
        "git init -q origin; cd origin; git --work-tree=\"$SOURCE\" add -A
         git -c user.name=test -c user.email=test@test.invalid -c commit.gpgsign=false commit -qm test; cd ..
         git clone -q \"file://$PWD/origin\" clone
         make -C clone; make -C clone install DESTDIR=\"$PWD/installed\"
         make -C clone installcheck DESTDIR=\"$PWD/installed\"
         make -C clone deb; mv clone/target/*.deb .
         rm -rf origin clone; dpkg-deb -x ./*.deb unpacked",
    );
    // lintian reads machine code for words too, and what that spells depends on the compiler.
    // So its spelling check gets the library's constants alone.
    let hints = shell(
        "lintian --display-info --fail-on error,warning,info --suppress-tags spelling-error-in-binary ./*.deb 2>/dev/null
         objcopy -O binary -j .rodata unpacked/usr/lib/postgresql/*/lib/pg_scram.so constants
         strings constants >words; grep -q SCRAM-SHA-256 words; spellintian words",
    );
    assert_eq!(hints, "");
    let major = shell("\"$PG_CONFIG\" --version | sed 's/[^0-9]*\\([0-9]*\\).*/\\1/'");
    assert_eq!(shell("dpkg-deb -f ./*.deb Package"), format!("postgresql-{major}-pg-scram"));
    let depends = shell("dpkg-deb -f ./*.deb Depends");
    assert!(
        depends.starts_with(&format!("postgresql-{major} (>= {major}."))
            && depends.contains("libc6"),
        "{depends}"
    );
    shell("apt-get --simulate install ./*.deb");

    assert_works(
        shell,
        "cp -R installed/usr \"$ROOT\"",
        "find \"$ROOT\" -name 'pg_scram*' -delete",
    );

    // The real dpkg, on the staged server and a copy of this machine's database of packages.
    shell(
        "mkdir packages; cp -R /var/lib/dpkg/status /var/lib/dpkg/info /var/lib/dpkg/updates packages",
    );
    let dpkg = "PATH=$PATH:/usr/sbin:/sbin dpkg --instdir=\"$ROOT\" --admindir=\"$PWD/packages\" --log=/dev/null --force-not-root --no-triggers";
    let install = format!("{dpkg} -i ./*.deb");
    let remove = format!("{dpkg} -r postgresql-{major}-pg-scram");
    assert_works(shell, &install, &remove);
    for release in RELEASES {
        shell(&format!(
            "released=$SOURCE/target/released
             CARGO_TARGET_DIR=$released/build make -C \"$released/{release}\" deb
             {dpkg} -i \"$released\"/{release}/target/postgresql-{major}-*.deb"
        ));
        let in_use = InUse::start(&Server::under_test());
        shell(&install);
        in_use.cluster.restart_on(&Server::under_test());
        in_use.assert_carried_over_to(&in_use.cluster);
        drop(in_use);
        shell(&remove);
    }
}

fn make(pg_config: &Path) -> Command {
    let mut make = command("make");
    make.current_dir(checkout()).arg(format!("PG_CONFIG={}", pg_config.display()));
    make
}

#[test]
fn the_demo_prints_the_readmes_audit_and_logs_in() {
    let printed = output(make(&path_from("PG_TEST_CONFIG")).arg("demo"));
    let printed: Vec<&str> = printed.lines().map(str::trim_end).collect();
    let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
    let shown = readme.split("=# ").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let masked = readme.lines().find(|line| line.starts_with("STATEMENT:")).unwrap();
    for expected in
        [shown, masked, "billing   | rehashed", " logged_in_as\n--------------\n billing"]
    {
        assert!(printed.join("\n").contains(expected), "{printed:#?}");
    }
}

#[test]
fn a_filter_that_matches_no_test_fails() {
    let script =
        "source pg_test/testing.sh; echo 'test result: ok. 0 passed' >$WORK/results; finish ok";
    let mut shell = command("bash");
    shell.current_dir(checkout()).env("FILTER", "nothing_is_called_this");
    let printed = attempt(shell.args(["-c", script])).unwrap_err();
    assert!(printed.contains("no test has 'nothing_is_called_this' in its name"), "{printed}");
}

#[test]
fn make_names_what_is_missing() {
    let printed = attempt(&mut make(Path::new("/nonexistent/pg_config"))).unwrap_err();
    assert!(printed.contains("the build needs:\n  - pg_config; set PG_CONFIG"), "{printed}");
}

#[test]
fn a_build_for_19_with_too_old_a_rust_gives_one_message() {
    let tools = tempfile::tempdir().unwrap();
    let stand_ins = [
        ("cargo", "echo cargo 1.95.0"),
        ("pg_config", "if [ $1 = --version ]; then echo PostgreSQL 19.0; else dirname $0; fi"),
        ("postgres.h", ""),
    ];
    for (name, script) in stand_ins {
        fs::write(tools.path().join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(tools.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut make = make(&tools.path().join("pg_config"));
    make.env("PATH", format!("{}:{}", tools.path().display(), std::env::var("PATH").unwrap()));
    let printed = attempt(make.arg("-sB").env("PG_SCRAM_CACHE", tools.path())).unwrap_err();
    let message = "pg_scram: the build needs:\n  - Rust 1.96 or newer, for PostgreSQL 19 (Debian: cargo-web)\nmake";
    assert!(printed.starts_with(message), "{printed}");
}

#[test]
fn meta_json_has_the_version_of_cargo_toml() {
    let meta: serde_json::Value =
        serde_json::from_slice(&fs::read(checkout().join("META.json")).unwrap()).unwrap();
    let provided = &meta["provides"]["pg_scram"];
    for version in [&meta["version"], &provided["version"]] {
        assert_eq!(version, env!("CARGO_PKG_VERSION"), "run `make META.json`");
    }
    assert!(checkout().join(provided["file"].as_str().unwrap()).exists());
}
