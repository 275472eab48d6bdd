//! A text file that a tool edits in memory, before the result goes to the gate.

use anyhow::{Context as _, Result, bail, ensure};

use super::change::{Change, Write};
use super::{Action, Context, Outcome};
use crate::project::diff::{Diff, Line, LineKind};
use crate::project::patch::Hunk;
use crate::project::{self, EditError, Notebook, ProjectPath, TextFile};
use crate::protocol::Bytes;
use crate::secrets::Masked;
use crate::util::text;

/// The most lines that are shown around the changes to one file.
const MAX_SHOWN: usize = 40;
const MAX_SHOWN_WIDTH: usize = 160;

/// A file in memory, with the edits made to it so far. An edit is matched against the text that the
/// model was shown, in which secrets are masked and a notebook is the source of its cells.
pub struct Buffer<'a> {
    pub path: ProjectPath,
    /// The path as the model gave it.
    name: String,
    /// The content on disk or about to be written, or `None` if there is no such file.
    before: Option<Bytes>,
    pub file: TextFile,
    /// Whether the model has written all of `file`.
    is_overwritten: bool,
    context: &'a Context,
}

impl<'a> Buffer<'a> {
    /// Opens a file that must exist.
    pub fn open(name: &str, context: &'a Context) -> Result<Self> {
        let pending =
            context.resolve(name).ok().filter(|path| context.pending.contains_key(&**path));
        Self::at(pending.map_or_else(|| context.existing(name), Ok)?, name, context)
    }

    /// Opens a file that need not exist.
    pub fn open_or_create(name: &str, context: &'a Context) -> Result<Self> {
        ensure!(!name.ends_with('/'), "{name} names a folder. Give a file's path");
        Self::at(context.resolve(name)?, name, context)
    }

    fn at(path: ProjectPath, name: &str, context: &'a Context) -> Result<Self> {
        let before = match context.pending.get(&*path) {
            Some(write) => Some(write.after.clone()),
            None => project::read_file(&path)
                .with_context(|| format!("cannot change {name}"))?
                .map(Into::into),
        };
        let file = TextFile::decode(before.as_deref().unwrap_or_default())
            .with_context(|| format!("{name} is a binary file, and only text can be edited"))?;
        Ok(Self { path, name: name.to_owned(), before, file, is_overwritten: false, context })
    }

    /// `file` with its secrets masked.
    pub fn masked(&self, file: TextFile) -> Masked {
        Masked::new(file, &self.context.services.redactor)
    }

    /// Fails if the file has content that the model has not seen, which overwriting would destroy.
    pub fn check_seen(&self) -> Result<()> {
        let name = &self.name;
        match self.first_unseen() {
            None => Ok(()),
            Some(_) if self.notebook().is_some() => {
                bail!(
                    "that would destroy the outputs of {name}. Use edit_file or edit_notebook, or delete it first"
                )
            }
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
    }

    fn first_unseen(&self) -> Option<usize> {
        let before = self.before.as_ref().filter(|before| !before.is_empty())?;
        match self.context.pending.get(&*self.path) {
            Some(write) => (!write.known).then_some(0),
            None => self.context.reads.first_unseen(&self.path, before),
        }
    }

    /// Replaces all the text. An existing file keeps its encoding and its line endings.
    pub fn overwrite(&mut self, content: &str) -> Result<()> {
        self.file = match self.before {
            Some(_) => self.masked(self.file.clone()).overwrite(content)?,
            None => self.file.with_body(content.into()),
        };
        self.is_overwritten = true;
        Ok(())
    }

    /// Replaces `old` with `new`, as [`TextFile::edit`] does.
    pub fn edit(&mut self, old: &str, new: &str, all: bool) -> Result<()> {
        self.apply(all, |text| text.edit(old, new, all))
    }

    /// Applies the hunks of a patch. In a notebook, each may be in another cell.
    pub fn patch(&mut self, hunks: &[Hunk]) -> Result<()> {
        let together = if self.notebook().is_some() { 1 } else { hunks.len().max(1) };
        hunks.chunks(together).try_for_each(|hunks| self.apply(false, |text| text.patch(hunks)))
    }

    pub fn notebook(&self) -> Option<Notebook> {
        Notebook::parse(&self.path, &self.file)
    }

    /// Makes `edit` to the file. In a notebook it is made to the one cell that it fits, or to `all`
    /// of them. If it fits no cell, it may be meant for the JSON.
    fn apply(
        &mut self,
        all: bool,
        edit: impl Fn(Masked) -> Result<TextFile, EditError>,
    ) -> Result<()> {
        let to_whole = || edit(self.masked(self.file.clone()));
        let Some(notebook) = self.notebook() else {
            self.file = to_whole()?;
            return Ok(());
        };
        let to_text = |text: &str| edit(self.masked(TextFile::default().with_body(text.into())));
        let mut sources = Vec::new();
        for (index, cell) in notebook.cells.iter().enumerate() {
            match to_text(&cell.source) {
                Ok(edited) => sources.push((index, edited.text().into_owned())),
                Err(EditError::Missing(_) | EditError::Made(_) | EditError::MissingHunk(..)) => {}
                Err(error) => return Err(error).context(format!("in cell {}", index + 1)),
            }
        }
        let numbers = || text::some_of(sources.iter().map(|it| (it.0 + 1).to_string()), 10);
        ensure!(all || sources.len() < 2, "that fits the cells {}. Give more lines", numbers());
        self.file = match (sources.is_empty().then(to_whole), &sources) {
            (None, sources) => notebook.with_sources(sources),
            (Some(Ok(edited)), _) if Notebook::parse(&self.path, &edited).is_some() => edited,
            (Some(Ok(_)), _) => bail!("that would break the notebook's JSON"),
            (Some(Err(_)), _) => {
                to_text(&notebook.text())?;
                bail!(
                    "an edit must stay within the source of one cell. edit_notebook adds and deletes cells"
                )
            }
        };
        Ok(())
    }

    /// The write of what has been edited. `None` if the file would stay as it is.
    pub fn into_change(self) -> Option<Change> {
        let after = Bytes::from(self.file.encode());
        let is_seen = self.first_unseen().is_none();
        let (known, discards) = (is_seen || self.is_overwritten, !is_seen && self.is_overwritten);
        let surroundings = if self.is_overwritten { String::new() } else { self.surroundings() };
        let builds_on_earlier = self.context.pending.contains_key(&*self.path);
        let write = Write {
            known,
            discards,
            builds_on_earlier,
            surroundings,
            ..Write::new(self.path, self.before, after)
        };
        (write.before.as_ref() != Some(&write.after)).then_some(Change::Write(write))
    }

    pub fn into_action(self) -> Action {
        self.into_change().map_or_else(unchanged, Action::change)
    }

    /// The numbered lines around each change, as a read would show them. Of many added lines only
    /// the first and the last are shown, since the model has just written them.
    fn surroundings(&self) -> String {
        let as_read = |file: &TextFile| {
            self.context.services.redactor.redact(Notebook::cells_or_text(&self.path, file))
        };
        let old = self.before.as_deref().and_then(TextFile::decode).unwrap_or_default();
        let [old, new] = [&old, &self.file].map(as_read);
        let diff = Diff::new(Some(old.as_bytes()), Some(new.as_bytes())).unwrap_or_default();
        let new = Vec::from_iter(new.lines());
        let (mut rows, mut last) = (Vec::new(), None);
        let is_added = |line: &Line| line.kind == LineKind::Added;
        let runs = diff
            .hunks
            .iter()
            .flat_map(|hunk| hunk.lines.chunk_by(|a, b| is_added(a) == is_added(b)));
        for run in runs {
            let lines = match run {
                [first, _, _, .., last] if is_added(first) => vec![first, last],
                _ => run.iter().collect(),
            };
            for number in lines.into_iter().filter_map(|line| line.new_number) {
                rows.extend(
                    last.replace(number).filter(|last| last + 1 < number).map(|_| "…".to_owned()),
                );
                rows.push(format!(
                    "{number}\t{}",
                    text::ellipsize(new[number - 1], MAX_SHOWN_WIDTH)
                ));
            }
        }
        if rows.len() > MAX_SHOWN {
            rows.splice(MAX_SHOWN.., ["[More changes follow]".to_owned()]);
        }
        rows.join("\n")
    }
}

/// The action of an edit that would change nothing.
pub fn unchanged() -> Action {
    let output = "Nothing changed: the file reads so already, line endings aside.";
    Action::Done(Outcome::ok(output, "no change"))
}
