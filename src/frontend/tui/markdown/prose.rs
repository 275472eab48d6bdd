//! Rendering Markdown other than fenced code into wrapped, styled rows.
//!
//! The parser's inline events collect in one piece of styled text. At the end of each block, that
//! text is wrapped, and each row is put behind the margins of the open quotes and list items.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};

use super::code::caption;
use super::literal;
use super::mask::{decode_layout, mask, unmask};
use super::table::Table;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::wrap::Rich;

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// The cells that are left for text, however deeply it is nested.
const MIN_ROOM: usize = 8;

/// Renders `source` as rows of `width` cells.
pub fn render(source: &str, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    // Text that continues a list item after a code block is indented. The indentation becomes a
    // margin, or the parser could take the text for an indented code block.
    let indent = source.bytes().take_while(|&byte| byte == b' ').count();
    let margin = " ".repeat(indent);
    let source: String =
        source.split_inclusive('\n').map(|l| l.strip_prefix(&margin).unwrap_or(l)).collect();
    let source = &mask(&source, OPTIONS);
    let mut writer = Writer { source, theme, width, page: Page::default() };
    writer.page.margins.push(Margin::hanging(margin.into()));
    for (event, range) in Parser::new_ext(source, OPTIONS).into_offset_iter() {
        writer.event(event, range);
    }
    writer.flush();
    writer.page.rows
}

struct Writer<'a> {
    source: &'a str,
    theme: &'a Theme,
    width: usize,
    page: Page,
}

/// The finished rows, and the state of the elements that are still open.
#[derive(Default)]
struct Page {
    rows: Vec<Line<'static>>,
    /// The paragraph or cell being written.
    text: Rich,
    /// The combined style at each open tag, the innermost last.
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// For each open tag that is not meant as markup, the text that closes it.
    closers: Vec<Option<String>>,
    /// How many lists are open.
    lists: usize,
    /// Each open link's address, and the offset in `text` at which its label starts.
    links: Vec<(String, usize)>,
    table: Option<Table>,
    /// Whether a blank row must go before the next block.
    needs_blank_row: bool,
}

/// The prefix of each row inside a quote or a list item.
struct Margin {
    /// The prefix of the first row, such as a bullet, until it has been used.
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

impl Margin {
    /// Returns a margin with `marker` on the first row, and as many spaces on the others.
    fn hanging(marker: Span<'static>) -> Self {
        Self { rest: " ".repeat(marker.width()).into(), first: Some(marker) }
    }
}

impl Writer<'_> {
    fn event(&mut self, event: Event, range: Range<usize>) {
        match event {
            Event::Start(tag) => {
                let literal = literal::delimiters(&tag, self.source, range.clone());
                self.page.closers.push(literal.map(|(_, closer)| closer.to_owned()));
                match literal {
                    Some((opener, _)) => self.write(opener, Style::new()),
                    None => self.open(tag, self.source.get(range).unwrap_or_default()),
                }
            }
            Event::End(tag) => match self.page.closers.pop().flatten() {
                Some(closer) => self.write(&closer, Style::new()),
                None => self.close(tag),
            },
            // A cell has no other way to break a line.
            Event::InlineHtml(tag)
                if self.page.table.is_some() && ["<br>", "<br/>", "<br />"].contains(&&*tag) =>
            {
                self.write("\n", Style::new())
            }
            Event::Code(code) => self.write(&code, self.theme.code),
            Event::Text(text) if self.page.table.is_some() => {
                self.write(&decode_layout(&text), Style::new())
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(&text, Style::new())
            }
            Event::SoftBreak | Event::HardBreak => self.write("\n", Style::new()),
            Event::TaskListMarker(done) => {
                self.write(if done { "[x] " } else { "[ ] " }, self.theme.muted)
            }
            Event::Rule => {
                self.write(&"─".repeat(self.room()), self.theme.border);
                self.flush();
                self.page.needs_blank_row = true;
            }
            _ => {}
        }
    }

    /// Opens the element `tag`, which is written as `source`.
    fn open(&mut self, tag: Tag, source: &str) {
        let (theme, plain) = (self.theme, Style::new());
        let style = match tag {
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => theme.heading,
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => plain.bold(),
            Tag::Emphasis => plain.italic(),
            Tag::Strikethrough => plain.add_modifier(Modifier::CROSSED_OUT),
            Tag::CodeBlock(kind) => {
                self.flush();
                if let CodeBlockKind::Fenced(info) = kind
                    && let Some(caption) = caption(&info)
                {
                    self.write(&format!("{caption}\n"), theme.muted);
                }
                theme.code
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.page.links.push((unmask(&dest_url, false), self.page.text.text().len()));
                theme.link
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                self.page
                    .margins
                    .push(Margin { first: None, rest: Span::styled("▎ ", theme.border) });
                theme.muted
            }
            Tag::List(_) => {
                self.start_block();
                self.page.lists += 1;
                plain
            }
            Tag::Item => {
                self.start_block();
                // A number is shown as it is written, since the text may refer to it.
                let marker = match source.split_whitespace().find(|word| !word.ends_with('>')) {
                    Some("-" | "*") | None => "• ".to_owned(),
                    Some(marker) => format!("{marker} "),
                };
                self.page.margins.push(Margin::hanging(Span::styled(marker, theme.muted)));
                plain
            }
            Tag::Table(alignments) => {
                self.page.table = Some(Table::new(alignments));
                plain
            }
            _ => plain,
        };
        self.page.styles.push(self.page.styles.last().copied().unwrap_or_default().patch(style));
    }

    fn close(&mut self, tag: TagEnd) {
        self.page.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                self.flush();
                self.page.needs_blank_row = true;
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.flush();
                // An item without text, such as the answer `42.`, still shows its marker.
                if self.page.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.emit(vec![Vec::new()]);
                }
                self.page.margins.pop();
            }
            TagEnd::List(_) => {
                self.page.lists -= 1;
                self.page.needs_blank_row |= self.page.lists == 0;
            }
            // A link's address is always shown, so that its label cannot hide where it leads.
            TagEnd::Link | TagEnd::Image => {
                let (address, start) = self.page.links.pop().unwrap_or_default();
                if self.page.text.text().split_at(start).1 != address {
                    self.write(&format!(" ({address})"), self.theme.muted);
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.page.text);
                self.page.table.iter_mut().for_each(|table| table.push(cell.clone()));
            }
            TagEnd::Table => {
                let rows =
                    self.page.table.take().map(|table| table.render(self.room(), self.theme));
                self.emit(rows.unwrap_or_default());
                self.page.needs_blank_row = true;
            }
            _ => {}
        }
    }

    fn write(&mut self, text: &str, style: Style) {
        let style = self.page.styles.last().copied().unwrap_or_default().patch(style);
        self.page.text.push(&unmask(text, self.page.table.is_some()), style);
    }

    /// Returns the width that the margins leave for text.
    fn room(&self) -> usize {
        let margins: usize = self.page.margins.iter().map(|margin| margin.rest.width()).sum();
        self.width.saturating_sub(margins).max(MIN_ROOM)
    }

    /// Ends the pending text, and adds any blank row before a new margin can apply to it.
    fn start_block(&mut self) {
        self.flush();
        self.emit(Vec::new());
    }

    /// Wraps the pending text, and adds it to the page.
    fn flush(&mut self) {
        let text = std::mem::take(&mut self.page.text);
        if !text.text().is_empty() {
            let mut rows = text.wrap(self.room());
            rows.pop_if(|last| last.is_empty());
            self.emit(rows);
        }
    }

    /// Adds `rows` to the page behind the margins, after a blank row if one is needed.
    fn emit(&mut self, rows: Vec<Vec<Span<'static>>>) {
        let most = self.width.saturating_sub(MIN_ROOM);
        let Page { rows: page, margins, needs_blank_row, .. } = &mut self.page;
        if std::mem::take(needs_blank_row) && !page.is_empty() {
            page.push(margins.iter().map(|margin| margin.rest.clone()).collect());
        }
        for row in rows {
            let margin =
                margins.iter_mut().map(|m| m.first.take().unwrap_or_else(|| m.rest.clone()));
            let mut line: Line = margin.collect();
            // Margins that would push text over the edge give way, the outermost first.
            while line.width() > most {
                line.spans.remove(0);
            }
            line.spans.extend(row);
            page.push(line);
        }
    }
}
