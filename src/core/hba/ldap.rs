//! Tells how an `ldap` line reaches its directory.
//!
//! The server passes each client's password on to that directory. The options `ldapscheme`, `ldapserver`
//! and `ldapurl` can override each other, and the last one wins.

use std::net::IpAddr;

use crate::hba::line::Line;

/// Whether the password leaves this machine without TLS.
pub(crate) fn sends_in_the_clear(line: &Line) -> bool {
    let mut uses_ldaps = false;
    let mut servers = String::new();
    for (name, value) in &line.options {
        let value = String::from_utf8_lossy(value);
        match &name[..] {
            b"ldapscheme" => uses_ldaps = value == "ldaps",
            b"ldapserver" => servers = value.into(),
            b"ldapurl" => {
                let (scheme, rest) = value.split_once("://").unwrap_or_default();
                uses_ldaps = scheme.eq_ignore_ascii_case("ldaps");
                let host = rest.split('/').next().filter(|host| !host.is_empty());
                servers = host.map_or(servers, Into::into);
            }
            _ => {}
        }
    }
    // Without a server, it looks for one in DNS.
    let is_near = !servers.trim().is_empty() && servers.split_whitespace().all(is_loopback);
    !uses_ldaps && line.option("ldaptls") != Some(b"1") && !is_near
}

/// The server may have a port after it.
fn is_loopback(server: &str) -> bool {
    let without_port = server.rsplit_once(':').map_or(server, |(host, _)| host);
    let host = if server.ends_with(']') || server.parse::<IpAddr>().is_ok() {
        server
    } else {
        without_port
    };
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
