//! The export: the records of some servers, as JSON. `export_json.rs` has its members.
//!
//! An export that is read is untrusted input. Its size is checked before memory is taken for it, and then
//! every value is.

use std::fmt;

use serde::Deserialize;

use crate::base::text::{to_json, truncate_for_display};
use crate::base::time::to_rfc3339;
use crate::record::servers::export_json::{ExportJson, ServerJson};
use crate::record::servers::imports::is_from_the_future;
use crate::record::servers::json_values::parse_id;
use crate::record::servers::server_record::{Server, ServerRecord, Size};
use crate::record::tags::TagKey;
use crate::record::tracking::ServerId;
use crate::{Error, Result, SqlState};

const FORMAT: &str = "pg_scram logins";
const VERSION: u64 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    pub made_by: ServerId,
    pub servers: Vec<ServerRecord>,
}

impl Export {
    /// Takes `own`, and as many of the `imported` as another server will accept, from the first on.
    /// It also returns the servers that are left out.
    pub fn new(own: ServerRecord, imported: Vec<ServerRecord>) -> Result<(Self, Vec<Server>)> {
        if let Some(excess) = own.size().excess(Size::LIMIT) {
            return Err(Error::new(
                SqlState::ProgramLimitExceeded,
                format!("the login record has {excess}, which is too many for an export"),
                "Put changing addresses into pg_scram.client_networks, or lower pg_scram.max_logins.",
            ));
        }
        let Server { id: made_by, as_of: now, .. } = own.server;
        let (mut servers, mut left_out): (Vec<_>, Vec<_>) = ([own].into_iter().chain(imported))
            .partition(|record| !is_from_the_future(&record.server, now));
        let fitting = Size::LIMIT.holds(servers.iter().map(ServerRecord::size));
        left_out.extend(servers.drain(fitting..));
        Ok((Self { made_by, servers }, left_out.iter().map(|record| record.server).collect()))
    }

    pub fn into_json(self) -> String {
        to_json(&ExportJson {
            format: FORMAT.into(),
            version: VERSION,
            made_by: self.made_by.to_string(),
            servers: self.servers.into_iter().map(ServerJson::from).collect(),
        })
    }

    /// `json` must have passed a [`LimitCheck`], or be no longer than an export can be.
    ///
    /// Version 1 has digests in place of tags; see `tags.rs`. They become tags under `key_for_digests`, and
    /// are removed if there is none. Anybody can make the digest of a guess, so a caller who may not read
    /// the secrets must get no key. It would learn from the tag whether its guess was right.
    pub fn parse(json: &[u8], now: i64, key_for_digests: Option<&TagKey>) -> Result<Self> {
        let json = (str::from_utf8(json).ok().filter(|json| json.is_ascii()))
            .ok_or_else(|| malformed("a string is not ASCII"))?;
        let export: ExportJson =
            serde_json::from_str(json).map_err(|error| explain(json, error))?;
        check_version(&export.format, export.version)?;
        let servers = (1..).zip(export.servers).map(|(number, json)| {
            ServerRecord::try_from(json)
                .map_err(|cause| malformed(format!("server {number}: {cause}")))
        });
        let mut servers: Vec<ServerRecord> = servers.collect::<Result<_>>()?;
        check_size(servers.iter().map(ServerRecord::size).fold(Size::default(), Size::plus))?;
        if export.version == 1 {
            servers.iter_mut().for_each(|record| record.sign_digests(key_for_digests));
        }
        if let Some(record) = servers.iter().find(|record| is_from_the_future(&record.server, now))
        {
            let date = to_rfc3339(record.server.as_of);
            return Err(Error::invalid(
                format!("the export is dated {date}, which is in the future"),
                "Correct the clock of this server or of that one, and export again.",
            ));
        }
        Ok(Self { made_by: ServerId(parse_id(&export.made_by).map_err(malformed)?), servers })
    }
}

/// A newer format is not called malformed.
fn explain(json: &str, error: serde_json::Error) -> Error {
    #[derive(Deserialize)]
    struct Label {
        format: String,
        version: u64,
    }
    let label = serde_json::from_str::<Label>(json).ok();
    let wrong_version = label.and_then(|label| check_version(&label.format, label.version).err());
    // The position is one in the server's own text of the value, which the caller has never seen.
    let position = format!(" at line {} column {}", error.line(), error.column());
    wrong_version.unwrap_or_else(|| malformed(error.to_string().trim_end_matches(&position)))
}

fn check_version(format: &str, version: u64) -> Result<()> {
    if format != FORMAT || version == 0 {
        return Err(malformed("its format or its version is not ours"));
    }
    if version > VERSION {
        return Err(Error::invalid(
            format!("the export has format version {version}, which is newer than ours"),
            "Update pg_scram on this server.",
        ));
    }
    Ok(())
}

/// serde's messages quote the input, so they are shortened and escaped.
fn malformed(cause: impl fmt::Display) -> Error {
    // An escape in the JSON can stand for any character.
    let printable = cause.to_string().replace(|c: char| !c.is_ascii(), "?");
    Error::invalid(
        format!("the export is malformed: {}", truncate_for_display(&printable, 200)),
        "Pass the result of scram.export_logins(), whole and unchanged.",
    )
}

/// The parts of a JSON value that can be large. A member's key is a string that comes before its value.
pub enum JsonPart<'a> {
    String(&'a [u8]),
    Number { digits: usize },
    Array { length: usize },
}

/// Refuses an export at the first part that takes it past a limit.
#[derive(Default)]
pub struct LimitCheck<'a> {
    last_string: &'a [u8],
    size: Size,
}

impl<'a> LimitCheck<'a> {
    pub fn admit(&mut self, part: JsonPart<'a>) -> Result<()> {
        const MOST_BYTES: usize = 1024;
        const MOST_DIGITS: usize = 20;
        match part {
            JsonPart::String(text) if text.len() > MOST_BYTES => {
                Err(malformed("a string is too long"))
            }
            JsonPart::String(text) => {
                self.last_string = text;
                Ok(())
            }
            JsonPart::Number { digits } if digits > MOST_DIGITS => {
                Err(malformed("a number has too many digits"))
            }
            JsonPart::Number { .. } => Ok(()),
            JsonPart::Array { length } => self.count(length),
        }
    }

    fn count(&mut self, length: usize) -> Result<()> {
        match std::mem::take(&mut self.last_string) {
            b"servers" => self.size.servers += length,
            b"roles" | b"sessions" | b"standbys" => self.size.roles += length,
            b"clients" => self.size.clients += length,
            b"answers" => self.size.answers += length,
            _ => return Ok(()),
        }
        check_size(self.size)
    }
}

fn check_size(size: Size) -> Result<()> {
    let Some(excess) = size.excess(Size::LIMIT) else { return Ok(()) };
    Err(Error::new(
        SqlState::ProgramLimitExceeded,
        format!("the export has {excess}"),
        "Import its servers in several calls. The newest are kept.",
    ))
}
