//! What a key of the keymap's `[normal]` table is to vim.

use super::vim::Stroke;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::keymap::Key;

/// The commands that vim has a letter for. One that has several letters means the first, unless it is
/// bound to one of the others.
const LETTERS: [(Command, &str); 19] = [
    (Command::Left, "h"),
    (Command::Right, "l"),
    (Command::Up, "k"),
    (Command::Down, "j"),
    (Command::WordLeft, "bB"),
    (Command::WordRight, "weWE"),
    (Command::LineStart, "0^"),
    (Command::LineEnd, "$"),
    (Command::Insert, "i"),
    (Command::InsertAtStart, "I"),
    (Command::Append, "a"),
    (Command::AppendAtEnd, "A"),
    (Command::ChangeToEnd, "C"),
    (Command::DeleteLeft, "X"),
    (Command::DeleteRight, "x"),
    (Command::DeleteToEnd, "D"),
    (Command::Yank, "pP"),
    (Command::Undo, "u"),
    (Command::Redo, "U"),
];

/// The stroke for `key`, which is bound to `command`, or `None` if it is not vim's. While vim
/// `wants_letter`, as after `f`, a key is only what it types.
pub fn stroke(key: Key, command: Option<Command>, wants_letter: bool) -> Option<Stroke> {
    let letter = key.letter();
    let name = match command {
        Some(Command::Submit | Command::Newline) if wants_letter => '\n',
        _ if wants_letter => letter?,
        Some(command) => {
            let (_, names) = LETTERS.iter().find(|(known, _)| *known == command)?;
            letter.filter(|&letter| names.contains(letter)).or(names.chars().next())?
        }
        // The keymap has taken this letter from its command.
        None if LETTERS.iter().any(|(_, names)| names.chars().next() == letter) => return None,
        None => letter?,
    };
    Some(Stroke { name, letter: letter.unwrap_or(name), text: key.text().unwrap_or(name) })
}
