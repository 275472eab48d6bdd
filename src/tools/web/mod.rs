//! The web: fetching public pages, and searching.

mod fetch;
mod guard;
mod page;
mod search;

use futures::StreamExt;
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

pub use self::fetch::Fetched;
pub use self::guard::Guard;
pub use self::search::{Results, Search};
use crate::config::Endpoint;
use crate::config::tools::WebSettings;

const MAX_BODY: usize = 5 << 20;

#[derive(Debug)]
pub struct Web {
    pub guard: Guard,
    pub search: Option<Search>,
}

impl Web {
    pub fn new(settings: &WebSettings, endpoint: &Endpoint) -> Self {
        Self {
            guard: Guard::new(&settings.private_origins),
            search: Search::new(settings, endpoint),
        }
    }
}

/// As much of a body as arrives within the limits, and whether that is all of it.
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
