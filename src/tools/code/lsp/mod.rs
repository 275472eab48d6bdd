//! Language servers: choosing the one for a file, and starting it when it is first needed.
//!
//! [`Servers`] holds the settings and hands out a [`Client`] for each running server. A server that
//! has failed is started again on the next need, up to a limit.

mod client;
mod documents;
mod framing;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

pub use self::client::{Client, Location, Lookup};
use super::Problems;
use super::language::extension;
use crate::config::Settings;
use crate::config::tools::LanguageServerSettings;
use crate::process::sandbox::Sandbox;
use crate::process::{Jobs, StdioChild, find_program};
use crate::project::Project;

/// A server that has failed this many times is not started again.
const MAX_STARTS: usize = 3;
/// The seconds that one answer may take, unless the settings say otherwise.
const DEFAULT_TIMEOUT: u64 = 30;

/// The name, the command and the file extensions of each server that needs no settings.
const KNOWN: [(&str, &str, &str); 5] = [
    ("rust-analyzer", "rust-analyzer", "rs"),
    ("pyright", "pyright-langserver --stdio", "py pyi"),
    ("typescript", "typescript-language-server --stdio", "ts tsx mts cts js jsx mjs cjs"),
    ("gopls", "gopls", "go"),
    // With a background index, clangd would write files into the project.
    ("clangd", "clangd --background-index=false", "c cc cpp cxx h hh hpp hxx"),
];

/// The enabled language servers of one project, whether or not they are running.
#[derive(Debug)]
pub struct Servers {
    project: Arc<Project>,
    jobs: Jobs,
    problems: Arc<Problems>,
    /// Whether the user trusts the project. No server is started otherwise.
    trusted: bool,
    sandbox: Mutex<Option<Sandbox>>,
    /// The servers from the settings come first, and so take precedence over the known ones.
    servers: Vec<Server>,
}

#[derive(Debug)]
struct Server {
    name: String,
    settings: LanguageServerSettings,
    /// The client of the latest process, and the number of times that the server was started.
    started: Mutex<(Option<Arc<Client>>, usize)>,
}

impl Servers {
    pub fn new(
        project: Arc<Project>,
        jobs: Jobs,
        problems: Arc<Problems>,
        settings: &Settings,
    ) -> Self {
        let (configured, trusted) = (&settings.language_servers, settings.trusted);
        let mut all: Vec<_> = configured.clone().into_iter().collect();
        for (name, command, extensions) in KNOWN {
            if !configured.contains_key(name) {
                all.push((name.to_owned(), LanguageServerSettings::default()));
            }
            for (_, settings) in all.iter_mut().filter(|(other, _)| other == name) {
                let words = |text: &str| text.split(' ').map(String::from).collect();
                settings.command.get_or_insert_with(|| words(command));
                settings.extensions.get_or_insert_with(|| words(extensions));
            }
        }
        all.retain(|(_, settings)| settings.enabled != Some(false));
        let server = |(name, settings)| Server { name, settings, started: Mutex::default() };
        Self {
            project,
            jobs,
            problems,
            trusted,
            sandbox: Mutex::default(),
            servers: all.into_iter().map(server).collect(),
        }
    }

    /// Whether a server is set up for this kind of file. The server need not be installed.
    pub fn serve(&self, path: &Path) -> bool {
        self.find(path).is_some()
    }

    fn find(&self, path: &Path) -> Option<&Server> {
        self.servers.iter().find(|server| {
            let mut extensions = server.settings.extensions.iter().flatten();
            extensions.any(|served| served.trim_start_matches('.') == extension(path))
        })
    }

    /// Returns the client of the server for `path`, starting the server if need be. The error says
    /// why there is no server.
    pub fn client(&self, path: &Path) -> Result<Arc<Client>> {
        let Server { name, settings, started } =
            self.find(path).context("no language server is set up for this kind of file")?;
        let (client, starts) = &mut *started.lock();
        match client.as_ref().map(|client| (client, client.failure())) {
            Some((client, None)) => return Ok(client.clone()),
            Some((_, Some(failure))) if *starts >= MAX_STARTS => {
                bail!("{name} is not started again: it {failure}")
            }
            _ => {}
        }
        let (program, arguments) = (settings.command.as_ref().and_then(|it| it.split_first()))
            .with_context(|| format!("[language_servers.{name}] has no `command`"))?;
        let program = match program.contains('/') {
            true => Some(self.project.root().join(program)),
            false => find_program(program, self.jobs.environment()),
        }
        .with_context(|| format!("{program} is not on PATH"))?;
        ensure!(self.trusted, "{name} starts only in a trusted project (`belay trust`)");

        *starts += 1;
        let argv = [program.into()].into_iter().chain(arguments.iter().map(OsString::from));
        let child = self.spawn(argv.collect()).with_context(|| format!("{name} failed"))?;
        let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT).clamp(1, 3600);
        let (project, problems) = (self.project.clone(), self.problems.clone());
        let new = Client::start(name, child, Duration::from_secs(timeout), project, problems);
        Ok(client.insert(new).clone())
    }

    /// Starts a server's process, inside the sandbox if one is set.
    fn spawn(&self, argv: Vec<OsString>) -> Result<StdioChild> {
        let root = self.project.root();
        let argv = match &*self.sandbox.lock() {
            Some(sandbox) => sandbox.wrap(&argv, root)?,
            None => argv,
        };
        Ok(self.jobs.start_stdio_child(argv, root, self.jobs.environment())?)
    }

    /// Sets the sandbox for servers that start from here on. If the sandbox does not work, they do
    /// not start.
    pub fn confine(&self, sandbox: Option<Sandbox>) {
        *self.sandbox.lock() = sandbox;
    }
}
