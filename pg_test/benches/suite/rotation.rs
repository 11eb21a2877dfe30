//! `rotations()` with 1,000 open rotations, against `dry_run` over the same 10,000 clients.

use pg_test::{Login, start_recording};

use crate::{fastest, header, seconds, target};

const ROLES: u32 = 1000;

pub fn run() {
    let (cluster, mut db) =
        start_recording("jit = off\nautovacuum = off\npg_scram.max_logins = 11000");
    db.many_roles(ROLES, "'md5' || md5('pw' || rolname)");
    for number in 0..10 * ROLES {
        let login = Login::new(format!("r{}", 1 + number % ROLES), "pw");
        assert!(login.via(&format!("127.1.0.{}", 1 + number / ROLES)).at(&cluster).is_in);
    }
    let starting = seconds(|| {
        (1..=ROLES).for_each(|number| db.run(&format!("SELECT scram.start_rotation('r{number}')")));
    });
    // No client has moved, so each detail names all ten. The last call names each client too.
    let calls = ["rotations()", "dry_run()", "dry_run('local all all trust')"];
    let times = fastest(15, calls.len(), |index| {
        seconds(|| db.run(&format!("SELECT count(*) FROM scram.{}", calls[index]))) * 1e3
    });
    header(&["Call", "ms"]);
    for (call, time) in calls.iter().zip(&times) {
        println!("| {call} | {time:.1} |");
    }
    println!("| start_rotation() | {:.1} |", starting * 1e3 / f64::from(ROLES));
    target("rotations against the faster dry_run", times[0] / times[1].min(times[2]), ..=2.0);
}
