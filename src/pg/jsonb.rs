//! Builds a large `jsonb` from small pieces.
//!
//! Parsing one whole text takes several times the result's size and cannot be cancelled. So the
//! server parses each piece, and we join them in the on-disk format of `utils/jsonb.h`.

use pgrx::pg_sys::{
    self, JB_FARRAY, JB_FOBJECT, JENTRY_HAS_OFF, JENTRY_ISCONTAINER, JENTRY_OFFLENMASK,
};
use scram_core::{Class, Error, Result, text};

use super::Reply;
use super::memory::{self, Scratch};
use super::value::Value;

/// A value's type bits, and its bytes in pieces that are copied only once, into the result.
pub struct Jsonb(u32, Vec<Vec<u8>>);

impl Jsonb {
    pub fn parse(json: &str) -> Self {
        let json = memory::c_string(&text::to_bytes(json));
        // SAFETY: the text is terminated, and the result is a `jsonb` in the current context.
        let container = unsafe {
            let datum = pgrx::direct_function_call_as_datum(pg_sys::jsonb_in, &[Some(json.into())]);
            datum
                .and_then(|datum| Value::new(datum, false))
                .expect("jsonb_in is never NULL")
                .bytes()
        };
        let word = |index: usize| u32::from_ne_bytes(container.as_chunks().0[index]);
        // A scalar comes wrapped in an array of one.
        match word(0) & pg_sys::JB_FSCALAR {
            0 => Self(JENTRY_ISCONTAINER, vec![container.to_vec()]),
            _ => Self(word(1) & pg_sys::JENTRY_TYPEMASK, vec![container[8..].to_vec()]),
        }
    }

    pub fn array(elements: impl ExactSizeIterator<Item = String>) -> Result<Self> {
        let (count, scratch) = (elements.len(), Scratch::new());
        Self::container(JB_FARRAY, count, elements.map(|json| scratch.run(|| Self::parse(&json))))
    }

    pub fn object(mut fields: Vec<(String, Self)>) -> Result<Self> {
        fields.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        let count = fields.len();
        let (keys, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let keys =
            keys.into_iter().map(|key| Self(pg_sys::JENTRY_ISSTRING, vec![key.into_bytes()]));
        Self::container(JB_FOBJECT, count, keys.chain(values))
    }

    /// A header, an entry for each child, then the children.
    fn container(kind: u32, count: usize, children: impl Iterator<Item = Self>) -> Result<Self> {
        let mut head = vec![kind | count as u32];
        let (mut pieces, mut end) = (vec![Vec::new()], 0_usize);
        for (index, Self(kind, child)) in children.enumerate() {
            super::poll();
            let start = end;
            if (kind == JENTRY_ISCONTAINER || kind == pg_sys::JENTRY_ISNUMERIC) && end % 4 != 0 {
                end = end.next_multiple_of(4);
                pieces.push(vec![0; end - start]);
            }
            end += child.iter().map(Vec::len).sum::<usize>();
            pieces.extend(child);
            if 4 * (head.len() + 1) + end > JENTRY_OFFLENMASK as usize {
                let hint = "A jsonb value holds 256 MB. Read the rows of scram.audit() instead.";
                return Err(Error::new(Class::LimitExceeded, "the report is too large", hint));
            }
            head.push(match index % pg_sys::JB_OFFSET_STRIDE as usize {
                0 => kind | end as u32 | JENTRY_HAS_OFF,
                _ => kind | (end - start) as u32,
            });
        }
        pieces[0] = head.into_iter().flat_map(u32::to_ne_bytes).collect();
        Ok(Self(JENTRY_ISCONTAINER, pieces))
    }

    /// For an array or an object.
    pub fn into_reply(self) -> Reply {
        assert_eq!(self.0, JENTRY_ISCONTAINER);
        let (datum, mut room) = memory::new_varlena(self.1.iter().map(Vec::len).sum());
        for (piece, number) in self.1.into_iter().zip(1_u32..) {
            super::poll();
            // SAFETY: the room is new, and as long as all the pieces.
            unsafe {
                room.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                room = room.add(piece.len());
            }
            // Or the backend would hold a large report twice.
            if number % 20_000 == 0 {
                memory::release_freed();
            }
        }
        Reply(Some(datum))
    }
}
