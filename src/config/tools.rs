//! Settings of the tools on offer, the web tools and the language servers.
//!
//! Doc comments here are published in the schema of the settings. Plain comments are not.

use serde::Deserialize;

/// The environment variable that usually holds the key for Brave Search.
pub const BRAVE_KEY: &str = "BRAVE_API_KEY";
/// The environment variable that usually holds the key for Tavily.
pub const TAVILY_KEY: &str = "TAVILY_API_KEY";

// Whether a model is offered a few tools by name, or all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolChoice {
    Lean,
    Full,
}

/// `[web]`.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WebSettings {
    /// Unset, it is the provider's own search where there is one.
    pub search: Option<SearchEngine>,
    pub search_url: Option<String>,
    pub search_key_env: Option<String>,
    /// Origins that `fetch_url` may reach although they are private or not HTTPS.
    pub private_origins: Vec<String>,
}

// The service behind the `search_web` tool. `Provider` is the model's provider.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchEngine {
    Provider,
    Brave,
    Tavily,
    Searxng,
}

/// `[language_servers.NAME]`. For a server that Belay knows, a field that is not set keeps its default.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LanguageServerSettings {
    /// The program and its arguments.
    pub command: Option<Vec<String>>,
    pub extensions: Option<Vec<String>>,
    pub enabled: Option<bool>,
    /// Seconds that one answer may take.
    pub timeout: Option<u64>,
}
