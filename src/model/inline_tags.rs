//! Separating a reply's text from the reasoning and calls that some servers leave in it.
//!
//! Text passes at once unless it may be the start of a tag. From the first thing that looks like a
//! call, the rest is held back: only the end of the reply tells a call from a quoted example.

use std::mem;
use std::sync::Arc;

use super::StreamEvent;
use super::text_calls::{self, Match, Prose, Written};
use crate::protocol::ToolSpec;
use crate::util::text;

const THOUGHTS: [(&str, &str); 2] = [("<think>", "</think>"), ("[THINK]", "[/THINK]")];

/// The calls that a reply's text may hold.
#[derive(Default)]
pub struct Expect {
    pub tools: Arc<[ToolSpec]>,
    /// Whether the prompt asked for JSON in place of real tool calls.
    pub prompted: bool,
}

#[derive(Default)]
pub struct InlineTagParser {
    expect: Expect,
    state: State,
    prose: Prose,
    held: String,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Start,
    /// Within reasoning, up to this tag.
    Thought(&'static str),
    Prose,
    /// Within the string of a prompted `{"answer": "…"}`.
    Answer,
    Answered,
    Calls,
}

impl InlineTagParser {
    pub fn new(expect: Expect) -> Self {
        Self { expect, ..Self::default() }
    }

    pub fn push(&mut self, text: &str) -> Vec<StreamEvent> {
        self.held.push_str(text);
        let mut pieces = Vec::new();
        while let Some(next) = self.advance(&mut pieces) {
            self.state = next;
        }
        pieces
    }

    /// What was still held back, and the calls among it.
    pub fn finish(self) -> (StreamEvent, Vec<Written>) {
        match self.state {
            State::Thought(_) => (StreamEvent::Reasoning(self.held), Vec::new()),
            State::Start | State::Prose => (StreamEvent::Text(self.held), Vec::new()),
            State::Answer => (StreamEvent::Text(String::new()), Vec::new()),
            State::Answered => {
                let rest = self.held.trim_end().trim_end_matches("```").trim_end();
                let (text, calls) =
                    match rest.trim_start_matches('"').trim_start().strip_prefix('}') {
                        Some(after) => text_calls::extract(after, self.prose, &self.expect),
                        // The quote that seemed to end the answer was only not escaped.
                        None => {
                            (rest.trim_end_matches(['"', '}']).replace("\\n", "\n"), Vec::new())
                        }
                    };
                (StreamEvent::Text(text), calls)
            }
            State::Calls => {
                let (text, calls) = text_calls::extract(&self.held, self.prose, &self.expect);
                (StreamEvent::Text(text), calls)
            }
        }
    }

    /// Passes on what it can. Returns the next state, or `None` if it needs more text.
    fn advance(&mut self, pieces: &mut Vec<StreamEvent>) -> Option<State> {
        match self.state {
            State::Start => self.start(),
            State::Thought(end) => {
                if let Some(at) = self.held.find(end) {
                    pieces.push(StreamEvent::Reasoning(self.take(at)));
                    self.take(end.len());
                    return Some(State::Start);
                }
                let partial = (1..end.len()).rfind(|&n| self.held.ends_with(text::head(end, n)));
                pieces.push(StreamEvent::Reasoning(
                    self.take(self.held.len() - partial.unwrap_or(0)),
                ));
                None
            }
            State::Prose => self.pass_prose(pieces),
            State::Answer => {
                let (text, used, closed) = unescape(&self.held);
                pieces.push(StreamEvent::Text(text));
                self.take(used);
                closed.then_some(State::Answered)
            }
            State::Answered => None,
            State::Calls => {
                let name = text_calls::name_in(text::head(&self.held, 200)).into();
                pieces.push(StreamEvent::Calling { name, bytes: self.held.len() });
                None
            }
        }
    }

    fn start(&mut self) -> Option<State> {
        let blank = self.held.len() - self.held.trim_start().len();
        let thoughts = THOUGHTS.map(|(open, close)| (open, State::Thought(close)));
        let answers = [r#"{ "answer" : ""#, r#"```json { "answer" : ""#]
            .map(|open| (open, State::Answer))
            .into_iter()
            .filter(|_| self.expect.prompted);
        for (open, state) in thoughts.into_iter().chain(answers) {
            match text_calls::opens(self.held.trim_start(), open) {
                Match::Yes(length) => {
                    self.take(blank + length);
                    return Some(state);
                }
                Match::Maybe => return None,
                Match::No => {}
            }
        }
        // Blank lines go; the first line's indentation stays.
        self.take(text::head(&self.held, blank).rfind('\n').map_or(0, |at| at + 1));
        Some(State::Prose)
    }

    fn pass_prose(&mut self, pieces: &mut Vec<StreamEvent>) -> Option<State> {
        let (mut rest, mut passed) = (self.held.as_str(), String::new());
        let next = loop {
            // A chat template may open the reasoning itself, so that only its end is seen.
            match self.prose.at_line_start().then(|| text_calls::opens(rest, "</think>")) {
                Some(Match::Yes(length)) => rest = rest.split_at(length).1,
                Some(Match::Maybe) => break None,
                _ => {}
            }
            match self.prose.call_opens(rest, &self.expect) {
                Match::Yes(_) => break Some(State::Calls),
                Match::Maybe => break None,
                Match::No => {}
            }
            let Some(c) = self.prose.step(&mut rest) else { break None };
            passed.push(c);
        };
        self.take(self.held.len() - rest.len());
        pieces.push(StreamEvent::Text(passed));
        next
    }

    fn take(&mut self, bytes: usize) -> String {
        let rest = self.held.split_off(bytes);
        mem::replace(&mut self.held, rest)
    }
}

/// Decodes the start of a JSON string's content: the text, the bytes used, and whether it ended.
fn unescape(source: &str) -> (String, usize, bool) {
    let (mut text, mut rest) = (String::new(), source);
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\']).unwrap_or(rest.len()));
        text.push_str(plain);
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
