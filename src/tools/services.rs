//! What tools share for as long as Belay runs.

use std::sync::Arc;

use tokio::sync::watch;

use super::builtin::diagnostics;
use super::change::Write;
use super::code::{Index, Problem, Problems, Servers};
use super::mcp;
use super::skills::Skills;
use super::web::Web;
use crate::config::{Endpoint, Settings};
use crate::git;
use crate::process::Jobs;
use crate::project::Project;
use crate::secrets::Redactor;

#[derive(Debug, Clone)]
pub struct Services {
    pub project: Arc<Project>,
    pub jobs: Jobs,
    /// The redactor that `jobs` has too.
    pub redactor: Redactor,
    pub git: git::Reader,
    pub index: Arc<Index>,
    pub mcp: mcp::Servers,
    pub skills: Arc<Skills>,
    pub(crate) trusted: bool,
    pub(crate) servers: Arc<Servers>,
    pub(crate) problems: Arc<Problems>,
    /// `None` under `--no-web`.
    pub(crate) web: Option<Arc<Web>>,
}

impl Services {
    /// Reads nothing and starts nothing: each service waits for its first use.
    pub fn new(
        project: Arc<Project>,
        jobs: Jobs,
        settings: &Settings,
        endpoint: &Endpoint,
    ) -> Self {
        let problems = Arc::<Problems>::default();
        let servers = Servers::new(project.clone(), jobs.clone(), problems.clone(), settings);
        Self {
            git: git::Reader::new(project.clone(), jobs.environment(), settings.trusted),
            index: Arc::new(Index::new(project.clone())),
            mcp: Default::default(),
            skills: Arc::default(),
            trusted: settings.trusted,
            servers: Arc::new(servers),
            web: (!settings.no_web).then(|| Arc::new(Web::new(&settings.web, endpoint))),
            redactor: jobs.redactor().clone(),
            problems,
            project,
            jobs,
        }
    }

    pub fn extended(self, mcp: mcp::Servers, skills: Skills) -> Self {
        Self { mcp, skills: Arc::new(skills), ..self }
    }

    /// The errors and warnings that are known now, by file.
    pub fn problems(&self) -> Vec<Problem> {
        self.problems.all()
    }

    /// Changes whenever [`Self::problems`] does.
    pub fn problem_changes(&self) -> watch::Receiver<()> {
        self.problems.changes()
    }

    /// What the model should know of the errors that a write has introduced.
    pub(crate) async fn after_write(&self, write: &Write) -> Option<String> {
        diagnostics::after_write(self, write).await
    }

    pub async fn shut_down(&self) {
        self.mcp.close().await;
        self.jobs.end_all().await;
    }
}
