//! Resolving settings and flags into an [`Endpoint`].
//!
//! A profile is a named provider in the settings. The name of a provider type, such as `ollama`,
//! also works as a profile with nothing set. Flags override the top-level settings, and for the
//! model and the base URL those override the profile.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use reqwest::Url;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::mcp::expand;
use super::{
    Endpoint, Folders, HEADERS_VARIABLE, KEY_COMMAND, Key, KeyOwner, OwnPrice, ProviderKind, Role,
    Settings, TOKEN_VARIABLE, Vault,
};
use crate::protocol::Effort;
use crate::util::text;

/// A `[providers.NAME]` table.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(rename = "type")]
    pub kind: ProviderKind,
    pub base_url: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub roles: BTreeMap<Role, String>,
    #[serde(default)]
    pub prices: BTreeMap<String, OwnPrice>,
    pub api_key_env: Option<String>,
    /// A shell command that prints the key. It runs again when the server refuses that key.
    pub api_key_command: Option<String>,
    /// Sends the key as `Authorization: Bearer`, whatever the type's own header is.
    #[serde(default)]
    pub bearer: bool,
    /// Sent with every request. A value may use `${VAR}`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Merged into the body of each request for a reply or a search.
    #[serde(default, deserialize_with = "table_as_json")]
    pub extra_body: Map<String, Value>,
    /// The most tokens of one reply.
    pub max_output: Option<NonZeroU64>,
    pub context_window: Option<u64>,
    pub tool_calling: Option<bool>,
    /// In seconds, like the next two.
    pub connect_timeout: Option<f64>,
    pub first_token_timeout: Option<f64>,
    pub idle_timeout: Option<f64>,
}

impl Profile {
    fn bare(kind: ProviderKind) -> Self {
        Self {
            kind,
            base_url: None,
            model: None,
            roles: BTreeMap::new(),
            prices: BTreeMap::new(),
            api_key_env: None,
            api_key_command: None,
            bearer: false,
            headers: BTreeMap::new(),
            extra_body: Map::new(),
            max_output: None,
            context_window: None,
            tool_calling: None,
            connect_timeout: None,
            first_token_timeout: None,
            idle_timeout: None,
        }
    }

    /// Yields the name of each header, and its value with the variables filled in.
    pub fn expanded_headers(&self) -> impl Iterator<Item = Result<(&str, String)>> {
        self.headers.iter().map(|(name, value)| {
            let value =
                expand(value).with_context(|| format!("cannot send the header `{name}`"))?;
            Ok((name.as_str(), value))
        })
    }

    /// Gives `endpoint` the profile's headers and its key. `own` is the profile's own server.
    fn authorize(&self, endpoint: &mut Endpoint, own: &Endpoint, folders: &Folders) -> Result<()> {
        let name = &own.profile;
        for header in self.expanded_headers() {
            let (header, value) = header?;
            let value = Key::new(&value, format!("the header {header}"));
            endpoint.headers.insert(header.to_lowercase(), value);
        }
        match (&self.api_key_command, &self.api_key_env) {
            (Some(_), Some(_)) => {
                bail!("the profile `{name}` has both `api_key_command` and `api_key_env`: keep one")
            }
            (Some(command), None) => endpoint.key_command = Some(command.clone()),
            (None, Some(variable)) => {
                endpoint.key = Some(Key::from_environment(variable).with_context(|| {
                    format!("the profile `{name}` takes its key from {variable}, which is not set")
                })?);
            }
            (None, None) if uses_saved_key(own, folders)? => {
                endpoint.key = Vault::new(folders).key(KeyOwner::provider(own))?;
            }
            (None, None) => {}
        }
        Ok(())
    }
}

/// What flags and the environment say about the model. It overrides the settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

impl ModelChoice {
    /// Whether a flag named the provider, the server or the model. A value from a variable such as
    /// `BELAY_MODEL` does not count, because it is the user's default and not a choice for this
    /// run.
    pub fn is_by_flag(&self) -> bool {
        let given =
            [("PROVIDER", &self.provider), ("BASE_URL", &self.base_url), ("MODEL", &self.model)];
        given.into_iter().any(|(name, value)| {
            value.is_some() && *value != std::env::var(format!("BELAY_{name}")).ok()
        })
    }
}

impl Settings {
    /// Returns the name of the profile or type to use, if any. A base URL alone implies `openai`.
    pub fn chosen_provider<'a>(&'a self, choice: &'a ModelChoice) -> Option<&'a str> {
        let any_url = choice.base_url.as_ref().or(self.base_url.as_ref());
        choice.provider.as_deref().or(self.provider.as_deref()).or(any_url.and(Some("openai")))
    }

    /// Returns the endpoint to use, or `None` if no provider is chosen. Its model is empty if none
    /// is named.
    pub fn endpoint(&self, choice: &ModelChoice, folders: &Folders) -> Result<Option<Endpoint>> {
        self.chosen_provider(choice).map(|name| self.endpoint_of(name, choice, folders)).transpose()
    }

    /// Returns the endpoint of the profile `name`, with its key.
    ///
    /// Keys and headers go only to the server that they belong to, or to loopback. For example,
    /// `--provider openai --base-url https://example.com` sends neither the saved key nor
    /// `OPENAI_API_KEY`.
    pub fn endpoint_of(
        &self,
        name: &str,
        choice: &ModelChoice,
        folders: &Folders,
    ) -> Result<Endpoint> {
        let (mut endpoint, own) =
            (self.address_of(name, choice)?, self.address_of(name, &ModelChoice::default())?);
        if endpoint.base_url.origin() == own.base_url.origin() || endpoint.is_loopback() {
            self.profile(name)?.authorize(&mut endpoint, &own, folders)?;
        }
        if endpoint.owns_vendor_variables() || endpoint.is_loopback() {
            use_vendor_variables(&mut endpoint);
        }
        Ok(endpoint)
    }

    /// Says where the profile `name` looks for its key. The keyring is never asked.
    pub fn key_source(&self, name: &str, folders: &Folders) -> Result<Option<String>> {
        let (profile, choice) = (self.profile(name)?, ModelChoice::default());
        let own = self.address_of(name, &choice)?;
        let is_saved = uses_saved_key(&own, folders)?;
        let saved = Vault::new(folders).source(name)?.filter(|_| is_saved);
        let found = || Some(self.endpoint_of(name, &choice, folders).ok()?.key_source()?.into());
        let usual = own.kind.key_variable().filter(|_| own.owns_vendor_variables());
        let command = profile.api_key_command.map(|_| KEY_COMMAND.into());
        Ok(command.or(profile.api_key_env).or(saved).or_else(found).or(usual.map(String::from)))
    }

    /// Returns the endpoint of the profile `name` without a key, so the keyring is never asked.
    pub fn address_of(&self, name: &str, choice: &ModelChoice) -> Result<Endpoint> {
        let mut profile = self.profile(name)?;
        ensure!(
            !profile.extra_body.contains_key("model"),
            "the profile `{name}` has `model` in `extra_body`: set its own `model` instead"
        );
        // The top-level `model` and `base_url` were written for the top-level `provider`.
        if self.provider.as_deref().or(self.chosen_provider(choice)) == Some(name) {
            profile.base_url = self.base_url.clone().or(profile.base_url);
            profile.model = self.model.clone().or(profile.model);
        }

        let own_url = profile.base_url.as_deref().map(parse_url).transpose()?;
        let own_url = own_url.map_or_else(|| profile.kind.usual_url(), Ok)?;
        let url = choice.base_url.as_deref().map(parse_url).transpose()?;
        let model = choice.model.as_ref().or(profile.model.as_ref()).cloned().unwrap_or_default();
        let mut endpoint = Endpoint::new(profile.kind, url.unwrap_or(own_url), model);
        name.clone_into(&mut endpoint.profile);
        (endpoint.roles, endpoint.prices) = (profile.roles, profile.prices);
        endpoint.effort = choice.effort.or(self.effort).unwrap_or_default();
        endpoint.context_window = profile.context_window.or(self.context_window);
        endpoint.tool_calling = profile.tool_calling;
        (endpoint.bearer, endpoint.extra_body) = (profile.bearer, profile.extra_body);
        endpoint.max_output = profile.max_output.map(NonZeroU64::get);
        for (limit, seconds) in [
            (&mut endpoint.timeouts.connect, profile.connect_timeout),
            (&mut endpoint.timeouts.first_token, profile.first_token_timeout),
            (&mut endpoint.timeouts.idle, profile.idle_timeout),
        ] {
            if let Some(seconds) = seconds {
                *limit = Duration::try_from_secs_f64(seconds)
                    .with_context(|| format!("the profile `{name}` has a bad timeout"))?;
            }
        }
        Ok(endpoint)
    }

    /// Returns the profile `name`, or one with nothing set if `name` is a provider type.
    pub fn profile(&self, name: &str) -> Result<Profile> {
        if let Some(profile) = self.providers.get(name) {
            return Ok(profile.clone());
        }
        ProviderKind::from_str(name, false).map(Profile::bare).map_err(|_| {
            let types = ProviderKind::value_variants().iter().map(|kind| kind.name());
            let known: Vec<_> = self.providers.keys().map(String::as_str).chain(types).collect();
            match text::nearest(name, known.iter().copied()) {
                Some(nearest) => anyhow!("no provider `{name}`; did you mean `{nearest}`?"),
                None => anyhow!("no provider `{name}`; choose one of {}", known.join(", ")),
            }
        })
    }
}

/// Whether a profile whose server is `own` takes its key from the vault. A server from a variable
/// goes with the key from a variable, or else with one that was saved for that very server.
fn uses_saved_key(own: &Endpoint, folders: &Folders) -> Result<bool> {
    Ok(own.is_vendor()
        || !own.is_named_by_variable()
        || (vendor_key(own).is_none() && Vault::new(folders).has_key(KeyOwner::provider(own))?))
}

/// Returns the key in the variables of the vendor of `endpoint`.
fn vendor_key(endpoint: &Endpoint) -> Option<Key> {
    let key = endpoint.kind.key_variable().and_then(Key::from_environment);
    let token =
        Key::from_environment(TOKEN_VARIABLE).filter(|_| endpoint.kind == ProviderKind::Anthropic);
    // Where both are set beside a gateway's URL, the token is the gateway's.
    if endpoint.is_named_by_variable() { token.or(key) } else { key.or(token) }
}

/// Gives `endpoint` the headers and the key in its vendor's variables, unless it has its own.
fn use_vendor_variables(endpoint: &mut Endpoint) {
    if endpoint.key_source().is_none() {
        endpoint.key = vendor_key(endpoint);
        endpoint.bearer |= endpoint.key_source() == Some(TOKEN_VARIABLE);
    }
    if endpoint.kind == ProviderKind::Anthropic && endpoint.owns_vendor_variables() {
        let lines = std::env::var(HEADERS_VARIABLE).unwrap_or_default();
        for (name, value) in lines.lines().filter_map(|line| line.split_once(':')) {
            let value = Key::new(value, HEADERS_VARIABLE);
            endpoint.headers.entry(name.trim().to_lowercase()).or_insert(value);
        }
    }
}

/// Reads a TOML table as JSON, in which a date is a string.
fn table_as_json<'de, D: Deserializer<'de>>(source: D) -> Result<Map<String, Value>, D::Error> {
    fn object(table: toml::Table) -> Map<String, Value> {
        table.into_iter().map(|(key, value)| (key, convert(value))).collect()
    }
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::Datetime(date) => date.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect(),
            toml::Value::Table(table) => object(table).into(),
            plain => serde_json::json!(plain),
        }
    }
    toml::Table::deserialize(source).map(object)
}

/// Parses a base URL that the user wrote, which must be HTTP or HTTPS.
pub fn parse_url(text: &str) -> Result<Url> {
    let hint = "write it like http://localhost:11434";
    let url: Url =
        text.parse().map_err(|error| anyhow!("bad base URL `{text}` ({error}): {hint}"))?;
    ensure!(matches!(url.scheme(), "http" | "https"), "bad base URL `{text}`: {hint}");
    Ok(url)
}
