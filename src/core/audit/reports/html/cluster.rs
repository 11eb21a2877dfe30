//! Prepares the parts of the page about the move off md5, the servers, and the lines of pg_hba.
//!
//! Each becomes rows of a tag, a subject and a sentence, which the template lays out alike.

use crate::audit::snapshot::Snapshot;
use crate::base::text::{counted, truncate_for_display};
use crate::base::time::{microseconds, span_of, to_rfc3339};
use crate::clients::ServerSummary;
use crate::clients::line_use::LineSummary;
use crate::hba::Method;

/// These keep the lines under half a megabyte.
const MOST_LINES: usize = 200;
const MOST_CHARACTERS: usize = 130;

/// A list is empty if the caller may not see it.
#[derive(Default)]
pub struct ClusterFacts {
    pub servers: Vec<ServerSummary>,
    pub lines: Vec<LineSummary>,
}

pub(super) struct Fact {
    pub class: &'static str,
    pub tag: &'static str,
    pub subject: String,
    /// It is shown as code.
    pub rule: String,
    pub text: String,
}

pub(super) fn minute(time: i64) -> String {
    format!("{} UTC", to_rfc3339(time).replace('T', " ").get(..16).unwrap_or_default())
}

pub(super) fn move_off_md5(snapshot: &Snapshot) -> Vec<Fact> {
    let step = |subject: &str, is_done: bool, text: String| Fact {
        class: if is_done { "passed" } else { "medium" },
        tag: if is_done { "done" } else { "to do" },
        subject: subject.into(),
        rule: String::new(),
        text,
    };
    let secrets = || snapshot.roles.audited().filter(|(_, role)| role.secret.is_some());
    let md5 = secrets().filter(|(_, role)| role.has_md5()).count();
    let mut steps = vec![step(
        "Secrets",
        md5 == 0,
        format!(
            "Roles with an md5 secret: {md5} of the {} that have a password.",
            secrets().count()
        ),
    )];
    if snapshot.hba.loads() {
        let lines = snapshot.hba.lines.iter().filter(|line| line.method == Method::Md5).count();
        let text = format!("Lines with the method md5: {lines} of {}.", snapshot.hba.lines.len());
        steps.push(step("pg_hba", lines == 0, text));
    }
    steps
}

impl ClusterFacts {
    pub(super) fn server_rows(&self) -> Vec<Fact> {
        let row = |ServerSummary { label, server, clients }: &ServerSummary| Fact {
            class: "info",
            tag: if server.is_primary { "primary" } else { "standby" },
            subject: label.clone(),
            rule: String::new(),
            text: format!(
                "{} in {} of tracking, as of {}.",
                counted(*clients, "client"),
                span_of(microseconds(server.watched_seconds)),
                minute(server.as_of)
            ),
        };
        self.servers.iter().map(row).collect()
    }

    pub(super) fn line_rows(&self) -> Vec<Fact> {
        self.lines.iter().take(MOST_LINES).map(line_row).collect()
    }
}

fn line_row(line: &LineSummary) -> Fact {
    let tag = line.state().unwrap_or("unknown");
    let usage = line.usage.filter(|usage| usage.clients > 0).map(|usage| {
        let latest = match usage.last_login {
            0 => String::new(),
            time => format!(", the latest at {}", minute(time)),
        };
        format!(
            "{} with {}{latest}.",
            counted(usage.clients, "client"),
            counted(usage.logins, "login")
        )
    });
    Fact {
        class: match tag {
            "used" => "passed",
            "unknown" => "off",
            _ => "low",
        },
        tag,
        subject: truncate_for_display(&line.label, MOST_CHARACTERS),
        rule: truncate_for_display(&line.rule, MOST_CHARACTERS),
        text: usage.unwrap_or_default(),
    }
}
