//! The tests of rehash at login, and the sample values that they share.

mod histories;
mod known_clients;
mod tickets_and_marks;

use std::net::Ipv4Addr;

use crate::hba::Transport;
use crate::record::tests::key;
use crate::record::{ClientId, ClientKey};
use crate::rehash::identity::RoleIdentity;
use crate::rehash::verifier::{LearnedVerifier, Traits};
use crate::scram::{Md5Secret, Secret};

/// Host 0 uses plain TCP, and the others TLS.
fn client(role: u32, host: u8) -> ClientId {
    let key = ClientKey::new(role, Some(b"db"), Some(Ipv4Addr::new(10, 0, 0, host).into()));
    ClientId::new(key, if host == 0 { Transport::Plain } else { Transport::Tls })
}

fn identity(role: u32, name: u8, secret: u8, minimum: i32) -> RoleIdentity {
    RoleIdentity::new(role, &[name], &Secret::Md5(Md5Secret([secret; 16])), minimum, &key(1))
}

fn verifier(identity: &RoleIdentity, traits: Traits) -> LearnedVerifier {
    LearnedVerifier::new(identity.binding, identity.minimum, b"SCRAM-SHA-256$text", traits)
}
