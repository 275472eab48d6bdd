//! Jupyter notebooks: showing their cells as text, and changing a cell while the rest of the JSON
//! stays byte for byte.

use std::ops::Range;
use std::path::Path;

use jsonc_parser::common::Ranged;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::TextFile;
use crate::util::text;

/// How many lines are shown from each end of a cell's output.
const OUTPUT_END: usize = 15;

/// A parsed notebook. Its methods that change a cell return the new file, and leave this value as
/// it is.
pub struct Notebook {
    file: TextFile,
    pub cells: Vec<Cell>,
    /// Where the array of cells is in the file's body.
    array: Range<usize>,
    /// Whether the notebook's format version gives each cell an id.
    has_ids: bool,
}

/// One cell of a [`Notebook`].
pub struct Cell {
    pub source: String,
    value: Value,
    /// Where the cell is in the file's body, and where its source is.
    range: Range<usize>,
    source_range: Range<usize>,
}

impl Notebook {
    pub fn is_name(path: &Path) -> bool {
        path.extension().is_some_and(|ending| ending == "ipynb")
    }

    /// `None` unless `file` is a notebook by its `path` and its content.
    pub fn parse(path: &Path, file: &TextFile) -> Option<Self> {
        let json = str::from_utf8(Self::is_name(path).then(|| file.body())?).ok()?;
        let mut values: Value = serde_json::from_str(json).ok()?;
        let tree =
            jsonc_parser::parse_to_ast(json, &Default::default(), &Default::default()).ok()?;
        let array = tree.value.as_ref()?.as_object()?.get_array("cells")?;
        let mut cells = Vec::new();
        for (node, value) in array.elements.iter().zip(values["cells"].as_array_mut()?) {
            let source = &node.as_object()?.get("source")?.value;
            cells.push(Cell {
                source: joined(&value["source"]),
                value: value.take(),
                range: node.start()..node.end(),
                source_range: source.start()..source.end(),
            });
        }
        let has_ids = values["nbformat_minor"].as_u64() >= Some(5);
        Some(Self { file: file.clone(), cells, array: array.start()..array.end(), has_ids })
    }

    /// The text of any file as a model reads it: the cells of a notebook, and otherwise all of it.
    pub fn cells_or_text(path: &Path, file: &TextFile) -> String {
        Self::parse(path, file).map_or_else(|| file.text().into_owned(), |it| it.text())
    }

    /// Each cell's source under a heading, and then its output, without the middle of a long one.
    pub fn text(&self) -> String {
        let mut shown = String::new();
        for (number, cell) in (1..).zip(&self.cells) {
            shown += &format!("[Cell {number}: {}]\n", cell.kind());
            shown.extend(cell.source.lines().flat_map(|line| [line, "\n"]));
            let outputs =
                cell.value["outputs"].as_array().into_iter().flatten().map(describe_output);
            let output = text::strip_controls(&Vec::from_iter(outputs).join("\n"));
            let lines = output.lines().filter(|line| !line.is_empty());
            let mut rows = Vec::from_iter(lines.map(|line| format!("[Output] {line}\n")));
            if let left_out @ 2.. = rows.len().saturating_sub(2 * OUTPUT_END) {
                rows.splice(
                    OUTPUT_END..OUTPUT_END + left_out,
                    [format!("[{left_out} more lines of output]\n")],
                );
            }
            shown.extend(rows);
        }
        shown
    }

    /// The index of the cell that `name` means: its id, its number from 1, or `cell-N` from 0, as
    /// Claude Code writes it.
    pub fn find(&self, name: &str) -> Option<usize> {
        let by_id = self.cells.iter().position(|cell| cell.value["id"] == name);
        let by_number = || match name.strip_prefix("cell-") {
            Some(index) => index.parse().ok(),
            None => name.parse::<usize>().ok()?.checked_sub(1),
        };
        by_id.or_else(by_number).filter(|&index| index < self.cells.len())
    }

    /// Gives new sources to the cells with these indices, which are in order.
    pub fn with_sources(&self, sources: &[(usize, String)]) -> TextFile {
        let mut body = self.file.body().to_vec();
        for (index, source) in sources.iter().rev() {
            let Cell { value, source_range, .. } = &self.cells[*index];
            let source = if value["source"].is_string() { json!(source) } else { split(source) };
            body.splice(source_range.clone(), self.format(&source, 3).into_bytes());
        }
        self.file.with_body(body)
    }

    /// Changes the kind of the cell at `index`, and its source. It keeps its id and its metadata.
    pub fn with_kind(&self, index: usize, kind: &str, source: &str) -> TextFile {
        let Cell { value, range, .. } = &self.cells[index];
        self.splice(range.clone(), self.format(&completed(value.clone(), kind, source), 2))
    }

    /// Adds a cell that gets the index `index`.
    pub fn with_new_cell(&self, index: usize, kind: &str, source: &str) -> TextFile {
        let mut cell = json!({ "metadata": {} });
        if self.has_ids {
            cell["id"] = format!("{:08x}", fastrand::u32(..)).into();
        }
        let cell = completed(cell, kind, source);
        let (text, separator) = (self.format(&cell, 2), format!(",{}", self.line_break(2)));
        match (index.checked_sub(1).map(|before| &self.cells[before]), self.cells.first()) {
            (Some(before), _) => self.splice(before.range.end..before.range.end, separator + &text),
            (None, Some(first)) => {
                self.splice(first.range.start..first.range.start, text + &separator)
            }
            (None, None) => self.splice(self.array.clone(), self.format(&json!([cell]), 1)),
        }
    }

    pub fn without_cell(&self, index: usize) -> TextFile {
        let Range { start, end } = self.cells[index].range;
        match (index.checked_sub(1).map(|before| &self.cells[before]), self.cells.get(index + 1)) {
            (Some(before), _) => self.splice(before.range.end..end, String::new()),
            (None, Some(after)) => self.splice(start..after.range.start, String::new()),
            (None, None) => self.splice(self.array.clone(), "[]".to_owned()),
        }
    }

    fn splice(&self, range: Range<usize>, json: String) -> TextFile {
        let body = self.file.body();
        self.file.with_body([&body[..range.start], json.as_bytes(), &body[range.end..]].concat())
    }

    /// The file's line ending and one level of its indent. Both are empty if it is all one line.
    fn layout(&self) -> (String, String) {
        let after_brace = self.file.body().trim_ascii_start()[1..].iter();
        let space =
            after_brace.take_while(|byte| byte.is_ascii_whitespace()).map(|&byte| char::from(byte));
        let (ending, indent): (String, String) = space.partition(|c| "\r\n".contains(*c));
        if ending.is_empty() { Default::default() } else { (ending, indent) }
    }

    /// What starts a line that is `depth` levels into the JSON.
    fn line_break(&self, depth: usize) -> String {
        let (ending, indent) = self.layout();
        ending + &indent.repeat(depth)
    }

    /// Writes `value` as the file would have it `depth` levels in.
    fn format(&self, value: &Value, depth: usize) -> String {
        let ((_, indent), mut json) = (self.layout(), Vec::new());
        if self.line_break(0).is_empty() {
            return value.to_string();
        }
        let formatter = PrettyFormatter::with_indent(indent.as_bytes());
        _ = value.serialize(&mut Serializer::with_formatter(&mut json, formatter));
        String::from_utf8_lossy(&json).replace('\n', &self.line_break(depth))
    }
}

impl Cell {
    /// `code`, `markdown` or `raw`.
    pub fn kind(&self) -> &str {
        self.value["cell_type"].as_str().unwrap_or("code")
    }
}

/// `cell` with this kind and source, and with just the fields that the kind allows.
fn completed(mut cell: Value, kind: &str, source: &str) -> Value {
    (cell["cell_type"], cell["source"]) = (kind.into(), split(source));
    let unfit: &[_] =
        if kind == "code" { &["attachments"] } else { &["execution_count", "outputs"] };
    cell.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| !unfit.contains(&&**name)));
    if kind == "code" {
        (cell["execution_count"], cell["outputs"]) = (Value::Null, json!([]));
    }
    cell.sort_all_objects();
    cell
}

/// The text of one output. Of a picture or the like, only the type is given.
fn describe_output(output: &Value) -> String {
    let error =
        output["ename"].as_str().map(|name| format!("{name}: {}", joined(&output["evalue"])));
    let types = output["data"].as_object().into_iter().flat_map(|data| data.keys());
    let others =
        types.filter(|&kind| kind != "text/plain").map(|kind| format!("\n({kind}, not shown)"));
    let text = joined(&output["text"]) + &joined(&output["data"]["text/plain"]);
    [text].into_iter().chain(error).chain(others).collect()
}

/// A text, which a notebook stores either whole or as a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        whole => whole.as_str().unwrap_or_default().to_owned(),
    }
}

fn split(text: &str) -> Value {
    text.split_inclusive('\n').collect()
}
