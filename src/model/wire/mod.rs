//! The wire formats. Adding one takes a file here and a line in [`provider`].

mod anthropic;
mod chat;
mod compatible;
mod google;
pub mod ollama;
mod responses;
pub mod search;

use futures::future::BoxFuture;
use reqwest::Url;
use serde_json::Value;

use super::api::Api;
use super::catalogue::{Level, ModelMetadata};
use super::history::{self, Turn};
use super::reply::ReplyBuilder;
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Failure, Image, ToolSpec};

/// The format that `endpoint` speaks. The mock has none.
pub fn provider(endpoint: &Endpoint) -> Option<&'static dyn Provider> {
    Some(match endpoint.kind {
        // OpenAI's newer models refuse tools together with reasoning in Chat Completions.
        ProviderKind::Openai if endpoint.is_vendor() => &responses::Responses,
        ProviderKind::Openai | ProviderKind::Openrouter => &chat::Chat,
        ProviderKind::OpenaiResponses => &responses::Responses,
        ProviderKind::Anthropic => &anthropic::Anthropic,
        ProviderKind::Google => &google::Google,
        ProviderKind::Ollama => &ollama::Ollama,
        ProviderKind::Mock => return None,
    })
}

pub type Lookup<'a, T> = BoxFuture<'a, Result<T, Failure>>;

pub trait Provider: Sync {
    /// Part of the stored origin of opaque data.
    fn name(&self) -> &'static str;

    /// What comes between a bare base URL and a request's path.
    fn version(&self) -> &'static str {
        "/v1"
    }

    /// The header that carries the key, and what precedes the key in it.
    fn key_header(&self) -> (&'static str, &'static str) {
        ("authorization", "Bearer ")
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Must accept nine letters or digits.
    fn accepts_id(&self, id: &str) -> bool {
        id.len() <= 64 && id.chars().all(history::is_word)
    }

    /// The window where nothing else tells.
    fn assumed_window(&self) -> Option<u64> {
        None
    }

    /// Where to post what, for a streamed reply.
    fn encode(&self, api: &Api, prompt: &Prompt) -> (Url, Value);

    /// Adds one event to `builder`, or says why the generation failed. The caller sees to events
    /// that hold an `error`.
    fn decode<'a>(&self, event: &'a Value, builder: &mut ReplyBuilder) -> Result<(), &'a str>;

    /// Every model's id, with what the list says about it.
    fn list<'a>(&self, api: &'a Api) -> Lookup<'a, Vec<(String, ModelMetadata)>>;

    /// What the server says about the endpoint's model.
    fn describe<'a>(&self, api: &'a Api) -> Lookup<'a, ModelMetadata>;
}

/// A request that is ready to encode: all that it holds may be sent.
pub struct Prompt {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub turns: Vec<Turn>,
    /// A JSON Schema to hold the reply to, where the server can.
    pub format: Option<Value>,
    /// `None` leaves the effort to the model.
    pub level: Option<Level>,
    pub facts: ModelMetadata,
    pub quirks: Quirks,
}

/// How a server departs from its format.
#[derive(Default, Clone, Copy)]
pub struct Quirks {
    /// Call ids are nine letters or digits, and the user may not speak right after a tool.
    pub strict_history: bool,
    /// Every reply in the history needs `reasoning_content`, if only an empty one.
    pub wants_reasoning: bool,
    /// The first call of every reply needs Gemini's signature, or the stand-in for one.
    pub wants_signature: bool,
    /// Optional fields are refused: those for usage, caching and summaries of reasoning.
    pub no_extras: bool,
}

impl Quirks {
    /// Adds the quirks that are known ahead. Others cost one rejected request to learn.
    pub fn with_those_of(mut self, endpoint: &Endpoint) -> Self {
        let host = endpoint.base_url.host_str().unwrap_or_default();
        let model = endpoint.model.to_lowercase();
        let is_mistral = host.ends_with(".mistral.ai");
        self.strict_history |= is_mistral || model.contains("stral") || model.contains("xtral");
        self.wants_reasoning |= host == "api.deepseek.com";
        self.no_extras |= is_mistral;
        self
    }
}

/// Of a list of models, at a thousand a page.
const MAX_PAGES: usize = 20;

/// Google's stand-in for the signature of a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

/// What the model is made to say where a strict history needs its turn.
const BRIDGE: &str = "I have the results.";

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// Sets `key` unless `items` is empty, which some servers refuse.
fn set_list(object: &mut Value, key: &str, items: impl IntoIterator<Item = Value>) {
    let items: Vec<_> = items.into_iter().collect();
    if !items.is_empty() {
        object[key] = items.into();
    }
}
