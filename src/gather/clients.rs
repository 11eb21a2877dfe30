//! Gathers the login records that the SQL functions work on: this server's, and the imported ones.
//!
//! In all of them, the addresses of each of `pg_scram.client_networks` are one client.

use std::collections::HashSet;

use scram_core::Result;
use scram_core::base::memory::ReserveOrFail;
use scram_core::base::text::escape_controls;
use scram_core::clients::sessions::{self, OpenSession};
use scram_core::record::contents::Contents;
use scram_core::record::credential::Credential;
use scram_core::record::entries::ClientEntry;
use scram_core::record::files::imports_file::Depth;
use scram_core::record::key::FixedName;
use scram_core::record::servers::keys::Secrets;
use scram_core::record::servers::server_record::ServerRecord;
use scram_core::record::tags::TagKey;
use scram_core::record::tracking::ServerId;

use crate::catalog::roles;
use crate::catalog::sessions::{open as open_sessions, subscriptions};
use crate::catalog::settings::values::client_networks;
use crate::gather::coverage::Period;
use crate::pg::scan::Moment;
use crate::pg::{encoding, server};
use crate::state::{imports, keys, login_record};

/// This server's record, with these sessions as clients. A login is recorded just after its session
/// appears, so the caller reads the sessions first.
pub fn contents_with(open: &[OpenSession]) -> Result<Contents> {
    imports::follow_promotion();
    let mut contents = login_record::contents()?;
    sessions::add(&mut contents.clients, open, &client_networks());
    Ok(contents)
}

/// The same with all open sessions, and with the subscriptions.
pub fn contents_with_sessions() -> Result<Contents> {
    contents_with(&[open_sessions()?, subscriptions()?].concat())
}

/// The records of all servers.
pub struct Cluster {
    pub own: Contents,
    imported: Vec<ServerRecord>,
}

impl Cluster {
    pub fn read() -> Result<Self> {
        let own = contents_with_sessions()?;
        let mut imported = imported()?;
        // Such a session counts as a login at the time of its export, and may have ended since.
        for client in imported.iter_mut().flat_map(|record| &mut record.clients) {
            client.credential.flags &= !Credential::HAS_SESSION;
        }
        Ok(Self { own, imported })
    }

    /// The clients of each server. This server's come first.
    pub fn clients(&self) -> impl Iterator<Item = &[ClientEntry]> {
        let imported = self.imported.iter().map(|record| &record.clients[..]);
        [&self.own.clients[..]].into_iter().chain(imported)
    }

    /// In the same order.
    pub fn labels(&self) -> Vec<String> {
        let imported = self.imported.iter().map(|record| (record.server.name, record.server.id));
        labels([(server::name(), self.own.tracking.server)].into_iter().chain(imported))
    }

    pub fn warn_of_gaps(&self, period: Period) {
        let losses = self.imported.iter().map(|record| record.server.last_loss);
        let last_loss = losses.fold(self.own.tracking.last_loss, i64::max);
        period.warn_of_gaps(self.own.tracking.watched(), last_loss);
        period.warn_of_missing_servers(&self.imported);
    }
}

pub fn label(name: FixedName) -> String {
    escape_controls(&encoding::name(name.as_bytes()).to_string())
}

/// A name for each record. A server that was reset or rewound has had several ids, so all but the first
/// of its records also show their id.
pub fn labels(servers: impl Iterator<Item = (FixedName, ServerId)>) -> Vec<String> {
    let mut seen = HashSet::new();
    let label_of = |(name, id)| {
        if seen.insert(name) { label(name) } else { format!("{} ({id})", label(name)) }
    };
    servers.map(label_of).collect()
}

/// This server's record as other servers would know it.
pub fn as_of_now(contents: Contents) -> ServerRecord {
    ServerRecord::new(contents, server::name(), server::now(), keys::own().id())
}

/// Newest first. Their tags are under this server's own key, or else their clients are flagged.
pub fn imported() -> Result<Vec<ServerRecord>> {
    let networks = client_networks();
    let imports = imports::read(Depth::Whole)?.0.into_iter();
    let mut records: Vec<ServerRecord> = imports.map(|import| import.record).collect();
    if let Ok(cluster) = keys::cluster() {
        change_key(&mut records, &cluster, keys::own())?;
    }
    for record in &mut records {
        networks.group(&mut record.clients);
        record.flag_other_key(keys::own());
    }
    Ok(records)
}

/// Converts the records that were made with the key `from`.
pub fn change_key(records: &mut [ServerRecord], from: &TagKey, to: &TagKey) -> Result<()> {
    if from.id() == to.id() || records.iter().all(|record| record.server.key != Some(from.id())) {
        return Ok(());
    }
    let mut secrets = Secrets::new();
    // The dry run also asks about the secrets that this transaction has replaced.
    for moment in [Moment::Now, Moment::BeforeTransaction] {
        roles::for_each_secret(moment, |role, secret| {
            secrets.reserve_or_fail(1).entry(role).or_default().push(from.digest(&secret));
        })?;
    }
    records.iter_mut().for_each(|record| record.change_key(from, to, &secrets));
    Ok(())
}
