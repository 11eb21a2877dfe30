//! The table of settings that can do harm.
//!
//! Most of them write passwords to the log. A hazard may also need other settings to have an
//! effect, such as a library that is loaded or a log level that lets its messages through. Most need
//! statements to go unmasked.

use crate::audit::rules::table::Code;

/// A test of a value in lower case.
type Test = fn(&str) -> bool;

pub(crate) struct Hazard {
    pub name: &'static str,
    pub code: Code,
    pub default: &'static str,
    pub harmless: &'static str,
    pub harms: Test,
    pub needs: &'static [Need],
    pub effect: &'static str,
    /// Somebody may be required to keep what it records, so its findings have no `fix_sql`.
    pub is_audit_trail: bool,
    /// It does no harm where pg_scram masks statements.
    pub is_cured_by_masking: bool,
}

/// A requirement that is met if any one of these conditions is.
type Need = &'static [Condition];

pub(crate) struct Condition {
    pub name: &'static str,
    pub default: &'static str,
    pub holds: Test,
}

const fn when(name: &'static str, default: &'static str, holds: Test) -> Condition {
    Condition { name, default, holds }
}

const fn logging(
    name: &'static str,
    harmless: &'static str,
    harms: Test,
    needs: &'static [Need],
    effect: &'static str,
) -> Hazard {
    Hazard {
        name,
        code: Code::PasswordLogging,
        default: harmless,
        harmless,
        harms,
        needs,
        effect,
        is_audit_trail: false,
        is_cured_by_masking: true,
    }
}

/// Its message does not quote the statement, but the server adds that to any message of its level.
const fn statistics(name: &'static str) -> Hazard {
    logging(
        name,
        "off",
        is_true,
        &[LOGS, ADDS_STATEMENTS],
        "its message is logged with the statement and the passwords in it",
    )
}

/// The tree of a statement whose own text has a secret is masked. But a secret can also come from a function,
/// a view or a parameter.
const fn tree(name: &'static str) -> Hazard {
    let effect = "a statement's tree is logged with the passwords in it";
    Hazard { is_cured_by_masking: false, ..logging(name, "off", is_true, &[LOGS], effect) }
}

const SHARED: &str = "shared_preload_libraries";
const SESSION: &str = "session_preload_libraries";
const REDACT_IS_OFF: Condition = when("pg_scram.redact", "on", |flag| !is_true(flag));
/// Masking is off, or the library is in neither list.
pub(crate) const UNMASKED: &[Need] = &[
    &[REDACT_IS_OFF, when(SHARED, "", |list| !loads(list, "pg_scram"))],
    &[REDACT_IS_OFF, when(SESSION, "", |list| !loads(list, "pg_scram"))],
];
const MONITOR: Need = &[when(SHARED, "", |list| loads(list, "pg_stat_monitor"))];
const MONITOR_TRACKS: Need = &[when("pg_stat_monitor.pgsm_track", "top", |v| v != "none")];
const LOGS: Need = &[when("log_min_messages", "warning", |list| sql_levels(list).any(reaches_log))];
const ADDS_STATEMENTS: Need = &[when("log_min_error_statement", "error", reaches_log)];
/// For a library that can send its messages at a level below WARNING.
const LOGS_LOW_LEVELS: Condition =
    when("log_min_messages", "warning", |list| sql_levels(list).any(is_low_level));
const AUTO_EXPLAIN: Need = &[
    when(SHARED, "", loads_auto_explain),
    when(SESSION, "", loads_auto_explain),
    when("local_preload_libraries", "", loads_auto_explain),
];
const AUTO_EXPLAIN_LEVEL: Need =
    &[when("auto_explain.log_level", "log", |level| !is_low_level(level)), LOGS_LOW_LEVELS];
const PGAUDIT: Need = &[when(SHARED, "", |list| loads(list, "pgaudit"))];
/// pgaudit keeps to LOG unless it also tells the client.
const PGAUDIT_LEVEL: Need = &[
    when("pgaudit.log_client", "off", |flag| !is_true(flag)),
    when("pgaudit.log_level", "log", |level| !is_low_level(level)),
    LOGS_LOW_LEVELS,
];
const SLOW: &str = "a slow statement is logged with the passwords in it";
pub(crate) const POLICY: &str = "pg_scram.policy";

pub(crate) static HAZARDS: &[Hazard] = &[
    Hazard {
        code: Code::Md5Default,
        is_cured_by_masking: false,
        ..logging(
            "password_encryption",
            "scram-sha-256",
            |v| v == "md5",
            &[],
            "new passwords are stored as md5",
        )
    },
    Hazard {
        code: Code::PolicyInactive,
        is_cured_by_masking: false,
        ..logging(
            POLICY,
            "off",
            |v| v != "off",
            &[],
            "nothing is checked, as pg_scram is not preloaded",
        )
    },
    Hazard {
        is_audit_trail: true,
        ..logging(
            "log_statement",
            "none",
            |v| v != "none",
            &[LOGS],
            "ALTER ROLE is logged with its password",
        )
    },
    logging("log_min_duration_statement", "-1", is_enabled, &[LOGS], SLOW),
    logging(
        "log_min_duration_sample",
        "-1",
        is_enabled,
        &[LOGS, &[when("log_statement_sample_rate", "1", is_nonzero)]],
        SLOW,
    ),
    logging(
        "log_transaction_sample_rate",
        "0",
        is_nonzero,
        &[LOGS],
        "sampled statements are logged with their passwords",
    ),
    logging(
        "log_parameter_max_length_on_error",
        "0",
        is_nonzero,
        &[LOGS],
        "a failed statement is logged with its parameters",
    ),
    logging(
        "log_min_messages",
        "warning",
        logs_prepared_statements,
        &[],
        "each prepared statement is logged with the passwords in it",
    ),
    statistics("log_statement_stats"),
    statistics("log_parser_stats"),
    statistics("log_planner_stats"),
    statistics("log_executor_stats"),
    tree("debug_print_raw_parse"),
    tree("debug_print_parse"),
    tree("debug_print_rewritten"),
    tree("debug_print_plan"),
    logging(
        "auto_explain.log_min_duration",
        "-1",
        is_enabled,
        &[
            LOGS,
            AUTO_EXPLAIN,
            AUTO_EXPLAIN_LEVEL,
            &[when("auto_explain.sample_rate", "1", is_nonzero)],
        ],
        SLOW,
    ),
    Hazard {
        is_audit_trail: true,
        ..logging(
            "pgaudit.log",
            "none",
            audits_statements,
            &[LOGS, PGAUDIT, PGAUDIT_LEVEL, &[when("pgaudit.log_statement", "on", is_true)]],
            "audited statements are logged with the passwords in them",
        )
    },
    Hazard {
        is_audit_trail: true,
        ..logging(
            "pgaudit.log_parameter",
            "off",
            is_true,
            &[LOGS, PGAUDIT, PGAUDIT_LEVEL, &[when("pgaudit.log", "none", audits_calls)]],
            "audited statements are logged with their parameters",
        )
    },
    Hazard {
        default: "on",
        ..logging(
            "pg_stat_statements.track_utility",
            "off",
            is_true,
            &[
                &[when(SHARED, "", |list| loads(list, "pg_stat_statements"))],
                &[when("compute_query_id", "auto", |v| {
                    matches!(v, "auto" | "regress") || is_true(v)
                })],
                &[when("pg_stat_statements.track", "top", |v| v != "none")],
            ],
            "pg_stat_statements keeps ALTER ROLE with its password",
        )
    },
    Hazard {
        default: "top",
        ..logging(
            "pg_stat_monitor.pgsm_track",
            "none",
            |v| v != "none",
            &[MONITOR],
            "pg_stat_monitor keeps statements with the passwords in them",
        )
    },
    Hazard {
        is_cured_by_masking: false,
        ..logging(
            "pg_stat_monitor.pgsm_enable_query_plan",
            "off",
            is_true,
            &[MONITOR, MONITOR_TRACKS],
            "pg_stat_monitor keeps plans with the passwords in them",
        )
    },
];

/// From PostgreSQL 19 on, `log_min_messages` can give each type of process its own level, as in
/// `warning, backend:debug1`.
fn level_of<'a>(list: &'a str, process_type: &str) -> &'a str {
    let own = items(list).find_map(|item| item.strip_prefix(process_type)?.strip_prefix(':'));
    own.or_else(|| items(list).find(|item| !item.contains(':'))).unwrap_or("warning")
}

/// The levels of the processes that run users' statements.
fn sql_levels(list: &str) -> impl Iterator<Item = &str> {
    ["backend", "bgworker", "walsender"].into_iter().map(|process| level_of(list, process))
}

/// Only an ordinary backend takes the protocol's Parse message.
fn logs_prepared_statements(list: &str) -> bool {
    let level = level_of(list, "backend");
    level.starts_with("debug") && level != "debug1"
}

/// In the server's log, LOG ranks between ERROR and FATAL.
fn reaches_log(level: &str) -> bool {
    level != "fatal" && level != "panic"
}

fn is_low_level(level: &str) -> bool {
    level.starts_with("debug") || level == "info" || level == "notice"
}

fn is_enabled(duration: &str) -> bool {
    !duration.starts_with('-') || !is_nonzero(duration)
}

fn is_nonzero(number: &str) -> bool {
    number.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == ' ').parse() != Ok(0.0)
}

/// The server takes any unambiguous start of a word.
pub fn is_true(flag: &str) -> bool {
    flag.starts_with(['t', 'y', '1']) || flag == "on"
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(|item| item.trim().trim_matches('"'))
}

fn loads(list: &str, library: &str) -> bool {
    items(list).any(|path| {
        path.rsplit('/').next().map(|file| file.trim_end_matches(".so")) == Some(library)
    })
}

fn loads_auto_explain(list: &str) -> bool {
    loads(list, "auto_explain")
}

/// pgaudit masks the password of `ALTER ROLE`, but only in the line for that command itself. Any class can log
/// the rest of the same text.
fn audits_statements(classes: &str) -> bool {
    audits_calls(classes) || audits(classes, &["role", "ddl", "misc", "misc_set"])
}

/// Only these have parameters.
fn audits_calls(classes: &str) -> bool {
    audits(classes, &["read", "write", "function"])
}

/// A later `-class` takes a class out again, and `misc` includes `misc_set`.
fn audits(classes: &str, wanted: &[&str]) -> bool {
    wanted.iter().any(|class| {
        let names = [class, class.trim_end_matches("_set"), "all"];
        let mentions = items(classes).filter(|item| names.contains(&item.trim_start_matches('-')));
        mentions.last().is_some_and(|item| !item.starts_with('-'))
    })
}

pub(crate) fn normal(value: &str) -> String {
    value.trim().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_their_owners_read_them() {
        assert!(["all", "ddl, write", "all, -read", "-read, read"].into_iter().all(audits_calls));
        assert!(!["none", "ddl, role", "read, -read", "read, -all"].into_iter().any(audits_calls));
        assert!(loads("a, \"$libdir/auto_explain.so\"", "auto_explain"));
        assert!(!loads("pgauditlogtofile", "pgaudit"));
    }
}
