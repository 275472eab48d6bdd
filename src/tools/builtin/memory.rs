//! The tool that adds to the project's memory, which later conversations read.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::ToolKind;
use crate::tools::change::{Change, Write};
use crate::tools::{Action, Context, Tool};

/// Keep a lasting fact about the project for later conversations.
#[derive(Deserialize, JsonSchema)]
pub struct Remember {
    note: String,
}

impl Tool for Remember {
    const NAME: &str = "remember";
    const KIND: ToolKind = ToolKind::Edit;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Remember {}", self.note)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (path, before, after) = context.project.memory_with(&self.note)?;
        let (before, after) = (before.map(Into::into), after.into());
        Ok(Action::change(Change::Write(Write::new(path, before, after))))
    }
}
