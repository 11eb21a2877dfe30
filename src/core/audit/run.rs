//! Runs every rule on a snapshot.
//!
//! The `match` here has no default arm, so a code that is added to the table does not compile until
//! it has a rule.

use crate::audit::context::Context;
use crate::audit::results::Audit;
use crate::audit::rules::table::Code;
use crate::audit::rules::{
    expiry, hba_dead_lines, hba_lines, hba_maps, hba_roles, logins, passwords, readers, record,
    rehash, rotation, secrets, sessions, settings, stored_passwords,
};
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;

pub fn run_rules(snapshot: &Snapshot) -> Audit {
    let (model, reach, weaknesses) = Default::default();
    let context = Context { snapshot, model, reach, weaknesses };
    Audit::new(|rule| judge(rule.code, &context))
}

/// Runs the rule that has this code.
fn judge(code: Code, context: &Context) -> Verdict {
    match code {
        Code::WeakIterations
        | Code::InvalidIterations
        | Code::Md5Secret
        | Code::PredictableSalt
        | Code::ShortSalt => secrets::weaknesses(context, code),
        Code::UnreadableSecret => secrets::unreadable_secret(context),
        Code::ClientLimit => secrets::client_limit(context),
        Code::SharedSalt => secrets::shared_salt(context),
        Code::EnumerableRoles => secrets::enumerable_roles(context),
        Code::Expired => expiry::expired(context),
        Code::ExpiresSoon => expiry::expires_soon(context),
        Code::RotationBroken => rotation::rotation_broken(context),
        Code::ReadsSecrets => readers::reads_secrets(context),
        Code::NoPassword => hba_roles::no_password(context),
        Code::HbaLockout => hba_roles::lockout(context),
        Code::HbaPartialLockout => hba_roles::partial_lockout(context),
        Code::HbaTrust => hba_lines::trust(context),
        Code::HbaCleartext => hba_lines::cleartext(context),
        Code::HbaIdent => hba_lines::ident(context),
        Code::HbaMap => hba_maps::hba_map(context),
        Code::HbaUnencrypted => hba_lines::unencrypted(context),
        Code::HbaMd5 => hba_lines::md5(context),
        Code::HbaUnreachable => hba_dead_lines::unreachable(context),
        Code::HbaUnused => hba_dead_lines::unused(context),
        Code::LingeringSession => sessions::lingering_session(context),
        Code::Md5Default => settings::md5_default(context),
        Code::PasswordLogging => settings::password_logging(context),
        Code::PolicyInactive => settings::policy_inactive(context),
        Code::UnknownRole => settings::unknown_role(context),
        Code::RehashAtLogin => rehash::rehash_at_login(context),
        Code::StoredPassword => stored_passwords::stored_password(context),
        Code::LoginFailing => logins::login_failing(context),
        Code::PasswordGuessing => logins::password_guessing(context),
        Code::UnusedRole => logins::unused_role(context),
        Code::StalePassword => logins::stale_password(context),
        Code::RecordInactive => record::record_inactive(context),
        Code::EmptyPassword | Code::NameAsPassword | Code::BannedPassword => passwords::not_run(),
        Code::NotChecked => unreachable!("not_checked is not in the table of rules"),
    }
}
