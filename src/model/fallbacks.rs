//! Building the prompt for a server, and giving up the parts of it that the server rejects.
//!
//! Servers that claim the same API differ in what they accept, and reveal it only through errors.
//! For example, after "this model does not support tools", [`Fallbacks::downgrade`] records that
//! tools must be described in text, and [`Fallbacks::build_prompt`] does so from then on.
//!
//! A downgrade is never undone, so each later request extends the accepted one and prompt caches
//! hit. No downgrade is made twice, so the retries always come to an end.

use std::collections::HashSet;

use super::api::Api;
use super::catalogue::{ModelMetadata, Thinking};
use super::history::{self, Turn};
use super::json::hash;
use super::rejection::Rejection;
use super::wire::{Prompt, Quirks, WireFormat};
use super::{Request, prompted, schema};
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
/// Phrases in errors about the order of roles or the form of call ids.
const BAD_ORDER: &[&str] = &["alternate", "after role", "tool call id", "tool_use.id"];
/// What precedes a tool's position in the errors of OpenAI, Anthropic and Gemini.
const TOOL_POSITION: &[&str] = &["function_declarations[", "tools[", "tools."];
const BAD_IMAGE: &[&str] = &["image", "vision", "multimodal", "multi-modal"];
/// The optional fields that [`Quirks::no_extras`] leaves out.
const BAD_EXTRA: &[&str] = &["stream_options", "cache_control", "reasoning.summary"];
/// Phrases in errors about the schema to which the reply is held.
const BAD_REPLY_SCHEMA: &[&str] = &["format", "schema", "grammar"];
const BAD_THINKING: &[&str] =
    &["reasoning", "thinking", "effort", "think value", "encrypted content"];
/// An output limit that every model allows.
const SHORT_OUTPUT: u64 = 4096;
const IMAGE_PLACEHOLDER: &str = "[An image was left out here, because this model cannot take it.]";

/// The downgrades that one server's rejections have led to. The default has none.
#[derive(Default)]
pub struct Fallbacks {
    /// Whether tools are described in the prompt, because the server refused real ones.
    pub prompted: bool,
    /// The window that the server named when a request overflowed it.
    pub window: Option<u64>,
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
        let mut turns = history::repair(&request.messages, |id| {
            if quirks.strict_history { history::is_universal_id(id) } else { format.accepts_id(id) }
        });
        for turn in &mut turns {
            match turn {
                Turn::Assistant(reply) => {
                    reply.opaque.take_if(|data| data.origin != origin || self.refuses(data));
                }
                Turn::User(user) => {
                    let before = user.images.len();
                    user.images
                        .retain(|image| metadata.vision != Some(false) && !self.refuses(image));
                    user.texts
                        .extend((user.images.len() < before).then(|| IMAGE_PLACEHOLDER.into()));
                }
            }
        }
        if self.no_thinking {
            metadata.thinking = Some(Thinking::Never);
        }
        if self.short_output {
            metadata.max_output = Some(SHORT_OUTPUT);
        }
        let tools = request.tools.iter().filter(|tool| !self.refused_tools.contains(&tool.name));
        let translate = |tool: &ToolSpec| ToolSpec {
            parameters: schema::portable(&tool.parameters),
            ..tool.clone()
        };
        let mut prompt = Prompt {
            system: request.system.to_string(),
            tools: tools.map(translate).collect(),
            turns,
            reply_schema: None,
            level: metadata.level(api.endpoint.effort),
            metadata,
            quirks,
        };
        // Some providers refuse calls in the history of a request that offers no tools.
        if prompt.metadata.tools == Some(false) || prompt.tools.is_empty() {
            prompted::rewrite(&mut prompt);
            prompt.reply_schema.take_if(|_| self.no_reply_schema);
        }
        prompt
    }

    fn refuses(&self, item: &impl Fingerprint) -> bool {
        !self.refused.is_empty() && self.refused.contains(&item.fingerprint())
    }

    /// Gives up the part of `sent` that `rejection` objects to. Returns `None` if no such part can
    /// be left out, in which case the rejection is final.
    pub fn downgrade(&mut self, rejection: &Rejection, sent: &Prompt, api: &Api) -> Option<Retry> {
        self.window = rejection.window().or(self.window);
        if !rejection.is_about_the_request() {
            return None;
        }
        let (model, reason) = (&api.endpoint.model, api.quote(rejection.message()));
        let mentions = |phrases| rejection.mentions(phrases);
        let (images, opaque) = attachments(sent);
        let lacks = |field| rejection.mentions(&[field]) && mentions(&["passed back", "missing"]);
        let mut notice = None;
        if mentions(NO_TOOLS) && !sent.tools.is_empty() && api.endpoint.tool_calling.is_none() {
            self.prompted = true;
            notice = Some(format!("Tools are now described in the prompt: {reason}"));
        } else if let Some(tool) = blamed_tool(rejection, &sent.tools) {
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
        } else if mentions(BAD_OPAQUE) && !opaque.is_empty() {
            self.refused.extend(opaque);
        } else if mentions(BAD_ORDER) && !sent.quirks.strict_history {
            self.quirks.strict_history = true;
        } else if mentions(BAD_EXTRA) && !sent.quirks.no_extras {
            self.quirks.no_extras = true;
        } else if mentions(BAD_REPLY_SCHEMA) && sent.reply_schema.is_some() {
            self.no_reply_schema = true;
        } else if mentions(&["max_tokens: "]) && sent.metadata.max_output != Some(SHORT_OUTPUT) {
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

/// Returns the tool that `rejection` points to, by its quoted name or by its position in `tools`.
fn blamed_tool<'a>(rejection: &Rejection, tools: &'a [ToolSpec]) -> Option<&'a str> {
    let by_position = TOOL_POSITION.iter().find_map(|marker| rejection.number_after(marker));
    let is_named = |tool: &&ToolSpec| {
        let quoted = ['\'', '"', '`'].map(|quote| format!("{quote}{}{quote}", tool.name));
        rejection.mentions(&["schema"])
            && quoted.iter().any(|name| rejection.message().contains(name))
    };
    let tool = tools.iter().find(is_named).or_else(|| tools.get(by_position?))?;
    Some(&tool.name)
}

/// The fingerprints of the images and of the opaque data in `prompt`.
fn attachments(prompt: &Prompt) -> (Vec<u64>, Vec<u64>) {
    let (mut images, mut opaque) = (Vec::new(), Vec::new());
    for turn in &prompt.turns {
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
