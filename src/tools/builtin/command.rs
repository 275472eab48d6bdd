//! The tool that runs a shell command. The pipeline does the running.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::testing::without_passes;
use crate::project::{Project, ProjectPath};
use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Tool};

/// How many seconds a command may run if the model gives no timeout.
const DEFAULT_TIMEOUT: u64 = 300;
/// The longest timeout that the model can ask for, in seconds.
const MAX_TIMEOUT: u64 = 3600;
/// The most bytes in a command. The command is one argument to the shell, and Linux limits an
/// argument to 128 KiB.
const MAX_COMMAND: usize = 120 << 10;

/// Run a command in a new bash, without input. `cd` and variables do not last.
#[derive(Deserialize, JsonSchema)]
pub struct RunCommand {
    command: String,
    workdir: Option<String>,
    /// Seconds, default 300
    timeout: Option<u64>,
}

impl Tool for RunCommand {
    const NAME: &str = "run_command";
    const KIND: ToolKind = ToolKind::Execute;
    const WRITES: bool = true;

    fn title(&self) -> String {
        title("Run", &self.command, self.workdir.as_deref())
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let command = ShellCommand {
            digest: without_passes,
            ..ShellCommand::new(self.command, self.timeout)?
        };
        command.within(self.workdir.as_deref(), context).map(Action::Command)
    }
}

/// The title of a call that runs `command`.
pub(super) fn title(verb: &str, command: &str, workdir: Option<&str>) -> String {
    match workdir.filter(|&workdir| workdir != ".") {
        Some(workdir) => format!("{verb} {command} (in {workdir})"),
        None => format!("{verb} {command}"),
    }
}

/// A command that is ready for the gate. Its line is neither empty nor too long for the system.
#[derive(Debug, Clone)]
pub struct ShellCommand {
    pub line: String,
    /// Where the command runs. `None` stands for the working folder.
    pub folder: Option<ProjectPath>,
    pub timeout: Duration,
    /// Whether the command is started as a background process, and not waited for.
    pub background: bool,
    /// Turns the command's line and its plain outcome into the tool's own outcome.
    pub digest: fn(&str, Outcome) -> Outcome,
}

impl ShellCommand {
    /// Checks `line`, and makes a foreground command of it. If `seconds` is missing or zero, the
    /// default timeout applies.
    pub fn new(line: String, seconds: Option<u64>) -> Result<Self> {
        ensure!(!line.trim().is_empty(), "the command is empty");
        ensure!(!line.contains('\0'), "the command holds a null character, which no shell takes");
        ensure!(line.len() <= MAX_COMMAND, "the command is too long. Put it in a script");
        let seconds = seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_TIMEOUT);
        let timeout = Duration::from_secs(seconds.min(MAX_TIMEOUT));
        Ok(Self { line, folder: None, timeout, background: false, digest: |_, plain| plain })
    }

    /// The same command in the folder that a model has named, if it has named one.
    pub fn within(self, workdir: Option<&str>, context: &Context) -> Result<Self> {
        let Some(name) = workdir else {
            let cwd = context.project.cwd();
            ensure!(
                cwd.is_dir(),
                "the working folder {} no longer exists. Give another as `workdir`",
                cwd.display()
            );
            return Ok(self);
        };
        let folder = context.resolve(name).context("cannot use this `workdir`")?;
        ensure!(folder.exists(), "the `workdir` {name} does not exist");
        ensure!(folder.is_dir(), "the `workdir` {name} is not a folder");
        Ok(Self { folder: Some(folder), ..self })
    }

    /// The folder in which the command runs.
    pub fn folder<'a>(&'a self, project: &'a Project) -> &'a Path {
        self.folder.as_deref().unwrap_or(project.cwd())
    }
}
