//! `scram.lockouts` and `scram.dry_run`.
//!
//! The first names each client of this server that would fail, for whatever reason. The second names the
//! clients of every server that a change would break.

use std::collections::HashMap;

use ipnet::IpNet;
use scram_core::Result;
use scram_core::base::interrupts::check_for_interrupts;
use scram_core::base::memory::ReserveOrFail;
use scram_core::logins::dry_run::clients::{self, Followers, Replayed};
use scram_core::logins::dry_run::comparison::{Comparison, Place};
use scram_core::logins::dry_run::conditions::Conditions;
use scram_core::logins::dry_run::reason::Reason;
use scram_core::logins::dry_run::verdict::{Obstacle, Verdict};
use scram_core::logins::entries::{Change, ClientEntry, Credential};

use crate::catalog::{hba, hba_candidate};
use crate::functions::coverage::Period;
use crate::functions::logins::{application_name, count, order, shown, timestamp};
use crate::functions::records::{self, Cluster};
use crate::functions::situation::{LastChange, Situation};
use crate::hooks::role_changes;
use crate::login_record::shared;
use crate::pg::reload;
use crate::pg::runtime::message;
use crate::pg::sessions::connected_standbys;
use crate::pg::sql::set_of::{Push, SetOf, row};
use crate::pg::sql::value::{Interval, Text, Timestamp};

row! {
    pub struct LockoutRow {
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
    }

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

/// A client that would fail, or might.
struct Lockout<'a> {
    client: &'a ClientEntry,
    /// The role's present name, or the name that the client gave if the role is gone.
    role_name: &'a [u8],
    obstacle: Obstacle<'a>,
}

impl<'a> Lockout<'a> {
    fn new(client: &'a ClientEntry, verdict: &Verdict<'a>, obstacle: Obstacle<'a>) -> Self {
        let role_name =
            verdict.role.map_or(client.role_name.as_bytes(), |role| role.name.as_bytes());
        Self { client, role_name, obstacle }
    }

    fn into_row(self) -> LockoutRow {
        let Self { client, role_name, obstacle: Obstacle { reason, line } } = self;
        LockoutRow {
            role_name: shown(role_name),
            database: client.key.database().map(shown),
            address: client.key.address(),
            transport: client.transport().name(),
            application_name: application_name(client),
            logins: count(client.logins),
            last_login: timestamp(client.last_login),
            object: line.map(|line| line.label()),
            reason: reason.name,
            detail: reason.detail,
        }
    }
}

/// What this transaction has done to secrets, of which the record hears only at the commit.
struct PendingSecrets(HashMap<u32, Vec<Change>>);

impl PendingSecrets {
    fn of(&self, client: &ClientEntry) -> &[Change] {
        self.0.get(&client.key.role).map_or(&[], Vec::as_slice)
    }

    fn judge<'a>(&self, conditions: Conditions<'a>, replayed: Replayed) -> Verdict<'a> {
        check_for_interrupts();
        let mut client = *replayed.client;
        self.of(replayed.client).iter().for_each(|change| client.note(change));
        conditions.judge(Replayed { client: &client, ..replayed })
    }

    /// After a second change, the password may be the one that the client has.
    fn surely_outdates(&self, client: &ClientEntry, before: Option<&Verdict>) -> bool {
        let mut passwords = self.of(client).iter().filter_map(|change| match *change {
            Change::Password { is_known_to_differ, .. } => Some(is_known_to_differ),
            _ => None,
        });
        let earlier = before.and_then(|verdict| verdict.by_pg_hba).map(|obstacle| obstacle.reason);
        (passwords.next(), passwords.next()) == (Some(true), None)
            && !client.credential.has(Credential::IS_OUTDATED)
            && earlier != Some(Reason::OTHER_SECRET)
    }
}

pub fn lockouts(since: Option<Interval>) -> Result<SetOf<'static, LockoutRow>> {
    shared::require()?;
    let period = Period::new(since)?;
    let (file, paths) = hba::read()?;
    let file = hba::loadable(file)?;
    let file_change = LastChange::of(&paths, reload::has_loaded(&paths));
    let contents = records::contents_with_sessions()?;
    let situation = Situation::after(&contents.roles, period.now)?;
    period.warn_of_gaps(contents.tracking.watched_here(), contents.tracking.last_loss);
    if connected_standbys() > 0 {
        let hint = "scram.dry_run() also covers the standbys whose records have been imported.";
        message::notice("this covers only the clients of this server", Some(hint));
    }
    let pending = PendingSecrets(role_changes::pending_secrets());
    Ok(SetOf::pushed(move |push| {
        situation.with_pg_hba(&file, file_change, |conditions| {
            let mut lockouts = Vec::new();
            for replayed in clients::current(&contents.clients, period.earliest) {
                let verdict = pending.judge(conditions, replayed);
                if let Some(obstacle) = verdict.obstacle() {
                    lockouts.push_or_fail(Lockout::new(replayed.client, &verdict, obstacle));
                }
            }
            lockouts.sort_unstable_by_key(|lockout| order(lockout.role_name, lockout.client));
            lockouts.into_iter().map(Lockout::into_row).try_for_each(push)
        })
    }))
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

pub fn dry_run(hba: Option<Text>, since: Option<Interval>) -> Result<SetOf<'static, DryRunRow>> {
    shared::require()?;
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
                let place = self.place(server, client);
                if place != Place::Here && followers.have_left(client) {
                    continue;
                }
                let verdict = self.pending.judge(after, replayed);
                let Some(obstacle) = verdict.obstacle() else { continue };
                let earlier = before.map(|before| before.judge(replayed));
                let obstacle = earlier.as_ref().map_or(Some(obstacle), |earlier| {
                    let tag_key = after.tag_key;
                    Comparison { client, before: earlier, after: &verdict, place, tag_key }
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
                found.push_or_fail((certain, server, Lockout::new(client, &verdict, obstacle)));
            }
        }
        found.sort_unstable_by_key(|(certain, server, lockout)| {
            (!certain, order(lockout.role_name, lockout.client), *server)
        });
        found.into_iter().try_for_each(|(certain, server, lockout)| {
            push(DryRunRow::new(labels[server].clone(), lockout.into_row(), certain))
        })
    }

    fn place(&self, server: usize, client: &ClientEntry) -> Place {
        match server {
            0 => Place::Here,
            _ if !self.has_candidate => Place::Elsewhere,
            _ => Place::ElsewhereWithCandidate {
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
