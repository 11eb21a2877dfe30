//! A ticket and a mark read back as they were written, and nothing else is taken for one.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::hba::Transport;
use crate::record::tests::key;
use crate::record::{ClientId, ClientKey};
use crate::rehash::mark::{self, Mark};
use crate::rehash::state::RehashState;
use crate::rehash::tests::{identity, verifier};
use crate::rehash::ticket::Ticket;
use crate::rehash::verifier::{LearnedVerifier, Traits};
use crate::scram::Guess;

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_ticket_opens_only_unchanged_and_in_its_own_cluster(nonce: [u8; 24], at: usize, byte: u8) {
        let traits = Traits { characters: 300, guess: Some(Guess::Name), splits_drivers: true };
        let identity = identity(1, 1, 1, 5000);
        let (key, other_key) = (key(1), key(2));
        let text = Ticket { verifier: verifier(&identity, traits), state: RehashState::Held }.seal(&key, nonce);
        let opened = Ticket::open(format!(" {text}\r\n").as_bytes(), &key).unwrap();
        prop_assert!(opened.verifier.suits(&identity));
        prop_assert_eq!(
            (opened.state, opened.verifier.traits(), opened.verifier.text()),
            (RehashState::Held, traits, &b"SCRAM-SHA-256$text"[..])
        );
        prop_assert!(Ticket::open(text.as_bytes(), &other_key).is_err());

        let at = at % text.len();
        let mut damaged = text.clone().into_bytes();
        damaged[at] = byte;
        prop_assert_eq!(Ticket::open(&damaged, &key).is_ok(), damaged == text.as_bytes());
        prop_assert!(Ticket::open(&text.as_bytes()[..at], &key).is_err());
    }
}

#[test]
fn a_ticket_of_0_3_0_is_refused_with_advice() {
    let sample = include_bytes!("../../../../pg_test/released/0.3.0.ticket");
    let error = Ticket::open(sample, &key(1)).err().unwrap();
    assert!(error.message.contains("0.3.0") && error.hint.contains("make a new one"));
}

#[test]
fn all_tickets_have_one_length() {
    let length = |count, text: &[u8], characters| {
        let traits = Traits { characters, ..Traits::default() };
        let verifier = LearnedVerifier::new(identity(1, 1, 1, 1).binding, count, text, traits);
        Ticket { verifier, state: RehashState::Ready }.seal(&key(1), [0; 24]).len()
    };
    assert_eq!(length(1, b"short", 1), length(i32::MAX, &[b'x'; 140], u16::MAX));
}

#[test]
fn a_mark_names_any_client_and_other_files_are_not_marks() {
    let v6 = Some("::ffff:10.0.0.1".parse().unwrap());
    for id in [
        ClientId::new(ClientKey::new(1, Some(b"a\n\xff\n"), None), Transport::Local),
        ClientId::new(ClientKey::new(1, None, v6), Transport::Gss),
    ] {
        assert_eq!(mark::client_in(1, &mark::content(&id)), Some(id));
    }
    assert_eq!(mark::client_in(1, b"tls\n10.0"), None);
    let name = Mark { role: 1, number: 2, secret: identity(1, 1, 1, 1).secret }.file_name();
    for other in [format!("{name}~"), format!("0{name}"), name[..20].into(), "é-é-é".into()] {
        assert_eq!(Mark::from_file_name(&other), None, "{other}");
    }
}
