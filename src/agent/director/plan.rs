//! A run's steps: reading them from a list, wording the prompt for one, and summing up.

use serde::{Deserialize, Serialize};

use crate::history::conversation::EntryId;
use crate::protocol::{PlanItem, PlanStatus};
use crate::util::text;

/// The note that asks the model for a plan instead of an answer.
pub const REQUEST: &str = "Do not start on this. Answer only with a numbered list of as few steps as \
    will do, at most 6, a line each. Other agents will carry them out, and the project's tests must \
    pass after each.";
/// A longer list is not a plan.
const MAX_STEPS: usize = 30;
/// How many files a notice names.
const MAX_NAMED: usize = 20;

/// A task, and the steps that do it. It is stored with the conversation, so change it compatibly.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    task: String,
    pub steps: Vec<Step>,
    /// Whether the user has changed the steps. A lone step is then no longer just the task.
    #[serde(default)]
    is_edited: bool,
    /// What the user has said that every step must heed.
    #[serde(default)]
    pub comments: Vec<String>,
}

/// One step of a [`Plan`], and how far it has got.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub text: String,
    pub status: PlanStatus,
    /// The agent that last worked on it.
    pub agent: Option<String>,
    /// The turn with which its work began.
    pub turn: Option<EntryId>,
    /// The files that its turns were seen to change.
    pub changed: Vec<String>,
}

impl Plan {
    /// Sets the task and its steps: the list in the model's `proposal`, else the one that the user
    /// `wrote`, else the task itself.
    pub fn begin(&mut self, task: String, proposal: &str, wrote: &str) {
        // A list of one item is only a remark within the task.
        let own = || list(wrote).filter(|items| items.len() > 1);
        let items = list(proposal).or_else(own).unwrap_or_else(|| vec![task.clone()]);
        (self.task, self.steps) = (task, items.into_iter().map(Step::new).collect());
    }

    /// Takes the steps from the model's new `proposal`, if that holds a list.
    pub fn revise(&mut self, proposal: &str) {
        list(proposal).into_iter().for_each(|items| self.replace_steps(items));
    }

    /// Takes the steps as the user accepted them. A step that they left as it was keeps its progress.
    pub fn replace_steps(&mut self, texts: Vec<String>) {
        self.is_edited |= !self.steps.iter().map(|step| &step.text).eq(&texts);
        let mut old = std::mem::take(&mut self.steps);
        for text in texts {
            let kept = old.iter().position(|step| step.text == text).map(|at| old.remove(at));
            self.steps.push(kept.unwrap_or_else(|| Step::new(text)));
        }
    }

    /// Whether any agent has been given a step.
    pub fn has_begun(&self) -> bool {
        self.steps.iter().any(|step| step.agent.is_some())
    }

    /// The index of the first step that is not done.
    pub fn next_step(&self) -> Option<usize> {
        self.steps.iter().position(|step| step.status != PlanStatus::Done)
    }

    /// A step's prompt, and a note that sets it in the whole plan.
    pub fn prompt_for(&self, index: usize) -> (String, Option<String>) {
        let Self { task, steps, comments, .. } = self;
        let comments =
            String::from_iter(comments.iter().map(|it| format!("\n\nThe user adds: {it}")));
        if steps.len() == 1 && !self.is_edited {
            return (task.clone() + &comments, None);
        }
        let list: String =
            (1..).zip(steps).map(|(n, step)| format!("\n{n}. {}", step.text)).collect();
        let note = format!(
            "That is step {} of the plan below. Those before it are done. Do only this one.\
             {list}\n\nThe whole task:\n{task}{comments}",
            index + 1
        );
        (steps[index].text.clone(), Some(note))
    }

    pub fn items(&self) -> Vec<PlanItem> {
        self.steps.iter().map(Step::item).collect()
    }

    /// A line for each step, with its agent and the files that it changed.
    pub fn summary(&self) -> String {
        let line = |(number, step): (usize, &Step)| {
            let state = match step.status {
                PlanStatus::Done => "done",
                PlanStatus::Pending => "not started",
                _ => "not finished",
            };
            let changed =
                if step.changed.is_empty() { "nothing".to_owned() } else { files(&step.changed) };
            format!("{number}. {}: {state}, changed {changed}", step.item().label())
        };
        (1..).zip(&self.steps).map(line).collect::<Vec<_>>().join("\n")
    }
}

impl Step {
    fn new(text: String) -> Self {
        Self { text, status: PlanStatus::Pending, agent: None, turn: None, changed: Vec::new() }
    }

    /// Counts a turn's work towards this step. A step that was resumed has several turns.
    pub fn add(&mut self, turn: Option<EntryId>, mut changed: Vec<String>) {
        changed.retain(|path| !self.changed.contains(path));
        self.changed.append(&mut changed);
        self.turn = self.turn.or(turn);
    }

    fn item(&self) -> PlanItem {
        let text = text::one_line(&self.text, 100);
        PlanItem { text, status: self.status, agent: self.agent.clone() }
    }
}

/// Whether `text` holds a list that could be a plan.
pub fn is_in(text: &str) -> bool {
    list(text).is_some()
}

/// A list of paths for a sentence.
pub fn files(paths: &[String]) -> String {
    text::some_of(paths.iter().map(|path| text::file_name(path)), MAX_NAMED)
}

/// The numbered items outside code, else the bullets. Beside numbers, bullets are only details.
fn list(text: &str) -> Option<Vec<String>> {
    let items = |item: fn(&str) -> Option<&str>| {
        let prose = text.split("```").step_by(2).flat_map(str::lines);
        let items: Vec<_> = prose.filter_map(item).map(|item| item.trim().to_owned()).collect();
        (1..=MAX_STEPS).contains(&items.len()).then_some(items)
    };
    items(text::list_item)
        .or_else(|| items(|line| line.strip_prefix("- ").or(line.strip_prefix("* "))))
}
