//! The first half of a scan: listing folders with `stat`, and finding which files must be read.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FileType, Timespec, Timestamps, UTIME_NOW};

use super::disk::{irregular_state, is_absence};
use super::rules::{Rules, Sources};
use super::snapshot::{Entry, Listing, Snapshot, Stamp};
use super::state::State;
use super::{Error, GapReason, Journal, parallel};

/// What a scan holds in memory is bounded by this many paths.
pub const MAX_ENTRIES: usize = 2_000_000;

/// How many entries of an ignored folder are watched, to name what a command changed there.
const GLIMPSE: usize = 500;

/// The state of a file until it has been read, and for good if there is no room for it.
pub const UNREAD: State = State::Uncaptured(GapReason::StoreFull);

const IGNORED: State = State::Uncaptured(GapReason::Ignored);
const SENSITIVE: State = State::Uncaptured(GapReason::Sensitive);

/// Which ignore rules a walk follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ignoring {
    Nothing,
    /// Those on the disk now.
    Afresh,
    /// Those of the previous snapshot, so that a change of rules never looks like a change of files.
    AsBefore,
}

/// The time at the start of a scan, by the clocks of the file systems that it covers.
#[derive(Debug, Clone)]
pub struct Clock(Vec<(u64, i64)>);

impl Clock {
    /// The coarsest timestamps in use, FAT's, are two seconds apart.
    const MARGIN: i64 = 3_000_000_000;

    /// Touches a file of the store, and makes a nameless one in any of `roots` that is elsewhere.
    pub fn read(journal: &Journal, roots: &[PathBuf]) -> Result<Self, Error> {
        let reading = |file: fs::File| {
            let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
            rustix::fs::futimens(&file, &Timestamps { last_access: now, last_modification: now })?;
            file.metadata().map(|metadata| (metadata.dev(), Stamp::of(&metadata).modified))
        };
        let store = &journal.store;
        let mut clock = Self(vec![reading(store.file("clock")?).map_err(|e| store.io_error(e))?]);
        for root in roots {
            if fs::metadata(root).is_ok_and(|root| clock.0.iter().all(|it| it.0 != root.dev())) {
                clock.0.extend(tempfile::tempfile_in(root).and_then(reading));
            }
        }
        Ok(clock)
    }

    /// A file on `device` with an earlier time than this was not touched since the scan began.
    pub fn on(&self, device: u64) -> i64 {
        let own = self.0.iter().find(|reading| reading.0 == device);
        own.map_or(self.0[0].1 - Self::MARGIN, |reading| reading.1)
    }
}

pub struct Walk<'a> {
    pub journal: &'a Journal,
    pub starts: &'a [PathBuf],
    pub previous: &'a Snapshot,
    pub ignoring: Ignoring,
    pub clock: &'a Clock,
}

/// A folder that is yet to be listed.
struct Visit {
    folder: PathBuf,
    parent_rules: Option<Arc<Rules>>,
    /// For an ignored folder: how many entries it and those below it may have and still be listed.
    glimpse: Option<usize>,
}

impl Walk<'_> {
    /// A snapshot in which new and changed files are [`UNREAD`]. Past [`MAX_ENTRIES`], the rest of
    /// the folders stay unlisted, and the flag is `false`.
    pub fn run(&self) -> Result<(Snapshot, bool), Error> {
        let mut snapshot = Snapshot::default();
        let (top, mut waiting) = self.top();
        snapshot.listings.insert(PathBuf::new(), top);
        let mut entries = 0;
        while !waiting.is_empty() && entries <= MAX_ENTRIES {
            if self.ignoring == Ignoring::Afresh {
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
            let name = OsString::from(path);
            let unseen = |name, state| Entry { name, state, stamp: Stamp::default(), racy: false };
            match fs::symlink_metadata(path) {
                Ok(metadata) => {
                    let old = previous.and_then(|listing| listing.get(&name));
                    let skip = self.journal.project.is_sensitive(path).then_some(SENSITIVE);
                    self.entry(Path::new(""), name, &metadata, old, skip)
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

    /// `None` if the folder cannot be read, or is ignored and too big to watch.
    fn list(&self, visit: &Visit) -> Option<(Arc<Listing>, Vec<Visit>)> {
        let folder = visit.folder.as_path();
        let previous = self.previous.listing(folder);
        if visit.glimpse.is_some() && self.ignoring == Ignoring::AsBefore && previous.is_none() {
            return None;
        }
        let found = read_folder(folder, visit.glimpse.unwrap_or(MAX_ENTRIES)).ok()?;
        let old_rules = previous.and_then(|listing| listing.rules.as_ref());
        let rules = self.rules(visit, &found, previous);
        let same_rules = old_rules.map(Arc::as_ptr) == rules.as_ref().map(Arc::as_ptr);

        let mut olds = previous.map_or(&[][..], |listing| &listing.entries).iter().peekable();
        let mut entries = Vec::with_capacity(found.len());
        for (name, metadata) in found {
            while olds.next_if(|old| old.name < name).is_some() {}
            let old = olds.next_if(|old| old.name == name);
            // Whether a path is ignored can hang on its being a folder, so that is asked anew.
            let verdict_stands = |old: &&Entry| {
                self.ignoring == Ignoring::AsBefore
                    || (same_rules && rules.is_some() && old.state != IGNORED)
            };
            let skip = if let Some(old) = old.filter(verdict_stands) {
                [IGNORED, SENSITIVE].into_iter().find(|skip| *skip == old.state)
            } else {
                let path = folder.join(&name);
                if self.is_foreign(&path) {
                    continue;
                }
                let ignores = |rules: &Arc<Rules>| rules.ignores(&path, metadata.is_dir());
                let ignored = || visit.glimpse.is_some() || rules.as_ref().is_some_and(ignores);
                self.journal
                    .project
                    .closes(&path)
                    .then_some(SENSITIVE)
                    .or_else(|| ignored().then_some(IGNORED))
            };
            entries.push(self.entry(folder, name, &metadata, old, skip));
        }

        let listing = match previous {
            Some(previous) if same_rules && previous.entries == entries => previous.clone(),
            _ => Arc::new(Listing { entries, rules }),
        };
        let below = subfolders(folder, &listing, visit.glimpse);
        Some((listing, below))
    }

    fn rules(
        &self,
        visit: &Visit,
        found: &[(OsString, Metadata)],
        previous: Option<&Arc<Listing>>,
    ) -> Option<Arc<Rules>> {
        if self.ignoring == Ignoring::Nothing || visit.glimpse.is_some() {
            return None;
        }
        let old = previous.and_then(|listing| listing.rules.as_ref());
        let sources = match (self.ignoring, previous, old) {
            (Ignoring::AsBefore, _, Some(old)) => return Some(old.clone()),
            (Ignoring::AsBefore, None, _) => Sources::default(),
            // After a crash the old rules are gone. The present ones then judge new names only.
            _ => Sources::read(&visit.folder, |name| {
                found.binary_search_by(|(found, _)| found.as_os_str().cmp(name)).is_ok()
            }),
        };
        Some(Rules::new(&visit.folder, visit.parent_rules.as_ref(), sources, old))
    }

    /// Belay's own data, or a start of the walk, which has its own entry.
    fn is_foreign(&self, path: &Path) -> bool {
        let is = |other: &Path| other.as_os_str() == path.as_os_str();
        self.journal.project.is_private(path)
            || is(self.journal.folder())
            || self.starts.iter().any(|start| is(start))
    }

    fn entry(
        &self,
        folder: &Path,
        name: OsString,
        metadata: &Metadata,
        old: Option<&Entry>,
        skip: Option<State>,
    ) -> Entry {
        let stamp = Stamp::of(metadata);
        let unchanged = old.filter(|old| old.stamp == stamp && !old.racy);
        let state = match (skip, unchanged.map(|old| &old.state)) {
            (Some(skip), _) => skip,
            (_, Some(known @ (State::File { .. } | State::Link(_)))) => known.clone(),
            _ if stamp.file_type() != FileType::RegularFile => {
                irregular_state(|| folder.join(&name), stamp)
            }
            _ if stamp.size > self.journal.limits.max_file => {
                State::Uncaptured(GapReason::TooLarge)
            }
            _ => UNREAD,
        };
        let racy = stamp.changed.max(stamp.modified) >= self.clock.on(metadata.dev());
        Entry { name, state, stamp, racy }
    }
}

/// The entries of a folder, sorted by name. More than `limit` is an error.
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
            Ok(metadata) => found.push((name, metadata)),
            Err(error) if is_absence(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

/// The folders to visit below one that is listed. Ignored ones share what is left of `glimpse`.
fn subfolders(folder: &Path, listing: &Listing, glimpse: Option<usize>) -> Vec<Visit> {
    let folders = listing.entries.iter().filter(|entry| entry.stamp.is_folder());
    let share = glimpse.map_or(GLIMPSE, |glimpse| {
        (glimpse - listing.entries.len()) / folders.clone().count().max(1)
    });
    let visit = |entry: &Entry| {
        let glimpse = (entry.state == IGNORED && share > 0).then_some(share);
        (entry.state.is_folder() || glimpse.is_some()).then(|| Visit {
            folder: folder.join(&entry.name),
            parent_rules: listing.rules.clone(),
            glimpse,
        })
    };
    folders.filter_map(visit).collect()
}
