//! Building the prompt for a server, and giving up the parts of it that the server rejects.
//!
//! Servers that claim the same API differ in what they accept, and reveal it only through errors.
//! For example, after "this model does not support tools", [`Fallbacks::downgrade`] records that
//! tools must be described in text, and [`Fallbacks::build_prompt`] does so from then on.
//!
//! A downgrade is never undone, so each later request extends the accepted one and prompt caches
//! hit. No downgrade is made twice, so the retries always come to an end.

use std::collections::HashSet;

use super::api::{Api, is_azure};
use super::catalogue::{self, ModelMetadata, Thinking};
use super::encoded::{Encoded, Terms};
use super::history::{self, Turn};
use super::json::hash;
use super::rejection::Rejection;
use super::wire::{Prompt, Quirks, WireFormat};
use super::{Request, prompted, schema};
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Image, Opaque, ToolSpec};

/// Phrases in errors that mean that the model has no tool calling.
const NO_TOOLS: &[&str] = &[
    "not support tools",
    "not support tool",
    "not support function",
    "tools param requires",
    "unsupported param: tools",
    "enable-auto-tool-choice",
    "tool-call-parser",
    "support tool use",
    "tools is not supported",
    "tools are not supported",
    "tool calling is not supported",
    "tool calling` is not supported",
    "function calling is not",
];
/// Phrases in errors about opaque data, such as signed reasoning, that was sent back.
const BAD_OPAQUE: &[&str] = &[
    "signature",
    "bound to a different",
    "encrypted",
    "of type 'reasoning'",
    "'reasoning' item",
    "item with id",
    "`thinking`",
    "redacted_thinking",
    "reasoning_details",
    "reasoning_content",
];
/// How errors about a message name its field `reasoning`.
const BAD_REASONING_FIELD: &[&str] =
    &["'reasoning'", "\"reasoning\"", "`reasoning`", ".reasoning:", ".reasoning'"];
/// Phrases in errors about the order of roles or the form of call ids.
const BAD_ORDER: &[&str] = &["alternate", "after role", "tool call id", "tool_use.id"];
/// What precedes a tool's position in the errors of OpenAI, Anthropic and Gemini.
const TOOL_POSITION: &[&str] = &["function_declarations[", "tools[", "tools."];
const BAD_LENGTH: &[&str] = &["too long", "too short", "length", "characters"];
const BAD_IMAGE: &[&str] = &["image", "vision", "multimodal", "multi-modal"];
/// The optional fields that [`Quirks::no_extras`] leaves out.
const BAD_EXTRA: &[&str] = &["stream_options", "reasoning.summary"];
const UNKNOWN_FIELD: &[&str] = &["extra", "unknown", "unrecognized", "unexpected", "additional"];
/// Words in errors about a tool with a grammar.
const BAD_CUSTOM_TOOL: &[&str] = &["custom", "grammar", "lark"];
/// Phrases in errors that send a request of Chat Completions to the Responses API.
const NEEDS_RESPONSES: &[&str] = &["v1/responses", "responses api"];
/// Phrases in errors about the schema to which the reply is held.
const BAD_REPLY_SCHEMA: &[&str] = &["format", "schema", "grammar"];
const BAD_THINKING: &[&str] =
    &["reasoning", "thinking", "effort", "think value", "encrypted content"];
/// An output limit that every model allows.
const SHORT_OUTPUT: u64 = 4096;
const IMAGE_PLACEHOLDER: &str = "[An image was left out here, because this model cannot take it.]";

/// The downgrades that one server's rejections have led to.
#[derive(Default)]
pub struct Fallbacks {
    /// Whether tools are described in the prompt, because the server refused real ones.
    pub prompted: bool,
    /// The window that the server named when a request overflowed it.
    pub window: Option<u64>,
    /// Whether replies come from the Responses API, although the type speaks Chat Completions.
    /// `Some(false)` means that the server turned out to lack it.
    pub uses_responses: Option<bool>,
    /// Whether the server refused to hold the reply to a JSON Schema.
    no_reply_schema: bool,
    /// Whether the server refused the settings for reasoning.
    no_thinking: bool,
    /// Whether the server refused the output limit, so that [`SHORT_OUTPUT`] is used.
    short_output: bool,
    quirks: Quirks,
    /// The names of the tools whose definitions the server refused.
    refused_tools: HashSet<String>,
    /// The fingerprints of images and opaque data that the server refused.
    refused: HashSet<u64>,
}

/// A decision to send the request again, with a notice if the user should know what was given up.
pub struct Retry(pub Option<String>);

impl Fallbacks {
    /// Starts with no downgrade, and with the Responses API for a newer GPT model at a cloud that has
    /// it. Those models refuse tools in Chat Completions.
    pub fn new(endpoint: &Endpoint) -> Self {
        let is_cloud = is_azure(endpoint) || endpoint.base_url.path().contains("/openai/v1");
        let is_newer = || catalogue::lookup(&endpoint.model).prefers_patch;
        let uses_responses = (speaks_chat(endpoint) && is_cloud && is_newer()).then_some(true);
        Self { uses_responses, ..Self::default() }
    }

    /// Turns `request` into a prompt, with every downgrade so far applied. Opaque data is dropped
    /// unless it came from `origin`.
    pub fn build_prompt(
        &self,
        request: &Request,
        api: &Api,
        format: &dyn WireFormat,
        mut metadata: ModelMetadata,
        origin: &str,
    ) -> Prompt {
        let quirks = self.quirks.with_known_for(&api.endpoint);
        if self.no_thinking {
            metadata.thinking = Some(Thinking::Never);
        }
        if self.short_output {
            metadata.max_output = Some(SHORT_OUTPUT);
        }
        let tools = request.tools.iter().filter(|tool| !self.refused_tools.contains(&tool.name));
        let takes_grammar =
            metadata.prefers_patch && format.has_custom_tools() && !quirks.no_custom_tools;
        let translate = |tool: &ToolSpec| ToolSpec {
            grammar: tool.grammar.clone().filter(|_| takes_grammar),
            parameters: schema::portable(&tool.parameters),
            ..tool.clone()
        };
        let tools = Vec::from_iter(tools.map(translate));
        let custom_tools = tools.iter().filter(|tool| tool.grammar.is_some());
        let terms = Terms {
            origin: origin.to_owned(),
            quirks,
            sees_images: metadata.vision != Some(false),
            refusals: self.refused.len(),
            custom_tools: custom_tools.map(|tool| tool.name.clone()).collect(),
            // Some providers refuse calls in the history of a request that offers no tools.
            is_prompted: metadata.tools == Some(false) || tools.is_empty(),
        };
        let mut prompt = Prompt {
            system: request.system.to_string(),
            tools,
            encoded: self.history(request, format, terms),
            reply_schema: None,
            level: metadata.level(api.endpoint.effort),
            metadata,
            quirks,
        };
        if prompt.encoded.terms.is_prompted {
            prompted::rewrite(&mut prompt);
            prompt.reply_schema.take_if(|_| self.no_reply_schema);
        }
        prompt.encode_prefix(format);
        prompt
    }

    /// The repaired messages of `request`, without what the server does not take.
    fn history(&self, request: &Request, format: &dyn WireFormat, terms: Terms) -> Encoded {
        let mut encoded = request.cache.take();
        // A history that was rewritten as text cannot be extended.
        if encoded.terms != terms
            || terms.is_prompted
            || !encoded.history.leads_to(&request.messages)
        {
            encoded = Encoded::new(terms);
        }
        let Terms { origin, quirks, sees_images, .. } = &encoded.terms;
        let accepts_id = |id: &str| match quirks.strict_history {
            true => history::is_universal_id(id),
            false => format.accepts_id(id),
        };
        for turn in encoded.history.repair(&request.messages, accepts_id) {
            match turn {
                Turn::Assistant(reply) => {
                    reply.opaque.take_if(|data| data.origin != *origin || self.refuses(data));
                }
                Turn::User(user) => {
                    let before = user.images.len();
                    user.images.retain(|image| *sees_images && !self.refuses(image));
                    user.texts
                        .extend((user.images.len() < before).then(|| IMAGE_PLACEHOLDER.into()));
                }
            }
        }
        encoded
    }

    fn refuses(&self, item: &impl Fingerprint) -> bool {
        !self.refused.is_empty() && self.refused.contains(&item.fingerprint())
    }

    /// Gives up the part of `sent` that `rejection` objects to. Returns `None` if no such part can
    /// be left out, in which case the rejection is final.
    pub fn downgrade(&mut self, rejection: &Rejection, sent: &Prompt, api: &Api) -> Option<Retry> {
        self.window = rejection.window().or(self.window);
        match self.uses_responses {
            None if speaks_chat(&api.endpoint)
                && rejection.is_permanent()
                && rejection.mentions(NEEDS_RESPONSES) =>
            {
                self.uses_responses = Some(true);
                return Some(Retry(None));
            }
            Some(true) if rejection.is_wrong_path() => {
                self.uses_responses = Some(false);
                return Some(Retry(None));
            }
            _ => {}
        }
        if !rejection.is_about_the_request() {
            return None;
        }
        let (model, reason) = (&api.endpoint.model, api.quote(rejection.message()));
        let mentions = |phrases: &[&str]| rejection.mentions(phrases);
        let (images, opaque) = attachments(sent);
        let lacks = |field| rejection.mentions(&[field]) && mentions(&["passed back", "missing"]);
        let mut notice = None;
        let has_grammar = sent.tools.iter().any(|tool| tool.grammar.is_some());
        let blamed = blamed_tool(rejection, &sent.tools);
        // A gateway may refuse an optional field without naming it, or point to the tool that has
        // it. So these come before any tool is blamed.
        let refuses_eager_input = mentions(&["eager_input_streaming"])
            || (api.endpoint.kind == ProviderKind::Anthropic
                && blamed.is_some()
                && mentions(UNKNOWN_FIELD));
        let refuses_cache_marks = mentions(&["cache_control"])
            || (speaks_chat(&api.endpoint)
                && mentions(&["content"])
                && mentions(&["string"])
                && !mentions(BAD_LENGTH));
        if refuses_eager_input && !sent.quirks.no_eager_input {
            self.quirks.no_eager_input = true;
        } else if refuses_cache_marks && !sent.quirks.no_cache_marks {
            self.quirks.no_cache_marks = true;
        } else if has_grammar
            && (rejection.has_word(BAD_CUSTOM_TOOL)
                || blamed.is_some_and(|it| it.grammar.is_some()))
        {
            self.quirks.no_custom_tools = true;
        } else if mentions(&["max_completion_tokens"])
            && api.endpoint.max_output.is_some()
            && !sent.quirks.wants_completion_tokens
        {
            self.quirks.wants_completion_tokens = true;
        } else if mentions(NO_TOOLS)
            && !sent.tools.is_empty()
            && api.endpoint.tool_calling.is_none()
        {
            self.prompted = true;
            notice = Some(format!("Tools are now described in the prompt: {reason}"));
        } else if let Some(ToolSpec { name: tool, .. }) = blamed {
            self.refused_tools.insert(tool.into());
            notice = Some(format!("The tool `{tool}` is off, as the server refuses it: {reason}"));
        } else if mentions(BAD_IMAGE) && !images.is_empty() {
            // Only the last image is dropped, as the server most likely accepted the others before.
            self.refused.extend(images.last());
            notice = Some(format!("An image was left out, as `{model}` refuses it: {reason}"));
        } else if lacks("reasoning_content") && !sent.quirks.wants_reasoning {
            self.quirks.wants_reasoning = true;
        } else if lacks("thought_signature") && !sent.quirks.wants_signature {
            self.quirks.wants_signature = true;
        } else if mentions(&["messages"])
            && mentions(BAD_REASONING_FIELD)
            && !opaque.is_empty()
            && !sent.quirks.no_reasoning_field
        {
            self.quirks.no_reasoning_field = true;
        } else if mentions(BAD_OPAQUE) && !opaque.is_empty() {
            self.refused.extend(opaque);
        } else if mentions(BAD_ORDER) && !sent.quirks.strict_history {
            self.quirks.strict_history = true;
        } else if mentions(BAD_EXTRA) && !sent.quirks.no_extras {
            self.quirks.no_extras = true;
        } else if mentions(BAD_REPLY_SCHEMA) && sent.reply_schema.is_some() {
            self.no_reply_schema = true;
        } else if mentions(&["max_tokens: "])
            && api.endpoint.max_output.is_none()
            && sent.metadata.max_output != Some(SHORT_OUTPUT)
        {
            self.short_output = true;
        } else if mentions(BAD_THINKING) && sent.metadata.thinking != Some(Thinking::Never) {
            self.no_thinking = true;
            notice = sent.level.map(|_| format!("`{model}` runs at its own effort: {reason}"));
        } else {
            return None;
        }
        Some(Retry(notice))
    }
}

/// Whether `endpoint` is of the type `openai` at a server other than OpenAI's.
fn speaks_chat(endpoint: &Endpoint) -> bool {
    endpoint.kind == ProviderKind::Openai && !endpoint.is_vendor()
}

/// Returns the tool that `rejection` points to, by its quoted name or by its position in `tools`.
fn blamed_tool<'a>(rejection: &Rejection, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let by_position = TOOL_POSITION.iter().find_map(|marker| rejection.number_after(marker));
    let is_named = |tool: &&ToolSpec| {
        let quoted = ['\'', '"', '`'].map(|quote| format!("{quote}{}{quote}", tool.name));
        rejection.mentions(&["schema"])
            && quoted.iter().any(|name| rejection.message().contains(name))
    };
    tools.iter().find(is_named).or_else(|| tools.get(by_position?))
}

/// The fingerprints of the images and of the opaque data in `prompt`.
fn attachments(prompt: &Prompt) -> (Vec<u64>, Vec<u64>) {
    let (mut images, mut opaque) = (Vec::new(), Vec::new());
    for turn in prompt.turns() {
        match turn {
            Turn::User(user) => images.extend(user.images.iter().map(Image::fingerprint)),
            Turn::Assistant(reply) => opaque.extend(reply.opaque.iter().map(Opaque::fingerprint)),
        }
    }
    (images, opaque)
}

/// A hash by which a refused item is recognised in later requests.
trait Fingerprint {
    fn fingerprint(&self) -> u64;
}

impl Fingerprint for Image {
    fn fingerprint(&self) -> u64 {
        hash(&self.base64)
    }
}

impl Fingerprint for Opaque {
    fn fingerprint(&self) -> u64 {
        hash(&self.data)
    }
}
