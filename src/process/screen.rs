//! The emulated terminal of a background process.

use std::collections::VecDeque;
use std::num::NonZeroU16;

use crate::protocol::{Colour, Screen, TextRun, TextStyle};

/// How many bytes of the latest output are kept for scrolling back.
const HISTORY: usize = 256 << 10;
/// How many rows can be scrolled back at most.
const SCROLLBACK: usize = 2000;

/// What a process has drawn, and where the user has scrolled to in it.
///
/// A row of cells takes some 4 KB. So what has left the screen is kept as the bytes that were printed,
/// and drawn again only while the user is looking at it.
pub struct Emulator {
    parser: vt100::Parser,
    history: VecDeque<u8>,
    past: Option<Past>,
}

/// The history as rows, while the user has scrolled back.
struct Past {
    parser: vt100::Parser,
    /// How many rows the user has scrolled back from the end.
    scrolled_back: usize,
}

impl Emulator {
    pub fn new(columns: u16, rows: u16) -> Self {
        let [columns, rows] = [columns, rows].map(at_least_two);
        Self { parser: vt100::Parser::new(rows, columns, 0), history: VecDeque::new(), past: None }
    }

    /// Takes output from a terminal. What the user has scrolled to stays in view.
    pub fn print(&mut self, bytes: &[u8]) {
        self.parser.process(bytes);
        self.remember(bytes);
        if let Some(Past { parser, scrolled_back }) = &mut self.past {
            let before = parser.screen().scrollback_len();
            parser.process(bytes);
            let after = parser.screen().scrollback_len();
            *scrolled_back = (*scrolled_back + after).saturating_sub(before).min(after);
        }
    }

    /// Adds to the history, and drops whole lines from its start to make room.
    fn remember(&mut self, bytes: &[u8]) {
        let bytes = &bytes[bytes.len().saturating_sub(HISTORY)..];
        if let Some(excess @ 1..) = (self.history.len() + bytes.len()).checked_sub(HISTORY) {
            let rest_of_line = self.history.range(excess..).take(1024).position(|&it| it == b'\n');
            self.history.drain(..excess + rest_of_line.map_or(0, |length| length + 1));
        }
        // Growing by doubling would overshoot the limit.
        let wanted = (self.history.len() + bytes.len()).next_power_of_two();
        self.history.reserve_exact(wanted - self.history.len());
        self.history.extend(bytes);
    }

    /// Draws the history on a new screen.
    fn replay(
        &self,
        (rows, columns): (NonZeroU16, NonZeroU16),
        scrollback: usize,
    ) -> vt100::Parser {
        let mut parser = vt100::Parser::new(rows, columns, scrollback);
        let (first, second) = self.history.as_slices();
        // The history may have lost the sequences that set the modes.
        let modes = self.parser.screen().input_mode_formatted();
        [first, second, modes.as_bytes()].into_iter().for_each(|bytes| parser.process(bytes));
        parser
    }

    /// Takes output from a pipe, adding the carriage returns that a terminal would have added.
    pub fn print_piped(&mut self, bytes: &[u8]) {
        for line in crate::project::lines(bytes) {
            self.print(line);
            self.print(if line.ends_with(b"\n") { b"\r" } else { b"" });
        }
    }

    /// Scrolls back if `by` is negative, and towards the end if it is positive.
    pub fn scroll(&mut self, by: isize) {
        let (screen, past) = (self.parser.screen(), self.past.take());
        let from = past.as_ref().map_or(0, |past| past.scrolled_back);
        let wanted = from.saturating_add_signed(by.saturating_neg());
        if wanted > 0 && !screen.alternate_screen() {
            let parser =
                past.map_or_else(|| self.replay(screen.size(), SCROLLBACK), |it| it.parser);
            let scrolled_back = wanted.min(parser.screen().scrollback_len());
            self.past = (scrolled_back > 0).then_some(Past { parser, scrolled_back });
        }
    }

    /// Changes the size, and returns the columns and rows that were set.
    pub fn resize(&mut self, columns: u16, rows: u16) -> [u16; 2] {
        let [columns, rows] = [columns, rows].map(at_least_two);
        let screen = self.parser.screen();
        // A narrower screen cuts long lines off. Printed afresh, they wrap.
        if columns < screen.size().1 && !screen.alternate_screen() {
            self.parser = self.replay((rows, columns), 0);
        }
        // Shrinking drops rows from the bottom, where the latest output is, so that scrolls up first.
        let screen = self.parser.screen();
        let (row, column) = screen.cursor_position();
        if let Some(excess @ 1..) =
            (row + 1).checked_sub(rows.get()).filter(|_| !screen.alternate_screen())
        {
            self.parser.process(format!("\x1b[{excess}S\x1b[{rows};{}H", column + 1).as_bytes());
        }
        self.parser.screen_mut().set_size(rows, columns);
        if let Some(past) = self.past.take() {
            self.scroll(-past.scrolled_back.cast_signed());
        }
        [columns.get(), rows.get()]
    }

    /// The lines of the screen that are not blank, at the end of the output.
    pub fn latest_lines(&self) -> Vec<String> {
        let contents = self.parser.screen().contents();
        contents.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect()
    }

    /// What is in view now.
    pub fn screen(&mut self) -> Screen {
        let (screen, scrolled_back) = match &mut self.past {
            Some(past) => (past.parser.screen_mut(), past.scrolled_back),
            None => (self.parser.screen_mut(), 0),
        };
        screen.set_scrollback(scrolled_back);
        let rows = 0..u16::from(screen.size().0);
        let runs = rows.flat_map(|row| runs_of(screen, row)).collect();
        screen.set_scrollback(0);
        Screen {
            runs,
            cursor: screen.cursor_position(),
            scrolled_back,
            application_cursor: screen.application_cursor(),
            bracketed_paste: screen.bracketed_paste(),
        }
    }
}

fn runs_of(screen: &vt100::Screen, row: u16) -> Vec<TextRun> {
    let mut runs = Vec::<TextRun>::new();
    let cells = (0..).map_while(|column| Some((column, screen.cell(row, column)?)));
    for (column, cell) in cells.filter(|(_, cell)| !cell.is_wide_continuation()) {
        let (text, style) = (if cell.has_contents() { cell.contents() } else { " " }, style(cell));
        match runs.last_mut().filter(|run| run.style == style) {
            Some(run) => run.text += text,
            None => runs.push(TextRun { row, column, text: text.to_owned(), style }),
        }
    }
    if let Some(last) = runs.last_mut().filter(|run| run.style == TextStyle::default()) {
        last.text.truncate(last.text.trim_end_matches(' ').len());
    }
    runs.retain(|run| !run.text.is_empty());
    runs
}

fn style(cell: &vt100::Cell) -> TextStyle {
    let colour = |colour| match colour {
        vt100::Color::Default => Colour::Default,
        vt100::Color::Idx(index) => Colour::Indexed(index),
        vt100::Color::Rgb(red, green, blue) => Colour::Rgb(red, green, blue),
    };
    TextStyle {
        foreground: colour(cell.fgcolor()),
        background: colour(cell.bgcolor()),
        bold: cell.bold(),
        dim: cell.dim(),
        italic: cell.italic(),
        underline: cell.underline(),
        inverse: cell.inverse(),
    }
}

/// A wide character needs two cells.
fn at_least_two(cells: u16) -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add(cells.max(2) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(emulator: &mut Emulator) -> Vec<String> {
        emulator.screen().runs.into_iter().map(|run| run.text).collect()
    }

    #[test]
    fn what_has_left_the_screen_can_be_scrolled_to() {
        let mut emulator = Emulator::new(20, 3);
        (0..100_000).for_each(|line| emulator.print_piped(format!("line {line}\n").as_bytes()));
        assert!(emulator.history.capacity() <= HISTORY && emulator.past.is_none());
        emulator.scroll(-1000);
        assert_eq!(rows(&mut emulator), ["line 98998", "line 98999", "line 99000"]);
        emulator.scroll(isize::MIN + 1);
        assert_eq!(emulator.screen().scrolled_back, SCROLLBACK);
        emulator.scroll(isize::MAX);
        assert_eq!(rows(&mut emulator), ["line 99998", "line 99999"]);
        assert!(emulator.past.is_none());
    }

    #[test]
    fn a_narrower_screen_wraps_lines_and_keeps_their_colours() {
        let mut emulator = Emulator::new(20, 4);
        emulator.print(b"\x1b[31mquince jelly\r\n");
        emulator.resize(6, 4);
        assert_eq!(rows(&mut emulator), ["quince", " jelly"]);
        assert_eq!(emulator.screen().runs[1].style.foreground, Colour::Indexed(1));
    }
}
