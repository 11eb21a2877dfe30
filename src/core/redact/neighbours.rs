//! Finds the secrets in the messages of pgaudit and auto_explain, which have formats of their own.

use std::ops::Range;

use memchr::{memchr, memmem};

use crate::base::{CollectOrFail, ReserveOrFail, memory};
use crate::redact::lexer::{Lexer, TokenKind};
use crate::redact::masks::{MASK, Masks, add_at};
use crate::redact::prose::{search_parameters, secrets_of_prose};
use crate::redact::quoting::Quoting;
use crate::redact::secrets::{SecretParameters, Secrets, Suspicion, Syntax};
use crate::redact::text::{secrets_of_statement, secrets_of_value};
use crate::redact::values::first_unescaped;

/// pg_stat_statements is shown a masked copy of a command, which is appended to the text after this. No text that
/// parses has a backslash outside its quotes, so nobody else can write it.
pub const COPY_FOLLOWS: &str = "\n\\ as pg_scram shows it:\n";

/// The text as it was before a masked copy was appended.
pub fn without_copy(text: &[u8], syntax: Syntax) -> &[u8] {
    if memmem::find(text, COPY_FOLLOWS.as_bytes()).is_none() {
        return text;
    }
    let backslash =
        Lexer::new(text, syntax.strings).find(|token| token.kind == TokenKind::Symbol(b'\\'));
    let end = backslash.map(|token| token.range.start.saturating_sub(1));
    end.filter(|&end| {
        text[end..].starts_with(COPY_FOLLOWS.as_bytes())
            && Lexer::new(&text[..end], syntax.strings).is_well_formed()
    })
    .map_or(text, |end| &text[..end])
}

/// The content of each field of a line of CSV, and how it is quoted.
fn csv_fields(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Quoting)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text.get(start..)?;
        let mut is_quoted = false;
        let length = rest.iter().position(|&byte| {
            is_quoted ^= byte == b'"';
            byte == b',' && !is_quoted
        });
        let field = start..start + length.unwrap_or(rest.len());
        start = field.end + 1;
        Some(match text[field.clone()] {
            [b'"', .., b'"'] => (field.start + 1..field.end - 1, Quoting::Csv),
            _ => (field, Quoting::Verbatim),
        })
    })
}

/// Returns `None` if the line of pgaudit stays as it is. `outer` has the secrets of the client's statement.
pub(super) fn mask_audit_line(line: &[u8], outer: &Secrets, syntax: Syntax) -> Option<Vec<u8>> {
    const FIELDS_BEFORE_STATEMENT: usize = 7;
    let mut fields = csv_fields(line).skip(FIELDS_BEFORE_STATEMENT);
    let (statement, quoting) = fields.next()?;
    let (mut ranges, mut secret, mut original) = (Vec::new(), SecretParameters::default(), None);
    quoting.search(line, statement.clone(), &mut ranges, |text| {
        let own = without_copy(text, syntax);
        let secrets = secrets_of_statement(own, syntax, outer.suspicion_of_nested());
        original = (own.len() < text.len()).then(|| secrets.masks.apply(own));
        secret = secrets.parameters;
        secrets.masks.into_ranges()
    });
    if let Some((parameters, quoting)) = fields.next() {
        quoting.search(line, parameters, &mut ranges, |list| secret_values(list, &secret, syntax));
    }
    let (mut start, mut end) = (statement.start, statement.end);
    let masks = Some(Masks::new(ranges)).filter(|masks| !masks.is_empty() || original.is_some())?;
    let masked = masks.apply_with_offsets(line, &mut [&mut start, &mut end], false);
    let Some(original) = original else { return Some(masked) };
    // The copy has line breaks, so the field is in quotes.
    let mut line: Vec<u8> = memory::with_capacity(masked.len() + original.len() + MASK.len());
    line.extend_from_slice(&masked[..start - 1]);
    write_csv_field(&original, &mut line);
    line.extend_from_slice(&masked[end + 1..]);
    Some(line)
}

fn write_csv_field(value: &[u8], line: &mut Vec<u8>) {
    let quote = value.iter().any(|byte| b",\"\n\r".contains(byte)).then_some(b'"');
    let doubled =
        value.iter().flat_map(|&byte| std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
    quote.into_iter().chain(doubled).chain(quote).collect_into_or_fail(line);
}

/// The secrets in pgaudit's list of parameters, which is CSV again.
fn secret_values(list: &[u8], secret: &SecretParameters, syntax: Syntax) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    if [&b"<none>"[..], b"<not logged>", b"<previously logged>"].contains(&list) {
        return ranges;
    }
    for (number, (value, quoting)) in (1..).zip(csv_fields(list)) {
        if secret.contains(number) {
            let quotes = usize::from(quoting == Quoting::Csv);
            ranges.push_or_fail(value.start - quotes..value.end + quotes);
        } else {
            quoting
                .search(list, value, &mut ranges, |value| secrets_of_value(value, syntax, false));
        }
    }
    ranges
}

/// A plan shows the constants and the parameters of its statement in whatever form the planner has given them. So if
/// the statement has a secret, all the literals of the plan are masked.
///
/// `own_length` says how much of a text is the statement that the client sent, if it starts with that.
pub(super) fn search_plan(
    plan: &[u8],
    outer: &Secrets,
    own_length: impl Fn(&[u8]) -> Option<usize>,
    syntax: Syntax,
) -> Vec<Range<usize>> {
    const TEXT_FORMAT: &[u8] = b"Query Text: ";
    let mut ranges = Vec::new();
    let mut suspicion = outer.suspicion_of_nested();
    let mut secret = outer.parameters.clone();
    let mut is_statement = true;
    let mut search = |text: &[u8]| {
        let mut ranges = Vec::new();
        let secrets = match std::mem::take(&mut is_statement) {
            true => secrets_of_statement(text, syntax, suspicion),
            false => secrets_of_prose(text, syntax, suspicion),
        };
        if secrets.exist {
            suspicion = Suspicion::Indirect;
            secret.are_all = true;
        }
        add_at(0, secrets.masks.ranges(), &mut ranges);
        search_parameters(text, &secret, syntax, &mut ranges);
        ranges
    };
    match plan
        .strip_prefix(TEXT_FORMAT)
        .filter(|rest| !rest.starts_with(b"\"") || own_length(rest).is_some())
    {
        Some(rest) => {
            // Nothing marks the end of another statement. So it is searched with the plan, and then masked with it.
            let length = own_length(rest);
            add_at(TEXT_FORMAT.len(), &search(&rest[..length.unwrap_or(rest.len())]), &mut ranges);
            let start = TEXT_FORMAT.len() + length.unwrap_or(0);
            add_at(start, &search(&plan[start..]), &mut ranges);
        }
        None if plan.starts_with(b"<") => {
            xml_values(plan)
                .for_each(|value| Quoting::Xml.search(plan, value, &mut ranges, &mut search));
        }
        None => json_values(plan)
            .for_each(|value| Quoting::Json.search(plan, value, &mut ranges, &mut search)),
    }
    ranges
}

/// The content of each element that has text.
fn xml_values(plan: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let starts = [0].into_iter().chain(memchr::memchr_iter(b'<', plan));
    let contents = starts
        .zip(memchr::memchr_iter(b'<', plan))
        .filter_map(|(tag, end)| Some(tag + memchr(b'>', &plan[tag..end])? + 1..end));
    contents.filter(|content| !plan[content.clone()].trim_ascii().is_empty())
}

/// The content of each string that is no key. YAML quotes its strings in the same way.
fn json_values(plan: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    let strings = std::iter::from_fn(move || {
        let start = at + memchr(b'"', plan.get(at..)?)? + 1;
        at = first_unescaped(plan, start, |byte| byte == b'"') + 1;
        Some(start..at - 1)
    });
    strings.filter(|string| plan.get(string.end + 1) != Some(&b':'))
}
