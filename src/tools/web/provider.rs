//! The providers' own search: a request apart from the conversation, with that one tool.

use serde_json::{Value, json};

use super::search::{Findings, Query, items, result};
use crate::config::{Endpoint, ProviderKind};

/// `None` for a type that has no search.
pub fn query(endpoint: &Endpoint, words: &str) -> Option<Query> {
    let model = endpoint.model.as_str();
    let prompt = format!("Search the web, and report briefly what the sources say about: {words}");
    let messages = json!([{ "role": "user", "content": prompt }]);
    let post = |version: &str, path: &str, (header, scheme), body, read| {
        let (mut url, key) = (endpoint.base_url.clone(), endpoint.key.clone());
        let root = endpoint.base_url.path().trim_end_matches('/').trim_end_matches(version);
        url.set_path(&format!("{root}{version}/{path}"));
        let headers = key.iter().map(|key| (header, format!("{scheme}{}", key.expose()))).collect();
        Query { url, body: Some(body), headers, key, read, model: None }
    };
    let bearer = ("authorization", "Bearer ");
    Some(match endpoint.kind {
        ProviderKind::Anthropic => {
            let tool =
                json!({ "type": "web_search_20250305", "name": "web_search", "max_uses": 3 });
            let body = json!({ "model": model, "max_tokens": 4096, "messages": messages, "tools": [tool] });
            let mut query =
                post("/v1", "messages", ("x-api-key", ""), body, read_anthropic as Read);
            query.headers.push(("anthropic-version", "2023-06-01".to_owned()));
            query
        }
        ProviderKind::Openai | ProviderKind::OpenaiResponses => {
            let tools = json!([{ "type": "web_search" }]);
            let body = json!({ "model": model, "input": prompt, "tools": tools, "store": false });
            post("/v1", "responses", bearer, body, read_openai)
        }
        ProviderKind::Google => {
            let contents = json!([{ "role": "user", "parts": [{ "text": prompt }] }]);
            let body = json!({ "contents": contents, "tools": [{ "google_search": {} }] });
            let path = format!("models/{}:generateContent", model.trim_start_matches("models/"));
            post("/v1beta", &path, ("x-goog-api-key", ""), body, read_google)
        }
        ProviderKind::Openrouter => {
            let body =
                json!({ "model": model, "messages": messages, "plugins": [{ "id": "web" }] });
            post("/v1", "chat/completions", bearer, body, read_openrouter)
        }
        ProviderKind::Ollama | ProviderKind::Mock => return None,
    })
}

type Read = fn(&Value) -> Findings;

fn joined<'a>(parts: impl Iterator<Item = &'a Value>) -> String {
    parts.filter_map(|part| part["text"].as_str()).collect()
}

fn read_anthropic(reply: &Value) -> Findings {
    let blocks = items(&reply["content"]);
    let cited = blocks.clone().flat_map(|block| items(&block["citations"]));
    let found = blocks.clone().flat_map(|block| items(&block["content"]));
    let results = cited.chain(found).map(|it| result(it, "url", "cited_text")).collect();
    Findings { answer: joined(blocks), results }
}

fn read_openai(reply: &Value) -> Findings {
    let messages = items(&reply["output"]).filter(|item| item["type"] == "message");
    let parts = messages.flat_map(|message| items(&message["content"]));
    let cited = parts.clone().flat_map(|part| items(&part["annotations"]));
    Findings { results: cited.map(|it| result(it, "url", "")).collect(), answer: joined(parts) }
}

fn read_google(reply: &Value) -> Findings {
    let candidate = &reply["candidates"][0];
    let sources = items(&candidate["groundingMetadata"]["groundingChunks"]);
    Findings {
        answer: joined(items(&candidate["content"]["parts"])),
        results: sources.map(|source| result(&source["web"], "uri", "")).collect(),
    }
}

fn read_openrouter(reply: &Value) -> Findings {
    let message = &reply["choices"][0]["message"];
    let cited = items(&message["annotations"]).map(|note| &note["url_citation"]);
    Findings {
        answer: message["content"].as_str().unwrap_or_default().to_owned(),
        results: cited.map(|it| result(it, "url", "content")).collect(),
    }
}
