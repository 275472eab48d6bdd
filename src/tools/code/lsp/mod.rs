//! Language servers: which one serves a file, and starting it on first need.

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

/// A server that has failed this often is left alone.
const MAX_STARTS: usize = 3;
const DEFAULT_TIMEOUT: u64 = 30;

/// Name, command and extensions.
const KNOWN: [(&str, &str, &str); 5] = [
    ("rust-analyzer", "rust-analyzer", "rs"),
    ("pyright", "pyright-langserver --stdio", "py pyi"),
    ("typescript", "typescript-language-server --stdio", "ts tsx mts cts js jsx mjs cjs"),
    ("gopls", "gopls", "go"),
    // Its background index would be written into the project.
    ("clangd", "clangd --background-index=false", "c cc cpp cxx h hh hpp hxx"),
];

#[derive(Debug)]
pub struct Servers {
    project: Arc<Project>,
    jobs: Jobs,
    problems: Arc<Problems>,
    trusted: bool,
    sandbox: Mutex<Option<Sandbox>>,
    /// Those from the settings come first.
    servers: Vec<Server>,
}

#[derive(Debug)]
struct Server {
    name: String,
    settings: LanguageServerSettings,
    /// The latest process, and how many there have been.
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

    /// Whether a server is set up for this kind of file. It need not be installed.
    pub fn serve(&self, path: &Path) -> bool {
        self.find(path).is_some()
    }

    fn find(&self, path: &Path) -> Option<&Server> {
        self.servers.iter().find(|server| {
            let mut extensions = server.settings.extensions.iter().flatten();
            extensions.any(|served| served.trim_start_matches('.') == extension(path))
        })
    }

    /// The server for `path`, started if need be. The error says why there is none.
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
        let peer = self.start(argv.collect()).with_context(|| format!("{name} failed"))?;
        let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT).clamp(1, 3600);
        let (project, problems) = (self.project.clone(), self.problems.clone());
        let new = Client::start(name, peer, Duration::from_secs(timeout), project, problems);
        Ok(client.insert(new).clone())
    }

    /// Every language server is started here.
    fn start(&self, argv: Vec<OsString>) -> Result<StdioChild> {
        let root = self.project.root();
        let argv = match &*self.sandbox.lock() {
            Some(sandbox) => sandbox.wrap(&argv, root)?,
            None => argv,
        };
        Ok(self.jobs.start_peer(argv, root, self.jobs.environment())?)
    }

    /// Those that start from now on do so inside this sandbox, or not at all if it does not work.
    pub fn confine(&self, sandbox: Option<Sandbox>) {
        *self.sandbox.lock() = sandbox;
    }
}
