//! The second half of a scan: reading the files that the walk found changed, and keeping them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use super::disk::read_regular;
use super::log::Change;
use super::rules::Checkout;
use super::snapshot::Snapshot;
use super::state::{Hash, State};
use super::store::put_blob;
use super::walk::{Clock, Ignoring, UNREAD, Walk};
use super::{Error, GapReason, Journal, parallel};

/// How much is read and stored at a time. Other users of the database wait for one batch at most.
const BATCH_BYTES: u64 = 4 << 20;
const BATCH_FILES: usize = 512;

/// A file that the walk left [`UNREAD`].
struct Unread {
    folder: PathBuf,
    index: usize,
    path: PathBuf,
    size: u64,
    /// What the previous snapshot had there, and so is kept already.
    kept: Option<Hash>,
    /// What git has staged there, and so may be borrowed.
    staged: Option<(Hash, Arc<Checkout>)>,
}

impl Journal {
    /// A snapshot of `starts`, with as much content copied as the store's cap allows.
    pub(super) fn scan(
        &self,
        starts: &[PathBuf],
        previous: &Snapshot,
        ignoring: Ignoring,
    ) -> Result<Snapshot, Error> {
        let clock = &Clock::read(self, if ignoring == Ignoring::Nothing { &[] } else { starts })?;
        let (mut snapshot, _) = Walk { journal: self, starts, previous, ignoring, clock }.run()?;
        self.capture(&mut snapshot, previous, ignoring)?;
        Ok(snapshot)
    }

    /// Reads every [`UNREAD`] file. Gives `false` if some stay so for lack of room.
    ///
    /// Only a walk that ignores [`Ignoring::Afresh`] borrows: what a step changed is copied at once.
    pub(super) fn capture(
        &self,
        snapshot: &mut Snapshot,
        previous: &Snapshot,
        ignoring: Ignoring,
    ) -> Result<bool, Error> {
        let afresh = ignoring == Ignoring::Afresh;
        let unread = unread_files(snapshot, previous, afresh);
        let mut capture = Capture { journal: self, snapshot, room: self.limits.max_store, afresh };
        let (mut fits, wanted) = capture.read(unread)?;
        if fits && !wanted.is_empty() {
            fits = capture.read(self.borrow(wanted))?.0;
        }
        Ok(fits)
    }

    /// Links the objects of files that are as git has staged them. Returns those to copy after all.
    fn borrow(&self, files: Vec<Unread>) -> Vec<Unread> {
        let mut wanted = HashMap::new();
        for (hash, checkout) in files.iter().filter_map(|file| file.staged.as_ref()) {
            let of_checkout = wanted.entry(Arc::as_ptr(checkout)).or_insert((checkout, Vec::new()));
            of_checkout.1.push(*hash);
        }
        let (borrowed, mut hashes) = (self.borrowed(), HashSet::new());
        for (checkout, of_checkout) in wanted.into_values() {
            hashes.extend(&of_checkout);
            borrowed.link(&checkout.repository, of_checkout);
        }
        let held = borrowed.holding(&hashes);
        let lacking = |file: &Unread| file.staged.as_ref().is_none_or(|it| !held.contains(&it.0));
        files.into_iter().filter(lacking).map(|file| Unread { staged: None, ..file }).collect()
    }

    /// Copies the borrowed content of `changes` into the store, so that no step depends on git.
    /// What cannot be had is marked as lost.
    pub(super) fn secure(&self, changes: &mut [Change]) -> Result<(), Error> {
        let transitions = changes.iter().map(|change| &change.transition);
        let hashes = transitions.flat_map(|it| [it.from.hash(), it.to.hash()]).flatten();
        let mut lacking = self.store.lacking(hashes)?;
        self.borrowed().read(&lacking.clone(), |hash, bytes| {
            lacking.remove(&hash);
            self.store.write(|db| put_blob(db, hash, &bytes))
        })?;
        for Change { transition, .. } in changes {
            for state in [&mut transition.from, &mut transition.to] {
                if state.hash().is_some_and(|hash| lacking.contains(&hash)) {
                    *state = State::Uncaptured(GapReason::Lost);
                }
            }
        }
        Ok(())
    }
}

/// Smallest first, so that a full store leaves out as few as possible.
fn unread_files(snapshot: &Snapshot, previous: &Snapshot, borrowing: bool) -> Vec<Unread> {
    let mut unread = Vec::new();
    for (folder, listing) in &snapshot.listings {
        for (index, entry) in listing.entries.iter().enumerate() {
            if entry.state == UNREAD {
                let path = folder.join(&entry.name);
                let old = previous.listing(folder).and_then(|old| old.get(&entry.name));
                let checkout = listing.rules.as_ref().and_then(|rules| rules.checkout.as_ref());
                let staged = checkout
                    .filter(|_| borrowing)
                    .and_then(|checkout| Some((checkout.index.staged(&path)?, checkout.clone())));
                let (kept, size) = (old.and_then(|old| old.state.hash()), entry.stamp.size);
                unread.push(Unread { folder: folder.clone(), index, path, size, kept, staged });
            }
        }
    }
    unread.sort_by_key(|file| file.size.checked_ilog2());
    unread
}

struct Capture<'a> {
    journal: &'a Journal,
    snapshot: &'a mut Snapshot,
    /// How many more bytes this scan may copy.
    room: u64,
    afresh: bool,
}

impl Capture<'_> {
    /// Tells whether all files fitted, and returns those that may be borrowed and are not yet kept.
    fn read(&mut self, files: Vec<Unread>) -> Result<(bool, Vec<Unread>), Error> {
        let (mut files, mut wanted, mut fits) = (VecDeque::from(files), Vec::new(), true);
        while !files.is_empty() {
            if self.afresh {
                self.journal.check_stopped()?;
            }
            let (mut batch, mut size) = (Vec::new(), 0);
            while size < BATCH_BYTES
                && batch.len() < BATCH_FILES
                && let Some(file) = files.pop_front()
            {
                size += file.size;
                batch.push(file);
            }
            if !self.read_batch(batch, &mut wanted)? {
                fits = false;
                // After an action, a file that was only touched must still be told from a changed one.
                files.retain(|file| !self.afresh && file.kept.is_some());
            }
        }
        Ok((fits, wanted))
    }

    fn read_batch(&mut self, batch: Vec<Unread>, wanted: &mut Vec<Unread>) -> Result<bool, Error> {
        let limit = self.journal.limits.max_file;
        let contents = parallel::map(&batch, |file| {
            read_regular(&file.path, limit).map(|bytes| (Hash::of(&bytes), bytes))
        });
        let (mut copies, mut fits) = (Vec::new(), true);
        for (file, content) in batch.into_iter().zip(contents) {
            match content {
                Err(reason) => self.settle(&file, Err(reason)),
                Ok((hash, _)) if file.kept == Some(hash) => self.settle(&file, Ok(hash)),
                Ok((hash, _)) if file.staged.as_ref().is_some_and(|staged| staged.0 == hash) => {
                    self.settle(&file, Ok(hash));
                    wanted.push(file);
                }
                Ok((hash, bytes)) if bytes.len() as u64 <= self.room => {
                    self.room -= bytes.len() as u64;
                    self.settle(&file, Ok(hash));
                    copies.push((hash, bytes));
                }
                Ok(_) => {
                    self.settle(&file, Err(GapReason::StoreFull));
                    fits = false;
                }
            }
        }
        if !copies.is_empty() {
            let store = &self.journal.store;
            store.write(|db| copies.iter().try_for_each(|(hash, it)| put_blob(db, *hash, it)))?;
        }
        Ok(fits)
    }

    fn settle(&mut self, file: &Unread, content: Result<Hash, GapReason>) {
        if let Some(listing) = self.snapshot.listings.get_mut(&file.folder) {
            let entry = &mut Arc::make_mut(listing).entries[file.index];
            let mode = entry.stamp.permissions();
            entry.state = content.map_or_else(State::Uncaptured, |hash| State::File { hash, mode });
        }
    }
}
