//! The journal, through its own interface.

mod child;
mod copies;
mod coverage;
mod crash;
pub mod fixture;
mod git;
mod property;
mod rewind;
mod store;
mod watch;
