//! The answers to `/context`, `/tools` and their like, as Markdown.

use anyhow::{Context, Result};

use super::context::agent_markdown;
use super::env::Env;
use super::system_prompt;
use crate::config::inventory::{Item, State};
use crate::config::mcp::ServerList;
use crate::extensions::Skill;
use crate::history::conversation::tokens::{estimate_text, estimate_tool};
use crate::model::{ASSUMED_WINDOW, Capabilities, Providers};
use crate::protocol::{Event, Topic};
use crate::secrets::hide_arguments;
use crate::tools::{Toolset, check_tool_lists};
use crate::util::{blocking, dollars, text, tokens};

/// Sends the report on `topic`.
pub async fn send(env: &Env, topic: Topic) -> Result<()> {
    let services = &env.services;
    let or_else =
        |text: String, advice: &str| if text.is_empty() { advice.to_owned() } else { text };
    let (title, text) = match topic {
        Topic::Context => {
            // A long report scrolls, so the figures come last.
            let figures = context(env).await?;
            ("Context", files(env).await? + &figures)
        }
        Topic::Usage => ("Usage", usage(env).await?),
        Topic::Tools => ("Tools", tools(env).await),
        Topic::Providers => ("Providers", providers(env).await),
        Topic::Servers => ("MCP servers", services.mcp.report()),
        Topic::Skills => {
            ("Skills", or_else(skills(env), "None yet. `belay skills create` makes one."))
        }
        Topic::Memory => {
            let memory = services.project.memory().unwrap_or_default();
            ("Memory", or_else(memory, "Nothing yet. Ask the agent to remember something."))
        }
        Topic::Repository => {
            let (project, jobs) = (env.project().clone(), services.jobs.clone());
            ("Repository", blocking(move || Ok(system_prompt::summary(&project, &jobs))).await?)
        }
        Topic::Processes => ("Processes", or_else(processes(env), "There are none.")),
        Topic::Process(id) => {
            let job =
                services.jobs.get(id).context("There is no such process. /process lists them")?;
            ("Output", text::fenced(job.latest_output(4000).trim_end()))
        }
    };
    env.emit(Event::Report { title: title.to_owned(), text }).await;
    Ok(())
}

/// The capabilities of Belay's own model, even if an external agent is selected.
async fn capabilities(env: &Env) -> Option<Capabilities> {
    Some(env.selector.model().ok()?.capabilities().await)
}

async fn context(env: &Env) -> Result<String> {
    if let Some(agent) = env.selector.selection().agent {
        return Ok(agent_markdown(env, &agent.name));
    }
    let capabilities = capabilities(env).await;
    let mut parts = env.context.lock().clone();
    if parts.instructions == 0 {
        // The conversation has not begun, so this shows what it would begin with.
        parts.instructions = estimate_text(&system_prompt::build(env).await?);
        parts.tools = env.tools(capabilities.as_ref()).iter().map(estimate_tool).sum();
        parts.used = parts.fixed();
    }
    Ok(parts.markdown(capabilities.map_or(ASSUMED_WINDOW, |it| it.window)))
}

/// Each file of the set-up that was read, and then each file or key that has no effect.
async fn files(env: &Env) -> Result<String> {
    let Providers { settings, folders, .. } = env.selector.providers().clone();
    let (library, project) = (&env.services.library, env.project().clone());
    let mut all = settings.inventory.clone();
    let servers = blocking(move || Ok(ServerList::read(&folders, project.root(), &settings)));
    all.extend(&servers.await?.inventory());
    all.extend(&env.instructions.lock());
    all.extend(&library.get().inventory);
    check_tool_lists(&library.get().subagents, &mut all);
    let mut text = String::new();
    for (heading, is_used) in [("Set-up files in use", true), ("Not used", false)] {
        let mut items = all.by_subject();
        items.retain(|item| (item.state == State::Used) == is_used);
        if !items.is_empty() {
            text += &format!("**{heading}**\n\n");
            for Item { path, detail, .. } in items {
                let detail = hide_arguments(detail).replace('*', "\\*");
                text += &format!("- `{}`: {detail}\n", library.reader.name(path));
            }
            text += "\n";
        }
    }
    Ok(text)
}

async fn usage(env: &Env) -> Result<String> {
    let caps = env.selector.providers().settings.usage.clone();
    let tallies = env.history.store.call(move |store| store.tallies(&caps)).await?;
    let cost = dollars(env.budget.total_cost());
    let own = format!("This conversation, since it was opened: {cost}");
    // A long report scrolls, so what is asked for most comes last.
    Ok(Vec::from_iter(tallies.iter().map(ToString::to_string).chain([own])).join("\n\n"))
}

async fn tools(env: &Env) -> String {
    let offered = env.tools(capabilities(env).await.as_ref());
    let mut text = "| Tool | Tokens | What it does |\n|---|--:|---|\n".to_owned();
    for tool in offered.iter() {
        let purpose = text::one_line(&tool.description, 100).replace('|', "\\|");
        text += &format!("| `{}` | {} | {purpose} |\n", tool.name, tokens(estimate_tool(tool)));
    }
    let all = env.registry.specs(Toolset::Full);
    let others = all.iter().filter(|tool| offered.iter().all(|it| it.name != tool.name));
    let others = Vec::from_iter(others.map(|tool| format!("`{}`", tool.name))).join(", ");
    if !others.is_empty() {
        text += &format!("\nThese work too, but are not sent with each request: {others}.");
    }
    text
}

async fn providers(env: &Env) -> String {
    let (model, agents) = (env.selector.selection().model, env.selector.agents());
    let mut text = String::new();
    for (profile, listed) in env.selector.providers().lists(model.as_ref()).await {
        let is_in_use = model.as_ref().is_some_and(|model| model.endpoint().profile == profile);
        let in_use = if is_in_use { " (in use)" } else { "" };
        let state = listed.map_or_else(
            |error| format!("not usable. {error:#}"),
            |models| text::count(models.len(), "model"),
        );
        text += &format!("- **{profile}**{in_use}: {state}\n");
    }
    text += "\nAdd a model with `belay provider add`. `/with NAME` chooses an agent:\n\n";
    text += if model.is_some() { "- **belay**: Belay's own\n" } else { "" };
    for agent in agents.names() {
        let state =
            agents.program(agent).map_or_else(|error| format!("{error:#}"), |_| "installed".into());
        text += &format!("- **{agent}**: {state}\n");
    }
    text
}

fn skills(env: &Env) -> String {
    let line =
        |skill: &Skill| format!("- {}{}: {}\n", skill.name, skill.audience(), skill.description);
    env.services.library.get().skills.all().iter().map(line).collect()
}

fn processes(env: &Env) -> String {
    let mut text = String::new();
    for (id, job) in env.services.jobs.background() {
        let state = job.ended().map_or("running".to_owned(), |exit| exit.to_string());
        text += &format!("- Process {}, {state}: {}\n", id.0, job.launch().line);
    }
    text
}
