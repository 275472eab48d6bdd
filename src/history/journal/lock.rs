//! The project's lock, which lets one step or rewind run at a time.
//!
//! Whoever takes the lock first finishes any step that a crash left open.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::log::{Intent, Step};
use super::{Error, Journal, Origin};
use crate::project::Identity;
use crate::util::FileLock;

const STEP_LOCK: &str = "step.lock";

/// The right to change the project's files and to record the changes. A project has at most one
/// `Lock` at a time, across all processes.
#[derive(Debug)]
pub struct Lock {
    pub(super) journal: Journal,
    _held: FileLock,
}

/// The project's folder, held open to tell whether it was moved or deleted.
pub struct Root {
    path: PathBuf,
    folder: Mutex<Option<(File, Option<Identity>)>>,
}

impl Root {
    pub fn open(path: &Path) -> Self {
        Self { path: path.to_owned(), folder: Mutex::new(Self::hold(path)) }
    }

    fn hold(path: &Path) -> Option<(File, Option<Identity>)> {
        File::open(path).ok().map(|folder| (folder, Identity::at(path)))
    }

    /// Fails if the project's folder has been moved. If the folder was deleted, a new folder at the
    /// same path is accepted in its place.
    fn check(&self) -> Result<(), Error> {
        let mut slot = self.folder.lock();
        let held =
            slot.as_ref().and_then(|(folder, identity)| Some((folder.metadata().ok()?, *identity)));
        match (held, self.path.metadata()) {
            (Some((held, _)), Ok(there))
                if (held.dev(), held.ino()) == (there.dev(), there.ino()) =>
            {
                Ok(())
            }
            (Some((held, identity)), _) if held.nlink() > 0 => {
                let place = identity.and_then(|identity| identity.find_near(&self.path));
                Err(Error::Moved(
                    place.map_or("its new place".to_owned(), |it| it.display().to_string()),
                ))
            }
            _ => {
                *slot = Self::hold(&self.path);
                Ok(())
            }
        }
    }
}

impl Journal {
    /// Fails if the project's folder was moved since the journal was opened. Nothing may then be
    /// written at the old path, which is empty or holds another project.
    pub fn check_not_moved(&self) -> Result<(), Error> {
        self.root.check()
    }

    /// Takes the lock, and finishes any step that a crash left open. `None` while another step or
    /// rewind holds the lock.
    pub fn try_lock(&self) -> Result<Option<Lock>, Error> {
        self.check_not_moved()?;
        self.store.try_lock(STEP_LOCK)?.map(|held| self.locked(held)).transpose()
    }

    /// Like [`Self::try_lock`], but waits, and cannot be interrupted.
    pub(super) fn wait_for_lock(&self) -> Result<Lock, Error> {
        self.locked(self.store.lock(STEP_LOCK)?)
    }

    fn locked(&self, held: FileLock) -> Result<Lock, Error> {
        let lock = Lock { journal: self.clone(), _held: held };
        if let Some(step) = self.store.read(Step::unfinished)? {
            match step.intent {
                Intent::Tree | Intent::Paths => lock.recover_action(&step)?,
                Intent::Incoming | Intent::Rewind { .. } | Intent::PartialRewind => {
                    lock.recover_rewind(&step)?
                }
            }
        }
        Ok(lock)
    }

    /// The origin of the step that is open. The lock is held a little longer than its step is open.
    pub fn open_step(&self) -> Result<Option<Origin>, Error> {
        Ok(self.store.read(Step::unfinished)?.map(|step| step.origin))
    }

    /// Finishes a step that a crash left open, unless the lock is held. Readers call this so that
    /// they see the crashed step.
    pub(super) fn recover_if_idle(&self) -> Result<(), Error> {
        if self.store.read(Step::unfinished)?.is_some() {
            self.try_lock()?;
        }
        Ok(())
    }
}
