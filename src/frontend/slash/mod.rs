//! The one table of slash commands, and what a line that the user sends means.
//!
//! Most commands are just an op, and so work in every front end without any code there. The others
//! open something, or need a choice that was left out. They come back as [`Typed::Command`], which each
//! front end shows in its own way.

mod git;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;

pub use self::git::{diff_comparison, review_spec};
use super::flags::Flagged;
use super::{Templates, WorktreeSpec};
use crate::protocol::{
    LandSpec, Op, ProcessId, ProcessOp, RaceEnding, RaceSpec, Rewind, RewindTarget, RunSpec,
    RunTask, Topic,
};
use crate::util::text;

/// Which front ends offer a command. Each variant includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    FullScreen,
    /// Plain mode too.
    Terminal,
    /// Editors too.
    Everywhere,
}

macro_rules! slash_commands {
    ($($variant:ident $name:literal $reach:ident: $description:literal,)*) => {
        /// A built-in command that is typed with a slash.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Slash { $($variant,)* }

        impl Slash {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name, with its slash.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn reach(self) -> Reach {
                match self { $(Self::$variant => Reach::$reach,)* }
            }

            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => $description,)* }
            }
        }
    };
}

// Help and completion list the commands in this order, so the most used come first.
slash_commands! {
    Help "/help" Terminal: "Show keys and commands",
    Mode "/mode" Terminal: "Switch between ask, plan and agent",
    Approval "/approval" Terminal: "Choose what the agent may do unasked",
    Model "/model" Everywhere: "Choose the model",
    Effort "/effort" Everywhere: "Choose how hard the model thinks",
    Rewind "/rewind" Everywhere: "Open the timeline, to go back or forward",
    Diff "/diff" Terminal: "Go through the changes, and stage them; /diff REF compares with a branch",
    New "/new" Terminal: "Start a new conversation",
    Resume "/resume" Terminal: "Go on with an earlier conversation",
    Live "/ps" Terminal: "List the live conversations, those that need you first",
    Btw "/btw" Everywhere: "Ask a side question, which the agent does not see",
    Fork "/fork" Terminal: "Go on with a copy of this conversation",
    Worktree "/worktree" Terminal: "Start a conversation in a copy of the project",
    Land "/land" Everywhere: "Bring a worktree's changes into the project",
    Race "/race" Everywhere: "Have several models try a task: /race TASK --try A --try B",
    Rename "/rename" Everywhere: "Give this conversation a title",
    Close "/close" FullScreen: "Close this tab",
    Attach "/attach" Terminal: "Send a file or an image with the next message",
    Compact "/compact" Everywhere: "Summarise the conversation to make room",
    Summary "/summary" Terminal: "Correct the summary that the model reads",
    Context "/context" Everywhere: "Show what fills the model's window",
    Usage "/usage" Everywhere: "Show tokens and cost",
    Tools "/tools" Everywhere: "List the agent's tools",
    Providers "/providers" Everywhere: "List the models and agents that are usable here",
    With "/with" Everywhere: "Give the next tasks to another agent",
    Scan "/scan" Everywhere: "Summarise the repository",
    Commit "/commit" Everywhere: "Commit, with a drafted message",
    Review "/review" Everywhere: "Have a fresh model or another agent review the changes",
    Branch "/branch" Everywhere: "Switch to a new branch, with a drafted name",
    PullRequest "/pr" Everywhere: "Push this branch and open a pull request",
    Init "/init" Everywhere: "Draft an AGENTS.md for the project, or improve it",
    Memory "/memory" Everywhere: "Show what is remembered of the project",
    Mcp "/mcp" Everywhere: "Show the MCP servers, or `restart` those that are down",
    Skills "/skills" Everywhere: "List the skills",
    Search "/search" FullScreen: "Search the chat, or the open file",
    Copy "/copy" FullScreen: "Copy a message or a code block",
    Export "/export" Terminal: "Save the conversation as Markdown",
    Transcript "/transcript" Terminal: "Read the conversation in $EDITOR",
    Theme "/theme" FullScreen: "Choose the colours",
    Quit "/quit" Terminal: "Quit",
    Run "/run" Everywhere: "Plan a task, and have the best agent do each step",
    Redo "/redo" Everywhere: "Undo the last rewind",
    Undo "/undo" Everywhere: "Take back the last turn, with its changes",
    Clear "/clear" Terminal: "Start a new conversation in place of this one",
    Cost "/cost" Everywhere: "Show what this conversation has cost",
    Process "/process" Everywhere: "List processes; after an id: stop, restart or type TEXT",
}

/// What a line means.
#[derive(Debug, PartialEq)]
pub enum Typed {
    /// A message for the model. A template has been filled in.
    Message(String),
    /// An op to send as it is.
    Op(Op),
    /// A command for the front end itself, with what followed its name.
    Command(Slash, String),
}

/// Reads a line that was typed at a terminal. Only a `!` with nothing before it starts a shell command.
pub fn interpret(line: &str, templates: &Templates) -> Result<Typed> {
    if let Some(command) = line.trim_end().strip_prefix('!') {
        let detached = command.strip_suffix('&').filter(|rest| !rest.ends_with(['&', '\\']));
        let (command, background) = (detached.unwrap_or(command).trim(), detached.is_some());
        ensure!(!command.is_empty(), "Type a command after the !");
        return Ok(Typed::Op(Op::Shell { command: command.to_owned(), background }));
    }
    let Some((name, argument)) = split(line) else {
        return Ok(Typed::Message(line.trim().to_owned()));
    };
    if let Some(command) = Slash::in_force(name, templates) {
        return command.with(&command.expand_task(argument, templates)?);
    }
    if let Some(message) = templates.expand(line)? {
        return Ok(Typed::Message(message));
    }
    let nearest =
        text::nearest(name, offered(Reach::FullScreen, templates).map(|(known, _)| known));
    bail!("There is no {name}. Try {}", nearest.unwrap_or("/help"))
}

/// The name and description of each command with at least this `reach`, and then of each template.
pub fn offered(reach: Reach, templates: &Templates) -> impl Iterator<Item = (&str, &str)> {
    let builtin = Slash::ALL
        .iter()
        .filter(move |command| command.reach() >= reach && !templates.has(command.name()));
    builtin.map(|command| (command.name(), command.description())).chain(templates.list())
}

/// Splits a line into a command's name and the rest. `None` if its first word cannot be a name, as in
/// `/usr/bin/env is missing`.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let fits = |c: char| c.is_alphanumeric() || ['-', '_'].contains(&c);
    name.strip_prefix('/')?.chars().all(fits).then_some((name, argument.trim()))
}

impl Slash {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|command| command.name() == name)
    }

    /// The command of this name, unless a template has taken its place.
    pub fn in_force(name: &str, templates: &Templates) -> Option<Self> {
        Self::named(name).filter(|_| !templates.has(name))
    }

    /// Whether a template of the same name takes this command's place. Users often have their own of
    /// these, and none of them is needed to control the agent.
    pub fn yields_to_template(self) -> bool {
        use Slash::*;
        matches!(self, Review | Branch | PullRequest | Init | Undo | Clear | Cost)
    }

    /// Fills in a template that is given as the task of `/run`. Any other argument stays as it is.
    pub fn expand_task(self, argument: &str, templates: &Templates) -> Result<String> {
        let expanded = if self == Self::Run { templates.expand(argument)? } else { None };
        Ok(expanded.unwrap_or_else(|| argument.to_owned()))
    }

    /// What this command means with `argument`, which may be empty.
    pub fn with(self, argument: &str) -> Result<Typed> {
        use Slash::*;
        let given = Some(argument.to_owned()).filter(|argument| !argument.is_empty());
        Ok(Typed::Op(match (self, given) {
            (Mode, Some(_)) => Op::SetMode(one_of(argument)?),
            (Approval, Some(_)) => Op::SetApproval(one_of(argument)?),
            (Effort, Some(_)) => Op::SetEffort(one_of(argument)?),
            (Model, Some(name)) => Op::SetModel(name),
            (With, Some(name)) => Op::SetAgent(name),
            (Compact, focus) => Op::Compact(focus),
            (Run, task) => {
                let task = task.map(|text| RunTask { written: text.clone(), text });
                Op::Run(RunSpec { task, ..RunSpec::default() })
            }
            (Race, _) => race_op(argument)?,
            (Land, Some(_)) if argument == "resolve" => Op::Resolve,
            (Land, _) => {
                let worktrees = argument.split_whitespace().map(String::from).collect();
                Op::Land(LandSpec { worktrees, ..LandSpec::default() })
            }
            (Mcp, Some(_)) if argument == "restart" => Op::RestartServers,
            (Mcp, Some(_)) => bail!("Type /mcp, or /mcp restart"),
            (Process, Some(_)) => process_op(argument)?,
            (Summary, None) => Op::EditSummary,
            (Rename, Some(title)) => Op::Rename(title),
            (Rename, None) => bail!("Type the title after it: /rename TITLE"),
            (Btw, Some(question)) => Op::SideQuestion(question),
            (Btw, None) => bail!("Type the question after it: /btw QUESTION"),
            (Commit, _) => git::commit_op(argument)?,
            (Branch, _) => git::branch_op(argument)?,
            (PullRequest, _) => git::pull_request_op(argument)?,
            (Init, _) => {
                let task = include_str!("../../../assets/prompts/init.md");
                return Ok(Typed::Message(format!("{task}\n{argument}").trim().to_owned()));
            }
            (Undo, None) => {
                Op::Rewind(self::Rewind { target: RewindTarget::LastPrompt, ..Default::default() })
            }
            (Context, None) => Op::Report(Topic::Context),
            (Usage | Cost, None) => Op::Report(Topic::Usage),
            (Tools, None) => Op::Report(Topic::Tools),
            (Providers | With, None) => Op::Report(Topic::Providers),
            (Memory, None) => Op::Report(Topic::Memory),
            (Mcp, None) => Op::Report(Topic::Servers),
            (Skills, None) => Op::Report(Topic::Skills),
            (Scan, None) => Op::Report(Topic::Repository),
            (Process, None) => Op::Report(Topic::Processes),
            // A mistake in these is an error now, while the draft is still there to correct.
            (Diff, Some(_)) if let Err(error) = diff_comparison(argument) => return Err(error),
            (Review, Some(_)) if let Err(error) = review_spec(argument) => return Err(error),
            (_, None)
            | (
                Diff | Review | Rewind | Resume | Attach | Search | Export | Theme | Worktree,
                Some(_),
            ) => {
                return Ok(Typed::Command(self, argument.to_owned()));
            }
            (_, Some(_)) => bail!("{} takes nothing after it", self.name()),
        }))
    }

    /// The error of a front end that has no menu for this command, when it is typed alone.
    pub fn needs_argument(self) -> anyhow::Error {
        // The complaint about a wrong value lists the right ones.
        self.with("?").err().unwrap_or_else(|| anyhow!("{} needs something after it", self.name()))
    }
}

/// Reads the argument of `/rewind`: a checkpoint, or `redo`.
pub fn rewind_target(argument: &str) -> Result<RewindTarget> {
    match argument {
        "redo" => Ok(RewindTarget::Redo),
        id => id.parse().map(RewindTarget::Checkpoint).map_err(anyhow::Error::msg),
    }
}

/// Reads the argument of `/worktree`: `--from REF` and a task, which may both be left out.
pub fn worktree_spec(argument: &str) -> WorktreeSpec {
    let line = Flagged::parse(argument, &["--from "]);
    let task = (!line.task.is_empty()).then(|| line.task.to_owned());
    WorktreeSpec { from: line.last("--from"), task, is_fork: false }
}

fn race_op(argument: &str) -> Result<Op> {
    if let Some(Ok(number)) = argument.strip_prefix("stop ").map(|number| number.trim().parse()) {
        return Ok(Op::StopAttempt(number));
    }
    let line = Flagged::parse(argument, &["--try ", "--verify ", "--judge ", "--from ", "--land"]);
    let (task, entrants) = (line.task.to_owned(), line.all("--try"));
    ensure!(
        !task.is_empty() && !entrants.is_empty(),
        "Name a task, and who tries it: /race TASK --try A --try B"
    );
    Ok(Op::Race(RaceSpec {
        task,
        entrants,
        check: line.last("--verify"),
        judge: line.last("--judge"),
        from: line.last("--from"),
        ending: line.last("--land").map_or(RaceEnding::Compare, |_| RaceEnding::LandBest),
        ..RaceSpec::default()
    }))
}

fn process_op(argument: &str) -> Result<Op> {
    let mut words = argument.splitn(3, ' ');
    let id = words.next().and_then(|id| id.parse().ok()).map(ProcessId);
    let id = id.context("There is no such process. /process lists them")?;
    let op = match (words.next(), words.next().unwrap_or_default()) {
        (None, _) => return Ok(Op::Report(Topic::Process(id))),
        (Some("stop"), _) => ProcessOp::Stop,
        (Some("restart"), _) => ProcessOp::Restart,
        (Some("type"), text) => ProcessOp::Input(format!("{text}\r").into()),
        _ => bail!("After the id comes stop, restart or type TEXT"),
    };
    Ok(Op::Process(id, op))
}

fn one_of<T: ValueEnum>(word: &str) -> Result<T> {
    T::from_str(word, true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names = Vec::from_iter(values.map(|value| value.get_name().to_owned()));
        anyhow!("Choose one of: {}", names.join(", "))
    })
}
