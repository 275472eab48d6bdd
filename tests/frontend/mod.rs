//! The front ends: the workspace, plain mode, headless runs and ACP.

mod acp;
pub mod handover;
mod headless;
mod terminal;
mod tui;
