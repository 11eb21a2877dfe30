//! Masks the secrets in each field of one entry of the log.

use std::ops::Range;

use memchr::memmem;

use crate::base::ReserveOrFail;
use crate::redact::masks::{Masks, add_at};
use crate::redact::neighbours::{mask_audit_line, search_plan};
use crate::redact::prose::{
    quotations, search_parameters, search_setting, secrets_of_deadlock, secrets_of_prose,
};
use crate::redact::secrets::{Secrets, Suspicion, Syntax};
use crate::redact::text::secrets_of_statement;

/// One value for each text of an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields<T> {
    pub message: T,
    pub detail: T,
    /// The detail that the log gets in place of the client's.
    pub detail_for_log: T,
    pub hint: T,
    pub context: T,
    pub internal_query: T,
    pub statement: T,
}

#[derive(Clone, Copy, Default)]
pub struct LogEntry<'a> {
    /// A text that the entry lacks is empty.
    pub texts: Fields<&'a [u8]>,
    /// The message's format, before it was translated.
    pub format: &'a [u8],
    pub sqlstate: [u8; 5],
    pub is_error: bool,
    /// The offset of the error's cause in the statement, or in the internal query.
    pub position: Option<usize>,
    pub internal_position: Option<usize>,
}

/// What is known of the statement that the client has sent.
#[derive(Clone, Copy)]
pub struct RunningStatement<'a> {
    /// Found with no suspicion.
    pub secrets: &'a Secrets,
    /// Part of it may have run.
    pub has_parsed: bool,
    /// One of our functions that take a secret has been called.
    pub has_handled_secret: bool,
}

#[derive(Debug, Default)]
pub struct MaskedEntry {
    /// `None` for a text that stays as it is.
    pub texts: Fields<Option<Vec<u8>>>,
    /// These have moved with their texts, or they would show the length of a secret.
    pub position: Option<usize>,
    pub internal_position: Option<usize>,
}

impl<T> Fields<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Fields<U> {
        Fields {
            message: change(self.message),
            detail: change(self.detail),
            detail_for_log: change(self.detail_for_log),
            hint: change(self.hint),
            context: change(self.context),
            internal_query: change(self.internal_query),
            statement: change(self.statement),
        }
    }

    /// All but the statement, which the server keeps apart from the others.
    pub fn of_report(self) -> [T; 6] {
        [
            self.message,
            self.detail,
            self.detail_for_log,
            self.hint,
            self.context,
            self.internal_query,
        ]
    }
}

impl RunningStatement<'_> {
    /// A function of the user's may have passed any of its arguments on to ours.
    pub fn suspicion(&self) -> Suspicion {
        let is_explained = self.secrets.exist || self.secrets.calls_our_function;
        if self.has_handled_secret && !is_explained { Suspicion::Indirect } else { Suspicion::None }
    }
}

impl LogEntry<'_> {
    fn mistake(&self, has_run: bool) -> Option<Suspicion> {
        match &self.sqlstate {
            // These come before the server knows whether the statement parses.
            _ if self.format == b"parse %s: %s" => Some(Suspicion::SyntaxError { has_run }),
            b"22P06" if !has_run => Some(Suspicion::SyntaxError { has_run }),
            _ if !self.is_error => None,
            b"42601" => Some(Suspicion::SyntaxError { has_run }),
            // An unknown or ambiguous function, an unknown schema or column, or a constant of the wrong type.
            b"42883" | b"42725" | b"3F000" | b"42703" => Some(Suspicion::WrongCall { has_run }),
            b"22P02" if self.position.or(self.internal_position).is_some() => {
                Some(Suspicion::WrongCall { has_run })
            }
            _ => None,
        }
    }

    /// `context` has the secrets of the statements that the client's own has run.
    fn suspicion(&self, statement: RunningStatement, context: &Secrets) -> Suspicion {
        // With two arguments swapped, the role that does not exist is the password.
        let is_about_name = matches!(&self.sqlstate, b"42704" | b"42622");
        let is_built =
            context.are_indirect || memmem::find(self.texts.context, b"EXECUTE").is_some();
        if statement.has_handled_secret
            && is_about_name
            && statement.secrets.exist
            && statement.secrets.calls_our_function
            || context.exist && is_built && !statement.secrets.exist
        {
            return Suspicion::Indirect;
        }
        match statement.suspicion() {
            Suspicion::None => self.mistake(statement.has_parsed).unwrap_or(Suspicion::None),
            suspicion => suspicion,
        }
    }
}

pub fn mask_entry(entry: &LogEntry, statement: RunningStatement, syntax: Syntax) -> MaskedEntry {
    let texts = &entry.texts;
    let in_internal_query =
        |suspicion| secrets_of_statement(texts.internal_query, syntax, suspicion);
    let in_context = |suspicion| secrets_of_prose(texts.context, syntax, suspicion);
    let mut internal = in_internal_query(entry.mistake(false).unwrap_or(Suspicion::None));
    let mut context = in_context(Suspicion::None);
    context.exist |= internal.exist;
    let read_again;
    let outer = match entry.suspicion(statement, &context) {
        Suspicion::None => statement.secrets,
        suspicion => {
            read_again = secrets_of_statement(texts.statement, syntax, suspicion);
            &read_again
        }
    };
    if outer.are_indirect {
        context.masks.add(in_context(Suspicion::Indirect).masks.ranges());
        internal.masks.add(in_internal_query(Suspicion::Indirect).masks.ranges());
    }
    let mut parameters = Vec::new();
    search_parameters(texts.context, &outer.parameters, syntax, &mut parameters);
    context.masks.add(&parameters);

    let masker = Masker {
        entry,
        outer,
        internal: &internal,
        has_secrets: outer.exist || context.exist,
        syntax,
    };
    let LogEntry { mut position, mut internal_position, .. } = *entry;
    let texts = Fields {
        message: masker.message(),
        detail: masked(texts.detail, &masker.detail(texts.detail), None),
        detail_for_log: masked(texts.detail_for_log, &masker.detail(texts.detail_for_log), None),
        hint: masked(texts.hint, &Masks::new(masker.sentence(texts.hint)), None),
        context: masked(texts.context, &context.masks, None),
        internal_query: masked(texts.internal_query, &internal.masks, internal_position.as_mut()),
        statement: masked(texts.statement, &outer.masks, position.as_mut()),
    };
    MaskedEntry { texts, position, internal_position }
}

fn masked(text: &[u8], masks: &Masks, mut offset: Option<&mut usize>) -> Option<Vec<u8>> {
    (!masks.is_empty()).then(|| masks.apply_with_offsets(text, offset.as_mut_slice(), false))
}

/// Finds the secrets in the fields that are sentences.
struct Masker<'a> {
    entry: &'a LogEntry<'a>,
    outer: &'a Secrets,
    internal: &'a Secrets,
    /// The statement has secrets, or one that it has run.
    has_secrets: bool,
    syntax: Syntax,
}

impl Masker<'_> {
    fn message(&self) -> Option<Vec<u8>> {
        let LogEntry { texts: Fields { message, statement, .. }, format, .. } = *self.entry;
        let mut ranges = Vec::new();
        if message.starts_with(b"AUDIT: ") && format.starts_with(b"AUDIT: ") {
            return mask_audit_line(message, self.outer, self.syntax);
        } else if format.ends_with(b"plan:\n%s") {
            let start = memchr::memchr(b'\n', message).map_or(0, |at| at + 1);
            let plan = search_plan(
                &message[start..],
                self.outer,
                |text| self.own_length(text),
                self.syntax,
            );
            add_at(start, &plan, &mut ranges);
        } else if let Some(before) = message
            .strip_suffix(statement)
            .filter(|before| before.ends_with(b" ") && !statement.is_empty())
        {
            ranges = self.sentence(before);
            add_at(before.len(), self.outer.masks.ranges(), &mut ranges);
        } else {
            ranges = self.sentence(message);
            if memmem::find(format, b"parameter \"%s\"").is_some() {
                search_setting(message, self.syntax, &mut ranges);
            }
        }
        masked(message, &Masks::new(ranges), None)
    }

    /// The length of the client's statement at the start of `text`, where it may be masked already.
    fn own_length(&self, text: &[u8]) -> Option<usize> {
        let statement = self.entry.texts.statement;
        let length =
            |own: &[u8]| (text.strip_prefix(own)?.first() == Some(&b'\n')).then_some(own.len());
        length(statement)
            .or_else(|| length(&self.outer.masks.apply(statement)))
            .filter(|&length| length > 0)
    }

    fn detail(&self, detail: &[u8]) -> Masks {
        let mut ranges = Vec::new();
        if self.entry.sqlstate == *b"40P01" {
            return secrets_of_deadlock(detail, self.syntax).masks;
        } else if self.entry.format == b"%s:" && self.has_secrets {
            // `debug_print_parse` and the like show a tree, in which a constant is the numbers of its bytes.
            ranges.push_or_fail(0..detail.len());
        } else if !detail.is_empty() {
            ranges = self.sentence(detail);
            search_parameters(detail, &self.outer.parameters, self.syntax, &mut ranges);
        }
        Masks::new(ranges)
    }

    fn sentence(&self, text: &[u8]) -> Vec<Range<usize>> {
        let suspicion = self.outer.suspicion_of_nested();
        let mut ranges = secrets_of_prose(text, self.syntax, suspicion).masks.into_ranges();
        if self.has_secrets && !text.is_empty() {
            let echoes = self.echoes(text);
            ranges.reserve_or_fail(echoes.len()).extend(echoes);
        }
        ranges
    }

    /// The quotations in which an error may repeat a secret.
    ///
    /// They are not found by comparing them with the secret. If the password were `postgres`, masking that name in
    /// a message would give it away.
    fn echoes(&self, text: &[u8]) -> Vec<Range<usize>> {
        /// Each quotation is looked for in the statement, so only this many are.
        const MOST_COMPARED: usize = 8;
        let LogEntry { texts, position, internal_position, sqlstate, .. } = *self.entry;
        let is_at_secret = position
            .map(|at| self.outer.masks.covers(at))
            .or(internal_position.map(|at| self.internal.masks.covers(at)));
        let quotes_any_input = matches!(&sqlstate, [b'2', b'2', ..] | b"42601" | b"42622");
        // libpq quotes the part of a connection string that it cannot use, and much else.
        let quotes_connection = sqlstate.starts_with(b"08");
        let mut quoted = match is_at_secret {
            Some(true) => return quotations(text),
            None if quotes_any_input || quotes_connection => quotations(text),
            _ => return Vec::new(),
        };
        let shown = self.outer.masks.apply(texts.statement);
        let mut compared = 0;
        quoted.retain(|range| {
            let is_in = |statement: &[u8]| memmem::find(statement, &text[range.clone()]).is_some();
            compared += 1;
            compared > MOST_COMPARED
                || !is_in(&shown)
                    && (quotes_any_input || is_in(texts.statement) || is_in(texts.context))
        });
        quoted
    }
}
