//! The tools that explore code: a search in plain words, a map of the project's most used
//! definitions, and the outline of one file.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::ToolKind;
use crate::tools::code::{self, Indexed, LANGUAGE_NAMES, Passage, Syntax};
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::text;

/// How many search results are shown with their text.
const MAX_QUOTED: usize = 6;
/// How many search results are shown in all.
const MAX_LISTED: usize = 12;
const DEFAULT_MAP_TOKENS: usize = 2000;

/// Find code by what it does, in plain words, when you do not know its name. Best first.
#[derive(Deserialize, JsonSchema)]
pub struct CodebaseSearch {
    query: String,
    /// Folder to search
    path: Option<String>,
}

impl Tool for CodebaseSearch {
    const NAME: &str = "codebase_search";
    const KIND: ToolKind = ToolKind::Search;

    fn title(&self) -> String {
        format!("Look for {}", self.query)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let folder = folder(context, self.path.as_deref())?;
        let index = context.services.index.refresh(&context.cancel)?;
        let passages = index.search(&self.query, folder.as_deref());
        let show = |(rank, passage): (usize, &Passage)| {
            let name = context.project.display(&passage.path);
            let mut shown = format!("{name}:{}-{}", passage.first_line, passage.last_line);
            if rank < MAX_QUOTED {
                for (number, line) in (passage.first_line..).zip(&passage.lines) {
                    shown += &format!("\n{number}\t{}", text::ellipsize(line, 160));
                }
                shown.push('\n');
            }
            shown
        };
        let rows: Vec<_> = passages.iter().take(MAX_LISTED).enumerate().map(show).collect();
        let outcome = match rows.len() {
            0 => Outcome::ok("No file has these words. Try those the code would use.", "no match"),
            found => {
                let summary = text::count(found, "passage");
                Outcome::listing(&rows, context.budget, summary, "Ask a narrower question")
            }
        };
        Ok(with_index_shortfall(outcome, &index))
    }
}

/// Outline the project: its most used definitions, by file, with line numbers.
#[derive(Deserialize, JsonSchema)]
pub struct RepoMap {
    /// Folder to map
    path: Option<String>,
    /// Size, default 2000
    tokens: Option<usize>,
}

impl Tool for RepoMap {
    const NAME: &str = "repo_map";
    const KIND: ToolKind = ToolKind::Read;

    fn title(&self) -> String {
        format!("Map {}", self.path.as_deref().unwrap_or("the project"))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let folder = folder(context, self.path.as_deref())?;
        let tokens = self.tokens.filter(|&tokens| tokens > 0).unwrap_or(DEFAULT_MAP_TOKENS);
        let index = context.services.index.refresh(&context.cancel)?;
        let map = index.map(folder.as_deref(), tokens.saturating_mul(4).min(context.budget));
        let mut outcome = Outcome::ok(map.text, text::count(map.shown, "definition"));
        if map.total == 0 {
            outcome.output = format!("No definitions here. Only {LANGUAGE_NAMES} are parsed.");
        } else if map.shown < map.total || map.unparsed > 0 {
            let mut reason = format!("The {} most used of {} definitions", map.shown, map.total);
            if map.unparsed > 0 {
                reason += &format!(", with {} not parsed", text::count(map.unparsed, "file"));
            }
            outcome = outcome.cut(reason + ". Give a path or more tokens, or use list_symbols");
        }
        Ok(with_index_shortfall(outcome, &index))
    }
}

/// Outline one file: each definition with its lines. Cheaper than reading it.
#[derive(Deserialize, JsonSchema)]
pub struct ListSymbols {
    path: String,
}

impl Tool for ListSymbols {
    const NAME: &str = "list_symbols";
    const KIND: ToolKind = ToolKind::Read;

    fn title(&self) -> String {
        format!("Outline {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let path = context.readable(&self.path)?;
        ensure!(!path.is_dir(), "{} is a folder. Use repo_map", self.path);
        let symbols = crate::project::read_text(&path)
            .and_then(|source| Ok(Syntax::parse(&path, &source)?.symbols()))
            .with_context(|| format!("{} has no outline (use grep_search)", self.path))?;
        let row = |symbol: &code::Symbol| {
            let (indent, first, last) = ("  ".repeat(symbol.depth), symbol.line, symbol.last_line);
            let lines = if last > first { format!("{first}-{last}") } else { first.to_string() };
            format!("{indent}{lines} {}", symbol.signature)
        };
        let mut rows: Vec<_> = symbols.iter().map(row).collect();
        rows.dedup();
        let summary = text::count(rows.len(), "symbol");
        Ok(Action::Done(match rows.len() {
            0 => Outcome::ok("It defines nothing.", summary),
            _ => Outcome::listing(&rows, context.budget / 2, summary, "grep_search finds the rest"),
        }))
    }
}

fn folder(context: &Context, path: Option<&str>) -> Result<Option<PathBuf>> {
    path.map(|path| Ok(context.existing(path)?.to_path_buf())).transpose()
}

/// Finishes the call with `outcome`, which is marked as cut if the index is incomplete.
fn with_index_shortfall(outcome: Outcome, index: &Indexed) -> Action {
    Action::Done(index.shortfall().into_iter().fold(outcome, Outcome::cut))
}
