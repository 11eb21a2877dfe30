//! Which clients a role waits for, and which answers from other servers count.

use std::collections::HashSet;

use crate::clients::tests::{clients_since, import, records, session};
use crate::cluster::Roles;
use crate::hba::{Method, Transport};
use crate::record::tests::{SampleRecord, attempt, key};
use crate::record::{
    Answer, Attempt, ClientId, ClientKey, FixedName, Networks, Outcome, ServerId, ServerRecord,
};
use crate::rehash::answers::ImportedAnswers;
use crate::rehash::identity::RoleIdentity;
use crate::rehash::known::KnownClients;
use crate::rehash::learned::Learned;
use crate::rehash::state::{Assessor, RehashState};
use crate::rehash::tests::{client, identity, verifier};
use crate::rehash::verifier::Traits;

#[test]
fn a_client_is_known_by_its_latest_method_and_by_a_recent_login_or_a_session() {
    let sample = &mut SampleRecord::new(10);
    let mut log_in = |host, method, outcome| {
        let attempt = Attempt { transport: Transport::Tls, method, ..attempt(1, host) };
        sample.note(&attempt, outcome);
        sample.now.time
    };
    log_in(1, Method::Md5, Outcome::Login);
    log_in(2, Method::Md5, Outcome::Login);
    let earliest = log_in(3, Method::Scram, Outcome::Login);
    log_in(4, Method::Md5, Outcome::Login);
    log_in(4, Method::Cert, Outcome::Login);
    log_in(5, Method::Md5, Outcome::Failure);
    let open = [2, 4, 6].map(|host| session(client(1, host).key, Transport::Tls));
    let mut records = records(sample, sample.now.time);
    records.add_sessions(&open, &Networks::default());
    let known = KnownClients::of_role(&clients_since(earliest, &records, &Roles::new(vec![])), 1);
    let known: HashSet<ClientId> = known.current.iter().map(|known| known.id).collect();
    assert_eq!(known, [2, 3, 6].map(|host| client(1, host)).into());
}

#[test]
fn an_answer_elsewhere_counts_for_its_secret_and_not_for_another_machines_socket() {
    let (key, other_key) = (&key(1), &key(2));
    let now = identity(1, 1, 1, 1);
    let socket = ClientId::new(ClientKey::new(1, Some(b"db"), None), Transport::Local);
    let record = |name: &[u8], answers: &[(ClientId, Answer)], about: &RoleIdentity| {
        let sample = &mut SampleRecord::new(4);
        for id in [socket, client(1, 1)] {
            let attempt = Attempt { key: id.key, transport: id.transport(), ..attempt(1, 1) };
            sample.note(&attempt, Outcome::Login);
        }
        let record = ServerRecord::new(&mut sample.contents(), FixedName::new(name), 9, key.id());
        let sign = |&(id, answer)| record.server.signer(key).sign(id, answer, &about.digest);
        ServerRecord { answers: answers.iter().map(sign).collect(), ..record }
    };
    let verifier =
        Some(verifier(&now, Traits { characters: 9, guess: None, splits_drivers: false }));
    let learned = &Learned { verifier, right: vec![socket], ..Learned::default() };
    let with_import = |other: ServerRecord| {
        let mut records = records(&mut SampleRecord::new(1), 9);
        records.own = record(b"here", &[], &now);
        import(&mut records, other);
        records
    };
    let state = |other: ServerRecord| {
        let (records, roles) = (with_import(other), Roles::new(vec![]));
        Assessor::new(&clients_since(0, &records, &roles), key, Default::default())
            .assess(&now, learned)
            .state
    };
    let both = |answer| [(socket, Answer::Right), (client(1, 1), answer)];
    assert_eq!(state(record(b"there", &both(Answer::Right), &now)), RehashState::Ready);
    assert_eq!(state(record(b"there", &both(Answer::Wrong), &now)), RehashState::Held);
    assert_eq!(state(record(b"there", &both(Answer::Left), &now)), RehashState::Declined);
    assert_eq!(
        state(record(b"there", &both(Answer::Right), &identity(1, 1, 2, 1))),
        RehashState::Waiting
    );
    assert_eq!(state(record(b"there", &both(Answer::Right)[1..], &now)), RehashState::Waiting);
    assert_eq!(state(record(b"here", &both(Answer::Right)[1..], &now)), RehashState::Ready);

    let mut forged = record(b"there", &both(Answer::Wrong), &now);
    forged.answers[1].answer = Answer::Right;
    assert_eq!(state(forged), RehashState::Waiting);
    let mut renamed = record(b"there", &both(Answer::Right), &now);
    renamed.server.name = FixedName::new(b"elsewhere");
    assert_eq!(state(renamed), RehashState::Waiting);
    let mut renumbered = record(b"there", &both(Answer::Right), &now);
    renumbered.server.id = ServerId(7);
    assert_eq!(state(renumbered), RehashState::Waiting);

    // A server of the same name signs its answers soundly, but its socket is still not ours.
    let namesake = record(b"here", &both(Answer::Right), &now);
    let counted = ImportedAnswers::new(&with_import(namesake)).about(1, &now.digest, key).checked;
    assert!(counted.iter().map(|(seen, _)| seen.id).eq([client(1, 1)]));

    // Under another key an answer gives doubt, and under its own it counts again.
    let secrets = [(1, vec![now.digest])].into();
    for (answer, expected) in
        [(Answer::Right, RehashState::Ready), (Answer::Wrong, RehashState::Held)]
    {
        let mut converted = record(b"there", &both(answer), &now);
        converted.change_key(key, other_key, &secrets);
        assert_eq!(state(converted.clone()), RehashState::Waiting);
        converted.change_key(other_key, key, &secrets);
        assert_eq!(state(converted), expected);
    }
}
