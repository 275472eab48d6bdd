//! Encoding only what a request adds to the one before.
//!
//! Each request of a turn repeats all the earlier ones. So the repaired history is kept between
//! them, and so is the JSON of its *prefix*: all but the last few turns. Those are encoded afresh,
//! since a format may treat them specially, as when it marks them for the provider's cache.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Url;
use serde_json::Value;

use super::api::Api;
use super::history::History;
use super::wire::{Prompt, Quirks, WireFormat};

/// How many turns at the end are encoded afresh for each request: the last two of each side. The
/// number must be even, so that no reply is encoded apart from the results of its calls.
const RECENT: usize = 4;

/// What the requests of one conversation leave for the next. Clones share it. It only saves time:
/// whatever does not fit a request is dropped.
#[derive(Clone, Default)]
pub struct RequestCache(Arc<Mutex<Encoded>>);

impl RequestCache {
    pub(super) fn take(&self) -> Encoded {
        std::mem::take(&mut self.0.lock())
    }

    pub(super) fn put(&self, encoded: Encoded) {
        *self.0.lock() = encoded;
    }
}

impl std::fmt::Debug for RequestCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("RequestCache")
    }
}

/// A history, with the JSON of its first turns.
#[derive(Default)]
pub struct Encoded {
    pub terms: Terms,
    pub history: History,
    /// The encoded items of the prefix, each followed by a comma.
    json: Vec<u8>,
    prefix_turns: usize,
}

/// All besides the messages that decides how a history is repaired and encoded.
#[derive(Default, PartialEq)]
pub struct Terms {
    /// The format, the server and the model.
    pub origin: String,
    pub quirks: Quirks,
    pub sees_images: bool,
    /// How many images and pieces of opaque data the server has refused.
    pub refusals: usize,
    /// The names of the tools that are offered with a grammar.
    pub custom_tools: Vec<String>,
    /// Whether calls and results are written as text.
    pub is_prompted: bool,
}

impl Encoded {
    pub fn new(terms: Terms) -> Self {
        Self { terms, ..Self::default() }
    }
}

/// The body of a request.
pub struct Payload<'a> {
    /// Every field, but with only the recent turns in the history.
    pub fields: Value,
    /// The name of the field that holds the history, and where in that list `prefix` goes.
    place: (&'static str, usize),
    prefix: &'a [u8],
}

impl Prompt {
    /// Adds to the encoded prefix the turns that are no longer recent.
    pub fn encode_prefix(&mut self, format: &dyn WireFormat) {
        let (turns, from) = (self.turns(), self.encoded.prefix_turns);
        let to = turns.len().saturating_sub(RECENT).max(from);
        for item in format.encode_turns(self, &turns[from..to]) {
            write(&item, &mut self.encoded.json);
            self.encoded.json.push(b',');
        }
        self.encoded.prefix_turns = to;
    }

    /// Returns the URL and the body of the POST that asks for a streamed reply.
    pub fn encode(&self, api: &Api, format: &dyn WireFormat) -> (Url, Payload<'_>) {
        let recent = format.encode_turns(self, &self.turns()[self.encoded.prefix_turns..]);
        let (name, count) = (format.history_field(), recent.len());
        let (url, fields) = format.encode(api, self, recent);
        let place = (name, fields[name].as_array().map_or(0, |items| items.len() - count));
        (url, Payload { fields, place, prefix: &self.encoded.json })
    }
}

impl Payload<'_> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.prefix.len() + (16 << 10));
        let mut separator = b'{';
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            out.push(std::mem::replace(&mut separator, b','));
            write(name, &mut out);
            out.push(b':');
            match value.as_array().filter(|items| name == self.place.0 && !items.is_empty()) {
                Some(items) => self.write_history(items, &mut out),
                None => write(value, &mut out),
            }
        }
        out.push(b'}');
        out
    }

    fn write_history(&self, items: &[Value], out: &mut Vec<u8>) {
        for (index, item) in items.iter().enumerate() {
            out.push(if index == 0 { b'[' } else { b',' });
            if index == self.place.1 {
                out.extend(self.prefix);
            }
            write(item, out);
        }
        out.push(b']');
    }
}

fn write(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("JSON can be written to memory");
}
