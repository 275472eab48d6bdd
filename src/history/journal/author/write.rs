//! Viewing a change as a write: when the write happened, and how many bytes it needed at least.
//! Both are compared with a party's [`WriteLog`].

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

/// How long before a file's mtime the bytes of its last write may have been counted.
const LEAD: Nanos = 10 * MILLISECOND;
/// The longer lead for a binary file. A database syncs between its last write and the truncation
/// that sets its mtime.
const BINARY_LEAD: Nanos = 300 * MILLISECOND;
/// How long after a file's mtime the bytes may have been counted. The kernel sets the mtime when a
/// write begins, and raises the count when the write ends.
const DELAY: Nanos = Clock::LAG + 15 * MILLISECOND;
const DELAY_PER_BYTE: Nanos = 20;

/// The smallest size for which a matching byte count is evidence. Smaller sizes match too often by
/// chance.
const MIN_DISTINCTIVE_SIZE: u64 = 16;

/// One change to a file or to git's state, whose author is to be decided.
pub struct Write<'a> {
    path: &'a Path,
    /// The file's mtime, if a write during the step set it.
    time: Option<Nanos>,
    /// `None` for a change to git's state.
    file: Option<FileWrite<'a>>,
}

/// A change to a file, with what is needed to load its content and to compare it with the step's
/// other changes.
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

    /// Whether the write created or appended to an ignored file that is not a secret.
    pub(super) fn adds_to_ignored(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.is_ignored() && file.only_adds())
    }

    /// Whether the write changed git's state, or an existing source file that is neither ignored
    /// nor generated.
    pub(super) fn is_to_source(&self) -> bool {
        self.file.as_ref().is_none_or(|file| file.is_source(&file.observed.change.transition.from))
    }

    /// Whether the write created a source file that is neither ignored nor generated.
    pub(super) fn makes_source(&self) -> bool {
        let Some(file) = self.file.as_ref().filter(|_| self.is_timed()) else { return false };
        let Transition { from, to } = &file.observed.change.transition;
        from.is_absent() && file.is_source(to)
    }

    /// Whether `log` shows any bytes written before this write. For a copy or a write without a
    /// time, any activity counts.
    pub(super) fn is_after_activity_in(&self, log: &WriteLog) -> bool {
        // A copy may share its source's blocks, and then takes no write.
        let is_copy = self.file.as_ref().is_some_and(|file| file.observed.change.source.is_some());
        self.time.filter(|_| !is_copy).map_or(log.was_active, |time| log.bytes_in(0..time) > 0)
    }

    /// Whether the party whose writes are in `log` can have made this write.
    ///
    /// A file may be written in pieces, so only its last byte must be counted near its mtime. The
    /// other bytes must be counted between the file's creation and its mtime. For a file that is
    /// older than the log, the whole log up to the mtime counts.
    pub(super) fn could_come_from(&self, log: &WriteLog) -> bool {
        if self.time.is_none() {
            return self.is_after_activity_in(log);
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

    /// Whether the bytes that `log` counts at the file's mtime match the file's size, or the total
    /// size of the files that changed at that moment.
    pub(super) fn accounts_for_bytes_in(&self, log: &WriteLog) -> bool {
        let (Some(time), Some(FileWrite { observed, all, .. })) = (self.time, &self.file) else {
            return false;
        };
        let wrote = |size: u64| {
            size >= MIN_DISTINCTIVE_SIZE
                && log.wrote_amount(size..size + 1 + size.min(512) / 64, self.period(LEAD))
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

    /// Whether `log` counts the file's size at its mtime, with fewer than `slack` bytes to spare.
    pub(super) fn matches_size(&self, log: &WriteLog, slack: u64) -> bool {
        let (Some(_), Some(file)) = (self.time, &self.file) else { return false };
        let size = file.observed.new.size;
        log.wrote_amount(size..size + slack, self.period(LEAD))
    }

    /// Whether test runners were the only processes in `log` that wrote at the file's mtime.
    pub(super) fn is_while_only_runners_wrote(&self, log: &WriteLog) -> bool {
        self.is_timed() && !self.is_git() && log.is_by_runners(self.period(LEAD))
    }

    /// The period in which the write's last bytes must have been counted.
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
        snapshots.into_iter().find_map(|snapshot| snapshot.tracking(path))
            == Some(Tracking::Ignored)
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

    /// The fewest written bytes that can have made the change. Zero bytes need no write, since a
    /// hole reads as zeros. A file that was changed in place needs only the bytes that differ.
    fn least_bytes(&self) -> u64 {
        let Observed { change, old, new } = self.observed;
        let Some(after) = self.content(&change.transition.to) else { return 1 };
        let in_place = old.inode == new.inode && change.transition.from.is_leaf();
        let before = match in_place.then(|| self.content(&change.transition.from)) {
            Some(None) => return 1,
            before => before.flatten().unwrap_or_default(),
        };
        // A binary file that keeps its size may have been changed through a memory map, and some
        // file systems count none of those writes.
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
