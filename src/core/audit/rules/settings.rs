//! Rules about settings.
//!
//! Most go through the table of hazards. A hazard is reported for the server and for each role or
//! database whose own value is harmful, provided that the other settings that it needs are in
//! effect there too.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, RELOAD, Severity};
use crate::audit::rules::table::Code;
use crate::audit::settings::configuration::{Configuration, Override};
use crate::audit::settings::hazards::{
    Condition, HAZARDS, Hazard, POLICY, UNMASKED, is_true, normal,
};
use crate::audit::settings::scope::Meets;
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;
use crate::base::{CollectOrFail, Name, check_for_interrupts};

const MASK_THEM: &str = "Add pg_scram to shared_preload_libraries or session_preload_libraries, and leave \
     pg_scram.redact on, so that the passwords are masked.";

pub(crate) fn md5_default(context: &Context) -> Verdict {
    judge(context.snapshot, Code::Md5Default)
}

pub(crate) fn password_logging(context: &Context) -> Verdict {
    let configuration = &context.snapshot.settings;
    let holds = |condition: &Condition| {
        Meets::new(configuration, condition, configuration.running(condition.name))
            .within((None, None))
    };
    let is_unmasked = UNMASKED.iter().all(|need| need.iter().any(holds));
    judge(context.snapshot, Code::PasswordLogging).with_remark(is_unmasked.then_some(
        "Statements are not masked, so one that fails is still logged whole, with any password in it. To stop that, \
         add pg_scram to shared_preload_libraries or session_preload_libraries, and leave pg_scram.redact on.",
    ))
}

pub(crate) fn policy_inactive(context: &Context) -> Verdict {
    if context.snapshot.settings.is_preloaded {
        Verdict::of([])
    } else {
        judge(context.snapshot, Code::PolicyInactive)
    }
}

pub(crate) fn unknown_role(context: &Context) -> Verdict {
    let Snapshot { roles, role_iterations, .. } = context.snapshot;
    let entries = role_iterations.0.iter().zip(1..);
    Verdict::of(entries.filter(|(entry, _)| roles.find(&entry.roles.name).is_none()).map(
        |(entry, number)| {
            let name = Name::printable_if_ascii(&entry.roles.name);
            let detail = format!(
                "Entry {number} names \"{name}\", which is not a role, so its count applies to \
                 nobody."
            );
            let fix =
                "Correct the name, which is case-sensitive, or remove the entry. Then reload.";
            Finding::new(Code::UnknownRole, Severity::Medium, detail, fix)
                .of_object("pg_scram.role_iterations")
        },
    ))
}

fn judge(snapshot: &Snapshot, code: Code) -> Verdict {
    let configuration = &snapshot.settings;
    let mut findings = Vec::new();
    let mut unchecked = Vec::new();
    if configuration.is_broken {
        unchecked.push(Finding::not_checked(
            "The configuration files have an error, so only the values last loaded were judged.",
            "Correct the error that pg_file_settings shows, and reload.",
        ));
    } else if configuration.hides_a_change {
        let detail = "The configuration files may have changed after the last reload, and this \
                      connection's own settings hide what is in force.";
        unchecked.push(Finding::not_checked(detail, RELOAD));
    }
    for hazard in HAZARDS.iter().filter(|hazard| hazard.code == code) {
        let configured = hazard.harmful_scopes(snapshot, |name| configuration.configured(name));
        if configured.is_empty()
            && !hazard.harmful_scopes(snapshot, |name| configuration.running(name)).is_empty()
        {
            let detail = format!(
                "{} is harmless as it is configured now, but its harmful value is still in force.",
                hazard.name
            );
            let fix = "Reload with SELECT pg_reload_conf(), or restart if a library has been removed. \
                 Then audit again.";
            unchecked.push(Finding::not_checked(detail, fix).of_object(hazard.name));
        }
        let finding = |scope| match scope {
            None => hazard.on_server(configuration),
            Some(scoped) => hazard.in_override(scoped, snapshot),
        };
        configured.into_iter().map(finding).collect_into_or_fail(&mut findings);
    }
    Verdict::with_unchecked(findings, unchecked)
}

impl Hazard {
    /// The overrides in which it does harm, and `None` for the server, whose values `server` gives.
    fn harmful_scopes<'a>(
        &self,
        snapshot: &'a Snapshot,
        server: impl Fn(&str) -> Option<&'a str>,
    ) -> Vec<Option<&'a Override>> {
        let configuration = &snapshot.settings;
        let harms = |value: &str| (self.harms)(&normal(value));
        let overrides = configuration.overrides.iter().inspect(|_| check_for_interrupts());
        let overrides = overrides.filter(|scoped| scoped.name == self.name && harms(&scoped.value));
        let on_server = harms(server(self.name).unwrap_or(self.default)).then_some(None);
        let mut scopes: Vec<_> = on_server.into_iter().chain(overrides.map(Some)).collect_or_fail();
        for need in self.needs.iter().chain(UNMASKED.iter().filter(|_| self.is_cured_by_masking)) {
            if scopes.is_empty() {
                break;
            }
            let meets = |c: &Condition| Meets::new(configuration, c, server(c.name));
            let any_of: Vec<Meets> = need.iter().map(meets).collect();
            scopes.retain(|scope| {
                any_of.iter().any(|m| m.within(scope.map_or((None, None), Override::scope)))
            });
        }
        scopes
    }

    fn finding(&self, value: &str, location: &str, fix: String, sql: Option<String>) -> Finding {
        let severity =
            if self.code == Code::Md5Default { Severity::High } else { Severity::Medium };
        let detail = format!("{} = {value} {location}: {}.", self.name, self.effect);
        let (fix, sql) = match sql {
            _ if self.name == POLICY => {
                ("Add pg_scram to shared_preload_libraries, and restart the server.".into(), None)
            }
            Some(sql) if self.is_audit_trail => {
                let stop =
                    "would stop the logging, but you may be required to keep that audit trail.";
                (format!("{MASK_THEM} {sql} {stop}"), None)
            }
            sql if self.is_cured_by_masking => (format!("{MASK_THEM} Otherwise: {fix}"), sql),
            sql => (fix, sql),
        };
        Finding::new(self.code, severity, detail, fix).with_sql(sql).of_object(self.name)
    }

    fn on_server(&self, configuration: &Configuration) -> Finding {
        let Self { name, harmless, .. } = self;
        let value = configuration.configured(name).unwrap_or(self.default);
        if configuration.server.get(name).is_some_and(|server| server.on_command_line) {
            let fix = format!("Restart the server with {name}={harmless}.");
            return self.finding(value, "on the server's command line", fix, None);
        }
        let allowed = !configuration.is_read_only
            && configuration.running("allow_alter_system").is_none_or(|v| is_true(&normal(v)));
        let sql = allowed.then(|| format!("ALTER SYSTEM SET {name} = '{harmless}';"));
        let fix = format!("Set {name} to {harmless} in the configuration, and reload.");
        self.finding(value, "in the configuration", fix, sql)
    }

    fn in_override(&self, scoped: &Override, snapshot: &Snapshot) -> Finding {
        let role = scoped.role.map(|id| &snapshot.roles[id]);
        let (location, target) = match (role.map(|role| &role.name), &scoped.database) {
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
        let finding = self.finding(&scoped.value, &location, fix, sql);
        match role {
            Some(role) => finding.of_role(role),
            None => finding,
        }
    }
}
