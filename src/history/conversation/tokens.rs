//! Estimating sizes in tokens. No tokenizer is used: a token counts as four bytes.

use serde_json::Value;

use crate::protocol::{Message, ToolSpec};

pub const BYTES_PER_TOKEN: u64 = 4;
/// About what providers charge for an image of the largest size that is sent.
const IMAGE_TOKENS: u64 = 1600;

/// The estimated tokens of some messages.
#[derive(Debug, Clone, Copy, Default)]
pub struct Size {
    /// All but the output of tools.
    pub messages: u64,
    pub output: u64,
}

impl Size {
    pub fn add(&mut self, message: &Message) {
        match message {
            Message::Tool(_) => self.output += estimate(message),
            _ => self.messages += estimate(message),
        }
    }
}

/// Estimates the tokens of `text`.
pub fn estimate_text(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

/// Estimates the tokens of a tool's name, description and schema.
pub fn estimate_tool(tool: &ToolSpec) -> u64 {
    let bytes = tool.name.len() + tool.description.len() + 2 + json_size(&tool.parameters);
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

/// The rough size of `value` as JSON.
fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 1 + items.iter().map(|item| json_size(item) + 1).sum::<usize>(),
        Value::Object(fields) => {
            1 + fields.iter().map(|(key, it)| key.len() + 4 + json_size(it)).sum::<usize>()
        }
        _ => 4,
    }
}

/// Estimates the tokens of `message`. An assistant's reasoning is not counted.
pub fn estimate(message: &Message) -> u64 {
    match message {
        Message::User { text, images, .. } => {
            estimate_text(text) + images.len() as u64 * IMAGE_TOKENS
        }
        Message::Tool(result) => estimate_text(&result.output),
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| call.name.len() + 1 + json_size(&call.arguments));
            estimate_text(&reply.text) + (calls.sum::<usize>() as u64).div_ceil(BYTES_PER_TOKEN)
        }
    }
}
