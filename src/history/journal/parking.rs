//! Parking: moving a folder out of the project where a rewind would otherwise have to delete it.
//!
//! The store has no copy of a `.git` or of a rebuilt folder, so a redo could not bring one back
//! after a deletion. For example, the agent runs:
//!
//! ```text
//! mkdir site && cd site && git init && npm install eslint
//! ```
//!
//! A rewind deletes `site/package.json` and the other ordinary files, whose content is in the
//! store. It renames `site/.git` and `site/node_modules` to `parked/<id>`, and then removes the
//! empty `site`. A redo renames both folders back.
//!
//! - A `.git` is parked only if nobody has used the repository since the agent created it.
//! - A rebuilt folder is parked only if its parent folder is removed too.
//! - A folder on another file system than `parked` stays in the project, and is reported as a gap.
//! - A parked folder is deleted after seven days.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Journal;
use super::objects::RETENTION;
use super::stamp::Stamp;
use super::state::Hash;
use crate::config::create_private_folder;
use crate::process;

/// The folder `parked`, in which each parked folder is named by the id of its
/// [`State::Opaque`](super::state::State::Opaque).
pub struct Parking {
    folder: PathBuf,
}

impl Journal {
    /// All projects share one parking folder, because a project's root can change when its `.git`
    /// is parked.
    pub(super) fn parking(&self) -> Parking {
        Parking { folder: self.store.stores().join("parked") }
    }
}

impl Parking {
    pub fn holds(&self, id: Hash) -> bool {
        self.place(id).exists()
    }

    /// Whether `path` is on the parking folder's file system, so that a rename can park it.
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
            // The rename set the folder's ctime, so the ctime is the time of parking.
            if Stamp::at(&parked.path()).is_some_and(|stamp| stamp.changed < limit) {
                _ = fs::remove_dir_all(parked.path());
            }
        }
    }
}
