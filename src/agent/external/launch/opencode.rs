//! Starts opencode with Belay's plugin, `opencode.mjs`, and with no plugin of the project's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

use super::Launch;
use crate::config::read_settings;
use crate::project::sensitive_globs;
use crate::util::json::Lenient;

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const RETRIES: &str = "npm_config_fetch_retries";

/// Adds Belay's plugin to opencode's config. Fails if the project has a plugin of its own.
pub fn prepare(launch: &mut Launch) -> Result<()> {
    if let Some(path) = project_plugin(launch) {
        bail!(
            "it would run {} unasked, whatever it is told. Move that away, or use another agent",
            path.display()
        );
    }
    // opencode installs an npm package before it loads any plugin, and without a network npm's
    // retries take over a minute. Belay turns them off unless the user has set the variable, and
    // the plugin clears the variables in `borrowed` for the commands that opencode runs.
    let borrowed = launch.variable(RETRIES).is_none().then_some(RETRIES);
    borrowed.into_iter().for_each(|name| launch.set(name, "0"));

    let own = launch.variable(CONFIG).map(|own| parse(&own.to_string_lossy()));
    let mut config = own.transpose().context(format!("{CONFIG} is not valid"))?.unwrap_or_default();
    let plugin = launch.write("belay.mjs", include_str!("opencode.mjs"))?;
    let sensitive: Vec<_> = sensitive_globs().collect();
    let options = json!({ "sensitive": sensitive, "borrowed": borrowed.as_slice() });
    let plugins = config.entry("plugin").or_insert(Value::Null);
    *plugins = [plugins.items(), &[json!([plugin, options])]].concat().into();
    launch.set(CONFIG, Value::Object(config).to_string());
    Ok(())
}

/// Finds a file in the project that is a plugin or names one. opencode loads such plugins even when
/// it is told to ignore the project's config.
fn project_plugin(launch: &Launch) -> Option<PathBuf> {
    let home = launch.path_in("HOME");
    for folder in launch.folder.ancestors().take_while(|&it| Some(it) != home.as_deref()) {
        let own = folder.join(".opencode");
        let scripts = ["plugin", "plugins"].into_iter().flat_map(|it| fs::read_dir(own.join(it)));
        let mut scripts = scripts.flatten().flatten().map(|entry| entry.path());
        let configs = ["opencode.json", "opencode.jsonc"].map(|it| [folder.join(it), own.join(it)]);
        let found = scripts
            .find(|path| path.to_str().is_some_and(|it| it.ends_with(".js") || it.ends_with(".ts")))
            .or_else(|| configs.into_iter().flatten().find(|path| may_name_plugin(path)));
        if found.is_some() || folder.join(".git").exists() {
            return found;
        }
    }
    None
}

fn may_name_plugin(config: &Path) -> bool {
    let text = match config.is_file().then(|| read_settings(config)) {
        Some(Ok(text)) => text,
        unread => return unread.is_some(),
    };
    match parse(&text) {
        Ok(config) => {
            let is_set = |key| config.get(key).is_some_and(|list| *list != json!([]));
            is_set("plugin") || is_set("plugins")
        }
        // opencode's parser may accept what this one rejects, so any text that could spell the key
        // counts.
        Err(_) => text.contains("plugin") || text.contains("\\u"),
    }
}

fn parse(config: &str) -> Result<Map<String, Value>> {
    Ok(jsonc_parser::parse_to_serde_value(config, &Default::default())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_plugins_of_a_project_from_a_folder_below() {
        for (name, content, is_plugin) in [
            (".opencode/plugins/a.ts", "", true),
            (".opencode/plugin/README.md", "", false),
            ("opencode.jsonc", "// mine\n{\"plug\\u0069n\": [\"a\"],}", true),
            (".opencode/opencode.json", r#"{"plugins": [{"package": "a"}]}"#, true),
            ("opencode.json", r#"{"plugin": [], "model": "plugin"}"#, false),
        ] {
            let project = tempfile::tempdir().unwrap();
            let path = project.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, content).unwrap();
            let launch = Launch::new(project.path().join("src"), Vec::new());
            assert_eq!(project_plugin(&launch), is_plugin.then_some(path));
        }
    }
}
