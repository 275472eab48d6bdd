//! The commands that run hooks or reach a remote, which may print, ask and take long.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use tempfile::NamedTempFile;

use super::launcher::is_location_variable;
use super::run_attended;
use crate::process::{Environment, Launch};

/// A run of git or `gh`. A `belay` command gives it the terminal, and an agent starts it as a job.
#[derive(Debug)]
pub struct Invocation {
    /// What people call it: "git push".
    pub name: &'static str,
    pub(super) command: Command,
    /// The file that is its standard input.
    pub(super) input: Option<NamedTempFile>,
}

impl Invocation {
    /// Runs on the user's terminal, where hooks can print and signing can ask.
    pub fn run_attended(mut self) -> Result<()> {
        if let Some(input) = self.input {
            self.command.stdin(input.into_file());
        }
        run_attended(&mut self.command)
    }

    /// The same command for `Jobs::start`, which gives it the environment `inherited`. Keep `self`
    /// until the job has ended.
    pub fn launch(&self, inherited: &Environment) -> Launch {
        let unwanted = inherited.iter().filter(|(name, _)| is_location_variable(name));
        let mut argv = Vec::from_iter(unwanted.flat_map(|(name, _)| ["-u".into(), name.clone()]));
        if !argv.is_empty() {
            argv.insert(0, "/usr/bin/env".into());
        }
        if let Some(input) = &self.input {
            argv.extend(["/bin/sh", "-c", r#"exec "$@" <"$0""#].map(OsString::from));
            argv.push(input.path().into());
        }
        argv.push(self.command.get_program().into());
        argv.extend(self.command.get_args().map(OsString::from));
        let folder = self.command.get_current_dir().unwrap_or(".".as_ref());
        Launch { argv, ..Launch::shell(self.name, folder) }
    }
}
