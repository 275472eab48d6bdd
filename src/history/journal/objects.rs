//! Content that the store keeps as files, each named by its hash: large files, and secrets.
//!
//! Secrets are not in the database, where deleted bytes would linger in free pages and the log.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::disk::hash_regular;
use super::stamp::Stamp;
use super::state::Hash;
use crate::config::create_private_folder;
use crate::process;

/// How long stored secrets and parked folders are kept.
pub const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// A private folder of files, each named by the hash of its content.
pub struct Objects {
    folder: PathBuf,
}

impl Objects {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn secrets_in(store: &Path) -> Self {
        Self::new(store.join("secrets"))
    }

    pub fn path(&self, hash: Hash) -> PathBuf {
        self.folder.join(hash.to_string())
    }

    pub fn sizes(&self) -> HashMap<Hash, u64> {
        let size = |entry: fs::DirEntry| {
            Some((Hash::from_hex(entry.file_name().as_bytes())?, entry.metadata().ok()?.len()))
        };
        self.files().filter_map(size).collect()
    }

    pub fn is_intact(&self, hash: Hash) -> bool {
        hash_regular(&self.path(hash), u64::MAX) == Ok(hash)
    }

    /// The content with this hash, if its file exists and is intact.
    pub fn read(&self, hash: Hash) -> Option<Vec<u8>> {
        fs::read(self.path(hash)).ok().filter(|bytes| Hash::of(bytes) == hash)
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<()> {
        let mut temp = self.temp()?;
        temp.write_all(bytes)?;
        self.persist(temp, Hash::of(bytes))
    }

    /// Copies `file` into the folder, and returns the hash of the copy. Where the file system
    /// allows, the two files share blocks until one is changed. They never share an inode.
    pub fn copy(&self, file: &Path) -> io::Result<Hash> {
        let temp = self.temp()?;
        fs::copy(file, temp.path())?;
        fs::set_permissions(temp.path(), Permissions::from_mode(0o600))?;
        let copy = File::open(temp.path())?;
        let hash = Hash::of_stream(&copy, copy.metadata()?.len())?;
        self.persist(temp, hash).map(|()| hash)
    }

    /// Hard-links the file for `hash` from `other`, if `other` has one. The file keeps its mtime,
    /// so a secret expires no later than it would have.
    pub fn share(&self, other: &Self, hash: Hash) -> io::Result<()> {
        if !other.path(hash).exists() || self.path(hash).exists() {
            return Ok(());
        }
        create_private_folder(&self.folder)?;
        fs::hard_link(other.path(hash), self.path(hash))
    }

    pub fn remove(&self, hash: Hash) {
        _ = fs::remove_file(self.path(hash));
    }

    /// Removes the files that were last written more than `age` ago, and for which `is_due` holds.
    pub fn remove_older_than(&self, age: Duration, is_due: impl Fn(Option<Hash>) -> bool) {
        let limit = process::now() - age.as_nanos() as i64;
        for file in self.files() {
            let is_old = Stamp::at(&file.path()).is_some_and(|stamp| stamp.modified < limit);
            if is_old && is_due(Hash::from_hex(file.file_name().as_bytes())) {
                _ = fs::remove_file(file.path());
            }
        }
    }

    fn temp(&self) -> io::Result<NamedTempFile> {
        create_private_folder(&self.folder)?;
        NamedTempFile::new_in(&self.folder)
    }

    fn persist(&self, temp: NamedTempFile, hash: Hash) -> io::Result<()> {
        temp.as_file().sync_all()?;
        temp.persist(self.path(hash))?;
        File::open(&self.folder)?.sync_all()
    }

    fn files(&self) -> impl Iterator<Item = fs::DirEntry> + use<> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten()
    }
}
