//! The front ends: everything that shows a conversation to a user or to another program.

pub mod acp;
pub mod tui;
