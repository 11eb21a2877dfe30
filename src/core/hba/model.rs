//! The questions that can be put to pg_hba.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::rc::Rc;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::base::name::Name;
use crate::cluster::roles::{RoleId, Roles};
use crate::hba::access::{Access, Reached};
use crate::hba::databases::Classes;
use crate::hba::file::File;
use crate::hba::footprint::Question;
use crate::hba::line::{Database, Line};
use crate::hba::listeners::{Listeners, Transport};
use crate::hba::reach::Solver;
use crate::hba::users::{Subject, Users};

#[derive(Clone, Copy, Debug)]
pub struct Connection<'a> {
    pub role: RoleId,
    /// `None` for physical replication.
    pub database: Option<&'a [u8]>,
    /// `None` on the socket.
    pub address: Option<IpAddr>,
    pub transport: Transport,
}

/// The line that takes a connection.
#[derive(Default)]
pub struct Match<'a> {
    /// Earlier lines that may take it, depending on what a name stands for.
    pub doubtful: Vec<&'a Line>,
    pub line: Option<&'a Line>,
}

/// Whether anyone can end at a line, counting roles, databases and transports that are yet to come.
#[derive(Clone, Copy, Default)]
pub struct LineReach {
    pub possibly: bool,
    pub surely: bool,
    pub unencrypted: bool,
}

pub struct Model<'a> {
    pub file: &'a File,
    roles: &'a Roles,
    classes: Rc<Classes<'a>>,
    users: Users<'a>,
    has_doubts: bool,
    /// By whether replication is asked about, then by whether names hide what they could.
    solvers: [[OnceCell<Rc<Solver<'a>>>; 2]; 2],
    accesses: RefCell<HashMap<Subject, Rc<Access<'a>>>>,
}

impl<'a> Model<'a> {
    /// `databases` are those that take connections.
    pub fn new(file: &'a File, roles: &'a Roles, databases: &'a [Name]) -> Self {
        let classes = Rc::new(Classes::new(file, databases, roles));
        let users = Users::new(file, roles, &classes);
        let has_doubts = file.lines.iter().any(|line| line.address.doubt.is_some());
        let (solvers, accesses) = Default::default();
        Self { file, roles, classes, users, has_doubts, solvers, accesses }
    }

    fn solver(&self, question: Question) -> Solver<'a> {
        let classes = Rc::clone(&self.classes);
        Solver::new(&self.file.lines, &self.users.for_all, classes, question)
    }

    /// Which line takes this connection?
    pub fn first_match(&self, connection: Connection) -> Match<'a> {
        let subject = self.users.subject(connection.role, &self.classes);
        let role = self.roles[connection.role].name.as_bytes();
        let covers = |token: &Database| match (token, connection.database) {
            (token, None) => *token == Database::Replication,
            (Database::All, _) => true,
            (Database::Replication, _) => false,
            (Database::SameUser, Some(name)) => name == role,
            (Database::SameRole, Some(name)) => {
                self.users.has_group_database(&subject, name, &self.classes)
            }
            (Database::Named(own), Some(name)) => own == name,
            (Database::Regex(pattern), Some(name)) => {
                self.file.regex.as_ref().is_some_and(|regex| regex(pattern, name))
            }
        };
        let own = self.users.own_lines(&subject);
        let (mut own, mut for_all) = (own.iter().peekable(), self.users.for_all.iter().peekable());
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
                || !line.databases.iter().any(covers)
            {
                continue;
            }
            if matches.is_some() {
                found.line = Some(line);
                break;
            }
            found.doubtful.push_or_fail(line);
        }
        found
    }

    /// Which lines can this role reach?
    pub fn access(&self, role: RoleId) -> Rc<Access<'a>> {
        let mut accesses = self.accesses.borrow_mut();
        let entry = accesses.reserve_or_fail(1).entry(self.users.subject(role, &self.classes));
        Rc::clone(entry.or_insert_with_key(|subject| {
            let pieces = self.users.pieces(subject, &self.classes);
            let reached = |is_sure: bool| {
                let solver = &self.solvers[usize::from(subject.replicates)][usize::from(is_sure)];
                let solver = Rc::clone(solver.get_or_init(|| {
                    Rc::new(self.solver(Question {
                        listeners: self.file.listeners,
                        with_replication: subject.replicates,
                        with_future_databases: false,
                        names_hide_what_they_could: is_sure,
                    }))
                }));
                let effect = solver.effect(&pieces);
                let added = pieces.iter().zip(&effect.adds).filter(|(_, adds)| **adds);
                let mut own: Vec<usize> = added.map(|(piece, _)| piece.line).collect_or_fail();
                own.dedup();
                Reached { solver, effect, own }
            };
            let (possibly, surely) = (reached(false), self.has_doubts.then(|| reached(true)));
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
        let subjects: HashSet<Subject> = self.users.conceivable(&self.classes).collect_or_fail();
        let reached = |listeners, names_hide_what_they_could| {
            let solver = self.solver(Question {
                listeners,
                with_replication: true,
                with_future_databases: true,
                names_hide_what_they_could,
            });
            let mut is_reached = memory::filled(false, self.file.lines.len());
            solver.shared.iter().for_each(|&line| is_reached[line] = true);
            for subject in &subjects {
                let pieces = self.users.pieces(subject, &self.classes);
                for (piece, adds) in pieces.iter().zip(&solver.effect(&pieces).adds) {
                    is_reached[piece.line] |= adds;
                }
            }
            is_reached
        };
        let possibly = reached(Listeners::ALL, false);
        let surely = self.has_doubts.then(|| reached(Listeners::ALL, true));
        let plain = Listeners {
            transports: Transport::ALL.map(|t| t == Transport::Plain),
            ..Listeners::ALL
        };
        let is_wanted = self.file.lines.iter().any(|line| line.method.sends_password());
        let unencrypted = is_wanted.then(|| reached(plain, false));
        let of_line = |(line, possibly): (usize, bool)| LineReach {
            possibly,
            surely: possibly && surely.as_ref().is_none_or(|surely| surely[line]),
            unencrypted: unencrypted.as_ref().is_some_and(|unencrypted| unencrypted[line]),
        };
        possibly.into_iter().enumerate().map(of_line).collect_or_fail()
    }
}
