//! The last look before a file goes: whether it resembles one that should come back and does not.
//!
//! Sources tell of exact copies alone. This finds a copy that was edited since, or whose original
//! stays as it is for a reason that only the whole selection shows.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Plan, Selection};
use crate::history::journal::disk::Disk;
use crate::history::journal::state::{Hash, Version};
use crate::history::journal::{Choices, Doubt, Journal, LeftReason};

/// With more versions than this that do not come back, only the first are compared.
const MAX_VERSIONS: usize = 200;

pub const LAST_COPY: LeftReason = LeftReason::Unconfirmed(Doubt::LastCopy);

impl Journal {
    /// Like [`Selection::of`], but it leaves each file that holds the last of another's lines.
    pub(in crate::history::journal) fn select(
        &self,
        plan: &Plan,
        choices: &Choices,
        mut excluded: HashMap<usize, LeftReason>,
        disk: &mut Disk<'_>,
    ) -> Selection {
        loop {
            let selection = Selection::of(plan, choices, excluded.clone(), disk);
            let held = self.last_copies(plan, choices, &selection, disk);
            if held.is_empty() {
                return selection;
            }
            excluded.extend(held.into_iter().map(|group| (group, LAST_COPY)));
        }
    }

    /// The groups in `selection` that must stay after all.
    fn last_copies(
        &self,
        plan: &Plan,
        choices: &Choices,
        selection: &Selection,
        disk: &mut Disk<'_>,
    ) -> Vec<usize> {
        // Each version that does not come back, with those of its lines that its path then lacks.
        let mut unrestored = Vec::new();
        for (path, it) in selection.unfinished.iter().map(|path| (path, &plan.paths[path])) {
            let planned = selection.rewrites.get(path).map(|it| it.target.clone());
            let result = self.lines(path, &planned.unwrap_or_else(|| disk.look(path)));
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
            for (lacking, _) in unrestored.iter().filter(|(_, all)| share_half(all, &now)) {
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

    /// The hashes of a file's lines that are not blank. None for what is large, or no file.
    pub(super) fn lines(&self, path: &Path, version: &Version) -> HashSet<Hash> {
        let bytes = self.load(path, version).ok().flatten().unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        lines.filter(|line| !line.is_empty()).map(Hash::of).collect()
    }
}

/// Whether half the lines of the shorter file are in the other.
fn share_half(a: &HashSet<Hash>, b: &HashSet<Hash>) -> bool {
    let shared = a.intersection(b).count();
    shared > 0 && shared * 2 >= a.len().min(b.len())
}
