//! Making any history valid for any provider.
//!
//! A stored conversation may hold calls without results, empty replies, or call ids that another
//! provider made, and servers reject all of these. [`repair`] turns it into strictly alternating
//! turns in which every call has an answer:
//!
//! ```text
//! stored:    user, reply(calls a, b), result(a), user, user
//! repaired:  user, reply(calls a, b), user(result a, "interrupted" for b, both texts)
//! ```
//!
//! Repairs depend only on what comes before the next reply, so a longer history repairs to an
//! extension of a shorter one, and prompt caches hit.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use sha1::{Digest, Sha1};

use crate::protocol::{Image, Message, Reply, Source, ToolCall, ToolResult};
use crate::util::text;

/// The output given for a call that has no result.
const INTERRUPTED: &str = "Interrupted, outcome unknown: this call may not have run, or only in \
                           part. Check before you repeat it.";
/// The text of a user turn that would otherwise be empty.
const CONTINUE: &str = "Continue.";

/// One side's turn in a repaired history. Turns alternate, and the first and last are the user's.
#[derive(Debug)]
pub enum Turn {
    User(UserTurn),
    Assistant(Reply),
}

/// All that goes to the model between two replies. After [`repair`], a user turn is never empty.
#[derive(Debug, Default)]
pub struct UserTurn {
    /// One answer for each call of the preceding reply, in the order of the calls.
    pub answers: Vec<Answer>,
    /// The user's messages since that reply. None is blank.
    pub texts: Vec<String>,
    /// The positions in `texts` of those that the user wrote, and not Belay.
    pub requests: Vec<usize>,
    pub images: Vec<Image>,
}

/// A tool call's result as the model is sent it. `id` and `name` are those of the repaired call.
#[derive(Debug)]
pub struct Answer {
    pub id: String,
    pub name: String,
    pub ok: bool,
    pub output: String,
}

impl UserTurn {
    /// Whether the user said anything, beyond the tools' answers.
    pub fn has_message(&self) -> bool {
        !self.texts.is_empty() || !self.images.is_empty()
    }

    /// Returns the user's messages as one text.
    pub fn text(&self) -> String {
        self.texts.join("\n\n")
    }
}

/// Converts `messages` to valid turns, whose call ids are unique and satisfy `accepts_id`.
///
/// Empty replies are dropped, and so are results that answer no call of the preceding reply.
pub fn repair(messages: &[Arc<Message>], accepts_id: impl Fn(&str) -> bool) -> Vec<Turn> {
    let mut ids = HashSet::new();
    let mut turns = Vec::new();
    let mut said = UserTurn::default();
    // The original id of each call in `said.answers`, until its result is found.
    let mut awaited: Vec<Option<&str>> = Vec::new();
    for message in messages {
        match &**message {
            Message::User { source, text, images } => {
                if !text.trim().is_empty() {
                    said.requests.extend((*source == Source::User).then_some(said.texts.len()));
                    said.texts.push(text.clone());
                }
                said.images.extend_from_slice(images);
            }
            Message::Tool(result) => {
                if let Some(at) = awaited.iter().position(|&id| id == Some(&result.id)) {
                    awaited[at] = None;
                    (said.answers[at].ok, said.answers[at].output) =
                        (result.is_ok(), output(result));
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
                said = UserTurn { answers, ..UserTurn::default() };
                awaited = original.calls.iter().map(|call| Some(call.id.as_str())).collect();
            }
        }
    }
    turns.push(user_turn(said));
    turns
}

fn user_turn(mut said: UserTurn) -> Turn {
    if said.answers.is_empty() && !said.has_message() {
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

/// Gives a malformed call a valid name and an object as its arguments. Such a call stays in the
/// history, and would otherwise make every later request invalid.
fn make_sendable(call: &mut ToolCall) {
    let name = call.name.replace(|c| !is_name_char(c), "_");
    call.name = if name.is_empty() { "unnamed".into() } else { text::head(&name, 64).into() };
    if !call.arguments.is_object() {
        let raw = call.arguments.as_str().unwrap_or_default();
        call.arguments = json!({ "unparsed": text::head(raw, 2000) });
    }
}

/// Whether every provider allows `c` in names and ids.
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Whether `id` has the one form that every provider accepts: nine letters or digits.
pub fn is_universal_id(id: &str) -> bool {
    id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Derives a universal id from `id`. It is not random, so that every request gets the same one.
fn derived_id(id: &str, position: usize) -> String {
    let digest = Sha1::digest(format!("{position} {id}"));
    digest.iter().take(9).filter_map(|&byte| char::from_digit(u32::from(byte) % 36, 36)).collect()
}
