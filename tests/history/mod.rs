//! The journal and rewind.

pub mod journal;
mod rewind;
mod staging;
