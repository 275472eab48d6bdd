//! The answers to `/context`, `/tools` and their like, as Markdown.

use anyhow::Result;

use super::Crew;
use super::context::{estimate_text, estimate_tool};
use super::desk::Desk;
use super::instructions::{summary, system_prompt};
use crate::model::tokens;
use crate::protocol::{Event, Topic};
use crate::tools::Services;
use crate::util::{blocking, text};

impl Desk {
    pub(super) async fn report(&self, topic: Topic) {
        let services = &self.registry.env().services;
        let or_else =
            |text: String, advice: &str| Ok(if text.is_empty() { advice.to_owned() } else { text });
        let (title, text) = match topic {
            Topic::Servers => ("MCP servers", Ok(services.mcp.report())),
            Topic::Skills => (
                "Skills",
                or_else(services.skills.list(), "None yet. `belay skills create` makes one."),
            ),
            Topic::Memory => (
                "Memory",
                or_else(
                    services.project.memory().unwrap_or_default(),
                    "Nothing yet. Ask the agent to remember something.",
                ),
            ),
            Topic::Context => ("Context", self.on_context().await),
            Topic::Usage => ("Usage", self.on_usage()),
            Topic::Tools => ("Tools", Ok(self.on_tools().await)),
            Topic::Providers => ("Providers", Ok(self.on_providers().await)),
            Topic::Repository => {
                let (project, jobs) = (self.history.project.clone(), services.jobs.clone());
                ("Repository", blocking(move || Ok(summary(&project, &jobs))).await)
            }
        };
        let text = text.unwrap_or_else(|error| format!("{error:#}"));
        self.link.emit(Event::Report { title: title.to_owned(), text }).await;
    }

    async fn on_context(&self) -> Result<String> {
        let window = self.current().capabilities().await.window;
        let mut parts = self.context.lock().clone();
        if parts.instructions == 0 {
            // The conversation has not begun: show what it would begin with.
            let (project, folders) = (self.history.project.clone(), self.providers.folders.clone());
            let Services { skills, jobs, .. } = self.registry.env().services.clone();
            parts.instructions = estimate_text(
                &blocking(move || system_prompt(&project, &jobs, &folders, &skills)).await?,
            );
            parts.tools = self.registry.specs(window).iter().map(estimate_tool).sum();
            parts.used = parts.fixed();
        }
        Ok(parts.markdown(window))
    }

    fn on_usage(&self) -> Result<String> {
        let tallies = self.history.store.tallies(&self.providers.settings.usage)?;
        Ok(tallies.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"))
    }

    async fn on_tools(&self) -> String {
        let offered = self.registry.specs(self.current().capabilities().await.window);
        let mut text = "| Tool | Tokens | What it does |\n|---|--:|---|\n".to_owned();
        for tool in offered.iter() {
            let purpose = text::one_line(&tool.description, 100).replace('|', "\\|");
            text += &format!("| `{}` | {} | {purpose} |\n", tool.name, tokens(estimate_tool(tool)));
        }
        let withheld = self.registry.specs(u64::MAX).len() - offered.len();
        if withheld > 0 {
            text += &format!("\nA model with a window of 32k or more gets {withheld} more.");
        }
        text
    }

    async fn on_providers(&self) -> String {
        let (current, Crew { roster, has_model, .. }) = (self.current(), self.crew.lock().clone());
        let mut text = String::new();
        for (profile, listed) in
            self.providers.lists(&current).await.into_iter().skip((!has_model).into())
        {
            let in_use = if profile == current.endpoint().profile { " (in use)" } else { "" };
            let state = listed.map_or_else(
                |error| format!("not usable. {error:#}"),
                |models| text::count(models.len(), "model"),
            );
            text += &format!("- **{profile}**{in_use}: {state}\n");
        }
        text += "\nAdd a model with `belay provider add`. `/with NAME` chooses an agent:\n\n";
        text += if has_model { "- **belay**: Belay's own\n" } else { "" };
        for agent in roster.names() {
            let state = roster
                .program(agent)
                .map_or_else(|error| format!("{error:#}"), |_| "installed".into());
            text += &format!("- **{agent}**: {state}\n");
        }
        text
    }
}
