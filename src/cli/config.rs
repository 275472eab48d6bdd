//! `belay config`: showing the settings in force, and changing the user's file. That file is changed
//! as plain TOML and not as settings, so that an invalid setting can be corrected.

mod in_force;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::{ArgMatches, FromArgMatches, Subcommand};
use toml_edit::{DocumentMut, Item, Key, Table, TableLike, Value};

use self::in_force::{InForce, Setting};
use super::flags::ProjectArgs;
use crate::config::{self, Folders, Settings};
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, outln};
use crate::frontend::tui::Preferences;
use crate::host::UsageError;
use crate::util::editor;

/// What to do, and for which project. Without an action, the settings are listed.
#[derive(Debug)]
pub struct Command(Action, ProjectArgs);

impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let action = matches.subcommand().map(|_| Action::from_arg_matches(matches)).transpose()?;
        Ok(Self(
            action.unwrap_or(Action::List { json: false }),
            ProjectArgs::from_arg_matches(matches)?,
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|command| *self = command)
    }
}

impl Subcommand for Command {
    fn augment_subcommands(command: clap::Command) -> clap::Command {
        Action::augment_subcommands(command)
            .subcommand_required(false)
            .arg_required_else_help(false)
    }

    fn augment_subcommands_for_update(command: clap::Command) -> clap::Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        Action::has_subcommand(name)
    }
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Print the value in force of one setting. Its source goes to standard error
    Get {
        /// Such as approval, or providers.work.model. Quote a part with a dot: 'a."b.c"'
        key: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Change one setting. Comments in the file stay
    Set {
        key: String,
        /// Text, or a TOML value such as true, 5 or '["a", "b"]'
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove one setting
    Unset { key: String },
    /// Print the values in force, each with its source
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Open the file in $EDITOR, and check it afterwards
    Edit,
    /// Print where the file is
    Path,
}

pub fn run(Command(action, project): Command) -> Result<()> {
    let folders = Folders::locate()?;
    let path = folders.config_file();
    let check = |source: &str| config::parse_toml::<Settings>(source, &path);
    match action {
        Action::Path => outln!("{}", path.display()),
        Action::List { json } => list(&project, json)?,
        Action::Get { key, json } => get(&project, &key, json)?,
        Action::Set { key, value } => {
            config::edit_toml(&path, |document| set_valid(document, &key, &value, &path))?;
            match check(&config::read_settings(&path)?) {
                Ok(settings) => warn_of_preference(&key, settings, &folders),
                Err(error) => errln!("Saved. The file still has a mistake: {error:#}"),
            }
            warn_if_overridden(&project, &key);
        }
        Action::Unset { key } => config::edit_toml(&path, |document| {
            let was_valid = check(&document.to_string()).is_ok();
            let (table, name) = table_of(document, &key)?;
            table
                .remove(&name)
                .ok_or_else(|| no_value(&key, &format!("is not set in {}", path.display())))?;
            if was_valid {
                check(&document.to_string()).context("nothing was changed")?;
            }
            Ok(())
        })?,
        Action::Edit => {
            config::create_private_folder(path.parent().unwrap_or(&path))?;
            editor::edit_in_place(&path, None)?;
            check(&config::read_settings(&path)?)?;
        }
    }
    Ok(())
}

fn list(project: &ProjectArgs, as_json: bool) -> Result<()> {
    let environment = project.environment()?;
    let settings = InForce::of(&environment)?.settings;
    if as_json {
        let source = |(key, it): (&Vec<_>, &Setting)| (dotted(key), it.sources.join(", ").into());
        let mut all = nested(settings.iter().map(|(key, it)| (&key[..], it)));
        all["sources"] = serde_json::Map::from_iter(settings.iter().map(source)).into();
        json::print(&all);
    } else {
        for (key, Setting { value, sources }) in &settings {
            outln!("{} = {value}  # {}", dotted(key), sources.join(", "));
        }
    }
    environment.trust_notice().iter().for_each(|notice| errln!("{notice}"));
    Ok(())
}

fn get(project: &ProjectArgs, key: &str, as_json: bool) -> Result<()> {
    let mut wanted = parts(key)?;
    let all = InForce::of(&project.environment()?)?;
    if wanted == ["sandbox"] && all.is_sandbox_a_flag {
        wanted.push("enabled".to_owned());
    }
    let found = Vec::from_iter(all.settings.iter().filter(|(key, _)| key.starts_with(&wanted)));
    match found[..] {
        [] => return Err(no_value(key, "is not set, and has no default")),
        _ if as_json => {
            json::print(&nested(found.iter().map(|&(key, it)| (&key[wanted.len()..], it))))
        }
        [(key, Setting { value, .. })] if *key == wanted => {
            outln!("{}", value.as_str().map_or_else(|| value.to_string(), String::from))
        }
        _ => found.iter().for_each(|(key, it)| outln!("{} = {}", dotted(key), it.value)),
    }
    let mut sources = Vec::new();
    for source in found.iter().flat_map(|(_, setting)| &setting.sources) {
        sources.extend(Some(source.as_str()).filter(|it| !sources.contains(it)));
    }
    errln!("Source: {}", sources.join(", "));
    Ok(())
}

/// Returns the values as JSON, with an object for each part of their keys.
fn nested<'a>(settings: impl Iterator<Item = (&'a [String], &'a Setting)>) -> serde_json::Value {
    let mut all = serde_json::Value::Null;
    for (key, setting) in settings {
        *key.iter().fold(&mut all, |outer, part| &mut outer[part]) =
            serde_json::json!(setting.value);
    }
    all
}

/// Returns the error for a `key` without a value: that there is no such key, or else its `state`.
fn no_value(key: &str, state: &str) -> anyhow::Error {
    match mistake_in(&format!("{key} = []")) {
        Some(mistake) if mistake.starts_with("unknown ") => anyhow!(mistake),
        _ => anyhow!("`{key}` {state}"),
    }
}

/// Returns what is wrong with a part of a file. The keys that it lacks may be in the rest.
fn mistake_in(part: &str) -> Option<String> {
    let error = config::parse_toml::<Settings>(part, Path::new("")).err()?.to_string();
    let (_line, mistake) = error.split_once(": ")?;
    (!mistake.starts_with("missing field")).then(|| mistake.to_owned())
}

/// Sets `key` in the `document` from `path`, unless that is a mistake. If the document has mistakes
/// already, the new setting is judged by itself.
fn set_valid(document: &mut DocumentMut, key: &str, value: &str, path: &Path) -> Result<()> {
    let check =
        |document: &DocumentMut| config::parse_toml::<Settings>(&document.to_string(), path);
    let was_valid = check(document).is_ok();
    let mut problem = None;
    // The value is tried as TOML first, and then as a string. For example, `model = 7` and
    // `verify = true` are invalid settings, so they are saved as "7" and "true".
    for reading in value.parse::<Value>().into_iter().chain([Value::from(value)]) {
        set(document, key, reading.clone())?;
        let mistake = match was_valid {
            true => check(document).err(),
            false => mistake_in(&format!("{key} = {reading}")).map(anyhow::Error::msg),
        };
        let Some(mistake) = mistake else { return Ok(()) };
        problem = problem.or(Some(mistake));
    }
    problem.map_or(Ok(()), |problem| Err(problem.context("nothing was changed")))
}

/// Says so if the setting that was just saved has no effect here.
fn warn_if_overridden(project: &ProjectArgs, key: &str) {
    let in_force =
        || InForce::of(&project.environment().ok()?).ok()?.settings.remove(&parts(key).ok()?);
    if let Some(source) = in_force().as_ref().and_then(Setting::overrider) {
        errln!("Saved. Here, the value from {source} goes first.");
    }
}

/// Warns if the theme or keymap that was just set cannot be loaded. This is not an error, as the
/// user may be about to write its file.
fn warn_of_preference(key: &str, settings: Settings, folders: &Folders) {
    let alone = match key {
        "theme" => Settings { keymap: None, ..settings },
        "keymap" => Settings { theme: None, ..settings },
        _ => return,
    };
    let mut problems = Vec::new();
    Preferences::default().load(&alone, folders, &mut problems);
    problems.iter().for_each(|problem| errln!("Saved. {problem}"));
}

fn parts(key: &str) -> Result<Vec<String>> {
    let parts = Key::parse(key).map_err(|_| {
        UsageError(format!("`{key}` is not a key. Write it like providers.work.model"))
    })?;
    Ok(parts.iter().map(|part| part.get().to_owned()).collect())
}

fn dotted(parts: &[String]) -> String {
    Vec::from_iter(parts.iter().map(|part| Key::new(part).to_string())).join(".")
}

/// Returns the table that holds `key`, creating the table if need be, and the key's last part.
fn table_of<'a>(
    document: &'a mut DocumentMut,
    key: &str,
) -> Result<(&'a mut dyn TableLike, String)> {
    let mut parts = parts(key)?;
    let name = parts.pop().unwrap_or_default();
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for part in parts {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let Some(inner) = table.entry(&part).or_insert(Item::Table(implicit)).as_table_like_mut()
        else {
            bail!("`{part}` is not a table");
        };
        table = inner;
    }
    Ok((table, name))
}

fn set(document: &mut DocumentMut, key: &str, mut value: Value) -> Result<()> {
    let (table, name) = table_of(document, key)?;
    match table.get_mut(&name).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => _ = table.insert(&name, Item::Value(value)),
    }
    Ok(())
}
