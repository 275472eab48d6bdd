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

pub use self::change::{ChangeKind, FileChange};
pub use self::control::{Approval, Mode, PlanItem, PlanStatus};
pub use self::event::{Activity, Check, ContextUse, Done, DoneReason, Event, ModelOption};
pub use self::failure::{Failure, FailureKind};
pub use self::message::{
    Effort, Image, Message, Opaque, Reply, ToolCall, ToolResult, ToolSpec, Usage,
};
pub use self::op::{
    CheckpointId, FileWrite, Op, ProcessId, ProcessOp, Prompt, Rewind, RewindScope, RewindTarget,
    Topic, Viewing, mention,
};
pub use self::review::{Answer, Bytes, FileEdit, Proposal, Question, RequestId, Review};
