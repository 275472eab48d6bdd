//! A row of the transcript, and how much of an item is shown.

use ratatui::text::{Line, Span};

use super::place::Place;

/// All that an item's rows depend on, apart from its content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Look {
    pub width: usize,
    /// Whether everything is unfolded that the user has not closed.
    pub details: bool,
    pub restyles: u32,
}

/// How much of an item is shown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fold {
    /// Only the title.
    Closed,
    #[default]
    Brief,
    Full,
}

impl Fold {
    /// The fold that is in effect.
    pub fn under(self, look: Look) -> Self {
        if self == Self::Brief && look.details { Self::Full } else { self }
    }

    /// Shows more of an item that `can_grow`, and otherwise less, or goes back to the usual.
    pub fn toggle(&mut self, can_grow: bool) {
        *self = match self {
            Self::Brief if can_grow => Self::Full,
            Self::Brief => Self::Closed,
            Self::Closed | Self::Full => Self::Brief,
        };
    }
}

/// A row of a call.
#[derive(Debug)]
pub struct Row {
    pub line: Line<'static>,
    pub target: Target,
}

/// What choosing a row does.
#[derive(Debug, Clone)]
pub enum Target {
    /// Folds or unfolds the item, or the step of it that these indices lead to.
    Fold(Vec<usize>),
    /// Opens the viewer.
    Place(Place),
}

impl From<Line<'static>> for Row {
    fn from(line: Line<'static>) -> Self {
        Self { line, target: Target::Fold(Vec::new()) }
    }
}

impl Row {
    pub fn behind(mut self, margin: Span<'static>) -> Self {
        self.line.spans.insert(0, margin);
        self
    }
}
