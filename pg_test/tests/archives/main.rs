//! The rpm and the image of `make packages`, each unpacked onto a server that has nothing else of pg_scram.

use std::fs;
use std::path::Path;

use pg_test::manual::block;
use pg_test::{Cluster, NONE, PRELOAD, Server, checkout, command, output, path_from};

/// What docs/installing.md promises.
const NEWEST_GLIBC: [u32; 2] = [2, 34];
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn shell(folder: &Path, script: &str) -> String {
    let mut shell = command("sh");
    shell.current_dir(folder).env("PACKAGES", checkout().join("target"));
    output(shell.args(["-ec", script]))
}

fn assert_needs_only_an_old_glibc(library: &Path) {
    let headers = output(command("objdump").arg("-p").arg(library));
    let needed = headers.lines().filter_map(|line| line.trim().strip_prefix("NEEDED"));
    let is_basic = |name: &&str| {
        ["libc.so", "libm.so", "libgcc_s.so", "ld-linux"]
            .iter()
            .any(|basic| name.starts_with(basic))
    };
    assert_eq!(needed.map(str::trim).filter(|name| !is_basic(name)).collect::<Vec<_>>(), NONE);
    let versions = headers.split(" GLIBC_").skip(1).map(|rest| {
        let numbers = rest.lines().next().unwrap().split('.').take(2);
        numbers.map(|number| number.parse().unwrap()).collect::<Vec<u32>>()
    });
    let newest = versions.max().unwrap();
    assert!(newest[..] <= NEWEST_GLIBC[..], "{newest:?}");
    let manual = fs::read_to_string(checkout().join("docs/installing.md")).unwrap();
    assert!(manual.contains(&format!("glibc {}.{}", NEWEST_GLIBC[0], NEWEST_GLIBC[1])));
}

/// Runs the README's two jobs, a login, and all that loads the library into a background worker.
fn assert_works(settings: &str) {
    let cluster = Cluster::start(&format!("{PRELOAD}{settings}"));
    let mut db = cluster.admin();
    db.run("DROP EXTENSION pg_scram");
    let verifier = db.value(&block("../README.md", "sql", "scram.verifier"));
    assert!(verifier.starts_with("SCRAM-SHA-256$15000:"));
    db.scram_role("deploy", "pw", 100);
    let audit = block("../README.md", "text", "min_iterations");
    assert_eq!(db.rows(audit.lines().next().unwrap().trim_start_matches("=# ")), ["deploy|100"]);

    assert!(cluster.logs_in("deploy", "pw"));
    assert_eq!(db.value("SELECT logins FROM scram.logins WHERE role_name = 'deploy'"), "1");
    assert_eq!(db.rows("SELECT code, detail FROM scram.findings WHERE code IN ('not_checked', 'record_inactive')"), NONE);
    let guess =
        "SELECT code FROM scram.audit_passwords(array_fill('x'::text, '{200000}') || 'pw'::text)";
    assert_eq!(db.rows(guess), ["banned_password"]);
    let paths = format!(
        "SELECT count(path) FROM pg_extension_update_paths('pg_scram') WHERE target = '{VERSION}'"
    );
    assert_eq!(db.value(&paths), pg_test::RELEASES.len().to_string());
}

/// They share the server's folders, so they are one test.
#[test]
fn the_rpm_and_the_image_work_from_their_own_files() {
    let work = tempfile::tempdir_in(path_from("PG_TEST_WORK")).unwrap();
    let (work, major) = (work.path(), Server::under_test().major());
    output(
        command("make")
            .current_dir(checkout())
            .env("PG_CONFIG", path_from("PG_TEST_CONFIG"))
            .arg("packages"),
    );
    shell(
        work,
        &format!("chmod 755 .; test -s \"$PACKAGES\"/postgresql-{major}-pg-scram_{VERSION}_*.deb"),
    );

    let bare = Server::under_test().initialised();
    bare.launch("");
    let mut db = bare.admin();
    assert_eq!(db.rows("SELECT FROM pg_available_extensions WHERE name = 'pg_scram'"), NONE);
    let [libraries, shared] = ["PKGLIBDIR", "SHAREDIR"]
        .map(|name| db.value(&format!("SELECT setting FROM pg_config WHERE name = '{name}'")));
    assert!(
        [&libraries, &shared]
            .iter()
            .all(|folder| Path::new(folder).starts_with(path_from("PG_TEST_WORK")))
    );

    if bare.can_test("an extension image", 18) {
        shell(work, &format!(
            "mkdir layout; tar -xf \"$PACKAGES\"/pg_scram-{VERSION}-pg{major}-*.oci.tar -C layout
             umoci raw unpack --rootless --image layout:{VERSION} image; chmod -R a-w image; chmod a+rx image"
        ));
        let image = work.join("image");
        assert_needs_only_an_old_glibc(&image.join("lib/pg_scram.so"));
        assert_works(&format!(
            "extension_control_path = '$system:{0}/share'\ndynamic_library_path = '$libdir:{0}/lib'",
            image.display()
        ));
        shell(work, "chmod -R u+w image");
    }

    let rpm = format!("\"$PACKAGES\"/pg_scram_{major}-{VERSION}-1.*.rpm");
    let requires = shell(work, &format!("rpm --dbpath \"$PWD/database\" -qp --requires {rpm}"));
    assert!(
        requires.contains(&format!("postgresql{major}-server >= {major}"))
            && requires.contains("GLIBC_2."),
        "{requires}"
    );
    shell(work, &format!(
        "cat {rpm} | rpm2archive - | tar -xz; test -x usr/share/doc/pg_scram_{major}/examples/pgbouncer/check_password.py
         cp usr/pgsql-{major}/lib/* '{libraries}'; cp -R usr/pgsql-{major}/share/* '{shared}'"
    ));
    assert_needs_only_an_old_glibc(&Path::new(&libraries).join("pg_scram.so"));
    assert_works("");
}

#[test]
fn the_workflow_builds_every_supported_version() {
    let read = |file| fs::read_to_string(checkout().join(file)).unwrap();
    let manifest = read("Cargo.toml");
    let majors = manifest
        .lines()
        .filter_map(|line| line.strip_prefix("pg")?.split_once(" = ")?.0.parse::<u32>().ok());
    assert!(
        read(".github/workflows/release.yml")
            .contains(&format!("major: {:?}", majors.collect::<Vec<_>>()))
    );
}
