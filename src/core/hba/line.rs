//! One line of pg_hba, built from the server's reading of it and from our own tokens.
//!
//! `pg_hba_file_rules` says whether the line is valid, and gives its addresses and its method. Our
//! tokens add what that view leaves out: which names were quoted, and the line as it was written.

use std::net::IpAddr;
use std::path::PathBuf;

use crate::base::{CollectOrFail, Name, ReserveOrFail};
use crate::hba::address::{Address, Localhost};
use crate::hba::listeners::Transport;
use crate::hba::method::Method;
use crate::hba::tokens::{self, Token, TokenizedLine};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum User {
    All,
    Named(Vec<u8>),
    Group(Vec<u8>),
    Regex(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Database {
    All,
    Replication,
    SameUser,
    SameRole,
    Named(Vec<u8>),
    Regex(Vec<u8>),
}

pub struct Line {
    pub file: Name,
    pub number: i32,
    /// Its fields as written, up to the method. The options are left out, because they can hold
    /// passwords.
    pub rule: Name,
    pub method: Method,
    /// The options that hold no password, as name and value.
    pub options: Vec<(Vec<u8>, Vec<u8>)>,
    /// The names of the options that hold a password.
    pub password_options: Vec<&'static str>,
    pub(crate) transports: &'static [Transport],
    pub(crate) databases: Vec<Database>,
    pub(crate) users: Vec<User>,
    pub(crate) address: Address,
}

/// The kinds of line that the audit's rules tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Reject,
    Password,
    Md5,
    Scram,
    /// On the Unix socket, by a method that does not check the role's secret.
    Local,
    /// The same over the network.
    Network,
}

impl LineKind {
    pub const ALL: [Self; 6] =
        [Self::Reject, Self::Password, Self::Md5, Self::Scram, Self::Local, Self::Network];

    /// Those that check the role's secret.
    pub const WITH_SECRET: &[Self] = &[Self::Password, Self::Md5, Self::Scram];

    pub fn of(line: &Line) -> Self {
        match line.method {
            Method::Reject => Self::Reject,
            Method::Password => Self::Password,
            Method::Md5 => Self::Md5,
            Method::Scram => Self::Scram,
            _ if line.is_local() => Self::Local,
            _ => Self::Network,
        }
    }
}

impl User {
    pub(crate) fn of(token: &Token, has_regexes: bool) -> Self {
        match &token.text[..] {
            b"all" if !token.is_quoted => Self::All,
            [b'+', group @ ..] if !token.is_quoted => Self::Group(group.into()),
            [b'/', pattern @ ..] if has_regexes => Self::Regex(pattern.into()),
            name => Self::Named(name.into()),
        }
    }
}

impl Database {
    fn of(token: &Token, has_regexes: bool) -> Self {
        match &token.text[..] {
            [b'/', pattern @ ..] if has_regexes => Self::Regex(pattern.into()),
            name if token.is_quoted => Self::Named(name.into()),
            b"all" => Self::All,
            b"replication" => Self::Replication,
            b"sameuser" => Self::SameUser,
            b"samerole" | b"samegroup" => Self::SameRole,
            name => Self::Named(name.into()),
        }
    }
}

/// What `pg_hba_file_rules` says of a line. Without a type and a method, the line is broken.
pub struct ParsedLine {
    pub path: PathBuf,
    pub number: i32,
    pub kind: Option<String>,
    pub databases: Vec<Vec<u8>>,
    pub users: Vec<Vec<u8>>,
    /// The address and its mask, if they are numbers.
    pub network: Option<(IpAddr, IpAddr)>,
    pub method: Option<String>,
    /// The server's error, without any password that it quotes.
    pub error: Option<String>,
}

impl Line {
    /// Returns `None` if the line is broken, or if the two readings differ. `name` marks bytes as
    /// printable or not.
    pub(crate) fn new(
        row: &ParsedLine,
        text: &TokenizedLine,
        file: Name,
        localhost: Localhost,
        has_regexes: bool,
        name: fn(&[u8]) -> Name,
    ) -> Option<Self> {
        use Transport::{Gss, Local, Plain, Tls};
        let transports: &[Transport] = match row.kind.as_deref()? {
            "local" => &[Local],
            "host" => &[Plain, Tls, Gss],
            "hostssl" => &[Tls],
            "hostnossl" => &[Plain, Gss],
            "hostgssenc" => &[Gss],
            "hostnogssenc" => &[Plain, Tls],
            _ => return None,
        };
        let [_, databases, users, fourth, ..] = &text.fields[..] else { return None };
        let agree = |ours: &[Token], theirs: &[Vec<u8>]| ours.iter().map(|t| &t.text).eq(theirs);
        if !agree(&databases.tokens, &row.databases) || !agree(&users.tokens, &row.users) {
            return None;
        }
        let (address, fields) = match (row.network, &fourth.tokens[0]) {
            _ if transports == [Local] => (Address::everywhere(), 4),
            (Some((a, mask)), cidr) if cidr.text.contains(&b'/') => (Address::network(a, mask), 5),
            (Some((address, mask)), _) => (Address::network(address, mask), 6),
            (None, word) => (Address::word(word, localhost), 5),
        };
        let (rule, rest) = text.fields.split_at_checked(fields)?;
        let rule: Vec<u8> =
            rule.iter().flat_map(|f| b" ".iter().chain(&f.written)).copied().collect_or_fail();
        let mut options = Vec::new();
        let mut password_options = Vec::new();
        for (option, value) in tokens::options(rest) {
            match password_option(option) {
                Some(option) => password_options.extend((!value.is_empty()).then_some(option)),
                None => options.push_or_fail((option.to_vec(), value.to_vec())),
            }
        }

        Some(Self {
            file,
            number: row.number,
            rule: name(&rule[1..]),
            method: Method::named(row.method.as_ref()?.as_bytes())?,
            options,
            password_options,
            transports,
            databases: databases
                .tokens
                .iter()
                .map(|token| Database::of(token, has_regexes))
                .collect_or_fail(),
            users: users.tokens.iter().map(|token| User::of(token, has_regexes)).collect_or_fail(),
            address,
        })
    }

    pub fn option(&self, name: &str) -> Option<&[u8]> {
        self.options.iter().rfind(|option| option.0 == name.as_bytes()).map(|option| &option.1[..])
    }

    /// The name of its user name map.
    pub fn map(&self) -> Option<&[u8]> {
        self.option("map").filter(|name| !name.is_empty())
    }

    /// Whether both lines treat a client alike, at the same addresses.
    pub fn has_effect_of(&self, other: &Self) -> bool {
        self.authenticates_like(other) && self.address == other.address
    }

    pub fn authenticates_like(&self, other: &Self) -> bool {
        self.method == other.method && self.options == other.options
    }

    pub fn is_local(&self) -> bool {
        self.transports == [Transport::Local]
    }

    pub fn is_for_this_machine(&self) -> bool {
        self.is_local() || self.address.is_this_machine()
    }

    /// Whether it would check a remote client's password on a connection that is not encrypted.
    pub fn takes_remote_password_unencrypted(&self) -> bool {
        (self.method.checks_secret() || self.method.sends_password())
            && self.transports.contains(&Transport::Plain)
            && !self.is_for_this_machine()
    }

    pub fn label(&self) -> String {
        line_label([self], 1)
    }
}

/// The name of an option, if its value is a password.
pub(crate) fn password_option(name: &[u8]) -> Option<&'static str> {
    ["ldapbindpasswd", "radiussecrets"].into_iter().find(|option| option.as_bytes() == name)
}

/// The most lines that a label names.
pub(crate) const MOST_LABELLED: usize = 10;

/// Names lines as in `pg_hba.conf lines 3, 7 and 12 more`. `lines` are the first of `total`.
pub(crate) fn line_label<'a>(lines: impl IntoIterator<Item = &'a Line>, total: usize) -> String {
    let lines: Vec<&Line> = lines.into_iter().take(MOST_LABELLED).collect();
    let files = lines.chunk_by(|a, b| a.file == b.file).map(|lines| {
        let numbers: Vec<String> = lines.iter().map(|line| line.number.to_string()).collect();
        let unit = if lines.len() == 1 { "line" } else { "lines" };
        format!("{} {unit} {}", lines[0].file, numbers.join(", "))
    });
    let named = files.collect::<Vec<_>>().join("; ");
    if total > lines.len() { format!("{named} and {} more", total - lines.len()) } else { named }
}
