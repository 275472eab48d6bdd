//! The files that list MCP servers: the user's `mcp.json`, and the project's `.mcp.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Folders, is_loopback, read_text, write_private};

/// One server's entry, in the format that other agents use too. Unknown keys are ignored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerConfig {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OauthClient>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled_tools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u32>,
    /// Why the entry could not be read. The server then fails with this reason, and the other
    /// servers still start.
    #[serde(skip)]
    pub fault: Option<String>,
}

/// A client that the user registered by hand, for an authorisation server that does not let clients
/// register themselves.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OauthClient {
    pub client_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_port: Option<u16>,
}

/// Variables and headers may hold secrets, so only [`ServerConfig::place`] is shown.
impl std::fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.place())
    }
}

impl ServerConfig {
    /// Returns the server's command line, or its address without the query.
    pub fn place(&self) -> String {
        match &self.url {
            Some(url) => url.split('?').next().unwrap_or_default().to_owned(),
            None => self.command.iter().chain(&self.args).cloned().collect::<Vec<_>>().join(" "),
        }
    }

    /// Returns the expanded address, or `None` for a local server. The address must be HTTPS, or
    /// HTTP on loopback.
    pub fn remote_url(&self) -> Result<Option<Url>> {
        let Some(url) = &self.url else { return Ok(None) };
        ensure!(
            self.transport.as_deref() != Some("sse"),
            "the old SSE transport is not supported: use the server's streamable HTTP address"
        );
        let url: Url = expand(url)?.parse().context("its url is not valid")?;
        let is_safe = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
        ensure!(is_safe, "its url must be HTTPS, unless it is on loopback");
        Ok(Some(url))
    }

    /// Returns the expanded variables, headers and address, so that the redactor can learn the
    /// secrets among them.
    pub fn settings(&self) -> impl Iterator<Item = (&str, String)> {
        let named =
            self.env.iter().chain(&self.headers).map(|(name, value)| (name.as_str(), value));
        let all = named.chain(self.url.iter().map(|url| ("url", url)));
        all.filter_map(|(name, value)| Some((name, expand(value).ok()?)))
    }
}

/// Fills in `${NAME}` and `${NAME:-default}` from the environment.
pub fn expand(text: &str) -> Result<String> {
    expand_with(text, |name| std::env::var(name).ok())
}

/// Returns the names of the variables that [`expand`] reads for `text`.
pub(super) fn variables_in(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    _ = expand_with(text, |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    names
}

fn expand_with(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let (reference, after) = after.split_once('}').context("a `${` is never closed")?;
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(n, d)| (n, Some(d)));
        let value = lookup(name).or(default.map(String::from));
        expanded
            .extend([before, &value.with_context(|| format!("the variable {name} is not set"))?]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    mcp_servers: BTreeMap<String, Value>,
}

pub fn user_file(folders: &Folders) -> PathBuf {
    folders.config.join("mcp.json")
}

/// Reads the servers of one file, apart from the disabled ones. A missing file has no servers.
pub fn read_servers(path: &Path) -> Result<BTreeMap<String, ServerConfig>> {
    let read = |(name, mut entry): (String, Value)| {
        let variables = entry.get_mut("env").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, value) in variables.filter(|(_, value)| value.is_number() || value.is_boolean()) {
            *value = value.to_string().into();
        }
        let server = serde_json::from_value(entry).unwrap_or_else(|error| ServerConfig {
            fault: Some(format!("{}: {error}", path.display())),
            ..ServerConfig::default()
        });
        (name, server)
    };
    let entries = read_json::<File>(path)?.mcp_servers.into_iter();
    Ok(entries.filter(|(_, entry)| entry["disabled"] != true).map(read).collect())
}

fn read_json<T: serde::de::DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match read_text(path)?.trim_end() {
        "" => Ok(T::default()),
        text => serde_json::from_str(text)
            .map_err(|error| anyhow!("{}:{}: {error}", path.display(), error.line())),
    }
}

/// Adds a server to the user's file, or removes it if `server` is `None`. The file's other entries
/// are kept.
pub fn set_server(folders: &Folders, name: &str, server: Option<&ServerConfig>) -> Result<()> {
    let path = user_file(folders);
    let mut file: serde_json::Map<_, _> = read_json(&path)?;
    let servers = file.entry("mcpServers").or_insert(serde_json::json!({})).as_object_mut();
    let servers =
        servers.with_context(|| format!("{}: mcpServers is not an object", path.display()))?;
    match (server, servers.contains_key(name)) {
        (Some(_), true) => bail!("there is a server `{name}` already. Remove it first"),
        (None, false) => bail!("you have no server `{name}`. `belay mcp list` shows them"),
        (Some(server), false) => servers.insert(name.to_owned(), serde_json::to_value(server)?),
        (None, true) => servers.shift_remove(name),
    };
    write_private(&path, format!("{:#}\n", Value::Object(file)).as_bytes())
}
