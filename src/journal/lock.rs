//! The project's lock, and the recovery that comes with taking it.

use super::log::{Intent, Step};
use super::store::FileLock;
use super::{Error, Journal};

/// The right to change the project's files and record it. One exists at a time, among all processes.
#[derive(Debug)]
pub struct Lock {
    pub(super) journal: Journal,
    _held: FileLock,
}

impl Journal {
    /// `None` while another step or rewind runs. Whatever a crash left open is recorded first.
    pub fn try_lock(&self) -> Result<Option<Lock>, Error> {
        let Some(held) = self.store.try_lock("step.lock")? else { return Ok(None) };
        let lock = Lock { journal: self.clone(), _held: held };
        if let Some(step) = self.store.read(Step::unfinished)? {
            match step.intent {
                Intent::Tree | Intent::Paths => lock.recover_action(&step)?,
                Intent::Rewind { .. } => lock.recover_rewind(&step)?,
            }
        }
        Ok(Some(lock))
    }

    /// Lets a reader see a crashed step without having to take the lock itself.
    pub(super) fn recover_if_idle(&self) -> Result<(), Error> {
        if self.store.read(Step::unfinished)?.is_some() {
            self.try_lock()?;
        }
        Ok(())
    }
}
