//! `scram.rotations`.
//!
//! It reads the marks from the catalogs and the clients from the records, so it also works on a standby.

use scram_core::Result;
use scram_core::base::CollectOrFail;
use scram_core::cluster::Pair;
use scram_core::rotation::{Rotation, why_unusable};

use crate::catalog::roles;
use crate::gather::clients::with_clients_in_use;
use crate::pg::server;
use crate::pg::sql::{SetOf, Timestamp, row};
use crate::state::keys;

row! {
    pub struct RotationRow {
        role_name: String,
        old_login: String,
        new_login: String,
        started: Timestamp,
        state: &'static str,
        old_clients: Option<i32>,
        old_sessions: i32,
        detail: String,
    }
}

pub fn rotations() -> Result<SetOf<'static, RotationRow>> {
    let roles = roles::read(server::now())?;
    Ok(SetOf::pushed(move |push| {
        let pairs = Pair::all(&roles);
        let mut open: Vec<Pair> =
            pairs.filter(|pair| pair.mark.started.is_some()).collect_or_fail();
        open.sort_unstable_by_key(|pair| pair.role().name.as_bytes());
        with_clients_in_use(&roles, |clients| {
            for (pair, started) in open.iter().filter_map(|&pair| Some((pair, pair.mark.started?)))
            {
                let mut progress = Rotation::new(clients, pair, started, keys::own()).progress();
                if let Some(cause) = why_unusable(pair, pair.mark.current.other()) {
                    progress.obstacles.insert(0, format!("The new login {cause}."));
                }
                push(RotationRow {
                    role_name: pair.role().name.to_string(),
                    old_login: pair.current().name.to_string(),
                    new_login: pair.next().name.to_string(),
                    started: Timestamp(started),
                    state: if progress.obstacles.is_empty() { "ready" } else { "moving" },
                    old_clients: clients.records.is_tracking.then_some(progress.old_clients as i32),
                    old_sessions: progress.old_sessions as i32,
                    detail: [progress.obstacles, progress.remarks].concat().join(" "),
                })?;
            }
            Ok(())
        })
    }))
}
