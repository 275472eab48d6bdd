//! The tools that a model can call, and the one pipeline that every action goes through.

mod action;
mod arguments;
mod builtin;
pub mod change;
pub mod code;
pub mod mcp;
mod registry;
mod seen;
mod services;
pub mod skills;
pub mod web;

pub use self::action::{Action, Context, Outcome, Request, ServerCall, Signal, Work};
pub use self::builtin::background::control_process;
pub use self::builtin::builtin;
pub use self::builtin::command::ShellCommand;
pub use self::builtin::mention::mentioned_files;
pub use self::builtin::search::GrepSearch;
pub use self::builtin::testing::test_command;
pub use self::code::{Problem, Severity};
pub use self::registry::{Registry, Tool, ToolEnv};
pub use self::seen::ReadTracker;
pub use self::services::Services;
