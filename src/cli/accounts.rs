//! `belay accounts`: managing the logins and keys that external agents run under.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toml_edit::{Array, Item, Table, TableLike, value};

use super::login;
use crate::agent::external::AgentRegistry;
use crate::config::{self, Key, KeyOwner, Vault, create_private_folder};
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{outln, print_table};
use crate::host::{Environment, UsageError};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Give an agent another login, in a folder of its own, or a key
    Add {
        agent: String,
        label: String,
        /// Without a keyring, it goes in a file that only you can read
        #[arg(long)]
        key: Option<String>,
    },
    /// Show every account
    List,
    /// Choose the account that an agent runs under
    Use {
        agent: String,
        /// Without one, the agent runs as it does in your shell
        label: Option<String>,
    },
    /// Forget an account and its key
    Remove { agent: String, label: String },
}

pub fn run(environment: &Environment, command: Option<Command>, as_json: bool) -> Result<()> {
    let registry = &environment.agents();
    match command.unwrap_or(Command::List) {
        Command::List => list(registry, as_json),
        Command::Add { agent, label, key } => add(registry, &agent, &label, key),
        Command::Use { agent, label } => choose(registry, &agent, label.as_deref()),
        Command::Remove { agent, label } => remove(registry, &agent, &label),
    }
}

fn list(registry: &AgentRegistry, as_json: bool) -> Result<()> {
    let (vault, mut rows, mut objects) = (Vault::new(&registry.folders), Vec::new(), Vec::new());
    for (agent, settings) in &registry.agents {
        for label in &settings.accounts {
            let (key, in_use) = (
                vault.source(&KeyOwner::Account { agent, label }.name())?,
                settings.account.as_ref() == Some(label),
            );
            let folder = registry.home(agent, label).display().to_string();
            objects.push(json!({ "agent": agent, "label": label, "in_use": in_use, "folder": folder, "key_source": key }));
            let place = key.map_or(folder, |source| format!("key in {source}"));
            rows.push([
                if in_use { "*" } else { "" }.to_owned(),
                agent.clone(),
                label.clone(),
                place,
            ]);
        }
    }
    match as_json {
        true => json::print(&objects),
        false if rows.is_empty() => {
            outln!("No accounts. Add one with: belay accounts add AGENT LABEL")
        }
        false => print_table(&rows),
    }
    Ok(())
}

fn add(registry: &AgentRegistry, agent: &str, label: &str, key: Option<String>) -> Result<()> {
    registry
        .check_separable(agent, key.is_some())
        .map_err(|error| UsageError(error.to_string()))?;
    let is_word = label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(
        is_word && (1..=64).contains(&label.len()),
        UsageError("a label is a short word of letters, digits, - and _".to_owned())
    );
    if let Some(key) = &key {
        let owner = KeyOwner::Account { agent, label };
        login::keep(&Vault::new(&registry.folders), owner, &Key::new(key, "--key"), true)?;
    }
    create_private_folder(&registry.home(agent, label))?;
    edit(registry, agent, |table| {
        let labels = table.entry("accounts").or_insert(value(Array::new()));
        if let Some(labels) =
            labels.as_array_mut().filter(|it| it.iter().all(|it| it.as_str() != Some(label)))
        {
            labels.push(label);
        }
    })?;
    if key.is_none() {
        outln!("Log in to it with: {}", registry.login(agent, label));
    }
    outln!("Make it the one in use with: belay accounts use {agent} {label}");
    Ok(())
}

fn choose(registry: &AgentRegistry, agent: &str, label: Option<&str>) -> Result<()> {
    registry.check_name(agent)?;
    label.map(|label| registry.check_account(agent, label)).transpose()?;
    edit(registry, agent, |table| match label {
        Some(label) => _ = table.insert("account", value(label)),
        None => _ = table.remove("account"),
    })?;
    outln!("{agent} now runs under {}.", label.unwrap_or("your usual login"));
    Ok(())
}

fn remove(registry: &AgentRegistry, agent: &str, label: &str) -> Result<()> {
    registry.check_account(agent, label)?;
    Vault::new(&registry.folders).forget(&KeyOwner::Account { agent, label }.name())?;
    edit(registry, agent, |table| {
        if let Some(labels) = table.get_mut("accounts").and_then(Item::as_array_mut) {
            labels.retain(|known| known.as_str() != Some(label));
        }
        if table.get("account").and_then(Item::as_str) == Some(label) {
            table.remove("account");
        }
    })?;
    outln!(
        "Removed. What {agent} stored for it stays in {}.",
        registry.home(agent, label).display()
    );
    Ok(())
}

/// Changes an agent's table in the user's config.
fn edit(
    registry: &AgentRegistry,
    agent: &str,
    change: impl FnOnce(&mut dyn TableLike),
) -> Result<()> {
    config::edit_toml(&registry.folders.config_file(), |document| {
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for name in ["agents", agent] {
            let mut empty = Table::new();
            empty.set_implicit(true);
            let inner = table.entry(name).or_insert(Item::Table(empty)).as_table_like_mut();
            table = inner.with_context(|| format!("`{name}` is not a table"))?;
        }
        change(table);
        Ok(())
    })
}
