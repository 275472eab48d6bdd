//! Searching the transcript for a phrase, and listing the pieces of it that can be copied.

use super::Chat;
use super::item::Content;
use super::row::Look;
use super::scroll::Spot;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::fuzzy::{Needle, Seek};
use crate::frontend::tui::markdown::Block;

/// The state of a search in the transcript.
#[derive(Debug, Default)]
pub struct Search {
    pub needle: Option<Needle>,
    /// The current match. Its row does not count the blank row above a part.
    pub hit: Option<Spot>,
    /// The move to make at the next layout, when the rows are known.
    pub pending: Option<Seek>,
}

impl Chat {
    /// Searches for `phrase` at the next layout. An empty phrase ends the search.
    pub fn find(&mut self, phrase: &str, seek: Seek) {
        self.search.needle = Needle::new(phrase);
        self.search.hit.take_if(|_| phrase.is_empty());
        self.find_again(seek);
    }

    pub fn find_again(&mut self, seek: Seek) {
        self.search.pending = Some(seek);
    }

    /// Makes the pending move, and returns the match. A new search starts at the last item, and
    /// every search wraps round. It waits for the whole chat to arrive, and lays out only the parts that
    /// contain the phrase.
    pub(super) fn seek(&mut self, look: Look, cx: &mut Cx) -> Option<Spot> {
        let (seek, needle) = (self.search.pending.take()?, self.search.needle.clone()?);
        if self.fetch_past(true, cx) {
            self.search.pending = Some(seek);
            return None;
        }
        let (from, count) =
            (self.search.hit.filter(|hit| hit.item < self.items.len()), self.items.len());
        let start = from.map_or(count.checked_sub(1)?, |hit| hit.item);
        let found = (0..=count).find_map(|distance| {
            let offset = if seek == Seek::Down { distance } else { count - distance };
            let item = (start + offset) % count;
            let hits = self.hits_in(item, &needle, look, cx).into_iter();
            let mut hits = hits.filter(|&hit| match (from.filter(|_| distance == 0), seek) {
                (None, _) => true,
                (Some(from), Seek::Nearest) => hit <= from,
                (Some(from), Seek::Up) => hit < from,
                (Some(from), Seek::Down) => hit > from,
            });
            let hit = if seek == Seek::Down { hits.next() } else { hits.next_back() };
            self.items[item].set_unfolded(hit.is_some());
            hit
        });
        self.search.hit = found.or(from);
        if found.is_none() {
            cx.say("Not found");
        }
        found
    }

    /// Returns the rows of an item that contain the phrase, unfolding the item if it has any.
    fn hits_in(&mut self, item: usize, needle: &Needle, look: Look, cx: &mut Cx) -> Vec<Spot> {
        let (entry, mut hits) = (&mut self.items[item], Vec::new());
        for part in 0..entry.parts() {
            if entry.has(part, needle) {
                entry.set_unfolded(true);
                let rows = entry.rows(part, look, cx).iter().enumerate();
                let rows: Vec<_> = rows.filter(|(_, row)| needle.is_in(&row.to_string())).collect();
                // A phrase that is wrapped or hidden in markup is in no single row, so the part's
                // first row stands for it.
                let rows = rows.iter().map(|&(row, _)| row).chain(rows.is_empty().then_some(0));
                hits.extend(rows.map(|row| Spot { item, part, row }));
            }
        }
        hits
    }

    /// Returns what can be copied, newest first, each as the name of its kind and its source text.
    pub fn pieces(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.items.iter().rev().flat_map(|item| match &item.content {
            Content::Prompt(text) => vec![("prompt", text.clone())],
            Content::Call(call) => {
                let diffs = call.diffs().map(|diff| ("diff", diff));
                diffs.chain([("output", call.plain_output())]).collect()
            }
            Content::Error(text) => vec![("error", text.clone())],
            Content::Answer(document) | Content::Report(document) => {
                let code = document.blocks.iter().rev().filter_map(|block| match block {
                    Block::Code(code) => Some(("code", code.lines.join("\n"))),
                    Block::Prose(_) => None,
                });
                [("answer", document.source.trim().to_owned())].into_iter().chain(code).collect()
            }
            Content::Reasoning(_) | Content::Notice(_) | Content::TurnEnd(_) => Vec::new(),
        })
    }
}
