//! Git's side of a worktree that Belay makes: its branch, its index, and the content it starts from.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use super::{Git, HeadTarget, Repository, run_with_input};

/// How the branch of each worktree that Belay makes begins.
pub const BRANCH_PREFIX: &str = "refs/heads/belay/";
/// How the name of its folder begins. Git knows a worktree by that name.
pub const FOLDER_PREFIX: &str = "belay-";
/// The ref `refs/belay/worktrees/<id>` keeps a worktree's first commit from being pruned.
const START_PREFIX: &str = "refs/belay/worktrees/";

/// The worktree `id` of `repository`, at `path`. It need not exist.
pub struct LinkedWorktree<'a> {
    pub repository: Repository,
    pub id: &'a str,
    pub path: PathBuf,
}

/// One path of a commit's tree: a file or a submodule.
pub struct TreeEntry {
    pub name: PathBuf,
    /// The id of the file's blob, or of the submodule's commit.
    pub object: String,
    pub is_submodule: bool,
}

/// Whether the worktree that git knows by this `name` looks like one of Belay's.
pub fn is_belays_worktree(name: &OsStr) -> bool {
    name.as_bytes().starts_with(FOLDER_PREFIX.as_bytes())
}

impl LinkedWorktree<'_> {
    /// The short name of the worktree's branch.
    pub fn branch(&self) -> String {
        format!("{}{}", BRANCH_PREFIX.trim_start_matches("refs/heads/"), self.id)
    }

    /// Adds the worktree without any file, on a new branch at `commit`. A repository that has no
    /// commit gets a branch without one.
    pub fn add(&self, commit: Option<&str>) -> io::Result<()> {
        let add = |flags: &[&str], commit: &str| {
            let words =
                ["worktree", "add", "--quiet", "--no-checkout"].iter().chain(flags).map(OsStr::new);
            self.repository
                .run(&Vec::from_iter(words.chain([self.path.as_os_str(), commit.as_ref()])), &[])
        };
        let Some(commit) = commit else {
            // Git has `--orphan` only from 2.42, so the worktree begins at a commit that nothing keeps.
            add(&["--detach"], &self.repository.write_empty_commit()?)?;
            let own = Repository::at(&self.path).ok_or(io::ErrorKind::NotFound)?;
            return own
                .run(&["symbolic-ref", "HEAD", &format!("{BRANCH_PREFIX}{}", self.id)], &[])
                .map(drop);
        };
        add(&["-b", &self.branch()], commit)?;
        self.repository.run(&["update-ref", &self.start_ref(), commit], &[]).map(drop)
    }

    /// Gives the worktree the index of the checkout that it is made from, with what is staged there.
    pub fn copy_index(&self) -> io::Result<()> {
        let own = Repository::at(&self.path).ok_or(io::ErrorKind::NotFound)?;
        for entry in fs::read_dir(&self.repository.git_dir)? {
            let name = entry?.file_name();
            if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                fs::copy(self.repository.git_dir.join(&name), own.git_dir.join(name))?;
            }
        }
        Ok(())
    }

    /// Whether the user has run `git worktree lock` on it.
    pub fn is_locked(&self) -> bool {
        Repository::at(&self.path).is_some_and(|own| own.git_dir.join("locked").exists())
    }

    /// Whether a stash was made on its branch, and is still there.
    pub fn has_stash(&self) -> bool {
        let subjects =
            self.repository.output(&["log", "--walk-reflogs", "--format=%gs", "refs/stash", "--"]);
        // An older git names only the last part of the branch.
        let branch = self.branch();
        let last_part = branch.rsplit('/').next().unwrap_or_default();
        let subjects = String::from_utf8_lossy(subjects.as_deref().unwrap_or_default());
        [&*branch, last_part].iter().any(|name| subjects.contains(&format!(" {name}:")))
    }

    /// Gives a branch to the commits that only a detached HEAD holds, and returns its name.
    pub fn keep_detached_commits(&self) -> io::Result<Option<String>> {
        let head = Repository::at(&self.path).and_then(|own| own.head().ok());
        let Some(HeadTarget::Detached(commit)) = head else { return Ok(None) };
        let holders =
            ["for-each-ref", "--count=1", "--contains", &commit, "refs/heads", "refs/tags"];
        if !self.repository.run(&holders, &[])?.is_empty() {
            return Ok(None);
        }
        let branch = format!("{}-detached", self.branch());
        self.repository.run(&["branch", "--force", &branch, &commit], &[]).map(|_| Some(branch))
    }

    /// Takes the worktree, whose folder is gone, out of the repository. Its branch stays if it has
    /// moved on from `start`, and is then returned.
    pub fn forget(&self, start: Option<&str>) -> io::Result<Option<String>> {
        // This fails if the user has pruned the worktree already. `git worktree prune` would take
        // the user's own worktrees along.
        _ = self
            .repository
            .run(&["worktree".as_ref(), "remove".as_ref(), self.path.as_os_str()], &[]);
        self.repository.run(&["update-ref", "-d", &self.start_ref()], &[])?;
        let name = format!("{BRANCH_PREFIX}{}", self.id);
        let Some(tip) = self.repository.commit_of(&name) else { return Ok(None) };
        let is_in_use = self.repository.is_checked_out_elsewhere(name.as_ref())
            || self.repository.branch().is_some_and(|branch| branch == Path::new(&name));
        if Some(tip.as_str()) != start || is_in_use {
            return Ok(Some(self.branch()));
        }
        self.repository.run(&["update-ref", "-d", &name, &tip], &[]).map(|_| None)
    }

    /// Points the worktree at its repository again, after that has moved.
    pub fn repair(&self) -> io::Result<()> {
        let arguments = ["worktree".as_ref(), "repair".as_ref(), self.path.as_os_str()];
        self.repository.run(&arguments, &[]).map(drop)
    }

    fn start_ref(&self) -> String {
        format!("{START_PREFIX}{}", self.id)
    }
}

impl Repository {
    /// The id of the commit that the ref `name` leads to. `None` if there is none.
    pub fn commit_of(&self, name: &str) -> Option<String> {
        let id = self.output(&["rev-parse", "--quiet", "--verify", name])?;
        String::from_utf8(id.trim_ascii().to_vec()).ok()
    }

    /// Stores a commit without files or parents, and returns its id.
    fn write_empty_commit(&self) -> io::Result<String> {
        let write = |kind, content: &str| {
            let id = self.run(&["hash-object", "-w", "--stdin", "-t", kind], content.as_bytes())?;
            io::Result::Ok(String::from_utf8_lossy(id.trim_ascii()).into_owned())
        };
        let nobody = "Belay <> 0 +0000";
        write(
            "commit",
            &format!("tree {}\nauthor {nobody}\ncommitter {nobody}\n\n", write("tree", "")?),
        )
    }

    /// Everything that `commit` holds.
    pub fn entries_of(&self, commit: &str) -> io::Result<Vec<TreeEntry>> {
        let listing = self.run(&["ls-tree", "-r", "-z", "--full-tree", commit], &[])?;
        let entry = |line: &[u8]| {
            let (facts, name) = line.split_at(memchr::memchr(b'\t', line)?);
            let mut facts = str::from_utf8(facts).ok()?.split(' ').skip(1);
            Some(TreeEntry {
                is_submodule: facts.next()? == "commit",
                object: facts.next()?.to_owned(),
                name: OsStr::from_bytes(&name[1..]).into(),
            })
        };
        Ok(listing.split(|&byte| byte == 0).filter_map(entry).collect())
    }

    /// The id of what `commit` holds at each of `names`. `None` where it holds nothing.
    pub fn blob_ids<'a>(
        &self,
        commit: &str,
        names: impl Iterator<Item = &'a Path>,
    ) -> io::Result<Vec<Option<String>>> {
        // Git reads a name from each line, so one with a line break is not looked for.
        let line = |name: &Path| {
            let name = Some(name.as_os_str().as_bytes()).filter(|name| !name.contains(&b'\n'));
            [commit.as_bytes(), b":", name.unwrap_or(b".git"), b"\n"].concat()
        };
        let output = self.run(
            &["cat-file", "--batch-check=%(objectname)"],
            &Vec::from_iter(names.flat_map(line)),
        )?;
        let id = |line: &str| (!line.ends_with(" missing")).then(|| line.to_owned());
        Ok(String::from_utf8_lossy(&output).lines().map(id).collect())
    }

    /// The content of each of the blobs with these `ids`. `None` for one that is missing.
    pub fn blobs(&self, ids: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let input = String::from_iter(ids.iter().map(|id| format!("{id}\n")));
        let output = self.run(&["cat-file", "--batch=%(objectsize)"], input.as_bytes())?;
        let mut rest = &output[..];
        let mut next = || {
            let header = rest.split_off(..=memchr::memchr(b'\n', rest)?)?;
            let size: usize = str::from_utf8(header).ok()?.trim().parse().ok()?;
            Some(rest.split_off(..=size)?[..size].to_vec())
        };
        Ok(ids.iter().map(|_| next()).collect())
    }
}

// Filters may run in these, as they must for the files to be right. Unlike the other commands of
// `Git`, they write and have no time limit.
impl Git {
    /// Writes the files of HEAD, in a checkout that has none.
    pub fn check_out(&self) -> Result<()> {
        let mut git = self.launcher.command(READ_TREE);
        run_with_input(git.arg("HEAD"), &[]).map(drop).context("git cannot write the files")
    }

    /// Writes the files of `commit` to `folder`, which does not become a checkout.
    pub fn export(&self, commit: &str, folder: &Path) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let mut git = self.launcher.command(["--work-tree".as_ref(), folder]);
        git.args(READ_TREE).arg(commit).env("GIT_INDEX_FILE", scratch.path().join("index"));
        Ok(run_with_input(&mut git, &[]).map(drop)?)
    }

    /// Stores the files' times in the index, so that `git status` need not read them all each time.
    pub fn refresh_index(&self) {
        let arguments = ["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"];
        // Without this, git is only slower.
        _ = run_with_input(&mut self.launcher.command(arguments), &[]);
    }
}

const READ_TREE: [&str; 4] = ["read-tree", "-u", "--reset", "--no-recurse-submodules"];
