//! What another agent's calls tell of whose a change is.
//!
//! The agent runs its calls itself, so all that is known is what it says of them, and what its
//! processes are counted to write.

use std::collections::HashMap;

use crate::history::journal::{Evidence, Reach};
use crate::pipeline::gate::Effects;
use crate::process::{self, Meter, Nanos, WriteLog};
use crate::project::Project;
use crate::protocol::ToolCall;

/// A call that needs no approval may have begun this long before Belay reads of it.
const HEAD_START: Nanos = 500_000_000;

/// The calls of one turn that can write, by id.
pub struct CallLog {
    meter: Meter,
    /// Those that are under way, or that ended in the step under way.
    calls: HashMap<String, Acting>,
    /// Commands that the agent said it runs in the background, where they outlast their calls.
    background: Vec<Evidence>,
    /// Whether the agent can be counted on to tell of its calls.
    tells_calls: bool,
}

struct Acting {
    text: Evidence,
    since: Nanos,
    has_ended: bool,
}

impl CallLog {
    pub fn new(meter: Meter, tells_calls: bool) -> Self {
        Self { meter, calls: HashMap::new(), background: Vec::new(), tells_calls }
    }

    /// The agent has told of a call, which may be running already.
    pub fn announce(&mut self, call: &ToolCall, acts: bool, project: &Project) {
        self.tells_calls = true;
        if !acts {
            return;
        }
        let text = call.arguments["command"].as_str().map_or_else(Evidence::default, |line| {
            Effects::of(line, project.cwd(), std::env::home_dir().as_deref()).into_evidence()
        });
        if call.arguments["run_in_background"] == true {
            self.background.push(Evidence { reach: Reach::Nothing, ..text.clone() });
        }
        let since = process::now() - HEAD_START;
        self.calls.entry(call.id.clone()).or_insert(Acting { text, since, has_ended: false });
    }

    /// The call has asked for approval, and so has not begun.
    pub fn hold(&mut self, id: &str) {
        self.calls.remove(id);
    }

    /// The call may now do what `text` says. One that was not announced will get no result.
    pub fn approve(&mut self, id: &str, text: Evidence, is_announced: bool) {
        self.calls.insert(
            id.to_owned(),
            Acting { text, since: process::now(), has_ended: !is_announced },
        );
    }

    pub fn end(&mut self, id: &str) {
        self.calls.entry(id.to_owned()).and_modify(|call| call.has_ended = true);
    }

    /// The evidence for the step that is ending: the calls', and that of the background commands.
    pub fn take_evidence(&mut self) -> (Evidence, Vec<Evidence>) {
        let mut writes = self.meter.read();
        let background =
            self.background.iter().map(|text| text.clone().with_writes(writes.clone())).collect();
        if !self.tells_calls {
            return (Evidence::default().with_writes(writes), background);
        }
        let mut own =
            Evidence { is_reported: true, ..Evidence::of_paths(Vec::new(), WriteLog::default()) };
        self.calls.values().for_each(|call| own.include(call.text.clone()));
        if let Some(first) = self.calls.values().map(|call| call.since).min() {
            writes.forget_before(first);
        }
        self.calls.retain(|_, call| !call.has_ended);
        (own.with_writes(writes), background)
    }
}
