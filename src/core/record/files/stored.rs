//! The entries of the login record as the files hold them.
//!
//! The wire format has no names, so the order and the types of these fields are the format. Released
//! files hold them, so they never change. A new fact becomes a new kind of item in `record_file.rs`.

use std::net::IpAddr;

use bytemuck::Zeroable;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::record::credential::Credential;
use crate::record::entries::{ClientEntry, RoleActivity, narrowed};
use crate::record::failure::{FailureNote, LinePlace};
use crate::record::key::{ClientKey, FixedName};
use crate::record::tracking::{ServerId, Tracking};

#[derive(Serialize, Deserialize)]
pub struct StoredKey {
    pub role: u32,
    /// 4, 6, or 0 without an address.
    pub family: u16,
    /// How many of the address's last bits are left open.
    pub host_bits: u16,
    /// An IPv4 address is mapped into IPv6.
    pub address: [u8; 16],
    pub database: FixedName,
}

impl From<&ClientKey> for StoredKey {
    fn from(key: &ClientKey) -> Self {
        let network = key.address();
        let (family, address) = match network.map(|network| network.addr()) {
            None => (0, [0; 16]),
            Some(IpAddr::V4(address)) => (4, address.to_ipv6_mapped().octets()),
            Some(IpAddr::V6(address)) => (6, address.octets()),
        };
        let host_bits =
            network.map_or(0, |network| network.max_prefix_len() - network.prefix_len());
        let database = FixedName::new(key.database().unwrap_or_default());
        Self { role: key.role, family, host_bits: host_bits.into(), address, database }
    }
}

impl From<StoredKey> for ClientKey {
    fn from(stored: StoredKey) -> Self {
        let key = Self::new(stored.role, Some(stored.database.as_bytes()), None);
        let address = match stored.family {
            0 => return key,
            4 => IpAddr::from(stored.address).to_canonical(),
            _ => IpAddr::from(stored.address),
        };
        let bits = u16::from(IpNet::from(address).max_prefix_len());
        key.at(IpNet::new_assert(address, bits.saturating_sub(stored.host_bits) as u8))
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredClient {
    key: StoredKey,
    transport: u8,
    method: u8,
    misses: u16,
    secret_tag: u32,
    options_tag: u32,
    flags: u32,
    logins: u64,
    failures: u64,
    hangups: u64,
    first_login: i64,
    last_login: i64,
    last_failure: i64,
    last_miss: i64,
    sequence: u64,
    role_name: FixedName,
    application_name: FixedName,
}

impl From<&ClientEntry> for StoredClient {
    fn from(client: &ClientEntry) -> Self {
        Self {
            key: (&client.key).into(),
            transport: client.transport,
            method: client.method,
            misses: client.misses,
            secret_tag: client.credential.secret_tag,
            options_tag: client.credential.options_tag,
            flags: client.credential.flags,
            logins: client.logins,
            failures: client.failures.into(),
            hangups: client.hangups.into(),
            first_login: client.first_login,
            last_login: client.last_login,
            last_failure: client.last_failure,
            last_miss: client.last_miss,
            sequence: client.sequence,
            role_name: client.role_name,
            application_name: client.application_name,
        }
    }
}

impl From<StoredClient> for ClientEntry {
    fn from(stored: StoredClient) -> Self {
        let StoredClient { secret_tag, options_tag, flags, .. } = stored;
        Self {
            key: stored.key.into(),
            transport: stored.transport,
            method: stored.method,
            misses: stored.misses,
            credential: Credential { secret_tag, options_tag, flags },
            logins: stored.logins,
            failures: narrowed(stored.failures),
            hangups: narrowed(stored.hangups),
            failure: FailureNote::default(),
            first_login: stored.first_login,
            last_login: stored.last_login,
            last_failure: stored.last_failure,
            last_miss: stored.last_miss,
            last_empty_session: 0,
            sequence: stored.sequence,
            role_name: stored.role_name,
            application_name: stored.application_name,
        }
    }
}

/// It follows the client that it is about, if that has failed.
#[derive(Serialize, Deserialize)]
pub struct StoredFailure {
    cause: u8,
    wrong_passwords: [u8; 3],
    line: u16,
    file: u16,
}

impl StoredFailure {
    pub fn of(client: &ClientEntry) -> Option<Self> {
        let FailureNote { cause, wrong_passwords, line: LinePlace { number: line, file } } =
            client.failure;
        (client.failure != FailureNote::default()).then_some(Self {
            cause,
            wrong_passwords,
            line,
            file,
        })
    }
}

impl From<StoredFailure> for FailureNote {
    fn from(StoredFailure { cause, wrong_passwords, line: number, file }: StoredFailure) -> Self {
        Self { cause, wrong_passwords, line: LinePlace { number, file } }
    }
}

const WAS_REHASHED: u16 = 1;
const WAS_RESET: u16 = 2;

#[derive(Serialize, Deserialize)]
pub struct StoredRole {
    role: u32,
    name_hash: u32,
    since: u64,
    quiet_since: u64,
    password_since: u64,
    last_login: i64,
    last_failure: i64,
    password_changed: i64,
    recent_failures: u32,
    last_method: u8,
    has_lost_latest: u8,
    flags: u16,
    inherited_watch: u32,
    inherited_quiet: u32,
}

impl From<&RoleActivity> for StoredRole {
    fn from(activity: &RoleActivity) -> Self {
        Self {
            role: activity.role,
            name_hash: activity.name_hash,
            since: activity.since,
            quiet_since: activity.quiet_since,
            password_since: activity.password_since.cast_unsigned(),
            last_login: activity.last_login,
            last_failure: activity.last_failure,
            password_changed: activity.password_changed,
            recent_failures: activity.recent_failures,
            last_method: activity.last_method,
            has_lost_latest: activity.has_lost_latest,
            flags: u16::from(activity.was_rehashed) * WAS_REHASHED
                + u16::from(activity.was_reset) * WAS_RESET,
            inherited_watch: activity.inherited_watch,
            inherited_quiet: activity.inherited_quiet,
        }
    }
}

impl From<StoredRole> for RoleActivity {
    fn from(stored: StoredRole) -> Self {
        Self {
            role: stored.role,
            name_hash: stored.name_hash,
            since: stored.since,
            quiet_since: stored.quiet_since,
            password_since: stored.password_since.cast_signed(),
            last_login: stored.last_login,
            last_failure: stored.last_failure,
            password_changed: stored.password_changed,
            recent_failures: stored.recent_failures,
            last_method: stored.last_method,
            has_lost_latest: stored.has_lost_latest,
            was_rehashed: (stored.flags & WAS_REHASHED != 0).into(),
            was_reset: (stored.flags & WAS_RESET != 0).into(),
            inherited_watch: stored.inherited_watch,
            inherited_quiet: stored.inherited_quiet,
            ..Self::zeroed()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredTracking {
    server: u64,
    clock: u64,
    primary_since: u64,
    began_at: i64,
    last_loss: i64,
    promoted_at: i64,
    inherited_as_of: i64,
    inherited_watch: u32,
    phase: u32,
}

impl From<&Tracking> for StoredTracking {
    fn from(tracking: &Tracking) -> Self {
        Self {
            server: tracking.server.0,
            clock: tracking.clock,
            primary_since: tracking.primary_since,
            began_at: tracking.began_at,
            last_loss: tracking.last_loss,
            promoted_at: tracking.promoted_at,
            inherited_as_of: tracking.inherited_as_of,
            inherited_watch: tracking.inherited_watch,
            phase: tracking.phase,
        }
    }
}

impl From<StoredTracking> for Tracking {
    fn from(stored: StoredTracking) -> Self {
        Self {
            server: ServerId(stored.server),
            clock: stored.clock,
            primary_since: stored.primary_since,
            began_at: stored.began_at,
            last_loss: stored.last_loss,
            promoted_at: stored.promoted_at,
            inherited_as_of: stored.inherited_as_of,
            inherited_watch: stored.inherited_watch,
            phase: stored.phase,
        }
    }
}
