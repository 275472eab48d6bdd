//! Cutting a response body into JSON events.
//!
//! One reader takes server-sent events, JSON Lines and plain JSON, since servers mix them: an
//! error may arrive as bare JSON in the middle of an event stream.

use std::mem;

use memchr::memchr;
use serde_json::{Value, json};

use crate::protocol::{Failure, FailureKind};
use crate::util::text;

const MAX_EVENT: usize = 16 << 20;

/// One unit of a response body.
#[derive(Debug, PartialEq)]
pub enum Frame {
    Event(Value),
    /// The line `data: [DONE]`, which ends a stream in OpenAI's format.
    Done,
    /// Text that should have been JSON.
    Garbled(String),
}

/// An incremental parser for one response body, whose chunks may be split at any byte.
#[derive(Default)]
pub struct Framer {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// The `data:` lines of an event that is not yet whole.
    data: String,
    /// Lines that belong to no event. They are parsed together at the end of the body, since they
    /// may be one JSON document of several lines.
    stray: String,
}

impl Framer {
    /// Returns the next frame, and advances `bytes` past it. Returns `None` once `bytes` is used
    /// up, and keeps any partial frame for the next call.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Result<Option<Frame>, Failure> {
        while let Some(line) = memchr(b'\n', bytes).and_then(|end| bytes.split_off(..=end)) {
            self.line.extend_from_slice(line);
            if let Some(frame) = self.end_line() {
                return Ok(Some(frame));
            }
        }
        self.line.extend_from_slice(mem::take(bytes));
        if self.line.len() + self.data.len() + self.stray.len() > MAX_EVENT {
            let limit = text::bytes(MAX_EVENT as u64);
            let message = format!("The server sent an event over {limit}. Check the base URL.");
            return Err(Failure::permanent(FailureKind::Server, message));
        }
        Ok(None)
    }

    /// Returns the frames that remain at the end of the body. An unfinished event is dropped.
    pub fn finish(&mut self) -> Vec<Frame> {
        let last = self.end_line();
        let stray = (!self.stray.is_empty()).then(|| {
            event(&self.stray).unwrap_or_else(|| Frame::Garbled(mem::take(&mut self.stray)))
        });
        last.into_iter().chain(stray).collect()
    }

    /// Parses the buffered line, and empties the buffer while keeping its allocation.
    fn end_line(&mut self) -> Option<Frame> {
        let mut line = mem::take(&mut self.line);
        let frame = self.read_line(&line);
        line.clear();
        self.line = line;
        frame
    }

    fn read_line(&mut self, bytes: &[u8]) -> Option<Frame> {
        let (line, _) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
        let line = line.trim_end();
        match line.split_once(':') {
            Some(("data", data)) if data.trim() == "[DONE]" => Some(Frame::Done),
            Some(("data", data)) => {
                self.data.push_str(data);
                event(&self.data).inspect(|_| self.data.clear())
            }
            Some(("error", error)) => {
                let error = serde_json::from_str(error).unwrap_or_else(|_| Value::from(error));
                Some(Frame::Event(json!({ "error": error })))
            }
            Some(("" | "event" | "id" | "retry", _)) => None,
            _ if line.is_empty() => {
                let is_broken = !bytes.is_empty() && self.data.contains('{');
                Some(Frame::Garbled(mem::take(&mut self.data))).filter(|_| is_broken)
            }
            _ => {
                let whole = line.starts_with('{').then(|| event(line)).flatten();
                if whole.is_none() {
                    self.stray.push_str(line);
                }
                whole
            }
        }
    }
}

fn event(text: &str) -> Option<Frame> {
    // `Value`'s `FromStr` is compiled within serde_json, which a release optimises for speed. The
    // generic `serde_json::from_str` would be compiled in this crate, for size.
    text.parse().ok().map(Frame::Event)
}
