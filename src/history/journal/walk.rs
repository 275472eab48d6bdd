//! The first half of a scan: listing folders with `stat`, and finding which files must be read.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::fs::FileType;

use super::access::{Access, denies_owner};
use super::clock::Clock;
use super::disk::{irregular_state, is_absence};
use super::rebuilt::is_rebuilt;
use super::rules::{Rules, Sources, Tracking};
use super::snapshot::{Entry, Listing, Rare, Snapshot, UNREAD};
use super::stamp::Stamp;
use super::state::State;
use super::watch::{Suspects, Watcher};
use super::{Error, GapReason, Journal};
use crate::util::parallel;

/// A scan stops after this many paths, which bounds its memory.
pub const MAX_ENTRIES: usize = 2_000_000;

/// An ignored folder with more entries than this would slow every step, and is left out.
const MAX_IGNORED_ENTRIES: usize = 100_000;

/// In a folder that is left out, the stamps of up to this many entries are taken as a sample, to notice
/// that a command changed the folder.
const MAX_SAMPLED: usize = 100;

/// Whether a scan runs before or after an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Before an action, or without one. This pass decides afresh which folders to leave out, and
    /// [`Journal::stop`] can end it.
    Before,
    /// After an action. What the earlier pass left out stays left out, or it would look as if the
    /// action had created it.
    After,
}

/// One listing of everything below `starts`. Unchanged entries are taken from the `previous`
/// snapshot.
pub struct Walk<'a> {
    pub journal: &'a Journal,
    pub starts: &'a [PathBuf],
    pub previous: &'a Snapshot,
    pub pass: Pass,
    pub clock: &'a Clock,
    pub access: &'a Access,
    /// Is told of all that the walk comes across.
    pub watcher: Option<&'a Watcher>,
    /// The folders that `previous` left out, by [`Stamp::identity`]. It starts empty.
    pub left_out: OnceLock<HashMap<(u64, i64, u64), GapReason>>,
}

/// A folder that is yet to be listed.
struct Visit<'a> {
    folder: PathBuf,
    parent_rules: Option<Arc<Rules>>,
    sample: Option<Sample>,
    suspects: &'a Suspects,
}

/// What was read of a folder.
struct Reading<'a> {
    /// Those of the `suspects` that exist, sorted by name.
    found: Vec<(OsString, Metadata)>,
    /// `None` for a folder that is left out.
    rules: Option<Arc<Rules>>,
    suspects: &'a Suspects,
}

/// How to list a folder that is left out. Only the stamps of its entries are taken.
#[derive(Clone, Copy)]
struct Sample {
    reason: GapReason,
    /// How many entries the folder and those below it may have and still be listed.
    room: usize,
}

impl Walk<'_> {
    /// Looks at the `suspects`, and returns a snapshot in which new and changed files are [`UNREAD`],
    /// and whether that snapshot is complete. Past [`MAX_ENTRIES`], the remaining folders are not listed.
    pub fn run(&self, suspects: &Suspects) -> Result<(Snapshot, bool), Error> {
        let (top, mut waiting) = self.top(suspects);
        let (mut snapshot, mut entries) = (Snapshot::new(top), 0);
        while !waiting.is_empty() && entries <= MAX_ENTRIES {
            if self.pass == Pass::Before {
                self.journal.check_stopped()?;
            }
            let round = waiting.split_off(waiting.len().saturating_sub(2048));
            let listed = parallel::map(&round, |visit| self.list(visit));
            for (visit, listed) in round.into_iter().zip(listed) {
                let (listing, below) = listed.unzip();
                entries += listing.as_ref().map_or(0, |listing| listing.entries().len());
                snapshot.set_listing(&visit.folder, listing);
                waiting.extend(below.into_iter().flatten());
            }
        }
        waiting.iter().for_each(|visit| snapshot.set_listing(&visit.folder, None));
        Ok((snapshot, waiting.is_empty()))
    }

    fn top<'s>(&self, suspects: &'s Suspects) -> (Arc<Listing>, Vec<Visit<'s>>) {
        let previous = self.previous.top();
        let entry = |path: &PathBuf| {
            let (name, stamp) = (OsString::from(path), Stamp::default());
            let unseen = |name, state| Entry {
                name,
                state,
                stamp,
                racy: false,
                secret: None,
                listing: None,
            };
            match fs::symlink_metadata(path) {
                Ok(metadata) => {
                    let old = previous.get(&name);
                    self.entry(Path::new(""), name, &metadata, old, None)
                }
                Err(error) if is_absence(&error) => unseen(name, State::Absent),
                Err(_) => unseen(name, State::Uncaptured(GapReason::Unreadable)),
            }
        };
        let mut entries: Vec<_> = self.starts.iter().map(entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let visit = |entry: &Entry| {
            // No event tells that a folder above the start was replaced.
            let is_same =
                previous.get(&entry.name).is_some_and(|it| it.stamp.inode == entry.stamp.inode);
            let suspects = if is_same { suspects.below(&entry.name) } else { &Suspects::Anything };
            Visit { folder: (&entry.name).into(), parent_rules: None, sample: None, suspects }
        };
        let below = entries.iter().filter(|entry| entry.state.is_folder()).map(visit).collect();
        (Arc::new(Listing::new(entries, None)), below)
    }

    /// Lists one folder, and returns its listing and the subfolders to visit. `None` if the folder
    /// cannot be read, or is left out and too big for a sample.
    fn list<'s>(&self, visit: &Visit<'s>) -> Option<(Arc<Listing>, Vec<Visit<'s>>)> {
        let previous = self.previous.listing(&visit.folder);
        self.watcher.inspect(|watcher| watcher.watch(&visit.folder));
        let is_new = self.pass == Pass::After && previous.is_none();
        if visit.sample.is_some_and(|sample| sample.room == 0 || is_new) {
            return None;
        }
        let old_rules = previous.and_then(|listing| listing.rules.as_ref());
        let Reading { found, rules, suspects } = visit.read(old_rules).ok()?;

        let mut olds = previous.into_iter().flat_map(|listing| listing.entries()).peekable();
        let mut entries = Vec::with_capacity(found.len());
        let is_unchanged = |old: &&Entry| !suspects.has(&old.name);
        for (name, metadata) in found {
            let passed = std::iter::from_fn(|| olds.next_if(|old| old.name < name));
            entries.extend(passed.filter(is_unchanged).cloned());
            let old = olds.next_if(|old| old.name == name);
            entries.extend(self.entry_in(visit, name, &metadata, old, rules.as_deref()));
        }
        entries.extend(olds.filter(is_unchanged).cloned());

        let same_rules = old_rules.map(Arc::as_ptr) == rules.as_ref().map(Arc::as_ptr);
        let listing = match previous {
            Some(previous) if same_rules && previous.entries() == entries => previous.clone(),
            _ => Arc::new(Listing::new(entries, rules)),
        };
        let below = subfolders(visit, &listing, suspects);
        Some((listing, below))
    }

    /// The entry for `name` in a visited folder, unless it [is omitted](Self::is_omitted).
    fn entry_in(
        &self,
        Visit { folder, sample, .. }: &Visit,
        name: OsString,
        metadata: &Metadata,
        old: Option<&Entry>,
        rules: Option<&Rules>,
    ) -> Option<Entry> {
        if old.is_none() && self.is_omitted(&folder.join(&name)) {
            return None;
        }
        let left_out = match rules {
            Some(rules) if metadata.is_dir() => {
                self.reason_to_leave_out(&folder.join(&name), Stamp::of(metadata), old, rules)
            }
            _ => sample.map(|sample| sample.reason),
        };
        let entry = self.entry(folder, name, metadata, old, left_out);
        if let Some(watcher) = self.watcher.filter(|_| rules.is_some()) {
            self.recheck_if_needed(watcher, folder, &entry);
        }
        Some(entry)
    }

    /// Has the next scan look at `entry` again, if that may find something else without any event.
    fn recheck_if_needed(&self, watcher: &Watcher, folder: &Path, entry: &Entry) {
        let is_needed = match &entry.state {
            // The rules and the index come from files that are not watched.
            _ if entry.name == ".git" => true,
            State::Link(_) if entry.name == ".gitignore" => true,
            // Only a pass before an action decides afresh what to leave out.
            state if entry.stamp.is_folder() => state.gap().is_some() && self.pass == Pass::After,
            _ => entry.racy,
        };
        if is_needed {
            watcher.recheck(&folder.join(&entry.name));
        }
    }

    /// Why `folder` is left out of the snapshot, or `None` if it is covered. A folder that the
    /// previous snapshot covered stays covered, whatever the ignore rules say now.
    fn reason_to_leave_out(
        &self,
        folder: &Path,
        stamp: Stamp,
        old: Option<&Entry>,
        rules: &Rules,
    ) -> Option<GapReason> {
        match old.filter(|old| old.stamp.is_folder()).map(|old| (old.state.gap(), old.stamp)) {
            _ if folder.ends_with(".git") => return Some(GapReason::Repository),
            Some((None, _)) => return None,
            Some((reason, _)) if self.pass == Pass::After => return reason,
            Some((reason @ Some(GapReason::TooMany), old)) if old == stamp => return reason,
            _ => {}
        }
        let tracking = rules.tracking(folder, true);
        if is_rebuilt(folder, tracking) {
            Some(GapReason::Rebuilt)
        } else if let Some(reason) = self.was_left_out_elsewhere(stamp) {
            Some(reason)
        } else {
            let is_outermost_ignored = tracking == Tracking::Ignored && !rules.is_ignored();
            (is_outermost_ignored && has_too_many_entries(folder)).then_some(GapReason::TooMany)
        }
    }

    /// If the action moved a folder that was left out, the reason why it was left out at its old
    /// path.
    fn was_left_out_elsewhere(&self, stamp: Stamp) -> Option<GapReason> {
        let collect = || {
            let folders = self.previous.find_rare(Rare::LeftOut).map(|(.., entry)| entry);
            folders.filter_map(|it| Some((it.stamp.identity(), it.state.gap()?))).collect()
        };
        let left_out = (self.pass == Pass::After).then(|| self.left_out.get_or_init(collect))?;
        left_out.get(&stamp.identity()).copied()
    }

    /// Whether `path` is omitted from its folder's listing: it is Belay's own data, or it is a
    /// start of the walk, which has an entry of its own.
    fn is_omitted(&self, path: &Path) -> bool {
        let is = |other: &Path| other.as_os_str() == path.as_os_str();
        self.journal.project.is_private(path)
            || is(self.journal.store.stores())
            || self.starts.iter().any(|start| is(start))
    }

    fn entry(
        &self,
        folder: &Path,
        name: OsString,
        metadata: &Metadata,
        old: Option<&Entry>,
        left_out: Option<GapReason>,
    ) -> Entry {
        let stamp = Stamp::of(metadata);
        if left_out.is_none() && denies_owner(stamp) {
            self.make_readable_if_covered(&folder.join(&name), stamp, old);
        }
        let is_known = |old: &&Entry| match old.state {
            State::File { .. } => !old.racy && old.secret.as_ref().is_none_or(|it| it.0.is_some()),
            State::Link(_) => !old.racy,
            _ => old.state.gap().is_some() && self.pass == Pass::After && !stamp.is_folder(),
        };
        let known = old.filter(|old| old.stamp == stamp).filter(is_known);
        let state = match (left_out, known) {
            (Some(reason), _) => State::Uncaptured(reason),
            (_, Some(known)) => known.state.clone(),
            _ if stamp.file_type() != FileType::RegularFile => {
                irregular_state(|| folder.join(&name), stamp)
            }
            _ if stamp.size > self.journal.limits.max_file => {
                State::Uncaptured(GapReason::TooLarge)
            }
            _ => UNREAD,
        };
        let racy = stamp.changed.max(stamp.modified) >= self.clock.start_on(metadata.dev());
        match self.watcher {
            Some(watcher) if metadata.is_dir() => {
                watcher.inspect_folder(&folder.join(&name), metadata)
            }
            Some(watcher) if left_out.is_none() => watcher.inspect_file(folder, &name, metadata),
            _ => {}
        }
        let secret = known.and_then(|known| known.secret.clone());
        // The visit to a folder replaces its old listing, unless nothing in it has changed.
        let listing = old.filter(|_| is_visited(stamp, &state)).and_then(|old| old.listing.clone());
        Entry { name, state, stamp, racy, secret, listing }
    }

    /// Makes `path` readable for the scan if the journal could read it before, or if the action
    /// created it. A path that was unreadable from the start is left alone, and so is not covered.
    fn make_readable_if_covered(&self, path: &Path, stamp: Stamp, old: Option<&Entry>) {
        let was_read = |old: &Entry| {
            old.state.hash().is_some() || (old.state.is_folder() && old.listing.is_some())
        };
        let is_actions = match self.pass {
            Pass::Before => old.is_some_and(|old| was_read(old) && old.stamp.mode == stamp.mode),
            Pass::After => old.is_none_or(was_read),
        };
        if is_actions {
            self.access.make_readable(path, stamp);
        }
    }
}

impl<'a> Visit<'a> {
    /// Reads the folder's ignore rules, and the entries that may have changed.
    fn read(&self, old_rules: Option<&Arc<Rules>>) -> io::Result<Reading<'a>> {
        let folder = self.folder.as_path();
        let whole = |found, rules| Reading { found, rules, suspects: &Suspects::Anything };
        if let Some(sample) = self.sample {
            return Ok(whole(read_folder(folder, sample.room)?, None));
        }
        let read_rules = |has: &dyn Fn(&OsStr) -> bool| {
            Rules::new(folder, self.parent_rules.as_ref(), Sources::read(folder, has), old_rules)
        };
        let (Suspects::Among(names), Some(old_rules)) = (self.suspects, old_rules) else {
            let found = read_folder(folder, MAX_ENTRIES)?;
            let has = |name: &_| found.binary_search_by(|it| it.0.as_os_str().cmp(name)).is_ok();
            let rules = read_rules(&has);
            return Ok(whole(found, Some(rules)));
        };
        let rules = read_rules(&|name| Stamp::at(&folder.join(name)).is_some());
        if !Arc::ptr_eq(&rules, old_rules) {
            // The ignore rules have changed, which can change the folders that are left out of the
            // snapshot anywhere below this one.
            return Ok(whole(read_folder(folder, MAX_ENTRIES)?, Some(rules)));
        }
        let found = read_entries(folder, names.keys())?;
        Ok(Reading { found, rules: Some(rules), suspects: self.suspects })
    }
}

/// The entries of a folder, sorted by name. Fails if there are more than `limit`.
fn read_folder(folder: &Path, limit: usize) -> io::Result<Vec<(OsString, Metadata)>> {
    let entries = fs::read_dir(folder)?.take(limit + 1);
    let mut entries: Vec<_> =
        entries.map(|entry| entry.map(|it| (it.file_name(), it))).collect::<io::Result<_>>()?;
    if entries.len() > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    existing(entries.into_iter().map(|(name, entry)| (name, entry.metadata())))
}

/// Those of `names` that are in `folder`.
fn read_entries<'a>(
    folder: &Path,
    names: impl ExactSizeIterator<Item = &'a OsString>,
) -> io::Result<Vec<(OsString, Metadata)>> {
    existing(names.map(|name| (name.clone(), folder.join(name).symlink_metadata())))
}

/// Skips the entries that are gone. Sockets are skipped too, since a socket has no content and is
/// useless once its server ends.
fn existing(
    entries: impl ExactSizeIterator<Item = (OsString, io::Result<Metadata>)>,
) -> io::Result<Vec<(OsString, Metadata)>> {
    let mut found = Vec::with_capacity(entries.len());
    for (name, metadata) in entries {
        match metadata {
            Ok(metadata) if Stamp::of(&metadata).file_type() == FileType::Socket => {}
            Ok(metadata) => found.push((name, metadata)),
            Err(error) if is_absence(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

fn has_too_many_entries(ignored: &Path) -> bool {
    let (mut folders, mut count) = (vec![ignored.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            count += 1;
            if count > MAX_IGNORED_ENTRIES {
                return true;
            }
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let below = is_folder.then(|| entry.path());
            folders.extend(below.filter(|folder| !is_rebuilt(folder, Tracking::Ignored)));
        }
    }
    false
}

/// Whether an entry is a folder that is listed, in full or as a sample.
fn is_visited(stamp: Stamp, state: &State) -> bool {
    stamp.is_folder() && state.gap() != Some(GapReason::Repository)
}

/// The visits that follow `visit`, which has found `listing`. Inside a sample, the subfolders share
/// the remaining [`Sample::room`] equally.
fn subfolders<'s>(visit: &Visit<'_>, listing: &Listing, suspects: &'s Suspects) -> Vec<Visit<'s>> {
    let folders = listing.entries().iter().filter(|entry| entry.stamp.is_folder());
    let room = visit.sample.map_or(MAX_SAMPLED, |sample| {
        (sample.room - listing.entries().len()) / folders.clone().count().max(1)
    });
    let is_due =
        |entry: &&Entry| suspects.has(&entry.name) && is_visited(entry.stamp, &entry.state);
    let visit = |entry: &Entry| Visit {
        folder: visit.folder.join(&entry.name),
        parent_rules: listing.rules.clone(),
        sample: entry.state.gap().map(|reason| Sample { reason, room }),
        suspects: suspects.below(&entry.name),
    };
    folders.filter(is_due).map(visit).collect()
}
