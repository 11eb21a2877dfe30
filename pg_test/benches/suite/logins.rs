//! Logins a second by count, and how well `scram.cost` predicts them.

use pg_test::{checkout, output};

use crate::{cluster, header, means, plot, target};

const COUNTS: [i32; 5] = [1, 1024, 4096, 15_000, 100_000];
const ROUNDS: usize = 21;

pub fn run() {
    let cluster = cluster();
    let mut db = cluster.admin();
    cluster.set_hba("host all all 127.0.0.1/32 md5");
    db.md5_role("md5", "pencil");
    let mut logins = vec![("md5".to_owned(), "user=md5 password=pencil".to_owned())];
    for count in COUNTS {
        db.scram_role(&format!("n{count}"), "pencil", count);
        logins.push((format!("SCRAM, {count}"), format!("user=n{count} password=pencil")));
    }
    if cluster.major() >= 18 {
        db.scram_role("keyed", "pencil", 600_000);
        let keys = "SELECT format('user=keyed scram_client_key=%s scram_server_key=%s', scram_client_key, scram_server_key)
            FROM pg_authid, scram.client_keys('pencil', rolpassword) WHERE rolname = 'keyed'";
        logins.push(("SCRAM, 600000, with `client_keys`".into(), db.value(keys)));
    }
    let script = cluster.write("script.sql", "SELECT 1");
    let rate = |login: &str| -> f64 {
        let mut pgbench = cluster.client("pgbench");
        pgbench.args([
            "-n",
            "-C",
            "-T",
            "1",
            "-f",
            &script,
            &format!("host=127.0.0.1 dbname=postgres {login}"),
        ]);
        let report = output(&mut pgbench);
        report.split("tps = ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok()).unwrap()
    };
    // Each prediction is made just before the logins that it is held against.
    let mut predicted = [0.0; COUNTS.len()];
    let login_ms = means(ROUNDS, logins.len(), |index| {
        if (1..=COUNTS.len()).contains(&index) {
            let query = format!("SELECT postgres_ms FROM scram.cost({})", COUNTS[index - 1]);
            predicted[index - 1] += db.value(&query).parse::<f64>().unwrap() / ROUNDS as f64;
        }
        1e3 / rate(&logins[index].1)
    });
    let rates: Vec<f64> = login_ms.iter().map(|ms| 1e3 / ms).collect();

    header(&["Secret", "logins a second", "share of md5", "ms added", "`postgres_ms`"]);
    let added = |index: usize| login_ms[index] - login_ms[0];
    for (index, (name, _)) in logins.iter().enumerate() {
        let prediction =
            index.checked_sub(1).and_then(|i| predicted.get(i)).map(|ms| format!("{ms:.1}"));
        let (rate, share) = (rates[index], rates[index] / rates[0]);
        println!(
            "| {name} | {rate:.0} | {share:.2} | {:.1} | {} |",
            added(index),
            prediction.unwrap_or_default()
        );
    }
    for (index, count) in COUNTS.into_iter().enumerate().filter(|(_, count)| *count >= 15_000) {
        target(
            &format!("Predicted against added time at {count}"),
            predicted[index] / added(index + 1),
            0.8..=1.2,
        );
    }
    if let Some(keyed) = rates.get(1 + COUNTS.len()) {
        target("Rate with client_keys against md5", keyed / rates[0], 0.9..);
    }
    for call in ["cost()", "calibrate()"] {
        target(
            &format!("Seconds for {call}"),
            crate::seconds(|| db.run(&format!("SELECT scram.{call}"))),
            ..1.0,
        );
    }

    let points: Vec<(i32, f64)> = COUNTS.into_iter().zip(rates[1..].iter().copied()).collect();
    let path = checkout().join(format!("target/bench/logins-pg{}.svg", cluster.major()));
    std::fs::write(path, plot::logins(&points, rates[0])).unwrap();
}
