//! HTTP requests to one endpoint.
//!
//! [`Api`] builds URLs from the base URL that the user gave, adds the key, and turns network errors
//! into failures that name the fix. The wire formats choose the paths and the bodies.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;

use super::rejection::Rejection;
use super::wire::WireFormat;
use crate::config::{Endpoint, ProviderKind};
use crate::http;
use crate::protocol::{Failure, FailureKind};
use crate::util::text;

/// The time limit for a request that generates nothing, such as one for the list of models.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
/// The most bytes that are read of a JSON response that is not streamed.
const MAX_DOCUMENT: usize = 32 << 20;
/// The most bytes that are read of an error response.
const MAX_ERROR: usize = 64 << 10;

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

/// An HTTP client for one endpoint. Every request that it sends carries the endpoint's key.
pub struct Api {
    pub endpoint: Endpoint,
    headers: HeaderMap,
    /// The base URL's path, without a final slash.
    root: String,
    /// What the base URL lacks before a request's own path, such as "/v1".
    version: &'static str,
    /// Whether the server turned out to have no version in its paths.
    unversioned: AtomicBool,
}

impl Api {
    /// Fails if the base URL is not HTTP, or the key cannot be put in a header.
    pub fn new(endpoint: Endpoint, format: &dyn WireFormat) -> Result<Self, Failure> {
        let invalid = |message| Failure::permanent(FailureKind::Config, message);
        if !matches!(endpoint.base_url.scheme(), "http" | "https") {
            return Err(invalid("The base URL must begin with http:// or https://.".into()));
        }
        let mut headers = HeaderMap::new();
        for &(name, value) in format.headers() {
            headers.insert(name, HeaderValue::from_static(value));
        }
        if let Some(key) = endpoint.key.as_ref().filter(|key| !key.expose().is_empty()) {
            let (name, scheme) = format.key_header();
            let value = HeaderValue::from_str(&format!("{scheme}{}", key.expose()));
            let mut value = value.map_err(|_| {
                let source = &key.source;
                invalid(format!("The key from {source} holds a control character. Copy it again."))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let (root, version) = split_base(&endpoint, format.version());
        Ok(Self { endpoint, headers, root, version, unversioned: AtomicBool::new(false) })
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
    pub async fn send(&self, mut url: Url, body: Option<&Value>) -> Result<Response, RequestError> {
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

    async fn send_once(&self, url: Url, body: Option<&Value>) -> Result<Response, RequestError> {
        let client = http::client(&url, self.endpoint.timeouts.connect)?;
        let request = match body {
            Some(body) => client.request(Method::POST, url).json(body),
            None => client.get(url),
        };
        self.dispatch(request).await
    }

    /// Begins a POST to `path`, for the caller to fill in and pass to [`Self::fetch_generated`].
    pub fn post(&self, path: &str) -> Result<RequestBuilder, Failure> {
        let url = self.url(path);
        Ok(http::client(&url, self.endpoint.timeouts.connect)?.post(url))
    }

    /// Sends `request` with the endpoint's headers, and reads an error response as a rejection.
    async fn dispatch(&self, request: RequestBuilder) -> Result<Response, RequestError> {
        let response = request.headers(self.headers.clone()).send().await;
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
        self.read_json(self.send(url, body), LOOKUP_TIMEOUT).await
    }

    /// Sends a request that makes a model generate something, and parses the response as JSON. The
    /// time limit is the endpoint's `first_token_timeout`.
    pub async fn fetch_generated(&self, request: RequestBuilder) -> Result<Value, Failure> {
        self.read_json(self.dispatch(request), self.endpoint.timeouts.first_token).await
    }

    async fn read_json(
        &self,
        sent: impl Future<Output = Result<Response, RequestError>>,
        limit: Duration,
    ) -> Result<Value, Failure> {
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
        let server_text = text::strip_controls(server_text);
        text::one_line(&crate::secrets::hide_key(self.endpoint.key.as_ref(), server_text), 500)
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
    let is_version = |part: &str| matches!(part.as_bytes(), [b'v', b'0'..=b'9', ..]);
    // A gateway may have a version of its own further up, as in /v1/ACCOUNT/GATEWAY/anthropic.
    let has_version = root.rsplit('/').take(2).any(is_version);
    (root.into(), if has_version { "" } else { version })
}
