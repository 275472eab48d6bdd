//! Taking back one change of several, after a later one has failed.

use std::fs::{self, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use super::Change;
use crate::project;

/// What a [`Change`] is about to replace.
pub struct Backup {
    /// The path that the change writes, moves to or deletes.
    path: PathBuf,
    old: Old,
    /// The folders above `path` that the change will create, deepest first.
    new_folders: Vec<PathBuf>,
}

enum Old {
    Absent,
    File(Vec<u8>, Permissions),
    Link(PathBuf),
    /// The entry was at this other path.
    Elsewhere(PathBuf),
}

impl Backup {
    pub fn take(change: &Change) -> io::Result<Self> {
        let (path, old) = match change {
            Change::Move { from, to } => (&**to, Old::Elsewhere(from.to_path_buf())),
            other => (other.paths()[0], Old::at(other.paths()[0])?),
        };
        let new_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists());
        Ok(Self { path: path.to_owned(), old, new_folders: new_folders.map(Into::into).collect() })
    }

    pub fn restore(&self) -> io::Result<()> {
        match &self.old {
            Old::Absent => fs::remove_file(&self.path)?,
            Old::File(content, permissions) => {
                project::write_file(&self.path, content)?;
                fs::set_permissions(&self.path, permissions.clone())?;
            }
            Old::Link(target) => std::os::unix::fs::symlink(target, &self.path)?,
            Old::Elsewhere(from) => fs::rename(&self.path, from)?,
        }
        self.new_folders.iter().try_for_each(fs::remove_dir)
    }
}

impl Old {
    fn at(path: &Path) -> io::Result<Self> {
        match path.symlink_metadata() {
            Err(_) => Ok(Self::Absent),
            Ok(metadata) if metadata.is_symlink() => path.read_link().map(Self::Link),
            Ok(metadata) => Ok(Self::File(
                project::read_file(path)?.unwrap_or_default(),
                metadata.permissions(),
            )),
        }
    }
}
