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
mod problems;
mod rank;
mod syntax;
mod words;

pub use self::index::{Index, Indexed};
pub(crate) use self::language::LANGUAGE_NAMES;
pub use self::lsp::Client;
pub(crate) use self::lsp::{Location, Lookup, Servers};
pub use self::problems::Problems;
pub(crate) use self::problems::introduced;
pub(crate) use self::rank::Passage;
pub(crate) use self::syntax::{Symbol, Syntax};
pub(crate) use self::words::occurrences;
