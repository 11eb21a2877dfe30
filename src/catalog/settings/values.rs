//! The values of the `pg_scram.*` settings, as the core's types.
//!
//! [`Settings::get`] first restores any configured value that was lost when the library was loaded.
//! All other values are read through its result, so that step cannot be skipped.

use scram_core::Result;
use scram_core::audit::accepted;
use scram_core::audit::accepted::entry::AcceptedFile;
use scram_core::audit::usage::Limits;
use scram_core::base::file;
use scram_core::cluster::minimums::RoleIterations;
use scram_core::scram::banned::Banned;
use scram_core::scram::iterations::Iterations;
use scram_core::scram::pbkdf2::kernel::Kernel;

use crate::catalog::config;
use crate::catalog::settings::definitions::{
    ACCEPTED_FILE, BANNED_FILE, IntSetting, MAX_ITERATIONS, MAX_PASSWORD_AGE, MIN_ITERATIONS,
    MIN_PASSWORD_LENGTH, ROLE_ITERATIONS, SET_EARLY, UNUSED_AFTER,
};
use crate::catalog::settings::kernel;
use crate::pg::role::rights::RoleOid;
use crate::pg::{encoding, guc};

#[derive(Clone, Copy)]
pub struct Settings {
    /// `pg_scram.min_iterations`
    pub min: i32,
    /// `pg_scram.max_iterations`
    pub max: i32,
}

impl Settings {
    pub fn get() -> Result<Self> {
        // This cannot be done at load time, when the catalogs may be out of reach. The list is kept
        // until it has succeeded, or else a well-timed cancel could skip it.
        config::restore(&SET_EARLY.with_borrow(Clone::clone))?;
        SET_EARLY.take();
        Ok(Self { min: MIN_ITERATIONS.get(), max: MAX_ITERATIONS.get() })
    }

    pub fn count(self, count: i32) -> Result<Iterations> {
        Iterations::new(count, self.max)
    }

    /// The count for a role that has no entry in `pg_scram.role_iterations`.
    pub fn default_count(self) -> i32 {
        self.min.max(guc::scram_iterations())
    }

    pub fn role_iterations_text(self) -> Vec<u8> {
        ROLE_ITERATIONS.get().unwrap_or_default().into_bytes()
    }

    pub fn role_iterations(self) -> RoleIterations {
        RoleIterations::parse(&self.role_iterations_text()).expect("the check hook has parsed it")
    }

    /// The count that `pg_scram.role_iterations` gives to the role `name`. That role counts as a
    /// member of every group that one of `members` belongs to.
    pub fn entry_of(self, name: &[u8], members: &[RoleOid]) -> Option<i32> {
        let is_member = |_, group: &[u8]| members.iter().any(|member| member.is_member_of(group));
        self.role_iterations().lookup(name, is_member)
    }

    pub fn limits(self) -> Limits {
        let microseconds = |seconds: &IntSetting| seconds.get() as u64 * 1_000_000;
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
        let bytes = file::read(&file::path_of(path.as_bytes()), 1);
        accepted::file::parse(&bytes.map_err(|error| error.message)?, encoding::from_utf8)
    }

    pub fn has_banned_file(self) -> bool {
        BANNED_FILE.get().is_some_and(|path| !path.is_empty())
    }

    pub fn banned(self) -> Result<Banned<'static>> {
        match BANNED_FILE.get().unwrap_or_default().as_bytes() {
            [] => Ok(Banned::built_in()),
            path => Banned::read(&file::path_of(path), &encoding::name(path)),
        }
    }

    pub fn kernel(self) -> Result<Kernel> {
        kernel::choose()
    }
}
