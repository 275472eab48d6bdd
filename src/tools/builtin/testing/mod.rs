//! The tool that runs a project's tests. `runner.rs` chooses the command, and `report.rs` condenses
//! its output.

mod report;
mod runner;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use self::runner::RunnerFinder;
pub use self::runner::test_command;
use crate::protocol::ToolKind;
use crate::tools::{Action, Context, ShellCommand, Tool};

const DEFAULT_TIMEOUT: u64 = 600;

/// Run the project's tests (cargo, go, pytest, unittest, npm, pnpm, yarn). Gives counts, then failures.
#[derive(Deserialize, JsonSchema)]
pub struct RunTests {
    /// A package's folder, or a test file
    path: Option<String>,
    /// Part of a test's name
    filter: Option<String>,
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
        let start = context.existing(self.path.as_deref().unwrap_or("."))?;
        let finder =
            RunnerFinder { project: &context.project, environment: context.jobs.environment() };
        let line = finder.command_line(&start, self.path.is_some(), self.filter.as_deref())?;
        let mut command = ShellCommand::new(line, self.timeout.or(Some(DEFAULT_TIMEOUT)))?;
        command.digest = report::digest;
        Ok(Action::Command(command))
    }
}
