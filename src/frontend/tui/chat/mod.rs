//! The transcript: built from the agent's events, and laid out only where it is in view.

mod call;
mod cursor;
mod edit;
mod item;
mod output;
mod place;
mod row;
mod scroll;
mod search;

use ratatui::text::Line;

use self::call::Call;
use self::cursor::Cursor;
use self::item::{Content, Item};
use self::scroll::Spot;
use self::search::Search;
use super::effect::Cx;
use super::markdown::Document;
use crate::protocol::{Activity, Closure, Done, DoneReason, Event, Op, ToolKind};
use crate::util::text::{self, Stripper, strip_controls};

/// The conversation as the user reads it.
#[derive(Debug, Default)]
pub struct Chat {
    items: Vec<Item>,
    /// The index of the first item of the current request's reply. A retry discards the reply from
    /// there on, except for notices.
    reply_start: usize,
    /// If the current request continues an answer that was cut off, the length in bytes that the
    /// answer had. A retry truncates the answer to this length.
    continued: Option<usize>,
    /// Whether the next piece of text or reasoning may be appended to the last item.
    streaming: bool,
    stripper: Stripper,
    /// Whether reasoning and tool output are unfolded.
    details: bool,
    /// The first row in view. `None` follows the end.
    anchor: Option<Spot>,
    /// Rows to scroll by at the next layout.
    scroll: isize,
    /// The index of the text that came with the calls now under way, if any did.
    reason: Option<usize>,
    /// Whether the user has scrolled down from `reason` during the open review.
    is_past_reason: bool,
    /// Whether the user has gone to the start, which may not have arrived yet.
    is_at_start: bool,
    /// The latest request for more of the past.
    asked: Option<Op>,
    search: Search,
    cursor: Cursor,
    visible: Vec<Line<'static>>,
    /// Where each of the `visible` rows is in the transcript.
    spots: Vec<Spot>,
}

impl Chat {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn toggle_details(&mut self) {
        self.details = !self.details;
    }

    pub fn notice(&mut self, text: &str) {
        self.push(Content::Notice(strip_controls(text)));
    }

    /// Updates the chat with an event. Every event that has an effect here must be kept in
    /// `State::transcript`, or a window that connects later would show a different chat.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Opened { history, .. } => {
                *self = Self::default();
                history.iter().for_each(|event| self.apply(event));
                self.end_stream();
            }
            Event::Prompt(text) => {
                self.push_lasting(Content::Prompt(strip_controls(text)));
                self.reason = None;
            }
            Event::Text(piece) => self.stream(piece, false),
            Event::Reasoning(piece) => self.stream(piece, true),
            Event::Activity(Activity::Waiting) => {
                self.end_stream();
                (self.reply_start, self.continued, self.reason) = (self.items.len(), None, None);
            }
            Event::Activity(Activity::Continuing) => {
                self.reply_start = self.items.len();
                let is_streaming = self.streaming;
                self.continued = match self.last_said().map(|item| &item.content) {
                    Some(Content::Answer(document)) if is_streaming => Some(document.source.len()),
                    _ => None,
                };
            }
            Event::Retry { .. } => self.discard_reply(),
            Event::ToolCall { kind: ToolKind::Answer, .. } => self.end_stream(),
            Event::ToolCall { call, title, kind, parent } => {
                self.add_call(Call::new(&call.id, title, *kind), parent.as_deref())
            }
            Event::Activity(Activity::Running(id)) => self.update_call(id, Call::start),
            Event::ToolOutput { id, tail } => self.update_call(id, |call| call.show(tail)),
            Event::ToolResult { result, summary, details } => {
                self.update_call(&result.id, |call| call.finish(result, summary, details));
            }
            Event::Subagent { id, tokens, step } => {
                self.update_call(id, |call| call.update_subagent(*tokens, step.as_deref()));
            }
            Event::SubagentEnded(id) => self.update_call(id, Call::end_subagent),
            Event::Aside(step) if step.result.is_some() => {
                self.update_call(&step.id, |call| call.follow(step))
            }
            Event::Aside(step) => self.push_aside(Content::Call(Call::of_step(step).into())),
            Event::Report { title, text } => {
                let report = Document::of(&format!("## {title}\n\n{text}"));
                self.push_aside(Content::Report(report));
            }
            Event::Summarised(summary) => {
                self.notice(Event::SUMMARISED);
                self.push(Content::Report(Document::of(summary)));
            }
            Event::TurnEnded(summary) => {
                self.push_lasting(Content::TurnEnd(*summary));
                self.reason = None;
            }
            Event::Earlier(transcript) | Event::Past { history: transcript, .. } => {
                self.put_before(transcript)
            }
            Event::Closed(closure) => self.close(closure),
            Event::Notice(text) => self.notice(text),
            Event::Error(failure) => self.push(Content::Error(strip_controls(&failure.message))),
            Event::Done(Done { reason: DoneReason::Interrupted, .. }) => {
                let end = self.items.pop_if(|item| matches!(item.content, Content::TurnEnd(_)));
                self.notice("Stopped.");
                self.items.extend(end);
            }
            Event::Done(_) => self.end_stream(),
            _ => {}
        }
    }

    /// Takes out what the current request has said, for it is sent again.
    fn discard_reply(&mut self) {
        let discarded = self.items.split_off(self.reply_start.min(self.items.len()));
        let last = self.items.iter().rposition(|item| !item.is_aside);
        let kept = self.continued.and_then(|length| match self.items.remove(last?).content {
            Content::Answer(document) => Some(text::head(&document.source, length).to_owned()),
            _ => None,
        });
        let stays = |item: &Item| {
            item.is_aside || matches!(item.content, Content::Notice(_) | Content::Report(_))
        };
        self.items.extend(discarded.into_iter().filter(stays));
        self.end_stream();
        kept.inspect(|kept| self.stream(kept, false));
    }

    /// Says why the connection has ended, and ends the calls that were under way.
    fn close(&mut self, closure: &Closure) {
        for item in &mut self.items {
            if item.as_call().is_some_and(Call::is_running)
                && let Content::Call(call) = item.edit()
            {
                call.abandon();
            }
        }
        self.push(match closure {
            Closure::Stopped => {
                Content::Notice("This conversation was stopped. Enter resumes it.".into())
            }
            Closure::Lost => Content::Error(
                "This conversation's process was killed, or has crashed. Enter resumes it.".into(),
            ),
            Closure::Refused { failure, .. } => Content::Error(strip_controls(&failure.message)),
        });
    }

    /// Adds the start of the transcript, and keeps the same rows in view.
    fn put_before(&mut self, transcript: &[Event]) {
        let mut earlier = Self::default();
        transcript.iter().for_each(|event| earlier.apply(event));
        earlier.end_stream();
        let count = earlier.items.len();
        self.items.splice(..0, earlier.items);
        self.reply_start += count;
        self.reason.iter_mut().for_each(|item| *item += count);
        let spots = self.anchor.iter_mut().chain(&mut self.search.hit).chain(&mut self.cursor.at);
        spots.chain(&mut self.spots).for_each(|spot| spot.item += count);
        if self.is_at_start {
            self.scroll_to_top();
        }
    }

    /// Asks for a page or `all` of what the chat lacks of a long conversation. Returns whether it lacks anything.
    pub fn fetch_past(&mut self, all: bool, cx: &mut Cx) -> bool {
        let Some(last) = cx.status().unshown else { return false };
        let op = Op::ShowPast { last, all };
        if self.asked != Some(Op::ShowPast { last, all: true }) && self.asked.as_ref() != Some(&op)
        {
            cx.send(self.asked.insert(op).clone());
        }
        true
    }

    /// The item that a piece of text may be appended to.
    fn last_said(&mut self) -> Option<&mut Item> {
        self.items.iter_mut().rfind(|item| !item.is_aside)
    }

    fn push(&mut self, content: Content) {
        self.end_stream();
        self.items.push(Item::new(content));
    }

    /// Adds what the user has asked for beside the reply. They want to see it, even during a review.
    fn push_aside(&mut self, content: Content) {
        self.items.push(Item::aside(content));
        self.reason = None;
    }

    /// Adds an item that no retry discards, nor anything before it.
    fn push_lasting(&mut self, content: Content) {
        self.push(content);
        (self.reply_start, self.continued) = (self.items.len(), None);
    }

    fn stream(&mut self, piece: &str, is_reasoning: bool) {
        let continues = self.streaming
            && self
                .last_said()
                .is_some_and(|last| matches!(last.content, Content::Reasoning(_)) == is_reasoning);
        if !continues {
            self.push(match is_reasoning {
                true => Content::Reasoning(String::new()),
                false => Content::Answer(Document::default()),
            });
            self.streaming = true;
        }
        let piece = self.stripper.push(piece);
        match self.last_said().map(Item::edit) {
            Some(Content::Reasoning(text)) => *text += &piece,
            Some(Content::Answer(document)) => document.push(&piece),
            _ => {}
        }
    }

    fn end_stream(&mut self) {
        self.stripper = Stripper::default();
        if std::mem::take(&mut self.streaming)
            && let Some(Content::Answer(document)) = self.last_said().map(Item::edit)
        {
            document.finish();
        }
    }

    /// Adds a call, under the one with the id `parent` if there is such a call.
    fn add_call(&mut self, call: Call, parent: Option<&str>) {
        if let Some(parent) = parent.and_then(|id| self.find_call(id)) {
            return parent.add_step(call);
        }
        // The model's words directly before its calls are its reason for them.
        let last = self.items.iter().rposition(|item| !item.is_aside);
        if last.is_some_and(|index| matches!(self.items[index].content, Content::Answer(_))) {
            self.reason = last;
        }
        self.push_lasting(Content::Call(call.into()));
    }

    fn update_call(&mut self, id: &str, update: impl FnOnce(&mut Call)) {
        if let Some(call) = self.find_call(id) {
            update(call);
        }
    }

    /// The latest call with this id, for changing.
    fn find_call(&mut self, id: &str) -> Option<&mut Call> {
        let item =
            self.items.iter_mut().rfind(|item| item.as_call().is_some_and(|it| it.holds(id)))?;
        if let Content::Call(call) = item.edit() { Some(call.find(id)) } else { None }
    }
}
