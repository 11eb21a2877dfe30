//! A cluster with roles of every kind, and pg_hba files made up for it.

use pg_test::{Cluster, Login};
use proptest::prelude::*;
use proptest::sample::select;

pub const ROLES: [&str; 7] = ["ann", "bob", "boss", "rep", "blank", "past", "all"];
pub const DATABASES: [&str; 5] = ["postgres", "bob", "staff", "all", "replication"];
/// One for each part into which the addresses of [`lines`] cut the world.
pub const ADDRESSES: [&str; 5] = ["127.0.0.1", "127.0.0.2", "127.1.0.1", "127.200.0.1", "::1"];

/// Each change to the catalogs, and what undoes it.
pub const CHANGES: [(&str, &str); 14] = [
    ("SELECT", "SELECT"),
    ("ALTER ROLE ann NOLOGIN", "ALTER ROLE ann LOGIN"),
    ("ALTER ROLE bob VALID UNTIL '2001-01-01'", "ALTER ROLE bob VALID UNTIL 'infinity'"),
    ("REVOKE team FROM ann, rep", "GRANT team TO ann, rep"),
    ("GRANT staff TO bob, boss", "REVOKE staff FROM bob, boss"),
    ("REVOKE CONNECT ON DATABASE bob FROM PUBLIC", "GRANT CONNECT ON DATABASE bob TO PUBLIC"),
    ("ALTER ROLE rep NOREPLICATION", "ALTER ROLE rep REPLICATION"),
    ("SELECT scram.set_password('bob', 'other', 1)", "SELECT scram.set_password('bob', 'pw', 1)"),
    ("ALTER ROLE rep PASSWORD NULL", "SELECT scram.set_password('rep', 'pw', 1)"),
    (
        "SELECT scram.rehash('ann', 'pw', 1)",
        "UPDATE pg_authid SET rolpassword = 'md5' || md5('pwann') WHERE rolname = 'ann'",
    ),
    ("ALTER ROLE bob RENAME TO gone", "ALTER ROLE gone RENAME TO bob"),
    ("ALTER DATABASE staff CONNECTION LIMIT 0", "ALTER DATABASE staff CONNECTION LIMIT -1"),
    ("ALTER ROLE rep CONNECTION LIMIT 0", "ALTER ROLE rep CONNECTION LIMIT -1"),
    (
        "REVOKE CONNECT ON DATABASE bob FROM PUBLIC; GRANT CONNECT ON DATABASE bob TO team",
        "GRANT CONNECT ON DATABASE bob TO PUBLIC; REVOKE CONNECT ON DATABASE bob FROM team",
    ),
];

/// `quick` in CI, and `long` under `make test-long`.
pub fn rounds(quick: usize, long: usize) -> usize {
    if std::env::var_os("LONG").is_some() { long } else { quick }
}

/// Every password is `pw`.
pub fn cluster(libraries: &str) -> Cluster {
    let cluster = pg_test::Server::under_test().initialised();
    cluster.enable_tls();
    cluster.configure(&format!(
        "shared_preload_libraries = '{libraries}'\nlisten_addresses = '127.0.0.1, ::1'"
    ));
    cluster.launch("");
    let mut db = cluster.admin();
    db.run("CREATE EXTENSION pg_scram; CREATE ROLE blank LOGIN");
    ["ann", "boss", "past"].iter().for_each(|role| db.md5_role(role, "pw"));
    ["bob", "rep", "all"].iter().for_each(|role| db.scram_role(role, "pw", 1));
    db.run(
        "CREATE ROLE staff ROLE blank; CREATE ROLE team NOINHERIT IN ROLE staff ROLE ann, rep;
         ALTER ROLE boss SUPERUSER; ALTER ROLE rep REPLICATION; ALTER ROLE past VALID UNTIL '2001-01-01'",
    );
    DATABASES[1..].iter().for_each(|name| db.run(&format!("CREATE DATABASE \"{name}\"")));
    db.run("ALTER DATABASE template1 ALLOW_CONNECTIONS false");
    for folder in ["data", "data/hba.d", "data/next.d"] {
        std::fs::create_dir_all(cluster.path(folder)).unwrap();
        cluster.write(&format!("{folder}/people"), "ann, \"all\" # and\n+team\n");
        cluster.write(&format!("{folder}/places"), "bob\n\"replication\"\n");
    }
    cluster
}

/// Every way in which a role can come, from these addresses and the socket.
pub fn logins(role: &str, addresses: &[&str]) -> Vec<Login> {
    let tcp = addresses.iter().flat_map(|address| [address.to_string(), format!("{address} tls")]);
    let databases =
        DATABASES.map(Some).into_iter().chain(["boss", "rep"].contains(&role).then_some(None));
    let places = tcp.chain(["socket".into()]);
    places
        .flat_map(|place| {
            databases.clone().map(move |db| Login::new(role, "pw").via(&place).to(db))
        })
        .collect()
}

pub fn lines() -> impl Strategy<Value = Vec<String>> {
    #[rustfmt::skip]
    let line = (
        select(&["local", "host", "host", "host", "hostssl", "hostnossl", "hostgssenc", "hostnogssenc"][..]),
        select(&[
            "all", "all", "all", "\"all\"", "ALL", "bob", "staff, bob", "sameuser", "samerole", "samegroup,gone",
            "replication", "\"replication\"", "replication,all", "\"sameuser\"", "@places", "/^(st|bo)",
        ][..]),
        select(&[
            "all", "all", "all", "\"all\"", "All", "ann", "bob,boss", "+staff", "+team", "\"+staff\"", "+gone",
            "@people", "/^b", "\"/a\"", "past,blank", "+\"team\"",
        ][..]),
        select(&[
            "all", "0.0.0.0/0", "::/0", "127.0.0.1/32", "127.0.0.0/16", "127.0.9.9 255.255.0.0", "127.0.0.0/9",
            "127.0.0.0/9", "::ffff:127.0.0.1/128",
        ][..]),
        select(&["md5", "md5", "scram-sha-256", "scram-sha-256", "reject", "password", "trust # c", "\\\n trust"][..]),
    );
    let text = |(kind, database, user, address, method)| match (kind, method) {
        ("local", "password") => format!("local {database} {user} peer map=tests"),
        ("local", _) => format!("local\t{database} {user}  {method}"),
        _ => format!("{kind} {database} {user} {address} {method}"),
    };
    prop::collection::vec(line.prop_map(text), 6..26)
}

/// The text of a pg_hba with these lines. Where the server can include files, some of the lines are
/// written to files that have `stem` in their name, which is `hba` or `next`.
pub fn text(cluster: &Cluster, lines: &[String], stem: &str) -> String {
    let mut text = lines.join("\n");
    if cluster.can_test("include in pg_hba", 16) && lines.len() > 4 {
        cluster.write(&format!("data/{stem}.d/b.conf"), lines[3..].join("\r\n"));
        cluster.write(&format!("data/{stem}.d/a.conf"), &lines[2]);
        cluster.write(&format!("data/{stem}.conf"), &lines[1]);
        text = format!("{}\ninclude {stem}.conf\ninclude_dir {stem}.d", lines[0]);
    }
    format!("local all postgres peer map=tests\n{text}\n")
}

/// Writes pg_hba, and a map that lets anybody be any of the roles.
pub fn write(cluster: &Cluster, lines: &[String]) {
    cluster.write("data/pg_hba.conf", text(cluster, lines, "hba"));
    let maps = ROLES.iter().chain(&["postgres"]).map(|role| format!("tests /.* \"{role}\"\n"));
    cluster.write("data/pg_ident.conf", maps.collect::<String>());
}
