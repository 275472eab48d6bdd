//! Understanding source code: its syntax, an index of its words, and language servers.

mod index;
mod language;
mod lsp;
mod map;
mod problems;
mod rank;
mod survey;
mod syntax;
mod words;

pub use index::{Index, Indexed};
pub use language::LANGUAGE_NAMES;
pub use lsp::{Client, Location, Lookup, Servers};
pub use problems::{Problem, Problems, Severity, introduced};
pub use rank::Passage;
pub use syntax::{Symbol, Syntax};
pub use words::occurrences;
