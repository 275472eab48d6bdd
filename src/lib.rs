//! Belay: a terminal workspace where a coding agent works and the user stays in charge.
//!
//! The modules are listed from the bottom up, and each imports only from those before it.
//! `tests/layers.rs` reads this list to enforce that. `docs/architecture.md` is the map.

pub mod text;

pub mod protocol;

pub mod config;

pub mod database;

pub mod http;

pub mod browser;

pub mod project;

pub mod secrets;

pub mod attachment;

pub mod diff;

pub mod process;

pub mod git;

pub mod sandbox;

pub mod journal;

pub mod model;

pub mod session;

pub mod rewind;

pub mod code;

pub mod web;

pub mod mcp;

pub mod skills;

pub mod workflow;

pub mod hooks;

pub mod link;

pub mod gate;

pub mod tools;

pub mod delegate;

pub mod agent;

pub mod director;

pub mod tui;

pub mod acp;

pub mod cli;
