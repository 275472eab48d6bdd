//! Conversations: append-only trees of entries, in SQLite.

mod conversation;
mod entry;
pub mod export;
mod files;
mod json;
mod portable;
mod projects;
mod rewinds;
mod shelf;
mod store;
mod usage;
mod view;
mod workspace;

pub use conversation::{Conversation, HeadWatch};
pub use entry::{Entry, EntryId, Node, Seen};
pub use files::KeptFile;
pub use rewinds::RewindRecord;
pub use store::{Store, Summary};
pub use usage::{CostLimit, Spender, Tally};

pub use view::View;

/// Seconds since 1970.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs().cast_signed())
}

fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
