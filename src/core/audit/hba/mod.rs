//! Rules about pg_hba: its lines, and what they mean for roles with md5 or no secret.

mod address;
mod line;
mod matcher;

use std::collections::HashMap;
use std::rc::Rc;

pub use line::{File, Regex, Row};
use line::{Line, Method, PLAIN, label};
use matcher::{Matcher, Reach, Subject};

use super::settings::RELOAD;
use super::{Code, Finding, Role, RoleId, Severity, Snapshot};
use crate::text::some_of;

const CODES: &[Code] =
    &[Code::NoPassword, Code::HbaLockout, Code::HbaTrust, Code::HbaCleartext, Code::HbaMd5];
const TO_SCRAM: &str = "Change the method to scram-sha-256, which needs a reload. First give the \
                        roles that use the line SCRAM secrets.";

/// For each md5 role, a sentence on the lines that still let it in.
#[derive(Default)]
pub struct Routes(HashMap<RoleId, Rc<Access>>);

impl Routes {
    pub fn of_md5_role(&self, role: RoleId) -> Option<&str> {
        self.0.get(&role).map(|access| access.md5_routes.as_str())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Fine,
    ShutOut,
    Unknown,
}

/// How pg_hba treats one subject.
struct Access {
    with_md5: Verdict,
    without_secret: Verdict,
    md5_routes: String,
    scram_lines: String,
    password_lines: String,
    uses_md5_line: bool,
}

impl Access {
    fn new(reached: &[(&Line, Reach)]) -> Self {
        use Method::{Md5, Other, Password, Scram, Trust};
        let with = |methods: &'static [Method]| {
            reached.iter().filter(move |(line, _)| methods.contains(&line.method))
        };
        let lines = |methods| label(&with(methods).map(|(line, _)| line.row).collect::<Vec<_>>());
        let is_sure = |methods| with(methods).any(|(_, reach)| reach.surely != 0);
        let verdict = |admitting, refusing| match with(admitting).next() {
            _ if is_sure(admitting) || with(refusing).next().is_none() => Verdict::Fine,
            None if with(refusing).any(|(line, _)| !line.is_ambiguous) => Verdict::ShutOut,
            _ => Verdict::Unknown,
        };
        let admit_md5 = &[Md5, Password, Trust, Other];
        Self {
            with_md5: verdict(admit_md5, &[Scram]),
            without_secret: verdict(&[Trust, Other], &[Md5, Password, Scram]),
            md5_routes: match lines(admit_md5) {
                none if none.is_empty() => "No pg_hba line lets it in.".into(),
                lines if is_sure(admit_md5) => format!("It is still let in by {lines}."),
                lines => format!("It may still be let in by {lines}."),
            },
            scram_lines: lines(&[Scram]),
            password_lines: lines(&[Md5, Password, Scram]),
            uses_md5_line: with(&[Md5]).next().is_some(),
        }
    }
}

pub fn check(snapshot: &Snapshot, findings: &mut Vec<Finding>) -> Routes {
    let matcher = Matcher::new(snapshot);
    // A file with a broken line is refused whole, so the server goes by an older one.
    let loads = !matcher.lines.is_empty() && matcher.lines.len() == snapshot.hba.rows.len();
    gaps(snapshot, &matcher, findings);
    let routes = if loads { roles(snapshot, &matcher, findings) } else { Routes::default() };
    let in_use: Vec<(&Line, Reach)> = (matcher.lines.iter().enumerate())
        .filter(|(_, line)| matches!(line.method, Method::Trust | Method::Password | Method::Md5))
        .map(|(index, line)| (line, matcher.reach_of_line(index)))
        .filter(|(_, reach)| reach.possibly != 0)
        .collect();
    let using = |method| in_use.iter().copied().filter(move |(line, _)| line.method == method);
    let hedge = |finding: Finding, is_sure: bool| match (loads, is_sure) {
        (true, true) => finding,
        _ => Finding { detail: format!("If it is in force: {}", finding.detail), ..finding },
    };

    let (near, remote): (Vec<_>, Vec<_>) = using(Method::Trust)
        .partition(|(line, _)| line.transports == line::LOCAL || line.address.is_this_machine());
    for (line, reach) in remote {
        let detail = "Anyone at these remote addresses logs in without a password.";
        let finding = Finding::new(Code::HbaTrust, Severity::Critical, detail, TO_SCRAM);
        findings.push(hedge(finding.of_object(label(&[line.row])), reach.surely != 0));
    }
    if !near.is_empty() {
        let detail = "Any user of this machine logs in without a password.";
        let fix = "Change the method to peer or scram-sha-256, which needs a reload. First give \
                   the roles that use the lines passwords.";
        let rows: Vec<&Row> = near.iter().map(|(line, _)| line.row).collect();
        let finding =
            Finding::new(Code::HbaTrust, Severity::High, detail, fix).of_object(label(&rows));
        findings.push(hedge(finding, near.iter().any(|(_, reach)| reach.surely != 0)));
    }
    for (line, reach) in using(Method::Password) {
        let (severity, detail) = match reach.possibly & PLAIN {
            0 => (Severity::Medium, "Clients hand the password itself to the server."),
            _ => (Severity::High, "Clients send the password itself, and may do so unencrypted."),
        };
        let finding = Finding::new(Code::HbaCleartext, severity, detail, TO_SCRAM);
        findings.push(hedge(finding.of_object(label(&[line.row])), reach.surely != 0));
    }
    let md5_rows: Vec<&Row> = using(Method::Md5).map(|(line, _)| line.row).collect();
    if !md5_rows.is_empty() {
        let detail = md5_readiness(snapshot, loads.then_some(&routes));
        findings.push(
            Finding::new(Code::HbaMd5, Severity::Low, detail, TO_SCRAM).of_object(label(&md5_rows)),
        );
    }
    routes
}

fn md5_readiness(snapshot: &Snapshot, routes: Option<&Routes>) -> String {
    let Some(routes) = routes else {
        return "Whether the md5 lines can become scram-sha-256 is not known.".into();
    };
    let needs_md5 = |(id, role): &(RoleId, &Role)| {
        role.can_login && !role.is_expired && routes.0.get(id).is_some_and(|a| a.uses_md5_line)
    };
    let names: Vec<_> =
        snapshot.directory.audited().filter(needs_md5).map(|(_, r)| &r.name).collect();
    if names.is_empty() {
        return "The md5 lines can become scram-sha-256 now: no role logs in by them with md5."
            .into();
    }
    let names = some_of(&names, names.len(), 5);
    format!("The md5 lines cannot become scram-sha-256 yet: that would lock out {names}.")
}

/// What the file on disk does not tell.
fn gaps(snapshot: &Snapshot, matcher: &Matcher, findings: &mut Vec<Finding>) {
    const MEND: &str = "Mend what pg_hba_file_rules shows in its error column, and reload.";
    let mut gap = |row: &Row, detail, fix| {
        findings.push(Finding::not_checked(CODES, detail, fix).of_object(label(&[row])));
    };
    // The server's own words are left out: they can quote an LDAP or RADIUS secret.
    for row in snapshot.hba.rows.iter().filter(|row| row.kind.is_none()) {
        gap(
            row,
            "The line is broken, so the server cannot load the file and its rules are not known.",
            MEND,
        );
    }
    for line in &matcher.lines {
        if line.row.has_error {
            gap(
                line.row,
                "The line cannot match as the server is set up now, so it was not judged.",
                MEND,
            );
        } else if line.is_ambiguous {
            gap(
                line.row,
                "A keyword in the line may be a quoted name, so whom it matches is not known.",
                "Check the line by eye, or rename what is named like a keyword.",
            );
        }
    }
    let whole = |detail, fix| Finding::not_checked(CODES, detail, fix).of_object("pg_hba.conf");
    if snapshot.hba.rows.is_empty() {
        let detail = "The file is empty or cannot be read, so the rules in force are not known.";
        findings.push(whole(detail, "Restore the file, and reload."));
    } else if snapshot.hba.is_stale {
        findings.push(whole(
            "The file was edited after the last reload, so other rules may be in force.",
            RELOAD,
        ));
    }
}

/// Judges the roles whose secret some methods cannot use.
fn roles(snapshot: &Snapshot, matcher: &Matcher, findings: &mut Vec<Finding>) -> Routes {
    let mut known: HashMap<Subject, Rc<Access>> = HashMap::new();
    let mut routes = Routes::default();
    let mut undecided = Vec::new();
    for (id, role) in snapshot.directory.audited() {
        if !(role.has_md5() || role.can_login && role.secret.is_none()) {
            continue;
        }
        let access = (known.entry(matcher.subject_of(id)))
            .or_insert_with_key(|subject| Rc::new(Access::new(&matcher.reached_by(subject))));
        if role.has_md5() {
            routes.0.insert(id, Rc::clone(access));
        }
        match if role.has_md5() { access.with_md5 } else { access.without_secret } {
            Verdict::Fine => {}
            Verdict::ShutOut => findings.push(shut_out(role, access).of_role(role)),
            Verdict::Unknown => undecided.push(&role.name),
        }
    }
    if !undecided.is_empty() {
        let names = some_of(&undecided, undecided.len(), 5);
        findings.push(Finding::not_checked(
            &[Code::NoPassword, Code::HbaLockout],
            format!("Whether these can log in hangs on host names, local networks or quotes in pg_hba: {names}."),
            "Try a login, or give these roles SCRAM secrets.",
        ));
    }
    routes
}

fn shut_out(role: &Role, access: &Access) -> Finding {
    let finding = if role.has_md5() {
        Finding::new(
            Code::HbaLockout,
            Severity::High,
            "It cannot log in: its secret is md5, and its pg_hba lines want SCRAM.",
            "Run scram.rehash(), which needs the password and keeps it. No reload is needed.",
        )
    } else {
        Finding::new(
            Code::NoPassword,
            Severity::Info,
            "It cannot log in: it has no password, and all its pg_hba lines want one.",
            "Give it a password with scram.set_password(), or make it NOLOGIN.",
        )
    };
    finding.of_object(if role.has_md5() { &access.scram_lines } else { &access.password_lines })
}
