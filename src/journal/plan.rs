//! Working out every path's final state before anything is written.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::Disk;
use super::goal::{Route, Routes};
use super::log::Flip;
use super::merge::merge;
use super::state::{State, Transition, Version};
use super::{Content, Doubt, Error, Gap, GapReason, Goal, Journal, StepId};
use crate::protocol::ChangeKind;

/// What a rewind would do, given the disk at the time of planning. It holds no content.
#[derive(Debug, Clone)]
pub struct Plan {
    /// Sorted by path. A folder is listed only where no path below it tells of it.
    pub files: Vec<PlannedFile>,
    pub gaps: Vec<Gap>,
    /// Folders that come and go with the files in them.
    pub(super) folders: Vec<Rewrite>,
    /// Paths that should change and cannot. They are among the gaps too.
    pub(super) blocked: Vec<(PathBuf, GapReason)>,
    /// For paths that need no writing.
    pub(super) flips: Vec<Flip>,
    pub(super) undoes: Option<StepId>,
}

#[derive(Debug, Clone)]
pub struct PlannedFile {
    pub path: PathBuf,
    /// What the rewind does to it.
    pub kind: ChangeKind,
    /// A later edit conflicts with the rewind.
    pub overlap: bool,
    pub doubt: Doubt,
    pub(super) rewrite: Arc<Rewrite>,
}

impl Plan {
    /// Equal for two plans of one process that would do the same to the same content.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for file in &self.files {
            let Transition { from, to } = &file.rewrite.transition;
            (&file.path, from.hash(), to.hash(), file.needs_confirmation()).hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl PlannedFile {
    /// Whether it is left alone unless it is in [`super::Choices::confirm`].
    pub fn needs_confirmation(&self) -> bool {
        self.overlap || self.doubt.needs_confirmation()
    }
}

/// One path's part in a plan.
#[derive(Debug, Clone)]
pub struct Rewrite {
    pub path: PathBuf,
    /// From what is on the disk to what will be.
    pub transition: Transition,
    pub route: Route,
    overlap: bool,
}

impl Journal {
    /// Previews a rewind against the disk as it is now. Fails if content that it needs is damaged.
    pub fn plan(&self, goal: &Goal) -> Result<Plan, Error> {
        self.recover_if_idle()?;
        let Routes { paths, gaps } = self.store.read(|db| Routes::to(db, goal))?;
        let undoes = if let Goal::Undo(step) = goal { Some(*step) } else { None };
        let plan =
            Plan { files: vec![], gaps, folders: vec![], blocked: vec![], flips: vec![], undoes };
        let mut planner = Planner { disk: Disk::new(self), rewrites: BTreeMap::new(), plan };
        for (path, route) in paths {
            let now = planner.disk.look(&path);
            let from = now.state.clone();
            let (result, overlap) = self.follow(&path, now, &route.transitions)?;
            if result.state != from {
                self.content(&path, &result)?;
            }
            let transition = Transition { from, to: result.state };
            planner.add(Rewrite { path, transition, route, overlap });
        }
        planner.keep_occupied_folders();
        planner.provide_parents();
        Ok(planner.finish())
    }

    /// What a planned file holds now, and what it will hold. On an overlap, that has the
    /// checkpoint's side of each conflict.
    pub fn contents(&self, file: &PlannedFile) -> Result<(Content, Content), Error> {
        let now = Disk::new(self).look(&file.path);
        let result = self.result_of(&file.rewrite, &now)?;
        let result = result.ok_or_else(|| Error::Stale(file.path.clone()))?;
        Ok((self.content(&file.path, &now)?, self.content(&file.path, &result)?))
    }

    /// The planned version again, with its bytes if they were merged. `None` if `now` is not what
    /// the plan was made for.
    pub(super) fn result_of(&self, it: &Rewrite, now: &Version) -> Result<Option<Version>, Error> {
        if now.state != it.transition.from {
            return Ok(None);
        }
        if it.transition.to.hash().is_none() {
            return Ok(Some(it.transition.to.clone().into()));
        }
        Ok(Some(self.follow(&it.path, now.clone(), &it.route.transitions)?.0))
    }

    /// Merges each transition into `now`, and tells whether any conflicted.
    pub(super) fn follow(
        &self,
        path: &Path,
        mut now: Version,
        transitions: &[Transition],
    ) -> Result<(Version, bool), Error> {
        let mut overlap = false;
        for transition in transitions {
            let (next, conflict) = self.merge_into(path, now, transition)?;
            (now, overlap) = (next, overlap || conflict);
        }
        Ok((now, overlap))
    }

    fn merge_into(
        &self,
        path: &Path,
        now: Version,
        Transition { from, to }: &Transition,
    ) -> Result<(Version, bool), Error> {
        use State::*;
        let load = |state: &State| self.bytes(path, &state.clone().into());
        Ok(match (from, &now.state, to) {
            _ if from == to || now.state == *to => (now, false),
            (
                &File { hash: base, mode: base_mode },
                &File { hash: ours, mode: our_mode },
                &File { hash: theirs, mode: their_mode },
            ) => {
                let mode = merge_modes(base_mode, our_mode, their_mode);
                if theirs == base || theirs == ours {
                    (Version { state: File { hash: ours, mode }, ..now }, false)
                } else if ours == base {
                    (File { hash: theirs, mode }.into(), false)
                } else {
                    let merged = merge(&load(from)?, &self.bytes(path, &now)?, &load(to)?);
                    (Version::file(merged.bytes, mode), merged.conflict)
                }
            }
            (&Folder { mode: base }, &Folder { mode: ours }, &Folder { mode: theirs }) => {
                (Folder { mode: merge_modes(base, ours, theirs) }.into(), false)
            }
            // It is back already, in a mode of the user's choosing.
            (_, Folder { .. }, Folder { .. }) => (now, false),
            (_, File { hash: ours, .. }, File { hash: theirs, .. }) if ours == theirs => {
                (now, false)
            }
            // A folder's mode is no reason to bring the folder back.
            (Folder { .. }, _, Folder { .. }) => (now, false),
            (Folder { .. }, Folder { .. }, _) | (Uncaptured(_), Uncaptured(_), _) => {
                (to.clone().into(), false)
            }
            _ => (to.clone().into(), now.state != *from),
        })
    }

    /// The bytes of a file's version, checked against their hash if they come from the store.
    pub(super) fn bytes(&self, path: &Path, version: &Version) -> Result<Arc<[u8]>, Error> {
        let stored = match (&version.bytes, version.state.hash()) {
            (Some(bytes), _) => return Ok(bytes.clone()),
            (None, hash) => hash.map(|hash| self.store.blob(hash)).transpose()?.flatten(),
        };
        stored.map(Arc::from).ok_or_else(|| Error::MissingCopy(path.to_owned()))
    }

    pub(super) fn content(&self, path: &Path, version: &Version) -> Result<Content, Error> {
        Ok(match &version.state {
            State::Absent => Content::Absent,
            State::Folder { .. } => Content::Folder,
            State::Link(target) => Content::Link(target.clone()),
            &State::File { mode, .. } => Content::File { bytes: self.bytes(path, version)?, mode },
            State::Uncaptured(_) => Content::Unknown,
        })
    }
}

/// Bit by bit, so modes never conflict.
fn merge_modes(base: u32, ours: u32, theirs: u32) -> u32 {
    base ^ ((base ^ ours) | (base ^ theirs))
}

/// Fits the paths' separate results into one possible tree.
struct Planner<'a> {
    disk: Disk<'a>,
    rewrites: BTreeMap<PathBuf, Rewrite>,
    plan: Plan,
}

impl Planner<'_> {
    fn add(&mut self, rewrite: Rewrite) {
        let Transition { from, to } = &rewrite.transition;
        match rewrite.transition.gap() {
            _ if from == to => self.plan.flips.extend(rewrite.route.flips),
            Some(reason) => self.block(rewrite, reason),
            None => _ = self.rewrites.insert(rewrite.path.clone(), rewrite),
        }
    }

    fn block(&mut self, rewrite: Rewrite, reason: GapReason) {
        self.plan.flips.extend(rewrite.route.flips_regardless);
        self.plan.gaps.push(Gap::at(&rewrite.path, reason));
        self.plan.blocked.push((rewrite.path, reason));
    }

    /// Only a folder that ends up empty is removed.
    fn keep_occupied_folders(&mut self) {
        let leaves =
            |it: &&Rewrite| it.transition.from.is_folder() && !it.transition.to.is_folder();
        let leaving: Vec<_> =
            self.rewrites.values().filter(leaves).map(|it| it.path.clone()).collect();
        for folder in leaving.into_iter().rev() {
            let goes = |rewrite: &Rewrite| rewrite.transition.to.is_absent();
            let emptied = self.disk.names(&folder).is_some_and(|names| {
                names.iter().all(|name| self.rewrites.get(&folder.join(name)).is_some_and(goes))
            });
            let mut below = self.rewrites.range(folder.clone()..).skip(1).map(|(_, it)| it);
            let refilled = below.find(|it| !it.path.starts_with(&folder) || !goes(it));
            if (!emptied || refilled.is_some_and(|it| it.path.starts_with(&folder)))
                && let Some(rewrite) = self.rewrites.remove(&folder)
            {
                match rewrite.transition.to {
                    State::Absent => self.plan.flips.extend(rewrite.route.flips_regardless),
                    _ => self.block(rewrite, GapReason::Obstructed),
                }
            }
        }
    }

    /// What comes back needs folders above it, also if the user has removed them since.
    fn provide_parents(&mut self) {
        let arriving = self.rewrites.values().filter(|it| it.transition.from.is_absent());
        for path in arriving.map(|rewrite| rewrite.path.clone()).collect::<Vec<_>>() {
            let (mut missing, mut above) = (Vec::new(), State::Absent);
            for folder in path.ancestors().skip(1) {
                let planned = self.rewrites.get(folder).map(|it| it.transition.to.clone());
                above = planned.unwrap_or_else(|| self.disk.look(folder).state);
                if !above.is_absent() {
                    break;
                }
                missing.push(folder);
            }
            if let State::Folder { mode } = above
                && missing.iter().all(|&folder| !self.rewrites.contains_key(folder))
            {
                for folder in missing {
                    let to = State::Folder { mode: mode & 0o755 | 0o700 };
                    let transition = Transition { from: State::Absent, to };
                    let (path, route) = (folder.to_owned(), Route::default());
                    self.add(Rewrite { path, transition, route, overlap: false });
                }
            } else if let Some(rewrite) = self.rewrites.remove(&path) {
                self.block(rewrite, GapReason::Obstructed);
            }
        }
    }

    fn finish(self) -> Plan {
        let Self { rewrites, mut plan, .. } = self;
        let parents: HashSet<_> =
            rewrites.keys().filter_map(|path| path.parent().map(Path::to_owned)).collect();
        for (path, rewrite) in rewrites {
            if rewrite.transition.is_bare_folder() && parents.contains(&path) {
                plan.folders.push(rewrite);
            } else {
                let (kind, doubt) = (rewrite.transition.kind(), rewrite.route.doubt);
                let overlap = rewrite.overlap;
                plan.files.push(PlannedFile {
                    path,
                    kind,
                    overlap,
                    doubt,
                    rewrite: rewrite.into(),
                });
            }
        }
        plan.gaps.sort();
        plan.gaps.dedup();
        plan
    }
}
