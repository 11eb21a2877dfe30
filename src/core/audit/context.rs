//! A snapshot, together with what several rules work out from it.
//!
//! Each shared result is computed when a rule first asks for it, so an audit pays only for what it
//! needs.

use std::cell::OnceCell;

use crate::audit::snapshot::Snapshot;
use crate::cluster::RoleId;
use crate::hba::{LineReach, Model};
use crate::scram::Weakness;

pub(super) struct Context<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) model: OnceCell<Model<'a>>,
    pub(crate) reach: OnceCell<Vec<LineReach>>,
    pub(crate) weaknesses: OnceCell<Vec<(RoleId, Weakness)>>,
}

impl<'a> Context<'a> {
    pub(crate) fn model(&self) -> &Model<'a> {
        let Snapshot { hba, maps, roles, databases, .. } = self.snapshot;
        self.model.get_or_init(|| Model::new(hba, roles, databases).with_maps(maps.as_ref().ok()))
    }

    /// For each line of pg_hba, whether anybody could reach it.
    pub(crate) fn reach(&self) -> &[LineReach] {
        self.reach.get_or_init(|| self.model().reach_of_lines())
    }

    /// The model, unless the server would refuse the file. No role is judged against such a file.
    pub(crate) fn model_for_roles(&self) -> Option<&Model<'a>> {
        self.snapshot.hba.loads().then(|| self.model())
    }
}
