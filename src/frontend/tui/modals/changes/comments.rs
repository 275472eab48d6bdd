//! The user's comments on lines of a diff, which go to the agent as one message.

use std::collections::BTreeMap;

use crate::project::diff::{Line, LineKind};

/// The comments that are not sent yet. The key is the file, the line number and whether the line
/// was removed. The value is the line's text and the comment.
#[derive(Debug, Default)]
pub struct Comments(BTreeMap<(String, usize, bool), (String, String)>);

fn key(file: &str, line: &Line) -> (String, usize, bool) {
    let number = line.new_number.or(line.old_number).unwrap_or_default();
    (file.to_owned(), number, line.kind == LineKind::Removed)
}

impl Comments {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the comment on `line`, unless the line's text has changed since the comment was
    /// made.
    pub fn get(&self, file: &str, line: &Line) -> Option<&str> {
        let (quoted, comment) = self.0.get(&key(file, line))?;
        (*quoted == line.text).then_some(comment)
    }

    pub fn set(&mut self, file: &str, line: &Line, comment: Option<String>) {
        match comment {
            Some(comment) => self.0.insert(key(file, line), (line.text.clone(), comment)),
            None => self.0.remove(&key(file, line)),
        };
    }

    pub fn message(&self) -> String {
        let mut message = "My comments on the changes:".to_owned();
        for ((file, number, removed), (quoted, comment)) in &self.0 {
            let side = if *removed { " (a removed line, by its old number)" } else { "" };
            message += &format!("\n\n{file}:{number}{side}\n> {quoted}\n{comment}");
        }
        message
    }
}
