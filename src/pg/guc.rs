//! Reads and sets the server's settings in this backend.
//!
//! The functions here ignore the caller's privileges, because the audit must see settings that the
//! caller cannot.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::PathBuf;

use pgrx::pg_sys::{GucAction, GucSource};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

use crate::pg::runtime::guard::{SecretKind, guard};
use crate::pg::runtime::memory;
use crate::pg::{encoding, version};

use scram_core::base::{DatabaseText, file};

/// The present value. This also works for a setting whose library is not loaded.
pub fn value(name: &str) -> Option<DatabaseText<'static>> {
    // SAFETY: the result is null or terminated, and is copied at once.
    let value = unsafe {
        memory::c_bytes(pg_sys::GetConfigOption(memory::c_string(name.as_bytes()), true, false))
    };
    value.map(|value| DatabaseText::new(value.to_vec()))
}

/// The same for a message, with escapes if the client could not read it.
pub fn text(name: &str) -> Option<String> {
    value(name).map(|value| encoding::shown(&value))
}

/// The file that a setting names, unless it is empty.
pub fn path(name: &str) -> Option<PathBuf> {
    value(name).filter(|value| !value.is_empty()).map(|value| file::path_of(&value))
}

/// The value as SHOW prints it, with its unit. The setting must be one that anybody may see.
pub fn shown(name: &str) -> String {
    let name = memory::c_string(name.as_bytes());
    // SAFETY: the result is null or terminated, and is copied at once.
    let value =
        unsafe { memory::c_bytes(pg_sys::GetConfigOptionByName(name, std::ptr::null_mut(), true)) };
    encoding::shown(value.unwrap_or_default())
}

pub fn int(name: &str) -> Option<i32> {
    text(name)?.parse().ok()
}

/// Whether the server would read this text as true.
pub fn is_true(text: &str) -> bool {
    let mut value = false;
    // SAFETY: the text is terminated.
    unsafe { pg_sys::parse_bool(memory::c_string(text.as_bytes()), &raw mut value) && value }
}

/// `scram_iterations`, or the fixed count of 14 and 15.
pub fn scram_iterations() -> i32 {
    int("scram_iterations").unwrap_or(scram_core::scram::STANDARD_COUNT)
}

/// A setting or a placeholder. The pointer holds until the next setting is defined.
fn find(name: &str) -> Option<*mut pg_sys::config_generic> {
    version::find_setting(&CString::new(name).ok()?)
}

pub(crate) fn needs_restart(name: &[u8]) -> bool {
    let setting = str::from_utf8(name).ok().and_then(find);
    // SAFETY: the pointer is used at once.
    setting
        .is_some_and(|setting| unsafe { (*setting).context } == pg_sys::GucContext::PGC_POSTMASTER)
}

/// Where the value that RESET would give came from.
pub(crate) fn reset_source(name: &str) -> Option<GucSource::Type> {
    // SAFETY: the pointer is used at once.
    find(name).map(|setting| unsafe { (*setting).reset_source })
}

/// The value that RESET would give, whether or not the caller may see it.
pub(crate) fn reset_value(name: &str) -> Option<String> {
    let setting = find(name)?;
    // SAFETY: the record is of the type that it says. The text is null or terminated, and is copied
    // at once.
    let value = unsafe {
        memory::c_bytes(match (*setting).vartype {
            pg_sys::config_type::PGC_STRING => (*version::as_text_setting(setting)).reset_val,
            // No session can have its own value of these.
            _ if (*setting).context <= pg_sys::GucContext::PGC_SIGHUP => return text(name),
            // None of the rest that we ask for is hidden from any role.
            _ => pg_sys::GetConfigOptionResetString((*setting).name),
        })
    };
    value.map(encoding::shown)
}

/// Makes `value` the one that RESET gives, with the authority of its source, and says whether the
/// server took it. No abort undoes that, and as the action is SAVE it is allowed in parallel mode.
pub(crate) fn set_default(name: &str, value: &[u8], source: GucSource::Type) -> bool {
    assert!(source < GucSource::PGC_S_OVERRIDE);
    set(name, value, source, pg_sys::LOG)
}

/// Sets a value for the rest of the session, as a superuser's SET does.
pub fn set_for_session(name: &str, value: &str) {
    let [name, value] = [name, value].map(|text| memory::c_string(text.as_bytes()));
    // SAFETY: both strings are terminated.
    unsafe {
        pg_sys::SetConfigOption(
            name,
            value,
            pg_sys::GucContext::PGC_SUSET,
            GucSource::PGC_S_SESSION,
        )
    }
}

fn set(name: &str, value: &[u8], source: GucSource::Type, level: u32) -> bool {
    let name = memory::c_string(name.as_bytes());
    let value = memory::c_string(value);
    let context = match source {
        ..=GucSource::PGC_S_ARGV => pg_sys::GucContext::PGC_SIGHUP,
        _ => pg_sys::GucContext::PGC_SUSET,
    };
    let action = GucAction::GUC_ACTION_SAVE;
    // SAFETY: both strings are terminated.
    unsafe {
        pg_sys::set_config_option(name, value, context, source, action, true, level as i32, false)
            != 0
    }
}

/// The flags for one of our settings. Without this one, a library that is first loaded in parallel
/// mode could not take over the values that were set before.
pub fn flags(others: GucFlags) -> GucFlags {
    others | GucFlags::from_bits_retain(version::ALLOW_IN_PARALLEL)
}

/// Runs `work` with other values, as a function's SET clause does. After an error, the
/// transaction's abort puts the old ones back.
pub(crate) fn with_values(values: &[(&str, String)], work: impl FnOnce()) {
    // SAFETY: the level is closed below.
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    for (name, value) in values {
        set(name, value.as_bytes(), GucSource::PGC_S_SESSION, pg_sys::PGERROR);
    }
    work();
    // SAFETY: the level is the one opened above.
    unsafe { pg_sys::AtEOXact_GUC(true, level) }
}

/// Runs `work` so that its debug messages reach neither the client nor the log.
pub(crate) fn without_debug_messages(work: impl FnOnce()) {
    // SAFETY: it reads plain globals.
    if unsafe { pg_sys::message_level_is_interesting(pg_sys::DEBUG1 as i32) } {
        let quiet =
            ["client_min_messages", "log_min_messages"].map(|name| (name, "warning".into()));
        return with_values(&quiet, work);
    }
    work()
}

/// The form of a text setting.
pub trait Grammar {
    const HINT: &CStr;

    /// The error is a sentence for the DETAIL.
    fn check(text: &[u8]) -> Result<(), String>;
}

/// Defines a text setting that only takes values of the form `S`.
pub fn define_checked<S: Grammar>(
    name: &'static CStr,
    description: &'static CStr,
    setting: &'static GucSetting<Option<CString>>,
    context: GucContext,
) {
    unsafe extern "C-unwind" fn check<S: Grammar>(
        value: *mut *mut c_char,
        _: *mut *mut c_void,
        _: GucSource::Type,
    ) -> bool {
        // SAFETY: the server is the caller, with a value that is null or terminated. It reads the
        // detail before it resets the context.
        unsafe {
            guard(SecretKind::Nothing, || {
                let parsed = S::check(memory::c_bytes(*value).unwrap_or_default());
                if let Err(detail) = &parsed {
                    pg_sys::GUC_check_errdetail_string = memory::c_string(detail.as_bytes());
                    pg_sys::GUC_check_errhint_string = S::HINT.as_ptr().cast_mut();
                }
                Ok(parsed.is_ok())
            })
        }
    }
    // SAFETY: the hook guards itself.
    unsafe {
        GucRegistry::define_string_guc_with_hooks(
            name,
            description,
            c"",
            setting,
            context,
            flags(GucFlags::default()),
            Some(check::<S>),
            None,
            None,
        );
    }
}
