//! The tools that read text files. Each read records which lines the model has seen.

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::history::conversation::FileRead;
use crate::project::{self, TextFile};
use crate::protocol::{ToolKind, ToolStatus};
use crate::tools::{Action, Context, Outcome, Tool};
use crate::util::text;

const MAX_LINES: usize = 2000;
/// The most bytes that are shown of a line, unless it is the only line asked for.
const MAX_LINE: usize = 2000;
const MAX_FILES: usize = 20;

/// Read a text file. Each line is shown after its number and a tab, which are not in the file.
#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const KIND: ToolKind = ToolKind::Read;
    const CORE: bool = true;

    fn title(&self) -> String {
        format!("Read {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        self.read(context, context.budget).map(Action::Done)
    }
}

impl ReadFile {
    pub(super) fn whole(path: &str) -> Self {
        Self { path: path.to_owned(), offset: None, limit: None }
    }

    pub(super) fn lines(path: &str, lines: std::ops::RangeInclusive<usize>) -> Self {
        Self { offset: Some(*lines.start()), limit: Some(lines.count()), ..Self::whole(path) }
    }

    /// Reads the requested lines, numbered and redacted, in about `budget` bytes. Besides the
    /// project's files, the log of a command's long output can be read.
    pub(super) fn read(&self, context: &Context, budget: usize) -> Result<Outcome> {
        let name = &self.path;
        let path = match context.jobs.has_log(name.as_ref()) {
            true => name.into(),
            false => context.existing(name)?.to_path_buf(),
        };
        ensure!(!path.is_dir(), "{name} is a folder. Use list_files");
        let bytes = project::read_file(&path)
            .with_context(|| {
                format!("cannot read {name} (grep_search can look inside large files)")
            })?
            .unwrap_or_default();
        let Some(file) = TextFile::decode(&bytes) else {
            let size = text::bytes(bytes.len() as u64);
            bail!("{name} is a binary file of {size}. Inspect it with a command if you must");
        };
        let content = context.services.redactor.redact(file.text().into_owned());
        let total = content.lines().count();
        let start = self.offset.unwrap_or(1).saturating_sub(1);
        ensure!(start < total.max(1), "{name} has only {}", text::count(total, "line"));

        let asked = self.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX).min(total - start);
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
        let mut outcome = Outcome::ok(output, summary);
        let seen_to = first_cut.unwrap_or(if end == total { usize::MAX } else { end });
        outcome.seen.push(FileRead::new(&path, &bytes, start..seen_to));
        if !file.is_unicode() {
            outcome.output += "\n[Not UTF-8: \u{fffd} stands for other bytes. Edit around them]";
        }
        Ok(match first_cut {
            _ if rows.len() < asked => {
                outcome.cut(format!("Cut at line {end} of {total}. Go on with offset {}", end + 1))
            }
            Some(line) => outcome.cut(format!(
                "Long lines are cut. See more of one with offset {} and limit 1, or grep_search",
                line + 1
            )),
            None => outcome,
        })
    }
}

/// Read several text files at once.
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
        let count = self.paths.len();
        ensure!((1..=MAX_FILES).contains(&count), "give between 1 and {MAX_FILES} paths");
        let mut all = Outcome::failed("", text::count(count, "file"));
        for (index, path) in self.paths.into_iter().enumerate() {
            let share = context.budget.saturating_sub(all.output.len()) / (count - index);
            all.output += &format!("==> {path} <==\n");
            let one = ReadFile::whole(&path).read(context, share);
            let one = one.unwrap_or_else(|error| Outcome::error(&error));
            all.output += &format!("{}\n\n", one.output);
            all.status = ToolStatus::ok_if(all.is_ok() || one.is_ok());
            all.seen.extend(one.seen);
            all.truncated = all.truncated.or(one.truncated);
        }
        Ok(Action::Done(all))
    }
}
