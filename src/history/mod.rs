//! What Belay stores of the past: conversations, the journal of file changes, and rewinding both.
//! Worktrees are here too, since landing one is a step of the journal. So are comparing with
//! git and staging, which set the agent's changes against what git holds.

pub mod bisect;
pub mod by_turn;
pub mod comparison;
pub mod conversation;
pub mod journal;
pub mod reader;
pub mod rewind;
pub mod staging;
pub mod worktree;
