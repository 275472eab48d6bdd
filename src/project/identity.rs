//! Recognising a folder after it was renamed or moved.

use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::UNIX_EPOCH;

/// How many levels above its old place the search for a moved folder goes.
const LEVELS_UP: usize = 3;
/// How many folders that search visits in all.
const MAX_SEARCHED: usize = 5000;

/// A folder's inode and creation time, which stay the same when the folder moves within its file
/// system. The time is needed because inodes are reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    inode: u64,
    born: u128,
}

impl Identity {
    /// The identity of `folder`. `None` if the folder is missing, or its file system does not
    /// record creation times.
    pub fn at(folder: &Path) -> Option<Self> {
        Self::of(&folder.symlink_metadata().ok()?)
    }

    fn of(metadata: &Metadata) -> Option<Self> {
        let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
        Some(Self { inode: metadata.ino(), born })
    }

    /// Searches for the folder around `place`, its former path, trying the nearest folders first.
    pub fn find_near(self, place: &Path) -> Option<PathBuf> {
        let mut searched = place;
        for above in place.ancestors().skip(1).take(LEVELS_UP) {
            let (mut waiting, mut room) =
                (VecDeque::from([above.to_owned()]), MAX_SEARCHED / LEVELS_UP);
            while let Some(folder) = waiting.pop_front() {
                let entries = fs::read_dir(folder).into_iter().flatten().flatten();
                let folders = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
                for path in Vec::from_iter(
                    folders.map(|it| it.path()).filter(|it| it != searched).take(room),
                ) {
                    if Self::at(&path) == Some(self) {
                        return Some(path);
                    }
                    room -= 1;
                    waiting.push_back(path);
                }
                waiting.retain(|_| room > 0);
            }
            searched = above;
        }
        None
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.inode, self.born)
    }
}

impl FromStr for Identity {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (inode, born) = text.split_once(' ').unwrap_or_default();
        Ok(Self { inode: inode.parse()?, born: born.parse()? })
    }
}
