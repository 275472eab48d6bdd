//! Keys that the user saved: in the system's keyring, or by their choice in a private file.
//!
//! `keys.toml` says where each is, so the keyring is asked only for a key that it holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde::Deserialize;
use toml_edit::InlineTable;

use super::{Endpoint, Folders, Key, edit_toml, is_loopback, read_toml};

/// Time enough to unlock a keyring.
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

#[derive(Deserialize)]
struct Saved {
    /// The origin that it was given for.
    server: String,
    #[serde(flatten)]
    place: Place,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    Key(String),
    /// The name of its entry, which no other config folder shares.
    Keyring(String),
}

#[derive(Debug)]
pub struct Vault {
    file: PathBuf,
}

impl Vault {
    pub fn new(folders: &Folders) -> Self {
        Self { file: folders.config.join("keys.toml") }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    fn saved(&self) -> Result<BTreeMap<String, Saved>> {
        read_toml(&self.file)
    }

    /// Where a profile's key is kept, if it is. The keyring is not asked.
    pub fn source(&self, name: &str) -> Result<Option<String>> {
        Ok(self.saved()?.get(name).map(|saved| self.describe(saved)))
    }

    fn describe(&self, saved: &Saved) -> String {
        match saved.place {
            Place::Key(_) => self.file.display().to_string(),
            Place::Keyring(_) => "the system keyring".to_owned(),
        }
    }

    /// Fails if the profile has been pointed at another server since its key was saved.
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
        let secret = match saved.place {
            Place::Key(secret) => secret,
            Place::Keyring(entry_name) => {
                with_entry(entry_name, keyring::Entry::get_password).with_context(|| {
                    format!(
                        "cannot read the key of `{name}` from {source}. Unlock that, or run \
                         `belay login {name}`"
                    )
                })?
            }
        };
        Ok(Some(Key::new(&secret, source)))
    }

    pub(super) fn secrets_in_file(&self) -> Result<impl Iterator<Item = String>> {
        Ok(self.saved()?.into_values().filter_map(|saved| match saved.place {
            Place::Key(secret) => Some(secret),
            Place::Keyring(_) => None,
        }))
    }

    pub fn keep_in_keyring(&self, owner: KeyOwner, key: &Key) -> Result<()> {
        let entry_name = match self.saved()?.remove(&owner.name()).map(|saved| saved.place) {
            Some(Place::Keyring(entry_name)) => entry_name,
            _ => format!("{}-{:08x}", owner.name(), fastrand::u32(..)),
        };
        let secret = key.expose().to_owned();
        with_entry(entry_name.clone(), move |entry| entry.set_password(&secret))?;
        self.note(owner, ("keyring", &entry_name))
    }

    pub fn keep_in_file(&self, owner: KeyOwner, key: &Key) -> Result<()> {
        self.note(owner, ("key", key.expose()))
    }

    fn note(&self, owner: KeyOwner, place: (&str, &str)) -> Result<()> {
        edit_toml(&self.file, |keys| {
            let saved = InlineTable::from_iter([("server", &*owner.origin()), place]);
            keys[&owner.name()] = toml_edit::value(saved);
            Ok(())
        })
    }

    /// Removes a profile's key, and says where it was.
    pub fn forget(&self, name: &str) -> Result<Option<String>> {
        let Some(saved) = self.saved()?.remove(name) else { return Ok(None) };
        let source = self.describe(&saved);
        if let Place::Keyring(entry_name) = saved.place {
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

/// Uses the keyring on a thread of its own: its client blocks, and may never be answered.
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
