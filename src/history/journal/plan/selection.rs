//! Applying the user's choices to a plan, and fitting the paths' results into one possible tree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Plan;
use crate::history::journal::disk::Disk;
use crate::history::journal::log::{Change, Flip, Leftover};
use crate::history::journal::state::{State, Transition, Version};
use crate::history::journal::{Choices, Gap, GapReason, LeftReason};

/// What a rewind will do to the files.
#[derive(Default)]
pub struct Selection {
    pub rewrites: BTreeMap<PathBuf, Rewrite>,
    /// The flips of paths that need no writing.
    pub flips: Vec<Flip>,
    /// The flips that the goal asks for and that are not made.
    pub leftovers: Vec<Leftover>,
    /// The paths that the goal asks to restore and that are not fully restored. Paths that the user
    /// skipped are not listed.
    pub left: BTreeMap<PathBuf, LeftReason>,
    /// Every path that is not fully restored, including those that the user skipped.
    pub unfinished: Vec<PathBuf>,
    /// The rebuilt folders that stay.
    pub gaps: Vec<Gap>,
}

/// One path that is to be written.
#[derive(Debug, Clone)]
pub struct Rewrite {
    pub now: Version,
    pub target: Version,
    /// The path's group. `None` for a folder that is created only to hold other paths.
    pub group: Option<usize>,
    pub secret: bool,
    pub implied: bool,
    pub flips: Vec<Flip>,
}

impl Rewrite {
    pub fn transition(&self) -> Transition {
        Transition { from: self.now.state.clone(), to: self.target.state.clone() }
    }

    pub fn to_change(&self, path: &Path) -> Change {
        Change { secret: self.secret, ..Change::new(path.to_owned(), self.transition()) }
    }

    fn is_removal(&self) -> bool {
        self.target.state.is_absent()
    }
}

impl Selection {
    /// Selects the rewrites for `choices`. Each group in `excluded` stays as it is, for the reason
    /// given. A group that turns out to be obstructed is excluded too, and the selection is made
    /// again.
    pub fn of(
        plan: &Plan,
        choices: &Choices,
        mut excluded: HashMap<usize, LeftReason>,
        disk: &mut Disk<'_>,
    ) -> Self {
        loop {
            let mut selection = Self::choose(plan, choices, &excluded);
            let mut obstructed = selection.keep_occupied_folders(disk);
            selection.keep_output_of_folders_that_stay();
            obstructed.extend(selection.add_missing_parents(disk));
            if obstructed.is_empty() {
                return selection;
            }
            excluded.extend(obstructed.into_iter().map(|group| (group, LeftReason::OBSTRUCTED)));
        }
    }

    fn choose(plan: &Plan, choices: &Choices, excluded: &HashMap<usize, LeftReason>) -> Self {
        let [skipped, confirmed] = [&choices.skip, &choices.confirm].map(|chosen| {
            HashSet::<usize>::from_iter(
                chosen.iter().filter_map(|path| Some(plan.paths.get(path)?.group)),
            )
        });
        let mut selection = Self::default();
        // Visit the deepest paths first, so that each folder is reached after the paths in it.
        let mut needed = HashSet::<&Path>::new();
        for (path, it) in plan.paths.iter().rev() {
            let target = if confirmed.contains(&it.group) { &it.confirmed } else { &it.careful };
            let (kept, exclusion) = (skipped.contains(&it.group), excluded.get(&it.group));
            let changes = target.version.state != it.now.state;
            let is_idle = changes
                && it.implied
                && it.transition().is_bare_folder()
                && !needed.contains(path.as_path());
            let is_made = !kept && exclusion.is_none() && !is_idle;

            let made = HashSet::<&Flip>::from_iter(target.flips.iter().filter(|_| is_made));
            let unmade =
                it.flips.iter().filter(|flip| !made.contains(flip) && !it.doubt.is_exempt());
            selection.leftovers.extend(unmade.map(|&flip| Leftover { flip, kept }));
            let reason = exclusion.filter(|_| changes && !it.implied).or(target.stop.as_ref());
            if let Some(reason) = reason.filter(|_| !kept && !it.doubt.is_exempt()) {
                selection.left.insert(path.clone(), reason.clone());
            }
            if !it.doubt.is_exempt() && (!is_made || target.stop.is_some()) {
                selection.unfinished.push(path.clone());
            }
            if is_made && changes {
                needed.extend(path.parent());
                let rewrite = Rewrite {
                    now: it.now.clone(),
                    target: target.version.clone(),
                    group: Some(it.group),
                    secret: it.secret,
                    implied: it.implied,
                    flips: target.flips.clone(),
                };
                selection.rewrites.insert(path.clone(), rewrite);
            } else if is_made {
                selection.flips.extend(&target.flips);
            }
        }
        selection
    }

    /// Cancels the removal of each folder that would not end up empty. Returns the groups that
    /// needed such a folder's path for a file.
    fn keep_occupied_folders(&mut self, disk: &mut Disk<'_>) -> Vec<usize> {
        let leaves = |it: &Rewrite| it.now.state.is_folder() && !it.target.state.is_folder();
        let leaving =
            Vec::from_iter(self.rewrites.iter().filter(|it| leaves(it.1)).map(|it| it.0.clone()));
        let mut obstructed = Vec::new();
        for folder in leaving.into_iter().rev() {
            let emptied = disk.names(&folder).is_some_and(|names| {
                names.iter().all(|name| {
                    self.rewrites.get(&folder.join(name)).is_some_and(Rewrite::is_removal)
                })
            });
            let below = self.rewrites.range(folder.clone()..).skip(1);
            let refilled = below
                .take_while(|(path, _)| path.starts_with(&folder))
                .any(|(_, it)| !it.is_removal());
            if (!emptied || refilled)
                && let Some(rewrite) = self.rewrites.remove(&folder)
            {
                match (rewrite.is_removal(), rewrite.implied) {
                    (false, _) => obstructed.extend(rewrite.group),
                    // The folder now counts as the user's, so its creation counts as taken back.
                    (true, false) => self.flips.extend(rewrite.flips),
                    (true, true) => {}
                }
            }
        }
        obstructed
    }

    /// Cancels the parking of each rebuilt folder whose parent folder stays.
    fn keep_output_of_folders_that_stay(&mut self) {
        let is_output =
            |it: &Rewrite| it.implied && it.transition().opaque().is_some() && it.is_removal();
        let parent_goes = |path: &Path| {
            path.parent()
                .and_then(|parent| self.rewrites.get(parent))
                .is_some_and(|it| !it.target.state.is_folder())
        };
        let staying = self.rewrites.iter().filter(|(path, it)| is_output(it) && !parent_goes(path));
        for path in Vec::from_iter(staying.map(|(path, _)| path.clone())) {
            self.flips.extend(self.rewrites.remove(&path).into_iter().flat_map(|it| it.flips));
            self.gaps.push(Gap::at(path, GapReason::Rebuilt));
        }
    }

    /// Adds the missing folders above each path that is created, even if the user removed those
    /// folders. Returns the groups that are obstructed, as by a file where a folder is needed.
    fn add_missing_parents(&mut self, disk: &mut Disk<'_>) -> Vec<usize> {
        let is_opaque = |it: &Rewrite| it.transition().opaque().is_some();
        let arriving = self.rewrites.iter().filter(|(_, it)| it.now.state.is_absent());
        let mut obstructed = Vec::new();
        for (path, group) in Vec::from_iter(arriving.map(|(path, it)| (path.clone(), it.group))) {
            let (mut missing, mut above) = (Vec::new(), State::Absent);
            for folder in path.ancestors().skip(1) {
                let planned = self.rewrites.get(folder).map(|it| it.target.state.clone());
                above = planned.unwrap_or_else(|| disk.read(folder).state);
                if !above.is_absent() {
                    break;
                }
                missing.push(folder);
            }
            match above {
                State::Folder { mode }
                    if missing.iter().all(|&it| !self.rewrites.contains_key(it)) =>
                {
                    let folder = Rewrite {
                        now: State::Absent.into(),
                        target: State::Folder { mode: mode & 0o755 | 0o700 }.into(),
                        group: None,
                        secret: false,
                        implied: true,
                        flips: Vec::new(),
                    };
                    self.rewrites
                        .extend(missing.into_iter().map(|it| (it.to_owned(), folder.clone())));
                }
                _ => obstructed.extend(group),
            }
        }
        // An opaque folder cannot move while files in it are rewritten. The next rewind moves it.
        let has_rewrites_below = |path: &PathBuf| {
            self.rewrites
                .range(path.clone()..)
                .nth(1)
                .is_some_and(|(next, _)| next.starts_with(path))
        };
        let pinned =
            self.rewrites.iter().filter(|(path, it)| is_opaque(it) && has_rewrites_below(path));
        obstructed.extend(pinned.filter_map(|(_, it)| it.group));
        obstructed
    }
}
