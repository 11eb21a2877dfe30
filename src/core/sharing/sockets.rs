//! Finds the address from which a standby streams.
//!
//! The server does not show it. An exchange learns it from the upstream server, but a record that is carried by hand
//! has only what Linux says of the walreceiver's socket.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::IpAddr;

/// The local address of this process's TCP connection. It is `None` if that has none.
pub fn own_address(pid: i32) -> Option<IpAddr> {
    let targets = fs::read_dir(format!("/proc/{pid}/fd"))
        .ok()?
        .filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    let inodes: Vec<String> = targets
        .filter_map(|target| {
            Some(target.to_str()?.strip_prefix("socket:[")?.trim_end_matches(']').into())
        })
        .collect();
    let tables = ["tcp", "tcp6"]
        .into_iter()
        .filter_map(|table| File::open(format!("/proc/net/{table}")).ok());
    tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok)).find_map(|row| {
        let fields: Vec<&str> = row.split_whitespace().collect();
        let (local, inode) = (fields.get(1)?, fields.get(9)?);
        inodes.iter().any(|own| own == inode).then(|| parse(local))?
    })
}

/// The table has each word of an address as a number in hex, in the machine's own byte order.
fn parse(local: &str) -> Option<IpAddr> {
    let digits = hex::decode(local.split_once(':')?.0).ok()?;
    let words = digits.as_chunks().0.iter();
    let octets: Vec<u8> = words.flat_map(|&word| u32::from_be_bytes(word).to_ne_bytes()).collect();
    let v4 = <[u8; 4]>::try_from(&octets[..]).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(&octets[..]).map(IpAddr::from)).ok()
}
