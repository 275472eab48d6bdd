//! What front ends and the agent say to each other.
//!
//! A front end holds a [`Client`]. It changes things only by sending an [`Op`], and learns what
//! happened only from [`Event`]s. It starts from a [`State`], which sums up the events that were
//! sent before it connected, so it can connect at any moment.
//!
//! A prompt that runs one tool looks like this:
//!
//! ```text
//! front end                agent
//!   Prompt (id 7)  ───▶
//!                  ◀───    Started, Ack (id 7), Prompt
//!                  ◀───    Text…, ToolCall, Review (request 1)
//!   Answer (id 8)  ───▶
//!                  ◀───    Ack (id 8), RequestClosed, FileChange, ToolResult
//!                  ◀───    Text…, Done
//! ```
//!
//! Everything here is plain data that survives a round trip through JSON. No sentence in it is meant
//! to be parsed: whatever a front end must act on has a type.

mod bisect;
mod change;
mod client;
mod command;
mod control;
mod details;
pub(crate) mod encoding;
mod event;
mod failure;
mod git;
mod landing;
mod live;
mod message;
mod op;
mod problem;
mod process;
mod race;
mod recipient;
mod review;
mod rewind;
mod state;
mod tool;

pub use self::bisect::{BisectSpec, Bisection, Conclusion, Culprit, Obstacle, Trial, TrialResult};
pub use self::change::{ChangeKind, FileChange, NetChanges};
pub use self::client::{AgentGone, Client, OpId, OpSender, Submission};
pub use self::command::{CommandInfo, Invocation, Reach, Slash};
pub use self::control::{Approval, Effort, Mode, PlanItem, PlanStatus};
pub use self::details::{Details, FileDiff, Response, Step, Taken};
pub use self::event::{
    Activity, Check, ContextUse, Done, DoneReason, Event, Holder, ModelOption, Resource,
    TurnSummary, WorktreeInfo,
};
pub use self::failure::{Failure, FailureKind};
pub use self::git::{
    CommitScope, CommitSpec, Comparison, Finding, Findings, IndexChange, Priority, ReviewSpec,
    StageTo,
};
pub use self::landing::{LandSpec, Landing, Offer, OfferedFile, Part, Pick};
pub use self::live::{Closure, Listing, LiveState, name_for};
pub use self::message::{Image, Message, Opaque, Reply, Source, Usage};
pub use self::op::{FileWrite, Op, Prompt, RunSpec, RunTask, Topic, Viewing, mention};
pub use self::problem::{Problem, Severity};
pub use self::process::{Colour, Exit, Process, ProcessId, ProcessOp, Screen, TextRun, TextStyle};
pub use self::race::{Attempt, RaceEnding, RaceSpec, Stage, Verdict};
pub use self::recipient::{Chosen, Recipient};
pub use self::review::{
    Answer, Bytes, FileEdit, PartChoice, Proposal, Question, Request, RequestId, Review,
};
pub use self::rewind::{ActionId, CheckpointId, Rewind, RewindScope, RewindTarget};
pub use self::state::{ListedProcess, OpenCall, Phase, State, Status, Time, Work};
pub use self::tool::{ToolCall, ToolKind, ToolResult, ToolSpec, ToolStatus};
