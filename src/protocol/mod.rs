//! The plain data that every other module speaks.
//!
//! A front end changes things only by sending an [`Op`], and learns of it only from an [`Event`].

mod change;
mod control;
mod event;
mod failure;
mod message;
mod op;
mod review;

pub use change::{ChangeKind, FileChange};
pub use control::{Approval, Mode, PlanItem, PlanStatus};
pub use event::{Activity, Check, ContextUse, Done, DoneReason, Event, ModelOption};
pub use failure::{Failure, FailureKind};
pub use message::{Effort, Image, Message, Opaque, Reply, ToolCall, ToolResult, ToolSpec, Usage};
pub use op::{
    CheckpointId, Op, ProcessId, ProcessOp, Prompt, Rewind, RewindScope, RewindTarget, Rewrite,
    Topic, Viewing, mention,
};
pub use review::{Answer, Bytes, FileEdit, Proposal, Question, RequestId, Review};
