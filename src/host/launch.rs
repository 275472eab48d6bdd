//! Laying a launch's options over the settings, and starting the agent.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Environment, WorkerChoice, log};
use crate::agent::{
    self, Budget, CheckCommand, CheckOptions, Children, Handle, OutputSchema, Selection, Setup,
};
use crate::config::{Grants, Rule, Rules, Settings};
use crate::history::conversation;
use crate::history::reader::Reader;
use crate::history::worktree::Worktree;
use crate::pipeline::{AllowedHosts, Permissions};
use crate::process::sandbox::Sandbox;
use crate::project::Project;
use crate::protocol::{Approval, Client, Mode, Op, encoding};
use crate::tools::{Services, mcp};

/// What the user asks for in one launch. Whatever is left out falls back to the settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchSpec {
    pub worker: WorkerChoice,
    pub mode: Option<Mode>,
    /// `Some(true)` starts with a plan. `Some(false)` never does, even on a complex task.
    pub plan: Option<bool>,
    pub approval: Option<Approval>,
    /// More allow rules, for this run alone.
    pub allow: Vec<Rule>,
    /// Whether every command runs in the sandbox.
    pub sandbox: bool,
    /// The check. A blank one turns off that of the settings.
    pub verify: Option<String>,
    pub verify_attempts: Option<NonZeroU32>,
    /// The JSON Schema that each answer must fit.
    pub output_schema: Option<serde_json::Value>,
    pub no_web: bool,
    /// Whether rewind watches what commands change.
    pub observe: Option<bool>,
    pub budget: Budget,
    /// Files that go with the first prompt.
    #[serde(with = "encoding::paths")]
    pub attachments: Vec<PathBuf>,
    /// The conversation to go on with: `latest`, an id, or the start of one.
    pub resume: Option<String>,
}

/// Who is at the other end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrontendKind {
    /// The full screen, which has a file viewer.
    Workspace,
    /// Somebody who answers line by line, or through an editor.
    Lines,
    /// Nobody for now. A review waits until somebody attaches.
    Detached,
    /// Nobody, so whatever needs approval is rejected.
    Unattended,
}

/// An agent that waits for its first op.
pub struct Launched {
    /// For the first front end.
    pub client: Client,
    /// For any later one.
    pub handle: Handle,
    pub reader: Reader,
}

/// Starts an agent.
pub async fn launch(setup: Setup) -> Result<Launched> {
    let Services { git, redactor, .. } = &setup.services;
    log::redact_with(redactor);
    let reader = Reader::new(setup.history.clone(), git.clone(), redactor.clone());
    let ([client], handle) = agent::spawn(setup).await?;
    Ok(Launched { client, handle, reader })
}

impl LaunchSpec {
    /// Gathers all that an agent starts with. This opens the stores, and starts the MCP servers on the
    /// current runtime.
    pub fn setup(
        &self,
        environment: &Environment,
        selection: Selection,
        frontend: FrontendKind,
    ) -> Result<Setup> {
        self.setup_with_id(conversation::new_id(), environment, selection, frontend)
    }

    /// Like [`Self::setup`], with the id that the conversation gets if it is a new one.
    pub(super) fn setup_with_id(
        &self,
        new_id: String,
        environment: &Environment,
        selection: Selection,
        frontend: FrontendKind,
    ) -> Result<Setup> {
        let Environment { settings, project, .. } = environment;
        if let Some(fault) = &settings.fault {
            bail!("{fault}");
        }
        let lease = environment.worktree.as_ref().map(Worktree::lease).transpose()?;
        let mut notices = Vec::from_iter(environment.trust_notice());
        notices.extend(environment.first_use_notice());
        notices.extend(settings.inventory.notices());
        let mut history = environment.history(self.observe, self.resume.as_deref())?;
        let resume = self.resume.as_ref().map(|name| history.store.find(name, project.root()));
        let resume = resume.transpose()?.map(|summary| summary.id);
        let stored = resume.as_ref().map(|id| history.store.recipient(id)).transpose()?.flatten();
        let is_picked = self.worker.inherited.as_ref().is_some_and(|it| it.is_picked)
            || stored.is_some_and(|it| it.is_own_choice);
        let (id, mut environment) = (resume.as_ref().unwrap_or(&new_id), environment.clone());
        history.project =
            Project::clone(project).with_scratch(history.store.open_scratch(id)?).into();
        environment.project = history.project.clone();
        let environment = &environment;
        let services = self.services(environment, &selection, &mut notices)?;
        let mut permissions = self.permissions(environment, services.jobs.environment().to_vec());
        permissions.hosts.keep_in(history.store.hosts_file(id));
        let plan = self.plan.or(settings.plan);
        Ok(Setup {
            selection,
            is_picked,
            providers: environment.providers(self.worker.model.clone()),
            agents: environment.agents(),
            history,
            mode: self.mode(settings),
            approval: self.approval(settings),
            permissions,
            services,
            check: self.check(settings),
            output_schema: self
                .output_schema
                .as_ref()
                .map(OutputSchema::new)
                .transpose()?
                .map(Arc::new),
            budget: self.budget,
            plans_complex_tasks: matches!(frontend, FrontendKind::Workspace | FrontendKind::Lines)
                && plan != Some(false),
            has_viewer: frontend == FrontendKind::Workspace,
            replays_all: frontend == FrontendKind::Lines,
            is_attended: frontend != FrontendKind::Unattended,
            resume,
            new_id,
            attachments: self.attachments.clone(),
            notices,
            worktree: environment.worktree.clone().zip(lease),
            children: self.children(environment),
        })
    }

    /// How the agent's children are made. They get the same limits, but no check of their own, and no
    /// added folders, which they would all share.
    fn children(&self, environment: &Environment) -> Children {
        let (attachments, resume, worker) = Default::default();
        let spec = Self {
            verify: Some(String::new()),
            output_schema: None,
            plan: Some(false),
            attachments,
            resume,
            worker,
            ..self.clone()
        };
        let parent = environment.clone();
        let setup = move |worktree: &Worktree, selection| {
            let environment = parent.at(&worktree.folder_for(&parent.project), &[])?;
            let (own, parents) = (&environment.settings, &parent.settings);
            let is_guarded = own.hooks.len() >= parents.hooks.len()
                && own.sandbox.enabled == parents.sandbox.enabled;
            ensure!(
                is_guarded,
                "the project's settings are not the trusted ones in this worktree, so it would run without their hooks or their sandbox"
            );
            Ok(Setup {
                is_picked: true,
                ..spec.setup(&environment, selection, FrontendKind::Detached)?
            })
        };
        let parent = environment.clone();
        Children { recipe: Arc::new(move || parent.recipe()), setup: Arc::new(setup) }
    }

    /// The same options, fit to be written to a file.
    pub fn without_password(mut self) -> Self {
        let url = &mut self.worker.model.base_url;
        if let Some(mut parsed) = url.as_deref().and_then(|url| reqwest::Url::parse(url).ok())
            && parsed.password().is_some()
        {
            _ = parsed.set_password(None);
            *url = Some(parsed.into());
        }
        self
    }

    /// Whether these options ask for something that an agent launched with `running` lacks, and cannot be
    /// given by an op. The mode and the approval mode can.
    pub fn asks_more_than(&self, running: &Self) -> bool {
        fn differs<T: PartialEq + Default>(given: &T, running: &T) -> bool {
            *given != T::default() && given != running
        }
        let (given, own) = (self.clone().without_password().worker.model, &running.worker.model);
        let names_other_model = self.worker.model.is_by_flag()
            && (differs(&given.provider, &own.provider)
                || differs(&given.base_url, &own.base_url)
                || differs(&given.model, &own.model));
        names_other_model
            || differs(&self.worker.with, &running.worker.with)
            || differs(&self.allow, &running.allow)
            || differs(&self.sandbox, &running.sandbox)
            || differs(&self.verify, &running.verify)
            || differs(&self.verify_attempts, &running.verify_attempts)
            || differs(&self.output_schema, &running.output_schema)
            || differs(&self.no_web, &running.no_web)
            || differs(&self.observe, &running.observe)
            || differs(&self.budget, &running.budget)
            || !self.attachments.is_empty()
    }

    /// The ops that give a running agent the mode, the approval mode and the effort of these options.
    pub fn as_ops(&self) -> impl Iterator<Item = Op> {
        let mode = self.mode.or(self.plan.and_then(|plans| plans.then_some(Mode::Plan)));
        let effort = self.worker.model.effort.map(Op::SetEffort);
        [mode.map(Op::SetMode), self.approval.map(Op::SetApproval), effort].into_iter().flatten()
    }

    /// The mode to start in. Options go before settings, and `plan` makes agent mode plan mode.
    pub fn mode(&self, settings: &Settings) -> Mode {
        match (self.mode, self.plan, settings.plan) {
            (Some(Mode::Agent), Some(true), _) => Mode::Plan,
            (Some(mode), ..) => mode,
            (None, Some(true), _) | (None, None, Some(true)) => Mode::Plan,
            (None, Some(false), _) if settings.mode == Some(Mode::Plan) => Mode::Agent,
            (None, ..) => settings.mode.unwrap_or_default(),
        }
    }

    pub fn check(&self, settings: &Settings) -> CheckOptions {
        let command = match self.verify.as_ref().or(settings.verify.as_ref()) {
            None => CheckCommand::Unset,
            Some(line) if line.trim().is_empty() => CheckCommand::Off,
            Some(line) => CheckCommand::Line(line.clone()),
        };
        let attempts = self.verify_attempts.or(settings.verify_attempts);
        CheckOptions {
            command,
            attempts: attempts.map_or(CheckOptions::default().attempts, Into::into),
        }
    }

    pub fn approval(&self, settings: &Settings) -> Approval {
        self.approval.or(settings.approval).unwrap_or_default()
    }

    /// The rules, hooks and sandbox in force. Commands in the sandbox get these `variables`.
    pub fn permissions(
        &self,
        environment: &Environment,
        variables: Vec<(OsString, OsString)>,
    ) -> Permissions {
        let Environment { settings, folders, project, .. } = environment;
        let mut rules = settings.rules.clone();
        rules.add(Rules::allowing(self.allow.clone()), "--allow");
        let others = project.origins().map(|origin| origin.root());
        let roots =
            BTreeSet::from_iter(others.chain([project.root(), project.main_root()])).into_iter();
        Permissions {
            own_rules: Vec::new(),
            rules: Arc::new(Mutex::new(rules)),
            grants: Some(Grants::of(folders, &**project)),
            hosts: AllowedHosts::new(&settings.sandbox.hosts),
            hooks: settings.hooks.clone(),
            permission_files: roots.flat_map(|root| settings.permission_files(root)).collect(),
            sandbox: Some(Sandbox::new(project.clone(), settings.sandbox.clone(), variables)),
            sandbox_all: self.sandbox || settings.sandbox.enabled == Some(true),
        }
    }

    /// A broken list of servers or a broken skill does not stop the launch, but adds to `notices`.
    fn services(
        &self,
        environment: &Environment,
        selection: &Selection,
        notices: &mut Vec<String>,
    ) -> Result<Services> {
        let Environment { settings, folders, project, .. } = environment;
        let (jobs, endpoint) =
            (environment.jobs()?, selection.model.as_ref().map(|it| it.endpoint()));
        jobs.redactor().learn_keys(endpoint.and_then(|endpoint| endpoint.key.as_ref()));
        // A broken entry is named when its server fails to start.
        notices.extend(environment.server_list().files.notices());
        let mut servers = environment.servers();
        // An agent with no worker only lands, checks, or directs others that have their own servers.
        servers.retain(|_, _| selection.model.is_some() || selection.agent.is_some());
        let later = environment.clone();
        let reread = move || later.reread_servers();
        let servers = mcp::Servers::start(servers, project.root(), folders, &jobs, reread);
        let library = environment.library();
        notices.extend(library.get().inventory.notices());
        let settings = Settings { no_web: self.no_web || settings.no_web, ..settings.clone() };
        Ok(Services { mcp: servers, ..Services::new(library, jobs, &settings, endpoint) })
    }
}
