//! The workspace: the full-screen front end.
//!
//! [`State::update`] turns a [`Msg`] into [`Effect`]s and does no I/O, [`State::view`] only reads,
//! and `runtime` performs the effects and feeds the results back.

mod background;
mod chat;
mod chrome;
mod clipboard;
mod command;
mod composer;
mod dialog;
mod diff;
mod editor;
mod effect;
mod events;
mod fuzzy;
mod input;
mod keyboard;
mod keymap;
mod layout;
mod markdown;
mod modals;
mod pace;
mod panes;
mod preferences;
mod remembered;
mod runtime;
mod slash;
mod state;
mod syntax;
mod terminal;
mod theme;
mod view;
mod watcher;
mod widgets;
mod wrap;

pub use clipboard::{Copied, Pasted};
pub use command::Command;
pub use dialog::{Choice, Dialog, Interrupted};
pub use effect::Effect;
pub use preferences::Preferences;
pub use remembered::Remembered;
pub use runtime::{Closing, run};
pub use slash::{Templates, Typed};
pub use state::{Msg, Opening, State};
pub use syntax::Parsers;
pub use terminal::Terminal;
pub use theme::Theme;
