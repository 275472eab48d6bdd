//! Events as lines that each begin with a word for what they are.

use std::collections::HashMap;
use std::sync::Arc;

use crate::cli::terminal::{out, outln};
use crate::project::Project;
use crate::protocol::{Activity, Check, DoneReason, Event, PlanStatus};
use crate::util::text::{self, Stripper};

pub struct Narrator {
    project: Arc<Project>,
    pub conversation: String,
    /// The title of each call under way, and whether it is a command that has started.
    calls: HashMap<String, (String, bool)>,
    /// The line of the answer that is still arriving. A screen reader should get it whole.
    line: String,
    answering: bool,
    stripper: Stripper,
}

impl Narrator {
    pub fn new(project: Arc<Project>) -> Self {
        let (conversation, calls, line, answering, stripper) = Default::default();
        Self { project, conversation, calls, line, answering, stripper }
    }

    pub fn tell(&mut self, event: &Event) {
        if let Event::Text(piece) = event {
            return self.answer(piece);
        }
        if let Some(line) = self.describe(event) {
            self.end_answer();
            outln!("{}", line.trim_end());
        }
    }

    fn answer(&mut self, piece: &str) {
        if !std::mem::replace(&mut self.answering, true) {
            self.line += "Belay: ";
        }
        self.line += &self.stripper.push(piece);
        if let Some(feed) = self.line.rfind('\n') {
            out(self.line.drain(..=feed).as_str());
        }
    }

    fn end_answer(&mut self) {
        if !self.line.is_empty() {
            outln!("{}", self.line);
        }
        (self.line, self.answering, self.stripper) = Default::default();
    }

    fn describe(&mut self, event: &Event) -> Option<String> {
        Some(match event {
            Event::Opened { id, history } => {
                self.conversation.clone_from(id);
                for event in history {
                    match event {
                        Event::Prompt(text) => {
                            self.end_answer();
                            outln!("You: {text}");
                        }
                        _ => self.tell(event),
                    }
                }
                format!("Conversation: {id}")
            }
            Event::Control { mode, approval } => {
                format!(
                    "Mode: {}. Approval: {}.",
                    mode.name(),
                    format!("{approval:?}").to_lowercase()
                )
            }
            Event::Model(model) => format!("Model: {model}"),
            Event::Models(models) => {
                models.iter().map(|it| format!("Model {}: {}\n", it.name, it.detail)).collect()
            }
            Event::Report { title, text } => format!("Report: {title}\n{text}"),
            Event::Sandbox(confined) => {
                format!("Sandbox: {}", if *confined { "on" } else { "none" })
            }
            Event::Check(Check::Passed) => "Check: passed".to_owned(),
            Event::Check(Check::Failed { attempt, of }) => {
                format!("Check: failed, {attempt} of {of}")
            }
            Event::Queued(queued) => format!("Queued: {}", queued.last()?),
            Event::PromptReturned(prompt) => format!("Not sent: {}", prompt.text),
            Event::Retry { failure, .. } => format!("Trying again: {failure}"),
            Event::ToolCall { call, title } => {
                self.calls.insert(call.id.clone(), (title.clone(), false));
                return None;
            }
            Event::Activity(Activity::Running(id)) => {
                let (title, ran) = self.calls.get_mut(id)?;
                *ran = true;
                format!("Running: {title}")
            }
            Event::Activity(Activity::Locked) => {
                "Waiting: another Belay is changing this project".to_owned()
            }
            Event::ToolResult { result, summary } => {
                let (title, ran) =
                    self.calls.remove(&result.id).filter(|(title, _)| !title.is_empty())?;
                let detail = if ran {
                    text::tail(&result.output, 2000)
                } else {
                    result.cause().unwrap_or_default()
                };
                let stop = if title.ends_with(['.', '?']) { "" } else { "." };
                format!(
                    "{}: {title}{stop} {summary}\n{detail}",
                    if result.ok { "Done" } else { "Failed" }
                )
            }
            Event::FileChange(change) => {
                format!(
                    "{:?}: {}",
                    change.kind,
                    text::file_name(&self.project.display(&change.path))
                )
            }
            Event::Plan(items) => {
                let word = |status| match status {
                    PlanStatus::Pending => "to do",
                    PlanStatus::InProgress => "in progress",
                    PlanStatus::Done => "done",
                    PlanStatus::Blocked => "blocked",
                };
                items.iter().map(|it| format!("Plan, {}: {}\n", word(it.status), it.text)).collect()
            }
            Event::Review(_) => "Review:".to_owned(),
            Event::Question(_) => "Question:".to_owned(),
            Event::Notice(notice) => format!("Notice: {notice}"),
            Event::Error(failure) => format!("Error: {failure}"),
            Event::Done(done) if done.reason == DoneReason::Interrupted => {
                "Stopped. Ready.".to_owned()
            }
            Event::Done(_) => "Ready.".to_owned(),
            _ => return None,
        })
    }
}
