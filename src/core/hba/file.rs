//! All lines of pg_hba and of the files that it includes, as they are on disk.
//!
//! Each row of `pg_hba_file_rules` is paired with our own tokens for the same line. A line on which
//! the two differ counts as broken.

use std::collections::HashMap;
use std::path::Path;

use crate::base::{CollectOrFail, Name, ReserveOrFail};
use crate::hba::address::Localhost;
use crate::hba::line::{Line, ParsedLine};
use crate::hba::listeners::Listeners;
use crate::hba::tokens::{TokenizedLine, Unreadable};

/// The server's own engine: whether a pattern matches a name.
pub type Regex = Box<dyn Fn(&[u8], &[u8]) -> bool>;

/// What the meaning of pg_hba depends on, apart from its text.
pub struct ServerFacts {
    pub listeners: Listeners,
    pub localhost: Localhost,
    /// `None` before PostgreSQL 16.
    pub regex: Option<Regex>,
}

pub struct HbaFile {
    pub lines: Vec<Line>,
    /// The lines that keep the server from loading the file, each as a label.
    pub broken: Vec<String>,
    pub listeners: Listeners,
    /// `None` before PostgreSQL 16.
    pub regex: Option<Regex>,
}

/// A file is named from the folder of the main one, if it is below that.
fn short_path<'a>(main: &Path, path: &'a Path) -> &'a [u8] {
    let short = main.parent().and_then(|folder| path.strip_prefix(folder).ok());
    short.unwrap_or(path).as_os_str().as_encoded_bytes()
}

/// The label of a line of `main`, or of a file that it includes.
pub fn place_of(main: &Path, path: &Path, number: i32, name: fn(&[u8]) -> Name) -> String {
    format!("{} line {number}", name(short_path(main, path)))
}

impl HbaFile {
    /// `name` marks bytes as printable or not.
    pub fn new(
        main: &Path,
        text: Result<(Vec<TokenizedLine>, Vec<ParsedLine>), Unreadable>,
        ServerFacts { listeners, localhost, regex }: ServerFacts,
        name: fn(&[u8]) -> Name,
    ) -> Self {
        let place = |(path, number): (&Path, i32)| place_of(main, path, number, name);
        let mut file = Self { lines: Vec::new(), broken: Vec::new(), listeners, regex };
        let (texts, rows) = text.unwrap_or_else(|Unreadable(line)| {
            file.broken.extend(line.map(|(path, number)| place((&path, number))));
            Default::default()
        });
        let by_place: HashMap<_, _> =
            texts.iter().map(|t| ((&*t.path, t.number), t)).collect_or_fail();
        for row in &rows {
            let text = by_place.get(&(&*row.path, row.number));
            let has_regexes = file.regex.is_some();
            match text.and_then(|text| {
                Line::new(
                    row,
                    text,
                    name(short_path(main, &row.path)),
                    localhost,
                    has_regexes,
                    name,
                )
            }) {
                Some(line) => file.lines.push_or_fail(line),
                None => file.broken.push_or_fail(place((&row.path, row.number))),
            }
        }
        file
    }

    /// The index of one of this file's own lines.
    pub fn position_of(&self, line: &Line) -> usize {
        (std::ptr::from_ref(line).addr() - self.lines.as_ptr().addr()) / size_of::<Line>()
    }

    pub(crate) fn regex_matches(&self, pattern: &[u8], name: &[u8]) -> bool {
        self.regex.as_ref().is_some_and(|regex| regex(pattern, name))
    }

    pub fn uses_maps(&self) -> bool {
        self.lines.iter().any(|line| line.map().is_some())
    }

    /// The server refuses a file that has a broken line or no line at all, and keeps its older
    /// rules.
    pub fn loads(&self) -> bool {
        self.broken.is_empty() && !self.lines.is_empty()
    }
}
