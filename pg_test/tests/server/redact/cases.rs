//! Generates the statements of the matrix: each kind that has a secret, with each form of literal, in each
//! situation.

use pg_test::literal;

use crate::redact::site::{Message, extended, simple};

/// A statement with `%` for a literal, and that literal's value with `%` for the password.
pub struct Kind(pub &'static str, &'static str);

const PASSWORD: &str = "%";
const CONNECTION: &str = "host=/nowhere password='%' dbname=d";
const URI: &str = "postgresql://u:%@%2Fnowhere/d";
const VERIFIER: &str = "SCRAM-SHA-256$4096:Zq7ZaJ0SNY7soEsUEjb6gQ==$\
    Zq7d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:Zq7LwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=";
/// It has the marker in hexadecimal.
const MD5: &str = "md55a71375a71375a71375a71375a713700";

pub const KINDS: &[Kind] = &[
    Kind("CREATE ROLE fresh LOGIN PASSWORD % VALID UNTIL '2099-01-01'", PASSWORD),
    Kind("create user fresh with encrypted password %", VERIFIER),
    Kind("CREATE GROUP fresh PASSWORD %", MD5),
    Kind("ALTER ROLE app /* it's */ PASSWORD\n%", PASSWORD),
    Kind("ALTER USER \"app\" WITH PASSWORD % NOLOGIN", PASSWORD),
    Kind("CREATE USER MAPPING FOR nobody SERVER s OPTIONS (user 'u', password %)", PASSWORD),
    Kind("ALTER USER MAPPING FOR app SERVER s OPTIONS (ADD password %)", PASSWORD),
    Kind("ALTER SERVER s OPTIONS (ADD secret_key %)", PASSWORD),
    Kind("CREATE FOREIGN TABLE fresh (a int) SERVER s OPTIONS (sslpassword %)", PASSWORD),
    Kind("SET app.password = %", PASSWORD),
    Kind("ALTER ROLE app SET app.api_secret TO %", PASSWORD),
    Kind("ALTER DATABASE postgres SET app.remote = %", CONNECTION),
    Kind("SELECT set_config('app.password', %, true)", PASSWORD),
    Kind("CREATE SUBSCRIPTION fresh CONNECTION % PUBLICATION p WITH (connect = false)", CONNECTION),
    Kind("INSERT INTO one VALUES (%)", URI),
    Kind("INSERT INTO one VALUES (%)", MD5),
    Kind("SELECT a FROM one WHERE a = %", VERIFIER),
    Kind("EXPLAIN (ANALYZE, TIMING OFF) SELECT 1, lower(%), 2", CONNECTION),
    Kind("CREATE TABLE fresh AS SELECT 1 a, scram.verifier(%, 1) b", PASSWORD),
    Kind("CREATE VIEW fresh AS SELECT 1 a, lower(%) b", URI),
    Kind("DECLARE fresh CURSOR FOR SELECT scram.verifier(%, 1)", PASSWORD),
    Kind("COPY (SELECT 1, scram.verifier(%, 1) IS NULL) TO '/dev/null'", PASSWORD),
    Kind("SELECT * FROM scram.set_password('app', %, 1)", PASSWORD),
    Kind("SELECT scram.password_matches(password => %, role_name => 'app')", PASSWORD),
    Kind("SELECT scram.verifier_batch(ARRAY['a', %], 1)", PASSWORD),
    Kind("SELECT scram.hmac('data', convert_to(%, 'UTF8'))", PASSWORD),
    Kind("SELECT scram.parse(%)", VERIFIER),
    Kind("SELECT scram.audit_passwords(ARRAY[%], '{app}')", PASSWORD),
    Kind("SELECT scram.verifier(p, 1) FROM unnest(ARRAY[%]) p", PASSWORD),
    Kind("SELECT format('ALTER ROLE app PASSWORD #L', %::text)", PASSWORD),
    Kind("DO $b$ BEGIN ALTER ROLE app PASSWORD %; END $b$", PASSWORD),
    Kind("DO $b$ BEGIN EXECUTE $c$ALTER ROLE app PASSWORD % $c$; END $b$", PASSWORD),
    Kind(
        "DO $b$ DECLARE p text := %; BEGIN EXECUTE format('ALTER ROLE #I PASSWORD #L', 'app', p); END $b$",
        PASSWORD,
    ),
    Kind(
        "DO $b$ DECLARE p text := %; BEGIN PERFORM scram.set_password('app', p, 1); END $b$",
        PASSWORD,
    ),
    Kind(
        "CREATE FUNCTION fresh() RETURNS text LANGUAGE sql AS $b$ SELECT scram.verifier(%) $b$",
        PASSWORD,
    ),
    Kind("CREATE FUNCTION fresh() RETURNS text RETURN scram.verifier(%)", PASSWORD),
];

/// These always fail, with an error that quotes the secret or may do so.
pub const FAILING_KINDS: &[Kind] = &[
    Kind("CREATE ROLE app PASSWORD %", PASSWORD),
    Kind("ALTER ROLE app PASSWORD % PASSWORD 'again'", PASSWORD),
    Kind("ALTER ROLE app PASWORD %", PASSWORD),
    Kind("CREATE SERVER fresh FOREIGN DATA WRAPPER postgres_fdw OPTIONS (pasword %)", PASSWORD),
    Kind("ALTER SYSTEM SET primary_conninfo = %", CONNECTION),
    Kind("INSERT INTO two VALUES (%)", CONNECTION),
    Kind("SELECT dblink_connect(%)", CONNECTION),
    Kind("SELECT dblink_connect(%)", URI),
    Kind("SELECT scram.set_pasword('app', %)", PASSWORD),
    Kind("SELECT scram.verifier_batch(%)", PASSWORD),
    Kind("SELECT scram.rehash_learned('app', %)", PASSWORD),
    Kind("SELECT scram.dry_run(%)", PASSWORD),
    Kind("DO $b$ BEGIN ALTER ROLE app PASSWORD % OOPS; END $b$", PASSWORD),
];

/// How a value is written. The last needs `standard_conforming_strings` off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    Escaped,
    Unicode,
    Dollars,
    Continued,
    Backslashes,
}

pub const FORMS: [Form; 6] =
    [Form::Plain, Form::Escaped, Form::Unicode, Form::Dollars, Form::Continued, Form::Backslashes];

impl Kind {
    pub fn value(&self) -> String {
        let password = match self.1 {
            CONNECTION => r#"Zq7 \'é"\\ -- $$;Zq7"#,
            URI => "Zq7'%20$$;Zq7",
            _ => r#"Zq7 'é"\ -- $$;Zq7"#,
        };
        self.1.replacen('%', password, 1)
    }

    pub fn with(&self, slot: &str) -> String {
        self.0.replace('%', "\0").replace('#', "%").replace('\0', slot)
    }

    pub fn written(&self, form: Form) -> String {
        let value = self.value();
        let escaped = value.replace('\\', r"\\").replace('\'', r"\'");
        self.with(&match form {
            Form::Plain => literal(&value),
            Form::Escaped => format!("E'{}'", escaped.replace('s', r"\163")),
            Form::Unicode => format!("U&{} UESCAPE '!'", literal(&value.replace('s', "!0073"))),
            Form::Dollars => format!("$pw${value}$pw$"),
            Form::Continued => {
                let (head, tail) = value.split_at(2);
                format!("{} -- it's\n {}", literal(head), literal(tail))
            }
            Form::Backslashes => format!("'{escaped}'"),
        })
    }
}

/// What comes before the statement in its transaction, and how the statement is changed.
pub struct Situation {
    pub before: &'static str,
    pub change: fn(&str) -> String,
}

const fn situation(before: &'static str, change: fn(&str) -> String) -> Situation {
    Situation { before, change }
}

/// In the first, each of [`KINDS`] succeeds.
pub const SITUATIONS: &[Situation] = &[
    situation("", str::to_owned),
    situation("SET LOCAL ROLE nobody", str::to_owned),
    situation("SET TRANSACTION READ ONLY", str::to_owned),
    situation("SELECT 1 / 0", str::to_owned),
    // For a SELECT these fail in the analysis and in the planner. Most other statements then do not parse.
    situation("", |sql| format!("{sql}, missing")),
    situation("", |sql| format!("{sql}, 1 / 0")),
    situation("", |sql| format!("{sql} (OOPS")),
    situation("", |sql| format!("X{sql}")),
    // The text ends inside the literal, if that has the marker as text.
    situation("", |sql| sql[..sql.rfind("Zq7").map_or(sql.len(), |at| at + 3)].into()),
    situation("", |sql| format!("SELECT 'é'; {sql}; GRANT SELECT ON one TO app; SELECT 1 / 0")),
    situation("SET LOCAL statement_timeout = 3", |sql| format!("{sql}; SELECT pg_sleep(60)")),
];

pub struct Case {
    pub before: String,
    pub messages: Vec<Message>,
    pub must_succeed: bool,
}

/// `has_backslashes` says whether the server can turn `standard_conforming_strings` off.
pub fn all(has_backslashes: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for (number, kind) in KINDS.iter().chain(FAILING_KINDS).enumerate() {
        for (place, Situation { before, change }) in SITUATIONS.iter().enumerate() {
            let must_succeed = number < KINDS.len() && place == 0;
            for form in
                FORMS.into_iter().filter(|&form| has_backslashes || form != Form::Backslashes)
            {
                let strings = if form == Form::Backslashes {
                    "SET LOCAL standard_conforming_strings = off;"
                } else {
                    ""
                };
                let sql = change(&kind.written(form));
                for messages in [simple(&sql), extended(&sql, None)] {
                    cases.push(Case {
                        before: format!("BEGIN; {strings} {before}"),
                        messages,
                        must_succeed,
                    });
                }
            }
            // Only these statements take parameters.
            let must_succeed = must_succeed && ["SELECT", "INSERT"].contains(&&kind.0[..6]);
            let messages = extended(&change(&kind.with("$1")), Some(&kind.value()));
            cases.push(Case { before: format!("BEGIN; {before}"), messages, must_succeed });
        }
    }
    cases
}
