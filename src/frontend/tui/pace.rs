//! How soon what the agent does is drawn. Keys are drawn at once.

use std::time::{Duration, Instant};

use crate::protocol::Event;

const FRAME: Duration = Duration::from_millis(33);
/// The time between frames for text that fills the screen several times a second. More frames of it would only be a blur.
const FLOODED_FRAME: Duration = Duration::from_millis(100);
/// The bytes a millisecond from which text counts as a flood: over a thousand tokens a second.
const FLOOD: u128 = 5;

/// Limits the frame rate, and lowers it while text floods in.
pub struct Pace {
    drawn: Instant,
    /// The bytes of text that have come since the last frame.
    streamed: usize,
    is_flooded: bool,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { drawn: now, streamed: 0, is_flooded: false }
    }

    pub fn is_flooded(&self) -> bool {
        self.is_flooded
    }

    pub fn note_frame(&mut self, now: Instant) {
        let took = now.duration_since(self.drawn).max(FRAME);
        let is_flooded = self.streamed as u128 > FLOOD * took.as_millis();
        *self = Self { is_flooded, ..Self::new(now) };
    }

    /// Returns when the frame that shows `event` is due.
    pub fn note_event(&mut self, event: &Event) -> Instant {
        match event {
            Event::Text(text) | Event::Reasoning(text) => {
                self.streamed += text.len();
                self.at_leisure()
            }
            Event::Process(_) | Event::Problems(_) => self.at_leisure(),
            // The user is looking at an empty tab.
            Event::Joined(_) | Event::Opened { .. } => self.drawn,
            // The flood is over, and its end has waited long enough.
            _ if self.is_flooded => self.drawn,
            _ => self.soon(),
        }
    }

    /// When the next frame is due, if anything has changed.
    pub fn soon(&self) -> Instant {
        self.drawn + FRAME
    }

    /// Like [`Self::soon`], for what can wait while text floods in.
    pub fn at_leisure(&self) -> Instant {
        self.drawn + if self.is_flooded { FLOODED_FRAME } else { FRAME }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_text_is_drawn_less_often_and_its_end_at_once() {
        let mut now = Instant::now();
        let mut pace = Pace::new(now);
        let (calm, flooded) = ([FRAME, FRAME], [FLOODED_FRAME, Duration::ZERO]);
        for (bytes, [text_waits, rest_waits]) in [(40, calm), (2000, flooded), (40, calm)] {
            now = pace.note_event(&Event::Text("a".repeat(bytes)));
            pace.note_frame(now);
            assert_eq!(pace.note_event(&Event::Text("a".into())), now + text_waits);
            assert_eq!(pace.note_event(&Event::Notice("a".into())), now + rest_waits);
        }
    }
}
