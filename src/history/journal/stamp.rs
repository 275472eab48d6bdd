//! Stamps, which tell whether a path has changed without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FileType, RawMode};

use super::state::Hash;

/// The result of `stat` for one path. `modified` is the mtime and `changed` is the ctime, both in
/// nanoseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let nanos = |seconds: i64, part| seconds.saturating_mul(1_000_000_000).saturating_add(part);
        Self {
            mode: metadata.mode(),
            size: metadata.size(),
            inode: metadata.ino(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// The stamp of what is at `path`, which is not followed if it is a link.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|metadata| Self::of(&metadata))
    }

    pub fn file_type(self) -> FileType {
        FileType::from_raw_mode(self.mode as RawMode)
    }

    pub fn is_folder(self) -> bool {
        self.file_type() == FileType::Directory
    }

    pub fn permissions(self) -> u32 {
        self.mode & 0o7777
    }

    /// The parts of the stamp that a rename preserves. The inode alone is not enough, since a
    /// deleted file's inode is soon reused.
    pub fn identity(self) -> (u64, i64, u64) {
        (self.inode, self.modified, self.size)
    }

    /// A hash of [`Self::identity`], which the log can keep in place of a hash of the content.
    pub fn digest(self) -> Hash {
        Hash::of(&[self.inode, self.modified as u64, self.size].map(u64::to_le_bytes).concat())
    }
}
