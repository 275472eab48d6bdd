//! The commands about what extends the agent: servers, skills, memory and editors.

mod editor;
mod mcp;
mod skills;

use anyhow::{Context, Result};

use super::args::{ProjectArgs, RunArgs};
use super::json;
use super::launch::Environment;
use super::terminal::{errln, outln};
use crate::project;

#[derive(Debug, clap::Subcommand)]
pub enum ExtensionCommand {
    /// Add, list, test, log in to and remove MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List, create and sync skills
    #[command(subcommand)]
    Skills(skills::Command),
    /// Show the project's memory, or add a note to it
    Memory {
        note: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let an editor drive Belay, over the Agent Client Protocol
    Acp(Box<RunArgs>),
}

pub async fn run(place: &ProjectArgs, command: ExtensionCommand) -> Result<()> {
    match command {
        ExtensionCommand::Acp(run) => editor::serve(*run, place.clone()).await,
        ExtensionCommand::Mcp(command) => mcp::run(&Environment::load(place)?, command).await,
        ExtensionCommand::Skills(command) => skills::run(&Environment::load(place)?, command).await,
        ExtensionCommand::Memory { note, json } => {
            memory(&Environment::load(place)?, &note.join(" "), json)
        }
    }
}

fn memory(Environment { project, .. }: &Environment, note: &str, as_json: bool) -> Result<()> {
    if !note.is_empty() {
        let (path, _, content) = project.memory_with(note)?;
        return project::write_file(&path, &content).context("cannot write .belay/memory.md");
    }
    match project.memory() {
        memory if as_json => {
            json::print(&serde_json::json!({ "path": project.memory_file(), "text": memory }))
        }
        Some(memory) => outln!("{memory}"),
        None => errln!("Nothing is remembered here yet. Add a note with: belay memory NOTE"),
    }
    Ok(())
}
