//! Disk space that is set aside, so that an action which fills the disk can still be recorded.

use std::fs;
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, fallocate};

use super::{Error, Journal};
use crate::config::has_less_room;

const SIZE: u64 = 2 << 20;

impl Journal {
    /// Creates the reserve file, unless it exists or the disk is nearly full.
    pub(super) fn ensure_reserve(&self) {
        let file = self.reserve();
        if !file.exists() && !has_less_room(self.folder(), 4 * SIZE) {
            _ = fs::File::create(file)
                .map(|file| fallocate(file, FallocateFlags::empty(), 0, SIZE));
        }
    }

    /// Runs `work`. If the disk is full, deletes the reserve file and runs `work` once more.
    pub(super) fn with_reserve<T>(
        &self,
        mut work: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        match work() {
            Err(Error::DiskFull { .. }) if fs::remove_file(self.reserve()).is_ok() => work(),
            result => result,
        }
    }

    /// The path of the reserve file, which all projects share.
    fn reserve(&self) -> PathBuf {
        self.store.stores().join("reserve")
    }
}
