//! The tools that read files. Each read of a text file records which lines the model has seen.

use std::ops::{Range, RangeInclusive};

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::list::{GlobSearch, list};
use crate::history::conversation::FileRead;
use crate::project::{self, Notebook, TextFile, attachment, pdf};
use crate::protocol::{ToolKind, ToolStatus};
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::text;

const MAX_LINES: usize = 2000;
/// The most bytes that are shown of a line, unless it is the only line asked for.
const MAX_LINE: usize = 2000;
const MAX_FILES: usize = 20;

/// Read text with line numbers, an image, a PDF, a notebook or a folder.
#[derive(Default, Deserialize, JsonSchema)]
pub struct ReadFile {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    end_line: Option<usize>,
    /// Of a PDF, such as 3-5
    pages: Option<String>,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const KIND: ToolKind = ToolKind::Read;
    const UNLISTED: &[&str] = &["end_line", "pages"];

    fn title(&self) -> String {
        format!("Read {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        self.read(context, context.budget).map(Action::Done)
    }
}

impl ReadFile {
    pub(super) fn whole(path: &str) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }

    pub(super) fn lines(path: &str, lines: RangeInclusive<usize>) -> Self {
        Self { offset: Some(*lines.start()), end_line: Some(*lines.end()), ..Self::whole(path) }
    }

    /// Reads what is asked for, in about `budget` bytes. The content decides what kind of file it is.
    pub(super) fn read(&self, context: &Context, budget: usize) -> Result<Outcome> {
        let (name, path) = (&self.path, context.readable(&self.path)?);
        if path.is_dir() {
            return Ok(list(&path, false, context, budget));
        }
        let cannot = || format!("cannot read {name}");
        let bytes = project::read_file(&path)
            .with_context(|| format!("{} (grep_search can look inside large files)", cannot()))?
            .unwrap_or_default();
        let (size, file) = (text::bytes(bytes.len() as u64), TextFile::decode(&bytes));
        let show = |content: String| self.show(&context.services.redactor.redact(content), budget);
        if pdf::is_pdf(&bytes) {
            let pages = self.pages.as_deref().map_or(Some(1..=usize::MAX), text::number_range);
            let pages = pages.context("give `pages` as 3, or as 3-5")?;
            return Ok(show(pdf::text_of(bytes, pages).with_context(cannot)?)?.0);
        }
        let Some(file) = file else {
            if attachment::format_of(&bytes).is_none() {
                bail!("{name} is a binary file of {size}. Inspect it with a command if you must");
            }
            let images = vec![attachment::fit(bytes).with_context(cannot)?];
            return Ok(Outcome {
                images,
                ..Outcome::ok("[The image follows]", format!("image, {size}"))
            });
        };
        let (mut outcome, seen) = match Notebook::parse(&path, &file) {
            // The cells are not all of the file, so reading them does not allow overwriting it.
            Some(notebook) => (show(notebook.text())?.0, 0..0),
            None => show(file.text().into_owned())?,
        };
        outcome.seen.push(FileRead::new(&path, &bytes, seen));
        if !file.is_unicode() {
            outcome.output += "\n[Not UTF-8: \u{fffd} stands for other bytes. Edit around them]";
        }
        Ok(outcome)
    }

    /// Numbers the requested lines of `content`. Also returns those that are shown whole, as
    /// [`FileRead::lines`] counts them.
    fn show(&self, content: &str, budget: usize) -> Result<(Outcome, Range<usize>)> {
        let total = content.lines().count();
        let start = self.offset.unwrap_or(1).saturating_sub(1);
        ensure!(start < total.max(1), "{} has only {}", self.path, text::count(total, "line"));

        let limit = self.limit.or(self.end_line.map(|last| last.saturating_sub(start)));
        let asked = limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX).min(total - start);
        let (mut rows, mut size, mut first_cut) = (Vec::new(), 0, None);
        for (index, line) in content.lines().enumerate().skip(start).take(asked.min(MAX_LINES)) {
            // A line that is asked for by itself may use the whole budget.
            let shown = text::head(line, if asked == 1 { budget } else { MAX_LINE.min(budget) });
            let mut row = format!("{}\t{shown}", index + 1);
            size += row.len() + 1;
            if size > budget && !rows.is_empty() {
                break;
            }
            if shown.len() < line.len() {
                row += &format!("… [{} more]", text::bytes((line.len() - shown.len()) as u64));
                first_cut = first_cut.or(Some(index));
            }
            rows.push(row);
        }

        let end = start + rows.len();
        let summary = match rows.len() {
            all if all == total => text::count(total, "line"),
            _ => format!("lines {}–{end} of {total}", start + 1),
        };
        let output = if total == 0 { "[The file is empty]".to_owned() } else { rows.join("\n") };
        let outcome = Outcome::ok(output, summary);
        let seen_to = first_cut.unwrap_or(if end == total { usize::MAX } else { end });
        let outcome = match first_cut {
            _ if rows.len() < asked => {
                outcome.cut(format!("Cut at line {end} of {total}. Go on with offset {}", end + 1))
            }
            Some(line) => outcome.cut(format!(
                "Long lines are cut. See more of one with offset {} and limit 1, or grep_search",
                line + 1
            )),
            None => outcome,
        };
        Ok((outcome, start..seen_to))
    }
}

/// Read several files at once.
#[derive(Deserialize, JsonSchema)]
pub struct ReadMultipleFiles {
    paths: Vec<String>,
}

impl Tool for ReadMultipleFiles {
    const NAME: &str = "read_multiple_files";
    const KIND: ToolKind = ToolKind::Read;

    fn title(&self) -> String {
        format!("Read {}", self.paths.join(", "))
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let expand = |path: String| match path.contains('*') {
            true => GlobSearch::of(&path)
                .files(context)
                .ok()
                .filter(|it| !it.is_empty())
                .unwrap_or(vec![path]),
            false => vec![path],
        };
        let paths = Vec::from_iter(self.paths.into_iter().flat_map(expand));
        let count = paths.len();
        ensure!(
            (1..=MAX_FILES).contains(&count),
            "give between 1 and {MAX_FILES} files, not {count}"
        );
        let mut all = Outcome::failed("", text::count(count, "file"));
        for (index, path) in paths.into_iter().enumerate() {
            let share = context.budget.saturating_sub(all.output.len()) / (count - index);
            all.output += &format!("==> {path} <==\n");
            let one = ReadFile::whole(&path).read(context, share);
            let one = one.unwrap_or_else(|error| Outcome::error(&error));
            all.output += &format!("{}\n\n", one.output);
            all.status = ToolStatus::ok_if(all.is_ok() || one.is_ok());
            all.seen.extend(one.seen);
            all.images.extend(one.images);
            all.truncated = all.truncated.or(one.truncated);
        }
        Ok(Action::Done(all))
    }
}
