//! Snapshots: what was on the disk at one moment, and how the store saves and loads that.

use std::ffi::{OsStr, OsString};
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::GapReason;
use super::codec::{self, StoredPath, path_bytes};
use super::rules::{Rules, Tracking};
use super::stamp::Stamp;
use super::state::{Hash, State};
use super::store::Sql;

/// The state of a file that has not been read yet. The file keeps this state if the store has no
/// room for it.
pub const UNREAD: State = State::Uncaptured(GapReason::StoreFull);

/// The state of the scanned paths at one moment, as a tree of listings. Successive snapshots share
/// every folder in which nothing changed, so copying, comparing and saving one cost what changed.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Its entries are the paths at which the scan started, and their names are absolute paths. It is
    /// the listing of the empty path.
    top: Arc<Listing>,
}

/// The entries of one folder.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    entries: Vec<Entry>,
    /// The ignore rules in force in the folder. They are not stored.
    pub rules: Option<Arc<Rules>>,
    totals: OnceLock<Totals>,
}

/// One name in a folder, with its state and its stamp.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: OsString,
    pub state: State,
    pub stamp: Stamp,
    /// Whether the file was as new as the scan, so that it could change again without changing its
    /// stamp. The next scan reads such a file again.
    pub racy: bool,
    pub secret: Option<Secret>,
    /// The content of a folder without a listing is unknown.
    pub listing: Option<Arc<Listing>>,
}

/// Equal entries share their listing.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        let Self { name, state, stamp, racy, secret, listing } = self;
        (name, state, stamp, racy, secret)
            == (&other.name, &other.state, &other.stamp, &other.racy, &other.secret)
            && is_shared(listing.as_ref(), other.listing.as_ref())
    }
}

/// Whether two listings are one, or both are missing. Nothing in or below them differs then.
pub fn is_shared(one: Option<&Arc<Listing>>, other: Option<&Arc<Listing>>) -> bool {
    one.map(Arc::as_ptr) == other.map(Arc::as_ptr)
}

/// The kinds of entry that are rare enough to be found without a look at every folder.
#[derive(Debug, Clone, Copy)]
pub enum Rare {
    Secret,
    Link,
    /// A `.git`.
    Repository,
    /// A folder that is left out.
    LeftOut,
    /// What the user may need and the snapshot has no copy of, which includes the [`UNREAD`] files.
    Uncovered,
}

impl Rare {
    const ALL: [Self; 5] =
        [Self::Secret, Self::Link, Self::Repository, Self::LeftOut, Self::Uncovered];

    fn includes(self, entry: &Entry) -> bool {
        match self {
            Self::Secret => entry.secret.is_some(),
            Self::Link => matches!(entry.state, State::Link(_)),
            Self::Repository => entry.name == ".git",
            Self::LeftOut => entry.state.gap().is_some() && entry.stamp.is_folder(),
            Self::Uncovered => entry.state.gap().is_some_and(GapReason::may_be_needed),
        }
    }
}

/// The sums over a folder and all that is below it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub entries: usize,
    /// The size of the files that are read, or are yet to be.
    pub size: u64,
    has: [bool; Rare::ALL.len()],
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

impl Listing {
    /// `entries` must be sorted by name.
    pub fn new(entries: Vec<Entry>, rules: Option<Arc<Rules>>) -> Self {
        Self { entries, rules, totals: OnceLock::new() }
    }

    /// The entries, sorted by name.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The listing of `folder` in the stored snapshot of the whole project.
    pub fn load(db: &Connection, folder: &Path) -> Sql<Option<Self>> {
        let mut query =
            db.prepare_cached("SELECT entries FROM listings WHERE shelf = ? AND folder = ?")?;
        let mut rows = query.query((SnapshotSlot::Tree as u8, path_bytes(folder)))?;
        Ok(rows.next()?.and_then(|row| Self::decode(row.get_ref(0).ok()?)))
    }

    fn decode(entries: ValueRef<'_>) -> Option<Self> {
        Some(Self::new(codec::decode_listing(entries.as_blob().ok()?)?, None))
    }

    /// How git sees `path`, which is one of the entries.
    pub fn tracking(&self, path: &Path, entry: &Entry) -> Tracking {
        let rules = self.rules.as_ref();
        rules.map_or(Tracking::Untracked, |rules| rules.tracking(path, entry.stamp.is_folder()))
    }

    pub fn get(&self, name: &OsStr) -> Option<&Entry> {
        self.entries.get(self.position(name)?)
    }

    /// The entry `name` of a listing that no other snapshot shares any more.
    fn get_mut<'a>(listing: &'a mut Arc<Self>, name: &OsStr) -> Option<&'a mut Entry> {
        let (position, listing) = (listing.position(name)?, Arc::make_mut(listing));
        listing.totals.take();
        listing.entries.get_mut(position)
    }

    fn position(&self, name: &OsStr) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name)).ok()
    }

    fn subfolders(&self) -> impl Iterator<Item = (&OsStr, &Arc<Self>)> {
        self.entries.iter().filter_map(|entry| Some((&*entry.name, entry.listing.as_ref()?)))
    }

    fn totals(&self) -> Totals {
        *self.totals.get_or_init(|| {
            let mut sum = Totals::default();
            for entry in &self.entries {
                let below = entry.listing.as_ref().map(|it| it.totals()).unwrap_or_default();
                let is_read = entry.state == UNREAD || entry.state.hash().is_some();
                sum.entries += 1 + below.entries;
                sum.size += below.size + if is_read { entry.stamp.size } else { 0 };
                for kind in Rare::ALL {
                    sum.has[kind as usize] |= below.has[kind as usize] || kind.includes(entry);
                }
            }
            sum
        })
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
    /// A snapshot that knows the paths at which its scan starts, whose names are absolute paths.
    pub fn new(top: Arc<Listing>) -> Self {
        Self { top }
    }

    pub fn top(&self) -> &Arc<Listing> {
        &self.top
    }

    /// Whether `other` is this very snapshot, or a clone of it.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.top, &other.top)
    }

    pub fn totals(&self) -> Totals {
        self.top.totals()
    }

    pub fn starts(&self) -> Vec<PathBuf> {
        self.top.entries.iter().map(|entry| PathBuf::from(&entry.name)).collect()
    }

    /// Splits `path` into the nearest start and the rest.
    fn split<'a>(&self, path: &'a Path) -> Option<(&'a OsStr, &'a Path)> {
        let start = path.ancestors().find(|start| self.top.get(start.as_os_str()).is_some())?;
        Some((start.as_os_str(), path.strip_prefix(start).ok()?))
    }

    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        let (start, rest) = self.split(path)?;
        rest.iter().try_fold(self.top.get(start)?, |entry, name| entry.listing.as_ref()?.get(name))
    }

    pub fn entry_mut(&mut self, path: &Path) -> Option<&mut Entry> {
        let (start, rest) = self.split(path)?;
        let start = Listing::get_mut(&mut self.top, start)?;
        rest.iter().try_fold(start, |entry, name| Listing::get_mut(entry.listing.as_mut()?, name))
    }

    pub fn listing(&self, folder: &Path) -> Option<&Arc<Listing>> {
        self.entry(folder)?.listing.as_ref()
    }

    /// Sets what is known to be in `folder`. Does nothing unless the folder above has an entry for it.
    pub fn set_listing(&mut self, folder: &Path, listing: Option<Arc<Listing>>) {
        if !is_shared(self.listing(folder), listing.as_ref())
            && let Some(entry) = self.entry_mut(folder)
        {
            entry.listing = listing;
        }
    }

    /// How git sees `path`, if that is in a folder that the snapshot has listed.
    pub fn tracking(&self, path: &Path) -> Option<Tracking> {
        Some(self.listing(path.parent()?)?.tracking(path, self.entry(path)?))
    }

    /// Whether the snapshot knows all that is in `folder`, which may be that there is no such folder.
    pub fn covers_folder(&self, folder: &Path) -> bool {
        match self.entry(folder) {
            Some(Entry { state: State::Folder { .. }, listing, .. }) => listing.is_some(),
            Some(entry) => entry.state.hash().is_some(),
            None => folder.parent().is_some_and(|parent| self.covers_folder(parent)),
        }
    }

    /// The entries that are `wanted`, each with its path and the listing that holds it.
    pub fn find(
        &self,
        wanted: impl Fn(&Entry) -> bool,
    ) -> impl Iterator<Item = (PathBuf, &Listing, &Entry)> {
        self.search(|_| true, wanted)
    }

    /// Like [`Self::find`], but passes over the folders that hold nothing of that `kind`.
    pub fn find_rare(&self, kind: Rare) -> impl Iterator<Item = (PathBuf, &Listing, &Entry)> {
        self.search(move |it| it.totals().has[kind as usize], move |entry| kind.includes(entry))
    }

    fn search(
        &self,
        enters: impl Fn(&Listing) -> bool,
        wanted: impl Fn(&Entry) -> bool,
    ) -> impl Iterator<Item = (PathBuf, &Listing, &Entry)> {
        // The folders that have been entered, each with its name and the entries that are left.
        let mut open = vec![(OsStr::new(""), &*self.top, self.top.entries.iter())];
        iter::from_fn(move || {
            loop {
                let (_, listing, entries) = open.last_mut()?;
                let (listing, Some(entry)) = (*listing, entries.next()) else {
                    open.pop();
                    continue;
                };
                let path = || open.iter().map(|it| it.0).chain([&*entry.name]).collect();
                let found = wanted(entry).then(path);
                if let Some(below) = entry.listing.as_deref().filter(|below| enters(below)) {
                    open.push((&entry.name, below, below.entries.iter()));
                }
                if let Some(path) = found {
                    return Some((path, listing, entry));
                }
            }
        })
    }

    /// The folders whose listings may not be as in the `earlier` snapshot.
    pub fn folders_changed_since(&self, earlier: &Self) -> Vec<PathBuf> {
        let (mut changed, mut pending) = (Vec::new(), Vec::new());
        pending.push((PathBuf::new(), Some(&earlier.top), Some(&self.top)));
        while let Some((folder, old, new)) = pending.pop() {
            let below = changed_subfolders(old, new);
            pending.extend(below.map(|(name, old, new)| (folder.join(name), old, new)));
            changed.push(folder);
        }
        changed
    }

    /// The content that the snapshot needs the store to hold.
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        self.find(|entry| entry.secret.is_none()).filter_map(|(.., entry)| entry.state.hash())
    }

    /// Loads the snapshot in `slot`. A listing that cannot be decoded is skipped, so its folder's
    /// content is unknown.
    pub fn load(db: &Connection, slot: SnapshotSlot) -> Sql<Self> {
        // In this order, a folder comes before those in it.
        let sql = "SELECT folder, entries FROM listings WHERE shelf = ? ORDER BY folder";
        let (mut query, mut snapshot) = (db.prepare_cached(sql)?, Self::default());
        let mut rows = query.query([slot as u8])?;
        while let Some(row) = rows.next()? {
            let (StoredPath(folder), listing) = (row.get(0)?, Listing::decode(row.get_ref(1)?));
            match folder.as_os_str().is_empty() {
                true => snapshot.top = Arc::new(listing.unwrap_or_default()),
                false => snapshot.set_listing(&folder, listing.map(Arc::new)),
            }
        }
        Ok(snapshot)
    }

    /// Replaces the snapshot in `slot` with this one. If the caller passes the slot's current
    /// snapshot as `stored`, only the differences are written. Returns whether any row changed.
    pub fn save(&self, db: &Connection, slot: SnapshotSlot, stored: Option<&Self>) -> Sql<bool> {
        let stored = stored.filter(|stored| stored.starts() == self.starts());
        let mut rows = match stored {
            Some(_) => 0,
            None => {
                db.prepare_cached("DELETE FROM listings WHERE shelf = ?")?.execute([slot as u8])?
            }
        };
        let mut delete =
            db.prepare_cached("DELETE FROM listings WHERE shelf = ? AND folder = ?")?;
        let mut replace = db.prepare_cached("REPLACE INTO listings VALUES (?, ?, ?)")?;
        let top = Some(&self.top).filter(|top| !top.entries.is_empty());
        let mut folders = vec![(PathBuf::new(), stored.map(Self::top), top)];
        while let Some((folder, old, new)) = folders.pop() {
            let [old_row, new_row] = [old, new].map(|it| Some(codec::encode_listing(&it?.entries)));
            rows += match &new_row {
                _ if old_row == new_row => 0,
                Some(row) => replace.execute((slot as u8, path_bytes(&folder), row))?,
                None => delete.execute((slot as u8, path_bytes(&folder)))?,
            };
            for (name, old, new) in changed_subfolders(old, new) {
                folders.push((folder.join(name), old, new));
            }
        }
        Ok(rows > 0)
    }
}

/// The subfolders of two listings of one folder that are not shared, each with its listing in both.
fn changed_subfolders<'a>(
    olds: Option<&'a Arc<Listing>>,
    news: Option<&'a Arc<Listing>>,
) -> impl Iterator<Item = (&'a OsStr, Option<&'a Arc<Listing>>, Option<&'a Arc<Listing>>)> {
    let all =
        |listing: Option<&'a Arc<Listing>>| listing.into_iter().flat_map(|it| it.subfolders());
    let one = |listing: Option<&'a Arc<Listing>>, name| listing?.get(name)?.listing.as_ref();
    let kept_or_gone = all(olds).map(move |(name, old)| (name, Some(old), one(news, name)));
    let added = all(news).filter(move |(name, _)| one(olds, name).is_none());
    let added = added.map(|(name, new)| (name, None, Some(new)));
    kept_or_gone.filter(|&(_, old, new)| !is_shared(old, new)).chain(added)
}
