//! A system on which Belay watches nothing, so that every scan is a full one.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::Event;

/// No queue can be opened.
pub enum Queue {}

impl Queue {
    pub fn open() -> Option<Self> {
        None
    }

    pub fn add(&self, _: &Path) -> io::Result<i32> {
        match *self {}
    }

    pub fn remove(&self, _: i32) {}

    pub(super) fn drain(&self, _: impl FnMut(Event<'_>)) {}
}

pub fn max_watches() -> usize {
    0
}

pub fn reports_changes(_: &Path) -> bool {
    false
}

pub fn mapped_inodes() -> HashSet<u64> {
    HashSet::new()
}

pub fn mount_points() -> Vec<PathBuf> {
    Vec::new()
}
