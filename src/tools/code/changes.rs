//! Which of the project's files have changed since the last look.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::WalkState;
use parking_lot::Mutex;

use crate::project::Project;

pub const MAX_ENTRIES: usize = 200_000;
/// A file system's clock ticks coarsely, so a second change this soon may leave the same stamp.
const TICK: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct ChangeTracker {
    /// Files, and folders, whose stamp changes when an entry comes or goes.
    entries: HashMap<PathBuf, Stamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Created,
    Modified,
    Deleted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stamp {
    is_file: bool,
    inode: u64,
    size: u64,
    changed: (i64, i64),
    /// Whether the last change was too recent for the stamp to be trusted.
    racy: bool,
}

impl Stamp {
    fn of(metadata: &Metadata, now: SystemTime) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let since_epoch = Duration::new(changed.0.max(0) as u64, changed.1 as u32);
        let tick = if changed.1 == 0 { Duration::from_secs(2) } else { TICK };
        let racy = SystemTime::UNIX_EPOCH + since_epoch + tick > now;
        let (is_file, inode, size) = (metadata.is_file(), metadata.ino(), metadata.len());
        Self { is_file, inode, size, changed, racy }
    }

    fn holds_for(self, new: Option<&Self>) -> bool {
        !self.racy && new == Some(&self)
    }
}

impl ChangeTracker {
    /// The files that differ. It walks only if a folder or an ignore file has changed.
    pub fn changes(&mut self, project: &Project) -> Vec<(PathBuf, Change)> {
        let now = SystemTime::now();
        let known: Vec<_> = self.entries.iter().collect();
        let stale = in_parallel(&known, |&(path, old)| {
            let new = path.symlink_metadata().ok().map(|metadata| Stamp::of(&metadata, now));
            (!old.holds_for(new.as_ref())).then(|| (path.clone(), new))
        });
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

    pub fn is_complete(&self) -> bool {
        self.entries.len() < MAX_ENTRIES
    }

    fn replace(&mut self, entries: HashMap<PathBuf, Stamp>) -> Vec<(PathBuf, Change)> {
        let mut old = std::mem::replace(&mut self.entries, entries);
        old.retain(|_, stamp| stamp.is_file);
        let mut changes = Vec::new();
        for (path, new) in self.entries.iter().filter(|(_, stamp)| stamp.is_file) {
            match old.remove(path) {
                None => changes.push((path.clone(), Change::Created)),
                Some(stamp) if stamp.holds_for(Some(new)) => {}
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

/// `filter_map` on every core. The results are in the items' order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Option<R> + Sync) -> Vec<R> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(12));
    let batches = Mutex::new(items.chunks((items.len() / (threads * 16)).max(1)).enumerate());
    let done = Mutex::new(Vec::new());
    let drain = || {
        for (index, batch) in std::iter::from_fn(|| batches.lock().next()) {
            let results: Vec<_> = batch.iter().filter_map(&work).collect();
            done.lock().push((index, results));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            // Without another thread, this one does it all.
            _ = std::thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = done.into_inner();
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().flat_map(|(_, results)| results).collect()
}
