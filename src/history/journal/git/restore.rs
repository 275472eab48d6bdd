//! Making the changes of a [`GitPlan`], with git's plumbing commands.
//!
//! A commit or a staged blob that a rewind leaves behind gets a ref, so that `git gc` keeps it for
//! a redo.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use super::index::{INTENT_TO_ADD, SKIP_WORKTREE, stages};
use super::plan::objects;
use super::state::{HEAD, Head, Key, STASH, value};
use super::{GitPlan, GitState, Repository, lines, split_once, split_path};
use crate::git::run_with_input;
use crate::history::journal::StepId;
use crate::history::journal::codec::path_bytes;
use crate::history::journal::log::Change;
use crate::history::journal::state::Transition;

/// The ref `refs/belay/<step>/<number>` keeps an object that the rewind `step` took out of use.
const KEPT_REFS: &str = "refs/belay";
/// How long such a ref is kept: 90 days, in the microseconds that step ids count.
const KEPT_FOR: i64 = 90 * 24 * 3600 * 1_000_000;
const REFLOG_MESSAGE: &str = "belay: rewind";

impl GitPlan {
    /// Whether the repository is still as it was when the plan was made.
    pub fn is_current(&self) -> bool {
        let (Some(then), Some(now)) = (&self.now, GitState::of(&self.work_tree)) else {
            return false;
        };
        then.differences(&now).is_empty()
    }

    /// Makes the changes, as the rewind `step`, which may be the redo of `undone`. After an error,
    /// the repository is as it was, as far as git allows.
    pub fn restore(&self, step: StepId, undone: Option<StepId>) -> io::Result<()> {
        let changes = self.changes();
        let Some(restorer) = self.restorer(&changes) else { return Ok(()) };
        restorer.keep_objects(step)?;
        if let Err(error) = restorer.restore_all() {
            self.roll_back(&changes);
            return Err(error);
        }
        // Refs that cannot be deleted do no harm, and expire with a later rewind.
        _ = restorer.release_objects(step, undone);
        Ok(())
    }

    /// Sets the flags of index entries. Call this once the files are back, as git looks for them.
    pub fn restore_flags(&self) -> io::Result<()> {
        self.restorer(&self.changes()).map_or(Ok(()), |restorer| restorer.restore_flags())
    }

    /// Reverses as many of `changes` as have been made, after a restore has failed.
    fn roll_back(&self, changes: &[Change]) {
        let Some(now) = GitState::of(&self.work_tree) else { return };
        let reversal = |Change { path, transition, .. }: &Change| {
            let from = now.get(split_path(path)?.1);
            Some(Change::new(path.clone(), Transition { from, to: transition.from.clone() }))
        };
        if let Some(restorer) = self.restorer(&Vec::from_iter(changes.iter().filter_map(reversal)))
        {
            _ = restorer.restore_all().and_then(|()| restorer.restore_flags());
        }
    }

    fn restorer<'a>(&'a self, changes: &'a [Change]) -> Option<Restorer<'a>> {
        let changes = changes.iter().filter(|change| !change.transition.is_context());
        let keyed = changes.filter_map(|it| Some((split_path(&it.path)?.1, &it.transition)));
        Some(Restorer { repository: self.now.as_ref()?.repository(), changes: keyed.collect() })
    }
}

/// Makes changes, by key, to one repository.
struct Restorer<'a> {
    repository: &'a Repository,
    changes: Vec<(&'a Path, &'a Transition)>,
}

impl Restorer<'_> {
    fn restore_all(&self) -> io::Result<()> {
        // The index comes first as the likeliest to fail: another git may hold its lock.
        self.restore_index()?;
        self.restore_refs()?;
        self.restore_upstreams()?;
        self.restore_stash()?;
        self.restore_operations()
    }

    fn restore_flags(&self) -> io::Result<()> {
        let add = ["add", "--force", "-N", "--pathspec-from-file=-", "--pathspec-file-nul"];
        self.set_flag(INTENT_TO_ADD.0, &add)?;
        self.set_flag(SKIP_WORKTREE.0, &["update-index", "--skip-worktree", "-z", "--stdin"])
    }

    /// Gives a ref to each commit that the rewind leaves, and to a tree of the blobs it unstages.
    fn keep_objects(&self, step: StepId) -> io::Result<()> {
        let (mut commits, mut blobs) = (BTreeSet::new(), BTreeSet::new());
        for (key, transition) in &self.changes {
            let ids = if matches!(Key::of(key), Key::Index(_)) { &mut blobs } else { &mut commits };
            ids.extend(objects(key, &transition.from).into_iter().map(String::from_utf8_lossy));
        }
        if !blobs.is_empty() {
            let entries: String =
                blobs.iter().map(|id| format!("100644 blob {id}\t{id}\n")).collect();
            let tree = self.repository.run(&["mktree"], entries.as_bytes())?;
            commits.insert(String::from_utf8_lossy(tree.trim_ascii()).into_owned().into());
        }
        let creations = commits.iter().enumerate();
        let script: String =
            creations.map(|(n, id)| format!("update {KEPT_REFS}/{}/{n} {id}\n", step.0)).collect();
        self.update_refs(script.as_bytes())
    }

    /// Deletes the refs that `undone` made, whose objects are in use again, and any expired ones.
    fn release_objects(&self, step: StepId, undone: Option<StepId>) -> io::Result<()> {
        let listed =
            self.repository.run(&["for-each-ref", "--format=%(refname)", KEPT_REFS], &[])?;
        let is_expired = |name: &&str| {
            let maker = name.rsplit('/').nth(1).and_then(|id| id.parse().ok()).map(StepId);
            maker.is_some_and(|maker| Some(maker) == undone || maker.0 < step.0 - KEPT_FOR)
        };
        let listed = String::from_utf8_lossy(&listed);
        let script: String =
            listed.lines().filter(is_expired).map(|name| format!("delete {name}\n")).collect();
        self.update_refs(script.as_bytes())
    }

    fn restore_index(&self) -> io::Result<()> {
        let (mut removals, mut additions) = (Vec::new(), Vec::new());
        for (name, Transition { from, to }) in self.staged() {
            let name = path_bytes(name);
            // Mode 0 removes every stage of a path.
            if let Some(stage) = stages(value(from)).next() {
                removals.extend([b"0 ", stage.object, b"\t", name, b"\0"].concat());
            }
            for stage in stages(value(to)).filter(|it| it.flag != Some(INTENT_TO_ADD.0.as_bytes()))
            {
                let fields = [stage.mode, stage.object, stage.number].join(&b' ');
                additions.extend([&fields[..], b"\t", name, b"\0"].concat());
            }
        }
        self.write_index(&["update-index", "-z", "--index-info"], &[removals, additions].concat())
    }

    /// Runs `git <arguments>` on the paths that are to have `flag`.
    fn set_flag(&self, flag: &str, arguments: &[&str]) -> io::Result<()> {
        let has_flag = |(_, transition): &(_, &Transition)| {
            stages(value(&transition.to)).any(|stage| stage.flag == Some(flag.as_bytes()))
        };
        let names =
            self.staged().filter(has_flag).flat_map(|(name, _)| [path_bytes(name), b"\0"].concat());
        self.write_index(arguments, &Vec::from_iter(names))
    }

    fn restore_refs(&self) -> io::Result<()> {
        let (mut deletions, mut updates) = (Vec::new(), Vec::new());
        for (key, Transition { from, to }) in self.of_kind(Key::Ref) {
            // With the old value given, git refuses a ref that has moved in the last moment.
            let (name, old, new) = (path_bytes(key), value(from), value(to));
            match (old, new) {
                (_, []) => deletions.push([b"delete", name, old].join(&b' ')),
                ([], _) => updates.push([b"create", name, new].join(&b' ')),
                _ => updates.push([b"update", name, new, old].join(&b' ')),
            }
        }
        // Deletions get their own transaction, since one cannot replace the branch `a` with `a/b`.
        for commands in [deletions, updates] {
            self.update_refs(&Vec::from_iter(
                commands.iter().flat_map(|it| [&it[..], b"\n"].concat()),
            ))?;
        }
        for (_, Transition { from, to }) in self.of_kind(Key::Head) {
            match Head::of(to) {
                Head { branch: Some(branch), .. } if Head::of(from).branch != Some(branch) => {
                    let arguments = ["symbolic-ref", "-m", REFLOG_MESSAGE, HEAD].map(OsStr::new);
                    self.repository.run(&[&arguments[..], &[branch.as_os_str()]].concat(), &[])?;
                }
                Head { branch: None, commit: Some(commit) } => {
                    self.update_refs(format!("update {HEAD} {commit}\n").as_bytes())?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn restore_upstreams(&self) -> io::Result<()> {
        for (key, Transition { to, .. }) in &self.changes {
            let arguments = match (Key::of(key), value(to)) {
                (Key::Upstream(name), []) => [&b"--unset-all"[..], b"--", path_bytes(name)],
                (Key::Upstream(name), value) => [b"--", path_bytes(name), value],
                _ => continue,
            };
            let arguments = [&[&b"config"[..], b"--local"][..], &arguments].concat();
            self.repository
                .run(&Vec::from_iter(arguments.into_iter().map(OsStr::from_bytes)), &[])?;
        }
        Ok(())
    }

    /// The stash is its ref's reflog, which can only be cut from the top and added to.
    fn restore_stash(&self) -> io::Result<()> {
        for (_, Transition { from, to }) in self.of_kind(Key::Stash) {
            let [old, new] = [from, to].map(|state| Vec::from_iter(lines(value(state)).rev()));
            let shared = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
            if shared == 0 {
                self.update_refs(format!("delete {STASH}\n").as_bytes())?;
            }
            for _ in (shared..old.len()).filter(|_| shared > 0) {
                self.repository.run(
                    &["reflog", "delete", "--updateref", "--rewrite", "refs/stash@{0}"],
                    &[],
                )?;
            }
            for (commit, message) in new[shared..].iter().filter_map(|line| split_once(line, b' '))
            {
                let arguments = [
                    &b"update-ref"[..],
                    b"--create-reflog",
                    b"-m",
                    message,
                    STASH.as_bytes(),
                    commit,
                ];
                self.repository.run(&arguments.map(OsStr::from_bytes), &[])?;
            }
        }
        Ok(())
    }

    /// Writes the files of a merge or a rebase directly. Git has no command for that, and reads the
    /// files afresh each time.
    fn restore_operations(&self) -> io::Result<()> {
        let git_dir = &self.repository.git_dir;
        for (key, transition) in self.of_kind(Key::Operation) {
            let file = git_dir.join(key);
            let folder = file.parent().unwrap_or(git_dir);
            if transition.to.is_absent() {
                fs::remove_file(&file)?;
                // The folder of an operation goes with its last file.
                _ = fs::remove_dir(folder);
            } else {
                fs::create_dir_all(folder)?;
                fs::write(&file, value(&transition.to))?;
            }
        }
        Ok(())
    }

    fn of_kind(&self, kind: Key<'_>) -> impl Iterator<Item = (&Path, &Transition)> {
        self.changes.iter().copied().filter(move |(key, _)| Key::of(key) == kind)
    }

    fn staged(&self) -> impl Iterator<Item = (&Path, &Transition)> {
        self.changes.iter().filter_map(|&(key, transition)| match Key::of(key) {
            Key::Index(name) => Some((name, transition)),
            _ => None,
        })
    }

    fn update_refs(&self, script: &[u8]) -> io::Result<()> {
        if !script.is_empty() {
            self.repository
                .run(&["update-ref", "-m", REFLOG_MESSAGE, "--no-deref", "--stdin"], script)?;
        }
        Ok(())
    }

    /// Writing the index can make git read files through a filter, so all filters are turned off.
    fn write_index(&self, arguments: &[&str], input: &[u8]) -> io::Result<()> {
        if input.is_empty() {
            return Ok(());
        }
        let listing = ["config", "--name-only", "--get-regexp", "^filter\\."];
        let filters = self.repository.output(&listing).unwrap_or_default();
        let mut git = self.repository.plumbing()?;
        lines(&filters).for_each(|key| git.clear_setting(OsStr::from_bytes(key)));
        run_with_input(git.command(["--literal-pathspecs"]).args(arguments), input).map(drop)
    }
}
