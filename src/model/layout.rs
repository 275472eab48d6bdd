//! A reply's opaque data: the order of its parts, and what the provider attached to them.
//!
//! Text and calls are stored once, in the reply itself, and only referred to here.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::{Reply, ToolCall};

/// Stored: change it compatibly.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// A block that goes back verbatim.
    Kept(Value),
    /// The next `bytes` of the text. `extra` holds fields that go back with them, or null.
    Text { bytes: usize, extra: Value },
    /// The next call.
    Call { extra: Value },
}

impl Slot {
    pub fn holds_data(&self) -> bool {
        let (Self::Kept(data) | Self::Text { extra: data, .. } | Self::Call { extra: data }) = self;
        !data.is_null()
    }
}

/// A [`Slot`] with what it refers to.
pub enum Part<'a> {
    Kept(Value),
    /// Blank only if it has extra fields.
    Text(&'a str, Value),
    Call(&'a ToolCall, Value),
}

/// All of `reply`, in the order in which it was made.
pub fn parts(reply: &Reply) -> Vec<Part<'_>> {
    let stored = reply.opaque.as_ref().and_then(|opaque| Vec::deserialize(&opaque.data).ok());
    let mut slots: Vec<Slot> = stored.unwrap_or_default();
    let is_text = |slot: &Slot| matches!(slot, Slot::Text { .. });
    if !slots.iter().any(is_text) {
        let first_call = slots.iter().position(|slot| matches!(slot, Slot::Call { .. }));
        slots
            .insert(first_call.unwrap_or(slots.len()), Slot::Text { bytes: 0, extra: Value::Null });
    }
    let last_text = slots.iter().rposition(is_text);
    let (mut text, mut calls) = (reply.text.as_str(), reply.calls.iter());
    let mut parts = Vec::new();
    for (index, slot) in slots.into_iter().enumerate() {
        match slot {
            Slot::Kept(block) => parts.push(Part::Kept(block)),
            Slot::Call { extra } => parts.extend(calls.next().map(|call| Part::Call(call, extra))),
            Slot::Text { bytes, extra } => {
                let bytes = if Some(index) == last_text { text.len() } else { bytes };
                let (part, rest) = text.split_at(text.floor_char_boundary(bytes));
                text = rest;
                if !part.trim().is_empty() || !extra.is_null() {
                    parts.push(Part::Text(part, extra));
                }
            }
        }
    }
    parts.extend(calls.map(|call| Part::Call(call, Value::Null)));
    parts
}
