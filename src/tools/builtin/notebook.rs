//! The tool that replaces, adds and deletes whole cells of a Jupyter notebook.

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::project::TextFile;
use crate::protocol::ToolKind;
use crate::tools::buffer::Buffer;
use crate::tools::{Action, Context, Tool};

/// Replace, insert or delete a notebook's cell. edit_file changes text within one.
#[derive(Deserialize, JsonSchema)]
pub struct EditNotebook {
    path: String,
    /// Its number. A new cell goes after it, or else first
    cell: Option<String>,
    source: Option<String>,
    kind: Option<Kind>,
    #[serde(default)]
    mode: Mode,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Code,
    Markdown,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Replace,
    Insert,
    Delete,
}

impl Tool for EditNotebook {
    const NAME: &str = "edit_notebook";
    const KIND: ToolKind = ToolKind::Edit;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Edit {}", self.path)
    }

    fn is_compound(&self) -> bool {
        true
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let mut buffer = Buffer::open(&self.path, context)?;
        let notebook =
            buffer.notebook().with_context(|| format!("{} is no notebook", self.path))?;
        let name = self.cell.as_deref().unwrap_or("0");
        let index = notebook
            .find(name)
            .with_context(|| format!("give `cell`, a number from 1 to {}", notebook.cells.len()));
        let kind = self.kind.map(|kind| match kind {
            Kind::Code => "code",
            Kind::Markdown => "markdown",
        });
        buffer.file = match self.mode {
            Mode::Delete => notebook.without_cell(index?),
            Mode::Insert => {
                let index = if name == "0" { 0 } else { index? + 1 };
                notebook.with_new_cell(
                    index,
                    kind.unwrap_or("code"),
                    &self.source.unwrap_or_default(),
                )
            }
            Mode::Replace => {
                let (index, cells) = (index?, &notebook.cells);
                let old = TextFile::default().with_body(cells[index].source.clone().into());
                let new = self.source.map(|source| buffer.masked(old.clone()).overwrite(&source));
                let source = new.transpose()?.unwrap_or(old).text().into_owned();
                match kind.filter(|&kind| kind != cells[index].kind()) {
                    Some(kind) => notebook.with_kind(index, kind, &source),
                    None => notebook.with_sources(&[(index, source)]),
                }
            }
        };
        Ok(buffer.into_action())
    }
}
