//! What Belay finds around it: its folders, the settings, the project and the variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::UsageError;
use crate::agent::external::AgentRegistry;
use crate::agent::{self, Budget, BudgetTracker, Facts, Situation};
use crate::config::mcp::{ServerConfig, ServerList};
use crate::config::{Folders, Inventory, ModelChoice, ProviderKeys, Settings, UserFolders};
use crate::extensions::Library;
use crate::git;
use crate::history::conversation::Store;
use crate::history::journal::Limits;
use crate::history::reader::Reader;
use crate::history::rewind::History;
use crate::history::worktree::{NewWorktree, Recipe, Worktree, Worktrees};
use crate::model::Providers;
use crate::pipeline::EventSink;
use crate::process::{self, Jobs};
use crate::project::{Instructions, Project, SetupReader};
use crate::protocol::Approval;
use crate::secrets::{self, Redactor};
use crate::tools::mcp::Wanted;
use crate::tools::{Services, check_tool_lists};

/// What every command starts from. Making one reads the settings, and starts nothing.
#[derive(Debug, Clone)]
pub struct Environment {
    pub folders: Folders,
    /// The user's settings, under those of a trusted project, under the `BELAY_` variables.
    pub settings: Settings,
    pub project: Arc<Project>,
    /// The worktree that the project is, if Belay has made it.
    pub worktree: Option<Worktree>,
    /// The MCP servers that an editor brings along.
    pub editor_servers: BTreeMap<String, ServerConfig>,
    /// The user's environment variables, keys and all.
    inherited: Vec<(OsString, OsString)>,
    /// The same, as this checkout's commands need them.
    variables: Vec<(OsString, OsString)>,
}

impl Environment {
    /// The environment of the project around `folder`. The agent may also work in the `added` folders.
    pub fn new(
        folders: Folders,
        folder: &Path,
        added: &[PathBuf],
        inherited: Vec<(OsString, OsString)>,
    ) -> Result<Self> {
        let project = Project::discover(folder, added, &folders.private())
            .map_err(|error| UsageError(error.to_string()))?
            .with_home(home(&inherited).as_deref())
            .with_skills(&user_folders(&folders, &inherited).skills());
        let worktrees = Worktrees::new(&folders);
        let (worktree, project) = (worktrees.at(project.cwd()), Arc::new(worktrees.place(project)));
        let variables = match &worktree {
            Some(worktree) => worktree.variables(&inherited, project.users_root()),
            None => inherited.clone(),
        };
        let (settings, editor_servers) = Default::default();
        let mut environment =
            Self { folders, settings, project, worktree, editor_servers, inherited, variables };
        environment.reload_settings()?;
        Ok(environment)
    }

    /// The environment of the same user in another `folder`, with these `added` folders.
    pub fn at(&self, folder: &Path, added: &[PathBuf]) -> Result<Self> {
        Self::new(self.folders.clone(), folder, added, self.inherited.clone())
    }

    /// Reads the project's repository.
    pub fn git(&self) -> Result<git::Reader> {
        Ok(git::Reader::new(self.project.clone(), &self.variables()?, self.settings.trusted))
    }

    /// What a worktree of the project is made with.
    pub fn recipe(&self) -> Recipe {
        // The worktree is trusted only if it has the same files, even those that git ignores.
        let files =
            Settings::files_to_trust(&self.folders, self.project.root()).unwrap_or_default();
        let setup = self.settings.worktree.setup.clone().filter(|line| !line.trim().is_empty());
        Recipe { setup, needed: files.names().map(Into::into).collect(), ..Recipe::default() }
    }

    /// Makes a worktree of the project, and returns the environment in it. The worktree starts at the
    /// commit `from`, if that is given. It goes again unless it is kept.
    pub fn in_new_worktree(&self, from: Option<String>) -> Result<(Self, NewWorktree)> {
        let recipe = Recipe { from, ..self.recipe() };
        let new =
            self.history(None, None)?.worktrees.create(&self.project, &self.git()?, &recipe)?;
        Ok((self.at(&new.worktree.folder_for(&self.project), &self.project.roots()[1..])?, new))
    }

    /// The environment in which the stored conversation `id` goes on. That is its worktree if Belay has
    /// made it one, and otherwise here.
    pub fn of_conversation(&self, id: &str, history: &History) -> Result<Self> {
        let stored = history.store.summary(id)?.map(|summary| PathBuf::from(summary.project));
        let Some(stored) = stored.filter(|stored| stored != self.project.root()) else {
            return Ok(self.clone());
        };
        let folder = match history.worktrees.at(&stored) {
            Some(worktree) => {
                let id = &worktree.id;
                ensure!(
                    !worktree.is_missing(),
                    "that conversation's worktree was deleted. After `belay worktree remove {id}`, it goes on in the project"
                );
                worktree.folder_for(&self.project)
            }
            // A conversation of the user's own checkout does not move into a worktree.
            None if self.worktree.is_some() && stored.is_dir() => stored,
            None => return Ok(self.clone()),
        };
        self.at(&folder, &self.project.roots()[1..])
    }

    /// Reads the settings again, as after the first-run set-up has written some.
    pub fn reload_settings(&mut self) -> Result<()> {
        let stored = Settings::load(&self.folders, &*self.project)?;
        let settings = stored.with_variables(&self.variables);
        self.settings = settings.map_err(|error| UsageError(error.to_string()))?;
        self.settings.sandbox.visible.extend(self.worktree.as_ref().map(Worktree::python_folder));
        self.project = Project::clone(&self.project).with_denials(&self.settings.rules).into();
        Ok(())
    }

    /// Opens the project's stores. `observe` overrides the setting of that name, and `resumed` names a
    /// conversation that is to go on here.
    pub fn history(&self, observe: Option<bool>, resumed: Option<&str>) -> Result<History> {
        let (defaults, caps) = (Limits::default(), &self.settings.rewind);
        let megabytes = |count: u32| u64::from(count) << 20;
        let limits = Limits {
            max_file: caps.max_file_mb.map_or(defaults.max_file, megabytes),
            max_store: caps.max_store_mb.map_or(defaults.max_store, megabytes),
            observe: observe.or(self.settings.observe).unwrap_or(defaults.observe),
            ..defaults
        };
        History::open(&self.folders, self.project.clone(), limits, resumed)
    }

    /// Counts requests that belong to no conversation, against the user's caps.
    pub fn usage_tracker(&self) -> Result<BudgetTracker> {
        let (caps, store) = (self.settings.usage.clone(), Store::open(&self.folders.data)?);
        Ok(BudgetTracker::new(Budget::default(), caps, store, EventSink::silent()))
    }

    pub fn providers(&self, choice: ModelChoice) -> Providers {
        Providers { settings: self.settings.clone(), folders: self.folders.clone(), choice }
    }

    pub fn agents(&self) -> AgentRegistry {
        let (agents, folders) = (self.settings.agents.clone(), self.folders.clone());
        AgentRegistry { agents, folders, environment: self.variables.clone() }
    }

    /// The MCP servers in force: the user's, under a trusted project's, under an editor's.
    pub fn servers(&self) -> BTreeMap<String, ServerConfig> {
        let mut servers = self.server_list().in_force();
        servers.extend(self.editor_servers.clone());
        servers
    }

    /// Reads the settings and the project's trust again, and returns the MCP servers that they want.
    pub fn reread_servers(&self) -> Result<Wanted> {
        let mut now = self.clone();
        now.reload_settings()?;
        let mut notices = Vec::from_iter(now.server_list().files.notices());
        let is_partial = !notices.is_empty();
        notices.extend(now.settings.fault.clone().or(now.trust_notice()));
        Ok(Wanted { servers: now.servers(), is_partial, notices })
    }

    /// All that the files of MCP servers list, whether or not it is in force.
    pub fn server_list(&self) -> ServerList {
        ServerList::read(&self.folders, self.project.root(), &self.settings)
    }

    /// What came of the files of MCP servers, and of each entry and key in them.
    pub fn server_inventory(&self) -> Inventory {
        self.server_list().inventory()
    }

    /// Starts commands without Belay's keys, and with their output redacted.
    pub fn jobs(&self) -> Result<Jobs> {
        let keys = self.keys()?;
        let variables = secrets::without_keys(&self.variables, &keys);
        Ok(Jobs::new(variables).with_redactor(self.redactor_with(&keys)))
    }

    /// The environment variables, but for those that hold Belay's keys.
    pub fn variables(&self) -> Result<Vec<(OsString, OsString)>> {
        Ok(secrets::without_keys(&self.variables, &self.keys()?))
    }

    /// A redactor that knows the secrets in keys, variables and settings. It has yet to read the
    /// project's files.
    pub fn redactor(&self) -> Result<Redactor> {
        Ok(self.redactor_with(&self.keys()?))
    }

    fn keys(&self) -> Result<ProviderKeys> {
        ProviderKeys::gather(&self.settings, &self.folders, &self.variables)
    }

    fn redactor_with(&self, keys: &ProviderKeys) -> Redactor {
        let redactor = Redactor::for_project(self.project.clone());
        redactor.learn_keys(&keys.keys);
        redactor.learn_variables(&self.variables);
        redactor.learn_settings(self.settings.agents.values().flat_map(|agent| &agent.env));
        let profiles = self.settings.providers.values();
        redactor.learn_settings(profiles.flat_map(|it| it.expanded_headers().flatten()));
        redactor
    }

    /// What the user should be told if some of the project's settings are not in effect.
    pub fn trust_notice(&self) -> Option<String> {
        (!self.settings.ignored.is_empty()).then(|| {
            format!(
                "Ignored, apart from deny and ask rules, as this project is not trusted as it is now: {}. \
                 Review that with `belay trust`.",
                self.settings.ignored.join(", ")
            )
        })
    }

    /// What the user should be told before Belay first copies their files. Ask before [`Self::history`].
    pub fn first_use_notice(&self) -> Option<String> {
        let journals = self.folders.journals();
        (!journals.exists()).then(|| {
            format!(
                "So that changes can be rewound, Belay keeps copies of project files in {}. It \
                 copies a secret only if the agent changes or removes it, and for seven days.",
                journals.display()
            )
        })
    }

    /// A reader for a window, whose agent is in another process. `choice` names the model whose key
    /// the window must not store, should the user type it.
    pub fn reader(&self, history: History, choice: ModelChoice) -> Result<Reader> {
        let (jobs, providers) = (self.jobs()?, self.providers(choice));
        let git = git::Reader::new(self.project.clone(), jobs.environment(), self.settings.trusted);
        let key = move || providers.first().ok()??.key;
        Ok(Reader::new(history, git, jobs.redactor().clone()).with_key(key))
    }

    pub fn user_folders(&self) -> UserFolders {
        user_folders(&self.folders, &self.inherited)
    }

    pub fn setup_reader(&self) -> SetupReader {
        SetupReader::new(self.project.clone(), self.user_folders(), &self.settings)
    }

    /// Finds the commands, skills and subagents.
    pub fn library(&self) -> Library {
        Library::find(self.setup_reader())
    }

    /// What comes of each file of the user's and the project's set-up.
    pub fn inventory(&self) -> Inventory {
        let (mut all, library) = (self.settings.inventory.clone(), self.library());
        all.extend(&Instructions::read(&library.reader, &[]).inventory);
        all.extend(&library.get().inventory);
        check_tool_lists(&library.get().subagents, &mut all);
        all.extend(&self.server_inventory());
        all
    }

    /// The system prompt of a conversation that began now.
    pub fn system_prompt(&self) -> Result<String> {
        let jobs = self.jobs()?;
        let services = Services::new(self.library(), jobs.clone(), &self.settings, None);
        let Settings { approval, sandbox, .. } = &self.settings;
        let is_confined = *approval == Some(Approval::Trusted) || sandbox.enabled == Some(true);
        let situation = Situation::new(&self.project, is_confined.then_some(sandbox));
        let facts = Facts::gather(&services, situation);
        let prompt = agent::system_prompt(&services, &self.folders, &facts)?;
        jobs.redactor().refresh();
        Ok(jobs.redactor().redact(prompt))
    }
}

fn user_folders(folders: &Folders, variables: &[(OsString, OsString)]) -> UserFolders {
    // Without a home folder, no other agent has files to find.
    UserFolders::new(folders, &home(variables).unwrap_or(folders.config.clone()), variables)
}

fn home(variables: &[(OsString, OsString)]) -> Option<PathBuf> {
    process::variable(variables, "HOME").map(PathBuf::from).or_else(std::env::home_dir)
}
