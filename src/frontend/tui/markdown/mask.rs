//! Hiding from the parser the characters that it would take for markup, and drop, where a model
//! means them as text.
//!
//! Each is replaced by a control character of the same length. The source has none of its own, and
//! [`unmask`] puts the characters back once the text is parsed.

use pulldown_cmark::{Event, Options, Parser, Tag};

const BACKSLASH: char = '\x01';
const PIPE: char = '\x02';
const COLON: char = '\x03';
const ANGLE: char = '\x04';
const AMPERSAND: char = '\x05';

/// Returns `source` with its ambiguous characters hidden.
pub fn mask(source: &str, options: Options) -> String {
    let words: String = source.split_inclusive(char::is_whitespace).map(mask_backslashes).collect();
    // `[1]: url` and `[^1]: note` would be definitions, which are not shown.
    let text = words.replace("]:", &format!("]{COLON}"));
    // `>= 3` and a Python prompt would be quotes.
    let text = text.replace(">=", &format!("{ANGLE}=")).replace(">>> ", &format!("{ANGLE}>> "));
    // An entity is shown as it is written, like a tag.
    let text = text.replace('&', &AMPERSAND.to_string());
    if !text.contains('|') {
        return text;
    }
    mask_surplus_cells(text.split_inclusive('\n').map(mask_pipes_in_code).collect(), options)
}

/// Decodes, in masked text that is not code, the two entities with which tables are laid out.
pub fn decode_layout(text: &str) -> String {
    text.replace(&format!("{AMPERSAND}nbsp;"), "\u{a0}").replace(&format!("{AMPERSAND}#124;"), "|")
}

/// Puts the hidden characters back. In a table, `\|` stands for `|`, even in code.
pub fn unmask(text: &str, is_in_table: bool) -> String {
    let original = |letter| match letter {
        BACKSLASH => '\\',
        PIPE => '|',
        COLON => ':',
        ANGLE => '>',
        AMPERSAND => '&',
        other => other,
    };
    let text = text.replace(&format!("{BACKSLASH}{PIPE}"), if is_in_table { "|" } else { "\\|" });
    text.chars().map(original).collect()
}

/// Leaves a word its escapes only if they are clearly such, as in `snake\_case` and `\*`. Those of
/// `C:\src\.git`, `pkg\__init__.py`, `\\host` and `\(x\)` are text.
fn mask_backslashes(word: &str) -> String {
    if !word.contains('\\') {
        return word.to_owned();
    }
    let word = word.replace("\\|", &format!("{BACKSLASH}{PIPE}"));
    let is_escape = |rest: &str| {
        rest.starts_with(['*', '_', '`', '#', '~', '$'])
            && !["__", "**", "*."].iter().any(|start| rest.starts_with(start))
    };
    let (start, rest) = word.split_once('\\').unwrap_or_default();
    let is_path =
        start.ends_with([':', '.', '~', '%']) || (!start.is_empty() && rest.trim_end() == "*");
    let are_escapes = !is_path && rest.split('\\').all(is_escape);
    if are_escapes { word } else { word.replace('\\', &BACKSLASH.to_string()) }
}

/// Hides each `|` in a code span, which would end a table's cell.
fn mask_pipes_in_code(line: &str) -> String {
    let runs: Vec<_> = line.as_bytes().chunk_by(|a, b| (*a == b'`') == (*b == b'`')).collect();
    let (mut masked, mut span_end) = (String::new(), 0);
    for (index, run) in runs.iter().enumerate() {
        let text = String::from_utf8_lossy(run);
        if index >= span_end && run[0] == b'`' {
            let length = runs[index + 1..].iter().position(|later| later == run);
            span_end = length.map_or(0, |length| index + length + 2);
        }
        masked +=
            &if index < span_end { text.replace('|', &PIPE.to_string()).into() } else { text };
    }
    masked
}

/// Joins the cells that a row has beyond those of its heading to its last cell.
fn mask_surplus_cells(mut text: String, options: Options) -> String {
    let (mut columns, mut surplus) = (0, Vec::new());
    for (event, range) in Parser::new_ext(&text, options).into_offset_iter() {
        match event {
            Event::Start(Tag::Table(alignments)) => columns = alignments.len(),
            Event::Start(Tag::TableRow) => {
                let row = text.get(range.clone()).unwrap_or_default().trim_end();
                let first = row.len() - row.trim_start().len();
                let pipes = row.match_indices('|').map(|(at, _)| at);
                let inner = pipes.filter(|&at| at != first && at + 1 != row.len());
                surplus.extend(inner.skip(columns - 1).map(|at| range.start + at));
            }
            _ => {}
        }
    }
    surplus.into_iter().for_each(|at| text.replace_range(at..=at, &PIPE.to_string()));
    text
}
