//! The agent: turns, models, budgets, compaction, other agents and the director.

mod attachments;
mod budgets;
mod checks;
mod context;
mod director;
mod endings;
pub mod external;
mod git;
mod interruptions;
mod ops;
mod output_schema;
mod planning;
mod resuming;
mod situation;
mod subagents;
mod switching;
mod turn;
mod weak;

use belay::config::{Endpoint, ProviderKind};
use belay::model::Model;
use belay::protocol::{Approval, Event, Op, Topic};

use crate::support::{Driver, Scratch, Server, Turn};

pub const KINDS: [ProviderKind; 6] = [
    ProviderKind::Openai,
    ProviderKind::OpenaiResponses,
    ProviderKind::Anthropic,
    ProviderKind::Google,
    ProviderKind::Ollama,
    ProviderKind::Openrouter,
];

/// An agent that never asks, with its endpoint adjusted.
fn agent(scratch: &Scratch, turns: Vec<Turn>, adjust: impl FnOnce(&mut Endpoint)) -> Driver {
    Driver::with(scratch, turns, |setup| {
        let mut endpoint = setup.selection.model.as_ref().unwrap().endpoint().clone();
        adjust(&mut endpoint);
        setup.selection = Model::new(endpoint).unwrap().into();
        setup.approval = Approval::Yolo;
    })
}

/// A `[providers.NAME]` table for `server`.
pub fn profile(name: &str, kind: ProviderKind, server: &Server, rest: &str) -> String {
    format!("[providers.{name}]\ntype = '{}'\nbase_url = '{}'\n{rest}\n", kind.name(), server.url())
}

fn report(driver: &mut Driver, topic: Topic) -> String {
    driver.send(Op::Report(topic));
    driver.until(|event| match event {
        Event::Report { text, .. } => Some(text.clone()),
        _ => None,
    })
}
