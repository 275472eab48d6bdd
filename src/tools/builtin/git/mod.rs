//! The tools that read the repository: `git_status` here, and the others in `diff.rs` and
//! `history.rs`. No tool prints a sensitive file, from any commit.
//!
//! The tools change nothing, so each does all of its work while it is prepared.

mod diff;
mod history;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::diff::{GitDiff, GitShow};
pub use self::history::{GitBlame, GitLog};
use crate::git::{Git, Status, StatusEntry};
use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Tool, ToolEnv};
use crate::util::text;

/// Show the branch, and what is staged (first column), changed (second) or untracked (??).
#[derive(Deserialize, JsonSchema)]
pub struct GitStatus {}

impl Tool for GitStatus {
    const NAME: &str = "git_status";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        env.services.project.is_repository()
    }

    fn title(&self) -> String {
        "Git status".to_owned()
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let Status { branch, entries } = open(context)?.status()?;
        let name = |path: &Path| {
            let slash = if path.as_os_str().as_bytes().ends_with(b"/") { "/" } else { "" };
            context.project.printable(path) + slash
        };
        let mut rows = vec![branch];
        for StatusEntry { state, path, source } in &entries {
            let source = source.as_deref().map(|source| name(source) + " -> ").unwrap_or_default();
            let is_sensitive = context.project.is_sensitive(path);
            let warning = if is_sensitive { " (sensitive: never commit it)" } else { "" };
            rows.push(format!("{state} {source}{}{warning}", name(path)));
        }
        if entries.is_empty() {
            rows.push("Nothing has changed.".to_owned());
        }
        let summary = text::count(entries.len(), "change");
        let advice = format!("There are {summary}: use git_diff with a path");
        Ok(Action::Done(Outcome::listing(&rows, context.budget / 2, summary, &advice)))
    }
}

fn open(context: &Context) -> Result<Git> {
    context.services.git.open_until(&context.cancel)
}

/// A path that the model gave, confined to the project and made relative to its root. The file need
/// not exist any more.
fn repository_path(context: &Context, path: &str) -> Result<PathBuf> {
    let resolved = context.project.resolve_entry(path)?;
    let relative = resolved.strip_prefix(context.project.root());
    Ok(relative.ok().with_context(|| format!("{path} is not in the repository"))?.to_owned())
}

/// A pathspec in which no character of `path` is special.
fn literal_pathspec(path: &Path) -> OsString {
    let mut pathspec = OsString::from(":(literal)");
    pathspec.push(path);
    pathspec
}

/// The last arguments of a command: `--`, and then a pathspec if `path` narrows the command.
fn pathspec_arguments(context: &Context, path: Option<&str>) -> Result<Vec<OsString>> {
    let path = path.map(|path| repository_path(context, path)).transpose()?;
    let path = path.filter(|path| !path.as_os_str().is_empty());
    Ok(["--".into()].into_iter().chain(path.map(|path| literal_pathspec(&path))).collect())
}

/// A revision or a range with its names replaced by ids: `main..` becomes `<id>..<id of HEAD>`.
fn resolve_range(git: &Git, revision: &str) -> Result<String> {
    let id = |name: &str| git.resolve_commit(if name.is_empty() { "HEAD" } else { name });
    match ["...", ".."].into_iter().find_map(|dots| Some((dots, revision.split_once(dots)?))) {
        Some((dots, (from, to))) => Ok(format!("{}{dots}{}", id(from)?, id(to)?)),
        None => id(revision),
    }
}

fn arguments<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<OsString> {
    words.into_iter().map(OsString::from).collect()
}

/// An outcome with as many whole lines of `output` as fit in `budget` bytes.
fn truncated_outcome(output: &[u8], budget: usize, summary: String, advice: &str) -> Outcome {
    let output = String::from_utf8_lossy(output);
    let fitting = text::head(&output, budget);
    if fitting.len() == output.len() {
        return Outcome::ok(output.trim_end_matches('\n'), summary);
    }
    let lines = fitting.rsplit_once('\n').map_or(fitting, |(lines, _)| lines);
    Outcome::ok(lines, summary).cut(format!("Cut at {}. {advice}", text::bytes(budget as u64)))
}
