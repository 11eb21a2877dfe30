//! `dry_run` and the findings about dead lines, against real logins before and after made-up changes.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use pg_test::recording::{carry, let_100_days_pass};
use pg_test::{Cluster, Login, Session, literal, output};
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use crate::hba::generated::{self, ADDRESSES, CHANGES, DATABASES, ROLES};
use crate::samples;

const NETWORK: &str = "127.64.0.0/16";

/// libpq's options. Each goes with one of [`DATABASES`], so that the record can tell these clients apart.
const LIBPQ: [&str; 5] = [
    "sslmode=disable",
    "sslmode=allow",
    "sslmode=prefer",
    "sslmode=require",
    "sslmode=verify-ca channel_binding=require sslrootcert=ROOT",
];

enum Program {
    /// These share one entry of the record. None tries a second transport.
    Plain(Vec<Login>),
    /// With these connection parameters.
    Libpq(String),
    Worker,
}

struct Client<'a> {
    server: &'a Cluster,
    role: &'static str,
    /// The database, the address and the transport, as far as they are fixed.
    place: String,
    program: Program,
}

impl<'a> Client<'a> {
    fn plain(server: &'a Cluster, role: &'static str, logins: Vec<Login>) -> Self {
        let Login { database, from, uses_tls, .. } = &logins[0];
        let address = from.map(|address| address.to_string()).unwrap_or_default();
        let address = if address.starts_with("127.64.") { NETWORK } else { &address };
        let transport = match (from, uses_tls) {
            (None, _) => "local",
            (_, true) => "tls",
            (_, false) => "plain",
        };
        let place = format!("{}|{address}|{transport}|", database.as_deref().unwrap_or_default());
        Self { server, role, place, program: Program::Plain(logins) }
    }

    /// The start of its row.
    fn key(&self) -> String {
        format!("{}|{}|{}", self.server.port, self.role, self.place)
    }

    /// For each of its programs, whether that gets in.
    fn log_in(&self) -> Vec<bool> {
        match &self.program {
            Program::Plain(logins) => {
                logins.iter().map(|login| login.at(self.server).is_in).collect()
            }
            Program::Libpq(options) => vec![self.server.login(self.role, "pw", options).is_ok()],
            Program::Worker => {
                static JOBS: AtomicU32 = AtomicU32::new(0);
                let number = JOBS.fetch_add(1, Ordering::Relaxed);
                self.server.admin().run(&format!("SELECT run_job('{}', {number})", self.role));
                vec![self.server.log().contains(&format!("job {number} has run."))]
            }
        }
    }

    /// Whether it gets in. It then keeps only the credential that it needed.
    fn start(&mut self) -> bool {
        let Program::Plain(logins) = &mut self.program else { return self.log_in() == [true] };
        logins.retain_mut(|login| {
            let answer = login.at(self.server);
            login.password.take_if(|_| answer.challenge.is_empty());
            answer.is_in
        });
        !logins.is_empty()
    }
}

fn clients_of<'a>(
    primary: &'a Cluster,
    standby: &'a Cluster,
    role: &'static str,
) -> Vec<Client<'a>> {
    let one = |server, login| Client::plain(server, role, vec![login]);
    let mut clients: Vec<Client> = generated::logins(role, &ADDRESSES[1..])
        .into_iter()
        .map(|login| one(primary, login))
        .collect();
    let on_standby = generated::logins(role, &ADDRESSES[..2]).into_iter().step_by(2);
    clients.extend(on_standby.map(|login| one(standby, login)));
    for (database, options) in DATABASES.into_iter().zip(LIBPQ) {
        let root = primary.path("data/server.crt");
        let options =
            format!("dbname={database} {options}").replace("ROOT", root.to_str().unwrap());
        let place = format!("{database}|127.0.0.1|");
        let program = Program::Libpq(options);
        clients.push(Client { server: primary, role, place, program });
    }
    let pods = ["127.64.0.1", "127.64.200.1"].map(|address| Login::new(role, "pw").via(address));
    clients.push(Client::plain(primary, role, pods.into()));
    let holders = ["ann", "data/server"].map(|stem| Login {
        certificate: Some(stem),
        ..Login::new(role, "pw").via("127.0.0.3 tls")
    });
    clients.push(Client::plain(primary, role, holders.into()));
    clients.push(Client {
        server: primary,
        role,
        place: "bob||worker|".into(),
        program: Program::Worker,
    });
    clients
}

#[derive(Clone, Debug)]
enum Change {
    /// One line is replaced by these.
    Lines(Index, Vec<String>),
    /// This line is put first.
    FirstLine(&'static str),
    Catalogs(&'static str, &'static str),
    /// In `pg_ident.conf`, the first role's mapping becomes this one.
    Mapping(&'static str),
    Setting(&'static str, &'static str),
}

impl Change {
    fn kind(&self) -> &'static str {
        match self {
            Self::Lines(..) => "lines",
            Self::FirstLine(line) if line.contains("cert") => "certificates",
            Self::FirstLine(_) => "lines",
            Self::Catalogs(..) => "catalogs",
            Self::Mapping(_) => "mappings",
            Self::Setting("ssl", _) => "TLS off",
            Self::Setting(..) => "certificates",
        }
    }
}

/// The kinds take turns, so that even a short run has them all.
fn changes(rounds: usize) -> Vec<Change> {
    let edit = (any::<Index>(), generated::lines(), 0..3_usize)
        .prop_map(|(at, lines, count)| Change::Lines(at, lines[..count].into()));
    let catalogs = select(&CHANGES[1..]).prop_map(|(change, undo)| Change::Catalogs(change, undo));
    let others = [
        Change::FirstLine("hostssl all all all md5 clientcert=verify-full"),
        Change::Setting("ssl", "off"),
        Change::Mapping(""),
        Change::FirstLine("host all all 127.64.128.0/17 reject"),
        Change::Setting("ssl_ca_file", ""),
        Change::FirstLine("hostssl all all all cert clientname=DN"),
        Change::Mapping("tests somebody_else ROLE"),
        Change::FirstLine("host all all 127.0.0.0/9 reject"),
        Change::Setting("ssl_max_protocol_version", "TLSv1.2"),
        Change::FirstLine("hostssl all all all trust clientcert=verify-ca"),
    ];
    let triples = samples((edit, catalogs), rounds / 3).into_iter().zip(others.into_iter().cycle());
    triples.flat_map(|((edit, catalogs), other)| [edit, catalogs, other]).collect()
}

/// Prepares the change on one server, without a reload. Returns the candidate, if there is one.
fn prepare(server: &Cluster, change: &Change, lines: &[String], role: &str) -> Option<String> {
    let mut lines = lines.to_vec();
    match change {
        Change::Lines(at, new) => {
            let at = at.index(lines.len());
            lines.splice(at..=at, new.iter().cloned());
        }
        Change::FirstLine(line) => lines.insert(0, line.to_string()),
        Change::Mapping(line) => {
            let maps = std::fs::read_to_string(server.path("data/pg_ident.conf")).unwrap();
            let old = format!("tests /.* \"{role}\"");
            server.write("data/pg_ident.conf", maps.replace(&old, &line.replace("ROLE", role)));
            return None;
        }
        Change::Setting(name, value) => {
            server.admin().run(&format!("ALTER SYSTEM SET {name} = '{value}'"));
            return None;
        }
        Change::Catalogs(..) => return None,
    }
    Some(generated::text(server, &lines, "next"))
}

/// A primary and its standby. The certificate `ann` is for the role of that name.
fn servers() -> (Cluster, Cluster, Session) {
    let primary = generated::cluster("pg_scram");
    let mut db = primary.admin();
    db.run("CREATE FUNCTION run_job(text, int) RETURNS void LANGUAGE c AS 'worker'");
    db.run(&format!("ALTER SYSTEM SET pg_scram.client_networks = '{NETWORK}'"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ann \
                   -CA data/server.crt -CAkey data/server.key -keyout ann.key -out ann.crt";
    output(primary.as_owner("/usr/bin/openssl").args(request.split(' ')));
    let standby = primary.standby();
    (primary, standby, db)
}

#[derive(Debug, Default)]
struct Totals {
    replayed: usize,
    failed: usize,
    rows: usize,
    in_doubt: usize,
}

/// What became of the clients that were in doubt for one cause.
#[derive(Debug, Default)]
struct Doubts {
    failed: usize,
    got_in: usize,
}

#[test]
fn differential_dry_run_names_each_client_that_fails_and_is_certain_of_no_other() {
    let (primary, standby, mut db) = servers();
    let both = [&primary, &standby];
    let changes = changes(generated::rounds(9, 240));
    let starts = (generated::lines(), subsequence(ROLES[..4].to_vec(), 2));
    let mut totals: BTreeMap<&str, Totals> = BTreeMap::new();
    let mut doubts: BTreeMap<(&str, String), Doubts> = BTreeMap::new();
    let mut faults = Vec::new();
    for (round, (change, (mut lines, roles))) in
        changes.iter().zip(samples(starts, changes.len())).enumerate()
    {
        lines.push("host all,replication all all md5".into());
        lines.push("local all all peer map=tests".into());
        for server in both {
            generated::write(server, &lines);
            server.reload();
        }
        // A pool's login is older than `since`, and every other time the record has lost it.
        let pool = Login::new(roles[0], "pw").via("127.0.0.4");
        let reset = || both.iter().for_each(|s| s.admin().run("SELECT scram.reset_logins()"));
        reset();
        let session = pool.begin(&primary);
        if round % 2 == 0 {
            reset();
        }
        let start = db.value("SELECT clock_timestamp()");
        let mut clients: Vec<Client> =
            roles.iter().flat_map(|role| clients_of(&primary, &standby, role)).collect();
        // After only one turn, the first of two transports at an address counts as superseded.
        for _ in 0..=round % 2 {
            clients.retain_mut(Client::start);
        }
        clients.extend(session.answer.is_in.then(|| Client::plain(&primary, roles[0], vec![pool])));
        carry(&standby, &primary);

        let [candidate, _] = both.map(|server| prepare(server, change, &lines, roles[0]));
        let (sql, undo) = match change {
            Change::Catalogs(sql, undo) => (*sql, *undo),
            _ => CHANGES[0],
        };
        db.run(&format!("BEGIN; {sql}"));
        let rows = db.rows(&format!(
            "SELECT substring(server, ':(\\d+)'), replace(role_name, 'gone', 'bob'), database, address, \
                    transport, detail, certain \
             FROM scram.dry_run({}, clock_timestamp() - '{start}' + '5 ms') WHERE role_name <> 'postgres'",
            candidate.as_deref().map_or("NULL".into(), literal)
        ));
        db.run("COMMIT");
        session.close();
        standby.catch_up_with(&mut db);
        for server in both {
            candidate.iter().for_each(|text| drop(server.write("data/pg_hba.conf", text)));
            server.reload();
        }

        let total = totals.entry(change.kind()).or_default();
        for client in &clients {
            let row = rows.iter().find(|row| row.starts_with(&client.key()));
            let gets_in = client.log_in();
            let context =
                || format!("{} {gets_in:?} {row:?}\n{change:?}\n{lines:#?}", client.key());
            if row.is_none() && gets_in.contains(&false) {
                faults.push(format!("missed: {}", context()));
            }
            let is_certain = row.is_some_and(|row| row.ends_with("|t"));
            if is_certain && gets_in.contains(&true) {
                faults.push(format!("wrongly certain: {}", context()));
            }
            if let Some(row) = row.filter(|_| !is_certain) {
                let detail = row.split('|').nth(5).unwrap().into();
                let doubt = doubts.entry((change.kind(), detail)).or_default();
                doubt.failed += usize::from(gets_in.contains(&false));
                doubt.got_in += usize::from(gets_in.contains(&true));
            }
            total.replayed += 1;
            total.failed += usize::from(gets_in.contains(&false));
        }
        total.rows += rows.len();
        total.in_doubt += rows.iter().filter(|row| row.ends_with("|f")).count();
        db.run(undo);
        standby.catch_up_with(&mut db);
        if let Change::Setting(name, _) = change {
            both.iter()
                .for_each(|server| server.admin().run(&format!("ALTER SYSTEM RESET {name}")));
        }
    }
    writeln!(std::io::stderr(), "dry runs: {totals:?}").unwrap();
    for ((kind, detail), outcomes) in &doubts {
        writeln!(std::io::stderr(), "{kind}: {outcomes:?}: {detail}").unwrap();
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let mut by_mappings = doubts.iter().filter(|((kind, _), _)| *kind == "mappings");
    assert!(by_mappings.all(|(_, outcomes)| outcomes.got_in == 0), "{doubts:?}");
    let replayed: usize = totals.values().map(|total| total.replayed).sum();
    let certain: usize = totals.values().map(|total| total.rows - total.in_doubt).sum();
    assert!(replayed >= generated::rounds(700, 20_000) && certain * 50 > replayed);
}

#[test]
fn differential_removing_the_dead_lines_changes_no_login() {
    let cluster = generated::cluster("pg_scram");
    let_100_days_pass(&cluster);
    let mut db = cluster.admin();
    let cases = (generated::lines(), subsequence(ROLES.to_vec(), 2));
    let mut removed = BTreeMap::<String, usize>::new();
    for (lines, roles) in samples(cases, generated::rounds(4, 60)) {
        // One line of the file for each, so that a finding's number leads to it.
        let mut lines: Vec<String> = lines.iter().map(|line| line.replace("\\\n", "")).collect();
        let outcomes = |lines: &[String], roles: &[&str]| {
            generated::write(&cluster, &[lines.join("\n")]);
            cluster.reload();
            let logins = roles.iter().flat_map(|role| generated::logins(role, &ADDRESSES));
            let answers = logins.map(|login| login.at(&cluster));
            answers.map(|answer| (answer.is_in, answer.challenge, answer.state)).collect::<Vec<_>>()
        };
        ROLES.iter().for_each(|role| db.run(&format!("SELECT scram.reset_logins('{role}')")));
        let recorded = outcomes(&lines, &roles[..1]);
        let dead = db.rows(
            "SELECT code, substring(object, '\\d+$') FROM scram.findings WHERE code ~ '^hba_un'",
        );
        // The record does not know the second role, so only an unreachable line must not matter to it.
        let unrecorded = outcomes(&lines, &roles[1..]);
        for (code, role, expected) in
            [("hba_unreachable", roles[1], unrecorded), ("hba_unused", roles[0], recorded)]
        {
            for number in dead.iter().filter_map(|row| row.strip_prefix(code)) {
                lines[number[1..].parse::<usize>().unwrap() - 2].clear();
                *removed.entry(code.into()).or_default() += 1;
            }
            assert_eq!(outcomes(&lines, &[role]), expected, "{dead:?}\n{lines:#?}");
        }
    }
    writeln!(std::io::stderr(), "dead lines removed: {removed:?}").unwrap();
    assert_eq!(removed.len(), 2);
}
