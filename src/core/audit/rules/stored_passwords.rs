//! The rule `stored_password`: passwords that PostgreSQL keeps in the clear.
//!
//! They can be in a user mapping, a subscription, `primary_conninfo`, an option of pg_hba, a setting of a role or a
//! database, or pg_stat_statements. A finding names the place and the remote user, and never the password.

use crate::audit::context::Context;
use crate::audit::databases::{SearchedDatabase, UserMapping, Visibility};
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::hba_lines;
use crate::audit::rules::table::{Code, RULES};
use crate::audit::snapshot::{StoredKind, StoredPassword};
use crate::audit::verdict::Verdict;
use crate::base::{DatabaseText, Name, RemoteLogin};
use crate::cluster::Roles;

fn finding(user: Option<String>, fix: &'static str) -> Finding {
    let whose = user.filter(|user| !user.is_empty()).map(|user| format!("remote user \"{user}\""));
    let detail = format!(
        "The password of {} is stored in the clear.",
        whose.as_deref().unwrap_or("a remote user")
    );
    Finding::new(Code::StoredPassword, Severity::Low, detail, fix)
}

const PASSFILE: &str = "Log in to the other server with a certificate, or move the password to a passfile that \
     only the server's user can read. Until then, guard dumps and backups.";

fn in_catalog_or_statistics(stored: &StoredPassword) -> Finding {
    let readable =
        |detail: String, fix| Finding::new(Code::StoredPassword, Severity::Medium, detail, fix);
    let finding = match &stored.kind {
        StoredKind::Remote { user } => finding(user.as_ref().map(Name::to_string), PASSFILE),
        StoredKind::Setting => readable(
            "This setting holds a password, which any role can read in pg_db_role_setting.".into(),
            "Reset the setting, and change the password. Keep it in a user mapping, or in a table with few grants.",
        ),
        StoredKind::Statements(count) => readable(
            format!(
                "The texts of statements hold passwords, which pg_monitor can read. Texts affected: {count}."
            ),
            "Call pg_stat_statements_reset() with no arguments, and change those passwords. Preload pg_scram, so that \
             later ones are masked.",
        ),
        StoredKind::UnreadStatements(cause) => Finding::not_checked(
            format!("The texts of statements could not be searched for passwords: {cause}."),
            "Make the folder pg_stat_tmp and its files readable for the server's user.",
        ),
    };
    finding.of_object(&stored.object)
}

/// It is `None` if the mapping's role is newer than the snapshot.
fn in_user_mapping(
    mapping: &UserMapping,
    database: &SearchedDatabase,
    roles: &Roles,
) -> Option<Finding> {
    let role =
        roles.one_or_all(mapping.role)?.map_or("PUBLIC".into(), |id| roles[id].name.to_string());
    let user = mapping.remote_user.clone().filter(|_| database.visibility != Visibility::Hidden);
    let object = format!("user mapping for {role} on server {}", mapping.server);
    Some(database.with_object(finding(user, PASSFILE), &object))
}

pub(crate) fn stored_password(context: &Context) -> Verdict {
    const GUARD: &str = "pg_hba cannot keep this password anywhere else. Give that account no other rights, and \
         guard the file and its copies.";
    let snapshot = context.snapshot;
    let stored = |is_unread: bool| {
        let is_wanted = move |stored: &&StoredPassword| {
            matches!(stored.kind, StoredKind::UnreadStatements(_)) == is_unread
        };
        snapshot.stored_passwords.iter().filter(is_wanted).map(in_catalog_or_statistics)
    };
    let in_mappings = snapshot.search.searched.iter().flat_map(|database| {
        let mappings = database.contents.user_mappings.iter();
        mappings.filter_map(move |mapping| in_user_mapping(mapping, database, &snapshot.roles))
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
        in_mappings.chain(stored(false)).chain(in_setting).chain(in_hba),
        hba_lines::unchecked(snapshot).chain(stored(true)).chain(snapshot.search.unchecked()),
    )
    .with_remark(snapshot.search.remark(&RULES[Code::StoredPassword as usize]))
}
