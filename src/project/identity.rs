//! Knowing a folder again after it was renamed.

use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::UNIX_EPOCH;

/// How far a folder that has left its place is looked for: the levels up, and the folders in all.
const LEVELS_UP: usize = 3;
const MAX_SEARCHED: usize = 5000;

/// What a folder keeps when it is moved within its file system. Inodes are reused, so this takes the
/// time of birth too, and a file system that does not record that gives no identities.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    inode: u64,
    born: u128,
}

impl Identity {
    pub fn at(folder: &Path) -> Option<Self> {
        Self::of(&folder.symlink_metadata().ok()?)
    }

    fn of(metadata: &Metadata) -> Option<Self> {
        let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos();
        Some(Self { inode: metadata.ino(), born })
    }

    /// Looks for the folder near `place`, where it no longer is, nearest first.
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
