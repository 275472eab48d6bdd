//! Learning from the system which paths have changed, so that a scan need look at no others.
//!
//! The watcher only says where to look. What it names is compared by its stamp, as in any scan.
//!
//! The kernel queues an event before the call that caused it returns, and each scan begins by
//! emptying that queue on its own thread. So no event of a finished command is still on its way.
//!
//! | What gives no event | How it is found |
//! |---|---|
//! | A write through another hard link | Every scan looks at the files that have several links |
//! | A write through a link that is gone again | Any name that came and went between two scans makes the second a full one |
//! | A write through a memory map | Every scan looks at the files that were mapped at the last full scan. Any other file gives an event when it is unmapped |
//! | A write by another machine | Every scan looks at all that is not on a local file system |
//! | A write to a file that is mounted by itself | Every scan looks at the mount points |
//! | A write through a new hard link outside the project | Only a full scan finds it, such as the one that ends a turn. [`Unverified`] tells whether a command made it |
//! | Anything, once the queue has overflowed or the watches have run out | The scan is a full one |

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod system;

mod suspects;
mod unverified;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::mem::take;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

pub use self::suspects::Suspects;
use self::system::Queue;
pub use self::unverified::Unverified;
use super::snapshot::Snapshot;

/// When a project is watched, and with how many watches.
#[derive(Debug, Clone, Copy)]
pub struct Watching {
    /// A project with fewer files and folders is not watched. Its scan is quick, and a user may have
    /// only so many watchers.
    pub min_entries: usize,
    /// The most folders that are watched. A watcher takes an eighth of the system's limit at most in any
    /// case, since other conversations and other programs need theirs.
    pub max_folders: usize,
}

impl Default for Watching {
    fn default() -> Self {
        Self { min_entries: 500, max_folders: usize::MAX }
    }
}

/// Where a scan of the project looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// At every path.
    Full,
    /// Where the watcher says, or at every path if it cannot say.
    Changed,
}

/// What the system reports.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux reports events"))]
enum Event<'a> {
    /// Something happened to the entry `name` of a folder, or else to the folder itself.
    Changed { watch: i32, name: Option<&'a OsStr>, kind: Kind },
    /// A watch has ended, as its folder is gone.
    Ended { watch: i32 },
    /// Events were lost.
    Overflow,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux reports events"))]
enum Kind {
    Created,
    Deleted,
    Other,
}

/// The watches on one project's folders. A scan calls [`Self::begin`], tells the watcher of the
/// folders and entries that it comes across, and calls [`Self::finish`].
pub struct Watcher {
    queue: Queue,
    max_folders: usize,
    /// The snapshot of the last scan, since which the events count.
    basis: Option<Snapshot>,
    /// The inodes that some process had mapped as shared at the last full scan.
    mapped: HashSet<u64>,
    /// The mount points in the project at the last full scan.
    mounts: Vec<PathBuf>,
    found: Mutex<Found>,
}

/// What the scans have told the watcher.
#[derive(Default)]
struct Found {
    folders: HashMap<i32, PathBuf>,
    /// The watches of the folders that the present scan has listed.
    listed: HashSet<i32>,
    /// What the next scan must look at, whatever the events.
    suspects: Suspects,
    /// Whether each device reports all its changes.
    devices: HashMap<u64, bool>,
    /// The inodes of the files with several links.
    linked: HashSet<u64>,
    has_new_link: bool,
    is_exhausted: bool,
}

impl Watcher {
    /// `None` if the system has no watcher to give.
    pub fn new(watching: Watching) -> Option<Self> {
        Some(Self {
            queue: Queue::open()?,
            max_folders: watching.max_folders.min(system::max_watches() / 8),
            basis: None,
            mapped: HashSet::new(),
            mounts: Vec::new(),
            found: Mutex::default(),
        })
    }

    /// Begins a scan, and returns all that may differ from `previous`. `None` calls for a full scan.
    pub fn begin(&mut self, previous: &Snapshot, extent: Extent) -> Option<Suspects> {
        let found = self.found.get_mut();
        let mut suspects = take(&mut found.suspects);
        let mut is_sure = self.basis.take().is_some_and(|basis| basis.is(previous));
        let mut created = HashSet::new();
        self.queue.drain(|event| match event {
            Event::Changed { watch, name, kind } => {
                let Some(folder) = found.folders.get(&watch) else { return };
                let path = folder.join(name.unwrap_or_default());
                suspects.add_tree(&path);
                match kind {
                    Kind::Created => _ = created.insert(path),
                    Kind::Deleted => is_sure &= !created.contains(&path),
                    Kind::Other => {}
                }
            }
            Event::Ended { watch } => {
                found.folders.remove(&watch).inspect(|folder| suspects.add_tree(folder));
            }
            Event::Overflow => is_sure = false,
        });
        found.listed.clear();
        found.has_new_link = false;
        if is_sure && extent == Extent::Changed {
            self.mounts.iter().for_each(|mount| suspects.add(mount));
            return Some(suspects);
        }
        found.linked.clear();
        found.devices.clear();
        (self.mapped, self.mounts) = (system::mapped_inodes(), system::mount_points());
        self.mounts.retain(|mount| previous.entry(mount).is_some());
        None
    }

    /// Watches `folder`. Call this before listing it, so that no change falls between the two.
    pub fn watch(&self, folder: &Path) {
        let added = self.queue.add(folder);
        let found = &mut *self.found.lock();
        match added {
            Ok(watch) => {
                let earlier = found.folders.insert(watch, folder.to_owned());
                // A folder that is mounted at two paths has one watch, whose events name only one.
                if !found.listed.insert(watch) {
                    let paths = earlier.as_deref().into_iter().chain([folder]);
                    paths.for_each(|path| found.suspects.add_tree(path));
                }
                found.is_exhausted |= found.folders.len() > self.max_folders;
                if found.is_exhausted {
                    self.queue.remove(watch);
                }
            }
            Err(error) if error.kind() == io::ErrorKind::StorageFull => found.is_exhausted = true,
            Err(_) => found.suspects.add_tree(folder),
        }
    }

    /// Has the next scan look at a folder, if changes in it can go without an event.
    pub fn inspect_folder(&self, path: &Path, metadata: &Metadata) {
        let found = &mut *self.found.lock();
        if !*found.devices.entry(metadata.dev()).or_insert_with(|| system::reports_changes(path)) {
            found.suspects.add_tree(path);
        }
    }

    /// Has the next scan look at the file `name` in `folder`, if it can change without an event.
    pub fn inspect_file(&self, folder: &Path, name: &OsStr, metadata: &Metadata) {
        if metadata.nlink() > 1 {
            let found = &mut *self.found.lock();
            found.has_new_link |= found.linked.insert(metadata.ino());
            found.suspects.add(&folder.join(name));
        } else if self.mapped.contains(&metadata.ino()) {
            self.recheck(&folder.join(name));
        }
    }

    /// Has the next scan look at `path`, though not at all below it.
    pub fn recheck(&self, path: &Path) {
        self.found.lock().suspects.add(path);
    }

    /// Whether the present scan has found a file that has gained a link. Only a full scan finds its
    /// other names.
    pub fn has_new_link(&self) -> bool {
        self.found.lock().has_new_link
    }

    /// Ends a scan that has taken `snapshot`. `None` if the watches have run out, which frees them all.
    pub fn finish(mut self, snapshot: &Snapshot, extent: Extent) -> Option<Self> {
        let Found { folders, listed, is_exhausted, .. } = self.found.get_mut();
        if extent == Extent::Full {
            let left = folders.extract_if(|watch, _| !listed.contains(watch));
            left.for_each(|(watch, _)| self.queue.remove(watch));
        }
        self.basis = Some(snapshot.clone());
        (!*is_exhausted).then_some(self)
    }
}
