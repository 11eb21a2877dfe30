//! Runs the manual's examples.

use std::fs;

use pg_test::manual::{block, blocks};
use pg_test::{Cluster, checkout, output};

/// Runs the page's shell example that holds `needle`.
pub fn run_shell(cluster: &Cluster, page: &str, needle: &str) -> Result<String, String> {
    cluster.shell(&block(page, "sh", needle), &[])
}

/// The page's SQL for `host`. That example must never be contacted, so it has to be found and replaced.
fn with_remote(page: &str, host: &str, port: u16) -> String {
    let (sql, place) = (block(page, "sql", host), format!("host '{host}', port '5432'"));
    assert_eq!((sql.matches("host '").count(), sql.matches(&place).count()), (1, 1));
    sql.replace(&place, &format!("host '127.0.0.1', port '{port}'"))
}

/// The roles that the examples speak of.
fn example_cluster() -> Cluster {
    let cluster = Cluster::start(pg_test::PRELOAD);
    let mut db = cluster.admin();
    db.run("DROP EXTENSION pg_scram; CREATE ROLE monitor LOGIN; CREATE ROLE staff; CREATE ROLE app LOGIN");
    db.md5_role("billing", "correct horse");
    db.run("CREATE ROLE ann LOGIN PASSWORD 'battery staple' IN ROLE staff");
    cluster
}

fn run_sql(cluster: &Cluster, sql: &str) -> String {
    output(
        cluster.psql().current_dir(cluster.home()).arg("-f").arg(cluster.write("example.sql", sql)),
    )
}

fn run_page(page: &str) -> Cluster {
    let (cluster, sql) = (example_cluster(), blocks(page, "sql").concat());
    if !sql.contains("CREATE EXTENSION pg_scram") {
        cluster.admin().run("CREATE EXTENSION pg_scram");
    }
    run_sql(&cluster, &sql);
    cluster
}

#[test]
fn every_sql_example_runs() {
    let pages = fs::read_dir(checkout().join("docs"))
        .unwrap()
        .map(|e| e.unwrap().file_name().into_string().unwrap());
    let pages = pages.chain(["../README.md".into()]).filter(|page| {
        page.ends_with(".md") && !["fleet.md", "inherited-cluster.md"].contains(&page.as_str())
    });
    let with_sql: Vec<String> = pages.filter(|page| !blocks(page, "sql").is_empty()).collect();
    assert!(with_sql.len() >= 6, "{with_sql:?}");
    for page in with_sql {
        run_page(&page);
    }
}

#[test]
fn a_member_rehashes_to_the_groups_count() {
    let cluster = run_page("recipes.md");
    assert!(cluster.logs_in("ann", "battery staple"));
    let counts = "SELECT iterations, min_iterations FROM scram.roles WHERE role_name = 'ann'";
    assert_eq!(cluster.admin().value(counts), "100000|100000");
}

#[test]
fn a_recipe_logs_no_password_where_the_function_is_missing_or_not_granted() {
    let cluster = example_cluster();
    // As at psql's prompt, an error does not end the session.
    let recipes = ["battery staple", "correct horse"].map(|text| block("recipes.md", "sql", text));
    let script = format!("\\set ON_ERROR_STOP off\nSET ROLE ann;\n{}", recipes.concat());
    for setup in ["SELECT", "CREATE EXTENSION pg_scram"] {
        cluster.admin().run(setup);
        run_sql(&cluster, &script);
    }
    let log = cluster.log();
    assert!(
        log.contains("permission denied for function rehash") && log.contains("\"scram\" does not")
    );
    assert!(!log.contains("battery") && !log.contains("horse"));
}

#[test]
fn the_fleet_examples_span_two_clusters() {
    let (hub, remote) = (example_cluster(), Cluster::start(""));
    hub.admin().run("CREATE EXTENSION pg_scram");
    remote.admin().run("CREATE ROLE monitor LOGIN PASSWORD 'its password'; GRANT EXECUTE ON FUNCTION scram.roles, scram.audit TO monitor");
    remote.admin().scram_role("weak", "pw", 10);
    run_sql(&hub, &block("fleet.md", "sql", "TO monitor"));
    run_sql(&hub, &block("fleet.md", "sql", "FROM scram.servers"));
    let rows = run_sql(&hub, &with_remote("fleet.md", "east.example", remote.port));
    for expected in ["here|high|md5_secret|billing", "east|high|weak_iterations|weak"] {
        assert!(rows.lines().any(|row| row == expected), "{expected}: {rows}");
    }
    assert_eq!(
        hub.admin().value("SELECT iterations FROM east.roles WHERE role_name = 'weak'"),
        "10"
    );
}

#[test]
fn every_code_and_function_is_documented() {
    let page = |name: &str| fs::read_to_string(checkout().join("docs").join(name)).unwrap();
    for code in scram_core::audit::RULES.iter().map(|rule| rule.code) {
        assert!(page("findings.md").contains(&format!("`{}`", code.name())), "{}", code.name());
    }
    let declared = include_str!("surface.txt").lines().filter_map(|line| {
        line.strip_prefix("function ")
            .or_else(|| line.strip_prefix("setting "))?
            .split(['(', ' '])
            .next()
    });
    for name in declared {
        let is_listed = |end: char| page("reference.md").contains(&format!("`{name}{end}"));
        assert!(is_listed('(') || is_listed('`'), "{name}");
    }
}
