//! pg_hba as the server parses it, and the server's regular expressions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::{Duration, SystemTime};

use pgrx::pg_sys::{self, Oid, ffi::pg_guard_ffi_boundary};
use scram_core::audit::hba::{File, Regex, Row};
use scram_core::text;

use super::scan::{From16, Source, scan};
use super::{Array, Text, encoding, guc, memory, version};

pub fn read() -> scram_core::Result<File> {
    // SAFETY: the server sets both at its start, and the name is terminated.
    let (main, loaded) = unsafe { (memory::c_bytes(pg_sys::HbaFileName), pg_sys::PgReloadTime) };
    let main = Path::new(OsStr::from_bytes(main.unwrap_or_default()));
    let mut sources = Sources::default();
    let mut rows = Vec::new();
    // The server's function raises an error if it cannot open the file.
    if sources.lines(main).is_some() {
        scan!(Source::HbaFileRules, |file_name: From16<Option<Text>>,
                                     line_number: Option<i32>,
                                     r#type: Option<Text>,
                                     database: Option<Array<Text>>,
                                     user_name: Option<Array<Text>>,
                                     address: Option<Text>,
                                     netmask: Option<Text>,
                                     auth_method: Option<Text>,
                                     error: Option<Text>| {
            let (kind, databases, users, method) = (r#type, database, user_name, auth_method);
            let path =
                file_name.0.flatten().map_or(main, |file| Path::new(OsStr::from_bytes(file.0)));
            let short = main.parent().and_then(|folder| path.strip_prefix(folder).ok());
            let number = line_number.unwrap_or(0);
            let word = |value: Option<Text>| value.map(|value| text::from_bytes(&value));
            let tokens = |list: Option<Array<Text>>| {
                list.iter().flat_map(Array::iter).flatten().map(|token| token.to_vec()).collect()
            };
            rows.push(Row {
                file: encoding::name(short.unwrap_or(path).as_os_str().as_bytes()),
                number,
                kind: word(kind),
                databases: tokens(databases),
                users: tokens(users),
                address: word(address),
                netmask: word(netmask),
                method: word(method).unwrap_or_default(),
                has_error: error.is_some(),
                source: sources.line(path, number),
            });
        })?;
    }
    const SERVER_EPOCH: Duration = Duration::from_secs(946_684_800);
    let loaded =
        SystemTime::UNIX_EPOCH + SERVER_EPOCH + Duration::from_micros(loaded.unsigned_abs());
    let is_newer =
        |path: &PathBuf| path.metadata().and_then(|m| m.modified()).is_ok_and(|at| at > loaded);
    Ok(File {
        rows,
        tls_is_on: guc::text("ssl").as_deref() == Some("on"),
        is_stale: sources.0.keys().any(is_newer),
        regex: version::HAS_HBA_REGEXES.then(regex),
    })
}

/// The lines of each file, if it can be read.
#[derive(Default)]
struct Sources(HashMap<PathBuf, Option<Vec<Vec<u8>>>>);

impl Sources {
    fn lines(&mut self, path: &Path) -> Option<&Vec<Vec<u8>>> {
        let read = || {
            let text = std::fs::read(path).ok()?;
            Some(
                text.split(|&byte| byte == b'\n')
                    .map(|line| line.trim_ascii_end().to_vec())
                    .collect(),
            )
        };
        self.0.entry(path.into()).or_insert_with(read).as_ref()
    }

    /// A rule with its continuation lines and without its comment.
    fn line(&mut self, path: &Path, number: i32) -> Option<Vec<u8>> {
        let mut rule = Vec::new();
        for line in self.lines(path)?.get(usize::try_from(number - 1).ok()?..)? {
            rule.extend(line);
            if rule.pop_if(|last| *last == b'\\').is_none() {
                break;
            }
        }
        let mut is_quoted = false;
        let is_rule = |&byte: &u8| {
            is_quoted ^= byte == b'"';
            is_quoted || byte != b'#'
        };
        Some(rule.into_iter().take_while(is_rule).collect())
    }
}

unsafe extern "C-unwind" {
    fn pg_regcomp(
        regex: *mut c_void,
        pattern: *const u32,
        length: usize,
        flags: c_int,
        collation: Oid,
    ) -> c_int;
    fn pg_regexec(
        regex: *mut c_void,
        text: *const u32,
        length: usize,
        start: usize,
        details: *mut c_void,
        captures: usize,
        matches: *mut c_void,
        flags: c_int,
    ) -> c_int;
}

/// Matches a byte at a time under the C collation, as a login does before it has a database.
fn regex() -> Regex {
    const REG_ADVANCED: c_int = 3;
    /// Several times the size of `regex_t`, which the bindings lack.
    const ROOM: usize = 512;
    let wide = |bytes: &[u8]| -> Vec<u32> { bytes.iter().map(|&byte| byte.into()).collect() };
    let context = memory::Context::new();
    let compiled = RefCell::new(HashMap::<Vec<u8>, Option<*mut c_void>>::new());
    Box::new(move |pattern, name| {
        let mut compiled = compiled.borrow_mut();
        // SAFETY: each call reads as many characters as it is told. A compiled pattern is in the
        // context that the closure owns.
        context.run(|| unsafe {
            if !compiled.contains_key(pattern) {
                let (regex, text) = (pg_sys::palloc0(ROOM), wide(pattern));
                let collation = pg_sys::C_COLLATION_OID;
                let status = pg_guard_ffi_boundary(|| {
                    pg_regcomp(regex, text.as_ptr(), text.len(), REG_ADVANCED, collation)
                });
                compiled.insert(pattern.to_vec(), (status == 0).then_some(regex));
            }
            let name = wide(name);
            compiled[pattern].is_some_and(|regex| {
                pg_guard_ffi_boundary(|| {
                    pg_regexec(regex, name.as_ptr(), name.len(), 0, null_mut(), 0, null_mut(), 0)
                        == 0
                })
            })
        })
    })
}
