//! Turning hops into moves. The two ends of a rename become one move, and consecutive hops of one
//! path are joined.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Hop;
use crate::history::journal::Journal;
use crate::history::journal::state::{Hash, State};

/// If a step has more pairs of a deleted and a created file than this, their lines are not compared
/// to find files that were both renamed and edited.
const MAX_PAIRS: usize = 400;

/// One or two hops that are made together or not at all.
#[derive(Debug)]
pub enum Move {
    One(Hop),
    /// The content of `leaving` goes to `arriving`, where there was nothing.
    Rename {
        leaving: Hop,
        arriving: Hop,
    },
}

/// The moves for `hops`, which are in order.
pub fn moves(journal: &Journal, hops: Vec<Hop>) -> Vec<Move> {
    // The simulation checks between moves whether the source of a copy exists, so the hops of a
    // source are never joined.
    let sources = HashSet::<PathBuf>::from_iter(
        hops.iter().flat_map(|hop| &hop.sources).map(|it| it.path.clone()),
    );
    let (mut moves, mut joinable) = (Vec::new(), HashMap::<PathBuf, usize>::new());
    let mut hops = hops.into_iter().peekable();
    while let Some(first) = hops.next() {
        let order = first.order;
        let step =
            [first].into_iter().chain(std::iter::from_fn(|| hops.next_if(|it| it.order == order)));
        let (renames, mut rest) = split_renames(journal, step.collect());
        for (leaving, arriving) in renames {
            [&leaving, &arriving].iter().for_each(|hop| _ = joinable.remove(&hop.path));
            moves.push(Move::Rename { leaving, arriving });
        }
        // A copy is removed only after its source, which the same step may have deleted, is
        // restored.
        rest.sort_by_key(|hop| !hop.sources.is_empty());
        for hop in rest {
            let is_plain = hop.sources.is_empty() && !sources.contains(&hop.path);
            let (path, earlier) =
                (hop.path.clone(), joinable.remove(&hop.path).filter(|_| is_plain));
            let unjoined = match earlier.map(|index| &mut moves[index]) {
                Some(Move::One(earlier)) => earlier.join(hop),
                _ => Some(hop),
            };
            let place = if unjoined.is_some() { Some(moves.len()) } else { earlier };
            joinable.extend(place.filter(|_| is_plain).map(|place| (path, place)));
            moves.extend(unjoined.map(Move::One));
        }
    }
    moves
}

/// The renames among the hops of one step, each as the old path and the new one.
pub fn renames(journal: &Journal, step: Vec<Hop>) -> Vec<(PathBuf, PathBuf)> {
    split_renames(journal, step).0.into_iter().map(|(old, new)| (old.path, new.path)).collect()
}

/// The part of a state that stays the same in a rename.
#[derive(PartialEq, Eq, Hash)]
enum Payload<'a> {
    Content(Hash),
    Link(&'a Path),
}

impl<'a> Payload<'a> {
    fn of(state: &'a State) -> Option<Self> {
        match state {
            State::File { hash, .. } | State::Opaque { id: hash, .. } => Some(Self::Content(*hash)),
            State::Link(target) => Some(Self::Link(target)),
            _ => None,
        }
    }
}

/// Splits one step's hops into renames, as pairs of (leaving, arriving), and the other hops.
fn split_renames(journal: &Journal, step: Vec<Hop>) -> (Vec<(Hop, Hop)>, Vec<Hop>) {
    let payload = |state| Payload::of(state);
    let leaves = |hop: &Hop| Payload::of(&hop.transition.from) != Payload::of(&hop.transition.to);
    let name = |index: usize| step[index].path.file_name();
    let arrives = |&index: &usize| {
        step[index].transition.from.is_absent() && payload(&step[index].transition.to).is_some()
    };
    let mut arriving = Vec::from_iter((0..step.len()).filter(arrives));
    let mut leaving = Vec::from_iter(
        (0..step.len())
            .filter(|&it| payload(&step[it].transition.from).is_some() && leaves(&step[it])),
    );
    let mut pairs = Vec::new();

    // Pair files of equal content, first those with the same file name and then any. Empty files
    // are all equal, so they are paired only by name.
    let empty = Payload::Content(Hash::of(b""));
    for by_name in [true, false] {
        let key = |index: usize, state| (payload(state), name(index).filter(|_| by_name));
        let mut candidates = HashMap::<_, Vec<_>>::new();
        leaving.drain(..).rev().for_each(|it| {
            candidates.entry(key(it, &step[it].transition.from)).or_default().push(it)
        });
        arriving.retain(|&to| {
            let key = key(to, &step[to].transition.to);
            let from = candidates
                .get_mut(&key)
                .filter(|_| by_name || key.0.as_ref() != Some(&empty))
                .and_then(Vec::pop);
            pairs.extend(from.map(|from| (from, to)));
            from.is_none()
        });
        leaving = candidates.into_values().flatten().collect();
        leaving.sort_unstable();
    }

    // A file with several sources is an archive. It is not paired with a member that it resembles,
    // because reversing that as a rename would skip the check that its other members still exist.
    leaving.retain(|&it| step[it].transition.to.is_absent() && step[it].sources.len() < 2);
    if (1..=MAX_PAIRS).contains(&(leaving.len() * arriving.len())) {
        let lines = |hop: &Hop, state: &State| journal.lines(&hop.path, &state.clone().into());
        let mut candidates = Vec::from_iter(
            leaving.iter().map(|&it| (it, lines(&step[it], &step[it].transition.from))),
        );
        for to in arriving {
            let wanted = lines(&step[to], &step[to].transition.to);
            let shared = |candidate: &HashSet<Hash>| candidate.intersection(&wanted).count();
            let is_alike = |(_, (_, candidate)): &(_, &(_, HashSet<_>))| {
                shared(candidate) > 0 && shared(candidate) * 2 >= candidate.len().max(wanted.len())
            };
            let best =
                candidates.iter().enumerate().filter(is_alike).max_by_key(|(_, it)| shared(&it.1));
            pairs.extend(best.map(|(at, _)| at).map(|at| (candidates.remove(at).0, to)));
        }
    }

    let mut step = Vec::from_iter(step.into_iter().map(Some));
    let renames = pairs.into_iter().filter_map(|(from, to)| step[from].take().zip(step[to].take()));
    (renames.collect(), step.into_iter().flatten().collect())
}
