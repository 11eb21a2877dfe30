//! The result of an SQL function: one value, or rows.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};
use scram_core::{Class, Error, Result, text};
use zeroize::Zeroize;

use super::Call;
use super::memory::{self, Scratch};

#[derive(Clone, Copy)]
pub struct Reply(pub(super) Option<Datum>);

pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i32),
    Float(f64),
    Timestamp(i64),
    Bytes(&'a [u8]),
    /// One `char` to a byte, as `scram_core::text` explains.
    Text(&'a str),
    Texts(&'a [&'a str]),
}

impl<'a> Cell<'a> {
    pub fn maybe<T>(value: Option<T>, cell: fn(T) -> Self) -> Self {
        value.map_or(Self::Null, cell)
    }

    #[inline]
    fn typed(&self) -> Option<(Oid, Datum)> {
        Some(match *self {
            Self::Null => return None,
            Self::Bool(value) => (pg_sys::BOOLOID, value.into()),
            Self::Int(value) => (pg_sys::INT4OID, value.into()),
            Self::Float(value) => (pg_sys::FLOAT8OID, value.to_bits().into()),
            Self::Timestamp(value) => (pg_sys::TIMESTAMPTZOID, value.into()),
            Self::Bytes(bytes) => (pg_sys::BYTEAOID, memory::varlena(bytes)),
            Self::Text(value) => (pg_sys::TEXTOID, memory::varlena(&text::to_bytes(value))),
            Self::Texts(values) => {
                let texts: Vec<Reply> = values.iter().map(|text| Self::Text(text).into()).collect();
                (pg_sys::TEXTARRAYOID, text_array(&texts, &[texts.len() as i32], &[1]))
            }
        })
    }
}

impl From<Cell<'_>> for Reply {
    #[inline]
    fn from(cell: Cell) -> Self {
        Self(cell.typed().map(|(_, datum)| datum))
    }
}

fn text_array(texts: &[Reply], lengths: &[i32], lower_bounds: &[i32]) -> Datum {
    let (mut datums, mut nulls): (Vec<Datum>, Vec<bool>) =
        texts.iter().map(|text| (text.0.unwrap_or(Datum::null()), text.0.is_none())).unzip();
    // SAFETY: the shape has as many elements as there are texts, and is only read.
    unsafe {
        pg_sys::construct_md_array(
            datums.as_mut_ptr(),
            nulls.as_mut_ptr(),
            lengths.len() as i32,
            lengths.as_ptr().cast_mut(),
            lower_bounds.as_ptr().cast_mut(),
            pg_sys::TEXTOID,
            -1,
            false,
            pg_sys::TYPALIGN_INT as _,
        )
    }
    .into()
}

impl Reply {
    pub const NULL: Self = Self(None);
    /// The most that a `bytea` holds.
    pub const MAX_BYTES: usize = (1 << 30) - 1 - pg_sys::VARHDRSZ;

    /// A `bytea` written in place, and wiped if that is cancelled.
    pub fn filled(length: usize, fill: impl FnOnce(&mut [u8])) -> Self {
        struct Unfinished<'a>(&'a mut [u8]);
        impl Drop for Unfinished<'_> {
            fn drop(&mut self) {
                self.0.zeroize();
            }
        }
        const STEP: usize = 1 << 20;
        let (datum, data) = memory::new_varlena(length);
        // SAFETY: the room is new and of this length, and is initialised before it is lent.
        let output = Unfinished(unsafe {
            for start in (0..length).step_by(STEP) {
                super::poll();
                data.add(start).write_bytes(0, STEP.min(length - start));
            }
            std::slice::from_raw_parts_mut(data, length)
        });
        fill(output.0);
        std::mem::forget(output);
        Self(Some(datum))
    }
}

impl Call {
    /// A `text[]` with the shape of an array argument, and a text for each of its elements.
    pub fn texts_like(&self, index: usize, texts: &[Reply]) -> Result<Reply> {
        let Some(array) = self.array(index)? else { return Ok(Reply::NULL) };
        assert_eq!(array.count(), texts.len());
        let (lengths, lower_bounds) = array.shape();
        Ok(Reply(Some(text_array(texts, lengths, lower_bounds))))
    }

    /// A set of one row.
    pub fn row(&self, cells: &[Cell]) -> Result<Reply> {
        self.rows(|rows| rows.push(cells))
    }

    /// A set of the rows that `write` pushes.
    pub fn rows(&self, write: impl FnOnce(&mut Rows) -> Result<()>) -> Result<Reply> {
        use pg_sys::SetFunctionReturnMode::{SFRM_Materialize, SFRM_Materialize_Random};
        // SAFETY: this is the protocol of a materialised set, with each pointer checked first. The
        // store and its descriptor go into the query's context, where the executor frees them.
        unsafe {
            let info = (*self.fcinfo).resultinfo;
            let info = (pgrx::is_a(info, pg_sys::NodeTag::T_ReturnSetInfo))
                .then(|| &mut *info.cast::<pg_sys::ReturnSetInfo>())
                .filter(|info| info.allowedModes as u32 & SFRM_Materialize != 0)
                .ok_or_else(mismatch)?;
            let mut columns = null_mut();
            let class = pg_sys::get_call_result_type(self.fcinfo, null_mut(), &raw mut columns);
            if class != pg_sys::TypeFuncClass::TYPEFUNC_COMPOSITE {
                return Err(mismatch());
            }
            info.returnMode = SFRM_Materialize;
            memory::within((*info.econtext).ecxt_per_query_memory, || {
                let scrolls = info.allowedModes as u32 & SFRM_Materialize_Random != 0;
                info.setResult = pg_sys::tuplestore_begin_heap(scrolls, false, pg_sys::work_mem);
                info.setDesc = pg_sys::CreateTupleDescCopy(columns);
            });
            let types = (1..=(*columns).natts).map(|n| pg_sys::SPI_gettypeid(columns, n)).collect();
            write(&mut Rows { store: info.setResult, columns, types, scratch: Scratch::new() })?;
        }
        Ok(Reply::NULL)
    }
}

pub struct Rows {
    store: *mut pg_sys::Tuplestorestate,
    columns: pg_sys::TupleDesc,
    types: Vec<Oid>,
    scratch: Scratch,
}

impl Rows {
    /// Cells past the declared columns are left out, so that a newer library serves an extension
    /// that has not been updated yet.
    pub fn push(&mut self, cells: &[Cell]) -> Result<()> {
        super::poll();
        let cells = cells.get(..self.types.len()).ok_or_else(mismatch)?;
        self.scratch.run(|| {
            let typed = cells.iter().zip(&self.types).map(|(cell, &declared)| match cell.typed() {
                Some((actual, _)) if actual != declared => Err(mismatch()),
                Some((_, datum)) => Ok((datum, false)),
                None => Ok((Datum::null(), true)),
            });
            let (mut datums, mut nulls): (Vec<Datum>, Vec<bool>) = typed.collect::<Result<_>>()?;
            // SAFETY: there is a value of the right type for each column.
            unsafe {
                pg_sys::tuplestore_putvalues(
                    self.store,
                    self.columns,
                    datums.as_mut_ptr(),
                    nulls.as_mut_ptr(),
                );
            }
            Ok(())
        })
    }
}

fn mismatch() -> Error {
    Error::new(
        Class::TypeMismatch,
        "the function's declared result does not fit the pg_scram library",
        "Install the library that belongs to this version of the extension, and reconnect.",
    )
}
