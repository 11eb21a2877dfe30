//! The settings of a standby's exchange, and what the standby can tell of its upstream server by itself.
//!
//! They matter only while the library is preloaded.

use scram_core::base::{Name, RemoteLogin};
use scram_core::record::{FixedName, Standby, Upstream};
use scram_core::sharing::own_address;

use crate::catalog::settings::definitions::{IGNORE_STANDBYS, SHARE_DATABASE, SHARE_INTERVAL};
use crate::pg::{guc, sessions};

pub fn interval_seconds() -> u32 {
    SHARE_INTERVAL.get() as u32
}

pub fn database() -> Name {
    Name::printable_if_ascii(SHARE_DATABASE.get().unwrap_or_default().as_bytes())
}

pub fn ignored_standbys() -> Vec<u8> {
    IGNORE_STANDBYS.get().unwrap_or_default().into_bytes()
}

pub fn primary_conninfo() -> Vec<u8> {
    guc::value("primary_conninfo").map_or(Vec::new(), |text| text.to_vec())
}

/// The name under which this standby streams. The walreceiver and libpq look in these places, in this order.
pub fn application_name() -> FixedName {
    let name = RemoteLogin::parse(&primary_conninfo()).application_name;
    let name = name.or_else(|| Some(std::env::var_os("PGAPPNAME")?.into_encoded_bytes()));
    let name = name.or_else(|| {
        guc::value("cluster_name").map(|name| name.to_vec()).filter(|name| !name.is_empty())
    });
    FixedName::new(name.as_deref().unwrap_or(b"walreceiver"))
}

/// It is `None` unless this server is streaming.
pub fn upstream_as_seen_here() -> Option<Upstream> {
    let walreceiver = sessions::walreceiver()?;
    let seen_as =
        Standby { address: own_address(walreceiver.pid), application_name: application_name() };
    Some(Upstream { id: None, port: walreceiver.port, seen_as })
}
