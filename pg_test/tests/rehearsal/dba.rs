//! Runs the guide's own blocks, and counts each statement, shell command, restart and edit of a file.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Instant;

use pg_test::manual::{block, blocks};
use pg_test::{Cluster, output, wait_until};

pub const PAGE: &str = "inherited-cluster.md";

/// A time in which a server or the pooler is down.
pub type Outage = Range<Instant>;

#[derive(Default)]
pub struct Dba {
    pub steps: usize,
    pub outages: Vec<Outage>,
    used_blocks: BTreeSet<String>,
}

fn psql(server: &Cluster, script: &str) -> String {
    output(server.psql().current_dir(server.home()).arg("-f").arg(server.write("step.sql", script)))
}

impl Dba {
    /// The guide's block that holds `needle`, with the site's own values in place of its examples.
    pub fn block(&mut self, language: &str, needle: &str, values: &[(&str, &str)]) -> String {
        let text = block(PAGE, language, needle);
        self.used_blocks.insert(text.clone());
        values.iter().fold(text, |text, (example, value)| {
            assert!(text.contains(example), "{example}");
            text.replace(example, value)
        })
    }

    pub fn unused_blocks(&self) -> Vec<String> {
        let all =
            ["sh", "sql", "ini", "toml"].into_iter().flat_map(|language| blocks(PAGE, language));
        all.filter(|block| !self.used_blocks.contains(block)).collect()
    }

    pub fn sql(&mut self, server: &Cluster, needle: &str, values: &[(&str, &str)]) -> String {
        let script = self.block("sql", needle, values);
        self.steps +=
            script.lines().filter(|line| line.ends_with(';') || line.ends_with("\\gexec")).count();
        psql(server, &script)
    }

    /// A statement that is repeated while others do their part counts once.
    pub fn repeat_until_no_row(&mut self, server: &Cluster, needle: &str) {
        self.sql(server, needle, &[]);
        wait_until("it returns no row", || psql(server, &block(PAGE, "sql", needle)).is_empty());
    }

    pub fn shell(&mut self, server: &Cluster, needle: &str, values: &[(&str, &str)]) {
        let script = self.block("sh", needle, values);
        self.steps += script.lines().count();
        server.shell(&script, &[]).unwrap_or_else(|printed| panic!("{printed}"));
    }

    pub fn edit(&mut self, edit: impl FnOnce()) {
        self.steps += 1;
        edit();
    }

    pub fn restart(&mut self, restart: impl FnOnce()) {
        self.steps += 1;
        self.suffer(restart);
    }

    /// An outage that is no step of the guide.
    pub fn suffer(&mut self, outage: impl FnOnce()) {
        let start = Instant::now();
        outage();
        self.outages.push(start..Instant::now());
    }
}
