//! What a word that begins with `/` or `@` could become.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use crate::frontend::Templates;
use crate::frontend::slash::{self, Reach};
use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::fuzzy::rank;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{
    cells, cover, draw_list, frame, inside, short_path, spread, step,
};
use crate::util::text;

const MAX_OFFERS: usize = 100;
const MAX_ROWS: usize = 10;

/// The list of offers above the composer.
#[derive(Debug, Default)]
pub struct Completion {
    /// The word at the caret, with its `/` or `@`. Empty if there is nothing to complete.
    word: String,
    /// What the word could become, each with a description.
    offers: Vec<(String, String)>,
    selected: usize,
    dismissed: bool,
    files: Arc<[String]>,
    listing: Task<Vec<String>>,
    ranking: Task<Vec<(String, String)>>,
}

impl Completion {
    /// Keeps up with the word at the caret.
    pub fn follow(&mut self, word: &str, templates: &Templates, cx: &mut Cx) {
        let mut stale = self.word != word;
        if stale {
            if word.starts_with('@') && !self.word.starts_with('@') {
                self.listing = cx.run(|reader| Ok(reader.project().file_names()));
                self.offers.clear();
            }
            (self.word, self.selected, self.dismissed) = (word.to_owned(), 0, false);
        }
        if let Some(files) = cx.receive(&mut self.listing) {
            (self.files, stale) = (files.into(), true);
        }
        match word.split_at_checked(1) {
            _ if !stale => {}
            Some(("@", query)) => {
                let (files, query) = (self.files.clone(), query.to_owned());
                self.ranking = cx.run(move |_| {
                    let best = rank(&query, files.iter().map(String::as_str)).into_iter();
                    let offer = |index: usize| (format!("@{}", files[index]), String::new());
                    Ok(best.take(MAX_OFFERS).map(offer).collect())
                });
            }
            Some(("/", query)) => {
                let all: Vec<_> = slash::offered(Reach::FullScreen, templates).collect();
                let mut best = rank(query, all.iter().map(|(name, _)| *name));
                // Of the names that begin with the word, the table lists the likelier first: `/r` is
                // `/rewind`, although `/run` is shorter.
                best.sort_by_key(|&at| match all[at].0.strip_prefix(word) {
                    Some(rest) => (!rest.is_empty(), at),
                    None => (true, usize::MAX),
                });
                let best = best.into_iter();
                self.offers = best.map(|at| (all[at].0.to_owned(), all[at].1.to_owned())).collect();
                self.ranking = Task::default();
            }
            _ => (self.offers, self.ranking) = Default::default(),
        }
        if let Some(offers) = cx.receive(&mut self.ranking) {
            self.offers = offers;
            self.move_by(0);
        }
    }

    pub fn is_open(&self) -> bool {
        !self.dismissed && !self.offers.is_empty()
    }

    pub fn dismiss(&mut self) {
        self.dismissed = true;
    }

    pub fn move_by(&mut self, by: isize) {
        self.selected = step(self.selected, by, self.offers.len());
    }

    /// The selected offer. `None` while the offers are still those for an earlier word.
    pub fn chosen(&self) -> Option<&str> {
        let is_current = self.is_open() && !self.ranking.is_pending();
        self.offers.get(self.selected).filter(|_| is_current).map(|(name, _)| name.as_str())
    }

    /// Draws the offers at the foot of `above`.
    pub fn view(&self, above: Rect, buffer: &mut Buffer, theme: &Theme) {
        if !self.is_open() {
            return;
        }
        let height = cells(self.offers.len().min(MAX_ROWS) + 2).min(above.height);
        let area = Rect { y: above.bottom() - height, height, ..above };
        cover(frame("", false, theme), area, buffer);
        let width = usize::from(inside(area).width);
        let row = |index: usize, pointer| {
            let (name, description) = &self.offers[index];
            let name = match name.strip_prefix('@') {
                Some(path) => short_path(&text::file_name(path), width.saturating_sub(2)).into(),
                None => Span::styled(format!("{name:<12} "), theme.accent),
            };
            spread(vec![pointer, name], description.into(), vec![], width)
        };
        draw_list(self.offers.len(), Some(self.selected), row, inside(area), buffer, theme);
    }
}
