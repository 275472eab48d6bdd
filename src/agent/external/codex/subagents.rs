//! Codex's subagents, each of which has a thread of its own.
//!
//! The call that spawns a subagent returns at once. Belay shows it as open until the subagent's turn
//! ends, so that the subagent's calls have something to stand under.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Outbox;
use crate::protocol::ToolKind;
use crate::tools::CallLabel;
use crate::util::json::Lenient;

/// The subagents of one Codex process, by the ids of their threads.
#[derive(Default)]
pub struct Subagents(HashMap<String, Subagent>);

struct Subagent {
    /// What it was first asked, or its name.
    task: String,
    /// The id of the call that stands for it, while it works.
    call: Option<String>,
    /// The id of the call whose subagent spawned this one.
    parent: Option<String>,
    /// Its latest message.
    answer: String,
}

impl Subagents {
    /// Takes any message of Codex's.
    pub fn read(&mut self, message: &Value, out: &mut Outbox) {
        let (params, item) = (&message["params"], &message["params"]["item"]);
        let subagent = self.0.get_mut(params["threadId"].text());
        match (message["method"].text(), item["type"].text(), subagent) {
            // Codex tells of a new subagent in one of two ways, which depends on the model.
            ("item/completed", "collabAgentToolCall", _) if item["tool"] == "spawnAgent" => {
                self.spawned(&item["receiverThreadIds"][0], &item["prompt"], params, out);
            }
            ("item/started", "subAgentActivity", _) if item["kind"] == "started" => {
                self.spawned(&item["agentThreadId"], &item["agentPath"], params, out);
            }
            ("item/completed", "agentMessage", Some(it)) => it.answer = item["text"].string(),
            ("turn/started", _, Some(it)) if it.call.is_none() => {
                it.announce(&params["turn"]["id"], out);
            }
            ("turn/completed", _, Some(it)) => {
                let (turn, answer) = (&params["turn"], std::mem::take(&mut it.answer));
                let output = turn["error"]["message"].as_str().map_or(answer, String::from);
                out.result(&it.call.take().into(), turn["status"] == "completed", output);
            }
            _ => {}
        }
    }

    fn spawned(&mut self, thread: &Value, task: &Value, params: &Value, out: &mut Outbox) {
        let Some(thread) = thread.as_str() else { return };
        let parent = self.call_of(&params["threadId"]);
        let mut new = Subagent { task: task.string(), call: None, parent, answer: String::new() };
        new.announce(&params["item"]["id"], out);
        self.0.insert(thread.to_owned(), new);
    }

    /// The id of the call that stands for the subagent of `thread`.
    pub fn call_of(&self, thread: &Value) -> Option<String> {
        self.0.get(thread.text())?.call.clone()
    }

    pub fn is_any_working(&self) -> bool {
        self.0.values().any(|subagent| subagent.call.is_some())
    }
}

impl Subagent {
    fn announce(&mut self, id: &Value, out: &mut Outbox) {
        self.call = Some(id.string());
        let label = CallLabel { title: format!("Agent {}", self.task), kind: ToolKind::Other };
        let arguments = json!({ "task": self.task });
        out.call(id, "spawn_agent", &arguments, label, false, self.parent.clone());
    }
}
