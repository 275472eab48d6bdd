//! The tool that runs a project's tests. `runner.rs` chooses the command, and `report.rs` condenses
//! its output.

mod report;
mod runner;
mod script;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::report::without_passes;
pub use self::runner::test_command;
use self::runner::{RunnerFinder, Selection};
use crate::protocol::ToolKind;
use crate::tools::{Action, Context, ShellCommand, Tool};

const DEFAULT_TIMEOUT: u64 = 600;

/// Run the project's tests (cargo, go, pytest, unittest, npm, pnpm, yarn). Gives counts, then failures.
#[derive(Deserialize, JsonSchema)]
pub struct RunTests {
    /// A folder, a test file, or file::test
    path: Option<String>,
    /// Part of a test's name
    filter: Option<String>,
    /// Flags for the runner
    #[serde(default)]
    args: Vec<String>,
    /// Seconds, default 600
    timeout: Option<u64>,
}

impl Tool for RunTests {
    const NAME: &str = "run_tests";
    const KIND: ToolKind = ToolKind::Execute;
    const WRITES: bool = true;

    fn title(&self) -> String {
        let words = [Some("Run tests"), self.path.as_deref(), self.filter.as_deref()];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let path = self.path.as_deref().unwrap_or(".");
        let (path, test) =
            path.split_once("::").map_or((path, None), |(path, test)| (path, Some(test)));
        let start = context.existing(path)?;
        let flags = match &self.args[..] {
            [line] => shlex::split(line).context("`args` has a quote that is not closed")?,
            words => words.to_vec(),
        };
        let selection = Selection { start: &start, test, filter: self.filter.as_deref(), flags };
        let finder =
            RunnerFinder { project: &context.project, environment: context.jobs.environment() };
        let line = finder.command_line(&selection, self.path.is_some())?;
        let mut command = ShellCommand::new(line, self.timeout.or(Some(DEFAULT_TIMEOUT)))?;
        command.digest = report::digest;
        Ok(Action::Command(command))
    }
}
