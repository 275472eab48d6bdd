//! Reading a repository, never writing to it. Without the `git` program, nothing is tracked.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::codec::path_bytes;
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

/// The branch that is checked out and its commit, in no particular spelling.
#[derive(Debug, PartialEq, Eq)]
pub struct Head(Vec<u8>, Option<Vec<u8>>);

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

    pub fn index(&self) -> Index {
        let listed = self.output(&["ls-files", "--stage", "-z"]).unwrap_or_default();
        // "<mode> <object> <stage>\t<path>"
        let entries = listed.split(|&byte| byte == 0).filter_map(|line| {
            let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let object = fields.split(|&byte| byte == b' ').nth(1)?;
            Some((path[1..].into(), Hash::from_hex(object)))
        });
        Index { work_tree: self.work_tree.clone(), entries: entries.collect() }
    }

    /// Read from the files where possible: starting git twice would double a small project's scans.
    pub fn head(&self) -> Option<Head> {
        let head = read_text(&self.git_dir.join("HEAD"))?;
        let Some(branch) = head.trim_ascii().strip_prefix(b"ref: ") else {
            return Some(Head(head, None));
        };
        let loose = || read_text(&self.common_dir.join(OsStr::from_bytes(branch)));
        let packed = || {
            let refs = read_text(&self.common_dir.join("packed-refs"))?;
            let mut lines = refs.split(|&byte| byte == b'\n');
            lines.find_map(|line| line.strip_suffix(branch)?.strip_suffix(b" ")).map(Vec::from)
        };
        let commit = if self.common_dir.join("reftable").exists() {
            self.output(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"])
        } else {
            loose().or_else(packed)
        };
        Some(Head(branch.to_vec(), commit.map(|commit| commit.trim_ascii().to_vec())))
    }

    fn output(&self, args: &[&str]) -> Option<Vec<u8>> {
        let mut git = command(&self.git_dir);
        let output = git.arg("-C").arg(&self.work_tree).args(args).output().ok()?;
        output.status.success().then_some(output.stdout)
    }
}

/// The tracked files of one repository.
#[derive(Debug)]
pub struct Index {
    work_tree: PathBuf,
    /// In git's order, which is by bytes. A SHA-256 repository gives no hashes.
    entries: Vec<(Box<[u8]>, Option<Hash>)>,
}

impl Index {
    /// Whether `path` is tracked, or something below it is.
    pub fn covers(&self, path: &Path) -> bool {
        self.relative(path).is_some_and(|name| {
            let prefix = [name, b"/"].concat();
            self.first_from(name).is_some_and(|(found, _)| **found == *name)
                || self.first_from(&prefix).is_some_and(|(found, _)| found.starts_with(&prefix))
        })
    }

    /// The blob that is staged for `path`.
    pub fn staged(&self, path: &Path) -> Option<Hash> {
        let name = self.relative(path)?;
        self.first_from(name).filter(|(found, _)| **found == *name)?.1
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        path.strip_prefix(&self.work_tree).ok().map(path_bytes)
    }

    fn first_from(&self, name: &[u8]) -> Option<&(Box<[u8]>, Option<Hash>)> {
        self.entries.get(self.entries.partition_point(|(found, _)| **found < *name))
    }
}
