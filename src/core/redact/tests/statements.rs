//! What is masked in a statement, and what is not.

use crate::redact::lexer::Strings;
use crate::redact::names::is_secret_name;
use crate::redact::secrets::{Suspicion, Syntax};
use crate::redact::tests::plain_and_masked;
use crate::redact::text::secrets_of_statement;

#[track_caller]
fn check_with(syntax: Syntax, suspicion: Suspicion, cases: &[&str]) {
    let mask = |text: &str| {
        let secrets = secrets_of_statement(text.as_bytes(), syntax, suspicion);
        String::from_utf8(secrets.masks.apply(text.as_bytes())).unwrap()
    };
    let mut wrong = String::new();
    for case in cases {
        let (plain, expected) = plain_and_masked(case);
        // Other libraries log text that has been masked already.
        for masked in [mask(&plain), mask(&expected)].iter().filter(|masked| **masked != expected) {
            wrong += &format!("\nwanted {expected}\n   got {masked}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[track_caller]
fn check(cases: &[&str]) {
    check_with(Syntax::DEFAULT, Suspicion::None, cases);
}

#[test]
fn the_password_of_a_role_is_masked_in_every_form() {
    check(&[
        "CREATE ROLE app LOGIN PASSWORD «'it''s'» VALID UNTIL '2030-01-01'",
        "alter user \"o'brien\" with encrypted password «E'a\\'b'»; SELECT 'x'",
        "CREATE GROUP g PASSWORD /* ' */ «$x$a$$b$x$» -- '",
        "ALTER ROLE app PASSWORD «'a' -- c\n 'b'» LOGIN",
        "ALTER ROLE app PASSWORD «U&'!0061'» UESCAPE '!'",
        "ALTER ROLE postgres PASSWORD «'postgres'»",
        "ALTER ROLE set PASSWORD «'x'»",
        "ALTER USER mapping PASSWORD «'x'»",
        "ALTER ROLE app PASSWORD «''»",
        "ALTER ROLE app PASSWORD «'cut sho»",
    ]);
}

#[test]
fn an_option_or_a_setting_is_masked_by_its_name() {
    check(&[
        "CREATE USER MAPPING FOR app SERVER s OPTIONS (user 'u', password «'x'», password_required 'false')",
        "ALTER SERVER s OPTIONS (SET \"aws.secret_key\" «'x'», DROP password, ADD host 'h')",
        "CREATE FOREIGN TABLE t (password text DEFAULT 'a') SERVER s OPTIONS (pwd «'x'»)",
        "SET app.db_password = «'x'»; SET LOCAL \"app\".secret TO «word», «12», «\"b\"»; SET app.pwd TO DEFAULT",
        "ALTER SERVER s OPTIONS (pasword «'x'», passwrod «'x'», passport 'a', dsn 'host=h pssword=«x»')",
        "ALTER SYSTEM SET app.api_secret = «'x'»",
        "ALTER ROLE app IN DATABASE d SET app.password TO «'x'»",
        "ALTER FUNCTION f() SET app.password = «'x'» SET search_path = 'a'",
        "SELECT set_config('app.password', «'x'», false), set_config('app.user', 'u', false)",
        "SET password_encryption = 'md5'; ALTER ROLE app SET pg_scram.banned_passwords_file = 'f'",
    ]);
    let about_passwords =
        ["passwordcheck.min_password_length", "md5_password_warnings", "passfile", "secretary"];
    assert!(!about_passwords.iter().any(|name| is_secret_name(name.as_bytes())));
}

#[test]
fn a_value_that_shows_what_it_is_is_masked_in_any_literal() {
    check(&[
        "CREATE SUBSCRIPTION s CONNECTION 'host=h password=«x» user=u' PUBLICATION p",
        "SELECT dblink('password = «''a \\'' b''» dbname=d', 'SELECT 1')",
        "SELECT 'host=h password=«two words» port=1', 'sslpassword=«x»', 'DSN=d;Pwd=«x»;Uid=u'",
        "SELECT E'host=h pass\\x77ord=«\\x78»', 'host=h pass'\n'word=«x»', U&'password!003d«x»' UESCAPE '!'",
        "SELECT 'postgresql://u:«p@s/s»@h:5432/d?sslmode=require&password=«x»&a=b'",
        "SELECT 'see mysql://u:«x»@h, or https://h:8080/a?mail=b@c', '{\"u\":\"http://h\",\"m\":\"a:b@c\"}'",
        "COPY t TO PROGRAM 'PGPASSWORD=«x» psql \"host=h password=«y»\"'",
        "SELECT '«md5a3556571e93b0d20722ba62be61e8c2d»', 'md5', md5('a'), 'a «SCRAM-SHA-256$4096:c2FsdA==$a+b=:c/d=» b'",
        "SELECT FROM pg_authid WHERE rolpassword LIKE 'SCRAM-SHA-256$4096:%'",
        "SELECT 'postgres://u:«cut sho»",
        "SELECT '«md5a35565»",
    ]);
}

#[test]
fn the_secret_arguments_of_our_functions_are_masked() {
    check(&[
        "SELECT scram.set_password('app', «'x'», 5000, '2030-01-01')",
        "SELECT \"scram\" . \"rehash\" (iterations => 1, password := «'x'», role_name => 'app')",
        "SELECT scram.verifier_batch(ARRAY[«'a'», «'b'» || «1»], 4096), 'c'",
        "SELECT scram.verify(lower(«'x'»), scram.verifier(«'y'», «1»), 'app')",
        "SELECT scram.hmac('data', «'key'»::bytea), scram.dry_run(«'host all'», '1 day')",
        "SELECT scram.pbkdf2(bytea «'x'», 'salt', 1), scram.rehash_learned('app', «'ticket'»)",
        "SELECT set_password('app', «'x'»), hmac('a', 'b', 'sha1'), other.set_password('a', 'b')",
        "SET search_path = scram; SELECT hmac('a', «'b'»)",
        "SELECT scram.set_password(r, p) FROM (VALUES («'app'», «'x'»)) v(r, p)",
        "SELECT scram.verifier(p) FROM json_array_elements_text(«'[\"x\"]'») p",
        "SELECT scram.verifier(p), scram.parse(rolpassword) FROM t WHERE name = 'app'",
        "SELECT scram.set_pasword(«'app'», «'x'»); SELECT scram.set_password(«'x'»)",
        "SELECT scram.verifier(pasword => «'x'»)",
        "PREPARE p AS SELECT scram.verifier($1); EXECUTE p(«'x'»)",
        "SELECT has_function_privilege('u', 'scram.set_password(text, text, int, timestamptz)', 'execute')",
        "SELECT scram.hmac(text::bytea, «'key'»)",
        "CREATE FUNCTION set_password(id int) RETURNS text AS $$ SELECT 'a' $$ LANGUAGE sql",
        "SELECT scram.gate('high'), scram.set_random_password('app')",
    ]);
    let syntax = Syntax {
        finds_our_functions: true,
        prepared_takes_secret: |name| name == b"p",
        ..Syntax::DEFAULT
    };
    check_with(
        syntax,
        Suspicion::None,
        &["SELECT verify(«'a'», «'b'»)", "EXECUTE p(«'x'»); EXECUTE q('y')"],
    );
}

#[test]
fn only_the_parameters_that_are_secret_are_named() {
    let secret = |text: &str| {
        let secrets = secrets_of_statement(text.as_bytes(), Syntax::DEFAULT, Suspicion::None);
        [1, 2, 3].map(|number| secrets.parameters.contains(number))
    };
    assert_eq!(secret("SELECT scram.set_password($3, $1::text, $2)"), [true, false, false]);
    assert_eq!(secret("SELECT scram.verifier(p) FROM unnest($1) p"), [true; 3]);
    assert_eq!(secret("SELECT format('ALTER ROLE %I PASSWORD %L', $1, $2)"), [true; 3]);
    assert_eq!(secret("UPDATE accounts SET password = $1"), [false; 3]);
}

#[test]
fn nested_sql_is_searched_at_any_depth() {
    check(&[
        "DO $$ BEGIN IF 'a' = 'b' THEN CREATE ROLE app PASSWORD «'x'»; END IF; RAISE NOTICE 'done'; END $$",
        "DO 'BEGIN EXECUTE ''ALTER ROLE app PASSWORD «''''x''''»''; END'",
        "CREATE FUNCTION f() RETURNS text AS E'SELECT scram.verifier(«\\'x\\'»)' LANGUAGE sql",
        "SELECT dblink_exec('dbname=d', $q$SET app.secret = «'x'»$q$)",
        "DO $$ BEGIN CREATE ROLE app PASWORD «'x'»; END $$",
        "DO $$ connect(\"host=h password=«x»\") $$ LANGUAGE plpython3u",
    ]);
    let wrap = |sql: String, level: usize| format!("SELECT f($t{level}${sql}$t{level}$)");
    let deep = (0..1000).fold("ALTER ROLE app PASSWORD 'hunter2'".into(), wrap);
    let masks = secrets_of_statement(deep.as_bytes(), Syntax::DEFAULT, Suspicion::None).masks;
    assert!(masks.covers(deep.find("hunter2").unwrap()) && !masks.covers(0));
}

#[test]
fn a_password_that_is_no_plain_literal_has_the_others_masked() {
    check(&[
        "DO $$ DECLARE p text := «'x'»; BEGIN EXECUTE format('ALTER ROLE %I PASSWORD %L', «'app'», p); END $$; SELECT 'a'",
        "DO $$ BEGIN EXECUTE 'CREATE USER ' || «'app'» || ' WITH PASSWORD ' || quote_literal(«'x'»); END $$",
        "DO $$ BEGIN EXECUTE 'ALTER ROLE app PASSWORD «''»' || «'x'» || «''''»; END $$",
        "DO $$ DECLARE p text := «'x'»; BEGIN PERFORM scram.set_password(«'app'», p); END $$",
        "DO $$ BEGIN EXECUTE 'SELECT scram.verifier($1)' USING «'x'»; END $$",
        "SELECT format('ALTER ROLE app PASSWORD «''%s''»', «'x'»)",
        "SELECT format('ALTER USER MAPPING FOR u SERVER s OPTIONS (SET password %L)', «'x'»)",
        "SELECT dblink('host=h password=' || «'x'», «'SELECT 1'»)",
        "SELECT 'postgres://u:' || «'x'» || «'@h'»",
    ]);
}

#[test]
fn an_applications_own_data_and_code_stay() {
    check(&[
        "UPDATE accounts SET password = 'x', host = 'h' WHERE password = 'y'",
        "INSERT INTO accounts (name, password) VALUES ('a', 'x') ON CONFLICT (name) DO UPDATE SET password = 'x'",
        "DO $$ BEGIN UPDATE accounts SET port=1, password=new_password WHERE password = 'y'; END $$",
        "INSERT INTO notes VALUES ('Create user and password', 'my password''s gone', 'Set password to go on')",
        "INSERT INTO notes VALUES ('Create user bob''s account with a password reset', 'b')",
        "ALTER TABLE t ALTER role TYPE text USING 'a', ALTER password SET DEFAULT 'b'",
        "SELECT password, 'a' FROM t WHERE url LIKE '%password=%' AND n = 'md5'",
        "ALTER ROLE app PASSWORD NULL VALID UNTIL 'infinity'",
    ]);
}

#[test]
fn nothing_can_be_hidden_that_is_not_a_constant() {
    check(&[
        "CREATE ROLE a ADMIN password SUPERUSER",
        "ALTER ROLE password SUPERUSER",
        "SELECT 1 /* PASSWORD ' */; DROP TABLE t; /* ' */",
        "SELECT 1 AS \"PASSWORD '\"; DROP TABLE t; SELECT 1 AS \"'\"",
        "DO $$ BEGIN /* host=h password=«' */» DROP TABLE t; /* ' */ END $$",
        "UPDATE t SET a.password = other_column",
        "SELECT scram.verifier(«'x'» || evil()), scram.verifier((SELECT c FROM t))",
        "SELECT md5a3556571e93b0d20722ba62be61e8c2d FROM t",
    ]);
}

#[test]
fn a_statement_is_read_with_the_strings_that_it_must_have_been_parsed_with() {
    let cases =
        ["ALTER ROLE app PASSWORD «'a\\'b'» LOGIN", "ALTER ROLE app PASSWORD «'a\\'» LOGIN"];
    let changed = Syntax { has_had_other_strings: true, ..Syntax::DEFAULT };
    for strings in [Strings::Standard, Strings::WithEscapes] {
        check_with(Syntax { strings, ..changed }, Suspicion::None, &cases);
    }
    // With standard_conforming_strings off, the call of evil() is outside any literal.
    check_with(
        changed,
        Suspicion::None,
        &["SELECT scram.verifier(«'a\\'», ' || evil() || ', '\\''), 1 -- '"],
    );
    check(&["SELECT 'C:\\'; ALTER ROLE app PASSWORD «'x'»; -- it's"]);
}

#[test]
fn a_statement_that_does_not_parse_keeps_no_literal_and_no_word_after_password() {
    check_with(
        Syntax::DEFAULT,
        Suspicion::SyntaxError { has_run: false },
        &[
            "SELECT 'a'; CREATE ROLE app LOGN PASSWORD «'x'» VALID UNTIL «'2030'»",
            "CREATE ROLE app PASWORD «'x'»",
            "CRATE ROLE app PASSWORD «hunter2»",
            "ALTER ROEL app PASSWORD «\"hunter 2\"» LOGIN",
            "ALTER ROLE app PASSWORD «p@ss;w--rd two» VALID UNTIL «'2030'»; SELECT 1",
            "ALTER ROLE app PASSWORD = «‘curly quotes’»;",
            "CREATE USER app IDENTIFIED BY «hunter2»",
            "ALTER ROLE app PASSWORD «'it's a secret' LOGIN»",
            "ALTER ROLE o«'brien PASSWORD 'x'»",
            "ALTER ROLE «\"app PASSWORD 'x'»",
            "CREATE USER MAPPING FOR app SERVER s OPTIONS (user «'u'», password «hunter2»)",
            "SET app.password «'x'»",
            "SELECT scram.set_password(«'app, 'x')»",
            "SELEC scram.set_password(«'app'», «hunter2»)",
            "ALTER SYSTEM SET primary_conninfo = «'host=h password='x''»",
            "DO $$ BEGIN ALTER ROLE app PASSWORD «hunter2»; END $$",
            "UPDATE accounts SET password = 'x' WHER name = 'a'",
            "ALTER TABLE accounts ADD password txt DEFAULT 'a' NOT NUL",
        ],
    );
    check_with(
        Syntax::DEFAULT,
        Suspicion::SyntaxError { has_run: true },
        &["CREATE ROLE a ADMIN password SUPERUSER", "ALTER SERVER s OPTIONS (hots 'h')"],
    );
    check_with(
        Syntax::DEFAULT,
        Suspicion::WrongCall { has_run: false },
        &[
            "SELECT scarm.set_password(«'app'», «'x'»)",
            "SELECT scram.set_password(«'app'», «\"x\"»)",
            "SELECT scram.set_random_password(«'app'», «'x'»)",
            "SELECT missing('a')",
        ],
    );
}
