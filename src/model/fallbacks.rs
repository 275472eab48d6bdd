//! Shaping a request for a server, and giving up the parts of it that the server rejects.
//!
//! What is given up stays so, which keeps later requests extensions of the accepted one. No
//! concession is made twice, so trying again always comes to an end.

use std::collections::HashSet;

use super::api::Api;
use super::catalogue::{ModelMetadata, Thinking};
use super::history::{self, Turn};
use super::json::hash;
use super::rejection::Rejection;
use super::wire::{Prompt, Provider, Quirks};
use super::{Request, prompted, schema};
use crate::protocol::{Image, Opaque, ToolSpec};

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
const BAD_ORDER: &[&str] = &["alternate", "after role", "tool call id", "tool_use.id"];
/// What precedes a tool's position in the errors of OpenAI, Anthropic and Gemini.
const TOOL_POSITION: &[&str] = &["function_declarations[", "tools[", "tools."];
const BAD_IMAGE: &[&str] = &["image", "vision", "multimodal", "multi-modal"];
const BAD_EXTRA: &[&str] = &["stream_options", "cache_control", "reasoning.summary"];
const BAD_FORMAT: &[&str] = &["format", "schema", "grammar"];
const BAD_THINKING: &[&str] =
    &["reasoning", "thinking", "effort", "think value", "encrypted content"];
/// An output limit that every model allows.
const SHORT_OUTPUT: u64 = 4096;
const IMAGE_NOTE: &str = "[An image was left out here, because this model cannot take it.]";

#[derive(Default)]
pub struct Fallbacks {
    /// Tools are described in the prompt.
    pub prompted: bool,
    /// The window that the server named when a request overflowed it.
    pub window: Option<u64>,
    no_format: bool,
    no_thinking: bool,
    short_output: bool,
    quirks: Quirks,
    tools: HashSet<String>,
    /// The fingerprints of images and opaque data that the server refused.
    refused: HashSet<u64>,
}

/// The request is worth sending again, and the user should perhaps know why.
pub struct Conceded(pub Option<String>);

impl Fallbacks {
    pub fn shape(
        &self,
        request: &Request,
        api: &Api,
        provider: &dyn Provider,
        mut facts: ModelMetadata,
        origin: &str,
    ) -> Prompt {
        let quirks = self.quirks.with_those_of(&api.endpoint);
        let mut turns = history::repair(&request.messages, |id| {
            if quirks.strict_history {
                history::is_universal_id(id)
            } else {
                provider.accepts_id(id)
            }
        });
        for turn in &mut turns {
            match turn {
                Turn::Assistant(reply) => {
                    reply.opaque.take_if(|data| data.origin != origin || self.refuses(data));
                }
                Turn::User(said) => {
                    let before = said.images.len();
                    said.images.retain(|image| facts.vision != Some(false) && !self.refuses(image));
                    said.texts.extend((said.images.len() < before).then(|| IMAGE_NOTE.into()));
                }
            }
        }
        if self.no_thinking {
            facts.thinking = Some(Thinking::Never);
        }
        if self.short_output {
            facts.max_output = Some(SHORT_OUTPUT);
        }
        let tools = request.tools.iter().filter(|tool| !self.tools.contains(&tool.name));
        let translate = |tool: &ToolSpec| ToolSpec {
            parameters: schema::portable(&tool.parameters),
            ..tool.clone()
        };
        let mut prompt = Prompt {
            system: request.system.to_string(),
            tools: tools.map(translate).collect(),
            turns,
            format: None,
            level: facts.level(api.endpoint.effort),
            facts,
            quirks,
        };
        // Some providers refuse calls in the history of a request that offers no tools.
        if prompt.facts.tools == Some(false) || prompt.tools.is_empty() {
            prompted::rewrite(&mut prompt);
            prompt.format.take_if(|_| self.no_format);
        }
        prompt
    }

    fn refuses(&self, item: &impl Fingerprint) -> bool {
        !self.refused.is_empty() && self.refused.contains(&item.fingerprint())
    }

    /// Gives up the part of `sent` that `rejection` objects to, if it can be done without.
    pub fn downgrade(
        &mut self,
        rejection: &Rejection,
        sent: &Prompt,
        api: &Api,
    ) -> Option<Conceded> {
        self.window = rejection.window().or(self.window);
        if !rejection.is_about_the_request() {
            return None;
        }
        let (model, said) = (&api.endpoint.model, api.quote(rejection.message()));
        let says = |phrases| rejection.says(phrases);
        let (images, opaque) = attachments(sent);
        let lacks = |field| rejection.says(&[field]) && says(&["passed back", "missing"]);
        let mut notice = None;
        if says(NO_TOOLS) && !sent.tools.is_empty() && api.endpoint.tool_calling.is_none() {
            self.prompted = true;
            notice = Some(format!("Tools are now described in the prompt: {said}"));
        } else if let Some(tool) = blamed_tool(rejection, &sent.tools) {
            self.tools.insert(tool.into());
            notice = Some(format!("The tool `{tool}` is off, as the server refuses it: {said}"));
        } else if says(BAD_IMAGE) && !images.is_empty() {
            // The earlier ones were most likely accepted before.
            self.refused.extend(images.last());
            notice = Some(format!("An image was left out, as `{model}` refuses it: {said}"));
        } else if lacks("reasoning_content") && !sent.quirks.wants_reasoning {
            self.quirks.wants_reasoning = true;
        } else if lacks("thought_signature") && !sent.quirks.wants_signature {
            self.quirks.wants_signature = true;
        } else if says(BAD_OPAQUE) && !opaque.is_empty() {
            self.refused.extend(opaque);
        } else if says(BAD_ORDER) && !sent.quirks.strict_history {
            self.quirks.strict_history = true;
        } else if says(BAD_EXTRA) && !sent.quirks.no_extras {
            self.quirks.no_extras = true;
        } else if says(BAD_FORMAT) && sent.format.is_some() {
            self.no_format = true;
        } else if says(&["max_tokens: "]) && sent.facts.max_output != Some(SHORT_OUTPUT) {
            self.short_output = true;
        } else if says(BAD_THINKING) && sent.facts.thinking != Some(Thinking::Never) {
            self.no_thinking = true;
            notice = sent.level.map(|_| format!("`{model}` runs at its own effort: {said}"));
        } else {
            return None;
        }
        Some(Conceded(notice))
    }
}

fn blamed_tool<'a>(rejection: &Rejection, tools: &'a [ToolSpec]) -> Option<&'a str> {
    let by_position = TOOL_POSITION.iter().find_map(|marker| rejection.number_after(marker));
    let is_named = |tool: &&ToolSpec| {
        let quoted = ['\'', '"', '`'].map(|quote| format!("{quote}{}{quote}", tool.name));
        rejection.says(&["schema"]) && quoted.iter().any(|name| rejection.message().contains(name))
    };
    let tool = tools.iter().find(is_named).or_else(|| tools.get(by_position?))?;
    Some(&tool.name)
}

/// The fingerprints of the images and of the opaque data in `prompt`.
fn attachments(prompt: &Prompt) -> (Vec<u64>, Vec<u64>) {
    let (mut images, mut opaque) = (Vec::new(), Vec::new());
    for turn in &prompt.turns {
        match turn {
            Turn::User(said) => images.extend(said.images.iter().map(Image::fingerprint)),
            Turn::Assistant(reply) => opaque.extend(reply.opaque.iter().map(Opaque::fingerprint)),
        }
    }
    (images, opaque)
}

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
