//! Room that is set aside, so that the action which fills the disk can still be recorded.

use std::fs;
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, fallocate};

use super::{Error, Journal};
use crate::config::has_less_room;

const SIZE: u64 = 2 << 20;

impl Journal {
    /// Sets the room aside, unless that is done or the disk has none to spare.
    pub(super) fn keep_reserve(&self) {
        let file = self.reserve();
        if !file.exists() && !has_less_room(self.folder(), 4 * SIZE) {
            _ = fs::File::create(file)
                .map(|file| fallocate(file, FallocateFlags::empty(), 0, SIZE));
        }
    }

    /// Runs `work`, and once more with the room given up if the disk is full.
    pub(super) fn with_reserve<T>(
        &self,
        mut work: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        match work() {
            Err(Error::DiskFull { .. }) if fs::remove_file(self.reserve()).is_ok() => work(),
            result => result,
        }
    }

    /// One serves all projects.
    fn reserve(&self) -> PathBuf {
        self.store.stores().join("reserve")
    }
}
