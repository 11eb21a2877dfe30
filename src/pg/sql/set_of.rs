//! Returns rows from an SQL function.
//!
//! A function declares its row as a struct with [`row!`], and returns a [`SetOf`] those. The rows
//! go into a tuplestore one at a time, so a large result never has to be held in Rust.

use pgrx::pg_sys;
use pgrx::pg_sys::SetFunctionReturnMode::{SFRM_Materialize, SFRM_Materialize_Random};
use pgrx::pg_sys::{Datum, Oid};
use scram_core::Result;
use scram_core::base::check_for_interrupts;

use crate::pg::runtime::memory::{self, Scratch};
use crate::pg::sql::call::{Call, Output, mismatch};
use crate::pg::sql::output::IntoDatum;

/// One value, or a struct of [`row!`], which stands for all of its own columns.
pub trait Columns {
    /// Adds the name and the type of each column. One value has the name of its `field`.
    fn describe(field: &'static str, columns: &mut Vec<(&'static str, Oid)>);

    fn write(self, writer: &mut RowWriter) -> Result<()>;
}

impl<T: IntoDatum> Columns for T {
    fn describe(field: &'static str, columns: &mut Vec<(&'static str, Oid)>) {
        columns.push((field, T::TYPE));
    }

    /// It checks the value against its column's type.
    #[inline]
    fn write(self, writer: &mut RowWriter) -> Result<()> {
        let (_, sql_type) = writer.columns[writer.datums.len()];
        assert!(sql_type == T::TYPE);
        let datum = self.into_datum()?;
        writer.datums.push(datum.unwrap_or(Datum::null()));
        writer.nulls.push(datum.is_none());
        Ok(())
    }
}

fn columns_of<R: Columns>() -> Vec<(&'static str, Oid)> {
    let mut columns = Vec::new();
    R::describe("", &mut columns);
    columns
}

/// Collects the values of one row.
pub struct RowWriter {
    columns: Vec<(&'static str, Oid)>,
    datums: Vec<Datum>,
    nulls: Vec<bool>,
}

/// Declares a struct whose fields have the names and the types of a composite type's columns.
macro_rules! row {
    ($($(#[$doc:meta])* pub struct $name:ident { $($column:ident: $rust:ty,)* })*) => {$(
        $(#[$doc])*
        pub struct $name { $(pub $column: $rust,)* }

        impl $crate::pg::sql::Columns for $name {
            fn describe(_: &'static str, columns: &mut Vec<(&'static str, pgrx::pg_sys::Oid)>) {
                $(<$rust>::describe(stringify!($column), columns);)*
            }

            fn write(self, row: &mut $crate::pg::sql::RowWriter) -> scram_core::Result<()> {
                $($crate::pg::sql::Columns::write(self.$column, row)?;)*
                Ok(())
            }
        }
    )*};
}
pub(crate) use row;

/// Takes the next row of a set.
pub type Push<'p, R> = &'p mut dyn FnMut(R) -> Result<()>;
type Producer<'a, R> = Box<dyn FnOnce(Push<R>) -> Result<()> + 'a>;

/// Each row goes to the server as it is made, and the server spills them to disk past `work_mem`.
pub struct SetOf<'a, R>(Producer<'a, R>);

impl<'a, R> SetOf<'a, R> {
    pub fn new(rows: impl IntoIterator<Item = R> + 'a) -> Self {
        Self::pushed(|push| rows.into_iter().try_for_each(push))
    }

    /// For rows that are made from something borrowed.
    pub fn pushed(produce: impl FnOnce(Push<R>) -> Result<()> + 'a) -> Self {
        Self(Box::new(produce))
    }
}

impl<R: Columns> Output for SetOf<'_, R> {
    fn fits(_: Oid, is_set: bool, columns: &[(Vec<u8>, Oid)]) -> bool {
        let ours =
            columns_of::<R>().into_iter().map(|(name, sql_type)| (name.as_bytes(), sql_type));
        let declared = columns.iter().map(|(name, sql_type)| (&name[..], *sql_type));
        is_set && declared.eq(ours)
    }

    unsafe fn deliver(self, call: &Call, columns: pg_sys::TupleDesc) -> Result<Option<Datum>> {
        // SAFETY: this is the protocol of a materialised set, with each pointer checked first. The
        // store and its descriptor go into the query's context, where the executor frees them. The
        // store copies each row out of the scratch context.
        unsafe {
            let info = (*call.fcinfo).resultinfo;
            let info = (pgrx::is_a(info, pg_sys::NodeTag::T_ReturnSetInfo))
                .then(|| &mut *info.cast::<pg_sys::ReturnSetInfo>())
                .filter(|info| info.allowedModes as u32 & SFRM_Materialize != 0)
                .ok_or_else(|| mismatch("is called in a context that cannot accept a set"))?;
            info.returnMode = SFRM_Materialize;
            memory::within((*info.econtext).ecxt_per_query_memory, || {
                let scrolls = info.allowedModes as u32 & SFRM_Materialize_Random != 0;
                info.setResult = pg_sys::tuplestore_begin_heap(scrolls, false, pg_sys::work_mem);
                info.setDesc = pg_sys::CreateTupleDescCopy(columns);
            });
            let mut scratch = Scratch::new();
            let mut writer =
                RowWriter { columns: columns_of::<R>(), datums: Vec::new(), nulls: Vec::new() };
            self.0(&mut |row| {
                check_for_interrupts();
                writer.datums.clear();
                writer.nulls.clear();
                scratch.run(|| {
                    row.write(&mut writer)?;
                    assert!(writer.datums.len() == writer.columns.len());
                    let datums = writer.datums.as_mut_ptr();
                    let nulls = writer.nulls.as_mut_ptr();
                    pg_sys::tuplestore_putvalues(info.setResult, columns, datums, nulls);
                    Ok(())
                })
            })?;
        }
        Ok(None)
    }
}
