//! The registers, which hold what was yanked or deleted.

use std::collections::HashMap;

/// The text in a register.
#[derive(Debug, Clone, Default)]
pub struct Clip {
    /// Whole lines are kept without the last line feed.
    pub text: String,
    pub by_lines: bool,
}

/// The registers by name. `"` is the one that is used if none is named, and `0` has the last yank.
#[derive(Debug, Default)]
pub struct Registers(HashMap<char, Clip>);

impl Registers {
    pub fn get(&self, name: Option<char>) -> Option<&Clip> {
        self.0.get(&name.unwrap_or('"').to_ascii_lowercase())
    }

    /// A capital name adds to its register, and `_` keeps nothing.
    pub fn store(&mut self, name: Option<char>, mut clip: Clip, is_yank: bool) {
        if name == Some('_') {
            return;
        }
        if let Some(old) = self.get(name).filter(|_| name.is_some_and(|it| it.is_uppercase())) {
            clip.by_lines |= old.by_lines;
            clip.text = [&*old.text, &clip.text].join(if clip.by_lines { "\n" } else { "" });
        }
        for name in name.or(is_yank.then_some('0')).into_iter().chain(['"']) {
            self.0.insert(name.to_ascii_lowercase(), clip.clone());
        }
    }
}
