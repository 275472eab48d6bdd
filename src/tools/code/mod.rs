//! Understanding source code: its syntax, an index of its words, and language servers.

mod changes;
mod index;
mod language;
mod lsp;
mod map;
mod problems;
mod rank;
mod syntax;
mod words;

pub use self::index::{Index, Indexed};
pub use self::language::LANGUAGE_NAMES;
pub use self::lsp::{Client, Location, Lookup, Servers};
pub use self::problems::{Problem, Problems, Severity, introduced};
pub use self::rank::Passage;
pub use self::syntax::{Symbol, Syntax};
pub use self::words::occurrences;
