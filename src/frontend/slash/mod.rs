//! What a line that the user sends means.
//!
//! Most built-in commands are just an op, and so work in every front end without any code there. The
//! others open something, or need a choice that was left out. They come back as [`Typed::Command`],
//! which each front end shows in its own way. `protocol/command.rs` has the table of their names.

mod git;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;

pub use self::git::{diff_comparison, review_spec};
use super::WorktreeSpec;
use super::flags::Flagged;
use crate::protocol::{
    BisectSpec, CheckpointId, CommandInfo, Invocation, LandSpec, Op, ProcessId, ProcessOp, Prompt,
    RaceEnding, RaceSpec, Reach, Rewind, RewindTarget, RunSpec, RunTask, Slash, Topic,
};
use crate::util::text;

/// What a line means.
#[derive(Debug, PartialEq)]
pub enum Typed {
    /// A message for the model, which may be a command that the agent fills in.
    Message(Prompt),
    /// An op to send as it is.
    Op(Op),
    /// A command for the front end itself, with what followed its name.
    Command(Slash, String),
}

/// The commands that are not built in, or `None` if the agent has yet to say.
pub type Added<'a> = Option<&'a [CommandInfo]>;

/// Reads a line that was typed at a terminal. Only a `!` with nothing before it starts a shell command.
pub fn interpret(line: &str, added: Added) -> Result<Typed> {
    if let Some(command) = line.trim_end().strip_prefix('!') {
        let detached = command.strip_suffix('&').filter(|rest| !rest.ends_with(['&', '\\']));
        let (command, background) = (detached.unwrap_or(command).trim(), detached.is_some());
        ensure!(!command.is_empty(), "Type a command after the !");
        return Ok(Typed::Op(Op::Shell { command: command.to_owned(), background }));
    }
    match built_in(line, added) {
        Some((command, argument)) => meaning(command, &argument),
        None => Ok(Typed::Message(message(line, added)?)),
    }
}

/// The built-in command that `line` starts with, and the rest of the line.
pub fn built_in(line: &str, added: Added) -> Option<(Slash, String)> {
    let Invocation { name, arguments, .. } = Invocation::parse(line.trim())?;
    Some((Slash::named(&name).filter(|_| find(&name, added).is_none())?, arguments))
}

/// The prompt for a `line` that is no built-in command. Fails if it starts with the name of a command
/// that the agent could not fill in.
pub fn message(line: &str, added: Added) -> Result<Prompt> {
    let prompt = Prompt::typed(line.trim().to_owned());
    let Some(Invocation { name, .. }) = prompt.command.as_deref() else {
        // A command in a folder is easily typed as its path.
        let word = line.split_whitespace().next().and_then(|it| it.strip_prefix('/'));
        let name = word.map(|word| format!("/{}", word.replace('/', ":")));
        return match name.filter(|name| find(name, added).is_some()) {
            Some(name) => bail!("Type that command as {name}"),
            None => Ok(prompt),
        };
    };
    match find(name, added) {
        Some(CommandInfo { obstacle: Some(why), .. }) => bail!("{name} cannot be used: {why}"),
        None if added.is_some() && !name.starts_with(Invocation::SERVER_PREFIX) => {
            let known = Vec::from_iter(offered(Reach::FullScreen, added));
            let ends_so = |known: &&str| known.rsplit([':', '.']).next() == name.get(1..);
            let names = || known.iter().map(|command| command.name.as_str());
            let nearest = names().find(ends_so).or_else(|| text::nearest(name, names()));
            bail!("There is no {name}. Try {}", nearest.unwrap_or("/help"))
        }
        _ => Ok(prompt),
    }
}

fn find<'a>(name: &str, added: Added<'a>) -> Option<&'a CommandInfo> {
    added?.iter().find(|command| command.has_name(name))
}

/// A command as a list shows it.
pub struct Offered<'a> {
    pub name: String,
    pub description: &'a str,
    /// What follows the name.
    pub hint: &'a str,
}

impl Offered<'_> {
    /// The hint, if there is one, and the description.
    pub fn about(&self) -> String {
        format!("{} {}", self.hint, self.description).trim().to_owned()
    }
}

/// Each built-in command with at least this `reach`, and then each other command that can be used.
pub fn offered(reach: Reach, added: Added<'_>) -> impl Iterator<Item = Offered<'_>> {
    let built_in = Slash::ALL.iter().filter(move |it| it.reach() >= reach).map(move |command| {
        let name = match find(command.name(), added) {
            Some(_) => command.name().replacen('/', Slash::PREFIX, 1),
            None => command.name().to_owned(),
        };
        Offered { name, description: command.description(), hint: "" }
    });
    let usable = added.into_iter().flatten().filter(|command| command.obstacle.is_none());
    built_in.chain(usable.filter_map(|CommandInfo { names, description, hint, .. }| {
        Some(Offered { name: names.first()?.clone(), description, hint })
    }))
}

/// What a built-in `command` means with `argument`, which may be empty.
pub fn meaning(command: Slash, argument: &str) -> Result<Typed> {
    use Slash::*;
    let given = Some(argument.to_owned()).filter(|argument| !argument.is_empty());
    Ok(Typed::Op(match (command, given) {
        (Mode, Some(_)) => Op::SetMode(one_of(argument)?),
        (Approval, Some(_)) => Op::SetApproval(one_of(argument)?),
        (Effort, Some(_)) => Op::SetEffort(one_of(argument)?),
        (Model, Some(name)) => Op::SetModel(name),
        (With, Some(name)) => Op::SetAgent(name),
        (Compact, focus) => Op::Compact(focus),
        (Run, task) => {
            let task = task.map(RunTask::typed);
            Op::Run(RunSpec { task, ..RunSpec::default() })
        }
        (Race, _) => race_op(argument)?,
        (Land, Some(_)) if argument == "resolve" => Op::Resolve,
        (Land, _) => {
            let worktrees = argument.split_whitespace().map(String::from).collect();
            Op::Land(LandSpec { worktrees, ..LandSpec::default() })
        }
        (Bisect, Some(_)) if argument == "fix" => Op::FixCulprit,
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
            return Ok(Typed::Message(format!("{task}\n{argument}").trim().into()));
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
        (Bisect, Some(_)) if let Err(error) = bisect_spec(argument) => return Err(error),
        (_, None)
        | (
            Diff | Review | Rewind | Bisect | Resume | Attach | Search | Export | Theme | Worktree,
            Some(_),
        ) => {
            return Ok(Typed::Command(command, argument.to_owned()));
        }
        (_, Some(_)) => bail!("{} takes nothing after it", command.name()),
    }))
}

/// The error of a front end that has no menu for a `command`, when it is typed alone.
pub fn needs_argument(command: Slash) -> anyhow::Error {
    // The complaint about a wrong value lists the right ones.
    meaning(command, "?")
        .err()
        .unwrap_or_else(|| anyhow!("{} needs something after it", command.name()))
}

/// Reads the argument of `/rewind`: `redo`, or a checkpoint with the flags of `belay rewind --only`.
/// `find` gives the checkpoint that has an id or a name.
pub fn rewind_target(
    argument: &str,
    find: impl FnOnce(&str) -> Result<CheckpointId>,
) -> Result<RewindTarget> {
    let line = Flagged::parse(argument, &["--only", "--again"]);
    Ok(match (line.last("--only"), line.last("--again")) {
        (None, None) if line.task == "redo" => RewindTarget::Redo,
        (None, None) => RewindTarget::Checkpoint(find(line.task)?),
        (Some(_), None) => RewindTarget::Only(find(line.task)?.action()),
        (_, Some(_)) => RewindTarget::Again(find(line.task)?.action()),
    })
}

/// Reads the argument of `/bisect`: the flags of `belay bisect`, and then a line for the shell.
pub fn bisect_spec(argument: &str) -> Result<BisectSpec> {
    let line = Flagged::leading(argument, &["--from ", "--keep ", "--timeout "]);
    let command = line.task.strip_prefix("-- ").unwrap_or(line.task).trim();
    ensure!(
        !command.starts_with('-'),
        "Type /bisect [--from CHECKPOINT] [--keep PATH] [--timeout SECONDS] [COMMAND]"
    );
    let seconds =
        |typed: String| typed.parse().ok().filter(|it| (1..=BisectSpec::MAX_TIMEOUT).contains(it));
    let timeout = line
        .last("--timeout")
        .map(|it| seconds(it).context("--timeout takes a number of seconds, up to a day's"));
    Ok(BisectSpec {
        command: Some(command.to_owned()).filter(|command| !command.is_empty()),
        from: line.last("--from"),
        keep: line.all("--keep").iter().map(|path| text::typed_path(path)).collect(),
        timeout: timeout.transpose()?,
        is_from_shell: false,
    })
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
        task: Prompt::typed(task),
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
