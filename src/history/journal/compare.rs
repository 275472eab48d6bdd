//! Comparing the snapshots before and after an action, to find the paths that changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::clock::{Clock, birth};
use super::log::Change;
use super::snapshot::{Entry, Listing, Snapshot, is_shared};
use super::stamp::Stamp;
use super::state::{Hash, State, Transition};
use super::{Gap, GapReason};

/// A change whose author is not yet decided, with the path's stamps before and after.
#[derive(Debug, Clone)]
pub struct Observed {
    pub change: Change,
    pub old: Stamp,
    pub new: Stamp,
}

impl Observed {
    /// A change of which the times are not known.
    pub fn untimed(change: Change) -> Self {
        Self { change, old: Stamp::default(), new: Stamp::default() }
    }

    /// Whether the path is the same file as before, which has changed since.
    pub fn is_in_place(&self) -> bool {
        let Self { old, new, .. } = self;
        old.inode == new.inode && !new.is_folder() && new.changed > old.changed
    }

    pub fn reversed(self) -> Self {
        let change = Change { transition: self.change.transition.reversed(), ..self.change };
        Self { change, old: self.new, new: self.old }
    }
}

/// The two snapshots around an action.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
    /// When `before` was taken. `None` if that is not known, or if only the action can have changed
    /// the paths.
    pub began: Option<&'a Clock>,
}

/// What one snapshot knows of a path.
struct Side<'a> {
    state: State,
    stamp: Stamp,
    is_secret: bool,
    listing: Option<&'a Arc<Listing>>,
}

/// A path that differs between the two snapshots.
struct Difference<'a> {
    path: PathBuf,
    old: Side<'a>,
    new: Side<'a>,
    /// The outermost folder above the path that is left out.
    inside: Option<PathBuf>,
}

impl Comparison<'_> {
    /// Returns the changes, sorted by path, and a gap for each rebuilt folder in which something
    /// changed.
    ///
    /// `named` are the paths that the action is known to have written. They reveal changes that lie
    /// too deep in a left-out folder for the snapshots to show.
    pub fn changes(&self, named: &HashSet<PathBuf>) -> (Vec<Observed>, Vec<Gap>) {
        let left_out = |path: &Path| {
            let [old, new] = [self.before, self.after].map(|it| it.entry(path));
            let (old, new) =
                old.zip(new).filter(|(old, new)| old.stamp.is_folder() && new.stamp.is_folder())?;
            new.state.gap().and(old.state.gap()).filter(|&it| it != GapReason::Repository)
        };
        let around = |path: &PathBuf| {
            path.ancestors().skip(1).filter(|it| left_out(it).is_some()).last().map(Path::to_owned)
        };
        let mut touched = BTreeSet::from_iter(named.iter().filter_map(around));
        let mut observed = Vec::new();
        for Difference { path, old, new, inside } in differences(self.before, self.after) {
            match inside {
                Some(folder) => _ = touched.insert(folder),
                None if left_out(&path).is_some() => _ = touched.insert(path),
                None => {
                    let secret = old.is_secret || new.is_secret;
                    let change = Change::new(path, Transition { from: old.state, to: new.state });
                    let change = Change { secret, ..change };
                    observed.push(Observed { change, old: old.stamp, new: new.stamp });
                }
            }
        }
        self.mark_opaque(&mut observed);

        let mut gaps = Vec::new();
        for folder in touched {
            match left_out(&folder) {
                Some(reason) if reason.is_loss() => {
                    let [from, to] = [reason; 2].map(State::Uncaptured);
                    observed.push(Observed::untimed(Change::new(folder, Transition { from, to })));
                }
                reason => gaps.extend(reason.map(|reason| Gap::at(folder, reason))),
            }
        }
        observed.sort_by(|a, b| a.change.path.cmp(&b.change.path));
        (observed, gaps)
    }

    /// Whether what is now at `path` was created before the action. `None` if that is not known.
    pub fn predates_action(&self, path: &Path) -> Option<bool> {
        let metadata = path.symlink_metadata().ok()?;
        Some(birth(&metadata)? < self.began?.start_on(metadata.dev()))
    }

    /// Makes [`State::Opaque`] the uncaptured paths that a rewind can take back without a copy:
    /// files and folders that the action only moved, and the repositories and rebuilt folders that
    /// it created.
    fn mark_opaque(&self, observed: &mut [Observed]) {
        let is_gone = |it: &Observed| {
            it.change.transition.from.gap().is_some() && it.change.transition.to.is_absent()
        };
        let gone = observed.iter().enumerate().filter(|(_, it)| is_gone(it));
        let mut gone: HashMap<_, _> = gone.map(|(index, it)| (it.old.inode, index)).collect();
        for index in 0..observed.len() {
            let Observed { change: Change { path, transition, .. }, new, .. } = &observed[index];
            let (inode, reason) = (new.inode, transition.to.gap());
            let may_be_opaque = reason.is_some() || (gone.contains_key(&inode) && !new.is_folder());
            if !transition.from.is_absent() || !may_be_opaque {
                continue;
            }
            let is_old = self.predates_action(path);
            // An equal inode does not prove a move, since a deleted file's inode is soon reused. A
            // file must also have kept its size and mtime.
            let is_moved = |&source: &usize| {
                observed[source].old.identity() == new.identity()
                    || (new.is_folder() && is_old == Some(true))
            };
            let born = path.symlink_metadata().ok().and_then(|metadata| birth(&metadata));
            let id = Hash::of(format!("{inode} {born:?}").as_bytes());
            if let Some(source) = gone.get(&inode).copied().filter(is_moved)
                && let Some(reason) = observed[source].change.transition.from.gap()
            {
                gone.remove(&inode);
                observed[source].change.transition.from = State::Opaque { reason, id };
                observed[index].change.transition.to = State::Opaque { reason, id };
            } else if let Some(reason @ (GapReason::Rebuilt | GapReason::Repository)) = reason
                // A repository of unknown age may be the user's, moved here.
                && !is_old.unwrap_or(reason == GapReason::Repository)
            {
                observed[index].change.transition.to = State::Opaque { reason, id };
            }
        }
    }
}

fn differences<'a>(before: &'a Snapshot, after: &'a Snapshot) -> Vec<Difference<'a>> {
    let mut folders = vec![(PathBuf::new(), Some(before.top()), Some(after.top()), None)];
    let mut differences = Vec::new();
    while let Some((folder, olds, news, inside)) = folders.pop() {
        for (name, old, new) in pairs(olds, news) {
            let path = folder.join(name);
            let (old, new) = (Side::of(old), Side::of(new));
            let is_sampled =
                old.state.gap().is_some() && old.listing.is_some() && new.listing.is_some();
            if is_sampled {
                let inside = inside.clone().or_else(|| Some(path.clone()));
                folders.push((path.clone(), old.listing, new.listing, inside));
            } else if old.listing.or(new.listing).is_some()
                && !old.may_have_unknown_children()
                && !new.may_have_unknown_children()
            {
                folders.push((path.clone(), old.listing, new.listing, None));
            }
            // For a sampled folder, only the mode is compared. Its entries show every other change.
            let differs = if is_sampled {
                old.stamp.mode != new.stamp.mode
            } else {
                differ(&old, &new, name)
            };
            if differs {
                differences.push(Difference { path, old, new, inside: inside.clone() });
            }
        }
    }
    differences
}

/// Pairs the entries of two listings by name, and leaves out those that are equal.
fn pairs<'a>(
    olds: Option<&'a Arc<Listing>>,
    news: Option<&'a Arc<Listing>>,
) -> Vec<(&'a OsStr, Option<&'a Entry>, Option<&'a Entry>)> {
    if is_shared(olds, news) {
        return Vec::new();
    }
    let entries =
        |listing: Option<&'a Arc<Listing>>| listing.into_iter().flat_map(|it| it.entries());
    let kept_or_gone =
        entries(olds).map(|old| (&*old.name, Some(old), news.and_then(|it| it.get(&old.name))));
    let added = entries(news).filter(|new| olds.and_then(|it| it.get(&new.name)).is_none());
    let added = added.map(|new| (&*new.name, None, Some(new)));
    kept_or_gone.filter(|(_, old, new)| old != new).chain(added).collect()
}

impl<'a> Side<'a> {
    fn of(entry: Option<&'a Entry>) -> Self {
        let listing = entry.and_then(|entry| entry.listing.as_ref());
        let state = match entry.map(|entry| &entry.state) {
            Some(State::Folder { .. }) if listing.is_none() => {
                State::Uncaptured(GapReason::Unreadable)
            }
            Some(state) => state.clone(),
            None => State::Absent,
        };
        let stamp = entry.map(|entry| entry.stamp).unwrap_or_default();
        Self { state, stamp, is_secret: entry.is_some_and(|entry| entry.secret.is_some()), listing }
    }

    /// Whether the path may have uncaptured paths below it, which therefore cannot be taken as
    /// absent.
    fn may_have_unknown_children(&self) -> bool {
        self.state.gap().is_some() && (self.stamp.is_folder() || self.stamp == Stamp::default())
    }
}

fn differ(old: &Side<'_>, new: &Side<'_>, name: &OsStr) -> bool {
    match (old.state.gap(), new.state.gap()) {
        // Nearly every git command touches `.git`, so only its replacement counts here. The module
        // `git` records the changes inside it.
        (Some(_), Some(_)) if name == ".git" => old.stamp.inode != new.stamp.inode,
        // Writing to a FIFO or a device changes nothing that lasts.
        (Some(GapReason::Special), Some(GapReason::Special)) => old.stamp.inode != new.stamp.inode,
        (Some(_), _) | (_, Some(_)) => old.stamp != new.stamp,
        _ => old.state != new.state,
    }
}
