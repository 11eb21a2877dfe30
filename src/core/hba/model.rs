//! Answers the questions that the audit and the dry run put to pg_hba.
//!
//! [`Model::first_match`] follows one connection down the file, as the server does.
//! [`Model::access`] and [`Model::reach_of_lines`] ask about all connections at once, through the
//! solver. Solvers and answers are built on first use and kept.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use ipnet::IpNet;

use crate::base::{CollectOrFail, Name, ReserveOrFail, check_for_interrupts, memory};
use crate::cluster::{RoleId, Roles};
use crate::hba::access::{Access, Reached};
use crate::hba::coverage::Scenario;
use crate::hba::database_groups::DatabaseGroups;
use crate::hba::file::HbaFile;
use crate::hba::line::{Database, Line};
use crate::hba::listeners::{Listeners, Transport};
use crate::hba::maps::{MappedRoles, Maps};
use crate::hba::profiles::{Profile, Profiles};
use crate::hba::solver::Solver;

#[derive(Clone, Copy, Debug)]
pub struct Connection<'a> {
    pub role: RoleId,
    /// `None` for physical replication.
    pub database: Option<&'a [u8]>,
    /// One address or a network of them, or `None` on the socket.
    pub address: Option<IpNet>,
    pub transport: Transport,
}

/// The line that matches a connection.
#[derive(Default)]
pub struct Match<'a> {
    /// Earlier lines that may match instead, depending on an address that is not known.
    pub uncertain: Vec<&'a Line>,
    pub line: Option<&'a Line>,
}

/// Whether any connection can reach a line. Roles, databases and transports that could be added
/// count too.
#[derive(Clone, Copy, Default)]
pub struct LineReach {
    pub possibly: bool,
    pub surely: bool,
    pub unencrypted: bool,
}

pub struct Model<'a> {
    pub file: &'a HbaFile,
    pub roles: &'a Roles,
    /// Those that accept connections.
    pub(super) databases: &'a [Name],
    /// `None` if the user name maps are not known.
    pub(super) mapped: Option<MappedRoles<'a>>,
    database_groups: Rc<DatabaseGroups<'a>>,
    profiles: Profiles<'a>,
    has_unresolved: bool,
    /// Indexed by the scenario's `with_replication`, and then by its `names_match_everywhere`.
    solvers: [[OnceCell<Rc<Solver<'a>>>; 2]; 2],
    accesses: RefCell<HashMap<Profile, Rc<Access<'a>>>>,
}

impl<'a> Model<'a> {
    /// `databases` are those that accept connections.
    pub fn new(file: &'a HbaFile, roles: &'a Roles, databases: &'a [Name]) -> Self {
        let database_groups = Rc::new(DatabaseGroups::new(file, databases, roles));
        let profiles = Profiles::new(file, roles, &database_groups);
        let has_unresolved = file.lines.iter().any(|line| line.address.unresolved.is_some());
        let (solvers, accesses) = Default::default();
        Self {
            file,
            roles,
            databases,
            mapped: None,
            database_groups,
            profiles,
            has_unresolved,
            solvers,
            accesses,
        }
    }

    /// Adds the user name maps, if they are known.
    pub fn with_maps(self, maps: Option<&'a Maps>) -> Self {
        Self { mapped: maps.map(|maps| maps.mapped_roles(self.roles)), ..self }
    }

    fn solver(&self, scenario: Scenario) -> Solver<'a> {
        let database_groups = Rc::clone(&self.database_groups);
        Solver::new(&self.file.lines, &self.profiles.for_all, database_groups, scenario)
    }

    /// The lines whose user field matches the role, and is not `all`. They are in order.
    pub(super) fn own_lines(&self, role: RoleId) -> Vec<usize> {
        self.profiles.matching_lines(&self.profiles.profile(role, &self.database_groups))
    }

    /// The lines for `all` users whose databases depend on the role.
    pub(super) fn shared_lines_by_role(&self) -> &[usize] {
        &self.profiles.for_all_by_role
    }

    /// Tells whether a line's databases include one, for this role. `None` is physical replication.
    pub(super) fn database_test(&self, role: RoleId) -> impl Fn(&Line, Option<&[u8]>) -> bool {
        let profile = self.profiles.profile(role, &self.database_groups);
        move |line, database| self.has_database(line, database, role, &profile)
    }

    fn has_database(
        &self,
        line: &Line,
        database: Option<&[u8]>,
        role: RoleId,
        profile: &Profile,
    ) -> bool {
        line.databases.iter().any(|token| match (token, database) {
            (token, None) => *token == Database::Replication,
            (Database::All, _) => true,
            (Database::Replication, _) => false,
            (Database::SameUser, Some(name)) => name == self.roles[role].name.as_bytes(),
            (Database::SameRole, Some(name)) => {
                self.profiles.has_group_database(profile, name, &self.database_groups)
            }
            (Database::Named(own), Some(name)) => own == name,
            (Database::Regex(pattern), Some(name)) => self.file.regex_matches(pattern, name),
        })
    }

    /// The line that matches this connection.
    pub fn first_match(&self, connection: Connection) -> Match<'a> {
        let profile = self.profiles.profile(connection.role, &self.database_groups);
        let own = self.profiles.matching_lines(&profile);
        let mut own = own.iter().peekable();
        let mut for_all = self.profiles.for_all.iter().peekable();
        let in_order = std::iter::from_fn(|| {
            own.next_if(|own| for_all.peek().is_none_or(|next| own < next))
                .or_else(|| for_all.next())
        });
        let mut found = Match::default();
        for line in in_order.map(|&index| &self.file.lines[index]) {
            check_for_interrupts();
            let matches =
                connection.address.map_or(Some(true), |client| line.address.matches(client));
            if matches == Some(false)
                || !line.transports.contains(&connection.transport)
                || !self.has_database(line, connection.database, connection.role, &profile)
            {
                continue;
            }
            if matches.is_some() {
                found.line = Some(line);
                break;
            }
            found.uncertain.push_or_fail(line);
        }
        found
    }

    /// The lines that this role can reach, with the databases and transports that exist now.
    pub fn access(&self, role: RoleId) -> Rc<Access<'a>> {
        let mut accesses = self.accesses.borrow_mut();
        let entry =
            accesses.reserve_or_fail(1).entry(self.profiles.profile(role, &self.database_groups));
        Rc::clone(entry.or_insert_with_key(|profile| {
            let own_lines = self.profiles.role_lines(profile, &self.database_groups);
            let reached = |is_sure: bool| {
                let solver = &self.solvers[usize::from(profile.replicates)][usize::from(is_sure)];
                let solver = Rc::clone(solver.get_or_init(|| {
                    Rc::new(self.solver(Scenario {
                        listeners: self.file.listeners,
                        with_replication: profile.replicates,
                        with_future_databases: false,
                        names_match_everywhere: is_sure,
                    }))
                }));
                let adjustment = solver.adjustment(&own_lines);
                let added = own_lines.iter().zip(&adjustment.adds).filter(|(_, adds)| **adds);
                let mut own: Vec<usize> =
                    added.map(|(own_line, _)| own_line.line).collect_or_fail();
                own.dedup();
                Reached { solver, adjustment, own }
            };
            let possibly = reached(false);
            let surely = self.has_unresolved.then(|| reached(true));
            Rc::new(Access {
                lines: &self.file.lines,
                possibly,
                surely,
                summaries: RefCell::default(),
            })
        }))
    }

    /// For each line, whether anyone could ever reach it.
    pub fn reach_of_lines(&self) -> Vec<LineReach> {
        let mut conceivable: Vec<Profile> =
            self.profiles.conceivable(&self.database_groups).collect_or_fail();
        conceivable.sort_unstable();
        conceivable.dedup();
        let reached = |listeners, names_match_everywhere| {
            let solver = self.solver(Scenario {
                listeners,
                with_replication: true,
                with_future_databases: true,
                names_match_everywhere,
            });
            let mut is_reached = memory::filled(false, self.file.lines.len());
            solver.shared.iter().for_each(|&line| is_reached[line] = true);
            for profile in &conceivable {
                let own_lines = self.profiles.role_lines(profile, &self.database_groups);
                for (own_line, adds) in own_lines.iter().zip(&solver.adjustment(&own_lines).adds) {
                    is_reached[own_line.line] |= adds;
                }
            }
            is_reached
        };
        let possibly = reached(Listeners::ALL, false);
        let surely = self.has_unresolved.then(|| reached(Listeners::ALL, true));
        let plain = Listeners {
            transports: Transport::ALL.map(|t| t == Transport::Plain),
            ..Listeners::ALL
        };
        let is_wanted =
            self.file.lines.iter().any(|line| {
                line.method.sends_password() || line.takes_remote_password_unencrypted()
            });
        let unencrypted = is_wanted.then(|| reached(plain, false));
        let reach_of_line = |(line, possibly): (usize, bool)| LineReach {
            possibly,
            surely: possibly && surely.as_ref().is_none_or(|surely| surely[line]),
            unencrypted: unencrypted.as_ref().is_some_and(|unencrypted| unencrypted[line]),
        };
        possibly.into_iter().enumerate().map(reach_of_line).collect_or_fail()
    }
}
