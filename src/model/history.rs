//! Making any history valid for any provider.
//!
//! Repairs depend only on what comes before the next reply, so a longer history repairs to an
//! extension of a shorter one, and prompt caches hit.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use sha1::{Digest, Sha1};

use crate::protocol::{Image, Message, Reply, ToolCall, ToolResult};
use crate::util::text;

const INTERRUPTED: &str = "Interrupted, outcome unknown: this call may not have run, or only in \
                           part. Check before you repeat it.";
const CONTINUE: &str = "Continue.";

/// One side's turn. They alternate, and the user's come first and last.
#[derive(Debug)]
pub enum Turn {
    User(Said),
    Assistant(Reply),
}

/// Never empty.
#[derive(Debug, Default)]
pub struct Said {
    /// One for each call of the reply before, in order.
    pub answers: Vec<Answer>,
    /// The user's messages since that reply. None is blank.
    pub texts: Vec<String>,
    pub images: Vec<Image>,
}

#[derive(Debug)]
pub struct Answer {
    pub id: String,
    pub name: String,
    pub ok: bool,
    pub output: String,
}

impl Said {
    /// Whether the user said anything, beyond the tools' answers.
    pub fn speaks(&self) -> bool {
        !self.texts.is_empty() || !self.images.is_empty()
    }

    pub fn text(&self) -> String {
        self.texts.join("\n\n")
    }
}

/// `messages` as turns, whose call ids are unique and satisfy `accepts_id`.
pub fn repair(messages: &[Arc<Message>], accepts_id: impl Fn(&str) -> bool) -> Vec<Turn> {
    let mut ids = HashSet::new();
    let mut turns = Vec::new();
    let mut said = Said::default();
    // The original id of each call in `said.answers`, until its result is found.
    let mut awaited: Vec<Option<&str>> = Vec::new();
    for message in messages {
        match &**message {
            Message::User { text, images } => {
                said.texts.extend(Some(text).filter(|text| !text.trim().is_empty()).cloned());
                said.images.extend_from_slice(images);
            }
            Message::Tool(result) => {
                if let Some(at) = awaited.iter().position(|&id| id == Some(&result.id)) {
                    awaited[at] = None;
                    (said.answers[at].ok, said.answers[at].output) = (result.ok, output(result));
                }
            }
            Message::Assistant(reply) if reply.text.trim().is_empty() && reply.calls.is_empty() => {
            }
            Message::Assistant(original) => {
                let mut reply = original.clone();
                for call in &mut reply.calls {
                    while call.id.is_empty()
                        || !accepts_id(&call.id)
                        || !ids.insert(call.id.clone())
                    {
                        call.id = derived_id(&call.id, ids.len());
                    }
                    make_sendable(call);
                }
                let answers = reply.calls.iter().map(unanswered).collect();
                turns.extend([user_turn(said), Turn::Assistant(reply)]);
                said = Said { answers, ..Said::default() };
                awaited = original.calls.iter().map(|call| Some(call.id.as_str())).collect();
            }
        }
    }
    turns.push(user_turn(said));
    turns
}

fn user_turn(mut said: Said) -> Turn {
    if said.answers.is_empty() && !said.speaks() {
        said.texts.push(CONTINUE.into());
    }
    Turn::User(said)
}

fn unanswered(call: &ToolCall) -> Answer {
    Answer { id: call.id.clone(), name: call.name.clone(), ok: false, output: INTERRUPTED.into() }
}

fn output(result: &ToolResult) -> String {
    match &result.truncated {
        Some(why) if !result.output.contains(why) => format!("{}\n[Cut: {why}]", result.output),
        _ if result.output.trim().is_empty() => "(no output)".into(),
        _ => result.output.clone(),
    }
}

/// A model's bad call stays in the history, and must not make every later request invalid.
fn make_sendable(call: &mut ToolCall) {
    let name = call.name.replace(|c| !is_word(c), "_");
    call.name = if name.is_empty() { "unnamed".into() } else { text::head(&name, 64).into() };
    if !call.arguments.is_object() {
        let raw = call.arguments.as_str().unwrap_or_default();
        call.arguments = json!({ "unparsed": text::head(raw, 2000) });
    }
}

/// Whether every provider allows `c` in names and ids.
pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Whether `id` has the one form that every provider accepts: nine letters or digits.
pub fn is_universal_id(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn derived_id(id: &str, position: usize) -> String {
    let digest = Sha1::digest(format!("{position} {id}"));
    digest.iter().take(9).filter_map(|&byte| char::from_digit(u32::from(byte) % 36, 36)).collect()
}
