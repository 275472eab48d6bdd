//! The tools that read the file or the selection that the user has open in the workspace's viewer.

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::read::ReadFile;
use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Tool, ToolEnv};

/// Read the file that the user has open.
#[derive(Deserialize, JsonSchema)]
pub struct GetActiveFile {}

impl Tool for GetActiveFile {
    const NAME: &str = "get_active_file";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        env.viewer
    }

    fn title(&self) -> String {
        "Read the open file".to_owned()
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let viewing = context.viewing.as_ref().context("the user has no file open")?;
        let name = context.project.display(&viewing.path);
        labelled(&name, &ReadFile::whole(&name), context)
    }
}

/// Read the lines that the user has selected.
#[derive(Deserialize, JsonSchema)]
pub struct GetSelection {}

impl Tool for GetSelection {
    const NAME: &str = "get_selection";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        env.viewer
    }

    fn title(&self) -> String {
        "Read the selection".to_owned()
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let selected =
            context.viewing.as_ref().and_then(|view| Some((&view.path, view.selection.clone()?)));
        let (path, lines) = selected.context("the user has selected nothing")?;
        let name = context.project.display(path);
        labelled(&name, &ReadFile::lines(&name, lines), context)
    }
}

/// Performs `read`, and puts the file's `name` above the output.
fn labelled(name: &str, read: &ReadFile, context: &Context) -> Result<Action> {
    let mut outcome = read.read(context, context.budget)?;
    outcome.output.insert_str(0, &format!("==> {name} <==\n"));
    Ok(Action::Done(outcome))
}
