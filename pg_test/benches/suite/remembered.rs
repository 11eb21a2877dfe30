//! What the memory of finished guesses saves.

use pg_test::{Cluster, PRELOAD};

use crate::{fastest, header, seconds, target};

const ROLES: u32 = 40;
const GATE: &str = "SELECT scram.gate('critical')";

pub fn run() {
    let cluster = Cluster::start(&format!("{PRELOAD}jit = off\nautovacuum = off"));
    let mut db = cluster.admin();
    db.many_roles(ROLES, "scram.verifier('sound', 100000)");
    let gate = || seconds(|| cluster.admin().run(GATE));
    let first = gate();
    let second = fastest(5, 1, |_| gate())[0];
    let after_change = fastest(3, 1, |_| {
        db.run("SELECT scram.set_random_password('r1', 100000)");
        gate()
    })[0];

    // New salts, at a count that keeps the rest short.
    let mut renew = || {
        db.run("UPDATE pg_authid SET rolpassword = scram.verifier('sound', 20000) WHERE rolname ~ '^r'")
    };
    renew();
    let alone = gate();
    renew();
    let limited = format!("SELECT FROM scram.audit_passwords(time_limit => '{} s')", alone / 8.0);
    let runs = (1..100).find(|_| cluster.admin().rows(&limited).is_empty()).unwrap();
    renew();
    // Both share one core, so their time is the sum of their work.
    let together = seconds(|| std::thread::scope(|scope| drop([0, 1].map(|_| scope.spawn(gate)))));

    header(&["The gate, in a new connection", "ms"]);
    for (name, time) in
        [("at first", first), ("again", second), ("after one password has changed", after_change)]
    {
        println!("| {name} | {:.0} |", time * 1e3);
    }
    target("Speed of the second run", first / second, 100.0..);
    target(
        "Time after one change, against one role's share",
        after_change / first * f64::from(ROLES),
        ..=2.0,
    );
    target("Runs of an eighth of the time until the list is finished", f64::from(runs), ..=10.0);
    target("Work of two connections at once, against one", together / alone, ..=1.25);
}
