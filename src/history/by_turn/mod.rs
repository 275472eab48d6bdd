//! Dividing the agents' uncommitted work into one commit for each turn.
//!
//! Each file starts as HEAD has it, and each turn's change to it is merged in. The user's own edits
//! are never merged, so they stay uncommitted wherever they fall between the turns:
//!
//! ```text
//! on the disk   H ─turn 1─▶ H1 ─user─▶ H1u ─turn 2─▶ H1u2
//! committed     H ─turn 1─▶ H1 ──────────────turn 2─▶ H12
//! ```

mod file;
mod undone;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::file::{Change, File, apply};
use super::journal::{Author, Hash, Mark, Past, Revised, Revision, merge};
use super::rewind::{Attribution, Attributor, History};
use crate::git::{Contents, FileVersion, Git};
use crate::util::{parallel, text};

/// What one turn's commit holds.
#[derive(Debug)]
pub struct TurnCommit {
    /// The first of its steps that is in the commit.
    pub step: Attribution,
    pub contents: Contents,
    /// A sentence for each of the turn's files that is left out.
    pub left_out: BTreeSet<String>,
    /// The versions that each of its files had until the end of the turn.
    earlier: HashMap<PathBuf, HashSet<Hash>>,
}

impl TurnCommit {
    /// What should be staged at `path` after this commit, given HEAD's old version, the staged one and
    /// HEAD's new one. `None` if the commit's change does not fit what is staged.
    pub fn restage(&self, path: &Path, [old, staged, new]: [&[u8]; 3]) -> Option<Vec<u8>> {
        let merged = merge(old, staged, new);
        let is_outdated =
            || self.earlier.get(path).is_some_and(|it| it.contains(&Hash::of(staged)));
        match merged.conflict {
            false => Some(merged.bytes),
            true => is_outdated().then(|| new.to_vec()),
        }
    }
}

impl History {
    /// The commits for the turns that have uncommitted changes in effect, oldest first.
    pub fn commits_by_turn(&self, git: &Git) -> Result<Vec<TurnCommit>> {
        let (pending, head) = (git.pending()?, git.resolve_commit("HEAD").ok());
        if let Some((path, _)) = pending.iter().find(|(_, it)| it.has_conflict) {
            anyhow::bail!(
                "{} has a conflict. Resolve it, and commit with git",
                self.project.printable(path)
            );
        }
        self.journal.note_edits()?;
        let (past, mut attributor) = (self.journal.past(Mark::default())?, Attributor::new(self));
        let mut fresh_turns = BTreeSet::new();
        for step in past.steps.all().iter().filter(|step| step.number == 1) {
            if attributor.head_at_start(step)? == Some(head.as_deref().unwrap_or_default()) {
                fresh_turns.insert(step.origin.turn);
            }
        }
        let turn_of = |revision: Revision| past.steps.step_of(revision).origin.turn;
        let is_fresh = |it: &Revised| {
            it.revision.by == Author::Agent && fresh_turns.contains(&turn_of(it.revision))
        };

        let mut lineages = Vec::new();
        for path in past.paths().filter(|path| self.can_commit(&past, path)) {
            let lineage = past.lineage(path)?;
            let has_file = lineage.iter().any(|it| it.delta.is_of_file());
            if has_file && (pending.contains_key(path) || lineage.iter().any(is_fresh)) {
                lineages.push((path, lineage));
            }
        }
        let read = |(path, lineage): &(&Path, Vec<Revised>)| {
            let blob = match pending.get(*path) {
                Some(pending) => pending.head.clone(),
                None => head.as_ref().and_then(|head| git.blob_in(head, path)),
            };
            File::new(self, git, path, blob.as_ref(), lineage, turn_of, is_fresh)
        };
        let files = parallel::map(&lineages, read).into_iter().collect::<Result<Vec<_>>>()?;

        let lineages = HashMap::<_, _>::from_iter(lineages);
        let mut tips =
            HashMap::from_iter(files.iter().map(|it| (it.path.as_path(), it.head.clone())));
        let mut turns = HashMap::<i64, BTreeMap<Revision, Vec<(&Path, &Change)>>>::new();
        for file in &files {
            for change in &file.changes {
                let turn = turns.entry(turn_of(change.revision)).or_default();
                turn.entry(change.revision).or_default().push((&file.path, change));
            }
        }
        let mut turns = Vec::from_iter(turns.into_values());
        turns.sort_by_key(|steps| steps.keys().next().copied());
        let mut commits = Vec::new();
        for steps in turns {
            let Some(&first) = steps.keys().next() else { continue };
            let step = attributor.attribute(past.steps.step_of(first))?;
            let (contents, left_out, earlier) = Default::default();
            let mut commit = TurnCommit { step, contents, left_out, earlier };
            let before = tips.clone();
            for (&revision, changes) in &steps {
                self.add_step(&past, revision, changes, &mut tips, &mut commit)?;
            }
            let paths = steps.values().flatten().map(|&(path, _)| path);
            let changed = paths.filter(|path| tips[path] != before[path]);
            for path in changed {
                let mut lineage = lineages[path].as_slice();
                while lineage.last().is_some_and(|it| turn_of(it.revision) != turn_of(first)) {
                    lineage.split_off_last();
                }
                let source =
                    commit.contents.sources.get(path).and_then(|it| before[&**it].as_ref());
                let earlier = lineage.iter().filter_map(|it| it.delta.to.state.hash());
                let earlier = earlier.chain(source.map(|it| Hash::of(&it.bytes))).collect();
                commit.earlier.insert(path.to_owned(), earlier);
                commit.contents.files.insert(path.to_owned(), tips[path].clone());
            }
            let is_empty = commit.contents.files.is_empty() && commit.left_out.is_empty();
            commits.extend((!is_empty).then_some(commit));
        }
        ensure!(!commits.is_empty(), "no turn has a change that is in effect and not committed");
        Ok(commits)
    }

    /// Whether `path` belongs to the project's own repository, and git does not ignore it.
    fn can_commit(&self, past: &Past, path: &Path) -> bool {
        let root = self.project.root();
        let mut folders = path.ancestors().take_while(|&folder| folder != root);
        path.starts_with(root)
            && !past.is_ignored(path)
            && !folders.any(|folder| folder.ends_with(".git") || folder.join(".git").exists())
    }

    /// Merges the `changes` of one step into `tips`, which has each file as it is to be committed.
    fn add_step<'a>(
        &self,
        past: &Past,
        revision: Revision,
        changes: &[(&'a Path, &Change)],
        tips: &mut HashMap<&'a Path, Option<FileVersion>>,
        commit: &mut TurnCommit,
    ) -> Result<()> {
        let may_rename = changes.iter().any(|(_, it)| it.is_creation()) && changes.len() > 1;
        let renames = if may_rename { past.renames(revision)? } else { Default::default() };
        let sources = HashMap::<_, _>::from_iter(
            renames.iter().map(|(old, new)| (new.as_path(), old.as_path())),
        );
        let by_path = HashMap::<_, _>::from_iter(changes.iter().copied());
        let (mut merged, mut held) = (Vec::new(), Vec::new());
        for &(path, change) in changes {
            // The user's uncommitted lines move with a renamed file, and must not be taken for new ones.
            let source = sources.get(path).and_then(|old| by_path.get_key_value(old));
            let (base_path, base) =
                source.map_or((path, change), |(&old, &removal)| (old, removal));
            match apply(&tips[base_path], base, change) {
                Ok(version) => {
                    commit.contents.note_rename(base_path, path);
                    merged.push((path, version));
                }
                Err(why) => {
                    commit.left_out.insert(format!(
                        "{} is left out, as {why}.",
                        text::file_name(&self.project.display(path))
                    ));
                    held.push(base_path);
                }
            }
        }
        tips.extend(merged.into_iter().filter(|(path, _)| !held.contains(path)));
        Ok(())
    }
}
