//! The style of a headless run: the answer on standard output, and progress on standard error.

use std::sync::Arc;

use crossterm::style::Color;

use super::terminal::{err, errln, out};
use super::{Style, news_of, shown_call};
use crate::project::Project;
use crate::protocol::{
    Activity, Approval, Done, DoneReason, Event, NetChanges, PlanItem, PlanStatus, Status,
    ToolKind, ToolResult,
};
use crate::util::text::{self, Stripper};

const QUIET: Option<Color> = Some(Color::DarkGrey);

/// Prints so that a script can capture the answer alone, while a person watches the rest.
pub struct Progress {
    project: Arc<Project>,
    /// Whether text is printed as it comes. If not, only the final answer reaches standard output.
    streams: bool,
    /// Whether the end lists the changed files, and how to rewind or go on. The director says that in
    /// its own words.
    sums_up: bool,
    stripper: Stripper,
    /// The text of the reply under way.
    reply: String,
    /// How much of it is on standard output already. After a retry, this may be more than `reply`.
    printed: String,
    changes: NetChanges,
    /// The plan as it was last printed. Only the steps that change are printed again.
    plan: Vec<PlanItem>,
}

impl Style for Progress {
    fn print(&mut self, event: &Event, status: &Status) {
        match event {
            Event::Text(piece) => self.text(piece),
            Event::Retry { failure, wait } => {
                (self.reply, self.stripper) = Default::default();
                let gap = if self.printed.is_empty() { "" } else { "\n" };
                errln!("{gap}{failure}\nTrying again in {:.1} s.", wait.as_secs_f64());
            }
            Event::ToolCall { kind: ToolKind::Answer, .. } => {}
            Event::ToolCall { .. } | Event::Review(_) | Event::Question(_) => self.end_narration(),
            Event::Activity(Activity::Running(id)) => {
                shown_call(status, id).inspect(|call| self.started(&call.title));
            }
            Event::Activity(Activity::Checking) => self.started("Run the check"),
            Event::Activity(Activity::Locked(holder)) => {
                errln!("Waiting for {holder}… With --worktree, a task need not wait.")
            }
            Event::Attempt(attempt) => {
                news_of(attempt, status).iter().for_each(|news| err(&format!("{news}\n"), QUIET))
            }
            Event::Worktree(worktree) => {
                errln!("Working in the worktree {}, at {}", worktree.id, worktree.path.display())
            }
            Event::ToolResult { result, summary, .. } => {
                shown_call(status, &result.id)
                    .inspect(|it| Self::result(&it.title, result, summary));
            }
            Event::FileChange(change) => self.changes.add(change),
            Event::Plan(items) => self.plan(items),
            Event::Notice(notice) => {
                self.end_line();
                err(&format!("{notice}\n"), Some(Color::DarkYellow));
            }
            Event::Summarised(summary) => {
                self.print(&Event::Notice(format!("{}\n{summary}", Event::SUMMARISED)), status)
            }
            Event::Error(failure) => {
                self.end_line();
                err(&format!("error: {failure}\n"), Some(Color::DarkRed));
            }
            Event::Done(done) => self.finish(done, status),
            _ => {}
        }
    }
}

impl Progress {
    /// The style of `belay agent` and `belay chat`. With `streams`, the model's text goes to standard output
    /// as it comes. Without it, only the final answer does.
    pub fn for_turn(project: Arc<Project>, streams: bool) -> Self {
        let (stripper, reply, printed, changes, plan) = Default::default();
        Self { project, streams, sums_up: true, stripper, reply, printed, changes, plan }
    }

    /// The style for a run of the director.
    pub fn for_run(project: Arc<Project>, streams: bool) -> Self {
        Self { sums_up: false, ..Self::for_turn(project, streams) }
    }

    fn started(&mut self, title: &str) {
        self.end_narration();
        err(&format!("… {title}\n"), QUIET);
    }

    fn plan(&mut self, items: &[PlanItem]) {
        self.end_line();
        let printed = std::mem::replace(&mut self.plan, items.to_vec());
        for item in items.iter().filter(|item| !printed.contains(item)) {
            let mark = match item.status {
                PlanStatus::Pending => ' ',
                PlanStatus::InProgress => '>',
                PlanStatus::Done => 'x',
                PlanStatus::Blocked => '!',
            };
            err(&format!("  [{mark}] {}\n", item.label()), QUIET);
        }
    }

    fn text(&mut self, piece: &str) {
        self.reply += &self.stripper.push(piece);
        // A retry often begins as the failed attempt did, and that part is not printed twice.
        if !self.streams || self.printed.starts_with(&self.reply) {
            return;
        }
        let fresh = self.reply.strip_prefix(&self.printed).map(str::to_owned);
        let fresh = fresh.unwrap_or_else(|| {
            self.printed.clear();
            out("\n");
            self.reply.clone()
        });
        out(&fresh);
        self.printed += &fresh;
    }

    fn end_line(&mut self) {
        if self.streams && !self.printed.is_empty() {
            out(if self.printed.ends_with('\n') { "" } else { "\n" });
            (self.reply, self.printed) = Default::default();
        }
    }

    /// Ends a text that turns out not to be the answer, because a call follows it.
    fn end_narration(&mut self) {
        self.end_line();
        let narration = std::mem::take(&mut self.reply);
        if !narration.trim().is_empty() {
            errln!("{}", narration.trim());
        }
    }

    fn result(title: &str, result: &ToolResult, summary: &str) {
        let summary = if summary.is_empty() { String::new() } else { format!(" ({summary})") };
        match result.is_ok() {
            true => err(&format!("✓ {title}{summary}\n"), Some(Color::DarkGreen)),
            false => err(&format!("✗ {title}{summary}\n"), Some(Color::DarkRed)),
        }
        if let Some(cause) = result.cause() {
            err(&format!("  {}\n", text::one_line(cause, 300)), QUIET);
        }
    }

    fn finish(&mut self, done: &Done, status: &Status) {
        self.end_line();
        if !self.streams && !done.answer.trim().is_empty() {
            out(&format!("{}\n", done.answer.trim_end()));
        }
        if self.sums_up && !self.changes.0.is_empty() {
            errln!("\nChanged {}:", text::count(self.changes.0.len(), "file"));
            for (path, kind) in &self.changes.0 {
                errln!("  {} {}", kind.letter(), self.project.printable(path));
            }
        }
        match &status.worktree {
            Some(worktree) if status.has_begun => errln!(
                "The project is as it was. Land the work with: belay worktree land {}",
                worktree.id
            ),
            None if self.sums_up && !self.changes.0.is_empty() => {
                errln!("Take it back with: belay rewind")
            }
            _ => {}
        }
        if done.unattended_rejection {
            let or_else = if status.approval == Approval::Yolo { "" } else { ", or pass --yes" };
            errln!(
                "Something needed approval, and nobody could be asked. Run it in a terminal{or_else}."
            );
        }
        if self.sums_up && matches!(done.reason, DoneReason::Budget | DoneReason::Interrupted) {
            errln!(
                "Stopped. Go on with: belay agent --resume {}",
                status.conversation.as_deref().unwrap_or_default()
            );
        }
    }
}
