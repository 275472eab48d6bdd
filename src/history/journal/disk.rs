//! Reading single paths from the disk. No link is followed, and a name must match exactly, even on
//! a file system that ignores case.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::access::Access;
use super::stamp::Stamp;
use super::state::{Body, Hash, State, Version};
use super::{GapReason, Journal};

/// The bytes of a regular file of at most `limit` bytes.
pub fn read_regular(path: &Path, limit: u64) -> Result<Vec<u8>, GapReason> {
    let (file, size) = open_regular(path, limit)?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes).map_err(|_| GapReason::Unreadable)?;
    if bytes.len() as u64 > limit { Err(GapReason::TooLarge) } else { Ok(bytes) }
}

/// The hash of a regular file of at most `limit` bytes, in bounded memory.
pub fn hash_regular(path: &Path, limit: u64) -> Result<Hash, GapReason> {
    let (file, size) = open_regular(path, limit)?;
    Hash::of_stream(file, size).map_err(|_| GapReason::Unreadable)
}

/// Opens a regular file of at most `limit` bytes, and returns it with its size. This never blocks,
/// even if a FIFO has replaced the file.
pub fn open_regular(path: &Path, limit: u64) -> Result<(File, u64), GapReason> {
    let unreadable = |_: io::Error| GapReason::Unreadable;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).map_err(unreadable)?;
    match file.metadata().map_err(unreadable)? {
        metadata if !metadata.is_file() => Err(GapReason::Special),
        metadata if metadata.len() > limit => Err(GapReason::TooLarge),
        metadata => Ok((file, metadata.len())),
    }
}

/// Has the system begin to write a changed file to the disk, and does not wait for that.
///
/// A command's write through a memory map is counted only if the page was clean until then.
pub fn start_flush(path: &Path) {
    #[cfg(target_os = "linux")]
    if let Ok((file, _)) = open_regular(path, u64::MAX) {
        use std::os::fd::AsRawFd;
        // SAFETY: the call takes no pointer, and the descriptor is open.
        unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = path;
}

/// Whether an error means that nothing is at the path.
pub fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The state of a path that exists and is not a regular file.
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
    /// Reads what is at `path`. Unlike [`Disk::read`], this does not check the folders above `path`
    /// for links or for their spelling.
    pub(in crate::history) fn read_path(&self, path: &Path) -> Version {
        let stamp = match fs::symlink_metadata(path) {
            Ok(metadata) => Stamp::of(&metadata),
            Err(error) if is_absence(&error) => return State::Absent.into(),
            Err(_) => return State::Uncaptured(GapReason::Unreadable).into(),
        };
        if stamp.file_type() != FileType::RegularFile {
            return irregular_state(|| path.to_owned(), stamp).into();
        }
        let state = match hash_regular(path, self.limits.max_file) {
            Ok(hash) => State::File { hash, mode: stamp.permissions() },
            Err(reason) => State::Uncaptured(reason),
        };
        Version { state, body: Body::OnDisk(path.to_owned()) }
    }
}

/// A view of the disk that caches the names in each folder it lists. The cache is never refreshed,
/// so make a new view after writing.
pub struct Disk<'a> {
    journal: &'a Journal,
    folders: HashMap<PathBuf, Names>,
    access: Access,
}

/// The result of listing a folder.
enum Names {
    /// The path is absent, or is a file or a link.
    NoFolder,
    Listed(HashSet<OsString>),
    /// The folder cannot be listed, so any name may exist in it.
    Unlisted,
}

impl<'a> Disk<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        Self { journal, folders: HashMap::new(), access: Access::default() }
    }

    /// Reads what is at `path`. The path counts as absent if it leads through a link, or if only
    /// another spelling of it exists.
    pub fn read(&mut self, path: &Path) -> Version {
        if !self.may_exist(path) {
            return State::Absent.into();
        }
        let mut found = self.journal.read_path(path);
        if let State::File { mode, .. } | State::Folder { mode } = &mut found.state {
            *mode = self.access.real_mode(path).unwrap_or(*mode);
        }
        found
    }

    /// Like [`Self::read`], for a path that a step left in the state `expected`.
    ///
    /// If that step removed the owner's read permission, the path is made readable for as long as
    /// this view exists. So read a folder before the paths in it. If `expected` is opaque, whatever
    /// exists at the path is assumed to match.
    pub fn read_expecting(&mut self, path: &Path, expected: &State) -> Version {
        match (expected, self.stamp(path)) {
            (State::Opaque { .. }, Some(_)) => return expected.clone().into(),
            (&(State::File { mode, .. } | State::Folder { mode }), Some(stamp))
                if mode == stamp.permissions() =>
            {
                self.access.make_readable(path, stamp);
            }
            _ => {}
        }
        self.read(path)
    }

    pub fn stamp(&mut self, path: &Path) -> Option<Stamp> {
        self.may_exist(path).then(|| Stamp::at(path))?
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
        // Match by case first, since FUSE gives each spelling its own inode. Matching by inode
        // finds a name in another Unicode form.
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
        // The project's roots and their ancestors are known to be spelled right, and listing the
        // ancestors could be slow.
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
