//! The forms that lists, names, times and addresses have in the export.
//!
//! The JSON is all ASCII, so it means the same in a database of any encoding. Names are bytes, and are
//! percent-encoded where that is needed.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::time::{from_rfc3339, to_rfc3339};
use crate::base::{MAX_NAME_BYTES, ReserveOrFail, check_for_interrupts};
use crate::hba::Transport;
use crate::record::client_id::ClientId;
use crate::record::key::{ClientKey, FixedName};

/// It borrows from the JSON unless it has an escape. A plain `Cow` would not do so inside an `Option`.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

pub(super) fn text<'a>(value: impl Into<Cow<'a, str>>) -> Text<'a> {
    Text(value.into())
}

/// The error is a clause.
pub(super) type Checked<T> = Result<T, &'static str>;

/// A value that stands in an array of the export.
pub(super) trait Element: Sized {
    /// What a message calls it.
    const NAME: &'static str;
    type Json<'a>: Serialize + Deserialize<'a>;

    fn to_json(&self) -> Self::Json<'_>;
    fn from_json(json: Self::Json<'_>) -> Checked<Self>;
}

/// Converts one element at a time. Reading it can be cancelled, fails cleanly if memory runs out, and says
/// which element is wrong.
pub(super) struct List<T>(pub(super) Vec<T>);

impl<T: Element> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(T::to_json))
    }
}

impl<'de, T: Element> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Element> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<Self, A::Error> {
        loop {
            check_for_interrupts();
            let number = self.0.len() + 1;
            let located = |cause: &dyn fmt::Display| {
                de::Error::custom(format_args!("{} {number}: {cause}", T::NAME))
            };
            match array.next_element().map_err(|error| located(&error))? {
                Some(json) => self.0.push_or_fail(T::from_json(json).map_err(|e| located(&e))?),
                None => return Ok(self),
            }
        }
    }
}

pub(super) fn name_text(bytes: &[u8]) -> Text<'_> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    text(percent_encode(bytes, ESCAPED))
}

pub(super) fn parse_name(name: &str) -> Checked<FixedName> {
    let bytes: Cow<[u8]> = percent_decode_str(name).into();
    if bytes.len() > MAX_NAME_BYTES || bytes.contains(&0) {
        return Err("a name has more than 63 bytes, or a zero byte");
    }
    Ok(FixedName::new(&bytes))
}

pub(super) fn time_text(time: i64) -> Option<Text<'static>> {
    (time != 0).then(|| text(to_rfc3339(time)))
}

pub(super) fn parse_time(time: Option<Text>) -> Checked<i64> {
    let time = time.map_or(Some(0), |Text(time)| from_rfc3339(&time));
    time.ok_or("a time is not in the form 2026-01-31T12:00:00Z")
}

pub(super) fn parse_id(id: &str) -> Checked<u64> {
    let bytes = hex::FromHex::from_hex(id).map_err(|_| "an id is not 16 hex digits")?;
    Ok(u64::from_be_bytes(bytes))
}

pub(super) fn parse_client(
    role: u32,
    database: Option<Text>,
    address: Option<Text>,
    transport: &str,
) -> Checked<ClientId> {
    let transport = Transport::named(transport.as_bytes())
        .filter(|transport| transport.has_address() == address.is_some())
        .ok_or("its transport is not known, or does not suit its address")?;
    let database = parse_name(database.as_ref().map_or("", |name| &name.0))?;
    let key = ClientKey::new(role, Some(database.as_bytes()), None);
    let Some(Text(address)) = address else { return Ok(ClientId::new(key, transport)) };
    let network = address.parse::<IpAddr>().map(IpNet::from).or_else(|_| address.parse());
    Ok(ClientId::new(key.at(network.map_err(|_| "its address is not valid")?), transport))
}
