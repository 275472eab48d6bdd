//! Finding out which of the project's files have changed, by comparing their metadata.
//!
//! Nothing watches the disk. The index and each language server own a [`ChangeTracker`], and ask it
//! before they answer a query.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::WalkState;
use parking_lot::Mutex;

use crate::project::Project;
use crate::util::parallel;

/// The most files and folders that are tracked. The walk stops at this number.
pub const MAX_ENTRIES: usize = 200_000;
/// A file system's clock is coarse, so two changes within this time may get the same timestamp.
const CLOCK_TICK: Duration = Duration::from_millis(50);

/// The metadata of the project's files as of the last call to [`Self::changes`].
#[derive(Debug, Default)]
pub struct ChangeTracker {
    /// Folders are included, because a folder's stamp changes when an entry is added or removed.
    entries: HashMap<PathBuf, Stamp>,
}

/// What happened to a file between two calls to [`ChangeTracker::changes`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Created,
    Modified,
    Deleted,
}

/// The metadata that shows whether a path has changed, without reading its content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stamp {
    is_file: bool,
    inode: u64,
    size: u64,
    /// The ctime, as seconds and nanoseconds.
    changed: (i64, i64),
    /// Whether the path changed so recently that another change could leave the same ctime.
    racy: bool,
}

impl Stamp {
    fn of(metadata: &Metadata, now: SystemTime) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let since_epoch = Duration::new(changed.0.max(0) as u64, changed.1 as u32);
        // A ctime without nanoseconds suggests a file system that counts in whole seconds.
        let tick = if changed.1 == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
        let racy = SystemTime::UNIX_EPOCH + since_epoch + tick > now;
        let (is_file, inode, size) = (metadata.is_file(), metadata.ino(), metadata.len());
        Self { is_file, inode, size, changed, racy }
    }

    fn proves_unchanged(self, new: Option<&Self>) -> bool {
        !self.racy && new == Some(&self)
    }
}

impl ChangeTracker {
    /// Returns the files that changed since the last call. The first call reports all as created.
    ///
    /// Every known path is checked with `stat`. The project is walked again only if a folder or an
    /// ignore file has changed, or a file has gone.
    pub fn changes(&mut self, project: &Project) -> Vec<(PathBuf, Change)> {
        let now = SystemTime::now();
        let known: Vec<_> = self.entries.iter().collect();
        let stale = parallel::filter_map(&known, |&(path, old)| {
            let new = path.symlink_metadata().ok().map(|metadata| Stamp::of(&metadata, now));
            (!old.proves_unchanged(new.as_ref())).then(|| (path.clone(), new))
        });
        // An item is `None` if the change may have altered which files there are.
        let edited = stale.into_iter().map(|(path, new)| {
            let is_edit = self.entries[&path].is_file && !is_ignore_file(&path);
            new.filter(|new| new.is_file && is_edit).map(|new| (path, new))
        });
        match edited.collect::<Option<Vec<_>>>().filter(|_| !self.entries.is_empty()) {
            Some(edited) => {
                self.entries.extend(edited.iter().cloned());
                edited.into_iter().map(|(path, _)| (path, Change::Modified)).collect()
            }
            None => self.replace(walk(project, now)),
        }
    }

    /// Whether the project is small enough for all of its files to be tracked.
    pub fn is_complete(&self) -> bool {
        self.entries.len() < MAX_ENTRIES
    }

    /// Takes the stamps of a new walk, and returns how its files differ from the previous ones.
    fn replace(&mut self, entries: HashMap<PathBuf, Stamp>) -> Vec<(PathBuf, Change)> {
        let mut old = std::mem::replace(&mut self.entries, entries);
        old.retain(|_, stamp| stamp.is_file);
        let mut changes = Vec::new();
        for (path, new) in self.entries.iter().filter(|(_, stamp)| stamp.is_file) {
            match old.remove(path) {
                None => changes.push((path.clone(), Change::Created)),
                Some(stamp) if stamp.proves_unchanged(Some(new)) => {}
                Some(_) => changes.push((path.clone(), Change::Modified)),
            }
        }
        changes.extend(old.into_keys().map(|path| (path, Change::Deleted)));
        changes
    }
}

fn is_ignore_file(path: &Path) -> bool {
    path.ends_with(".gitignore") || path.ends_with(".ignore")
}

fn walk(project: &Project, now: SystemTime) -> HashMap<PathBuf, Stamp> {
    let entries = Mutex::new(HashMap::new());
    for root in project.roots() {
        project.walk(root).build_parallel().run(|| {
            Box::new(|entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let stamp = entry.metadata().map(|metadata| Stamp::of(&metadata, now));
                let mut entries = entries.lock();
                entries.extend(stamp.map(|stamp| (entry.into_path(), stamp)));
                if entries.len() < MAX_ENTRIES { WalkState::Continue } else { WalkState::Quit }
            })
        });
    }
    entries.into_inner()
}
