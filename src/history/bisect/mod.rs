//! Bisection: finding the revision at which a command began to fail.
//!
//! The suspects are the revisions that are in effect, of every conversation in the checkout. A *point*
//! is a state of the project: point N has the first N suspects applied. So point 0 is the start, and the
//! last point is the present. [`Search`] says which point to test next, and [`Scratch`] brings a worktree
//! to that point. The agent runs the command.

mod scratch;
mod search;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::scratch::Scratch;
pub use self::search::{Next, Search, Verdict};
use super::journal::{Author, Delta, Mark, Past, Revision, Version};
use super::rewind::{History, title_of};
use crate::protocol::CheckpointId;

/// The revisions among which a bisection searches.
#[derive(Debug)]
pub struct Suspects {
    past: Past,
    /// Oldest first, each with what it changes.
    revisions: Vec<(Revision, Vec<Delta>)>,
    /// The files of which an earlier version has no copy, and which therefore stay as they are.
    pub uncopied: Vec<PathBuf>,
}

impl History {
    /// The revisions after `start`, without their changes at or below the paths to `keep`.
    pub fn suspects(&self, start: Mark, keep: &[PathBuf]) -> Result<Suspects> {
        let past = self.journal.past(start)?;
        let (mut revisions, mut uncopied) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let is_wanted = |path: &&Path| {
            path.starts_with(self.project.root()) && !keep.iter().any(|it| path.starts_with(it))
        };
        for path in past.paths().filter(is_wanted) {
            let mut lineage = past.lineage(path)?;
            lineage.retain(|revised| revised.mark > start);
            if lineage.iter().all(|revised| self.journal.can_restore(&revised.delta)) {
                for revised in lineage {
                    revisions.entry(revised.revision).or_default().push(revised.delta);
                }
            } else if lineage.iter().any(|revised| revised.delta.is_of_file()) {
                uncopied.push(path.to_owned());
            }
        }
        Ok(Suspects { revisions: revisions.into_iter().collect(), past, uncopied })
    }
}

impl Suspects {
    /// The last point, which is the present. It is also the number of suspects.
    pub fn last(&self) -> usize {
        self.revisions.len()
    }

    pub fn past(&self) -> &Past {
        &self.past
    }

    /// The revision that leads to `point`, which is not 0, with what it changes.
    pub fn leading_to(&self, point: usize) -> (Revision, &[Delta]) {
        let (revision, deltas) = &self.revisions[point - 1];
        (*revision, deltas)
    }

    /// The checkpoint at `point`, and the title of the revision next to it.
    pub fn describe(&self, point: usize) -> (CheckpointId, &str) {
        let (revision, steps) = (self.leading_to(point.max(1)).0, &self.past.steps);
        let side = if point == 0 { CheckpointId::Before } else { CheckpointId::After };
        (side(steps.name(revision)), title_of(steps.step_of(revision), revision.by))
    }

    /// The files that the user has made, that are still there, and that no agent has changed.
    pub fn users_new_files(&self) -> Vec<PathBuf> {
        let (mut files, mut others) = (BTreeSet::new(), HashSet::new());
        for (revision, deltas) in &self.revisions {
            for Delta { path, from, to, .. } in deltas {
                let is_new = files.remove(path) || from.state.is_absent();
                if !is_new || revision.by == Author::Agent {
                    others.insert(path);
                } else if to.state.is_leaf() && !others.contains(path) {
                    files.insert(path.clone());
                }
            }
        }
        files.into_iter().collect()
    }

    /// The last point at which one of the files that `is_meant` picks comes into being.
    pub fn last_creation(&self, is_meant: impl Fn(&Path) -> bool) -> Option<(usize, &Path)> {
        (1..=self.last()).rev().find_map(|point| {
            let creates = |it: &&Delta| it.from.state.is_absent() && is_meant(&it.path);
            self.leading_to(point).1.iter().find(creates).map(|it| (point, it.path.as_path()))
        })
    }

    /// The versions that take the project from one point to another.
    fn versions_between(&self, from: usize, to: usize) -> BTreeMap<&Path, (&Version, bool)> {
        let deltas = self.revisions[from.min(to)..from.max(to)].iter().flat_map(|it| &it.1);
        // Of two entries for one path, the later stays.
        match from < to {
            true => deltas.map(|it| (it.path.as_path(), (&it.to, it.is_secret))).collect(),
            false => deltas.rev().map(|it| (it.path.as_path(), (&it.from, it.is_secret))).collect(),
        }
    }

    /// The version at `point` of every path that a suspect changes.
    fn versions_at(&self, point: usize) -> BTreeMap<&Path, (&Version, bool)> {
        let mut versions = self.versions_between(self.last(), point);
        versions.extend(self.versions_between(0, point));
        versions
    }
}
