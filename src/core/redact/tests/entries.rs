//! What is masked in the fields of an entry of the log, in messages as the server and its extensions write them.

use crate::redact::log_entry::{Fields, LogEntry, RunningStatement, mask_entry};
use crate::redact::secrets::{Suspicion, Syntax};
use crate::redact::tests::plain_and_masked;
use crate::redact::text::secrets_of_statement;

/// The texts have `‹` and `›` for guillemets that are part of them.
#[track_caller]
fn check(sqlstate: &[u8; 5], format: &str, marked: Fields<&str>) {
    let texts = marked.map(|text| {
        let (plain, masked) = plain_and_masked(text);
        [plain, masked].map(|text| text.replace('‹', "«").replace('›', "»"))
    });
    let (plain, expected) =
        (texts.clone().map(|[plain, _]| &*plain.leak()), texts.map(|[_, masked]| masked));
    let entry = LogEntry {
        texts: plain.map(str::as_bytes),
        format: format.as_bytes(),
        sqlstate: *sqlstate,
        is_error: sqlstate != b"00000",
        ..LogEntry::default()
    };
    let secrets = &secrets_of_statement(entry.texts.statement, Syntax::DEFAULT, Suspicion::None);
    let statement = RunningStatement { secrets, has_parsed: true, has_handled_secret: false };
    let masked = mask_entry(&entry, statement, Syntax::DEFAULT).texts;
    let all = |texts: Fields<Option<Vec<u8>>>| {
        [texts.statement.clone()].into_iter().chain(texts.of_report())
    };
    let wanted = all(expected.map(|text| Some(text.into_bytes())));
    for ((masked, plain), wanted) in
        all(masked).zip(all(plain.map(|text| Some(text.into())))).zip(wanted)
    {
        let [masked, wanted] =
            [masked.or(plain), wanted].map(|text| String::from_utf8(text.unwrap()).unwrap());
        assert_eq!(masked, wanted);
    }
}

#[test]
fn quoted_statements_are_found_in_any_language() {
    for context in [
        "SQL statement \"ALTER ROLE \"o'b\" PASSWORD «'a\"b'»\"\nPL/pgSQL function f() line 1\nSQL expression \"scram.verifier(«'x'»)\"",
        "SQL-Anweisung ›ALTER ROLE r PASSWORD «'x'»‹\nPL/pgSQL-Funktion f() Zeile 1 bei SQL-Anweisung",
        "fonction PL/pgSQL f(), ligne 1 à l'instruction SQL\ninstruction SQL ‹ SET app.secret = «'x'» ›",
        "remote SQL command: SELECT dblink('host=h password=«x»')",
        "SQL statement \"UPDATE accounts SET password='x', port=1\"",
    ] {
        check(b"42501", "", Fields { context, ..Fields::default() });
    }
    let detail = "Le processus qui s'est arrêté exécutait : CREATE ROLE r PASSWORD «'x'»";
    check(b"00000", "", Fields { detail, ..Fields::default() });
    let message = "Parameter ›app.password‹ auf ›«x»‹ gesetzt";
    check(b"00000", "parameter \"%s\" changed to \"%s\"", Fields { message, ..Fields::default() });
}

#[test]
fn only_the_secret_parameters_are_masked() {
    let statement = "SELECT scram.set_password($1, $2), $3";
    let detail = "parameters: $1 = 'a\\', $2 = «'b'', $3 = ''c'», $3 = 'password=«d»'";
    check(
        b"00000",
        "",
        Fields {
            statement,
            detail,
            context: "unnamed portal parameter $2 = «'b'»",
            ..Fields::default()
        },
    );
    let message = "AUDIT: SESSION,1,1,READ,SELECT,,,\"SELECT scram.verify($2, \"\"s\"\", $1)\",\"a,«\"\"b,c\"\"»\"";
    check(b"00000", "AUDIT: %s", Fields { message, ..Fields::default() });
}

#[test]
fn an_error_loses_a_quotation_only_if_that_can_be_a_secret() {
    let statement = "ALTER ROLE postgres PASSWORD «'postgres'» VALID UNTIL 'tomorow'";
    for (sqlstate, message) in [
        (b"42704", "role \"postgres\" does not exist"),
        (b"22007", "invalid input syntax for type timestamp with time zone: \"tomorow\""),
        (b"22023", "invalid value: \"«a\"b»\""),
    ] {
        check(sqlstate, "", Fields { statement, message, ..Fields::default() });
    }
    check(
        b"22P02",
        "",
        Fields {
            statement: "SELECT a::int FROM t",
            message: "invalid input: \"b\"",
            ..Fields::default()
        },
    );
}

#[test]
fn a_message_loses_its_literals_but_not_its_apostrophes_if_the_password_is_a_variable() {
    let statement = "DO $$ DECLARE p text := «'x'»; BEGIN PERFORM scram.verifier(p); END $$";
    check(
        b"P0001",
        "",
        Fields { statement, message: "the role's name is p = «'x'»", ..Fields::default() },
    );
}

#[test]
fn a_row_that_an_error_shows_is_searched_for_values() {
    for detail in [
        "Failing row contains (1, «md5a3556571e93b0d20722ba62be61e8c2d», host=h password=«'a\\' b'» user=u).",
        "Failing row contains (1, postgres://u:«a_long_passwo»...).",
    ] {
        check(b"23514", "", Fields { detail, ..Fields::default() });
    }
}
