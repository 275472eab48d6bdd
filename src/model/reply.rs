//! Assembling a reply while it arrives.
//!
//! A wire format writes what it decodes to a [`ReplyBuilder`]. After each chunk, the caller takes
//! the events to show, and at the end it calls [`ReplyBuilder::complete`]. The work that all
//! formats share is done here: joining the fragments of calls, finding reasoning and calls within
//! the text (`inline_tags`), and recording what must go back to the provider (`layout`).

use std::collections::HashSet;
use std::mem;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::inline_tags::{ExpectedCalls, InlineTagParser};
use super::layout::Slot;
use super::{Completion, Price, Request, Stop, StreamEvent, json};
use crate::protocol::{Failure, FailureKind, Message, Opaque, Reply, ToolCall, Usage};

/// A reply that is still arriving.
#[derive(Default)]
pub struct ReplyBuilder {
    /// What the latest request has used.
    pub usage: Option<Usage>,
    /// The fields to add to the request so that the server goes on with a reply that it paused.
    pub continuation: Option<Value>,
    /// The part of the input that was written to the provider's cache.
    pub cache_writes: u64,
    /// The cost in US dollars. A wire format sets it only if the server reports one.
    pub cost: Option<f64>,
    /// Why the reply ended, once it has. A usage report may still follow.
    pub stop: Option<Stop>,
    /// Whether the stream has ended, so that not even a usage report will follow.
    pub closed: bool,
    /// The bytes of text, reasoning and calls so far.
    pub size: usize,
    /// Whether the text is a refusal, whatever `stop` says.
    refused: bool,
    reply: Reply,
    calls: Vec<PartialCall>,
    /// The order of the reply's parts, which becomes its opaque data if any part has data attached.
    slots: Vec<Slot>,
    tags: InlineTagParser,
    /// The events that the caller has yet to take.
    events: Vec<StreamEvent>,
}

/// Part of a tool call, as one event carries it. Any field may be empty.
#[derive(Default)]
pub struct CallFragment<'a> {
    /// The number by which the server tells parallel calls apart.
    pub index: Option<u64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
}

/// A call whose fragments are still being joined.
#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// Whether `arguments` is the bare text of the one argument `input`, and not JSON.
    is_freeform: bool,
}

impl PartialCall {
    /// Whether the arguments are a complete JSON object. Bare text shows no sign of being whole.
    fn is_whole(&self) -> bool {
        !self.is_freeform
            && self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// Whether `next`, which has this call's index or none, belongs to another call.
    ///
    /// Some servers give all calls the same index, or no ids, so the content has to decide. For
    /// example, `{"path":` begins a new call after `{"path":"a"}`, but continues `{"options":`.
    fn ends_before(&self, next: &CallFragment) -> bool {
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
    pub fn new(expected: ExpectedCalls) -> Self {
        Self { tags: InlineTagParser::new(expected), ..Self::default() }
    }

    /// Adds text, which may turn out to hold reasoning or calls.
    pub fn text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match self.slots.last_mut() {
            Some(Slot::Text { bytes, extra: Value::Null }) => *bytes += text.len(),
            _ => self.slots.push(Slot::Text { bytes: text.len(), extra: Value::Null }),
        }
        self.size += text.len();
        for event in self.tags.push(text) {
            self.emit(event);
        }
    }

    /// Begins a new part of text, so that [`Self::attach`] does not apply to the text before it.
    pub fn begin_text(&mut self) {
        self.slots.push(Slot::Text { bytes: 0, extra: Value::Null });
    }

    /// Adds text that the server labelled as a refusal.
    pub fn refusal(&mut self, text: &str) {
        self.refused |= !text.is_empty();
        self.text(text);
    }

    pub fn reasoning(&mut self, text: &str) {
        self.size += text.len();
        self.emit(StreamEvent::Reasoning(text.into()));
    }

    /// Adds the event's text to the reply, and queues the event, joined to the last one if it can
    /// be.
    fn emit(&mut self, event: StreamEvent) {
        match &event {
            StreamEvent::Text(text) | StreamEvent::Reasoning(text) if text.is_empty() => return,
            StreamEvent::Text(text) => self.reply.text.push_str(text),
            StreamEvent::Reasoning(text) => self.reply.reasoning.push_str(text),
            _ => {}
        }
        match (self.events.last_mut(), event) {
            (Some(StreamEvent::Text(last)), StreamEvent::Text(text))
            | (Some(StreamEvent::Reasoning(last)), StreamEvent::Reasoning(text)) => *last += &text,
            (_, event) => self.events.push(event),
        }
    }

    /// Adds a fragment to the call that it belongs to, or begins a new call. The call is looked up
    /// by the fragment's id, then by its index, and without an index is the latest one.
    pub fn add_fragment(&mut self, fragment: CallFragment) {
        if [fragment.id, fragment.name, fragment.arguments] == [""; 3] {
            return;
        }
        let in_place =
            |call: &PartialCall| fragment.index.is_none() || call.index == fragment.index;
        let by_id =
            |call: &PartialCall| !call.id.is_empty() && call.id == fragment.id && in_place(call);
        let open = self.calls.iter().rposition(by_id).or(self.calls.iter().rposition(in_place));
        match open.filter(|&at| !self.calls[at].ends_before(&fragment)) {
            Some(at) => self.extend_call(at, fragment),
            None => self.begin_call(fragment),
        }
    }

    /// Begins a call.
    pub fn begin_call(&mut self, fragment: CallFragment) {
        self.calls.push(PartialCall { index: fragment.index, ..PartialCall::default() });
        self.slots.push(Slot::Call { extra: Value::Null });
        self.extend_call(self.calls.len() - 1, fragment);
    }

    /// Adds to the arguments of the call begun with `index`.
    pub fn append_arguments(&mut self, index: Option<u64>, arguments: &str) {
        if let Some(at) = self.calls.iter().rposition(|call| call.index == index) {
            self.extend_call(at, CallFragment { arguments, ..CallFragment::default() });
        }
    }

    /// Replaces a call's arguments with their final form, since a server may not have streamed them
    /// all. Begins the call if it is new.
    pub fn restate_call(&mut self, whole: CallFragment) {
        let Some(at) = self.calls.iter().rposition(|call| call.index == whole.index) else {
            return self.begin_call(whole);
        };
        if !whole.arguments.is_empty() {
            self.calls[at].arguments.clear();
        }
        self.extend_call(at, whole);
    }

    /// Records that the call begun with `index` has bare text in place of JSON arguments.
    pub fn mark_freeform(&mut self, index: Option<u64>) {
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.index == index) {
            call.is_freeform = true;
        }
    }

    fn extend_call(&mut self, at: usize, fragment: CallFragment) {
        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, fragment.id), (&mut call.name, fragment.name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        call.arguments.push_str(fragment.arguments);
        self.size += fragment.name.len() + fragment.arguments.len();
        self.events
            .push(StreamEvent::Calling { name: call.name.clone(), bytes: call.arguments.len() });
    }

    /// Adds a block, such as signed reasoning, that must go back to the provider verbatim.
    pub fn keep_block(&mut self, block: Value) {
        self.slots.push(Slot::Kept(block));
    }

    /// Returns the latest block given to [`Self::keep_block`].
    pub fn last_kept_block(&mut self) -> Option<&mut Value> {
        self.slots.iter_mut().rev().find_map(|slot| match slot {
            Slot::Kept(block) => Some(block),
            _ => None,
        })
    }

    /// Attaches a field to the latest part, if that is text or a call, to go back to the provider
    /// with it. A null value is ignored.
    pub fn attach(&mut self, key: &str, value: &Value) {
        if let Some(Slot::Text { extra, .. } | Slot::Call { extra }) = self.slots.last_mut()
            && !value.is_null()
        {
            extra[key] = value.clone();
        }
    }

    /// Returns the usage so far as an event, if the server has reported any.
    pub fn usage_event(&self) -> Option<StreamEvent> {
        Some(StreamEvent::Usage { usage: self.usage?, cache_writes: self.cache_writes })
    }

    /// Returns the cost so far at `price`. A free model costs nothing even if it reports no usage.
    pub fn cost_at(&self, price: Price) -> Option<f64> {
        let cost = self.usage.map(|usage| price.of(usage, self.cache_writes));
        cost.or((price == Price::FREE).then_some(0.0))
    }

    /// Ends the stream. Some servers give no reason for that, which is a normal end unless it falls
    /// within a call.
    pub fn close(&mut self) {
        let is_open = |call: &PartialCall| {
            !call.arguments.is_empty() && !json::arguments(&call.arguments).is_object()
        };
        if self.stop.is_none() && !self.calls.last().is_some_and(is_open) {
            self.stop = Some(Stop::End);
        }
        self.closed = true;
    }

    /// If the server has paused the reply, gets ready for the rest of it, and returns the fields that
    /// ask for that.
    pub fn resume(&mut self) -> Option<Value> {
        let fields = self.continuation.take().filter(|_| self.stop == Some(Stop::Length))?;
        (self.usage, self.stop, self.closed) = (None, None, false);
        Some(fields)
    }

    /// Takes the events that were queued since the last call.
    pub fn take_events(&mut self) -> Vec<StreamEvent> {
        mem::take(&mut self.events)
    }

    /// Finishes the reply to `request`, and labels its opaque data with `origin`.
    ///
    /// Text that was held back is released, so take the events once more afterwards. Calls written
    /// as text count only if there are no real ones. An empty reply, or a call without a name, is a
    /// transient failure.
    pub fn complete(&mut self, request: &Request, origin: &str) -> Result<Completion, Failure> {
        let (rest, text_calls) = mem::take(&mut self.tags).finish();
        self.emit(rest);
        let stop = match self.refused {
            true => Stop::refusal(&["refusal", &self.reply.text]),
            false => self.stop.clone().unwrap_or(Stop::End),
        };
        let mut calls = mem::take(&mut self.calls);
        if calls.is_empty() {
            let open =
                |(name, arguments)| PartialCall { name, arguments, ..PartialCall::default() };
            calls.extend(text_calls.into_iter().map(open));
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
        reply.calls = finish_calls(calls, request);
        let has_data = self.slots.iter().any(Slot::holds_data);
        reply.opaque = has_data.then(|| Opaque { origin: origin.into(), data: json!(self.slots) });
        Ok(Completion { reply, stop, cut_call: cut.map(|call| call.name), cost: self.cost })
    }
}

/// Parses the calls' arguments, and replaces ids that are missing or already taken.
fn finish_calls(calls: Vec<PartialCall>, request: &Request) -> Vec<ToolCall> {
    let earlier = request.messages.iter().flat_map(|message| match &**message {
        Message::Assistant(reply) => reply.calls.as_slice(),
        _ => &[],
    });
    let mut taken = HashSet::new();
    let finished =
        calls.into_iter().map(|PartialCall { mut id, name, arguments, is_freeform, .. }| {
            while id.is_empty()
                || earlier.clone().any(|it| it.id == id)
                || !taken.insert(id.clone())
            {
                id = (0..9).map(|_| fastrand::alphanumeric()).collect();
            }
            let arguments = if is_freeform {
                json!({ "input": arguments })
            } else {
                json::arguments(&arguments)
            };
            ToolCall { id, name, arguments }
        });
    finished.collect()
}
