//! What a model is told of where and when it works.
//!
//! These facts go into the system prompt when a conversation begins. That prompt never changes, so
//! that providers can cache it, and a fact that has since changed is told in a note.

use std::env::consts::ARCH;

use anyhow::Result;

use super::env::Env;
use crate::config::SandboxSettings;
use crate::history::conversation::{Conversation, Entry};
use crate::project::Project;

/// The facts that can change while a conversation lasts. Each is a line that starts with a label
/// and a colon.
pub struct Situation(Vec<String>);

impl Situation {
    /// `sandbox` is given if commands run in it.
    pub fn new(project: &Project, sandbox: Option<&SandboxSettings>) -> Self {
        let system = if cfg!(target_os = "macos") { "macOS" } else { "Linux" };
        let (today, folder) = (jiff::ZonedDateTime::now().date(), project.cwd().display());
        let limits = match sandbox.map(|it| it.network == Some(true)) {
            None => "none.",
            Some(true) => {
                "commands write only to the project and the scratch folder. Git writes ask the user."
            }
            Some(false) => {
                "commands write only to the project and the scratch folder, and share a localhost \
                 that the user can open. Other hosts and git writes ask the user, so just try them."
            }
        };
        let facts = [
            Some(format!("Date: {today}")),
            Some(format!(
                "Working folder: {folder}, on {system} {ARCH}. Give paths relative to it."
            )),
            project
                .scratch()
                .map(|path| format!("Scratch folder, in place of /tmp: {}", path.display())),
            Some(format!("Sandbox: {limits}")),
        ];
        Self(facts.into_iter().flatten().collect())
    }

    pub async fn of(env: &Env) -> Self {
        Self::new(env.project(), env.pipeline.confinement().await)
    }

    pub fn text(&self) -> String {
        self.0.join("\n")
    }

    /// Adds a note for each fact that the model has not been told, or was last told otherwise.
    pub async fn tell_changes(self, conversation: &mut Conversation) -> Result<()> {
        for fact in self.0 {
            let (view, label) =
                (conversation.view(), fact.split_inclusive(':').next().unwrap_or_default());
            let mut notes =
                view.branch[view.start..].iter().rev().filter_map(|node| match &node.entry {
                    Entry::Note { text } => Some(text.as_str()),
                    _ => None,
                });
            let is_told = match notes.find(|note| note.starts_with(label)) {
                Some(last) => last == fact,
                None => conversation
                    .system()
                    .is_some_and(|system| system.lines().any(|line| line == fact)),
            };
            if !is_told {
                conversation.append(Entry::Note { text: fact }).await?;
            }
        }
        Ok(())
    }
}
