//! `belay login`, `logout`, `whoami` and `ping`: saving and removing a profile's key, and showing
//! and testing the profile.

use std::io::{self, IsTerminal, Read};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::target::{Query, Target};
use crate::config::{Endpoint, Key, KeyOwner, ModelChoice, ProviderKind, Vault};
use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{self, Keyboard, errln, outln, print_table};
use crate::frontend::tui::Dialog;
use crate::history::conversation::Store;
use crate::host::{Environment, UsageError, implied_model};
use crate::model::{Collected, Model, Request, SignIn};
use crate::protocol::Message;
use crate::util::tokens;

const MAX_KEY: u64 = 16 << 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The key itself. Without a keyring, it goes in a file that only you can read
    #[arg(long, visible_alias = "key", value_name = "KEY", conflicts_with = "browser")]
    api_key: Option<String>,
    /// Get the key through the browser (OpenRouter only)
    #[arg(long)]
    browser: bool,
    /// Without a keyring, use a file that only you can read
    #[arg(long)]
    file: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn login(environment: &Environment, login: Args) -> Result<()> {
    let Environment { settings, folders, .. } = environment;
    let endpoint = login.target.address(environment)?;
    let (vault, name) = (Vault::new(folders), endpoint.profile.clone());
    if let Some(variable) = settings.profile(&name)?.api_key_env {
        anyhow::bail!("`{name}` takes its key from {variable}: set that, or remove `api_key_env`");
    }
    ensure!(
        settings.profile(&name)?.api_key_command.is_none(),
        "`{name}` takes its key from a command: to save one, remove `api_key_command`"
    );
    let own = settings.address_of(&name, &ModelChoice::default())?;
    ensure!(
        endpoint.is_loopback() || endpoint.base_url.origin() == own.base_url.origin(),
        UsageError(
            "a key belongs to a profile's own server: add one with `belay provider add`".into()
        )
    );
    let file_allowed = login.file || login.api_key.is_some();
    let key = match login.api_key {
        Some(secret) => Key::new(&secret, "--api-key"),
        None if login.browser => through_browser(endpoint, environment).await?,
        None if terminal::is_interactive() => ask_for_key(endpoint, environment).await?,
        None => read_piped_key()?,
    };
    match keep(&vault, KeyOwner::provider(&own), &key, file_allowed) {
        Err(error)
            if error.is::<NoKeyring>()
                && let Some(keyboard) = Keyboard::find() =>
        {
            let question =
                format!("There is no keyring. Keep the key in {}?", vault.file().display());
            ensure!(keyboard.confirm(&question).await, error);
            keep(&vault, KeyOwner::provider(&own), &key, true)
        }
        kept => kept,
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "there is no keyring to use here ({0:#}). Pass --file to keep the key in a file that only you \
     can read, or name a variable in the profile's `api_key_env`"
)]
struct NoKeyring(anyhow::Error);

/// Saves a key in the keyring, and prints where it went. Without a keyring, the key goes in a
/// private file if `file_allowed`, and otherwise the call fails.
pub fn keep(vault: &Vault, owner: KeyOwner, key: &Key, file_allowed: bool) -> Result<()> {
    let (secret, profile) = (key.expose(), owner.name());
    ensure!(
        !secret.is_empty() && secret.chars().all(|c| c.is_ascii_graphic()),
        UsageError(
            "that is not a key: it is empty, or holds a space or another odd character".into()
        )
    );
    match vault.keep_in_keyring(owner, key) {
        Ok(()) => outln!("The key of `{profile}` is in the system keyring."),
        Err(error) => {
            ensure!(file_allowed, NoKeyring(error));
            vault.keep_in_file(owner, key)?;
            let file = vault.file().display();
            outln!(
                "There is no keyring here, so the key of `{profile}` is in {file}, which only you can read."
            );
        }
    }
    Ok(())
}

async fn ask_for_key(endpoint: Endpoint, environment: &Environment) -> Result<Key> {
    let has_browser = endpoint.kind == ProviderKind::Openrouter;
    let or_else = if has_browser { ", or nothing to sign in through the browser" } else { "" };
    let question = format!("The API key of {}{or_else}", endpoint.profile);
    let secret = Dialog::open()?.ask(&question, "", true).await?.context("no key was given")?;
    if secret.is_empty() && has_browser {
        return through_browser(endpoint, environment).await;
    }
    Ok(Key::new(&secret, "what you typed"))
}

fn read_piped_key() -> Result<Key> {
    ensure!(
        !io::stdin().is_terminal(),
        UsageError("pipe the key in, or run this in a terminal".into())
    );
    let mut bytes = Vec::new();
    io::stdin().take(MAX_KEY + 1).read_to_end(&mut bytes).context("cannot read standard input")?;
    ensure!(bytes.len() as u64 <= MAX_KEY, UsageError("that is too long to be a key".into()));
    Ok(Key::new(&encoding_rs::UTF_8.decode(&bytes).0, "standard input"))
}

async fn through_browser(endpoint: Endpoint, environment: &Environment) -> Result<Key> {
    let sign_in = SignIn::begin(endpoint).await?;
    errln!("Sign in on this page, in a browser on this machine:\n{}", sign_in.url);
    crate::http::browser::open(sign_in.url.as_str(), environment.variables()?);
    sign_in.finish().await
}

pub fn logout(environment: &Environment, target: &Target) -> Result<()> {
    let name = target.address(environment)?.profile;
    match Vault::new(&environment.folders).forget(&name)? {
        Some(source) => outln!("Removed the key of `{name}` from {source}."),
        None => outln!("`{name}` has no saved key."),
    }
    if let Some(key) = target.endpoint(environment).ok().and_then(|endpoint| endpoint.key) {
        outln!("It still has the key in {}.", key.source);
    }
    Ok(())
}

pub fn whoami(environment: &Environment, query: &Query) -> Result<()> {
    let endpoint = query.target.endpoint(environment)?;
    let source = endpoint.key_source();
    if query.json {
        json::print(&describe(&endpoint, source));
        return Ok(());
    }
    let model = match &endpoint.model {
        model if model.is_empty() => "none is named".to_owned(),
        model if !endpoint.pinned => format!("chosen by the task, usually {model}"),
        _ => endpoint.label(),
    };
    let facts = [
        ("Profile", endpoint.profile.clone()),
        ("Type", endpoint.kind.name().to_owned()),
        ("Server", shown_url(&endpoint)),
        ("Model", model),
        ("Key", source.map_or("none".to_owned(), |source| format!("from {source}"))),
    ];
    print_table(&facts.map(|(name, fact)| [name.to_owned(), fact]));
    Ok(())
}

pub fn describe(endpoint: &Endpoint, key_source: Option<&str>) -> Value {
    json!({
        "name": endpoint.profile,
        "type": endpoint.kind.name(),
        "base_url": shown_url(endpoint),
        "model": Some(&endpoint.model).filter(|model| !model.is_empty()),
        "key_source": key_source,
    })
}

/// Returns the endpoint's URL without the user name, password and query, which may hold a secret.
pub fn shown_url(endpoint: &Endpoint) -> String {
    let mut url = endpoint.base_url.clone();
    _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.into()
}

pub async fn ping(environment: &Environment, query: &Query) -> Result<()> {
    let mut endpoint = query.target.endpoint(environment)?;
    if endpoint.model.is_empty() {
        endpoint.model = implied_model(&endpoint).await?;
    }
    let (model, started) = (Model::new(endpoint.clone())?, Instant::now());
    let messages = vec![Arc::new(Message::user("Say: ok"))];
    let request = Request { system: "Answer in one word.".into(), messages, ..Request::default() };
    let Collected { usage, ending, .. } = model.collect(request, 64 << 10).await;
    if let Some((completion, usage)) = ending?.zip(usage) {
        Store::open(&environment.folders.data)?.record_usage(&endpoint, usage, completion.cost)?;
    }
    let (elapsed, window) = (started.elapsed().as_millis(), model.capabilities().await.window);
    let Endpoint { profile, model, .. } = &endpoint;
    match query.json {
        true => json::print(
            &json!({ "name": profile, "model": model, "ms": elapsed, "window": window }),
        ),
        false => outln!(
            "{model} at `{profile}` answered in {elapsed} ms. Window: {} tokens.",
            tokens(window)
        ),
    }
    Ok(())
}
