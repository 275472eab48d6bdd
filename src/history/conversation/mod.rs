//! Conversations: append-only trees of entries, in SQLite.

mod branch;
mod entry;
pub mod export;
mod files;
pub(crate) mod json;
mod load;
mod manage;
mod names;
mod portable;
mod projects;
mod reads;
mod rewinds;
mod store;
pub(crate) mod tokens;
mod turn_log;
mod usage;
mod view;
mod workspace;

pub use self::branch::Conversation;
pub(crate) use self::branch::HeadWatch;
pub(crate) use self::entry::{AgentContext, Entry, EntryId, Node};
pub(crate) use self::files::KeptFile;
pub use self::load::Depth;
pub(crate) use self::reads::{FileRead, ReadTracker};
pub use self::store::Store;
pub(crate) use self::store::Summary;
pub(crate) use self::turn_log::{CallStage, Ending, LoggedCall, LoggedTurn, TurnLog};
pub(crate) use self::usage::{CostLimit, Spender};
pub use self::view::View;

impl Store {
    /// Runs `query` on a blocking thread. Async code uses the store only through this, as a query
    /// can wait for seconds on another Belay's transaction.
    pub async fn call<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Self) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let store = self.clone();
        crate::util::blocking(move || query(&store)).await
    }
}

/// Seconds since 1970.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs().cast_signed())
}

/// An id for a new conversation.
pub fn new_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
