//! Keys that the user saved: in the system's keyring, or by their choice in a private file.
//!
//! `keys.toml` has an entry for every key, so the keyring is asked only for a key that it holds:
//!
//! ```toml
//! openai = { server = "https://api.openai.com", keyring = "openai-1a2b3c4d" }
//! "claude:work" = { server = "null", key = "…" }
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde::Deserialize;
use toml_edit::InlineTable;

use super::{Endpoint, Folders, Key, edit_toml, is_loopback, read_toml};

/// How long to wait for the keyring, which may be asking the user to unlock it.
const KEYRING_TIMEOUT: Duration = Duration::from_secs(60);

/// Whom a saved key belongs to.
#[derive(Debug, Clone, Copy)]
pub enum KeyOwner<'a> {
    /// A profile at the server that it points to. The key is bound to that server.
    Provider { profile: &'a str, server: &'a Url },
    /// An account of another agent. The key is handed to that agent, so it is bound to no server.
    Account { agent: &'a str, label: &'a str },
}

impl<'a> KeyOwner<'a> {
    /// Returns the profile and the server of `endpoint` as an owner.
    pub fn provider(endpoint: &'a Endpoint) -> Self {
        Self::Provider { profile: &endpoint.profile, server: &endpoint.base_url }
    }

    /// Returns the name under which the key is stored, such as `openai` or `claude:work`.
    pub fn name(self) -> String {
        match self {
            Self::Provider { profile, .. } => profile.to_owned(),
            Self::Account { agent, label } => format!("{agent}:{label}"),
        }
    }

    /// Returns the origin that is stored with the key. "null" is how URLs spell no origin.
    fn origin(self) -> String {
        match self {
            Self::Provider { server, .. } => server.origin().ascii_serialization(),
            Self::Account { .. } => "null".to_owned(),
        }
    }

    fn is_loopback(self) -> bool {
        matches!(self, Self::Provider { server, .. } if is_loopback(server))
    }
}

/// One entry of `keys.toml`.
#[derive(Deserialize)]
struct SavedKey {
    /// The origin of the server that the key was saved for.
    server: String,
    #[serde(flatten)]
    storage: Storage,
}

/// Where a key's secret is stored.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Storage {
    /// The secret itself, in the file.
    Key(String),
    /// The name of a keyring entry. A random suffix keeps two config folders from sharing one.
    Keyring(String),
}

/// A handle to the saved keys. Every operation reads `keys.toml` afresh.
#[derive(Debug)]
pub struct Vault {
    file: PathBuf,
}

impl Vault {
    pub fn new(folders: &Folders) -> Self {
        Self { file: folders.config.join("keys.toml") }
    }

    /// Returns the path of `keys.toml`.
    pub fn file(&self) -> &Path {
        &self.file
    }

    fn saved(&self) -> Result<BTreeMap<String, SavedKey>> {
        read_toml(&self.file)
    }

    /// Describes where the key with this [`KeyOwner::name`] is kept, if there is one. The keyring
    /// is not asked.
    pub fn source(&self, name: &str) -> Result<Option<String>> {
        Ok(self.saved()?.get(name).map(|saved| self.describe(saved)))
    }

    /// Whether a key was saved for `owner` at its present server.
    pub(super) fn has_key(&self, owner: KeyOwner) -> Result<bool> {
        Ok(self.saved()?.get(&owner.name()).is_some_and(|saved| saved.server == owner.origin()))
    }

    fn describe(&self, saved: &SavedKey) -> String {
        match saved.storage {
            Storage::Key(_) => self.file.display().to_string(),
            Storage::Keyring(_) => "the system keyring".to_owned(),
        }
    }

    /// Returns the key saved for `owner`, if any.
    ///
    /// Fails if the profile has been pointed at another server since the key was saved, unless that
    /// server is on loopback.
    pub fn key(&self, owner: KeyOwner) -> Result<Option<Key>> {
        let name = &owner.name();
        let Some(saved) = self.saved()?.remove(name) else { return Ok(None) };
        let (source, server) = (self.describe(&saved), owner.origin());
        ensure!(
            saved.server == server || owner.is_loopback(),
            "the key of `{name}` was saved for {}, and is not sent to {server}. Run `belay \
             login {name}` or `belay logout {name}`",
            saved.server
        );
        let secret = match saved.storage {
            Storage::Key(secret) => secret,
            Storage::Keyring(entry_name) => with_entry(entry_name, keyring::Entry::get_password)
                .with_context(|| {
                    format!(
                        "cannot read the key of `{name}` from {source}. Unlock that, or run \
                         `belay login {name}`"
                    )
                })?,
        };
        Ok(Some(Key::new(&secret, source)))
    }

    /// Returns the secrets that are in `keys.toml` itself, and none from the keyring.
    pub(super) fn secrets_in_file(&self) -> Result<impl Iterator<Item = String>> {
        Ok(self.saved()?.into_values().filter_map(|saved| match saved.storage {
            Storage::Key(secret) => Some(secret),
            Storage::Keyring(_) => None,
        }))
    }

    /// Saves `key` in the system's keyring. Fails if no keyring can be used.
    pub fn keep_in_keyring(&self, owner: KeyOwner, key: &Key) -> Result<()> {
        let entry_name = match self.saved()?.remove(&owner.name()).map(|saved| saved.storage) {
            Some(Storage::Keyring(entry_name)) => entry_name,
            _ => format!("{}-{:08x}", owner.name(), fastrand::u32(..)),
        };
        let secret = key.expose().to_owned();
        with_entry(entry_name.clone(), move |entry| entry.set_password(&secret))?;
        self.write_entry(owner, ("keyring", &entry_name))
    }

    /// Saves `key` as plain text in `keys.toml`, which only the user can read.
    pub fn keep_in_file(&self, owner: KeyOwner, key: &Key) -> Result<()> {
        self.write_entry(owner, ("key", key.expose()))
    }

    /// Writes the entry for `owner`. `storage` is the field and the value that spell a [`Storage`].
    fn write_entry(&self, owner: KeyOwner, storage: (&str, &str)) -> Result<()> {
        edit_toml(&self.file, |keys| {
            let saved = InlineTable::from_iter([("server", &*owner.origin()), storage]);
            keys[&owner.name()] = toml_edit::value(saved);
            Ok(())
        })
    }

    /// Removes the key with this [`KeyOwner::name`], and describes where it was, if there was one.
    pub fn forget(&self, name: &str) -> Result<Option<String>> {
        let Some(saved) = self.saved()?.remove(name) else { return Ok(None) };
        let source = self.describe(&saved);
        if let Storage::Keyring(entry_name) = saved.storage {
            let delete = |entry: &keyring::Entry| match entry.delete_credential() {
                Err(keyring::Error::NoEntry) => Ok(()),
                deleted => deleted,
            };
            with_entry(entry_name, delete)
                .with_context(|| format!("cannot remove the key of `{name}` from {source}"))?;
        }
        edit_toml(&self.file, |keys| {
            keys.remove(name);
            Ok(())
        })?;
        Ok(Some(source))
    }
}

/// Runs `act` on the keyring entry `name`, with a time limit. It runs on a thread of its own,
/// because the keyring's client blocks and may never get an answer.
fn with_entry<T: Send + 'static>(
    name: String,
    act: impl FnOnce(&keyring::Entry) -> keyring::Result<T> + Send + 'static,
) -> Result<T> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    ensure!(variable("BELAY_KEYRING").is_none_or(|value| value != "off"), "BELAY_KEYRING is off");
    let in_session = variable("DBUS_SESSION_BUS_ADDRESS").or(variable("XDG_RUNTIME_DIR")).is_some();
    ensure!(cfg!(target_os = "macos") || in_session, "there is no session bus");
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        _ = sender.send(keyring::Entry::new("belay", &name).and_then(|entry| act(&entry)));
    });
    match outcome.recv_timeout(KEYRING_TIMEOUT).context("the keyring does not answer")? {
        Err(keyring::Error::NoDefaultStore) => bail!("no keyring service is running"),
        outcome => Ok(outcome?),
    }
}
