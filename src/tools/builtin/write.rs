//! The tools that change files. Each prepares a [`Change`].

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::project::{self, ProjectPath};
use crate::protocol::ToolKind;
use crate::tools::buffer::Buffer;
use crate::tools::change::Change;
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::text;

/// Create a file, or replace one that you have read in full.
#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    const NAME: &str = "write_file";
    const KIND: ToolKind = ToolKind::Edit;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Write {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let mut buffer = Buffer::open_or_create(&self.path, context)?;
        buffer.check_seen()?;
        let old = buffer.file.clone();
        buffer.overwrite(&self.content)?;
        ensure!(
            buffer.file != old || buffer.masked(old).shown.body() == self.content.as_bytes(),
            "that differs from {} only in line endings or final newlines, which write_file keeps. \
             edit_file can change the final newlines, and a command the endings",
            self.path
        );
        Ok(buffer.into_action())
    }
}

/// Replace text in a file. old_text must be found exactly once, unless replace_all is set.
#[derive(Deserialize, JsonSchema)]
pub struct EditFile {
    path: String,
    /// Without line numbers
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
    #[serde(default)]
    edits: Vec<Edit>,
    expected_replacements: Option<usize>,
}

// One of several replacements, which are made in order.
#[derive(Deserialize, JsonSchema)]
struct Edit {
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
}

impl EditFile {
    fn edits(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        let all = self.replace_all || self.expected_replacements > Some(1);
        let is_given = self.edits.is_empty() || self.old_text != self.new_text;
        let own = is_given.then_some((&*self.old_text, &*self.new_text, all));
        own.into_iter()
            .chain(self.edits.iter().map(|it| (&*it.old_text, &*it.new_text, it.replace_all)))
    }
}

impl Tool for EditFile {
    const NAME: &str = "edit_file";
    const KIND: ToolKind = ToolKind::Edit;
    const WRITES: bool = true;
    const UNLISTED: &[&str] = &["edits", "expected_replacements"];

    fn complete(mut arguments: Map<String, Value>) -> Map<String, Value> {
        if arguments.contains_key("edits") && !arguments.contains_key("old_text") {
            arguments.insert("old_text".to_owned(), "".into());
            arguments.entry("new_text").or_insert("".into());
        }
        arguments
    }

    fn title(&self) -> String {
        format!("Edit {}", self.path)
    }

    fn is_compound(&self) -> bool {
        !self.edits.is_empty()
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        // Other agents create a file by replacing nothing.
        let creates = self.edits().next().is_some_and(|(old, ..)| old.is_empty());
        let open = if creates { Buffer::open_or_create } else { Buffer::open };
        let mut buffer = open(&self.path, context)?;
        if let Some(expected @ 2..) = self.expected_replacements {
            let found = buffer.file.text().replace("\r\n", "\n").matches(&self.old_text).count();
            ensure!(
                found == expected,
                "old_text occurs {}, not {expected}",
                text::count(found, "time")
            );
        }
        for (number, (old, new, all)) in (1..).zip(self.edits()) {
            let edited = match old.is_empty() && buffer.file.body().is_empty() {
                true => buffer.overwrite(new),
                false => buffer.edit(old, new, all),
            };
            match edited {
                Err(error) if !self.edits.is_empty() => {
                    bail!("no edit was made. In edit {number}, {error:#}")
                }
                edited => edited?,
            }
        }
        Ok(buffer.into_action())
    }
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
        Ok(Action::change(Change::CreateFolder(path)))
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
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Move {} → {}", self.from, self.to)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        prepare_move(&self.from, &self.to, context).map(Action::change)
    }
}

pub(super) fn prepare_move(from_name: &str, to_name: &str, context: &Context) -> Result<Change> {
    let (from, to) =
        (removable_entry(context, from_name)?, context.project.resolve_entry(to_name)?);
    let is_file = from.symlink_metadata()?.is_file();
    let comes_in = context.project.is_scratch(&from) && !context.project.is_scratch(&to);
    ensure!(
        is_file || !comes_in,
        "only a file can move in from the scratch folder, as each is reviewed"
    );
    let taken = to.symlink_metadata().is_ok();
    ensure!(!taken, "{to_name} exists. Give the full new path, or delete it first");
    ensure!(!to.starts_with(&*from), "a folder cannot move into itself");
    let inside = ignore::WalkBuilder::new(&from).standard_filters(false).build().flatten();
    let mut inside = inside.take_while(|_| !from.is_symlink());
    if let Some(closed) = inside.find(|entry| context.project.is_sensitive(entry.path())) {
        let closed = context.project.display(closed.path());
        bail!("{from_name} holds the sensitive path {closed}, which is closed");
    }
    Ok(Change::Move { from, to })
}

/// Delete a file, a link or an empty folder.
#[derive(Deserialize, JsonSchema)]
pub struct DeleteFile {
    path: String,
}

impl Tool for DeleteFile {
    const NAME: &str = "delete_file";
    const KIND: ToolKind = ToolKind::Delete;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Delete {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        prepare_deletion(&self.path, context).map(Action::change)
    }
}

pub(super) fn prepare_deletion(name: &str, context: &Context) -> Result<Change> {
    let path = removable_entry(context, name)?;
    let kind = path.symlink_metadata()?.file_type();
    let full = kind.is_dir() && path.read_dir()?.next().is_some();
    ensure!(!full, "{name} is a folder that is not empty. Delete its files first");
    let content = if kind.is_file() { project::read_file(&path) } else { Ok(None) };
    let before = content.with_context(|| format!("cannot delete {name}"))?.map(Into::into);
    Ok(Change::Delete { path, before })
}

/// Resolves `name` for a move or a deletion, without following a symlink at its end. The entry must
/// exist, and must neither be a root of the project nor hold the working folder.
fn removable_entry(context: &Context, name: &str) -> Result<ProjectPath> {
    let path = context.project.resolve_entry(context.project.respell(name))?;
    ensure!(path.symlink_metadata().is_ok(), "{name} does not exist");
    ensure!(!context.project.cwd().starts_with(&*path), "{name} holds the working folder");
    ensure!(!context.project.roots().iter().any(|root| *root == *path), "{name} is the project");
    Ok(path)
}
