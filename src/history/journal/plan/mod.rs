//! Planning a rewind: working out the final state of every path and repository before anything is
//! written.
//!
//! | Stage | Module | Result |
//! |---|---|---|
//! | 1 | `goal`, `only` | *Hops*: the logged changes to reverse or to make again, in order |
//! | 2 | `moves` | *Moves*: the same hops, with the two ends of each rename paired |
//! | 3 | `simulation`, `sources` | Two *targets* for each path: one without confirmation, and one with it |
//! | 4 | `groups` | *Groups* of paths that are restored together or not at all |
//! | 5 | `selection` | *Rewrites*: the targets that the user chose, fitted into one valid tree |
//! | 6 | `last_copies` | The same rewrites, less any that would destroy a last copy |
//!
//! Stages 5 and 6 run for the preview, and again with the user's choices when the plan is applied.

mod goal;
mod groups;
mod incoming;
mod last_copies;
mod moves;
mod only;
mod selection;
mod simulation;
mod sources;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::goal::StepFacts;
pub use self::goal::{Goal, Hop, Route, Routes};
use self::groups::Groups;
pub use self::incoming::Incoming;
use self::last_copies::LAST_COPY;
pub use self::moves::renames;
pub use self::only::Part;
pub use self::selection::{Rewrite, Selection};
use self::simulation::{Simulation, Target};
use self::sources::Sources;
use super::disk::Disk;
use super::git::{self, GitPlan, Repository};
use super::log::{self, Flip, Intent};
use super::state::{State, Transition, Version};
use super::{Choices, Content, Doubt, Error, Gap, GapReason, Journal, LeftReason};
use crate::protocol::{ChangeKind, FileChange};

/// What a rewind would do, given the disk at the time of planning.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The files to show in a preview, sorted by path. A folder that is created or deleted is
    /// listed only if no path in it changes.
    pub files: Vec<PlannedFile>,
    pub gaps: Vec<Gap>,
    /// Whether the rewind takes back a command, which may also have had effects outside the
    /// project.
    pub has_commands: bool,
    pub(super) paths: BTreeMap<PathBuf, Arc<PathPlan>>,
    pub(super) repositories: Vec<GitPlan>,
    /// The flips of changes that need no writing.
    pub(super) flips: Vec<Flip>,
    /// What kind of step carries the plan out.
    pub(super) intent: Intent,
}

/// One line of a preview: a file, or a repository's state under the path of its `.git`.
#[derive(Debug, Clone)]
pub struct PlannedFile {
    pub path: PathBuf,
    /// What the rewind does to the file.
    pub kind: ChangeKind,
    /// Whether a later edit conflicts with the rewind.
    pub overlap: bool,
    pub doubt: Doubt,
    /// Whether some changes to the file are reversed even if the user withholds the confirmation
    /// that the rest need.
    pub goes_partly: bool,
    /// Files with the same number are restored or left together, as are the two ends of a rename.
    pub group: usize,
    /// For a repository: what changes, in a few words each.
    pub git: Vec<String>,
    plan: Option<Arc<PathPlan>>,
}

/// One path's part in a plan.
#[derive(Debug, Clone)]
pub(super) struct PathPlan {
    pub group: usize,
    pub now: Version,
    /// What the path becomes by default.
    pub careful: Target,
    /// What the path becomes if the user confirms it.
    pub confirmed: Target,
    pub secret: bool,
    /// The state after each of the path's hops.
    earlier: Vec<State>,
    /// The paths from which the content that its hops remove was copied or packed.
    sources: Vec<PathBuf>,
    /// Every flip that the goal asks of the path.
    pub flips: Vec<Flip>,
    /// Whether the path is created or removed only along with other paths, and so is not listed.
    pub implied: bool,
    doubt: Doubt,
}

impl PathPlan {
    fn unchanged(now: Version) -> Self {
        let (careful, confirmed) = (now.clone().into(), now.clone().into());
        let (earlier, flips, doubt) = (Vec::new(), Vec::new(), Doubt::None);
        Self {
            group: 0,
            now,
            careful,
            confirmed,
            secret: false,
            earlier,
            sources: Vec::new(),
            flips,
            implied: false,
            doubt,
        }
    }

    /// The version that the preview shows. That is the confirmed target, unless the confirmed
    /// target would leave the path as it is.
    fn shown(&self) -> &Version {
        let confirmed = &self.confirmed.version;
        if confirmed.state == self.now.state { &self.careful.version } else { confirmed }
    }

    fn transition(&self) -> Transition {
        Transition { from: self.now.state.clone(), to: self.shown().state.clone() }
    }
}

impl Plan {
    fn empty(intent: Intent) -> Self {
        let (files, gaps, paths, repositories, flips) = Default::default();
        Self { files, gaps, has_commands: false, paths, repositories, flips, intent }
    }

    /// A hash that is equal for two plans which would do the same to the same content. Digests can
    /// be compared only within one process.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for file in &self.files {
            let states = file.plan.as_ref().map(|it| {
                [&it.now, &it.careful.version, &it.confirmed.version].map(|it| &it.state)
            });
            (&file.path, states, &file.git, file.needs_confirmation()).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Whether the plan changes anything if the user confirms nothing.
    pub fn does_anything(&self) -> bool {
        self.files.iter().any(|file| !file.needs_confirmation() || file.goes_partly)
    }
}

impl PlannedFile {
    /// Whether the file is restored in full only if it is in [`Choices::confirm`].
    pub fn needs_confirmation(&self) -> bool {
        self.overlap || self.doubt.needs_confirmation()
    }
}

impl Journal {
    /// Previews a rewind against the disk as it is now. Fails if stored content that the rewind
    /// needs is damaged, or if the work to take back was done on another branch.
    pub fn plan(&self, goal: &Goal) -> Result<Plan, Error> {
        self.recover_if_idle()?;
        let Routes { paths: routes, gaps, has_commands } = self.routes_to(goal)?;
        let first = routes.values().flat_map(|route| &route.hops).map(|hop| hop.step).min();
        let facts = first.map(|first| self.store.read(|db| StepFacts::since(db, first)));
        let facts = facts.transpose()?.unwrap_or_default();
        let intent = match *goal {
            Goal::Undo(step) => Intent::Rewind { undoes: Some(step) },
            Goal::Only { .. } => Intent::PartialRewind,
            Goal::At { .. } | Goal::WithoutTurn { .. } => Intent::Rewind { undoes: None },
        };
        let flips = routes.values().flat_map(|route| &route.flips).copied().collect();
        let mut plan = Plan { gaps, has_commands, flips, ..Plan::empty(intent) };

        let mut hops = Vec::from_iter(routes.into_values().flat_map(|route| route.hops));
        hops.sort_by_key(|hop| hop.order);
        let is_git = |hop: &mut Hop| hop.transition.is_git();
        let git_hops = Vec::from_iter(hops.extract_if(.., is_git));
        let (unused, repositories) =
            plan_repositories(&git_hops, &hops, &facts).partition(GitPlan::is_emptied);
        plan.repositories = repositories;
        drop_exempt_hops(&mut hops, &plan.repositories);

        let mut disk = Disk::new(self);
        let mut paths = self.plan_paths(&hops, &facts, unused, &mut disk, &mut plan.gaps)?;
        self.check_branch(&hops, &git_hops, &facts, &paths)?;
        if !git_hops.iter().any(|hop| hop.path.ends_with(git::STASH)) {
            self.leave_stashed_files(&hops, &mut paths);
        }
        Ok(self.complete(plan, paths, &mut disk))
    }

    fn routes_to(&self, goal: &Goal) -> Result<Routes, Error> {
        let store = &self.store;
        let mut routes = match goal {
            Goal::At { conversation, mark } => {
                store.read(|db| Routes::at(db, conversation, *mark))?
            }
            Goal::WithoutTurn { conversation, turn } => {
                store.read(|db| Routes::of_turn(db, conversation, *turn, false))?
            }
            Goal::Only { part, is_wanted } => return self.routes_for(part, *is_wanted),
            Goal::Undo(step) => return store.read(|db| Routes::undo(db, *step)),
        };
        // These goals pass through every rename on their way, unless a partial rewind has changed the order.
        self.follow_renames(&mut routes, store.read(log::last_partial_rewind)?)?;
        Ok(routes)
    }

    /// Adds `paths` to `plan`, holds back the last copies among them, and lists the files.
    fn complete(
        &self,
        mut plan: Plan,
        mut paths: BTreeMap<PathBuf, PathPlan>,
        disk: &mut Disk<'_>,
    ) -> Plan {
        mark_implied(&mut paths);
        plan.paths = paths.into_iter().map(|(path, it)| (path, Arc::new(it))).collect();
        let left = self.select(&plan, &Choices::default(), HashMap::new(), disk).left;
        for (path, it) in &mut plan.paths {
            if left.get(path) == Some(&LAST_COPY) && it.careful.stop != Some(LAST_COPY) {
                Arc::make_mut(it).careful =
                    Target { stop: Some(LAST_COPY), ..it.now.clone().into() };
            }
        }
        plan.list(disk);
        plan
    }

    /// What a planned file holds now, and what it will hold after the rewind. On an overlap, the
    /// second content has the checkpoint's side of each conflict.
    pub fn contents(&self, file: &PlannedFile) -> Result<(Content, Content), Error> {
        let Some(plan) = &file.plan else { return Ok((Content::Unknown, Content::Unknown)) };
        let content = |version| self.content(&file.path, version, plan.secret);
        Ok((content(&plan.now)?, content(plan.shown())?))
    }

    /// Those of the `restored` files whose content from before the rewind is staged. A commit would
    /// bring back what the rewind has taken away.
    pub fn still_staged(&self, plan: &Plan, restored: &[FileChange]) -> Vec<PathBuf> {
        let repository = Repository::at(self.project.root()).filter(|_| !restored.is_empty());
        let staged = repository.map(|it| git::staged_files(&it)).unwrap_or_default();
        let is_staged = |path: &&PathBuf| {
            let (staged, plan) = (staged.get(*path), plan.paths.get(*path));
            staged.zip(plan).is_some_and(|(&staged, plan)| staged == plan.now.state.hash())
        };
        restored.iter().map(|change| &change.path).filter(is_staged).cloned().collect()
    }

    /// Simulates `hops` and groups the paths. `unused` are the repositories that the steps created
    /// and that nobody has used since, whose `.git` can be parked as a whole.
    fn plan_paths(
        &self,
        hops: &[Hop],
        facts: &StepFacts,
        unused: Vec<GitPlan>,
        disk: &mut Disk<'_>,
        gaps: &mut Vec<Gap>,
    ) -> Result<BTreeMap<PathBuf, PathPlan>, Error> {
        let mut by_path = BTreeMap::<&Path, Vec<&Hop>>::new();
        hops.iter().for_each(|hop| by_path.entry(&hop.path).or_default().push(hop));
        let read_target = |(&path, hops): (&&Path, &Vec<&Hop>)| {
            (path.to_owned(), Target::from(disk.read_expecting(path, &hops[0].transition.from)))
        };
        let unused = HashMap::<_, _>::from_iter(
            unused.into_iter().map(|it| (it.work_tree.join(".git"), it.flips)),
        );
        let start = Simulation {
            journal: self,
            losses: &facts.losses,
            losses_by_name: &facts.losses.iter().map(PathBuf::as_path).collect(),
            sources: Sources::new(self),
            unused_repositories: &unused.keys().cloned().collect(),
            is_confirmed: false,
            targets: by_path.iter().map(read_target).collect(),
            gaps: Vec::new(),
        };
        let moves = moves::moves(self, hops.to_vec());
        let careful = start.clone().run(&moves)?;
        let confirmed = match careful.targets.values().any(|target| target.stop.is_some()) {
            true => Simulation { is_confirmed: true, ..start.clone() }.run(&moves)?,
            false => careful.clone(),
        };
        gaps.extend(confirmed.gaps);

        let results = start
            .targets
            .into_iter()
            .zip(careful.targets.into_values().zip(confirmed.targets.into_values()));
        let mut paths = BTreeMap::new();
        for ((path, now), (mut careful, mut confirmed)) in results {
            let (now, hops) = (now.version, &by_path[path.as_path()]);
            // A path that already has its final state has no overlap, unless the user changed the
            // path between two of its hops, or may have done so within one.
            let may_hide_work = careful.stop == Some(LeftReason::Overlap)
                && hops.iter().skip(1).any(|hop| hop.doubt.needs_confirmation());
            let is_unbroken = !may_hide_work
                && hops.windows(2).all(|it| it[0].transition.to == it[1].transition.from);
            if is_unbroken && [&careful, &confirmed].iter().all(|it| it.version.state == now.state)
            {
                careful = confirmed.clone();
            }
            for target in [&mut careful, &mut confirmed] {
                if target.version.state.hash() != now.state.hash() {
                    target.version.body = self.body_of(&target.version).clone();
                    self.verify(&path, &target.version)?;
                }
                // Parking a `.git` also takes back every change to that repository's state.
                target.flips.extend(
                    unused.get(&path).filter(|_| target.stop.is_none()).into_iter().flatten(),
                );
            }
            let doubts = hops.iter().map(|hop| hop.doubt);
            let plan = PathPlan {
                careful,
                confirmed,
                // The user may have put a secret where the steps had only a link or a folder.
                secret: hops.iter().any(|hop| hop.secret)
                    || (now.state.hash().is_some() && self.project.is_secret(&path)),
                flips: hops
                    .iter()
                    .flat_map(|hop| &hop.flips)
                    .chain(unused.get(&path).into_iter().flatten())
                    .copied()
                    .collect(),
                doubt: doubts.max().unwrap_or_default(),
                earlier: hops.iter().map(|hop| hop.transition.to.clone()).collect(),
                sources: hops
                    .iter()
                    .flat_map(|hop| &hop.sources)
                    .map(|it| it.path.clone())
                    .collect(),
                ..PathPlan::unchanged(now)
            };
            paths.insert(path, plan);
        }
        Groups::form(&mut paths, &moves, &by_path, disk);
        Ok(paths)
    }

    /// Reports a gap for each file that lacks the agent's change only because the user has stashed
    /// that change. The change stays in effect, since popping the stash would bring it back.
    fn leave_stashed_files(&self, hops: &[Hop], paths: &mut BTreeMap<PathBuf, PathPlan>) {
        let stashed = LazyCell::new(|| {
            Repository::at(self.project.root())
                .map(|it| git::stashed_files(&it))
                .unwrap_or_default()
        });
        for hop in hops.iter().filter(|it| it.is_reversal && !it.by_rewind && !it.doubt.is_exempt())
        {
            if let Some((plan, hash)) = paths.get_mut(&hop.path).zip(hop.transition.from.hash())
                && plan.shown().state == plan.now.state
                && plan.now.state.hash() != Some(hash)
                && stashed.get(&hop.path) == Some(&Some(hash))
            {
                plan.careful = Target {
                    stop: Some(LeftReason::Gap(GapReason::Stashed)),
                    ..plan.now.clone().into()
                };
                plan.confirmed = plan.careful.clone();
            }
        }
    }

    /// Fails if a step to reverse ended on another branch that still exists. The step is accepted
    /// if HEAD has all of that branch's commits, and the rewind finds some of that branch's work in
    /// the files.
    fn check_branch(
        &self,
        hops: &[Hop],
        git_hops: &[Hop],
        facts: &StepFacts,
        paths: &BTreeMap<PathBuf, PathPlan>,
    ) -> Result<(), Error> {
        let Some(repository) = Repository::at(self.project.root()) else { return Ok(()) };
        let passed = git::branches_passed(&repository, git_hops);
        let mut shows_work = BTreeMap::<&Path, bool>::new();
        for hop in hops.iter().filter(|hop| hop.is_reversal && !hop.doubt.is_exempt()) {
            if let Some(branch) = facts.branches.get(&hop.step).filter(|&it| !passed.contains(it)) {
                let plan = &paths[&hop.path];
                *shows_work.entry(branch).or_default() |=
                    plan.careful.version.state != plan.now.state;
            }
        }
        let is_elsewhere = |&(branch, shows_work): &(&Path, bool)| {
            repository.is_ahead_of_head(branch).is_some_and(|is_ahead| is_ahead || !shows_work)
        };
        match shows_work.into_iter().find(is_elsewhere) {
            Some((branch, _)) => Err(Error::OtherBranch(git::short_name(branch))),
            None => Ok(()),
        }
    }
}

fn plan_repositories(
    hops: &[Hop],
    files: &[Hop],
    facts: &StepFacts,
) -> impl Iterator<Item = GitPlan> {
    let mut by_work_tree = BTreeMap::<&Path, Vec<Hop>>::new();
    for hop in hops {
        if let Some((work_tree, _)) = git::split_path(&hop.path) {
            by_work_tree.entry(work_tree).or_default().push(hop.clone());
        }
    }
    by_work_tree
        .into_iter()
        .map(|(work_tree, hops)| GitPlan::new(work_tree, &hops, files, &facts.commits))
}

/// Drops the hops that are not the agent's to take back, as if the user had made those changes
/// between two steps. A path that has only such hops keeps them, so that the preview can offer the
/// path unticked.
fn drop_exempt_hops(hops: &mut Vec<Hop>, repositories: &[GitPlan]) {
    for hop in hops.iter_mut().filter(|hop| hop.follows_git) {
        let stays = |it: &GitPlan| {
            hop.path.starts_with(&it.work_tree) && it.stuck_steps.contains(&hop.step)
        };
        if repositories.iter().any(stays) {
            hop.doubt = hop.doubt.max(Doubt::FollowsGit);
        }
    }
    let agents = hops.iter().filter(|hop| !hop.doubt.is_exempt()).map(|hop| hop.path.clone());
    let agents = HashSet::<PathBuf>::from_iter(agents);
    hops.retain(|hop| !hop.doubt.is_exempt() || !agents.contains(&hop.path));
}

/// Sets [`PathPlan::implied`] for each folder that is created or deleted along with paths in it,
/// and for each rebuilt folder that is parked or unparked along with its parent.
fn mark_implied(paths: &mut BTreeMap<PathBuf, PathPlan>) {
    let mut members = HashMap::<usize, usize>::new();
    paths.values().for_each(|plan| *members.entry(plan.group).or_default() += 1);
    let mut parents = HashSet::new();
    for (path, plan) in paths.iter_mut().rev() {
        let transition = plan.transition();
        let is_output = transition.opaque().is_some_and(|it| it.0 == GapReason::Rebuilt)
            && members[&plan.group] == 1;
        // A path that stopped at or before a file of its past must be listed, for that file's sake.
        let holds_file = plan.careful.version.state.is_leaf()
            || (plan.careful.stop.is_some() && plan.earlier.iter().any(State::is_leaf));
        let is_bare = transition.is_bare_folder() && !holds_file;
        plan.implied = is_output || (is_bare && parents.contains(path.as_path()));
        // An implied folder needs no confirmation: it is deleted only if it is empty, and created
        // only if it is needed.
        if plan.implied {
            plan.careful = plan.confirmed.clone();
        }
        let may_change =
            transition.from != transition.to || plan.careful.version.state != plan.now.state;
        parents.extend(path.parent().filter(|_| !is_output && may_change));
    }
}

impl Plan {
    /// Fills in the files and the gaps that a preview shows.
    fn list(&mut self, disk: &mut Disk<'_>) {
        let all = Choices { confirm: self.paths.keys().cloned().collect(), ..Choices::default() };
        let [careful, confirmed] = [&Choices::default(), &all]
            .map(|choices| Selection::of(self, choices, HashMap::new(), disk));
        self.gaps.extend_from_slice(&careful.gaps);
        for (path, plan) in &self.paths {
            let gap = match confirmed.left.get(path) {
                Some(&LeftReason::Gap(reason)) => Some(Gap::at(path, reason)),
                _ => None,
            };
            let is_rewritten =
                |by: &Selection| by.rewrites.get(path).is_some_and(|it| it.group.is_some());
            let needs_confirmation = gap.is_none() && careful.left.contains_key(path);
            self.gaps.extend(gap.filter(|_| !plan.doubt.is_exempt()));
            let is_listed = if plan.now.state.is_folder() && plan.shown().state.is_absent() {
                // Only an empty folder is deleted, so one that will still hold files is not listed.
                is_rewritten(if plan.careful.stop.is_some() { &confirmed } else { &careful })
            } else {
                needs_confirmation || is_rewritten(&careful) || is_rewritten(&confirmed)
            };
            if !is_listed || plan.implied {
                continue;
            }
            let (overlap, doubt) = match plan.careful.stop {
                _ if plan.doubt.is_exempt() => (false, plan.doubt),
                Some(LeftReason::Unconfirmed(doubt)) => (false, doubt),
                ref stop => {
                    (*stop == Some(LeftReason::Overlap), plan.doubt.min(Doubt::DuringCommand))
                }
            };
            self.files.push(PlannedFile {
                path: path.clone(),
                kind: plan.transition().kind(),
                overlap,
                doubt,
                goes_partly: plan.careful.stop.is_some()
                    && plan.careful.version.state != plan.now.state,
                group: plan.group,
                git: Vec::new(),
                plan: Some(plan.clone()),
            });
        }
        for (index, repository) in self.repositories.iter().enumerate() {
            let path = repository.work_tree.join(".git");
            let git = repository.leaving(&careful.unfinished).describe();
            self.gaps.extend(repository.obstacle.map(|reason| Gap::at(&path, reason)));
            self.files.extend((!git.is_empty()).then(|| PlannedFile {
                path,
                kind: ChangeKind::Modified,
                overlap: false,
                doubt: Doubt::None,
                goes_partly: false,
                group: self.paths.len() + index,
                git,
                plan: None,
            }));
        }
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        self.gaps.sort();
        self.gaps.dedup();
    }
}
