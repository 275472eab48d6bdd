//! `git_diff` and `git_show`: the changes in the working tree, between commits, or of one commit.

use std::ffi::OsString;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{arguments, open, pathspec_arguments, resolve_range, truncated_outcome};
use crate::git::{ChangedFile, Git, SecretLines, excluding, secret_paths};
use crate::project::{TextFile, read_file};
use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Tool, ToolEnv};
use crate::util::text;

const MAX_LISTED: usize = 100;

/// Show unstaged changes, staged ones, or those since a revision. Not untracked files.
#[derive(Deserialize, JsonSchema)]
pub struct GitDiff {
    staged: Option<bool>,
    /// HEAD, or a range such as main...HEAD
    revision: Option<String>,
    path: Option<String>,
}

impl Tool for GitDiff {
    const NAME: &str = "git_diff";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        env.services.project.is_repository()
    }

    fn title(&self) -> String {
        let staged = self.staged.unwrap_or(false).then_some("--staged");
        let words = [Some("Git diff"), staged, self.revision.as_deref(), self.path.as_deref()];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let git = open(context)?;
        let staged = self.staged.unwrap_or(false).then_some("--cached");
        let revision = self.revision.map(|revision| resolve_range(&git, &revision)).transpose()?;
        let command = arguments(["diff"].into_iter().chain(staged).chain(revision.as_deref()));
        let outcome = patch(&git, &command, self.path.as_deref(), context)?;
        Ok(Action::Done(outcome))
    }
}

/// Show a commit's message and changes, or with REVISION:PATH a file as it was.
#[derive(Deserialize, JsonSchema)]
pub struct GitShow {
    /// Default HEAD
    revision: Option<String>,
    /// Show only its changes
    path: Option<String>,
}

impl Tool for GitShow {
    const NAME: &str = "git_show";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        env.services.project.is_repository()
    }

    fn title(&self) -> String {
        format!("Git show {}", self.revision.as_deref().unwrap_or("HEAD"))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (git, revision) = (open(context)?, self.revision.as_deref().unwrap_or("HEAD"));
        if let Some((revision, path)) = revision.split_once(':') {
            return file_at_revision(&git, revision, path, context).map(Action::Done);
        }
        let id = git.resolve_commit(revision)?;
        let format = "--format=commit %H%nParents: %p%nAuthor: %an, %as%n%n%B";
        let header = git.run_truncated(["show", "--no-patch", format, &id, "--"], 8000)?;
        let header = String::from_utf8_lossy(&header);
        let command = arguments(["show", "--format=", "--first-parent", &id]);
        let mut outcome = patch(&git, &command, self.path.as_deref(), context)?;
        outcome.output = format!("{}\n\n{}", header.trim_end(), outcome.output);
        if header.lines().nth(1) == Some("Parents: ") && git.is_shallow() {
            outcome.output += "\n[This shallow clone starts here, so every file looks new]";
        }
        Ok(Action::Done(outcome))
    }
}

/// The content of `path` in `revision`. As in git, `path` is relative to the root unless it starts
/// with `./` or `../`.
fn file_at_revision(git: &Git, revision: &str, path: &str, context: &Context) -> Result<Outcome> {
    let is_from_here = path.starts_with("./") || path.starts_with("../");
    let base = if is_from_here { context.project.cwd() } else { context.project.root() };
    let mut object = OsString::from(git.resolve_commit(revision)? + ":");
    object.push(super::repository_path(context, &base.join(path).to_string_lossy())?);
    let bytes = git.run(["cat-file".as_ref(), "blob".as_ref(), &*object])?;
    let file = TextFile::decode(&bytes).with_context(|| format!("{path} is a binary file"))?;
    let summary = text::count(file.text().lines().count(), "line");
    Ok(truncated_outcome(
        file.body(),
        context.budget,
        summary,
        "git_diff shows how it differs from now",
    ))
}

/// Lists the files that the diff `command` finds changed, and then shows its patch without the
/// sensitive ones.
fn patch(
    git: &Git,
    command: &[OsString],
    path: Option<&str>,
    context: &Context,
) -> Result<Outcome> {
    let project = &context.project;
    let command = [command, &arguments(Git::PLAIN_DIFF)].concat();
    let mut pathspecs = pathspec_arguments(context, path)?;
    let list = |options: &[OsString]| {
        let counts = git.run([&command[..], &arguments(ChangedFile::LISTING), options].concat())?;
        anyhow::Ok(ChangedFile::parse(&counts))
    };
    let changed = list(&pathspecs)?;
    if changed.is_empty() {
        return Ok(Outcome::ok("No differences.", "no differences"));
    }

    // When a diff is limited to a path, git reports a file that was renamed to that path as new.
    // The old name may be sensitive, so renames are listed for the whole repository.
    let renames =
        if path.is_some() { list(&arguments(["--diff-filter=R", "--"]))? } else { Vec::new() };
    let secrets = secret_paths(changed.iter().chain(&renames), project);

    let mut rows = Vec::new();
    for ChangedFile { lines, paths } in &changed {
        let is_sensitive = paths.iter().any(|path| secrets.contains(path));
        pathspecs.extend(paths.iter().filter(|_| is_sensitive).map(|path| excluding(path)));
        let name = |path| project.printable(&project.root().join(path));
        let names: Vec<_> = paths.iter().map(name).collect();
        let lines = if is_sensitive { "sensitive, not shown" } else { lines };
        rows.push(format!("{} ({lines})", names.join(" -> ")));
    }
    ensure!(pathspecs.len() <= 2000, "too many sensitive files have changed. Give a path");
    if rows.len() > MAX_LISTED {
        rows.truncate(MAX_LISTED);
        rows.push(format!("and {} more", changed.len() - MAX_LISTED));
    }
    let options = arguments(["--find-renames", "--patch", "--src-prefix=a/", "--dst-prefix=b/"]);
    let mut patch = git.run_truncated([command, options, pathspecs].concat(), context.budget)?;
    let is_cut = patch.len() == context.budget;
    if is_cut {
        // A part of a line would not be recognised as a secret's.
        patch.truncate(memchr::memrchr(b'\n', &patch).unwrap_or_default());
    }
    let redactor = &context.services.redactor;
    let read = |id: &str| git.run_truncated(["cat-file", "blob", id], usize::MAX).ok();
    let mut lines = SecretLines::behind(&patch, read, redactor);
    let texts = changed.iter().filter(|it| it.lines != "binary").filter_map(|it| it.paths.last());
    for path in texts.filter(|path| !secrets.contains(path)) {
        let on_disk = read_file(&project.root().join(path)).unwrap_or_default();
        lines.extend(SecretLines::in_file(&on_disk.unwrap_or_default(), redactor));
    }
    let output = [rows.join("\n").as_bytes(), b"\n\n", &lines.redact_patch(&patch)].concat();
    let summary = text::count(changed.len(), "file");
    let advice = "Give a path to see the rest";
    let outcome = truncated_outcome(&output, context.budget, summary, advice);
    Ok(if is_cut && outcome.truncated.is_none() { outcome.cut(advice.to_owned()) } else { outcome })
}
