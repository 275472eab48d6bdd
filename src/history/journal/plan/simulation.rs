//! Making the moves on a copy of the disk's state, to learn where each path ends up.
//!
//! It is run twice. The careful run stops a path at the first move that needs confirmation, and
//! is what a rewind does by default. The confirmed run goes on. Suppose the agent edits `app.py`,
//! the user changes that line, and the agent renames the file to `main.py`:
//!
//! | Move | Careful | Confirmed |
//! |---|---|---|
//! | Reverse the rename | `app.py` has the user's line | The same |
//! | Reverse the edit, which conflicts | Stops, with an overlap | `app.py` has the first line |

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::Hop;
use super::moves::Move;
use super::sources::Sources;
use crate::history::journal::copies::ByName;
use crate::history::journal::log::Flip;
use crate::history::journal::merge::merge;
use crate::history::journal::state::{State, Transition, Version};
use crate::history::journal::{Doubt, Error, Gap, GapReason, Journal, LeftReason};

/// The version at which a path ends up in one run of the simulation.
#[derive(Debug, Clone)]
pub struct Target {
    pub version: Version,
    /// The flips of the hops that were made.
    pub flips: Vec<Flip>,
    /// Why the path's remaining hops were not made. `None` if every hop was made.
    pub stop: Option<LeftReason>,
}

impl From<Version> for Target {
    fn from(version: Version) -> Self {
        Self { version, flips: Vec::new(), stop: None }
    }
}

/// One run of the moves over the paths' versions in memory. It writes nothing.
#[derive(Clone)]
pub struct Simulation<'a> {
    pub journal: &'a Journal,
    /// The paths whose content is lost for good. A copy of such a path is not removed without
    /// confirmation.
    pub losses: &'a BTreeSet<PathBuf>,
    pub losses_by_name: &'a ByName<'a>,
    pub sources: Sources<'a>,
    /// The `.git` folders that the steps made, and that nobody has used since.
    pub unused_repositories: &'a HashSet<PathBuf>,
    pub is_confirmed: bool,
    /// The current target of every path that a move names. Each starts as the version on the disk.
    pub targets: BTreeMap<PathBuf, Target>,
    /// The rebuilt folders that do not come back.
    pub gaps: Vec<Gap>,
}

/// What a move leads to, or the reason why it stops.
type Next<T = Version> = Result<T, LeftReason>;

impl Simulation<'_> {
    pub fn run(mut self, moves: &[Move]) -> Result<Self, Error> {
        for step in moves {
            match step {
                Move::One(hop) => {
                    let next = self.next(hop)?.and_then(|next| self.unless_last_copy(hop, next));
                    self.advance(hop, next);
                }
                Move::Rename { leaving, arriving } => {
                    let next = self.rename(leaving, arriving)?;
                    self.advance(leaving, next.clone().map(|(left, _)| left));
                    self.advance(arriving, next.map(|(_, arrived)| arrived));
                }
            }
        }
        Ok(self)
    }

    fn advance(&mut self, hop: &Hop, next: Next) {
        let Some(target) = self.targets.get_mut(&hop.path) else { return };
        match next {
            Ok(version) => {
                target.version = version;
                target.flips.extend(&hop.flips);
            }
            Err(reason) => _ = target.stop.get_or_insert(reason),
        }
    }

    fn next(&mut self, hop: &Hop) -> Result<Next, Error> {
        let Target { version: now, stop, .. } = self.targets[&hop.path].clone();
        let Transition { from, to } = &hop.transition;
        let next = match (stop, hop.transition.opaque(), hop.transition.gap()) {
            (Some(stop), ..) => return Ok(Err(stop)),
            (_, Some((reason, _)), _) => self.park_or_unpark(hop, &now, reason),
            (.., Some(GapReason::Rebuilt)) => {
                self.gaps.push(Gap::at(&hop.path, GapReason::Rebuilt));
                let was_replaced = from.gap().is_none() && *from == now.state;
                Ok(if was_replaced { State::Absent.into() } else { now.clone() })
            }
            (.., Some(reason)) if to.gap().is_some() || *to != now.state => {
                Err(LeftReason::Gap(reason))
            }
            _ => self.merged(hop, now.clone(), &hop.transition)?,
        };
        Ok(next.and_then(|next| self.unless_in_doubt(hop, &now, next)))
    }

    /// The next versions of both ends of a rename. The user's edits to the file move with it.
    fn rename(&mut self, leaving: &Hop, arriving: &Hop) -> Result<Next<(Version, Version)>, Error> {
        let [there, here] = [leaving, arriving].map(|hop| self.targets[&hop.path].clone());
        if let Some(stop) = there.stop.or(here.stop) {
            return Ok(Err(stop));
        }
        let (there, here) = (there.version, here.version);
        let (moved, is_free) = (&leaving.transition.from, here.state.is_absent());
        let left_behind = || Version::from(leaving.transition.to.clone());
        let next = match (moved, &there.state) {
            (State::Opaque { .. }, State::Opaque { .. }) if is_free => {
                Ok((left_behind(), there.clone()))
            }
            (State::Opaque { reason, .. }, State::Opaque { .. }) if reason.is_loss() => {
                Err(LeftReason::OBSTRUCTED)
            }
            (State::Opaque { reason, .. }, _) => {
                self.gaps.extend((!reason.is_loss()).then(|| Gap::at(&leaving.path, *reason)));
                Ok((there.clone(), here.clone()))
            }
            (State::File { .. }, now @ State::File { .. })
                if is_free
                    && now != moved
                    && *now != leaving.transition.to
                    && leaving.transition.gap().is_none() =>
            {
                let edit = Transition { from: moved.clone(), to: arriving.transition.to.clone() };
                self.merged(leaving, there.clone(), &edit)?.map(|arrived| (left_behind(), arrived))
            }
            _ => {
                let (left, arrived) = (self.next(leaving)?, self.next(arriving)?);
                left.and_then(|left| Ok((left, arrived?)))
            }
        };
        Ok(next.and_then(|(left, arrived)| {
            Ok((self.unless_in_doubt(leaving, &there, left)?, arrived))
        }))
    }

    /// Merges `transition` into `now`.
    fn merged(&self, hop: &Hop, now: Version, transition: &Transition) -> Result<Next, Error> {
        let (before, journal) = (now.state.clone(), self.journal);
        let merged = journal.merge_into(&hop.path, now, transition).and_then(|(next, conflict)| {
            // The stored copy of a secret may have expired. Check that now, so that later moves do
            // not remove files which are copies of the secret.
            if hop.secret && next.state.hash() != before.hash() {
                journal.verify(&hop.path, &next)?;
            }
            // Whoever renamed the file meant it to stay.
            Ok((next, conflict || (hop.follows_rename && transition.to.is_absent())))
        });
        Ok(match (merged, before.gap()) {
            (Err(Error::MissingCopy(_)), _) if hop.secret => {
                Err(LeftReason::Gap(GapReason::Expired))
            }
            (Err(error), _) => return Err(error),
            // The path is uncaptured now, so replacing it would destroy content that has no copy.
            (Ok((next, _)), Some(reason)) if next.state != before => Err(LeftReason::Gap(reason)),
            (Ok((_, true)), _) if !self.is_confirmed => Err(LeftReason::Overlap),
            (Ok((next, _)), _) => Ok(next),
        })
    }

    /// The next version for a hop that removes an opaque folder or brings it back.
    /// `journal/parking.rs` has the rules.
    fn park_or_unpark(&mut self, hop: &Hop, now: &Version, reason: GapReason) -> Next {
        let (to, parking) = (&hop.transition.to, self.journal.parking());
        let obstacle = match (&now.state, to) {
            (now, to) if now.is_absent() == to.is_absent() => return Ok(now.clone().into()),
            (_, &State::Opaque { id, .. }) => (!parking.holds(id)).then_some(GapReason::Lost),
            (State::Opaque { .. }, _) if !parking.can_take(&hop.path) => Some(reason),
            (State::Opaque { .. }, _) if reason == GapReason::Repository && !hop.by_rewind => {
                (!self.unused_repositories.contains(&hop.path)).then_some(GapReason::GitMoved)
            }
            (State::Opaque { .. }, _) => None,
            _ => Some(reason),
        };
        match obstacle {
            None => Ok(to.clone().into()),
            Some(obstacle) if reason.is_loss() => Err(LeftReason::Gap(obstacle)),
            Some(_) => {
                self.gaps.push(Gap::at(&hop.path, reason));
                Ok(now.clone())
            }
        }
    }

    fn unless_in_doubt(&self, hop: &Hop, now: &Version, next: Version) -> Next {
        match hop.doubt.needs_confirmation() && !self.is_confirmed && next.state != now.state {
            true => Err(LeftReason::Unconfirmed(hop.doubt)),
            false => Ok(next),
        }
    }

    /// Stops a hop that would remove a copy whose source is gone or replaced, and has not been
    /// restored.
    fn unless_last_copy(&mut self, hop: &Hop, next: Version) -> Next {
        let now = self.targets[&hop.path].version.state.hash();
        let removes_content = now.is_some() && now != next.state.hash();
        let is_checked = removes_content && hop.is_reversal && !hop.by_rewind && !self.is_confirmed;
        let is_last = is_checked
            && (hop.sources.iter().any(|source| self.is_gone(&source.path))
                || (next.state.is_absent()
                    && self.losses_by_name.original_of(&hop.path).is_some())
                || hop.sources.iter().any(|it| self.sources.is_replaced(it, hop, &self.targets)));
        if is_last { Err(LeftReason::Unconfirmed(Doubt::LastCopy)) } else { Ok(next) }
    }

    /// Whether nothing is at `source`, or a step destroyed something there without a copy.
    fn is_gone(&self, source: &Path) -> bool {
        let first_loss = self.losses.range(source.to_owned()..).next();
        first_loss.is_some_and(|loss| loss.starts_with(source))
            || match self.targets.get(source) {
                Some(Target { stop: Some(LeftReason::Gap(_)), .. }) => true,
                Some(target) => target.version.state.is_absent(),
                None => source.symlink_metadata().is_err(),
            }
    }
}

impl Journal {
    /// Merges a transition into `now`. Returns the result, and whether the two conflict. In a
    /// conflict, the transition wins.
    pub(in crate::history::journal) fn merge_into(
        &self,
        path: &Path,
        now: Version,
        Transition { from, to }: &Transition,
    ) -> Result<(Version, bool), Error> {
        use State::*;
        let load = |state: &State| self.load(path, &state.clone().into());
        Ok(match (from, &now.state, to) {
            _ if from == to || now.state == *to => (now, false),
            (
                &File { hash: base, mode: base_mode },
                &File { hash: ours, mode: our_mode },
                &File { hash: theirs, mode: their_mode },
            ) => {
                let mode = merge_modes(base_mode, our_mode, their_mode);
                if theirs == base || theirs == ours {
                    (Version { state: File { hash: ours, mode }, ..now }, false)
                } else if ours == base {
                    (File { hash: theirs, mode }.into(), false)
                } else if let (Some(base), Some(ours), Some(theirs)) =
                    (load(from)?, self.load(path, &now)?, load(to)?)
                {
                    let merged = merge(&base, &ours, &theirs);
                    (Version::in_memory(merged.bytes, mode), merged.conflict)
                } else {
                    (File { hash: theirs, mode }.into(), true)
                }
            }
            (&Folder { mode: base }, &Folder { mode: ours }, &Folder { mode: theirs }) => {
                (Folder { mode: merge_modes(base, ours, theirs) }.into(), false)
            }
            // The folder or file already exists as wanted, so it keeps the mode that the user gave
            // it.
            (_, Folder { .. }, Folder { .. }) => (now, false),
            (_, File { hash: ours, .. }, File { hash: theirs, .. }) if ours == theirs => {
                (now, false)
            }
            // The user has replaced the file to delete with a folder, which stays.
            (File { .. } | Link(_), Folder { .. }, Absent) => (now, false),
            // The transition changes only a folder's mode, which is no reason to recreate the
            // folder.
            (Folder { .. }, _, Folder { .. }) => (now, false),
            (Folder { .. }, Folder { .. }, _) | (Uncaptured(_), Uncaptured(_), _) => {
                (to.clone().into(), false)
            }
            _ => (to.clone().into(), now.state != *from),
        })
    }
}

/// Merges modes bit by bit, so that they never conflict.
fn merge_modes(base: u32, ours: u32, theirs: u32) -> u32 {
    base ^ ((base ^ ours) | (base ^ theirs))
}
