//! What is remembered of the mappings that the server has loaded.
//!
//! The server does not show them, so once `pg_ident.conf` is edited, the old lines are lost. A digest of
//! each is enough to tell which roles an edit concerns: a role keeps all its clients if every line that led
//! to it is still there.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use bytemuck::{Pod, Zeroable};

use crate::base::CollectOrFail;
use crate::cluster::Role;
use crate::hba::line::User;
use crate::hba::maps::{Mapping, Maps};

/// Of a longer file nothing is remembered.
const MAX_MAPPINGS: usize = 2000;
/// Stands for the role of a line that has a group or a pattern.
const ANY_ROLE: u64 = 0;

/// Plain bytes, for shared memory. All zeros mean that nothing is known.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LoadedMaps {
    /// The server's time when the files were read. A later reload may have loaded others.
    pub read_at: i64,
    /// When the files had last changed, in nanoseconds since 1970.
    changed_at: u64,
    count: u64,
    mappings: [Digest; MAX_MAPPINGS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Digest {
    line: u64,
    role: u64,
}

/// The roles that have lost a mapping in an edit.
pub struct UnmappedRoles(HashSet<u64>);

impl LoadedMaps {
    pub fn new(maps: &Maps, read_at: i64, changed_at: SystemTime) -> Option<Self> {
        let changed_at = changed_at.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos() as u64;
        let digests = digests(maps);
        let mut loaded =
            Self { read_at, changed_at, count: digests.len() as u64, ..Self::zeroed() };
        loaded.mappings.get_mut(..digests.len())?.copy_from_slice(&digests);
        Some(loaded)
    }

    pub fn changed_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.changed_at)
    }

    pub fn roles_unmapped_in(&self, edited: &Maps) -> UnmappedRoles {
        let kept: HashSet<u64> = digests(edited).iter().map(|new| new.line).collect_or_fail();
        let loaded = self.mappings.iter().take(self.count as usize);
        let lost = loaded.filter(|old| !kept.contains(&old.line));
        UnmappedRoles(lost.map(|old| old.role).collect_or_fail())
    }
}

impl UnmappedRoles {
    pub fn may_include(&self, role: &Role) -> bool {
        self.0.contains(&ANY_ROLE) || self.0.contains(&digest(role.name.as_bytes()))
    }
}

/// A line with `\1` can end the server's search with an error. So the digest of a line also covers all
/// such lines that stand before it.
fn digests(maps: &Maps) -> Vec<Digest> {
    let mut substitutions = 0;
    let of_line = |mapping: &Mapping| {
        let line = digest((substitutions, &mapping.map, &mapping.system_user, &mapping.role));
        if mapping.substitution.is_some() {
            substitutions = line;
        }
        match &mapping.user {
            User::Named(name) => Digest { line, role: digest(&name[..]) },
            _ => Digest { line, role: ANY_ROLE },
        }
    };
    maps.lines().iter().map(of_line).collect_or_fail()
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
