//! The tools that Belay itself provides, with a file for each family.

pub mod background;
pub mod command;
mod delegate;
pub mod diagnostics;
mod explore;
mod git;
mod knowhow;
mod list;
pub mod mcp;
pub mod mention;
mod navigate;
mod read;
pub mod search;
pub mod testing;
mod turn;
mod viewer;
mod web;
mod write;

use super::{Registry, ToolEnv};

/// Every built-in tool. The order is part of the prompt, so it never depends on anything.
pub fn builtin(env: ToolEnv) -> Registry {
    Registry::new(env)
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
        .with::<turn::AskUser>()
        .with::<turn::UpdateTodo>()
        .with::<turn::Finish>()
}
