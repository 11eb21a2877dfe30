//! A row of `pg_hba_file_rules`, and what it means.

use super::address::Address;
use crate::audit::Snapshot;
use crate::text::Name;

/// The rules as they are on disk.
pub struct File {
    pub rows: Vec<Row>,
    pub tls_is_on: bool,
    /// Edited since the server last loaded it.
    pub is_stale: bool,
    /// The server's own engine: whether a pattern matches a name. `None` before PostgreSQL 16.
    pub regex: Option<Regex>,
}

pub type Regex = Box<dyn Fn(&[u8], &[u8]) -> bool>;

pub struct Row {
    pub file: Name,
    pub number: i32,
    /// `None` where the server could not parse the line.
    pub kind: Option<String>,
    pub databases: Vec<Vec<u8>>,
    pub users: Vec<Vec<u8>>,
    pub address: Option<String>,
    pub netmask: Option<String>,
    pub method: String,
    pub has_error: bool,
    /// The line as written, which still has the quotes that the view drops.
    pub source: Option<Vec<u8>>,
}

/// Ways to connect, as bits.
pub type Transports = u8;
pub const LOCAL: Transports = 1;
pub const PLAIN: Transports = 2;
pub const TLS: Transports = 4;
pub const GSS: Transports = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Reject,
    Trust,
    Password,
    Md5,
    Scram,
    /// Peer, LDAP, certificates and the rest, which never look at the secret.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User<'a> {
    All,
    Named(&'a [u8]),
    Group(&'a [u8]),
    Regex(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Database<'a> {
    All,
    Replication,
    SameUser,
    SameRole,
    Named(&'a [u8]),
    Regex(&'a [u8]),
}

pub struct Line<'a> {
    pub row: &'a Row,
    pub transports: Transports,
    pub databases: Vec<Database<'a>>,
    pub users: Vec<User<'a>>,
    pub address: Address,
    pub method: Method,
    /// A keyword may be a quoted name. The line then has the tokens of both readings.
    pub is_ambiguous: bool,
}

impl<'a> Line<'a> {
    pub fn new(row: &'a Row, snapshot: &Snapshot) -> Option<Self> {
        let transports = match row.kind.as_deref()? {
            "local" => LOCAL,
            "hostssl" => TLS,
            "hostnossl" => PLAIN | GSS,
            "hostgssenc" => GSS,
            "hostnogssenc" => PLAIN | TLS,
            _ => PLAIN | TLS | GSS,
        };
        let unavailable = if snapshot.hba.tls_is_on { 0 } else { TLS };
        let method = match row.method.as_str() {
            "reject" => Method::Reject,
            "trust" => Method::Trust,
            "password" => Method::Password,
            "md5" => Method::Md5,
            "scram-sha-256" => Method::Scram,
            _ => Method::Other,
        };
        let mut line = Self {
            row,
            // With an error and a type, it asks for TLS or GSS that this server does not offer.
            transports: if row.has_error { 0 } else { transports & !unavailable },
            databases: Vec::new(),
            users: Vec::new(),
            address: Address::new(row.address.as_deref(), row.netmask.as_deref()),
            method,
            is_ambiguous: false,
        };
        line.read_tokens(snapshot);
        Some(line)
    }

    fn read_tokens(&mut self, snapshot: &Snapshot) {
        let (row, has_regexes) = (self.row, snapshot.hba.regex.is_some());
        for token in &row.users {
            let user = match &token[..] {
                b"all" => User::All,
                [b'+', group @ ..] => User::Group(group),
                [b'/', pattern @ ..] if has_regexes => User::Regex(pattern),
                name => User::Named(name),
            };
            self.users.push(user);
            let is_keyword = matches!(user, User::All | User::Group(_));
            if is_keyword && row.may_quote(token, || snapshot.directory.find(token).is_some()) {
                self.is_ambiguous = true;
                self.users.push(User::Named(token));
            }
        }
        for token in &row.databases {
            let database = match &token[..] {
                b"all" => Database::All,
                b"replication" => Database::Replication,
                b"sameuser" => Database::SameUser,
                b"samerole" | b"samegroup" => Database::SameRole,
                [b'/', pattern @ ..] if has_regexes => Database::Regex(pattern),
                name => Database::Named(name),
            };
            self.databases.push(database);
            let is_keyword = !matches!(database, Database::Named(_) | Database::Regex(_));
            let exists = || snapshot.databases.iter().any(|name| name.as_bytes() == token);
            if is_keyword && row.may_quote(token, exists) {
                self.is_ambiguous = true;
                self.databases.push(Database::Named(token));
            }
        }
    }
}

impl Row {
    /// Whether a keyword may stand in quotes, which make it a name. Where it could come from text
    /// that we have not seen (an `@file`), that is assumed only if something `exists` by that name.
    fn may_quote(&self, keyword: &[u8], exists: impl Fn() -> bool) -> bool {
        let Some(source) = &self.source else { return exists() };
        let quoted = [b"\"", keyword, b"\""].concat();
        source.windows(quoted.len()).any(|text| text == quoted)
            || source.contains(&b'@') && exists()
    }
}

/// `pg_hba.conf lines 3, 7`, for each file in turn; ten lines at most.
pub fn label(rows: &[&Row]) -> String {
    const MOST: usize = 10;
    let files = rows[..rows.len().min(MOST)].chunk_by(|a, b| a.file == b.file).map(|rows| {
        let numbers: Vec<String> = rows.iter().map(|row| row.number.to_string()).collect();
        let unit = if rows.len() == 1 { "line" } else { "lines" };
        format!("{} {unit} {}", rows[0].file, numbers.join(", "))
    });
    let named = files.collect::<Vec<_>>().join("; ");
    if rows.len() > MOST { format!("{named} and {} more", rows.len() - MOST) } else { named }
}
