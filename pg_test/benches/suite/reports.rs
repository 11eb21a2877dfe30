//! What the accepted file and the page cost, with 100,000 findings.

use pg_test::Cluster;

use crate::{fastest, seconds, target};

pub fn run() {
    let cluster =
        Cluster::start("jit = off\nautovacuum = off\npg_scram.accepted_file = 'accepted.toml'");
    let mut db = cluster.admin();
    db.many_roles(100_000, "replace(scram.verifier(rolname, 1), '$1:', '$2000:')");
    db.run("VACUUM FULL pg_authid");
    let entry = |n| {
        format!(
            "[[accept]]\ncode = \"weak_iterations\"\nrole = \"r{n}0\"\nreason = \"Old driver.\"\nuntil = 2999-01-01\n"
        )
    };
    let entries: String = (1..=10_000).map(entry).collect();
    let calls = [
        "count(*) FROM scram.audit()",
        "count(*) FROM scram.audit()",
        "scram.report() IS NULL",
        "scram.report_html() IS NULL",
    ];
    let times = fastest(9, calls.len(), |index| {
        cluster.write("data/accepted.toml", if index == 1 { &entries } else { "" });
        seconds(|| db.run(&format!("SELECT {}", calls[index]))) * 1e3
    });
    println!(
        "ms: audit {:.0}, with 10,000 entries {:.0}, report {:.0}, report_html {:.0}",
        times[0], times[1], times[2], times[3]
    );
    target("The audit with 10,000 entries against none", times[1] / times[0], ..=1.2);
    target("report_html against report", times[3] / times[2], ..=2.0);
    target(
        "The page, MB",
        db.value("SELECT length(scram.report_html()) / 1e6").parse().unwrap(),
        ..5.0,
    );
}
