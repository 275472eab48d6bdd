//! Commits, which are prepared first and made once the user has approved them.
//!
//! Preparing works on a copy of the index, so a commit that is rejected leaves nothing staged.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use tempfile::{NamedTempFile, TempDir};

use super::launcher::run_captured;
use super::writer::temp_file_with;
use super::{DraftRequest, Writer, run_attended};
use crate::process::Launch;

/// A commit that is prepared but not made. It holds no new content of a sensitive file.
#[derive(Debug)]
pub struct Commit {
    writer: Writer,
    /// The paths that must be staged before committing, separated by NULs.
    unstaged: Vec<u8>,
    /// The id of the tree that the user was shown.
    tree: Vec<u8>,
    /// The request for the commit's message.
    pub draft_request: DraftRequest,
    /// The output of `git diff --stat`, with a line for each file.
    pub stat: String,
    /// Sensitive files that are not staged with the rest.
    pub left_out: Vec<String>,
}

impl Commit {
    /// Stages and commits on the user's terminal, where hooks can print and signing can ask.
    pub fn make(&self, message: &str) -> Result<()> {
        let file = self.stage_with_message(message)?;
        run_attended(&mut self.writer.launcher.command(commit_arguments(&file)))
    }

    /// Stages, and returns the command of [`Self::make`] for `Jobs::start`. The file holds the
    /// message, so keep it until the job has ended.
    pub fn launch(&self, message: &str) -> Result<(Launch, NamedTempFile)> {
        let file = self.stage_with_message(message)?;
        let Writer { launcher, jobs, .. } = &self.writer;
        Ok((launcher.launch("git commit", &commit_arguments(&file), jobs.environment()), file))
    }

    /// Stages the rest of the commit, and writes `message` to a file. Fails, with nothing staged,
    /// if the content is no longer what the user was shown.
    fn stage_with_message(&self, message: &str) -> Result<NamedTempFile> {
        let trial = self.writer.trial_index(&self.unstaged)?;
        ensure!(
            run_captured(&mut self.writer.git_on(&trial, &["write-tree"]))? == self.tree,
            "the files changed while the message was open, so nothing was committed"
        );
        stage(self.writer.git(&[]), &self.unstaged)?;
        temp_file_with(message.as_bytes())
    }
}

fn commit_arguments(message: &NamedTempFile) -> [&OsStr; 3] {
    ["commit".as_ref(), "--file".as_ref(), message.path().as_ref()]
}

impl Writer {
    /// Prepares a commit of what is staged, or with `all` of every change that is not ignored. The
    /// index is not changed.
    pub fn prepare_commit(&self, all: bool) -> Result<Commit> {
        let conflicts = self.read(&["diff", "--name-only", "--diff-filter=U"])?;
        if let Some(name) = conflicts.lines().next() {
            bail!("{name} has a conflict. Resolve it, and stage it with git");
        }
        let changed = match all {
            true => run_captured(&mut self.git(&[
                "ls-files",
                "-z",
                "--modified",
                "--others",
                "--exclude-standard",
                "--deduplicate",
            ]))?,
            false => Vec::new(),
        };
        // The deletion of a sensitive file is staged. It shows no secret, and it lets git detect
        // that the file was renamed, so that the new name is hidden too.
        let is_present = |name: &[u8]| self.path_of(name).symlink_metadata().is_ok();
        let (secrets, unstaged): (Vec<_>, Vec<_>) =
            names(&changed).partition(|name| self.is_sensitive(name) && is_present(name));
        let left_out = secrets.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
        let unstaged = unstaged.join(&0);

        let trial = self.trial_index(&unstaged)?;
        let git = |arguments: &[&str]| self.git_on(&trial, arguments);
        let staged = run_captured(&mut git(&[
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
        let stat = String::from_utf8_lossy(&run_captured(&mut git(&[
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

        let instructions = include_str!("../../assets/prompts/commit.md");
        let draft_request = DraftRequest::new(
            instructions,
            self.diff(git, "--cached")?,
            without_preamble,
            self.jobs.redactor(),
        );
        let tree = run_captured(&mut git(&["write-tree"]))?;
        Ok(Commit { writer: self.clone(), unstaged, tree, draft_request, stat, left_out })
    }

    fn path_of(&self, name: &[u8]) -> PathBuf {
        self.project.root().join(OsStr::from_bytes(name))
    }

    fn is_sensitive(&self, name: &[u8]) -> bool {
        self.project.is_sensitive(&self.path_of(name))
    }

    /// A folder with a copy of the index, in which `unstaged` are staged too.
    fn trial_index(&self, unstaged: &[u8]) -> Result<TempDir> {
        let (trial, index) = (TempDir::new()?, self.repository.index_file());
        if let Ok(metadata) = index.metadata() {
            let copy = trial.path().join("index");
            std::fs::copy(index, &copy)?;
            // Git goes by the index's own time to tell which files it must read again.
            std::fs::File::open(copy)?.set_modified(metadata.modified()?)?;
        }
        stage(self.git_on(&trial, &[]), unstaged).map(|()| trial)
    }

    /// A git command that uses the index in `trial`.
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

/// Drops a first line such as "Here is the message:", and any text after a fenced message.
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

/// Whether `message` starts like a conventional commit, as "fix(cart): round down" does.
fn is_conventional(message: &str) -> bool {
    let prefix = message.split_once(": ").map(|(prefix, _)| prefix);
    prefix.is_some_and(|it| it.starts_with(char::is_lowercase) && !it.contains(char::is_whitespace))
}

/// Runs `git`, which has no subcommand yet, to stage the NUL-separated `names`.
fn stage(mut git: Command, names: &[u8]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    // `--force` is needed for a tracked file in an ignored folder.
    git.args(["add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"])
        .env("GIT_LITERAL_PATHSPECS", "1")
        .stdin(temp_file_with(names)?.into_file());
    run_captured(&mut git).map(drop)
}
