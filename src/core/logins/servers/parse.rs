//! Reads an export, which is untrusted input.
//!
//! The JSON is read first for its version, then for its size, and last for its content. So a newer format
//! is not called malformed, and too large an export is refused before memory is taken for it. Every
//! value is checked, and names stay bytes that are only ever shown as text.

use std::fmt;
use std::marker::PhantomData;
use std::net::IpAddr;

use bytemuck::Zeroable;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::ReserveOrFail;
use crate::base::name::MAX_NAME_BYTES;
use crate::base::text::truncate_for_display;
use crate::base::time::{from_rfc3339, to_rfc3339};
use crate::hba::listeners::Transport;
use crate::logins::credential::Credential;
use crate::logins::entries::{ClientEntry, NO_METHOD, method_named};
use crate::logins::key::{ClientKey, FixedName};
use crate::logins::learning::answer::{Answer, SignedAnswer};
use crate::logins::learning::identity::ClientId;
use crate::logins::servers::export::{Export, FLAGS, FORMAT, VERSION};
use crate::logins::servers::imports::is_from_the_future;
use crate::logins::servers::record::{RoleUse, Server, ServerRecord, Size};
use crate::logins::tags::{KeyId, TagKey};
use crate::logins::tracking::ServerId;
use crate::{Error, Result, SqlState};

/// Version 1 has digests in place of tags; see `tags.rs`. They become tags under `key_for_digests`, and are
/// removed if there is none. Anybody can make the digest of a guess, so a caller who may not read the
/// secrets must get no key. It would learn from the tag whether its guess was right.
pub fn parse<'de>(
    json: impl Deserializer<'de> + Copy,
    now: i64,
    key_for_digests: Option<&TagKey>,
) -> Result<Export> {
    let version = VersionJson::deserialize(json).map_err(malformed)?;
    if version.format != FORMAT || version.version == 0 {
        return Err(malformed("its format or its version is not ours"));
    }
    if version.version > VERSION {
        return Err(Error::invalid(
            format!("the export has format version {}, which is newer than ours", version.version),
            "Update pg_scram on this server.",
        ));
    }
    let servers = CountJson::deserialize(json).map_err(malformed)?.servers.0;
    check_size(Size { servers, ..Size::default() })?;
    let sizes = OutlineJson::deserialize(json).map_err(malformed)?.servers.0;
    check_size(sizes.into_iter().fold(Size::default(), Size::plus))?;

    let export = ExportJson::deserialize(json).map_err(malformed)?;
    let mut servers = export.servers.0;
    if version.version == 1 {
        servers.iter_mut().for_each(|record| record.sign_digests(key_for_digests));
    }
    if let Some(record) = servers.iter().find(|record| is_from_the_future(&record.server, now)) {
        return Err(Error::invalid(
            format!(
                "the export is dated {}, which is in the future",
                to_rfc3339(record.server.as_of)
            ),
            "Correct the clock of this server or of that one, and export again.",
        ));
    }
    Ok(Export { made_by: ServerId(id(export.made_by).map_err(malformed)?), servers })
}

/// serde's messages quote the input, so they are shortened and escaped.
fn malformed(cause: impl fmt::Display) -> Error {
    let printable = cause.to_string().replace(|c: char| !c.is_ascii(), "?");
    Error::invalid(
        format!("the export is malformed: {}", truncate_for_display(&printable, 200)),
        "Pass the result of scram.export_logins(), whole and unchanged.",
    )
}

fn check_size(size: Size) -> Result<()> {
    let Some(excess) = size.excess(Size::LIMIT) else { return Ok(()) };
    Err(Error::new(
        SqlState::ProgramLimitExceeded,
        format!("the export has {excess}"),
        "Import its servers in several calls. The newest are kept.",
    ))
}

/// A value that is made from a checked element of a JSON array.
trait Element<'de>: Sized {
    /// What a message calls it.
    const NAME: &'static str;
    type Json: Deserialize<'de>;

    fn check(json: Self::Json) -> Checked<Self>;
}

/// The error is a clause.
type Checked<T> = std::result::Result<T, &'static str>;

/// Like a `Vec`, but it fails cleanly if memory runs out, and says which element is wrong.
struct List<T>(Vec<T>);

impl<'de, T: Element<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> std::result::Result<Self, D::Error> {
        json.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Element<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> std::result::Result<List<T>, A::Error> {
        let mut list = Vec::new();
        loop {
            check_for_interrupts();
            let number = list.len() + 1;
            let located = |cause: &dyn fmt::Display| {
                de::Error::custom(format_args!("{} {number}: {cause}", T::NAME))
            };
            let Some(json) = array.next_element().map_err(|error| located(&error))? else {
                return Ok(List(list));
            };
            list.push_or_fail(T::check(json).map_err(|cause| located(&cause))?);
        }
    }
}

/// The length of an array, whose elements are not looked at.
struct Length(usize);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(json: D) -> std::result::Result<Self, D::Error> {
        json.deserialize_seq(Length(0))
    }
}

impl<'de> Visitor<'de> for Length {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> std::result::Result<Self, A::Error> {
        // No limit is higher than that of the roles, so counting further would only waste time.
        while self.0 <= Size::LIMIT.roles && array.next_element::<IgnoredAny>()?.is_some() {
            check_for_interrupts();
            self.0 += 1;
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct VersionJson<'a> {
    format: &'a str,
    version: u64,
}

#[derive(Deserialize)]
struct CountJson {
    servers: Length,
}

#[derive(Deserialize)]
struct OutlineJson {
    servers: List<Size>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct SizeJson {
    roles: Length,
    clients: Length,
    answers: Length,
}

impl Element<'_> for Size {
    const NAME: &'static str = "server";
    type Json = SizeJson;

    fn check(SizeJson { roles, clients, answers }: SizeJson) -> Checked<Self> {
        Ok(Self { servers: 1, roles: roles.0, clients: clients.0, answers: answers.0 })
    }
}

#[derive(Deserialize)]
struct ExportJson<'a> {
    made_by: &'a str,
    servers: List<ServerRecord>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ServerJson<'a> {
    id: &'a str,
    name: &'a str,
    as_of: &'a str,
    is_primary: bool,
    is_from_backup: bool,
    watched_seconds: u32,
    last_loss: Option<&'a str>,
    key_id: Option<&'a str>,
    roles: List<RoleUse>,
    clients: List<ClientEntry>,
    answers: List<SignedAnswer>,
}

impl<'de> Element<'de> for ServerRecord {
    const NAME: &'static str = "server";
    type Json = ServerJson<'de>;

    fn check(json: ServerJson) -> Checked<Self> {
        let as_of = time(Some(json.as_of))?;
        let server = Server {
            id: ServerId(id(json.id)?),
            name: name(json.name)?,
            as_of,
            is_primary: json.is_primary,
            is_from_backup: json.is_from_backup,
            watched_seconds: json.watched_seconds,
            last_loss: time(json.last_loss)?.min(as_of),
            key: json.key_id.map(id).transpose()?.map(KeyId),
        };
        let mut record =
            Self { server, roles: json.roles.0, clients: json.clients.0, answers: json.answers.0 };
        for (sequence, client) in (1..).zip(&mut record.clients) {
            client.sequence = sequence;
            // That server's clock may have been set back since.
            for time in [&mut client.first_login, &mut client.last_login, &mut client.last_failure]
            {
                *time = as_of.min(*time);
            }
        }
        record.count_sessions_as_logins();
        Ok(record)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct RoleJson<'a> {
    oid: u32,
    name: &'a str,
    watched_seconds: u32,
    quiet_seconds: u32,
    was_used: bool,
}

impl<'de> Element<'de> for RoleUse {
    const NAME: &'static str = "role";
    type Json = RoleJson<'de>;

    fn check(json: RoleJson) -> Checked<Self> {
        Ok(Self {
            role: json.oid,
            name: name(json.name)?,
            watched_seconds: json.watched_seconds,
            quiet_seconds: json.quiet_seconds,
            was_used: json.was_used,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ClientJson<'a> {
    role_oid: u32,
    database: Option<&'a str>,
    address: Option<&'a str>,
    transport: &'a str,
    method: &'a str,
    role_name: &'a str,
    application_name: &'a str,
    logins: u64,
    failures: u64,
    hangups: u64,
    first_login: Option<&'a str>,
    last_login: Option<&'a str>,
    last_failure: Option<&'a str>,
    flags: List<Flag>,
    secret_tag: u32,
    options_tag: u32,
}

impl<'de> Element<'de> for ClientEntry {
    const NAME: &'static str = "client";
    type Json = ClientJson<'de>;

    fn check(json: ClientJson) -> Checked<Self> {
        let id = client_id(json.role_oid, json.database, json.address, json.transport)?;
        let method = method_named(json.method)
            .filter(|&method| (method == NO_METHOD) == (id.transport() == Transport::Worker))
            .ok_or("its method is not known, or does not suit its transport")?;
        Ok(Self {
            key: id.key,
            transport: id.transport() as u8,
            method,
            credential: Credential {
                secret_tag: json.secret_tag,
                options_tag: json.options_tag,
                flags: json.flags.0.iter().fold(0, |all, flag| all | flag.0),
            },
            logins: count(json.logins)?,
            failures: count(json.failures)?,
            hangups: count(json.hangups)?,
            first_login: time(json.first_login)?,
            last_login: time(json.last_login)?,
            last_failure: time(json.last_failure)?,
            role_name: name(json.role_name)?,
            application_name: name(json.application_name)?,
            ..Self::zeroed()
        })
    }
}

struct Flag(u32);

impl<'de> Element<'de> for Flag {
    const NAME: &'static str = "flag";
    type Json = &'de str;

    fn check(json: &str) -> Checked<Self> {
        let known = FLAGS.iter().find(|(name, _)| *name == json);
        known.map(|&(_, flag)| Self(flag)).ok_or("it is not known")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct AnswerJson<'a> {
    role_oid: u32,
    database: Option<&'a str>,
    address: Option<&'a str>,
    transport: &'a str,
    answer: &'a str,
    tag: &'a str,
}

impl<'de> Element<'de> for SignedAnswer {
    const NAME: &'static str = "answer";
    type Json = AnswerJson<'de>;

    fn check(json: AnswerJson) -> Checked<Self> {
        Ok(Self {
            client: client_id(json.role_oid, json.database, json.address, json.transport)?,
            answer: Answer::named(json.answer).ok_or("it is not right, wrong or left")?,
            tag: hex::FromHex::from_hex(json.tag).map_err(|_| "its tag is not 32 hex digits")?,
        })
    }
}

fn client_id(
    role: u32,
    database: Option<&str>,
    address: Option<&str>,
    transport: &str,
) -> Checked<ClientId> {
    let transport = Transport::named(transport.as_bytes())
        .filter(|transport| transport.has_address() == address.is_some())
        .ok_or("its transport is not known, or does not suit its address")?;
    let key = ClientKey::new(role, Some(name(database.unwrap_or_default())?.as_bytes()), None);
    let Some(address) = address else { return Ok(ClientId::new(key, transport)) };
    let network = address.parse::<IpAddr>().map(IpNet::from).or_else(|_| address.parse());
    Ok(ClientId::new(key.at(network.map_err(|_| "its address is not valid")?), transport))
}

fn id(text: &str) -> Checked<u64> {
    let bytes = hex::FromHex::from_hex(text).map_err(|_| "an id is not 16 hex digits")?;
    Ok(u64::from_be_bytes(bytes))
}

fn name(text: &str) -> Checked<FixedName> {
    let bytes: Vec<u8> = percent_decode_str(text).take(MAX_NAME_BYTES + 1).collect();
    if bytes.len() > MAX_NAME_BYTES || bytes.contains(&0) {
        return Err("a name has more than 63 bytes, or a zero byte");
    }
    Ok(FixedName::new(&bytes))
}

fn time(text: Option<&str>) -> Checked<i64> {
    text.map_or(Some(0), from_rfc3339).ok_or("a time is not in the form 2026-01-31T12:00:00Z")
}

fn count(count: u64) -> Checked<u64> {
    i64::try_from(count).map(|_| count).map_err(|_| "a count is too large")
}
