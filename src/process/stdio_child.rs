//! A program that Belay talks to over its standard streams: a language server, an MCP server.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Stdio;

use tokio::net::unix::pipe::{Receiver, Sender};

use super::launch::Prepared;
use super::tree::EnvMarker;
use super::{Environment, Job, Jobs, Launch};

/// A running program, with the pipes to its standard input and output.
pub struct StdioChild {
    /// The job that runs the program. The job's captured output is the program's standard error.
    pub job: Job,
    pub input: Sender,
    pub output: Receiver,
}

impl Jobs {
    /// Starts a program with pipes to its standard input and output. The program gets only
    /// `environment` and an [`EnvMarker`].
    ///
    /// Like any job, the program ends when Belay does, even if Belay is killed. On Linux, so do the
    /// daemons that it starts.
    pub fn start_stdio_child(
        &self,
        argv: Vec<OsString>,
        folder: &Path,
        environment: &Environment,
    ) -> io::Result<StdioChild> {
        let line = argv.join(" ".as_ref()).to_string_lossy().into_owned();
        let launch = Launch { argv, ..Launch::shell(&line, folder) };
        let [(its_input, input), (output, its_output), (errors, its_errors)] =
            [io::pipe()?, io::pipe()?, io::pipe()?];
        rustix::io::ioctl_fionbio(&errors, true)?;
        let (mut command, marker) = (launch.command(environment)?, EnvMarker::random());
        command.env(marker.name(), "1");
        command.stdin(Stdio::from(its_input)).stdout(its_output).stderr(its_errors);
        let command = Prepared { command, plain: None };
        Ok(StdioChild {
            job: self.spawn(launch, command, errors.into(), Some(marker), |_| {})?,
            input: Sender::from_owned_fd(input.into())?,
            output: Receiver::from_owned_fd(output.into())?,
        })
    }
}
