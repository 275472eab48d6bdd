//! Compares [`Editor`] with a plain string that is edited by graphemes, and tests its limits.

use super::*;

const FAMILY: &str = "👩‍👩‍👧";
/// No two of these join into one grapheme.
const GRAPHEMES: [&str; 11] =
    ["a", "b", " ", "\n", "\t", "漢", FAMILY, "🇬🇧", "e\u{301}", "❤\u{fe0f}", "\u{200b}"];

/// What the editor should hold. Undo and redo keep whole copies of the text.
#[derive(Default)]
struct Model {
    text: String,
    caret: usize,
    anchor: Option<usize>,
    yanked: String,
    undo: Vec<String>,
    redo: Vec<String>,
    insertion_end: Option<usize>,
}

impl Model {
    fn destination(&self, command: Command) -> usize {
        use Command::*;
        let (before, after) = self.text.split_at(self.caret);
        let length = |piece: Option<&str>| piece.map_or(0, str::len);
        match command {
            Left | SelectLeft | DeleteLeft => {
                self.caret - length(before.graphemes(true).next_back())
            }
            Right | SelectRight | DeleteRight => self.caret + length(after.graphemes(true).next()),
            LineStart | SelectToStart => self.caret - length(before.rsplit('\n').next()),
            LineEnd | SelectToEnd => self.caret + length(after.split('\n').next()),
            DeleteToStart => self.destination(LineStart).min(self.destination(Left)),
            DeleteToEnd => self.destination(LineEnd).max(self.destination(Right)),
            _ => unreachable!(),
        }
    }

    fn range_to(&self, other: usize) -> Range<usize> {
        self.caret.min(other)..self.caret.max(other)
    }

    fn selection(&self) -> Option<Range<usize>> {
        self.anchor.map(|anchor| self.range_to(anchor)).filter(|range| !range.is_empty())
    }

    fn replace(&mut self, range: Range<usize>, new: &str) {
        if !range.is_empty() || !new.is_empty() {
            self.undo.push(self.text.clone());
            self.redo.clear();
        }
        (self.caret, self.anchor, self.insertion_end) = (range.start + new.len(), None, None);
        self.text.replace_range(range, new);
    }

    fn insert(&mut self, new: &str) {
        let range = self.selection().unwrap_or(self.caret..self.caret);
        let continues = range.is_empty() && self.insertion_end == Some(self.caret);
        self.replace(range, new);
        self.undo.pop_if(|_| continues && new.chars().count() == 1 && new != " ");
        self.insertion_end = Some(self.caret);
    }

    fn command(&mut self, command: Command) {
        use Command::*;
        match (command, self.selection()) {
            (Left, Some(selection)) => (self.caret, self.anchor) = (selection.start, None),
            (Right, Some(selection)) => (self.caret, self.anchor) = (selection.end, None),
            (Left | Right | LineStart | LineEnd, _) => {
                (self.caret, self.anchor) = (self.destination(command), None)
            }
            (SelectLeft | SelectRight | SelectToStart | SelectToEnd, _) => {
                self.anchor.get_or_insert(self.caret);
                self.caret = self.destination(command);
            }
            (Yank, _) if self.yanked.is_empty() => {}
            (Yank, _) => self.insert(&self.yanked.clone()),
            (_, selection) => {
                let range = selection.unwrap_or(self.range_to(self.destination(command)));
                if matches!(command, DeleteToStart | DeleteToEnd) && !range.is_empty() {
                    self.yanked = self.text.get(range.clone()).unwrap().to_owned();
                }
                self.replace(range, "");
            }
        }
    }

    /// The model does not say where undo and redo leave the caret, so the caller gives that.
    fn undo_or_redo(&mut self, command: Command, caret: usize) {
        let (from, to) = match command {
            Command::Undo => (&mut self.undo, &mut self.redo),
            _ => (&mut self.redo, &mut self.undo),
        };
        if let Some(text) = from.pop() {
            to.push(std::mem::replace(&mut self.text, text));
            (self.caret, self.anchor) = (caret, None);
        }
        self.insertion_end = None;
    }
}

/// Makes `count` random changes to both, and compares them after each.
fn compare(editor: &mut Editor, model: &mut Model, rng: &mut fastrand::Rng, count: usize) {
    use Command::*;
    let moves = [Left, Right, LineStart, LineEnd];
    let selects = [SelectLeft, SelectLeft, SelectRight, SelectToStart, SelectToEnd];
    let edits = [DeleteLeft, DeleteRight, DeleteToStart, DeleteToEnd, Yank];
    let commands = [&moves[..], &selects, &edits].concat();
    for _ in 0..count {
        let length = if rng.bool() { 1 } else { rng.usize(2..8) };
        let text: String = (0..length).filter_map(|_| rng.choice(GRAPHEMES)).collect();
        match rng.u8(..20) {
            0..6 => {
                editor.insert(&text);
                model.insert(&text);
            }
            6 => {
                let start = model.destination(Left);
                editor.replace_before(model.caret - start, &text);
                model.replace(start..model.caret, &text);
            }
            7 if model.text.len() < 1000 => {
                editor.set(&text);
                model.replace(0..model.text.len(), &text);
            }
            8..11 => {
                for command in rng.choice([&[Undo][..], &[Redo], &[Undo, Redo]]).unwrap() {
                    editor.command(*command);
                    model.undo_or_redo(*command, editor.before().len());
                }
            }
            _ => {
                let command = *rng.choice(&commands).unwrap();
                assert!(editor.command(command));
                model.command(command);
            }
        }
        assert_eq!(editor.text(), model.text);
        assert_eq!((editor.before().len(), editor.selection()), (model.caret, model.selection()));
    }
}

#[test]
fn random_edits_match_a_plain_string_and_every_grapheme_is_drawn() {
    for seed in 0..200 {
        let (mut editor, mut model) = (Editor::default(), Model::default());
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..10 {
            compare(&mut editor, &mut model, &mut rng, 10);
            let width = rng.u16(5..30);
            let area = Rect::new(0, 0, width, editor.lay_out(width));
            let mut buffer = Buffer::empty(area);
            editor.view(area, &mut buffer);
            let drawn: String = buffer.content.iter().map(|cell| cell.symbol()).collect();
            let visible = |text: &str| text.replace([' ', '\t', '\n', '\u{200b}'], "");
            assert_eq!(visible(&drawn), visible(&model.text), "seed {seed}");
        }
    }
}

#[test]
fn the_caret_reaches_lines_and_columns_past_65535() {
    for filler in ["x", "\n"].map(|piece| piece.repeat(66_000)) {
        let mut editor = Editor::default();
        editor.set(&format!("{filler} {FAMILY}e\u{301}\nend"));
        for command in [Command::LineStart, Command::Left, Command::Left, Command::DeleteLeft] {
            editor.command(command);
        }
        assert!(editor.text().strip_prefix(&filler) == Some(" e\u{301}\nend"));
        assert_eq!(editor.before().len(), filler.len() + 1);
    }
}

#[test]
fn far_along_a_line_left_stops_after_a_combining_mark_at_the_end_of_a_row() {
    let mut editor = Editor::default();
    editor.lay_out(11);
    editor.set(&format!("{} abcde\u{301} abcdefgh", "x".repeat(66_000)));
    (0..9).for_each(|_| _ = editor.command(Command::Left));
    assert_eq!(editor.word(), "abcde\u{301}");
}

#[test]
fn a_word_of_any_length_is_crossed_in_one_move() {
    let (mut editor, word) = (Editor::default(), "x".repeat(70_000));
    editor.set(&format!("{word} end"));
    for command in [Command::LineStart, Command::WordRight] {
        editor.command(command);
    }
    assert_eq!(editor.before().len(), word.len());
    editor.command(Command::DeleteWordLeft);
    assert_eq!(editor.text(), " end");
}

#[test]
fn a_full_history_forgets_only_whole_steps() {
    let mut editor = Editor::default();
    (0..3000).for_each(|number| editor.set(&number.to_string()));
    (0..3000).for_each(|_| _ = editor.command(Command::Undo));
    assert!(editor.text().parse::<u32>().is_ok_and(|oldest| oldest < 2500), "{}", editor.text());
    (0..3000).for_each(|_| _ = editor.command(Command::Redo));
    assert_eq!(editor.text(), "2999");
}
