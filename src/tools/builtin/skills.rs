//! The tool that loads a skill's instructions or files.

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Tool, ToolEnv};
use crate::util::text;

/// Load a skill's instructions before a task that it fits.
#[derive(Deserialize, JsonSchema)]
pub struct LoadSkill {
    name: String,
    /// One of its files, to read that instead
    file: Option<String>,
}

impl Tool for LoadSkill {
    const NAME: &str = "load_skill";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        !env.services.skills.found.is_empty()
    }

    fn title(&self) -> String {
        format!("Load {} {}", self.name, self.file.as_deref().unwrap_or_default())
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let skills = &context.services.skills;
        let skill = skills
            .get(&self.name)
            .with_context(|| format!("there is no such skill. These are:\n{}", skills.list()))?;
        let content =
            self.file.as_deref().map_or_else(|| skill.instructions(), |name| skill.file(name))?;
        let summary = text::count(content.lines().count(), "line");
        let advice = "The rest does not fit this model's window";
        Ok(Action::Done(Outcome::ok(content, summary).within(context.budget, advice)))
    }
}
