//! Making any history valid for any provider.
//!
//! A stored conversation may hold calls without results, empty replies, or call ids that another
//! provider made, and servers reject all of these. [`History`] turns it into strictly alternating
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

/// All that goes to the model between two replies. A repaired one is never empty.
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

/// Messages as valid turns, whose call ids are unique. Empty replies are dropped, and so are results
/// that answer no call of the preceding reply.
#[derive(Debug, Default)]
pub struct History {
    pub turns: Vec<Turn>,
    /// The messages that all but the last turn come from, which end with a reply.
    repaired: Vec<Arc<Message>>,
    ids: HashSet<String>,
}

impl History {
    /// Whether [`Self::repair`] can go on to `messages`.
    pub fn leads_to(&self, messages: &[Arc<Message>]) -> bool {
        messages.len() >= self.repaired.len()
            && self.repaired.iter().zip(messages).all(|(old, new)| Arc::ptr_eq(old, new))
    }

    /// Repairs what is new in `messages`, and returns the new turns. Their ids satisfy `accepts_id`.
    pub fn repair(
        &mut self,
        messages: &[Arc<Message>],
        accepts_id: impl Fn(&str) -> bool,
    ) -> &mut [Turn] {
        self.turns.pop();
        let (first_new, known) = (self.turns.len(), self.repaired.len());
        let mut said = match (self.turns.last(), messages[..known].last().map(Arc::as_ref)) {
            (Some(Turn::Assistant(reply)), Some(Message::Assistant(original))) => {
                OpenTurn::after(reply, original)
            }
            _ => OpenTurn::default(),
        };
        for (index, message) in messages.iter().enumerate().skip(known) {
            match &**message {
                Message::User { source, text, images } => said.add(*source, text, images),
                Message::Tool(result) => said.answer(result),
                Message::Assistant(reply)
                    if reply.text.trim().is_empty() && reply.calls.is_empty() => {}
                Message::Assistant(original) => {
                    let mut reply = original.clone();
                    for call in &mut reply.calls {
                        while call.id.is_empty()
                            || !accepts_id(&call.id)
                            || !self.ids.insert(call.id.clone())
                        {
                            call.id = derived_id(&call.id, self.ids.len());
                        }
                        make_sendable(call);
                    }
                    let before = std::mem::replace(&mut said, OpenTurn::after(&reply, original));
                    self.turns.extend([user_turn(before.turn), Turn::Assistant(reply)]);
                    self.repaired.extend_from_slice(&messages[self.repaired.len()..=index]);
                }
            }
        }
        self.turns.push(user_turn(said.turn));
        &mut self.turns[first_new..]
    }
}

/// A user turn that later messages may add to.
#[derive(Default)]
struct OpenTurn<'a> {
    turn: UserTurn,
    /// The original id of each call in `turn.answers`, until its result is found.
    awaited: Vec<Option<&'a str>>,
}

impl<'a> OpenTurn<'a> {
    /// The turn after `reply`, which is `original` repaired.
    fn after(reply: &Reply, original: &'a Reply) -> Self {
        let answers = reply.calls.iter().map(unanswered).collect();
        let awaited = original.calls.iter().map(|call| Some(call.id.as_str())).collect();
        Self { turn: UserTurn { answers, ..UserTurn::default() }, awaited }
    }

    fn add(&mut self, source: Source, text: &str, images: &[Image]) {
        let turn = &mut self.turn;
        if !text.trim().is_empty() {
            turn.requests.extend((source == Source::User).then_some(turn.texts.len()));
            turn.texts.push(text.to_owned());
        }
        turn.images.extend_from_slice(images);
    }

    fn answer(&mut self, result: &ToolResult) {
        if let Some(at) = self.awaited.iter().position(|&id| id == Some(&result.id)) {
            self.awaited[at] = None;
            let answer = &mut self.turn.answers[at];
            (answer.ok, answer.output) = (result.is_ok(), output(result));
        }
    }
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
