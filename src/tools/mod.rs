//! The tools that a model can call, and the one pipeline that every action goes through.

mod action;
mod arguments;
mod background;
mod change;
mod command;
mod delegate;
mod diagnostics;
mod explore;
mod git;
mod knowhow;
mod list;
mod mcp;
mod mention;
mod navigate;
mod pipeline;
mod read;
mod registry;
mod search;
mod seen;
mod services;
mod testing;
mod viewer;
mod want;
mod web;
mod workflow;
mod write;

pub use crate::code::{Problem, Severity};
pub use action::{Action, Context, Outcome, Request, ServerCall, Signal, Work};
pub use background::control_process;
pub use command::ShellCommand;
pub use mention::mentioned_files;
pub use pipeline::{Background, Passed, Pipeline, Safeguards, THEIR_REASON, Turn, blocking};
pub use registry::{Offer, Registry, Tool};
pub use search::GrepSearch;
pub use seen::Knowledge;
pub use services::Services;
pub use testing::test_command;
pub use want::{Edit, Want};

/// Every built-in tool. The order is part of the prompt, so it never depends on anything.
pub fn builtin(offer: Offer) -> Registry {
    Registry::new(offer)
        .with::<list::ListFiles>()
        .with::<read::ReadFile>()
        .with::<read::ReadMultipleFiles>()
        .with::<write::WriteFile>()
        .with::<write::EditFile>()
        .with::<write::CreateDirectory>()
        .with::<write::MoveFile>()
        .with::<write::DeleteFile>()
        .with::<search::GrepSearch>()
        .with::<list::GlobSearch>()
        .with::<list::SearchFiles>()
        .with::<explore::CodebaseSearch>()
        .with::<explore::RepoMap>()
        .with::<explore::ListSymbols>()
        .with::<navigate::GoToDefinition>()
        .with::<navigate::FindReferences>()
        .with::<diagnostics::GetDiagnostics>()
        .with::<diagnostics::GetProblems>()
        .with::<git::GitStatus>()
        .with::<git::GitDiff>()
        .with::<git::GitLog>()
        .with::<git::GitShow>()
        .with::<git::GitBlame>()
        .with::<command::RunCommand>()
        .with::<background::BackgroundCommand>()
        .with::<background::GetCommandOutput>()
        .with::<background::KillCommand>()
        .with::<testing::RunTests>()
        .with::<web::FetchUrl>()
        .with::<web::SearchWeb>()
        .with::<viewer::GetActiveFile>()
        .with::<viewer::GetSelection>()
        .with::<knowhow::LoadSkill>()
        .with::<knowhow::Remember>()
        .with::<mcp::SearchTools>()
        .with::<mcp::CallTool>()
        .with::<delegate::Delegate>()
        .with::<workflow::AskUser>()
        .with::<workflow::UpdateTodo>()
        .with::<workflow::Finish>()
}
