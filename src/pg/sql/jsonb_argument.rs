//! Lets serde read a `jsonb` argument where it is.
//!
//! Turning the value into text first could take a gigabyte, and could not be cancelled. Here a member
//! that is skipped costs nothing, so the depth of the input is never the depth of our stack.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, JsonbIteratorToken, JsonbValue, Oid, jbvType};
use scram_core::base::interrupts::check_for_interrupts;
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::pg::runtime::memory;
use crate::pg::sql::value::FromDatum;

/// serde's messages quote a string whole.
const MAX_STRING_BYTES: usize = 1024;

/// A `jsonb` value, or a part of one. Its strings must be ASCII, and its numbers whole.
#[derive(Clone, Copy)]
pub struct Jsonb<'a>(JsonbValue, PhantomData<&'a [u8]>);

// SAFETY: after `expand`, the datum is an aligned `Jsonb` of the server's.
unsafe impl<'a> FromDatum<'a> for Jsonb<'a> {
    const TYPE: Oid = pg_sys::JSONBOID;

    unsafe fn expand(datum: Datum) -> Datum {
        // SAFETY: passed on from the caller.
        unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).into() }
    }

    unsafe fn from_datum(datum: Datum) -> Self {
        let mut value = JsonbValue { type_: jbvType::jbvBinary, ..Default::default() };
        // SAFETY: passed on from the caller. Only the container's address is used.
        value.val.binary.data = unsafe { &raw mut (*datum.cast_mut_ptr::<pg_sys::Jsonb>()).root };
        Self(value, PhantomData)
    }
}

/// The elements of an array, or the keys and values of an object in turn.
struct Children<'a>(*mut pg_sys::JsonbIterator, PhantomData<&'a [u8]>);

impl<'a> Children<'a> {
    fn advance(&mut self) -> (JsonbIteratorToken::Type, Jsonb<'a>) {
        check_for_interrupts();
        let mut value = JsonbValue::default();
        // SAFETY: the iterator is the server's, which frees it and leaves null at the end.
        let token = unsafe { pg_sys::JsonbIteratorNext(&raw mut self.0, &raw mut value, true) };
        (token, Jsonb(value, PhantomData))
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Jsonb<'a>;

    fn next(&mut self) -> Option<Jsonb<'a>> {
        use JsonbIteratorToken::{WJB_ELEM, WJB_KEY, WJB_VALUE};
        let (token, child) = self.advance();
        matches!(token, WJB_ELEM | WJB_KEY | WJB_VALUE).then_some(child)
    }
}

impl<'a> Jsonb<'a> {
    /// The children of an array or an object, and whether it is an object.
    fn open(self) -> Option<(Children<'a>, bool)> {
        if self.0.type_ != jbvType::jbvBinary {
            return None;
        }
        // SAFETY: a value of this type points to a container, which lasts for `'a`.
        let iterator = unsafe { pg_sys::JsonbIteratorInit(self.0.val.binary.data) };
        let mut children = Children(iterator, PhantomData);
        let is_object = children.advance().0 == JsonbIteratorToken::WJB_BEGIN_OBJECT;
        Some((children, is_object))
    }

    /// # Safety
    /// It must be a string.
    unsafe fn string(self) -> Result<&'a str, Error> {
        // SAFETY: the bytes are within the argument.
        let bytes = unsafe {
            let string = self.0.val.string;
            std::slice::from_raw_parts(string.val.cast::<u8>(), string.len as usize)
        };
        let short = Some(bytes).filter(|bytes| bytes.len() <= MAX_STRING_BYTES && bytes.is_ascii());
        short
            .and_then(|bytes| str::from_utf8(bytes).ok())
            .ok_or_else(|| Error::custom("a string is too long, or is not ASCII"))
    }

    /// # Safety
    /// It must be a number.
    unsafe fn number(self) -> Result<u64, Error> {
        // SAFETY: the result is a new terminated string.
        let number = unsafe {
            let text = pg_sys::numeric_normalize(self.0.val.numeric);
            let digits = memory::c_bytes(text).and_then(|bytes| str::from_utf8(bytes).ok());
            let number = digits.and_then(|digits| digits.parse().ok());
            pg_sys::pfree(text.cast());
            number
        };
        number.ok_or_else(|| Error::custom("a number is negative, too large, or not whole"))
    }
}

impl<'de> IntoDeserializer<'de, Error> for Jsonb<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Jsonb<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.open() {
            Some((children, true)) => visit_object(children, visitor),
            Some((children, false)) => visitor.visit_seq(SeqDeserializer::new(children)),
            // SAFETY: each arm reads the member of the union that its type names.
            None => unsafe {
                match self.0.type_ {
                    jbvType::jbvString => visitor.visit_borrowed_str(self.string()?),
                    jbvType::jbvNumeric => visitor.visit_u64(self.number()?),
                    jbvType::jbvBool => visitor.visit_bool(self.0.val.boolean),
                    _ => visitor.visit_unit(),
                }
            },
        }
    }

    /// Otherwise serde would also take an array, and read the fields by position.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.open() {
            Some((children, true)) => visit_object(children, visitor),
            _ => Err(Error::custom("it is not a JSON object")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.type_ == jbvType::jbvNull {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier
    }
}

fn visit_object<'de, V: Visitor<'de>>(
    mut children: Children<'de>,
    visitor: V,
) -> Result<V::Value, Error> {
    let members = std::iter::from_fn(move || Some((children.next()?, children.next()?)));
    visitor.visit_map(MapDeserializer::new(members))
}
