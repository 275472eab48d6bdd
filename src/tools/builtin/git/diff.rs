//! Differences: of the working tree, between commits, and of one commit.

use std::ffi::OsString;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{arguments, bounded, commits, limited_to, open};
use crate::git::{Changed, Git, secret_paths, without};
use crate::project::TextFile;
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
        let revision = self.revision.map(|revision| commits(&git, &revision)).transpose()?;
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

    fn is_offered(env: &ToolEnv) -> bool {
        env.services.project.is_repository()
    }

    fn title(&self) -> String {
        format!("Git show {}", self.revision.as_deref().unwrap_or("HEAD"))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (git, revision) = (open(context)?, self.revision.as_deref().unwrap_or("HEAD"));
        if let Some((revision, path)) = revision.split_once(':') {
            return old_file(&git, revision, path, context).map(Action::Done);
        }
        let id = git.commit(revision)?;
        let format = "--format=commit %H%nParents: %p%nAuthor: %an, %as%n%n%B";
        let header = git.head(["show", "--no-patch", format, &id, "--"], 8000)?;
        let header = String::from_utf8_lossy(&header);
        let command = arguments(["show", "--format=", "--diff-merges=first-parent", &id]);
        let mut outcome = patch(&git, &command, self.path.as_deref(), context)?;
        outcome.output = format!("{}\n\n{}", header.trim_end(), outcome.output);
        if header.lines().nth(1) == Some("Parents: ") && git.is_shallow() {
            outcome.output += "\n[This shallow clone starts here, so every file looks new]";
        }
        Ok(Action::Done(outcome))
    }
}

/// As in git, `path` starts at the root unless it starts with a dot.
fn old_file(git: &Git, revision: &str, path: &str, context: &Context) -> Result<Outcome> {
    let is_from_here = path.starts_with("./") || path.starts_with("../");
    let base = if is_from_here { context.project.cwd() } else { context.project.root() };
    let mut object = OsString::from(git.commit(revision)? + ":");
    object.push(super::relative(context, &base.join(path).to_string_lossy())?);
    let bytes = git.run(["cat-file".as_ref(), "blob".as_ref(), &*object])?;
    let file = TextFile::decode(&bytes).with_context(|| format!("{path} is a binary file"))?;
    let summary = text::count(file.text().lines().count(), "line");
    Ok(bounded(file.body(), context.budget, summary, "git_diff shows how it differs from now"))
}

/// The files that `command` finds changed, and then its patch without the sensitive ones.
fn patch(
    git: &Git,
    command: &[OsString],
    path: Option<&str>,
    context: &Context,
) -> Result<Outcome> {
    let project = &context.project;
    let command = [command, &arguments(Git::PLAIN_DIFF)].concat();
    let mut limits = limited_to(context, path)?;
    let list = |options: &[OsString]| {
        let counts = git.run([&command[..], &arguments(Changed::LISTING), options].concat())?;
        anyhow::Ok(Changed::parse(&counts))
    };
    let changed = list(&limits)?;
    if changed.is_empty() {
        return Ok(Outcome::ok("No differences.", "no differences"));
    }

    // A path hides from git what was renamed to it.
    let renames =
        if path.is_some() { list(&arguments(["--diff-filter=R", "--"]))? } else { Vec::new() };
    let closed = secret_paths(changed.iter().chain(&renames), project);

    let mut rows = Vec::new();
    for Changed { lines, paths } in &changed {
        let is_closed = paths.iter().any(|path| closed.contains(path));
        limits.extend(paths.iter().filter(|_| is_closed).map(|path| without(path)));
        let name = |path| text::file_name(&project.display(&project.root().join(path)));
        let names: Vec<_> = paths.iter().map(name).collect();
        let lines = if is_closed { "sensitive, not shown" } else { lines };
        rows.push(format!("{} ({lines})", names.join(" -> ")));
    }
    ensure!(limits.len() <= 2000, "too many sensitive files have changed. Give a path");
    if rows.len() > MAX_LISTED {
        rows.truncate(MAX_LISTED);
        rows.push(format!("and {} more", changed.len() - MAX_LISTED));
    }
    let options = arguments(["--find-renames", "--patch", "--src-prefix=a/", "--dst-prefix=b/"]);
    let patch = git.head([command, options, limits].concat(), context.budget)?;
    let output = [rows.join("\n").as_bytes(), b"\n\n", &patch].concat();
    let summary = text::count(changed.len(), "file");
    Ok(bounded(&output, context.budget, summary, "Give a path to see the rest"))
}
