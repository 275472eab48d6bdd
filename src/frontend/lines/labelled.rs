//! The style of plain mode: lines that each begin with a word for what they are.

use std::sync::Arc;

use super::terminal::{out, outln};
use super::{Style, news_of, shown_call};
use crate::project::Project;
use crate::protocol::{
    Activity, Check, DoneReason, Event, PlanStatus, Request, Status, ToolResult,
};
use crate::util::text::{self, Stripper};

/// Prints for a screen reader: whole lines, all on standard output, with no symbols or colours.
pub struct Labelled {
    project: Arc<Project>,
    /// The line of the answer that is still arriving. It is held back until it is whole.
    line: String,
    /// Whether an answer is under way, and so has had its label.
    answering: bool,
    stripper: Stripper,
}

impl Style for Labelled {
    fn print(&mut self, event: &Event, status: &Status) {
        if let Event::Text(piece) = event {
            return self.answer(piece);
        }
        if let Event::Joined(state) = event {
            return self.introduce(&state.status);
        }
        if let Some(line) = self.describe(event, status) {
            self.end_answer();
            outln!("{}", line.trim_end());
        }
    }

    fn print_past(&mut self, event: &Event, status: &Status) {
        // A live prompt is not printed, as the user has just typed it.
        let Event::Prompt(text) = event else { return self.print(event, status) };
        self.end_answer();
        outln!("You: {text}");
    }
}

impl Labelled {
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, line: String::new(), answering: false, stripper: Stripper::default() }
    }

    /// Says what holds in a conversation that was open before this client joined.
    fn introduce(&mut self, status: &Status) {
        let Some(id) = status.conversation.clone() else { return };
        let (mode, approval) = (status.mode, status.approval);
        let opened = Event::Opened { id, history: Vec::new() };
        let facts = [opened, Event::Model(status.model.clone()), Event::Control { mode, approval }];
        facts.iter().for_each(|fact| self.print(fact, status));
        status.worktree.iter().for_each(|it| self.print(&Event::Worktree(it.clone()), status));
        status.returned.iter().for_each(|prompt| outln!("Not sent: {}", prompt.text));
        match &status.request {
            Some(Request::Review(_)) => outln!("Review:"),
            Some(Request::Question(_)) => outln!("Question:"),
            None => outln!("{}", if status.is_busy() { "Working." } else { "Ready." }),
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

    fn describe(&self, event: &Event, status: &Status) -> Option<String> {
        Some(match event {
            Event::Opened { id, .. } => format!("Conversation: {id}"),
            Event::Control { mode, approval } => {
                format!(
                    "Mode: {}. Approval: {}.",
                    mode.name(),
                    format!("{approval:?}").to_lowercase()
                )
            }
            Event::Earlier(_) => "Notice: That is only the end. /transcript prints all.".to_owned(),
            Event::Model(model) => format!("Model: {model}"),
            Event::Models(models) => {
                models.iter().map(|it| format!("Model {}: {}\n", it.name, it.detail)).collect()
            }
            Event::Report { title, text } => format!("Report: {title}\n{text}"),
            Event::Sandbox(confined) => {
                format!("Sandbox: {}", if *confined { "on" } else { "none" })
            }
            Event::Bisection(bisection) => {
                format!("Bisection: {}", super::bisection::news_of(bisection)?)
            }
            Event::Check(Check::Passed) => "Check: passed".to_owned(),
            Event::Check(Check::Failed { attempt, of }) => {
                format!("Check: failed, {attempt} of {of}")
            }
            Event::Queued(queued) => format!("Queued: {}", queued.last()?),
            Event::PromptReturned(prompt) => format!("Not sent: {}", prompt.text),
            Event::Retry { failure, .. } => format!("Trying again: {failure}"),
            Event::Activity(Activity::Running(id)) => {
                format!("Running: {}", shown_call(status, id)?.title)
            }
            Event::Activity(Activity::Locked(holder)) => {
                format!("Waiting: for {holder}. /worktree goes on in a copy of the project.")
            }
            Event::ToolResult { result, summary, .. } => {
                let call = shown_call(status, &result.id)?;
                let (title, ran) = (&call.title, call.started.is_some());
                let detail = if ran {
                    text::tail(&result.output, 2000)
                } else {
                    result.cause().unwrap_or_default()
                };
                ending(title, result, summary, detail)
            }
            Event::FileChange(change) => {
                format!("{:?}: {}", change.kind, self.project.printable(&change.path))
            }
            Event::Plan(items) => {
                let word = |status| match status {
                    PlanStatus::Pending => "to do",
                    PlanStatus::InProgress => "in progress",
                    PlanStatus::Done => "done",
                    PlanStatus::Blocked => "blocked",
                };
                items
                    .iter()
                    .map(|it| format!("Plan, {}: {}\n", word(it.status), it.label()))
                    .collect()
            }
            Event::Attempt(attempt) => format!("Attempt {}", news_of(attempt, status)?),
            Event::Worktree(worktree) => {
                format!("Worktree: {}. /land brings its changes over.", worktree.id)
            }
            Event::Review(_) => "Review:".to_owned(),
            Event::Question(_) => "Question:".to_owned(),
            Event::Notice(notice) => format!("Notice: {notice}"),
            Event::Summarised(summary) => format!("Notice: {}\n{summary}", Event::SUMMARISED),
            Event::Subagent { id, step: Some(step), .. } if step.result.is_none() => {
                format!(
                    "Subagent: {}. For: {}",
                    step.title,
                    text::one_line(&status.call(id)?.title, 50)
                )
            }
            Event::Aside(step) => match &step.result {
                Some(result) => {
                    ending(&step.title, result, &step.summary, text::tail(&result.output, 2000))
                }
                None => format!("Running: {}", step.title),
            },
            Event::Error(failure) => format!("Error: {failure}"),
            Event::Done(done) if done.reason == DoneReason::Interrupted => {
                "Stopped. Ready.".to_owned()
            }
            Event::Done(_) => "Ready.".to_owned(),
            _ => return None,
        })
    }
}

/// The lines for a call that has ended.
fn ending(title: &str, result: &ToolResult, summary: &str, detail: &str) -> String {
    let label = if result.is_ok() { "Done" } else { "Failed" };
    let stop = if title.ends_with(['.', '?']) { "" } else { "." };
    format!("{label}: {title}{stop} {summary}\n{detail}")
}
