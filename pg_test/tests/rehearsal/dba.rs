//! Runs the guide's own blocks, and counts the statements in them.

use pg_test::manual::block;
use pg_test::{Cluster, output, wait_until};

use crate::site::Site;
use crate::traffic::PODS;

const PAGE: &str = "inherited-cluster.md";

pub struct Dba<'a> {
    site: &'a Site,
    /// A query that is repeated until its answer changes counts once.
    pub statements: usize,
}

fn statements_in(script: &str) -> usize {
    let ends_one = |line: &&str| {
        line.ends_with(';') || line.ends_with("\\gexec") || line.starts_with("\\copy")
    };
    script.lines().filter(ends_one).count()
}

fn psql(server: &Cluster, script: &str) -> String {
    output(server.psql().current_dir(server.home()).arg("-f").arg(server.write("step.sql", script)))
}

/// The guide's SQL block that holds `needle`.
pub fn sql(needle: &str) -> String {
    block(PAGE, "sql", needle)
}

impl<'a> Dba<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self { site, statements: 0 }
    }

    pub fn run(&mut self, server: &Cluster, script: &str) -> String {
        self.statements += statements_in(script);
        psql(server, script)
    }

    /// Runs the guide's shell block that holds `needle`, which counts as one statement.
    pub fn shell(&mut self, server: &Cluster, needle: &str) -> String {
        self.statements += 1;
        server.shell(&block(PAGE, "sh", needle), &[]).unwrap_or_else(|printed| panic!("{printed}"))
    }

    /// Gives both servers the guide's settings that hold `needle`, and reloads.
    pub fn configure(&self, needle: &str) {
        for server in self.site.both() {
            server.configure(&block(PAGE, "ini", needle).replace("10.42.0.0/16", PODS));
            server.reload();
        }
    }

    /// Repeats a query until these columns of its rows are as expected.
    #[track_caller]
    pub fn wait_for(
        &mut self,
        server: &Cluster,
        script: &str,
        columns: &[usize],
        expected: &[&str],
    ) {
        self.statements += statements_in(script);
        let mut shown = String::new();
        wait_until(&format!("{script} gives {expected:?}"), || {
            let rows = psql(server, script);
            if rows != shown {
                // Only a test that fails shows this.
                println!("{rows:.1000}\n");
            }
            shown = rows;
            sorted_columns(&shown, columns) == expected
        });
    }
}

/// These columns of psql's rows, without repeats.
pub fn sorted_columns(rows: &str, columns: &[usize]) -> Vec<String> {
    let chosen = |row: &str| {
        let values: Vec<&str> = row.split('|').collect();
        columns.iter().map(|&column| values[column]).collect::<Vec<_>>().join("|")
    };
    let distinct: std::collections::BTreeSet<String> = rows.lines().map(chosen).collect();
    distinct.into_iter().collect()
}
