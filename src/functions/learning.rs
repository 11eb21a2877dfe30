//! Gathers what the functions of rehash at login need to know of a role.
//!
//! That is the role's progress in shared memory, and its known clients from the login record and the
//! open sessions. The core's `Evidence` judges them.

use std::collections::{HashMap, HashSet};

use scram_core::Result;
use scram_core::base::memory::CollectOrFail;
use scram_core::cluster::roles::{Role, Roles};
use scram_core::logins::entries::{ClientKey, Tracking};
use scram_core::logins::learning::identity::{ClientId, Fingerprint, Subject};
use scram_core::logins::learning::known::{self, KnownClient};
use scram_core::logins::learning::questions::Progress;
use scram_core::logins::learning::state::{Assessment, Evidence};
use scram_core::scram::weakness::needs_rehash;

use crate::catalog::databases::Databases;
use crate::catalog::settings::values::Settings;
use crate::functions::logins::{shown, watched};
use crate::login_record::{questions, shared};
use crate::pg::{server, sessions};

/// Returns `None` for a role without a secret.
pub fn subject_of(role: &Role, minimum: i32) -> Option<Subject> {
    let secret = role.secret.as_ref()?;
    Some(Subject::new(role.oid, role.name.as_bytes(), secret, minimum, shared::tag_key()))
}

pub fn progress_of(role: &Role) -> Result<Progress> {
    let secret = role.secret.as_ref().map(|secret| Fingerprint::of(secret, shared::tag_key()));
    questions::with(|all| all.progress(role.oid, secret))
}

/// The LOGIN roles that the setting names and whose secret is weak, in the order of their names.
pub fn named_weak_roles(roles: &Roles, settings: Settings) -> Vec<(&Role, Subject)> {
    let list = settings.rehash_at_login();
    if list.is_empty() {
        return Vec::new();
    }
    let named = list.select(roles);
    let minimums = roles.minimums(&settings.role_iterations(), settings.min);
    let weak = roles.audited().filter(|&(id, role)| {
        let is_weak = |secret| needs_rehash(secret, role.name.as_bytes(), minimums[id]);
        named.contains(&id) && role.can_login && role.secret.as_ref().is_some_and(is_weak)
    });
    let mut weak: Vec<_> = weak
        .filter_map(|(id, role)| Some((role, subject_of(role, minimums[id])?)))
        .collect_or_fail();
    weak.sort_unstable_by_key(|(role, _)| role.name.as_bytes());
    weak
}

/// The known clients of all roles, at one moment.
pub struct KnownClients {
    /// `None` while the login record is off.
    by_role: Option<HashMap<u32, Vec<KnownClient>>>,
    /// A login counts from this time on.
    pub earliest: i64,
    pub tracking: Tracking,
    /// The time on the tracking clock at which each role's tracking began.
    tracked_since: HashMap<u32, u64>,
}

impl KnownClients {
    pub fn read(settings: Settings) -> Result<Self> {
        let earliest = match settings.limits().unused_after {
            0 => i64::MIN,
            limit => server::now().saturating_sub_unsigned(limit),
        };
        // A login is recorded just after its session appears, so the sessions are read first.
        let sessions = open_sessions()?;
        let contents = shared::required_contents().ok();
        let by_role =
            contents.as_ref().map(|all| known::by_role(&all.clients, &sessions, earliest));
        let contents = contents.unwrap_or_default();
        let tracked_since =
            contents.roles.iter().map(|activity| (activity.role, activity.since)).collect_or_fail();
        Ok(Self { by_role, earliest, tracking: contents.tracking, tracked_since })
    }

    pub fn assess(&self, subject: &Subject, progress: &Progress) -> Assessment {
        let known = (self.by_role.as_ref())
            .map(|by_role| by_role.get(&subject.role).map(Vec::as_slice).unwrap_or_default());
        Evidence { subject, progress, known, show: shown }.assess()
    }

    /// For how many microseconds the role's logins have been recorded.
    pub fn tracked(&self, role: u32) -> u64 {
        self.tracked_since.get(&role).map_or(0, |&since| watched(self.tracking, since))
    }
}

fn open_sessions() -> Result<HashSet<ClientId>> {
    let databases = Databases::read()?;
    let clients = sessions::open_sessions().into_iter().map(|session| {
        let database = databases.name_of(session.database).map(|name| name.as_bytes());
        ClientId::new(ClientKey::new(session.role, database, session.address), session.transport)
    });
    Ok(clients.collect_or_fail())
}
