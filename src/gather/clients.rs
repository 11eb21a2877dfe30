//! Gathers what is known of the cluster's clients: this server's record, its open sessions and the imports.
//!
//! In all of them, the addresses of each of `pg_scram.client_networks` are one client.

use scram_core::base::ReserveOrFail;
use scram_core::clients::{Clients, OpenSession, Period, Records, Scope, Show};
use scram_core::cluster::{Pair, Role, Roles};
use scram_core::record::imports_file::Depth;
use scram_core::record::{
    ClientEntry, Contents, FixedName, Imports, Networks, SecretsByRole, ServerRecord, TagKey,
};
use scram_core::{Error, Result};

use crate::catalog::settings::{Settings, client_networks, sharing};
use crate::catalog::{roles, sessions, twins};
use crate::pg::runtime::message;
use crate::pg::scan::Moment;
use crate::pg::sql::Interval;
use crate::pg::{encoding, server};
use crate::state::{exchange, imports, keys, login_record};

const SHOW: Show =
    Show { name: encoding::shown, time: |time| server::iso_timestamp(time - time % 1_000_000) };

/// All that is known. Without the login record, that is only the open sessions.
pub fn records() -> Result<Records> {
    records_of(None)
}

/// With some `roles`, this server's record has only those, and the time does not grow with it.
fn records_of(roles: Option<&[u32]>) -> Result<Records> {
    // A login is recorded just after its session appears, so the sessions are read first.
    let mut open = [open_sessions()?, sessions::subscriptions()?].concat();
    open.retain(|session| roles.is_none_or(|roles| roles.contains(&session.key.role)));
    Ok(add_imports(own_record(&open, roles)?))
}

pub fn open_sessions() -> Result<Vec<OpenSession>> {
    sessions::open(crate::state::sessions::with_password)
}

/// The records as they are stored, for the functions that show them.
pub fn records_without_sessions() -> Result<Records> {
    login_record::require()?;
    add_imports(own_record(&[], None)?).with_imports()
}

/// This server's record of these roles or of all, with these sessions as clients.
pub fn own_record(open: &[OpenSession], roles: Option<&[u32]>) -> Result<Records> {
    let is_tracking = login_record::is_on();
    let (contents, networks) = if is_tracking {
        imports::follow_promotion();
        (login_record::contents(roles)?, client_networks())
    } else {
        (Contents::default(), Networks::default())
    };
    let mut records = Records::new(contents, server::name(), server::now(), keys::own().id(), SHOW);
    records.is_tracking = is_tracking;
    records.own.standbys = sessions::standbys();
    records.own.server.upstream = exchange::upstream();
    records.ignored_standbys = sharing::ignored_standbys();
    records.add_sessions(open, &networks);
    name_unrecorded_sessions(&mut records.own.clients)?;
    Ok(records)
}

/// A client knows its role by the name from before this transaction. A subscription knows it by OID.
fn name_unrecorded_sessions(entries: &mut [ClientEntry]) -> Result<()> {
    for (moment, is_subscription) in [(Moment::BeforeTransaction, false), (Moment::Now, true)] {
        let mut unnamed = (entries.iter_mut())
            .filter(|entry| entry.logins > 0 && entry.role_name.as_bytes().is_empty())
            .filter(|entry| (entry.last_login == 0) == is_subscription)
            .peekable();
        if unnamed.peek().is_some() {
            let roles = roles::by_oid_at(moment)?;
            for entry in unnamed {
                // A session outlives its role, and `regrole` then shows the OID too.
                let oid = FixedName::new(entry.key.role.to_string().as_bytes());
                entry.role_name = roles.get(&entry.key.role).map_or(oid, |role| role.name);
            }
        }
    }
    Ok(())
}

fn add_imports(mut records: Records) -> Records {
    match records.is_tracking.then(read_imports).transpose() {
        Ok(imports) => records.imports = imports.unwrap_or_default(),
        Err(fault) => records.imports_fault = Some(fault),
    }
    records
}

/// Their tags are under this server's own key, or else their clients are flagged.
fn read_imports() -> Result<Imports> {
    let mut imports = imports::read(Depth::Whole)?;
    if let Ok(cluster) = keys::cluster() {
        change_key(imports.records_mut().collect(), &cluster, keys::own())?;
    }
    let networks = client_networks();
    for record in imports.records_mut() {
        networks.group(&mut record.clients);
        record.flag_other_key(keys::own());
    }
    Ok(imports)
}

/// Converts the records that were made with the key `from`.
pub fn change_key(records: Vec<&mut ServerRecord>, from: &TagKey, to: &TagKey) -> Result<()> {
    if from.id() == to.id() || records.iter().all(|record| record.server.key != Some(from.id())) {
        return Ok(());
    }
    let mut secrets = SecretsByRole::new();
    // The dry run also asks about the secrets that this transaction has replaced.
    for moment in [Moment::Now, Moment::BeforeTransaction] {
        roles::for_each_secret(moment, |role, secret| {
            secrets.reserve_or_fail(1).entry(role).or_default().push(from.digest(&secret));
        })?;
    }
    records.into_iter().for_each(|record| record.change_key(from, to, &secrets));
    Ok(())
}

/// The argument `since`, counted back from this moment. NULL means all time.
pub fn period(since: Option<Interval>) -> Result<Period> {
    match since {
        None => Ok(Period::ALL_TIME),
        Some(Interval { seconds: ..0.0 }) => Err(Error::invalid(
            "since is negative",
            "Pass a length of time, or NULL for all logins.",
        )),
        Some(Interval { seconds }) => Ok(Period::last((seconds * 1e6) as u64, server::now())),
    }
}

pub fn within<'a>(period: Period, records: &'a Records, roles: &'a Roles) -> Clients<'a> {
    Clients::new(records, roles, keys::own(), period)
}

/// The clients that have logged in within `pg_scram.unused_after`.
pub fn in_use<'a>(records: &'a Records, roles: &'a Roles) -> Result<Clients<'a>> {
    let period = Period::until_unused(Settings::get()?.limits().unused_after, records);
    Ok(within(period, records, roles))
}

/// Runs `work` with those clients. It fails if the imports cannot be read.
pub fn with_clients_in_use<T>(
    roles: &Roles,
    work: impl FnOnce(&Clients) -> Result<T>,
) -> Result<T> {
    work(&in_use(&records()?.with_imports()?, roles)?)
}

/// The same for a question about one login. The clients are only its own, and its partner's if it has one.
pub fn with_clients_of<T>(login: &Role, work: impl FnOnce(&Clients) -> Result<T>) -> Result<T> {
    let role = twins::role_of_twin(login)?.map(|account| account.role.oid);
    let partner = role.or_else(|| twins::named_like_twin(login.name.as_bytes()));
    let logins: Vec<u32> = [login.oid].into_iter().chain(partner).collect();
    work(&in_use(&records_of(Some(&logins))?.with_imports()?, &roles::read_around(&logins)?)?)
}

/// The records, for a question about this pair alone. It fails if the imports cannot be read.
pub fn records_of_pair(pair: Pair) -> Result<Records> {
    records_of(Some(&[pair.role().oid, pair.twin().oid]))?.with_imports()
}

pub fn warn_of_gaps(clients: &Clients, scope: Scope) {
    for gap in clients.gaps(scope) {
        message::warning(&gap.describe(SHOW), gap.hint());
    }
}
