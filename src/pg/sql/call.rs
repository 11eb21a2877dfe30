//! Calls a Rust function with the arguments of an SQL function.
//!
//! The library and the declarations in a database can be of different versions. So the first call
//! from each place in a query compares the declaration with the Rust function's types. After that,
//! arguments are read without further checks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};
use scram_core::base::check_for_interrupts;
use scram_core::{Error, Result, SqlState};

use crate::pg::runtime::memory::{self, Detoasted};
use crate::pg::sql::value::{FromDatum, Nullable};

const MAX_ARGUMENTS: usize = 4;

pub struct Call {
    pub(crate) fcinfo: FunctionCallInfo,
    /// The arguments that had to be detoasted, by position.
    copies: [Cell<Option<Detoasted>>; MAX_ARGUMENTS],
}

/// What is kept for one place in a query that calls a function. It exists only after the check.
struct Checked {
    /// The columns of a set's rows, as they were when checked.
    columns: pg_sys::TupleDesc,
    state: RefCell<Option<Box<dyn Any>>>,
}

/// As a function's last parameter: state that lasts from row to row, until the query ends.
pub struct CallSite<'a>(&'a Checked);

impl CallSite<'_> {
    #[inline]
    pub fn with_state<S: Default + 'static, T>(self, work: impl FnOnce(&mut S) -> T) -> T {
        let mut state = self.0.state.borrow_mut();
        let state = state.get_or_insert_with(|| Box::new(S::default()));
        work(state.downcast_mut().expect("a function keeps one type of state"))
    }
}

/// A parameter of a Rust function that SQL calls.
pub trait Parameter<'a>: Sized {
    /// `None` for a parameter that is not an SQL argument.
    const SQL_TYPE: Option<Oid>;

    /// # Safety
    /// The call site must have been checked, with this parameter at `index`.
    unsafe fn take(call: &'a Call, index: usize) -> Result<Self>;
}

impl<'a, T: Nullable<'a>> Parameter<'a> for T {
    const SQL_TYPE: Option<Oid> = Some(T::Value::TYPE);

    #[inline(always)]
    unsafe fn take(call: &'a Call, index: usize) -> Result<Self> {
        // SAFETY: there are `nargs` arguments, of the checked types. The caller's context holds the
        // copies, and outlives the call.
        let value = unsafe {
            let argument = (*call.fcinfo).args.as_slice((*call.fcinfo).nargs as usize)[index];
            (!argument.isnull).then(|| {
                let datum = T::Value::expand(argument.value);
                if datum != argument.value {
                    call.copies[index].set(Some(Detoasted::new(datum)));
                }
                T::Value::from_datum(datum)
            })
        };
        T::of(value).ok_or_else(|| mismatch("is not STRICT"))
    }
}

impl<'a> Parameter<'a> for CallSite<'a> {
    const SQL_TYPE: Option<Oid> = None;

    #[inline(always)]
    unsafe fn take(call: &'a Call, _: usize) -> Result<Self> {
        call.checked().map(Self).ok_or_else(|| mismatch("is unknown"))
    }
}

/// The result of a Rust function that SQL calls.
pub trait Output {
    /// Whether a declared result fits. `columns` are those of a set of a composite type.
    fn fits(declared: Oid, is_set: bool, columns: &[(Vec<u8>, Oid)]) -> bool;

    /// # Safety
    /// The call site must have been checked against this type, and `columns` be its row's.
    unsafe fn deliver(self, call: &Call, columns: pg_sys::TupleDesc) -> Result<Option<Datum>>;
}

/// A Rust function that SQL can call. `Parameters` is the tuple of its parameters' types.
pub trait Function<'a, Parameters> {
    type Output: Output;

    fn argument_types() -> Vec<Oid>;

    /// # Safety
    /// The call site must have been checked against this function.
    unsafe fn apply(self, call: &'a Call) -> Result<Self::Output>;
}

macro_rules! functions {
    ($(($($P:ident $index:literal),*))*) => {$(
        impl<'a, F, R: Output, $($P: Parameter<'a>),*> Function<'a, ($($P,)*)> for F
        where
            F: FnOnce($($P),*) -> Result<R>,
        {
            type Output = R;

            fn argument_types() -> Vec<Oid> {
                let all: &[Option<Oid>] = &[$($P::SQL_TYPE),*];
                // An argument after a `CallSite` would be read at the wrong index.
                assert!(all.iter().rev().skip(1).all(Option::is_some));
                all.iter().flatten().copied().collect()
            }

            #[inline(always)]
            unsafe fn apply(self, _call: &'a Call) -> Result<R> {
                // SAFETY: passed on from the caller.
                self($(unsafe { $P::take(_call, $index) }?),*)
            }
        }
    )*};
}

functions! { () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

impl Call {
    /// # Safety
    /// `fcinfo` must be the function manager's, and outlive the `Call`.
    #[inline(always)]
    pub unsafe fn new(fcinfo: FunctionCallInfo) -> Self {
        Self { fcinfo, copies: [const { Cell::new(None) }; MAX_ARGUMENTS] }
    }

    /// # Safety
    /// One call site must always be run with the same function.
    #[inline(always)]
    pub unsafe fn run<'a, P, F: Function<'a, P>>(&'a self, function: F) -> Result<Option<Datum>> {
        let checked = match self.checked() {
            Some(checked) => checked,
            None => self.check(&F::argument_types(), F::Output::fits)?,
        };
        // SAFETY: the site has been checked against this function.
        unsafe { function.apply(self)?.deliver(self, checked.columns) }
    }

    #[inline(always)]
    fn checked(&self) -> Option<&Checked> {
        // SAFETY: `fn_extra` is null, or was set by `check` and lives as long as the site.
        unsafe { (*self.fcinfo).flinfo.as_ref()?.fn_extra.cast::<Checked>().as_ref() }
    }

    /// Compares the declaration in the catalog with the code.
    #[cold]
    fn check(&self, argument_types: &[Oid], fits: Fits) -> Result<&Checked> {
        unsafe extern "C-unwind" fn drop_checked(checked: *mut c_void) {
            // SAFETY: it was written below, and the callback runs once.
            unsafe { checked.cast::<Checked>().drop_in_place() }
        }
        check_for_interrupts();
        // SAFETY: the signature has `count` types. What is kept lives in `fn_mcxt`, like its
        // callback.
        unsafe {
            let site = (*self.fcinfo).flinfo;
            let (oid, is_set, context) = (site.as_ref())
                .map(|site| (site.fn_oid, site.fn_retset, site.fn_mcxt))
                .ok_or_else(|| mismatch("is unknown"))?;
            let mut types = null_mut();
            let mut count = 0;
            let result = pg_sys::get_func_signature(oid, &raw mut types, &raw mut count);
            let declared = std::slice::from_raw_parts(types, count as usize);
            if declared != argument_types || i32::from((*self.fcinfo).nargs) != count {
                return Err(mismatch("has different arguments"));
            }
            let mut row = null_mut();
            if is_set {
                pg_sys::get_call_result_type(self.fcinfo, null_mut(), &raw mut row);
            }
            let column = |number| {
                let name = memory::c_bytes(pg_sys::SPI_fname(row, number)).unwrap_or_default();
                (name.to_vec(), pg_sys::SPI_gettypeid(row, number))
            };
            let columns: Vec<_> =
                (1..=row.as_ref().map_or(0, |row| row.natts)).map(column).collect();
            if !fits(result, is_set, &columns) {
                return Err(mismatch("has a different result type"));
            }
            if is_set {
                row = memory::within(context, || pg_sys::CreateTupleDescCopy(row));
            }
            let checked =
                pg_sys::MemoryContextAlloc(context, size_of::<Checked>()).cast::<Checked>();
            checked.write(Checked { columns: row, state: RefCell::new(None) });
            memory::on_reset(context, drop_checked, checked.cast());
            (*site).fn_extra = checked.cast();
            Ok(&*checked)
        }
    }
}

type Fits = fn(Oid, bool, &[(Vec<u8>, Oid)]) -> bool;

#[cold]
pub(crate) fn mismatch(fault: &str) -> Error {
    Error::new(
        SqlState::DatatypeMismatch,
        format!("the function's declaration does not fit the pg_scram library: it {fault}"),
        "Install the library that belongs to this version of the extension, and reconnect.",
    )
}
