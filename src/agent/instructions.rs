//! The system prompt. It is built once, when a conversation begins.

use anyhow::{Context, Result};

use crate::config::Folders;
use crate::project::{self, Project, TextFile};
use crate::skills::Skills;

const RULES: &str = include_str!("../../assets/prompts/system.md");

/// The project's summary, Belay's rules or the user's `system.md`, and the project's own rules.
pub fn system_prompt(project: &Project, folders: &Folders, skills: &Skills) -> Result<String> {
    let mut prompt = format!("{}\n\n{}", project.summary(), rules(folders)?.trim());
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

fn rules(folders: &Folders) -> Result<String> {
    let path = folders.system_prompt_file();
    let unreadable = || format!("cannot read {} as text", path.display());
    match project::read_file(&path).with_context(unreadable)? {
        Some(own) => {
            Ok(TextFile::decode(&own).with_context(unreadable)?.text().replace("\r\n", "\n"))
        }
        None => Ok(RULES.to_owned()),
    }
}
