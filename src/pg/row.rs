//! Reads the columns of a catalog's row as Rust values.
//!
//! Each column is found by its name, and its type is compared with the one that the caller asks
//! for. So a catalog that has changed in a new server version gives an error and not a misread
//! value.

use std::cell::RefCell;

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, TupleDesc};
use scram_core::record::FixedName;
use scram_core::{Error, Result, SqlState};

use crate::pg::runtime::memory::Detoasted;
use crate::pg::sql::value::{FromDatum, Nullable};
use crate::pg::version;

/// Where the wanted columns are in a relation, and room for the values of one row.
pub(super) struct ColumnPositions {
    names: &'static [&'static str],
    layout: TupleDesc,
    /// For each name, the column's position and type.
    found: Vec<Option<(usize, Oid)>>,
    datums: Vec<Datum>,
    nulls: Vec<bool>,
}

impl ColumnPositions {
    /// # Safety
    /// `layout` must outlive the result.
    pub unsafe fn new(layout: TupleDesc, names: &'static [&'static str]) -> Self {
        // SAFETY: the caller's guarantees are passed on, and each name is terminated.
        unsafe {
            let find = |name: &&str| {
                let name = FixedName::new(name.trim_start_matches("r#").as_bytes());
                let number = pg_sys::SPI_fnumber(layout, bytemuck::bytes_of(&name).as_ptr().cast());
                Some((usize::try_from(number - 1).ok()?, pg_sys::SPI_gettypeid(layout, number)))
            };
            let count = (*layout).natts as usize;
            Self {
                names,
                layout,
                found: names.iter().map(find).collect(),
                datums: vec![Datum::null(); count],
                nulls: vec![true; count],
            }
        }
    }

    /// # Safety
    /// `tuple` must have this layout. It and the current context must outlive the result.
    pub unsafe fn row(&mut self, tuple: HeapTuple) -> Row<'_> {
        let datums = self.datums.as_mut_ptr();
        let nulls = self.nulls.as_mut_ptr();
        // SAFETY: the caller's guarantees are passed on, and both vectors have room for each
        // column.
        unsafe { pg_sys::heap_deform_tuple(tuple, self.layout, datums, nulls) };
        Row { columns: self, tuple, copies: RefCell::default() }
    }
}

pub struct Row<'a> {
    columns: &'a ColumnPositions,
    tuple: HeapTuple,
    copies: RefCell<Vec<Detoasted>>,
}

impl Row<'_> {
    /// The value of a column, by its position in the list of wanted names.
    #[inline]
    pub fn get<'a, T: Column<'a>>(&'a self, index: usize) -> Result<T> {
        T::read(self, index).ok_or_else(|| {
            Error::new(
                SqlState::DatatypeMismatch,
                format!(
                    "catalog column \"{}\" is not as pg_scram expects",
                    self.columns.names[index]
                ),
                "Build pg_scram for this server's version.",
            )
        })
    }

    /// Whether a text column's value is in the TOAST table.
    pub fn is_out_of_line(&self, index: usize) -> bool {
        self.datum(index, pg_sys::TEXTOID).flatten().is_some_and(|datum| {
            // SAFETY: a text is a varlena.
            unsafe { pgrx::varatt_is_1b_e(datum.cast_mut_ptr()) }
        })
    }

    pub fn version(&self) -> RowVersion {
        // SAFETY: the tuple outlives the row.
        unsafe { RowVersion::of(self.tuple) }
    }

    /// `None` if there is no column of that type, and `Some(None)` for NULL.
    #[inline]
    fn datum(&self, index: usize, sql_type: Oid) -> Option<Option<Datum>> {
        let (position, _) = self.columns.found[index].filter(|&(_, found)| found == sql_type)?;
        Some((!self.columns.nulls[position]).then(|| self.columns.datums[position]))
    }
}

/// A Rust type that a column can be read as.
pub trait Column<'a>: Sized {
    fn read(row: &'a Row, index: usize) -> Option<Self>;
}

impl<'a, T: Nullable<'a>> Column<'a> for T {
    #[inline]
    fn read(row: &'a Row, index: usize) -> Option<Self> {
        // SAFETY: the datum has this type. The tuple and the current context outlive the row.
        T::of(row.datum(index, T::Value::TYPE)?.map(|stored| unsafe {
            let datum = T::Value::expand(stored);
            if datum != stored {
                row.copies.borrow_mut().push(Detoasted::new(datum));
            }
            T::Value::from_datum(datum)
        }))
    }
}

/// A column that PostgreSQL 14 and 15 lack.
#[derive(Clone, Copy)]
pub struct From16<T>(pub Option<T>);

impl<'a, T: Nullable<'a>> Column<'a> for From16<T> {
    fn read(row: &'a Row, index: usize) -> Option<Self> {
        Some(Self(if version::MAJOR >= 16 { Some(T::read(row, index)?) } else { None }))
    }
}

/// Tells one version of a row from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RowVersion {
    ctid: [u16; 3],
    xmin: pg_sys::TransactionId,
}

impl RowVersion {
    /// # Safety
    /// `tuple` must be a live heap tuple.
    pub(super) unsafe fn of(tuple: HeapTuple) -> Self {
        // SAFETY: the caller's guarantees are passed on.
        let (ctid, xmin) = unsafe { ((*tuple).t_self, (*(*tuple).t_data).t_choice.t_heap.t_xmin) };
        Self { ctid: [ctid.ip_blkid.bi_hi, ctid.ip_blkid.bi_lo, ctid.ip_posid], xmin }
    }
}
