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

pub use self::clipboard::{Copied, Pasted};
pub use self::command::Command;
pub use self::dialog::{Choice, Dialog, Interrupted};
pub use self::effect::Effect;
pub use self::preferences::Preferences;
pub use self::remembered::SavedState;
pub use self::runtime::{Closing, run};
pub use self::slash::{Templates, Typed};
pub use self::state::{Msg, Opening, State};
pub use self::syntax::Parsers;
pub use self::terminal::Terminal;
pub use self::theme::Theme;
