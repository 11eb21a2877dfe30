//! All that a user stored with a release gives the same answers under this version.

use pg_test::stored::{InUse, ON_CATALOGS};
use pg_test::{Cluster, Server, output};

use crate::FIRST_RELEASE_FILES;

fn assert_carries_over(version: &str) {
    let Some(release) = Server::with_release(version) else { return };
    let in_use = InUse::start(&release);
    let cluster = &in_use.cluster;
    let dump = output(&mut cluster.client("pg_dumpall")).replace("CREATE ROLE postgres;", "");
    cluster.restart_on(&Server::under_test());
    in_use.assert_carried_over_to(cluster);

    let restored = Cluster::start("");
    restored.admin().run("DROP EXTENSION pg_scram");
    output(restored.psql().arg("-f").arg(restored.write("dump.sql", dump)));
    for query in ON_CATALOGS {
        assert_eq!(restored.admin().rows(query), cluster.admin().rows(query));
    }
}

#[test]
fn what_was_stored_with_0_1_0_carries_over() {
    let _files = FIRST_RELEASE_FILES.read();
    assert_carries_over("0.1.0");
}

#[test]
fn what_was_stored_with_0_2_0_carries_over() {
    assert_carries_over("0.2.0");
}

#[test]
fn what_was_stored_with_0_3_0_carries_over() {
    assert_carries_over("0.3.0");
}
