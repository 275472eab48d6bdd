//! Converting the indentation and spacing of the model's text to the style of the file.

use crate::project::lines;

/// How wide a tab counts when indents are compared.
const TAB: usize = 4;

/// A mapping from the model's indents to the file's, learned from lines that matched except for
/// whitespace.
///
/// For example, if the model quoted with four spaces a line that the file indents with one tab,
/// then a new line with eight spaces gets two tabs.
pub struct Reindent<'a> {
    /// The lines as the model quoted them.
    quoted: &'a [&'a str],
    /// The same lines as they are in the file.
    actual: &'a [&'a [u8]],
    /// The width of each quoted line's indent, with that line's real indent. Sorted, never empty.
    known: Vec<(usize, &'a [u8])>,
    uses_tabs: bool,
}

impl<'a> Reindent<'a> {
    /// `quoted` and `actual` pair up line by line, and are not all blank.
    pub fn new(quoted: &'a [&'a str], actual: &'a [&'a [u8]], file: &[u8]) -> Self {
        let pairs = quoted.iter().zip(actual).filter(|(quoted, _)| !quoted.trim().is_empty());
        let mut known: Vec<_> =
            pairs.map(|(quoted, actual)| (width(quoted.as_bytes()), indent(actual))).collect();
        known.sort_by_key(|&(quoted, _)| quoted);
        let indented = actual.iter().copied().chain(lines(file));
        let first = indented.filter_map(|line| indent(line).first()).next();
        Self { quoted, actual, known, uses_tabs: first == Some(&b'\t') }
    }

    /// The lines of `new` in the file's style. A line that repeats a quoted line gets the file's
    /// own bytes.
    pub fn apply(&self, new: &[&str]) -> Vec<u8> {
        let scale = self.scale(new);
        let mut next_quoted = 0;
        let convert = |(index, line): (usize, &&str)| -> Vec<u8> {
            if let Some(skipped) = self.quoted[next_quoted..].iter().position(|old| old == line) {
                next_quoted += skipped + 1;
                return self.actual[next_quoted - 1].to_vec();
            }
            let code = match line.trim_start_matches([' ', '\t']).as_bytes() {
                [] => return Vec::new(),
                code if new.len() == self.quoted.len() => {
                    respaced(code, self.quoted[index].as_bytes(), self.actual[index])
                }
                code => code.to_vec(),
            };
            [self.indent_for(width(line.as_bytes()), scale), code].concat()
        };
        new.iter().enumerate().map(convert).collect::<Vec<_>>().join(&b'\n')
    }

    /// How many columns of indent in the file correspond to one column in the model's text.
    fn scale(&self, new: &[&str]) -> f64 {
        let (low, high) = (self.known[0], self.known[self.known.len() - 1]);
        if high.0 > low.0 && width(high.1) > width(low.1) {
            return (width(high.1) - width(low.1)) as f64 / (high.0 - low.0) as f64;
        }
        let steps = new.iter().filter(|line| !line.trim().is_empty());
        let step =
            steps.map(|line| width(line.as_bytes()).abs_diff(low.0)).filter(|&w| w > 1).min();
        match step {
            Some(step) if self.uses_tabs => TAB as f64 / step as f64,
            _ => 1.0,
        }
    }

    fn indent_for(&self, given: usize, scale: f64) -> Vec<u8> {
        let nearest = self.known.iter().rfind(|&&(quoted, _)| quoted <= given);
        let &(quoted, actual) = nearest.unwrap_or(&self.known[0]);
        if quoted == given {
            return actual.to_vec();
        }
        let columns =
            (width(actual) as f64 + (given as f64 - quoted as f64) * scale).round() as usize;
        let tabs = if self.uses_tabs { columns / TAB } else { 0 };
        [vec![b'\t'; tabs], vec![b' '; columns - tabs * TAB]].concat()
    }
}

/// Restores the file's spacing in a changed line, wherever `code` repeats a gap that the model
/// misquoted. If the file has `a  = 1` and the model changes `a = 1` to `a = 2`, the result is
/// `a  = 2`.
fn respaced(code: &[u8], quoted: &[u8], actual: &[u8]) -> Vec<u8> {
    let [new, quoted, actual] = [code, quoted.trim_ascii(), actual.trim_ascii()].map(|line| {
        Vec::from_iter(line.chunk_by(|a, b| a.is_ascii_whitespace() == b.is_ascii_whitespace()))
    });
    if new.len() != quoted.len() || !quoted.iter().step_by(2).eq(actual.iter().step_by(2)) {
        return code.to_vec();
    }
    (0..new.len())
        .flat_map(|i| if new[i] == quoted[i] { actual[i] } else { new[i] })
        .copied()
        .collect()
}

fn indent(line: &[u8]) -> &[u8] {
    &line[..line.iter().take_while(|byte| b" \t".contains(byte)).count()]
}

fn width(line: &[u8]) -> usize {
    indent(line).iter().map(|&byte| if byte == b'\t' { TAB } else { 1 }).sum()
}
