//! Rules about the lines of pg_hba, whichever role uses them.
//!
//! A line is reported even if no present role or database can reach it, because one could be
//! created. Only a line that earlier ones hide from everybody is left out.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, RELOAD, Severity};
use crate::audit::rules::table::Code;
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;
use crate::base::CollectOrFail;
use crate::base::text::{counted, list_some};
use crate::cluster::Role;
use crate::hba::{Line, LineKind, LineReach, Method, ldap};

const TO_SCRAM: &str = "First give SCRAM verifiers to the roles that use the line. Then change its method to \
     scram-sha-256, and reload.";

/// The reasons why the file on disk may not show the rules that are in force.
pub(crate) fn unchecked(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let file = &snapshot.hba;
    // The server's own error text is left out, because it can quote an LDAP or RADIUS secret.
    let broken = file.broken.iter().map(|line| {
        Finding::not_checked(
            "The line has an error, so the server cannot load the file. The rules in force are \
             not known.",
            "Correct the error that pg_hba_file_rules shows, and reload.",
        )
        .of_object(line)
    });
    let whole = if file.lines.is_empty() && file.broken.is_empty() {
        let detail = "The file is empty or cannot be read, so the rules in force are not known.";
        Some(Finding::not_checked(detail, "Restore the file, and reload."))
    } else {
        let detail = "The file, or one that it includes, may have changed after the last reload, so \
                      other rules may be in force. A reload clears this.";
        (!snapshot.hba_is_loaded).then(|| Finding::not_checked(detail, RELOAD))
    };
    broken.chain(whole.map(|not_checked| not_checked.of_object("pg_hba.conf")))
}

/// The lines that are `wanted`, unless earlier ones hide them from everybody.
fn in_use<'a>(context: &Context<'a>, wanted: impl Fn(&Line) -> bool) -> Vec<(&'a Line, LineReach)> {
    let lines = context.snapshot.hba.lines.iter().zip(context.reach().iter().copied());
    lines.filter(|(line, reach)| wanted(line) && reach.possibly).collect_or_fail()
}

fn finding(
    context: &Context,
    code: Code,
    severity: Severity,
    (detail, fix): (&str, &'static str),
    lines: &[(&Line, LineReach)],
) -> Finding {
    let is_sure = context.snapshot.hba.loads() && lines.iter().any(|(_, reach)| reach.surely);
    let detail = if is_sure { detail.into() } else { format!("If it is in force: {detail}") };
    let lines: Vec<&Line> = lines.iter().map(|(line, _)| *line).collect_or_fail();
    Finding::new(code, severity, detail, fix).of_lines(&lines)
}

pub(crate) fn trust(context: &Context) -> Verdict {
    const REMOTE: (&str, &str) =
        ("Anyone at these remote addresses can log in without a password.", TO_SCRAM);
    const NEAR: (&str, &str) = (
        "Any user of this machine can log in without a password.",
        "First give passwords to the roles that use these lines. Then change the method to peer \
         or scram-sha-256, and reload.",
    );
    // With this option, `trust` is the same as the method `cert`.
    let is_open = |line: &Line| {
        line.method == Method::Trust && line.option("clientcert") != Some(b"verify-full")
    };
    let remote = in_use(context, |line| is_open(line) && !line.is_for_this_machine());
    let near = in_use(context, |line| is_open(line) && line.is_for_this_machine());
    let remote = remote
        .chunks(1)
        .map(|line| finding(context, Code::HbaTrust, Severity::Critical, REMOTE, line));
    let near =
        (!near.is_empty()).then(|| finding(context, Code::HbaTrust, Severity::High, NEAR, &near));
    Verdict::with_unchecked(remote.chain(near), unchecked(context.snapshot))
}

pub(crate) fn cleartext(context: &Context) -> Verdict {
    const ENCRYPT: &str =
        "First make sure that the line's clients use TLS. Then change it to hostssl, and reload.";
    const EXPOSED: &str = "Clients send the password itself, and the line allows connections that are not \
         encrypted.";
    const TO_DIRECTORY: (&str, &str) = (
        "The server passes each password on to the LDAP directory without TLS.",
        "Add ldaptls=1 or ldapscheme=ldaps to the line, if the directory offers that, and reload.",
    );
    let lines = in_use(context, |line| line.method.sends_password());
    let to_directory = lines
        .iter()
        .filter(|(line, _)| line.method == Method::Ldap && ldap::sends_in_the_clear(line));
    let to_directory = to_directory
        .map(|&line| finding(context, Code::HbaCleartext, Severity::High, TO_DIRECTORY, &[line]));
    let findings = lines.iter().filter_map(|&(line, reach)| {
        let (severity, wording) = match (line.method, reach.unencrypted) {
            (Method::Password, true) => (Severity::High, (EXPOSED, TO_SCRAM)),
            (Method::Password, false) => {
                (Severity::Medium, ("Clients send the password itself to the server.", TO_SCRAM))
            }
            (_, true) => (Severity::High, (EXPOSED, ENCRYPT)),
            (_, false) => return None,
        };
        Some(finding(context, Code::HbaCleartext, severity, wording, &[(line, reach)]))
    });
    Verdict::with_unchecked(findings.chain(to_directory), unchecked(context.snapshot))
}

pub(crate) fn unencrypted(context: &Context) -> Verdict {
    const FIX: &str = "Turn ssl on, and try the lines as hostssl with scram.dry_run(). Then change them, and reload.";
    let snapshot = context.snapshot;
    let mut lines = in_use(context, Line::takes_remote_password_unencrypted);
    lines.retain(|(_, reach)| reach.unencrypted);
    let affected = match snapshot.usage.as_ref().and_then(|usage| usage.without_tls.as_ref()) {
        None => "It is not known which clients hostssl would affect.".into(),
        Some(counts) => {
            let count: u32 =
                lines.iter().map(|(line, _)| counts[snapshot.hba.position_of(line)]).sum();
            format!("A change to hostssl would affect {}.", counted(count, "known client"))
        }
    };
    let detail = format!(
        "Remote clients can log in with a password and no encryption. Whoever sees such a login can guess at the \
         password, and read the session. {affected}"
    );
    let finding = (!lines.is_empty())
        .then(|| finding(context, Code::HbaUnencrypted, Severity::Low, (&detail, FIX), &lines));
    Verdict::with_unchecked(finding, unchecked(snapshot))
}

pub(crate) fn ident(context: &Context) -> Verdict {
    const WORDING: (&str, &str) = (
        "The client's own machine says who the user is, so whoever controls one at these addresses can \
         log in without a password.",
        TO_SCRAM,
    );
    let lines = in_use(context, |line| line.method == Method::Ident && !line.is_for_this_machine());
    let findings =
        lines.chunks(1).map(|line| finding(context, Code::HbaIdent, Severity::High, WORDING, line));
    Verdict::with_unchecked(findings, unchecked(context.snapshot))
}

pub(crate) fn md5(context: &Context) -> Verdict {
    let lines: Vec<&Line> = in_use(context, |line| line.method == Method::Md5)
        .into_iter()
        .map(|(line, _)| line)
        .collect_or_fail();
    let finding = (!lines.is_empty()).then(|| {
        let (detail, fix) = md5_readiness(context);
        Finding::new(Code::HbaMd5, Severity::Low, detail, fix).of_lines(&lines)
    });
    Verdict::with_unchecked(finding, unchecked(context.snapshot))
}

fn md5_readiness(context: &Context) -> (String, &'static str) {
    let Some(model) = context.model_for_roles() else {
        let detail = "Whether the md5 lines can become scram-sha-256 is not known.";
        return (detail.into(), "Correct pg_hba, reload, and audit again.");
    };
    let roles: Vec<_> = (context.snapshot.roles.logins())
        .filter(|(_, role)| role.has_md5() && !role.is_expired)
        .filter(|&(id, _)| !model.access(id).of_kinds(&[LineKind::Md5]).is_empty)
        .map(|(_, role)| role)
        .collect_or_fail();
    if roles.is_empty() {
        let detail = "The md5 lines can become scram-sha-256 now, because no role uses them with an md5 \
             secret.";
        return (detail.into(), "Change the method to scram-sha-256, and reload.");
    }
    let names = list_some(roles.iter().map(|role| &role.name), roles.len(), NAMES_SHOWN);
    let latest = latest_login(context, &roles).unwrap_or_default();
    (
        format!(
            "The md5 lines cannot become scram-sha-256 yet: that would lock out {names}.{latest}"
        ),
        "Leave the lines as they are until scram.rehash() has given these roles SCRAM verifiers. \
         Then change the method, and reload.",
    )
}

/// A sentence about which of these roles logged in last, if the caller may know.
fn latest_login(context: &Context, roles: &[&Role]) -> Option<String> {
    let usage = context.snapshot.usage.as_ref().filter(|usage| usage.shows_logins)?;
    let last_login = |role: &Role| usage.of(role).map(|activity| activity.last_login);
    let role = roles.iter().max_by_key(|role| last_login(role))?;
    let clause = usage.last_login(role);
    Some(if last_login(role).is_some_and(|time| time != 0) {
        format!(" The most recent of them, {}, {clause}.", role.name)
    } else {
        format!(" Like the others, {} {clause}.", role.name)
    })
}
