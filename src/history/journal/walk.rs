//! The first half of a scan: listing folders with `stat`, and finding which files must be read.

use std::collections::HashMap;
use std::ffi::OsString;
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
use super::snapshot::{Entry, Listing, Snapshot, Stamp};
use super::state::State;
use super::{Error, GapReason, Journal};
use crate::util::parallel;

/// A scan stops after this many paths, which bounds its memory.
pub const MAX_ENTRIES: usize = 2_000_000;

/// An ignored folder with more entries than this would slow every step, and is left out.
const MAX_IGNORED_ENTRIES: usize = 100_000;

/// In a folder that is left out, the stamps of up to this many entries are watched, to notice that
/// a command changed the folder.
const MAX_WATCHED: usize = 100;

/// The state of a file that has not been read yet. The file keeps this state if the store has no
/// room for it.
pub const UNREAD: State = State::Uncaptured(GapReason::StoreFull);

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
    journal: &'a Journal,
    starts: &'a [PathBuf],
    previous: &'a Snapshot,
    pass: Pass,
    clock: &'a Clock,
    access: &'a Access,
    /// The folders that `previous` left out, by [`Stamp::identity`].
    left_out: OnceLock<HashMap<(u64, i64, u64), GapReason>>,
}

/// A folder that is yet to be listed.
struct Visit {
    folder: PathBuf,
    parent_rules: Option<Arc<Rules>>,
    watch: Option<Watch>,
}

/// How to list a folder that is left out. Its entries are watched by their stamps, and never read.
#[derive(Clone, Copy)]
struct Watch {
    reason: GapReason,
    /// How many entries the folder and those below it may have and still be listed.
    room: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        journal: &'a Journal,
        starts: &'a [PathBuf],
        previous: &'a Snapshot,
        pass: Pass,
        clock: &'a Clock,
        access: &'a Access,
    ) -> Self {
        Self { journal, starts, previous, pass, clock, access, left_out: OnceLock::new() }
    }

    /// Returns a snapshot in which new and changed files are [`UNREAD`], and whether that snapshot
    /// is complete. Past [`MAX_ENTRIES`], the remaining folders are not listed.
    pub fn run(&self) -> Result<(Snapshot, bool), Error> {
        let mut snapshot = Snapshot::default();
        let (top, mut waiting) = self.top();
        snapshot.listings.insert(PathBuf::new(), top);
        let mut entries = 0;
        while !waiting.is_empty() && entries <= MAX_ENTRIES {
            if self.pass == Pass::Before {
                self.journal.check_stopped()?;
            }
            let round = waiting.split_off(waiting.len().saturating_sub(2048));
            let listed = parallel::map(&round, |visit| self.list(visit));
            for (visit, listed) in round.into_iter().zip(listed) {
                if let Some((listing, below)) = listed {
                    entries += listing.entries.len();
                    snapshot.listings.insert(visit.folder, listing);
                    waiting.extend(below);
                }
            }
        }
        Ok((snapshot, waiting.is_empty()))
    }

    fn top(&self) -> (Arc<Listing>, Vec<Visit>) {
        let previous = self.previous.listing(Path::new(""));
        let entry = |path: &PathBuf| {
            let (name, stamp) = (OsString::from(path), Stamp::default());
            let unseen = |name, state| Entry { name, state, stamp, racy: false, secret: None };
            match fs::symlink_metadata(path) {
                Ok(metadata) => {
                    let old = previous.and_then(|listing| listing.get(&name));
                    self.entry(Path::new(""), name, &metadata, old, None)
                }
                Err(error) if is_absence(&error) => unseen(name, State::Absent),
                Err(_) => unseen(name, State::Uncaptured(GapReason::Unreadable)),
            }
        };
        let mut entries: Vec<_> = self.starts.iter().map(entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let listing = Listing { entries, rules: None };
        let below = subfolders(Path::new(""), &listing, None);
        (Arc::new(listing), below)
    }

    /// Lists one folder, and returns its listing and the subfolders to visit. `None` if the folder
    /// cannot be read, or is left out and too big to watch.
    fn list(&self, visit: &Visit) -> Option<(Arc<Listing>, Vec<Visit>)> {
        let folder = visit.folder.as_path();
        let previous = self.previous.listing(folder);
        if visit.watch.is_some() && self.pass == Pass::After && previous.is_none() {
            return None;
        }
        let found = read_folder(folder, visit.watch.map_or(MAX_ENTRIES, |it| it.room)).ok()?;
        let old_rules = previous.and_then(|listing| listing.rules.as_ref());
        let rules = visit.watch.is_none().then(|| {
            let has = |name: &_| found.binary_search_by(|it| it.0.as_os_str().cmp(name)).is_ok();
            Rules::new(folder, visit.parent_rules.as_ref(), Sources::read(folder, has), old_rules)
        });

        let mut olds = previous.map_or(&[][..], |listing| &listing.entries).iter().peekable();
        let mut entries = Vec::with_capacity(found.len());
        for (name, metadata) in found {
            while olds.next_if(|old| old.name < name).is_some() {}
            let old = olds.next_if(|old| old.name == name);
            if old.is_none() && self.is_omitted(&folder.join(&name)) {
                continue;
            }
            let left_out = match &rules {
                Some(rules) if metadata.is_dir() => {
                    self.reason_to_leave_out(&folder.join(&name), Stamp::of(&metadata), old, rules)
                }
                _ => visit.watch.map(|watch| watch.reason),
            };
            entries.push(self.entry(folder, name, &metadata, old, left_out));
        }

        let same_rules = old_rules.map(Arc::as_ptr) == rules.as_ref().map(Arc::as_ptr);
        let listing = match previous {
            Some(previous) if same_rules && previous.entries == entries => previous.clone(),
            _ => Arc::new(Listing { entries, rules }),
        };
        let below = subfolders(folder, &listing, visit.watch);
        Some((listing, below))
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
            let entries = self.previous.entries().map(|(.., entry)| entry);
            let folders = entries.filter(|entry| entry.stamp.is_folder());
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
        Entry { name, state, stamp, racy, secret: known.and_then(|known| known.secret.clone()) }
    }

    /// Makes `path` readable for the scan if the journal could read it before, or if the action
    /// created it. A path that was unreadable from the start is left alone, and so is not covered.
    fn make_readable_if_covered(&self, path: &Path, stamp: Stamp, old: Option<&Entry>) {
        let was_read = |old: &Entry| {
            old.state.hash().is_some()
                || (old.state.is_folder() && self.previous.listing(path).is_some())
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

/// The entries of a folder, sorted by name. Fails if there are more than `limit`. Sockets are
/// skipped, since a socket has no content and is useless once its server ends.
fn read_folder(folder: &Path, limit: usize) -> io::Result<Vec<(OsString, Metadata)>> {
    let entries = fs::read_dir(folder)?.take(limit + 1);
    let mut entries: Vec<_> =
        entries.map(|entry| entry.map(|it| (it.file_name(), it))).collect::<io::Result<_>>()?;
    if entries.len() > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut found = Vec::with_capacity(entries.len());
    for (name, entry) in entries {
        match entry.metadata() {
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

/// The subfolders of `listing` to visit. Inside a watched folder, the subfolders share the
/// remaining [`Watch::room`] equally.
fn subfolders(folder: &Path, listing: &Listing, watch: Option<Watch>) -> Vec<Visit> {
    let folders = listing.entries.iter().filter(|entry| entry.stamp.is_folder());
    let room = watch.map_or(MAX_WATCHED, |watch| {
        (watch.room - listing.entries.len()) / folders.clone().count().max(1)
    });
    let visit = |entry: &Entry| {
        let is_watched = |&reason: &_| reason != GapReason::Repository && room > 0;
        let watch = entry.state.gap().filter(is_watched).map(|reason| Watch { reason, room });
        (entry.state.is_folder() || watch.is_some()).then(|| Visit {
            folder: folder.join(&entry.name),
            parent_rules: listing.rules.clone(),
            watch,
        })
    };
    folders.filter_map(visit).collect()
}
