//! Reads a candidate pg_hba from a text, as if that were the server's file.
//!
//! The files that it names are read only for a caller who may read the server's files anyway. For any
//! other, not even their existence is looked at.

use std::path::{Path, PathBuf};

use scram_core::base::text::lookalike_in;
use scram_core::base::{CollectOrFail, ReserveOrFail};
use scram_core::hba::tokens::{Content, Files, TokenizedLine, Tokenizer, Unreadable};
use scram_core::hba::{HbaFile, ParsedLine, flatten_candidate};
use scram_core::{Error, Result, SqlState};

use crate::catalog::hba::{self, Disk};
use crate::pg::role::rights;
use crate::pg::{encoding, hba_text, server, version};

const MAX_BYTES: usize = 1 << 20;

struct CandidateFiles<'a> {
    /// The tokenizer asks for this first.
    text: Option<&'a [u8]>,
    /// `None` if the caller may not read files.
    disk: Option<Disk>,
}

impl Files for CandidateFiles<'_> {
    fn read(&mut self, path: &Path) -> Content {
        match (self.text.take(), &mut self.disk) {
            (Some(text), _) => {
                Content::Text(text.iter().copied().collect_or_fail::<Vec<_>>().into())
            }
            (None, Some(disk)) => disk.read(path),
            (None, None) => Content::Unreadable,
        }
    }

    fn list(&mut self, folder: &Path) -> Option<Vec<PathBuf>> {
        self.disk.as_mut()?.list(folder)
    }
}

/// Gives an error if the server would refuse to load such a file.
pub fn read(text: &[u8]) -> Result<HbaFile> {
    if text.len() > MAX_BYTES {
        let message = format!("the candidate has {} bytes, and the limit is 1 MB", text.len());
        let hint = "Move its long lists of names into @files.";
        return Err(Error::new(SqlState::ProgramLimitExceeded, message, hint));
    }
    if text.starts_with("\u{feff}".as_bytes()) {
        let hint = "Save it as UTF-8 without a byte order mark.";
        return Err(unloadable("candidate line 1 starts with a byte order mark", hint));
    }
    let main = server::hba_file().with_file_name("candidate");
    let may_read_files = rights::caller_may_read_files();
    let mut files = CandidateFiles { text: Some(text), disk: may_read_files.then(Disk::default) };
    let mut tokenizer = Tokenizer { files: &mut files, has_includes: version::HAS_HBA_REGEXES };
    let mut parser = Parser { main: &main, lines: Vec::new(), rows: Vec::new(), outcome: Ok(()) };
    tokenizer
        .for_each(&main, &mut |line| parser.add(line))
        .map_err(|fault| unreadable(fault, may_read_files))?;
    parser.parse_rest();
    let Parser { lines, rows, outcome, .. } = parser;
    outcome?;

    let cause =
        lines.iter().zip(&rows).find(|(_, row)| row.method.is_none()).and_then(|(line, row)| {
            let lookalike = line.fields.iter().find_map(|field| lookalike_in(&field.written));
            lookalike.map(|character| format!("it has {character}")).or(row.error.clone())
        });
    let file = HbaFile::new(&main, Ok((lines, rows)), hba::server_facts(), encoding::name);
    match file.broken.first() {
        None if !file.lines.is_empty() => Ok(file),
        _ if has_bare_carriage_returns(text) => Err(unloadable(
            "its lines end in a bare CR, which the server takes for a space",
            "Save it with LF line ends.",
        )),
        Some(line) => {
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            Err(unloadable(&format!("{line} is broken{cause}"), "Correct that line."))
        }
        None => Err(unloadable("it has no rule", "Pass the text of a whole pg_hba.conf.")),
    }
}

fn has_bare_carriage_returns(text: &[u8]) -> bool {
    text.trim_ascii().windows(2).any(|pair| pair[0] == b'\r' && !b"\r\n".contains(&pair[1]))
}

/// The server takes kilobytes for each line. So it is given a few at a time, and none after a broken one.
struct Parser<'a> {
    main: &'a Path,
    lines: Vec<TokenizedLine>,
    /// One for each of the lines that have been parsed.
    rows: Vec<ParsedLine>,
    outcome: Result<()>,
}

impl Parser<'_> {
    const LINES_AT_ONCE: usize = 500;

    fn add(&mut self, line: TokenizedLine) {
        if self.outcome.is_ok() && self.rows.last().is_none_or(|row| row.method.is_some()) {
            self.lines.push_or_fail(line);
            if self.lines.len() - self.rows.len() == Self::LINES_AT_ONCE {
                self.parse_rest();
            }
        }
    }

    fn parse_rest(&mut self) {
        let lines = &self.lines[self.rows.len()..];
        if self.outcome.is_err() || lines.is_empty() {
            return;
        }
        self.outcome = hba_text::as_pg_hba(&flatten_candidate(lines), || hba::parsed(self.main))
            .map(|rows| {
                for (row, line) in rows.into_iter().zip(lines) {
                    let is_broken = row.method.is_none();
                    self.rows.push_or_fail(ParsedLine {
                        path: line.path.clone(),
                        number: line.number,
                        ..row
                    });
                    if is_broken {
                        break;
                    }
                }
            });
        self.lines.truncate(self.rows.len());
    }
}

fn unloadable(cause: &str, hint: &str) -> Error {
    let message = format!("the server could not load the candidate: {cause}");
    Error::new(SqlState::ConfigFileError, message, hint)
}

fn unreadable(Unreadable(place): Unreadable, may_read_files: bool) -> Error {
    let (path, number) = place.unwrap_or_default();
    let file = encoding::name(path.file_name().unwrap_or_default().as_encoded_bytes());
    if may_read_files {
        let cause = format!("{file} line {number} names a file that cannot be read");
        return unloadable(&cause, "A relative path starts in the folder of the real pg_hba.");
    }
    Error::new(
        SqlState::InsufficientPrivilege,
        format!("permission denied to read the file that {file} line {number} names"),
        "That needs the privileges of pg_read_server_files. Or put the file's content into the text.",
    )
}
