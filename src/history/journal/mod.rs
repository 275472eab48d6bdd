//! The journal records what each action did to the project's files, and can take that back.
//!
//! A *step* is the difference between the snapshots before and after one action, and has one
//! *change* for each path. A *rewind* reverses changes by a three-way merge against the disk, and
//! is a step itself. A *gap* is something that a rewind cannot bring back. A *doubt* is a reason
//! why the user may not want a change reversed. `docs/journal.md` describes the behaviour.
//!
//! | To learn about | Read |
//! |---|---|
//! | The types that callers see | `record`, `state` |
//! | Recording an action | `step`, then `findings` and `background` |
//! | Taking a snapshot | `tree`, `walk`, `scan`, `watch` |
//! | Finding what changed, and who changed it | `compare`, `copies`, `author` |
//! | Previewing a rewind | `plan`, `merge` |
//! | Merging in the changes of another checkout | `plan/incoming`, `listing` |
//! | Carrying out a rewind | `rewind`, `restore`, `parking` |
//! | The user's own edits, and each file's history | `edits`, `past` |
//! | HEAD, the refs and the index | `git` |
//! | Storage | `store`, `log`, `content`, `borrow`, `evict` |
//!
//! Every call blocks the calling thread.

mod access;
mod author;
mod background;
mod baseline;
mod borrow;
mod checks;
mod clock;
mod codec;
mod compare;
mod content;
mod copies;
mod created;
mod disk;
mod edits;
mod error;
mod evict;
mod findings;
mod git;
mod listing;
mod lock;
mod log;
mod merge;
mod objects;
mod parking;
mod past;
mod plan;
mod rebuilt;
mod record;
mod relocate;
mod reserve;
mod restore;
mod rewind;
mod rules;
mod scan;
mod secrets;
mod snapshot;
mod sqlite;
mod stamp;
mod state;
mod step;
mod store;
mod tree;
mod walk;
mod watch;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use self::author::{Archive, Evidence, Reach, Source};
pub(crate) use self::baseline::Baseline;
pub use self::checks::CheckRun;
pub(super) use self::codec::{StoredPath, path_bytes};
pub(super) use self::content::MAX_LOADED;
pub(super) use self::disk::{hash_regular, read_regular};
pub use self::error::Error;
pub(super) use self::listing::{Listed, list};
pub use self::lock::Lock;
pub(crate) use self::merge::merge;
pub(super) use self::merge::{is_mergeable, merge_marking};
pub use self::past::{
    Author, Delta, NumberedStep, Past, Revised, Revision, RevisionSummary, Steps,
};
pub(super) use self::plan::Incoming;
pub use self::plan::{Goal, Part, Plan, PlannedFile};
pub use self::record::{Doubt, Gap, GapReason, Mark, Origin, StepId, StepKind};
pub(crate) use self::record::{StepChange, StepSummary};
pub(crate) use self::rewind::LeftReason;
pub use self::rewind::{Choices, Left, Outcome};
pub(crate) use self::rules::Tracking;
pub(super) use self::stamp::Stamp;
pub use self::state::Content;
pub(super) use self::state::{Body, Hash, State, Version};
pub use self::step::{OpenStep, Recorded, Scope};
use self::store::Store;
pub use self::tree::Coverage;
pub(crate) use self::tree::Uncovered;
pub use self::watch::{Extent, Watching};
use crate::project::Project;

/// The settings that bound what the journal scans and stores. Sizes are in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The size of the largest file that is copied. `max_store` limits that size too.
    pub max_file: u64,
    /// The store's cap. Old steps are evicted when the store grows past it.
    pub max_store: u64,
    /// Whether the whole project is scanned around a command.
    pub observe: bool,
    pub watching: Watching,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_file: u64::MAX,
            max_store: 2 << 30,
            observe: true,
            watching: Watching::default(),
        }
    }
}

/// One project's journal. Clones share one cache, and all processes in the project share one store.
#[derive(Clone)]
pub struct Journal {
    project: Arc<Project>,
    limits: Limits,
    store: Arc<Store>,
    tree: Arc<Mutex<tree::Cache>>,
    stopped: Arc<AtomicBool>,
    root: Arc<lock::Root>,
    /// While incoming changes are planned, where their content is.
    incoming: Arc<HashMap<Hash, Body>>,
}

impl Journal {
    /// Opens the project's store, which is a private folder below `stores`. A missing store is
    /// created.
    pub fn open(stores: &Path, project: &Project, limits: Limits) -> Result<Self, Error> {
        let journal = Self {
            project: Arc::new(project.clone()),
            limits: Limits { max_file: limits.max_file.min(limits.max_store), ..limits },
            store: Arc::new(Store::open(stores, project.root())?),
            tree: Arc::default(),
            stopped: Arc::default(),
            root: Arc::new(lock::Root::open(project.root())),
            incoming: Arc::default(),
        };
        journal.remove_expired_secrets();
        Ok(journal)
    }

    /// Opens the journal of another checkout, with the same limits.
    pub fn of(&self, project: &Project) -> Result<Self, Error> {
        Self::open(self.stores(), project, self.limits)
    }

    /// Deletes the store of the project that was at `root`.
    pub fn delete(stores: &Path, root: &Path) {
        _ = std::fs::remove_dir_all(Store::folder_for(stores, root));
    }

    /// The current position in the log. A step that is still open lies before this position.
    pub fn mark(&self) -> Result<Mark, Error> {
        self.store.read(log::mark)
    }

    /// Whether an action of that turn has changed a file, whether or not it was rewound since.
    pub fn turn_has_changes(&self, conversation: &str, turn: i64) -> Result<bool, Error> {
        self.recover_if_idle()?;
        self.store.read(|db| log::turn_has_changes(db, conversation, turn))
    }

    /// The finished steps of one conversation or of all, oldest first.
    pub fn steps(&self, conversation: Option<&str>) -> Result<Vec<StepSummary>, Error> {
        self.recover_if_idle()?;
        self.store.read(|db| log::summaries(db, conversation))
    }

    /// The paths at which a change of `step` is in effect.
    pub fn paths_in_effect(&self, step: StepId) -> Result<HashSet<PathBuf>, Error> {
        self.paths_where("s.id = ?", [step])
    }

    /// The paths at which a file tool's change is in effect.
    pub fn edited_paths(&self) -> Result<HashSet<PathBuf>, Error> {
        self.paths_where("NOT is_command AND NOT is_rewind", [])
    }

    /// The paths that any step has found to hold a secret, or a copy of one.
    pub fn secret_paths(&self) -> Result<HashSet<PathBuf>, Error> {
        let changes = self.store.read(|db| log::changes(db, "secret", []))?;
        Ok(changes.into_iter().map(|logged| logged.change.path).collect())
    }

    fn paths_where(
        &self,
        steps: &str,
        params: impl rusqlite::Params,
    ) -> Result<HashSet<PathBuf>, Error> {
        self.recover_if_idle()?;
        let changes = self.store.read(|db| log::changes(db, steps, params))?.into_iter();
        Ok(changes.filter(log::Logged::in_effect).map(|logged| logged.change.path).collect())
    }

    /// For each conversation that has lost steps to eviction, the mark before which they lie. The
    /// user's evicted edits are under [`Origin::EDITS`].
    pub fn evictions(&self) -> Result<HashMap<String, Mark>, Error> {
        self.store.read(|db| {
            db.prepare("SELECT conversation, mark FROM evicted")?
                .query_map([], |row| Ok((row.get(0)?, Mark(row.get(1)?))))?
                .collect()
        })
    }

    /// The bytes that deleting [`Self::folder`] would free.
    pub fn size(&self) -> Result<u64, Error> {
        Ok(self.store.size()? + self.borrowed().orphaned_size())
    }

    /// Whether a file tool's step would keep a copy of this file.
    pub fn can_copy(&self, path: &Path) -> bool {
        !path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > self.limits.max_file)
    }

    /// The folder that holds every project's store.
    pub fn stores(&self) -> &Path {
        self.store.stores()
    }

    /// The folder of this project's store.
    pub fn folder(&self) -> &Path {
        self.store.folder()
    }

    /// Prepares for exit. From this call on, [`Self::warm`] and the scan before an action end at
    /// once with [`Error::Stopped`]. A step that is already open can still finish.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn check_stopped(&self) -> Result<(), Error> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }

    /// The branch that is checked out at the project's root.
    fn branch(&self) -> Option<PathBuf> {
        git::Repository::at(self.project.root())?.branch()
    }

    fn borrowed(&self) -> borrow::Borrowed {
        borrow::Borrowed::in_store(self.folder())
    }
}

impl std::fmt::Debug for Journal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Journal").field(&self.folder()).finish()
    }
}
