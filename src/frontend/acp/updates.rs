//! Translating the agent's events into ACP's session updates.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate};

use crate::history::reader::{Reader, Span};
use crate::project::TextFile;
use crate::protocol::{
    Activity, ContextUse, Event, PlanItem, PlanStatus, Request, State, Status, Time, ToolKind,
    ToolResult,
};
use crate::util::blocking;
use crate::util::text::{fenced, strip_controls};

/// The most files of one call whose diffs are sent.
const MAX_DIFFS: usize = 20;

/// Turns the events of one agent into what the editor shows.
pub struct Translator {
    reader: Reader,
    /// The status just before the event that is being translated. Editors are shown no durations, so every
    /// event is applied with the same time.
    status: Status,
    /// The files that the running call has changed.
    changed: Vec<PathBuf>,
}

impl Translator {
    /// A translator that goes on from `state`, and the updates that replay its transcript.
    pub fn starting_from(state: State, reader: Reader) -> (Self, Vec<SessionUpdate>) {
        let mut past = Self { reader, status: Status::default(), changed: Vec::new() };
        let events = state.transcript.iter().flat_map(|event| match event {
            Event::Opened { history, .. } => history,
            event => std::slice::from_ref(event),
        });
        let replay = |event| {
            let update = past.update_for(event);
            past.status.apply(event, Time::ZERO);
            update
        };
        let updates = events.filter_map(replay).collect();
        (Self { status: state.status, ..past }, updates)
    }

    /// The open review or question, and the id of its call if the editor has been shown that.
    pub fn open_request(&self) -> Option<(Request, Option<String>)> {
        let request = self.status.request.clone()?;
        let call = match &request {
            Request::Review(review) => review.call.clone(),
            Request::Question(question) => Some(question.call.clone()),
        };
        Some((request, call.filter(|id| self.is_shown(id))))
    }

    /// Translates an event that is happening now. A call's result comes with the diffs of its changes.
    pub async fn translate(&mut self, event: &Event) -> Option<SessionUpdate> {
        let update = match event {
            // The editor shows what it sent by itself.
            Event::Prompt(_) => {
                self.changed.clear();
                None
            }
            Event::FileChange(change) => {
                self.changed.push(change.path.clone());
                None
            }
            Event::ToolResult { result, .. } if !self.changed.is_empty() => {
                let paths = std::mem::take(&mut self.changed);
                self.finish(result, self.diffs_of(&paths).await, paths)
            }
            event => self.update_for(event),
        };
        self.status.apply(event, Time::ZERO);
        update
    }

    async fn diffs_of(&self, paths: &[PathBuf]) -> Vec<acp::ToolCallContent> {
        let (reader, id) =
            (self.reader.clone(), self.status.conversation.clone().unwrap_or_default());
        let changes = blocking(move || reader.changes(&id, Span::Turn)).await.unwrap_or_default();
        let own = changes.iter().filter(|change| paths.contains(&change.path)).take(MAX_DIFFS);
        own.filter_map(|it| diff(&it.path, it.before.as_deref(), it.after.as_deref())).collect()
    }

    fn is_shown(&self, call: &str) -> bool {
        self.status.call(call).is_some_and(|call| call.kind != ToolKind::Answer)
    }

    /// The update for an event, as far as that needs nothing read from disk.
    fn update_for(&self, event: &Event) -> Option<SessionUpdate> {
        let chunk = |text: &str| acp::ContentChunk::new(strip_controls(text).into());
        let fields = acp::ToolCallUpdateFields::new;
        let update = |id: &String, fields| {
            SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id.clone(), fields))
        };
        Some(match event {
            Event::Prompt(text) => SessionUpdate::UserMessageChunk(chunk(text)),
            Event::Text(text) | Event::Report { text, .. } => message(text),
            Event::Reasoning(text) => SessionUpdate::AgentThoughtChunk(chunk(text)),
            Event::Notice(text) => message(&format!("\n\n*{text}*\n\n")),
            Event::Summarised(text) => {
                message(&format!("\n\n*{}*\n\n{text}\n\n", Event::SUMMARISED))
            }
            Event::Retry { failure, .. } => {
                message(&format!("\n\n*Starting this reply again: {failure}*\n\n"))
            }
            Event::ToolCall { call, title, kind, .. } => {
                let path = call.arguments["path"].as_str();
                let path = path.and_then(|path| self.reader.project().resolve(path).ok());
                let locations = Vec::from_iter(path.map(|path| acp::ToolCallLocation::new(&*path)));
                let shown = acp::ToolCall::new(call.id.clone(), title).kind(acp_kind(*kind)?);
                SessionUpdate::ToolCall(
                    shown.locations(locations).raw_input(call.arguments.clone()),
                )
            }
            Event::Activity(Activity::Running(id)) if self.is_shown(id) => {
                update(id, fields().status(acp::ToolCallStatus::InProgress))
            }
            Event::ToolOutput { id, tail } if self.is_shown(id) => {
                update(id, fields().content(vec![verbatim(tail)]))
            }
            Event::ToolResult { result, .. } => self.finish(result, Vec::new(), Vec::new())?,
            Event::Plan(items) => {
                SessionUpdate::Plan(acp::Plan::new(items.iter().map(plan_entry).collect()))
            }
            Event::Control { mode, .. } => {
                SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode.name()))
            }
            Event::Context(ContextUse { used, window: Some(window) }) => {
                SessionUpdate::UsageUpdate(acp::UsageUpdate::new(*used, *window))
            }
            _ => return None,
        })
    }

    /// The update that ends a call, with `content` before its output, and the `paths` that it changed.
    fn finish(
        &self,
        result: &ToolResult,
        mut content: Vec<acp::ToolCallContent>,
        paths: Vec<PathBuf>,
    ) -> Option<SessionUpdate> {
        content.push(verbatim(&result.output));
        let status = if result.is_ok() {
            acp::ToolCallStatus::Completed
        } else {
            acp::ToolCallStatus::Failed
        };
        let locations =
            Vec::from_iter(paths.into_iter().take(MAX_DIFFS).map(acp::ToolCallLocation::new));
        let fields = acp::ToolCallUpdateFields::new().status(status).content(content);
        let fields = fields.locations(Some(locations).filter(|locations| !locations.is_empty()));
        let update = acp::ToolCallUpdate::new(result.id.clone(), fields);
        self.is_shown(&result.id).then_some(SessionUpdate::ToolCallUpdate(update))
    }
}

/// A piece of the agent's message.
pub fn message(text: &str) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk(acp::ContentChunk::new(strip_controls(text).into()))
}

/// Text in a fence that nothing in it can close, since editors read content as Markdown.
pub fn verbatim(text: &str) -> acp::ToolCallContent {
    fenced(&strip_controls(text)).into()
}

/// A change to one file, for the editor to show as a diff. `None` for a binary file.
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

/// Editors choose an icon by this. `None` for a call that they are not shown.
fn acp_kind(kind: ToolKind) -> Option<acp::ToolKind> {
    Some(match kind {
        ToolKind::Read => acp::ToolKind::Read,
        ToolKind::Search => acp::ToolKind::Search,
        ToolKind::Edit => acp::ToolKind::Edit,
        ToolKind::Move => acp::ToolKind::Move,
        ToolKind::Delete => acp::ToolKind::Delete,
        ToolKind::Execute => acp::ToolKind::Execute,
        ToolKind::Fetch => acp::ToolKind::Fetch,
        ToolKind::Other => acp::ToolKind::Other,
        ToolKind::Answer => return None,
    })
}

fn plan_entry(item: &PlanItem) -> acp::PlanEntry {
    let (status, remark) = match item.status {
        PlanStatus::Pending => (acp::PlanEntryStatus::Pending, ""),
        PlanStatus::Blocked => (acp::PlanEntryStatus::Pending, " (blocked)"),
        PlanStatus::InProgress => (acp::PlanEntryStatus::InProgress, ""),
        PlanStatus::Done => (acp::PlanEntryStatus::Completed, ""),
    };
    acp::PlanEntry::new(item.label() + remark, acp::PlanEntryPriority::Medium, status)
}
