//! What outlasts a conversation: skills, and the project's memory.

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tools::change::{Change, Write};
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
    const CORE: bool = true;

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

/// Keep a lasting fact about the project for later conversations.
#[derive(Deserialize, JsonSchema)]
pub struct Remember {
    note: String,
}

impl Tool for Remember {
    const NAME: &str = "remember";
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Remember {}", self.note)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (path, before, after) = context.project.memory_with(&self.note)?;
        let (before, after) = (before.map(Into::into), after.into());
        Ok(Action::Change(Change::Write(Write { path, before, after, known: false })))
    }
}
