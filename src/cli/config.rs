//! `belay config`: reading and changing the user's config file. The file is read as plain TOML and
//! not as settings, so that an invalid setting can still be shown and corrected.

use anyhow::{Context, Result, anyhow, bail};
use toml_edit::{DocumentMut, Item, Key, Table, TableLike, Value};

use crate::config::{self, Folders, Settings};
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, outln};
use crate::frontend::tui::Preferences;
use crate::host::UsageError;
use crate::util::editor;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print one setting from your own file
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
    /// Print all that your own file sets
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

pub fn run(command: Command) -> Result<()> {
    let folders = Folders::locate()?;
    let path = folders.config_file();
    let check = |source: &str| config::parse_toml::<Settings>(source, &path);
    let not_set = |key: &str| match check(&format!("{key} = []")) {
        Err(error) if error.to_string().contains("unknown ") => error,
        _ => anyhow!("`{key}` is not set in {}", path.display()),
    };
    match command {
        Command::Path => outln!("{}", path.display()),
        Command::List { json: true } => json::print(&config::read_toml::<toml::Table>(&path)?),
        Command::List { json: false } => list("", &config::read_toml(&path)?),
        Command::Get { key, json } => {
            let all = toml::Value::Table(config::read_toml(&path)?);
            let found = parts(&key)?.iter().try_fold(&all, |value, part| value.get(part.get()));
            match found.ok_or_else(|| not_set(&key))? {
                value if json => json::print(value),
                toml::Value::String(text) => outln!("{text}"),
                toml::Value::Table(table) => list(&format!("{key}."), table),
                other => outln!("{other}"),
            }
        }
        Command::Set { key, value } => config::edit_toml(&path, |document| {
            // The value is tried as TOML first, and then as a string. For example, `model = 7` and
            // `verify = true` are invalid settings, so they are saved as "7" and "true".
            let readings = value.parse::<Value>().into_iter().chain([Value::from(&value)]);
            let mut problem = None;
            for reading in readings {
                set(document, &key, reading)?;
                match check(&document.to_string()) {
                    Ok(settings) => {
                        warn_of_preference(&key, settings, &folders);
                        return Ok(());
                    }
                    Err(error) => problem = problem.or(Some(error)),
                }
            }
            problem.map_or(Ok(()), |problem| Err(problem.context("nothing was changed")))
        })?,
        Command::Unset { key } => config::edit_toml(&path, |document| {
            let was_valid = check(&document.to_string()).is_ok();
            let (table, name) = table_of(document, &key)?;
            table.remove(&name).ok_or_else(|| not_set(&key))?;
            if was_valid {
                check(&document.to_string()).context("nothing was changed")?;
            }
            Ok(())
        })?,
        Command::Edit => {
            config::create_private_folder(path.parent().unwrap_or(&path))?;
            editor::edit_in_place(&path, None)?;
            check(&config::read_text(&path)?)?;
        }
    }
    Ok(())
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

fn parts(key: &str) -> Result<Vec<Key>> {
    Key::parse(key).map_err(|_| {
        anyhow!(UsageError(format!("`{key}` is not a key. Write it like providers.work.model")))
    })
}

/// Returns the table that holds `key`, creating the table if need be, and the key's last part.
fn table_of<'a>(
    document: &'a mut DocumentMut,
    key: &str,
) -> Result<(&'a mut dyn TableLike, String)> {
    let mut parts = parts(key)?;
    let name = parts.pop().map(|last| last.get().to_owned()).unwrap_or_default();
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for part in parts {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let Some(inner) =
            table.entry(part.get()).or_insert(Item::Table(implicit)).as_table_like_mut()
        else {
            bail!("`{}` is not a table", part.get());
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

fn list(prefix: &str, table: &toml::Table) {
    for (name, value) in table {
        let key = format!("{prefix}{}", Key::new(name));
        match value {
            toml::Value::Table(inner) => list(&format!("{key}."), inner),
            value => outln!("{key} = {value}"),
        }
    }
}
