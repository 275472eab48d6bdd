//! The cases on which the vim keymap and vim itself must agree.

/// Each is a text with `‸` for the caret, some keys, and the text afterwards.
pub fn cases() -> Vec<[String; 3]> {
    let mut cases = Vec::new();
    for paragraph in include_str!("../frontend/tui/vim.txt").split("\n\n").skip(1) {
        let (text, rows) = paragraph.split_once('\n').unwrap();
        for (keys, result) in rows.lines().map(|row| row.split_once(" → ").unwrap()) {
            let case = [text, keys.trim_end(), result];
            cases.push(case.map(|part| part.replace('⏎', "\n").replace('⎋', "\x1b")));
        }
    }
    cases
}
