//! The tool that searches the content of files. This file finds the lines, and `report.rs` fits them
//! into an answer.

mod report;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::TypesBuilder;
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use self::report::{FileMatches, FoundLine, Layout};
use super::list::{Glob, search_start};
use crate::project::{self, Notebook, TextFile};
use crate::protocol::ToolKind;
use crate::secrets::{Redactor, may_be_of_private_key};
use crate::tools::{Action, Context, Tool};
use crate::util::text;

/// The search stops after this many matches. The limit is well above what is shown, so that most
/// searches run to their end and give the same result every time.
const MAX_FOUND: usize = 5000;
const MAX_CONTEXT: usize = 200;
/// The most bytes that are shown of a line.
const MAX_LINE: usize = 300;

/// Search file contents with a regular expression.
#[derive(Deserialize, JsonSchema)]
pub struct GrepSearch {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    /// Lines around each match
    #[serde(default)]
    context: usize,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    files_only: bool,
    before: Option<usize>,
    after: Option<usize>,
    exclude: Option<String>,
    exclude_pattern: Option<String>,
    r#type: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    count: bool,
    #[serde(default)]
    multiline: bool,
    #[serde(default)]
    no_ignore: bool,
}

impl Tool for GrepSearch {
    const NAME: &str = "grep_search";
    const KIND: ToolKind = ToolKind::Search;
    const UNLISTED: &[&str] = &[
        "before",
        "after",
        "exclude",
        "exclude_pattern",
        "type",
        "limit",
        "offset",
        "count",
        "multiline",
        "no_ignore",
    ];

    fn title(&self) -> String {
        let place = self.path.as_ref().or(self.glob.as_ref());
        format!("Search {}{}", self.pattern, place.map_or(String::new(), |p| format!(" in {p}")))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let as_given = self.matcher(&self.pattern, self.literal);
        let mut files =
            as_given.as_ref().map_or(Ok(Vec::new()), |matcher| self.search(matcher, context))?;
        // A pattern that finds nothing may be meant in another way.
        let other_reading = match &as_given {
            _ if self.literal || !files.is_empty() => None,
            Err(_) => Some((
                self.matcher(&self.pattern, true),
                "Not a regular expression, so searched as plain text",
            )),
            Ok(_)
                if self.pattern.contains(r"\|")
                    && !self.pattern.split(r"\|").any(|it| it.trim().is_empty()) =>
            {
                Some((
                    self.matcher(&self.pattern.replace(r"\|", "|"), false),
                    r"Nothing has a plain bar there, so \| was read as either",
                ))
            }
            Ok(_) => None,
        };
        if let Some((Ok(matcher), _)) = &other_reading {
            files = self.search(matcher, context)?;
        }
        if let Some(error) = as_given.err().filter(|_| files.is_empty()) {
            bail!(
                "{error}\nAs plain text, it has no match either. A backslash makes ( [ {{ match themselves"
            );
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let layout = match (self.count, self.files_only) {
            (true, _) => Layout::Counts,
            (_, true) => Layout::Names,
            _ => Layout::Lines { has_context: self.context_lines() != (0, 0) },
        };
        let limit = self.limit.filter(|&limit| limit > 0);
        let mut outcome = report::outcome(&files, layout, self.offset, limit, context.budget / 2);
        outcome.output.extend(other_reading.map(|(_, how)| format!("\n[{how}]")));
        Ok(Action::Done(outcome))
    }
}

impl GrepSearch {
    fn matcher(&self, pattern: &str, literal: bool) -> Result<RegexMatcher, grep_regex::Error> {
        RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .line_terminator((!self.spans_lines()).then_some(b'\n'))
            .dot_matches_new_line(self.multiline)
            .case_insensitive(self.ignore_case)
            .fixed_strings(literal)
            .build(pattern)
    }

    fn spans_lines(&self) -> bool {
        self.multiline
            || self.pattern.contains('\n')
            || (!self.literal && self.pattern.contains(r"\n"))
    }

    /// How many lines are shown before a match, and how many after.
    fn context_lines(&self) -> (usize, usize) {
        [self.before, self.after].map(|lines| lines.unwrap_or(self.context).min(MAX_CONTEXT)).into()
    }

    fn walk(&self, start: &Path, context: &Context) -> Result<WalkBuilder> {
        let mut walk = context.project.walk_named(start, self.no_ignore);
        if let Some(name) = &self.r#type {
            walk.types(TypesBuilder::new().add_defaults().select(name).build()?);
        }
        Ok(walk)
    }

    /// The files that have a match, in no particular order.
    fn search(&self, matcher: &RegexMatcher, context: &Context) -> Result<Vec<FileMatches>> {
        let start = search_start(self.path.as_deref(), self.glob.as_deref(), context)?;
        let glob = |pattern| Glob::new(pattern, false);
        let unwanted_lines = self.exclude_pattern.as_deref().map(RegexMatcher::new).transpose()?;
        let negated = self.glob.as_deref().and_then(|glob| glob.strip_prefix('!'));
        let wanted = self.glob.as_deref().filter(|_| negated.is_none()).map(glob).transpose()?;
        let unwanted = negated.into_iter().chain(self.exclude.as_deref()).map(glob);
        let unwanted = unwanted.collect::<Result<Vec<_>>>()?;
        let is_wanted = |entry: &ignore::DirEntry| {
            let matches = |glob: &Glob| glob.matches(entry.path(), &start, context.project.cwd());
            entry.file_type().is_some_and(|kind| kind.is_file())
                && wanted.as_ref().is_none_or(matches)
                && !unwanted.iter().any(matches)
        };
        let (files, total) = (Mutex::new(Vec::new()), AtomicUsize::new(0));
        let (before, after) = self.context_lines();
        let most = if self.files_only && !self.count { 1 } else { MAX_FOUND };

        self.walk(&start, context)?.build_parallel().run(|| {
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(64 << 20))
                .multi_line(self.spans_lines())
                .before_context(before)
                .after_context(after)
                .build();
            let (files, total, is_wanted, unwanted) =
                (&files, &total, &is_wanted, unwanted_lines.as_ref());
            Box::new(move |entry| {
                if let Some(entry) = entry.ok().filter(is_wanted) {
                    let (path, redactor) = (entry.path(), &context.services.redactor);
                    let (lines, has_learnt_keys) = Default::default();
                    let mut sink = Collector {
                        path,
                        matcher,
                        unwanted,
                        redactor,
                        left: most,
                        lines,
                        has_learnt_keys,
                    };
                    // An unreadable file has no matches.
                    _ = match cells_of(path) {
                        Some(cells) => searcher.search_slice(matcher, cells.as_bytes(), &mut sink),
                        None => searcher.search_path(matcher, path, &mut sink),
                    };
                    if sink.left < most {
                        total.fetch_add(most - sink.left, Ordering::Relaxed);
                        files.lock().push(FileMatches {
                            name: context.project.display(path),
                            lines: sink.lines,
                        });
                    }
                }
                let is_enough = total.load(Ordering::Relaxed) >= MAX_FOUND;
                if is_enough || context.cancel.is_cancelled() {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });
        Ok(files.into_inner())
    }
}

/// A notebook as `read_file` shows it, so that the two agree on the numbers of its lines.
fn cells_of(path: &Path) -> Option<String> {
    let bytes = project::read_file(Some(path).filter(|path| Notebook::is_name(path))?).ok()??;
    Some(Notebook::parse(path, &TextFile::decode(&bytes)?)?.text())
}

/// Gathers the lines of one file, redacted and shortened.
struct Collector<'a> {
    path: &'a Path,
    matcher: &'a RegexMatcher,
    /// A line that this matches too does not count.
    unwanted: Option<&'a RegexMatcher>,
    redactor: &'a Redactor,
    /// How many more matches are wanted.
    left: usize,
    lines: Vec<FoundLine>,
    has_learnt_keys: bool,
}

impl Collector<'_> {
    fn add(&mut self, first_number: Option<u64>, bytes: &[u8], is_match: bool) {
        for (number, line) in
            (first_number.unwrap_or(1)..).zip(String::from_utf8_lossy(bytes).lines())
        {
            if !self.has_learnt_keys && may_be_of_private_key(line) {
                self.redactor.learn_private_keys(self.path);
                self.has_learnt_keys = true;
            }
            let text = self.shorten(self.redactor.redact(line.to_owned()));
            self.lines.push(FoundLine { number, is_match, text });
        }
    }

    /// Cuts a long line down to the part around its first match.
    fn shorten(&self, line: String) -> String {
        if line.len() <= MAX_LINE {
            return line;
        }
        let at = self.matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
        let rest = text::tail(&line, line.len() - at.saturating_sub(MAX_LINE / 3));
        let shown = text::head(rest, MAX_LINE);
        let mark = |is_cut: bool| if is_cut { "…" } else { "" };
        [mark(rest.len() < line.len()), shown, mark(shown.len() < rest.len())].concat()
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        if self.unwanted.is_none_or(|unwanted| unwanted.is_match(found.bytes()) != Ok(true)) {
            self.add(found.line_number(), found.bytes(), true);
            self.left -= 1;
        }
        Ok(self.left > 0)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), false);
        Ok(true)
    }
}
