//! Everything needed to reach one model, resolved from settings.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::limits::Dollars;
use super::parse_url;
use crate::protocol::Effort;

/// The setting that names a command which prints the key. Messages give it as that key's source.
pub const KEY_COMMAND: &str = "api_key_command";
/// The variable in which Anthropic's own programs look for a Bearer token.
pub const TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
/// The variable in which they look for further headers, as lines of `Name: value`.
pub const HEADERS_VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";

/// The headers in which servers take a key.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

/// One model at one server, with the key and the limits for requests to it.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// The name of the profile, or of the provider type if no profile is used.
    pub profile: String,
    pub kind: ProviderKind,
    /// The URL as the user gave it, with or without a version part or a trailing slash.
    pub base_url: Url,
    /// The model's id; for [`ProviderKind::Mock`], the path of its script.
    pub model: String,
    /// The role that chose the model, if one did.
    pub role: Option<Role>,
    /// Whether routing must keep this model, whatever the task.
    pub pinned: bool,
    /// The models that the profile names for roles.
    pub roles: BTreeMap<Role, String>,
    /// The user's own prices by model, which override the server's and the catalogue's.
    pub prices: BTreeMap<String, OwnPrice>,
    pub key: Option<Key>,
    /// The shell command that prints the key, in place of `key`.
    pub key_command: Option<String>,
    /// Whether the key is sent as a Bearer token, and not in the API's own header.
    pub bearer: bool,
    /// The user's headers for every request, by lower-case name. Any value may be a secret.
    pub headers: BTreeMap<String, Key>,
    /// The user's fields, which are laid over each request for a reply or a search.
    pub extra_body: Map<String, Value>,
    /// The user's limit on the tokens of one reply.
    pub max_output: Option<u64>,
    pub effort: Effort,
    /// The window in tokens that the user set, which overrides what the server reports.
    pub context_window: Option<u64>,
    /// Whether the model has tool calling, or `None` to find out. Without it, tools are described
    /// in the prompt.
    pub tool_calling: Option<bool>,
    pub timeouts: Timeouts,
}

impl Endpoint {
    /// Creates an endpoint with no key and default settings.
    pub fn new(kind: ProviderKind, base_url: Url, model: impl Into<String>) -> Self {
        let local = kind == ProviderKind::Ollama || is_loopback(&base_url);
        Self {
            profile: kind.name().to_owned(),
            kind,
            base_url,
            model: model.into(),
            role: None,
            pinned: true,
            roles: BTreeMap::new(),
            prices: BTreeMap::new(),
            key: None,
            key_command: None,
            bearer: false,
            headers: BTreeMap::new(),
            extra_body: Map::new(),
            max_output: None,
            effort: Effort::Auto,
            context_window: None,
            tool_calling: None,
            timeouts: if local { Timeouts::LOCAL } else { Timeouts::HOSTED },
        }
    }

    /// Returns the model with its role and effort, for display: "qwen3-coder · medium".
    pub fn label(&self) -> String {
        let effort =
            (self.effort != Effort::Auto).then(|| format!("{:?}", self.effort).to_lowercase());
        let parts = [Some(self.model.as_str()), self.role.map(Role::name), effort.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.base_url)
    }

    /// Whether the server is at the provider type's default origin, and not a compatible one
    /// elsewhere.
    pub fn is_vendor(&self) -> bool {
        self.base_url.origin() == self.kind.default_url().origin()
    }

    /// Whether the server is the one that the vendor's variable for a base URL names.
    pub fn is_named_by_variable(&self) -> bool {
        let named = self.kind.url_in_variable().ok().flatten();
        named.is_some_and(|url| url.origin() == self.base_url.origin())
    }

    /// Whether the key in the vendor's variable belongs to this server: the one that the variable for
    /// a base URL names, or without that variable the vendor.
    pub fn owns_vendor_variables(&self) -> bool {
        self.kind.usual_url().is_ok_and(|url| url.origin() == self.base_url.origin())
    }

    /// Says where the key comes from, if there is one.
    pub fn key_source(&self) -> Option<&str> {
        let in_header = || KEY_HEADERS.iter().find_map(|name| self.headers.get(*name));
        let key = self.key.as_ref().or_else(in_header);
        self.key_command.as_ref().map(|_| KEY_COMMAND).or(key.map(|key| key.source.as_str()))
    }
}

/// Returns the host of `url` if it is an IP address. The URL parser has already normalised forms
/// such as `0x7f.1`.
pub fn address_of(url: &Url) -> Option<std::net::IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// Whether the host of `url` is `localhost` or a loopback address. No name is resolved.
pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address_of(url).is_some_and(|ip| ip.is_loopback())
}

// The API that a provider speaks, which settings and messages call its "type".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, clap::ValueEnum, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderKind {
    Openai,
    OpenaiResponses,
    Anthropic,
    Google,
    Ollama,
    Openrouter,
    Mock,
}

impl ProviderKind {
    /// Returns the type's name as settings and flags spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Openai => "openai",
            Self::OpenaiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Google => "google",
            Self::Ollama => "ollama",
            Self::Openrouter => "openrouter",
            Self::Mock => "mock",
        }
    }

    /// Returns the base URL to use if no setting or flag gives one.
    pub fn usual_url(self) -> Result<Url> {
        Ok(self.url_in_variable()?.unwrap_or_else(|| self.default_url()))
    }

    /// Returns the base URL in the variable that the vendor's SDK reads, if that is set.
    fn url_in_variable(self) -> Result<Option<Url>> {
        let variable = match self {
            Self::Openai | Self::OpenaiResponses => "OPENAI_BASE_URL",
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::Google => "GOOGLE_GEMINI_BASE_URL",
            Self::Ollama | Self::Openrouter | Self::Mock => return Ok(None),
        };
        let url = std::env::var_os(variable).filter(|url| !url.is_empty());
        let url = url.map(|url| parse_url(&url.to_string_lossy())).transpose();
        url.with_context(|| format!("{variable} cannot be used"))
    }

    /// Returns the vendor's own base URL.
    pub fn default_url(self) -> Url {
        let url = match self {
            Self::Openai | Self::OpenaiResponses => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::Google => "https://generativelanguage.googleapis.com/v1beta",
            Self::Ollama => "http://localhost:11434",
            Self::Openrouter => "https://openrouter.ai/api/v1",
            Self::Mock => "mock:",
        };
        url.parse().expect("these URLs are well formed")
    }

    /// Returns the environment variable in which this vendor's key is usually kept.
    pub fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::Openai | Self::OpenaiResponses => Some("OPENAI_API_KEY"),
            Self::Anthropic => Some("ANTHROPIC_API_KEY"),
            Self::Google => Some("GEMINI_API_KEY"),
            Self::Openrouter => Some("OPENROUTER_API_KEY"),
            Self::Ollama | Self::Mock => None,
        }
    }
}

/// What a model is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Fast,
    Vision,
    Code,
    CodeMax,
    Deep,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Fast, Self::Vision, Self::Code, Self::CodeMax, Self::Deep];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::Vision => "vision",
            Self::Code => "code",
            Self::CodeMax => "code-max",
            Self::Deep => "deep",
        }
    }
}

/// A price that the user set, in US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnPrice {
    pub input: Dollars,
    pub output: Dollars,
    pub cached: Option<Dollars>,
    pub cache_write: Option<Dollars>,
}

/// An API key. `Debug` shows only its source, so the secret cannot be printed by accident.
#[derive(Clone)]
pub struct Key {
    secret: String,
    /// Where the key came from, for messages: "OPENAI_API_KEY".
    pub source: String,
}

impl Key {
    pub fn new(secret: &str, source: impl Into<String>) -> Self {
        // A file from Windows may begin with a byte order mark.
        Self {
            secret: secret.trim_start_matches('\u{feff}').trim().to_owned(),
            source: source.into(),
        }
    }

    /// Reads the key in `variable`, unless that is unset or blank.
    pub fn from_environment(variable: &str) -> Option<Self> {
        let secret = std::env::var(variable).ok().filter(|secret| !secret.trim().is_empty())?;
        Some(Self::new(&secret, variable))
    }

    /// Returns the secret itself.
    pub fn expose(&self) -> &str {
        &self.secret
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key(from {})", self.source)
    }
}

/// The time limits for a request to a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeouts {
    /// The limit for opening a connection, set by `connect_timeout`.
    pub connect: Duration,
    /// The limit from sending a request to the start of its reply, set by `first_token_timeout`.
    pub first_token: Duration,
    /// The limit for a pause within a reply, set by `idle_timeout`.
    pub idle: Duration,
}

impl Timeouts {
    /// Gemini and many gateways are silent until a tool call is whole, which for a long file takes
    /// many minutes. A request that is given up meanwhile is still paid for.
    const HOSTED: Self = Self {
        connect: Duration::from_secs(15),
        first_token: Duration::from_secs(900),
        idle: Duration::from_secs(900),
    };

    /// A local server may load a model and read a long prompt on a CPU.
    const LOCAL: Self = Self {
        connect: Duration::from_secs(5),
        first_token: Duration::from_secs(1800),
        idle: Duration::from_secs(900),
    };
}
