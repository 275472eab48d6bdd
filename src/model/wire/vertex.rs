//! How Google Cloud's Vertex AI departs from the APIs of Anthropic and Gemini.
//!
//! It is recognised by a base URL that names a publisher, as in
//! `/v1/projects/PROJECT/locations/global/publishers/anthropic`, so it may be behind any host.

use reqwest::Url;
use serde_json::Value;

use crate::config::Endpoint;
use crate::model::api::Api;

const ANTHROPIC_VERSION: &str = "vertex-2023-10-16";

/// Whether `endpoint` is at Vertex AI.
pub fn serves(endpoint: &Endpoint) -> bool {
    endpoint.base_url.path().contains("/publishers/")
}

/// Converts the `body` of a request to Anthropic's Messages API, and returns it with its URL.
pub fn address_claude(api: &Api, mut body: Value) -> (Url, Value) {
    body.as_object_mut().map(|fields| fields.shift_remove("model"));
    body["anthropic_version"] = ANTHROPIC_VERSION.into();
    let method = if body["stream"] == true { "streamRawPredict" } else { "rawPredict" };
    (api.url(&format!("models/{}:{method}", api.endpoint.model)), body)
}
