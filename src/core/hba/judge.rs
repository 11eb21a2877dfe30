//! Judges whether a login can get in, and how. Rotation, the dry run and the audit all ask here.
//!
//! [`Model::outcome`] follows the server's own checks, in the server's order. What it cannot tell is never
//! `Allowed`.

use std::collections::HashSet;

use crate::base::CollectOrFail;
use crate::cluster::{Role, RoleId};
use crate::hba::line::Line;
use crate::hba::maps::Mapping;
use crate::hba::method::Method;
use crate::hba::model::{Connection, Model};
use crate::scram::Secret;

/// What happens at one line to a client of a role that has the right credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MethodResult {
    Allowed,
    NeedsScram,
    NoPassword,
    Expired,
    Rejected,
    /// The line's map leads nobody to the role.
    NoMapping,
    UnknownMap,
    /// It depends on the client, or on an address.
    Unknown,
}

impl MethodResult {
    /// For a method that checks the secret.
    pub fn of_secret(method: Method, secret: Option<&Secret>, is_expired: bool) -> Self {
        match (method, secret) {
            (_, None | Some(Secret::Plaintext { .. })) => Self::NoPassword,
            _ if is_expired => Self::Expired,
            (Method::Scram, Some(Secret::Md5(_))) => Self::NeedsScram,
            (_, Some(secret)) if secret.problem().is_some() => Self::Unknown,
            _ => Self::Allowed,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::NeedsScram => "needs_scram",
            Self::NoPassword => "no_password",
            Self::Expired => "expired",
            Self::Rejected | Self::NoMapping => "rejected",
            Self::UnknownMap | Self::Unknown => "unknown",
        }
    }
}

/// Whether a login gets in with its password. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WayIn {
    None,
    Uncertain,
    Certain,
}

impl Model<'_> {
    pub fn outcome(&self, line: &Line, role: &Role) -> MethodResult {
        match (line.method, &role.secret) {
            (Method::Reject, _) => MethodResult::Rejected,
            // With a secret this long, the login fails somewhere in the server or in the client.
            _ if role.is_secret_toasted => MethodResult::Unknown,
            (method, _) if !method.checks_secret() => self.outcome_of_map(line, role),
            (method, secret) => MethodResult::of_secret(method, secret.as_ref(), role.is_expired),
        }
    }

    fn outcome_of_map(&self, line: &Line, role: &Role) -> MethodResult {
        let Some(map) = line.map() else { return MethodResult::Allowed };
        let Some(mapped) = &self.mapped else { return MethodResult::UnknownMap };
        match mapped.leading_to(map, role).next() {
            Some(_) => MethodResult::Allowed,
            None => MethodResult::NoMapping,
        }
    }

    /// The mappings that lead any system user at all to this role, at the lines that it can reach.
    pub(crate) fn open_mappings(&self, id: RoleId) -> Vec<&Mapping> {
        let Some(mapped) = &self.mapped else { return Vec::new() };
        let maps = self
            .access(id)
            .all()
            .filter_map(|(line, _)| line.map())
            .collect_or_fail::<HashSet<_>>();
        let mappings = maps.into_iter().flat_map(|map| mapped.leading_to(map, &self.roles[id]));
        mappings.filter(|mapping| mapped.takes_every_user(mapping)).collect_or_fail()
    }

    /// The best of the login's ways in with its password, from anywhere.
    pub fn way_in(&self, id: RoleId) -> WayIn {
        let at_line = |(line, is_sure): (&Line, bool)| match self.way_at(line, id) {
            _ if !line.method.checks_secret() => WayIn::None,
            way if is_sure => way,
            way => way.min(WayIn::Uncertain),
        };
        self.access(id).all().map(at_line).max().unwrap_or(WayIn::None)
    }

    /// The same for one client. A line that asks it for nothing will do too.
    pub fn way_in_for(&self, connection: Connection) -> WayIn {
        let found = self.first_match(connection);
        let way = found.line.map_or(WayIn::None, |line| self.way_at(line, connection.role));
        let is_same = found.uncertain.iter().all(|line| self.way_at(line, connection.role) == way);
        if is_same { way } else { WayIn::Uncertain }
    }

    fn way_at(&self, line: &Line, id: RoleId) -> WayIn {
        match self.outcome(line, &self.roles[id]) {
            _ if !line.method.checks_secret() && line.method != Method::Trust => WayIn::None,
            MethodResult::Allowed => WayIn::Certain,
            MethodResult::Unknown => WayIn::Uncertain,
            _ => WayIn::None,
        }
    }
}
