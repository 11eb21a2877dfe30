//! `scram.dry_run`, which names the clients of every server that a change would break.
//!
//! It judges each client before and after the change, and the core compares the two verdicts.

use ipnet::IpNet;
use scram_core::Result;
use scram_core::base::memory::ReserveOrFail;
use scram_core::dry_run::clients::{self, Followers};
use scram_core::dry_run::comparison::{Comparison, Recorded};
use scram_core::dry_run::conditions::Conditions;
use scram_core::dry_run::pending::PendingSecrets;
use scram_core::dry_run::verdict::Obstacle;
use scram_core::record::entries::ClientEntry;

use crate::catalog::{hba, hba_candidate};
use crate::functions::lockouts::{Lockout, LockoutRow};
use crate::gather::clients::Cluster;
use crate::gather::coverage::Period;
use crate::gather::login_rules::{LastChange, Situation};
use crate::pg::reload;
use crate::pg::runtime::message;
use crate::pg::sql::set_of::{Push, SetOf, row};
use crate::pg::sql::value::{Interval, Text, Timestamp};
use crate::state::{login_record, role_changes};

row! {
    pub struct DryRunRow {
        server: String,
        role_name: String,
        database: Option<String>,
        address: Option<IpNet>,
        transport: &'static str,
        application_name: Option<String>,
        logins: i64,
        last_login: Option<Timestamp>,
        object: Option<String>,
        reason: &'static str,
        detail: &'static str,
        certain: bool,
    }
}

/// The clients of every server, and the change that is tried on them.
struct Trial {
    cluster: Cluster,
    earliest: i64,
    pending: PendingSecrets,
    has_candidate: bool,
    /// That of the pg_hba on disk.
    file_change: LastChange,
}

/// A client that the change would break, or might.
struct Broken<'a> {
    lockout: Lockout<'a>,
    /// The position of its server's record.
    server: usize,
    certain: bool,
}

pub fn dry_run(hba: Option<Text>, since: Option<Interval>) -> Result<SetOf<'static, DryRunRow>> {
    login_record::require()?;
    let period = Period::new(since)?;
    let candidate = hba.map(|text| hba_candidate::read(&text)).transpose()?;
    let (file, paths) = hba::read()?;
    let file = if candidate.is_some() { file } else { hba::loadable(file)? };
    let is_loaded = file.loads() && reload::has_loaded(&paths);
    let cluster = Cluster::read()?;
    let after = Situation::after(&cluster.own.roles, period.now)?;
    let before = Situation::before(&cluster.own.roles, period.now)?;
    cluster.warn_of_gaps(period);
    if !is_loaded {
        message::notice(
            "pg_hba on disk may not be the one that is loaded, so clients that fail already are listed too",
            Some(
                "To see only what an edit breaks, leave the file alone and pass the new text as hba.",
            ),
        );
    }
    let trial = Trial {
        cluster,
        earliest: period.earliest,
        pending: PendingSecrets(role_changes::pending_secrets()),
        has_candidate: candidate.is_some(),
        file_change: LastChange::of(&paths, is_loaded),
    };
    Ok(SetOf::pushed(move |push| {
        let (new_file, new_change) = match &candidate {
            Some(candidate) => (candidate, LastChange::UNKNOWN),
            None => (&file, trial.file_change),
        };
        before.with_pg_hba(&file, trial.file_change, |before| {
            after.with_pg_hba(new_file, new_change, |after| {
                trial.run(is_loaded.then_some(before), after, push)
            })
        })
    }))
}

impl Trial {
    /// Without `before`, nobody is left out.
    fn run(
        &self,
        before: Option<Conditions>,
        after: Conditions,
        push: Push<DryRunRow>,
    ) -> Result<()> {
        let labels = self.cluster.labels();
        let followers = Followers::of(&self.cluster.own);
        let mut found = Vec::new();
        for (server, clients) in self.cluster.clients().enumerate() {
            for replayed in clients::current(clients, self.earliest) {
                let client = replayed.client;
                let recorded = self.recorded(server, client);
                if recorded != Recorded::Here && followers.have_left(client) {
                    continue;
                }
                let verdict = self.pending.judge(after, replayed);
                let Some(obstacle) = verdict.obstacle() else { continue };
                let earlier = before.map(|before| before.judge(replayed));
                let obstacle = earlier.as_ref().map_or(Some(obstacle), |earlier| {
                    let tag_key = after.tag_key;
                    Comparison { client, before: earlier, after: &verdict, recorded, tag_key }
                        .new_obstacle()
                });
                let Some(mut obstacle) = obstacle else { continue };
                let mut certain = obstacle.reason.is_definite();
                if verdict.depends_on_password()
                    && !self.pending.surely_outdates(client, earlier.as_ref())
                {
                    let refusal = verdict.by_catalogs.filter(|reason| reason.is_definite());
                    certain = refusal.is_some();
                    obstacle = refusal.map_or(obstacle, Obstacle::from);
                }
                let lockout = Lockout::new(client, &verdict, obstacle);
                found.push_or_fail(Broken { lockout, server, certain });
            }
        }
        found.sort_unstable_by_key(|broken| {
            (!broken.certain, broken.lockout.order(), broken.server)
        });
        found.into_iter().try_for_each(|Broken { lockout, server, certain }| {
            push(DryRunRow::new(labels[server].clone(), lockout.into_row(), certain))
        })
    }

    fn recorded(&self, server: usize, client: &ClientEntry) -> Recorded {
        match server {
            0 => Recorded::Here,
            _ if !self.has_candidate => Recorded::Elsewhere,
            _ => Recorded::ElsewhereWithCandidate {
                is_recent: !self.file_change.may_be_after(client.last_login),
            },
        }
    }
}

impl DryRunRow {
    fn new(server: String, row: LockoutRow, certain: bool) -> Self {
        Self {
            server,
            role_name: row.role_name,
            database: row.database,
            address: row.address,
            transport: row.transport,
            application_name: row.application_name,
            logins: row.logins,
            last_login: row.last_login,
            object: row.object,
            reason: row.reason,
            detail: row.detail,
            certain,
        }
    }
}
