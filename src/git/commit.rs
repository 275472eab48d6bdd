//! Commits, which are prepared first and made once the user has approved them.
//!
//! Preparing works on a copy of the index, so a commit that is rejected leaves nothing staged.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use super::launcher::run_captured;
use super::writer::temp_file_with;
use super::{Background, DraftRequest, IndexEdits, Invocation, Rollback, SecretLines, Writer};
use crate::project::{TextFile, read_file};
use crate::util::text;

/// How many of the latest commits show the style of the log.
const LOG_LENGTH: &str = "--max-count=12";
/// The most bytes that are shown of each.
const MAX_MESSAGE: usize = 400;

/// A commit that is prepared but not made. It holds no new content of a sensitive file.
#[derive(Debug)]
pub struct Commit {
    pub(super) writer: Writer,
    /// What must be staged before committing.
    unstaged: IndexEdits,
    /// The id of the tree that the user was shown.
    pub(super) tree: Vec<u8>,
    /// The patch, without any sensitive file.
    pub(super) diff: String,
    /// The output of `git diff --stat`, with a line for each file.
    pub stat: String,
}

impl Commit {
    /// The request for the commit's message.
    pub fn draft_request(&self, background: &Background) -> DraftRequest {
        let log = ["log", "--no-show-signature", "--no-merges", "-z", "--format=%B", LOG_LENGTH];
        // There is no log before the first commit.
        let (log, redactor) =
            (self.writer.read(&log).unwrap_or_default(), self.writer.jobs.redactor());
        let instructions = include_str!("../../assets/prompts/commit.md");
        let request =
            DraftRequest::new(instructions, self.diff.clone(), without_preamble, redactor);
        let log = redactor.redact(log);
        let messages = log.split_terminator('\0').map(|it| text::head(it.trim(), MAX_MESSAGE));
        let log = Vec::from_iter(messages).join("\n---\n");
        self.writer.with_background(request, "The change", background, &log)
    }

    /// Stages the rest of the commit. Returns the command that makes it, and what to run if that
    /// fails. Fails, with nothing staged, if the content is no longer what the user was shown.
    pub fn stage(self, message: &str) -> Result<(Invocation, Rollback)> {
        ensure!(!message.trim().is_empty(), "the message is empty, so nothing was committed");
        let trial = self.writer.trial_index(&self.unstaged)?;
        ensure!(
            run_captured(&mut self.writer.git_on(&trial, &["write-tree"]))? == self.tree,
            "the files changed while the message was open, so nothing was committed"
        );
        let Self { writer, unstaged, tree, .. } = self;
        let input = Some(temp_file_with(message.as_bytes())?);
        let original = (!unstaged.is_empty()).then(|| writer.trial_index(&IndexEdits::default()));
        let (original, head) = (original.transpose()?, writer.head());
        unstaged.apply(|arguments| writer.git(arguments))?;
        let commit = Invocation { input, ..writer.invoke("git commit", &["commit", "--file=-"]) };
        Ok((commit, Rollback { writer, original, head, tree }))
    }
}

impl Writer {
    /// Prepares a commit of what is staged, and of the `unstaged` edits. The index is not
    /// changed. `None` if the commit would be empty.
    pub fn prepare_commit(&self, unstaged: IndexEdits) -> Result<Option<Commit>> {
        let conflicts = self.read(&["diff", "--name-only", "--diff-filter=U"])?;
        if let Some(name) = conflicts.lines().next() {
            bail!("{name} has a conflict. Resolve it, and stage it with git");
        }
        self.describe(&self.trial_index(&unstaged)?, unstaged)
    }

    /// The commit of the index in `trial`. `None` if it would be empty.
    pub(super) fn describe(&self, trial: &TempDir, unstaged: IndexEdits) -> Result<Option<Commit>> {
        let git = |arguments: &[&str]| self.git_on(trial, arguments);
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
        if stat.is_empty() {
            return Ok(None);
        }
        let (diff, tree) = (self.diff(git, "--cached")?, run_captured(&mut git(&["write-tree"]))?);
        Ok(Some(Commit { writer: self.clone(), unstaged, tree, diff, stat }))
    }

    /// The edits that stage every change that is not ignored, and a sentence on each file that they
    /// leave out because it is sensitive or adds a secret.
    pub fn all_changes(&self) -> Result<(IndexEdits, Vec<String>)> {
        self.jobs.redactor().refresh();
        self.changes_without(|name| self.adds_secret(name))
    }

    /// Like [`Self::all_changes`], but the caller says which files add a secret.
    pub(super) fn changes_without(
        &self,
        adds_secret: impl Fn(&[u8]) -> bool,
    ) -> Result<(IndexEdits, Vec<String>)> {
        let options = ["-z", "--modified", "--others", "--exclude-standard"];
        let changed = run_captured(self.git(&["ls-files"]).args(options))?;
        let (mut edits, mut left_out) = (IndexEdits::default(), Vec::new());
        // A file with a conflict is listed once for each side.
        for name in BTreeSet::from_iter(names(&changed)) {
            // The deletion of a sensitive file is staged. It shows no secret, and it lets git detect
            // that the file was renamed, so that the new name is hidden too.
            let why = if self.is_sensitive(name) && self.path_of(name).symlink_metadata().is_ok() {
                "is a sensitive path"
            } else if adds_secret(name) {
                "adds a secret"
            } else {
                edits.add(self.project.root(), OsStr::from_bytes(name).as_ref());
                continue;
            };
            let name = text::file_name(&String::from_utf8_lossy(name));
            left_out.push(format!("{name} {why}, and is left out."));
        }
        Ok((edits, left_out))
    }

    /// Whether the file `name` has a line with a secret that the index does not have.
    fn adds_secret(&self, name: &[u8]) -> bool {
        let body = |bytes: Option<Vec<u8>>| {
            bytes.and_then(|it| Some(TextFile::decode(&it)?.body().to_vec())).unwrap_or_default()
        };
        let path = Some(self.path_of(name)).filter(|path| !path.is_symlink());
        let on_disk = body(path.and_then(|path| read_file(&path).ok()?));
        SecretLines::in_file(&on_disk, self.jobs.redactor())
            .has_new(|| body(self.blob(OsStr::from_bytes(&[b":0:", name].concat()))))
    }

    fn path_of(&self, name: &[u8]) -> PathBuf {
        self.project.root().join(OsStr::from_bytes(name))
    }

    fn is_sensitive(&self, name: &[u8]) -> bool {
        self.project.is_secret(&self.path_of(name))
    }

    /// A folder with a copy of the index, in which `unstaged` are staged too.
    pub(super) fn trial_index(&self, unstaged: &IndexEdits) -> Result<TempDir> {
        let (trial, index) = (TempDir::new()?, self.repository.index_file());
        if let Ok(metadata) = index.metadata() {
            let copy = trial.path().join("index");
            std::fs::copy(index, &copy)?;
            // Git goes by the index's own time to tell which files it must read again.
            std::fs::File::open(copy)?.set_modified(metadata.modified()?)?;
        }
        unstaged.apply(|arguments| self.git_on(&trial, arguments))?;
        Ok(trial)
    }

    /// A git command that uses the index in `trial`.
    pub(super) fn git_on(&self, trial: &TempDir, arguments: &[&str]) -> Command {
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
        Some((first, rest)) if first.contains("message") || is_conventional(rest.trim_start()) => {
            rest.trim_start().to_owned()
        }
        _ => reply,
    }
}

/// Whether `message` starts like a conventional commit, as "fix(cart): round down" does.
fn is_conventional(message: &str) -> bool {
    let prefix = message.split_once(": ").map(|(prefix, _)| prefix);
    prefix.is_some_and(|it| it.starts_with(char::is_lowercase) && !it.contains(char::is_whitespace))
}
