//! The shape of the answers. How true the times are is for the benchmarks to show.

use pg_test::Cluster;

use crate::NONE;

#[test]
fn cost_scales_one_sample_and_names_who_refuses() {
    let cluster = Cluster::start("");
    cluster.admin().run("CREATE ROLE u LOGIN");
    let mut db = cluster.session("u");
    let rows = "SELECT iterations, 'node-postgres' = ANY (refused_by), 'pg8000' = ANY (refused_by),
            postgres_ms > lag(postgres_ms, 1, 0::float8) OVER () AND native_ms > lag(native_ms, 1, 0::float8) OVER (),
            abs(postgres_ms * logins_per_core_second - 1000) < 11
        FROM scram.cost()";
    let expected = [
        "1|f|t|t|t",
        "1024|f|t|t|t",
        "4096|f|f|t|t",
        "15000|f|f|t|t",
        "100000|f|f|t|t",
        "600000|t|f|t|t",
    ];
    assert_eq!(db.rows(rows), expected);
    assert_eq!(db.rows("SELECT iterations FROM scram.cost(10000000, 7)"), ["10000000", "7"]);
    for counts in ["0", "10000001", "1, NULL"] {
        db.fails(&format!("SELECT scram.cost({counts})"), "22023");
    }
    let mut admin = cluster.admin();
    assert_eq!(
        admin.value(
            "SET pg_scram.max_iterations = 100000; SELECT max(iterations) FROM scram.cost()"
        ),
        "100000"
    );
}

#[test]
fn calibrate_says_when_the_ceiling_holds_it_back() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    assert_eq!(
        db.value(
            "SELECT scram.calibrate('1 ms') BETWEEN 2 AND 99999, scram.calibrate('1 us') < 10"
        ),
        "t|t"
    );
    assert_eq!(db.notices(), NONE);
    for (arguments, count) in
        [("'1 hour'", "100000"), ("'1 hour', 7", "7"), ("'1000 years', 2147483647", "10000000")]
    {
        assert_eq!(db.value(&format!("SELECT scram.calibrate({arguments})")), count);
        assert!(db.notices().concat().contains(&format!("held to {count}")));
    }
    for arguments in ["'0'", "'-1 s'", "'1 s', 0"] {
        db.fails(&format!("SELECT scram.calibrate({arguments})"), "22023");
    }
}
