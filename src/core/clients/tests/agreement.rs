//! On random histories of two servers, every feature must judge each client as the manual's rule does.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::audit::{Limits, Usage};
use crate::base::time::DAY;
use crate::clients::line_use;
use crate::clients::records::Records;
use crate::clients::standing::Clients;
use crate::clients::tests::{
    ROLE, clients_since, import, log_in_at, login, other_server, pair, records, session,
};
use crate::cluster::{Login, Pair};
use crate::dry_run::tests::conditions;
use crate::dry_run::{DryRun, PendingSecrets};
use crate::hba::{HbaFile, Model, Transport};
use crate::record::tests::{SampleRecord, key};
use crate::record::{ClientId, Networks};
use crate::rehash::KnownClients;
use crate::rotation::Rotation;

const HOSTS: u8 = 3;
const NOW: i64 = 100 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    host: u8,
    uses_tls: bool,
    is_here: bool,
}

impl Route {
    fn transport(self) -> Transport {
        if self.uses_tls { Transport::Tls } else { Transport::Plain }
    }

    fn id(self) -> ClientId {
        ClientId::new(login(ROLE, self.host, self.transport()).key, self.transport())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Current,
    Superseded,
    Gone,
}

/// There is one login a day. Times are such days, counted from 1.
#[derive(Debug)]
struct History {
    logins: Vec<Route>,
    /// The hosts whose clients of this server still have a session.
    pools: BTreeSet<u8>,
    /// This server was promoted just before that day's login.
    promoted: Option<usize>,
    earliest: usize,
}

impl History {
    fn days(&self, is_wanted: impl Fn(Route) -> bool) -> impl Iterator<Item = usize> {
        (1..).zip(&self.logins).filter(move |(_, route)| is_wanted(**route)).map(|(day, _)| day)
    }

    fn has_session(&self, route: Route) -> bool {
        route.is_here && self.pools.contains(&route.host)
    }

    /// The rule, as the manual has it.
    fn expected(&self, route: Route) -> Expected {
        let last = self.days(|other| other == route).max().unwrap();
        let by_other_transport =
            |other: Route| other.host == route.host && other.uses_tls != route.uses_tls;
        let has_changed_transport =
            self.days(by_other_transport).min().is_some_and(|first| first > last);
        let has_followed = self.promoted.is_some_and(|promoted| {
            let is_new = |uses_tls| {
                let here = Route { uses_tls, is_here: true, ..route };
                self.days(|other| other == here).min() > Some(last)
                    || self.days(|other| other == here).max() >= Some(promoted)
            };
            !route.is_here && promoted > last && (is_new(false) || is_new(true))
        });
        match () {
            () if self.has_session(route) => Expected::Current,
            () if last < self.earliest => Expected::Gone,
            () if has_changed_transport || has_followed => Expected::Superseded,
            () => Expected::Current,
        }
    }

    fn records(&self) -> Records {
        let (here, there) = (&mut SampleRecord::new(99), &mut SampleRecord::new(99));
        for (day, route) in (1..).zip(&self.logins) {
            let sample = if route.is_here { &mut *here } else { &mut *there };
            log_in_at(day * DAY, sample, login(ROLE, route.host, route.transport()));
        }
        let mut records = records(here, NOW);
        records.own.server.promoted_at = self.promoted.map_or(0, |day| day as i64 * DAY - 1);
        let open = self.logins.iter().filter(|&&route| self.has_session(route));
        let open: Vec<_> = open.map(|route| session(route.id().key, route.transport())).collect();
        records.add_sessions(&open, &Networks::default());
        import(&mut records, other_server(there, NOW));
        records
    }
}

fn history() -> impl Strategy<Value = History> {
    let route = (0..HOSTS, any::<bool>(), any::<bool>());
    let route = route.prop_map(|(host, uses_tls, is_here)| Route { host, uses_tls, is_here });
    let pools = prop::collection::btree_set(0..HOSTS, 0..2);
    (prop::collection::vec(route, 0..14), pools, prop::option::of(1..14_usize), 0..6_usize)
        .prop_map(|(logins, pools, promoted, earliest)| History {
            logins,
            pools,
            promoted,
            earliest,
        })
}

/// The rows of a dry run that rejects everybody, and whether each is certain.
fn dry_run(clients: &Clients) -> BTreeSet<(ClientId, bool, bool)> {
    let files = ["host all all all md5", "host all all all reject"].map(HbaFile::sample);
    let models = files.each_ref().map(|file| Model::new(file, clients.roles, &[]));
    let key = key(1);
    let [before, after] = models.each_ref().map(|model| conditions(model, clients.roles, &key));
    let pending = &PendingSecrets(HashMap::new());
    let run = DryRun { clients, before: Some(before), after, pending, has_candidate: true };
    let rows = run.lockouts(|_| true).into_iter().map(|lockout| {
        assert_eq!(lockout.detail().contains("superseded"), !lockout.is_certain);
        (lockout.client.entry.id(), lockout.client.is_here(), lockout.is_certain)
    });
    rows.collect()
}

/// The state of a line that takes only this host and transport.
fn line_state(clients: &Clients, route: Route) -> Option<&'static str> {
    let kind = if route.uses_tls { "hostssl" } else { "hostnossl" };
    let file = HbaFile::sample(&format!(
        "{kind} all all 10.0.0.{}/32 md5\nhost all all all md5",
        route.host
    ));
    line_use::summarise(&Model::new(&file, clients.roles, &[]), clients)[0].state()
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_features_agree_on_every_client(history in history()) {
        let (records, roles) = (history.records(), pair(Login::Role, Some(0)));
        let clients = &clients_since(history.earliest as i64 * DAY, &records, &roles);
        let expected: BTreeMap<Route, Expected> =
            history.logins.iter().map(|&route| (route, history.expected(route))).collect();
        let with = |wanted| expected.iter().filter(move |(_, standing)| **standing == wanted).map(|(route, _)| *route);
        let ids = |wanted| with(wanted).map(Route::id).collect::<BTreeSet<_>>();
        let (current, superseded) = (ids(Expected::Current), ids(Expected::Superseded));

        let progress = Rotation::new(clients, Pair::of_role(&roles, 0).unwrap(), 0, &key(1)).progress();
        prop_assert_eq!(progress.old_clients, with(Expected::Current).count());
        prop_assert_eq!(progress.remarks.concat().contains("superseded"), !superseded.is_empty());

        let known = KnownClients::of_role(clients, ROLE);
        prop_assert_eq!(&known.current.iter().map(|label| label.id).collect::<BTreeSet<_>>(), &current);
        prop_assert_eq!(known.superseded.iter().map(|label| label.id).collect::<BTreeSet<_>>(), &superseded - &current);

        let rows = dry_run(clients);
        for (&route, &standing) in &expected {
            let row = |is_certain| rows.contains(&(route.id(), route.is_here, is_certain));
            prop_assert_eq!(row(true), standing == Expected::Current);
            // After a failover, the row of the client's newer entry may stand for it.
            let is_named = rows.iter().any(|(id, ..)| *id == route.id());
            let is_right = if standing == Expected::Superseded { is_named } else { !row(false) };
            prop_assert!(is_right);

            let state = match (current.contains(&route.id()), superseded.contains(&route.id())) {
                (true, _) => Some("used"),
                (false, true) => None,
                (false, false) => Some("unused"),
            };
            prop_assert_eq!(line_state(clients, route), state);
        }

        let usage = Usage::new(clients, &HbaFile::sample(""), &[], Limits { unused_after: 0, max_password_age: 0 });
        prop_assert_eq!(usage.logs_in_by_md5(&roles[0]), !current.is_empty());
    }
}
