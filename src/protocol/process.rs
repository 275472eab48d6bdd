//! Background processes, as front ends see and control them.
//!
//! The agent emulates each process's terminal, as tmux does, and sends front ends what is on its
//! screen. A flood of output therefore costs a front end no more than a trickle.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::encoding;

/// The number of a background process, counted from 1. A restart keeps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessId(pub u32);

/// A background process at one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    /// The system's process id, which changes with a restart.
    pub pid: u32,
    pub command: String,
    /// Whether it can be typed at. A command that began in the foreground has no terminal.
    pub has_terminal: bool,
    /// The time since it started.
    pub age: Duration,
    /// `None` while it, or anything that it started, is running.
    pub exit: Option<Exit>,
    /// The lines at the end of its output that are not blank, wherever `screen` is scrolled to.
    pub latest: Vec<String>,
    pub screen: Screen,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
        }
    }
}

/// The visible part of a process's terminal. It is for the user's eyes only, and is not redacted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    /// The text on the screen. Cells that no run covers are blank.
    pub runs: Vec<TextRun>,
    /// The cursor's row and column.
    pub cursor: (u16, u16),
    /// How many rows the user has scrolled back from the end.
    pub scrolled_back: usize,
    /// Whether the program expects arrow keys in their "application" encoding.
    pub application_cursor: bool,
    /// Whether the program expects pastes to be marked as such.
    pub bracketed_paste: bool,
}

/// Neighbouring cells of one row that share a style.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TextRun {
    pub row: u16,
    pub column: u16,
    pub text: String,
    pub style: TextStyle,
}

/// How a terminal cell looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextStyle {
    pub foreground: Colour,
    pub background: Colour,
    pub bold: bool,
    pub dim: bool,
    pub italic: bool,
    pub underline: bool,
    pub inverse: bool,
}

/// A colour as a terminal program names it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Colour {
    #[default]
    Default,
    Indexed(u8),
    Rgb(u8, u8, u8),
}

/// What the user can do to a background process. Its size and scroll position are shared by all
/// clients.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessOp {
    /// Types at its terminal, and scrolls to the end.
    Input(#[serde(with = "encoding::bytes")] Vec<u8>),
    Resize {
        columns: u16,
        rows: u16,
    },
    /// Scrolls by this many rows: back if negative, towards the end if positive.
    Scroll(isize),
    Stop,
    Restart,
    /// Stops it, and takes it off the list.
    Dismiss,
}
