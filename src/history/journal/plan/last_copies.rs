//! The final check before a file is removed or replaced: whether it holds the last copy of lines
//! that the rewind should restore to another file, and does not.
//!
//! The simulation already protects a copy whose recorded source is gone. This check compares lines,
//! so it also finds a copy that was edited, and a copy whose original is not restored because of
//! the user's choices. For example:
//!
//! ```text
//! step 1   cp notes.md draft.md
//! step 2   add a title to draft.md
//! step 3   rm notes.md
//! ```
//!
//! A rewind of all three steps restores `notes.md` and deletes `draft.md`, and nothing is lost. But
//! if the user unticks `notes.md`, that file stays deleted, and its lines exist only in `draft.md`.
//! So `draft.md` stays too, with [`Doubt::LastCopy`], unless the user confirms it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{PathPlan, Plan, Selection};
use crate::history::journal::disk::Disk;
use crate::history::journal::state::{Hash, Version};
use crate::history::journal::{Choices, Doubt, Journal, LeftReason};

/// At most this many versions that are not restored are compared, with as many of each other file.
const MAX_VERSIONS: usize = 200;

pub const LAST_COPY: LeftReason = LeftReason::Unconfirmed(Doubt::LastCopy);

impl Journal {
    /// Like [`Selection::of`], but also leaves each file that holds the last copy of another file's
    /// lines.
    pub(in crate::history::journal) fn select(
        &self,
        plan: &Plan,
        choices: &Choices,
        mut excluded: HashMap<usize, LeftReason>,
        disk: &mut Disk<'_>,
    ) -> Selection {
        loop {
            let selection = Selection::of(plan, choices, excluded.clone(), disk);
            let mut held = self.last_copies(plan, choices, &selection, disk);
            held.extend(copies_of_unrestored(plan, choices, &selection));
            if held.is_empty() {
                return selection;
            }
            excluded.extend(held.into_iter().map(|group| (group, LAST_COPY)));
        }
    }

    /// The groups whose rewrites in `selection` would destroy a last copy.
    fn last_copies(
        &self,
        plan: &Plan,
        choices: &Choices,
        selection: &Selection,
        disk: &mut Disk<'_>,
    ) -> Vec<usize> {
        // For each version that is not restored: the lines that its path will lack, and all its
        // lines.
        let mut unrestored = Vec::new();
        for (path, it) in selection.unfinished.iter().map(|path| (path, &plan.paths[path])) {
            let planned = selection.rewrites.get(path).map(|it| it.target.clone());
            let result = self.lines(path, &planned.unwrap_or_else(|| disk.read(path)));
            for state in it.earlier.iter().take(MAX_VERSIONS - unrestored.len()) {
                let lines = self.lines(path, &state.clone().into());
                unrestored.extend((!lines.is_subset(&result)).then(|| (&lines - &result, lines)));
            }
        }
        if unrestored.is_empty() {
            return Vec::new();
        }
        let mut written = HashMap::<_, HashSet<Hash>>::new();
        let mut suspects = Vec::new();
        for (path, rewrite) in
            selection.rewrites.iter().filter(|(path, _)| !choices.confirm.contains(*path))
        {
            let now = self.lines(path, &rewrite.now);
            // A copy may have been edited since, until it no longer resembles its original.
            let earlier = plan.paths.get(path).into_iter().flat_map(|it| &it.earlier);
            let earlier =
                earlier.filter(|&state| *state != rewrite.target.state).take(MAX_VERSIONS);
            let earlier =
                Vec::from_iter(earlier.map(|state| self.lines(path, &state.clone().into())));
            let is_copy = |all| earlier.iter().chain([&now]).any(|lines| share_half(all, lines));
            for (lacking, _) in unrestored.iter().filter(|(_, all)| is_copy(all)) {
                suspects.extend(rewrite.group.map(|group| (group, &now & lacking)));
            }
            let is_lacking =
                |line: &Hash| unrestored.iter().any(|(lacking, _)| lacking.contains(line));
            written
                .entry(rewrite.group)
                .or_default()
                .extend(self.lines(path, &rewrite.target).into_iter().filter(is_lacking));
        }
        let is_last =
            |(group, lines): &(usize, HashSet<Hash>)| !lines.is_subset(&written[&Some(*group)]);
        suspects.into_iter().filter(is_last).map(|(group, _)| group).collect()
    }

    /// The [`line_hashes`] of a file. The set is empty if `version` is not a file, or cannot be
    /// loaded.
    pub(super) fn lines(&self, path: &Path, version: &Version) -> HashSet<Hash> {
        line_hashes(&self.load(path, version).ok().flatten().unwrap_or_default())
    }
}

/// The groups whose rewrites in `selection` would remove a copy of a file that the plan restores and
/// the selection does not. This finds an archive too, which shares no lines with its members.
fn copies_of_unrestored(plan: &Plan, choices: &Choices, selection: &Selection) -> Vec<usize> {
    let is_unrestored = |path: &&PathBuf| {
        let PathPlan { now, careful, .. } = &*plan.paths[*path];
        now.state.is_absent()
            && careful.version.state.hash().is_some()
            && !selection.rewrites.contains_key(*path)
    };
    let unrestored = HashSet::<_>::from_iter(selection.unfinished.iter().filter(is_unrestored));
    let is_copy = |path: &PathBuf| {
        plan.paths.get(path).is_some_and(|it| it.sources.iter().any(|it| unrestored.contains(it)))
    };
    let held = selection
        .rewrites
        .iter()
        .filter(|(path, _)| is_copy(path) && !choices.confirm.contains(*path));
    held.filter_map(|(_, rewrite)| rewrite.group).collect()
}

/// The hashes of the non-blank lines of `bytes`, each trimmed.
pub fn line_hashes(bytes: &[u8]) -> HashSet<Hash> {
    let lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty()).map(Hash::of).collect()
}

/// Whether half the lines of the shorter file are in the other.
fn share_half(a: &HashSet<Hash>, b: &HashSet<Hash>) -> bool {
    let shared = a.intersection(b).count();
    shared > 0 && shared * 2 >= a.len().min(b.len())
}
