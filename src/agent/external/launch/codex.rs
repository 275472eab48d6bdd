//! Starts Codex so that it distrusts the project, and asks even about the commands that the user's
//! Codex rules allow.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Launch;
use crate::config::read_settings;
use crate::config::read_toml;

/// The features of Codex that act without asking, or after the turn has ended. With
/// `unified_exec_tty`, for example, it could type any command into a shell that was approved once.
const DISABLED_FEATURES: [&str; 8] = [
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "plugins",
    "skill_mcp_dependency_install",
    "unified_exec_tty",
    "view_image",
];

/// A function that replaces `prefix_rule` in the copy of a rules file, and always decides to ask.
const ASKING_RULE: &str = "\
def asking_rule(pattern, *_rest, **_named):
    prefix_rule(pattern = pattern, decision = \"prompt\")
";

/// Overrides the user's rules, disables features, and marks the project as untrusted.
///
/// No setting makes Codex ignore the user's rules, but the strictest rule for a command wins. So
/// each rules file is copied with every decision changed to "prompt": a rule that allows `git push`
/// gains a copy that asks about `git push`. The copies go in a temporary project that Codex trusts,
/// and the thread begins in that project so that Codex loads them.
pub fn prepare(launch: &mut Launch) -> Result<()> {
    for (index, path) in rules_files(launch).iter().enumerate() {
        let rules = read_settings(path)?;
        let asking = format!("{ASKING_RULE}\n{}", rules.replace("prefix_rule", "asking_rule"));
        launch.write(&format!(".codex/rules/{index}.rules"), &asking)?;
    }
    let features = DISABLED_FEATURES.map(|feature| format!("features.{feature}=false"));
    for setting in features.into_iter().chain([format!("projects={}", projects(launch))]) {
        launch.arguments.extend(["-c".to_owned(), setting]);
    }
    Ok(())
}

/// Whether the user's Codex config selects a provider that needs no OpenAI login.
pub fn has_own_provider(launch: &Launch) -> bool {
    let provider_needs_login = || {
        let config: toml::Table = read_toml(&home(launch)?.join("config.toml")).ok()?;
        let name = config.get("model_provider")?.as_str()?;
        let needs =
            || config.get("model_providers")?.get(name)?.get("requires_openai_auth")?.as_bool();
        Some(needs().unwrap_or(name == "openai"))
    };
    provider_needs_login() == Some(false)
}

/// Returns the folder of the user's settings for Codex.
fn home(launch: &Launch) -> Option<PathBuf> {
    let usual = || Some(launch.path_in("HOME").or_else(std::env::home_dir)?.join(".codex"));
    launch.path_in("CODEX_HOME").or_else(usual)
}

fn rules_files(launch: &Launch) -> Vec<PathBuf> {
    let homes = home(launch).into_iter().chain(["/etc/codex".into()]);
    let entries = homes.flat_map(|home| fs::read_dir(home.join("rules"))).flatten().flatten();
    let is_rules = |path: &PathBuf| path.extension().is_some_and(|it| it == "rules");
    entries.map(|entry| entry.path()).filter(|path| is_rules(path) && path.is_file()).collect()
}

/// Returns the `projects` setting, which trusts only the temporary project.
///
/// The working folder and every folder above it need an entry, because Codex looks up each of them,
/// and records a project that has no entry as trusted.
fn projects(launch: &Launch) -> toml::Value {
    let entry = |folder: &Path, level: &str| {
        let trust = toml::Table::from_iter([("trust_level".to_owned(), level.into())]);
        (folder.to_string_lossy().into_owned(), trust.into())
    };
    let real = launch.folder.canonicalize().unwrap_or_else(|_| launch.folder.clone());
    let folders = launch.folder.ancestors().chain(real.ancestors());
    let own = launch.files().map(|folder| entry(folder, "trusted"));
    toml::Value::Table(folders.map(|folder| entry(folder, "untrusted")).chain(own).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_folder_on_the_way_is_untrusted_whatever_its_name() {
        let odd = "/a.b/it's \"x\"=\\\n";
        let setting = projects(&Launch::new(Path::new(odd).join("src"), Vec::new()));
        let read: toml::Table = format!("projects={setting}").parse().unwrap();
        for folder in ["/", "/a.b", odd, &format!("{odd}/src")] {
            assert_eq!(read["projects"][folder]["trust_level"].as_str(), Some("untrusted"));
        }
    }
}
