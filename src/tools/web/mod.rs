//! Fetching public pages and searching the web, for the tools in `builtin::web`.
//!
//! `guard` decides which URLs may be fetched, `fetch` gets a page, and `page` converts it to text.
//! `search` sends queries to a search engine or to the model's provider.

mod fetch;
mod guard;
mod page;
mod search;

use futures::StreamExt;
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::fetch::Fetched;
pub(crate) use self::guard::Guard;
pub(crate) use self::search::Results;
pub use self::search::Search;
use crate::config::Endpoint;
use crate::config::tools::WebSettings;

const MAX_BODY: usize = 5 << 20;

/// The web access of one agent, as its settings configure it.
#[derive(Debug)]
pub struct Web {
    pub guard: Guard,
    /// The search service, or `None` if none is configured and the provider has none.
    pub search: Option<Search>,
}

impl Web {
    pub fn new(settings: &WebSettings, endpoint: Option<&Endpoint>) -> Self {
        Self {
            guard: Guard::new(&settings.private_origins),
            search: Search::new(settings, endpoint),
        }
    }
}

/// Reads a body until it ends, fails, exceeds [`MAX_BODY`] or reaches `deadline`. Returns what
/// arrived, and whether that is all of it.
async fn read_body(response: Response, deadline: Instant) -> (Vec<u8>, bool) {
    let (mut pieces, mut body) = (response.bytes_stream(), Vec::new());
    while body.len() <= MAX_BODY {
        match timeout_at(deadline, pieces.next()).await {
            Ok(Some(Ok(piece))) => body.extend(piece),
            Ok(None) => return (body, true),
            _ => break,
        }
    }
    (body, false)
}
