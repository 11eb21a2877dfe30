//! Tells whom a change would break, from each client's predictions before and after it.
//!
//! A client is left out only if it could not get in before either, or if nothing that decides its login
//! has changed.

use crate::dry_run::prediction::{Obstacle, Prediction};
use crate::dry_run::reason::Reason;
use crate::hba::Line;
use crate::record::{ClientEntry, TagKey};

/// Where a client was recorded. Each server has a pg_hba of its own, and we know only this one's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Recorded {
    Here,
    /// On another server, whose pg_hba stays as it is.
    Elsewhere,
    /// On another server, for which the candidate pg_hba is meant too.
    ElsewhereWithCandidate {
        /// It has logged in since this server's pg_hba last changed.
        is_recent: bool,
    },
}

pub(super) struct Comparison<'v, 'a> {
    pub client: &'v ClientEntry,
    pub before: &'v Prediction<'v>,
    pub after: &'v Prediction<'a>,
    pub recorded: Recorded,
    pub tag_key: &'v TagKey,
}

impl<'a> Comparison<'_, 'a> {
    /// What the change puts in the client's way, if anything.
    pub(super) fn new_obstacle(&self) -> Option<Obstacle<'a>> {
        let obstacle = self.after.obstacle()?;
        if self.failed_on_every_server() {
            return None;
        }
        // A client whose password was changed may have been given the new one.
        let was_refused = self.before.by_pg_hba.is_some_and(|Obstacle { reason, .. }| {
            reason.is_definite() && reason != Reason::PASSWORD_CHANGED
        });
        match self.recorded {
            Recorded::Here if was_refused => None,
            Recorded::ElsewhereWithCandidate { is_recent: true } if was_refused => Some(obstacle),
            _ if self.is_unchanged() => None,
            Recorded::Elsewhere if was_refused => {
                Some(self.after.by_catalogs.unwrap_or(Reason::OTHER_PG_HBA).into())
            }
            _ => Some(obstacle),
        }
    }

    /// Whether the catalogs kept the client out before, whatever its own server's pg_hba says.
    fn failed_on_every_server(&self) -> bool {
        let lacked_password = self.before.by_pg_hba.is_some_and(|Obstacle { reason, .. }| {
            reason == Reason::NO_PASSWORD || reason == Reason::EXPIRED
        });
        self.before.by_catalogs.is_some_and(Reason::is_definite)
            || lacked_password && self.client.method().checks_secret()
    }

    fn is_unchanged(&self) -> bool {
        let Self { before, after, .. } = self;
        let secret = |prediction: &Prediction| {
            prediction.role.map(|role| (self.tag_key.tag_of(role), role.is_expired))
        };
        // A session whose login is not recorded is in doubt only if its line or its secret changes.
        let known = |reason: Option<Reason>| reason.filter(|&reason| reason != Reason::UNRECORDED);
        let reason =
            |prediction: &Prediction| known(prediction.by_pg_hba.map(|obstacle| obstacle.reason));
        let is_same_rule = |one: Option<&Line>, other: Option<&Line>| match (one, other) {
            (Some(one), Some(other)) => one.has_effect_of(other),
            _ => one.is_none() && other.is_none(),
        };
        let mut pairs = before.lines.iter().zip(&after.lines);
        before.by_catalogs == after.by_catalogs
            && reason(before) == reason(after)
            && before.lines.len() == after.lines.len()
            && pairs.all(|(old, new)| is_same_rule(old.0, new.0) && known(old.1) == known(new.1))
            && (after.lines.is_empty() || secret(before) == secret(after))
    }
}
