//! Runs the manual's examples.

use std::fs;

use pg_test::manual::{block, blocks, example};
use pg_test::{Cluster, checkout, output};

/// Runs the page's shell example that holds `needle`.
pub fn run_shell(cluster: &Cluster, page: &str, needle: &str) -> Result<String, String> {
    cluster.shell(&block(page, "sh", needle), &[])
}

/// The example's host must never be contacted, so it has to be found and replaced.
fn several_clusters(port: u16) -> String {
    let (sql, place) = (example("several_clusters.sql"), "host 'east.example', port '5432'");
    assert_eq!((sql.matches("host '").count(), sql.matches(place).count()), (1, 1));
    sql.replace(place, &format!("host '127.0.0.1', port '{port}'"))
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
    let pages = pages
        .chain(["../README.md".into()])
        .filter(|page| page.ends_with(".md") && page != "inherited-cluster.md");
    let with_sql: Vec<String> = pages.filter(|page| !blocks(page, "sql").is_empty()).collect();
    assert!(with_sql.len() >= 6, "{with_sql:?}");
    for page in with_sql {
        run_page(&page);
    }
}

#[test]
fn a_member_rehashes_to_the_groups_count() {
    let cluster = run_page("choosing-a-count.md");
    assert!(cluster.logs_in("ann", "battery staple"));
    let counts = "SELECT iterations, min_iterations FROM scram.roles WHERE role_name = 'ann'";
    assert_eq!(cluster.admin().value(counts), "100000|100000");
}

#[test]
fn a_recipe_logs_no_password_where_the_function_is_missing_or_not_granted() {
    let cluster = example_cluster();
    // As at psql's prompt, an error does not end the session.
    let recipes = [("choosing-a-count.md", "battery staple"), ("../README.md", "correct horse")]
        .map(|(page, text)| block(page, "sql", text));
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
fn one_query_spans_two_clusters() {
    let (hub, remote) = (example_cluster(), Cluster::start(""));
    hub.admin().run("CREATE EXTENSION pg_scram");
    remote.admin().run("CREATE ROLE monitor LOGIN PASSWORD 'its password'; GRANT EXECUTE ON FUNCTION scram.roles, scram.audit TO monitor");
    remote.admin().scram_role("weak", "pw", 10);
    let rows = run_sql(&hub, &several_clusters(remote.port));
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

/// As GitHub makes it.
fn anchor_of(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = fs::read_dir(checkout().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain(["README.md", "CHANGELOG.md"].map(|name| checkout().join(name)));
    let mut links = 0;
    for page in pages.filter(|page| page.extension().unwrap() == "md") {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in targets.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let target = fs::read_to_string(target).unwrap_or_else(|_| panic!("{page:?}: {link}"));
            let mut headings = target.lines().filter(|line| line.starts_with('#'));
            let is_found = anchor.is_empty() || headings.any(|line| anchor_of(line) == anchor);
            assert!(is_found, "{page:?}: {link}");
            links += 1;
        }
    }
    assert!(links > 50, "{links}");
}
