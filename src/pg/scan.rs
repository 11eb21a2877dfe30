//! Reads catalogs and built-in views without SQL.
//!
//! No `search_path`, privilege or statistics extension comes between us and the rows. Most callers
//! use [`scan!`], which names and types the columns that they want.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, Relation, TupleDesc};
use scram_core::Result;
use scram_core::base::check_for_interrupts;

use crate::pg::row::{ColumnPositions, Row};
use crate::pg::runtime::memory::{self, Scratch};
use crate::pg::{guc, version};

#[derive(Clone, Copy)]
pub struct Catalog {
    oid: u32,
    /// The index that starts with the catalog's first column, or 0 if we only ever read all rows.
    index: u32,
}

// These OIDs are fixed in the server's headers, and are the same in every version.
impl Catalog {
    pub const ATTRIBUTE: Self = Self { oid: 1249, index: 2659 };
    pub const AUTH_MEMBERS: Self = Self { oid: 1261, index: 0 };
    pub const AUTHID: Self = Self { oid: 1260, index: 2677 };
    pub const CLASS: Self = Self { oid: 1259, index: 2662 };
    pub const DATABASE: Self = Self { oid: 1262, index: 2672 };
    pub const DB_ROLE_SETTING: Self = Self { oid: 2964, index: 0 };
    pub const FOREIGN_SERVER: Self = Self { oid: 1417, index: 113 };
    pub const LANGUAGE: Self = Self { oid: 2612, index: 0 };
    pub const NAMESPACE: Self = Self { oid: 2615, index: 2685 };
    pub const PARAMETER_ACL: Self = Self { oid: 6243, index: 0 };
    pub const PROC: Self = Self { oid: 1255, index: 2690 };
    pub const REWRITE: Self = Self { oid: 2618, index: 2692 };
    pub const SUBSCRIPTION: Self = Self { oid: 6100, index: 0 };
    pub const USER_MAPPING: Self = Self { oid: 1418, index: 0 };
    pub const SHSECLABEL: Self = Self { oid: 3592, index: 3593 };

    pub fn oid(self) -> Oid {
        self.oid.into()
    }
}

const DATABASE_NAME_INDEX: u32 = 2671;
const GROUP_INDEX: u32 = 2694;
const MEMBER_INDEX: u32 = 2695;
const SETTINGS_INDEX: u32 = 2965;
const PROC_NAME_INDEX: u32 = 2691;

/// Which state of a catalog to read.
#[derive(Clone, Copy)]
pub enum Moment {
    Now,
    /// As last committed, without what this transaction has done.
    BeforeTransaction,
}

/// The rows to read.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    All(Catalog),
    AllAt(Catalog, Moment),
    /// The rows whose first column is this OID.
    ByOid(Catalog, Oid),
    /// The rows that initdb has not made.
    MadeByUsers(Catalog),
    RoleNamed(&'a [u8]),
    /// The rows of `pg_auth_members` for this group, and those for this member.
    MembersOf(u32),
    MembershipsOf(u32),
    /// One row of `pg_db_role_setting`. 0 stands for all.
    Settings {
        database: u32,
        role: u32,
    },
    /// The rows of `pg_shseclabel` for this role.
    LabelsOf(u32),
    DatabaseNamed(&'a [u8]),
    FunctionsNamed(&'a [u8]),
    FileSettings,
    HbaFileRules,
}

/// Runs the body on each row of a [`Source`], with each named column in a variable of that name. A
/// column that is missing, has another type or is NULL out of place is an error.
macro_rules! scan {
    ($source:expr, |$($column:ident: $rust:ty),* $(,)?| $body:expr) => {
        $crate::pg::scan::rows($source, &[$(stringify!($column)),*], &mut |row| {
            let mut columns = 0..;
            $(let $column: $rust = row.get(columns.next().unwrap_or(0))?;)*
            $body;
            Ok(())
        })
    };
}
pub(crate) use scan;

type Each<'e> = &'e mut dyn FnMut(&Row) -> Result<()>;

/// Calls `each` on every row of `source`. `names` are the columns that `Row::get` can then read, by
/// position.
pub fn rows(source: Source, names: &'static [&'static str], each: Each) -> Result<()> {
    // SAFETY: each tuple has the layout that comes with it, and no value outlives its row.
    unsafe {
        let mut scratch = Scratch::new();
        let mut columns = None;
        let mut visit = |layout, tuple| {
            let columns = columns.get_or_insert_with(|| ColumnPositions::new(layout, names));
            scratch.run(|| each(&columns.row(tuple)))
        };
        match source {
            Source::FileSettings => function(pg_sys::F_PG_SHOW_ALL_FILE_SETTINGS, &mut visit),
            Source::HbaFileRules => function(pg_sys::F_PG_HBA_FILE_RULES, &mut visit),
            _ => tuples(source, &mut |relation, tuple| visit((*relation).rd_att, tuple)),
        }
    }
}

/// Calls `each` on a catalog's rows as last committed, or as this transaction left them.
pub fn tuples(
    source: Source,
    each: &mut dyn FnMut(Relation, HeapTuple) -> Result<()>,
) -> Result<()> {
    let by_oid = |(column, oid): (i16, Oid)| (column, pg_sys::F_OIDEQ, Datum::from(oid));
    let by_oids = |oids: &[Oid]| (1..).zip(oids.iter().copied()).map(by_oid).collect();
    let by_name = |name| vec![(2, pg_sys::F_NAMEEQ, memory::c_string(name).into())];
    let (catalog, index, wanted) = match source {
        Source::All(catalog) | Source::AllAt(catalog, _) => (catalog, 0, vec![]),
        Source::ByOid(catalog, oid) => (catalog, catalog.index, vec![by_oid((1, oid))]),
        Source::MadeByUsers(catalog) => {
            (catalog, catalog.index, vec![(1, pg_sys::F_OIDGE, pg_sys::FirstNormalObjectId.into())])
        }
        Source::RoleNamed(name) => (Catalog::AUTHID, pg_sys::AuthIdRolnameIndexId, by_name(name)),
        Source::MembersOf(group) => (
            Catalog::AUTH_MEMBERS,
            GROUP_INDEX,
            vec![by_oid((version::GROUP_COLUMN, group.into()))],
        ),
        Source::MembershipsOf(member) => (
            Catalog::AUTH_MEMBERS,
            MEMBER_INDEX,
            vec![by_oid((version::GROUP_COLUMN + 1, member.into()))],
        ),
        Source::Settings { database, role } => {
            (Catalog::DB_ROLE_SETTING, SETTINGS_INDEX, by_oids(&[database.into(), role.into()]))
        }
        Source::LabelsOf(role) => {
            let keys = by_oids(&[role.into(), Catalog::AUTHID.oid()]);
            (Catalog::SHSECLABEL, Catalog::SHSECLABEL.index, keys)
        }
        Source::DatabaseNamed(name) => (Catalog::DATABASE, DATABASE_NAME_INDEX, by_name(name)),
        Source::FunctionsNamed(name) => (Catalog::PROC, PROC_NAME_INDEX, by_name(name)),
        Source::FileSettings | Source::HbaFileRules => {
            unreachable!("these are functions, not catalogs")
        }
    };
    let lock = pg_sys::AccessShareLock as i32;
    // SAFETY: the usual catalog scan. After an error, the transaction's abort releases it.
    unsafe {
        let relation = pg_sys::table_open(catalog.oid(), lock);
        let mut keys = vec![pg_sys::ScanKeyData::default(); wanted.len()];
        for (key, (column, comparison, value)) in keys.iter_mut().zip(wanted) {
            let strategy = match comparison {
                pg_sys::F_OIDGE => pg_sys::BTGreaterEqualStrategyNumber,
                _ => pg_sys::BTEqualStrategyNumber,
            };
            pg_sys::ScanKeyInit(key, column, strategy as u16, comparison.into(), value);
        }
        pg_sys::InvalidateCatalogSnapshot();
        // Early in a login no index can be opened yet.
        let uses_index = index != 0 && pg_sys::criticalSharedRelcachesBuilt;
        let count = keys.len() as i32;
        let keys = keys.as_mut_ptr();
        let mut snapshot = null_mut();
        if let Source::AllAt(_, Moment::BeforeTransaction) = source {
            // Registering makes a copy. At the first command, it sees nothing of this transaction.
            snapshot = pg_sys::RegisterSnapshot(pg_sys::GetCatalogSnapshot(catalog.oid()));
            (*snapshot).curcid = pg_sys::FirstCommandId;
        }
        let scan =
            pg_sys::systable_beginscan(relation, index.into(), uses_index, snapshot, count, keys);
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            check_for_interrupts();
            each(relation, tuple)?;
        }
        pg_sys::systable_endscan(scan);
        pg_sys::UnregisterSnapshot(snapshot);
        pg_sys::table_close(relation, lock);
    }
    Ok(())
}

/// # Safety
/// `function` must be a built-in one that takes no arguments and materialises its result.
unsafe fn function(
    function: u32,
    each: &mut dyn FnMut(TupleDesc, HeapTuple) -> Result<()>,
) -> Result<()> {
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
        // The server reports what is wrong with a file as DEBUG3, and may quote a password from it.
        guc::without_debug_messages(|| {
            pg_sys::ffi::pg_guard_ffi_boundary(|| address(&raw mut fcinfo));
        });

        let slot =
            pg_sys::MakeSingleTupleTableSlot(result.setDesc, &raw const pg_sys::TTSOpsMinimalTuple);
        while pg_sys::tuplestore_gettupleslot(result.setResult, true, false, slot) {
            check_for_interrupts();
            let tuple = pg_sys::ExecFetchSlotHeapTuple(slot, false, null_mut());
            each(result.expectedDesc, tuple)?;
            pg_sys::heap_freetuple(tuple);
        }
        pg_sys::ExecDropSingleTupleTableSlot(slot);
        pg_sys::tuplestore_end(result.setResult);
    }
    Ok(())
}
