//! Collecting the keys of providers and search engines, so that they can be withheld from commands
//! and redacted from output.

use std::ffi::OsString;

use anyhow::Result;
use clap::ValueEnum;

use super::mcp::variables_in;
use super::tools::{BRAVE_KEY, TAVILY_KEY};
use super::{Folders, Key, ProviderKind, Settings, TOKEN_VARIABLE, Vault};

/// Every key that Belay knows of, in use or not. Those in the keyring are not among them, as they
/// are read only when they are used.
#[derive(Debug, Clone, Default)]
pub struct ProviderKeys {
    /// The environment variables that may hold a key, whether or not they are set.
    pub variables: Vec<String>,
    /// The keys in those variables and in the vault's file.
    pub keys: Vec<Key>,
    /// The name of each variable that a profile's header uses, with the name of that header.
    pub in_headers: Vec<(String, String)>,
}

impl ProviderKeys {
    pub fn gather(
        settings: &Settings,
        folders: &Folders,
        environment: &[(OsString, OsString)],
    ) -> Result<Self> {
        let vendors = ProviderKind::value_variants().iter().filter_map(|kind| kind.key_variable());
        let own = settings.providers.values().filter_map(|profile| profile.api_key_env.as_deref());
        let engines =
            [BRAVE_KEY, TAVILY_KEY].into_iter().chain(settings.web.search_key_env.as_deref());
        let variables: Vec<_> =
            vendors.chain([TOKEN_VARIABLE]).chain(own).chain(engines).map(String::from).collect();

        let set = environment.iter().filter_map(|(name, value)| {
            let (name, secret) = (name.to_str()?, value.to_str()?);
            let is_key = variables.iter().any(|it| it == name) && !secret.trim().is_empty();
            is_key.then(|| Key::new(secret, name))
        });
        let vault = Vault::new(folders);
        let saved = vault.secrets_in_file()?.map(|secret| Key::new(&secret, "key"));
        let headers = settings.providers.values().flat_map(|profile| &profile.headers);
        let in_headers = headers.flat_map(|(header, value)| {
            variables_in(value).into_iter().map(|variable| (variable, header.clone()))
        });
        Ok(Self { keys: set.chain(saved).collect(), variables, in_headers: in_headers.collect() })
    }
}
