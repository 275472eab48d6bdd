//! The worktree in which a bisection runs its command.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{AtFlags, CWD, FileType, Timespec, Timestamps};
use rustix::io::Errno;

use super::Suspects;
use crate::history::conversation::now;
use crate::history::journal::{Left, Listed, State, Version, list};
use crate::history::rewind::History;

/// The paths of a worktree outside its ignored folders, by name from its root.
type Listing = HashMap<PathBuf, Listed>;

/// Brings a temporary worktree to one point after another. It writes only the files that differ.
#[derive(Debug)]
pub struct Scratch {
    project: History,
    worktree: History,
    /// The point that the worktree is at, if it is at one.
    point: Option<usize>,
    /// What the worktree held before the command last ran.
    before_run: Option<Listing>,
    /// The time that the files of the last move were given, in seconds.
    clock: i64,
    moves: i64,
}

impl Scratch {
    /// `worktree` must have just been made from `project`.
    pub fn new(project: History, worktree: History) -> Self {
        Self { project, worktree, point: None, before_run: None, clock: now(), moves: 0 }
    }

    /// Brings the worktree to `point`, and returns how many files that took.
    pub fn go_to(&mut self, suspects: &Suspects, point: usize) -> Result<usize> {
        let versions = match self.point.take() {
            Some(from) => suspects.versions_between(from, point),
            None => suspects.versions_at(point),
        };
        let versions = versions
            .into_iter()
            .map(|(path, (it, is_secret))| (path.into(), it.clone(), is_secret));
        let written = self.write(suspects, versions.collect())?;
        self.point = Some(point);
        Ok(written)
    }

    /// Brings the worktree back to the present, so that it can go on with other suspects.
    pub fn leave(&mut self, suspects: &Suspects) -> Result<()> {
        self.undo_run(suspects)?;
        self.go_to(suspects, suspects.last())?;
        self.point = None;
        Ok(())
    }

    /// Call this before the command runs, and [`Self::undo_run`] afterwards.
    pub fn begin_run(&mut self) -> Result<()> {
        self.before_run = Some(self.list()?);
        Ok(())
    }

    /// Puts back what the command has changed, so that it cannot affect the next run. An ignored file
    /// is put back only if it was deleted, as the others are mostly a build, which speeds up the next run.
    pub fn undo_run(&mut self, suspects: &Suspects) -> Result<()> {
        let (Some(before), Some(point)) = (self.before_run.take(), self.point) else {
            return Ok(());
        };
        let after = self.list()?;
        let is_same = |name: &&PathBuf| match (before.get(*name), after.get(*name)) {
            (_, Some(new)) if new.is_ignored => true,
            (Some(Listed { stamp: old, .. }), Some(Listed { stamp: new, .. })) => {
                old == new || (old.is_folder() && new.is_folder())
            }
            _ => false,
        };
        let mut changed =
            before.keys().chain(after.keys()).filter(|name| !is_same(name)).peekable();
        if changed.peek().is_none() {
            return Ok(());
        }
        let (known, mut versions) = (suspects.versions_at(point), BTreeMap::new());
        for name in changed {
            let path = self.project.project.root().join(name);
            let version = match known.get(path.as_path()) {
                _ if !before.contains_key(name) => (State::Absent.into(), false),
                Some(&(version, is_secret)) => (version.clone(), is_secret),
                None => {
                    (self.project.journal.read_path(&path), self.project.project.is_secret(&path))
                }
            };
            versions.insert(path, version);
        }
        versions.retain(|_, (version, _)| version.state.is_known());
        let versions = versions.into_iter().map(|(path, (it, is_secret))| (path, it, is_secret));
        self.write(suspects, versions.collect())?;
        // An ignored file that comes back may be a build product.
        let mut deleted =
            before.values().filter(|it| it.is_ignored && !after.contains_key(&it.name));
        let root = self.worktree.project.root();
        deleted.try_for_each(|it| set_time(&root.join(&it.name), self.moves))
    }

    fn list(&self) -> Result<Listing> {
        let entries = list(self.worktree.project.root(), |it| !it.is_ignored && !it.is_rebuilt)?;
        let plain = entries
            .into_iter()
            .filter(|it| !(it.is_rebuilt || it.is_ignored && it.stamp.is_folder()));
        let is_usual = |it: &Listed| {
            matches!(
                it.stamp.file_type(),
                FileType::RegularFile | FileType::Directory | FileType::Symlink
            )
        };
        Ok(plain.filter(is_usual).map(|it| (it.name.clone(), it)).collect())
    }

    /// Gives the worktree these versions of the project's paths, each with whether it is a secret.
    fn write(
        &mut self,
        suspects: &Suspects,
        versions: Vec<(PathBuf, Version, bool)>,
    ) -> Result<usize> {
        let (from, to) = (self.project.project.root(), self.worktree.project.root());
        let moved =
            |path: &Path, from: &Path, to: &Path| Some(to.join(path.strip_prefix(from).ok()?));
        let mut wanted = Vec::new();
        for (path, mut version, is_secret) in versions {
            // A write through a link must not reach the user's files.
            if let State::Link(target) = &mut version.state {
                *target = moved(target, from, to).unwrap_or(target.clone());
            }
            let version = self.project.journal.portable(&path, version)?;
            wanted.extend(moved(&path, from, to).map(|path| (path, version, is_secret)));
        }
        let outcome = self.worktree.journal.overwrite(wanted)?;
        if let Some(Left { path, reason }) = outcome.left.first() {
            bail!(
                "cannot write {} in the worktree: {reason}",
                self.worktree.project.printable(path)
            );
        }

        // Python and others take a file for unchanged if its size and its time in whole seconds are. An
        // old build product must look older than every source, or it would not be built again.
        (self.clock, self.moves) = (now().max(self.clock + 1), self.moves + 1);
        for change in &outcome.restored {
            let is_output =
                moved(&change.path, to, from).is_some_and(|it| suspects.past.is_output(&it));
            set_time(&change.path, if is_output { self.moves } else { self.clock })?;
        }
        Ok(outcome.restored.len())
    }
}

/// Sets the times of `path`, if it exists, to so many `seconds` since 1970.
fn set_time(path: &Path, seconds: i64) -> Result<()> {
    let time = Timespec { tv_sec: seconds, tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    match rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(()),
        result => result.with_context(|| format!("cannot set the time of {}", path.display())),
    }
}
