//! The `pg_scram.*` settings.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};
use scram_core::audit::accepted;
use scram_core::audit::accepted::entry::AcceptedFile;
use scram_core::audit::usage::Limits;
use scram_core::base::file;
use scram_core::cluster::minimums::RoleIterations;
use scram_core::scram::banned::Banned;
use scram_core::scram::iterations::{Iterations, STANDARD};
use scram_core::scram::pbkdf2::kernel::Kernel;
use scram_core::{Error, Result, SqlState};

use crate::catalog::config;
use crate::pg;
use crate::pg::role::rights::RoleOid;
use crate::pg::runtime::message;
use crate::pg::runtime::message::PerStatement;
use crate::pg::{encoding, guc, server, version};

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
enum KernelChoice {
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

type Text = GucSetting<Option<CString>>;
static MIN_ITERATIONS: GucSetting<i32> = GucSetting::<i32>::new(STANDARD);
static MAX_ITERATIONS: GucSetting<i32> = GucSetting::<i32>::new(10_000_000);
static ROLE_ITERATIONS: Text = Text::new(Some(c""));
static BANNED_FILE: Text = Text::new(Some(c""));
static ACCEPTED_FILE: Text = Text::new(Some(c""));
static MIN_PASSWORD_LENGTH: GucSetting<i32> = GucSetting::<i32>::new(0);
static KERNEL: GucSetting<KernelChoice> = GucSetting::<KernelChoice>::new(KernelChoice::Auto);
static UNUSED_AFTER: GucSetting<i32> = GucSetting::<i32>::new(90 * 86_400);
static MAX_PASSWORD_AGE: GucSetting<i32> = GucSetting::<i32>::new(0);
pub static TRACK_LOGINS: GucSetting<bool> = GucSetting::<bool>::new(true);
pub static MAX_LOGINS: GucSetting<i32> = GucSetting::<i32>::new(10_000);
pub static POLICY: GucSetting<Policy> = GucSetting::<Policy>::new(Policy::Off);

thread_local! {
    /// Settings that had a value before they were defined, which defining them may have lost.
    static SET_EARLY: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
    /// The kernels that have passed their check in this backend, as bits.
    static CHECKED: Cell<u8> = const { Cell::new(0) };
}

pub fn define() {
    let name = |name: &'static CStr| {
        let text = name.to_str().expect("our names are ASCII");
        // A parallel worker is given its leader's values, which may have been lost there.
        let may_be_lost = server::is_parallel_worker() || guc::text(text).is_some();
        if may_be_lost && !pg::hooks::startup::is_preloading() {
            SET_EARLY.with_borrow_mut(|names| names.push(text));
        }
        name
    };
    let plain = || guc::flags(GucFlags::default());
    // The server ends a connection that defines a setting of the start any later.
    let at_start = if pg::hooks::startup::is_preloading() {
        GucContext::Postmaster
    } else {
        GucContext::Sighup
    };
    let (count, time) = ((1..=i32::MAX, GucFlags::default()), (0..=i32::MAX, GucFlags::UNIT_S));
    #[rustfmt::skip]
    let numbers = [
        (c"pg_scram.min_iterations", &MIN_ITERATIONS, &count, GucContext::Suset, c"Below this count a verifier is weak."),
        (c"pg_scram.max_iterations", &MAX_ITERATIONS, &count, GucContext::Suset, c"Above this count nothing is derived."),
        (c"pg_scram.min_password_length", &MIN_PASSWORD_LENGTH, &(0..=1024, GucFlags::default()), GucContext::Suset, c"The fewest characters that the policy takes in a password."),
        (c"pg_scram.max_logins", &MAX_LOGINS, &(1..=1_000_000, GucFlags::default()), at_start, c"Ways of logging in that are kept."),
        (c"pg_scram.unused_after", &UNUSED_AFTER, &time, GucContext::Suset, c"Watched time without a login after which a role is unused; 0 is off."),
        (c"pg_scram.max_password_age", &MAX_PASSWORD_AGE, &time, GucContext::Suset, c"Watched time after which a password is stale; 0 is off."),
    ];
    for (setting, value, (range, unit), context, description) in numbers {
        let (min, max, flags) = (*range.start(), *range.end(), guc::flags(*unit));
        GucRegistry::define_int_guc(
            name(setting),
            description,
            c"",
            value,
            min,
            max,
            context,
            flags,
        );
    }
    GucRegistry::define_bool_guc(
        name(c"pg_scram.track_logins"),
        c"Keeps a record of the ways in which roles log in.",
        c"Needs pg_scram in shared_preload_libraries.",
        &TRACK_LOGINS,
        GucContext::Sighup,
        plain(),
    );
    guc::define_role_iterations(
        name(c"pg_scram.role_iterations"),
        c"Minimum counts for single roles and +groups; the first match wins.",
        &ROLE_ITERATIONS,
    );
    GucRegistry::define_enum_guc(
        name(c"pg_scram.policy"),
        c"What happens when a weak password or secret is set.",
        c"Needs pg_scram in shared_preload_libraries.",
        &POLICY,
        GucContext::Suset,
        plain(),
    );
    for (setting, path, description) in [
        (
            c"pg_scram.banned_passwords_file",
            &BANNED_FILE,
            c"A file of banned passwords, one a line.",
        ),
        (c"pg_scram.accepted_file", &ACCEPTED_FILE, c"A TOML file of findings that are accepted."),
    ] {
        let (context, flags) = (GucContext::Sighup, guc::flags(GucFlags::SUPERUSER_ONLY));
        GucRegistry::define_string_guc(name(setting), description, c"", path, context, flags);
    }
    GucRegistry::define_enum_guc(
        name(c"pg_scram.kernel"),
        c"The code that derives keys; for tests and benchmarks.",
        c"",
        &KERNEL,
        GucContext::Suset,
        plain(),
    );
    version::reserve_setting_prefix();
}

/// The way to the settings' values, once any lost ones are back.
#[derive(Clone, Copy)]
pub struct Settings {
    pub min: i32,
    pub max: i32,
}

impl Settings {
    pub fn get() -> Result<Self> {
        // Not at load time, when the catalogs may be out of reach. The list is kept until this has
        // succeeded, or a well-timed cancel would skip it.
        config::restore(&SET_EARLY.with_borrow(Clone::clone))?;
        SET_EARLY.take();
        Ok(Self { min: MIN_ITERATIONS.get(), max: MAX_ITERATIONS.get() })
    }

    pub fn count(self, count: i32) -> Result<Iterations> {
        Iterations::new(count, self.max)
    }

    /// For a role with no entry in `role_iterations`.
    pub fn default_count(self) -> i32 {
        self.min.max(guc::scram_iterations())
    }

    pub fn role_iterations_text(self) -> Vec<u8> {
        ROLE_ITERATIONS.get().unwrap_or_default().into_bytes()
    }

    pub fn role_iterations(self) -> RoleIterations {
        RoleIterations::parse(&self.role_iterations_text()).expect("the check hook has parsed it")
    }

    /// The entry of the role `name`, which is in every group that one of `members` is in.
    pub fn entry_of(self, name: &[u8], members: &[RoleOid]) -> Option<i32> {
        let is_member = |_, group: &[u8]| members.iter().any(|member| member.is_member_of(group));
        self.role_iterations().lookup(name, is_member)
    }

    pub fn limits(self) -> Limits {
        let microseconds = |seconds: &GucSetting<i32>| seconds.get() as u64 * 1_000_000;
        Limits {
            unused_after: microseconds(&UNUSED_AFTER),
            max_password_age: microseconds(&MAX_PASSWORD_AGE),
        }
    }

    pub fn min_length(self) -> usize {
        MIN_PASSWORD_LENGTH.get() as usize
    }

    pub fn accepted(self) -> AcceptedFile {
        let Some(path) = ACCEPTED_FILE.get().filter(|path| !path.is_empty()) else {
            return Ok(Vec::new());
        };
        let bytes = file::read(OsStr::from_bytes(path.as_bytes()).as_ref(), 1);
        accepted::file::parse(&bytes.map_err(|error| error.message)?, encoding::from_utf8)
    }

    pub fn has_banned_file(self) -> bool {
        BANNED_FILE.get().is_some_and(|path| !path.is_empty())
    }

    pub fn banned(self) -> Result<Banned<'static>> {
        match BANNED_FILE.get().unwrap_or_default().as_bytes() {
            [] => Ok(Banned::built_in()),
            path => Banned::read(OsStr::from_bytes(path).as_ref(), &encoding::name(path)),
        }
    }

    pub fn kernel(self) -> Result<Kernel> {
        static WARNED: PerStatement = PerStatement::new();
        let wanted = match KERNEL.get() {
            KernelChoice::Auto => Kernel::best(),
            KernelChoice::Portable => Kernel::Portable,
            KernelChoice::ShaNi => Kernel::ShaNi,
            KernelChoice::Avx2 => Kernel::Avx2,
            KernelChoice::Avx512 => Kernel::Avx512,
        };
        let kernel = wanted.or_fallback(is_usable).ok_or_else(|| {
            Error::new(
                SqlState::SystemError,
                "no kernel passes its self-test",
                "Rebuild and reinstall pg_scram.",
            )
        })?;
        if kernel != wanted && WARNED.count() == 1 {
            let fault = if wanted.is_available() {
                "fails its self-test"
            } else {
                "is not available on this CPU"
            };
            message::warning(
                &format!("kernel {} {fault}, using {}", wanted.name(), kernel.name()),
                "Results are the same with every kernel. Set pg_scram.kernel to one that works here.",
            );
        }
        Ok(kernel)
    }
}

fn is_usable(kernel: Kernel) -> bool {
    let bit = 1 << kernel as u8;
    if CHECKED.get() & bit == 0 && kernel.is_available() && (kernel).agrees_with_reference() {
        CHECKED.set(CHECKED.get() | bit);
    }
    CHECKED.get() & bit != 0
}
