//! A call's output as rows: in its own colours, and in brief with the lines that say what failed.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ansi_to_tui::IntoText;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span, Text};
use regex::bytes::Regex;

use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::wrap::Rich;
use crate::util::text;

/// How many of the last lines show in brief.
const LAST_LINES: usize = 6;
/// How many of the last lines show in brief after lines that say what failed.
const LAST_LINES_OF_FAILURE: usize = 3;
/// How many lines that say what failed show in brief.
const FAILING_LINES: usize = 8;

/// Matches a line in which a compiler or a test runner says what failed, or where.
static FAILING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        (?i: \b(error|fatal)\b \s* (:|\[|[A-Z]+\d+:) ) | \b[A-Z]\w*(Error|Exception)\b
        | \b(FAIL|FAILED|ERROR)\b | \bpanic(:|ked\b) | (?i:\bassert(ion)?\b.*\bfailed\b)
        | ^\s* (E\s{2,} | not\ ok\b | -->\  | (left|right|Expected|Received): | ✗ | ✕ | × | ✖ )";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether the output has more lines than show in brief.
pub fn is_long(output: &str) -> bool {
    output.lines().nth(LAST_LINES + 1).is_some() || output.lines().any(|line| line.len() > 60)
}

/// The rows of all of `output`. If it is of a command that `has_failed`, failing lines stand out.
pub fn in_full(output: &str, has_failed: bool, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let rows = |line: &Line| styled(line, has_failed && is_failing(line), theme).wrap(width);
    parse(output, theme).iter().flat_map(rows).map(Line::from).collect()
}

/// The last lines of a command's `output`. If it `has_failed`, the first lines that say why come
/// before them.
pub fn in_brief(output: &str, has_failed: bool, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let mut lines = parse(output, theme);
    // The call's summary gives the status that ends the output.
    let is_status = |line: &mut Line| {
        let line = line.to_string();
        ["[exit code", "[process "].iter().any(|it| line.starts_with(it)) || line.trim().is_empty()
    };
    while lines.pop_if(is_status).is_some() {}

    let failing = (0..lines.len()).filter(|&index| has_failed && is_failing(&lines[index]));
    let failing = BTreeSet::from_iter(failing);
    let last = if failing.is_empty() { LAST_LINES } else { LAST_LINES_OF_FAILURE };
    let first_of_last = if lines.len() <= LAST_LINES + 1 { 0 } else { lines.len() - last };
    let shown = failing
        .range(..first_of_last)
        .take(FAILING_LINES)
        .copied()
        .chain(first_of_last..lines.len());
    let shown = Vec::from_iter(shown);

    let hidden = lines.len() - shown.len();
    let note = Line::styled(format!("… {}", text::count(hidden, "more line")), theme.muted);
    let mut rows = Vec::new();
    for index in shown {
        rows.extend((index == first_of_last && hidden > 0).then(|| note.clone()));
        let is_failing = failing.contains(&index);
        rows.extend(cut(
            &styled(&lines[index], is_failing, theme),
            if failing.first() == Some(&index) { 3 } else { 1 },
            width,
            theme,
        ));
    }
    rows
}

fn parse(output: &str, theme: &Theme) -> Vec<Line<'static>> {
    let coloured = (output.contains('\x1b') && theme.has_colour()).then(|| output.into_text().ok());
    coloured.flatten().unwrap_or_else(|| Text::raw(text::strip_controls(output))).lines
}

fn is_failing(line: &Line) -> bool {
    FAILING.is_match(line.to_string().as_bytes())
}

/// `line` in its own styles. What has no colour gets the theme's.
fn styled(line: &Line, is_failing: bool, theme: &Theme) -> Rich {
    let base = if is_failing { theme.error } else { theme.muted };
    let mut rich = Rich::new("", base);
    for Span { content, style } in &line.spans {
        let [fg, bg] = [style.fg, style.bg].map(|colour| colour.filter(|&it| it != Color::Reset));
        // Output must not hide its own text, nor blink.
        let add_modifier =
            style.add_modifier & (Modifier::BOLD | Modifier::ITALIC | Modifier::UNDERLINED);
        let own = Style { fg, bg, add_modifier, ..Style::new() };
        rich.push(content, if fg.or(bg).is_some() { own } else { base.patch(own) });
    }
    rich
}

/// The first `most` rows of a line, with `…` at the end if there are more.
fn cut(line: &Rich, most: usize, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let mut rows = line.wrap(width.saturating_sub(1).max(1));
    if rows.len() > most {
        rows.truncate(most);
        rows[most - 1].push(Span::styled("…", theme.muted));
    }
    rows.into_iter().map(Line::from).collect()
}
