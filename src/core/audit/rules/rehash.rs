//! The rule that reminds a DBA that rehash at login is on.
//!
//! While it is on, the server sees passwords that SCRAM would otherwise keep from it. So it should
//! be turned off when its work is done.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::rules::table::Code;
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;
use crate::base::Name;
use crate::base::text::list_some;
use crate::rehash::WhoIsAsked;

pub(crate) fn rehash_at_login(context: &Context) -> Verdict {
    let Snapshot { roles, rehash_at_login, roles_asked, settings, .. } = context.snapshot;
    let WhoIsAsked { roles: list, plain_networks } = rehash_at_login;
    if list.is_empty() {
        return Verdict::of(None);
    }
    let mut detail = match roles_asked {
        1 => "The clients of 1 role are still asked for their password.".into(),
        count => format!("The clients of {count} roles are still asked for their password."),
    };
    if let networks @ [_, ..] = plain_networks.all() {
        detail += &format!(
            " Passwords cross these networks unencrypted, because pg_scram.rehash_plain_networks lists them: {}.",
            list_some(networks, networks.len(), NAMES_SHOWN)
        );
    }
    let unknown = list.patterns().filter(|pattern| roles.find(&pattern.name).is_none());
    let unknown: Vec<Name> =
        unknown.map(|pattern| Name::printable_if_ascii(&pattern.name)).collect();
    if !unknown.is_empty() {
        let names = list_some(&unknown, unknown.len(), NAMES_SHOWN);
        detail += &format!(" These names in the setting are not roles: {names}.");
    }
    let fix = if settings.is_preloaded {
        "Follow the view scram.learned, and call scram.rehash_learned(). When no role is left, \
         empty the setting and reload."
    } else {
        detail += " The setting has no effect, because pg_scram is not preloaded.";
        "Add pg_scram to shared_preload_libraries and restart, or empty the setting and reload."
    };
    let finding = Finding::new(Code::RehashAtLogin, Severity::Low, detail, fix);
    Verdict::of([finding.of_object("pg_scram.rehash_at_login")])
}
