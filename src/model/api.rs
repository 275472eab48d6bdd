//! HTTP requests to one endpoint.
//!
//! [`Api`] builds URLs from the base URL that the user gave, adds the key, and turns network errors
//! into failures that name the fix. The wire formats choose the paths and the bodies.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::body::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;

use super::key_command;
use super::rejection::Rejection;
use super::wire::{WireFormat, vertex};
use crate::config::{Endpoint, KEY_COMMAND, Key, ProviderKind};
use crate::http;
use crate::protocol::{Failure, FailureKind};
use crate::secrets::{MARKER, Redactor};
use crate::util::text;

/// The time limit for a request that generates nothing, such as one for the list of models.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
/// The most bytes that are read of a JSON response that is not streamed.
const MAX_DOCUMENT: usize = 32 << 20;
/// The most bytes that are read of an error response.
const MAX_ERROR: usize = 64 << 10;

/// The usual header for a key, and what precedes the key in it.
pub const BEARER: (&str, &str) = ("authorization", "Bearer ");

/// Why a request gave no reply.
pub enum RequestError {
    /// The server answered with an error, which another form of the request may avoid.
    Rejected(Rejection),
    /// The request failed in a way that no change to it would avoid, such as a timeout.
    Failed(Failure),
}

impl From<Failure> for RequestError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// An HTTP client for one endpoint. Every request that it sends carries the endpoint's key and
/// headers.
pub struct Api {
    pub endpoint: Endpoint,
    /// All headers but the one with the key.
    headers: HeaderMap,
    /// The header that carries the key, and what precedes the key in it.
    key_header: (&'static str, &'static str),
    /// The base URL's path, without a final slash.
    root: String,
    /// What the base URL lacks before a request's own path, such as "/v1".
    version: &'static str,
    /// Whether the server turned out to have no version in its paths.
    unversioned: AtomicBool,
}

impl Api {
    /// Fails if the base URL is not HTTP, or the key or a value cannot be put in a header.
    pub fn new(endpoint: Endpoint, format: &dyn WireFormat) -> Result<Self, Failure> {
        let invalid = |message| Failure::permanent(FailureKind::Config, message);
        if !matches!(endpoint.base_url.scheme(), "http" | "https") {
            return Err(invalid("The base URL must begin with http:// or https://.".into()));
        }
        let mut headers = HeaderMap::new();
        for &(name, value) in format.headers() {
            headers.insert(name, HeaderValue::from_static(value));
        }
        for (name, value) in &endpoint.headers {
            let name = HeaderName::try_from(name)
                .map_err(|_| invalid(format!("{name:?} is not a valid name for a header.")))?;
            let value = secret_header(value.expose()).ok_or_else(|| {
                invalid(format!("The value of the header {name} holds a control character."))
            })?;
            headers.insert(name, value);
        }
        let key_header = if endpoint.bearer { BEARER } else { format.key_header() };
        if endpoint.key_command.is_some() && headers.contains_key(key_header.0) {
            return Err(invalid(format!(
                "The header {} would replace the key from {KEY_COMMAND}. Keep one.",
                key_header.0
            )));
        }
        let (root, version) = split_base(&endpoint, format.version());
        let unversioned = AtomicBool::new(false);
        let api = Self { endpoint, headers, key_header, root, version, unversioned };
        api.headers_with(api.endpoint.key.as_ref())?;
        Ok(api)
    }

    /// Returns the key to send, which may take running a command. If the command's last key is the
    /// `refused` one, it runs again.
    pub async fn key(&self, refused: Option<&Key>) -> Result<Option<Key>, Failure> {
        match &self.endpoint.key_command {
            Some(line) => key_command::key(line, &self.endpoint.profile, refused).await.map(Some),
            None => Ok(self.endpoint.key.clone()),
        }
    }

    /// Returns all headers of a request. One that the user set goes before the key's.
    fn headers_with(&self, key: Option<&Key>) -> Result<HeaderMap, Failure> {
        let (mut headers, (name, scheme)) = (self.headers.clone(), self.key_header);
        if let Some(key) = key.filter(|key| !key.expose().is_empty()) {
            let value = secret_header(&format!("{scheme}{}", key.expose()))
                .filter(|_| key.expose().is_ascii())
                .ok_or_else(|| {
                    let source = &key.source;
                    let message =
                        format!("The key from {source} holds a control character. Copy it again.");
                    Failure::permanent(FailureKind::Config, message)
                })?;
            headers.entry(name).or_insert(value);
        }
        Ok(headers)
    }

    /// Returns the server's scheme, host and port, by which messages name it.
    pub fn origin(&self) -> String {
        self.endpoint.base_url.origin().ascii_serialization()
    }

    /// Returns the URL of `path` under the API's version: `models` becomes `/v1/models`.
    pub fn url(&self, path: &str) -> Url {
        let version = if self.unversioned.load(Ordering::Relaxed) { "" } else { self.version };
        self.with_path(&format!("{}{version}/{path}", self.root))
    }

    /// Returns the URL of `path` outside the API's version, where local servers have routes of
    /// their own: `props` becomes `/props` even if the base URL ends in `/v1`.
    pub fn url_beside(&self, path: &str) -> Url {
        self.with_path(&format!("{}/{path}", self.root.trim_end_matches("/v1")))
    }

    fn with_path(&self, path: &str) -> Url {
        let mut url = self.endpoint.base_url.clone();
        url.set_path(path);
        url
    }

    /// Sends a POST of `body`, or a GET without one. Any status but success is an error.
    ///
    /// If the path is not found under a version that Belay added, the request is tried once more
    /// without it. If that works, later URLs leave the version out.
    pub async fn send(&self, mut url: Url, body: Option<&Bytes>) -> Result<Response, RequestError> {
        let first = self.send_once(url.clone(), body).await;
        // Some gateways have no version in their paths: try the base URL as it was given.
        if matches!(&first, Err(RequestError::Rejected(rejection)) if rejection.is_wrong_path())
            && !self.root.is_empty()
            && !self.version.is_empty()
            && let Some(path) = url.path().strip_prefix(&format!("{}{}", self.root, self.version))
        {
            url.set_path(&format!("{}{path}", self.root));
            if let Ok(response) = self.send_once(url, body).await {
                self.unversioned.store(true, Ordering::Relaxed);
                return Ok(response);
            }
        }
        first
    }

    async fn send_once(&self, url: Url, body: Option<&Bytes>) -> Result<Response, RequestError> {
        let client = http::client(&url, self.endpoint.timeouts.connect)?;
        self.dispatch(|| match body {
            Some(body) => {
                client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body.clone())
            }
            None => client.get(url.clone()),
        })
        .await
    }

    /// Sends the request that `build` makes. If the server refuses a key that came from a command,
    /// the request is sent once more with a new key.
    async fn dispatch(&self, build: impl Fn() -> RequestBuilder) -> Result<Response, RequestError> {
        let key = self.key(None).await?;
        match self.dispatch_with(build(), key.as_ref()).await {
            Err(RequestError::Rejected(rejection))
                if rejection.is_about_the_key() && self.endpoint.key_command.is_some() =>
            {
                let key = self.key(key.as_ref()).await?;
                self.dispatch_with(build(), key.as_ref()).await
            }
            outcome => outcome,
        }
    }

    /// Sends `request` with `key` and the headers, and reads an error response as a rejection.
    async fn dispatch_with(
        &self,
        request: RequestBuilder,
        key: Option<&Key>,
    ) -> Result<Response, RequestError> {
        let response = request.headers(self.headers_with(key)?).send().await;
        let mut response = response.map_err(|error| self.network_failure(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        // The status says enough if the body breaks off or stalls.
        let read = read_up_to(&mut response, MAX_ERROR, &mut body);
        let _ = tokio::time::timeout(self.endpoint.timeouts.connect, read).await;
        Err(RequestError::Rejected(Rejection::from_response(
            &response,
            &String::from_utf8_lossy(&body),
        )))
    }

    /// Sends a quick request as [`Self::send`] does, and parses the response as JSON.
    pub async fn fetch(&self, url: Url, body: Option<&Value>) -> Result<Value, Failure> {
        let body = body.map(|body| body.to_string().into());
        self.read_json(self.send(url, body.as_ref()), LOOKUP_TIMEOUT).await
    }

    /// Sends a POST that makes a model generate something, and parses the response as JSON. `fill`
    /// adds the body. The time limit is the endpoint's `first_token_timeout`.
    pub async fn fetch_generated(
        &self,
        url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Failure> {
        let client = http::client(&url, self.endpoint.timeouts.connect)?;
        let sent = self.dispatch(|| fill(client.post(url.clone())));
        self.read_json(sent, self.endpoint.timeouts.first_token).await
    }

    async fn read_json(
        &self,
        sent: impl Future<Output = Result<Response, RequestError>>,
        limit: Duration,
    ) -> Result<Value, Failure> {
        // A slow command must not be taken for a slow server.
        self.key(None).await?;
        let fetch = async {
            let mut response = sent.await.map_err(|error| self.explain(error))?;
            let mut bytes = Vec::new();
            let read = read_up_to(&mut response, MAX_DOCUMENT, &mut bytes).await;
            read.map_err(|error| self.network_failure(error))?;
            serde_json::from_slice(&bytes)
                .map_err(|_| self.not_an_api(&String::from_utf8_lossy(&bytes)))
        };
        tokio::time::timeout(limit, fetch).await.unwrap_or_else(|_| {
            let message = format!("{} did not answer within {limit:?}.", self.origin());
            Err(Failure::transient(FailureKind::Timeout, message))
        })
    }

    /// Converts `error` to the failure that the user is shown.
    pub fn explain(&self, error: RequestError) -> Failure {
        match error {
            RequestError::Rejected(rejection) => rejection.explain(self),
            RequestError::Failed(failure) => failure,
        }
    }

    /// Makes text from the server fit for a message: one short, printable line without the key.
    pub fn quote(&self, server_text: &str) -> String {
        text::one_line(&self.hide_secrets(text::strip_controls(server_text)), 500)
    }

    /// Returns `server_text` without the key and the values of the user's headers.
    pub fn hide_secrets(&self, server_text: String) -> String {
        let (redactor, Endpoint { key, headers, .. }) = (Redactor::default(), &self.endpoint);
        redactor.learn_keys(key);
        // This finds the token alone in a value such as `Bearer TOKEN`.
        redactor.learn_settings(headers.iter().map(|(name, value)| (name, value.expose())));
        // A short value would match by chance.
        let values = headers.values().map(Key::expose).filter(|value| value.len() >= 8);
        redactor.redact(values.fold(server_text, |text, value| text.replace(value, MARKER)))
    }

    /// Returns the failure for a `body` that is not in the expected format, such as a web page.
    pub fn not_an_api(&self, body: &str) -> Failure {
        let message = format!(
            "{} does not answer as a provider of type {} does. Check the base URL and the type. \
             It sent: {}",
            self.origin(),
            self.endpoint.kind.name(),
            text::ellipsize(&self.quote(body), 120),
        );
        Failure::permanent(FailureKind::Config, message)
    }

    /// Returns the failure for a timeout that `setting` controls. `what` goes between the server
    /// and the limit in the message, as "began no reply within" does.
    pub fn timed_out(&self, what: &str, limit: Duration, setting: &str) -> Failure {
        let origin = self.origin();
        let message = format!("{origin} {what} {limit:?}. If it is only slow, raise `{setting}`.");
        Failure::transient(FailureKind::Timeout, message)
    }

    /// Returns the failure for a connection that could not be made or that broke.
    pub fn network_failure(&self, error: reqwest::Error) -> Failure {
        let (origin, connecting) = (self.origin(), error.is_connect());
        if connecting && error.is_timeout() {
            let limit = self.endpoint.timeouts.connect;
            return self.timed_out("accepted no connection within", limit, "connect_timeout");
        }
        let cause = self.quote(&http::root_cause(&error.without_url()));
        if cause.contains("certificate") {
            let message = format!(
                "The certificate of {origin} is not trusted ({cause}). If it comes from your own \
                 authority, name that authority's PEM file in SSL_CERT_FILE."
            );
            return Failure::permanent(FailureKind::Network, message);
        }
        let fix = match self.endpoint.kind {
            ProviderKind::Ollama => "Start it with `ollama serve`, or check the base URL.",
            _ if self.endpoint.is_loopback() => "Start the server, or check the base URL.",
            _ => "Check the base URL, your network and any proxy in HTTPS_PROXY or HTTP_PROXY.",
        };
        let message = match connecting {
            true => format!("Cannot reach {origin}: {cause}. {fix}"),
            false => format!("The connection to {origin} broke: {cause}."),
        };
        Failure::transient(FailureKind::Network, message)
    }
}

/// Returns a header's value that is never printed, or `None` if `secret` cannot be part of one.
fn secret_header(secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(secret.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Appends chunks to `body` until the response ends or `body` has at least `max` bytes.
async fn read_up_to(
    response: &mut Response,
    max: usize,
    body: &mut Vec<u8>,
) -> reqwest::Result<()> {
    while body.len() < max
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(())
}

/// Whether the endpoint's host is a resource of Azure OpenAI or Microsoft Foundry.
pub fn is_azure(endpoint: &Endpoint) -> bool {
    let host = endpoint.base_url.host_str().unwrap_or_default();
    [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"]
        .iter()
        .any(|domain| host.ends_with(domain))
}

/// Splits a base URL into its path and the version that must be added to it. For OpenAI's format:
///
/// ```text
/// http://host                       ("", "/v1")
/// http://host/v1/                   ("/v1", "")
/// http://host/v1/chat/completions   ("/v1", "")
/// http://host/gateway               ("/gateway", "/v1")
/// ```
fn split_base(endpoint: &Endpoint, version: &'static str) -> (String, &'static str) {
    let mut root = endpoint.base_url.path().trim_end_matches('/');
    // People paste the URL of a request as often as the base.
    for request in ["/chat/completions", "/responses", "/messages", "/api/chat"] {
        root = root.strip_suffix(request).unwrap_or(root);
    }
    if endpoint.kind == ProviderKind::Ollama {
        return (root.trim_end_matches("/v1").trim_end_matches("/api").into(), version);
    }
    if root.is_empty() && endpoint.base_url.host_str() == Some("openrouter.ai") {
        root = "/api";
    }
    if root.is_empty() && endpoint.kind != ProviderKind::Anthropic && is_azure(endpoint) {
        root = "/openai";
    }
    let is_version = |part: &str| matches!(part.as_bytes(), [b'v', b'0'..=b'9', ..]);
    // A gateway may have a version of its own further up, as in /v1/ACCOUNT/GATEWAY/anthropic.
    let has_version = root.rsplit('/').take(2).any(is_version) || vertex::serves(endpoint);
    (root.into(), if has_version { "" } else { version })
}
