//! The groups of flags that several commands share. The doc comments of fields are the help text.
//!
//! The types have plain comments, as clap would print a doc comment as the help of the whole command.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::agent::{Budget, CheckCommand};
use crate::config::limits::Dollars;
use crate::config::{Folders, ModelChoice, Rule, Settings};
use crate::host::{Environment, FrontendKind, LaunchSpec, UsageError, WorkerChoice};
use crate::protocol::{Approval, Effort, Mode};

// Which folders Belay works in. Every command takes these.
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

// Which model to ask.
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

// Which model or external agent does the work.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// Have another agent do the work: claude-code, codex, cursor, gemini, opencode, …
    #[arg(long, value_name = "AGENT", help_heading = "Model")]
    pub with: Option<String>,
}

// All that a command takes which launches an agent.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub worker: WorkerArgs,
    #[command(flatten)]
    pub control: ControlArgs,
    #[command(flatten)]
    pub place: WorktreeArgs,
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
    /// Go on with the latest conversation
    #[arg(short = 'c', long = "continue", conflicts_with_all = ["resume", "worktree", "from"], help_heading = "Input")]
    pub continues: bool,
    /// Print events as JSON Lines, and nothing else
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// The workspace as append-only lines, for screen readers and dumb terminals
    #[arg(long, help_heading = "Output")]
    pub plain: bool,
}

// What the agent may do, and how its work is checked.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Control")]
pub struct ControlArgs {
    /// What the agent may do
    #[arg(long)]
    pub mode: Option<Mode>,
    /// Start with a plan to accept
    #[arg(long, overrides_with = "no_plan")]
    pub plan: bool,
    /// Start at once, even on a complex task
    #[arg(long)]
    pub no_plan: bool,
    /// When it asks first
    #[arg(long)]
    pub approval: Option<Approval>,
    /// The same as --approval yolo
    #[arg(short, long)]
    pub yes: bool,
    /// Run commands that start with these words without asking
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<Rule>,
    /// Run every command in the sandbox
    #[arg(long)]
    pub sandbox: bool,
    /// Run this when the agent thinks it is done, and send a failure back to it
    #[arg(long, value_name = "COMMAND", help_heading = "Checks")]
    pub verify: Option<String>,
    /// Give up after this many failed checks [default: 3]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    pub verify_attempts: Option<NonZeroU32>,
}

// Whether the agent works in a worktree of its own.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Project")]
pub struct WorktreeArgs {
    /// Work in a new worktree: a copy of the project, whose changes you land later
    #[arg(short, long, conflicts_with = "resume")]
    pub worktree: bool,
    /// Start the worktree from this commit or branch, without your uncommitted work
    #[arg(long, value_name = "REF", conflicts_with = "resume")]
    pub from: Option<String>,
}

impl WorktreeArgs {
    pub fn is_wanted(&self) -> bool {
        self.worktree || self.from.is_some()
    }
}

impl ProjectArgs {
    pub fn environment(&self) -> Result<Environment> {
        let folder = self.folder.as_deref().unwrap_or(".".as_ref());
        Environment::new(Folders::locate()?, folder, &self.add_dir, std::env::vars_os().collect())
    }
}

impl ModelArgs {
    pub fn choice(&self) -> ModelChoice {
        let Self { provider, base_url, model, effort } = self.clone();
        ModelChoice { provider, base_url, model, effort }
    }
}

impl WorkerArgs {
    pub fn choice(&self) -> WorkerChoice {
        WorkerChoice { model: self.model.choice(), with: self.with.clone(), inherited: None }
    }
}

impl RunArgs {
    pub fn spec(&self) -> LaunchSpec {
        let control = self.control.clone();
        let resume = self.resume.clone().or(self.continues.then_some(None));
        LaunchSpec {
            worker: self.worker.choice(),
            mode: control.mode,
            plan: (control.plan || control.no_plan).then_some(control.plan),
            approval: control.yes.then_some(Approval::Yolo).or(control.approval),
            allow: control.allow,
            sandbox: control.sandbox,
            verify: control.verify,
            verify_attempts: control.verify_attempts,
            output_schema: None,
            no_web: self.no_web,
            observe: (self.observe || self.no_observe).then_some(self.observe),
            budget: Budget {
                requests: self.max_turns,
                tokens: self.max_tokens,
                time: self.max_time,
                cost: self.max_cost.map(Dollars::get),
            },
            attachments: self.attach.clone(),
            resume: resume.map(|name| name.unwrap_or("latest".to_owned())),
        }
    }
}

/// Fails if `spec` has a flag about the check that could have no effect.
pub fn validate_check(
    spec: &LaunchSpec,
    settings: &Settings,
    frontend: FrontendKind,
) -> Result<()> {
    validate_attempts(spec, settings)?;
    // In the workspace, the user can leave ask mode.
    ensure!(
        spec.verify.is_none()
            || spec.mode(settings) != Mode::Ask
            || frontend == FrontendKind::Workspace,
        UsageError("--verify cannot work in ask mode, which runs no commands".to_owned())
    );
    Ok(())
}

pub fn validate_attempts(spec: &LaunchSpec, settings: &Settings) -> Result<()> {
    ensure!(
        spec.verify_attempts.is_none()
            || matches!(spec.check(settings).command, CheckCommand::Line(_)),
        UsageError("--verify-attempts needs a check: pass --verify COMMAND".to_owned())
    );
    Ok(())
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
