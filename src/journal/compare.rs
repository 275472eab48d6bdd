//! From two snapshots to what an action did.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::log::Change;
use super::snapshot::{Entry, Listing, Snapshot, Stamp};
use super::state::{Hash, State, Transition};
use super::walk::Clock;
use super::{Doubt, Gap, GapReason};

/// With more changes than this in an ignored folder, the folder is named in their place.
const NAMED_PER_IGNORED_FOLDER: usize = 5;

/// What one snapshot knows of a path.
struct Side<'a> {
    state: State,
    stamp: Stamp,
    listing: Option<&'a Arc<Listing>>,
}

struct Difference<'a> {
    path: PathBuf,
    old: Side<'a>,
    new: Side<'a>,
    /// The outermost ignored folder above the path.
    inside: Option<PathBuf>,
}

/// The changes, sorted by path and each with at least `doubt`, and the gaps that are not changes.
///
/// `began` is when the older snapshot was taken, if files may have come in from unseen places.
pub fn compare(
    before: &Snapshot,
    after: &Snapshot,
    doubt: Doubt,
    began: Option<&Clock>,
) -> (Vec<Change>, Vec<Gap>) {
    let differences = differences(before, after);
    let moves = Moves::among(&differences, began);
    let (mut changes, mut gaps) = (Vec::new(), Vec::new());
    let mut in_ignored = BTreeMap::<_, Vec<_>>::new();
    for difference in &differences {
        let Difference { path, old, new, inside } = difference;
        let transition = Transition { from: old.state.clone(), to: new.state.clone() };
        match (transition.gap(), inside) {
            (Some(reason), Some(folder)) => {
                in_ignored.entry(folder).or_default().push(Gap::at(path, reason));
            }
            (Some(reason), None) if old.has_nothing_to_show() && new.has_nothing_to_show() => {
                gaps.push(Gap::at(path, reason));
            }
            _ => {
                let moved = if moves.suspect(difference) { Doubt::MaybeMoved } else { Doubt::None };
                changes.push(Change { path: path.clone(), transition, doubt: doubt.max(moved) });
            }
        }
    }
    for (folder, within) in in_ignored {
        if within.len() > NAMED_PER_IGNORED_FOLDER {
            gaps.push(Gap::at(folder, GapReason::Ignored));
        } else {
            gaps.extend(within);
        }
    }
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    (changes, gaps)
}

fn differences<'a>(before: &'a Snapshot, after: &'a Snapshot) -> Vec<Difference<'a>> {
    let top = Path::new("");
    let mut folders = vec![(top.to_owned(), before.listing(top), after.listing(top), None)];
    let mut differences = Vec::new();
    while let Some((folder, olds, news, inside)) = folders.pop() {
        for (name, old, new) in pairs(olds, news) {
            let path = folder.join(name);
            let (old, new) = (Side::of(before, &path, old), Side::of(after, &path, new));
            let glimpsed =
                old.state.gap().is_some() && old.listing.is_some() && new.listing.is_some();
            if glimpsed {
                let inside = inside.clone().or_else(|| Some(path.clone()));
                folders.push((path.clone(), old.listing, new.listing, inside));
            } else if old.listing.or(new.listing).is_some() && !old.hides() && !new.hides() {
                folders.push((path.clone(), old.listing, new.listing, None));
            }
            // The entries of a glimpsed folder tell all else that its stamp could.
            let differs =
                if glimpsed { old.stamp.mode != new.stamp.mode } else { differ(&old, &new, name) };
            if differs {
                differences.push(Difference { path, old, new, inside: inside.clone() });
            }
        }
    }
    differences
}

/// The entries of two listings by name. Of a listing that both share, only the folders.
fn pairs<'a>(
    olds: Option<&'a Arc<Listing>>,
    news: Option<&'a Arc<Listing>>,
) -> Vec<(&'a OsStr, Option<&'a Entry>, Option<&'a Entry>)> {
    let is_shared = olds.map(Arc::as_ptr) == news.map(Arc::as_ptr);
    let entries = |listing: Option<&'a Arc<Listing>>| {
        let entries = listing.into_iter().flat_map(|listing| &listing.entries);
        entries.filter(move |entry| !is_shared || entry.stamp.is_folder())
    };
    let kept_or_gone =
        entries(olds).map(|old| (&*old.name, Some(old), news.and_then(|it| it.get(&old.name))));
    let added = entries(news).filter(|new| olds.and_then(|it| it.get(&new.name)).is_none());
    kept_or_gone.chain(added.map(|new| (&*new.name, None, Some(new)))).collect()
}

impl<'a> Side<'a> {
    fn of(snapshot: &'a Snapshot, path: &Path, entry: Option<&Entry>) -> Self {
        let listing = entry.and_then(|_| snapshot.listing(path));
        let state = match entry.map(|entry| &entry.state) {
            Some(State::Folder { .. }) if listing.is_none() => {
                State::Uncaptured(GapReason::Unreadable)
            }
            Some(state) => state.clone(),
            None => State::Absent,
        };
        Self { state, stamp: entry.map(|entry| entry.stamp).unwrap_or_default(), listing }
    }

    /// Whether there may be paths below it that were not captured, and so not known to be absent.
    fn hides(&self) -> bool {
        self.state.gap().is_some() && (self.stamp.is_folder() || self.stamp == Stamp::default())
    }

    fn has_nothing_to_show(&self) -> bool {
        self.state.is_absent() || self.state.gap() == Some(GapReason::Ignored) || self.hides()
    }
}

fn differ(old: &Side<'_>, new: &Side<'_>, name: &OsStr) -> bool {
    match (old.state.gap(), new.state.gap()) {
        // Nearly every git command touches it. That HEAD moved is told apart.
        (Some(_), Some(_)) if name == ".git" => old.stamp.inode != new.stamp.inode,
        // Writing to a FIFO or a device changes nothing that lasts.
        (Some(GapReason::Special), Some(GapReason::Special)) => old.stamp.inode != new.stamp.inode,
        (Some(_), Some(_)) => old.stamp != new.stamp,
        _ => old.state != new.state,
    }
}

/// Tells which new files may be old ones of which there is no other copy.
struct Moves<'a> {
    /// The identities and hashes of captured files that a rewind would put back.
    restorable: HashSet<(u64, i64, u64)>,
    restorable_content: HashSet<Hash>,
    /// The identities of what was not captured and is no longer as it was.
    uncaptured: HashSet<(u64, i64, u64)>,
    /// Whether one of those is gone from its path and turns up nowhere else.
    vanished: bool,
    began: Option<&'a Clock>,
}

impl<'a> Moves<'a> {
    fn among(differences: &[Difference<'_>], began: Option<&'a Clock>) -> Self {
        let olds = || differences.iter().map(|difference| &difference.old);
        let identities = |keep: fn(&State) -> bool| {
            olds().filter(|old| keep(&old.state)).map(|old| old.stamp.identity()).collect()
        };
        let arrived: HashSet<_> = differences.iter().map(|it| it.new.stamp.identity()).collect();
        let has_vanished = |Difference { old, new, .. }: &Difference<'_>| {
            old.state.gap().is_some_and(|reason| reason != GapReason::Special)
                && new.state.is_absent()
                && !arrived.contains(&old.stamp.identity())
        };
        Self {
            restorable: identities(|state| state.hash().is_some()),
            restorable_content: olds().filter_map(|old| old.state.hash()).collect(),
            uncaptured: identities(|state| state.gap().is_some()),
            vanished: differences.iter().any(has_vanished),
            began,
        }
    }

    fn suspect(&self, Difference { path, old, new, .. }: &Difference<'_>) -> bool {
        let Some(hash) = new.state.hash() else { return false };
        let identity = new.stamp.identity();
        if self.restorable.contains(&identity) || self.restorable_content.contains(&hash) {
            return false;
        }
        self.uncaptured.contains(&identity)
            || (self.vanished && !old.state.is_leaf())
            || (old.stamp.inode != new.stamp.inode && self.came_from_elsewhere(path))
    }

    /// Whether the file is older than the step, and was no captured file when that began: it was
    /// moved here from outside the project, or from deep in an ignored folder.
    fn came_from_elsewhere(&self, path: &Path) -> bool {
        let older = || {
            let metadata = fs::symlink_metadata(path).ok()?;
            let born = metadata.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
            let is_captured = || self.restorable.iter().any(|&(inode, ..)| inode == metadata.ino());
            let is_old = (1..self.began?.on(metadata.dev())).contains(&(born.as_nanos() as i64));
            Some(is_old && metadata.nlink() == 1 && !is_captured())
        };
        older().unwrap_or(false)
    }
}
