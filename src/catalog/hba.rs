//! Reads pg_hba as it is on disk, which need not be what the server has loaded.
//!
//! The file is read twice: by the server's `pg_hba_file_rules`, and by our own tokenizer. The core
//! compares the two readings.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use scram_core::base::{CollectOrFail, DatabaseText, ReserveOrFail, file, freshness};
use scram_core::hba::tokens::{Content, Files, Tokenizer, Unreadable};
use scram_core::hba::{
    HbaFile, Listeners, Localhost, MapRules, Maps, MapsFault, ParsedLine, ServerFacts, place_of,
    without_passwords,
};
use scram_core::{Error, Result, SqlState};

use crate::pg::row::From16;
use crate::pg::runtime::message;
use crate::pg::scan::{Source, scan};
use crate::pg::sql::{Array, Text};
use crate::pg::{encoding, guc, regex, reload, server, version};

/// Reads files for the tokenizer, and notes every path on which the rules depend.
#[derive(Default)]
pub(super) struct Disk(pub Vec<PathBuf>);

impl Files for Disk {
    fn read(&mut self, path: &Path) -> Content {
        self.0.push_or_fail(path.into());
        match file::read(path, 1024) {
            Ok(text) => Content::Text(text),
            Err(error) if error.sqlstate == SqlState::UndefinedFile => Content::Missing,
            Err(_) => Content::Unreadable,
        }
    }

    fn list(&mut self, folder: &Path) -> Option<Vec<PathBuf>> {
        self.0.push_or_fail(folder.into());
        let paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
        Some(paths.filter(|path| !path.is_dir()).collect_or_fail())
    }
}

/// The rules, and the paths that they come from.
pub fn read() -> Result<(HbaFile, Vec<PathBuf>)> {
    let main = server::hba_file();
    let mut disk = Disk::default();
    let has_includes = version::HAS_HBA_REGEXES;
    // Our tokenizer goes first, because the server's function fails on a missing file and hangs on
    // a pipe.
    let text = match (Tokenizer { files: &mut disk, has_includes }).run(&main) {
        Ok(lines) => Ok((lines, parsed(&main)?)),
        Err(unreadable) => Err(unreadable),
    };
    Ok((HbaFile::new(&main, text, server_facts(), encoding::name), disk.0))
}

/// The maps of `pg_ident.conf`, and the paths that they come from.
pub fn read_maps() -> (std::result::Result<Maps, MapsFault>, Vec<PathBuf>) {
    let (main, mut disk) = (server::ident_file(), Disk::default());
    let place = |path: &Path, number| place_of(&main, path, number, encoding::name);
    let is_recent = version::HAS_HBA_REGEXES;
    let rules = MapRules {
        has_patterns: is_recent,
        regex: regex::matcher(),
        is_valid_regex: regex::is_valid,
        label: &|line| place(&line.path, line.number),
    };
    let maps = match (Tokenizer { files: &mut disk, has_includes: is_recent }).run(&main) {
        Ok(lines) => Maps::new(&lines, rules),
        Err(Unreadable(Some((path, number)))) => Err(MapsFault::Broken(place(&path, number))),
        Err(Unreadable(None)) => Err(MapsFault::Unreadable),
    };
    (maps, disk.0)
}

/// Gives an error if `pg_ident.conf` is broken, or if this pg_hba needs it and it cannot be read.
pub fn require_loadable_maps(hba: &HbaFile) -> Result<()> {
    match read_maps().0 {
        Err(MapsFault::Unreadable) if !hba.uses_maps() => Ok(()),
        maps => maps.map(drop).map_err(unloadable_maps),
    }
}

fn unloadable_maps(fault: MapsFault) -> Error {
    let cause = match fault {
        MapsFault::Unreadable => "it cannot be read".into(),
        MapsFault::Broken(line) => format!("{line} is broken"),
    };
    Error::new(
        SqlState::ConfigFileError,
        format!("the server could not load pg_ident.conf as it is on disk: {cause}"),
        "Correct it, and reload. Otherwise every client that needs a map is locked out at the next restart.",
    )
}

/// When one of these files last changed, if that can be told.
pub fn last_change(paths: &[PathBuf]) -> Option<SystemTime> {
    // `include_if_exists` may name a file that is not there.
    let existing: Vec<PathBuf> = paths.iter().filter(|p| p.exists()).cloned().collect_or_fail();
    freshness::changed_at(&existing)
}

pub(super) fn server_facts() -> ServerFacts {
    let hosts = file::read("/etc/hosts".as_ref(), 1).unwrap_or_default();
    ServerFacts {
        listeners: listeners(),
        localhost: Localhost::from_hosts(str::from_utf8(&hosts).unwrap_or_default()),
        regex: version::HAS_HBA_REGEXES.then(regex::matcher),
    }
}

pub(super) fn parsed(main: &Path) -> Result<Vec<ParsedLine>> {
    let word = |value: Option<Text>| value.map(|value| DatabaseText::new(&value[..]).to_string());
    let number = |value: Option<Text>| word(value)?.split('%').next()?.parse().ok();
    let tokens = |list: Option<Array<Text>>| {
        list.iter().flat_map(Array::iter).flatten().map(|token| token.to_vec()).collect_or_fail()
    };
    let mut rows = Vec::new();
    scan!(Source::HbaFileRules, |file_name: From16<Option<Text>>,
                                 line_number: Option<i32>,
                                 r#type: Option<Text>,
                                 database: Option<Array<Text>>,
                                 user_name: Option<Array<Text>>,
                                 address: Option<Text>,
                                 netmask: Option<Text>,
                                 auth_method: Option<Text>,
                                 error: Option<Text>| {
        rows.push_or_fail(ParsedLine {
            path: file_name.0.flatten().map_or(main.into(), |name| file::path_of(&name)),
            number: line_number.unwrap_or(0),
            kind: word(r#type),
            databases: tokens(database),
            users: tokens(user_name),
            network: number(address).zip(number(netmask)),
            method: word(auth_method),
            error: word(error).map(|error| without_passwords(&error)),
        });
    })?;
    Ok(rows)
}

fn listeners() -> Listeners {
    let setting = |name| guc::text(name).unwrap_or_default();
    let keytab =
        guc::path("krb_server_keyfile").or_else(|| Some(std::env::var_os("KRB5_KTNAME")?.into()));
    let keytab = keytab.unwrap_or_else(|| "/etc/krb5.keytab".into());
    let keytab = keytab.as_os_str().as_encoded_bytes();
    let keytab = keytab.strip_prefix(b"FILE:").unwrap_or(keytab);
    // A keytab that is not a file cannot be checked, and counts as present.
    let has_keytab = keytab.contains(&b':') || file::path_of(keytab).is_file();
    let has_socket = !setting("unix_socket_directories").trim().is_empty();
    let port = guc::int("port").unwrap_or(0);
    let sockets = |table| file::head(format!("/proc/net/{table}").as_ref());
    Listeners {
        transports: [has_socket, true, setting("ssl") == "on", has_keytab],
        families: Listeners::families(&setting("listen_addresses"), port, || {
            [sockets("tcp"), sockets("tcp6")]
        }),
    }
}

/// The rules on disk, with a warning if the server may have loaded others.
pub fn read_for_rows() -> Result<HbaFile> {
    let (file, paths) = read()?;
    let file = loadable(file)?;
    if !reload::has_loaded(&paths) {
        message::warning(
            "pg_hba may have changed after the last reload",
            "These rows are for the file on disk. Other rules may be in force until the next reload.",
        );
    }
    Ok(file)
}

/// pg_hba and the maps, for a decision that must not rest on a guess.
pub struct LoginFiles {
    pub hba: HbaFile,
    /// `None` if no line has a map.
    pub maps: Option<Maps>,
    /// The server has certainly loaded both as they are.
    pub are_loaded: bool,
}

/// Gives an error if the server would refuse to load either file.
pub fn read_loadable() -> Result<LoginFiles> {
    let (hba, mut paths) = read()?;
    let hba = loadable(hba)?;
    let mut maps = None;
    if hba.uses_maps() {
        let (read, more_paths) = read_maps();
        paths.reserve_or_fail(more_paths.len()).extend(more_paths);
        maps = Some(read.map_err(unloadable_maps)?);
    }
    Ok(LoginFiles { hba, maps, are_loaded: reload::has_loaded(&paths) })
}

/// Passes the file on, or gives an error if the server would refuse to load it.
pub fn loadable(file: HbaFile) -> Result<HbaFile> {
    if file.loads() {
        return Ok(file);
    }
    let cause = match file.broken.first() {
        Some(line) => format!("{line} is broken"),
        None => "it is empty or cannot be read".into(),
    };
    Err(Error::new(
        SqlState::ConfigFileError,
        format!("the server could not load pg_hba as it is on disk: {cause}"),
        "Correct the error that pg_hba_file_rules shows.",
    ))
}
