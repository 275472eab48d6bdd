//! Searching the web, through the model's provider or a search engine.
//!
//! A search is built first and sent afterwards, so that the gate can check its host in between. The
//! search engines' APIs are spelled out here, and the providers' are in [`SearchRequest`].

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::read_body;
use crate::config::tools::{BRAVE_KEY, SearchEngine, TAVILY_KEY, WebSettings};
use crate::config::{Endpoint, Key, ProviderKind, parse_url};
use crate::http;
use crate::model::{Charge, Findings, Model, SearchHit, SearchRequest};
use crate::secrets::hide_key;
use crate::util::json::Lenient;
use crate::util::text;

const MAX_RESULTS: usize = 8;
/// The time limit for a search engine's answer.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(120);

/// The configured search service, which builds a [`Query`] for each search.
#[derive(Debug)]
pub struct Search {
    engine: SearchEngine,
    settings: WebSettings,
}

/// One search, ready to be sent.
pub struct Query {
    pub url: Url,
    request: Request,
}

enum Request {
    Provider(SearchRequest),
    Engine(EngineRequest),
}

/// What a search engine is sent, beside the URL.
struct EngineRequest {
    /// The JSON to post, or `None` for a GET.
    body: Option<Value>,
    headers: Vec<(&'static str, String)>,
    /// The key in `headers`, which is removed from the response in case the server echoes it.
    key: Option<Key>,
    /// Extracts the findings from the response.
    read: fn(&Value) -> Findings,
}

/// What a search found, ready to give to the model.
pub struct Results {
    /// The summary if there is one, then the title, URL and excerpt of each hit.
    pub text: String,
    /// The number of hits in `text`.
    pub count: usize,
    /// What the search used and cost, if a provider ran it.
    pub charge: Option<Charge>,
}

impl Search {
    /// Chooses the search engine in `settings`, or else the provider's own search. Returns `None`
    /// if there is neither.
    pub fn new(settings: &WebSettings, endpoint: Option<&Endpoint>) -> Option<Self> {
        let engine = settings
            .search
            .or(endpoint.is_some_and(has_search).then_some(SearchEngine::Provider))?;
        Some(Self { engine, settings: settings.clone() })
    }

    /// Builds a search for `words`, and sends nothing. A provider's search goes to `model`, since
    /// the user may have switched models after this `Search` was made.
    pub fn query(&self, words: &str, model: &Model) -> Result<Query> {
        let (url, request) = match self.engine {
            SearchEngine::Provider => {
                let endpoint = model.endpoint();
                let is_offered = self.settings.search.is_some() || has_search(endpoint);
                let request = model.search(words).filter(|_| is_offered);
                let request =
                    request.with_context(|| format!("{} has no web search", endpoint.profile))?;
                return Ok(Query { url: request.url.clone(), request: Request::Provider(request) });
            }
            SearchEngine::Brave => {
                let usual = "https://api.search.brave.com/res/v1/web/search";
                let (mut url, key) = self.url_and_key(usual, BRAVE_KEY)?;
                url.query_pairs_mut().append_pair("q", words).append_pair("text_decorations", "0");
                (
                    url,
                    EngineRequest {
                        body: None,
                        headers: vec![("x-subscription-token", key.expose().to_owned())],
                        key: Some(key),
                        read: |found| read_hits(&found["web"]["results"], "description"),
                    },
                )
            }
            SearchEngine::Tavily => {
                let (url, key) = self.url_and_key("https://api.tavily.com/search", TAVILY_KEY)?;
                (
                    url,
                    EngineRequest {
                        body: Some(json!({ "query": words, "max_results": MAX_RESULTS })),
                        headers: vec![("authorization", format!("Bearer {}", key.expose()))],
                        key: Some(key),
                        read: |found| read_hits(&found["results"], "content"),
                    },
                )
            }
            SearchEngine::Searxng => {
                let url = self.settings.search_url.as_deref();
                let mut url = parse_url(url.context("SearXNG needs `search_url` in [web]")?)?;
                let root = url.path().trim_end_matches('/').trim_end_matches("/search");
                url.set_path(&format!("{root}/search"));
                url.query_pairs_mut().append_pair("q", words).append_pair("format", "json");
                let read = |found: &Value| read_hits(&found["results"], "content");
                (url, EngineRequest { body: None, headers: Vec::new(), key: None, read })
            }
        };
        Ok(Query { url, request: Request::Engine(request) })
    }

    /// Returns a search engine's URL and key. The key in `usual_variable` is never used with a
    /// custom `search_url`, so that it reaches only its own vendor.
    fn url_and_key(&self, usual_url: &str, usual_variable: &str) -> Result<(Url, Key)> {
        let WebSettings { search_url, search_key_env, .. } = &self.settings;
        let variable = search_key_env.as_deref().or(search_url.is_none().then_some(usual_variable));
        let variable = variable.context("with `search_url`, [web] needs `search_key_env` too")?;
        let key = Key::from_environment(variable);
        let key = key.with_context(|| format!("the search needs a key in {variable}"))?;
        Ok((parse_url(search_url.as_deref().unwrap_or(usual_url))?, key))
    }
}

impl EngineRequest {
    async fn send(self, url: &Url) -> Result<Findings> {
        let (host, deadline) = (url.authority(), Instant::now() + SEARCH_TIMEOUT);
        let client = http::client(url, Duration::from_secs(15))?;
        let mut request = match &self.body {
            Some(body) => client.post(url.clone()).json(body),
            None => client.get(url.clone()),
        };
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let response = timeout_at(deadline, request.header("accept", "application/json").send())
            .await
            .map_err(|_| anyhow!("{host} gave no answer in {} s", SEARCH_TIMEOUT.as_secs()))?
            .map_err(|error| anyhow!("cannot reach {host}: {}", http::root_cause(&error)))?;
        let status = response.status();
        let body = String::from_utf8_lossy(&read_body(response, deadline).await.0).into_owned();
        let body = hide_key(self.key.as_ref(), body);
        ensure!(status.is_success(), "{host} answered {status}: {}", text::one_line(&body, 300));
        let found = serde_json::from_str(&body).with_context(|| format!("{host} sent no JSON"))?;
        Ok((self.read)(&found))
    }
}

impl Query {
    /// Runs the search, and formats the first hits with distinct URLs.
    pub async fn send(self) -> Result<Results> {
        let (Findings { summary, mut hits }, charge) = match self.request {
            Request::Provider(request) => {
                let (findings, charge) = request.send().await?;
                (findings, Some(charge))
            }
            Request::Engine(request) => (request.send(&self.url).await?, None),
        };
        let mut seen = HashSet::new();
        hits.retain(|hit| !hit.url.is_empty() && seen.insert(hit.url.clone()));
        hits.truncate(MAX_RESULTS);
        let rows = hits.iter().map(|SearchHit { title, url, excerpt }| {
            format!("{}\n{url}\n{}", text::one_line(title, 200), text::one_line(excerpt, 500))
        });
        let parts: Vec<_> = [summary].into_iter().chain(rows).collect();
        let parts: Vec<_> = parts.iter().map(|it| it.trim()).filter(|it| !it.is_empty()).collect();
        let text = if parts.is_empty() { "No results.".to_owned() } else { parts.join("\n\n") };
        Ok(Results { text, count: hits.len(), charge })
    }
}

/// Whether `endpoint` is a vendor with its own search. A merely compatible server has none.
fn has_search(endpoint: &Endpoint) -> bool {
    endpoint.is_vendor() && !matches!(endpoint.kind, ProviderKind::Ollama | ProviderKind::Mock)
}

/// Reads a search engine's array of results.
fn read_hits(results: &Value, excerpt_field: &str) -> Findings {
    let hits = results.items().iter().map(|hit| SearchHit::read(hit, "url", Some(excerpt_field)));
    Findings { summary: String::new(), hits: hits.collect() }
}
