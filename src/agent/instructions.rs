//! Building the system prompt, which happens once, when a conversation begins.

use anyhow::{Context, Result};

use crate::agent::env::Env;
use crate::config::Folders;
use crate::model::RULES;
use crate::process::Jobs;
use crate::project::{self, Project};
use crate::tools;
use crate::tools::skills::Skills;
use crate::util::blocking;

/// What a model or an external agent is told in a worktree that Belay has made.
pub const IN_WORKTREE: &str = "You work in a worktree: a copy of the user's project, from which the \
    user will take your changes, committed or not. Change nothing in the original. Others may be \
    running servers, so use the ten ports from $BELAY_PORT on.";

/// A few lines on what kind of project this is, and how it is tested.
pub fn summary(project: &Project, jobs: &Jobs) -> String {
    project.summary(tools::test_command(project, jobs.environment()).as_deref())
}

/// Builds the [`system_prompt`] for this agent, on a blocking thread.
pub async fn build(env: &Env) -> Result<String> {
    let (services, folders) = (env.services.clone(), env.selector.providers().folders.clone());
    blocking(move || system_prompt(&services.project, &services.jobs, &folders, &services.skills))
        .await
}

/// Joins the project's summary, Belay's rules or the user's `system.md`, the project's own rules, its memory
/// and the list of skills. This blocks.
pub fn system_prompt(
    project: &Project,
    jobs: &Jobs,
    folders: &Folders,
    skills: &Skills,
) -> Result<String> {
    let mut prompt = format!("{}\n\n{}", summary(project, jobs), rules(folders)?.trim());
    if project.origin().is_some() {
        prompt += &format!("\n\n{IN_WORKTREE}");
    }
    if let Some((path, rules)) = project.instructions_in(project.root()) {
        prompt += &format!(
            "\n\nThe project's own instructions, from {}:\n\n{rules}",
            project.display(&path)
        );
    }
    if let Some(memory) = project.memory() {
        prompt += &format!("\n\nRemembered from earlier conversations:\n\n{memory}");
    }
    if !skills.found.is_empty() {
        prompt += &format!("\n\nSkills, for load_skill:\n\n{}", skills.list().trim_end());
    }
    Ok(prompt)
}

/// The user's `system.md` if it exists, and otherwise Belay's built-in rules.
fn rules(folders: &Folders) -> Result<String> {
    let path = folders.system_prompt_file();
    if !path.exists() {
        return Ok(RULES.to_owned());
    }
    project::read_text_lf(&path).with_context(|| format!("cannot read {}", path.display()))
}
