//! Which lines some connection ends at, given that the first matching line wins.
//!
//! The lines for `all` users are judged once, and each that can be reached keeps a witness: one
//! connection that ends there. A role's own lines can only hide those whose witness they cover, so a
//! role costs time in proportion to its own lines and not to the file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::base::interner::Interner;
use crate::base::interrupts::check_for_interrupts;
use crate::base::memory;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::hba::databases::{Class, Classes, REPLICATION};
use crate::hba::footprint::{Footprint, Point, Question, footprint};
use crate::hba::layer::{Layer, Span};
use crate::hba::line::{Line, MOST_LABELLED};
use crate::hba::method::Method;

/// A line, for one set of databases.
#[derive(Clone, Copy)]
pub struct Piece {
    pub line: usize,
    pub set: usize,
}

/// Lines as the rules tell them apart. `Local` and `Network` let a role in without its secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Reject,
    Password,
    Md5,
    Scram,
    Local,
    Network,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Reject, Self::Password, Self::Md5, Self::Scram, Self::Local, Self::Network];

    pub fn of(line: &Line) -> Self {
        match line.method {
            Method::Reject => Self::Reject,
            Method::Password => Self::Password,
            Method::Md5 => Self::Md5,
            Method::Scram => Self::Scram,
            _ if line.is_local() => Self::Local,
            _ => Self::Network,
        }
    }
}

#[derive(Default)]
struct Layers {
    for_all_databases: Layer,
    by_class: HashMap<Class, Layer>,
}

/// How many lines of each [`Kind`] there are, and the first few.
pub type Tally = [(usize, Vec<usize>); Kind::ALL.len()];

/// What a subject's pieces change. Subjects whose pieces are laid out alike share one.
pub struct Effect {
    /// By piece: whether it adds its line.
    pub adds: Vec<bool>,
    /// The lines for `all` that it hides; sorted.
    pub hidden: Vec<usize>,
    /// Of those that are left.
    pub tally: Tally,
}

/// A piece's footprint and set, the lines for `all` before it, its line if that is one of them, and
/// whether it shares its line with the piece before.
type Layout = Vec<(usize, usize, usize, Option<usize>, bool)>;

pub struct Solver<'a> {
    lines: &'a [Line],
    classes: Rc<Classes<'a>>,
    asked: Vec<Class>,
    footprints: Vec<Footprint<Span>>,
    footprint_of: Vec<usize>,
    for_all: Vec<usize>,
    layers: Layers,
    /// The lines for `all` that a role with no piece can reach: in order, and by kind.
    pub shared: Vec<usize>,
    by_kind: [Vec<usize>; Kind::ALL.len()],
    /// Class, point and line. Each is there twice: under its class, and under none.
    witnesses: Vec<(Option<Class>, u32, usize)>,
    effects: RefCell<HashMap<Layout, Rc<Effect>>>,
}

impl<'a> Solver<'a> {
    pub fn new(
        lines: &'a [Line],
        for_all: &[usize],
        classes: Rc<Classes<'a>>,
        question: Question,
    ) -> Self {
        let (mut names, mut distinct) = (Interner::default(), Interner::default());
        let footprint_of = (lines.iter().inspect(|_| check_for_interrupts()))
            .map(|line| distinct.id(footprint(line, question, &mut names)))
            .collect_or_fail();
        let distinct = distinct.into_values();
        // A run ends just before the point that follows its last.
        let ends = |&[(space, low), (_, high)]: &[Point; 2]| {
            let space = 2 * (space.0 as u8 * 4 + u8::from(space.1) * 2 + u8::from(space.2));
            [(space, low), high.checked_add(1).map_or((space + 1, 0), |next| (space, next))]
        };
        let mut ranked: Vec<_> = distinct
            .iter()
            .flat_map(|f| f.claims.iter().chain(&f.hides))
            .flat_map(ends)
            .collect_or_fail();
        ranked.sort_unstable();
        ranked.dedup();
        let span = |run| ends(run).map(|end| ranked.partition_point(|&e| e < end) as u32).into();
        let footprints = (distinct.iter().inspect(|_| check_for_interrupts()))
            .map(|f| Footprint {
                claims: f.claims.iter().map(span).collect(),
                hides: f.hides.iter().map(span).collect(),
            })
            .collect_or_fail();
        let is_asked = |&class: &Class| match class {
            REPLICATION => question.with_replication,
            _ => question.with_future_databases || classes.exists[class],
        };
        let mut solver = Self {
            lines,
            asked: (0..classes.exists.len()).filter(is_asked).collect_or_fail(),
            classes,
            footprints,
            footprint_of,
            for_all: for_all.iter().copied().collect_or_fail(),
            layers: Layers::default(),
            shared: Vec::new(),
            by_kind: Default::default(),
            witnesses: Vec::new(),
            effects: RefCell::default(),
        };
        let pieces: Vec<Piece> = for_all.iter().map(|&line| solver.whole(line)).collect_or_fail();
        solver.layers = solver.layers(&pieces);
        for piece in pieces {
            let Some((class, point)) = solver.witness(piece, &Layers::default()) else { continue };
            solver.shared.push_or_fail(piece.line);
            solver.by_kind[Kind::of(&lines[piece.line]) as usize].push_or_fail(piece.line);
            solver
                .witnesses
                .reserve_or_fail(2)
                .extend([Some(class), None].map(|c| (c, point, piece.line)));
        }
        solver.witnesses.sort_unstable();
        solver
    }

    fn whole(&self, line: usize) -> Piece {
        Piece { line, set: self.classes.of_line[line] }
    }

    fn footprint(&self, piece: Piece) -> &Footprint<Span> {
        &self.footprints[self.footprint_of[piece.line]]
    }

    fn layers(&self, pieces: &[Piece]) -> Layers {
        let (mut for_all, mut by_class) = (Vec::new(), HashMap::<Class, Vec<_>>::new());
        for &piece in pieces {
            check_for_interrupts();
            let (set, hides) = (&self.classes.sets[piece.set], &self.footprint(piece).hides);
            let spans = || hides.iter().map(|&span| (span, piece.line));
            spans().filter(|_| set.has_all).collect_into_or_fail(&mut for_all);
            for &class in &set.classes {
                spans().collect_into_or_fail(by_class.reserve_or_fail(1).entry(class).or_default());
            }
        }
        let by_class = by_class.into_iter().map(|(c, spans)| (c, Layer::new(spans)));
        Layers { for_all_databases: Layer::new(for_all), by_class: by_class.collect_or_fail() }
    }

    /// A connection that ends at `piece`, past the lines for `all` and those of `own`.
    fn witness(&self, piece: Piece, own: &Layers) -> Option<(Class, u32)> {
        let open_point = |class: Option<Class>| {
            let layers = [&self.layers, own].map(|layers| {
                let general =
                    Some(&layers.for_all_databases).filter(|_| class != Some(REPLICATION));
                [general, class.and_then(|class| layers.by_class.get(&class))]
            });
            self.footprint(piece).claims.iter().find_map(|&(mut point, end)| {
                while point < end {
                    check_for_interrupts();
                    let layers = layers.as_flattened().iter().flatten();
                    match layers.filter_map(|layer| layer.taken_until(point, piece.line)).max() {
                        Some(next) => point = next,
                        None => return Some(point),
                    }
                }
                None
            })
        };
        let set = &self.classes.sets[piece.set];
        let has_room = open_point(None).is_some();
        let general = self.asked.iter().filter(|&&class| class != REPLICATION);
        let listed = set.classes.iter().filter(|class| self.asked.binary_search(class).is_ok());
        let classes = general.take_while(|_| set.has_all && has_room).chain(listed);
        classes.copied().find_map(|class| Some((class, open_point(Some(class))?)))
    }

    /// The lines for `all` whose witness a piece covers.
    fn threatened(&self, piece: Piece) -> impl Iterator<Item = usize> {
        let set = &self.classes.sets[piece.set];
        let classes =
            set.has_all.then_some(None).into_iter().chain(set.classes.iter().copied().map(Some));
        let covered = move |class| {
            self.footprint(piece).hides.iter().flat_map(move |&(start, end)| {
                let at = |point| self.witnesses.partition_point(|w| (w.0, w.1) < (class, point));
                &self.witnesses[at(start)..at(end)]
            })
        };
        classes.flat_map(covered).map(|witness| witness.2).filter(move |&line| line > piece.line)
    }

    pub fn effect(&self, pieces: &[Piece]) -> Rc<Effect> {
        let layout: Layout = (pieces.iter().enumerate())
            .map(|(index, piece)| {
                let position = self.for_all.binary_search(&piece.line);
                let (Ok(rank) | Err(rank)) = position;
                let shares_line = index > 0 && pieces[index - 1].line == piece.line;
                (self.footprint_of[piece.line], piece.set, rank, position.ok(), shares_line)
            })
            .collect_or_fail();
        let mut effects = self.effects.borrow_mut();
        Rc::clone(
            effects
                .reserve_or_fail(1)
                .entry(layout)
                .or_insert_with(|| Rc::new(self.work_out(pieces))),
        )
    }

    fn work_out(&self, pieces: &[Piece]) -> Effect {
        let own = self.layers(pieces);
        let mut hidden: Vec<usize> =
            pieces.iter().flat_map(|&piece| self.threatened(piece)).collect_or_fail();
        hidden.sort_unstable();
        hidden.dedup();
        hidden.retain(|&line| self.witness(self.whole(line), &own).is_none());
        let mut adds = memory::filled(false, pieces.len());
        for (adds, &piece) in adds.iter_mut().zip(pieces) {
            if self.witness(piece, &own).is_some() {
                // A line for `all` with `sameuser` may be open to this subject alone.
                match hidden.binary_search(&piece.line) {
                    Ok(position) => drop(hidden.remove(position)),
                    Err(_) => *adds = self.shared.binary_search(&piece.line).is_err(),
                }
            }
        }
        let tally = Kind::ALL.map(|kind| {
            let lines = &self.by_kind[kind as usize];
            let lost = hidden.iter().filter(|&&line| Kind::of(&self.lines[line]) == kind).count();
            let left = lines.iter().copied().filter(|line| hidden.binary_search(line).is_err());
            (lines.len() - lost, left.take(MOST_LABELLED).collect())
        });
        Effect { adds, hidden, tally }
    }
}
