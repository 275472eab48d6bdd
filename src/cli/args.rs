//! The arguments as they are typed. The doc comments are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::agents::AgentCommand;
use super::control::{ControlArgs, ControlCommand};
use super::conversations;
use super::examples::with_examples;
use super::extensions::ExtensionCommand;
use super::git::GitCommand;
use super::models::ModelCommand;
use super::upkeep::UpkeepCommand;
use crate::config::limits::Dollars;
use crate::protocol::{CheckpointId, Effort};

/// A terminal workspace where a coding agent works and you stay in charge
#[derive(Debug, Parser)]
#[command(name = "belay", version)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Open the workspace and send this at once
    pub prompt: Option<String>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub place: ProjectArgs,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run one task line by line, without the full screen
    Agent {
        /// Piped input is added to it
        task: Option<String>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Plan a task, and have each step done by the best agent that is available
    Run {
        /// Piped input is added to it
        task: Option<String>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Ask about the project, changing nothing
    Chat {
        /// Without one, the workspace opens in ask mode
        question: Option<String>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Try the workspace on a scratch project, with a scripted model
    Demo,
    /// Take back the last turn here that changed files
    Rewind(RewindArgs),
    /// List, search, export and import conversations
    Conversations {
        #[command(subcommand)]
        command: Option<conversations::Command>,
    },
    #[command(flatten)]
    Models(ModelCommand),
    #[command(flatten)]
    Agents(AgentCommand),
    #[command(flatten)]
    Control(ControlCommand),
    #[command(flatten)]
    Git(GitCommand),
    #[command(flatten)]
    Extensions(ExtensionCommand),
    #[command(flatten)]
    Upkeep(UpkeepCommand),
}

impl Command {
    pub fn run_args(&self) -> Option<&RunArgs> {
        match self {
            Self::Agent { run, .. } | Self::Run { run, .. } | Self::Chat { run, .. } => Some(run),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Project")]
pub struct ProjectArgs {
    /// Start in this folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub folder: Option<PathBuf>,
    /// Let the agent work in this folder too
    #[arg(long, value_name = "DIR", global = true)]
    pub add_dir: Vec<PathBuf>,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// A profile from the config, or a type such as ollama or openai
    #[arg(long, env = "BELAY_PROVIDER")]
    pub provider: Option<String>,
    /// The server's address
    #[arg(long, env = "BELAY_BASE_URL", value_name = "URL")]
    pub base_url: Option<String>,
    /// A model's id, or a role: fast, vision, code, code-max or deep
    #[arg(short, long, env = "BELAY_MODEL")]
    pub model: Option<String>,
    /// How hard the model should think
    #[arg(long, env = "BELAY_EFFORT")]
    pub effort: Option<Effort>,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// Have another agent do the work: claude-code, codex, cursor, gemini, opencode, …
    #[arg(long, value_name = "AGENT", help_heading = "Model")]
    pub with: Option<String>,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub worker: WorkerArgs,
    #[command(flatten)]
    pub control: ControlArgs,
    /// Offer no web tools
    #[arg(long, help_heading = "Control")]
    pub no_web: bool,
    /// Let rewind watch what commands change (the default)
    #[arg(long, overrides_with = "no_observe", help_heading = "Control")]
    pub observe: bool,
    /// Let rewind cover the file tools alone
    #[arg(long, help_heading = "Control")]
    pub no_observe: bool,

    /// Stop after this many requests to the model
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    pub max_turns: Option<u64>,
    /// Stop after this many tokens, in and out
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    pub max_tokens: Option<u64>,
    /// Stop after working this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Budgets")]
    pub max_time: Option<Duration>,
    /// Stop after spending this many US dollars
    #[arg(long, value_name = "USD", help_heading = "Budgets")]
    pub max_cost: Option<Dollars>,

    /// Send a text file or an image with the first prompt
    #[arg(long, value_name = "PATH", help_heading = "Input")]
    pub attach: Vec<PathBuf>,
    /// Go on with a conversation. Without an id, the workspace offers a choice
    #[arg(long, value_name = "ID|latest", help_heading = "Input")]
    pub resume: Option<Option<String>>,
    /// Print events as JSON Lines, and nothing else
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// The workspace as append-only lines, for screen readers and dumb terminals
    #[arg(long, help_heading = "Output")]
    pub plain: bool,
}

#[derive(Debug, clap::Args)]
pub struct RewindArgs {
    /// Show the checkpoints and the size of the store
    #[arg(long, conflicts_with_all = ["to", "redo", "files_only", "chat_only"])]
    pub list: bool,
    /// Go to this checkpoint, on any branch
    #[arg(long, value_name = "CHECKPOINT", conflicts_with = "redo")]
    pub to: Option<CheckpointId>,
    /// Undo the last rewind
    #[arg(long)]
    pub redo: bool,
    /// Show what would happen, as a diff, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Leave the conversation where it is
    #[arg(long, conflicts_with = "chat_only")]
    pub files_only: bool,
    /// Leave the files as they are
    #[arg(long)]
    pub chat_only: bool,
    /// Leave this file or folder as it is; .git leaves commits, branches and the index (repeatable)
    #[arg(long, value_name = "PATH")]
    pub keep: Vec<PathBuf>,
    /// Restore this file or folder too, though the preview says to leave it (repeatable)
    #[arg(long, value_name = "PATH")]
    pub also: Vec<PathBuf>,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// With --list, print JSON
    #[arg(long, requires = "list", conflicts_with_all = ["yes", "dry_run", "to", "redo"])]
    pub json: bool,
}

impl RunArgs {
    /// The name of the conversation to go on with.
    pub fn resumed(&self) -> Option<&str> {
        self.resume.as_ref().map(|name| name.as_deref().unwrap_or("latest"))
    }
}

impl ModelArgs {
    pub fn names_server(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Args {
    pub fn definition() -> clap::Command {
        with_examples(Self::command(), "belay")
    }

    /// Flags may also stand before their command: `belay -m x agent …`.
    pub fn read() -> Result<Self, clap::Error> {
        let (mut words, definition): (Vec<_>, _) =
            (std::env::args_os().collect(), Self::definition());
        let matches = |words: &[_]| definition.clone().try_get_matches_from(words);
        let mut found = matches(&words)?;
        // A word that could be the command is a flag's value if the line up to it lacks one.
        let is_command = |&at: &usize| {
            words[at].to_str() == found.subcommand_name()
                && (at == 1 || matches(&words[..at]).is_ok())
        };
        if let Some(at @ 2..) = (1..words.len()).find(is_command) {
            let names = std::iter::successors(found.subcommand(), |(_, inner)| inner.subcommand());
            let depth =
                names.zip(&words[at..]).take_while(|((name, _), word)| word == name).count();
            words[1..at + depth].rotate_right(depth);
            found = matches(&words)?;
        }
        Self::from_arg_matches(&found)
    }

    /// For a line that could not be parsed.
    pub fn asks_for_events() -> bool {
        let has = |word: &str| std::env::args_os().any(|given| given == word);
        has("--json") && (has("agent") || has("run") || has("chat"))
    }
}
