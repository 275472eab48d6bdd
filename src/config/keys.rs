//! Keeping every key away from commands and the model.

use std::ffi::OsString;

use anyhow::Result;
use clap::ValueEnum;

use super::tools::{BRAVE_KEY, TAVILY_KEY};
use super::{Folders, Key, ProviderKind, Settings, Vault};

/// Every provider key that Belay knows of, in use or not.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    variables: Vec<String>,
    keys: Vec<Key>,
}

impl Secrets {
    pub fn gather(settings: &Settings, folders: &Folders) -> Result<Self> {
        let vendors = ProviderKind::value_variants().iter().filter_map(|kind| kind.key_variable());
        let own = settings.providers.values().filter_map(|profile| profile.api_key_env.as_deref());
        let engines =
            [BRAVE_KEY, TAVILY_KEY].into_iter().chain(settings.web.search_key_env.as_deref());
        let variables: Vec<_> = vendors.chain(own).chain(engines).map(String::from).collect();
        let set = variables.iter().filter_map(|variable| std::env::var(variable).ok());
        let vault = Vault::new(folders);
        let secrets = set.chain(vault.secrets_in_file()?);
        let keys = secrets.map(|secret| Key::new(&secret, "")).collect();
        Ok(Self { variables, keys })
    }

    /// Adds a key that is in use. Those in the keyring are not read before then.
    pub fn include(&mut self, key: Option<&Key>) {
        let is_new = |key: &&Key| self.keys.iter().all(|known| known.expose() != key.expose());
        self.keys.extend(key.filter(is_new).cloned());
    }

    /// Belay's own environment without the keys, under whatever name.
    pub fn clean_environment(&self) -> Vec<(OsString, OsString)> {
        let is_clean = |(name, value): &(OsString, OsString)| {
            let value = value.to_string_lossy();
            self.variables.iter().all(|key| *name != **key)
                && self.redact(value.to_string()) == value
        };
        std::env::vars_os().filter(is_clean).collect()
    }

    pub fn redact(&self, text: String) -> String {
        self.keys.iter().fold(text, |text, key| key.redact(&text))
    }
}

/// Redacts a text that arrives in pieces.
#[derive(Debug)]
pub struct Redactor {
    secrets: Secrets,
    /// An end that may be the start of a key.
    held: String,
}

impl Redactor {
    pub fn new(secrets: &Secrets) -> Self {
        Self { secrets: secrets.clone(), held: String::new() }
    }

    /// What can be shown now.
    pub fn push(&mut self, piece: &str) -> String {
        let mut text = self.secrets.redact(std::mem::take(&mut self.held) + piece);
        let keys = || self.secrets.keys.iter().map(Key::expose);
        let earliest = text.len().saturating_sub(keys().map(str::len).max().unwrap_or_default());
        let begins_key =
            |&at: &usize| text.get(at..).is_some_and(|end| keys().any(|key| key.starts_with(end)));
        self.held = text.split_off((earliest..text.len()).find(begins_key).unwrap_or(text.len()));
        text
    }

    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}
