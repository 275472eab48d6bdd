//! Talking to models. Nothing outside this module knows a wire format.
//!
//! A caller makes a [`Model`] from an endpoint, and passes a [`Request`] to [`Model::stream`].
//! `remote` then takes the request through these stages:
//!
//! 1. `fallbacks` builds a prompt that the server should accept. To do so, `history` repairs the
//!    messages, `schema` simplifies the tools' schemas, and `prompted` describes the tools in text
//!    if the model has no tool calling.
//! 2. A format in `wire` encodes what `encoded` has not kept from the last request, and `api` sends it.
//! 3. `body` reads the response, `frames` cuts it into JSON events, and the format decodes each
//!    event into the builder in `reply`, which yields [`StreamEvent`]s.
//! 4. If the server answers with an error, `rejection` classifies it. Where only one part of the
//!    request was at fault, `fallbacks` gives that part up and the request is sent again.
//!
//! Retrying after a transient failure, such as a rate limit, is left to the caller.

mod api;
mod body;
mod catalogue;
mod encoded;
mod fallbacks;
mod frames;
mod history;
mod images;
mod inline_tags;
mod json;
mod key_command;
mod layout;
mod mock;
mod pkce;
mod prompted;
mod providers;
mod rejection;
mod remote;
mod reply;
mod routing;
mod schema;
mod text_calls;
mod wire;

use std::sync::Arc;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt};

pub(crate) use self::catalogue::Price;
pub use self::catalogue::default_model;
pub use self::encoded::RequestCache;
pub(crate) use self::images::{SourceImage, generate_image};
use self::mock::Script;
pub(crate) use self::pkce::SignIn;
pub use self::providers::Providers;
use self::remote::Remote;
pub(crate) use self::routing::{in_role, route};
pub use self::wire::ollama::pull;
pub use self::wire::search::{Findings, SearchHit, SearchRequest};
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Failure, FailureKind, Message, Reply, ToolSpec, Usage};
use crate::util::text;

/// The part of the system prompt that is the same in every project.
pub const RULES: &str = include_str!("../../assets/prompts/system.md");

/// The context window, in tokens, of a model that the settings, the server and the catalogue all
/// say nothing about.
pub const ASSUMED_WINDOW: u64 = 128_000;

/// One model at one endpoint. Clones share what was learned about the server.
#[derive(Clone)]
pub struct Model(Backend);

#[derive(Clone)]
enum Backend {
    Remote(Arc<Remote>),
    Mock(Arc<Script>),
}

/// What a model is asked to reply to, in a form that is the same for every provider.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub system: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    /// The conversation so far. It need not be well formed, as `history` repairs it before it is
    /// sent.
    pub messages: Vec<Arc<Message>>,
    /// Whether the final answer is to be JSON, which must then not be taken for a call.
    pub wants_json: bool,
    pub cache: RequestCache,
}

/// One item of a reply as it arrives from [`Model::stream`].
#[derive(Debug, Clone, PartialEq)]
pub enum StreamEvent {
    /// More of the reply's text.
    Text(String),
    /// More of the model's reasoning.
    Reasoning(String),
    /// Progress while a call's arguments arrive. The name is empty until it is known.
    Calling { name: String, bytes: usize },
    /// A message for the user about the request, such as that an image was left out.
    Notice(String),
    /// What the request has used so far. Each report replaces the one before.
    Usage {
        usage: Usage,
        /// The part of the input that was written to the provider's cache.
        cache_writes: u64,
    },
    /// The server has paused the reply, or a request for the rest has ended in this transient failure.
    /// Reading on sends another request, whose usage counts from zero.
    Paused(Option<Failure>),
    /// The finished reply, which is the last event of a stream that did not fail.
    Done(Box<Completion>),
}

/// A finished reply, with why it ended and what it cost.
#[derive(Debug, Clone, PartialEq)]
pub struct Completion {
    /// The reply's text and reasoning equal the streamed events, joined. No id of its calls occurs
    /// earlier in the conversation.
    pub reply: Reply,
    pub stop: Stop,
    /// The name of a call that the output limit cut short. That call is not in `reply`.
    pub cut_call: Option<String>,
    /// The cost of the last request in US dollars, if known.
    pub cost: Option<f64>,
}

/// Why a reply ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// The model finished. Only such a reply is sure to hold text or a call.
    End,
    /// The reply reached the output limit or the end of the context window.
    Length,
    /// The model or a content filter refused, for this reason in the vendor's words.
    Refusal(String),
}

impl Stop {
    /// Joins the non-empty `reasons` into a refusal of one line.
    fn refusal(reasons: &[&str]) -> Self {
        let given = Vec::from_iter(reasons.iter().copied().filter(|reason| !reason.is_empty()));
        Self::Refusal(text::one_line(&given.join(": "), 500))
    }

    /// Returns the failure to report if the reply was cut off or refused.
    pub fn failure(&self) -> Option<Failure> {
        Some(match self {
            Self::End => return None,
            Self::Length => Failure::permanent(
                FailureKind::OutputLimit,
                "The answer was cut off by the model's output limit, and is not complete. Ask for \
                 less at once, or lower the effort.",
            ),
            Self::Refusal(reason) => Failure::permanent(
                FailureKind::Refusal,
                format!(
                    "The model refused to answer ({reason}). Rephrase the task, or use another \
                     model."
                ),
            ),
        })
    }
}

/// The usage and cost of a request outside the conversation, such as a web search.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Charge {
    pub usage: Option<Usage>,
    /// The cost in US dollars, if known.
    pub cost: Option<f64>,
}

/// What a model can do at its endpoint. See [`Model::capabilities`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Capabilities {
    /// The context window in tokens, as the server provides it. The model's own limit may be
    /// higher.
    pub window: u64,
    /// Whether the server takes tools itself. If not, they are described in the prompt.
    pub tool_calling: bool,
    /// Whether the model takes images, if known.
    pub vision: Option<bool>,
    /// Whether the model is trained to edit files with `apply_patch`.
    pub prefers_patch: bool,
    pub price: Option<Price>,
}

/// One entry in a provider's list of models.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelInfo {
    pub id: String,
    /// The context window in tokens, if known.
    pub window: Option<u64>,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Model").field(&self.endpoint().model).finish()
    }
}

impl Model {
    /// Creates a model without contacting its server. For the mock provider, reads the script.
    pub fn new(endpoint: Endpoint) -> Result<Self, Failure> {
        Ok(Self(match wire::format_of(&endpoint) {
            Some(format) => Backend::Remote(Remote::new(endpoint, format)?.into()),
            None => Backend::Mock(Script::load(endpoint)?.into()),
        }))
    }

    /// Creates a mock model that plays `script`, which is JSON text and not a path.
    pub fn scripted(script: &str) -> Result<Self, Failure> {
        let kind = ProviderKind::Mock;
        let endpoint = Endpoint::new(kind, kind.default_url(), "scripted demo");
        Ok(Self(Backend::Mock(Script::parse(endpoint, script)?.into())))
    }

    /// Returns the model at `endpoint`. A mock model is reused if `endpoint` names its script,
    /// which may not exist as a file.
    pub fn at(&self, endpoint: Endpoint) -> Result<Self, Failure> {
        match &self.0 {
            Backend::Mock(script) if script.endpoint.model == endpoint.model => Ok(self.clone()),
            _ => Self::new(endpoint),
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        match &self.0 {
            Backend::Remote(remote) => &remote.api.endpoint,
            Backend::Mock(script) => &script.endpoint,
        }
    }

    /// Returns what the model can do, which may take a request to the server.
    ///
    /// Each value comes from the first source that has it: the user's settings, the server, the
    /// catalogue, or a default.
    pub async fn capabilities(&self) -> Capabilities {
        match &self.0 {
            Backend::Remote(remote) => remote.capabilities().await,
            Backend::Mock(script) => script.capabilities(),
        }
    }

    /// Asks the endpoint which models it offers.
    pub async fn list(&self) -> Result<Vec<ModelInfo>, Failure> {
        match &self.0 {
            Backend::Remote(remote) => remote.list().await,
            Backend::Mock(script) => {
                Ok(vec![ModelInfo { id: script.endpoint.model.clone(), window: None }])
            }
        }
    }

    /// Builds a web search for `words` by the provider itself, or `None` if its type has none.
    pub fn search(&self, words: &str) -> Option<SearchRequest> {
        let Backend::Remote(remote) = &self.0 else { return None };
        SearchRequest::new(remote.clone(), words)
    }

    /// Decodes a response body that arrived in `chunks`, without any I/O, for the fuzzer. Returns
    /// `None` for a mock model, which has no wire format.
    pub fn decode(
        &self,
        request: &Request,
        chunks: &[&[u8]],
    ) -> Option<Result<Completion, Failure>> {
        let Backend::Remote(remote) = &self.0 else { return None };
        Some(remote.decode_body(request, chunks))
    }

    /// Makes one attempt at a reply. The stream ends with [`StreamEvent::Done`] or an error, and
    /// dropping it cancels the request.
    pub fn stream(&self, request: Request) -> BoxStream<'static, Result<StreamEvent, Failure>> {
        let backend = self.0.clone();
        generate(|mut out| async move {
            let completion = match backend {
                Backend::Remote(remote) => remote.reply(&request, &mut out).await?,
                Backend::Mock(script) => script.reply(&request, &mut out).await?,
            };
            out.send([StreamEvent::Done(completion.into())]).await;
            Ok(())
        })
    }

    /// Makes one attempt at a reply that is not shown as it arrives, such as a summary.
    ///
    /// The request is cancelled after `max_bytes` of text or 256 KiB of reasoning, in case the
    /// model never stops. A reply that the server pauses is not resumed.
    pub async fn collect(&self, request: Request, max_bytes: usize) -> Collected {
        let mut collected = Collected { text: String::new(), usage: None, ending: Ok(None) };
        let (mut events, mut reasoned) = (self.stream(request), 0);
        while collected.text.len() < max_bytes
            && reasoned < 256 << 10
            && let Some(event) = events.next().await
        {
            match event {
                Ok(StreamEvent::Text(text)) => collected.text += &text,
                Ok(StreamEvent::Reasoning(text)) => reasoned += text.len(),
                Ok(StreamEvent::Usage { usage, .. }) => collected.usage = Some(usage),
                Ok(StreamEvent::Done(completion)) => collected.ending = Ok(Some(*completion)),
                Ok(StreamEvent::Paused(_)) => break,
                Ok(_) => {}
                Err(failure) => collected.ending = Err(failure),
            }
        }
        collected
    }
}

/// The outcome of [`Model::collect`]. The text and usage so far are kept even after a failure.
pub struct Collected {
    pub text: String,
    pub usage: Option<Usage>,
    /// How the request ended. `Ok(None)` means that it was cancelled for its length.
    pub ending: Result<Option<Completion>, Failure>,
}

impl Collected {
    /// Returns the finished reply, unless the request failed or was cancelled.
    pub fn completion(&self) -> Option<&Completion> {
        self.ending.as_ref().ok()?.as_ref()
    }

    /// Returns the text, even if it was cut short. Fails if the request failed, the model refused
    /// or the text is blank.
    pub fn any_text(self) -> Result<String, Failure> {
        let refusal = self.ending?.and_then(|it| it.stop.failure());
        refusal.filter(|it| it.kind == FailureKind::Refusal).map_or(Ok(()), Err)?;
        let nothing = || Failure::permanent(FailureKind::EmptyReply, "The model wrote nothing.");
        Some(self.text).filter(|text| !text.trim().is_empty()).ok_or_else(nothing)
    }

    /// Returns the text as [`Self::any_text`] does, but also fails if it was cut short.
    pub fn whole_text(self) -> Result<String, Failure> {
        let is_whole = self.completion().is_some_and(|completion| completion.stop == Stop::End);
        let cut =
            || Failure::permanent(FailureKind::OutputLimit, "The model did not finish its draft.");
        Some(self.any_text()?).filter(|_| is_whole).ok_or_else(cut)
    }
}

/// The handle through which the producer in [`generate`] yields items.
struct StreamSender<T>(mpsc::Sender<Result<T, Failure>>);

impl<T> StreamSender<T> {
    async fn send(&mut self, items: impl IntoIterator<Item = T>) {
        for item in items {
            // The receiver is dropped only together with the future that sends.
            let _ = self.0.send(Ok(item)).await;
        }
    }

    /// Sends `item`, and returns only when the reader has taken it and asks for more.
    async fn send_and_wait(&mut self, item: T) {
        self.send([item]).await;
        tokio::task::yield_now().await;
    }
}

/// Turns an async function into a stream of the items that it sends, followed by its error if it
/// fails. The function runs only while the stream is polled and has no item waiting, so dropping the
/// stream cancels it.
fn generate<T, F>(
    produce: impl FnOnce(StreamSender<T>) -> F,
) -> BoxStream<'static, Result<T, Failure>>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Failure>> + Send + 'static,
{
    let (mut sender, items) = mpsc::channel(16);
    let producer = produce(StreamSender(sender.clone()));
    let driver = async move {
        if let Err(failure) = producer.await {
            let _ = sender.send(Err(failure)).await;
        }
    };
    let driver = driver.map(|()| stream::empty()).flatten_stream();
    stream::select_with_strategy(items, driver, |(): &mut ()| stream::PollNext::Left).boxed()
}
