//! The tools that steer the turn: asking the user, updating the plan, and finishing.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::protocol::{PlanItem, PlanStatus, ToolKind};
use crate::tools::{Action, Context, Outcome, Signal, Tool};

const MAX_ITEMS: usize = 100;

/// Ask the user something that you cannot find out yourself.
#[derive(Deserialize, JsonSchema)]
pub struct AskUser {
    question: String,
    /// Answers to choose from
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    questions: Vec<Question>,
}

// One of several questions, in the form that other agents' tools take.
#[derive(Deserialize, JsonSchema)]
struct Question {
    question: String,
    #[serde(default)]
    options: Vec<Choice>,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    label: String,
    description: Option<String>,
}

impl AskUser {
    fn all(&self) -> Vec<(String, Vec<String>)> {
        let option = |Choice { label, description }: &Choice| match description {
            Some(description) => format!("{label}: {description}"),
            None => label.clone(),
        };
        let own =
            (!self.question.is_empty()).then(|| (self.question.clone(), self.options.clone()));
        let others = self
            .questions
            .iter()
            .map(|it| (it.question.clone(), it.options.iter().map(option).collect()));
        own.into_iter().chain(others).collect()
    }
}

impl Tool for AskUser {
    const NAME: &str = "ask_user";
    const KIND: ToolKind = ToolKind::Other;
    const UNLISTED: &[&str] = &["questions"];

    fn complete(mut arguments: Map<String, Value>) -> Map<String, Value> {
        if arguments.contains_key("questions") {
            arguments.entry("question").or_insert("".into());
        }
        arguments
    }

    fn title(&self) -> String {
        format!("Ask {}", self.all().first().map_or("", |(question, _)| question))
    }

    fn prepare(self, _: &Context) -> Result<Action> {
        let questions = self.all();
        ensure!((1..=9).contains(&questions.len()), "ask between 1 and 9 questions");
        ensure!(questions.iter().all(|(_, options)| options.len() <= 9), "give at most 9 options");
        Ok(Action::Ask(questions))
    }
}

/// Set the whole plan that the user sees. Use it for work of three steps or more.
#[derive(Deserialize, JsonSchema)]
pub struct UpdateTodo {
    items: Vec<Item>,
}

// A `PlanItem` with only the fields that the model may set.
#[derive(Deserialize, JsonSchema)]
struct Item {
    text: String,
    #[serde(default)]
    status: PlanStatus,
}

impl Tool for UpdateTodo {
    const NAME: &str = "update_todo";
    const KIND: ToolKind = ToolKind::Other;

    fn title(&self) -> String {
        "Update the plan".to_owned()
    }

    fn prepare(self, _: &Context) -> Result<Action> {
        ensure!(self.items.len() <= MAX_ITEMS, "a plan has at most {MAX_ITEMS} items");
        let done = self.items.iter().filter(|item| item.status == PlanStatus::Done).count();
        let progress = format!("{done}/{} done", self.items.len());
        let outcome = Outcome::ok(format!("Plan updated: {progress}."), progress);
        let items = self.items.into_iter().map(|item| PlanItem::new(item.text, item.status));
        Ok(Action::Done(Outcome { signal: Some(Signal::Plan(items.collect())), ..outcome }))
    }
}

/// End your turn, when the task is done or cannot be done.
#[derive(Deserialize, JsonSchema)]
pub struct Finish {
    /// Your answer to the user
    summary: String,
}

impl Tool for Finish {
    const NAME: &str = "finish";
    const KIND: ToolKind = ToolKind::Answer;

    fn title(&self) -> String {
        "Finish".to_owned()
    }

    fn prepare(self, _: &Context) -> Result<Action> {
        let signal = Some(Signal::Finish { answer: self.summary });
        Ok(Action::Done(Outcome { signal, ..Outcome::ok("Done.", "") }))
    }
}
