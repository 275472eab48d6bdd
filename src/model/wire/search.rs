//! The providers' own web search.
//!
//! A search is one request apart from the conversation, in which the model is given the provider's
//! search tool and no other. The reply is not streamed.

use std::sync::Arc;

use reqwest::Url;
use serde_json::{Value, json};

use super::{anthropic, chat, google, responses};
use crate::config::ProviderKind;
use crate::model::json::overlay;
use crate::model::remote::Remote;
use crate::model::reply::ReplyBuilder;
use crate::model::{Charge, catalogue};
use crate::protocol::Failure;
use crate::util::json::Lenient;

/// A POST that asks a provider's model to search the web.
pub struct SearchRequest {
    pub url: Url,
    body: Value,
    /// Extracts the findings from the provider's reply.
    read: fn(&Value) -> Findings,
    remote: Arc<Remote>,
}

/// What a search returned, in a form that is the same for every provider and search engine.
#[derive(Debug)]
pub struct Findings {
    /// The model's summary of the hits. A plain search engine leaves it empty.
    pub summary: String,
    /// The hits in the order of the reply. A URL may occur more than once.
    pub hits: Vec<SearchHit>,
}

/// One page that a search found. Any field may be empty.
#[derive(Debug)]
pub struct SearchHit {
    pub title: String,
    pub url: String,
    pub excerpt: String,
}

impl SearchHit {
    /// Reads a hit from an object with a `title`. Services name the other two fields differently.
    pub fn read(object: &Value, url_field: &str, excerpt_field: Option<&str>) -> Self {
        Self {
            title: object["title"].string(),
            url: object[url_field].string(),
            excerpt: excerpt_field.map(|field| object[field].string()).unwrap_or_default(),
        }
    }
}

impl SearchRequest {
    /// Builds the request that searches for `words`, or `None` if the provider type has no search.
    pub(in crate::model) fn new(remote: Arc<Remote>, words: &str) -> Option<Self> {
        let (api, endpoint) = (&remote.api, &remote.api.endpoint);
        let model = endpoint.model.as_str();
        let prompt =
            format!("Search the web, and report briefly what the sources say about: {words}");
        let messages = json!([{ "role": "user", "content": prompt }]);
        let ((url, mut body), read): (_, fn(&Value) -> Findings) = match endpoint.kind {
            ProviderKind::Anthropic => {
                let tool =
                    json!({ "type": "web_search_20250305", "name": "web_search", "max_uses": 3 });
                let body = json!({
                    "model": model,
                    "max_tokens": 4096,
                    "messages": messages,
                    "tools": [tool],
                });
                (anthropic::address(api, body), read_anthropic)
            }
            ProviderKind::Openai | ProviderKind::OpenaiResponses => {
                let tools = json!([{ "type": "web_search" }]);
                let body =
                    json!({ "model": model, "input": prompt, "tools": tools, "store": false });
                ((api.url("responses"), body), read_openai)
            }
            ProviderKind::Google => {
                let contents = json!([{ "role": "user", "parts": [{ "text": prompt }] }]);
                let body = json!({ "contents": contents, "tools": [{ "google_search": {} }] });
                let path = format!("{}:generateContent", google::resource(endpoint));
                ((api.url(&path), body), read_google)
            }
            ProviderKind::Openrouter => {
                let body =
                    json!({ "model": model, "messages": messages, "plugins": [{ "id": "web" }] });
                ((api.url("chat/completions"), body), read_openrouter)
            }
            ProviderKind::Ollama | ProviderKind::Mock => return None,
        };
        // The user's fields may say where their data is allowed to go.
        overlay(&mut body, &endpoint.extra_body);
        Some(Self { url, body, read, remote })
    }

    /// Runs the search, and returns what it found, used and cost.
    pub async fn send(self) -> Result<(Findings, Charge), Failure> {
        let Self { url, body, read, remote } = self;
        let (api, mut builder) = (&remote.api, ReplyBuilder::default());
        let reply = api.fetch_generated(url, |post| post.json(&body)).await?;
        let searches = read_usage(api.endpoint.kind, &reply, &mut builder);
        let tokens = remote.capabilities().await.price.and_then(|price| builder.cost_at(price));
        let fee = catalogue::search_fee(api.endpoint.kind, &api.endpoint.model, searches);
        let cost = builder.cost.or(tokens.zip(fee).map(|(tokens, fee)| tokens + fee));
        let mut findings = read(&reply);
        findings.summary = api.hide_secrets(findings.summary);
        Ok((findings, Charge { usage: builder.usage, cost }))
    }
}

fn joined_text<'a>(parts: impl IntoIterator<Item = &'a Value>) -> String {
    parts.into_iter().map(|part| part["text"].text()).collect()
}

fn read_anthropic(reply: &Value) -> Findings {
    let blocks = reply["content"].items();
    let cited = blocks.iter().flat_map(|block| block["citations"].items());
    let found = blocks.iter().flat_map(|block| block["content"].items());
    let hits = cited.chain(found).map(|hit| SearchHit::read(hit, "url", Some("cited_text")));
    Findings { summary: joined_text(blocks), hits: hits.collect() }
}

fn read_openai(reply: &Value) -> Findings {
    let messages = reply["output"].items().iter().filter(|item| item["type"] == "message");
    let parts = messages.flat_map(|message| message["content"].items());
    let cited = parts.clone().flat_map(|part| part["annotations"].items());
    let hits = cited.map(|hit| SearchHit::read(hit, "url", None));
    Findings { summary: joined_text(parts), hits: hits.collect() }
}

fn read_google(reply: &Value) -> Findings {
    let candidate = &reply["candidates"][0];
    let sources = candidate["groundingMetadata"]["groundingChunks"].items();
    let hits = sources.iter().map(|source| SearchHit::read(&source["web"], "uri", None));
    Findings { summary: joined_text(candidate["content"]["parts"].items()), hits: hits.collect() }
}

fn read_openrouter(reply: &Value) -> Findings {
    let message = &reply["choices"][0]["message"];
    let cited = message["annotations"].items().iter().map(|it| &it["url_citation"]);
    let hits = cited.map(|hit| SearchHit::read(hit, "url", Some("content")));
    Findings { summary: message["content"].string(), hits: hits.collect() }
}

/// Records the token usage of a search's `reply` in `builder`, and returns the number of searches
/// that carry a fee.
fn read_usage(kind: ProviderKind, reply: &Value, builder: &mut ReplyBuilder) -> u64 {
    match kind {
        ProviderKind::Anthropic => {
            anthropic::read_usage(&reply["usage"], builder);
            reply["usage"]["server_tool_use"]["web_search_requests"].count()
        }
        ProviderKind::Openai | ProviderKind::OpenaiResponses => {
            responses::read_usage(&reply["usage"], builder);
            // Opening a page that was found costs only its tokens.
            let is_search = |item: &&Value| {
                item["type"] == "web_search_call"
                    && matches!(item["action"]["type"].text(), "search" | "")
            };
            reply["output"].items().iter().filter(is_search).count() as u64
        }
        ProviderKind::Google => {
            google::read_usage(&reply["usageMetadata"], builder);
            reply["candidates"][0]["groundingMetadata"]["webSearchQueries"].items().len() as u64
        }
        // OpenRouter includes the search fee in the cost that it reports.
        ProviderKind::Openrouter => {
            chat::read_usage(&reply["usage"], builder);
            1
        }
        ProviderKind::Ollama | ProviderKind::Mock => 0,
    }
}
