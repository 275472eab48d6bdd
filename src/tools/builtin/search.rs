//! The tool that searches the content of files with a regular expression.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::WalkState;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::list::Glob;
use crate::protocol::ToolKind;
use crate::secrets::may_be_of_private_key;
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::text;

/// The search stops after this many matches. The limit is well above what is shown, so that most
/// searches run to their end and give the same result every time.
const MAX_FOUND: usize = 5000;
/// The most bytes that are shown of a matching line.
const MAX_LINE: usize = 300;

/// Search file contents with a regular expression. Gives path:line:text.
#[derive(Deserialize, JsonSchema)]
pub struct GrepSearch {
    /// Start it with (?i) to ignore case
    pattern: String,
    /// File or folder
    path: Option<String>,
    /// Such as *.ts
    glob: Option<String>,
}

impl Tool for GrepSearch {
    const NAME: &str = "grep_search";
    const KIND: ToolKind = ToolKind::Search;
    const CORE: bool = true;

    fn title(&self) -> String {
        let place = self.path.as_ref().or(self.glob.as_ref());
        format!("Search {}{}", self.pattern, place.map_or(String::new(), |p| format!(" in {p}")))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let mut found = self.search(context)?;
        found.sort();
        let rows: Vec<_> =
            found.iter().map(|(path, number, line)| format!("{path}:{number}:{line}")).collect();
        let summary = match rows.len() {
            MAX_FOUND.. => format!("over {MAX_FOUND} lines"),
            count => text::count(count, "line"),
        };
        let advice = format!("There are {summary}: narrow the pattern, path or glob");
        Ok(Action::Done(match rows.len() {
            0 => Outcome::ok("No match. Ignored and binary files are not searched.", "no match"),
            _ => Outcome::listing(&rows, context.budget / 2, summary, &advice),
        }))
    }
}

impl GrepSearch {
    /// The path, line number and redacted text of each matching line, in no particular order.
    fn search(&self, context: &Context) -> Result<Vec<(String, u64, String)>> {
        let start = context.existing(self.path.as_deref().unwrap_or("."))?;
        let glob = self.glob.as_deref().map(Glob::new).transpose()?;
        let matcher = RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| anyhow!("{error}\nPut a backslash before ( [ {{ to match them"))?;
        let (found, count) = (Mutex::new(Vec::new()), AtomicUsize::new(0));
        let wanted = |entry: &ignore::DirEntry| {
            let matches = |glob: &Glob| glob.matches(entry.path(), &start, context.project.cwd());
            entry.file_type().is_some_and(|kind| kind.is_file())
                && glob.as_ref().is_none_or(matches)
        };

        context.project.walk(&start).build_parallel().run(|| {
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(64 << 20))
                .build();
            let (matcher, found, count, wanted) = (&matcher, &found, &count, &wanted);
            Box::new(move |entry| {
                if let Some(entry) = entry.ok().filter(wanted) {
                    let (redactor, mut has_learnt) = (&context.services.redactor, false);
                    let sink = sinks::Lossy(|number, line| {
                        let path = context.project.display(entry.path());
                        if !has_learnt && may_be_of_private_key(line) {
                            redactor.learn_private_keys(entry.path());
                            has_learnt = true;
                        }
                        let line = redactor.redact(line.to_owned());
                        found.lock().push((path, number, shorten(&line)));
                        Ok(count.fetch_add(1, Ordering::Relaxed) < MAX_FOUND)
                    });
                    // An unreadable file has no matches.
                    _ = searcher.search_path(matcher, entry.path(), sink);
                }
                let enough = count.load(Ordering::Relaxed) >= MAX_FOUND;
                if enough || context.cancel.is_cancelled() {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });
        Ok(found.into_inner())
    }
}

fn shorten(line: &str) -> String {
    let line = line.trim_end_matches(['\r', '\n']);
    if line.len() > MAX_LINE {
        format!("{}…", text::head(line, MAX_LINE))
    } else {
        line.to_owned()
    }
}
