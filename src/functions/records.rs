//! Gathers the login records that the SQL functions work on: this server's, and the imported ones.
//!
//! In all of them, the addresses of each of `pg_scram.client_networks` are one client.

use scram_core::Result;
use scram_core::logins::contents::Contents;
use scram_core::logins::servers::file::Depth;
use scram_core::logins::servers::record::ServerRecord;
use scram_core::logins::sessions::{self, OpenSession};

use crate::catalog::settings::values::client_networks;
use crate::login_record::{imports, shared};
use crate::pg::server;

/// This server's record, with these sessions as clients. A login is recorded just after its session
/// appears, so the caller reads the sessions first.
pub fn contents_with(open: &[OpenSession]) -> Result<Contents> {
    imports::follow_promotion();
    let mut contents = shared::contents()?;
    sessions::add(&mut contents.clients, open, &client_networks());
    Ok(contents)
}

/// This server's record as other servers would know it.
pub fn as_of_now(contents: Contents) -> ServerRecord {
    ServerRecord::new(contents, server::name(), server::now())
}

/// Newest first.
pub fn imported() -> Result<Vec<ServerRecord>> {
    let networks = client_networks();
    let imports = imports::read(Depth::Whole)?.0.into_iter();
    let mut records: Vec<ServerRecord> = imports.map(|import| import.record).collect();
    records.iter_mut().for_each(|record| networks.group(&mut record.clients));
    Ok(records)
}
