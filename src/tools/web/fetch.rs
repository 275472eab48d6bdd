//! Fetching one page. The guard checks every redirect, and every address that a name resolves to.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Response, Url};
use tokio::time::{Instant, timeout_at};

use super::{Guard, page, read_body};
use crate::http;

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

/// The outcome of a fetch that did not fail.
pub enum Fetched {
    Page {
        /// The page's address after any redirects.
        url: Url,
        text: String,
        /// Whether `text` is all of the page. A page may be too long, slow or deeply nested.
        is_whole: bool,
    },
    /// A redirect to another host or port. It is not followed, as the gate has not seen that host.
    Elsewhere(Url),
}

impl Guard {
    /// Fetches `url` as text, following redirects within its host and port.
    pub async fn fetch(&self, mut url: Url) -> Result<Fetched> {
        let deadline = Instant::now() + FETCH_TIMEOUT;
        for _ in 0..=MAX_REDIRECTS {
            let response = timeout_at(deadline, self.get(&url)).await;
            let response =
                response.map_err(|_| anyhow!("no answer in {} s", FETCH_TIMEOUT.as_secs()))??;
            let (status, headers) = (response.status(), response.headers());
            let header = |name| headers.get(name).map(|it| String::from_utf8_lossy(it.as_bytes()));
            if let Some(location) = header(LOCATION).filter(|_| status.is_redirection()) {
                let next = url.join(&location).context("it redirects to a malformed URL")?;
                self.check(&next, &[]).context("its redirect is not followed")?;
                if next.authority() != url.authority() {
                    return Ok(Fetched::Elsewhere(next));
                }
                url = next;
                continue;
            }
            ensure!(status.is_success(), "{url} answered {status}");
            let content_type = header(CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
            let (body, is_whole) = read_body(response, deadline).await;
            let converting =
                tokio::task::spawn_blocking(move || page::to_text(&body, &content_type));
            let converted = timeout_at(Instant::now() + FETCH_TIMEOUT, converting).await;
            let (text, is_all) = converted.context("its HTML takes too long to read")???;
            return Ok(Fetched::Page { url, text, is_whole: is_whole && is_all });
        }
        bail!("it redirects more than {MAX_REDIRECTS} times, perhaps in a loop")
    }

    /// Sends a GET to exactly the addresses that the guard has checked.
    ///
    /// A second look-up of the name could return a private address (DNS rebinding). A proxy would
    /// make such a look-up, so none is used.
    async fn get(&self, url: &Url) -> Result<Response> {
        let host = url.host_str().context("the URL has no host")?;
        let mut client = http::builder(url)?.no_proxy().redirect(Policy::none());
        let mut addresses = Vec::new();
        if crate::config::address_of(url).is_none() {
            let found = tokio::net::lookup_host((host, 0)).await;
            addresses.extend(found.with_context(|| format!("cannot find {host}"))?);
            client = client.resolve_to_addrs(host, &addresses);
        }
        self.check(url, &addresses.iter().map(SocketAddr::ip).collect::<Vec<_>>())?;
        let request = client.build()?.get(url.clone());
        let sent = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5").send().await;
        sent.map_err(|error| anyhow!("cannot reach {host}: {}", http::root_cause(&error)))
    }
}
