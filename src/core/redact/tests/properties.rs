//! What must hold for any text at all.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::redact::lexer::{Strings, literals};
use crate::redact::log_entry::{Fields, LogEntry, RunningStatement, mask_entry};
use crate::redact::secrets::{Suspicion, Syntax};
use crate::redact::text::secrets_of_statement;

/// It has no number and no SET, whose values are the only other things that are masked.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "ALTER ROLE r ", "PASSWORD ", "password=", "host=h ", "DO ", "OPTIONS (", "scram.verifier(", "format(", "%L", "'",
    "'", "''", "'a' ", "E'", "U&'", "\\", "\"", "$$", "$a$", "$1 = ", "--", "/*", "*/", "\n", " ", ";", ",", ")", "=>",
    "é", "p://u:", "@", "?", "x", "<", ">", "SQL \"", ": ", "...", "&amp;",
];

fn texts() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..16).prop_map(|pieces| pieces.concat())
}

fn holds<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let mut runner = TestRunner::deterministic();
    for _ in 0..10 {
        let test = |value| {
            property(value);
            Ok(())
        };
        runner.run(&strategy, test).unwrap();
        runner = TestRunner::new_with_rng(Default::default(), runner.new_rng());
    }
}

#[test]
fn a_statement_that_may_have_run_is_masked_only_inside_its_literals() {
    let suspicions = [
        Suspicion::None,
        Suspicion::Indirect,
        Suspicion::SyntaxError { has_run: true },
        Suspicion::WrongCall { has_run: true },
    ];
    holds((texts(), prop::sample::select(suspicions.to_vec())), |(text, suspicion)| {
        let masks = secrets_of_statement(text.as_bytes(), Syntax::DEFAULT, suspicion).masks;
        let literals: Vec<_> = literals(text.as_bytes(), Strings::Standard).collect();
        let is_inside = |at| literals.iter().any(|literal| literal.contains(&at));
        assert!(masks.ranges().iter().cloned().flatten().all(is_inside));
        assert!(String::from_utf8(masks.apply(text.as_bytes())).is_ok());
    });
}

#[test]
fn any_entry_can_be_masked_and_stays_valid_text() {
    let formats = [
        ("", ""),
        ("AUDIT: %s", "AUDIT: ,,,,,,,"),
        ("plan:\n%s", "\nQuery Text: "),
        ("plan:\n%s", "\n<"),
        ("parameter \"%s\"", ""),
    ];
    let sqlstates = [*b"00000", *b"42601", *b"42883", *b"40P01", *b"08001"];
    let cases = (
        texts(),
        texts(),
        prop::sample::select(formats.to_vec()),
        prop::sample::select(sqlstates.to_vec()),
    );
    holds(cases, |(statement, other, (format, start), sqlstate)| {
        let (message, other) = (format!("{start}{other}"), other.as_bytes());
        let texts = Fields {
            message: message.as_bytes(),
            statement: statement.as_bytes(),
            ..Fields::<()>::default().map(|()| other)
        };
        let entry = LogEntry {
            texts,
            format: format.as_bytes(),
            sqlstate,
            is_error: true,
            position: None,
            internal_position: Some(other.len()),
        };
        let secrets = &secrets_of_statement(texts.statement, Syntax::DEFAULT, Suspicion::None);
        let masked = mask_entry(
            &entry,
            RunningStatement { secrets, has_parsed: false, has_handled_secret: false },
            Syntax::DEFAULT,
        );
        assert_eq!(
            masked.internal_position,
            Some(masked.texts.internal_query.as_deref().unwrap_or(other).len())
        );
        assert!(
            masked
                .texts
                .of_report()
                .into_iter()
                .flatten()
                .all(|text| String::from_utf8(text).is_ok())
        );
    });
}
