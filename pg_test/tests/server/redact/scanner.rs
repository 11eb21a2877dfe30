//! Our lexer against the server's own scanner, on generated texts in every server encoding.

use pg_test::{Cluster, hex, output};
use proptest::prelude::*;
use scram_core::redact::{FUNCTION_NAMES, Strings, literals};

use crate::samples;

/// `@` stands for a character of the encoding that is not ASCII.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "'", "'", "'", "''", "'a'", "E'", "e", "U&", "u&'", "b'", "X'", "\\", "\\'", "\\\\", "\"", "\"\"", "\"a\"", "$", "$$",
    "$$", "$a$", "$a$", "$@$", "$1", "$a", "a", "@", "@", " ", " ", "\n", "\r", "\t", "\x0c", "--", "-", "/*", "*/", "*",
    "/", "1", "1.", "1e5", ".", ";", "=", "&", "'\n'", "' -- '\n '",
];

/// Characters of one to four bytes. Each encoding has some of them.
const CHARACTERS: &str =
    r"'{\\xe9, \\xc3a9, \\xa4a2, \\x8eb1, \\x8fb0a1, \\x81e9, \\x8ea2a1a1, \\xf09f9491}'::bytea[]";

const PROBE: &str =
    "CREATE FUNCTION raw(bytea) RETURNS text LANGUAGE c STRICT AS 'scanner', 'strings_in';
    CREATE FUNCTION strings_in(text bytea) RETURNS text LANGUAGE plpgsql
    AS $$ BEGIN RETURN raw(text); EXCEPTION WHEN OTHERS THEN RETURN 'error'; END $$;";

#[test]
fn differential_literals_are_those_of_the_servers_scanner_in_every_encoding() {
    let cluster = Cluster::start(
        "escape_string_warning = off"
            .repeat(usize::from(pg_test::Server::under_test().major() < 19))
            .as_str(),
    );
    let mut db = cluster.admin();
    let mut modes = vec![("on", Strings::Standard)];
    modes.extend((cluster.major() < 19).then_some(("off", Strings::WithEscapes)));
    // The encodings after KOI8U are only for clients.
    let encodings = db.rows(
        "SELECT name FROM generate_series(0, pg_char_to_encoding('KOI8U')) n, pg_encoding_to_char(n) name WHERE name <> ''",
    );
    assert!(encodings.len() >= 34);
    let texts =
        samples(prop::collection::vec(prop::sample::select(PIECES), 1..12), 400 * encodings.len());
    let mut compared = 0;
    for (encoding, texts) in encodings.iter().zip(texts.chunks(400)) {
        db.run(&format!(
            "CREATE DATABASE \"{encoding}\" ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        ));
        let characters: Vec<Vec<u8>> =
            (db.rows(&format!("SELECT encode(c, 'hex') FROM unnest({CHARACTERS}) c")).iter())
                .filter(|digits| {
                    db.state(&format!("SELECT length('\\x{digits}'::bytea, '{encoding}')")) == "ok"
                })
                .map(|digits| {
                    (0..digits.len())
                        .step_by(2)
                        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
                        .collect()
                })
                .collect();
        let texts: Vec<Vec<u8>> = (texts.iter().zip(characters.iter().cycle()))
            .map(|(pieces, character)| {
                pieces
                    .concat()
                    .split('@')
                    .map(str::as_bytes)
                    .collect::<Vec<_>>()
                    .join(&character[..])
            })
            .collect();
        assert_eq!(texts.len(), 400, "{encoding}");
        let list: Vec<String> = texts.iter().map(|text| hex(text)).collect();
        let mut psql = cluster.psql();
        psql.env("PGDATABASE", encoding).env("PGCLIENTENCODING", "SQL_ASCII").args(["-c", PROBE]);
        for (setting, _) in &modes {
            psql.args(["-c", &format!("SET standard_conforming_strings = {setting}")]);
            psql.args([
                "-c",
                &format!(
                    "SELECT strings_in(decode(t, 'hex')) || '.' FROM unnest('{{{}}}'::text[]) t",
                    list.join(",")
                ),
            ]);
        }
        let printed = output(&mut psql);
        let cases = modes.iter().flat_map(|(_, strings)| texts.iter().map(|text| (text, *strings)));
        for ((text, strings), theirs) in
            cases.zip(printed.lines()).filter(|(_, line)| *line != "error.")
        {
            let ours: String = literals(text, strings)
                .map(|range| format!("{}-{} ", range.start, range.end))
                .collect();
            assert_eq!(ours + ".", theirs, "{encoding}, {strings:?}: {}", text.escape_ascii());
            compared += usize::from(theirs != ".");
        }
        db.run(&format!("DROP DATABASE \"{encoding}\" WITH (FORCE)"));
    }
    assert!(compared > 1000 * modes.len(), "{compared}");
}

#[test]
fn the_names_of_our_functions_are_known() {
    let names = "SELECT proname FROM pg_proc WHERE pronamespace = 'scram'::regnamespace ORDER BY proname COLLATE \"C\"";
    assert_eq!(Cluster::start("").admin().rows(names), FUNCTION_NAMES);
}
