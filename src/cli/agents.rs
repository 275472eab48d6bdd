//! `belay providers` and `belay accounts`.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toml_edit::{Array, Item, Table, TableLike, value};

use super::args::ModelArgs;
use super::launch::{Environment, NO_MODEL};
use super::terminal::{outln, print_table};
use super::{Usage, json, models};
use crate::agent::external::{AgentRegistry, OWN};
use crate::config::{self, Key, KeyOwner, Vault, create_private_folder};
use crate::model::Model;
use crate::util::text;

#[derive(Debug, clap::Subcommand)]
pub enum AgentCommand {
    /// Show which models and agents are usable here, and why not
    Providers {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add, choose and remove the accounts of other agents
    Accounts {
        #[command(subcommand)]
        command: Option<Accounts>,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
}

#[derive(Debug, clap::Subcommand)]
pub enum Accounts {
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

pub async fn run(environment: &Environment, command: AgentCommand) -> Result<()> {
    let roster = environment.roster();
    match command {
        AgentCommand::Providers { json } => providers(environment, &roster, json).await,
        AgentCommand::Accounts { command, json } => match command.unwrap_or(Accounts::List) {
            Accounts::List => list(&roster, json),
            Accounts::Add { agent, label, key } => add(&roster, &agent, &label, key),
            Accounts::Use { agent, label } => choose(&roster, &agent, label.as_deref()),
            Accounts::Remove { agent, label } => remove(&roster, &agent, &label),
        },
    }
}

async fn providers(environment: &Environment, roster: &AgentRegistry, as_json: bool) -> Result<()> {
    let providers = environment.providers(&ModelArgs::default());
    let in_use = providers.first().and_then(|first| Ok(Model::new(first.context(NO_MODEL)?)?));
    let mut rows = Vec::new();
    // The profiles are listed beside the model in use, for which a script can stand in.
    let lists = providers.lists(in_use.as_ref().unwrap_or(&Model::scripted("[]")?)).await;
    for (profile, listed) in lists.into_iter().skip(in_use.is_err().into()) {
        rows.push(("model", profile, listed.map(|models| text::count(models.len(), "model"))));
    }
    let own = (OWN, in_use.map(|model| model.endpoint().label()));
    let jobs = environment.jobs()?;
    let found = async |agent| {
        let member = roster.member(agent)?;
        member.check_login(&jobs).await.map(|()| member.program.display().to_string())
    };
    let others = futures::future::join_all(roster.names().into_iter().map(found)).await;
    let mut agents: Vec<_> =
        [own].into_iter().chain(roster.names().into_iter().zip(others)).collect();
    agents.sort_by_key(|(agent, _)| std::cmp::Reverse(roster.priority(agent)));
    for (agent, state) in agents {
        let rank = match roster.settings(agent).enabled {
            Some(false) => "only by name".to_owned(),
            _ => format!("priority {}", roster.priority(agent)),
        };
        rows.push(("agent", agent.to_owned(), state.map(|detail| format!("{detail} ({rank})"))));
    }
    let rows = rows.into_iter().map(|(kind, name, state)| {
        (kind, name, state.is_ok(), state.unwrap_or_else(|error| format!("{error:#}")))
    });
    if as_json {
        let row = |(kind, name, usable, detail)| json!({ "kind": kind, "name": name, "usable": usable, "detail": detail });
        json::print(&rows.map(row).collect::<Vec<_>>());
    } else {
        let row = |(kind, name, usable, detail): (&str, _, _, _)| {
            [if usable { "✓" } else { "✗" }.to_owned(), kind.to_owned(), name, detail]
        };
        print_table(&rows.map(row).collect::<Vec<_>>());
    }
    Ok(())
}

fn list(roster: &AgentRegistry, as_json: bool) -> Result<()> {
    let (vault, mut rows, mut objects) = (Vault::new(&roster.folders), Vec::new(), Vec::new());
    for (agent, settings) in &roster.agents {
        for label in &settings.accounts {
            let (key, in_use) = (
                vault.source(&KeyOwner::Account { agent, label }.name())?,
                settings.account.as_ref() == Some(label),
            );
            let folder = roster.home(agent, label).display().to_string();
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

fn add(roster: &AgentRegistry, agent: &str, label: &str, key: Option<String>) -> Result<()> {
    roster.check_separable(agent, key.is_some()).map_err(|error| Usage(error.to_string()))?;
    let is_word = label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(
        is_word && (1..=64).contains(&label.len()),
        Usage("a label is a short word of letters, digits, - and _".to_owned())
    );
    if let Some(key) = &key {
        let owner = KeyOwner::Account { agent, label };
        models::keep_key(&Vault::new(&roster.folders), owner, &Key::new(key, "--key"), true)?;
    }
    create_private_folder(&roster.home(agent, label))?;
    edit(roster, agent, |table| {
        let labels = table.entry("accounts").or_insert(value(Array::new()));
        if let Some(labels) =
            labels.as_array_mut().filter(|it| it.iter().all(|it| it.as_str() != Some(label)))
        {
            labels.push(label);
        }
    })?;
    if key.is_none() {
        outln!("Log in to it with: {}", roster.login(agent, label));
    }
    outln!("Make it the one in use with: belay accounts use {agent} {label}");
    Ok(())
}

fn choose(roster: &AgentRegistry, agent: &str, label: Option<&str>) -> Result<()> {
    roster.check_name(agent)?;
    label.map(|label| roster.check_account(agent, label)).transpose()?;
    edit(roster, agent, |table| match label {
        Some(label) => _ = table.insert("account", value(label)),
        None => _ = table.remove("account"),
    })?;
    outln!("{agent} now runs under {}.", label.unwrap_or("your usual login"));
    Ok(())
}

fn remove(roster: &AgentRegistry, agent: &str, label: &str) -> Result<()> {
    roster.check_account(agent, label)?;
    Vault::new(&roster.folders).forget(&KeyOwner::Account { agent, label }.name())?;
    edit(roster, agent, |table| {
        if let Some(labels) = table.get_mut("accounts").and_then(Item::as_array_mut) {
            labels.retain(|known| known.as_str() != Some(label));
        }
        if table.get("account").and_then(Item::as_str) == Some(label) {
            table.remove("account");
        }
    })?;
    outln!("Removed. What {agent} stored for it stays in {}.", roster.home(agent, label).display());
    Ok(())
}

/// Changes an agent's table in the user's config.
fn edit(
    roster: &AgentRegistry,
    agent: &str,
    change: impl FnOnce(&mut dyn TableLike),
) -> Result<()> {
    config::edit_toml(&roster.folders.config_file(), |document| {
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
