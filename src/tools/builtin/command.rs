//! The tool that runs a shell command. The pipeline does the running.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Tool};

/// How many seconds a command may run if the model gives no timeout.
const DEFAULT_TIMEOUT: u64 = 300;
/// The longest timeout that the model can ask for, in seconds.
const MAX_TIMEOUT: u64 = 3600;
/// The most bytes in a command. The command is one argument to the shell, and Linux limits an
/// argument to 128 KiB.
const MAX_COMMAND: usize = 120 << 10;

/// Run a shell command in the working folder. It has no terminal and no input.
#[derive(Deserialize, JsonSchema)]
pub struct RunCommand {
    command: String,
    /// Seconds, default 300
    timeout: Option<u64>,
}

impl Tool for RunCommand {
    const NAME: &str = "run_command";
    const KIND: ToolKind = ToolKind::Execute;
    const WRITES: bool = true;

    fn title(&self) -> String {
        format!("Run {}", self.command)
    }

    fn prepare(self, _: &Context) -> Result<Action> {
        ShellCommand::new(self.command, self.timeout).map(Action::Command)
    }
}

/// A command that is ready for the gate. Its line is neither empty nor too long for the system.
#[derive(Debug, Clone)]
pub struct ShellCommand {
    pub line: String,
    pub timeout: Duration,
    /// Whether the command is started as a background process, and not waited for.
    pub background: bool,
    /// Turns the plain outcome of the command into the tool's own.
    pub digest: fn(Outcome) -> Outcome,
}

impl ShellCommand {
    /// Checks `line`, and makes a foreground command of it. If `seconds` is missing or zero, the
    /// default timeout applies.
    pub fn new(line: String, seconds: Option<u64>) -> Result<Self> {
        ensure!(!line.trim().is_empty(), "the command is empty");
        ensure!(line.len() <= MAX_COMMAND, "the command is too long. Put it in a script");
        let seconds = seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_TIMEOUT);
        let timeout = Duration::from_secs(seconds.min(MAX_TIMEOUT));
        Ok(Self { line, timeout, background: false, digest: std::convert::identity })
    }
}
