//! The wire formats: how each API spells a request and a streamed reply.
//!
//! Each format implements [`WireFormat`]. Encoding and decoding do no I/O, and leave the repair of
//! the history and the assembly of the reply to code that all formats share. Adding a format takes
//! a file here and a line in [`format_of`].

mod anthropic;
mod chat;
mod compatible;
mod google;
pub mod ollama;
mod responses;
pub mod search;
pub mod vertex;

use futures::future::BoxFuture;
use reqwest::Url;
use serde_json::Value;

pub use self::responses::Responses;
use super::api::{Api, BEARER};
use super::catalogue::{Level, ModelMetadata};
use super::encoded::Encoded;
use super::history::{self, Turn};
use super::reply::ReplyBuilder;
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Failure, Image, ToolSpec};

/// Returns the format that `endpoint` speaks, or `None` for the mock provider.
pub fn format_of(endpoint: &Endpoint) -> Option<&'static dyn WireFormat> {
    Some(match endpoint.kind {
        // OpenAI's newer models refuse tools together with reasoning in Chat Completions.
        ProviderKind::Openai if endpoint.is_vendor() => &Responses,
        ProviderKind::Openai | ProviderKind::Openrouter => &chat::Chat,
        ProviderKind::OpenaiResponses => &Responses,
        ProviderKind::Anthropic => &anthropic::Anthropic,
        ProviderKind::Google => &google::Google,
        ProviderKind::Ollama => &ollama::Ollama,
        ProviderKind::Mock => return None,
    })
}

/// A pending request for information about models, boxed so that [`WireFormat`] can be `dyn`.
pub type Lookup<'a, T> = BoxFuture<'a, Result<T, Failure>>;

/// One API's way to encode requests, decode replies and describe models. A format has no state.
pub trait WireFormat: Sync {
    /// The format's name. It is stored in the origin of opaque data, so it must not change.
    fn name(&self) -> &'static str;

    /// The path between a bare base URL and a request's own path.
    fn version(&self) -> &'static str {
        "/v1"
    }

    /// The header that carries the key, and what precedes the key in it.
    fn key_header(&self) -> (&'static str, &'static str) {
        BEARER
    }

    /// The headers, other than the key, that every request needs.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Whether the API accepts `id` for a tool call. Every format must accept nine letters or
    /// digits, which is the form that refused ids are replaced with.
    fn accepts_id(&self, id: &str) -> bool {
        id.len() <= 64 && id.chars().all(history::is_name_char)
    }

    /// Whether the API takes a tool whose input is bare text that follows a grammar.
    fn has_custom_tools(&self) -> bool {
        false
    }

    /// The context window to use if the settings, the server and the catalogue give none.
    fn assumed_window(&self) -> Option<u64> {
        None
    }

    /// The name of the body's field that holds the history.
    fn history_field(&self) -> &'static str {
        "messages"
    }

    /// Returns the items of the history for some of the turns of `prompt`. A reply is never parted
    /// from the turn that follows it.
    fn encode_turns(&self, prompt: &Prompt, turns: &[Turn]) -> Vec<Value>;

    /// Returns the URL and the body of the POST that asks for a streamed reply to `prompt`. The history
    /// must end with the `recent` items, and the caller puts the earlier ones before those.
    fn encode(&self, api: &Api, prompt: &Prompt, recent: Vec<Value>) -> (Url, Value);

    /// Adds one event to `builder`, or returns the server's reason why the generation failed. The
    /// caller handles events that hold an `error`.
    fn decode<'a>(&self, event: &'a Value, builder: &mut ReplyBuilder) -> Result<(), &'a str>;

    /// Fetches every model's id, with what the list says about it.
    fn list<'a>(&self, api: &'a Api) -> Lookup<'a, Vec<(String, ModelMetadata)>>;

    /// Fetches what the server says about the endpoint's model.
    fn describe<'a>(&self, api: &'a Api) -> Lookup<'a, ModelMetadata>;
}

/// A request that is ready to encode. It has been repaired and downgraded, so all of it may be
/// sent.
pub struct Prompt {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub encoded: Encoded,
    /// A JSON Schema to hold the reply to, where the server can.
    pub reply_schema: Option<Value>,
    /// The reasoning effort, or `None` to leave it to the model.
    pub level: Option<Level>,
    pub metadata: ModelMetadata,
    pub quirks: Quirks,
}

impl Prompt {
    pub fn turns(&self) -> &[Turn] {
        &self.encoded.history.turns
    }
}

/// How a server departs from its format.
#[derive(Default, Clone, Copy, PartialEq)]
pub struct Quirks {
    /// Call ids are nine letters or digits, and the user may not speak right after a tool.
    pub strict_history: bool,
    /// Every reply in the history needs `reasoning_content`, if only an empty one.
    pub wants_reasoning: bool,
    /// The first call of every reply needs Gemini's signature, or the placeholder for one.
    pub wants_signature: bool,
    /// The output limit is `max_completion_tokens`, and `max_tokens` is refused.
    pub wants_completion_tokens: bool,
    /// Optional fields are refused: those for usage and for summaries of reasoning.
    pub no_extras: bool,
    /// Claude's `cache_control` is refused.
    pub no_cache_marks: bool,
    /// Claude's `eager_input_streaming` is refused.
    pub no_eager_input: bool,
    /// Tools with a grammar are refused, so they are offered as functions.
    pub no_custom_tools: bool,
    /// The `reasoning` that the server sent with a reply is refused in the history.
    pub no_reasoning_field: bool,
}

impl Quirks {
    /// Adds the quirks that `endpoint` is known to have. Any other costs a rejected request to
    /// learn.
    pub fn with_known_for(mut self, endpoint: &Endpoint) -> Self {
        let host = endpoint.base_url.host_str().unwrap_or_default();
        let model = endpoint.model.to_lowercase();
        let is_mistral = host.ends_with(".mistral.ai");
        self.strict_history |= is_mistral || model.contains("stral") || model.contains("xtral");
        self.wants_reasoning |= host == "api.deepseek.com";
        self.no_extras |= is_mistral;
        self
    }
}

/// The most pages that are fetched of a list of models, at a thousand models a page.
const MAX_PAGES: usize = 20;

/// The value that Google accepts as the signature of a call that another model made.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

/// A made-up reply that goes between tool results and a user's message, for servers that refuse one
/// right after the other.
const FILLER_REPLY: &str = "I have the results.";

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
