//! Parsing a patch in Codex's format, which `apply_patch` takes.
//!
//! ```text
//! *** Begin Patch
//! *** Add File: notes.md
//! +A line.
//! *** Update File: cart.py
//! *** Move to: basket.py
//! @@ def total(items):
//!      count = 0
//! -    return count
//! +    return count + 1
//! *** Delete File: old.py
//! *** End Patch
//! ```
//!
//! A hunk has no line numbers. It is found by its old lines, after the lines that `@@` quotes.

use anyhow::{Result, anyhow, bail, ensure};

use super::diff::LineKind;
use crate::util::text;

/// The first line of every patch.
pub const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

/// The part of a patch that is about one file.
#[derive(Debug, PartialEq, Eq)]
pub struct FilePatch<'a> {
    pub path: &'a str,
    pub operation: Operation<'a>,
}

/// What a patch does to a file.
#[derive(Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    /// Creates the file with this content.
    Add(String),
    Delete,
    Update {
        hunks: Vec<Hunk<'a>>,
        move_to: Option<&'a str>,
    },
}

/// One change to a file, with the unchanged lines around it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Hunk<'a> {
    /// Lines that come before the hunk, in order, such as those of its class and its function.
    pub anchors: Vec<&'a str>,
    pub lines: Vec<(LineKind, &'a str)>,
    /// The line at which a header as in a unified diff puts the hunk, counted from 0.
    pub near: Option<usize>,
    /// Whether the hunk's last line is the file's last.
    pub ends_file: bool,
}

impl<'a> Hunk<'a> {
    /// The lines that the hunk expects in the file.
    pub fn old(&self) -> Vec<&'a str> {
        self.without(LineKind::Added)
    }

    /// The lines that take the place of [`Self::old`].
    pub fn replacement(&self) -> Vec<&'a str> {
        self.without(LineKind::Removed)
    }

    fn without(&self, left_out: LineKind) -> Vec<&'a str> {
        self.lines.iter().filter(|(kind, _)| *kind != left_out).map(|&(_, line)| line).collect()
    }
}

/// Parses a whole patch. An error is for the model, and names the line.
pub fn parse(patch: &str) -> Result<Vec<FilePatch<'_>>> {
    let mut lines = (1..).zip(patch.lines());
    // Models wrap a patch in a here-document or a code fence, even where no shell reads it.
    let is_opening = |line: &str| line.starts_with("<<") || line.starts_with("```");
    let first =
        lines.by_ref().map(|(_, line)| line.trim()).find(|it| !it.is_empty() && !is_opening(it));
    ensure!(
        first == Some(BEGIN),
        "a patch must be alone in its call, with `{BEGIN}` as its first line. Run any command separately"
    );

    let mut files: Vec<FilePatch> = Vec::new();
    // An empty line is unchanged text that has lost its space, unless it only sets hunks apart.
    let mut empty_lines = 0;
    loop {
        let Some((number, line)) = lines.next() else { bail!("the patch ends without `{END}`") };
        let is_text = line.starts_with(' ') && files.last().is_some_and(FilePatch::is_update);
        let marker = if is_text { "" } else { line.trim() };
        if line.is_empty() {
            empty_lines += 1;
            continue;
        } else if marker == END {
            break;
        } else if let Some(file) = FilePatch::from_header(marker) {
            files.push(file);
        } else {
            let added = files.last_mut().and_then(|file| file.add_line(line, empty_lines));
            added.ok_or_else(|| {
                anyhow!(
                    "line {number} of the patch does not fit there: `{}`. A file starts with `*** Add \
                     File: `, `*** Update File: ` or `*** Delete File: `. Lines of a new file start \
                     with +, and those of an update with @@, +, - or a space",
                    text::head(line, 120)
                )
            })?;
        }
        empty_lines = 0;
    }

    let is_closing = |line: &str| line.chars().all(|c| c.is_ascii_uppercase() || "_`".contains(c));
    if let Some((number, _)) = lines.find(|(_, line)| !is_closing(line.trim())) {
        bail!("line {number} follows `{END}`. A patch must be alone in its call");
    }
    ensure!(!files.is_empty(), "the patch names no file");
    for FilePatch { path, operation } in &mut files {
        if let Operation::Update { hunks, move_to } = operation {
            hunks.retain(|hunk| !hunk.lines.is_empty());
            ensure!(!hunks.is_empty() || move_to.is_some(), "the update of {path} has no lines");
        }
    }
    Ok(files)
}

impl<'a> FilePatch<'a> {
    fn from_header(line: &'a str) -> Option<Self> {
        let (verb, path) = line.strip_prefix("*** ")?.split_once(" File: ")?;
        let operation = match verb {
            "Add" => Operation::Add(String::new()),
            "Delete" => Operation::Delete,
            "Update" => Operation::Update { hunks: Vec::new(), move_to: None },
            _ => return None,
        };
        Some(Self { path: path.trim(), operation })
    }

    fn is_update(&self) -> bool {
        matches!(self.operation, Operation::Update { .. })
    }

    /// Adds a line that follows `empty_lines` empty ones. `None` if it cannot stand here.
    fn add_line(&mut self, line: &'a str, empty_lines: usize) -> Option<()> {
        let (hunks, move_to) = match &mut self.operation {
            Operation::Delete => return None,
            Operation::Add(content) => {
                content.extend(["\n".repeat(empty_lines).as_str(), line.strip_prefix('+')?, "\n"]);
                return Some(());
            }
            Operation::Update { hunks, move_to } => (hunks, move_to),
        };
        if let Some(path) = line.strip_prefix("*** Move to: ") {
            return move_to.replace(path.trim()).is_none().then_some(());
        }
        let anchor = line.strip_prefix("@@").map(str::trim);
        if hunks.last().is_none_or(|it| it.ends_file || (anchor.is_some() && !it.lines.is_empty()))
        {
            hunks.push(Hunk::default());
        }
        let hunk = hunks.last_mut()?;
        if let Some(anchor) = anchor {
            match unified_start(anchor) {
                Some(line) => hunk.near = Some(line),
                None => hunk.anchors.extend(Some(anchor).filter(|it| !it.is_empty())),
            }
        } else if line.trim_end() == "*** End of File" {
            hunk.ends_file = true;
        } else if !line.starts_with("\\ No newline") {
            let kinds = [LineKind::Context, LineKind::Removed, LineKind::Added];
            let signed =
                kinds.into_iter().find_map(|it| Some((it, line.strip_prefix(it.sign())?)))?;
            let empty_lines = if hunk.lines.is_empty() { 0 } else { empty_lines };
            hunk.lines.extend(std::iter::repeat_n((LineKind::Context, ""), empty_lines));
            hunk.lines.push(signed);
        }
        Some(())
    }
}

/// Where a unified diff's `-3,7 +3,8 @@` puts its hunk, counted from 0.
fn unified_start(header: &str) -> Option<usize> {
    let old = header.strip_prefix('-')?.split_once(" +")?.0;
    let (first, count) = old.split_once(',').unwrap_or((old, "1"));
    // An empty range is named by the line before it.
    Some(first.parse::<usize>().ok()?.saturating_sub(usize::from(count != "0")))
}
