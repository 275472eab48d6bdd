//! The tools that change files. Each prepares a [`Change`].

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::project::{self, ProjectPath, TextFile};
use crate::protocol::ToolKind;
use crate::secrets::Masked;
use crate::tools::change::{Change, Write};
use crate::tools::{Action, Context, Outcome, Tool};

/// Create a file, or replace one that you have read in full. Prefer edit_file for changes.
#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    const NAME: &str = "write_file";
    const KIND: ToolKind = ToolKind::Edit;
    const CORE: bool = true;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Write {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (name, path) = (&self.path, context.resolve(&self.path)?);
        ensure!(!name.ends_with('/'), "{name} names a folder. Give a file's path");
        let Some((before, file)) = read_text(&path, name, context)? else {
            let after = self.content.into_bytes().into();
            let write = Write { path, before: None, after, known: true };
            return Ok(Action::Change(Change::Write(write)));
        };
        match context.reads.first_unseen(&path, &before).filter(|_| !before.is_empty()) {
            None => {}
            Some(0) => bail!(
                "{name} exists, and you have not read it as it is now. Read it first, or change \
                 part of it with edit_file"
            ),
            Some(line) => bail!(
                "you have not seen {name} from line {} on, and would destroy that part. Change it \
                 with edit_file",
                line + 1
            ),
        }
        let after = file.overwrite(&self.content)?.encode();
        ensure!(
            after != before || file.shown.body() == self.content.as_bytes(),
            "that differs from {name} only in line endings or final newlines, which write_file keeps. \
             edit_file can change the final newlines, and a command the endings"
        );
        Ok(replace(path, before, after, true))
    }
}

/// Replace text in a file. old_text must be found exactly once, unless replace_all is set.
#[derive(Deserialize, JsonSchema)]
pub struct EditFile {
    path: String,
    /// Copied from the file, without line numbers
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

impl Tool for EditFile {
    const NAME: &str = "edit_file";
    const KIND: ToolKind = ToolKind::Edit;
    const CORE: bool = true;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Edit {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let path = context.existing(&self.path)?;
        let (before, file) = read_text(&path, &self.path, context)?.unwrap_or_default();
        let all = self.replace_all.unwrap_or(false);
        let after = file.edit(&self.old_text, &self.new_text, all)?.encode();
        let known = context.reads.first_unseen(&path, &before).is_none();
        Ok(replace(path, before, after, known))
    }
}

/// Reads a file that is to be changed: its bytes, and its text with the secrets masked. `None` if
/// there is no such file.
fn read_text(
    path: &ProjectPath,
    name: &str,
    context: &Context,
) -> Result<Option<(Vec<u8>, Masked)>> {
    let read = project::read_file(path).with_context(|| format!("cannot change {name}"))?;
    let Some(bytes) = read else { return Ok(None) };
    let file = TextFile::decode(&bytes)
        .with_context(|| format!("{name} is a binary file, and only text can be edited"))?;
    Ok(Some((bytes, Masked::new(file, &context.services.redactor))))
}

/// The action that replaces a file's content, or does nothing if `after` equals `before`.
fn replace(path: ProjectPath, before: Vec<u8>, after: Vec<u8>, known: bool) -> Action {
    if before == after {
        return Action::Done(Outcome::ok(
            "Nothing changed: the file reads so already, line endings aside.",
            "no change",
        ));
    }
    let (before, after) = (Some(before.into()), after.into());
    Action::Change(Change::Write(Write { path, before, after, known }))
}

/// Create a folder and its parents. Writing a file does this by itself.
#[derive(Deserialize, JsonSchema)]
pub struct CreateDirectory {
    path: String,
}

impl Tool for CreateDirectory {
    const NAME: &str = "create_directory";
    const KIND: ToolKind = ToolKind::Edit;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Create {}/", self.path.trim_end_matches('/'))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let path = context.resolve(&self.path)?;
        if path.is_dir() {
            return Ok(Action::Done(Outcome::ok("The folder exists already.", "no change")));
        }
        ensure!(!path.exists(), "{} exists and is not a folder", self.path);
        Ok(Action::Change(Change::CreateFolder(path)))
    }
}

/// Move or rename a file or folder. Nothing may exist at `to`.
#[derive(Deserialize, JsonSchema)]
pub struct MoveFile {
    from: String,
    to: String,
}

impl Tool for MoveFile {
    const NAME: &str = "move_file";
    const KIND: ToolKind = ToolKind::Move;
    const CORE: bool = true;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Move {} → {}", self.from, self.to)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (from, to) =
            (removable_entry(context, &self.from)?, context.project.resolve_entry(&self.to)?);
        let taken = to.symlink_metadata().is_ok();
        ensure!(!taken, "{} exists. Give the full new path, or delete it first", self.to);
        ensure!(!to.starts_with(&*from), "a folder cannot move into itself");
        let inside = ignore::WalkBuilder::new(&from).standard_filters(false).build().flatten();
        let mut inside = inside.take_while(|_| !from.is_symlink());
        if let Some(closed) = inside.find(|entry| context.project.is_sensitive(entry.path())) {
            let closed = context.project.display(closed.path());
            bail!("{} holds the sensitive path {closed}, which is closed", self.from);
        }
        Ok(Action::Change(Change::Move { from, to }))
    }
}

/// Delete a file, a link or an empty folder.
#[derive(Deserialize, JsonSchema)]
pub struct DeleteFile {
    path: String,
}

impl Tool for DeleteFile {
    const NAME: &str = "delete_file";
    const KIND: ToolKind = ToolKind::Delete;
    const CORE: bool = true;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Delete {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (name, path) = (&self.path, removable_entry(context, &self.path)?);
        let kind = path.symlink_metadata()?.file_type();
        let full = kind.is_dir() && path.read_dir()?.next().is_some();
        ensure!(!full, "{name} is a folder that is not empty. Delete its files first");
        let content = if kind.is_file() { project::read_file(&path) } else { Ok(None) };
        let before = content.with_context(|| format!("cannot delete {name}"))?.map(Into::into);
        Ok(Action::Change(Change::Delete { path, before }))
    }
}

/// Resolves `name` for a move or a deletion, without following a symlink at its end. The entry must
/// exist, and must neither be a root of the project nor hold the working folder.
fn removable_entry(context: &Context, name: &str) -> Result<ProjectPath> {
    let path = context.project.resolve_entry(name)?;
    ensure!(path.symlink_metadata().is_ok(), "{name} does not exist");
    ensure!(!context.project.cwd().starts_with(&*path), "{name} holds the working folder");
    ensure!(!context.project.roots().iter().any(|root| *root == *path), "{name} is the project");
    Ok(path)
}
