//! Registers the `pg_scram.*` settings with the server.
//!
//! The server writes each value into one of the statics here. Read them through `Settings`, except
//! for those that matter only while the library is preloaded.

use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::ops::RangeInclusive;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};
use scram_core::cluster::{DatabaseList, RoleIterations, RoleList};
use scram_core::record::Networks;
use scram_core::scram::STANDARD_COUNT;

use crate::pg::hooks::startup::is_preloading;
use crate::pg::redaction::running::REDACT;
use crate::pg::{guc, server, version};

#[derive(Clone, Copy, PartialEq, Eq, PostgresGucEnum)]
pub enum Policy {
    #[name = c"off"]
    Off,
    #[name = c"warn"]
    Warn,
    #[name = c"enforce"]
    Enforce,
}

#[derive(Clone, Copy, PostgresGucEnum)]
pub(super) enum KernelChoice {
    #[name = c"auto"]
    Auto,
    #[name = c"portable"]
    Portable,
    #[name = c"sha-ni"]
    ShaNi,
    #[name = c"avx2"]
    Avx2,
    #[name = c"avx512"]
    Avx512,
}

pub(super) type IntSetting = GucSetting<i32>;
pub(super) type TextSetting = GucSetting<Option<CString>>;

pub(super) static MIN_ITERATIONS: IntSetting = IntSetting::new(STANDARD_COUNT);
pub(super) static MAX_ITERATIONS: IntSetting = IntSetting::new(10_000_000);
pub(super) static ROLE_ITERATIONS: TextSetting = TextSetting::new(Some(c""));
pub(super) static REHASH_AT_LOGIN: TextSetting = TextSetting::new(Some(c""));
pub(super) static PLAIN_NETWORKS: TextSetting = TextSetting::new(Some(c""));
pub(super) static CLIENT_NETWORKS: TextSetting = TextSetting::new(Some(c""));
pub(super) static AUDIT_DATABASES: TextSetting = TextSetting::new(Some(c"all"));
pub(super) static BANNED_FILE: TextSetting = TextSetting::new(Some(c""));
pub(super) static ACCEPTED_FILE: TextSetting = TextSetting::new(Some(c""));
pub(super) static MIN_PASSWORD_LENGTH: IntSetting = IntSetting::new(15);
pub(super) static KERNEL: GucSetting<KernelChoice> =
    GucSetting::<KernelChoice>::new(KernelChoice::Auto);
pub(super) static UNUSED_AFTER: IntSetting = IntSetting::new(90 * 86_400);
pub(super) static MAX_PASSWORD_AGE: IntSetting = IntSetting::new(0);
pub static TRACK_LOGINS: GucSetting<bool> = GucSetting::<bool>::new(true);
pub static MAX_LOGINS: IntSetting = IntSetting::new(10_000);
pub(super) static SHARE_INTERVAL: IntSetting = IntSetting::new(300);
pub(super) static SHARE_DATABASE: TextSetting = TextSetting::new(Some(c"postgres"));
pub(super) static IGNORE_STANDBYS: TextSetting = TextSetting::new(Some(c""));
pub static POLICY: GucSetting<Policy> = GucSetting::<Policy>::new(Policy::Off);

thread_local! {
    /// The settings that had a value before they were defined. Defining them may have lost that
    /// value; see `config::restore`.
    pub(super) static SET_EARLY: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

const NEEDS_PRELOADING: &CStr = c"This needs pg_scram in shared_preload_libraries.";

impl guc::Grammar for RoleIterations {
    const HINT: &CStr = c"Write it like this: pooler=1024, +staff=100000.";

    fn check(text: &[u8]) -> Result<(), String> {
        Self::check(text)
    }
}

impl guc::Grammar for RoleList {
    const HINT: &CStr = c"Write all, or a list like this: billing, +apps, -monitor.";

    fn check(text: &[u8]) -> Result<(), String> {
        Self::check(text)
    }
}

impl guc::Grammar for DatabaseList {
    const HINT: &CStr = c"Write all, or a list like this: postgres, shop.";

    fn check(text: &[u8]) -> Result<(), String> {
        Self::check(text)
    }
}

impl guc::Grammar for Networks {
    const HINT: &CStr = c"Write a list like this: 10.42.0.0/16, fd00::/64.";

    fn check(text: &[u8]) -> Result<(), String> {
        Self::parse(text).map(drop)
    }
}

pub fn define() {
    define_count(
        c"pg_scram.min_iterations",
        c"Sets the iteration count below which a verifier is weak.",
        &MIN_ITERATIONS,
        1..=i32::MAX,
    );
    define_count(
        c"pg_scram.max_iterations",
        c"Sets the highest iteration count at which pg_scram derives a key.",
        &MAX_ITERATIONS,
        1..=i32::MAX,
    );
    guc::define_checked::<RoleIterations>(
        noted(c"pg_scram.role_iterations"),
        c"Sets minimum iteration counts for single roles and +groups. The first match wins.",
        &ROLE_ITERATIONS,
        GucContext::Suset,
    );
    guc::define_checked::<RoleList>(
        noted(c"pg_scram.rehash_at_login"),
        c"Names the roles whose clients are asked for their password, so that a weak secret can be rehashed.",
        &REHASH_AT_LOGIN,
        GucContext::Sighup,
    );
    guc::define_checked::<Networks>(
        noted(c"pg_scram.rehash_plain_networks"),
        c"Lists the networks whose clients are asked for their password even without encryption.",
        &PLAIN_NETWORKS,
        GucContext::Sighup,
    );
    GucRegistry::define_enum_guc(
        noted(c"pg_scram.policy"),
        c"Sets what happens when a role is given a weak password or secret.",
        NEEDS_PRELOADING,
        &POLICY,
        GucContext::Suset,
        guc::flags(GucFlags::default()),
    );
    define_count(
        c"pg_scram.min_password_length",
        c"Sets the fewest characters that the policy accepts in a password.",
        &MIN_PASSWORD_LENGTH,
        0..=1024,
    );
    define_file(
        c"pg_scram.banned_passwords_file",
        c"Names a file of banned passwords, one on each line.",
        &BANNED_FILE,
    );
    define_file(
        c"pg_scram.accepted_file",
        c"Names a TOML file of accepted findings.",
        &ACCEPTED_FILE,
    );
    guc::define_checked::<DatabaseList>(
        noted(c"pg_scram.audit_databases"),
        c"Names the databases that the audit searches beside the one in which it runs.",
        &AUDIT_DATABASES,
        GucContext::Suset,
    );
    GucRegistry::define_bool_guc(
        noted(c"pg_scram.redact"),
        c"Masks passwords in the log, in pg_stat_statements and in pg_stat_activity.",
        c"",
        &REDACT,
        GucContext::Suset,
        guc::flags(GucFlags::default()),
    );
    GucRegistry::define_bool_guc(
        noted(c"pg_scram.track_logins"),
        c"Keeps a record of the clients that log in.",
        NEEDS_PRELOADING,
        &TRACK_LOGINS,
        GucContext::Sighup,
        guc::flags(GucFlags::default()),
    );
    GucRegistry::define_int_guc(
        noted(c"pg_scram.max_logins"),
        c"Sets the number of clients that the login record keeps.",
        c"",
        &MAX_LOGINS,
        1,
        1_000_000,
        // The server ends a connection that defines a postmaster setting after the start.
        if is_preloading() { GucContext::Postmaster } else { GucContext::Sighup },
        guc::flags(GucFlags::default()),
    );
    guc::define_checked::<Networks>(
        noted(c"pg_scram.client_networks"),
        c"Lists the networks whose addresses count as one client in the login record.",
        &CLIENT_NETWORKS,
        GucContext::Sighup,
    );
    define_duration(
        c"pg_scram.unused_after",
        c"Sets the tracked time without a login after which a role counts as unused.",
        &UNUSED_AFTER,
    );
    define_duration(
        c"pg_scram.max_password_age",
        c"Sets the tracked time after which a password counts as stale.",
        &MAX_PASSWORD_AGE,
    );
    GucRegistry::define_enum_guc(
        noted(c"pg_scram.kernel"),
        c"Selects the code that derives keys, for tests and benchmarks.",
        c"",
        &KERNEL,
        GucContext::Suset,
        guc::flags(GucFlags::default()),
    );
    define_sharing();
    version::reserve_setting_prefix();
}

fn define_sharing() {
    GucRegistry::define_int_guc(
        noted(c"pg_scram.share_interval"),
        c"Sets how often a standby exchanges login records with the server that it streams from.",
        c"0 turns the exchange off.",
        &SHARE_INTERVAL,
        0,
        86_400,
        GucContext::Sighup,
        guc::flags(GucFlags::UNIT_S),
    );
    for (name, description, setting) in [
        (
            c"pg_scram.share_database",
            c"Sets the database to which a standby connects for its exchange.",
            &SHARE_DATABASE,
        ),
        (
            c"pg_scram.ignore_standbys",
            c"Lists the application names of the standbys that serve no clients.",
            &IGNORE_STANDBYS,
        ),
    ] {
        let flags = guc::flags(GucFlags::default());
        GucRegistry::define_string_guc(
            noted(name),
            description,
            NEEDS_PRELOADING,
            setting,
            GucContext::Sighup,
            flags,
        );
    }
}

fn define_count(
    name: &'static CStr,
    description: &'static CStr,
    setting: &'static IntSetting,
    range: RangeInclusive<i32>,
) {
    let (min, max) = range.into_inner();
    let flags = guc::flags(GucFlags::default());
    GucRegistry::define_int_guc(
        noted(name),
        description,
        c"",
        setting,
        min,
        max,
        GucContext::Suset,
        flags,
    );
}

fn define_duration(name: &'static CStr, description: &'static CStr, setting: &'static IntSetting) {
    GucRegistry::define_int_guc(
        noted(name),
        description,
        c"0 turns the check off.",
        setting,
        0,
        i32::MAX,
        GucContext::Suset,
        guc::flags(GucFlags::UNIT_S),
    );
}

fn define_file(name: &'static CStr, description: &'static CStr, setting: &'static TextSetting) {
    let flags = guc::flags(GucFlags::SUPERUSER_ONLY);
    GucRegistry::define_string_guc(
        noted(name),
        description,
        c"",
        setting,
        GucContext::Sighup,
        flags,
    );
}

/// Adds a setting that is about to be defined to [`SET_EARLY`] if it belongs there, and returns its
/// name.
fn noted(name: &'static CStr) -> &'static CStr {
    let text = name.to_str().expect("our names are ASCII");
    // A parallel worker is given its leader's values, which may have been lost there.
    let may_be_lost = server::is_parallel_worker() || guc::text(text).is_some();
    if may_be_lost && !is_preloading() {
        SET_EARLY.with_borrow_mut(|names| names.push(text));
    }
    name
}
