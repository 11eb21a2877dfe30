//! The rule `hba_map`: the user name maps of `pg_ident.conf` that let in nobody, or everybody.

use std::collections::BTreeMap;

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, RELOAD, Severity};
use crate::audit::rules::hba_lines;
use crate::audit::rules::table::Code;
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;
use crate::base::text::list_some;
use crate::base::{CollectOrFail, Name, ReserveOrFail};
use crate::hba::{Maps, MapsFault};

pub(crate) fn hba_map(context: &Context) -> Verdict {
    let snapshot = context.snapshot;
    let mut findings = Vec::new();
    if let Some(maps) = snapshot.maps.as_ref().ok().filter(|_| snapshot.hba.uses_maps()) {
        findings = missing_maps(context, maps);
        open_mappings(context).collect_into_or_fail(&mut findings);
    }
    Verdict::with_unchecked(findings, hba_lines::unchecked(snapshot).chain(unchecked(snapshot)))
}

/// Why the file on disk may not show the maps that are in force.
fn unchecked(snapshot: &Snapshot) -> Option<Finding> {
    let (detail, fix, object) = match &snapshot.maps {
        Err(MapsFault::Broken(line)) => (
            "The line has an error, so the server cannot load the file. The maps in force are not known, and \
             after a restart there are none.",
            "Give the line a map, one system user and one role, with valid patterns. Then reload.",
            &**line,
        ),
        Err(MapsFault::Unreadable) if snapshot.hba.uses_maps() => (
            "The file cannot be read. The maps in force are not known, and after a restart there are none.",
            "Restore the file, and reload.",
            "pg_ident.conf",
        ),
        _ if snapshot.maps_are_loaded => return None,
        _ => (
            "The file, or one that it includes, may have changed after the last reload, so other maps may be \
             in force. A reload clears this.",
            RELOAD,
            "pg_ident.conf",
        ),
    };
    Some(Finding::not_checked(detail, fix).of_object(object))
}

fn missing_maps(context: &Context, maps: &Maps) -> Vec<Finding> {
    const FIX: &str =
        "Correct the name of the map, or add its mappings to pg_ident.conf. Then reload.";
    let names = maps.names();
    let lines = context.snapshot.hba.lines.iter().zip(context.reach());
    let findings = lines.filter(|(_, reach)| reach.possibly).filter_map(|(line, _)| {
        let map = Name::printable_if_ascii(line.map().filter(|map| !names.contains(map))?);
        let detail = format!(
            "pg_ident.conf has no map \"{map}\", so the line refuses every client that it takes."
        );
        Some(Finding::new(Code::HbaMap, Severity::Medium, detail, FIX).of_lines(&[line]))
    });
    findings.collect_or_fail()
}

fn open_mappings(context: &Context) -> impl Iterator<Item = Finding> {
    const FIX: &str =
        "Replace the pattern with the names of the system users that need this, and reload.";
    let mut superusers_by_line: BTreeMap<&str, Vec<&Name>> = BTreeMap::new();
    let superusers = context.snapshot.roles.logins().filter(|(_, role)| role.is_superuser);
    for (id, role) in superusers {
        for mapping in
            context.model_for_roles().into_iter().flat_map(|model| model.open_mappings(id))
        {
            superusers_by_line.entry(&mapping.label).or_default().push_or_fail(&role.name);
        }
    }
    superusers_by_line.into_iter().map(|(line, names)| {
        let names = list_some(&names, names.len(), NAMES_SHOWN);
        let detail = format!("The mapping lets every system user log in as a superuser: {names}.");
        Finding::new(Code::HbaMap, Severity::High, detail, FIX).of_object(line)
    })
}
