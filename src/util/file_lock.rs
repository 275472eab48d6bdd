//! A lock on a file that ends when it is dropped.

use std::fs::File;

/// An exclusive `flock`, which the system releases however the process ends.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    /// Takes over the lock that has just been taken on `file`.
    pub fn held_on(file: File) -> Self {
        Self(file)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread started has yet to exec.
        _ = self.0.unlock();
    }
}
