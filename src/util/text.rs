//! Helpers for text: cutting it without splitting a character, making untrusted text safe to print,
//! and formatting numbers for people.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// The text of a file's `bytes`, with plain line feeds.
pub fn decode_lf(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// Returns the longest start of `text` that fits in `max` bytes.
pub fn head(text: &str, max: usize) -> &str {
    text.split_at(text.floor_char_boundary(max)).0
}

/// Returns the longest end of `text` that fits in `max` bytes.
pub fn tail(text: &str, max: usize) -> &str {
    text.split_at(text.ceil_char_boundary(text.len().saturating_sub(max))).1
}

/// How many terminal cells `text` takes.
pub fn width(text: &str) -> usize {
    text.width()
}

/// Fits `text` into `columns` terminal cells, and ends it with `…` if it was cut.
pub fn ellipsize(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let Some(mut room) = columns.checked_sub(1) else { return "".into() };
    let fitting = text.graphemes(true).take_while(|grapheme| {
        room.checked_sub(grapheme.width()).map(|left| room = left).is_some()
    });
    fitting.chain(["…"]).collect::<String>().into()
}

/// Returns `text` as one printable line of at most `columns` cells, for titles and lists.
pub fn one_line(text: &str, columns: usize) -> String {
    let printable = strip_controls(head(text.trim_start(), columns.saturating_mul(16)));
    let words: Vec<_> = printable.split_whitespace().collect();
    ellipsize(&words.join(" "), columns).into_owned()
}

/// Returns the text of a numbered list item: "Add the test" for the line "2. Add the test".
pub fn list_item(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let text = rest.strip_prefix(". ").or(rest.strip_prefix(") "))?;
    (rest.len() < line.len()).then(|| text.trim())
}

/// Reads a path that the user typed. It may be quoted as for a shell, which terminals do when a
/// file is dropped on them, and may begin with `~/` or with the `@` of a mention.
pub fn typed_path(typed: &str) -> std::path::PathBuf {
    let word = shlex::split(typed).filter(|words| words.len() == 1).map(|words| words.concat());
    let path = word.as_deref().unwrap_or(typed);
    match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => path.strip_prefix('@').unwrap_or(path).into(),
    }
}

/// Formats a number with a noun whose plural is regular: "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lists the first `most` names and counts the rest: "a, b and 3 more".
pub fn some_of(names: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut names = names.into_iter();
    let named = names.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}

/// Formats a size in units of 1024: "812 B", "3.4 MB".
pub fn bytes(size: u64) -> String {
    let units = [("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)];
    match units.into_iter().find(|&(_, unit)| size >= unit) {
        Some((name, unit)) if size.is_multiple_of(unit) => format!("{} {name}", size / unit),
        Some((name, unit)) => format!("{:.1} {name}", size as f64 / unit as f64),
        None => format!("{size} B"),
    }
}

/// Formats how long ago something happened: "just now", "5 min ago".
pub fn age(seconds: i64) -> String {
    if seconds < 60 { "just now".to_owned() } else { format!("{} ago", duration(seconds)) }
}

/// Formats a length of time in its largest whole unit: "40 s", "5 min", "2 days".
pub fn duration(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min", seconds / 60),
        3600..86_400 => format!("{} h", seconds / 3600),
        _ => count(seconds as usize / 86_400, "day"),
    }
}

/// `text` as somebody would type it who sees it: composed, with ASCII spaces, dashes and quotes.
pub fn plain(text: &str) -> String {
    let typed = |c| match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        other => other,
    };
    text.nfkc().map(typed).collect()
}

/// Parses `3` or `3-5`.
pub fn number_range(text: &str) -> Option<std::ops::RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
}

/// Whether `word` is in `list`, whose words are separated by spaces.
pub fn among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Returns the candidate that `typo` most likely meant, if any is close.
pub fn nearest<'a>(typo: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(typo, candidate), candidate))
        .filter(|&(likeness, _)| likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Removes escape sequences and control characters from `text`. Tabs and line feeds stay.
pub fn strip_controls(text: &str) -> String {
    Stripper::default().push(text)
}

/// Like [`strip_controls`], but keeps the sequences that set a colour or another style.
pub fn strip_all_but_styles(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut kept = strip_controls(pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        kept += &match rest.starts_with('m') {
            true => format!("\x1b[{}", strip_controls(piece)),
            false => strip_controls(&format!("\x1b[{piece}")),
        };
    }
    kept
}

/// The state of [`strip_controls`] for text that arrives in pieces, which may split a sequence.
///
/// A line feed ends any sequence, so one that is never terminated hides a line at most.
#[derive(Debug, Default, Clone, Copy)]
pub enum Stripper {
    /// Outside any sequence.
    #[default]
    Text,
    /// After `ESC`.
    Escape,
    /// After `ESC [`, up to a final letter.
    Csi,
    /// After `ESC ]` or another opener of a string, up to a bell or a string terminator.
    Payload,
}

impl Stripper {
    /// Returns the printable part of the next `piece`.
    pub fn push(&mut self, piece: &str) -> String {
        let mut printable = String::with_capacity(piece.len());
        printable.extend(piece.chars().filter(|&c| self.keeps(c)));
        printable
    }

    fn keeps(&mut self, c: char) -> bool {
        use Stripper::*;
        let (next, keep) = match (*self, c) {
            (_, '\n') => (Text, true),
            (_, '\x1b') => (Escape, false),
            (Text, '\u{9b}') | (Escape, '[') => (Csi, false),
            (Text, '\u{9d}') | (Escape, ']' | 'P' | 'X' | '^' | '_') => (Payload, false),
            (Text, _) => (Text, c == '\t' || !c.is_control()),
            (Escape, ' '..='/') | (Csi, ' '..='?') => (*self, false),
            (Escape | Csi, _) | (Payload, '\x07' | '\u{9c}') => (Text, false),
            (Payload, _) => (Payload, false),
        };
        *self = next;
        keep
    }
}

/// Spells out every character of `text` that could hide or reorder others, as `<U+202E>`.
///
/// Reviews use this in place of stripping: the user must see all of what they approve.
pub fn reveal(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let spell = |c| if is_hidden(c) { format!("<U+{:04X}>", u32::from(c)) } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// Makes a file's name printable as [`reveal`] does, and also spells out line feeds and tabs.
pub fn file_name(name: &str) -> String {
    reveal(name).replace('\n', "<U+000A>").replace('\t', "<U+0009>")
}

fn is_hidden(c: char) -> bool {
    let invisible = matches!(c,
        '\u{a0}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
        | '\u{2000}'..='\u{200f}' | '\u{2028}'..='\u{202f}' | '\u{205f}'..='\u{206f}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0d}' | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}'
        | '\u{e0000}'..='\u{e01ef}');
    invisible || (c.is_control() && c != '\t' && c != '\n')
}

/// A code block that nothing in `text` can close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// Whether `c` is a space outside ASCII, such as the no-break space in text that was copied from a web
/// page. It looks like a plain space, but a shell does not split words at it.
pub fn is_unusual_space(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strips_sequences_wherever_a_stream_is_split() {
        let dirty =
            "a\x1b[31;1mé\x1b]52;c;aGk=\x07b\x1b]0;t\x1b\\\r\n\x1b(B\u{9b}2J漢\x08\t\x1b]open\nz";
        for at in 0..=dirty.len() {
            let (first, second) = dirty.split_at(dirty.floor_char_boundary(at));
            let mut stripper = Stripper::default();
            assert_eq!(stripper.push(first) + &stripper.push(second), "aéb\n漢\t\nz");
        }
    }

    #[test]
    fn no_limit_splits_a_character() {
        let alphabet = ["a", "é", "漢", "👩‍👩‍👧", "e\u{301}", " ", "\n"];
        let mut rng = fastrand::Rng::with_seed(55);
        for _ in 0..200 {
            let text: String = (0..rng.usize(..12)).filter_map(|_| rng.choice(alphabet)).collect();
            for limit in 0..text.len() + 2 {
                assert!(text.starts_with(head(&text, limit)) && head(&text, limit).len() <= limit);
                assert!(text.ends_with(tail(&text, limit)) && tail(&text, limit).len() <= limit);
                assert!(one_line(&text, limit).width() <= limit);
            }
        }
    }

    #[test]
    fn reveals_what_would_hide_text() {
        assert_eq!(reveal("ls\r\x1b[2K\u{202e}é\t"), "ls<U+000D><U+001B>[2K<U+202E>é\t");
    }
}
