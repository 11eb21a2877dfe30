//! Rows as the result of an SQL function.

use pgrx::pg_sys;
use pgrx::pg_sys::SetFunctionReturnMode::{SFRM_Materialize, SFRM_Materialize_Random};
use pgrx::pg_sys::{Datum, Oid};
use scram_core::Result;
use scram_core::base::interrupts::check_for_interrupts;

use crate::pg::runtime::memory;
use crate::pg::runtime::memory::Scratch;
use crate::pg::sql::call::{Call, Output, mismatch};

/// # Safety
/// `into_datums` must give a value of each column's type, in order.
pub unsafe trait Row {
    const COLUMNS: &[(&str, Oid)];

    fn into_datums(self, put: impl FnMut(Option<Datum>)) -> Result<()>;
}

/// Declares a struct whose fields have the names and types of a row type's columns.
macro_rules! row {
    ($($(#[$doc:meta])* pub struct $name:ident { $($column:ident: $rust:ty,)* })*) => {$(
        $(#[$doc])*
        pub struct $name { $($column: $rust,)* }

        #[allow(unsafe_code)]
        // SAFETY: both lists come from the same fields.
        unsafe impl $crate::pg::sql::set_of::Row for $name {
            const COLUMNS: &[(&str, pgrx::pg_sys::Oid)] =
                &[$((stringify!($column), <$rust as $crate::pg::sql::output::IntoDatum>::TYPE),)*];

            fn into_datums(
                self,
                mut put: impl FnMut(Option<pgrx::pg_sys::Datum>),
            ) -> scram_core::Result<()> {
                $(put($crate::pg::sql::output::IntoDatum::into_datum(self.$column)?);)*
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

impl<R: Row> Output for SetOf<'_, R> {
    /// An older declaration may lack columns at the end.
    fn fits(_: Oid, is_set: bool, columns: &[(Vec<u8>, Oid)]) -> bool {
        let ours = R::COLUMNS.iter().map(|&(name, sql_type)| (name.as_bytes(), sql_type));
        let declared = columns.iter().map(|(name, sql_type)| (&name[..], *sql_type));
        is_set && !columns.is_empty() && declared.eq(ours.take(columns.len()))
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
                .ok_or_else(|| mismatch("is called where no set is taken"))?;
            info.returnMode = SFRM_Materialize;
            memory::within((*info.econtext).ecxt_per_query_memory, || {
                let scrolls = info.allowedModes as u32 & SFRM_Materialize_Random != 0;
                info.setResult = pg_sys::tuplestore_begin_heap(scrolls, false, pg_sys::work_mem);
                info.setDesc = pg_sys::CreateTupleDescCopy(columns);
            });
            let (mut scratch, mut datums, mut nulls) = (Scratch::new(), Vec::new(), Vec::new());
            self.0(&mut |row| {
                check_for_interrupts();
                datums.clear();
                nulls.clear();
                scratch.run(|| {
                    row.into_datums(|datum| {
                        datums.push(datum.unwrap_or(Datum::null()));
                        nulls.push(datum.is_none());
                    })?;
                    let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_mut_ptr());
                    pg_sys::tuplestore_putvalues(info.setResult, columns, datums, nulls);
                    Ok(())
                })
            })?;
        }
        Ok(None)
    }
}
