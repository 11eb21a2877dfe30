//! Parses the accepted file.
//!
//! The toml crate does the parsing. This file allows for how people really save and type it, such
//! as UTF-16 or a quoted date, and makes every error name its line.

use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;
use toml::value::{Date, Datetime, Value};

use crate::audit::accepted::entry::{AcceptedEntry, Subject};
use crate::audit::rules::table::{Code, RULES};
use crate::base::text::lookalike_in;
use crate::base::{ReserveOrFail, check_for_interrupts, file, memory};
use crate::hba::tokens;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    accept: Vec<Spanned<Table>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    code: Spanned<String>,
    role: Option<String>,
    rule: Option<String>,
    setting: Option<String>,
    object: Option<String>,
    reason: Spanned<String>,
    until: Spanned<Value>,
}

/// The position of an error in the text, and a clause that describes it.
type Fault = (Range<usize>, String);

/// `from_utf8` turns UTF-8 into text of the database's encoding. The error names the line and the
/// cause.
pub fn parse_accepted_file(
    bytes: &[u8],
    from_utf8: impl Fn(&str) -> String,
) -> Result<Vec<AcceptedEntry>, String> {
    /// The most bytes that the toml crate has been seen to allocate for each byte of its input.
    const EXPANSION: usize = 100;
    memory::require_free(EXPANSION * bytes.len());
    let text = decode(bytes)?;
    let explain = |(place, cause): Fault| {
        let line = line_at(text.as_bytes(), place.start);
        // The parser points at the character, just past it, or at the word that holds it.
        let near = &text.as_bytes()[place.start.saturating_sub(3)..text.len().min(place.end + 3)];
        match lookalike_in(near.split(|&byte| byte == b'#').next().unwrap_or_default()) {
            Some(character) => format!("line {line}: it has {character}; type the line again"),
            None => format!("line {line}: {}", from_utf8(&cause)),
        }
    };
    let document: Document = toml::from_str(&text).map_err(|error| {
        explain((error.span().unwrap_or(0..0), error.message().chars().take(200).collect()))
    })?;
    let mut entries = Vec::new();
    for table in document.accept {
        check_for_interrupts();
        entries.push_or_fail(entry(table, &from_utf8).map_err(explain)?);
    }
    Ok(entries)
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let bytes = file::in_utf8(bytes.to_vec().into())
        .map_err(|error| format!("line 1: {}", error.message))?;
    let not_utf8 = |offset| {
        format!("line {}: it is not UTF-8; save the file as UTF-8", line_at(&bytes, offset))
    };
    // UTF-16 without a byte order mark has these, and TOML never does.
    if let Some(offset) = bytes.iter().position(|&byte| byte == 0) {
        return Err(not_utf8(offset));
    }
    let text = str::from_utf8(&bytes).map_err(|error| not_utf8(error.valid_up_to()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn entry(
    table: Spanned<Table>,
    from_utf8: impl Fn(&str) -> String,
) -> Result<AcceptedEntry, Fault> {
    let whole = table.span();
    let Table { code, role, rule, setting, object, reason, until } = table.into_inner();
    let subjects = [
        role.map(|role| Subject::Role(from_utf8(&role))),
        rule.map(|rule| Subject::Rule(from_utf8(&normal_rule(&rule)))),
        setting.map(|name| Subject::Object(from_utf8(&name.trim().to_ascii_lowercase()))),
        object.map(|object| Subject::Object(from_utf8(&object))),
    ];
    let mut subjects = subjects.into_iter().flatten();
    let subject = subjects.next().unwrap_or(Subject::None);
    if subjects.next().is_some() {
        return Err((whole, "an entry takes only one of role, rule, setting and object".into()));
    }
    if reason.get_ref().trim().is_empty() {
        return Err((reason.span(), "the reason is empty".into()));
    }
    let date = date(until.get_ref())
        .ok_or_else(|| (until.span(), "until must be a date, written as 2027-03-31".into()))?;
    Ok(AcceptedEntry {
        code: known_code(&code)?,
        subject,
        reason: from_utf8(reason.get_ref()),
        until: date,
    })
}

fn known_code(code: &Spanned<String>) -> Result<Code, Fault> {
    let is_it = |known: &Code| known.name().eq_ignore_ascii_case(code.get_ref().trim());
    RULES.iter().map(|rule| rule.code).find(is_it).ok_or_else(|| {
        let cause = if is_it(&Code::NotChecked) {
            "not_checked cannot be accepted, because it stands for what is unknown".into()
        } else {
            format!("unknown code \"{:.63}\"; scram.checks lists the codes", code.get_ref())
        };
        (code.span(), cause)
    })
}

fn date(value: &Value) -> Option<Date> {
    let Datetime { date, time, .. } = match value {
        Value::Datetime(datetime) => *datetime,
        Value::String(text) => text.trim().parse().ok()?,
        _ => return None,
    };
    date.filter(|date| time.is_none() && date.year > 0)
}

/// Writes a rule as `scram.hba_access` does, so that a line can be pasted from pg_hba with its
/// options and its comment.
fn normal_rule(rule: &str) -> String {
    let rule = rule.replace('\u{a0}', " ");
    let fields = tokens::split(rule.trim().as_bytes());
    let kept = fields
        .iter()
        .enumerate()
        .take_while(|(at, field)| *at < 4 || !field.written.contains(&b'='));
    String::from_utf8_lossy(
        &kept.map(|(_, field)| &field.written[..]).collect::<Vec<_>>().join(&b' '),
    )
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_only_looks_right_is_named() {
        let file = "[[accept]]\ncode = 'expired'\nreason = 'no\u{a0}harm' # nor\u{a0}here\nuntil = 2030-01-01\n";
        assert!(parse_accepted_file(file.as_bytes(), str::to_owned).is_ok());
        for (plain, typed, expected) in [
            ("code =", "code\u{a0}=", "line 2: it has a no-break space"),
            ("code = ", "code =\u{a0}", "line 2: it has a no-break space"),
            ("code", "\u{a0}\u{a0}code", "line 2: it has a no-break space"),
            ("]]", "]]\u{a0}", "line 1: it has a no-break space"),
            ("01-01", "01-01\u{a0}", "line 4: it has a no-break space"),
            ("'expired'", "\u{201c}expired\u{201d}", "line 2: it has a curly quote"),
        ] {
            let error = parse_accepted_file(file.replace(plain, typed).as_bytes(), str::to_owned)
                .unwrap_err();
            assert!(error.starts_with(expected), "{typed}: {error}");
        }
    }

    const PLAIN: &str = "[[accept]]\ncode = \"hba_md5\"\nrule = \"host a,b all all md5\"\nreason = \"Café\"\nuntil = 2028-02-29\n";

    fn read(bytes: &[u8]) -> Result<Vec<AcceptedEntry>, String> {
        parse_accepted_file(bytes, str::to_owned)
    }

    #[test]
    fn every_way_of_saving_and_typing_gives_the_same_entry() {
        let expected = read(PLAIN.as_bytes()).unwrap();
        assert_eq!(expected[0].last_day(), 10_286);
        for text in [
            format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
            PLAIN.replace('\n', "\r"),
            PLAIN.replace("2028-02-29", "\"2028-02-29\""),
            PLAIN.replace("hba_md5", "HBA_MD5"),
            PLAIN.replace(
                "host a,b all all md5",
                " host\ta, b   all all md5 clientcert=verify-ca # why",
            ),
        ] {
            let marked = format!("\u{feff}{text}");
            let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
            for bytes in
                [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
            {
                assert_eq!(read(&bytes).as_ref(), Ok(&expected), "{text:?}");
            }
        }
        assert_eq!(read(b"# nothing yet"), Ok(vec![]));
    }

    #[test]
    fn each_error_names_its_line_and_cause() {
        for (old, new, start) in [
            ("hba_md5", "hba_md6", "line 2: unknown code \"hba_md6\""),
            ("hba_md5", "not_checked", "line 2: not_checked cannot"),
            ("rule", "line", "line 3: unknown field `line`"),
            ("[[accept]]", "[[accepted]]", "line 1: unknown field `accepted`"),
            ("reason", "role = \"r\"\nreason", "line 1: an entry takes only one"),
            ("Café", " ", "line 4: the reason is empty"),
            ("until = 2028-02-29", "", "line 1: missing field `until`"),
            ("2028-02-29", "\"31/03/2027\"", "line 5: until must be a date"),
            ("2028-02-29", "2028-02-29T10:00:00", "line 5: until must be a date"),
            ("2028-02-29", "2027-02-29", "line 5: "),
            ("2028-02-29", &"[".repeat(100_000), "line 5: "),
            ("until", &"a.".repeat(100_000), "line "),
        ] {
            let error = read(PLAIN.replace(old, new).as_bytes()).unwrap_err();
            assert!(error.starts_with(start) && error.len() < 300, "{new:.20}: {error}");
        }
        assert!(read(b"[\0[\0a\0").unwrap_err().starts_with("line 1: it is not UTF-8"));
        assert!(read(b"\n# caf\xe9").unwrap_err().starts_with("line 2: it is not UTF-8"));
    }
}
