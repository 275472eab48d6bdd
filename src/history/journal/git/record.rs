//! Recording what a step did to the project's repositories.
//!
//! The states before and after the step are compared. A change is kept only if the agent made it,
//! since the user may run git while a command is running.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::state::{HEAD, Head, Key, STASH, ref_stamps, value};
use super::{GitState, Repository, changed_files, files_in_stash, lines, split_once};
use crate::history::journal::author::{Parties, Write};
use crate::history::journal::log::Change;
use crate::history::journal::snapshot::{Rare, Snapshot};
use crate::history::journal::stamp::Stamp;
use crate::history::journal::state::{State, Transition};
use crate::history::journal::{Doubt, Gap, GapReason, Journal};

/// The state of each repository in a snapshot, by work tree.
#[derive(Debug, Default)]
pub struct GitStates(BTreeMap<PathBuf, Result<GitState, Unreadable>>);

/// Why a repository has no [`GitState`].
#[derive(Debug)]
enum Unreadable {
    /// Git is not installed, or cannot read the repository.
    ByGit,
    /// Git can work in the repository, but libgit2 cannot read its refs, as with a format that is
    /// newer than libgit2. The stamps of the refs' files still show whether a step changed them.
    ByLibrary(Vec<(PathBuf, Stamp)>),
}

/// What one step did to the project's repositories.
#[derive(Debug, Default)]
pub struct GitStep {
    pub changes: Vec<Change>,
    /// The changes to repositories that a rewind cannot take back.
    pub gaps: Vec<Gap>,
    /// The ids of the commits that the step made.
    pub commits: Vec<String>,
}

impl GitStates {
    /// Reads the state of every repository that `snapshot` found.
    pub fn read(journal: &Journal, snapshot: &Snapshot) -> Self {
        let rules = snapshot.find_rare(Rare::Repository).filter_map(|(_, it, _)| it.rules.as_ref());
        // The cache is taken out of its lock, so that no other thread waits while refs are read.
        let mut cache = std::mem::take(&mut journal.cache().refs);
        let states = rules.filter_map(|rules| rules.own_checkout()).map(|checkout| {
            let state = GitState::read(checkout.clone(), &mut cache);
            let state = state.ok_or_else(|| match checkout.index {
                Some(_) => Unreadable::ByLibrary(ref_stamps(&checkout.repository)),
                None => Unreadable::ByGit,
            });
            (checkout.repository.work_tree.clone(), state)
        });
        let states = Self(states.collect());
        journal.cache().refs = cache;
        states
    }

    /// What the agent changed between these states and `after`. `files` are the step's changes to
    /// files: those that git wrote, as in a checkout, get `follows_git` set.
    pub fn changes(&self, after: &Self, files: &mut [Change], parties: &Parties) -> GitStep {
        let mut step = GitStep::default();
        let ids_before = HashSet::<_>::from_iter(files.iter().filter_map(|change| {
            change.transition.opaque().filter(|_| change.transition.to.is_absent())
        }));
        for (work_tree, new) in &after.0 {
            let dot_git = work_tree.join(".git");
            let own_change = files.iter().find(|change| change.path == dot_git);
            // A `.git` that arrives with the id of one that left was moved, not created.
            let is_created = |change: &Change| {
                change.transition.opaque().is_some_and(|it| !ids_before.contains(&it))
            };
            match (self.0.get(work_tree), new, own_change) {
                (Some(Ok(old)), Ok(new), None) => {
                    Update { old, new, parties }.record(&mut step, files);
                }
                (Some(Ok(_)), Err(_), None) => {
                    step.gaps.push(Gap::at(dot_git, GapReason::Repository))
                }
                (Some(Err(Unreadable::ByLibrary(old))), Err(Unreadable::ByLibrary(new)), None)
                    if old != new || parties.own.runs_git =>
                {
                    step.gaps.push(Gap::at(dot_git, GapReason::Repository))
                }
                (None, Ok(new), Some(change)) if is_created(change) => {
                    let doubt = change.doubt;
                    step.changes.extend(new.keys().iter().map(|key| {
                        let transition = Transition { from: State::Absent, to: new.get(key) };
                        Change { doubt, ..Change::new(dot_git.join(key), transition) }
                    }));
                }
                _ => {}
            }
        }
        step
    }
}

/// One repository before and after a step.
struct Update<'a> {
    old: &'a GitState,
    new: &'a GitState,
    parties: &'a Parties,
}

impl Update<'_> {
    fn record(&self, step: &mut GitStep, files: &mut [Change]) {
        let Self { old, new, .. } = *self;
        let dot_git = new.repository().work_tree.join(".git");
        if old.settings != new.settings && self.authorship(Path::new("config"), None).is_some() {
            step.gaps.push(Gap::at(&dot_git, GapReason::GitSettings));
        }
        let keys = self.keys_changed_by_agent();
        if keys.is_empty() {
            return;
        }
        let transition = |key: &Path| Transition { from: old.get(key), to: new.get(key) };
        step.changes.extend(keys.iter().map(|(key, &doubt)| Change {
            doubt,
            ..Change::new(dot_git.join(key), transition(key))
        }));

        let (head, stash) = (transition(HEAD.as_ref()), transition(STASH.as_ref()));
        let [from, to] = [&head.from, &head.to].map(|state| Head::of(state).commit);
        let has_moved = from != to && keys.contains_key(Path::new(HEAD));
        let commits = if has_moved { commits_made(new.repository(), from) } else { Vec::new() };
        let committed = files_changed_by(new.repository(), &commits);
        let has_merged = has_moved || keys.keys().any(|key| Key::of(key) == Key::Operation);
        let pulled = files_pulled(new.repository(), from.zip(to).filter(|_| has_moved), &commits);
        let popped = files_popped(new.repository(), &stash);
        let is_by_git = |Change { path, transition, .. }: &Change| {
            let name = path.strip_prefix(&new.repository().work_tree).unwrap_or(path);
            let [was, is] = [old, new].map(|state| state.index().and_then(|it| it.value(name)));
            let staged = [old, new].map(|state| state.index().and_then(|it| it.staged(path)));
            let on_disk = [&transition.from, &transition.to].map(State::blob_id);
            let is_checkout = has_merged && staged == on_disk && !committed.contains(path);
            popped.contains(path) || (was != is && (is_checkout || pulled.contains(path)))
        };
        // The folders above what git wrote come and go with it.
        let by_git = files.iter().filter(|change| is_by_git(change));
        let by_git = HashSet::<PathBuf>::from_iter(
            by_git.flat_map(|change| change.path.ancestors()).map(Path::to_owned),
        );
        files.iter_mut().for_each(|change| change.follows_git |= by_git.contains(&change.path));
        step.commits.extend(commits.into_iter().map(|commit| commit.id));
    }

    /// The keys that the agent changed, each with its doubt.
    ///
    /// HEAD, its branch, the index and an operation are judged as one. HEAD is included even if
    /// it did not move, since what is staged has a meaning only against HEAD.
    fn keys_changed_by_agent(&self) -> BTreeMap<PathBuf, Doubt> {
        let Self { old, new, .. } = *self;
        let heads = [old, new].map(|state| state.get(HEAD.as_ref()));
        let is_checked_out = |key: &Path| heads.iter().any(|it| Head::of(it).branch == Some(key));
        let (others, mut checkout): (BTreeSet<_>, _) = old
            .differences(new)
            .into_iter()
            .partition(|key| Key::of(key).is_independent() && !is_checked_out(key));
        let others =
            others.into_iter().filter(|key| !new.repository().is_checked_out_elsewhere(key));
        // An upstream that the step set stays, as its branch may have been pushed.
        let others = others
            .filter(|key| !matches!(Key::of(key), Key::Upstream(_)) || new.get(key).is_absent());
        let mut keys = BTreeMap::from_iter(
            others
                .filter_map(|key| Some((self.authorship(&key, new.time_of(&key))?, key)))
                .map(|(doubt, key)| (key, doubt)),
        );
        if !checkout.is_empty() {
            // Any `git status` may write the index again, so its time is the last resort.
            let (staged, rest): (Vec<_>, Vec<_>) =
                checkout.iter().partition(|key| matches!(Key::of(key), Key::Index(_)));
            let of_index = staged.first().filter(|_| rest.is_empty() && !self.parties.own.runs_git);
            let time = rest.iter().chain(of_index).filter_map(|key| new.time_of(key)).max();
            checkout.insert(HEAD.into());
            let doubt = self.authorship(HEAD.as_ref(), time);
            keys.extend(checkout.into_iter().filter_map(|key| Some((key, doubt?))));
        }
        keys
    }

    /// The doubt that the agent wrote `key`, whose file changed at `time`. `None` if the user may
    /// well have written it.
    fn authorship(&self, key: &Path, time: Option<i64>) -> Option<Doubt> {
        // A file that is older than the step did not bring the change, as when a ref is deleted.
        let time = time.filter(|&time| time >= self.parties.own.writes.start());
        self.parties.doubt_of(&Write::to_git(key, time)).filter(|doubt| !doubt.needs_confirmation())
    }
}

/// A commit that a step made.
struct Commit {
    id: String,
    parents: Vec<String>,
    /// Whether the commit holds the agent's own edits, and is not a merge or a copy of another.
    is_original: bool,
}

/// The commits that were made, by HEAD's reflog, since HEAD was last at the commit `start`.
fn commits_made(repository: &Repository, start: Option<&str>) -> Vec<Commit> {
    let format = "--format=%H %P:%gs";
    let reflog = ["log", "-g", "-n", "1000", "--no-show-signature", format, HEAD, "--"];
    let listed = repository.output(&reflog).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let entries = listed.lines().filter_map(|line| {
        let (id, rest) = line.split_once(' ')?;
        Some((id, rest.split_once(':')?))
    });
    let made =
        entries.take_while(|&(id, _)| Some(id) != start).filter_map(|(id, (parents, what))| {
            let (action, detail) = what.split_once(": ")?;
            let is_original = action.starts_with("commit") && !action.contains("(merge)");
            let is_move = ["checkout", "reset"].contains(&action)
                || ["(start)", "(finish)", "(abort)"].iter().any(|phase| action.ends_with(phase))
                || (!is_original && detail.eq_ignore_ascii_case("fast-forward"));
            let parents = parents.split_whitespace().map(str::to_owned).collect();
            (!is_move).then(|| Commit { id: id.to_owned(), parents, is_original })
        });
    made.collect()
}

/// The files that `commits` changed, not counting merges and copies of other commits.
fn files_changed_by(repository: &Repository, commits: &[Commit]) -> HashSet<PathBuf> {
    let ids = commits.iter().filter(|commit| commit.is_original).map(|commit| &commit.id);
    let input: String = ids.map(|id| format!("{id}\n")).collect();
    let arguments = ["diff-tree", "--stdin", "-r", "--root", "--no-commit-id", "--name-only", "-z"];
    if input.is_empty() {
        return HashSet::new();
    }
    let listed = repository.run(&arguments, input.as_bytes()).unwrap_or_default();
    listed
        .split(|&byte| byte == 0)
        .map(|name| repository.work_tree.join(OsStr::from_bytes(name)))
        .collect()
}

/// The files changed by the commits that HEAD gained as it `moved` from one commit to another, apart
/// from those that the step `made`.
fn files_pulled(
    repository: &Repository,
    moved: Option<(&str, &str)>,
    made: &[Commit],
) -> HashSet<PathBuf> {
    let Some((from, to)) = moved else { return HashSet::new() };
    let parents = made.iter().flat_map(|commit| &commit.parents).map(String::as_str);
    let is_pulled = |id: &&str| *id != from && made.iter().all(|commit| commit.id != *id);
    let tips = BTreeSet::from_iter(parents.chain([to]).filter(is_pulled));
    let changed = |tip| changed_files(repository, &["diff", &format!("{from}...{tip}")]);
    tips.into_iter().flat_map(|tip| changed(tip).into_keys()).collect()
}

/// The files changed by the entries that have left the `stash`.
fn files_popped(repository: &Repository, stash: &Transition) -> HashSet<PathBuf> {
    let ids = |state| lines(value(state)).filter_map(|line| Some(split_once(line, b' ')?.0));
    let remaining = HashSet::<_>::from_iter(ids(&stash.to));
    let popped = ids(&stash.from).filter(|id| !remaining.contains(id)).map(String::from_utf8_lossy);
    popped.flat_map(|id| files_in_stash(repository, &id).into_keys()).collect()
}
