//! A run's steps: reading them from a list, briefing one, and summing up.

use serde::{Deserialize, Serialize};

use crate::history::conversation::EntryId;
use crate::protocol::{PlanItem, PlanStatus};
use crate::util::text;

pub const REQUEST: &str = "Do not start on this. Answer only with a numbered list of as few steps as \
    will do, at most 6, a line each. Other agents will carry them out, and the project's tests must \
    pass after each.";
const MAX_STEPS: usize = 30;
const MAX_NAMED: usize = 20;

/// It is stored with the conversation, as JSON: change it compatibly.
#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    task: String,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub text: String,
    pub status: PlanStatus,
    pub agent: Option<String>,
    /// The turn with which its work began.
    pub turn: Option<EntryId>,
    pub changed: Vec<String>,
}

impl Plan {
    /// The list in the model's `proposal`, else the one that the user `wrote`, else the task itself.
    pub fn new(task: String, proposal: &str, wrote: &str) -> Self {
        // One item is a remark, and the task is more than that.
        let own = || list(wrote).filter(|items| items.len() > 1);
        let step = |text| Step {
            text,
            status: PlanStatus::Pending,
            agent: None,
            turn: None,
            changed: Vec::new(),
        };
        let items = list(proposal).or_else(own).unwrap_or_else(|| vec![task.clone()]);
        Self { task, steps: items.into_iter().map(step).collect() }
    }

    pub fn next_step(&self) -> Option<usize> {
        self.steps.iter().position(|step| step.status != PlanStatus::Done)
    }

    /// A step's prompt, and what its agent is told beside that.
    pub fn brief(&self, index: usize) -> (String, Option<String>) {
        let Self { task, steps } = self;
        if steps.len() == 1 {
            return (task.clone(), None);
        }
        let list: String =
            (1..).zip(steps).map(|(n, step)| format!("\n{n}. {}", step.text)).collect();
        let note = format!(
            "That is step {} of the plan below. Those before it are done. Do only this one.\
             {list}\n\nThe whole task:\n{task}",
            index + 1
        );
        (steps[index].text.clone(), Some(note))
    }

    pub fn items(&self) -> Vec<PlanItem> {
        self.steps.iter().map(|step| PlanItem { text: step.label(), status: step.status }).collect()
    }

    pub fn summary(&self) -> String {
        let line = |(number, step): (usize, &Step)| {
            let state = match step.status {
                PlanStatus::Done => "done",
                PlanStatus::Pending => "not started",
                _ => "not finished",
            };
            let changed =
                if step.changed.is_empty() { "nothing".to_owned() } else { files(&step.changed) };
            format!("{number}. {}: {state}, changed {changed}", step.label())
        };
        (1..).zip(&self.steps).map(line).collect::<Vec<_>>().join("\n")
    }
}

impl Step {
    /// Counts a turn's work towards it. One that was resumed has several.
    pub fn add(&mut self, turn: Option<EntryId>, mut changed: Vec<String>) {
        changed.retain(|path| !self.changed.contains(path));
        self.changed.append(&mut changed);
        self.turn = self.turn.or(turn);
    }

    fn label(&self) -> String {
        let agent = self.agent.as_ref().map(|agent| format!(" ({agent})"));
        text::one_line(&self.text, 100) + &agent.unwrap_or_default()
    }
}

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
