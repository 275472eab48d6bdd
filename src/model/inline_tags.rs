//! Separating a reply's text from the reasoning and calls that some servers leave in it.
//!
//! For example, `<think>Hmm.</think>I will
//! look.<tool_call>{…}</tool_call>` is reasoning, text and a call. `text_calls` knows the forms of
//! calls.
//!
//! Text passes at once unless it may be the start of a tag. From the first thing that looks like a
//! call, the rest is held back: only the end of the reply distinguishes a call from an example.

use std::mem;
use std::sync::Arc;

use super::text_calls::{self, MarkdownCursor, Match, TextCall};
use super::{Request, StreamEvent, json};
use crate::protocol::ToolSpec;
use crate::util::text;

const REASONING_TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("[THINK]", "[/THINK]")];

/// Which calls a reply's text may hold.
#[derive(Default)]
pub struct ExpectedCalls {
    /// The tools that the request offered. Without any, no text is taken for a call.
    pub tools: Arc<[ToolSpec]>,
    /// Whether the prompt asked for JSON in place of real tool calls.
    pub prompted: bool,
    /// Whether the final answer is to be JSON.
    pub wants_json: bool,
}

impl ExpectedCalls {
    pub fn new(request: &Request, prompted: bool) -> Self {
        Self { tools: request.tools.clone(), prompted, wants_json: request.wants_json }
    }
}

/// An incremental parser for the text of one reply, whose chunks may be split within a tag.
#[derive(Default)]
pub struct InlineTagParser {
    expected: ExpectedCalls,
    state: State,
    cursor: MarkdownCursor,
    /// Text that has arrived but has not been passed on.
    held: String,
}

#[derive(Default, Clone, Copy)]
enum State {
    /// Before any prose, where reasoning or a prompted answer may open.
    #[default]
    Start,
    /// Within reasoning, which this tag will close.
    Reasoning(&'static str),
    /// Within ordinary text.
    Prose,
    /// Within the string of a prompted `{"answer": "…"}`.
    Answer,
    /// After the string of a prompted answer. The rest is held until the reply ends.
    Answered,
    /// Within JSON that is either a prompted answer or, with more fields, the answer itself. It is
    /// held until the reply ends.
    Json,
    /// After the start of what looks like a call. The rest is held until the reply ends.
    Calls,
}

impl InlineTagParser {
    pub fn new(expected: ExpectedCalls) -> Self {
        Self { expected, ..Self::default() }
    }

    /// Takes in more text, and returns the events for as much of it as can be classified yet.
    pub fn push(&mut self, text: &str) -> Vec<StreamEvent> {
        self.held.push_str(text);
        let mut events = Vec::new();
        while let Some(next) = self.advance(&mut events) {
            self.state = next;
        }
        events
    }

    /// Ends the reply, and returns the text or reasoning that was held back and the calls found in
    /// it.
    pub fn finish(self) -> (StreamEvent, Vec<TextCall>) {
        match self.state {
            State::Reasoning(_) => (StreamEvent::Reasoning(self.held), Vec::new()),
            State::Start | State::Prose => (StreamEvent::Text(self.held), Vec::new()),
            State::Answer => (StreamEvent::Text(String::new()), Vec::new()),
            State::Answered => {
                let rest = self.held.trim_end().trim_end_matches("```").trim_end();
                let (text, calls) =
                    match rest.trim_start_matches('"').trim_start().strip_prefix('}') {
                        Some(after) => text_calls::extract(after, self.cursor, &self.expected),
                        // No brace follows, so the quote that seemed to end the answer was part of
                        // it, and the model failed to escape it.
                        None => {
                            (rest.trim_end_matches(['"', '}']).replace("\\n", "\n"), Vec::new())
                        }
                    };
                (StreamEvent::Text(text), calls)
            }
            State::Json => {
                (StreamEvent::Text(sole_answer(&self.held).unwrap_or(self.held)), Vec::new())
            }
            State::Calls => {
                let (text, calls) = text_calls::extract(&self.held, self.cursor, &self.expected);
                (StreamEvent::Text(text), calls)
            }
        }
    }

    /// Passes on what it can. Returns the next state, or `None` if it needs more text.
    fn advance(&mut self, events: &mut Vec<StreamEvent>) -> Option<State> {
        match self.state {
            State::Start => self.start(),
            State::Reasoning(end) => {
                if let Some(at) = self.held.find(end) {
                    events.push(StreamEvent::Reasoning(self.take(at)));
                    self.take(end.len());
                    return Some(State::Start);
                }
                let partial = (1..end.len()).rfind(|&n| self.held.ends_with(text::head(end, n)));
                events.push(StreamEvent::Reasoning(
                    self.take(self.held.len() - partial.unwrap_or(0)),
                ));
                None
            }
            State::Prose => self.pass_prose(events),
            State::Answer => {
                let (text, used, closed) = unescape(&self.held);
                events.push(StreamEvent::Text(text));
                self.take(used);
                closed.then_some(State::Answered)
            }
            State::Answered | State::Json => None,
            State::Calls => {
                let name = text_calls::name_in(text::head(&self.held, 200)).into();
                events.push(StreamEvent::Calling { name, bytes: self.held.len() });
                None
            }
        }
    }

    fn start(&mut self) -> Option<State> {
        let blank = self.held.len() - self.held.trim_start().len();
        let reasoning = REASONING_TAGS.map(|(open, close)| (open, State::Reasoning(close)));
        let answers = [r#"{ "answer" : ""#, r#"```json { "answer" : ""#]
            .map(|open| (open, State::Answer))
            .into_iter()
            .filter(|_| self.expected.prompted);
        for (open, state) in reasoning.into_iter().chain(answers) {
            match text_calls::match_start(self.held.trim_start(), open) {
                Match::Yes(_) if self.expected.wants_json && matches!(state, State::Answer) => {
                    return Some(State::Json);
                }
                Match::Yes(length) => {
                    self.take(blank + length);
                    return Some(state);
                }
                Match::Maybe => return None,
                Match::No => {}
            }
        }
        // Leading blank lines are dropped, but the first line keeps its indentation.
        self.take(text::head(&self.held, blank).rfind('\n').map_or(0, |at| at + 1));
        Some(State::Prose)
    }

    fn pass_prose(&mut self, events: &mut Vec<StreamEvent>) -> Option<State> {
        let (mut rest, mut passed) = (self.held.as_str(), String::new());
        let next = loop {
            // A chat template may open the reasoning itself, so that only its end is seen.
            match self.cursor.at_line_start().then(|| text_calls::match_start(rest, "</think>")) {
                Some(Match::Yes(length)) => rest = rest.split_at(length).1,
                Some(Match::Maybe) => break None,
                _ => {}
            }
            match self.cursor.match_call_start(rest, &self.expected) {
                Match::Yes(_) => break Some(State::Calls),
                Match::Maybe => break None,
                Match::No => {}
            }
            let Some(c) = self.cursor.advance(&mut rest) else { break None };
            passed.push(c);
        };
        self.take(self.held.len() - rest.len());
        events.push(StreamEvent::Text(passed));
        next
    }

    /// Removes the first `bytes` of the held text, and returns them.
    fn take(&mut self, bytes: usize) -> String {
        let rest = self.held.split_off(bytes);
        mem::replace(&mut self.held, rest)
    }
}

/// Returns the string in `{"answer": "…"}`, if `reply` is that and has no other field.
fn sole_answer(reply: &str) -> Option<String> {
    let value =
        json::parse_loosely(reply.trim().trim_start_matches("```json").trim_end_matches("```"))?;
    value["answer"]
        .as_str()
        .filter(|_| value.as_object().is_some_and(|it| it.len() == 1))
        .map(String::from)
}

/// Decodes as much of a JSON string's content as has arrived. Returns the text, the number of bytes
/// used, and whether the closing quote was reached.
fn unescape(source: &str) -> (String, usize, bool) {
    let (mut text, mut rest) = (String::new(), source);
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\']).unwrap_or(rest.len()));
        text.push_str(plain);
        // A high surrogate can be decoded only together with the escape after it.
        let length = match special.as_bytes() {
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [b'\\', b'u', ..] => 6,
            _ => 2,
        };
        let closed = special.starts_with('"');
        if closed || special.len() < length {
            return (text, source.len() - special.len(), closed);
        }
        let escape = text::head(special, length);
        let decoded = serde_json::from_str::<String>(&format!("\"{escape}\"")).ok();
        text.push_str(decoded.as_deref().unwrap_or("\\"));
        rest = special.split_at(if decoded.is_some() { escape.len() } else { 1 }).1;
    }
}
