//! The tests of the clients' standing, and the sample values that the features' tests share.

mod agreement;
mod standing;

use crate::clients::period::Period;
use crate::clients::records::{OpenSession, Records, Show};
use crate::clients::standing::Clients;
use crate::cluster::{Login, Membership, Role, Roles, TwinMark};
use crate::hba::Transport;
use crate::record::tests::{SampleRecord, attempt, key};
use crate::record::{
    Attempt, ClientKey, Credential, FixedName, Import, Outcome, ServerId, ServerRecord,
};
use crate::scram::{Md5Secret, Secret};

pub(crate) const SHOW: Show =
    Show { name: |name| name.escape_ascii().to_string(), time: |time| time.to_string() };

/// The OIDs of a role and its twin.
const ROLE: u32 = 1;
const TWIN: u32 = 2;

pub(crate) fn records(sample: &mut SampleRecord, now: i64) -> Records {
    Records::new(sample.contents(), FixedName::new(b"here"), now, key(1).id(), SHOW)
}

pub(crate) fn clients_since<'a>(
    earliest: i64,
    records: &'a Records,
    roles: &'a Roles,
) -> Clients<'a> {
    Clients::new(records, roles, &key(1), Period { earliest, ..Period::ALL_TIME })
}

pub(crate) fn session(key: ClientKey, transport: Transport) -> OpenSession {
    let application_name = FixedName::new(b"");
    OpenSession {
        key,
        transport,
        application_name,
        is_replication: false,
        started: 1,
        has_used_password: false,
    }
}

pub(crate) fn import(records: &mut Records, record: ServerRecord) {
    records.imports.0.push(Import { record, clock: 0 });
}

/// The record of another server, which is a standby.
fn other_server(sample: &mut SampleRecord, as_of: i64) -> ServerRecord {
    let mut record =
        ServerRecord::new(&mut sample.contents(), FixedName::new(b"there"), as_of, key(1).id());
    record.server.id = ServerId(7);
    record.server.is_primary = false;
    record
}

fn secret(role: u32) -> Secret {
    Secret::Md5(Md5Secret([role as u8; 16]))
}

/// A login by md5, with the role's present secret.
fn login(role: u32, host: u8, transport: Transport) -> Attempt {
    let secret_tag = key(1).tag(role, Some(&secret(role)));
    let credential = Credential { secret_tag, ..Credential::default() };
    let role_name = FixedName::new(if role == ROLE { b"r" } else { b"r_twin" });
    Attempt { transport, credential, role_name, ..attempt(role, host) }
}

fn log_in_at(time: i64, sample: &mut SampleRecord, attempt: Attempt) {
    sample.now.time = time - 1;
    sample.note(&attempt, Outcome::Login);
}

/// Outside a rotation, only the `current` login has a password.
fn pair(current: Login, started: Option<i64>) -> Roles {
    let with_secret = |login, role: Role| Role {
        secret: (started.is_some() || login == current).then(|| secret(role.oid)),
        ..role
    };
    let mark = TwinMark { role: b"r".into(), current, started, was_passwordless: false };
    let twin = Role {
        twin_mark: Some(mark.into()),
        acts_as: Some(b"r"[..].into()),
        ..Role::sample(TWIN, "r_twin")
    };
    let roles =
        vec![with_secret(Login::Role, Role::sample(ROLE, "r")), with_secret(Login::Twin, twin)];
    let membership =
        Membership { group: 0, member: 1, inherits: true, can_set: true, ..Membership::default() };
    Roles::new(roles).with_memberships(vec![membership])
}
