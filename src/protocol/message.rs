//! A conversation as a model reads it, in no provider's format.
//!
//! Replies, images and usage are stored, so change them compatibly.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ToolCall, ToolResult};

/// One message of a request to a model.
#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    /// A message in the user's role, which Belay uses too.
    User {
        source: Source,
        text: String,
        images: Vec<Image>,
    },
    Assistant(Reply),
    Tool(ToolResult),
}

/// Who wrote a message in the user's role.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The message is a request, and the model should act on it.
    User,
    /// Belay added the message as context, such as a note or the content of a file.
    Belay,
}

impl Message {
    /// A request from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { source: Source::User, text: text.into(), images: Vec::new() }
    }

    /// Whether the message says nothing.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::User { text, images, .. } => text.is_empty() && images.is_empty(),
            Self::Assistant(reply) => *reply == Reply::default(),
            Self::Tool(result) => result.output.is_empty(),
        }
    }

    /// Context that Belay adds.
    pub fn context(text: impl Into<String>) -> Self {
        Self::User { source: Source::Belay, text: text.into(), images: Vec::new() }
    }
}

/// An encoded image, such as a PNG.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// What a model answered to one request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

/// Part of a reply that its provider needs back unchanged, such as signed reasoning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    /// Identifies the provider. No other is ever sent `data`.
    pub origin: String,
    pub data: Value,
}

/// The tokens of one request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The whole prompt, cached part included.
    pub input: u64,
    /// The whole reply, reasoning included.
    pub output: u64,
    /// The part of `input` that was read from the provider's cache.
    pub cached: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}
