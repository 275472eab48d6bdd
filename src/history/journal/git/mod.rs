//! Git's part in the journal: what it tracks, where HEAD, the refs and the index stand, and putting
//! them back. Without the `git` program, nothing is tracked and nothing is recorded.

mod index;
mod plan;
mod record;
mod restore;
mod state;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

pub use self::index::Index;
pub use self::plan::{GitPlan, branches_passed, short_name};
pub use self::record::{GitStates, GitStep};
pub use self::state::{GitState, RefCache, STASH};
use super::disk::read_regular;
use super::snapshot::Stamp;
use super::state::Hash;

/// `git` for the repository `git_dir`, deaf to the environment, running no program that the
/// repository names, and fetching nothing.
pub fn command(git_dir: &Path) -> Command {
    let mut git = Command::new("git");
    let kept = ["PATH", "HOME", "XDG_CONFIG_HOME"];
    git.env_clear()
        .envs(kept.into_iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_ALLOW_PROTOCOL", "")])
        .env("GIT_DIR", git_dir)
        .args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"])
        // A relative entry in `PATH` must not find a `git` in the project.
        .current_dir("/")
        // Ctrl+C at the terminal is for the command, not for the snapshot around it.
        .process_group(0)
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    git
}

/// A small file of git's, or of ignore rules.
pub fn read_text(path: &Path) -> Option<Vec<u8>> {
    read_regular(&path.canonicalize().ok()?, 64 << 20).ok()
}

/// Where a working folder's repository is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub work_tree: PathBuf,
    git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    common_dir: PathBuf,
}

/// Splits the path of a change to git's state into the work tree and the key: see [`GitState`].
pub fn split_path(path: &Path) -> Option<(&Path, &Path)> {
    let dot_git =
        path.ancestors().filter(|folder| folder.ends_with(".git") && *folder != path).last()?;
    Some((dot_git.parent()?, path.strip_prefix(dot_git).ok()?))
}

impl Repository {
    /// The repository whose `.git` is in `work_tree`.
    pub fn at(work_tree: &Path) -> Option<Self> {
        let follow = |base: &Path, text: &[u8]| base.join(OsStr::from_bytes(text.trim_ascii()));
        let mut git_dir = work_tree.join(".git");
        if !git_dir.is_dir() {
            git_dir = follow(work_tree, read_text(&git_dir)?.strip_prefix(b"gitdir:")?);
        }
        let common_dir = read_text(&git_dir.join("commondir"))
            .map_or_else(|| git_dir.clone(), |text| follow(&git_dir, &text));
        Some(Self { work_tree: work_tree.to_owned(), git_dir, common_dir })
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    pub fn excludes(&self) -> Vec<u8> {
        read_text(&self.common_dir.join("info/exclude")).unwrap_or_default()
    }

    /// Changes whenever the index does, since git replaces that by rename.
    pub fn index_stamp(&self) -> Option<Stamp> {
        fs::metadata(self.git_dir.join("index")).ok().map(|metadata| Stamp::of(&metadata))
    }

    /// The branch that is checked out, as in `refs/heads/main`.
    pub fn branch(&self) -> Option<PathBuf> {
        match branch_named_in(&self.git_dir)? {
            // With reftables, the file is only a placeholder.
            name if name.ends_with(".invalid") => {
                let name = self.output(&["symbolic-ref", "-q", "HEAD"])?;
                Some(OsStr::from_bytes(name.trim_ascii()).into())
            }
            name => Some(name),
        }
    }

    /// Whether `branch` has commits that HEAD lacks. `None` if there is no such branch.
    pub fn is_ahead_of_head(&self, branch: &Path) -> Option<bool> {
        self.output(&["rev-parse".as_ref(), "-q".as_ref(), "--verify".as_ref(), branch])?;
        let question = ["merge-base".as_ref(), "--is-ancestor".as_ref(), branch, "HEAD".as_ref()];
        Some(self.output(&question).is_none())
    }

    /// The files that the latest stash entry changes, each with its content there.
    pub fn stashed(&self) -> HashMap<PathBuf, Hash> {
        let show =
            ["stash", "show", "--include-untracked", "--raw", "--no-abbrev", "--no-renames", "-z"];
        let listed = self.output(&show).unwrap_or_default();
        let mut fields = listed.split(|&byte| byte == 0);
        let next = || {
            let hash = Hash::from_hex(fields.next()?.split(|&byte| byte == b' ').nth(3)?)?;
            Some((self.work_tree.join(OsStr::from_bytes(fields.next()?)), hash))
        };
        std::iter::from_fn(next).collect()
    }

    /// Whether the repository's other worktrees have `branch` checked out.
    fn is_checked_out_elsewhere(&self, branch: &Path) -> bool {
        let linked =
            fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten().flatten();
        let git_dirs = linked.map(|entry| entry.path()).chain([self.common_dir.clone()]);
        let own = self.git_dir.canonicalize().ok();
        let mut others = git_dirs.filter(|git_dir| git_dir.canonicalize().ok() != own);
        others.any(|git_dir| branch_named_in(&git_dir).as_deref() == Some(branch))
    }

    fn command(&self) -> Command {
        let mut git = command(&self.git_dir);
        git.arg("-C").arg(&self.work_tree);
        git
    }

    /// What git prints, if it succeeds.
    fn output(&self, args: &[impl AsRef<OsStr>]) -> Option<Vec<u8>> {
        let output = self.command().args(args).output().ok()?;
        output.status.success().then_some(output.stdout)
    }
}

fn branch_named_in(git_dir: &Path) -> Option<PathBuf> {
    let head = read_text(&git_dir.join("HEAD"))?;
    Some(OsStr::from_bytes(head.trim_ascii().strip_prefix(b"ref: ")?).into())
}

/// Gives `git` its input, and returns what it prints. The error is what it said.
fn run(git: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    let mut child =
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(io::Error::other(crate::util::text::one_line(
            &String::from_utf8_lossy(&output.stderr),
            300,
        ))),
    }
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

/// What comes before the first `separator`, and what comes after it.
fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(separator, bytes)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}
