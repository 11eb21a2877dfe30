//! Rules about settings, judged as configured and not as the auditor's connection has them.

use super::{Code, Finding, RoleId, Severity, Snapshot};
use crate::text::Name;

/// A setting's value for the whole server.
pub struct ServerValue {
    pub name: &'static str,
    /// From the command line, else the files; `None` for the default.
    pub configured: Option<String>,
    pub on_command_line: bool,
    /// As last loaded, unless this connection's own value hides it.
    pub running: Option<String>,
}

/// A value from `ALTER DATABASE ... SET` or `ALTER ROLE ... SET`.
pub struct Override {
    pub name: &'static str,
    pub value: String,
    pub database: Option<Name>,
    pub role: Option<RoleId>,
}

#[derive(Default)]
pub struct Configuration {
    /// Those of [`names`] that this server has.
    pub server: Vec<ServerValue>,
    pub overrides: Vec<Override>,
    /// The files have a syntax error, so what they say is not known.
    pub is_broken: bool,
    pub is_preloaded: bool,
}

impl Configuration {
    pub fn configured(&self, name: &str) -> Option<&str> {
        self.server.iter().find(|value| value.name == name)?.configured.as_deref()
    }
}

/// A test of a value in lower case.
type Test = fn(&str) -> bool;

struct Rule {
    name: &'static str,
    code: &'static [Code; 1],
    default: &'static str,
    harmless: &'static str,
    harms: Test,
    /// Another setting that turns this one off, and the values that leave it on.
    needs: Option<(&'static str, Test)>,
    effect: &'static str,
}

const fn logging(
    name: &'static str,
    harmless: &'static str,
    harms: Test,
    effect: &'static str,
) -> Rule {
    Rule {
        name,
        code: &[Code::PasswordLogging],
        default: harmless,
        harmless,
        harms,
        needs: None,
        effect,
    }
}

const POLICY: &str = "pg_scram.policy";
const SLOW: &str = "a slow statement is logged with the passwords in it";
const RULES: [Rule; 10] = [
    Rule {
        code: &[Code::Md5Default],
        ..logging(
            "password_encryption",
            "scram-sha-256",
            |v| v == "md5",
            "new passwords are stored as md5",
        )
    },
    Rule {
        code: &[Code::PolicyInactive],
        ..logging(POLICY, "off", |v| v != "off", "nothing is checked, as pg_scram is not preloaded")
    },
    logging("log_statement", "none", |v| v != "none", "ALTER ROLE is logged with its password"),
    logging("log_min_duration_statement", "-1", is_enabled, SLOW),
    Rule {
        needs: Some(("log_statement_sample_rate", is_nonzero)),
        ..logging("log_min_duration_sample", "-1", is_enabled, SLOW)
    },
    logging(
        "log_transaction_sample_rate",
        "0",
        is_nonzero,
        "sampled statements are logged with their passwords",
    ),
    logging(
        "log_parameter_max_length_on_error",
        "0",
        is_nonzero,
        "a failed statement is logged with its parameters",
    ),
    logging("auto_explain.log_min_duration", "-1", is_enabled, SLOW),
    logging(
        "pgaudit.log_parameter",
        "off",
        is_true,
        "audited statements are logged with their parameters",
    ),
    Rule {
        default: "on",
        needs: Some(("pg_stat_statements.track", |v| v != "none")),
        ..logging(
            "pg_stat_statements.track_utility",
            "off",
            is_true,
            "pg_stat_statements keeps ALTER ROLE with its password",
        )
    },
];

/// The settings that a snapshot must hold.
pub fn names() -> impl Iterator<Item = &'static str> {
    let judged = RULES.iter().flat_map(|rule| [Some(rule.name), rule.needs.map(|needs| needs.0)]);
    judged.flatten().chain(["scram_iterations"])
}

fn is_enabled(duration: &str) -> bool {
    !duration.starts_with('-')
}

fn is_nonzero(number: &str) -> bool {
    number.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == ' ').parse() != Ok(0.0)
}

/// The server takes any unambiguous start of a word.
fn is_true(flag: &str) -> bool {
    flag.starts_with(['t', 'y', '1']) || flag == "on"
}

pub fn check(snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let configuration = &snapshot.settings;
    if configuration.is_broken {
        findings.push(Finding::not_checked(
            &[Code::Md5Default, Code::PasswordLogging, Code::PolicyInactive],
            "The configuration files have an error, so only the values last loaded were judged.",
            "Mend what pg_file_settings shows, and reload.",
        ));
    }
    for rule in &RULES {
        let Some(server) = configuration.server.iter().find(|value| value.name == rule.name) else {
            continue;
        };
        let is_moot = rule.needs.is_some_and(|(other, leaves_on)| {
            configuration.configured(other).is_some_and(|value| !leaves_on(&normal(value)))
        });
        if is_moot || rule.name == POLICY && configuration.is_preloaded {
            continue;
        }
        findings.extend(rule.judge_server(server));
        let overrides = configuration.overrides.iter().inspect(|_| (snapshot.directory.poll)());
        let harmful = overrides.filter(|o| o.name == rule.name && (rule.harms)(&normal(&o.value)));
        findings.extend(harmful.map(|scoped| rule.judge_override(scoped, snapshot)));
    }
}

fn normal(value: &str) -> String {
    value.trim().to_ascii_lowercase()
}

impl Rule {
    fn finding(&self, value: &str, place: &str, fix: String, sql: Option<String>) -> Finding {
        let [code] = *self.code;
        let severity = if code == Code::Md5Default { Severity::High } else { Severity::Medium };
        let detail = format!("{} = {value} {place}: {}.", self.name, self.effect);
        let finding = if code == Code::PolicyInactive {
            let fix = "Add pg_scram to shared_preload_libraries, which needs a restart.";
            Finding::new(code, severity, detail, fix)
        } else {
            Finding::new(code, severity, detail, fix).with_sql(sql)
        };
        finding.of_object(self.name)
    }

    fn judge_server(&self, server: &ServerValue) -> Option<Finding> {
        let Self { name, harmless, .. } = self;
        let value = server.configured.as_deref().unwrap_or(self.default);
        if !(self.harms)(&normal(value)) {
            let running = server.running.as_ref().filter(|running| (self.harms)(running))?;
            let detail =
                format!("{name} is {value} in the configuration, but still {running} in force.");
            return Some(Finding::not_checked(self.code, detail, RELOAD).of_object(*name));
        }
        Some(if server.on_command_line {
            let fix = format!("Start the server with {name}={harmless}, which needs a restart.");
            self.finding(value, "on the server's command line", fix, None)
        } else {
            let fix = format!("Set {name} to {harmless}, which needs a reload.");
            let sql = format!("ALTER SYSTEM SET {name} = '{harmless}';");
            self.finding(value, "in the configuration", fix, Some(sql))
        })
    }

    fn judge_override(&self, scoped: &Override, snapshot: &Snapshot) -> Finding {
        let role = scoped.role.map(|id| &snapshot.directory.roles[id]);
        let (place, target) = match (role.map(|role| &role.name), &scoped.database) {
            (None, None) => ("for all roles".into(), Some("ROLE ALL".into())),
            (None, Some(d)) => {
                (format!("in database {d}"), d.identifier().map(|d| format!("DATABASE {d}")))
            }
            (Some(r), None) => {
                ("for this role".into(), r.identifier().map(|r| format!("ROLE {r}")))
            }
            (Some(r), Some(d)) => (
                format!("for this role in database {d}"),
                r.identifier()
                    .zip(d.identifier())
                    .map(|(r, d)| format!("ROLE {r} IN DATABASE {d}")),
            ),
        };
        let sql = target.map(|target| format!("ALTER {target} RESET {};", self.name));
        let fix = "Reset the setting there. New sessions follow at once, without a reload.".into();
        let finding = self.finding(&scoped.value, &place, fix, sql);
        match role {
            Some(role) => finding.of_role(role),
            None => finding,
        }
    }
}

pub(super) const RELOAD: &str = "Reload with SELECT pg_reload_conf(), and audit again.";
