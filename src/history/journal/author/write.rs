//! One change as a write: when it was made, and how many bytes it took at the least.

use std::ops::Range;
use std::path::Path;

use crate::history::journal::clock::{Clock, birth};
use crate::history::journal::compare::{Comparison, Observed};
use crate::history::journal::log::Change;
use crate::history::journal::state::{State, Transition};
use crate::history::journal::{Journal, Tracking, sqlite};
use crate::process::{Nanos, PROGRAMS, WriteLog};

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;

/// How long before a file's mtime its bytes may have been counted. A database syncs between its
/// last write and the truncation that sets the time, so a binary file gets longer.
const LEAD: Nanos = 10 * MILLISECOND;
const BINARY_LEAD: Nanos = 300 * MILLISECOND;
/// How long after it. The time is set as a write begins, and the count as it ends.
const DELAY: Nanos = Clock::LAG + 15 * MILLISECOND;
const DELAY_PER_BYTE: Nanos = 20;

/// A smaller number of bytes equals a file's size too often by chance.
const TELLING_SIZE: u64 = 16;

pub struct Write<'a> {
    path: &'a Path,
    /// The file's mtime, if a write during the step set that.
    time: Option<Nanos>,
    file: Option<FileWrite<'a>>,
}

struct FileWrite<'a> {
    journal: &'a Journal,
    observed: &'a Observed,
    /// All the changes of the step.
    all: &'a [Observed],
    comparison: Comparison<'a>,
}

impl<'a> Write<'a> {
    pub fn to_file(
        journal: &'a Journal,
        observed: &'a Observed,
        all: &'a [Observed],
        comparison: Comparison<'a>,
    ) -> Self {
        let Observed { change, old, new } = observed;
        let (from, to) = (&change.transition.from, &change.transition.to);
        let has_new_content = match to {
            State::File { hash, .. } => from.hash() != Some(*hash),
            State::Uncaptured(_) => !new.is_folder() && old.modified != new.modified,
            _ => false,
        };
        // A move, a clone and `cp -p` bring content without a write at the file's time.
        let is_written = |began: &&Clock| {
            began.is_exact && (began.start()..=new.changed).contains(&new.modified)
        };
        let original = change.source.as_ref().and_then(|source| comparison.before.entry(source));
        let is_clone = original.is_some_and(|original| original.state.hash() == to.hash());
        let began = comparison.began.filter(is_written).filter(|_| !is_clone);
        let time = began.filter(|_| has_new_content && new.size > 0).map(|_| new.modified);
        Self {
            path: &change.path,
            time,
            file: Some(FileWrite { journal, observed, all, comparison }),
        }
    }

    /// A change to git's state, which wrote one of git's files at `time`.
    pub fn to_git(path: &'a Path, time: Option<Nanos>) -> Self {
        Self { path, time, file: None }
    }

    pub(super) fn path(&self) -> &Path {
        self.path
    }

    pub(super) fn is_git(&self) -> bool {
        self.file.is_none()
    }

    pub(super) fn is_timed(&self) -> bool {
        self.time.is_some()
    }

    pub(super) fn is_removal(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.observed.change.transition.to.is_absent())
    }

    pub(super) fn is_ignored(&self) -> bool {
        self.file.as_ref().is_some_and(FileWrite::is_ignored)
    }

    /// Whether it made an ignored file that is no secret, or appended to one.
    pub(super) fn adds_to_ignored(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.is_ignored() && file.only_adds())
    }

    /// Whether it changed git's state, or a source file that existed and that people write.
    pub(super) fn is_to_source(&self) -> bool {
        self.file.as_ref().is_none_or(|file| file.is_source(&file.observed.change.transition.from))
    }

    /// Whether it wrote a new source file, of a kind that people write.
    pub(super) fn makes_source(&self) -> bool {
        let Some(file) = self.file.as_ref().filter(|_| self.is_timed()) else { return false };
        let Transition { from, to } = &file.observed.change.transition;
        from.is_absent() && file.is_source(to)
    }

    /// Whether the party with this log did anything before.
    pub(super) fn follows_any_of(&self, log: &WriteLog) -> bool {
        // A copy may share its source's blocks, and then takes no write.
        let is_copy = self.file.as_ref().is_some_and(|file| file.observed.change.source.is_some());
        self.time.filter(|_| !is_copy).map_or(log.was_active, |time| log.bytes_in(0..time) > 0)
    }

    /// Whether the party with this log can have made it.
    ///
    /// A file may be written bit by bit, so only its last byte must fall near its mtime. The rest
    /// must fall between that and the file's creation, or the start of the log for an old file.
    pub(super) fn could_come_from(&self, log: &WriteLog) -> bool {
        if self.time.is_none() {
            return self.follows_any_of(log);
        }
        let (near, wide) = (self.period(LEAD), self.period(BINARY_LEAD));
        let Some(file) = &self.file else { return log.bytes_in(wide) > 0 };
        let born = self.path.symlink_metadata().ok().and_then(|metadata| birth(&metadata));
        let in_all = log.bytes_in(born.map_or(0, |born| born.min(near.start))..near.end);
        let is_near = || {
            log.bytes_in(near.clone()) > 0 || (log.bytes_in(wide.clone()) > 0 && file.is_binary())
        };
        (in_all >= file.observed.new.size && is_near())
            || match file.least_bytes() {
                0 => true,
                least => in_all >= least && is_near(),
            }
    }

    /// Whether the party wrote just as many bytes at that moment as the file has, alone or with
    /// the others that changed then.
    pub(super) fn is_all_of(&self, log: &WriteLog) -> bool {
        let (Some(time), Some(FileWrite { observed, all, .. })) = (self.time, &self.file) else {
            return false;
        };
        let wrote = |size: u64| {
            size >= TELLING_SIZE
                && log.wrote_just(size..size + 1 + size.min(512) / 64, self.period(LEAD))
        };
        let is_at_once = |other: &&Observed| {
            other.change.transition.to.is_leaf() && other.new.modified.abs_diff(time) <= LEAD as u64
        };
        let is_counted = log.bytes_in(self.period(LEAD)) < WriteLog::UNKNOWN;
        wrote(observed.new.size)
            || (is_counted
                && all.len() <= 1000
                && wrote(all.iter().filter(is_at_once).map(|it| it.new.size).sum()))
    }

    /// Whether the party wrote the file's size at that moment, and fewer than `slack` bytes more.
    pub(super) fn matches_size(&self, log: &WriteLog, slack: u64) -> bool {
        let (Some(_), Some(file)) = (self.time, &self.file) else { return false };
        let size = file.observed.new.size;
        log.wrote_just(size..size + slack, self.period(LEAD))
    }

    /// Whether the file was written at a moment when, of the party's processes, only test runners wrote.
    pub(super) fn is_amid_runners(&self, log: &WriteLog) -> bool {
        self.is_timed() && !self.is_git() && log.is_by_runners(self.period(LEAD))
    }

    /// The time in which the write's last bytes were counted.
    fn period(&self, lead: Nanos) -> Range<Nanos> {
        let time = self.time.unwrap_or_default();
        let size = self.file.as_ref().map_or(0, |file| file.observed.new.size as Nanos);
        // Some file systems keep only whole seconds, and FAT only even ones.
        let rounding = if time % SECOND == 0 { 2 * SECOND } else { 0 };
        time - lead..time + DELAY + size * DELAY_PER_BYTE + rounding
    }
}

impl FileWrite<'_> {
    fn is_ignored(&self) -> bool {
        let path = &self.observed.change.path;
        let snapshots = [self.comparison.after, self.comparison.before];
        let tracking = snapshots.into_iter().find_map(|snapshot| {
            Some(snapshot.listing(path.parent()?)?.tracking(path, snapshot.entry(path)?))
        });
        tracking == Some(Tracking::Ignored)
    }

    fn only_adds(&self) -> bool {
        let Observed { change: Change { transition, secret, .. }, old, new } = self.observed;
        let is_appended = || match [&transition.from, &transition.to].map(|it| self.content(it)) {
            [Some(before), Some(after)] => after.starts_with(&before),
            _ => old.inode == new.inode,
        };
        !secret && (transition.from.is_absent() || (new.size > old.size && is_appended()))
    }

    fn is_source(&self, version: &State) -> bool {
        let is_generated = |content: &[u8]| {
            let head = String::from_utf8_lossy(&content[..content.len().min(300)]).to_lowercase();
            ["generated", "do not edit"].iter().any(|mark| head.contains(mark))
        };
        PROGRAMS.is_source(&self.observed.change.path)
            && !self.is_ignored()
            && self.content(version).is_some_and(|content| !is_generated(&content))
    }

    fn is_binary(&self) -> bool {
        self.content(&self.observed.change.transition.to).is_none_or(|new| new.contains(&0))
    }

    /// The fewest bytes that can have made the change. Zeros take none, as a hole reads as zeros,
    /// and a file that was changed in place needs only the bytes that differ.
    fn least_bytes(&self) -> u64 {
        let Observed { change, old, new } = self.observed;
        let Some(after) = self.content(&change.transition.to) else { return 1 };
        let in_place = old.inode == new.inode && change.transition.from.is_leaf();
        let before = match in_place.then(|| self.content(&change.transition.from)) {
            Some(None) => return 1,
            before => before.flatten().unwrap_or_default(),
        };
        // Such a change is what a memory map makes, and some file systems count none of its pages.
        if before.len() == after.len() && after.contains(&0) && !after.starts_with(sqlite::MAGIC) {
            return 0;
        }
        let differs = |&(at, &byte): &(usize, &u8)| byte != 0 && before.get(at) != Some(&byte);
        after.iter().enumerate().filter(differs).count() as u64
    }

    fn content(&self, state: &State) -> Option<std::sync::Arc<[u8]>> {
        let path = &self.observed.change.path;
        let snapshots = [self.comparison.before, self.comparison.after];
        let mut entries = snapshots.into_iter().filter_map(|snapshot| snapshot.entry(path));
        let secret = entries.find(|entry| entry.state == *state).and_then(|it| it.secret_content());
        secret.cloned().or_else(|| self.journal.load(path, &state.clone().into()).ok()?)
    }
}
