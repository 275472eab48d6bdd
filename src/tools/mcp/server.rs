//! One MCP server: connecting to it, keeping its catalog up to date, and sending it requests.
//!
//! ```text
//! Connecting ──▶ Ready ──▶ Down
//!     └─────────────────────▲
//! ```
//!
//! A server that is down stays so. A restart puts a new [`Server`] in its place.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, ClientRequest, GetPromptRequestParams, ReadResourceRequestParams,
    Request, ServerResult,
};
use rmcp::service::{Peer, RoleClient};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::catalog::{self, Catalog, Listing};
use super::connection::{self, Client, NeedsLogin, ProcessLog};
use super::elicitation::Elicitor;
use super::{CallResult, Links, ServerConfig, ServerPrompt, Site, arguments, auth, exchange};
use crate::config;
use crate::project::read_file;
use crate::protocol::Image;
use crate::secrets::Redactor;
use crate::util::text;

/// The seconds that connecting and a request may take, unless the server's config says otherwise.
const CONNECT_TIMEOUT: u32 = 60;
const REQUEST_TIMEOUT: u32 = 300;
/// The most bytes of text in a filled-in prompt.
const MAX_PROMPT: usize = 256 << 10;

/// One configured server, whether or not it is connected.
#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub config: ServerConfig,
    /// The [`fingerprint`] of the config when the server was started.
    fingerprint: String,
    state: watch::Sender<State>,
    /// This comes from the cache while connecting, and is empty when down.
    catalog: Mutex<Arc<Catalog>>,
    elicitor: Arc<Elicitor>,
    log: ProcessLog,
    closing: CancellationToken,
    /// The file that caches the server's lists, so that the next start need not wait for them.
    cache: PathBuf,
    site: Site,
    changes: watch::Sender<()>,
}

/// A [`Status`], together with the connection while there is one.
#[derive(Debug, Clone)]
enum State {
    Connecting,
    Ready(Peer<RoleClient>),
    Down(Status),
}

impl State {
    fn status(&self) -> Status {
        match self {
            Self::Connecting => Status::Connecting,
            Self::Ready(_) => Status::Ready,
            Self::Down(status) => status.clone(),
        }
    }
}

/// The state of a server's connection, as the user is shown it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Status {
    Connecting,
    Ready,
    NeedsLogin,
    Failed(String),
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Connecting => f.write_str("still connecting"),
            Self::Ready => f.write_str("connected"),
            Self::NeedsLogin => f.write_str("needs a login: run `belay mcp login NAME`"),
            Self::Failed(why) => write!(f, "failed: {why}"),
        }
    }
}

impl Status {
    pub fn is_down(&self) -> bool {
        matches!(self, Self::NeedsLogin | Self::Failed(_))
    }
}

impl Server {
    /// Loads the server's cached lists, and starts connecting in the background.
    pub(super) fn start(
        name: String,
        config: ServerConfig,
        site: &Site,
        links: &Links,
    ) -> Arc<Self> {
        site.jobs.redactor().learn_settings(config.settings(&site.root));
        let identity = format!("{}{}", serde_json::json!(config), site.root.display());
        let cache = format!("mcp/{:.16x}.lists", Sha256::digest(identity));
        let server = Arc::new(Self {
            cache: site.folders.data.join(cache),
            fingerprint: fingerprint(&config, &site.root),
            elicitor: Elicitor::new(&name, links, &site.jobs).into(),
            name,
            config,
            site: site.clone(),
            changes: links.changes.clone(),
            state: watch::Sender::new(State::Connecting),
            catalog: Mutex::default(),
            log: ProcessLog::default(),
            closing: CancellationToken::new(),
        });
        let cached = read_file(&server.cache)
            .ok()
            .flatten()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let cached = cached.unwrap_or_default();
        server.set_catalog(&cached);

        tokio::spawn(server.clone().run(cached));
        server
    }

    /// Whether `config`, with the file of variables that it names, is what the server was started with.
    pub(super) fn was_started_with(&self, config: &ServerConfig, root: &Path) -> bool {
        self.fingerprint == fingerprint(config, root)
    }

    /// Serves one connection to its end, and records why it ended.
    async fn run(self: Arc<Self>, cached: Listing) {
        let status = match self.serve(cached).await {
            Ok(()) => Status::Failed("it was closed".to_owned()),
            Err(error) if self.check_needs_login(&error) => Status::NeedsLogin,
            Err(error) => Status::Failed(self.redactor().one_line(&format!("{error:#}"), 400)),
        };
        self.set_catalog(&Listing::default());
        self.closing.run_until_cancelled(self.log.stop_process()).await;
        self.state.send_replace(State::Down(status));
    }

    /// Connects, and keeps the catalog up to date until the connection ends.
    async fn serve(&self, mut listing: Listing) -> Result<()> {
        if let Some(fault) = &self.config.fault {
            bail!("{fault}");
        }
        let changed = Arc::new(Notify::new());
        let connect = async {
            let client = Client { changed: changed.clone(), elicitor: self.elicitor.clone() };
            let service = connection::open(client, &self.config, &self.site, &self.log).await?;
            self.refresh(service.peer(), &mut listing).await.map(|()| service)
        };
        let limit = seconds(self.config.startup_timeout_seconds, CONNECT_TIMEOUT);
        let connect = tokio::time::timeout(limit, connect);
        let Some(connected) = self.closing.run_until_cancelled(connect).await else {
            return Ok(());
        };
        let service =
            connected.map_err(|_| anyhow!("it did not answer in {} s", limit.as_secs()))??;
        let (peer, stop) = (service.peer().clone(), service.cancellation_token());
        self.state.send_replace(State::Ready(peer.clone()));

        let mut ended = std::pin::pin!(service.waiting());
        let refresh_on_change = async {
            loop {
                changed.notified().await;
                // If the new lists cannot be fetched, the old ones stay in use.
                _ = tokio::time::timeout(limit, self.refresh(&peer, &mut listing)).await;
            }
        };
        let watch =
            async { tokio::join!(refresh_on_change, connection::subscribe(&peer, &changed)) };
        tokio::select! {
            _ = &mut ended => bail!(
                "it ended the connection. `/mcp restart` starts it again. {}",
                text::tail(self.log.latest().trim(), 300)
            ),
            _ = self.closing.run_until_cancelled(watch) => stop.cancel(),
        }
        _ = ended.await;
        Ok(())
    }

    /// Fetches the server's lists into `listing`, and caches them.
    async fn refresh(&self, peer: &Peer<RoleClient>, listing: &mut Listing) -> Result<()> {
        *listing = Listing::fetch(peer, listing, &self.log).await?.redacted(self.redactor());
        let json = serde_json::to_vec(listing)?;
        if read_file(&self.cache).ok().flatten().as_ref() != Some(&json) {
            // A failure to write the cache only makes the next start slower.
            _ = config::write_private(&self.cache, &json);
        }
        self.set_catalog(listing);
        Ok(())
    }

    fn set_catalog(&self, listing: &Listing) {
        *self.catalog.lock() = Catalog::new(&self.name, &self.config, listing).into();
        self.changes.send_replace(());
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    /// Whether `name` starts as the names of this server's tools and prompts do.
    pub(super) fn could_own(&self, name: &str) -> bool {
        name.starts_with(&catalog::prefix(&self.name))
    }

    pub fn status(&self) -> Status {
        self.state.borrow().status()
    }

    /// Returns the redacted end of a local server's standard error, and of the lines on its
    /// standard output that were not messages.
    pub fn stderr(&self) -> String {
        self.redactor().redact(self.log.latest())
    }

    /// Waits until the server has connected or failed, and returns its status.
    pub async fn settled(&self) -> Status {
        _ = self.state.subscribe().wait_for(|state| !matches!(state, State::Connecting)).await;
        self.status()
    }

    /// Streams the current status, and then the status after each change, until the server is closed.
    pub fn statuses(&self) -> impl Stream<Item = Status> {
        let mut state = self.state.subscribe();
        state.mark_changed();
        futures::stream::unfold(state, async |mut state| {
            state.changed().await.ok()?;
            let status = state.borrow_and_update().status();
            Some((status, state))
        })
        .take_until(self.closing.cancelled())
    }

    /// Closes the connection, and waits half a second at most for it to end.
    pub async fn close(&self) {
        self.closing.cancel();
        let mut state = self.state.subscribe();
        let down = state.wait_for(|state| matches!(state, State::Down(_)));
        _ = tokio::time::timeout(Duration::from_millis(500), down).await;
    }

    /// Closes the connection, and stops the process of a local server.
    pub(super) async fn stop(&self) {
        self.close().await;
        self.log.stop_process().await;
    }

    /// Whether `error` is a demand for a login. If so, its challenge is saved for the next login.
    fn check_needs_login(&self, error: &anyhow::Error) -> bool {
        let Some(NeedsLogin(challenge)) = error.downcast_ref() else { return false };
        challenge.iter().for_each(|challenge| {
            auth::save_challenge(&self.config, challenge, &self.site.folders)
        });
        true
    }

    /// Returns the redactor, which first learns the login's tokens, as they may have been renewed.
    fn redactor(&self) -> &Redactor {
        let tokens = auth::tokens(&self.config, &self.site.folders).into_iter();
        self.site.jobs.redactor().learn_settings(tokens.map(|token| ("token", token)));
        self.site.jobs.redactor()
    }

    /// Waits until the server has connected, and fails if it is down.
    pub(super) async fn connection(&self) -> Result<Peer<RoleClient>> {
        let status = self.settled().await;
        match &*self.state.borrow() {
            State::Ready(peer) => Ok(peer.clone()),
            _ => bail!("the server {}: {status}", self.name),
        }
    }

    /// Calls the tool that the model knows as `name`.
    pub async fn call(&self, name: &str, arguments: Map<String, Value>) -> Result<CallResult> {
        self.connection().await?;
        let catalog = self.catalog();
        let tool = catalog.tool(name).with_context(|| {
            format!("the server {} has no such tool. Use search_tools", self.name)
        })?;
        if !tool.reads_resources {
            let params = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
            return self.request(ClientRequest::CallToolRequest(Request::new(params))).await;
        }
        if let Some(uri) = arguments.get("uri").and_then(Value::as_str).filter(|it| !it.is_empty())
        {
            return self.read_resource(uri).await;
        }
        let row = |it: &crate::protocol::Resource| {
            format!("{}  {}\n", it.name.replacen(&format!("{}:", self.name), "", 1), it.description)
        };
        Ok(CallResult {
            ok: true,
            text: catalog.resources.iter().map(row).collect(),
            images: Vec::new(),
        })
    }

    pub async fn read_resource(&self, uri: &str) -> Result<CallResult> {
        let params = ReadResourceRequestParams::new(uri);
        self.request(ClientRequest::ReadResourceRequest(Request::new(params))).await
    }

    /// Returns the text and the images of `prompt`, filled in with the `typed` words.
    pub(super) async fn fill_prompt(
        &self,
        prompt: &ServerPrompt,
        typed: &str,
    ) -> Result<(String, Vec<Image>)> {
        // A prompt without arguments is followed by the words, so that they are not lost.
        let (words, rest) =
            if prompt.arguments.is_empty() { ("", typed.trim()) } else { (typed, "") };
        let mut params = GetPromptRequestParams::new(&prompt.name);
        params.arguments = Some(arguments::assign(prompt, words)?);
        let CallResult { text, images, .. } =
            self.request(ClientRequest::GetPromptRequest(Request::new(params))).await?;
        ensure!(!text.trim().is_empty(), "the server {} gave an empty prompt", self.name);
        let most = text::bytes(MAX_PROMPT as u64);
        ensure!(text.len() <= MAX_PROMPT, "the server {} gave a prompt of over {most}", self.name);
        Ok((format!("{text}\n\n{rest}").trim_end().to_owned(), images))
    }

    /// Sends a request, and returns its redacted result. Dropping the future cancels the request on
    /// the server.
    async fn request(&self, request: ClientRequest) -> Result<CallResult> {
        let peer = self.connection().await?;
        let limit = seconds(self.config.timeout_seconds, REQUEST_TIMEOUT);
        let answer = exchange::complete(&peer, request, &self.elicitor);
        let result = match self.elicitor.wait(limit, answer).await {
            Some(Ok(ServerResult::CallToolResult(result))) => Ok(CallResult::from(result)),
            Some(Ok(ServerResult::GetPromptResult(result))) => Ok(result.into()),
            Some(Ok(ServerResult::ReadResourceResult(result))) => Ok(result.into()),
            Some(Ok(_)) => Err("it answered with something other than a result".to_owned()),
            Some(Err(error)) if self.check_needs_login(&error) => {
                Err(Status::NeedsLogin.to_string())
            }
            Some(Err(error)) => Err(format!("{error:#}")),
            None => Err(format!("it did not answer in {} s", limit.as_secs())),
        };
        match result {
            Ok(result) => Ok(CallResult { text: self.redactor().redact(result.text), ..result }),
            Err(problem) => bail!("the server {}: {}", self.name, self.redactor().redact(problem)),
        }
    }
}

fn seconds(configured: Option<u32>, default: u32) -> Duration {
    Duration::from_secs(configured.unwrap_or(default).into())
}

/// Returns a hash of all that decides how a server is started.
fn fingerprint(config: &ServerConfig, root: &Path) -> String {
    let all = serde_json::json!([config, config.fault, Vec::from_iter(config.settings(root))]);
    format!("{:x}", Sha256::digest(all.to_string()))
}
