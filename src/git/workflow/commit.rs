//! A commit that is worked out first, and made once it is approved.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use super::{DraftRequest, Repository, attended, file_of, output};

#[derive(Debug)]
pub struct Commit {
    repository: Repository,
    /// What is to be staged first, separated by NULs.
    unstaged: Vec<u8>,
    /// Of the content that was shown.
    tree: Vec<u8>,
    pub brief: DraftRequest,
    /// A line for each file.
    pub stat: String,
    /// Sensitive files that are not staged with the rest.
    pub left_out: Vec<String>,
}

impl Repository {
    /// With `all`, everything that is not ignored goes in. The index stays as it is for now.
    pub fn prepare_commit(&self, all: bool) -> Result<Commit> {
        let conflicts = self.read(&["diff", "--name-only", "--diff-filter=U"])?;
        if let Some(name) = conflicts.lines().next() {
            bail!("{name} has a conflict. Resolve it, and stage it with git");
        }
        let changed = match all {
            true => output(&mut self.git(&[
                "ls-files",
                "-z",
                "--modified",
                "--others",
                "--exclude-standard",
                "--deduplicate",
            ]))?,
            false => Vec::new(),
        };
        // Taking a secret out of the repository is welcome. It also lets git see that one was moved.
        let is_present = |name: &[u8]| self.path_of(name).symlink_metadata().is_ok();
        let (secrets, unstaged): (Vec<_>, Vec<_>) =
            names(&changed).partition(|name| self.is_sensitive(name) && is_present(name));
        let left_out = secrets.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
        let unstaged = unstaged.join(&0);

        let trial = self.trial_index(&unstaged)?;
        let git = |arguments: &[&str]| self.git_on(&trial, arguments);
        let staged = output(&mut git(&[
            "diff",
            "--cached",
            "--name-only",
            "--no-renames",
            "--diff-filter=d",
            "-z",
        ]))?;
        if let Some(secret) = names(&staged).find(|name| self.is_sensitive(name)) {
            bail!(
                "{} is staged, and is a sensitive path. Unstage it, or commit it with git yourself",
                String::from_utf8_lossy(secret)
            );
        }
        let stat = String::from_utf8_lossy(&output(&mut git(&[
            "diff",
            "--cached",
            "--stat",
            "--no-color",
        ]))?)
        .into_owned();
        ensure!(
            !stat.is_empty(),
            if all {
                "nothing has changed"
            } else {
                "nothing is staged. Stage something, or use `belay commit --all`"
            }
        );

        let instructions = include_str!("../../../assets/prompts/commit.md");
        let brief = DraftRequest::new(
            instructions,
            self.diff(git, "--cached")?,
            without_preamble,
            self.jobs.redactor(),
        );
        let tree = output(&mut git(&["write-tree"]))?;
        Ok(Commit { repository: self.clone(), unstaged, tree, brief, stat, left_out })
    }

    fn path_of(&self, name: &[u8]) -> PathBuf {
        self.project.root().join(OsStr::from_bytes(name))
    }

    fn is_sensitive(&self, name: &[u8]) -> bool {
        self.project.is_sensitive(&self.path_of(name))
    }

    /// A folder with a copy of the index, in which `unstaged` are staged too.
    fn trial_index(&self, unstaged: &[u8]) -> Result<TempDir> {
        let (trial, index) =
            (TempDir::new()?, PathBuf::from(self.read(&["rev-parse", "--git-path", "index"])?));
        if let Ok(metadata) = self.project.root().join(&index).metadata() {
            let copy = trial.path().join("index");
            std::fs::copy(self.project.root().join(index), &copy)?;
            // Git goes by the index's own time to tell which files it must read again.
            std::fs::File::open(copy)?.set_modified(metadata.modified()?)?;
        }
        stage(self.git_on(&trial, &[]), unstaged).map(|()| trial)
    }

    fn git_on(&self, trial: &TempDir, arguments: &[&str]) -> Command {
        let mut git = self.git(arguments);
        git.env("GIT_INDEX_FILE", trial.path().join("index"));
        git
    }
}

/// The paths in what git printed with `-z`.
fn names(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0).filter(|name| !name.is_empty())
}

/// Without a line such as "Here is the message:", and what follows a fenced message.
fn without_preamble(reply: String) -> String {
    match reply.split_once('\n').filter(|(first, _)| first.trim_end().ends_with(':')) {
        Some((_, rest)) if rest.trim_start().starts_with("```") => {
            let inside = rest.trim_start().lines().skip(1).take_while(|line| *line != "```");
            inside.collect::<Vec<_>>().join("\n")
        }
        Some((_, rest)) if is_conventional(rest.trim_start()) => rest.trim_start().to_owned(),
        _ => reply,
    }
}

fn is_conventional(message: &str) -> bool {
    let prefix = message.split_once(": ").map(|(prefix, _)| prefix);
    prefix.is_some_and(|it| it.starts_with(char::is_lowercase) && !it.contains(char::is_whitespace))
}

fn stage(mut git: Command, names: &[u8]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    // A tracked file may be in an ignored folder.
    git.args(["add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"])
        .env("GIT_LITERAL_PATHSPECS", "1")
        .stdin(file_of(names)?.into_file());
    output(&mut git).map(drop)
}

impl Commit {
    /// Stages what is to be staged, if all is still as it was shown.
    pub fn stage(&self) -> Result<()> {
        let trial = self.repository.trial_index(&self.unstaged)?;
        let now = output(&mut self.repository.git_on(&trial, &["write-tree"]))?;
        ensure!(
            now == self.tree,
            "the files changed while the message was open, so nothing was committed"
        );
        stage(self.repository.git(&[]), &self.unstaged)
    }

    pub fn make(&self, message: &str) -> Result<()> {
        self.stage()?;
        let file = file_of(message.as_bytes())?;
        let mut git = self.repository.git(&["commit", "--file"]);
        attended(git.arg(file.path()))
    }
}
