//! Conversations: append-only trees of entries, in SQLite.

mod branch;
mod entry;
pub mod export;
mod files;
mod json;
mod manage;
mod portable;
mod projects;
mod rewinds;
mod store;
mod usage;
mod view;
mod workspace;

pub use self::branch::{Conversation, HeadWatch};
pub use self::entry::{Entry, EntryId, FileRead, Node};
pub use self::files::KeptFile;
pub use self::rewinds::RewindRecord;
pub use self::store::{Store, Summary};
pub use self::usage::{CostLimit, Spender, Tally};
pub use self::view::View;

/// Seconds since 1970.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs().cast_signed())
}

fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
