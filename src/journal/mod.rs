//! The record of what each action did to the files, and the way back.
//!
//! A step is the difference between two snapshots around one action. A rewind reverses steps by
//! three-way merge against the disk, and is a step itself. `docs/journal.md` tells the whole story.
//!
//! Every call blocks.

mod baseline;
mod borrow;
mod codec;
mod compare;
mod disk;
mod error;
mod evict;
mod git;
mod goal;
mod lock;
mod log;
mod merge;
mod parallel;
mod plan;
mod record;
mod relocate;
mod reserve;
mod restore;
mod rewind;
mod rules;
mod scan;
mod snapshot;
mod state;
mod step;
mod store;
mod tree;
mod walk;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use baseline::Baseline;
pub use error::Error;
pub use goal::Goal;
pub use lock::Lock;
pub use merge::merge;
pub use plan::{Plan, PlannedFile};
pub use record::{Doubt, Gap, GapReason, Mark, Origin, StepChange, StepId, StepKind, StepSummary};
pub use rewind::{Choices, Left, LeftReason, Outcome};
pub use state::Content;
pub use step::{OpenStep, Recorded, Scope};
pub use tree::Coverage;

use crate::project::Project;
use store::Store;

/// SQLite holds no value of a gigabyte or more.
const LARGEST_FILE: u64 = 900 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// A larger file is not copied.
    pub max_file: u64,
    /// Past this size, old steps are evicted.
    pub max_store: u64,
    /// Whether the whole project is scanned around a command.
    pub observe: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_file: 20 << 20, max_store: 2 << 30, observe: true }
    }
}

/// One project's journal. Clones share it, and so do other processes.
#[derive(Clone)]
pub struct Journal {
    project: Arc<Project>,
    limits: Limits,
    store: Arc<Store>,
    tree: Arc<Mutex<tree::Cache>>,
    stopped: Arc<AtomicBool>,
}

impl Journal {
    /// Opens the project's store, a private folder below `stores`, and creates it if need be.
    pub fn open(stores: &Path, project: &Project, limits: Limits) -> Result<Self, Error> {
        Ok(Self {
            project: Arc::new(project.clone()),
            limits: Limits { max_file: limits.max_file.min(LARGEST_FILE), ..limits },
            store: Arc::new(Store::open(stores, project.root())?),
            tree: Arc::default(),
            stopped: Arc::default(),
        })
    }

    /// The present position in the log. A step that has begun lies before it.
    pub fn mark(&self) -> Result<Mark, Error> {
        self.store.read(log::mark)
    }

    /// The finished steps of one conversation or of all, oldest first.
    pub fn steps(&self, conversation: Option<&str>) -> Result<Vec<StepSummary>, Error> {
        self.recover_if_idle()?;
        self.store.read(|db| log::summaries(db, conversation))
    }

    /// The bytes that deleting [`Self::folder`] would free.
    pub fn size(&self) -> Result<u64, Error> {
        Ok(self.store.size()? + self.borrowed().orphaned_size())
    }

    pub fn folder(&self) -> &Path {
        self.store.folder()
    }

    /// Call on the way out: [`Self::warm`] and the scan before a command end at once with
    /// [`Error::Stopped`], now and from now on. An open step can still finish.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn check_stopped(&self) -> Result<(), Error> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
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
