//! `scram.hba_lines`, which shows how much each line of pg_hba is used.
//!
//! It also works without the login record. Then it can only tell which lines nobody can reach.

use scram_core::Result;
use scram_core::clients::line_use::{self, LineSummary};
use scram_core::cluster::roles::Roles;
use scram_core::hba::model::Model;

use crate::catalog::databases::Databases;
use crate::catalog::{hba, roles};
use crate::functions::logins::{count, timestamp};
use crate::gather::clients::Cluster;
use crate::gather::coverage::Period;
use crate::pg::sql::set_of::{SetOf, row};
use crate::pg::sql::value::{Interval, Timestamp};
use crate::state::login_record;

row! {
    pub struct LineRow {
        object: String,
        rule: String,
        state: Option<&'static str>,
        clients: Option<i32>,
        logins: Option<i64>,
        last_login: Option<Timestamp>,
    }
}

pub fn hba_lines(since: Option<Interval>) -> Result<SetOf<'static, LineRow>> {
    let period = Period::new(since)?;
    let file = hba::read_for_rows()?;
    let roles = roles::read(period.now)?;
    let databases = Databases::read()?.open();
    let cluster = login_record::is_on().then(Cluster::read).transpose()?;
    cluster.iter().for_each(|cluster| cluster.warn_of_gaps(period));
    let model = Model::new(&file, &roles, &databases);
    let lines = summaries(&model, &roles, cluster.as_ref(), period.earliest);
    Ok(SetOf::new(lines.into_iter().map(|line| LineRow {
        state: line.state(),
        clients: line.usage.map(|usage| usage.clients as i32),
        logins: line.usage.map(|usage| count(usage.logins)),
        last_login: line.usage.and_then(|usage| timestamp(usage.last_login)),
        object: line.label,
        rule: line.rule,
    })))
}

pub fn summaries(
    model: &Model,
    roles: &Roles,
    cluster: Option<&Cluster>,
    earliest: i64,
) -> Vec<LineSummary> {
    let count =
        |cluster: &Cluster| line_use::count(model, roles, cluster.clients().flatten(), earliest);
    line_use::summarise(model, cluster.map(count))
}
