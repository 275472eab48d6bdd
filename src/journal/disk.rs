//! Reading single paths, following no link and taking names exactly.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::snapshot::Stamp;
use super::state::{State, Version};
use super::{GapReason, Journal};

/// The bytes of a regular file. Never waits on a FIFO that has taken its place.
pub fn read_regular(path: &Path, limit: u64) -> Result<Vec<u8>, GapReason> {
    let unreadable = |_: io::Error| GapReason::Unreadable;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(GapReason::Special);
    }
    if metadata.len() > limit {
        return Err(GapReason::TooLarge);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > limit { Err(GapReason::TooLarge) } else { Ok(bytes) }
}

/// Whether an error means that nothing is at the path.
pub fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The state of something that exists and is no regular file.
pub fn irregular_state(path: impl FnOnce() -> PathBuf, stamp: Stamp) -> State {
    match stamp.file_type() {
        FileType::Directory => State::Folder { mode: stamp.permissions() },
        FileType::Symlink => {
            fs::read_link(path()).map_or(State::Uncaptured(GapReason::Unreadable), State::Link)
        }
        _ => State::Uncaptured(GapReason::Special),
    }
}

impl Journal {
    /// What the system finds at `path`, whose folders are taken on trust.
    pub(super) fn read_path(&self, path: &Path) -> Version {
        let stamp = match fs::symlink_metadata(path) {
            Ok(metadata) => Stamp::of(&metadata),
            Err(error) if is_absence(&error) => return State::Absent.into(),
            Err(_) => return State::Uncaptured(GapReason::Unreadable).into(),
        };
        if self.project.is_sensitive(path) {
            return State::Uncaptured(GapReason::Sensitive).into();
        }
        if stamp.file_type() != FileType::RegularFile {
            return irregular_state(|| path.to_owned(), stamp).into();
        }
        match read_regular(path, self.limits.max_file) {
            Ok(bytes) => Version::file(bytes, stamp.permissions()),
            Err(reason) => State::Uncaptured(reason).into(),
        }
    }
}

/// A view of the disk that remembers the folders it has seen. Make a new one after writing.
pub struct Disk<'a> {
    journal: &'a Journal,
    folders: HashMap<PathBuf, Names>,
}

enum Names {
    /// Absent, or a file or link.
    NoFolder,
    Listed(HashSet<OsString>),
    Unlisted,
}

impl<'a> Disk<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        Self { journal, folders: HashMap::new() }
    }

    /// A path is absent if it leads through a link, or if only another spelling of it exists.
    pub fn look(&mut self, path: &Path) -> Version {
        if self.may_exist(path) { self.journal.read_path(path) } else { State::Absent.into() }
    }

    /// The names in a folder, if it is one and can be read.
    pub fn names(&mut self, folder: &Path) -> Option<&HashSet<OsString>> {
        if let Names::Listed(names) = self.folder(folder) { Some(names) } else { None }
    }

    /// `path` as its folders spell it, which can differ where the file system ignores case.
    pub fn spelling(&mut self, path: &Path) -> PathBuf {
        path.iter().fold(PathBuf::new(), |folder, name| {
            self.other_spelling(&folder, name).unwrap_or_else(|| folder.join(name))
        })
    }

    fn other_spelling(&mut self, folder: &Path, name: &OsStr) -> Option<PathBuf> {
        let inode = |path: &Path| fs::symlink_metadata(path).ok().map(|metadata| metadata.ino());
        let given = folder.join(name);
        let found = inode(&given).filter(|_| !self.may_exist(&given))?;
        let names = self.names(folder)?;
        let fold = |name: &OsStr| name.to_string_lossy().to_lowercase();
        // Case first, as FUSE gives each spelling an inode. The inode finds another Unicode form.
        let by_case = names.iter().find(|listed| fold(listed) == fold(name));
        let by_inode = || names.iter().find(|listed| inode(&folder.join(listed)) == Some(found));
        by_case.or_else(by_inode).map(|listed| folder.join(listed))
    }

    fn may_exist(&mut self, path: &Path) -> bool {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return true };
        let holds = |names: &Names, name: &OsStr| match names {
            Names::NoFolder => false,
            Names::Listed(names) => names.contains(name),
            Names::Unlisted => true,
        };
        // The way to the project is known to be spelled right, and may lead through huge folders.
        if self.journal.project.roots().iter().any(|root| root.starts_with(path)) {
            return self.may_exist(parent) && !parent.is_symlink();
        }
        holds(self.folder(parent), name)
    }

    fn folder(&mut self, folder: &Path) -> &Names {
        if !self.folders.contains_key(folder) {
            let names = if self.may_exist(folder) { list(folder) } else { Names::NoFolder };
            self.folders.insert(folder.to_owned(), names);
        }
        &self.folders[folder]
    }
}

fn list(folder: &Path) -> Names {
    match fs::symlink_metadata(folder) {
        Ok(metadata) if !metadata.is_dir() => Names::NoFolder,
        Err(error) if is_absence(&error) => Names::NoFolder,
        _ => fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect())
            .map_or(Names::Unlisted, Names::Listed),
    }
}
