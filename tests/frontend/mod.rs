//! The front ends: the workspace, plain mode, headless runs and ACP.

mod acp;
mod headless;
mod terminal;
mod tui;
