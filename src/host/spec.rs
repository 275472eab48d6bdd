//! What a host is started with.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Environment, FrontendKind, LaunchSpec, NO_MODEL};
use crate::agent::Setup;
use crate::config::Folders;
use crate::history::conversation;
use crate::model::Model;
use crate::protocol::encoding;

/// All that a host needs beside the environment variables, which it inherits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostSpec {
    /// The id of the conversation, which is a stored one if `launch` resumes it.
    pub id: String,
    pub folders: Folders,
    /// The folder from which the user started Belay. A relative path in a flag may start there.
    #[serde(with = "encoding::path")]
    pub started_in: PathBuf,
    /// The root of the user's checkout, which the conversation works in or has a worktree of.
    #[serde(with = "encoding::path", default)]
    pub project: PathBuf,
    /// The project's working folder.
    #[serde(with = "encoding::path")]
    pub folder: PathBuf,
    /// The folders from `--add-dir`.
    #[serde(with = "encoding::paths")]
    pub added: Vec<PathBuf>,
    pub frontend: FrontendKind,
    pub launch: LaunchSpec,
    pub demo: Option<Demo>,
}

/// What `belay demo` has in place of a model. Its host ends with its last window, whatever it is doing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Demo {
    pub script: String,
    /// What the user is told at the start.
    pub welcome: String,
}

impl HostSpec {
    /// The spec of a new conversation in `environment`.
    pub fn new(environment: &Environment, launch: LaunchSpec, frontend: FrontendKind) -> Self {
        let project = &environment.project;
        Self {
            id: conversation::new_id(),
            folders: environment.folders.clone(),
            started_in: std::env::current_dir().unwrap_or_else(|_| project.cwd().to_owned()),
            project: project.users_root().to_owned(),
            folder: project.cwd().to_owned(),
            added: project.roots()[1..].to_vec(),
            frontend,
            launch: LaunchSpec { resume: None, ..launch },
            demo: None,
        }
    }

    /// The same spec for the working folder of `environment`.
    pub fn moved_to(self, environment: &Environment) -> Self {
        let project = &environment.project;
        Self { project: project.users_root().to_owned(), folder: project.cwd().to_owned(), ..self }
    }

    /// The same spec for the stored conversation with this whole `id`.
    pub fn resuming(self, id: String) -> Self {
        Self { launch: LaunchSpec { resume: Some(id.clone()), ..self.launch }, id, ..self }
    }

    pub fn environment(&self) -> Result<Environment> {
        let variables = std::env::vars_os().collect();
        Environment::new(self.folders.clone(), &self.folder, &self.added, variables)
    }

    /// Works out who does the work, and gathers all that the agent starts with.
    pub(super) async fn setup(&self) -> Result<Setup> {
        let (Self { launch, demo, .. }, environment) = (self, self.environment()?);
        let selection = match demo {
            Some(demo) => Model::scripted(&demo.script)?.into(),
            None => launch
                .worker
                .resolve(&environment, launch.resume.as_deref())
                .await?
                .context(NO_MODEL)?,
        };
        let mut setup =
            launch.setup_with_id(self.id.clone(), &environment, selection, self.frontend)?;
        setup.notices.extend(demo.as_ref().map(|demo| demo.welcome.clone()));
        Ok(setup)
    }
}
