//! The transports and address families by which a server can be reached.
//!
//! A role cannot reach a `hostssl` line while TLS is off, nor an IPv6 line if the server listens
//! only on IPv4.

use std::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    Local,
    Plain,
    Tls,
    Gss,
    /// A background worker runs inside the server, and pg_hba does not apply to it.
    Worker,
}

impl Transport {
    /// Those that pg_hba knows.
    pub const ALL: [Self; 4] = [Self::Local, Self::Plain, Self::Tls, Self::Gss];
    /// A transport's position here is its number in the login record's file.
    const RECORDED: [Self; 5] = [Self::Local, Self::Plain, Self::Tls, Self::Gss, Self::Worker];

    pub fn numbered(number: usize) -> Self {
        Self::RECORDED.get(number).copied().unwrap_or(Self::Plain)
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Self::RECORDED.into_iter().find(|transport| transport.name().as_bytes() == name)
    }

    pub fn has_address(self) -> bool {
        !matches!(self, Self::Local | Self::Worker)
    }

    /// The transports that a client may try when it is refused on this one.
    pub fn fallbacks(self) -> &'static [Self] {
        match self {
            Self::Plain => &[Self::Tls],
            Self::Tls => &[Self::Plain],
            Self::Gss => &[Self::Tls, Self::Plain],
            Self::Local | Self::Worker => &[],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Plain => "plain",
            Self::Tls => "tls",
            Self::Gss => "gss",
            Self::Worker => "worker",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listeners {
    /// Indexed by [`Transport`].
    pub transports: [bool; 4],
    /// IPv4 and IPv6.
    pub families: [bool; 2],
}

impl Listeners {
    pub const ALL: Self = Self { transports: [true; 4], families: [true; 2] };

    /// The families that `listen_addresses` allows, less any in which nothing listens on the port.
    /// `sockets` reads the kernel's tables of sockets for IPv4 and IPv6, in which listeners come
    /// first.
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
        // The tables are slow to read, and a server that cannot listen on its one family does not
        // start.
        if allowed != [true; 2] {
            return allowed;
        }
        let seen = sockets().map(|table| table.is_some_and(|table| table.lines().any(is_listener)));
        if seen == [false; 2] { allowed } else { seen }
    }
}

#[cfg(test)]
mod tests {
    use super::Listeners;

    #[test]
    fn a_family_needs_the_setting_and_is_lost_without_a_listener() {
        let row =
            |port: &str, state: &str| Some(format!("sl local\n 0: 0100007F:{port} 0:0 {state} 0"));
        let listening = row("1538", "0A");
        let connected = row("1538", "01");
        let other = row("1539", "0A");
        for (setting, tables, families) in [
            ("", [&listening, &listening], [false, false]),
            ("127.0.0.1", [&listening, &listening], [true, false]),
            ("\"::1\"", [&None, &None], [false, true]),
            ("*", [&listening, &listening], [true, true]),
            ("localhost", [&listening, &other], [true, false]),
            ("127.0.0.1, ::1", [&connected, &listening], [false, true]),
            ("*", [&None, &None], [true, true]),
        ] {
            assert_eq!(
                Listeners::families(setting, 5432, || tables.map(Clone::clone)),
                families,
                "{setting}"
            );
        }
    }
}
