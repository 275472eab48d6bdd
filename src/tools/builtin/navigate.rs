//! The tools that find a symbol's definition and its uses. They ask a language server, and fall
//! back on matching the name with tree-sitter.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::ToolKind;
use crate::tools::code::{self, LANGUAGE_NAMES, Location, Lookup};
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::{blocking, text};

/// How many files are parsed to answer without a server.
const MAX_FILES: usize = 400;
const MAX_SHOWN: usize = 500;

// The arguments that both tools share. A doc comment here could reach the model.
#[derive(Deserialize, JsonSchema)]
struct SymbolPosition {
    path: String,
    line: usize,
    symbol: String,
}

/// Find where a symbol that is used on this line is defined.
#[derive(Deserialize, JsonSchema)]
pub struct GoToDefinition {
    #[serde(flatten)]
    position: SymbolPosition,
}

impl Tool for GoToDefinition {
    const NAME: &str = "go_to_definition";
    const KIND: ToolKind = ToolKind::Search;

    fn title(&self) -> String {
        format!("Find the definition of {}", self.position.symbol)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        self.position.look_up(Lookup::Definition, context)
    }
}

/// Find every use of a symbol that stands on this line.
#[derive(Deserialize, JsonSchema)]
pub struct FindReferences {
    #[serde(flatten)]
    position: SymbolPosition,
}

impl Tool for FindReferences {
    const NAME: &str = "find_references";
    const KIND: ToolKind = ToolKind::Search;

    fn title(&self) -> String {
        format!("Find uses of {}", self.position.symbol)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        self.position.look_up(Lookup::References, context)
    }
}

impl SymbolPosition {
    fn look_up(self, lookup: Lookup, context: &Context) -> Result<Action> {
        let path = context.existing(&self.path)?;
        let source = crate::project::read_text(&path)
            .with_context(|| format!("cannot read {}", self.path))?;
        let (name, position) = self.locate(&source)?;
        let context = context.clone();
        Ok(Action::later(async move {
            let client = context.services.servers.client(&path);
            let found = async { client?.look_up(lookup, &path, &source, position).await }.await;
            blocking(move || match found {
                Ok(locations) => Ok(listing(&locations, &context)),
                Err(why) => look_up_by_name(lookup, &name, &path, &why, &context),
            })
            .await
        }))
    }

    /// Finds the symbol in `source`, and returns its unqualified name with its line and its column
    /// in UTF-16 units. The line that the model gave may be off by up to three.
    fn locate(&self, source: &str) -> Result<(String, (usize, usize))> {
        // In `cart.total()` or `Cart::total`, the symbol that is meant is `total`.
        let written = self.symbol.split(['(', '<']).next().unwrap_or_default().trim();
        let written = written.trim_end_matches('!');
        let name = written.rsplit(['.', ':']).next().unwrap_or_default();
        ensure!(!name.is_empty(), "give the symbol's name");
        let found = (1_usize..).zip(source.lines()).filter_map(|(number, line)| {
            let whole = code::occurrences(line, written).map(|at| at + written.len() - name.len());
            let at = whole.chain(code::occurrences(line, name)).next()?;
            Some((number, text::head(line, at).encode_utf16().count()))
        });
        let nearest = found.min_by_key(|(number, _)| number.abs_diff(self.line));
        let (line, column) =
            nearest.with_context(|| format!("`{name}` is not in {}", self.path))?;
        ensure!(
            line.abs_diff(self.line) <= 3,
            "`{name}` is not on line {} of {}. The nearest is on line {line}",
            self.line,
            self.path
        );
        Ok((name.to_owned(), (line, column)))
    }
}

/// Looks `name` up with tree-sitter, in the files nearest to `origin`. `why` is the reason that no
/// language server answered.
fn look_up_by_name(
    lookup: Lookup,
    name: &str,
    origin: &Path,
    why: &anyhow::Error,
    context: &Context,
) -> Result<Outcome> {
    let index = context.services.index.refresh(&context.cancel)?;
    let files = index.mentioning(name, origin);
    let parsed = &files[..files.len().min(MAX_FILES)];
    let found = index.find(parsed, name, lookup == Lookup::Definition);
    let mut outcome = listing(&found, context);
    if found.is_empty() {
        outcome.output = format!("Not found in the project's {LANGUAGE_NAMES} files.");
    }
    outcome.output += &format!("\n[Matched by name with tree-sitter: {why:#}]");
    let too_many = (parsed.len() < files.len()).then(|| {
        format!(
            "Only the nearest {MAX_FILES} of {} files were parsed. Use grep_search",
            files.len()
        )
    });
    Ok(too_many.or(index.shortfall()).into_iter().fold(outcome, Outcome::cut))
}

fn listing(locations: &[Location], context: &Context) -> Outcome {
    let rows = locations[..locations.len().min(MAX_SHOWN)].chunk_by(|a, b| a.0 == b.0);
    let rows: Vec<_> = rows.flat_map(|in_file| quote(&in_file[0].0, in_file, context)).collect();
    let summary = text::count(locations.len(), "place");
    let advice = format!("There are {summary}: use grep_search with a path");
    match Outcome::listing(&rows, context.budget / 2, summary, &advice) {
        whole if whole.truncated.is_none() && locations.len() > MAX_SHOWN => whole.cut(advice),
        outcome => outcome,
    }
}

/// A row for each of the `places` in the file at `path`. A language server may name any file, so
/// the line's text is shown only if the file tools could read it.
fn quote(path: &Path, places: &[(PathBuf, usize)], context: &Context) -> Vec<String> {
    let name = context.project.display(path);
    let source = context
        .project
        .resolve_readable(path)
        .ok()
        .and_then(|path| crate::project::read_text(&path).ok());
    let lines: Vec<_> = source.iter().flat_map(|source| source.lines()).collect();
    let row = |&(_, number): &Location| match lines.get(number - 1) {
        Some(line) => format!("{name}:{number}:{}", text::ellipsize(line.trim(), 200)),
        None => format!("{name}:{number}"),
    };
    places.iter().map(row).collect()
}
