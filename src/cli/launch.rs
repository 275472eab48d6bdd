//! From arguments and settings to a running agent.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::Usage;
use super::args::{ModelArgs, ProjectArgs, RunArgs, WorkerArgs};
use crate::agent::external::{AgentRegistry, ExternalAgent, OWN};
use crate::agent::{self, Budget, Crew, Handle, Setup};
use crate::config::limits::Dollars;
use crate::config::{Endpoint, Folders, ModelChoice, ProviderKeys, Settings};
use crate::history::journal::Limits;
use crate::history::rewind::History;
use crate::model::{Model, Providers};
use crate::process::Jobs;
use crate::project::Project;
use crate::secrets::{self, Redactor};
use crate::tools::Services;
use crate::tools::mcp::{self, ServerConfig};
use crate::tools::skills::Skills;
use crate::util::text;

pub const NO_MODEL: &str = "no model is chosen. Run `belay` once to set one up, or pass --provider and --model, or --with AGENT";

/// What every command starts from.
#[derive(Debug)]
pub struct Environment {
    pub folders: Folders,
    pub settings: Settings,
    pub project: Arc<Project>,
    /// The servers that an editor brings along.
    pub editor_servers: BTreeMap<String, ServerConfig>,
}

/// Who is at the other end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrontendKind {
    Workspace,
    /// Somebody who answers line by line.
    Lines,
    Unattended,
}

/// Who does the work.
pub struct Workers {
    /// The model of Belay's own agent.
    pub model: Option<Model>,
    /// The other agent that works in its place.
    pub with: Option<ExternalAgent>,
}

impl Workers {
    pub fn name(&self) -> String {
        let model = self.model.as_ref().map(|model| &model.endpoint().model);
        self.with.as_ref().map(|member| &member.name).or(model).cloned().unwrap_or_default()
    }
}

impl From<Model> for Workers {
    fn from(model: Model) -> Self {
        Self { model: Some(model), with: None }
    }
}

/// An agent that waits for its first prompt.
pub struct Launched {
    pub agent: Handle,
    pub history: History,
    /// For the user to read first.
    pub notices: Vec<String>,
}

impl Environment {
    pub fn load(place: &ProjectArgs) -> Result<Self> {
        Self::within(Folders::locate()?, place)
    }

    pub fn within(folders: Folders, place: &ProjectArgs) -> Result<Self> {
        let cwd = place.folder.as_deref().unwrap_or(".".as_ref());
        let project = Project::discover(cwd, &place.add_dir, &folders.private())
            .map_err(|error| Usage(error.to_string()))?
            .with_home(std::env::home_dir().as_deref());
        Ok(Self {
            settings: Self::settings(&folders, &project)?,
            folders,
            project: Arc::new(project),
            editor_servers: BTreeMap::new(),
        })
    }

    pub fn settings(folders: &Folders, project: &Project) -> Result<Settings> {
        let stored = Settings::load(folders, project.root())?;
        Ok(stored.with_variables().map_err(|error| Usage(error.to_string()))?)
    }

    pub fn history(&self, observe: Option<bool>, resumed: Option<&str>) -> Result<History> {
        let (defaults, caps) = (Limits::default(), &self.settings.rewind);
        let megabytes = |count: u32| u64::from(count) << 20;
        let limits = Limits {
            max_file: caps.max_file_mb.map_or(defaults.max_file, megabytes),
            max_store: caps.max_store_mb.map_or(defaults.max_store, megabytes),
            observe: observe.or(self.settings.observe).unwrap_or(defaults.observe),
        };
        History::open(&self.folders, self.project.clone(), limits, resumed)
    }

    pub fn providers(&self, args: &ModelArgs) -> Providers {
        let ModelArgs { provider, base_url, model, effort } = args.clone();
        let choice = ModelChoice { provider, base_url, model, effort };
        Providers { settings: self.settings.clone(), folders: self.folders.clone(), choice }
    }

    /// The model that flags and settings choose, if they choose one.
    pub async fn model(&self, args: &ModelArgs) -> Result<Option<Model>> {
        let Some(endpoint) = self.providers(args).first()? else { return Ok(None) };
        Ok(Some(model_at(endpoint).await?))
    }

    pub fn roster(&self) -> AgentRegistry {
        let (agents, folders) = (self.settings.agents.clone(), self.folders.clone());
        AgentRegistry { agents, folders, environment: std::env::vars_os().collect() }
    }

    /// The other agent that flags and settings choose. A flag for a provider goes before a setting.
    pub fn chosen_agent<'a>(&'a self, args: &'a WorkerArgs) -> Option<&'a str> {
        let usual = self.settings.with.as_deref().filter(|_| !args.model.names_server());
        args.with.as_deref().or(usual).filter(|&name| name != OWN)
    }

    /// The model or the agent that flags and settings choose, if they choose either.
    pub async fn workers(&self, args: &WorkerArgs) -> Result<Option<Workers>> {
        let Some(name) = self.chosen_agent(args) else {
            return Ok(self.model(&args.model).await?.map(Workers::from));
        };
        let (mut member, mut own) = (self.roster().member(name)?, args.model.clone());
        if !own.names_server() {
            member.settings.model = own.model.take().or(member.settings.model);
        }
        let model = model_for_later(self.providers(&own).first());
        Ok(Some(Workers { model, with: Some(member) }))
    }

    /// Like [`Self::workers`], but a resumed conversation goes where it went before.
    pub async fn workers_for(&self, run: &RunArgs) -> Result<Option<Workers>> {
        match self.recalled(run).await? {
            None => self.workers(&run.worker).await,
            recalled => Ok(recalled),
        }
    }

    /// Those to whom the conversation that `run` resumes was last sent, as far as flags name no
    /// others. `None` if it has no record of that.
    pub async fn recalled(&self, run: &RunArgs) -> Result<Option<Workers>> {
        let Some(name) = run.resumed() else { return Ok(None) };
        let store = self.history(None, Some(name))?.store;
        let id = store.find(name, self.project.root())?.id;
        let Some(stored) = store.recipient(&id)? else { return Ok(None) };

        let providers = self.providers(&run.worker.model);
        let counts = providers.choice.is_by_flag() || !stored.is_own_choice;
        let mut given = if counts { providers.choice.clone() } else { ModelChoice::default() };
        let names_server = providers.choice.is_by_flag() && run.worker.model.names_server();
        let mut with = match run.worker.with.as_deref() {
            Some(name) if Some(name) != stored.agent.as_deref() => {
                (name != OWN).then(|| self.roster().member(name)).transpose()?
            }
            None if names_server => None,
            _ => self.roster().recall(&stored)?,
        };
        if let Some(member) = with.as_mut().filter(|_| !run.worker.model.names_server()) {
            member.settings.model = given.model.take().or(member.settings.model.take());
        }
        let endpoint = providers.recall(&stored, &given);
        let model = match &with {
            Some(_) => model_for_later(endpoint),
            None => Some(model_at(endpoint?.context(NO_MODEL)?).await?),
        };
        Ok(Some(Workers { model, with }))
    }

    /// The servers in force: the user's, under a trusted project's, under an editor's.
    pub fn servers(&self) -> Result<BTreeMap<String, ServerConfig>> {
        let mut servers = mcp::read_servers(&mcp::user_file(&self.folders))?;
        if self.settings.trusted {
            servers.extend(mcp::read_servers(&self.project.root().join(".mcp.json"))?);
        }
        servers.extend(self.editor_servers.clone());
        Ok(servers)
    }

    /// What starts commands: without Belay's keys, and with their output redacted.
    pub fn jobs(&self) -> Result<Jobs> {
        let keys = ProviderKeys::gather(&self.settings, &self.folders)?;
        Ok(Jobs::new(secrets::without_keys(&keys)).with_redactor(self.redactor_with(&keys)))
    }

    /// Belay's environment variables, but for those that hold its keys.
    pub fn variables(&self) -> Result<Vec<(OsString, OsString)>> {
        Ok(secrets::without_keys(&ProviderKeys::gather(&self.settings, &self.folders)?))
    }

    /// A redactor that knows the secrets in keys, variables and settings. It has yet to read the
    /// project's files.
    pub fn redactor(&self) -> Result<Redactor> {
        Ok(self.redactor_with(&ProviderKeys::gather(&self.settings, &self.folders)?))
    }

    fn redactor_with(&self, keys: &ProviderKeys) -> Redactor {
        let redactor = Redactor::for_project(self.project.clone());
        redactor.learn_keys(&keys.keys);
        redactor.learn_variables(&Vec::from_iter(std::env::vars_os()));
        redactor.learn_settings(self.settings.agents.values().flat_map(|agent| &agent.env));
        redactor
    }

    pub fn skills(&self) -> Skills {
        Skills::discover(&self.project, &self.folders, std::env::home_dir().as_deref())
    }

    /// What a conversation that began now would be told.
    pub fn system_prompt(&self) -> Result<String> {
        let jobs = self.jobs()?;
        let prompt = agent::system_prompt(&self.project, &jobs, &self.folders, &self.skills())?;
        jobs.redactor().refresh();
        Ok(jobs.redactor().redact(prompt))
    }

    pub fn launch(&self, workers: Workers, run: &RunArgs, front: FrontendKind) -> Result<Launched> {
        let Workers { model, with } = workers;
        let crew = Crew { roster: self.roster(), with, has_model: model.is_some() };
        let model = model.map_or_else(|| Model::scripted("[]"), Ok)?;
        let (control, mut notices) = run.control.resolve(self, front)?;
        if !self.folders.journals().exists() {
            notices.push(format!(
                "So that changes can be rewound, Belay keeps copies of project files in {}. It \
                 copies a secret only if the agent changes or removes it, and for seven days.",
                self.folders.journals().display()
            ));
        }
        let history =
            self.history((run.observe || run.no_observe).then_some(run.observe), run.resumed())?;
        let resume = run.resumed().map(|name| history.store.find(name, self.project.root()));
        let settings =
            Settings { no_web: run.no_web || self.settings.no_web, ..self.settings.clone() };
        let jobs = self.jobs()?;
        jobs.redactor().learn_keys(&model.endpoint().key);
        let servers = self
            .servers()
            .inspect_err(|error| notices.push(format!("No MCP server is started: {error:#}")));
        let servers = mcp::Servers::start(
            servers.unwrap_or_default(),
            self.project.root(),
            &self.folders,
            &jobs,
        );
        let mut skills = self.skills();
        notices.append(&mut skills.problems);
        let services = Services::new(self.project.clone(), jobs, &settings, model.endpoint())
            .extended(servers, skills);
        let agent = agent::spawn(Setup {
            model,
            providers: self.providers(&run.worker.model),
            crew,
            history: history.clone(),
            services,
            viewer: front == FrontendKind::Workspace,
            control,
            budget: Budget {
                requests: run.max_turns,
                tokens: run.max_tokens,
                time: run.max_time,
                cost: run.max_cost.map(Dollars::get),
            },
            attachments: run.attach.clone(),
            attended: front != FrontendKind::Unattended,
            resume: resume.transpose()?.map(|summary| summary.id),
        })?;
        Ok(Launched { agent, history, notices })
    }
}

async fn model_at(mut endpoint: Endpoint) -> Result<Model> {
    if endpoint.model.is_empty() {
        endpoint.model = implied_model(&endpoint).await?;
    }
    Ok(Model::new(endpoint)?)
}

/// The model beside another agent. Nobody is contacted about it, and it may be unusable.
fn model_for_later(endpoint: Result<Option<Endpoint>>) -> Option<Model> {
    Model::new(endpoint.ok()?.filter(|endpoint| !endpoint.model.is_empty())?).ok()
}

/// With no model named: the only one that the server has.
pub async fn implied_model(endpoint: &Endpoint) -> Result<String> {
    let models = Model::new(endpoint.clone())?.list().await?;
    let ids: Vec<_> = models.into_iter().map(|model| model.id).collect();
    match &ids[..] {
        [only] => Ok(only.clone()),
        [] => bail!(Usage("no model is named, and the server lists none: pass --model".to_owned())),
        _ => bail!(Usage(format!(
            "pass --model with one of: {}",
            text::one_line(&ids.join(", "), 400)
        ))),
    }
}
