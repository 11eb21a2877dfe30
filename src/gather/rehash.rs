//! Gathers what the functions of rehash at login need to know of a role.
//!
//! That is the role's progress in shared memory, and its known clients and their answers from the
//! records of all servers. The core's `Evidence` judges them.

use std::collections::HashMap;

use scram_core::Result;
use scram_core::base::memory::CollectOrFail;
use scram_core::cluster::roles::{Role, Roles};
use scram_core::record::servers::imports::lacks_a_standby;
use scram_core::rehash::identity::Subject;
use scram_core::rehash::known::{self, Known};
use scram_core::rehash::questions::Progress;
use scram_core::rehash::state::{Assessment, Evidence};
use scram_core::scram::weakness::needs_rehash;

use crate::catalog::sessions;
use crate::catalog::settings::values::Settings;
use crate::gather::clients;
use crate::pg::encoding::shown;
use crate::pg::server;
use crate::pg::sessions::connected_standbys;
use crate::state::{keys, login_record, questions};

/// Returns `None` for a role without a secret.
pub fn subject_of(role: &Role, minimum: i32) -> Option<Subject> {
    let secret = role.secret.as_ref()?;
    Some(Subject::new(role.oid, role.name.as_bytes(), secret, minimum, keys::own()))
}

pub fn progress_of(role: &Role) -> Result<Progress> {
    let key = keys::own();
    let secret = role.secret.as_ref().map(|secret| key.fingerprint(role.oid, &key.digest(secret)));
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
#[derive(Default)]
pub struct KnownClients {
    /// `None` while the login record is off.
    by_role: Option<HashMap<u32, Known>>,
    /// The time of the latest login that would count, and that some record may lack.
    pub last_loss: Option<i64>,
    pub lacks_a_standby: bool,
    /// For how many microseconds each role's logins have been recorded.
    watched: HashMap<u32, u64>,
}

impl KnownClients {
    pub fn read(settings: Settings) -> Result<Self> {
        if !login_record::is_on() {
            return Ok(Self::default());
        }
        let now = server::now();
        let earliest = settings.limits().earliest_known(now);
        let contents = clients::contents_with(&sessions::open()?)?;
        let watched = (contents.roles.iter())
            .map(|activity| (activity.role, contents.tracking.watched_role(activity)))
            .collect_or_fail();
        let mut all = vec![clients::as_of_now(contents)];
        all.extend(clients::imported()?);
        let losses = all.iter().map(|record| record.server.last_loss);
        Ok(Self {
            by_role: Some(known::by_role(&all, earliest)),
            last_loss: losses.filter(|&time| time != 0 && time >= earliest).max(),
            lacks_a_standby: lacks_a_standby(all[1..].iter(), connected_standbys(), now),
            watched,
        })
    }

    pub fn assess(&self, subject: &Subject, progress: &Progress) -> Assessment {
        let unseen = Known::default();
        let role = self.by_role.as_ref().map(|all| all.get(&subject.role).unwrap_or(&unseen));
        let imported = &role.unwrap_or(&unseen).answers_about(&subject.digest, keys::own());
        let known = role.map(|role| &role.clients[..]);
        Evidence { subject, progress, known, imported, show: shown }.assess()
    }

    pub fn tracked(&self, role: u32) -> u64 {
        self.watched.get(&role).copied().unwrap_or(0)
    }
}
