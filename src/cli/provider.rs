//! `belay provider`: adding, choosing, listing and removing profiles, and listing their models.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use toml_edit::{DocumentMut, Item, Table, value};

use super::login;
use super::target::Query;
use crate::config::{
    self, Endpoint, Folders, Key, KeyOwner, ModelChoice, ProviderKind, Settings, Vault,
};
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, outln, print_table};
use crate::host::{Environment, UsageError};
use crate::model::Model;
use crate::util::tokens;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Add a profile. The first becomes the one in use
    Add(Add),
    /// Make a profile the one in use
    Use { name: String },
    /// Show the profiles
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a profile and its saved key
    Remove { name: String },
    /// List the models that a provider offers
    Models(Query),
}

#[derive(Debug, clap::Args)]
pub struct Add {
    name: String,
    /// The API that it speaks
    #[arg(long = "type", value_name = "TYPE")]
    kind: ProviderKind,
    /// The server's address, if it is not the type's own
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Without one, a hosted provider's is chosen by the task
    #[arg(short, long)]
    model: Option<String>,
    /// The variable that holds the key
    #[arg(long, value_name = "VAR", conflicts_with = "api_key")]
    api_key_env: Option<String>,
    /// Kept in the system keyring, or without one in a file that only you can read
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
}

pub async fn run(environment: &Environment, command: Command) -> Result<()> {
    let Environment { settings, folders, .. } = environment;
    match command {
        Command::Add(new) => add(settings, folders, new),
        Command::Use { name } => {
            settings.profile(&name)?;
            config::edit_toml(&folders.config_file(), |document| choose(document, &name))?;
            outln!("Now using `{name}`.");
            Ok(())
        }
        Command::List { json } => list(settings, folders, json),
        Command::Remove { name } => remove(settings, folders, &name),
        Command::Models(query) => models(environment, &query).await,
    }
}

fn add(settings: &Settings, folders: &Folders, new: Add) -> Result<()> {
    let Add { name, kind, base_url, model, api_key_env, api_key } = new;
    let is_word = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || others.contains(c))
    };
    ensure!(
        is_word(&name, "-_."),
        UsageError("a profile's name has only letters, digits, -, _ and .".into())
    );
    let is_variable = |name: &str| {
        is_word(name, "_") && (name == name.to_uppercase() || std::env::var_os(name).is_some())
    };
    // The error does not quote the value, which may be a key passed by mistake.
    ensure!(
        api_key_env.as_deref().is_none_or(is_variable),
        UsageError("--api-key-env takes the name of a variable, such as WORK_KEY".into())
    );
    ensure!(
        !settings.providers.contains_key(&name),
        "the profile `{name}` exists. To replace it, first run `belay provider remove {name}`"
    );
    let url = base_url.as_deref().map(config::parse_url).transpose();
    let url = url.map_err(|error| UsageError(error.to_string()))?;
    let (is_url_given, url) = (url.is_some(), url.map_or_else(|| kind.usual_url(), Ok)?);
    let endpoint =
        Endpoint { profile: name.clone(), ..Endpoint::new(kind, url, model.unwrap_or_default()) };
    let (vault, is_own_type) = (Vault::new(folders), name == kind.name() && endpoint.is_vendor());
    let is_saved = api_key.is_none() && vault.source(&name)?.is_some();
    let has_key = api_key.is_some()
        || is_saved
        || api_key_env.is_some()
        || kind.key_variable().is_none_or(|name| std::env::var_os(name).is_some());
    match api_key {
        Some(secret) => login::keep(
            &vault,
            KeyOwner::provider(&endpoint),
            &Key::new(&secret, "--api-key"),
            true,
        )?,
        None => ensure!(
            is_own_type || !is_saved,
            "a key is saved as `{name}`, for another server. Choose another name, or run `belay logout {name}`"
        ),
    }
    let is_first = settings.chosen_provider(&ModelChoice::default()).is_none();
    save_profile(folders, &endpoint, is_url_given, api_key_env.as_deref(), is_first)?;
    match is_first {
        true if !has_key && endpoint.is_vendor() => {
            outln!("Added `{name}`, which is now in use. Add its key with: belay login {name}")
        }
        true => outln!("Added `{name}`, which is now in use. Test it with: belay ping"),
        false => outln!("Added `{name}`. Switch to it with: belay provider use {name}"),
    }
    Ok(())
}

/// Writes the profile of `endpoint` to the user's config. If `in_use` is true, it also becomes the
/// profile in use. The usual base URL is written only if `is_url_given`.
pub fn save_profile(
    folders: &Folders,
    endpoint: &Endpoint,
    is_url_given: bool,
    key_variable: Option<&str>,
    in_use: bool,
) -> Result<()> {
    config::edit_toml(&folders.config_file(), |document| {
        let has_url = is_url_given || endpoint.base_url != endpoint.kind.usual_url()?;
        let keys = [
            ("type", Some(endpoint.kind.name())),
            ("base_url", has_url.then_some(endpoint.base_url.as_str())),
            ("model", Some(&*endpoint.model).filter(|model| !model.is_empty())),
            ("api_key_env", key_variable),
        ];
        let profile =
            Table::from_iter(keys.into_iter().filter_map(|(key, text)| Some((key, text?))));
        let mut providers = Table::new();
        providers.set_implicit(true);
        let providers = document.entry("providers").or_insert(Item::Table(providers));
        let providers = providers.as_table_like_mut().context("`providers` is not a table")?;
        providers.insert(&endpoint.profile, Item::Table(profile));
        if in_use { choose(document, &endpoint.profile) } else { Ok(()) }
    })
}

/// Makes `name` the profile in use in the config `document`.
pub fn choose(document: &mut DocumentMut, name: &str) -> Result<()> {
    let before = document.get("provider").and_then(Item::as_value).cloned();
    let previous = before.as_ref().and_then(|value| value.as_str());
    if previous == Some(name) {
        return Ok(());
    }
    // The top-level `base_url` and `model` belong to the previous provider, so they move into its
    // profile.
    let has_address = document.contains_key("base_url");
    if let Some(previous) = previous.or(has_address.then_some("openai")) {
        for key in ["base_url", "model"] {
            let Some(item) = document.remove(key) else { continue };
            let profile = &mut document["providers"][previous];
            if profile.get("type").is_none() {
                profile["type"] = value(previous);
            }
            profile[key] = item;
        }
    }
    let mut chosen = toml_edit::Value::from(name);
    if let Some(before) = before {
        chosen.decor_mut().clone_from(before.decor());
    }
    document["provider"] = chosen.into();
    Ok(())
}

fn remove(settings: &Settings, folders: &Folders, name: &str) -> Result<()> {
    settings.profile(name)?;
    config::edit_toml(&folders.config_file(), |document| {
        let providers = document.get_mut("providers").and_then(Item::as_table_like_mut);
        let removed = providers.and_then(|providers| providers.remove(name));
        ensure!(removed.is_some(), "{} has no profile `{name}`", folders.config_file().display());
        if document.get("provider").and_then(Item::as_str) == Some(name) {
            document.retain(|key, _| !["provider", "base_url", "model"].contains(&key));
        }
        Vault::new(folders).forget(name).map(drop)
    })?;
    outln!("Removed `{name}`.");
    Ok(())
}

fn list(settings: &Settings, folders: &Folders, as_json: bool) -> Result<()> {
    let (mut rows, mut objects) = (Vec::new(), Vec::new());
    for (name, profile) in &settings.providers {
        let endpoint = settings.address_of(name, &ModelChoice::default())?;
        let in_use = settings.provider.as_ref() == Some(name);
        let key = settings.key_source(name, folders)?;
        let mut object = login::describe(&endpoint, key.as_deref());
        object["in_use"] = in_use.into();
        objects.push(object);
        rows.push([
            format!("{} {name}", if in_use { '*' } else { ' ' }),
            profile.kind.name().to_owned(),
            login::shown_url(&endpoint),
            endpoint.model,
            key.map(|source| format!("key from {source}")).unwrap_or_default(),
        ]);
    }
    match as_json {
        true => json::print(&objects),
        false if rows.is_empty() => {
            errln!("No profiles. Add one with: belay provider add NAME --type TYPE")
        }
        false => print_table(&rows),
    }
    Ok(())
}

async fn models(environment: &Environment, query: &Query) -> Result<()> {
    let models = Model::new(query.target.endpoint(environment)?)?.list().await?.into_iter();
    if query.json {
        json::print(&Vec::from_iter(
            models.map(|model| json!({ "id": model.id, "window": model.window })),
        ));
    } else {
        print_table(&Vec::from_iter(
            models.map(|model| [model.id, model.window.map(tokens).unwrap_or_default()]),
        ));
    }
    Ok(())
}
