//! What the tools know about source code. There are three sources, from the cheapest to the most
//! exact:
//!
//! - [`Index`] holds the words of every text file. It backs `codebase_search` and `repo_map`.
//! - [`Syntax`] parses one file with tree-sitter, for its definitions and its syntax errors.
//! - [`Servers`] starts language servers, which resolve names and report type errors.
//!
//! Errors from the parser and from the servers are collected in [`Problems`]. `docs/code.md`
//! describes the behaviour.

mod changes;
mod index;
mod language;
mod lsp;
mod map;
mod parallel;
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
