//! What masking costs a statement and a login, and how its time grows.

use pg_test::{Cluster, PRELOAD, output};
use scram_core::redact::{Suspicion, Syntax, secrets_of_statement};

use crate::record::{children_stat, log_in, login_times, start};
use crate::{fastest, header, means, seconds, target};

/// The seconds of CPU time that the backends of `work` take.
fn backend_seconds(cluster: &Cluster, work: impl FnOnce()) -> f64 {
    const USER_TICKS: usize = 15;
    let ticks = || children_stat(cluster, USER_TICKS) + children_stat(cluster, USER_TICKS + 1);
    let before = ticks();
    work();
    (ticks() - before) / 100.0
}

/// Each start lays out a server's memory anew, which moves its speed by a percent or two.
fn restart(cluster: &Cluster) {
    cluster.stop();
    cluster.take_log();
    cluster.launch("");
}

pub fn run() {
    let servers = ["", "", PRELOAD].map(start);
    let words = "the user asked to create a second pass at Zoe''s order";
    let rows: Vec<String> = (0..137_000).map(|n| format!("({n}, '{words} {n}')")).collect();
    let long_text = format!("{words}\n").repeat(180_000);
    for cluster in &servers {
        output(cluster.client("pgbench").args(["-i", "-q"]));
        cluster.admin().run("CREATE TABLE t (n int, text text)");
        cluster.write("rows.sql", format!("INSERT INTO t VALUES {}; TRUNCATE t", rows.join(",\n")));
        let with_secret =
            format!("INSERT INTO t VALUES {}, (0, 'password=x'); TRUNCATE t", rows.join(",\n"));
        cluster.write("secret.sql", with_secret);
        cluster.write("text.sql", format!("INSERT INTO t VALUES (1, '{long_text}'); TRUNCATE t"));
    }
    let (pgbench, logged) = ("pgbench -n -S -t 10000", "PGOPTIONS='-c log_statement=all'");
    header(&["Work", "s of CPU time, stock", "a second stock server", "pg_scram"]);
    let mut targets = Vec::new();
    for (name, script, rounds, most) in [
        ("`pgbench -S`", pgbench.into(), 40, 1.03),
        ("the same, logged", format!("{logged} {pgbench}"), 40, 1.05),
        (
            "a logged INSERT of 10 MB in 137,000 rows",
            format!("{logged} psql -Xqf rows.sql"),
            8,
            1.2,
        ),
        ("the same with a password in one row", format!("{logged} psql -Xqf secret.sql"), 8, 1.2),
        (
            "a logged INSERT of one text of 10 MB",
            format!("{logged} psql -Xqf text.sql -f text.sql -f text.sql"),
            8,
            1.2,
        ),
    ] {
        let times = means(rounds, servers.len(), |index| {
            restart(&servers[index]);
            backend_seconds(&servers[index], || drop(servers[index].shell(&script, &[]).unwrap()))
        });
        println!(
            "| {name} | {:.3} | {:.3} | {:.3} |",
            times[0],
            times[1] / times[0],
            times[2] / times[0]
        );
        targets.push((name, times[2] / times[0], most));
    }
    targets.into_iter().for_each(|(name, ratio, most)| target(name, ratio, ..=most));
    logins();
    growth();
}

fn logins() {
    const STARTS: usize = 12;
    let servers =
        ["off", "off", "on"].map(|redact| start(&format!("{PRELOAD}pg_scram.redact = {redact}")));
    let mut times = [0.0; 3];
    for _ in 0..STARTS {
        servers.iter().for_each(restart);
        let medians = login_times(servers.len(), 250, |index| log_in(&servers[index], 0));
        times.iter_mut().zip(medians).for_each(|(sum, median)| *sum += median);
    }
    println!(
        "\nA login to a second server with masking off takes {:.3} times as long.",
        times[1] / times[0]
    );
    target("A login with masking on", times[2] / times[0], ..=1.02);
}

/// Texts of about this many bytes that make a careless search slow.
fn shapes(bytes: usize) -> Vec<(&'static str, String)> {
    let repeated = |start: &str, piece: &str| start.to_owned() + &piece.repeat(bytes / piece.len());
    let tags = || (0..bytes / 24).map(|level| format!("$t{level}$"));
    vec![
        (
            "nested bodies",
            tags()
                .map(|tag| format!("DO {tag}"))
                .chain(["PASSWORD 'x'".into()])
                .chain(tags().rev())
                .collect(),
        ),
        ("nested calls", repeated("SELECT ", "scram.verifier('a',")),
        ("role statements", repeated("", "ALTER ROLE r PASSWORD 'a''b';")),
        ("a connection string", repeated("SELECT '", "password=a host=b ")),
        ("URIs", repeated("SELECT '", "a://b:c?password=")),
        ("stored secrets", repeated("SELECT '", "SCRAM-SHA-256$1:md5")),
        ("comments", repeated("SELECT scram.verify(", "a /* b */ ")),
        ("names with dots", repeated("SET ", "set.password.")),
        ("passwords without quotes", repeated("ALTER ROEL r ", "PASSWORD x, ")),
        ("open quotes", repeated("SELECT '", "host=a password=''\\'' $a ")),
    ]
}

fn growth() {
    let time = |text: &str| {
        let search = |suspicion| {
            seconds(|| secrets_of_statement(text.as_bytes(), Syntax::DEFAULT, suspicion))
        };
        fastest(3, 1, |_| {
            search(Suspicion::None) + search(Suspicion::SyntaxError { has_run: false })
        })[0]
    };
    println!();
    header(&["Text", "ms for 1 MB", "ms for 10 MB"]);
    let mut worst: f64 = 0.0;
    for ((name, small), (_, large)) in shapes(1_000_000).into_iter().zip(shapes(10_000_000)) {
        let (small, large) = (time(&small), time(&large));
        println!("| {name} | {:.0} | {:.0} |", small * 1e3, large * 1e3);
        worst = worst.max(large / small);
    }
    target("The greatest growth for ten times the text", worst, ..=13.0);
}
