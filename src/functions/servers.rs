//! `scram.export_logins`, `scram.import_logins` and `scram.servers`.
//!
//! They carry login records between the servers of a cluster, and show all that are here. They write
//! no catalog, and so also work on a standby.

use scram_core::Result;
use scram_core::record::{Export, LimitCheck, Server, server_labels};

use crate::catalog::roles;
use crate::gather::{arguments, clients, export};
use crate::pg::encoding::shown;
use crate::pg::role::rights;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sql::{Interval, JsonText, Jsonb, SetOf, Timestamp, row};
use crate::state::{imports, keys, login_record};

row! {
    pub struct ImportRow {
        server: String,
        clients: i32,
        skipped: i32,
    }

    pub struct ServerRow {
        server: String,
        is_local: bool,
        is_primary: bool,
        as_of: Timestamp,
        watched: Interval,
        clients: i32,
    }
}

pub fn export_logins() -> Result<JsonText> {
    let (export, lacks) = export::gather(|_| true)?;
    lacks.iter().for_each(|lack| message::warning(&lack.message, &lack.hint));
    Ok(JsonText(export.into_json()))
}

pub fn import_logins(logins: Option<Jsonb>) -> Result<SetOf<'static, ImportRow>> {
    login_record::require()?;
    let key_for_digests = rights::caller_may_read_secrets().then(keys::own);
    let mut limits = LimitCheck::default();
    let json = arguments::required(logins, "logins")?.to_text(|part| limits.admit(part))?;
    let Export { made_by, mut servers } = Export::parse(json, server::now(), key_for_digests)?;
    imports::follow_promotion();
    let own = login_record::tracking().server;
    let roles = roles::by_oid()?;
    let mut rows = Vec::new();
    for (label, record) in server_labels(&servers, shown).into_iter().zip(&mut servers) {
        let total = record.clients.len() as i32;
        let is_own = record.server.id == own;
        record.retain_roles(|known| {
            !is_own && roles.get(&known.role).is_some_and(|role| role.name == known.name)
        });
        let clients = record.clients.len() as i32;
        rows.push(ImportRow { server: label, clients, skipped: total - clients });
    }
    let described: Vec<Server> = servers.iter().map(|record| record.server).collect();
    let line = format!(
        "logins imported by \"{}\": servers {}, clients {}, skipped {}",
        server::current_user(),
        rows.len(),
        rows.iter().map(|row| row.clients).sum::<i32>(),
        rows.iter().map(|row| row.skipped).sum::<i32>()
    );
    let (update, evicted) = imports::merge(servers)?;
    message::log_and_do(&line, || update.commit())?;

    described.iter().filter(|server| server.id != own).for_each(notice_other_key);
    if made_by == own {
        message::notice(
            "the export was made under this server's own id, so the record of its maker is skipped",
            Some(
                "If another server made it, one is a copy of the other. Call scram.reset_logins() on the copy.",
            ),
        );
    }
    for server in evicted {
        message::notice(
            &format!(
                "the record of server {} is not kept, because it is the oldest",
                server.label(shown)
            ),
            Some(
                "The imports have no room for it. The view scram.servers lists those that are kept.",
            ),
        );
    }
    Ok(SetOf::new(rows))
}

fn notice_other_key(server: &Server) {
    let usable = [Some(keys::own().id()), keys::cluster().ok().map(|key| key.id())];
    let hint = match server.key {
        None => {
            "It comes from pg_scram 0.3.0, whose tags count only if the caller may read pg_authid. Update \
             pg_scram there, or import its export as a superuser."
        }
        key if usable.contains(&key) => return,
        Some(_) => {
            "It was made with another key. The servers of one cluster must all have the primary's file \
             pg_stat/pg_scram.key."
        }
    };
    let name = server.label(shown);
    message::notice(
        &format!("the record of server {name} cannot show which secrets its clients have"),
        Some(hint),
    );
}

pub fn servers() -> Result<SetOf<'static, ServerRow>> {
    let (records, roles) = (clients::records_without_sessions()?, roles::by_oid()?);
    let summaries = records.summaries(|role| roles.contains_key(&role));
    let rows = summaries.into_iter().enumerate().map(|(index, summary)| ServerRow {
        server: summary.label,
        is_local: index == 0,
        is_primary: summary.server.is_primary,
        as_of: Timestamp(summary.server.as_of),
        watched: Interval { seconds: summary.server.watched_seconds.into() },
        clients: summary.clients as i32,
    });
    Ok(SetOf::new(rows))
}
