//! HTTP to one endpoint: its URLs, its key, and why it cannot be reached.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;

use super::rejection::Rejection;
use super::wire::Provider;
use crate::config::{Endpoint, ProviderKind};
use crate::http;
use crate::protocol::{Failure, FailureKind};
use crate::util::text;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DOCUMENT: usize = 32 << 20;
const MAX_ERROR: usize = 64 << 10;

/// Why a request gave no reply.
pub enum RequestError {
    /// The server answered with an error, which another form of the request may avoid.
    Rejected(Rejection),
    Failed(Failure),
}

impl From<Failure> for RequestError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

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
    pub fn new(endpoint: Endpoint, provider: &dyn Provider) -> Result<Self, Failure> {
        let invalid = |message| Failure::permanent(FailureKind::Config, message);
        if !matches!(endpoint.base_url.scheme(), "http" | "https") {
            return Err(invalid("The base URL must begin with http:// or https://.".into()));
        }
        let mut headers = HeaderMap::new();
        for &(name, value) in provider.headers() {
            headers.insert(name, HeaderValue::from_static(value));
        }
        if let Some(key) = endpoint.key.as_ref().filter(|key| !key.expose().is_empty()) {
            let (name, scheme) = provider.key_header();
            let value = HeaderValue::from_str(&format!("{scheme}{}", key.expose()));
            let mut value = value.map_err(|_| {
                let source = &key.source;
                invalid(format!("The key from {source} holds a control character. Copy it again."))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let (root, version) = split_base(&endpoint, provider.version());
        Ok(Self { endpoint, headers, root, version, unversioned: AtomicBool::new(false) })
    }

    /// The server, as messages name it.
    pub fn origin(&self) -> String {
        self.endpoint.base_url.origin().ascii_serialization()
    }

    /// The URL of `path`, which lies under the API's version.
    pub fn url(&self, path: &str) -> Url {
        let version = if self.unversioned.load(Ordering::Relaxed) { "" } else { self.version };
        self.with_path(&format!("{}{version}/{path}", self.root))
    }

    /// The URL of `path`, which lies beside the API's version.
    pub fn url_beside(&self, path: &str) -> Url {
        self.with_path(&format!("{}/{path}", self.root.trim_end_matches("/v1")))
    }

    fn with_path(&self, path: &str) -> Url {
        let mut url = self.endpoint.base_url.clone();
        url.set_path(path);
        url
    }

    /// A successful response to a GET, or to a POST of `body`.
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

    /// A POST to `path`, for [`Self::work`].
    pub fn post(&self, path: &str) -> Result<RequestBuilder, Failure> {
        let url = self.url(path);
        Ok(http::client(&url, self.endpoint.timeouts.connect)?.post(url))
    }

    async fn dispatch(&self, request: RequestBuilder) -> Result<Response, RequestError> {
        let response = request.headers(self.headers.clone()).send().await;
        let mut response = response.map_err(|error| self.unreachable(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        // The status says enough if the body breaks off or stalls.
        let read = read_up_to(&mut response, MAX_ERROR, &mut body);
        let _ = tokio::time::timeout(self.endpoint.timeouts.connect, read).await;
        Err(RequestError::Rejected(Rejection::of_response(
            &response,
            &String::from_utf8_lossy(&body),
        )))
    }

    /// The JSON document that a GET, or a POST of `body`, answers with.
    pub async fn fetch(&self, url: Url, body: Option<&Value>) -> Result<Value, Failure> {
        self.document(self.send(url, body), LOOKUP_TIMEOUT).await
    }

    /// The JSON document that answers a request which may take as long as a reply does.
    pub async fn work(&self, request: RequestBuilder) -> Result<Value, Failure> {
        self.document(self.dispatch(request), self.endpoint.timeouts.first_token).await
    }

    async fn document(
        &self,
        sent: impl Future<Output = Result<Response, RequestError>>,
        limit: Duration,
    ) -> Result<Value, Failure> {
        let fetch = async {
            let mut response = sent.await.map_err(|setback| self.explain(setback))?;
            let mut bytes = Vec::new();
            let read = read_up_to(&mut response, MAX_DOCUMENT, &mut bytes).await;
            read.map_err(|error| self.unreachable(error))?;
            serde_json::from_slice(&bytes)
                .map_err(|_| self.not_an_api(&String::from_utf8_lossy(&bytes)))
        };
        tokio::time::timeout(limit, fetch).await.unwrap_or_else(|_| {
            let message = format!("{} did not answer within {limit:?}.", self.origin());
            Err(Failure::transient(FailureKind::Timeout, message))
        })
    }

    pub fn explain(&self, setback: RequestError) -> Failure {
        match setback {
            RequestError::Rejected(rejection) => rejection.explain(self),
            RequestError::Failed(failure) => failure,
        }
    }

    /// What a server said, fit for a message: short, printable and without the key.
    pub fn quote(&self, said: &str) -> String {
        let said = text::strip_controls(said);
        text::one_line(&crate::secrets::hide_key(self.endpoint.key.as_ref(), said), 500)
    }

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

    /// The failure for a timeout that `setting` controls.
    pub fn timed_out(&self, what: &str, limit: Duration, setting: &str) -> Failure {
        let origin = self.origin();
        let message = format!("{origin} {what} {limit:?}. If it is only slow, raise `{setting}`.");
        Failure::transient(FailureKind::Timeout, message)
    }

    pub fn unreachable(&self, error: reqwest::Error) -> Failure {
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

/// The base URL's path, and the part of `version` that it lacks.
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
