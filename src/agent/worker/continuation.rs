//! Going on with an answer that the output limit has cut.

use crate::model::Stop;
use crate::protocol::Failure;
use crate::util::text;

/// How often one answer is continued.
const MAX_CUTS: usize = 8;
/// How many parts may hold only reasoning and no text. After that, the next would most likely too.
const MAX_WORDLESS: usize = 2;

/// The parts of the answer under way that were cut.
#[derive(Debug, Default)]
pub struct Continuation {
    parts: Vec<String>,
}

impl Continuation {
    pub fn is_under_way(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Adds a part that was cut. Fails if asking for more is no use.
    pub fn add(&mut self, part: String) -> Result<(), Failure> {
        self.parts.push(part);
        let wordless = self.parts.iter().filter(|part| part.trim().is_empty()).count();
        let is_hopeless = self.parts.len() > MAX_CUTS || wordless > MAX_WORDLESS;
        Stop::Length.failure().filter(|_| is_hopeless).map_or(Ok(()), Err)
    }

    /// Returns the whole text, given its `last` part, and a notice for the user if it was ever cut.
    pub fn finish(&mut self, last: &str) -> (String, Option<String>) {
        let parts = std::mem::take(&mut self.parts);
        let notice = (!parts.is_empty()).then(|| {
            let times = text::count(parts.len(), "time");
            format!(
                "The answer was cut off by the model's output limit, and was continued ({times})."
            )
        });
        (parts.concat() + last, notice)
    }
}
