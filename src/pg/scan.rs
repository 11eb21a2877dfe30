//! Reads catalogs and built-in views without SQL, so that no `search_path`, privilege or statistics
//! extension comes between.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, Relation, TupleDesc};

use super::memory::{self, Scratch};
use super::value::Value;

/// The values of the wanted columns. One that this version lacks is NULL.
pub type Fields<'a, const N: usize> = [Option<Value<'a>>; N];

/// Which rows: all, or those whose key is first in the given index.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    All,
    WithOid { index: u32, oid: Oid },
    RoleNamed(&'a [u8]),
}

/// Calls `each` on the rows as last committed, or as this transaction left them.
pub fn tuples(catalog: u32, rows: Rows, mut each: impl FnMut(Relation, HeapTuple)) {
    let lock = pg_sys::AccessShareLock as i32;
    let (index, column, equals, wanted) = match rows {
        Rows::All => (0, 0, 0, Datum::null()),
        Rows::WithOid { index, oid } => (index, 1, pg_sys::F_OIDEQ, oid.into()),
        Rows::RoleNamed(name) => (
            pg_sys::AuthIdRolnameIndexId,
            pg_sys::Anum_pg_authid_rolname,
            pg_sys::F_NAMEEQ,
            memory::c_string(name).into(),
        ),
    };
    // SAFETY: the usual catalog scan. After an error, the transaction's abort releases it.
    unsafe {
        let relation = pg_sys::table_open(catalog.into(), lock);
        let (mut key, keyed) = (pg_sys::ScanKeyData::default(), index != 0);
        if keyed {
            let strategy = pg_sys::BTEqualStrategyNumber as u16;
            pg_sys::ScanKeyInit(&raw mut key, column as i16, strategy, equals.into(), wanted);
        }
        pg_sys::InvalidateCatalogSnapshot();
        let scan = pg_sys::systable_beginscan(
            relation,
            index.into(),
            keyed,
            null_mut(),
            keyed.into(),
            &raw mut key,
        );
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            super::poll();
            each(relation, tuple);
        }
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(relation, lock);
    }
}

pub fn catalog<const N: usize>(
    catalog: u32,
    rows: Rows,
    names: [&CStr; N],
    mut each: impl FnMut(Fields<N>),
) {
    let scratch = Scratch::new();
    let mut columns = None;
    tuples(catalog, rows, |relation, tuple| {
        // SAFETY: the tuple is the open relation's.
        unsafe {
            let columns = columns.get_or_insert_with(|| Columns::new((*relation).rd_att, names));
            scratch.run(|| each(columns.of(tuple)));
        }
    });
}

/// The rows of a built-in function that takes no arguments and materialises its result.
pub fn function<const N: usize>(function: u32, names: [&CStr; N], mut each: impl FnMut(Fields<N>)) {
    let scratch = Scratch::new();
    // SAFETY: the function gets the call record that the executor would give it. All that it
    // allocates is in the current context, and its store is ended.
    unsafe {
        let mut flinfo = pg_sys::FmgrInfo::default();
        pg_sys::fmgr_info(function.into(), &raw mut flinfo);
        let mut result = pg_sys::ReturnSetInfo {
            type_: pg_sys::NodeTag::T_ReturnSetInfo,
            econtext: pg_sys::CreateStandaloneExprContext(),
            allowedModes: pg_sys::SetFunctionReturnMode::SFRM_Materialize as i32,
            ..Default::default()
        };
        let mut fcinfo = pg_sys::FunctionCallInfoBaseData {
            flinfo: &raw mut flinfo,
            resultinfo: (&raw mut result).cast(),
            ..Default::default()
        };
        // The declared columns, which have the names that the view shows.
        pg_sys::get_call_result_type(&raw mut fcinfo, null_mut(), &raw mut result.expectedDesc);
        let address = flinfo.fn_addr.expect("a built-in function has an address");
        pg_sys::ffi::pg_guard_ffi_boundary(|| address(&raw mut fcinfo));

        let slot =
            pg_sys::MakeSingleTupleTableSlot(result.setDesc, &raw const pg_sys::TTSOpsMinimalTuple);
        let mut columns = Columns::new(result.expectedDesc, names);
        while pg_sys::tuplestore_gettupleslot(result.setResult, true, false, slot) {
            super::poll();
            scratch
                .run(|| each(columns.of(pg_sys::ExecFetchSlotHeapTuple(slot, false, null_mut()))));
        }
        pg_sys::ExecDropSingleTupleTableSlot(slot);
        pg_sys::tuplestore_end(result.setResult);
    }
}

pub struct Columns<const N: usize> {
    layout: TupleDesc,
    positions: [Option<usize>; N],
    datums: Vec<Datum>,
    nulls: Vec<bool>,
}

impl<const N: usize> Columns<N> {
    /// # Safety
    /// `layout` must outlive the result.
    pub unsafe fn new(layout: TupleDesc, names: [&CStr; N]) -> Self {
        // SAFETY: passed on from the caller.
        unsafe {
            let number = |name: &CStr| pg_sys::SPI_fnumber(layout, name.as_ptr());
            let count = (*layout).natts as usize;
            Self {
                layout,
                positions: names.map(|name| usize::try_from(number(name) - 1).ok()),
                datums: vec![Datum::null(); count],
                nulls: vec![true; count],
            }
        }
    }

    /// # Safety
    /// `tuple` must have this layout, and outlive the result.
    pub unsafe fn of(&mut self, tuple: HeapTuple) -> Fields<'_, N> {
        // SAFETY: passed on from the caller; both vectors have a place for each column.
        unsafe {
            pg_sys::heap_deform_tuple(
                tuple,
                self.layout,
                self.datums.as_mut_ptr(),
                self.nulls.as_mut_ptr(),
            );
            self.positions.map(|position| Value::new(self.datums[position?], self.nulls[position?]))
        }
    }
}
