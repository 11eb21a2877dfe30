//! Tests the dry run on what a real server cannot be made to show, such as host names.

use crate::clients::line_use;
use crate::clients::tests::{clients_since, records};
use crate::cluster::{Role, Roles};
use crate::dry_run::comparison::{Comparison, Recorded};
use crate::dry_run::conditions::{Conditions, LastChange, Tls};
use crate::dry_run::credentials::Replayed;
use crate::dry_run::reason::Reason;
use crate::hba::{HbaFile, Method, Model};
use crate::record::tests::{SampleRecord, attempt, key};
use crate::record::{Attempt, Change, Credential, Outcome, TagKey, apply_change};
use crate::scram::{Dialect, Secret};

fn roles() -> Roles {
    let verifier = format!("SCRAM-SHA-256$1:c2FsdA==${0}=:{0}=", "A".repeat(43));
    let secret = Some(Secret::parse(verifier.as_bytes(), Dialect::Strsep));
    Roles::new(vec![Role { secret, ..Role::sample(1, "r1") }])
}

fn secret_tag() -> u32 {
    key(1).tag(1, roles()[0].secret.as_ref())
}

fn log_in_by_scram(sample: &mut SampleRecord) {
    let credential = Credential { secret_tag: secret_tag(), ..Credential::default() };
    sample.note(&Attempt { method: Method::Scram, credential, ..attempt(1, 1) }, Outcome::Login);
}

/// Nothing but pg_hba stands in a client's way.
pub(crate) fn conditions<'a>(
    model: &'a Model<'a>,
    roles: &'a Roles,
    tag_key: &'a TagKey,
) -> Conditions<'a> {
    Conditions {
        model,
        roles,
        tag_key,
        tls: Tls { is_on: true, has_authority: true, is_changing: false },
        refusal: &|_, _| None,
        pg_hba_change: LastChange::NEVER,
        secret_changed_since: &|_, _| false,
        maps_changed_since: &|_, _| false,
    }
}

/// What the change from one file to another puts in the way of the record's one client.
fn reason(sample: &mut SampleRecord, files: [&str; 2], recorded: Recorded) -> Option<Reason> {
    let roles = &roles();
    let tag_key = &key(1);
    let files = files.map(HbaFile::sample);
    let models = files.each_ref().map(|file| Model::new(file, roles, &[]));
    let records = records(sample, 0);
    let clients = clients_since(0, &records, roles);
    let client = &clients.all()[0];
    let judge = |model| conditions(model, roles, tag_key).judge(Replayed::new(client, &clients));
    let [before, after] = &models.each_ref().map(judge);
    let comparison = Comparison { client: client.entry, before, after, recorded, tag_key };
    comparison.new_obstacle().map(|obstacle| obstacle.reason)
}

const MD5: &str = "host all all all md5";

#[test]
fn a_client_is_replayed_with_what_it_has_shown() {
    let under = |sample: &mut SampleRecord, rules| {
        reason(sample, ["host all all all ldap", rules], Recorded::Here)
    };
    let sample = &mut SampleRecord::new(4);
    sample.note(&attempt(1, 1), Outcome::Login);
    assert_eq!(under(sample, MD5), Some(Reason::OTHER_SECRET));
    apply_change(sample, &Change::Rehash { role: 1, old: 0, new: secret_tag() });
    assert_eq!(under(sample, MD5), Some(Reason::NEW_TO_SCRAM));
    log_in_by_scram(sample);
    for (rules, expected) in [
        (MD5, None),
        ("host all all db.test scram-sha-256\nhost all all all md5", None),
        ("host all all db.test reject\nhost all all all md5", Some(Reason::BY_NAME)),
        ("host all all db.test reject", Some(Reason::NO_LINE)),
        ("host all all all pam", Some(Reason::METHOD_CHANGED)),
        ("host all all all md5 clientcert=verify-ca", Some(Reason::NO_CERTIFICATE)),
        ("hostssl all all all md5", Some(Reason::MAY_FALL_BACK)),
    ] {
        assert_eq!(under(sample, rules), expected, "{rules}");
    }
}

#[test]
fn a_doubt_is_left_out_only_if_every_line_behind_it_is_unchanged() {
    let sample = &mut SampleRecord::new(4);
    log_in_by_scram(sample);
    let by_name = |rest: &str| format!("host all all db.test pam\n{rest}");
    let before = by_name(MD5);
    for (after, expected) in [
        (format!("local all all peer\n{before}"), None),
        (by_name("host all all all reject"), Some(Reason::BY_NAME)),
        (before.replace("db.test", "other.test"), Some(Reason::BY_NAME)),
    ] {
        assert_eq!(reason(sample, [&before, &after], Recorded::Here), expected, "{after}");
    }
}

#[test]
fn another_servers_client_may_get_in_although_this_pg_hba_refuses_it() {
    let sample = &mut SampleRecord::new(4);
    log_in_by_scram(sample);
    let files = ["local all all peer"; 2];
    let with_candidate = |is_recent| Recorded::ElsewhereWithCandidate { is_recent };
    for (recorded, expected) in [
        (Recorded::Here, None),
        (Recorded::Elsewhere, None),
        (with_candidate(false), None),
        (with_candidate(true), Some(Reason::NO_LINE)),
    ] {
        assert_eq!(reason(sample, files, recorded), expected);
    }
}

#[test]
fn a_line_is_neither_used_nor_unused_if_that_depends_on_a_name() {
    let sample = &mut SampleRecord::new(4);
    log_in_by_scram(sample);
    let roles = &roles();
    let file =
        HbaFile::sample(&format!("local all all peer\nhost all all db.test md5\n{MD5}\n{MD5}"));
    let model = &Model::new(&file, roles, &[]);
    let lines = line_use::summarise(model, &clients_since(0, &records(sample, 0), roles));
    let states: Vec<_> = lines.iter().map(|line| line.state()).collect();
    assert_eq!(states, [Some("unused"), None, None, Some("unreachable")]);
}
