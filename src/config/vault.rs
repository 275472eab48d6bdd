//! Keys that the user saved: in the system's keyring, or by their choice in a private file.
//!
//! `keys.toml` says where each is, so the keyring is asked only for a key that it holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use toml_edit::InlineTable;

use super::{Endpoint, Folders, Key, edit_toml, read_toml};

/// Time enough to unlock a keyring.
const KEYRING_TIMEOUT: Duration = Duration::from_secs(60);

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
    pub fn source(&self, profile: &str) -> Result<Option<String>> {
        Ok(self.saved()?.get(profile).map(|saved| self.describe(saved)))
    }

    fn describe(&self, saved: &Saved) -> String {
        match saved.place {
            Place::Key(_) => self.file.display().to_string(),
            Place::Keyring(_) => "the system keyring".to_owned(),
        }
    }

    /// Fails if the profile has been pointed at another server since its key was saved.
    pub fn key(&self, endpoint: &Endpoint) -> Result<Option<Key>> {
        let profile = &endpoint.profile;
        let Some(saved) = self.saved()?.remove(profile) else { return Ok(None) };
        let (source, server) = (self.describe(&saved), server_of(endpoint));
        ensure!(
            saved.server == server || endpoint.is_loopback(),
            "the key of `{profile}` was saved for {}, and is not sent to {server}. Run `belay \
             login {profile}` or `belay logout {profile}`",
            saved.server
        );
        let secret = match saved.place {
            Place::Key(secret) => secret,
            Place::Keyring(name) => {
                with_entry(name, keyring::Entry::get_password).with_context(|| {
                    format!(
                        "cannot read the key of `{profile}` from {source}. Unlock that, or run \
                         `belay login {profile}`"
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

    pub fn keep_in_keyring(&self, endpoint: &Endpoint, key: &Key) -> Result<()> {
        let name = match self.saved()?.remove(&endpoint.profile).map(|saved| saved.place) {
            Some(Place::Keyring(name)) => name,
            _ => format!("{}-{:08x}", endpoint.profile, fastrand::u32(..)),
        };
        let secret = key.expose().to_owned();
        with_entry(name.clone(), move |entry| entry.set_password(&secret))?;
        self.note(endpoint, ("keyring", &name))
    }

    pub fn keep_in_file(&self, endpoint: &Endpoint, key: &Key) -> Result<()> {
        self.note(endpoint, ("key", key.expose()))
    }

    fn note(&self, endpoint: &Endpoint, place: (&str, &str)) -> Result<()> {
        edit_toml(&self.file, |keys| {
            let saved = InlineTable::from_iter([("server", &*server_of(endpoint)), place]);
            keys[&endpoint.profile] = toml_edit::value(saved);
            Ok(())
        })
    }

    /// Removes a profile's key, and says where it was.
    pub fn forget(&self, profile: &str) -> Result<Option<String>> {
        let Some(saved) = self.saved()?.remove(profile) else { return Ok(None) };
        let source = self.describe(&saved);
        if let Place::Keyring(name) = saved.place {
            let delete = |entry: &keyring::Entry| match entry.delete_credential() {
                Err(keyring::Error::NoEntry) => Ok(()),
                deleted => deleted,
            };
            with_entry(name, delete)
                .with_context(|| format!("cannot remove the key of `{profile}` from {source}"))?;
        }
        edit_toml(&self.file, |keys| {
            keys.remove(profile);
            Ok(())
        })?;
        Ok(Some(source))
    }
}

fn server_of(endpoint: &Endpoint) -> String {
    endpoint.base_url.origin().ascii_serialization()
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
