//! Finding the external agents that the user has installed or configured, and their accounts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Launch;
use super::presets::{CUSTOM, PRESETS, Preset};
use crate::config::agents::AgentSettings;
use crate::config::{Endpoint, Folders, Key, KeyOwner, ProviderKind, Vault};
use crate::process::{self, Environment, Jobs, StdioChild};
use crate::protocol::{Exit, Recipient};

/// The name of Belay's own agent.
pub const OWN: &str = "belay";
const OWN_PRIORITY: i32 = 60;
const LOGIN_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// The agents that Belay can use: the presets, and those that the config adds.
#[derive(Debug, Clone)]
pub struct AgentRegistry {
    /// The config's settings, by agent name.
    pub agents: BTreeMap<String, AgentSettings>,
    pub folders: Folders,
    /// The user's whole environment, including keys. Agents are looked for on its `PATH`.
    pub environment: Vec<(OsString, OsString)>,
}

/// An agent that is installed, under one of its accounts.
#[derive(Debug, Clone)]
pub struct ExternalAgent {
    /// `AGENT`, or `AGENT:ACCOUNT`.
    pub name: String,
    pub program: PathBuf,
    pub settings: AgentSettings,
    /// The account's key, if an account is in use and has one.
    pub key: Option<Key>,
    pub(super) preset: &'static Preset,
    arguments: Vec<String>,
    /// The folder of the account's login and sessions, if an account is in use.
    home: Option<PathBuf>,
    /// The variables of the user's environment that hold keys for this agent. `None` if an account
    /// is in use.
    inherited_keys: Option<Vec<(OsString, OsString)>>,
}

impl AgentRegistry {
    /// The names of all external agents, installed or not.
    pub fn names(&self) -> Vec<&str> {
        let custom = self.agents.keys().map(String::as_str);
        let custom = custom.filter(|&name| name != OWN && preset(name).name.is_empty());
        PRESETS.iter().map(|preset| preset.name).chain(custom).collect()
    }

    pub fn settings(&self, agent: &str) -> AgentSettings {
        self.agents.get(agent).cloned().unwrap_or_default()
    }

    /// The agent's rank, from its settings or else its default. The highest is preferred.
    pub fn priority(&self, agent: &str) -> i32 {
        let usual = if agent == OWN { OWN_PRIORITY } else { preset(agent).priority };
        self.settings(agent).priority.unwrap_or(usual)
    }

    /// The names of the agents that are enabled and installed, best first. Belay's own agent is
    /// among them if `has_model` is set.
    ///
    /// Each agent's bare name, which stands for its account in use, is followed by its other
    /// accounts: `codex`, `codex:work`, `gemini`.
    pub fn ranking(&self, has_model: bool) -> Vec<String> {
        let mut agents = self.names();
        agents.retain(|agent| self.program(agent).is_ok());
        agents.extend(has_model.then_some(OWN));
        agents.retain(|agent| self.settings(agent).enabled != Some(false));
        agents.sort_by_key(|agent| std::cmp::Reverse(self.priority(agent)));
        let with_accounts = |agent: &str| {
            let AgentSettings { accounts, account, .. } = self.settings(agent);
            let others = accounts.iter().filter(|&label| Some(label) != account.as_ref());
            let others = others.map(|label| format!("{agent}:{label}"));
            [agent.to_owned()].into_iter().chain(others).collect::<Vec<_>>()
        };
        agents.into_iter().flat_map(with_accounts).collect()
    }

    /// Whether the user has set an agent up, as opposed to its merely being installed. `name` may
    /// have an account.
    pub fn is_configured(&self, name: &str) -> bool {
        name == OWN || self.agents.contains_key(name.split(':').next().unwrap_or(name))
    }

    /// Fails, with a list of the valid names, unless `agent` names an external agent.
    pub fn check_name(&self, agent: &str) -> Result<()> {
        let names = self.names();
        ensure!(
            names.contains(&agent),
            "there is no agent `{agent}`. Choose one of: {}",
            names.join(", ")
        );
        Ok(())
    }

    /// Where an agent is installed. Nothing is run.
    pub fn program(&self, agent: &str) -> Result<PathBuf> {
        self.check_name(agent)?;
        let command = self.command(agent);
        let program = command.first().with_context(|| format!("set `agents.{agent}.command`"))?;
        let found = match Path::new(program).is_absolute() {
            true => Some(PathBuf::from(program)).filter(|path| process::is_program(path)),
            false => process::find_program(program, &self.environment),
        };
        found.with_context(|| {
            format!(
                "{agent} is not installed: there is no `{program}`. Install it{}, or set \
                 `agents.{agent}.command`",
                by_running(preset(agent).install)
            )
        })
    }

    fn command(&self, agent: &str) -> Vec<String> {
        match self.settings(agent).command {
            own if !own.is_empty() => own,
            _ => preset(agent).command.iter().map(|&word| word.to_owned()).collect(),
        }
    }

    /// Resolves `name`, which is `AGENT` or `AGENT:ACCOUNT`. This may block on the keyring.
    pub fn get(&self, name: &str) -> Result<ExternalAgent> {
        let (agent, label) = name.split_once(':').map_or((name, None), |(a, l)| (a, Some(l)));
        let (program, settings, preset) =
            (self.program(agent)?, self.settings(agent), preset(agent));
        let mut found = ExternalAgent {
            name: agent.to_owned(),
            arguments: self.command(agent).split_off(1),
            key: None,
            home: None,
            inherited_keys: None,
            settings: settings.clone(),
            program,
            preset,
        };
        match label.or(settings.account.as_deref()) {
            Some(label) => {
                self.check_account(agent, label)?;
                found.name = format!("{agent}:{label}");
                found.key = Vault::new(&self.folders).key(KeyOwner::Account { agent, label })?;
                found.home = Some(self.home(agent, label));
            }
            None => {
                let keys = self.environment.iter().filter(|(name, _)| preset.takes_key_from(name));
                found.inherited_keys = Some(keys.cloned().collect());
            }
        }
        Ok(found)
    }

    /// The external agent to which a conversation was last sent, if it was sent to one.
    pub fn recall(&self, stored: &Recipient) -> Result<Option<ExternalAgent>> {
        let Some(name) = &stored.agent else { return Ok(None) };
        let mut found = self.get(name).with_context(|| {
            format!(
                "the conversation was sent to {name}, which cannot be used. To send it elsewhere, \
                 pass --with or --provider with --resume"
            )
        })?;
        found.settings.model.clone_from(&stored.agent_model);
        Ok(Some(found))
    }

    pub fn check_account(&self, agent: &str, label: &str) -> Result<()> {
        ensure!(
            self.settings(agent).accounts.iter().any(|known| known == label),
            "{agent} has no account `{label}`. Add it with `belay accounts add {agent} {label}`"
        );
        Ok(())
    }

    /// Fails unless Belay can keep a new account of `agent` apart from the user's usual login.
    /// `has_key` says whether the account would have a key.
    pub fn check_separable(&self, agent: &str, has_key: bool) -> Result<()> {
        self.check_name(agent)?;
        let Preset { home, keys, .. } = preset(agent);
        ensure!(
            !keys.is_empty(),
            "Belay does not know where {agent} keeps its login. Add a second agent, with its own `env`"
        );
        ensure!(has_key || home.is_some(), "an account of {agent} needs a key: pass --key");
        Ok(())
    }

    /// The folder in which an agent keeps an account's login and sessions.
    pub fn home(&self, agent: &str, label: &str) -> PathBuf {
        self.folders.data.join("accounts").join(agent).join(label)
    }

    /// The shell command that logs an account in.
    pub fn login(&self, agent: &str, label: &str) -> String {
        preset(agent).login_at(Some(&self.home(agent, label)))
    }
}

impl ExternalAgent {
    /// Whether the agent is one of the presets, which all report their calls.
    pub fn is_known(&self) -> bool {
        !self.preset.name.is_empty()
    }

    pub fn asks_before_writing(&self) -> bool {
        self.preset.asks_before_writing
    }

    /// The endpoint under which the agent's usage is recorded. No request is ever sent to it.
    pub fn as_endpoint(&self) -> Endpoint {
        let model = self.settings.model.clone().unwrap_or(self.name.clone());
        let nowhere = Endpoint::new(ProviderKind::Mock, ProviderKind::Mock.default_url(), model);
        Endpoint { profile: self.name.clone(), ..nowhere }
    }

    /// Fails if the agent has no key, and its own status command says that it is logged out.
    pub async fn check_login(&self, jobs: &Jobs) -> Result<()> {
        let has_key = self.key.is_some() || self.inherited_keys.iter().flatten().next().is_some();
        if has_key || self.preset.login_status.is_empty() {
            return Ok(());
        }
        let (argv, environment) =
            (self.command(self.preset.login_status), self.environment(jobs.environment()));
        if (self.preset.needs_no_login)(&Launch::new("/".into(), environment.clone())) {
            return Ok(());
        }
        let StdioChild { job, output: _kept_open, input } =
            jobs.start_stdio_child(argv, "/".as_ref(), &environment)?;
        drop(input);
        let exit = tokio::time::timeout(LOGIN_CHECK_TIMEOUT, job.exited()).await;
        job.stop().await;
        ensure!(
            exit != Ok(Exit::Code(1)),
            "{} says that it is logged out. {}",
            self.name,
            self.how_to_log_in()
        );
        Ok(())
    }

    /// The agent's command line, with `more` at the end.
    pub(super) fn command(&self, more: &[impl AsRef<str>]) -> Vec<OsString> {
        let arguments =
            self.arguments.iter().map(String::as_str).chain(more.iter().map(AsRef::as_ref));
        [self.program.clone().into()].into_iter().chain(arguments.map(Into::into)).collect()
    }

    /// The environment of the agent's process. It builds on `clean`, the environment of commands,
    /// which holds no provider's key.
    pub(super) fn environment(&self, clean: &Environment) -> Vec<(OsString, OsString)> {
        let preset = self.preset;
        let mut all: BTreeMap<_, _> = clean.iter().cloned().collect();
        all.retain(|name, _| !preset.takes_key_from(name));
        all.extend(self.inherited_keys.iter().flatten().cloned());
        all.extend(self.settings.env.iter().map(|(name, value)| (name.into(), value.into())));
        all.extend(preset.env.iter().map(|(name, value)| (name.into(), value.into())));
        let (key, home) = (self.key.as_ref(), self.home.as_ref());
        all.extend(
            preset.keys.first().zip(key).map(|(name, key)| (name.into(), key.expose().into())),
        );
        all.extend(preset.home.zip(home).map(|(name, folder)| (name.into(), folder.into())));
        all.into_iter().collect()
    }

    pub(super) fn how_to_log_in(&self) -> String {
        match self.key {
            Some(_) => {
                format!(
                    "Replace its key with `belay accounts add {} --key KEY`",
                    self.name.replace(':', " ")
                )
            }
            None => {
                format!("Log in to it{}", by_running(&self.preset.login_at(self.home.as_deref())))
            }
        }
    }

    pub(super) fn how_to_update(&self) -> String {
        format!("If it is old, update it{}", by_running(self.preset.install))
    }
}

impl Preset {
    fn takes_key_from(&self, variable: &OsString) -> bool {
        self.keys.iter().any(|key| variable == key)
    }

    /// The shell command that logs in, and keeps the login in `folder` if the agent allows that.
    fn login_at(&self, folder: Option<&Path>) -> String {
        let Some((variable, folder)) = self.home.zip(folder) else { return self.login.to_owned() };
        let folder = folder.to_string_lossy();
        format!("{variable}={} {}", shlex::try_quote(&folder).unwrap_or_default(), self.login)
    }
}

/// The preset named `agent`, or [`CUSTOM`] if there is none.
fn preset(agent: &str) -> &'static Preset {
    PRESETS.iter().find(|preset| preset.name == agent).unwrap_or(&CUSTOM)
}

fn by_running(command: &str) -> String {
    if command.is_empty() { String::new() } else { format!(" with `{command}`") }
}
