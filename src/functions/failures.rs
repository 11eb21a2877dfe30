//! `scram.failures`, which says why the clients of every server have failed to log in.
//!
//! It reads the records and pg_hba, and writes nothing.

use ipnet::IpNet;
use scram_core::Result;
use scram_core::clients::{Explainer, failed_clients};

use crate::catalog::{hba, roles};
use crate::gather::clients;
use crate::pg::encoding::shown;
use crate::pg::sql::{SetOf, Timestamp, row};

row! {
    pub struct FailureRow {
        server: String,
        role_name: Option<String>,
        database: Option<String>,
        address: Option<IpNet>,
        transport: &'static str,
        failures: u64,
        last_failure: Timestamp,
        reason: &'static str,
        detail: String,
    }
}

pub fn failures() -> Result<SetOf<'static, FailureRow>> {
    let records = clients::records_without_sessions()?;
    let (roles, (file, _)) = (roles::read(records.now())?, hba::read()?);
    Ok(SetOf::pushed(move |push| {
        let (servers, explainer) = (records.labels(), Explainer::new(&records, &roles, &file));
        failed_clients(&records, &roles).iter().try_for_each(|client| {
            push(FailureRow {
                server: servers[client.record].clone(),
                role_name: client.role.map(|id| roles[id].name.to_string()),
                database: client.database().map(shown),
                address: client.address(),
                transport: client.transport().name(),
                failures: client.failures,
                last_failure: Timestamp(client.last_failure),
                reason: client.cause.name(),
                detail: explainer.detail(client),
            })
        })
    }))
}
