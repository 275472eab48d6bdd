//! Keeping a conversation inside the model's window.
//!
//! There are two ways to make room, and the cheaper is tried first. *Masking* hides old tool output,
//! which the model can get again. *Summarising* replaces the start of the conversation with a briefing.
//! Either is one more entry, so the whole conversation stays stored, and a rewind undoes it.

pub mod texts;

use std::sync::Arc;

use anyhow::{Result, bail};

use self::texts::clip;
use super::context::{self, Breakdown};
use super::env::Env;
use super::{OutputSchema, instructions, replay, request};
use crate::history::conversation::tokens::{BYTES_PER_TOKEN, estimate};
use crate::history::conversation::{Conversation, Entry, Spender, View};
use crate::model::{ASSUMED_WINDOW, Model, Request};
use crate::protocol::{Activity, Answer, Event, Failure, FailureKind, Message, Proposal};
use crate::util::tokens;

const INSTRUCTIONS: &str = include_str!("../../../assets/prompts/summary.md");
/// Of a record with more pieces than this, only the last are summarised.
const MAX_PIECES: usize = 8;
const MAX_SUMMARY: usize = 16 << 10;
/// The least room in tokens that is planned for. With less, a summary and the requests would be cut to nothing.
const MIN_ROOM: u64 = 600;

/// How urgently room is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Need {
    /// The user asked.
    Wanted,
    /// The next request would still fit.
    Soon,
    /// The next request would not fit.
    Now,
}

/// Makes room in one conversation, for one model's window.
pub struct Compactor<'a> {
    env: &'a Env,
    conversation: &'a mut Conversation,
    model: &'a Model,
}

/// `/compact`: summarises the whole conversation now, with special care for `focus`.
pub async fn compact(
    env: &Env,
    conversation: &mut Conversation,
    focus: Option<String>,
) -> Result<()> {
    replay::reload_if_rewound(env, conversation).await?;
    if !conversation.entries().any(|entry| matches!(entry, Entry::Reply { .. })) {
        env.notice("There is nothing to summarise yet.").await;
        return Ok(());
    }
    let model = &env.selector.model()?;
    env.services.redactor.learn_keys(&model.endpoint().key);
    env.selector.record_in(conversation).await?;
    let Some(window) = env.window(model).await else { return Ok(()) };
    let capabilities = model.capabilities().await;
    env.budget.check_caps(Spender::Model(&model.endpoint().model, capabilities.price)).await?;
    let parts = context::measure(env, conversation, Some(&capabilities));
    let need = if parts.used > window { Need::Now } else { Need::Wanted };
    let end = conversation.view().branch.len();
    let focus = focus.map(|focus| env.services.redactor.redact(focus));
    let mut compactor = Compactor::new(env, conversation, model);
    compactor.summarise(end, parts.room(window), need, focus.as_deref()).await
}

/// `/summary`: lets the user edit the latest summary.
pub async fn edit_summary(env: &Env, conversation: &mut Conversation) -> Result<()> {
    replay::reload_if_rewound(env, conversation).await?;
    let View { summary: Some(summary), start, .. } = conversation.view() else {
        env.notice("There is no summary yet. /compact makes one.").await;
        return Ok(());
    };
    let review = env.user.approvals.review("The summary", Proposal::Document(summary.to_owned()));
    let Ok(Answer::Accept { amended: Some(edited), .. }) = review.await else { return Ok(()) };
    let capabilities = match env.selector.model() {
        Ok(model) => env.capabilities(&model).await,
        Err(_) => None,
    };
    let window = capabilities.map_or(ASSUMED_WINDOW, |it| it.window);
    let room = context::measure(env, conversation, capabilities.as_ref()).room(window);
    replace(env, conversation, start, String::from_utf8_lossy(&edited).into_owned(), room).await
}

/// Replaces the entries before `end` with a briefing that holds `summary`.
async fn replace(
    env: &Env,
    conversation: &mut Conversation,
    end: usize,
    summary: String,
    room: u64,
) -> Result<()> {
    let mut briefing = texts::briefing(conversation, end, &summary, bytes(room.max(MIN_ROOM) / 5));
    if let Some(OutputSchema { instruction, .. }) = env.options.output_schema.as_deref() {
        let mut kept = conversation.entries().skip(end).filter_map(Entry::message);
        if !kept.any(|it| matches!(&*it, Message::User { text, .. } if text.contains(instruction)))
        {
            briefing += &format!("\n\n{instruction}");
        }
    }
    let (kept, notice) =
        (conversation.view().branch.len() - end, Event::Summarised(summary.clone()));
    conversation.append(Entry::Compacted { summary, briefing, kept }).await?;
    env.emit(notice).await;
    instructions::tell_changes(env, conversation).await?;
    context::report(env, conversation).await;
    Ok(())
}

impl<'a> Compactor<'a> {
    pub fn new(env: &'a Env, conversation: &'a mut Conversation, model: &'a Model) -> Self {
        Self { env, conversation, model }
    }

    /// What fills the model's window, and the window's size. `None` if the user stops the work.
    async fn measure(&self) -> Option<(Breakdown, u64)> {
        let capabilities = self.env.capabilities(self.model).await?;
        Some((
            context::measure(self.env, self.conversation, Some(&capabilities)),
            capabilities.window,
        ))
    }

    /// Call this before each request. It does nothing until the window is nearly full.
    pub async fn compact_if_needed(&mut self) -> Result<()> {
        let Some((parts, window)) = self.measure().await else { return Ok(()) };
        let room = parts.room(window);
        if parts.used <= parts.fixed() + room {
            return Ok(());
        }
        // The assumed window is a guess, and no ground for refusing.
        let is_sure = window != ASSUMED_WINDOW;
        if is_sure && parts.fixed() + self.unanswered_tokens() > window {
            bail!(self.too_large(&parts, window));
        }
        let need = if parts.used > window { Need::Now } else { Need::Soon };
        if need == Need::Soon && self.was_full_after_compaction(parts.fixed() + room) {
            return Ok(());
        }
        self.shrink(room, need).await.map(drop)
    }

    /// Makes room after the server refused the conversation as too long, for the `round`th time in a row.
    pub async fn recover(&mut self, mut overflow: Failure, round: u32) -> Result<()> {
        let Some((parts, window)) = self.measure().await else { return Ok(()) };
        // The window may be smaller than was thought: all that is known is that this did not fit.
        let room = parts.room(window).min(parts.messages + parts.output);
        let mut freed = round <= 2 && self.shrink(room, Need::Now).await?;
        // The last resort keeps nothing but the briefing and what is still unanswered.
        let end = unanswered(self.conversation.view());
        if !freed && (2..=3).contains(&round) && end > 0 {
            let digest = texts::digest(self.conversation.view(), end, bytes(room / 16));
            replace(self.env, self.conversation, end, digest, room / 2).await?;
            freed = true;
        }
        if !freed && !self.env.is_cancelled() {
            overflow.message += &format!(" {}", self.largest_part(&parts));
            bail!(overflow);
        }
        Ok(())
    }

    /// Masks old output if that frees enough, and else summarises. Returns whether there was anything to free.
    async fn shrink(&mut self, room: u64, need: Need) -> Result<bool> {
        let view = self.conversation.view();
        let size = |view: View| view.messages().map(|message| estimate(&message)).sum::<u64>();
        let now = size(view);
        let end = recent(view, room.min(now) / 4, room / 2);
        if size(view.masked_before(end)) < room.min(now) / 2 {
            self.conversation.append(Entry::Masked { kept: view.branch.len() - end }).await?;
            self.env.notice("Old tool output is now hidden from the model, to make room.").await;
            context::report(self.env, self.conversation).await;
        } else if end > view.start {
            self.summarise(end, room, need, None).await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Replaces the entries before `end` with a summary. If the model fails to write one and room is
    /// needed now, a plain digest is used instead.
    async fn summarise(
        &mut self,
        end: usize,
        room: u64,
        need: Need,
        focus: Option<&str>,
    ) -> Result<()> {
        self.env.emit(Event::Activity(Activity::Compacting)).await;
        let (cancel, room) = (self.env.user.interrupts.token(), room.max(MIN_ROOM));
        let Some(asked) = cancel.run_until_cancelled(self.ask_for_summary(end, room, focus)).await
        else {
            return Ok(());
        };
        let summary = match asked.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(summary) => summary,
            Err(Err(error)) => return Err(error),
            Err(Ok(mut failure)) if need == Need::Wanted => {
                failure.message += " The conversation stays as it was.";
                bail!(failure);
            }
            Err(Ok(failure)) if need == Need::Soon && failure.transient => {
                self.env.notice(format!("The summary has to wait. {failure}")).await;
                return Ok(());
            }
            Err(Ok(failure)) => {
                let notice = format!("The summary failed, so Belay made a plain one. {failure}");
                self.env.notice(notice).await;
                texts::digest(self.conversation.view(), end, summary_size(room))
            }
        };
        replace(self.env, self.conversation, end, summary, room).await
    }

    /// Asks for a summary of the entries before `end`. They are sent in pieces, each with the summary
    /// so far, so that any window will do.
    async fn ask_for_summary(
        &mut self,
        end: usize,
        room: u64,
        focus: Option<&str>,
    ) -> Result<String> {
        let (view, size) = (self.conversation.view(), summary_size(room));
        let mut pieces = texts::record(view, end, bytes(room / 2).max(4 << 10));
        let mut summary = clip(view.summary.unwrap_or_default(), size).into_owned();
        if pieces.len() > MAX_PIECES {
            summary = texts::digest(view, end, size);
            pieces.drain(..pieces.len() - MAX_PIECES);
        }
        // With nothing new, the summary is still rewritten for the focus.
        pieces.resize(pieces.len().max(1), String::new());
        let focus = focus.map(|focus| format!(" The user asks for care with: {focus}"));
        let order = format!(
            "Write the summary, in at most {} words.{}",
            size / 8,
            focus.unwrap_or_default()
        );
        for (index, piece) in pieces.into_iter().enumerate() {
            if index > 0 && self.env.budget.is_spent().await? {
                return Ok(texts::digest(self.conversation.view(), end, size));
            }
            let task = format!(
                "<earlier>\n{summary}\n</earlier>\n\n<record>\n{piece}\n</record>\n\n{order}"
            );
            let messages = vec![Arc::new(Message::user(task))];
            let request = Request { system: INSTRUCTIONS.into(), messages, ..Request::default() };
            let written = request::ask_aside(&self.env.budget, self.model, request, 2 * size)
                .await?
                .any_text()?;
            summary = clip(written.trim(), size).into_owned();
        }
        Ok(summary)
    }

    /// Whether the server counted over `limit` straight after the last summary: another would be no use.
    fn was_full_after_compaction(&self, limit: u64) -> bool {
        let view = self.conversation.view();
        let mut since = view.branch[view.last_shrink..].iter().map(|node| &node.entry);
        let input = |entry: &Entry| match entry {
            Entry::Reply { usage, .. } => usage.map(|usage| usage.input),
            _ => None,
        };
        matches!(since.next(), Some(Entry::Compacted { .. })) && since.find_map(input) > Some(limit)
    }

    fn unanswered_tokens(&self) -> u64 {
        let view = self.conversation.view();
        (unanswered(view)..view.branch.len())
            .filter_map(|at| view.message(at))
            .map(|m| estimate(&m))
            .sum()
    }

    fn too_large(&self, parts: &Breakdown, window: u64) -> Failure {
        let (model, part) = (&self.model.endpoint().model, self.largest_part(parts));
        let message =
            format!("This does not fit the {} tokens of `{model}`. {part}", tokens(window));
        Failure::permanent(FailureKind::ContextOverflow, message)
    }

    /// Advice that names the largest part which no compaction can free.
    fn largest_part(&self, parts: &Breakdown) -> String {
        let candidates = [
            (parts.instructions, "the instructions", "Shorten AGENTS.md or system.md"),
            (parts.tools, "the tools", "Raise `context_window`"),
            (self.unanswered_tokens(), "your last message", "Send less at once"),
        ];
        let (size, part, fix) = candidates.into_iter().max().unwrap_or_default();
        format!(
            "The largest part that cannot be summarised is {part}, at about {} tokens. {fix}, or \
             switch to a model with a larger window.",
            tokens(size)
        )
    }
}

fn bytes(tokens: u64) -> usize {
    tokens.saturating_mul(BYTES_PER_TOKEN) as usize
}

fn summary_size(room: u64) -> usize {
    bytes(room / 6).clamp(1 << 10, MAX_SUMMARY)
}

/// The position of the prompt that the model has yet to answer, or else the end of the branch. Nothing
/// from there on is ever summarised.
fn unanswered(view: View) -> usize {
    let is_exchange = |entry: &Entry| entry.starts_turn() || matches!(entry, Entry::Reply { .. });
    let last = view.branch.iter().rposition(|node| is_exchange(&node.entry));
    let prompt = last.filter(|&at| at >= view.start && view.branch[at].entry.starts_turn());
    prompt.unwrap_or(view.branch.len())
}

/// The position from which entries stay as they are: up to `usual` tokens, or up to `most` for the
/// latest step alone. A call is never parted from its result.
fn recent(view: View, usual: u64, most: u64) -> usize {
    let (mut start, mut size) = (view.branch.len(), 0);
    for index in (view.start..view.branch.len()).rev() {
        size += view.message(index).as_deref().map_or(0, estimate);
        if size > if start == view.branch.len() { most } else { usual } {
            break;
        }
        let entry = &view.branch[index].entry;
        if entry.starts_turn() || matches!(entry, Entry::Reply { .. }) {
            start = index;
        }
    }
    start.min(unanswered(view))
}
