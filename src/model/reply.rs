//! A reply while it arrives. Providers write to it, and it yields the pieces to show.

use std::collections::HashSet;
use std::mem;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::inline_tags::{Expect, InlineTagParser};
use super::layout::Slot;
use super::{Completion, Request, Stop, StreamEvent, json};
use crate::protocol::{Failure, FailureKind, Message, Opaque, Reply, ToolCall, Usage};

#[derive(Default)]
pub struct ReplyBuilder {
    pub usage: Option<Usage>,
    /// The part of the input that was written to the provider's cache.
    pub cache_writes: u64,
    /// As the server reported it.
    pub cost: Option<f64>,
    /// Set once the reply is whole. Usage may still follow.
    pub stop: Option<Stop>,
    /// Set once nothing more will follow.
    pub closed: bool,
    /// Bytes of text, reasoning and calls so far.
    pub size: usize,
    /// Whether the text is a refusal, whatever `stop` says.
    refused: bool,
    reply: Reply,
    calls: Vec<OpenCall>,
    slots: Vec<Slot>,
    tags: InlineTagParser,
    pieces: Vec<StreamEvent>,
}

/// Part of a call. Any field may be missing.
#[derive(Default)]
pub struct Fragment<'a> {
    pub index: Option<u64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
}

#[derive(Default)]
struct OpenCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

impl OpenCall {
    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// Whether `next`, which has this call's index or none, belongs to another call.
    fn ends_before(&self, next: &Fragment) -> bool {
        let named = !next.name.is_empty() && !self.name.is_empty();
        let reopens = || next.arguments.trim_start().starts_with('{') && self.is_whole();
        match (self.id.as_str(), next.id) {
            ("", _) | (_, "") => {
                (named && (next.name != self.name || self.is_whole())) || reopens()
            }
            (ours, theirs) if ours == theirs => (named && next.name != self.name) || reopens(),
            // Some servers give each fragment an id of its own.
            _ => named || next.arguments.is_empty() || self.is_whole(),
        }
    }
}

impl ReplyBuilder {
    pub fn new(expect: Expect) -> Self {
        Self { tags: InlineTagParser::new(expect), ..Self::default() }
    }

    pub fn text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match self.slots.last_mut() {
            Some(Slot::Text { bytes, extra: Value::Null }) => *bytes += text.len(),
            _ => self.slots.push(Slot::Text { bytes: text.len(), extra: Value::Null }),
        }
        self.size += text.len();
        for piece in self.tags.push(text) {
            self.show(piece);
        }
    }

    /// Sets the text that follows apart from the text before, for [`Self::attach`].
    pub fn begin_text(&mut self) {
        self.slots.push(Slot::Text { bytes: 0, extra: Value::Null });
    }

    pub fn refusal(&mut self, text: &str) {
        self.refused |= !text.is_empty();
        self.text(text);
    }

    pub fn reasoning(&mut self, text: &str) {
        self.size += text.len();
        self.show(StreamEvent::Reasoning(text.into()));
    }

    fn show(&mut self, piece: StreamEvent) {
        match &piece {
            StreamEvent::Text(text) | StreamEvent::Reasoning(text) if text.is_empty() => return,
            StreamEvent::Text(text) => self.reply.text.push_str(text),
            StreamEvent::Reasoning(text) => self.reply.reasoning.push_str(text),
            _ => {}
        }
        match (self.pieces.last_mut(), piece) {
            (Some(StreamEvent::Text(last)), StreamEvent::Text(text))
            | (Some(StreamEvent::Reasoning(last)), StreamEvent::Reasoning(text)) => *last += &text,
            (_, piece) => self.pieces.push(piece),
        }
    }

    /// Adds to the call with the fragment's id, else its index, else the latest; or begins one.
    pub fn fragment(&mut self, fragment: Fragment) {
        if [fragment.id, fragment.name, fragment.arguments] == [""; 3] {
            return;
        }
        let in_place = |call: &OpenCall| fragment.index.is_none() || call.index == fragment.index;
        let by_id =
            |call: &OpenCall| !call.id.is_empty() && call.id == fragment.id && in_place(call);
        let open = self.calls.iter().rposition(by_id).or(self.calls.iter().rposition(in_place));
        match open.filter(|&at| !self.calls[at].ends_before(&fragment)) {
            Some(at) => self.extend_call(at, fragment),
            None => self.call(fragment),
        }
    }

    /// Begins a call.
    pub fn call(&mut self, fragment: Fragment) {
        self.calls.push(OpenCall { index: fragment.index, ..OpenCall::default() });
        self.slots.push(Slot::Call { extra: Value::Null });
        self.extend_call(self.calls.len() - 1, fragment);
    }

    /// Adds to the arguments of the call begun with `index`.
    pub fn arguments(&mut self, index: Option<u64>, arguments: &str) {
        if let Some(at) = self.calls.iter().rposition(|call| call.index == index) {
            self.extend_call(at, Fragment { arguments, ..Fragment::default() });
        }
    }

    /// Takes the final form of a call, whose fragments may not all have been sent.
    pub fn restate_call(&mut self, whole: Fragment) {
        let Some(at) = self.calls.iter().rposition(|call| call.index == whole.index) else {
            return self.call(whole);
        };
        if !whole.arguments.is_empty() {
            self.calls[at].arguments.clear();
        }
        self.extend_call(at, whole);
    }

    fn extend_call(&mut self, at: usize, fragment: Fragment) {
        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, fragment.id), (&mut call.name, fragment.name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        call.arguments.push_str(fragment.arguments);
        self.size += fragment.name.len() + fragment.arguments.len();
        self.pieces
            .push(StreamEvent::Calling { name: call.name.clone(), bytes: call.arguments.len() });
    }

    /// Adds a block that must go back verbatim.
    pub fn keep(&mut self, block: Value) {
        self.slots.push(Slot::Kept(block));
    }

    /// The latest block given to [`Self::keep`].
    pub fn kept(&mut self) -> Option<&mut Value> {
        self.slots.iter_mut().rev().find_map(|slot| match slot {
            Slot::Kept(block) => Some(block),
            _ => None,
        })
    }

    /// Attaches a field that must go back with the latest text or call.
    pub fn attach(&mut self, key: &str, value: &Value) {
        if let Some(Slot::Text { extra, .. } | Slot::Call { extra }) = self.slots.last_mut()
            && !value.is_null()
        {
            extra[key] = value.clone();
        }
    }

    /// The usage so far, as a piece.
    pub fn usage_piece(&self) -> Option<StreamEvent> {
        Some(StreamEvent::Usage { usage: self.usage?, cache_writes: self.cache_writes })
    }

    pub fn take_pieces(&mut self) -> Vec<StreamEvent> {
        mem::take(&mut self.pieces)
    }

    /// The finished reply to `request`. It may leave last pieces to take.
    pub fn complete(&mut self, request: &Request, origin: &str) -> Result<Completion, Failure> {
        let (rest, written) = mem::take(&mut self.tags).finish();
        self.show(rest);
        let stop = match self.refused {
            true => Stop::refusal(&["refusal", &self.reply.text]),
            false => self.stop.clone().unwrap_or(Stop::End),
        };
        let mut calls = mem::take(&mut self.calls);
        if calls.is_empty() {
            let open = |(name, arguments)| OpenCall { name, arguments, ..OpenCall::default() };
            calls.extend(written.into_iter().map(open));
        }
        let cut = calls.pop_if(|call| stop == Stop::Length && !call.is_whole());
        if matches!(stop, Stop::Refusal(_)) {
            calls.clear();
        }
        let unusable = |why: &str| Err(Failure::transient(FailureKind::EmptyReply, why));
        if calls.iter().any(|call| call.name.is_empty()) {
            return unusable("The model wrote a tool call that names no tool.");
        }
        if stop == Stop::End && calls.is_empty() && self.reply.text.trim().is_empty() {
            return unusable("The model sent an empty reply.");
        }
        let mut reply = mem::take(&mut self.reply);
        reply.calls = identify(calls, request);
        let has_data = self.slots.iter().any(Slot::holds_data);
        reply.opaque = has_data.then(|| Opaque { origin: origin.into(), data: json!(self.slots) });
        Ok(Completion { reply, stop, cut_call: cut.map(|call| call.name), cost: self.cost })
    }
}

/// Parses the calls' arguments, and replaces ids that are missing or already taken.
fn identify(calls: Vec<OpenCall>, request: &Request) -> Vec<ToolCall> {
    let earlier = request.messages.iter().flat_map(|message| match &**message {
        Message::Assistant(reply) => reply.calls.as_slice(),
        _ => &[],
    });
    let mut taken: HashSet<String> = earlier.map(|call| call.id.clone()).collect();
    let identified = calls.into_iter().map(|OpenCall { mut id, name, arguments, .. }| {
        while id.is_empty() || !taken.insert(id.clone()) {
            id = (0..9).map(|_| fastrand::alphanumeric()).collect();
        }
        ToolCall { id, name, arguments: json::arguments(&arguments) }
    });
    identified.collect()
}
