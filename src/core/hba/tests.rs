//! Checks the solver against `first_match` on random files. `pg_test` compares both with a real
//! server.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::base::{DatabaseText, Name};
use crate::cluster::{Membership, Role, Roles};
use crate::hba::access::Access;
use crate::hba::address::Localhost;
use crate::hba::file::{HbaFile, Regex, ServerFacts};
use crate::hba::line::{Line, LineKind, ParsedLine, line_label};
use crate::hba::listeners::{Listeners, Transport};
use crate::hba::method::Method;
use crate::hba::model::{Connection, Model};
use crate::hba::tokens::{self, Content, Files, Tokenizer, Unreadable, split};

impl Files for &[(&str, &str)] {
    fn read(&mut self, path: &Path) -> Content {
        let file = self.iter().find(|(name, _)| path == Path::new(name));
        file.map_or(Content::Missing, |(_, text)| Content::Text(text.as_bytes().to_vec().into()))
    }

    fn list(&mut self, folder: &Path) -> Option<Vec<PathBuf>> {
        Some(
            self.iter()
                .map(|f| PathBuf::from(f.0))
                .filter(|p| p.parent() == Some(folder))
                .collect(),
        )
    }
}

impl HbaFile {
    /// With the server's part played for lines of IPv4 networks and words.
    pub(crate) fn sample(rules: &str) -> Self {
        let mut files = &[("/pg_hba.conf", rules)][..];
        let main = Path::new("/pg_hba.conf");
        let lines = Tokenizer { files: &mut files, has_includes: true }.run(main).unwrap();
        let row = |line: &tokens::TokenizedLine| {
            let word =
                |at: usize| DatabaseText::new(&line.fields[at].tokens[0].text[..]).to_string();
            let list = |at: usize| line.fields[at].tokens.iter().map(|t| t.text.clone()).collect();
            let network = word(3).split_once('/').map(|(address, bits)| {
                let mask = !u32::MAX.unbounded_shr(bits.parse().unwrap());
                (address.parse().unwrap(), IpAddr::V4(mask.into()))
            });
            let (kind, method) =
                (Some(word(0)), Some(word(if word(0) == "local" { 3 } else { 4 })));
            let (path, number) = (main.into(), line.number);
            let (databases, users) = (list(1), list(2));
            ParsedLine { path, number, kind, databases, users, network, method, error: None }
        };
        let rows = lines.iter().map(row).collect();
        let listeners =
            Listeners { transports: [true, true, true, false], families: [true, false] };
        let regex: Regex = Box::new(|prefix, name| name.starts_with(prefix));
        let server = ServerFacts {
            listeners,
            localhost: Localhost::from_hosts("127.0.0.1 localhost"),
            regex: Some(regex),
        };
        Self::new(main, Ok((lines, rows)), server, |bytes| Name::new(bytes, true))
    }
}

fn roles() -> Roles {
    let roles = ["ann", "bob", "staff", "team", "all"].into_iter().zip(1..);
    let roles =
        roles.map(|(name, oid)| Role { replicates: name == "bob", ..Role::sample(oid, name) });
    let membership = |(group, member)| Membership { group, member, ..Membership::default() };
    Roles::new(roles.collect()).with_memberships([(2, 3), (3, 0)].map(membership).into())
}

fn rules(addresses: &'static [&str]) -> impl Strategy<Value = String> {
    let line = (
        select(&["local", "host", "host", "hostssl", "hostnossl", "hostgssenc"][..]),
        select(
            &[
                "all",
                "all",
                "bob",
                "staff,app",
                "sameuser",
                "samerole,app",
                "replication",
                "/s",
                "gone",
            ][..],
        ),
        select(&["all", "all", "\"all\"", "ann", "bob,team", "+staff", "+team", "/b"][..]),
        select(addresses),
        select(&["md5", "scram-sha-256", "reject", "trust"][..]),
    );
    let text = |(kind, database, user, address, method)| {
        format!(
            "{kind} {database} {user} {} {method}\n",
            if kind == "local" { "" } else { address }
        )
    };
    prop::collection::vec(line.prop_map(text), 1..14).prop_map(|lines| lines.concat())
}

/// For each role: what `access` gives, and the lines that surely and that possibly take a
/// connection.
fn compare(rules: &str, check: impl Fn(&Access, BTreeSet<i32>, BTreeSet<i32>)) {
    let (file, roles) = (HbaFile::sample(rules), roles());
    let databases = ["bob", "staff", "app", "other"].map(Name::from);
    let model = Model::new(&file, &roles, &databases);
    let ever = model.reach_of_lines();
    let clients = ["10.0.0.1", "10.0.0.2", "10.200.0.0", "127.0.0.1", "127.0.0.2", "200.0.0.0"];
    let tcp = |transport| clients.map(|client| (transport, Some(client.parse().unwrap())));
    let places =
        [&tcp(Transport::Plain)[..], &tcp(Transport::Tls), &[(Transport::Local, None)]].concat();
    for (role, facts) in roles.audited() {
        let (mut surely, mut possibly) = (BTreeSet::new(), BTreeSet::new());
        let databases = databases.iter().map(|name| Some(name.as_bytes()));
        for database in databases.chain(facts.replicates.then_some(None)) {
            for &(transport, address) in &places {
                let address = address.map(|address: std::net::IpAddr| address.into());
                let found = model.first_match(Connection { role, database, address, transport });
                surely.extend(found.line.filter(|_| found.uncertain.is_empty()).map(|l| l.number));
                possibly.extend(found.uncertain.iter().chain(&found.line).map(|line| line.number));
            }
        }
        assert!(surely.iter().all(|&number| ever[number as usize - 1].possibly), "{rules}");
        check(&model.access(role), surely, possibly);
    }
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_role_reaches_just_the_lines_that_take_some_connection(
        rules in rules(&["all", "0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "10.0.0.0/8", "10.0.0.0/9", "10.128.0.0/9", "10.0.0.1/32"]),
    ) {
        compare(&rules, |access, surely, _| {
            assert!(access.all().map(|(l, is_sure)| (l.number, is_sure)).eq(surely.iter().map(|&n| (n, true))));
            let scram: Vec<&Line> = access.all().map(|(l, _)| l).filter(|l| l.method == Method::Scram).collect();
            assert_eq!(access.of_kinds(&[LineKind::Scram]).label, line_label(scram.iter().copied(), scram.len()));
        });
    }

    #[test]
    fn names_never_hide_a_sure_line_or_make_one_sure(
        rules in rules(&["10.0.0.0/8", "10.0.0.1/32", "127.0.0.0/8", "ALL", "localhost", "samenet", "db.test"]),
    ) {
        compare(&rules, |access, surely, possibly| {
            assert!(surely.is_subset(&access.all().map(|(line, _)| line.number).collect()));
            assert!(access.all().all(|(l, is_sure)| if is_sure { &surely } else { &possibly }.contains(&l.number)));
        });
    }
}

#[test]
fn the_solvers_worked_example_holds() {
    let file = HbaFile::sample(
        "host all ann 10.0.0.0/9 trust\nhost all all 10.0.0.0/16 reject\n\
         host all all 10.0.0.0/8 md5\nhost all all all scram-sha-256",
    );
    let (roles, databases) = (roles(), [Name::from("app")]);
    let model = Model::new(&file, &roles, &databases);
    let reached = |role| model.access(role).all().map(|(line, _)| line.number).collect::<Vec<_>>();
    assert_eq!([reached(0), reached(1)], [[1, 3, 4], [2, 3, 4]]);
}

#[test]
fn tokens_are_cut_as_the_server_cuts_them() {
    let fields = split(br#"host "a b",, c"d"e ,"x""y" ""#.strip_suffix(b"\"").unwrap());
    let tokens = |at: usize| {
        fields[at].tokens.iter().map(|t| (DatabaseText::new(&t.text[..]).to_string(), t.is_quoted))
    };
    assert!(tokens(1).eq([("a b".into(), true), ("cde".into(), false)]));
    assert!(tokens(2).eq([("x\"y".into(), true)]));
    assert_eq!((fields.len(), split(b"a\"#\"#b c").len()), (3, 1));
}

#[test]
fn files_are_followed_and_a_loop_is_refused() {
    let run = |mut files: &[(&str, &str)]| {
        let mut tokenizer = Tokenizer { files: &mut files, has_includes: true };
        let lines = tokenizer.run(Path::new("/etc/hba"))?;
        Ok(lines
            .iter()
            .map(|l| format!("{}:{}:{}", l.path.display(), l.number, l.fields[1].tokens.len()))
            .collect::<Vec<_>>())
    };
    let files = [
        ("/etc/hba", "a \\\r\n@../list c\ninclude_if_exists gone\ninclude_dir d\n#\nx y z"),
        ("/list", "one two, three # four"),
        ("/etc/d/2.conf", "b b b"),
        ("/etc/d/10.conf", "\nc c c"),
        ("/etc/d/3.bak", "d d d"),
    ];
    assert_eq!(
        run(&files).unwrap(),
        ["/etc/hba:1:3", "/etc/d/10.conf:2:1", "/etc/d/2.conf:1:1", "/etc/hba:6:1"]
    );
    assert_eq!(
        run(&[("/etc/hba", "\na @hba,@hba")]),
        Err(Unreadable(Some(("/etc/hba".into(), 2))))
    );
}
