//! Building the system prompt, which happens once, when a conversation begins.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::{Situation, instructions};
use crate::agent::env::Env;
use crate::config::Folders;
use crate::git;
use crate::model::RULES;
use crate::process::Jobs;
use crate::project::{self, Instructions, Project};
use crate::tools::{self, Services};
use crate::util::{blocking, text};

/// How long the first request waits for `git status`, which is slow in a very large repository.
const GIT_WAIT: Duration = Duration::from_secs(1);
const MAX_UNCOMMITTED: usize = 5;

/// What a model or an external agent is told in a worktree that Belay has made.
pub const IN_WORKTREE: &str = "You work in a worktree: a copy of the user's project, from which the \
    user will take your changes, committed or not. Change nothing in the original. Others may be \
    running servers, so use the ten ports from $BELAY_PORT on.";

/// A few lines on what kind of project this is, and how it is tested.
pub fn summary(project: &Project, jobs: &Jobs) -> String {
    project.summary(tools::test_command(project, jobs.environment()).as_deref())
}

/// Builds the [`system_prompt`] for this agent.
pub async fn build(env: &Env) -> Result<String> {
    let (services, folders) = (env.services.clone(), env.selector.providers().folders.clone());
    let (Services { project, jobs, .. }, git) = (services.clone(), timely_git_state(&env.services));
    let summary = blocking(move || Ok(summary(&project, &jobs)));
    let (git, summary, instructions, situation) =
        tokio::join!(git, summary, instructions::read(env, Vec::new()), Situation::of(env));
    let facts = Facts { summary: summary?, situation, git: git?, instructions: instructions? };
    blocking(move || system_prompt(&services, &folders, &facts)).await
}

/// The [`git_state`], without the changes if git is slow to list them.
async fn timely_git_state(services: &Services) -> Result<String> {
    let (project, git) = (services.project.clone(), services.git.clone());
    let limit = CancellationToken::new();
    let cancel = limit.clone();
    let mut state = pin!(blocking(move || Ok(git_state(&project, &git, &cancel))));
    if let Ok(state) = tokio::time::timeout(GIT_WAIT, &mut state).await {
        return state;
    }
    limit.cancel();
    state.await
}

/// The parts of a system prompt that take time to find out.
pub struct Facts {
    summary: String,
    situation: Situation,
    git: String,
    instructions: Instructions,
}

impl Facts {
    /// Finds them one after another. This blocks.
    pub fn gather(services: &Services, situation: Situation) -> Self {
        let Services { project, jobs, library, git, .. } = services;
        Self {
            summary: summary(project, jobs),
            situation,
            git: git_state(project, git, &CancellationToken::new()),
            instructions: Instructions::read(&library.reader, &[]),
        }
    }
}

/// Joins the `facts`, Belay's rules or the user's `system.md`, the project's memory, and the lists of
/// skills and subagents. This blocks.
pub fn system_prompt(services: &Services, folders: &Folders, facts: &Facts) -> Result<String> {
    let (Services { project, library, .. }, rules) = (services, rules(folders)?);
    let Facts { summary, situation, git, instructions } = facts;
    let mut prompt = format!("{summary}\n\n{}\n\n{}\nGit: {git}", rules.trim(), situation.text());
    if project.origin().is_some() {
        prompt += &format!("\n\n{IN_WORKTREE}");
    }
    let extensions = library.get();
    for (heading, section) in [
        (Instructions::HEADING, instructions.text()),
        ("Remembered from earlier conversations", project.memory().unwrap_or_default()),
        ("Skills, for load_skill", extensions.skills.list_for_model()),
        ("Subagents, for the `agent` of delegate", extensions.subagents.list()),
    ] {
        if !section.is_empty() {
            prompt += &format!("\n\n{heading}:\n\n{}", section.trim_end());
        }
    }
    Ok(prompt)
}

/// The branch, and the files with changes that the model did not make and must not undo.
fn git_state(project: &Project, git: &git::Reader, cancel: &CancellationToken) -> String {
    let Some(branch) = git.branch() else { return "no repository.".to_owned() };
    let changed = match git.open_until(cancel).and_then(|git| git.status()) {
        Ok(status) if status.entries.is_empty() => ", clean".to_owned(),
        Ok(status) => {
            let names = status.entries.iter().map(|it| project.printable(&it.path));
            format!(", with uncommitted changes in {}", text::some_of(names, MAX_UNCOMMITTED))
        }
        Err(_) => String::new(),
    };
    format!("on {branch}{changed} at the start.")
}

/// The user's `system.md` if it exists, and otherwise Belay's built-in rules.
fn rules(folders: &Folders) -> Result<String> {
    let path = folders.system_prompt_file();
    if !path.exists() {
        return Ok(RULES.to_owned());
    }
    project::read_text_lf(&path).with_context(|| format!("cannot read {}", path.display()))
}
