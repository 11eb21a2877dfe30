//! The audit's time and memory at 10,000 and 100,000 roles.

use pg_test::{Cluster, PENCIL};

use crate::{fastest, header, seconds, target};

const AUDIT: &str = "SELECT count(*) FROM scram.audit()";
const REPORT: &str = "SELECT jsonb_array_length(scram.report()->'findings')";
const PEER: &str = "SELECT count(*) FROM pg_authid
    WHERE (regexp_match(rolpassword, '^SCRAM-SHA-256\\$(\\d+):'))[1]::int < 4096";

/// 200 lines by name, by group and for all, with every role in one of 50 groups.
fn populate(cluster: &Cluster, roles: u32) {
    let mut db = cluster.admin();
    db.run(&format!(
        "DO $$ BEGIN
             FOR i IN 0..49 LOOP EXECUTE 'CREATE ROLE g' || i; END LOOP;
             FOR i IN 1..{roles} LOOP
                 EXECUTE format('CREATE ROLE r%s LOGIN IN ROLE g%s', i, i % 50);
                 IF i % 1000 = 0 THEN COMMIT; END IF;
             END LOOP;
         END $$"
    ));
    let line = |n: u32| {
        let user =
            [format!("r{n}"), format!("+g{}", n / 4), "all".into(), format!("r{n},r{}", n + 500)];
        format!("host all {} 10.{n}.0.0/16 scram-sha-256", user[n as usize % 4])
    };
    cluster.set_hba(&(1..200).map(line).collect::<Vec<_>>().join("\n"));
}

pub fn run() {
    header(&[
        "Roles",
        "Secrets",
        "Findings",
        "audit, ms",
        "report, ms",
        "regexp_match, ms",
        "audit, peak MB",
        "report, peak MB",
    ]);
    let (mut sound_ratio, mut audit_peak, mut report_peak) = (0.0_f64, 0, 0);
    for roles in [10_000, 100_000] {
        let cluster =
            Cluster::start("jit = off\nmax_parallel_workers_per_gather = 0\nautovacuum = off");
        populate(&cluster, roles);
        for (name, secret) in [
            // The audit never derives, so any keys will do.
            ("sound", "replace(scram.verifier(rolname, 1), '$1:', '$4096:')".into()),
            (
                "one salt",
                format!(
                    "replace(scram.verifier(rolname, 1, (scram.parse('{PENCIL}')).salt), '$1:', '$4096:')"
                ),
            ),
            ("md5, locked out", "'md5' || md5(rolname)".into()),
        ] {
            let mut db = cluster.admin();
            db.run(&format!(
                "UPDATE pg_authid a SET rolpassword = new.secret
                 FROM (SELECT oid, {secret} AS secret FROM pg_authid WHERE rolname ~ '^r') new WHERE a.oid = new.oid"
            ));
            db.run("VACUUM FULL pg_authid");
            let times =
                fastest(5, 3, |index| seconds(|| db.run([AUDIT, REPORT, PEER][index])) * 1e3);
            let [audit_mb, report_mb] = [AUDIT, REPORT].map(|query| {
                let mut fresh = cluster.admin();
                fresh.run(query);
                fresh.memory_kb("VmHWM") / 1024
            });
            let findings = db.value(AUDIT);
            println!(
                "| {roles} | {name} | {findings} | {:.0} | {:.0} | {:.0} | {audit_mb} | {report_mb} |",
                times[0], times[1], times[2]
            );
            audit_peak = audit_peak.max(audit_mb);
            report_peak = report_peak.max(report_mb);
            if name == "sound" {
                sound_ratio = sound_ratio.max(times[0] / times[2]);
            }
        }
    }
    target("Time on sound roles against regexp_match", sound_ratio, ..=1.0);
    target("Peak memory of the audit, MB", audit_peak as f64, ..200.0);
    target("Peak memory of the report, MB", report_peak as f64, ..=400.0);
}
