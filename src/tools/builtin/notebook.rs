//! The tool that replaces, adds and deletes whole cells of a Jupyter notebook.

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::write::edit_call;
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
    #[serde(default)]
    source: String,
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

    fn equivalents(&self) -> Vec<(&'static str, Value)> {
        vec![edit_call(&self.path, &[], &[&self.source])]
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
                notebook.with_new_cell(index, kind.unwrap_or("code"), &self.source)
            }
            Mode::Replace => {
                let (index, cells) = (index?, &notebook.cells);
                let old = TextFile::default().with_body(cells[index].source.clone().into());
                let source = buffer.masked(old).overwrite(&self.source)?.text().into_owned();
                match kind.filter(|&kind| kind != cells[index].kind()) {
                    Some(kind) => notebook.with_other_cell(index, kind, &source),
                    None => notebook.with_sources(&[(index, source)]),
                }
            }
        };
        Ok(buffer.into_action())
    }
}
