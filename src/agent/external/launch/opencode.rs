//! opencode runs a plugin of Belay's, and none of the project's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

use super::Launch;
use crate::agent::external::items;
use crate::project::sensitive_globs;

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const RETRIES: &str = "npm_config_fetch_retries";

pub fn prepare(launch: &mut Launch) -> Result<()> {
    if let Some(path) = plugin_of_project(launch) {
        bail!(
            "it would run {} unasked, whatever it is told. Move that away, or use another agent",
            path.display()
        );
    }
    // Before any plugin it installs a package, which without a network would take over a minute.
    // The plugin keeps the borrowed setting from its commands.
    let borrowed = launch.variable(RETRIES).is_none().then_some(RETRIES);
    borrowed.into_iter().for_each(|name| launch.set(name, "0"));

    let own = launch.variable(CONFIG).map(|own| parse(&own.to_string_lossy()));
    let mut config = own.transpose().context(format!("{CONFIG} is not valid"))?.unwrap_or_default();
    let plugin = launch.write("belay.mjs", include_str!("opencode.mjs"))?;
    let sensitive: Vec<_> = sensitive_globs().collect();
    let options = json!({ "sensitive": sensitive, "borrowed": borrowed.as_slice() });
    let plugins = config.entry("plugin").or_insert(Value::Null);
    *plugins = [items(plugins), &[json!([plugin, options])]].concat().into();
    launch.set(CONFIG, Value::Object(config).to_string());
    Ok(())
}

/// A file of the project's that is a plugin or names one. opencode loads these even when it is
/// told to leave the project's config alone.
fn plugin_of_project(launch: &Launch) -> Option<PathBuf> {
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
    let Some(Ok(bytes)) = config.is_file().then(|| fs::read(config)) else { return false };
    let text = String::from_utf8_lossy(&bytes);
    match parse(&text) {
        Ok(config) => {
            let is_set = |key| config.get(key).is_some_and(|list| *list != json!([]));
            is_set("plugin") || is_set("plugins")
        }
        // Its own parser may accept what this one does not.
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
            assert_eq!(plugin_of_project(&launch), is_plugin.then_some(path));
        }
    }
}
