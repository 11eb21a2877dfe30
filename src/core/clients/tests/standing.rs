//! The rules for a client's standing, and the gaps, in the cases that a real cluster is slow to reach.

use crate::base::time::{DAY, SECOND};
use crate::clients::client::Standing;
use crate::clients::gaps::{Gap, Scope};
use crate::clients::records::Records;
use crate::clients::tests::{
    ROLE, TWIN, clients_since, import, log_in_at, login, other_server, pair, records, secret,
    session,
};
use crate::cluster::{Login, Roles};
use crate::hba::Transport::{Local, Plain, Tls, Worker};
use crate::hba::{Method, Transport};
use crate::record::tests::SampleRecord;
use crate::record::{
    Attempt, Change, ClientKey, Credential, FixedName, Networks, RecordLock, apply_change,
};

const NOW: i64 = 10 * DAY;

/// The standing of each client, in the order of their first logins.
fn standings(records: &Records, roles: &Roles) -> Vec<&'static str> {
    let mut clients = clients_since(0, records, roles).all().to_vec();
    clients.sort_by_key(|client| client.first_login);
    let name = |standing| match standing {
        Standing::Current => "current",
        Standing::Superseded { .. } => "superseded",
        Standing::Gone => "gone",
    };
    clients.iter().map(|client| name(client.standing)).collect()
}

fn without_address(transport: Transport) -> Attempt {
    Attempt { key: ClientKey::new(ROLE, Some(b"db"), None), ..login(ROLE, 0, transport) }
}

#[test]
fn a_socket_and_a_worker_are_not_one_client_and_only_the_worker_follows_a_failover() {
    let (here, there) = (&mut SampleRecord::new(9), &mut SampleRecord::new(9));
    log_in_at(1, there, without_address(Local));
    log_in_at(2, there, without_address(Worker));
    log_in_at(3 * DAY, here, without_address(Local));
    log_in_at(4 * DAY, here, without_address(Worker));
    let mut records = records(here, NOW);
    records.own.server.promoted_at = 2 * DAY;
    import(&mut records, other_server(there, DAY));
    let expected = ["current", "superseded", "current", "current"];
    assert_eq!(standings(&records, &pair(Login::Role, None)), expected);
}

#[test]
fn a_client_of_both_servers_is_superseded_once_it_has_logged_in_since_the_promotion() {
    let (here, there) = (&mut SampleRecord::new(9), &mut SampleRecord::new(9));
    log_in_at(1, here, login(ROLE, 1, Plain));
    log_in_at(2, there, login(ROLE, 1, Plain));
    for (time, expected) in [(3, "current"), (3 * DAY, "superseded")] {
        log_in_at(time, here, login(ROLE, 1, Plain));
        let mut records = records(here, NOW);
        records.own.server.promoted_at = 2 * DAY;
        import(&mut records, other_server(there, DAY));
        assert_eq!(standings(&records, &pair(Login::Role, None)), ["current", expected]);
    }
}

#[test]
fn a_removed_password_leaves_only_sessions_and_clients_that_never_used_it() {
    let sample = &mut SampleRecord::new(9);
    let with_old_secret =
        |host| Attempt { credential: Credential::default(), ..login(ROLE, host, Tls) };
    log_in_at(1, sample, with_old_secret(1));
    log_in_at(2, sample, with_old_secret(2));
    log_in_at(3, sample, Attempt { method: Method::Cert, ..with_old_secret(3) });
    let mut finished = records(sample, NOW);
    finished.add_sessions(&[session(with_old_secret(2).key, Tls)], &Networks::default());
    assert_eq!(standings(&finished, &pair(Login::Twin, None)), ["gone", "current", "current"]);

    // The rotation back has started, by a clock that is ahead.
    log_in_at(4, sample, login(ROLE, 4, Tls));
    let expected = ["gone", "gone", "current", "current"];
    assert_eq!(standings(&records(sample, NOW), &pair(Login::Twin, Some(5))), expected);

    let mut stray = pair(Login::Twin, None);
    stray[0].secret = Some(secret(ROLE));
    assert_eq!(standings(&records(sample, NOW), &stray), ["current"; 4]);
}

fn watch(sample: &mut SampleRecord, length: u64) {
    for _ in 0..=length / (5 * SECOND) {
        sample.with(|record| record.tick(true, false, [].into_iter()));
        sample.now.steady += 5 * SECOND;
    }
}

#[test]
fn a_reset_is_a_gap_for_a_day_and_only_for_its_role_on_any_server() {
    let roles = &pair(Login::Role, None);
    let (here, there) = (&mut SampleRecord::new(9), &mut SampleRecord::new(9));
    let reset = Change::Restart { role: ROLE, name: FixedName::new(b"r") };
    let gaps = |records: &Records, scope| clients_since(0, records, roles).gaps(scope);
    let is_reset =
        |gaps: Vec<Gap>| matches!(&gaps[..], [Gap::Reset { role, .. }] if role.as_bytes() == b"r");
    watch(here, DAY as u64);
    apply_change(here, &reset);
    let mut local = records(here, NOW);
    assert!(
        is_reset(gaps(&local, Scope::Roles(&[ROLE]))) && is_reset(gaps(&local, Scope::Cluster))
    );
    assert_eq!(gaps(&local, Scope::Roles(&[TWIN])), []);

    watch(here, DAY as u64);
    local = records(here, NOW);
    assert_eq!(gaps(&local, Scope::Cluster), []);
    apply_change(there, &reset);
    import(&mut local, other_server(there, NOW));
    assert!(is_reset(gaps(&local, Scope::Cluster)));
    assert_eq!(gaps(&local, Scope::ThisServer), []);
}
