//! The second half of a scan: reading the files that the walk found new or changed, and storing
//! their content.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::access::Access;
use super::clock::Clock;
use super::content::MAX_LOADED;
use super::disk::{hash_regular, read_regular, start_flush};
use super::rules::{Checkout, Tracking};
use super::snapshot::{Entry, Listing, Rare, Secret, Snapshot, UNREAD};
use super::state::{Hash, State};
use super::store::put_blob;
use super::walk::{Pass, Walk};
use super::watch::{Extent, Suspects, Watcher};
use super::{Error, GapReason, Journal, secrets};
use crate::config::has_less_room;
use crate::util::parallel;

/// How much is read and stored at a time. Other users of the database wait for one batch at most.
const BATCH_BYTES: u64 = 4 << 20;
const BATCH_FILES: usize = 512;

/// A scan flushes the changed files only if there are at most this many, since more would take too
/// long. [`start_flush`] says why files are flushed.
const MAX_FLUSHED: usize = 100;

/// The most bytes of secrets that a snapshot holds in memory.
const MAX_SECRETS: u64 = 64 << 20;

/// A large file is copied only if this much room remains on the disk afterwards.
const SPARE_DISK: u64 = 256 << 20;

/// A snapshot that has just been taken.
pub struct Scan {
    pub snapshot: Snapshot,
    /// When the scan began.
    pub clock: Clock,
    /// `false` if the scan stopped at [`super::walk::MAX_ENTRIES`].
    pub is_complete: bool,
    /// Where the scan has looked in the end.
    pub extent: Extent,
}

impl Journal {
    /// Takes a snapshot of `starts`, and stores as much content as the store's cap allows. Files
    /// that have not changed since `previous` are not read again.
    pub(super) fn scan(
        &self,
        starts: &[PathBuf],
        previous: &Snapshot,
        pass: Pass,
    ) -> Result<Scan, Error> {
        self.scan_with(None, starts, previous, pass, Extent::Full)
    }

    /// Like [`Self::scan`], with the help of a `watcher` that has seen the earlier scans.
    pub(super) fn scan_with(
        &self,
        mut watcher: Option<&mut Watcher>,
        starts: &[PathBuf],
        previous: &Snapshot,
        pass: Pass,
        wanted: Extent,
    ) -> Result<Scan, Error> {
        let roots = if starts == self.project.roots() { starts } else { &[] };
        let (clock, access) = (&Clock::read(self, roots)?, &Access::default());
        let mut walk = |wanted| {
            let suspects = watcher.as_mut().and_then(|watcher| watcher.begin(previous, wanted));
            let (watcher, left_out) = (watcher.as_deref(), OnceLock::new());
            let walk =
                Walk { journal: self, starts, previous, pass, clock, access, watcher, left_out };
            let walked = walk.run(suspects.as_ref().unwrap_or(&Suspects::Anything))?;
            let extent = if suspects.is_some() { Extent::Changed } else { Extent::Full };
            Ok::<_, Error>((walked, extent, watcher.is_some_and(Watcher::has_new_link)))
        };
        let ((mut snapshot, is_complete), extent, _) = match walk(wanted)? {
            // A file has gained a link, and only a full scan finds its other names.
            (_, Extent::Changed, true) => walk(Extent::Full)?,
            walked => walked,
        };
        let mut unread = self.unread_files(&snapshot, previous, pass);
        if roots.is_empty() {
            self.mark_known_secrets(&mut unread)?;
        }
        if unread.len() <= MAX_FLUSHED {
            unread
                .iter()
                .filter(|file| file.size <= BATCH_BYTES)
                .for_each(|it| start_flush(&it.path));
        }
        if !unread.is_empty() && (is_complete || pass == Pass::After) {
            Capture::new(self, &mut snapshot, previous, pass).run(unread)?;
        }
        if let Some(watcher) = watcher {
            // The next scan tries again to read what this one could not.
            let failed = snapshot.find_rare(Rare::Uncovered);
            let failed =
                failed.filter(|(_, it, entry)| it.rules.is_some() && !entry.stamp.is_folder());
            failed.for_each(|(path, ..)| watcher.recheck(&path));
        }
        Ok(Scan { snapshot, clock: clock.clone(), is_complete, extent })
    }

    fn unread_files(&self, snapshot: &Snapshot, previous: &Snapshot, pass: Pass) -> Vec<Unread> {
        let linked = LazyCell::new(|| secrets::linked(&self.project, snapshot));
        let mut unread = Vec::new();
        for (path, listing, entry) in snapshot.find_rare(Rare::Uncovered) {
            let old = previous.entry(&path);
            let is_as_left_out = |old: &Entry| old.state == UNREAD && old.stamp == entry.stamp;
            if entry.state != UNREAD || (pass == Pass::After && old.is_some_and(is_as_left_out)) {
                continue;
            }
            let rules = listing.rules.as_ref();
            let staged = rules.and_then(|it| it.index()?.staged(&path).zip(it.checkout.clone()));
            // The `.git` of a submodule or a worktree is a file that holds just a path.
            let is_secret = (self.project.is_secret(&path) && entry.name != ".git")
                || old.is_some_and(|old| old.secret.is_some())
                || (secrets::is_suggested(entry)
                    && listing.tracking(&path, entry) == Tracking::Ignored)
                || linked.contains(&path);
            unread.push(Unread {
                path,
                size: entry.stamp.size,
                is_new: old.is_none(),
                previous_hash: old.and_then(|old| old.state.hash()),
                staged,
                is_secret,
            });
        }
        unread
    }

    /// Marks each of `files` that the stored snapshot of the whole project knows as a secret. A
    /// scan of a few paths could not recognise the copy of a secret by itself.
    fn mark_known_secrets(&self, files: &mut [Unread]) -> Result<(), Error> {
        for siblings in files.chunk_by_mut(|a, b| a.path.parent() == b.path.parent()) {
            let folder = siblings[0].path.parent().unwrap_or(&siblings[0].path);
            let Some(listing) = self.store.read(|db| Listing::load(db, folder))? else { continue };
            for file in siblings {
                let known = file.path.file_name().and_then(|name| listing.get(name));
                file.is_secret |= known.is_some_and(|entry| entry.secret.is_some());
            }
        }
        Ok(())
    }
}

/// A file that the walk left [`UNREAD`].
struct Unread {
    path: PathBuf,
    size: u64,
    /// Whether the previous snapshot had nothing at this path.
    is_new: bool,
    /// The hash that the previous snapshot had for this path. That content needs no new copy.
    previous_hash: Option<Hash>,
    /// The hash that git has staged for this path. That content may be borrowed from the
    /// repository.
    staged: Option<(Hash, Arc<Checkout>)>,
    is_secret: bool,
}

/// Reads files into a snapshot.
struct Capture<'a> {
    journal: &'a Journal,
    snapshot: &'a mut Snapshot,
    pass: Pass,
    /// Whether this is the project's first snapshot, in which every file is new.
    is_first: bool,
    /// The total size of the content that is copied for the snapshot so far.
    used: u64,
    /// The total size of the secrets that the snapshot holds in memory so far.
    held: u64,
    /// The content of the previous snapshot's secrets and of those read since, for recognising
    /// copies of them.
    secrets: secrets::Known,
}

impl<'a> Capture<'a> {
    fn new(
        journal: &'a Journal,
        snapshot: &'a mut Snapshot,
        previous: &Snapshot,
        pass: Pass,
    ) -> Self {
        let held =
            snapshot.find_rare(Rare::Secret).filter_map(|(.., entry)| entry.secret_content());
        let held = held.map(|secret| secret.len() as u64).sum();
        Self {
            journal,
            snapshot,
            pass,
            is_first: previous.starts().is_empty(),
            used: 0,
            held,
            secrets: secrets::Known::of(previous),
        }
    }

    fn run(mut self, mut files: Vec<Unread>) -> Result<(), Error> {
        if self.snapshot.totals().size > self.journal.limits.max_store {
            self.used = self.size_of_copies();
            // Not everything fits. Files that were covered come first, then files that git does not
            // ignore, then the smallest.
            files.sort_by_cached_key(|file| {
                let is_ignored = self.snapshot.tracking(&file.path) == Some(Tracking::Ignored);
                (file.previous_hash.is_none(), is_ignored, file.size)
            });
        }
        // Secrets are read first, so that copies of their new content are recognised in the other
        // files.
        files.sort_by_key(|file| !file.is_secret);
        let wanted = self.read(files)?;
        if !wanted.is_empty() {
            let lacking = self.borrow(wanted);
            self.read(lacking)?;
        }
        Ok(())
    }

    /// The size of the distinct content in the snapshot so far, not counting content that can be
    /// borrowed from git.
    fn size_of_copies(&self) -> u64 {
        let copies = self.snapshot.find(|_| true).filter_map(|(path, listing, entry)| {
            let (hash, index) = (entry.state.hash()?, listing.rules.as_ref()?.index());
            let staged = index.and_then(|index| index.staged(&path));
            (staged != Some(hash) || entry.stamp.size > MAX_LOADED)
                .then_some((hash, entry.stamp.size))
        });
        copies.collect::<HashMap<_, _>>().values().sum()
    }

    /// Whether the store has room for a copy of `file`. A file that was covered always has room.
    /// Files that the user has created since the last scan may exceed the cap by a quarter, so that
    /// they are covered even after a command has filled the store.
    fn has_room_for(&self, file: &Unread) -> bool {
        let cap = self.journal.limits.max_store;
        let is_users = self.pass == Pass::Before && file.is_new && !self.is_first;
        file.previous_hash.is_some()
            || self.used + file.size <= cap + if is_users { cap / 4 } else { 0 }
    }

    /// Reads `files` into the snapshot. Returns the files that were not copied because they may be
    /// borrowed from git.
    fn read(&mut self, files: Vec<Unread>) -> Result<Vec<Unread>, Error> {
        let (mut files, mut wanted) = (VecDeque::from(files), Vec::new());
        while !files.is_empty() {
            if self.pass == Pass::Before {
                self.journal.check_stopped()?;
            }
            let (mut batch, mut size) = (Vec::new(), 0);
            while size < BATCH_BYTES
                && batch.len() < BATCH_FILES
                && let Some(file) = files.pop_front()
            {
                if file.is_secret && (file.size > MAX_LOADED || self.held + file.size > MAX_SECRETS)
                {
                    self.set(&file, Err(GapReason::Sensitive));
                } else if file.size > MAX_LOADED && !batch.is_empty() {
                    // Finish the batch first, since the earlier files have priority for the room in
                    // the store.
                    files.push_front(file);
                    break;
                } else if file.size > MAX_LOADED {
                    size += file.size;
                    self.copy_large(&file);
                } else if file.is_secret || file.staged.is_some() || self.has_room_for(&file) {
                    size += file.size;
                    batch.push(file);
                }
            }
            self.read_batch(batch, &mut wanted)?;
        }
        Ok(wanted)
    }

    fn read_batch(&mut self, batch: Vec<Unread>, wanted: &mut Vec<Unread>) -> Result<(), Error> {
        let contents = parallel::map(&batch, |file| {
            read_regular(&file.path, MAX_LOADED).map(|bytes| (Hash::of(&bytes), bytes))
        });
        let mut copies = Vec::new();
        for (file, content) in batch.into_iter().zip(contents) {
            let staged = file.staged.as_ref().map(|staged| staged.0);
            match content {
                Err(reason) => _ = self.set(&file, Err(reason)),
                Ok((hash, bytes))
                    if file.is_secret || self.is_copy_of_secret(&file, hash, &bytes) =>
                {
                    let bytes = Arc::<[u8]>::from(bytes);
                    self.held += bytes.len() as u64;
                    if file.is_secret && !self.is_first {
                        self.secrets.add(&bytes);
                    }
                    self.set(&file, Ok(hash)).secret = Some(Secret(Some(bytes)));
                }
                Ok((hash, _)) if file.previous_hash == Some(hash) => {
                    self.used += if staged == Some(hash) { 0 } else { file.size };
                    self.set(&file, Ok(hash));
                }
                // Content is borrowed only before an action. What an action changed is copied at
                // once, so that no step depends on git.
                Ok((hash, _)) if staged == Some(hash) && self.pass == Pass::Before => {
                    self.set(&file, Ok(hash));
                    wanted.push(file);
                }
                Ok((hash, bytes)) if self.has_room_for(&file) => {
                    self.used += bytes.len() as u64;
                    self.set(&file, Ok(hash));
                    copies.push((hash, bytes));
                }
                Ok(_) => _ = self.set(&file, Err(GapReason::StoreFull)),
            }
        }
        if !copies.is_empty() {
            let store = &self.journal.store;
            store.write(|db| copies.iter().try_for_each(|(hash, it)| put_blob(db, *hash, it)))?;
        }
        Ok(())
    }

    fn is_copy_of_secret(&self, file: &Unread, hash: Hash, bytes: &[u8]) -> bool {
        file.previous_hash != Some(hash)
            && self.secrets.is_gained(bytes, || self.stored_content(file.previous_hash?))
    }

    fn stored_content(&self, hash: Hash) -> Option<Vec<u8>> {
        let mut content = self.journal.store.blob(hash).ok()?;
        if content.is_none() {
            let Ok(()) = self.journal.borrowed().read(&[hash].into(), |_, bytes| {
                content = Some(bytes);
                Ok::<_, Infallible>(())
            });
        }
        content
    }

    fn copy_large(&mut self, file: &Unread) {
        let store = &self.journal.store;
        let (large, stored) = (store.large(), store.large().sizes());
        // A file that was only touched, moved or copied needs no second copy.
        if (self.pass == Pass::After || self.has_room_for(file))
            && stored.values().any(|&size| size == file.size)
            && let Ok(hash) = hash_regular(&file.path, file.size)
            && stored.contains_key(&hash)
        {
            self.used += if file.previous_hash == Some(hash) { file.size } else { 0 };
            self.set(file, Ok(hash));
        } else if self.has_room_for(file) && !has_less_room(store.folder(), file.size + SPARE_DISK)
        {
            let copied = large.copy(&file.path).map_err(|error| match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => GapReason::StoreFull,
                _ => GapReason::Unreadable,
            });
            self.used += copied.map_or(0, |_| file.size);
            self.set(file, copied);
        }
    }

    /// Borrows git's objects for `files`, whose content is as git has staged it. Returns the files
    /// that could not be borrowed, and so must be copied.
    fn borrow(&mut self, files: Vec<Unread>) -> Vec<Unread> {
        let mut wanted = HashMap::new();
        for (hash, checkout) in files.iter().filter_map(|file| file.staged.as_ref()) {
            let of_checkout = wanted.entry(Arc::as_ptr(checkout)).or_insert((checkout, Vec::new()));
            of_checkout.1.push(*hash);
        }
        let (borrowed, mut hashes) = (self.journal.borrowed(), HashSet::new());
        for (checkout, of_checkout) in wanted.into_values() {
            hashes.extend(&of_checkout);
            borrowed.link(&checkout.repository, of_checkout);
        }
        let held = borrowed.holding(&hashes);
        let is_lacking =
            |file: &Unread| file.staged.as_ref().is_none_or(|it| !held.contains(&it.0));
        let mut lacking = Vec::new();
        for file in files.into_iter().filter(is_lacking) {
            self.set(&file, Err(GapReason::StoreFull));
            lacking.push(Unread { staged: None, ..file });
        }
        lacking
    }

    fn set(&mut self, file: &Unread, content: Result<Hash, GapReason>) -> &mut Entry {
        let entry = self.snapshot.entry_mut(&file.path).expect("the walk listed it");
        let mode = entry.stamp.permissions();
        entry.state = content.map_or_else(State::Uncaptured, |hash| State::File { hash, mode });
        entry
    }
}
