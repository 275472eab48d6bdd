//! What Belay stores of the past: conversations, the journal of file changes, and rewinding both.

pub mod conversation;
pub mod journal;
pub mod reader;
pub mod rewind;
