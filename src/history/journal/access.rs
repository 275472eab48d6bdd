//! Reading a file or folder after a command has removed its owner's permission to read it, as
//! `chmod 644 *` does to a folder.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::FileType;

use super::stamp::Stamp;

/// The paths that were made readable for a while, each with its real mode. Dropping the `Access`
/// restores those modes.
#[derive(Default)]
pub struct Access(Mutex<BTreeMap<PathBuf, u32>>);

impl Access {
    /// Makes `path` readable, if its mode denies the owner and this user may change the mode.
    pub fn make_readable(&self, path: &Path, stamp: Stamp) {
        let mode = stamp.permissions();
        if denies_owner(stamp) && set_mode(path, mode | needed(stamp)) {
            self.0.lock().insert(path.to_owned(), mode);
        }
    }

    /// The mode that `path` had before it was made readable. `None` if the mode was not changed.
    pub fn real_mode(&self, path: &Path) -> Option<u32> {
        self.0.lock().get(path).copied()
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        self.0.get_mut().iter().rev().for_each(|(path, &mode)| _ = set_mode(path, mode));
    }
}

/// Whether the mode keeps the owner from reading the file or listing the folder. Always false when
/// running as root.
pub fn denies_owner(stamp: Stamp) -> bool {
    stamp.mode & needed(stamp) != needed(stamp) && !rustix::process::geteuid().is_root()
}

fn needed(stamp: Stamp) -> u32 {
    match stamp.file_type() {
        FileType::Directory => 0o500,
        FileType::RegularFile => 0o400,
        _ => 0,
    }
}

fn set_mode(path: &Path, mode: u32) -> bool {
    fs::set_permissions(path, Permissions::from_mode(mode)).is_ok()
}
