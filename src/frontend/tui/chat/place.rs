//! Places in files that the chat names, such as `src/cart.rs:12`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, bail};
use ratatui::text::Line;
use regex::bytes::Regex;

use crate::frontend::tui::wrap::{self, Rich};
use crate::project::Project;

/// Matches a path with a line, as compilers, test runners and models write them: `a.rs:12`,
/// `a.rs:12:5`, `a.rs#L12`, `a.ts(12,5)` and `"a.py", line 12`.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x-u)
        ( (?:[\w./@+~-]|[\x80-\xff])* (?:\.[A-Za-z]\w*|[a-z]file) )
        (?: :(\d+) | \#L(\d+) | \((\d+),\d+\) | ",\ line\ (\d+) )"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// A line of a file, counted from 1. The path is as it was written, and need not exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub path: String,
    pub line: usize,
}

impl Place {
    /// The place that `row` names at `column`, or its first one if no column is given.
    pub fn in_row(row: &Line, column: Option<usize>) -> Option<Self> {
        let text = row.to_string();
        let cell = |offset| wrap::cells(text.split_at(offset).0);
        let is_hit = |at: &Range<usize>| {
            column.is_none_or(|it| (cell(at.start)..cell(at.end)).contains(&it))
        };
        find_all(&text).find(|(at, _)| is_hit(at)).map(|(_, place)| place)
    }

    /// The file that is meant. A name without its folders will do if only one file has it. This blocks.
    pub fn resolve(&self, project: &Project) -> Result<PathBuf> {
        let path = &self.path;
        let found = [project.cwd(), project.root()]
            .map(|it| it.join(path))
            .into_iter()
            .find(|it| it.is_file());
        if let Some(found) = found {
            return Ok(found);
        }
        let mut named = project.suggestions(path);
        named.retain(|it| Path::new(it).ends_with(path.trim_start_matches("./")));
        match &named[..] {
            [] => bail!("There is no file {path}"),
            [only] => Ok(project.cwd().join(only)),
            several => bail!("{path} may be {}", several.join(" or ")),
        }
    }
}

/// Each place in `text`, with its bytes there. A server's address and port are none.
fn find_all(text: &str) -> impl Iterator<Item = (Range<usize>, Place)> {
    PLACE.captures_iter(text.as_bytes()).filter_map(|found| {
        let (all, path) = (found.get(0)?.range(), text.get(found.get(1)?.range())?);
        let line = text.get(found.iter().skip(2).flatten().next()?.range())?.parse().ok()?;
        // A path may follow a mark that is not ASCII, such as an ellipsis or a curly quote.
        let name = path.trim_start_matches(|c: char| !c.is_ascii() && !c.is_alphanumeric());
        let is_address = name.starts_with("//") && !name.starts_with("///");
        let start = all.start + path.len() - name.len();
        (!is_address).then(|| (start..all.end, Place { path: name.to_owned(), line }))
    })
}

/// Underlines the places in `row`, to show that they can be opened.
pub fn underline(row: &mut Line<'static>) {
    // Most rows are spared the search.
    if !row.spans.iter().any(|span| span.content.contains([':', '#', ','])) {
        return;
    }
    let mut rich = Rich::new("", Default::default());
    row.spans.iter().for_each(|span| rich.push(&span.content, span.style));
    let places = Vec::from_iter(find_all(rich.text()).map(|(at, _)| at));
    if !places.is_empty() {
        row.spans =
            wrap::styled(rich.text(), 0..rich.text().len(), |offset| match rich.style_at(offset) {
                style if places.iter().any(|at| at.contains(&offset)) => style.underlined(),
                style => style,
            });
    }
}
