//! The tool that changes several files at once, by a patch in Codex's format.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::write::{prepare_deletion, prepare_move};
use crate::project::patch::{self, FilePatch, Hunk, Operation};
use crate::protocol::ToolKind;
use crate::tools::buffer::{self, Buffer};
use crate::tools::{Action, Change, Context, Tool};
use crate::util::text;

const MAX_FILES: usize = 200;

/// Change files, all or none. Between the lines `*** Begin Patch` and `*** End Patch`, give
/// `*** Add File: PATH` with + lines, `*** Delete File: PATH`, or `*** Update File: PATH` with an
/// optional `*** Move to: PATH` and hunks: `@@`, then lines that start with a space, - or +.
#[derive(Deserialize, JsonSchema)]
pub struct ApplyPatch {
    input: String,
    #[serde(default)]
    workdir: String,
}

impl ApplyPatch {
    /// A path in the patch, from the working folder.
    fn path(&self, name: &str) -> String {
        Path::new(&self.workdir).join(name).to_string_lossy().into_owned()
    }
}

impl Tool for ApplyPatch {
    const NAME: &str = "apply_patch";
    const KIND: ToolKind = ToolKind::Edit;
    const WRITES: bool = true;
    const UNLISTED: &[&str] = &["workdir"];
    const GRAMMAR: Option<&str> = Some(include_str!("../../../assets/patch.lark"));

    fn title(&self) -> String {
        let files = patch::parse(&self.input).unwrap_or_default();
        format!("Patch {}", text::some_of(files.iter().map(|file| self.path(file.path)), 3))
    }

    fn is_compound(&self) -> bool {
        true
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let files = patch::parse(&self.input).context("nothing was changed")?;
        ensure!(files.len() <= MAX_FILES, "a patch may name at most {MAX_FILES} files");
        let mut pending = Pending { context, buffers: Vec::new(), others: Vec::new() };
        for FilePatch { path, operation } in files {
            let path = self.path(path);
            let added = match operation {
                Operation::Add(content) => pending.add(&path, &content),
                Operation::Delete => {
                    prepare_deletion(&path, context).and_then(|it| pending.push(it))
                }
                Operation::Update { hunks, move_to } => {
                    pending.update(&path, &hunks, move_to.map(|to| self.path(to)))
                }
            };
            added.with_context(|| format!("nothing was changed, because of {path}"))?;
        }
        let writes = pending.buffers.into_iter().filter_map(Buffer::into_change);
        let changes = Vec::from_iter(writes.chain(pending.others));
        Ok(if changes.is_empty() { buffer::unchanged() } else { Action::Change(changes) })
    }
}

/// The changes of a patch so far. A file that is moved is first edited in its old place, so that
/// each change still makes sense if the user rejects another.
struct Pending<'a> {
    context: &'a Context,
    buffers: Vec<Buffer<'a>>,
    /// The moves and deletions.
    others: Vec<Change>,
}

impl<'a> Pending<'a> {
    fn add(&mut self, name: &str, content: &str) -> Result<()> {
        let buffer = Buffer::open_or_create(name, self.context)?;
        // Models replace a file by deleting it and adding it again.
        let deletes_it =
            |it: &mut Change| matches!(it, Change::Delete { path, .. } if *path == buffer.path);
        if self.others.extract_if(.., deletes_it).count() == 0 {
            buffer.check_seen()?;
        }
        self.keep(buffer)?.overwrite(content)
    }

    fn update(&mut self, name: &str, hunks: &[Hunk], move_to: Option<String>) -> Result<()> {
        if !hunks.is_empty() {
            let is_open = |path| self.buffers.iter().any(|buffer| buffer.path == path);
            let open = if self.context.resolve(name).is_ok_and(is_open) {
                Buffer::open_or_create
            } else {
                Buffer::open
            };
            self.keep(open(name, self.context)?)?.patch(hunks)?;
        }
        match move_to.filter(|to| to != name) {
            Some(to) => self.push(prepare_move(name, &to, self.context)?),
            None => Ok(()),
        }
    }

    /// The buffer that holds this file's edits so far, which is `fresh` if there are none.
    fn keep(&mut self, fresh: Buffer<'a>) -> Result<&mut Buffer<'a>> {
        self.check_unmoved(&fresh.path)?;
        let index = self.buffers.iter().position(|buffer| buffer.path == fresh.path);
        let index = index.unwrap_or_else(|| {
            self.buffers.push(fresh);
            self.buffers.len() - 1
        });
        Ok(&mut self.buffers[index])
    }

    /// Adds a move or a deletion.
    fn push(&mut self, change: Change) -> Result<()> {
        let paths = change.paths();
        ensure!(!paths[0].is_dir() || paths[0].is_symlink(), "it is a folder");
        paths.iter().try_for_each(|path| self.check_unmoved(path))?;
        let replaced = paths[paths.len() - 1];
        ensure!(self.buffers.iter().all(|it| *it.path != *replaced), "the patch also writes there");
        self.others.push(change);
        Ok(())
    }

    fn check_unmoved(&self, path: &Path) -> Result<()> {
        let is_moved = self.others.iter().flat_map(Change::paths).any(|other| other == path);
        ensure!(!is_moved, "the patch also moves or deletes it. Use a second patch");
        Ok(())
    }
}
