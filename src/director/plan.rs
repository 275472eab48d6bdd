//! The director's texts: asking for a plan, reading it, briefing a step, and summing up.

use super::Step;
use crate::protocol::PlanStatus;
use crate::text;

const MAX_STEPS: usize = 30;
const MAX_NAMED: usize = 20;

pub fn request(task: &str) -> String {
    format!(
        "{task}\n\n<belay>Do not start on this. Answer only with a numbered list of as few steps as \
         will do, at most 6, a line each. Other agents will carry them out, and the project's tests \
         must pass after each.</belay>"
    )
}

/// The list in the model's `proposal`, else the one in the task, else the task itself.
pub fn steps(proposal: &str, task: &str) -> Vec<String> {
    let list = |text: &str| {
        let prose = text.split("```").step_by(2).flat_map(str::lines);
        let items = prose.filter_map(|line| {
            text::list_item(line).or(line.strip_prefix("- ")).or(line.strip_prefix("* "))
        });
        let items: Vec<_> = items.map(|item| item.trim().to_owned()).collect();
        (1..=MAX_STEPS).contains(&items.len()).then_some(items)
    };
    // One item is a remark, and the task is more than that.
    let own = || list(task).filter(|items| items.len() > 1);
    list(proposal).or_else(own).unwrap_or_else(|| vec![task.to_owned()])
}

pub fn brief(task: &str, steps: &[Step], index: usize) -> String {
    if steps.len() == 1 {
        return task.to_owned();
    }
    let list: String = (1..).zip(steps).map(|(n, step)| format!("\n{n}. {}", step.text)).collect();
    format!(
        "{}\n\n<belay>That is step {} of the plan below. Those before it are done. Do only this one.\
         {list}\n\nThe whole task:\n{task}</belay>",
        steps[index].text,
        index + 1
    )
}

/// `answer` is what the last agent said.
pub fn summary(steps: &[Step], answer: &str) -> String {
    let mut text = format!("{}\n", answer.trim());
    for (number, step) in (1..).zip(steps) {
        let state = match step.status {
            PlanStatus::Done => "done",
            PlanStatus::Pending => "not started",
            _ => "not finished",
        };
        let changed =
            if step.changed.is_empty() { "nothing".to_owned() } else { files(&step.changed) };
        text += &format!("\n{number}. {}: {state}, changed {changed}", step.label());
    }
    text.trim_start().to_owned()
}

pub fn files(paths: &[String]) -> String {
    text::some_of(paths.iter().map(|path| text::file_name(path)), MAX_NAMED)
}

impl Step {
    pub(super) fn label(&self) -> String {
        let agent = self.agent.as_ref().map(|agent| format!(" ({agent})"));
        text::one_line(&self.text, 100) + &agent.unwrap_or_default()
    }
}
