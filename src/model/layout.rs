//! The format of a reply's opaque data: the order of its parts, and what the provider attached.
//!
//! Providers want a reply back as they made it, with signed reasoning in its place between the text
//! and the calls. A [`Reply`] holds only one text and a list of calls, so its opaque data lists
//! [`Slot`]s, which refer to those without copying them:
//!
//! ```text
//! reply:  text "Hi.Bye.", calls [a]
//! slots:  Kept(reasoning), Text(3 bytes), Call, Text(4 bytes)
//! parts:  reasoning, "Hi.", a, "Bye."
//! ```

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::{Reply, ToolCall};

/// The place of one part in a reply. Slots are stored with conversations, so change them
/// compatibly.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// A block that goes back verbatim.
    Kept(Value),
    /// The next `bytes` of the text. `extra` holds fields that go back with them, or null.
    Text { bytes: usize, extra: Value },
    /// The next call. `extra` holds fields that go back with it, or null.
    Call { extra: Value },
}

impl Slot {
    /// Whether the slot holds anything that the reply itself does not.
    pub fn holds_data(&self) -> bool {
        let (Self::Kept(data) | Self::Text { extra: data, .. } | Self::Call { extra: data }) = self;
        !data.is_null()
    }
}

/// A [`Slot`] with the text or call that it refers to.
pub enum Part<'a> {
    Kept(Value),
    /// Text and its extra fields. The text is blank only if there are such fields.
    Text(&'a str, Value),
    Call(&'a ToolCall, Value),
}

/// Returns all of `reply`, in the order in which the model made it.
///
/// Without opaque data, the text comes first and then the calls. No text or call is lost if the
/// slots do not match the reply: the last text slot takes all the remaining text, and the remaining
/// calls go at the end.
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
