//! Names the earlier lines that keep a line from being reached.
//!
//! The solver has already decided that nobody reaches it. This only compares the fields of two lines, to
//! say which lines share connections with it.

use crate::base::check_for_interrupts;
use crate::cluster::Roles;

use crate::hba::file::HbaFile;
use crate::hba::line::{Database, Line, MOST_LABELLED, User};

/// Those of `earlier` that may take some of the line's connections, up to the first that takes them all.
pub(crate) fn hiding_lines<'a>(
    file: &HbaFile,
    roles: &Roles,
    line: &Line,
    earlier: impl Iterator<Item = &'a Line>,
) -> Vec<&'a Line> {
    let mut hiding = Vec::new();
    for other in earlier.filter(|other| may_overlap(file, roles, line, other)) {
        hiding.push(other);
        if takes_all_of(other, line) || hiding.len() == MOST_LABELLED {
            break;
        }
    }
    hiding
}

fn any_pair<T>(ones: &[T], others: &[T], holds: impl Fn(&T, &T) -> bool) -> bool {
    ones.iter().any(|one| {
        check_for_interrupts();
        others.iter().any(|other| holds(one, other))
    })
}

fn may_overlap(file: &HbaFile, roles: &Roles, line: &Line, other: &Line) -> bool {
    any_pair(line.transports, other.transports, |one, other| one == other)
        && line
            .address
            .possible_ranges()
            .any(|one| other.address.possible_ranges().any(|range| range.overlaps(one)))
        && any_pair(&line.databases, &other.databases, |one, other| match (one, other) {
            (Database::Replication, _) | (_, Database::Replication) => one == other,
            (Database::Named(one), Database::Named(other)) => one == other,
            (Database::Named(name), Database::Regex(pattern))
            | (Database::Regex(pattern), Database::Named(name)) => {
                file.regex_matches(pattern, name)
            }
            _ => true,
        })
        && any_pair(&line.users, &other.users, |one, other| match (one, other) {
            (User::Named(one), User::Named(other)) => one == other,
            (User::Named(name), User::Regex(pattern))
            | (User::Regex(pattern), User::Named(name)) => file.regex_matches(pattern, name),
            (User::Named(name), User::Group(group)) | (User::Group(group), User::Named(name)) => {
                let members = || roles.with_members(roles.find(group), |m| !m.is_implicit);
                roles.find(name).is_some_and(|role| members().contains(&role))
            }
            _ => true,
        })
}

/// Whether that shows in the text of the two lines.
pub(crate) fn takes_all_of(earlier: &Line, line: &Line) -> bool {
    let takes_range = |range| earlier.address.ranges.iter().any(|own| own.contains(range));
    let takes_database = |database: &Database| {
        check_for_interrupts();
        *database != Database::Replication && earlier.databases.contains(&Database::All)
            || earlier.databases.contains(database)
    };
    let takes_user = |user: &User| {
        check_for_interrupts();
        earlier.users.contains(&User::All) || earlier.users.contains(user)
    };
    line.transports.iter().all(|transport| earlier.transports.contains(transport))
        && (earlier.address == line.address || line.address.possible_ranges().all(takes_range))
        && line.databases.iter().all(takes_database)
        && line.users.iter().all(takes_user)
}
