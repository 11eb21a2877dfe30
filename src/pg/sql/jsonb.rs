//! Returns JSON text as `jsonb`.
//!
//! serde_json reads the text into the server's `JsonbValue`, which the server then converts. Its own parser
//! would do as well, but cannot be cancelled, and takes twice the time and the memory.

use std::fmt;

use pgrx::pg_sys::{self, Datum, JsonbPair, JsonbValue, Oid, jbvType};
use scram_core::Result;
use scram_core::base::{DatabaseText, ReserveOrFail, check_for_interrupts};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::pg::runtime::memory;
use crate::pg::sql::output::IntoDatum;

/// Its numbers must be whole and not negative, and no object may repeat a key.
pub struct JsonText(pub String);

// SAFETY: `JsonbValueToJsonb` makes a value of this type, or raises an error.
unsafe impl IntoDatum for JsonText {
    const TYPE: Oid = pg_sys::JSONBOID;

    fn into_datum(self) -> Result<Option<Datum>> {
        let Value(mut value) = serde_json::from_str(&self.0).expect("we have written it ourselves");
        // SAFETY: the value points into the text and into the current context, which are both still there.
        Ok(Some(unsafe { pg_sys::JsonbValueToJsonb(&raw mut value) }.into()))
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Value(JsonbValue);

impl Value {
    fn new(kind: jbvType::Type, fill: impl FnOnce(&mut JsonbValue)) -> Self {
        let mut value = JsonbValue { type_: kind, ..Default::default() };
        fill(&mut value);
        Self(value)
    }

    fn string(start: *const u8, length: usize) -> Self {
        Self::new(jbvType::jbvString, |value| {
            value.val.string.val = start.cast_mut().cast();
            value.val.string.len = length as i32;
        })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(json: D) -> std::result::Result<Self, D::Error> {
        json.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

type Visited<E> = std::result::Result<Value, E>;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Visited<E> {
        Ok(Value::new(jbvType::jbvNull, |_| ()))
    }

    fn visit_bool<E>(self, boolean: bool) -> Visited<E> {
        Ok(Value::new(jbvType::jbvBool, |value| value.val.boolean = boolean))
    }

    fn visit_u64<E>(self, number: u64) -> Visited<E> {
        // SAFETY: it takes any number.
        let numeric = unsafe { pg_sys::int64_to_numeric(number as i64) };
        Ok(Value::new(jbvType::jbvNumeric, |value| value.val.numeric = numeric))
    }

    fn visit_borrowed_str<E: serde::de::Error>(self, text: &'de str) -> Visited<E> {
        if text.is_ascii() {
            Ok(Value::string(text.as_ptr(), text.len()))
        } else {
            self.visit_str(text)
        }
    }

    fn visit_str<E>(self, text: &str) -> Visited<E> {
        let bytes = DatabaseText::of_message(text);
        Ok(Value::string(memory::copy_of(&bytes), bytes.len()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Visited<A::Error> {
        let mut elements: Vec<Value> = Vec::new();
        while let Some(element) = array.next_element::<Value>()? {
            check_for_interrupts();
            elements.push_or_fail(element);
        }
        Ok(Value::new(jbvType::jbvArray, |value| {
            value.val.array.nElems = elements.len() as i32;
            value.val.array.elems = memory::copy_of(&elements).cast();
        }))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Visited<A::Error> {
        let mut members: Vec<(&str, Value)> = Vec::with_capacity(16);
        while let Some(member) = object.next_entry()? {
            members.push(member);
        }
        // This is the order in which jsonb keeps its keys.
        members.sort_unstable_by_key(|&(key, _)| (key.len(), key));
        let pair = |&(key, Value(value)): &(&str, Value)| JsonbPair {
            key: Value::string(key.as_ptr(), key.len()).0,
            value,
            order: 0,
        };
        let pairs: Vec<JsonbPair> = members.iter().map(pair).collect();
        Ok(Value::new(jbvType::jbvObject, |value| {
            value.val.object.nPairs = pairs.len() as i32;
            value.val.object.pairs = memory::copy_of(&pairs);
        }))
    }
}
