//! `hba_access`, the findings on roles and the reasons of failures, against real logins under made-up files.

use std::collections::BTreeSet;
use std::io::Write;

use pg_test::{Answer, Cluster, Login};
use proptest::prelude::*;

use crate::hba::generated::{self, ADDRESSES, ROLES};
use crate::samples;

/// `line|outcome`, or nothing if no line took it.
fn observed(answer: &Answer) -> Option<String> {
    let outcome = match (&*answer.message, &*answer.reason) {
        _ if answer.is_in => "allowed",
        (message, _) if message.starts_with("no pg_hba.conf entry") => return None,
        (message, _) if message.starts_with("pg_hba.conf rejects") => "rejected",
        (_, reason) if reason.contains("does not have a valid SCRAM") => "needs_scram",
        (_, reason) if reason.contains("has no password") => "no_password",
        (_, reason) if reason.contains("expired password") => "expired",
        _ => panic!("{answer:?}"),
    };
    Some(format!("{}|{outcome}", answer.line))
}

/// Where the logins come from.
struct Clients<'a> {
    addresses: &'a [&'a str],
    /// There is one in each part into which the file cuts the server's addresses. Else the model
    /// may know of lines that none of them can reach.
    are_everywhere: bool,
}

/// The logins made, the rows, and those of them that are `unknown`.
fn compare(cluster: &Cluster, lines: &[String], roles: &[&str], clients: Clients) -> [usize; 3] {
    let (mut db, mut totals, file) = (cluster.admin(), [0; 3], lines.join("\n"));
    for role in roles {
        let answers: Vec<Answer> = generated::logins(role, clients.addresses)
            .iter()
            .map(|login| login.at(cluster))
            .collect();
        let real: BTreeSet<String> = answers.iter().filter_map(observed).collect();
        let rows = db.rows(&format!(
            "SELECT regexp_replace(object, '.*/', ''), outcome FROM scram.hba_access('{{{role}}}')"
        ));
        let doubtful: Vec<&str> =
            rows.iter().filter_map(|row| row.strip_suffix("unknown")).collect();
        let is_sure = |row: &&String| !doubtful.iter().any(|line| row.starts_with(line));
        let sure: BTreeSet<&String> = rows.iter().filter(is_sure).collect();
        let seen = real.iter().filter(is_sure).collect();
        let agree = if clients.are_everywhere { sure == seen } else { sure.is_superset(&seen) };
        assert!(agree, "{role}: {sure:?} against {seen:?}\n{file}");
        totals = [totals[0] + answers.len(), totals[1] + rows.len(), totals[2] + doubtful.len()];
        if doubtful.is_empty() && clients.are_everywhere && ["ann", "boss"].contains(role) {
            let is_refused = real.iter().any(|row| row.ends_with("needs_scram"));
            let is_taken =
                answers.iter().any(|answer| answer.is_in && !answer.challenge.is_empty());
            let found = db.value(&format!(
                "SELECT count(*) FILTER (WHERE code = 'hba_lockout' AND role_name = '{role}') = 1,
                     count(*) FILTER (WHERE code = 'hba_partial_lockout' AND detail ~ '{role}')
                 FROM scram.findings"
            ));
            let lines = real.iter().filter(|row| is_taken && row.ends_with("needs_scram")).count();
            assert_eq!(
                found,
                format!("{}|{lines}", if is_refused && !is_taken { 't' } else { 'f' }),
                "{role}:\n{file}"
            );
        }
    }
    totals
}

#[test]
fn differential_logins_agree_with_the_model() {
    let cluster = generated::cluster("probe");
    let cases = (generated::lines(), proptest::sample::subsequence(ROLES.to_vec(), 2));
    let mut totals = [0; 3];
    for (lines, roles) in samples(cases, generated::rounds(20, 190)) {
        generated::write(&cluster, &lines);
        cluster.reload();
        let counts = compare(
            &cluster,
            &lines,
            &roles,
            Clients { addresses: &ADDRESSES, are_everywhere: true },
        );
        totals = [0, 1, 2].map(|at| totals[at] + counts[at]);
    }
    let [logins, rows, unknown] = totals;
    writeln!(
        std::io::stderr(),
        "compared {logins} logins with {rows} rows, {unknown} of them unknown"
    )
    .unwrap();
    assert!(logins >= generated::rounds(2000, 20_000) && rows > logins / 50 && unknown * 20 < rows);
}

#[test]
fn differential_logins_agree_where_an_address_is_in_doubt() {
    let cluster = generated::cluster("probe");
    // No host name: the server would look up each of these addresses, and no test asks a resolver.
    let name = prop::sample::select(&["samehost", "samenet", "127.0.0.1 255.0.0.255"][..]);
    let cases = samples((generated::lines(), name, 0..3_usize), generated::rounds(6, 20));
    for has_v6 in [true, false] {
        if !has_v6 {
            cluster.stop();
            cluster.launch("-h 127.0.0.1");
        }
        // The mask cuts the parts of loopback in two, and each half needs a client.
        let mut addresses = [&ADDRESSES[..], &["127.0.1.1", "127.1.0.2", "127.200.0.2"]].concat();
        addresses.retain(|address| has_v6 || *address != "::1");
        for (mut lines, name, position) in cases.clone() {
            lines.insert(position, format!("host all all {name} scram-sha-256"));
            generated::write(&cluster, &lines);
            cluster.reload();
            // `samenet` takes all of loopback, and `samehost` its one address of IPv6.
            let are_everywhere = !(name == "samenet" || name == "samehost" && has_v6);
            compare(&cluster, &lines, &["ann"], Clients { addresses: &addresses, are_everywhere });
        }
    }
}

/// The reason that the server's own log gives for a refusal.
fn logged_reason(answer: &Answer) -> &'static str {
    const PHRASES: [(&str, &str); 14] = [
        ("no pg_hba.conf entry", "no_line"),
        ("pg_hba.conf rejects", "rejected"),
        ("Role \"nobody\" does not exist", "unknown_role"),
        ("role \"nobody\" does not exist", "unknown_role"),
        ("does not have a valid SCRAM", "needs_scram"),
        ("has no password", "no_password"),
        ("expired password", "expired"),
        ("not permitted to log in", "nologin"),
        ("permission denied", "no_connect"),
        ("replication role to start walsender", "no_connect"),
        ("too many connections", "no_connect"),
        ("password authentication failed", "wrong_password"),
        ("Peer authentication failed", "other"),
        ("does not exist", "other"),
    ];
    let logged = format!("{} {}", answer.message, answer.reason);
    PHRASES
        .iter()
        .find(|(phrase, _)| logged.contains(phrase))
        .unwrap_or_else(|| panic!("{answer:?}"))
        .1
}

#[test]
fn differential_failures_have_the_reason_that_the_server_logs() {
    let cluster = generated::cluster("probe, pg_scram");
    let stock = generated::cluster("probe");
    let mut db = cluster.admin();
    let roles = prop::sample::select([&ROLES[..], &["nobody"]].concat());
    let attempt = (roles, any::<prop::sample::Index>(), prop::bool::weighted(0.7));
    let cases = (generated::lines(), prop::collection::vec(attempt, 40));
    let mut seen = BTreeSet::new();
    for ((lines, attempts), (change, undo)) in samples(cases, generated::rounds(28, 280))
        .into_iter()
        .zip(generated::CHANGES.iter().cycle())
    {
        for server in [&cluster, &stock] {
            generated::write(server, &lines);
            server.reload();
            server.admin().run(change);
        }
        for (role, way, has_password) in attempts {
            let mut login = way.get(&generated::logins(role, &ADDRESSES)).clone();
            if way.index(30) == 0 {
                login.database = Some("missing".into());
            }
            if !has_password {
                login.password = Some("wrong".into());
            }
            let (answer, on_stock) = (login.at(&cluster), login.at(&stock));
            let told =
                |answer: &Answer| (answer.challenge, answer.state.clone(), answer.message.clone());
            assert_eq!(told(&answer), told(&on_stock), "the client learns nothing new");
            let was_renamed = change.contains("RENAME") && role == "bob";
            if !answer.is_in && !was_renamed {
                let found = db.value("SELECT reason, detail FROM scram.failures LIMIT 1");
                let reason = logged_reason(&answer);
                let is_right = found.starts_with(&format!("{reason}|"))
                    && (reason == "no_line" || found.contains(&answer.line));
                assert!(
                    is_right,
                    "{found}\n{login:?}\n{} {} {}\n{change}",
                    answer.message, answer.reason, answer.line
                );
                seen.insert(reason);
            }
        }
        [&cluster, &stock].iter().for_each(|server| server.admin().run(undo));
    }
    assert_eq!(seen.len(), 10, "{seen:?}");
}

/// The server frees the matched line once a client is in, so neither log hook may read it later.
#[test]
fn a_session_that_is_ended_after_its_login_has_no_line() {
    let cluster = Cluster::start("shared_preload_libraries = 'probe, pg_scram'");
    let mut db = cluster.admin();
    db.run("CREATE ROLE boss LOGIN SUPERUSER");
    let mut session = Login::new("boss", "").via("socket").begin(&cluster);
    assert_eq!(session.answer.line, "pg_hba.conf line 1");
    // The audit uses the freed memory again.
    session.query("SELECT count(*) FROM scram.findings");
    db.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'boss'");
    let ending = session.reply(b"");
    assert_eq!((&*ending.state, &*ending.line), ("57P01", ""));
}
