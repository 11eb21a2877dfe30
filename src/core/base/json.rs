//! A JSON value, for the audit's report and for the export of logins.
//!
//! An array holds an iterator and not its elements, so a large report is written out one finding at
//! a time.

use std::borrow::Cow;

pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(i64),
    Text(Cow<'a, str>),
    /// The number of elements, and the elements.
    Array(usize, Box<dyn Iterator<Item = Self> + 'a>),
    Object(Vec<(&'static str, Self)>),
}

impl<'a> Json<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn text_or_null(text: Option<impl Into<Cow<'a, str>>>) -> Self {
        text.map_or(Self::Null, Self::text)
    }

    pub fn count(count: usize) -> Self {
        Self::Number(count as i64)
    }

    pub fn array(elements: impl ExactSizeIterator<Item = Self> + 'a) -> Self {
        Self::Array(elements.len(), Box::new(elements))
    }
}
