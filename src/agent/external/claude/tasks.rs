//! Claude Code's tasks: its subagents, and the calls that it moves to the background.
//!
//! Belay keeps a call from starting in Claude Code's background. But Claude Code moves a command
//! there when its time is up, and a subagent's definition can insist on it. Such a call has a result
//! at once, which Belay holds back until the task ends, so that the work stays in view and recorded.

use std::collections::HashMap;

use serde_json::Value;

use super::{Outbox, Update};
use crate::util::json::Lenient;

/// The tasks of one Claude Code process.
#[derive(Default)]
pub struct Tasks {
    /// The tasks under way, by their ids.
    running: HashMap<String, Running>,
    /// Whether any task has gone to the background.
    has_used_background: bool,
    /// Whether the prompt has had its result, and the turn goes on only for a subagent.
    is_prolonged: bool,
}

struct Running {
    /// The id of the call that started the task.
    call: Value,
    is_subagent: bool,
    is_in_background: bool,
    /// The output of the call, if its result is being held back.
    held: Option<String>,
}

impl Tasks {
    /// Takes a `system` message whose subtype starts with `task_`.
    pub fn read(&mut self, message: &Value, out: &mut Outbox) {
        let id = message["task_id"].text();
        match message["subtype"].text() {
            "task_started" => {
                let call = message["tool_use_id"].clone();
                let is_subagent = message["task_type"] == "local_agent";
                let task = Running { call, is_subagent, is_in_background: false, held: None };
                self.running.insert(id.to_owned(), task);
            }
            "task_notification" => {
                if let Some(Running { call, held: Some(output), .. }) = self.running.remove(id) {
                    let output = format!("{output}\n{}", message["summary"].text());
                    out.result(&call, message["status"] == "completed", output);
                }
            }
            _ => {}
        }
        if message["is_backgrounded"] == true || message["patch"]["is_backgrounded"] == true {
            self.has_used_background = true;
            self.running.entry(id.to_owned()).and_modify(|task| task.is_in_background = true);
        }
    }

    /// The id of the call that started the subagent `agent`.
    pub fn call_of(&self, agent: &Value) -> Option<String> {
        Some(self.running.get(agent.as_str()?)?.call.string())
    }

    /// Reports the result of `call`, unless the call goes on in the background.
    pub fn end_call(&mut self, call: &Value, ok: bool, output: String, out: &mut Outbox) {
        match self.running.values_mut().find(|task| task.is_in_background && task.call == *call) {
            Some(task) => task.held = Some(if task.is_subagent { String::new() } else { output }),
            None => out.result(call, ok, output),
        }
    }

    /// Whether a `result` that reports no failure is to end Belay's turn.
    ///
    /// Claude Code takes a turn of its own when a task in the background ends. Belay waits for that if
    /// the task is a subagent. Such a turn also precedes the first prompt of a resumed session, if a
    /// task was cut short when the session was closed.
    pub fn ends_turn(&mut self, result: &Value) -> bool {
        if result["origin"]["kind"] == "task-notification"
            && result["num_turns"] == 0
            && !self.is_prolonged
        {
            return false;
        }
        self.is_prolonged = self.running.values().any(|it| it.is_subagent && it.is_in_background);
        !self.is_prolonged
    }

    /// Reports the calls that go on in the background.
    pub fn end_turn(&self, out: &mut Outbox) {
        for task in self.running.values().filter(|task| task.is_in_background) {
            out.tell(Update::LeftRunning(task.call.string()));
        }
    }

    /// Whether Claude Code may start a turn by itself, to tell its model that a task has ended.
    pub fn may_start_turn(&self) -> bool {
        self.has_used_background
    }
}
