//! Taking back one turn or step and keeping all that came later, or making one again.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::goal::Phase;
use super::{Hop, Route, Routes};
use crate::history::journal::disk::Disk;
use crate::history::journal::{Author, Error, Journal, Mark, Past, Revision, StepId};

/// Some changes that can be taken back by themselves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Turn { conversation: String, turn: i64 },
    Revision(Revision),
}

impl Journal {
    /// The routes that take `part` out of effect, or that put it in effect if it `is_wanted`.
    pub(super) fn routes_for(&self, part: &Part, is_wanted: bool) -> Result<Routes, Error> {
        let mut routes = match *part {
            Part::Turn { ref conversation, turn } => {
                self.store.read(|db| Routes::of_turn(db, conversation, turn, is_wanted))?
            }
            Part::Revision(Revision { step, by: Author::Agent }) => {
                self.store.read(|db| Routes::of_step(db, step, is_wanted))?
            }
            Part::Revision(edits) => self.routes_for_edits(edits, is_wanted)?,
        };
        self.follow_renames(&mut routes, Mark::END)?;
        Ok(routes)
    }

    /// The user's edits are not in the log of steps, so the routes come from the past.
    fn routes_for_edits(&self, edits: Revision, is_wanted: bool) -> Result<Routes, Error> {
        let (past, mut paths) = (self.past(edits.step.mark_before())?, BTreeMap::new());
        let links = past.links_of(edits).filter(|(_, link, _)| link.in_effect || is_wanted);
        for (path, link, secret) in links {
            let (transition, order) = match is_wanted {
                true => (link.transition.clone(), (Phase::Forward, link.mark.0)),
                false => (link.transition.reversed(), (Phase::Back, -link.mark.0)),
            };
            let flips = link.reversal.map(|flip| flip.to(is_wanted)).into_iter().collect();
            let hop = Hop::unlogged(path.to_owned(), transition, edits.step.0);
            let route: &mut Route = paths.entry(path.to_owned()).or_default();
            route.hops.push(Hop { order, is_reversal: !is_wanted, secret, flips, ..hop });
        }
        Ok(Routes { paths, gaps: Vec::new(), has_commands: false })
    }

    /// Sends the hops of each file that has since been renamed to its new name. Only files with a hop of a
    /// step before `end` are looked at.
    pub(super) fn follow_renames(&self, routes: &mut Routes, end: Mark) -> Result<(), Error> {
        let hops = routes.paths.values().flat_map(|route| &route.hops);
        let reversed = HashSet::from_iter(hops.filter(|it| it.is_reversal).map(|it| it.step));
        let (mut disk, mut gone) = (Disk::new(self), Vec::new());
        for (path, route) in &mut routes.paths {
            route.hops.sort_by_key(|hop| hop.order);
            // From a hop that creates the file on, the route is about the old name again.
            let count =
                route.hops.iter().take_while(|it| it.transition.from.hash().is_some()).count();
            let hops = &mut route.hops[..count];
            if let Some(first) = hops.iter().map(|hop| hop.step).min()
                && first.mark() < end
                && disk.stamp(path).is_none()
            {
                gone.push((first, path, hops));
            }
        }
        let Some(first) = gone.iter().map(|&(first, ..)| first).min() else { return Ok(()) };
        let past = self.past(first.mark_before())?;
        for (first, path, hops) in gone {
            if let Some(new) = new_name(&past, path.clone(), first, &reversed)? {
                hops.iter_mut()
                    .for_each(|hop| (hop.path, hop.follows_rename) = (new.clone(), true));
            }
        }
        Ok(())
    }
}

/// Where the file that was at `path` at the time of `step` is once the steps that are being `reversed`
/// have gone. `None` unless it has been renamed.
fn new_name(
    past: &Past,
    mut path: PathBuf,
    step: StepId,
    reversed: &HashSet<StepId>,
) -> Result<Option<PathBuf>, Error> {
    let (mut since, mut is_renamed) = (Revision { step, by: Author::Agent }, false);
    loop {
        let mut later = past.lineage(&path)?.into_iter().filter(|it| it.revision > since);
        let new = if let Some(removal) = later.find(|it| it.delta.to.state.is_absent()) {
            since = removal.revision;
            if !removal.is_users() && reversed.contains(&since.step) {
                return Ok(is_renamed.then_some(path));
            }
            let Some(new) = past.renames(since)?.get(&path).cloned() else { return Ok(None) };
            new
        } else {
            let Some(new) = past.carried_to(&path)? else { return Ok(is_renamed.then_some(path)) };
            new
        };
        (path, is_renamed) = (new, true);
    }
}
