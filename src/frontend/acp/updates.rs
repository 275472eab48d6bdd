//! The agent's events  updates.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate};

use crate::history::conversation::export::fenced;
use crate::history::rewind::{History, Span};
use crate::project::TextFile;
use crate::protocol::{Activity, ContextUse, Event, PlanItem, PlanStatus, ToolResult};
use crate::util::blocking;
use crate::util::text::strip_controls;

/// The most files of one call whose diffs are sent.
const MAX_DIFFS: usize = 20;

pub struct Translator {
    history: History,
    conversation: String,
    /// The calls that are shown and have no result yet.
    calls: HashSet<String>,
    /// What the running call has changed.
    changed: Vec<PathBuf>,
}

impl Translator {
    pub fn new(history: History, conversation: String) -> Self {
        Self { history, conversation, calls: HashSet::new(), changed: Vec::new() }
    }

    /// The call that a review or a question belongs to, if the editor has been shown it.
    pub fn call_behind(&self, event: &Event) -> Option<String> {
        let call = match event {
            Event::Review(review) => review.call.as_ref()?,
            Event::Question(question) => &question.call,
            _ => return None,
        };
        self.calls.get(call).cloned()
    }

    /// For an event that is happening now.
    pub async fn translate(&mut self, event: Event) -> Option<SessionUpdate> {
        match event {
            // The editor shows what it sent by itself.
            Event::Prompt(_) => {
                self.changed.clear();
                None
            }
            Event::ToolResult { result, .. } if !self.changed.is_empty() => {
                let (history, conversation) = (self.history.clone(), self.conversation.clone());
                let changes = blocking(move || history.changes(&conversation, Span::Turn))
                    .await
                    .unwrap_or_default();
                let paths = std::mem::take(&mut self.changed);
                let own =
                    changes.iter().filter(|change| paths.contains(&change.path)).take(MAX_DIFFS);
                let diffs = own.filter_map(|change| {
                    diff(&change.path, change.before.as_deref(), change.after.as_deref())
                });
                self.finish(result, diffs.collect(), paths)
            }
            event => self.retell(event),
        }
    }

    /// For an event of the past, or one that needs nothing read.
    pub fn retell(&mut self, event: Event) -> Option<SessionUpdate> {
        let chunk = |text: &str| acp::ContentChunk::new(strip_controls(text).into());
        let fields = acp::ToolCallUpdateFields::new;
        let update = |id: String, fields| {
            SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields))
        };
        Some(match event {
            Event::Prompt(text) => SessionUpdate::UserMessageChunk(chunk(&text)),
            Event::Text(text) => message(text),
            Event::Reasoning(text) => SessionUpdate::AgentThoughtChunk(chunk(&text)),
            Event::Notice(text) => message(format!("\n\n*{text}*\n\n")),

            Event::Retry { failure, .. } => {
                message(format!("\n\n*Starting this reply again: {failure}*\n\n"))
            }
            Event::ToolCall { call, title } if !title.is_empty() => {
                self.calls.insert(call.id.clone());
                let path = call.arguments["path"]
                    .as_str()
                    .and_then(|path| self.history.project.resolve(path).ok());
                let locations =
                    path.map(|path| acp::ToolCallLocation::new(&*path)).into_iter().collect();
                let shown =
                    acp::ToolCall::new(call.id, &title).kind(kind(&title)).locations(locations);
                SessionUpdate::ToolCall(shown.raw_input(call.arguments))
            }
            Event::Activity(Activity::Running(id)) if self.calls.contains(&id) => {
                update(id, fields().status(acp::ToolCallStatus::InProgress))
            }
            Event::ToolOutput { id, tail } if self.calls.contains(&id) => {
                update(id, fields().content(vec![verbatim(&tail)]))
            }
            Event::ToolResult { result, .. } => return self.finish(result, Vec::new(), Vec::new()),
            Event::FileChange(change) => {
                self.changed.push(change.path);
                return None;
            }
            Event::Plan(items) => {
                SessionUpdate::Plan(acp::Plan::new(items.into_iter().map(plan_entry).collect()))
            }
            Event::Control { mode, .. } => {
                SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode.name()))
            }
            Event::Context(ContextUse { used, window: Some(window), .. }) => {
                SessionUpdate::UsageUpdate(acp::UsageUpdate::new(used, window))
            }
            _ => return None,
        })
    }

    fn finish(
        &mut self,
        result: ToolResult,
        mut content: Vec<acp::ToolCallContent>,
        paths: Vec<PathBuf>,
    ) -> Option<SessionUpdate> {
        self.calls.take(&result.id)?;
        content.push(verbatim(&result.output));
        let status =
            if result.ok { acp::ToolCallStatus::Completed } else { acp::ToolCallStatus::Failed };
        let locations: Vec<_> =
            paths.into_iter().take(MAX_DIFFS).map(acp::ToolCallLocation::new).collect();
        let fields = acp::ToolCallUpdateFields::new().status(status).content(content);
        let fields = fields.locations(Some(locations).filter(|locations| !locations.is_empty()));
        Some(SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(result.id, fields)))
    }
}

pub fn message(text: String) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk(acp::ContentChunk::new(strip_controls(&text).into()))
}

/// Text in a fence that nothing in it can close, since editors read content as Markdown.
pub fn verbatim(text: &str) -> acp::ToolCallContent {
    fenced(&strip_controls(text)).into()
}

/// `None` for a binary file.
pub fn diff(
    path: &Path,
    before: Option<&[u8]>,
    after: Option<&[u8]>,
) -> Option<acp::ToolCallContent> {
    let text = |bytes: Option<&[u8]>| {
        Some(TextFile::decode(bytes.unwrap_or_default())?.text().into_owned())
    };
    let (old, new) = (text(before)?, text(after)?);
    Some(acp::Diff::new(path, new).old_text(before.map(|_| old)).into())
}

/// Editors choose an icon by this. A title starts with what the tool does.
fn kind(title: &str) -> acp::ToolKind {
    match title.split(' ').next().unwrap_or_default() {
        "Read" | "List" | "Load" => acp::ToolKind::Read,
        "Edit" | "Write" | "Create" | "Remember" => acp::ToolKind::Edit,
        "Delete" => acp::ToolKind::Delete,
        "Move" => acp::ToolKind::Move,
        "Search" | "Find" => acp::ToolKind::Search,
        "Run" | "Start" | "Stop" => acp::ToolKind::Execute,
        "Fetch" => acp::ToolKind::Fetch,
        _ => acp::ToolKind::Other,
    }
}

fn plan_entry(item: PlanItem) -> acp::PlanEntry {
    let (status, remark) = match item.status {
        PlanStatus::Pending => (acp::PlanEntryStatus::Pending, ""),
        PlanStatus::Blocked => (acp::PlanEntryStatus::Pending, " (blocked)"),
        PlanStatus::InProgress => (acp::PlanEntryStatus::InProgress, ""),
        PlanStatus::Done => (acp::PlanEntryStatus::Completed, ""),
    };
    acp::PlanEntry::new(item.text + remark, acp::PlanEntryPriority::Medium, status)
}
