//! The flags and commands that decide what the agent may do.

mod rules;
mod trust;

use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::Usage;
use super::launch::{Environment, FrontendKind};
use crate::agent::Control;
use crate::config::{Grants, Rule, Rules};
use crate::pipeline::Permissions;
use crate::process::sandbox::Sandbox;
use crate::protocol::{Approval, Mode};

const DEFAULT_ATTEMPTS: u32 = 3;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Control")]
pub struct ControlArgs {
    /// What the agent may do
    #[arg(long)]
    pub mode: Option<Mode>,
    /// Start with a plan to accept
    #[arg(long, overrides_with = "no_plan")]
    pub plan: bool,
    /// Start at once, even on a complex task
    #[arg(long)]
    pub no_plan: bool,
    /// When it asks first
    #[arg(long)]
    pub approval: Option<Approval>,
    /// The same as --approval yolo
    #[arg(short, long)]
    pub yes: bool,
    /// Run commands that start with these words without asking
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<Rule>,
    /// Run every command in the sandbox
    #[arg(long)]
    pub sandbox: bool,
    /// Run this when the agent thinks it is done, and send a failure back to it
    #[arg(long, value_name = "COMMAND", help_heading = "Checks")]
    pub verify: Option<String>,
    /// Give up after this many failed checks [default: 3]
    #[arg(long, value_name = "N", help_heading = "Checks")]
    pub verify_attempts: Option<NonZeroU32>,
}

#[derive(Debug, clap::Subcommand)]
pub enum ControlCommand {
    /// Show the rules in force, or which one decides a command
    CommandRules(rules::RulesArgs),
    /// Show what the project's settings would run or change, and trust them
    Trust(trust::TrustArgs),
}

pub async fn run(environment: &Environment, command: ControlCommand) -> Result<u8> {
    match command {
        ControlCommand::CommandRules(args) => rules::run(environment, args).await,
        ControlCommand::Trust(args) => trust::run(environment, &args).await,
    }
}

impl ControlArgs {
    /// Also gives what the user should be told at the start.
    pub fn resolve(
        &self,
        environment: &Environment,
        front: FrontendKind,
    ) -> Result<(Control, Vec<String>)> {
        let settings = &environment.settings;
        if let Some(fault) = &settings.fault {
            anyhow::bail!("{fault}");
        }
        let approval = self.yes.then_some(Approval::Yolo).or(self.approval).or(settings.approval);
        let plan = (self.plan || self.no_plan).then_some(self.plan).or(settings.plan);
        let mode = match (self.mode, plan) {
            (Some(Mode::Agent), _) if self.plan => Mode::Plan,
            (Some(mode), _) => mode,
            (None, Some(true)) => Mode::Plan,
            (None, _) => settings
                .mode
                .filter(|&mode| mode != Mode::Plan || !self.no_plan)
                .unwrap_or_default(),
        };
        let check = self.verify.as_ref().or(settings.verify.as_ref());
        let check = check.filter(|line| !line.trim().is_empty());
        ensure!(
            check.is_some() || self.verify_attempts.is_none(),
            Usage("--verify-attempts needs a check: pass --verify COMMAND".to_owned())
        );
        ensure!(
            self.verify.is_none() || mode != Mode::Ask || front == FrontendKind::Workspace,
            Usage("--verify cannot work in ask mode, which runs no commands".to_owned())
        );
        let attempts = self.verify_attempts.or(settings.verify_attempts);
        let control = Control {
            mode,
            approval: approval.unwrap_or_default(),
            permissions: self.permissions(environment)?,
            plans_complex_tasks: front != FrontendKind::Unattended && plan != Some(false),
            verify: check.map(|line| (line.clone(), attempts.map_or(DEFAULT_ATTEMPTS, Into::into))),
            ..Control::default()
        };
        Ok((control, Vec::from_iter(trust::notice(settings))))
    }

    fn permissions(&self, environment: &Environment) -> Result<Permissions> {
        let Environment { settings, folders, project, .. } = environment;
        let mut rules = settings.rules.clone();
        rules.add(Rules { allow: self.allow.clone(), deny: Vec::new() }, "--allow");
        let variables = environment.variables()?;
        Ok(Permissions {
            rules: Arc::new(Mutex::new(rules)),
            grants: Some(Grants::of(folders, project.root())),
            hooks: settings.hooks.clone(),
            permission_files: settings.permission_files(project.root()),
            sandbox: Some(Sandbox::new(project.clone(), settings.sandbox.clone(), variables)),
            confines_all: self.sandbox || settings.sandbox.enabled == Some(true),
        })
    }
}
