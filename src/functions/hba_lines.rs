//! `scram.hba_lines`, which shows how much each line of pg_hba is used.
//!
//! It also works without the login record. Then it can only tell which lines nobody can reach.

use scram_core::Result;
use scram_core::clients::{Scope, line_use};
use scram_core::hba::Model;

use crate::catalog::databases::Databases;
use crate::catalog::{hba, roles};
use crate::gather::clients;
use crate::pg::sql::{Interval, SetOf, Timestamp, row};

row! {
    pub struct LineRow {
        object: String,
        rule: String,
        state: Option<&'static str>,
        clients: Option<i32>,
        logins: Option<u64>,
        last_login: Option<Timestamp>,
    }
}

pub fn hba_lines(since: Option<Interval>) -> Result<SetOf<'static, LineRow>> {
    let period = clients::period(since)?;
    let file = hba::read_for_rows()?;
    let records = clients::records()?.with_imports()?;
    let roles = roles::read(records.now())?;
    let databases = Databases::read()?.open();
    let clients = clients::within(period, &records, &roles);
    if records.is_tracking {
        clients::warn_of_gaps(&clients, Scope::Cluster);
    }
    let lines = line_use::summarise(&Model::new(&file, &roles, &databases), &clients);
    Ok(SetOf::new(lines.into_iter().map(|line| LineRow {
        state: line.state(),
        clients: line.usage.map(|usage| usage.clients as i32),
        logins: line.usage.map(|usage| usage.logins),
        last_login: line.usage.and_then(|usage| Timestamp::if_known(usage.last_login)),
        object: line.label,
        rule: line.rule,
    })))
}
