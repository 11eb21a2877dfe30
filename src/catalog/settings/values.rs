//! The values of the `pg_scram.*` settings, as the core's types.
//!
//! [`Settings::get`] first restores any configured value that was lost when the library was loaded.
//! All other values are read through its result, so that step cannot be skipped.

use scram_core::Result;
use scram_core::audit::{AcceptedFile, Limits, parse_accepted_file};
use scram_core::base::file;
use scram_core::cluster::{CurrentSecret, DatabaseList, RoleIterations, RoleList};
use scram_core::record::Networks;
use scram_core::rehash::WhoIsAsked;
use scram_core::scram::{Banned, Iterations, Kernel, Secret};

use crate::catalog::settings::definitions::{
    ACCEPTED_FILE, AUDIT_DATABASES, BANNED_FILE, CLIENT_NETWORKS, IntSetting, MAX_ITERATIONS,
    MAX_PASSWORD_AGE, MIN_ITERATIONS, MIN_PASSWORD_LENGTH, PLAIN_NETWORKS, REHASH_AT_LOGIN,
    ROLE_ITERATIONS, SET_EARLY, UNUSED_AFTER,
};
use crate::catalog::settings::kernel;
use crate::catalog::{config, groups, twins};
use crate::pg::role::rights::RoleOid;
use crate::pg::{encoding, guc};

/// A quick test for the login path, which runs only while the library is preloaded.
pub fn asks_any_role() -> bool {
    REHASH_AT_LOGIN.get().is_some_and(|text| !text.is_empty())
}

/// This matters only while the library is preloaded.
pub fn client_networks() -> Networks {
    let text = CLIENT_NETWORKS.get().unwrap_or_default();
    Networks::parse(text.as_bytes()).expect("the check hook has parsed it")
}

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
    /// member of every group that one of `members` belongs to. A twin has its role's count.
    pub fn entry_of(self, name: &[u8], members: &[RoleOid]) -> Option<i32> {
        let entries = Some(self.role_iterations()).filter(|entries| !entries.0.is_empty())?;
        entries.lookup(twins::role_of(name).unwrap_or(name), groups::is_member(members))
    }

    pub fn rehash_at_login(self) -> WhoIsAsked {
        let [roles, networks] =
            [&REHASH_AT_LOGIN, &PLAIN_NETWORKS].map(|setting| setting.get().unwrap_or_default());
        WhoIsAsked {
            roles: RoleList::parse(roles.as_bytes()).expect("the check hook has parsed it"),
            plain_networks: Networks::parse(networks.as_bytes())
                .expect("the check hook has parsed it"),
        }
    }

    pub fn audit_databases(self) -> DatabaseList {
        let text = AUDIT_DATABASES.get().unwrap_or_default();
        DatabaseList::parse(text.as_bytes()).expect("the check hook has parsed it")
    }

    /// A role's secret, with the counts that apply to it.
    pub fn current_secret<'a>(
        self,
        oid: RoleOid,
        role: &'a [u8],
        secret: Option<&'a Secret>,
    ) -> CurrentSecret<'a> {
        let entry = self.entry_of(role, &[oid]);
        CurrentSecret {
            role,
            secret,
            minimum: entry.unwrap_or(self.min),
            default_count: entry.unwrap_or_else(|| self.default_count()),
            max: self.max,
        }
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
        parse_accepted_file(&bytes.map_err(|error| error.message)?, encoding::from_utf8)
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
