//! Splits pg_hba into tokens as the server does, following `@file` and `include`.
//!
//! `pg_hba_file_rules` says what a line means. But it drops the quotes that turn a keyword into a
//! name, and does not say which files were read, so we need our own tokens too.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use zeroize::Zeroizing;

use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};

/// The deepest nesting of files that the server allows from PostgreSQL 16.
const MAX_DEPTH: usize = 10;
/// Earlier versions have no limit, and this one only ends a loop.
const MAX_DEPTH_BEFORE_16: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    pub text: Vec<u8>,
    pub is_quoted: bool,
}

pub struct Field {
    /// With each `@file` replaced by what it holds.
    pub tokens: Vec<Token>,
    pub written: Vec<u8>,
}

pub struct TokenizedLine {
    pub path: PathBuf,
    pub number: i32,
    pub fields: Vec<Field>,
}

pub enum Content {
    Text(Zeroizing<Vec<u8>>),
    Missing,
    Unreadable,
}

pub trait Files {
    fn read(&mut self, path: &Path) -> Content;
    /// The paths of the files in a folder.
    fn list(&mut self, folder: &Path) -> Option<Vec<PathBuf>>;
}

/// The line that names a file which cannot be read; `None` if it is pg_hba itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Unreadable(pub Option<(PathBuf, i32)>);

pub struct Tokenizer<'a> {
    pub files: &'a mut dyn Files,
    /// PostgreSQL 16 added `include`, `include_if_exists` and `include_dir`.
    pub has_includes: bool,
}

impl Tokenizer<'_> {
    pub fn run(&mut self, main: &Path) -> Result<Vec<TokenizedLine>, Unreadable> {
        let mut lines = Vec::new();
        self.for_each(main, &mut |line| lines.push_or_fail(line))?;
        Ok(lines)
    }

    pub fn for_each(
        &mut self,
        main: &Path,
        keep: &mut dyn FnMut(TokenizedLine),
    ) -> Result<(), Unreadable> {
        self.file(main, false, 0, keep)
    }

    fn file(
        &mut self,
        path: &Path,
        may_be_missing: bool,
        depth: usize,
        keep: &mut dyn FnMut(TokenizedLine),
    ) -> Result<(), Unreadable> {
        let max_depth = if self.has_includes { MAX_DEPTH } else { MAX_DEPTH_BEFORE_16 };
        let text = match self.files.read(path) {
            Content::Text(text) if depth <= max_depth => text,
            Content::Missing if may_be_missing => return Ok(()),
            _ => return Err(Unreadable(None)),
        };
        for (number, line) in logical_lines(&text) {
            check_for_interrupts();
            self.line(path, number, &line, depth, keep)
                .map_err(|Unreadable(inner)| Unreadable(inner.or(Some((path.into(), number)))))?;
        }
        Ok(())
    }

    fn line(
        &mut self,
        path: &Path,
        number: i32,
        text: &[u8],
        depth: usize,
        keep: &mut dyn FnMut(TokenizedLine),
    ) -> Result<(), Unreadable> {
        let mut fields = Vec::new();
        for Field { tokens: given, written } in split(text) {
            let mut tokens = Vec::new();
            for token in given {
                let file_name = token
                    .text
                    .strip_prefix(b"@")
                    .filter(|name| !name.is_empty() && !token.is_quoted);
                let Some(name) = file_name else {
                    tokens.push_or_fail(token);
                    continue;
                };
                self.file(&beside(path, name), false, depth + 1, &mut |line| {
                    let fields = line.fields.into_iter();
                    fields.flat_map(|field| field.tokens).collect_into_or_fail(&mut tokens);
                })?;
            }
            if !tokens.is_empty() {
                fields.push_or_fail(Field { tokens, written });
            }
        }
        if self.has_includes
            && let [directive, name] = &fields[..]
        {
            let target = beside(path, &name.tokens[0].text);
            match &directive.tokens[0].text[..] {
                b"include" => return self.file(&target, false, depth + 1, keep),
                b"include_if_exists" => return self.file(&target, true, depth + 1, keep),
                b"include_dir" => {
                    let mut paths = self.files.list(&target).ok_or(Unreadable(None))?;
                    paths.retain(|path| is_included(path));
                    paths.sort_unstable();
                    return paths.iter().try_for_each(|p| self.file(p, false, depth + 1, keep));
                }
                _ => {}
            }
        }
        if !fields.is_empty() {
            keep(TokenizedLine { path: path.into(), number, fields });
        }
        Ok(())
    }
}

fn is_included(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.ends_with(b".conf") && !name.starts_with(b".")
}

/// The path `name`, taken from the folder of `outer`. As in the server, `..` does not follow links.
fn beside(outer: &Path, name: &[u8]) -> PathBuf {
    let name = Path::new(OsStr::from_bytes(name));
    if name.is_absolute() {
        return name.into();
    }
    let mut path = outer.parent().unwrap_or(outer).to_owned();
    for component in name.components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            other => path.push(other),
        }
    }
    path
}

/// Each line with its continuations, and its number.
fn logical_lines(text: &[u8]) -> impl Iterator<Item = (i32, Zeroizing<Vec<u8>>)> {
    let mut physical = (1..).zip(text.split(|&byte| byte == b'\n'));
    std::iter::from_fn(move || {
        let mut first = None;
        let mut line = Zeroizing::new(Vec::new());
        for (number, part) in physical.by_ref() {
            first = first.or(Some(number));
            let part = &part[..part.iter().rposition(|&b| b != b'\r').map_or(0, |last| last + 1)];
            let continued = part.strip_suffix(b"\\");
            line.reserve_or_fail(part.len()).extend_from_slice(continued.unwrap_or(part));
            if continued.is_none() {
                break;
            }
        }
        Some((first?, line))
    })
}

/// The fields of one line, with no `@file` replaced.
pub fn split(mut rest: &[u8]) -> Vec<Field> {
    let mut fields = Vec::<Field>::new();
    let mut is_list = false;
    while let Some((token, written)) = next_token(&mut rest) {
        match fields.last_mut().filter(|_| is_list) {
            Some(field) => {
                field.tokens.push_or_fail(token);
                field.written.reserve_or_fail(written.len() + 1).extend(b",".iter().chain(written));
            }
            None => fields.push_or_fail(Field {
                tokens: vec![token],
                written: written.iter().copied().collect_or_fail(),
            }),
        }
        is_list = rest.starts_with(b",");
    }
    fields
}

/// The token, and how it was written.
fn next_token<'a>(rest: &mut &'a [u8]) -> Option<(Token, &'a [u8])> {
    let is_separator = |byte: &u8| b" \t\r,".contains(byte);
    let text = &rest[rest.iter().position(|byte| !is_separator(byte))?..];
    let mut token = Token { text: Vec::new(), is_quoted: false };
    let mut in_quotes = false;
    let mut has_just_closed = false;
    let mut length = 0;
    for byte in text {
        if !in_quotes && (is_separator(byte) || *byte == b'#') {
            break;
        }
        length += 1;
        // Two quotes within quotes stand for one.
        if *byte != b'"' || has_just_closed {
            token.text.push_or_fail(*byte);
        }
        has_just_closed = *byte == b'"' && in_quotes;
        if *byte == b'"' {
            in_quotes = !in_quotes;
            token.is_quoted |= token.text.is_empty();
        }
    }
    let (written, after) = text.split_at(length);
    *rest = after;
    (length > 0).then_some((token, written))
}

/// The options of a line: `name=value`, from the fields that follow its method.
pub fn options(fields: &[Field]) -> impl Iterator<Item = (&[u8], &[u8])> {
    fields.iter().flat_map(|field| &field.tokens).filter_map(|token| {
        let equals = token.text.iter().position(|&byte| byte == b'=')?;
        Some((&token.text[..equals], &token.text[equals + 1..]))
    })
}
