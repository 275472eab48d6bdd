//! Where a rewind puts the folders that it takes out of the project and has no copy of: a `.git`
//! that the agent made, or the build output in a folder that goes. A redo moves them back.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Journal;
use super::objects::RETENTION;
use super::snapshot::Stamp;
use super::state::Hash;
use crate::config::create_private_folder;
use crate::process;

pub struct Parking {
    folder: PathBuf,
}

impl Journal {
    /// One serves all projects, as a project's root can change when its `.git` is parked.
    pub(super) fn parking(&self) -> Parking {
        Parking { folder: self.store.stores().join("parked") }
    }
}

impl Parking {
    pub fn holds(&self, id: Hash) -> bool {
        self.place(id).exists()
    }

    /// Whether `path` is on the same file system, so that it can be moved here at once.
    pub fn can_take(&self, path: &Path) -> bool {
        let device = |path: &Path| Some(path.ancestors().find_map(|it| it.metadata().ok())?.dev());
        device(path) == device(&self.folder)
    }

    pub fn park(&self, path: &Path, id: Hash) -> io::Result<()> {
        create_private_folder(&self.folder)?;
        fs::rename(path, self.place(id))
    }

    pub fn place(&self, id: Hash) -> PathBuf {
        self.folder.join(id.to_string())
    }

    pub fn remove_expired(&self) {
        let limit = process::now() - RETENTION.as_nanos() as i64;
        for parked in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            // Being moved is the last thing that set its ctime.
            if Stamp::at(&parked.path()).is_some_and(|stamp| stamp.changed < limit) {
                _ = fs::remove_dir_all(parked.path());
            }
        }
    }
}
