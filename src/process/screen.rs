//! The emulated terminal of a background process.

use std::num::NonZeroU16;

use crate::protocol::{Colour, Screen, TextRun, TextStyle};

/// How many rows are kept above the screen.
const SCROLLBACK: usize = 2000;

/// What a process has drawn, and where the user has scrolled to in it.
pub struct Emulator {
    parser: vt100::Parser,
    /// How many rows the user has scrolled back from the end.
    scrolled_back: usize,
}

impl Emulator {
    pub fn new(columns: u16, rows: u16) -> Self {
        let [columns, rows] = [columns, rows].map(at_least_two);
        Self { parser: vt100::Parser::new(rows, columns, SCROLLBACK), scrolled_back: 0 }
    }

    /// Takes output from a terminal. What the user has scrolled to stays in view.
    pub fn print(&mut self, bytes: &[u8]) {
        let before = self.parser.screen().scrollback_len();
        self.parser.process(bytes);
        if self.scrolled_back > 0 {
            let after = self.parser.screen().scrollback_len();
            self.scrolled_back = (self.scrolled_back + after).saturating_sub(before).min(after);
        }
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
        let wanted = self.scrolled_back.saturating_add_signed(by.saturating_neg());
        self.scrolled_back = wanted.min(self.parser.screen().scrollback_len());
    }

    /// Changes the size, and returns the columns and rows that were set. `printed` gives the process's
    /// output as plain text, in case that has to be printed again.
    pub fn resize(
        &mut self,
        columns: u16,
        rows: u16,
        printed: impl FnOnce() -> String,
    ) -> [u16; 2] {
        let [columns, rows] = [columns, rows].map(at_least_two);
        // A narrower screen cuts long lines off. Printed afresh they wrap, but lose their colours.
        let screen = self.parser.screen();
        let narrows = columns < at_least_two(screen.size().1.into()) && !screen.alternate_screen();
        let printed = if narrows { printed() } else { String::new() };
        if printed.lines().any(|line| line.chars().count() > usize::from(columns.get())) {
            *self = Self::new(columns.get(), rows.get());
            self.print_piped(printed.as_bytes());
        }
        // Shrinking drops rows from the bottom, where the latest output is, so that scrolls up first.
        let screen = self.parser.screen();
        let (row, column) = screen.cursor_position();
        if let Some(excess @ 1..) =
            (row + 1).checked_sub(rows.get()).filter(|_| !screen.alternate_screen())
        {
            self.print(format!("\x1b[{excess}S\x1b[{rows};{}H", column + 1).as_bytes());
        }
        self.parser.screen_mut().set_size(rows, columns);
        [columns.get(), rows.get()]
    }

    /// The lines of the screen that are not blank, at the end of the output.
    pub fn latest_lines(&self) -> Vec<String> {
        let contents = self.parser.screen().contents();
        contents.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect()
    }

    /// What is in view now.
    pub fn screen(&mut self) -> Screen {
        let screen = self.parser.screen_mut();
        screen.set_scrollback(self.scrolled_back);
        let rows = 0..u16::from(screen.size().0);
        let runs = rows.flat_map(|row| runs_of(screen, row)).collect();
        screen.set_scrollback(0);
        Screen {
            runs,
            cursor: screen.cursor_position(),
            scrolled_back: self.scrolled_back,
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
