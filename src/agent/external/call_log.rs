//! Evidence, from an external agent's calls, of which changes in a step are the agent's.
//!
//! The agent runs its calls itself. So Belay knows only what the agent reports about them, and what
//! a [`Meter`] counts its processes writing.

use std::collections::HashMap;

use crate::history::journal::{Evidence, Reach};
use crate::pipeline::gate::Effects;
use crate::process::{self, Meter, Nanos, WriteLog};
use crate::project::Project;
use crate::protocol::ToolCall;

/// A call that needs no approval may have begun this long before Belay reads of it.
const MAX_REPORT_DELAY: Nanos = 500_000_000;

/// The calls of one turn that can write, by id.
pub struct CallLog {
    meter: Meter,
    /// The calls that are under way, or that ended in the open step.
    calls: HashMap<String, WritingCall>,
    /// Commands that the agent said it runs in the background, where they outlast their calls.
    /// Only one that it did not ask about stays here, as Belay runs the others itself.
    background: HashMap<String, Evidence>,
    /// Whether the agent can be relied on to report its calls.
    reports_calls: bool,
}

/// A call that can write.
struct WritingCall {
    /// What the call's arguments say that it may change.
    evidence: Evidence,
    /// The earliest time at which the call may have begun.
    since: Nanos,
    has_ended: bool,
}

impl CallLog {
    pub fn new(meter: Meter, reports_calls: bool) -> Self {
        Self { meter, calls: HashMap::new(), background: HashMap::new(), reports_calls }
    }

    /// Records a call that the agent has reported, and that may be running already.
    pub fn announce(&mut self, call: &ToolCall, acts: bool, project: &Project) {
        self.reports_calls = true;
        if !acts {
            return;
        }
        let evidence = call.arguments["command"].as_str().map_or_else(Evidence::default, |line| {
            Effects::of(line, project.cwd(), std::env::home_dir().as_deref()).into_evidence()
        });
        if call.arguments["run_in_background"] == true {
            let evidence = Evidence { reach: Reach::Nothing, ..evidence.clone() };
            self.background.insert(call.id.clone(), evidence);
        }
        let since = process::now() - MAX_REPORT_DELAY;
        self.calls.entry(call.id.clone()).or_insert(WritingCall {
            evidence,
            since,
            has_ended: false,
        });
    }

    /// Forgets a call until it is approved. A call that is asking for approval has not begun.
    pub fn hold(&mut self, id: &str) {
        self.calls.remove(id);
        self.background.remove(id);
    }

    /// Records that a call may now do what `evidence` describes. A call that was never announced
    /// will get no result, so it counts for one step only.
    pub fn approve(&mut self, id: &str, evidence: Evidence, is_announced: bool) {
        self.calls.insert(
            id.to_owned(),
            WritingCall { evidence, since: process::now(), has_ended: !is_announced },
        );
    }

    pub fn end(&mut self, id: &str) {
        self.calls.entry(id.to_owned()).and_modify(|call| call.has_ended = true);
    }

    /// Returns the evidence for the step that is ending: first that of the calls, and then that of
    /// each background command. Calls that have ended are forgotten.
    pub fn take_evidence(&mut self) -> (Evidence, Vec<Evidence>) {
        let mut writes = self.meter.read();
        let background = self
            .background
            .values()
            .map(|evidence| evidence.clone().with_writes(writes.clone()))
            .collect();
        if !self.reports_calls {
            return (Evidence::default().with_writes(writes), background);
        }
        let mut own =
            Evidence { is_reported: true, ..Evidence::of_paths(Vec::new(), WriteLog::default()) };
        self.calls.values().for_each(|call| own.include(call.evidence.clone()));
        if let Some(first) = self.calls.values().map(|call| call.since).min() {
            writes.forget_before(first);
        }
        self.calls.retain(|_, call| !call.has_ended);
        (own.with_writes(writes), background)
    }
}
