//! Snapshots: what was on the disk at one moment, and how the store saves and loads that.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use rustix::fs::{FileType, RawMode};

use super::codec::{self, StoredPath, path_bytes};
use super::rules::{Rules, Tracking};
use super::state::{Hash, State};
use super::store::Sql;

/// The state of the scanned paths at one moment, as a listing for each folder. The content of a
/// folder without a listing is unknown.
///
/// The listing of the empty path is special: its entries are the paths at which the scan started,
/// and their names are absolute paths.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub listings: HashMap<PathBuf, Arc<Listing>>,
}

/// The entries of one folder. Successive snapshots share the listings that did not change.
#[derive(Debug, Clone)]
pub struct Listing {
    /// Sorted by name.
    pub entries: Vec<Entry>,
    /// The ignore rules in force in the folder. They are not stored.
    pub rules: Option<Arc<Rules>>,
}

/// One name in a folder, with its state and its stamp.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: OsString,
    pub state: State,
    pub stamp: Stamp,
    /// Whether the file was as new as the scan, so that it could change again without changing its
    /// stamp. The next scan reads such a file again.
    pub racy: bool,
    pub secret: Option<Secret>,
}

/// The content of a secret file, which a snapshot holds only in memory. The content is `None` in a
/// snapshot that was loaded from the store.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(pub Option<Arc<[u8]>>);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret")
    }
}

impl Entry {
    pub fn secret_content(&self) -> Option<&Arc<[u8]>> {
        self.secret.as_ref()?.0.as_ref()
    }
}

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
}

impl Listing {
    /// The listing of `folder` in the stored snapshot of the whole project.
    pub fn load(db: &Connection, folder: &Path) -> Sql<Option<Self>> {
        let mut query =
            db.prepare_cached("SELECT entries FROM listings WHERE shelf = ? AND folder = ?")?;
        let mut rows = query.query((SnapshotSlot::Tree as u8, path_bytes(folder)))?;
        Ok(rows.next()?.and_then(|row| Self::decode(row.get_ref(0).ok()?)))
    }

    fn decode(entries: ValueRef<'_>) -> Option<Self> {
        Some(Self { entries: codec::decode_listing(entries.as_blob().ok()?)?, rules: None })
    }

    /// How git sees `path`, which is one of the entries.
    pub fn tracking(&self, path: &Path, entry: &Entry) -> Tracking {
        let rules = self.rules.as_ref();
        rules.map_or(Tracking::Untracked, |rules| rules.tracking(path, entry.stamp.is_folder()))
    }

    pub fn get(&self, name: &OsStr) -> Option<&Entry> {
        let index = self.entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name)).ok()?;
        self.entries.get(index)
    }
}

/// One of the two snapshots that the store holds. The number is the value of the column
/// `listings.shelf`.
#[derive(Debug, Clone, Copy)]
pub enum SnapshotSlot {
    /// The latest snapshot of the whole project. It spares the next scan from reading unchanged
    /// files, and an open command's step started from it.
    Tree = 0,
    /// The snapshot from which a file tool's open step started.
    Targets = 1,
}

impl Snapshot {
    pub fn listing(&self, folder: &Path) -> Option<&Arc<Listing>> {
        self.listings.get(folder)
    }

    /// Whether the snapshot knows all that is in `folder`, which may be that there is no such folder.
    pub fn covers_folder(&self, folder: &Path) -> bool {
        match self.entry(folder).map(|entry| &entry.state) {
            Some(State::Folder { .. }) => self.listing(folder).is_some(),
            Some(state) => state.hash().is_some(),
            None => folder.parent().is_some_and(|parent| self.covers_folder(parent)),
        }
    }

    pub fn starts(&self) -> Vec<PathBuf> {
        let entries = self.listing(Path::new("")).into_iter().flat_map(|top| &top.entries);
        entries.map(|entry| PathBuf::from(&entry.name)).collect()
    }

    /// Every entry, with its folder and that folder's listing.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, &Listing, &Entry)> {
        self.listings.iter().flat_map(|(folder, listing)| {
            listing.entries.iter().map(move |entry| (folder.as_path(), &**listing, entry))
        })
    }

    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        let as_start = || self.listing(Path::new(""))?.get(path.as_os_str());
        let in_folder = || self.listing(path.parent()?)?.get(path.file_name()?);
        in_folder().or_else(as_start)
    }

    /// The content that the snapshot needs the store to hold.
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        let plain = self.entries().filter(|(.., entry)| entry.secret.is_none());
        plain.filter_map(|(.., entry)| entry.state.hash())
    }

    /// Loads the snapshot in `slot`. A listing that cannot be decoded is skipped, so its folder's
    /// content is unknown.
    pub fn load(db: &Connection, slot: SnapshotSlot) -> Sql<Self> {
        let mut query =
            db.prepare_cached("SELECT folder, entries FROM listings WHERE shelf = ?")?;
        let (mut rows, mut listings) = (query.query([slot as u8])?, HashMap::new());
        while let Some(row) = rows.next()? {
            if let Some(listing) = Listing::decode(row.get_ref(1)?) {
                listings.insert(row.get::<_, StoredPath>(0)?.0, Arc::new(listing));
            }
        }
        Ok(Self { listings })
    }

    /// Replaces the snapshot in `slot` with this one. If the caller passes the slot's current
    /// snapshot as `stored`, only the differences are written. Returns whether any row changed.
    pub fn save(&self, db: &Connection, slot: SnapshotSlot, stored: Option<&Self>) -> Sql<bool> {
        let mut rows = 0;
        if let Some(stored) = stored {
            let mut delete =
                db.prepare_cached("DELETE FROM listings WHERE shelf = ? AND folder = ?")?;
            for folder in stored.listings.keys().filter(|&folder| self.listing(folder).is_none()) {
                rows += delete.execute((slot as u8, path_bytes(folder)))?;
            }
        } else {
            rows += db.execute("DELETE FROM listings WHERE shelf = ?", [slot as u8])?;
        }
        let mut replace = db.prepare_cached("REPLACE INTO listings VALUES (?, ?, ?)")?;
        for (folder, listing) in &self.listings {
            let same =
                |old: &Arc<Listing>| Arc::ptr_eq(old, listing) || old.entries == listing.entries;
            if !stored.and_then(|stored| stored.listing(folder)).is_some_and(same) {
                let entries = codec::encode_listing(&listing.entries);
                rows += replace.execute((slot as u8, path_bytes(folder), entries))?;
            }
        }
        Ok(rows > 0)
    }
}
