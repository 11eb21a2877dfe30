//! The rule `stored_password`: passwords for other servers, which PostgreSQL keeps in the clear.
//!
//! They can be in a user mapping, a subscription, `primary_conninfo` or an option of pg_hba. A
//! finding names the place and the remote user, and never the password.

use crate::audit::conninfo::RemoteLogin;
use crate::audit::context::Context;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::hba_lines;
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::{DatabaseText, Name};

fn finding(user: Option<String>, fix: &'static str) -> Finding {
    let whose = user.filter(|user| !user.is_empty()).map(|user| format!("remote user \"{user}\""));
    let detail = format!(
        "The password of {} is stored in the clear.",
        whose.as_deref().unwrap_or("a remote user")
    );
    Finding::new(Code::StoredPassword, Severity::Low, detail, fix)
}

pub(crate) fn stored_password(context: &Context) -> Verdict {
    const PASSFILE: &str = "Log in to the other server with a certificate, or move the password to a passfile that \
         only the server's user can read. Until then, guard dumps and backups.";
    const GUARD: &str = "pg_hba cannot keep this password anywhere else. Give that account no other rights, and \
         guard the file and its copies.";
    let snapshot = context.snapshot;
    let in_catalogs = snapshot.stored_passwords.iter().map(|stored| {
        finding(stored.user.as_ref().map(Name::to_string), PASSFILE).of_object(&stored.object)
    });
    let values = [
        snapshot.settings.configured("primary_conninfo"),
        snapshot.settings.running("primary_conninfo"),
    ];
    let mut logins = values
        .into_iter()
        .flatten()
        .map(|value| RemoteLogin::parse(&DatabaseText::of_message(value)));
    let in_setting = logins.find(|login| login.has_password).map(|login| {
        let user = login.user.map(|user| Name::printable_if_ascii(&user).to_string());
        finding(user, PASSFILE).of_object("primary_conninfo")
    });
    let lines = snapshot.hba.lines.iter().filter(|line| !line.password_options.is_empty());
    let in_hba = lines.map(|line| {
        let user = line.option("ldapbinddn").or(line.option("radiusidentifiers"));
        finding(user.map(|user| Name::printable_if_ascii(user).to_string()), GUARD)
            .of_lines(&[line])
    });
    Verdict::with_unchecked(
        in_catalogs.chain(in_setting).chain(in_hba),
        hba_lines::unchecked(snapshot),
    )
}
