//! The errors and warnings that language servers and the parser have found in the project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::protocol::{Problem, Severity};

/// The start of every message from tree-sitter, which tells those apart from a server's messages.
pub(super) const SYNTAX_ERROR: &str = "syntax error";
const MAX_FILES: usize = 500;
const MAX_IN_FILE: usize = 200;

/// The latest problems of each file, shared by the tools, the language servers and the workspace.
/// The number of files and the number of problems in each are capped.
#[derive(Debug, Default)]
pub struct Problems {
    by_file: Mutex<BTreeMap<PathBuf, Vec<Problem>>>,
    edited: Mutex<BTreeSet<PathBuf>>,
    /// The errors that edits have introduced, and that were found only after their results were sent.
    late: Mutex<Vec<Problem>>,
    changed: watch::Sender<()>,
}

impl Problems {
    /// Returns every problem, ordered by file, with each file's errors before its warnings.
    pub fn all(&self) -> Vec<Problem> {
        self.by_file.lock().values().flatten().cloned().collect()
    }

    pub fn of(&self, path: &Path) -> Vec<Problem> {
        self.by_file.lock().get(path).cloned().unwrap_or_default()
    }

    /// Returns a receiver that is notified whenever the problems of any file change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Returns the files that tools have written, which are worth checking again.
    pub fn edited(&self) -> BTreeSet<PathBuf> {
        self.edited.lock().clone()
    }

    /// Adds `path` to [`Self::edited`], unless that set is full.
    pub fn note_edit(&self, path: &Path) {
        let mut edited = self.edited.lock();
        if edited.len() < MAX_FILES {
            edited.insert(path.to_owned());
        }
    }

    pub fn add_late(&self, errors: Vec<Problem>) {
        self.late.lock().extend(errors);
    }

    /// Takes the errors from [`Self::add_late`] that are still there, with their present lines.
    pub fn take_late(&self) -> Vec<Problem> {
        let present = |late: Problem| {
            let same = self.of(&late.path).into_iter().filter(|it| it.message == late.message);
            same.min_by_key(|it| it.line.abs_diff(late.line))
        };
        let late = std::mem::take(&mut *self.late.lock());
        let mut errors = Vec::from_iter(late.into_iter().filter_map(present));
        errors.dedup();
        errors
    }

    /// Replaces the parser's errors in one file. With `has_server`, the problems that the language
    /// server reported are kept, because the server will not report them again.
    pub fn set_syntax(&self, path: &Path, mut errors: Vec<Problem>, has_server: bool) {
        let is_from_server = |old: &Problem| has_server && !old.message.starts_with(SYNTAX_ERROR);
        errors.extend(self.of(path).into_iter().filter(is_from_server));
        self.set(path, errors);
    }

    /// Replaces all the problems of one file.
    pub fn set(&self, path: &Path, mut problems: Vec<Problem>) {
        problems.sort_by_key(|problem| (problem.severity, problem.line));
        problems.dedup();
        problems.truncate(MAX_IN_FILE);
        let mut by_file = self.by_file.lock();
        let changed = by_file.remove(path).unwrap_or_default() != problems;
        if !problems.is_empty() {
            if by_file.len() >= MAX_FILES {
                by_file.pop_last();
            }
            by_file.insert(path.to_owned(), problems);
        }
        if changed {
            self.changed.send_replace(());
        }
    }
}

/// Returns the errors in `after` that are not in `before`. An error that only moved to another line
/// is not new.
///
/// For example, if one message was on line 9 before, and is on lines 4 and 9 after, the new error
/// is the one on line 4.
pub fn introduced(mut before: Vec<Problem>, mut after: Vec<Problem>) -> Vec<Problem> {
    after.retain(|problem| problem.severity == Severity::Error);
    // Errors on the same line are paired first, so that of two equal messages the new one remains.
    for may_have_moved in [false, true] {
        after.retain(|new| {
            let is_same = |old: &Problem| {
                (&old.path, &old.message) == (&new.path, &new.message)
                    && (may_have_moved || old.line == new.line)
            };
            before.iter().position(is_same).map(|index| before.swap_remove(index)).is_none()
        });
    }
    after
}
