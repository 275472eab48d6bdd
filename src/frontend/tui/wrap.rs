//! Measures text in terminal cells and wraps it into rows, without ever splitting a grapheme.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// The spaces that are drawn for a tab, in any column: there are no tab stops.
pub const TAB: &str = "    ";

/// The number of cells in which `text` is drawn.
pub fn cells(text: &str) -> usize {
    text.graphemes(true).map(grapheme_cells).sum()
}

pub fn grapheme_cells(grapheme: &str) -> usize {
    if grapheme == "\t" { TAB.len() } else { grapheme.width() }
}

/// Where a line that is too long may be broken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Break {
    /// After the row's last space, else at the edge. The space may hang one cell past the edge.
    Words,
    /// At the edge, which suits code.
    Anywhere,
}

/// Breaks `line` into rows of `width` cells, and returns their byte ranges. The ranges cover the
/// whole line, and an empty line has one empty row.
pub fn rows(line: &str, width: usize, at: Break) -> Vec<Range<usize>> {
    let mut rows = Vec::with_capacity(1);
    let mut start = 0;
    if line.len() > width || line.contains('\t') {
        let (mut used, mut after_space) = (0, None);
        for (offset, grapheme) in line.grapheme_indices(true) {
            let (size, is_space) =
                (grapheme_cells(grapheme), at == Break::Words && grapheme == " ");
            while used + size > width + usize::from(is_space) && offset > start {
                let (end, used_before) = after_space.take().unwrap_or((offset, used));
                rows.push(start..end);
                (start, used) = (end, used - used_before);
            }
            used += size;
            if is_space {
                after_space = Some((offset + 1, used));
            }
        }
    }
    rows.push(start..line.len());
    rows
}

/// Turns `range` of `line` into spans. `style` gives each grapheme's style from its byte offset.
pub fn styled(
    line: &str,
    range: Range<usize>,
    style: impl Fn(usize) -> Style,
) -> Vec<Span<'static>> {
    let mut spans: Vec<Span> = Vec::new();
    for (offset, grapheme) in line.get(range.clone()).unwrap_or_default().grapheme_indices(true) {
        let (style, shown) =
            (style(range.start + offset), if grapheme == "\t" { TAB } else { grapheme });
        match spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(shown),
            None => spans.push(Span::styled(shown.to_owned(), style)),
        }
    }
    spans
}

/// Text in several styles, to be wrapped as one.
#[derive(Debug, Clone, Default)]
pub struct Rich {
    text: String,
    /// Each style with the byte at which it starts.
    styles: Vec<(usize, Style)>,
}

impl Rich {
    pub fn new(text: &str, style: Style) -> Self {
        Self { text: text.to_owned(), styles: vec![(0, style)] }
    }

    pub fn push(&mut self, text: &str, style: Style) {
        self.styles.push((self.text.len(), style));
        self.text += text;
    }

    pub fn append(&mut self, other: &Self) {
        self.styles.extend(other.styles.iter().map(|&(at, style)| (self.text.len() + at, style)));
        self.text += &other.text;
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn style_at(&self, offset: usize) -> Style {
        self.styles[self.styles.partition_point(|&(at, _)| at <= offset) - 1].1
    }

    /// Wraps the text at words, and returns the spans of each row.
    pub fn wrap(&self, width: usize) -> Vec<Vec<Span<'static>>> {
        let (mut wrapped, mut start) = (Vec::new(), 0);
        for line in self.text.split('\n') {
            for row in rows(line, width, Break::Words) {
                let hanging = row.end < line.len() && line.as_bytes()[row.end - 1] == b' ';
                let row = row.start..row.end - usize::from(hanging);
                wrapped.push(styled(line, row, |offset| self.style_at(start + offset)));
            }
            start += line.len() + 1;
        }
        wrapped
    }

    /// Wraps the text with `marker` before the first row, and the other rows indented to match.
    pub fn hang(&self, marker: Span<'static>, width: usize) -> Vec<Line<'static>> {
        let indent = marker.width();
        let margins =
            std::iter::once(marker).chain(std::iter::repeat(Span::raw(" ".repeat(indent))));
        let rows = self.wrap(width.saturating_sub(indent).max(1)).into_iter().zip(margins);
        rows.map(|(spans, margin)| std::iter::once(margin).chain(spans).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_cover_the_line_and_fit() {
        let alphabet = ["a", "bc", " ", "漢", "👩‍👩‍👧", "e\u{301}", "\t"];
        let mut rng = fastrand::Rng::with_seed(54);
        for _ in 0..2000 {
            let line: String = (0..rng.usize(..30)).filter_map(|_| rng.choice(alphabet)).collect();
            let width = rng.usize(4..12);
            let pieces: Vec<_> = rows(&line, width, Break::Words)
                .into_iter()
                .filter_map(|row| line.get(row))
                .collect();
            assert_eq!(pieces.concat(), line);
            let fits = |piece: &&str| cells(piece.strip_suffix(' ').unwrap_or(piece)) <= width;
            assert!(pieces.iter().all(fits), "{pieces:?} in {width}");
        }
    }
}
