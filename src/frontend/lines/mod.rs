//! The front ends that only ever add lines: headless runs, and plain mode.
//!
//! Both show events through the one [`Printer`], which keeps track of the agent. How an event is worded
//! is up to its [`Style`]:
//!
//! | Style | Used by | Looks like |
//! |---|---|---|
//! | [`Progress`] | `belay agent`, `run` and `chat` | The answer on standard output, and `✓ Read a.rs` on standard error |
//! | `Labelled` | Plain mode | `Done: Read a.rs. 12 lines` |
//! | [`FindingList`] | `belay review` | `a.rs:12: high: …` |
//! | [`BisectionReport`] | `belay bisect` | `It fails after 12.3, …` |
//! | [`Json`] | `--json` | `{"type":"tool_result",…}` |

mod ask;
mod bisection;
mod findings;
pub mod headless;
pub mod json;
mod labelled;
pub mod landing;
pub mod plain;
mod progress;
pub mod rewind;
pub mod terminal;

pub use self::bisection::BisectionReport;
pub use self::findings::FindingList;
pub use self::json::Json;
pub use self::progress::Progress;
use super::agent_view::AgentView;
use crate::protocol::{Attempt, Event, OpenCall, Stage, Status, Time, ToolKind};

/// One way of wording events.
pub trait Style {
    /// Prints what there is to say about `event`. `status` is as it was just before the event.
    fn print(&mut self, event: &Event, status: &Status);

    /// Like [`Self::print`], for an event in the history of a conversation that has been opened.
    fn print_past(&mut self, _event: &Event, _status: &Status) {}
}

/// Prints an agent's events in one style.
struct Printer {
    agent: AgentView,
    style: Box<dyn Style>,
}

impl Printer {
    /// A printer for a client that has missed no event, or whose first is `Event::Joined`.
    fn new(status: Status, style: Box<dyn Style>) -> Self {
        Self { agent: AgentView::new(status), style }
    }

    fn print_past(&mut self, events: &[Event], status: &mut Status) {
        for event in events {
            match event {
                Event::Opened { history, .. } => self.print_past(history, status),
                _ => self.style.print_past(event, status),
            }
            status.apply(event, Time::ZERO);
        }
    }

    /// No style shows how long anything has taken, so every event is given the same time.
    fn print(&mut self, event: &Event) {
        match event {
            Event::Opened { history, .. } => self.print_past(history, &mut Status::default()),
            Event::Joined(state) => {
                let note = "Earlier turns are not shown. /transcript prints them all.";
                let note = state.status.unshown.map(|_| Event::Notice(note.to_owned()));
                self.print_past(note.as_slice(), &mut Status::default());
                self.print_past(&state.transcript, &mut Status::default());
            }
            _ => {}
        }
        self.style.print(event, &self.agent.status);
        if let Some(refusal) = self.agent.apply(event, Time::ZERO) {
            self.style.print(&Event::Notice(refusal.to_string()), &self.agent.status);
        }
    }
}

/// What is new in `attempt` since `status`, if that is worth a line.
fn news_of(attempt: &Attempt, status: &Status) -> Option<String> {
    let before = status.race.iter().find(|it| it.number == attempt.number);
    let news = match before {
        None => format!("starts in the worktree {}", attempt.worktree),
        Some(before) if attempt.stage.has_ended() && !before.stage.has_ended() => {
            attempt.standing().to_owned()
        }
        Some(before) if attempt.stage == Stage::Checking && before.stage == Stage::Working => {
            "runs the check".to_owned()
        }
        Some(before) if attempt.stage == Stage::Working && attempt.recent != before.recent => {
            attempt.recent.last()?.clone()
        }
        Some(_) => return None,
    };
    Some(format!("{}: {news}", attempt.name()))
}

/// The open call with this id. A call that only carries the final answer is left out, as the answer
/// follows as text.
fn shown_call<'a>(status: &'a Status, id: &str) -> Option<&'a OpenCall> {
    status.call(id).filter(|call| call.kind != ToolKind::Answer)
}
