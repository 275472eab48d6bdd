//! Keeping a conversation inside the window: masking old output, then summarising.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::briefing::{self, clip};
use super::context::{BYTES_PER_TOKEN, Breakdown, estimate};
use super::{Agent, replay};
use crate::history::conversation::{Entry, View};
use crate::model::{ASSUMED_WINDOW, Request, tokens};
use crate::protocol::{Activity, Answer, Event, Failure, FailureKind, Message, Proposal, Review};

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/summary.md");
/// A record of more pieces is summarised from its end.
const MAX_PIECES: usize = 8;
const MAX_SUMMARY: usize = 16 << 10;
/// In tokens: below this, a summary and the requests would be cut to nothing.
const MIN_ROOM: u64 = 600;

/// Why room is being made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Need {
    /// The user asked.
    Wanted,
    /// The next request would still fit.
    Soon,
    Now,
}

impl Agent {
    /// Before each request. Does nothing until the window is nearly full.
    pub(super) async fn make_room(&mut self) -> Result<()> {
        let Some(window) = self.window().await else { return Ok(()) };
        let parts = self.measure(window);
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

    /// After the server refused the conversation as too long, for the `round`th time in a row.
    pub(super) async fn recover(&mut self, mut overflow: Failure, round: u32) -> Result<()> {
        let Some(window) = self.window().await else { return Ok(()) };
        let parts = self.measure(window);
        // The window may be smaller than was thought: all that is known is that this did not fit.
        let room = parts.room(window).min(parts.messages + parts.output);
        let mut freed = round <= 2 && self.shrink(room, Need::Now).await?;
        // The last resort keeps nothing but the briefing and what is still unanswered.
        let end = unanswered(self.conversation.view());
        if !freed && (2..=3).contains(&round) && end > 0 {
            let digest = briefing::digest(self.conversation.view(), end, bytes(room / 16));
            self.replace(end, digest, room / 2).await?;
            freed = true;
        }
        if !freed && !self.link.is_cancelled() {
            overflow.message += &format!(" {}", self.largest_part(&parts));
            bail!(overflow);
        }
        Ok(())
    }

    /// `/compact`.
    pub(super) async fn compact(&mut self, focus: Option<String>) -> Result<()> {
        if let Some(member) = self.desk.with() {
            self.link.notice(format!("{} makes room in its context by itself.", member.name)).await;
            return Ok(());
        }
        self.follow_outside_rewind().await?;
        self.follow_model()?;
        if !self.conversation.entries().any(|entry| matches!(entry, Entry::Reply { .. })) {
            self.link.notice("There is nothing to summarise yet.").await;
            return Ok(());
        }
        let Some(window) = self.window().await else { return Ok(()) };
        self.check_caps().await?;
        let parts = self.measure(window);
        let need = if parts.used > window { Need::Now } else { Need::Wanted };
        let end = self.conversation.view().branch.len();
        let focus = focus.map(|focus| self.pipeline.services.redactor.redact(focus));
        self.summarise(end, parts.room(window), need, focus.as_deref()).await
    }

    /// `/summary`.
    pub(super) async fn edit_summary(&mut self) -> Result<()> {
        self.follow_outside_rewind().await?;
        let View { summary: Some(summary), start, .. } = self.conversation.view() else {
            self.link.notice("There is no summary yet. /compact makes one.").await;
            return Ok(());
        };
        let proposal = Proposal::Draft(summary.to_owned());
        let review = |id| Event::Review(Review::plain(id, "The summary", proposal));
        if let Ok(Answer::Accept { amended: Some(edited), .. }) = self.link.ask(review).await {
            let window = self.window().await.unwrap_or(ASSUMED_WINDOW);
            let room = self.measure(window).room(window);
            self.replace(start, String::from_utf8_lossy(&edited).into_owned(), room).await?;
        }
        Ok(())
    }

    /// Masks if that frees enough, and else summarises. Says whether there was anything to free.
    async fn shrink(&mut self, room: u64, need: Need) -> Result<bool> {
        let view = self.conversation.view();
        let size = |view: View| view.messages().map(|message| estimate(&message)).sum::<u64>();
        let now = size(view);
        let end = recent(view, room.min(now) / 4, room / 2);
        if size(view.masked_before(end)) < room.min(now) / 2 {
            self.conversation.append(Entry::Masked { kept: view.branch.len() - end })?;
            self.link.notice("Old tool output is now hidden from the model, to make room.").await;
            self.after_shrinking().await;
        } else if end > view.start {
            self.summarise(end, room, need, None).await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Replaces the entries before `end`. Nothing changes until there is something to replace them.
    async fn summarise(
        &mut self,
        end: usize,
        room: u64,
        need: Need,
        focus: Option<&str>,
    ) -> Result<()> {
        self.link.emit(Event::Activity(Activity::Compacting)).await;
        let (cancel, room) = (self.link.cancellation(), room.max(MIN_ROOM));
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
                self.link.notice(format!("The summary has to wait. {failure}")).await;
                return Ok(());
            }
            Err(Ok(failure)) => {
                let notice = format!("The summary failed, so Belay made a plain one. {failure}");
                self.link.notice(notice).await;
                briefing::digest(self.conversation.view(), end, summary_size(room))
            }
        };
        self.replace(end, summary, room).await
    }

    /// Each piece of the record is folded into the summary so far, so any window will do.
    async fn ask_for_summary(
        &mut self,
        end: usize,
        room: u64,
        focus: Option<&str>,
    ) -> Result<String> {
        let (view, size) = (self.conversation.view(), summary_size(room));
        let mut pieces = briefing::record(view, end, bytes(room / 2).max(4 << 10));
        let mut summary = clip(view.summary.unwrap_or_default(), size).into_owned();
        if pieces.len() > MAX_PIECES {
            summary = briefing::digest(view, end, size);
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
            if index > 0 && self.is_spent()? {
                return Ok(briefing::digest(self.conversation.view(), end, size));
            }
            let task = format!(
                "<earlier>\n{summary}\n</earlier>\n\n<record>\n{piece}\n</record>\n\n{order}"
            );
            let messages = vec![Arc::new(Message::user(task))];
            let request = Request { system: INSTRUCTIONS.into(), tools: [].into(), messages };
            let written = self.ask_aside(request, 2 * size).await?.any_text()?;
            summary = clip(written.trim(), size).into_owned();
        }
        Ok(summary)
    }

    async fn replace(&mut self, end: usize, summary: String, room: u64) -> Result<()> {
        let size = bytes(room.max(MIN_ROOM) / 5);
        let briefing = briefing::briefing(&self.conversation, end, &summary, size);
        let (kept, notice) =
            (self.conversation.view().branch.len() - end, replay::compaction(&summary));
        self.conversation.append(Entry::Compacted { summary, briefing, kept })?;
        self.link.emit(notice).await;
        self.after_shrinking().await;
        Ok(())
    }

    async fn after_shrinking(&mut self) {
        self.reads = Arc::new(replay::reads(&self.conversation));
        self.report_context().await;
    }

    /// Whether the server counted over `limit` straight after the last summary: another is no use.
    fn was_full_after_compaction(&self, limit: u64) -> bool {
        let view = self.conversation.view();
        let mut since = view.branch[view.settled..].iter().map(|node| &node.entry);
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

/// Where the prompt begins that the model has yet to answer, else the end. It is never summarised.
fn unanswered(view: View) -> usize {
    let is_exchange = |entry: &Entry| entry.starts_turn() || matches!(entry, Entry::Reply { .. });
    let last = view.branch.iter().rposition(|node| is_exchange(&node.entry));
    let prompt = last.filter(|&at| at >= view.start && view.branch[at].entry.starts_turn());
    prompt.unwrap_or(view.branch.len())
}

/// Where the entries begin that stay as they are: up to `usual` tokens, or up to `most` for the
/// latest step alone. A call is never parted from its result.
fn recent(view: View, usual: u64, most: u64) -> usize {
    let (mut start, mut size) = (view.branch.len(), 0);
    for index in (view.start..view.branch.len()).rev() {
        size += view.message(index).as_ref().map_or(0, estimate);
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
