//! Finds the lines of pg_hba that a role can reach.
//!
//! # The idea
//!
//! The first matching line wins. So a role can reach a line only if some connection of that role
//! matches the line and no earlier one. Such a connection is a *witness* for the line. Searching
//! for witnesses for every role and every line would take too long with thousands of each, so the
//! work is shared:
//!
//! 1. Connections are made few. Databases that no line tells apart form one group
//!    (`database_groups`). Transports and addresses become intervals on one number line
//!    (`coverage`).
//! 2. The lines whose user field is `all` are solved once, as if there were no others. Each one
//!    that is reachable keeps its witness. These are the *shared* lines.
//! 3. A role adds only its *own* lines, which name it or one of its groups. An own line can hide a
//!    shared line only if it covers that line's witness, so only those shared lines are searched
//!    again.
//!
//! A role therefore costs time in proportion to its own lines, and not to the whole file.
//!
//! # An example
//!
//! ```text
//! 1  host  all  ann  10.0.0.0/9   trust
//! 2  host  all  all  10.0.0.0/16  reject
//! 3  host  all  all  10.0.0.0/8   md5
//! 4  host  all  all  all          scram-sha-256
//! ```
//!
//! Lines 2, 3 and 4 are shared. Their witnesses come from 10.0.0.0, 10.1.0.0 and 0.0.0.0. Role
//! `bob` has no own line, so it reaches exactly those three.
//!
//! Role `ann` has line 1, which covers the witnesses of lines 2 and 3. Line 2 has no other witness,
//! so it is hidden. Line 3 gets a new one at 10.128.0.0. Line 4 is not looked at again. So `ann`
//! reaches lines 1, 3 and 4.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts, memory};
use crate::hba::coverage::{self, Coverage, Scenario};
use crate::hba::database_groups::{DatabaseGroup, DatabaseGroups, REPLICATION};
use crate::hba::first_matches::{FirstMatches, Points};
use crate::hba::line::{Line, LineKind, MOST_LABELLED};

/// A line as it applies to one role. `sameuser` and `samerole` make its databases depend on the
/// role.
#[derive(Clone, Copy)]
pub(super) struct RoleLine {
    pub line: usize,
    /// A position in [`DatabaseGroups::sets`].
    pub set: usize,
}

/// A connection that ends at `line`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Witness {
    /// `None` in the copy of a witness that is looked up for lines with `all` databases.
    group: Option<DatabaseGroup>,
    point: u32,
    line: usize,
}

/// The points that some lines take away from later ones.
#[derive(Default)]
struct Shadows {
    for_all_databases: FirstMatches,
    by_group: HashMap<DatabaseGroup, FirstMatches>,
}

/// The shared lines of one [`LineKind`] that a role still reaches.
pub(super) struct Tally {
    pub count: usize,
    /// As many as a label names.
    pub first: Vec<usize>,
}

/// How a role's own lines change what it reaches.
pub(super) struct Adjustment {
    /// For each own line, whether it is reachable and is not a shared line anyway.
    pub adds: Vec<bool>,
    /// The shared lines that the role cannot reach, in order.
    pub hidden: Vec<usize>,
    /// Indexed by [`LineKind`].
    pub tallies: [Tally; LineKind::ALL.len()],
}

/// All that an own line's effect depends on. Roles often have one line each that differs only in
/// the name, and those roles share one [`Adjustment`].
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    coverage: usize,
    set: usize,
    /// The line's position among the lines for `all`, as `binary_search` gives it.
    position: Result<usize, usize>,
    is_same_line_as_previous: bool,
}

pub(super) struct Solver<'a> {
    lines: &'a [Line],
    database_groups: Rc<DatabaseGroups<'a>>,
    /// The groups that the scenario asks about, in order.
    asked: Vec<DatabaseGroup>,
    /// The distinct coverages, and for each line the position of its own.
    coverages: Vec<Coverage<Points>>,
    coverage_of: Vec<usize>,
    /// The lines for `all` users, and what they take away.
    for_all: Vec<usize>,
    shadows: Shadows,
    /// The lines for `all` that are reachable, in order and by kind.
    pub shared: Vec<usize>,
    by_kind: [Vec<usize>; LineKind::ALL.len()],
    /// Sorted. Each witness is there twice: under its group, and under `None`.
    witnesses: Vec<Witness>,
    adjustments: RefCell<HashMap<Vec<Shape>, Rc<Adjustment>>>,
}

impl<'a> Solver<'a> {
    pub(super) fn new(
        lines: &'a [Line],
        for_all: &[usize],
        database_groups: Rc<DatabaseGroups<'a>>,
        scenario: Scenario,
    ) -> Self {
        let (coverages, coverage_of) = coverage::of_lines(lines, scenario);
        let is_asked = |&group: &DatabaseGroup| match group {
            REPLICATION => scenario.with_replication,
            _ => scenario.with_future_databases || database_groups.exists[group],
        };
        let mut solver = Self {
            lines,
            asked: (0..database_groups.exists.len()).filter(is_asked).collect_or_fail(),
            database_groups,
            coverages,
            coverage_of,
            for_all: for_all.iter().copied().collect_or_fail(),
            shadows: Shadows::default(),
            shared: Vec::new(),
            by_kind: Default::default(),
            witnesses: Vec::new(),
            adjustments: RefCell::default(),
        };
        solver.solve_shared_lines();
        solver
    }

    fn solve_shared_lines(&mut self) {
        let for_all: Vec<RoleLine> =
            self.for_all.iter().map(|&line| self.for_any_role(line)).collect_or_fail();
        self.shadows = self.shadows_of(&for_all);
        for role_line in for_all {
            let Some(witness) = self.find_witness(role_line, &Shadows::default()) else { continue };
            self.shared.push_or_fail(witness.line);
            self.by_kind[LineKind::of(&self.lines[witness.line]) as usize]
                .push_or_fail(witness.line);
            self.witnesses.push_or_fail(witness);
            self.witnesses.push_or_fail(Witness { group: None, ..witness });
        }
        self.witnesses.sort_unstable();
    }

    /// `own_lines` must be in the order of the file.
    pub(super) fn adjustment(&self, own_lines: &[RoleLine]) -> Rc<Adjustment> {
        let shape_of = |(index, own): (usize, &RoleLine)| Shape {
            coverage: self.coverage_of[own.line],
            set: own.set,
            position: self.for_all.binary_search(&own.line),
            is_same_line_as_previous: index > 0 && own_lines[index - 1].line == own.line,
        };
        let shapes = own_lines.iter().enumerate().map(shape_of).collect_or_fail();
        let mut adjustments = self.adjustments.borrow_mut();
        let entry = adjustments.reserve_or_fail(1).entry(shapes);
        Rc::clone(entry.or_insert_with(|| Rc::new(self.solve_own_lines(own_lines))))
    }

    fn solve_own_lines(&self, own_lines: &[RoleLine]) -> Adjustment {
        let own_shadows = self.shadows_of(own_lines);
        let mut hidden: Vec<usize> =
            own_lines.iter().flat_map(|&own| self.lines_with_witness_under(own)).collect_or_fail();
        hidden.sort_unstable();
        hidden.dedup();
        hidden.retain(|&line| self.find_witness(self.for_any_role(line), &own_shadows).is_none());

        let mut adds = memory::filled(false, own_lines.len());
        for (adds, &own) in adds.iter_mut().zip(own_lines) {
            if self.find_witness(own, &own_shadows).is_some() {
                // A line for `all` users with `sameuser` is an own line too, for this role's
                // database.
                match hidden.binary_search(&own.line) {
                    Ok(position) => drop(hidden.remove(position)),
                    Err(_) => *adds = self.shared.binary_search(&own.line).is_err(),
                }
            }
        }
        let tallies = LineKind::ALL.map(|kind| self.tally(kind, &hidden));
        Adjustment { adds, hidden, tallies }
    }

    fn tally(&self, kind: LineKind, hidden: &[usize]) -> Tally {
        let shared = &self.by_kind[kind as usize];
        let lost = hidden.iter().filter(|&&line| LineKind::of(&self.lines[line]) == kind).count();
        let left = shared.iter().copied().filter(|line| hidden.binary_search(line).is_err());
        Tally { count: shared.len() - lost, first: left.take(MOST_LABELLED).collect() }
    }

    fn for_any_role(&self, line: usize) -> RoleLine {
        RoleLine { line, set: self.database_groups.set_of_line[line] }
    }

    fn coverage(&self, line: usize) -> &Coverage<Points> {
        &self.coverages[self.coverage_of[line]]
    }

    fn shadows_of(&self, role_lines: &[RoleLine]) -> Shadows {
        let mut for_all_databases = Vec::new();
        let mut by_group = HashMap::<DatabaseGroup, Vec<_>>::new();
        for &RoleLine { line, set } in role_lines {
            check_for_interrupts();
            let set = &self.database_groups.sets[set];
            let intervals = || self.coverage(line).hides.iter().map(|&interval| (interval, line));
            if set.has_all {
                intervals().collect_into_or_fail(&mut for_all_databases);
            }
            for &group in &set.groups {
                intervals()
                    .collect_into_or_fail(by_group.reserve_or_fail(1).entry(group).or_default());
            }
        }
        let by_group = by_group.into_iter().map(|(group, all)| (group, FirstMatches::new(all)));
        Shadows {
            for_all_databases: FirstMatches::new(for_all_databases),
            by_group: by_group.collect_or_fail(),
        }
    }

    /// Searches for a connection that gets past the lines for `all` and past `own_shadows`.
    fn find_witness(
        &self,
        RoleLine { line, set }: RoleLine,
        own_shadows: &Shadows,
    ) -> Option<Witness> {
        let set = &self.database_groups.sets[set];
        // If the lines for `all` databases leave nothing, then no ordinary database needs to be
        // tried.
        let tries_all = set.has_all && self.open_point(line, None, own_shadows).is_some();
        let all =
            self.asked.iter().take_while(|_| tries_all).filter(|&&group| group != REPLICATION);
        let listed = set.groups.iter().filter(|group| self.asked.binary_search(group).is_ok());
        all.chain(listed).find_map(|&group| {
            let point = self.open_point(line, Some(group), own_shadows)?;
            Some(Witness { group: Some(group), point, line })
        })
    }

    /// The first point of a line that no earlier line takes, for a connection to this group of
    /// databases.
    fn open_point(
        &self,
        line: usize,
        group: Option<DatabaseGroup>,
        own_shadows: &Shadows,
    ) -> Option<u32> {
        let earlier = [&self.shadows, own_shadows].map(|shadows| {
            let for_all = Some(&shadows.for_all_databases).filter(|_| group != Some(REPLICATION));
            [for_all, group.and_then(|group| shadows.by_group.get(&group))]
        });
        for interval in &self.coverage(line).matches {
            let mut point = interval.start;
            while point < interval.end {
                check_for_interrupts();
                let earlier = earlier.as_flattened().iter().flatten();
                match earlier.filter_map(|matches| matches.taken_until(point, line)).max() {
                    Some(next) => point = next,
                    None => return Some(point),
                }
            }
        }
        None
    }

    /// The later shared lines whose witness this own line covers.
    fn lines_with_witness_under(&self, own: RoleLine) -> impl Iterator<Item = usize> {
        let set = &self.database_groups.sets[own.set];
        let groups =
            set.has_all.then_some(None).into_iter().chain(set.groups.iter().copied().map(Some));
        let covered = groups.flat_map(move |group| {
            let hides = self.coverage(own.line).hides.iter();
            hides.flat_map(move |&interval| self.witnesses_within(group, interval))
        });
        covered.map(|witness| witness.line).filter(move |&line| line > own.line)
    }

    fn witnesses_within(&self, group: Option<DatabaseGroup>, interval: Points) -> &[Witness] {
        let position = |point| {
            self.witnesses
                .partition_point(|witness| (witness.group, witness.point) < (group, point))
        };
        &self.witnesses[position(interval.start)..position(interval.end)]
    }
}
