//! Working out how far one repository's state can go back.
//!
//! The steps are replayed one by one, on a copy of the state, in units. HEAD, its branch, the index
//! and an operation under way are one unit. Each other branch, each tag and the stash is a unit of
//! its own. A unit is stuck from the first step since which somebody else has moved it, or whose
//! commit was pushed.
//!
//! For example, take a rewind of these steps, of which the newest is replayed first:
//!
//! ```text
//! step 3   git tag v1      the tag is removed
//! step 2   git commit      the user has pushed this commit, so HEAD's unit is stuck
//! step 1   git commit      the commit stays, as HEAD's unit is stuck already
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::index::stages;
use super::state::{HEAD, Head, INDEX, Key, STASH, value};
use super::{GitState, Repository, lines, split_once, split_path};
use crate::history::journal::log::{Change, Flip};
use crate::history::journal::plan::Hop;
use crate::history::journal::state::{State, Transition};
use crate::history::journal::{Doubt, GapReason, StepId};
use crate::util::text;

/// What a rewind will do to one repository, and what it must leave. Planning changes nothing.
#[derive(Debug, Clone)]
pub struct GitPlan {
    pub work_tree: PathBuf,
    /// The repository's state when the plan was made. `None` if it cannot be read.
    pub(super) now: Option<GitState>,
    /// The values that the steps replayed so far lead to. Any other key keeps its value in `now`.
    values: BTreeMap<PathBuf, State>,
    /// The flips of the changes that go back, to be recorded once the plan is carried out.
    pub flips: Vec<Flip>,
    /// The flips of the changes that cannot go back.
    pub unmade: Vec<Flip>,
    /// Why part of the state cannot go back.
    pub obstacle: Option<GapReason>,
    /// [`Doubt::Kept`] if the user chose in an earlier rewind to leave some of the state.
    pub doubt: Doubt,
    /// The steps that cannot go back whole. The files that git wrote in them stay too.
    pub stuck_steps: HashSet<StepId>,
    /// The units that go back no further, each named by its key. The unit of HEAD is `HEAD`.
    stuck_units: HashSet<PathBuf>,
    /// The files that get their content from stash entries that the plan drops.
    stashed: HashSet<PathBuf>,
}

impl GitPlan {
    /// Plans `hops`, which are the changes to this repository in the order of making. `files` are
    /// the hops of ordinary files, and `commits` has the commits that each step made.
    pub fn new(
        work_tree: &Path,
        hops: &[Hop],
        files: &[Hop],
        commits: &HashMap<StepId, Vec<String>>,
    ) -> Self {
        let drops_entries = |hop: &&Hop| {
            hop.path.ends_with(STASH)
                && lines_not_in(&hop.transition.from, &hop.transition.to).count() > 0
        };
        let dropping = HashSet::<_>::from_iter(hops.iter().filter(drops_entries).map(|it| it.step));
        let stashed = files.iter().filter(|hop| dropping.contains(&hop.step));
        let mut plan = Self {
            work_tree: work_tree.to_owned(),
            now: GitState::of(work_tree),
            values: BTreeMap::new(),
            flips: Vec::new(),
            unmade: Vec::new(),
            obstacle: None,
            doubt: Doubt::None,
            stuck_steps: HashSet::new(),
            stuck_units: HashSet::new(),
            stashed: stashed.map(|hop| hop.path.clone()).collect(),
        };
        for step in hops.chunk_by(|a, b| a.order == b.order) {
            let keyed = step.iter().filter_map(|hop| Some((split_path(&hop.path)?.1, hop)));
            let made = commits.get(&step[0].step).filter(|_| step[0].is_reversal);
            plan.replay_step(&keyed.collect(), made.map_or(&[], Vec::as_slice));
        }
        let displacing =
            Vec::from_iter(plan.values.keys().filter(|key| plan.displaces(key)).cloned());
        displacing.iter().for_each(|key| _ = plan.values.remove(key));
        // A repository that the steps made goes whole or not at all.
        let is_in_use =
            plan.now.is_some() && plan.get(HEAD.as_ref()).is_absent() && !plan.is_emptied();
        if is_in_use || !plan.has_objects() {
            // The files of a pruned commit are still restored. The files of a stash step stay, as
            // the stash entry that would hold their content cannot be put back.
            let of_stash = hops.iter().filter(|hop| hop.path.ends_with(STASH));
            plan.stuck_steps.extend(of_stash.map(|hop| hop.step));
            plan.unmade.append(&mut plan.flips);
            plan.values.clear();
            plan.obstacle = Some(if is_in_use { GapReason::GitMoved } else { GapReason::Pruned });
        }
        plan
    }

    /// The plan for a rewind that leaves the files `unfinished`. A stash entry stays if it may be
    /// the last place that has one of them.
    pub fn leaving(&self, unfinished: &[PathBuf]) -> Self {
        let mut plan = self.clone();
        if let Some((now, target)) = self.now.as_ref().zip(plan.values.get_mut(Path::new(STASH)))
            && unfinished.iter().any(|path| self.stashed.contains(path))
        {
            let now = now.get(STASH.as_ref());
            let entries = lines_not_in(&now, target).chain(lines(value(target)));
            *target = stash_of(entries.flat_map(|entry| [entry, b"\n"].concat()).collect());
        }
        plan
    }

    /// The changes to make, by key. If there are any, HEAD is among them.
    pub fn changes(&self) -> Vec<Change> {
        let Some(now) = &self.now else { return Vec::new() };
        let mut keys = BTreeSet::from_iter(self.values.keys().map(PathBuf::as_path));
        keys.retain(|key| self.get(key) != now.get(key));
        keys.extend((!keys.is_empty()).then_some(Path::new(HEAD)));
        let change = |key: &Path| {
            let transition = Transition { from: now.get(key), to: self.get(key) };
            Change::new(self.work_tree.join(".git").join(key), transition)
        };
        keys.into_iter().map(change).collect()
    }

    /// Whether nothing is left of the repository, which means that the steps made it and that
    /// nobody has used it since.
    pub fn is_emptied(&self) -> bool {
        self.now.as_ref().is_some_and(|now| now.keys().iter().all(|key| self.get(key).is_absent()))
    }

    /// What the changes do, in a few words each.
    pub fn describe(&self) -> Vec<String> {
        let (mut parts, mut staged, mut operations) = (Vec::new(), 0, BTreeSet::new());
        for Change { path, transition, .. } in self.changes() {
            let Some((_, key)) = split_path(&path).filter(|_| !transition.is_context()) else {
                continue;
            };
            let (name, to) = (short_name(key), value(&transition.to));
            match Key::of(key) {
                Key::Head => match [&transition.from, &transition.to].map(Head::of) {
                    [from, Head { branch: Some(branch), .. }] if from.branch != Some(branch) => {
                        parts.push(format!("switch to {}", short_name(branch)));
                    }
                    [_, Head { branch: None, commit: Some(commit) }] => {
                        parts.push(format!("detach HEAD at {}", text::head(commit, 8)));
                    }
                    _ => {}
                },
                Key::Ref if to.is_empty() => parts.push(format!("remove {name}")),
                Key::Ref => parts
                    .push(format!("set {name} to {}", text::head(&String::from_utf8_lossy(to), 8))),
                Key::Stash => {
                    let Transition { from, to } = &transition;
                    for (verb, count) in [
                        ("drop", lines_not_in(from, to).count()),
                        ("put back", lines_not_in(to, from).count()),
                    ] {
                        parts.extend(
                            (count > 0).then(|| {
                                format!("{verb} {}", text::count(count, "stashed change"))
                            }),
                        );
                    }
                }
                Key::Upstream(name) => {
                    parts.extend((name.extension() == Some("merge".as_ref())).then(|| {
                        format!(
                            "the upstream of {}",
                            short_name(&name.with_extension("")).trim_start_matches("branch.")
                        )
                    }))
                }
                Key::Index(_) => staged += 1,
                Key::Operation if names_commit(key) => {
                    _ = operations.insert(transition.to.is_absent())
                }
                Key::Operation => {}
            }
        }
        parts.extend(
            (staged > 0).then(|| format!("the index, for {}", text::count(staged, "file"))),
        );
        parts.extend(operations.first().map(|&ends| {
            format!("{} the merge or rebase", if ends { "end" } else { "go back into" })
        }));
        if parts.is_empty() && !self.changes().is_empty() {
            parts.push("the files of an unfinished git command".to_owned());
        }
        parts
    }

    /// The value of `key` after the steps replayed so far.
    fn get(&self, key: &Path) -> State {
        let now = || self.now.as_ref().map_or(State::Absent, |now| now.get(key));
        self.values.get(key).cloned().unwrap_or_else(now)
    }

    /// Whether staging `key` would unstage a path of the user's above or below it, as the file `a`
    /// would unstage `a/b`.
    fn displaces(&self, key: &Path) -> bool {
        let (Key::Index(name), Some(index)) =
            (Key::of(key), self.now.as_ref().and_then(GitState::index))
        else {
            return false;
        };
        let mut related = name.ancestors().skip(1).chain(index.names_below(name));
        let is_staged = |name: &Path| !self.get(&Path::new(INDEX).join(name)).is_absent();
        is_staged(name) && related.any(is_staged)
    }

    /// Takes each unit through `step`. `commits` are those that the step made, if it is reversed.
    fn replay_step(&mut self, step: &BTreeMap<&Path, &Hop>, commits: &[String]) {
        let head = step.get(Path::new(HEAD)).map(|hop| &hop.transition);
        let branches = head.map(|head| [&head.from, &head.to].map(|state| Head::of(state).branch));
        let (independent, checkout): (BTreeMap<_, _>, _) =
            step.iter().map(|(&key, &hop)| (key, hop)).partition(|(key, _)| {
                Key::of(key).is_independent() && !branches.is_some_and(|it| it.contains(&Some(key)))
            });
        let pushed = self.is_pushed(commits).then_some(GapReason::Pushed);
        if !checkout.is_empty() {
            let targets = self.checkout_targets(&checkout).ok_or(GapReason::GitMoved);
            // If the step only staged files, the user may since have committed them. The step then
            // counts as taken back, with nothing to change.
            let only_staged = checkout.iter().all(|(key, hop)| {
                matches!(Key::of(key), Key::Index(_)) || hop.transition.is_context()
            });
            match pushed.map_or(targets, Err) {
                Err(_) if only_staged && self.now.is_some() => {
                    self.advance(HEAD.as_ref(), checkout.values(), Ok(Vec::new()))
                }
                targets => self.advance(HEAD.as_ref(), checkout.values(), targets),
            }
        }
        for (key, hop) in independent {
            let is_pushed_tip =
                commits.iter().any(|id| id.as_bytes() == value(&hop.transition.from));
            let target = self.ref_target(key, &hop.transition).ok_or(GapReason::GitMoved);
            let target = pushed.filter(|_| is_pushed_tip).map_or(target, Err);
            self.advance(key, [&hop], target.map(|target| vec![(key.to_owned(), target)]));
        }
    }

    /// Gives one unit the `targets` of one step, or marks the unit as stuck if it cannot have them.
    fn advance<'a>(
        &mut self,
        unit: &Path,
        hops: impl IntoIterator<Item = &'a &'a Hop>,
        targets: Result<Vec<(PathBuf, State)>, GapReason>,
    ) {
        let hops = Vec::from_iter(hops);
        let doubt = hops.iter().map(|hop| hop.doubt).max().unwrap_or_default();
        let flips = hops.iter().flat_map(|hop| &hop.flips);
        let can_go = !self.stuck_units.contains(unit) && doubt == Doubt::None && self.now.is_some();
        match targets {
            Ok(targets) if can_go => {
                self.values.extend(targets);
                self.flips.extend(flips);
            }
            targets => {
                self.unmade.extend(flips);
                self.doubt = self.doubt.max(doubt);
                if self.stuck_units.insert(unit.to_owned()) && !doubt.is_exempt() {
                    self.obstacle.get_or_insert(targets.err().unwrap_or(GapReason::GitMoved));
                }
                // A user who chose to keep git as it is still gets the files back.
                self.stuck_steps
                    .extend(hops.first().filter(|_| doubt != Doubt::Kept).map(|it| it.step));
            }
        }
    }

    /// The new values for HEAD's unit. `None` if somebody has changed the unit since the step.
    fn checkout_targets(&self, hops: &BTreeMap<&Path, &Hop>) -> Option<Vec<(PathBuf, State)>> {
        let is_operation = |key: &Path| Key::of(key) == Key::Operation;
        let mut keys = self.now.as_ref()?.keys_outside_index();
        let other_operation = keys.any(|key| {
            is_operation(key)
                && names_commit(key)
                && !hops.contains_key(&**key)
                && !self.get(key).is_absent()
        });
        let moves_head = hops.get(Path::new(HEAD)).is_some_and(|hop| !hop.transition.is_context());
        let has_operation = hops.keys().any(|key| is_operation(key));
        let mut targets = Vec::new();
        for (&key, Hop { transition: Transition { from, to }, .. }) in hops {
            let now = self.get(key);
            if now == *from || now == *to {
                targets.push((key.to_owned(), to.clone()));
            } else if has_operation || !matches!(Key::of(key), Key::Index(_)) {
                return None;
            }
            // Otherwise the user has staged this file since the step, and their version stays.
        }
        (!(moves_head && other_operation)).then_some(targets)
    }

    /// The new value for a branch, a tag or the stash. `None` if somebody has moved or uses it.
    fn ref_target(&self, key: &Path, Transition { from, to }: &Transition) -> Option<State> {
        let (now, repository) = (self.get(key), self.now.as_ref()?.repository());
        if now == *to {
            return Some(now);
        }
        if Key::of(key) == Key::Stash {
            // What the user has stashed since stays on top.
            return Some(stash_of([value(&now).strip_suffix(value(from))?, value(to)].concat()));
        }
        let is_checked_out = Head::of(&self.get(HEAD.as_ref())).branch == Some(key)
            || repository.is_checked_out_elsewhere(key);
        (now == *from && !is_checked_out).then(|| to.clone())
    }

    /// Whether a remote is known to have any of `commits`.
    fn is_pushed(&self, commits: &[String]) -> bool {
        let Some(now) = self.now.as_ref().filter(|_| !commits.is_empty()) else { return false };
        let contains = commits.iter().map(|commit| format!("--contains={commit}"));
        let arguments = ["for-each-ref", "--count=1", "refs/remotes"].map(str::to_owned);
        let found = now.repository().output(&Vec::from_iter(arguments.into_iter().chain(contains)));
        found.is_some_and(|found| !found.is_empty())
    }

    /// Whether the repository still has every object that the new values name.
    fn has_objects(&self) -> bool {
        let (changes, Some(now)) = (self.changes(), &self.now) else { return true };
        let keyed =
            changes.iter().filter_map(|it| Some((split_path(&it.path)?.1, &it.transition.to)));
        let ids = Vec::from_iter(keyed.flat_map(|(key, to)| objects(key, to)));
        let input = [ids.join(&b'\n'), vec![b'\n']].concat();
        ids.is_empty()
            || now
                .repository()
                .run(&["cat-file", "--batch-check"], &input)
                .is_ok_and(|answers| lines(&answers).all(|line| !line.ends_with(b" missing")))
    }
}

/// The value of a stash with these lines. An empty stash has no key.
fn stash_of(entries: Vec<u8>) -> State {
    if entries.is_empty() { State::Absent } else { State::Git(entries.into()) }
}

fn lines_not_in<'a>(state: &'a State, other: &'a State) -> impl Iterator<Item = &'a [u8]> {
    lines(value(state)).filter(|line| !lines(value(other)).any(|it| it == *line))
}

/// The ids of the objects that a key's value needs.
pub(super) fn objects<'a>(key: &Path, state: &'a State) -> Vec<&'a [u8]> {
    let first_words =
        || lines(value(state)).map(|line| split_once(line, b' ').map_or(line, |it| it.0));
    match Key::of(key) {
        Key::Head => Vec::from_iter(Head::of(state).commit.map(str::as_bytes)),
        Key::Index(_) => {
            let stored = stages(value(state)).filter(|it| !it.is_submodule() && it.flag.is_none());
            stored.map(|stage| stage.object).collect()
        }
        Key::Upstream(_) => Vec::new(),
        Key::Operation if !names_commit(key) => Vec::new(),
        Key::Ref | Key::Stash | Key::Operation => first_words().collect(),
    }
}

/// The branch that is checked out, and the branches that HEAD passes through in `hops`.
pub fn branches_passed(repository: &Repository, hops: &[Hop]) -> HashSet<PathBuf> {
    let (head, mut passed) =
        (repository.work_tree.join(".git").join(HEAD), HashSet::from_iter(repository.branch()));
    for hop in hops.iter().filter(|hop| hop.path == head) {
        let [from, to] =
            [&hop.transition.from, &hop.transition.to].map(|state| Head::of(state).branch);
        let is_reached = from.is_none_or(|branch| passed.contains(branch));
        passed.extend(to.filter(|_| is_reached).map(Path::to_owned));
    }
    passed
}

/// A ref as people name it: `main` for `refs/heads/main`.
pub fn short_name(key: &Path) -> String {
    let name = key.strip_prefix("refs/heads").or_else(|_| key.strip_prefix("refs")).unwrap_or(key);
    text::file_name(&name.to_string_lossy())
}

/// Whether this file of an operation holds a commit, as `MERGE_HEAD` and `rebase-merge/orig-head`
/// do. An operation is under way for as long as one of these exists.
fn names_commit(key: &Path) -> bool {
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "orig-head"]
        .iter()
        .any(|it| key.ends_with(it))
}
