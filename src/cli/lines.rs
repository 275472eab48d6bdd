//! Events as lines for people: the answer on standard output, progress on standard error.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use crossterm::style::Color;
use tokio::sync::mpsc;

use super::terminal::{self, Keyboard, err, errln, out};
use crate::project::Project;
use crate::protocol::{
    Activity, Answer, Approval, ChangeKind, Done, DoneReason, Event, FileChange, Op, PlanItem,
    PlanStatus, Proposal, Question, Review, ToolResult,
};
use crate::util::text::{self, Stripper};

const QUIET: Option<Color> = Some(Color::DarkGrey);

#[derive(Clone, Copy)]
pub struct Style {
    /// Whether text is printed as it comes. If not, only the final answer reaches standard output.
    pub streams: bool,
    /// Whether it ends with the files changed and the ways back and on. The director tells its own.
    pub sums_up: bool,
}

pub struct Lines {
    project: Arc<Project>,
    style: Style,
    stripper: Stripper,
    /// The text of the reply under way.
    reply: String,
    /// What of it is on standard output already, which after a retry may be more than `reply`.
    printed: String,
    titles: HashMap<String, String>,
    changes: BTreeMap<PathBuf, ChangeKind>,
    conversation: String,
    plan: Vec<PlanItem>,
    approval: Approval,
}

impl Lines {
    pub fn new(project: Arc<Project>, style: Style) -> Self {
        Self {
            project,
            style,
            plan: Vec::new(),
            approval: Approval::default(),
            stripper: Stripper::default(),
            reply: String::new(),
            printed: String::new(),
            titles: HashMap::new(),
            changes: BTreeMap::new(),
            conversation: String::new(),
        }
    }

    pub fn print(&mut self, event: &Event) {
        match event {
            Event::Opened { id, .. } => self.conversation.clone_from(id),
            Event::Control { approval, .. } => self.approval = *approval,
            Event::Text(piece) => self.text(piece),
            Event::Retry { failure, wait } => {
                (self.reply, self.stripper) = Default::default();
                let gap = if self.printed.is_empty() { "" } else { "\n" };
                errln!("{gap}{failure}\nTrying again in {:.1} s.", wait.as_secs_f64());
            }
            Event::ToolCall { call, title } => {
                self.titles.insert(call.id.clone(), title.clone());
                // A call without a title is the answer itself, which follows as text.
                if !title.is_empty() {
                    self.end_narration();
                }
            }
            Event::Activity(Activity::Running(id)) => {
                self.end_narration();
                let title = self.titles.get(id).map_or("Run the check", String::as_str);
                err(&format!("… {title}\n"), QUIET);
            }
            Event::Activity(Activity::Locked) => {
                errln!("Waiting for another Belay in this project…")
            }
            Event::ToolResult { result, summary } => self.result(result, summary),
            Event::FileChange(change) => self.observe(change),
            Event::Plan(items) => {
                self.end_line();
                let shown = std::mem::replace(&mut self.plan, items.clone());
                for item in items.iter().filter(|item| !shown.contains(item)) {
                    let mark = match item.status {
                        PlanStatus::Pending => ' ',
                        PlanStatus::InProgress => '>',
                        PlanStatus::Done => 'x',
                        PlanStatus::Blocked => '!',
                    };
                    err(&format!("  [{mark}] {}\n", item.text), QUIET);
                }
            }
            Event::Notice(notice) => {
                self.end_line();
                err(&format!("{notice}\n"), Some(Color::DarkYellow));
            }
            Event::Error(failure) => {
                self.end_line();
                err(&format!("error: {failure}\n"), Some(Color::DarkRed));
            }
            Event::Review(_) | Event::Question(_) => self.end_narration(),
            Event::Done(done) => self.finish(done),
            _ => {}
        }
    }

    fn text(&mut self, piece: &str) {
        self.reply += &self.stripper.push(piece);
        // A retry often begins as the failed attempt did, and that part is not printed twice.
        if !self.style.streams || self.printed.starts_with(&self.reply) {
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
        if self.style.streams && !self.printed.is_empty() {
            out(if self.printed.ends_with('\n') { "" } else { "\n" });
            (self.reply, self.printed) = Default::default();
        }
    }

    /// Text that calls follow is not the answer.
    fn end_narration(&mut self) {
        self.end_line();
        let narration = std::mem::take(&mut self.reply);
        if !narration.trim().is_empty() {
            errln!("{}", narration.trim());
        }
    }

    fn result(&mut self, result: &ToolResult, summary: &str) {
        let title = self.titles.remove(&result.id).unwrap_or_default();
        if title.is_empty() {
            return;
        }
        let summary = if summary.is_empty() { String::new() } else { format!(" ({summary})") };
        match result.ok {
            true => err(&format!("✓ {title}{summary}\n"), Some(Color::DarkGreen)),
            false => err(&format!("✗ {title}{summary}\n"), Some(Color::DarkRed)),
        }
        if let Some(cause) = result.cause() {
            err(&format!("  {}\n", text::one_line(cause, 300)), QUIET);
        }
    }

    /// Keeps the net effect on each file.
    fn observe(&mut self, change: &FileChange) {
        use ChangeKind::*;
        let net = match (self.changes.remove(&change.path), change.kind) {
            (Some(Created), Deleted) => return,
            (Some(Created), _) => Created,
            (Some(Deleted), Created) => Modified,
            (_, kind) => kind,
        };
        self.changes.insert(change.path.clone(), net);
    }

    fn finish(&mut self, done: &Done) {
        self.end_line();
        if !self.style.streams && !done.answer.trim().is_empty() {
            out(&format!("{}\n", done.answer.trim_end()));
        }
        if self.style.sums_up && !self.changes.is_empty() {
            errln!("\nChanged {}:", text::count(self.changes.len(), "file"));
            for (path, kind) in &self.changes {
                errln!("  {} {}", kind.letter(), text::file_name(&self.project.display(path)));
            }
            errln!("Take it back with: belay rewind");
        }
        if done.unattended_rejection {
            let or_else = if self.approval == Approval::Yolo { "" } else { ", or pass --yes" };
            errln!(
                "Something needed approval, and nobody could be asked. Run it in a terminal{or_else}."
            );
        }
        if self.style.sums_up && matches!(done.reason, DoneReason::Budget | DoneReason::Interrupted)
        {
            errln!("Stopped. Go on with: belay agent --resume {}", self.conversation);
        }
    }
}

/// Asks on the terminal, if the event is a review or a question. A sentence that is typed at a
/// review answers nothing, and goes to `ops` as a message.
pub async fn answer(event: &Event, keyboard: &Keyboard, ops: &mpsc::Sender<Op>) -> Option<Op> {
    match event {
        Event::Review(review) => Some(Op::Answer(review.id, decide(review, keyboard, ops).await)),
        Event::Question(question) => Some(Op::Answer(question.id, reply(question, keyboard).await)),
        _ => None,
    }
}

async fn decide(review: &Review, keyboard: &Keyboard, ops: &mpsc::Sender<Op>) -> Answer {
    errln!("\n{}", text::reveal(&review.title));
    match &review.proposal {
        Proposal::Edit(edit) => {
            errln!("--- {}", text::reveal(&edit.path));
            terminal::diff(&mut std::io::stderr(), edit.before.as_deref(), edit.after.as_deref());
        }
        Proposal::Command { command, .. } => errln!("$ {}", text::reveal(command)),
        Proposal::Plan(steps) => (1..).zip(steps).for_each(|(n, step)| errln!("{n}. {step}")),
        Proposal::Draft(description) | Proposal::Other(description) => {
            errln!("{}", text::reveal(description))
        }
    }
    review.cautions.iter().for_each(|caution| errln!("! {caution}"));
    let all = review.kind.as_ref().map(|kind| format!(", [A]ccept all {kind}")).unwrap_or_default();
    review.rules.iter().for_each(|rule| errln!("Rule to save: {}", text::reveal(rule)));
    let save = if review.rules.is_empty() { "" } else { ", accept and [s]ave the rule" };
    loop {
        let question = format!("[a]ccept{all}{save}, [r]eject, [R]eject with a reason? ");
        match keyboard.ask(&question).await.as_deref() {
            Some("a" | "y" | "yes") => return Answer::ACCEPT,
            Some("A") => return Answer::ACCEPT_ALL,
            Some("s") if !review.rules.is_empty() => return Answer::AcceptAndSave,
            Some("r" | "n" | "no") | None => return Answer::REJECT,
            Some("R") => return Answer::Reject { reason: keyboard.ask("Reason: ").await },
            Some(message) if message.contains(char::is_whitespace) => {
                _ = ops.send(Op::Prompt(message.into())).await;
                errln!("That goes to the agent as a message, once you have answered this.");
            }
            Some(_) => {}
        }
    }
}

async fn reply(question: &Question, keyboard: &Keyboard) -> Answer {
    errln!("\n{}", question.text);
    (1..).zip(&question.options).for_each(|(number, option)| errln!("  {number}. {option}"));
    let Some(typed) = keyboard.ask("> ").await.filter(|typed| !typed.is_empty()) else {
        return Answer::REJECT;
    };
    let picked = typed.parse::<usize>().ok().and_then(|n| question.options.get(n.checked_sub(1)?));
    Answer::Text(picked.cloned().unwrap_or(typed))
}
