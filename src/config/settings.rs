//! The settings in `config.toml`, and how a project's are laid over the user's.
//!
//! A project's settings can run commands and redirect requests, so they count only once the user
//! has trusted the project's files with their exact content. Until then, only its deny and ask rules
//! apply.

mod claude;
mod grants;
mod project;
mod trust;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use serde::Deserialize;

use self::claude::ClaudeSettings;
pub use self::grants::{Checkout, Grants};
pub use self::project::{COMMAND_FOLDERS, ProjectFiles, SKILL_DEPTH, SKILL_FOLDERS};
pub use self::trust::TrustedFiles;
use super::agents::AgentSettings;
use super::limits::UsageSettings;
use super::tools::{LanguageServerSettings, ToolChoice, WebSettings};
use super::{
    Folders, Hook, Inventory, ModelChoice, Profile, Rule, Rules, SandboxSettings, Subject, foreign,
    parse_toml, read_settings, read_toml,
};
use crate::protocol::{Approval, Effort, Mode};
use crate::util::text;

/// Claude Code's folders of commands and subagents, whose files can allow tools.
const DEFINITIONS: [&str; 2] = [".claude/commands", ".claude/agents"];

// The settings in effect for one project. One `config.toml` parses into the same type.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The name of a profile under `[providers]`, or a type such as `ollama`.
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// Another agent that does the work in place of Belay's own.
    pub with: Option<String>,
    pub context_window: Option<u64>,
    pub mode: Option<Mode>,
    pub approval: Option<Approval>,
    /// `true` starts in plan mode, and `false` keeps a complex task from doing so.
    pub plan: Option<bool>,
    pub verify: Option<String>,
    pub verify_attempts: Option<NonZeroU32>,
    pub rules: Rules,
    pub sandbox: SandboxSettings,
    pub hooks: Vec<Hook>,
    /// Whether rewind watches what commands change.
    pub observe: Option<bool>,
    /// `lean` offers a model a few tools, and the rest through a search. `full` offers all.
    pub tools: Option<ToolChoice>,
    /// Withholds the web tools.
    pub no_web: bool,
    pub theme: Option<String>,
    pub keymap: Option<String>,
    /// Whether the terminal is told when the agent waits or finishes out of focus.
    pub notify: Option<bool>,
    pub usage: UsageSettings,
    pub web: WebSettings,
    pub language_servers: BTreeMap<String, LanguageServerSettings>,
    pub rewind: RewindSettings,
    pub worktree: WorktreeSettings,
    pub providers: BTreeMap<String, Profile>,
    pub agents: BTreeMap<String, AgentSettings>,
    /// Whether the user has trusted this project's files as they are. No settings file can set
    /// this.
    #[serde(skip)]
    pub trusted: bool,
    /// The project's files that may take effect.
    #[serde(skip)]
    pub trusted_files: TrustedFiles,
    /// Which files of settings were read, and what in them is not used.
    #[serde(skip)]
    pub inventory: Inventory,
    /// Names, for the user, of what is ignored because the project is not trusted.
    #[serde(skip)]
    pub ignored: Vec<&'static str>,
    /// Why the project's files or deny rules cannot be read. No agent may start without those
    /// rules, but every other command works.
    #[serde(skip)]
    pub fault: Option<String>,
}

// The `[rewind]` table, which limits the size of what the journal stores.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RewindSettings {
    pub max_file_mb: Option<u32>,
    pub max_store_mb: Option<u32>,
}

// The `[worktree]` table.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    /// A command that makes a new worktree ready to work in, such as `npm ci`.
    pub setup: Option<String>,
}

impl Settings {
    /// Loads the user's settings, and lays the project's over them if its files are trusted.
    ///
    /// Tables are merged key by key, and the project's value wins. Rules, hooks and the sandbox's
    /// writable paths and hosts are the exception: those of both files apply. A profile's key and headers stay with
    /// the server that the user set them for.
    pub fn load<'a>(folders: &Folders, checkout: impl Into<Checkout<'a>>) -> Result<Self> {
        let checkout = checkout.into();
        let project_root = checkout.root;
        let (user_file, project_file) = (folders.config_file(), project_root.join(project::CONFIG));
        let grants = Grants::of(folders, checkout);
        let (trusted_digests, saved_rules) = grants.read()?;
        // Each file is parsed by itself first, so that an error can name its line.
        let user_text = read_settings(&user_file)?;
        let mut user: Self = parse_toml(&user_text, &user_file)?;
        let mut fault = None;
        let mut record_fault = |error: &anyhow::Error| fault = Some(format!("{error:#}"));
        // If the user's own file is also the project's, it must not count twice or need trust.
        let files = match user_file.canonicalize() {
            Ok(real) if real == project_file => ProjectFiles::default(),
            _ => ProjectFiles::read(project_root, &user.hooks)
                .inspect_err(&mut record_fault)
                .unwrap_or_default(),
        };
        let mut inventory = Inventory::default();
        user.describe(&user_text, &user_file, &mut inventory);
        let trusted = trusted_digests.contains(&files.digest());
        let (mut settings, project) = if trusted {
            let project_text = files.config();
            let project: Self = parse_toml(&project_text, &project_file)?;
            project.describe(&project_text, &project_file, &mut inventory);
            let mut both = parse_toml(&user_text, &user_file)?;
            overlay(&mut both, parse_toml(&project_text, &project_file)?);
            (both.try_into::<Self>()?.without_moved_keys(&user, &project), project)
        } else {
            let rules = files.restrictions().inspect_err(&mut record_fault).unwrap_or_default();
            let mut ignored = files.needing_trust();
            if rules.iter().next().is_some() {
                inventory.used(
                    Subject::Settings,
                    &project_file,
                    text::count(rules.iter().count(), "rule"),
                );
            }
            if ignored.contains(&project::CONFIG) {
                let reason = "all but its deny and ask rules, until you run `belay trust`";
                inventory.unused(Subject::Settings, &project_file, reason);
            }
            if user.hooks.extract_if(.., |hook| hook.runs_code_of(project_root)).count() > 0 {
                ignored.push("your hooks that run its scripts");
                let reason =
                    "the hooks that run this project's scripts, until you run `belay trust`";
                inventory.unused(Subject::Settings, &user_file, reason);
            }
            (Self { ignored, ..user.clone() }, Self { rules, ..Self::default() })
        };

        if trusted {
            settings.trusted_files = files.trusted(grants.trusted_files()?);
        }
        for group in files.single_needing_trust(&settings.trusted_files) {
            settings.ignored.extend(Some(group).filter(|it| !settings.ignored.contains(it)));
        }

        // A project adds to the user's rules and hooks, and can take none away.
        settings.rules = Rules::default();
        settings.rules.add(user.rules, &user_file.display().to_string());
        settings.rules.add(project.rules, project::CONFIG);
        if checkout.main_root != project_root {
            // The main checkout's file may be ignored by git, and so be missing from a worktree.
            let shared =
                ProjectFiles::read(checkout.main_root, &[]).and_then(|it| it.restrictions());
            let shared = shared.inspect_err(&mut record_fault).unwrap_or_default();
            let source = checkout.main_root.join(project::CONFIG).display().to_string();
            settings.rules.add(shared.without(&settings.rules), &source);
        }
        if let Some(fault) = &fault {
            inventory.broken(Subject::Settings, &project_file, fault);
        }
        let claude = ClaudeSettings::read(checkout, &settings.trusted_files);
        settings.rules.extend(&claude.rules);
        inventory.extend(&claude.inventory);
        for path in foreign::unread_files().map(|it| project_root.join(it)).filter(|it| it.exists())
        {
            let reason = "a project's rules and hooks are read from .belay and .claude only";
            inventory.unused(Subject::Settings, &path, reason);
        }
        settings.rules.add(Rules::allowing(saved_rules), Rule::SAVED);
        settings.hooks = [user.hooks, project.hooks].concat();
        // A hook that the user has imported may be the project's too, and runs once.
        let new = claude.hooks.into_iter().filter(|hook| !settings.hooks.contains(hook));
        settings.hooks.extend(Vec::from_iter(new));
        settings.hooks.iter_mut().for_each(|hook| hook.pin_scripts(project_root));
        settings.sandbox = SandboxSettings {
            enabled: project.sandbox.enabled.or(user.sandbox.enabled),
            network: project.sandbox.network.or(user.sandbox.network),
            writable: [user.sandbox.writable, project.sandbox.writable].concat(),
            hosts: [user.sandbox.hosts, project.sandbox.hosts, grants.hosts()?].concat(),
            hidden: folders.private().into(),
            read_only: settings.permission_files(project_root),
            unwritable: settings.rules.unwritable().cloned().collect(),
            visible: Vec::new(),
        };
        Ok(Self { trusted: trusted && fault.is_none(), fault, inventory, ..settings })
    }

    /// Records that the file at `path`, which holds `source` and has parsed to these settings, is in effect.
    fn describe(&self, source: &str, path: &Path, inventory: &mut Inventory) {
        let keys = Vec::from_iter(
            parse_toml::<toml::Table>(source, path)
                .unwrap_or_default()
                .into_iter()
                .map(|(key, _)| key),
        );
        if path.is_file() {
            let keys = if keys.is_empty() { "no settings".to_owned() } else { keys.join(", ") };
            inventory.used(Subject::Settings, path, keys);
        }
        for reason in self.rules.iter().filter_map(|(effect, rule)| rule.idle_reason(effect)) {
            inventory.unused(Subject::Settings, path, reason);
        }
    }

    /// Takes the `user`'s key and headers from each profile that the `project` points at another
    /// server. The project's own stay.
    fn without_moved_keys(mut self, user: &Self, project: &Self) -> Self {
        for name in user.providers.keys() {
            let origin = |settings: &Self| {
                Some(settings.address_of(name, &ModelChoice::default()).ok()?.base_url.origin())
            };
            if origin(&self) != origin(user)
                && let Some(profile) = self.providers.get_mut(name)
            {
                let own = project.providers.get(name).cloned();
                (profile.api_key_command, profile.api_key_env, profile.headers) = own
                    .map(|it| (it.api_key_command, it.api_key_env, it.headers))
                    .unwrap_or_default();
            }
        }
        self
    }

    /// Lays the environment variables that stand for settings, such as `BELAY_MODE`, over them. The
    /// variables that choose a model are read with the flags, into a `ModelChoice`.
    pub fn with_variables(mut self, variables: &[(OsString, OsString)]) -> Result<Self> {
        fn one_of<T: ValueEnum>(name: &str, value: &str) -> Result<T> {
            T::from_str(value, false).map_err(|_| {
                let known = T::value_variants().iter().filter_map(T::to_possible_value);
                let known = Vec::from_iter(known.map(|it| it.get_name().to_owned())).join(", ");
                anyhow!("{name} is `{value}`, but must be one of {known}")
            })
        }

        for (name, value) in variables {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
            match name {
                // Unlike the other variables, an empty `BELAY_VERIFY` counts: it turns the check off.
                "BELAY_VERIFY" => self.verify = Some(value.to_owned()),
                _ if value.is_empty() => {}
                "BELAY_MODE" => {
                    self.mode = Some(one_of(name, value)?);
                    // The variable goes before `plan = true` in a file, which would mean plan mode.
                    self.plan.take_if(|plans| *plans);
                }
                "BELAY_APPROVAL" => self.approval = Some(one_of(name, value)?),
                "BELAY_WITH" => self.with = Some(value.to_owned()),
                _ => {}
            }
        }
        Ok(self)
    }

    /// Reads the files that trusting the project would put into effect.
    pub fn files_to_trust(folders: &Folders, project_root: &Path) -> Result<ProjectFiles> {
        ProjectFiles::read(project_root, &read_toml::<Self>(&folders.config_file())?.hooks)
    }

    /// Returns the files that decide what Belay runs: the project's settings, its MCP servers, its
    /// commands and subagents, and the hooks' scripts. Each is listed both as it is named and with links resolved.
    pub fn permission_files(&self, root: &Path) -> Vec<PathBuf> {
        let scripts = self.hooks.iter().flat_map(|hook| hook.scripts(root));
        let names = [[project::CONFIG, project::SERVERS], claude::FILES, DEFINITIONS];
        let named = scripts.chain(names.as_flattened().iter().map(|name| root.join(name)));
        named.flat_map(|path| path.canonicalize().into_iter().chain([path])).collect()
    }
}

/// Merges `over` into `under`. Tables are merged recursively, and any other value is replaced.
fn overlay(under: &mut toml::Table, over: toml::Table) {
    for (key, value) in over {
        match (under.get_mut(&key), value) {
            (Some(toml::Value::Table(under)), toml::Value::Table(over)) => overlay(under, over),
            (_, value) => _ = under.insert(key, value),
        }
    }
}
