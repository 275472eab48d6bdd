//! The snapshot of the whole project, kept in memory and in the store between scans.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, thread};

use rusqlite::Connection;

use super::clock::Clock;
use super::git::{GitStates, RefCache};
use super::log::{Intent, Step};
use super::scan::Scan;
use super::snapshot::{Entry, Rare, Snapshot, SnapshotSlot};
use super::state::State;
use super::store::{Counter, Sql};
use super::walk::{MAX_ENTRIES, Pass};
use super::watch::{Extent, Unverified, Watcher};
use super::{Error, Gap, GapReason, Journal, Origin, Tracking};
use crate::secrets::ChangedFolders;
use crate::util::FileLock;

/// The lock that is held while the project is scanned, and while unused content is deleted. Without
/// it, eviction could delete content that a scan has copied for a snapshot that is not yet saved.
/// The lock is never held while waiting for a step.
pub const SCAN_LOCK: &str = "scan.lock";

/// What rewind can take back in this project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Coverage {
    /// Both commands and file tools are recorded.
    Whole,
    /// Commands are not observed, for the reason given.
    FileToolsOnly(String),
}

/// A file or folder that the user may need, and that rewind could not bring back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Uncovered {
    pub path: PathBuf,
    pub reason: GapReason,
    pub tracking: Tracking,
}

impl From<&Uncovered> for Gap {
    fn from(uncovered: &Uncovered) -> Self {
        Self::at(&uncovered.path, uncovered.reason)
    }
}

/// What one process caches between steps.
#[derive(Default)]
pub struct Cache {
    pub refs: RefCache,
    /// The repositories as the latest step left them.
    pub git: Option<GitStates>,
    /// The paths outside the project that the agent's commands wrote, such as temp files.
    pub made_outside: HashSet<PathBuf>,
    /// The snapshot that this process took last. Another process may have stored a newer one.
    pub latest: Option<SavedSnapshot>,
    /// The snapshot up to which [`Journal::take_changed_folders`] has reported.
    reported: Option<Snapshot>,
    /// Why the project is not scanned, if it took a whole scan to find that out. The reason stands
    /// until the process ends.
    reason_not_to_scan: Option<String>,
    watcher: Option<Watcher>,
    /// Whether the project has more folders than can be watched.
    lacks_watches: bool,
    pub unverified: Option<Unverified>,
}

/// A snapshot of the project that was saved. It equals the stored snapshot for as long as
/// [`Counter::Generation`] equals `generation`.
#[derive(Debug, Clone)]
pub struct SavedSnapshot {
    pub snapshot: Snapshot,
    generation: i64,
    /// The last step that had begun when the snapshot was taken.
    pub last_step: i64,
}

impl SavedSnapshot {
    pub fn load(db: &Connection) -> Sql<Self> {
        let snapshot = Snapshot::load(db, SnapshotSlot::Tree)?;
        Ok(Self {
            snapshot,
            generation: Counter::Generation.get(db)?,
            last_step: Counter::Scanned.get(db)?,
        })
    }

    /// Stores `snapshot` in place of this one. `None` if the store's generation has changed
    /// meanwhile, as when the store was deleted and so lacks the content that both snapshots refer
    /// to.
    pub fn replace(&self, db: &Connection, snapshot: Snapshot) -> Sql<Option<Self>> {
        let mut generation = Counter::Generation.get(db)?;
        if generation != self.generation {
            return Ok(None);
        }
        let last_step = Counter::LastId.get(db)?;
        if Counter::Scanned.get(db)? != last_step {
            Counter::Scanned.set(db, last_step)?;
        }
        if snapshot.save(db, SnapshotSlot::Tree, Some(&self.snapshot))? {
            generation = Counter::Generation.advance(db)?;
        }
        Ok(Some(Self { snapshot, generation, last_step }))
    }
}

/// A snapshot of the project that has just been taken and saved.
pub struct Rescanned {
    pub saved: SavedSnapshot,
    pub clock: Clock,
}

impl Journal {
    /// Takes the first snapshot ahead of time, so that the first command need not. A command's step
    /// waits for this call, but file tools' steps and calls that only read do not.
    pub fn warm(&self) -> Result<Coverage, Error> {
        self.remove_all_expired();
        self.refresh(Extent::Full)
    }

    /// Takes a snapshot outside any step.
    pub fn refresh(&self, extent: Extent) -> Result<Coverage, Error> {
        self.check_not_moved()?;
        self.recover_if_idle()?;
        if let Some(why) = self.reason_not_to_scan() {
            return Ok(Coverage::FileToolsOnly(why));
        }
        let scanning = self.wait_to_scan()?;
        // A running command's step has taken the snapshot, and needs it to stay as it is.
        if self.store.read(Step::unfinished)?.is_some_and(|step| step.intent == Intent::Tree) {
            return Ok(Coverage::Whole);
        }
        Ok(self
            .rescan(&scanning, extent)?
            .map_or_else(Coverage::FileToolsOnly, |_| Coverage::Whole))
    }

    /// Notes the user's edits since the last scan. Does nothing if there has been none, since a first
    /// scan is slow and has nothing to compare with.
    pub fn note_edits(&self) -> Result<(), Error> {
        let sql = "SELECT 1 FROM listings WHERE shelf = ?";
        if self.store.read(|db| db.prepare(sql)?.exists([SnapshotSlot::Tree as u8]))? {
            // The cached snapshot must stay as it is, for the changes of background processes.
            Self { tree: Default::default(), ..self.clone() }.warm()?;
        }
        Ok(())
    }

    /// Why the project must not be scanned as a whole. `None` if it may be.
    pub(super) fn reason_not_to_scan(&self) -> Option<String> {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let holds_home_or_root = |root: &&PathBuf| {
            *root == Path::new("/") || home.as_ref().is_some_and(|home| home.starts_with(root))
        };
        if !self.limits.observe {
            Some("observing is turned off".to_owned())
        } else if let Some(root) = self.project.roots().iter().find(holds_home_or_root) {
            Some(format!("{} is or holds a home or root folder", root.display()))
        } else {
            self.cache().reason_not_to_scan.clone()
        }
    }

    pub(super) fn wait_to_scan(&self) -> Result<FileLock, Error> {
        loop {
            self.check_stopped()?;
            match self.store.try_lock(SCAN_LOCK)? {
                Some(lock) => return Ok(lock),
                None => thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// What the latest snapshot of this process does not cover, sorted by path.
    pub fn uncovered(&self) -> Vec<Uncovered> {
        let Some(SavedSnapshot { snapshot, .. }) = self.cache().latest.clone() else {
            return Vec::new();
        };
        // A listing without rules is part of a folder that is itself uncovered.
        let entries = snapshot.find_rare(Rare::Uncovered).filter(|(_, it, _)| it.rules.is_some());
        let mut uncovered = Vec::from_iter(entries.filter_map(|(path, listing, entry)| {
            let reason = entry.state.gap()?;
            Some(Uncovered { tracking: listing.tracking(&path, entry), path, reason })
        }));
        uncovered.sort_by(|a, b| a.path.cmp(&b.path));
        uncovered
    }

    /// Scans the project and saves the snapshot. The inner error says why the project is not
    /// scanned.
    pub(super) fn rescan(
        &self,
        scanning: &FileLock,
        extent: Extent,
    ) -> Result<Result<Rescanned, String>, Error> {
        if let Some(why) = self.reason_not_to_scan() {
            return Ok(Err(why));
        }
        let (latest, began) = (self.stored_snapshot()?, self.store.read(Step::last_closed)?);
        let Scan { snapshot, clock, is_complete, .. } = self.scan_project(
            scanning,
            self.project.roots(),
            &latest.snapshot,
            Pass::Before,
            extent,
        )?;
        if !is_complete {
            let why = format!("the project has more than {MAX_ENTRIES} files");
            return Ok(Err(self.cache().reason_not_to_scan.insert(why).clone()));
        }
        let edits = self.find_edits(&latest, &snapshot, &[], began)?;
        let saved = self.store.write(|db| {
            edits.iter().try_for_each(|edit| edit.insert(db))?;
            latest.replace(db, snapshot)
        })?;
        self.cache_snapshot(saved.clone());
        let deleted = || "the store was deleted during the snapshot".to_owned();
        Ok(saved.map(|saved| Rescanned { saved, clock }).ok_or_else(deleted))
    }

    /// Scans the project's `roots`. The first scan that could do with a watcher starts one, so a turn
    /// without commands has none.
    pub(super) fn scan_project(
        &self,
        _scanning: &FileLock,
        roots: &[PathBuf],
        previous: &Snapshot,
        pass: Pass,
        extent: Extent,
    ) -> Result<Scan, Error> {
        let (mut cache, watching) = (self.cache(), self.limits.watching);
        let is_wanted = extent == Extent::Changed
            && !cache.lacks_watches
            && previous.totals().entries >= watching.min_entries;
        let mut watcher =
            cache.watcher.take().or_else(|| is_wanted.then(|| Watcher::new(watching))?);
        drop(cache);

        let scan = self.scan_with(watcher.as_mut(), roots, previous, pass, extent)?;

        let mut cache = self.cache();
        if let Some(watcher) = watcher.filter(|_| scan.is_complete) {
            cache.watcher = watcher.finish(&scan.snapshot, scan.extent);
            cache.lacks_watches = cache.watcher.is_none();
        }
        if scan.extent == Extent::Full {
            cache.unverified = None;
        }
        Ok(scan)
    }

    /// Where the project may have changed between the last call and the step that has just finished.
    /// `None` if that is not known.
    pub fn take_changed_folders(&self) -> Option<ChangedFolders> {
        let (is_scanned, mut cache) = (self.reason_not_to_scan().is_none(), self.cache());
        let latest = cache.latest.as_ref().filter(|_| is_scanned).map(|it| it.snapshot.clone());
        let (earlier, latest) =
            std::mem::replace(&mut cache.reported, latest.clone()).zip(latest)?;
        Some(ChangedFolders {
            folders: latest.folders_changed_since(&earlier),
            trees: latest.find_rare(Rare::LeftOut).map(|(path, ..)| path).collect(),
        })
    }

    /// Has the next scan look at `paths` even if they gave no event. Call this with the files that a
    /// command names, so that a write which the watcher has missed is not taken for that command's.
    pub fn recheck<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        if let Some(watcher) = &self.cache().watcher {
            paths.into_iter().for_each(|path| watcher.recheck(path));
        }
    }

    /// The origin of the first command that no full scan has followed yet. While there is one, call
    /// [`Lock::catch_up`](super::Lock::catch_up) before any other scan, which would take what that
    /// command wrote without an event for the user's edit.
    pub fn unverified_command(&self) -> Option<Origin> {
        self.cache().unverified.as_ref().map(|unverified| unverified.origin.clone())
    }

    pub(super) fn cache_snapshot(&self, saved: Option<SavedSnapshot>) {
        self.cache().latest = saved;
    }

    /// The stored snapshot, if this process has it cached. Only a cached snapshot has the content
    /// of secrets.
    pub(super) fn cached(&self) -> Result<Option<SavedSnapshot>, Error> {
        let generation = self.store.read(|db| Counter::Generation.get(db))?;
        Ok(self.cache().latest.clone().filter(|cached| cached.generation == generation))
    }

    /// The stored snapshot of the project. A file whose content is neither stored nor borrowed any
    /// more is marked as [`GapReason::Lost`].
    pub(super) fn stored_snapshot(&self) -> Result<SavedSnapshot, Error> {
        if let Some(cached) = self.cached()? {
            return Ok(cached);
        }
        let borrowed = self.borrowed();
        if borrowed.orphaned_size() > 0 {
            // Invalidate every process's cached snapshot first, so that none relies on the released
            // objects even if this process dies.
            self.store.write(|db| Counter::Generation.advance(db))?;
            borrowed.release_orphans();
        }
        let stored = self.store.read(SavedSnapshot::load)?;
        let not_copied = self.store.lacking(stored.snapshot.hashes())?;
        let gone: HashSet<_> = &not_copied - &borrowed.holding(&not_copied);
        if gone.is_empty() {
            return Ok(stored);
        }
        let mut snapshot = stored.snapshot.clone();
        let is_gone = |entry: &Entry| entry.state.hash().is_some_and(|hash| gone.contains(&hash));
        for (path, ..) in stored.snapshot.find(is_gone) {
            if let Some(entry) = snapshot.entry_mut(&path) {
                entry.state = State::Uncaptured(GapReason::Lost);
            }
        }
        let updated = self.store.write(|db| stored.replace(db, snapshot))?;
        Ok(updated.unwrap_or(stored))
    }

    pub(super) fn cache(&self) -> MutexGuard<'_, Cache> {
        self.tree.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
