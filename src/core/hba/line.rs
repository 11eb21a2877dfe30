//! A line of pg_hba, from the server's reading of it and our own tokens.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::address::{Address, Localhost};
use super::tokens::{self, Token, TokenizedLine, Unreadable};
use crate::audit::Role;
use crate::memory::{Gather, Room};
use crate::secret::Secret;
use crate::text::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    Local,
    Plain,
    Tls,
    Gss,
}

impl Transport {
    pub const ALL: [Self; 4] = [Self::Local, Self::Plain, Self::Tls, Self::Gss];

    pub fn name(self) -> &'static str {
        ["local", "plain", "tls", "gss"][self as usize]
    }
}

/// The ways in which a server can be connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// By [`Transport`].
    pub transports: [bool; 4],
    /// IPv4 and IPv6.
    pub families: [bool; 2],
}

impl Offer {
    pub const ALL: Self = Self { transports: [true; 4], families: [true; 2] };

    /// Those that `listen_addresses` allows, less any for which the kernel's table of `sockets`
    /// shows no listener on the port. Listeners come first there.
    pub fn families(
        listen_addresses: &str,
        port: i32,
        sockets: impl FnOnce() -> [Option<String>; 2],
    ) -> [bool; 2] {
        let hosts = listen_addresses.split(',').map(|host| host.trim().trim_matches('"'));
        let hosts = hosts.filter(|host| !host.is_empty());
        let is_listener = |row: &str| {
            let fields: Vec<&str> = row.split_whitespace().collect();
            matches!(fields[..], [_, own, _, "0A", ..] if own.ends_with(&format!(":{port:04X}")))
        };
        let allowed = [false, true].map(|is_v6| {
            hosts
                .clone()
                .any(|host| host.parse::<IpAddr>().ok().is_none_or(|a| a.is_ipv6() == is_v6))
        });
        // The tables are slow to read, and a server that cannot listen on its one family does not start.
        if allowed != [true; 2] {
            return allowed;
        }
        let seen = sockets().map(|table| table.is_some_and(|table| table.lines().any(is_listener)));
        if seen == [false; 2] { allowed } else { seen }
    }

    pub fn takes(self, transport: Transport, address: Option<IpAddr>) -> bool {
        let family = |address: IpAddr| self.families[usize::from(address.is_ipv6())];
        self.transports[transport as usize] && address.is_none_or(family)
    }
}

/// In the order of the server's `UserAuth`, without its implicit reject. The login record's file
/// holds these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Reject,
    Trust,
    Ident,
    Password,
    Md5,
    Scram,
    Gss,
    Sspi,
    Pam,
    Bsd,
    Ldap,
    Cert,
    Radius,
    Peer,
    OAuth,
}

impl Method {
    #[rustfmt::skip]
    pub const ALL: [Self; 15] = [
        Self::Reject, Self::Trust, Self::Ident, Self::Password, Self::Md5, Self::Scram, Self::Gss,
        Self::Sspi, Self::Pam, Self::Bsd, Self::Ldap, Self::Cert, Self::Radius, Self::Peer,
        Self::OAuth,
    ];

    #[rustfmt::skip]
    pub fn name(self) -> &'static str {
        [
            "reject", "trust", "ident", "password", "md5", "scram-sha-256", "gss", "sspi", "pam",
            "bsd", "ldap", "cert", "radius", "peer", "oauth",
        ][self as usize]
    }

    /// What takes place: an `md5` line uses SCRAM for a verifier.
    pub fn with(self, secret: Option<&Secret>) -> Self {
        if self == Self::Md5 && matches!(secret, Some(Secret::Scram(_))) {
            Self::Scram
        } else {
            self
        }
    }

    pub fn checks_secret(self) -> bool {
        matches!(self, Self::Password | Self::Md5 | Self::Scram)
    }

    pub fn sends_password(self) -> bool {
        matches!(self, Self::Password | Self::Pam | Self::Bsd | Self::Ldap | Self::Radius)
    }

    /// What becomes of a role that comes with the right credential.
    pub fn outcome(self, role: &Role) -> Outcome {
        match (self, &role.secret) {
            (Self::Reject, _) => Outcome::Rejected,
            // The server fails on reading such a row, or on sending the salt, or else the client does.
            _ if role.out_of_line => Outcome::Unknown,
            _ if !self.checks_secret() => Outcome::Allowed,
            (_, None | Some(Secret::Plaintext { .. })) => Outcome::NoPassword,
            _ if role.is_expired => Outcome::Expired,
            (Self::Scram, Some(Secret::Md5(_))) => Outcome::NeedsScram,
            (_, Some(secret)) if secret.problem().is_some() => Outcome::Unknown,
            _ => Outcome::Allowed,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    NeedsScram,
    NoPassword,
    Expired,
    Rejected,
    Unknown,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        ["allowed", "needs_scram", "no_password", "expired", "rejected", "unknown"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum User {
    All,
    Named(Vec<u8>),
    Group(Vec<u8>),
    Regex(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Database {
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
    /// Its fields as written, up to the method: options can hold passwords.
    pub rule: Name,
    pub method: Method,
    /// The options that hold no password, as name and value.
    pub options: Vec<(Vec<u8>, Vec<u8>)>,
    /// The names of those that do.
    pub password_options: Vec<&'static str>,
    pub(super) transports: &'static [Transport],
    pub(super) databases: Vec<Database>,
    pub(super) users: Vec<User>,
    pub(super) address: Address,
}

/// What `pg_hba_file_rules` says of a line. Without a type and a method, the line is broken.
pub struct Parsed {
    pub path: PathBuf,
    pub number: i32,
    pub kind: Option<String>,
    pub databases: Vec<Vec<u8>>,
    pub users: Vec<Vec<u8>>,
    /// The address and its mask, if they are numbers.
    pub network: Option<(IpAddr, IpAddr)>,
    pub method: Option<String>,
}

/// The server's own engine: whether a pattern matches a name.
pub type Regex = Box<dyn Fn(&[u8], &[u8]) -> bool>;

/// The rules as they are on disk.
pub struct File {
    pub lines: Vec<Line>,
    /// The lines that keep the server from loading the file, each as a label.
    pub broken: Vec<String>,
    pub offer: Offer,
    /// `None` before PostgreSQL 16.
    pub regex: Option<Regex>,
}

impl File {
    /// `name` makes bytes legible. A line on which the two readings differ counts as broken.
    pub fn new(
        main: &Path,
        text: Result<(Vec<TokenizedLine>, Vec<Parsed>), Unreadable>,
        (offer, localhost, regex): (Offer, Localhost, Option<Regex>),
        name: fn(&[u8]) -> Name,
    ) -> Self {
        let short = |path: &Path| {
            let short = main.parent().and_then(|folder| path.strip_prefix(folder).ok());
            name(short.unwrap_or(path).as_os_str().as_encoded_bytes())
        };
        let place = |(path, number): (&Path, i32)| format!("{} line {number}", short(path));
        let mut file = Self { lines: Vec::new(), broken: Vec::new(), offer, regex };
        let (texts, rows) = text.unwrap_or_else(|Unreadable(line)| {
            file.broken.extend(line.map(|(path, number)| place((&path, number))));
            Default::default()
        });
        let by_place: HashMap<_, _> = texts.iter().map(|t| ((&*t.path, t.number), t)).gather();
        for row in &rows {
            let text = by_place.get(&(&*row.path, row.number));
            let context = (short(&row.path), localhost, file.regex.is_some());
            match text.and_then(|text| Line::new(row, text, context, name)) {
                Some(line) => file.lines.room().push(line),
                None => file.broken.room().push(place((&row.path, row.number))),
            }
        }
        file
    }

    /// A file with a broken line or none is refused whole, and the server goes by an older one.
    pub fn loads(&self) -> bool {
        self.broken.is_empty() && !self.lines.is_empty()
    }
}

impl Line {
    fn new(
        row: &Parsed,
        text: &TokenizedLine,
        (file, localhost, has_regexes): (Name, Localhost, bool),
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
            rule.iter().flat_map(|f| b" ".iter().chain(&f.written)).copied().gather();
        let (mut options, mut password_options) = (Vec::new(), Vec::new());
        for (option, value) in tokens::options(rest) {
            match password_option(option) {
                Some(option) => password_options.extend((!value.is_empty()).then_some(option)),
                None => options.room().push((option.to_vec(), value.to_vec())),
            }
        }
        let user = |token: &Token| match (&token.text[..], token.is_quoted) {
            (b"all", false) => User::All,
            ([b'+', group @ ..], false) => User::Group(group.into()),
            ([b'/', pattern @ ..], _) if has_regexes => User::Regex(pattern.into()),
            (name, _) => User::Named(name.into()),
        };
        let database = |token: &Token| match (&token.text[..], token.is_quoted) {
            (b"all", false) => Database::All,
            (b"replication", false) => Database::Replication,
            (b"sameuser", false) => Database::SameUser,
            (b"samerole" | b"samegroup", false) => Database::SameRole,
            ([b'/', pattern @ ..], _) if has_regexes => Database::Regex(pattern.into()),
            (name, _) => Database::Named(name.into()),
        };
        Some(Self {
            file,
            number: row.number,
            rule: name(&rule[1..]),
            method: Method::ALL.into_iter().find(|m| Some(m.name()) == row.method.as_deref())?,
            options,
            password_options,
            transports,
            databases: databases.tokens.iter().map(database).gather(),
            users: users.tokens.iter().map(user).gather(),
            address,
        })
    }

    pub fn option(&self, name: &str) -> Option<&[u8]> {
        self.options.iter().rfind(|option| option.0 == name.as_bytes()).map(|option| &option.1[..])
    }

    pub fn is_local(&self) -> bool {
        self.transports == [Transport::Local]
    }

    pub fn is_for_this_machine(&self) -> bool {
        self.is_local() || self.address.is_this_machine()
    }

    pub fn label(&self) -> String {
        label([self], 1)
    }
}

/// The name of an option, if its value is a password.
pub fn password_option(name: &[u8]) -> Option<&'static str> {
    ["ldapbindpasswd", "radiussecrets"].into_iter().find(|option| option.as_bytes() == name)
}

/// The most lines that a label names.
pub const MOST_LABELLED: usize = 10;

/// `pg_hba.conf lines 3, 7`, for each file in turn, from the first of `total` lines.
pub fn label<'a>(lines: impl IntoIterator<Item = &'a Line>, total: usize) -> String {
    let lines: Vec<&Line> = lines.into_iter().take(MOST_LABELLED).collect();
    let files = lines.chunk_by(|a, b| a.file == b.file).map(|lines| {
        let numbers: Vec<String> = lines.iter().map(|line| line.number.to_string()).collect();
        let unit = if lines.len() == 1 { "line" } else { "lines" };
        format!("{} {unit} {}", lines[0].file, numbers.join(", "))
    });
    let named = files.collect::<Vec<_>>().join("; ");
    if total > lines.len() { format!("{named} and {} more", total - lines.len()) } else { named }
}
