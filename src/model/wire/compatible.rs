//! Learning about models from OpenAI and the servers that imitate it.
//!
//! All of them answer `GET /v1/models`, each with extra fields of its own. Where that list lacks
//! the context window, a local server is asked through its own API.

use serde::Deserialize;
use serde_json::Value;

use crate::config::ProviderKind;
use crate::model::api::Api;
use crate::model::catalogue::{Level, ModelMetadata, Price, Thinking};
use crate::protocol::Failure;
use crate::util::json::Lenient;

/// The fields in which vLLM, OpenRouter, Groq and Mistral give the context window.
const WINDOW: [&str; 4] =
    ["max_model_len", "context_length", "context_window", "max_context_length"];

/// The `owned_by` values of servers that run a model themselves, which makes it free on loopback.
/// LM Studio says `organization_owner` and Ollama `library`. A gateway names the vendor or itself.
const ENGINES: [&str; 8] = [
    "llamacpp",
    "organization_owner",
    "library",
    "vllm",
    "sglang",
    "koboldcpp",
    "llama-swap",
    "tabbyAPI",
];

async fn entries(api: &Api) -> Result<Vec<Value>, Failure> {
    let list = api.fetch(api.url("models"), None).await?;
    let entries = list.get("data").unwrap_or(&list);
    entries.as_array().cloned().ok_or_else(|| api.not_an_api(&list.to_string()))
}

/// Fetches every model's id, with what the list says about it.
pub async fn list(api: &Api) -> Result<Vec<(String, ModelMetadata)>, Failure> {
    let named = |entry: &Value| Some((entry["id"].as_str()?.into(), read_metadata(entry)));
    Ok(entries(api).await?.iter().filter_map(named).collect())
}

/// Fetches what the server says about the endpoint's model.
pub async fn describe(api: &Api) -> Result<ModelMetadata, Failure> {
    let endpoint = &api.endpoint;
    // OpenAI's own list holds only names.
    if endpoint.is_vendor() && endpoint.kind != ProviderKind::Openrouter {
        return Ok(ModelMetadata::default());
    }
    let entries = entries(api).await?;
    let find = |id: &str| entries.iter().find(|entry| entry["id"] == id);
    // OpenRouter takes suffixes such as ":nitro"; a server with one model answers to any name.
    let entry = find(&endpoint.model)
        .or_else(|| find(&format!("{}:latest", endpoint.model)))
        .or_else(|| find(endpoint.model.rsplit_once(':')?.0))
        .or(entries.first().filter(|_| entries.len() == 1))
        .unwrap_or(&Value::Null);
    let mut listed = read_metadata(entry);
    let is_own_hardware = endpoint.is_loopback() && !super::ollama::is_hosted(endpoint);
    if is_own_hardware && ENGINES.contains(&entry["owned_by"].text()) {
        listed.price = Some(Price::FREE);
    }
    let is_local = endpoint.is_loopback() || endpoint.base_url.scheme() == "http";
    if listed.window.is_some() || !(is_local || entry["owned_by"] == "llamacpp") {
        return Ok(listed);
    }
    let served = match entry["owned_by"].text() {
        "organization_owner" => lm_studio(api).await,
        "library" => ollama(api).await,
        _ => llama_cpp(api).await,
    };
    match served {
        Ok(served) => Ok(served.or(listed)),
        Err(failure) if failure.transient => Err(failure),
        Err(_) => Ok(listed),
    }
}

fn read_metadata(entry: &Value) -> ModelMetadata {
    let has = |list: &Value, item: &str| Some(list.as_array()?.iter().any(|each| each == item));
    let (parameters, can) = (&entry["supported_parameters"], &entry["capabilities"]);
    let efforts = entry["reasoning"]["supported_efforts"].as_array();
    ModelMetadata {
        window: WINDOW.iter().find_map(|key| entry[key].as_u64()),
        tools: has(parameters, "tools").or(can["function_calling"].as_bool()),
        vision: has(&entry["architecture"]["input_modalities"], "image")
            .or(can["vision"].as_bool()),
        thinking: has(parameters, "reasoning")
            .map(|thinks| if thinks { Thinking::Levels } else { Thinking::Never }),
        efforts: efforts.map(|all| all.iter().flat_map(Level::deserialize).collect()),
        price: price(&entry["pricing"]),
        ..ModelMetadata::default()
    }
}

/// Reads OpenRouter's prices, which are strings of dollars for one token, with -1 for unknown.
fn price(pricing: &Value) -> Option<Price> {
    let rate = |key| {
        pricing[key].text().parse().ok().filter(|&rate: &f64| rate >= 0.0).map(|rate| rate * 1e6)
    };
    Some(Price {
        input: rate("prompt")?,
        output: rate("completion")?,
        cached: rate("input_cache_read"),
        cache_write: rate("input_cache_write"),
        surcharge: None,
    })
}

async fn llama_cpp(api: &Api) -> Result<ModelMetadata, Failure> {
    let props = api.fetch(api.url_beside("props"), None).await?;
    Ok(ModelMetadata {
        window: props["default_generation_settings"]["n_ctx"].as_u64(),
        vision: props["modalities"]["vision"].as_bool(),
        ..ModelMetadata::default()
    })
}

async fn lm_studio(api: &Api) -> Result<ModelMetadata, Failure> {
    let list = api.fetch(api.url_beside("api/v1/models"), None).await?;
    let model = list["models"].items().iter().find(|model| model["key"] == api.endpoint.model);
    Ok(loaded(model.map(|model| &model["loaded_instances"][0]["config"])))
}

async fn ollama(api: &Api) -> Result<ModelMetadata, Failure> {
    let running = api.fetch(api.url_beside("api/ps"), None).await?;
    let names = [api.endpoint.model.clone(), format!("{}:latest", api.endpoint.model)];
    let is_it = |model: &&Value| names.iter().any(|name| model["name"] == *name);
    Ok(loaded(running["models"].items().iter().find(is_it)))
}

/// Reads the window of a model that LM Studio or Ollama has loaded. These servers choose the window
/// when they load a model, so until then the answer is provisional.
fn loaded(instance: Option<&Value>) -> ModelMetadata {
    let window = instance.and_then(|instance| instance["context_length"].as_u64());
    ModelMetadata { window, is_provisional: window.is_none(), ..ModelMetadata::default() }
}
