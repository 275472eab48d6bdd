//! Talking to models. Nothing outside this module knows a wire format.
//!
//! A request is repaired (`history`), encoded by a provider (`wire`) and sent (`api`). The reply
//! is cut into events (`frames`), which the provider decodes into a `builder`. When a server rejects
//! one part of a request, `fallbacks` finds a form that it accepts.

mod api;
mod body;
mod catalogue;
mod fallbacks;
mod frames;
mod history;
mod images;
mod inline_tags;
mod json;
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

pub use self::catalogue::{Price, default_model};
pub use self::images::{SourceImage, generate_image};
use self::mock::Script;
pub use self::pkce::SignIn;
pub use self::providers::Providers;
use self::remote::Remote;
pub use self::routing::{in_role, route};
pub use self::wire::ollama::{PullProgress, pull};
pub use self::wire::search::{Findings, SearchHit, SearchRequest};
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Failure, FailureKind, Message, Reply, ToolSpec, Usage};
use crate::util::text;

/// The part of the system prompt that is the same in every project.
pub const RULES: &str = include_str!("../../assets/prompts/system.md");

/// The window of a model of which nothing tells.
pub const ASSUMED_WINDOW: u64 = 128_000;

/// One model at one endpoint. Clones share what was learned about the server.
#[derive(Clone)]
pub struct Model(Backend);

#[derive(Clone)]
enum Backend {
    Remote(Arc<Remote>),
    Mock(Arc<Script>),
}

#[derive(Debug, Clone)]
pub struct Request {
    pub system: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    /// Need not be well formed: it is repaired on the way out.
    pub messages: Vec<Arc<Message>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum StreamEvent {
    Text(String),
    Reasoning(String),
    /// Progress while a call's arguments arrive. The name is empty until it is known.
    Calling {
        name: String,
        bytes: usize,
    },
    Notice(String),
    /// What the request has used so far. Each replaces the one before.
    Usage {
        usage: Usage,
        /// The part of the input that was written to the provider's cache.
        cache_writes: u64,
    },
    Done(Completion),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Completion {
    /// Its text and reasoning are the pieces, joined. Its call ids are new to the conversation.
    pub reply: Reply,
    pub stop: Stop,
    /// The name of a call that the output limit cut. It is not among the reply's calls.
    pub cut_call: Option<String>,
    /// In US dollars, if known.
    pub cost: Option<f64>,
}

/// Why a reply ended. Only with `End` is it sure to hold text or a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    End,
    Length,
    /// With the reason in the vendor's words.
    Refusal(String),
}

impl Stop {
    /// A refusal for these reasons, of which any may be empty.
    fn refusal(reasons: &[&str]) -> Self {
        let given = Vec::from_iter(reasons.iter().copied().filter(|reason| !reason.is_empty()));
        Self::Refusal(text::one_line(&given.join(": "), 500))
    }

    /// Why the reply is no answer, if it is none.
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
                    "The model refused to answer ({reason}). Rephrase the task, or use another model."
                ),
            ),
        })
    }
}

/// What a request apart from the conversation used, such as a search.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Charge {
    pub usage: Option<Usage>,
    /// In US dollars, if known.
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Capabilities {
    /// In tokens, as really served.
    pub window: u64,
    /// Whether the server takes tools itself. If not, they are described in the prompt.
    pub tool_calling: bool,
    pub vision: Option<bool>,
    pub price: Option<Price>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelInfo {
    pub id: String,
    pub window: Option<u64>,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Model").field(&self.endpoint().model).finish()
    }
}

impl Model {
    /// Does nothing slow, and contacts nobody.
    pub fn new(endpoint: Endpoint) -> Result<Self, Failure> {
        Ok(Self(match wire::provider(&endpoint) {
            Some(provider) => Backend::Remote(Remote::new(endpoint, provider)?.into()),
            None => Backend::Mock(Script::load(endpoint)?.into()),
        }))
    }

    /// The mock model, playing the script in `script`.
    pub fn scripted(script: &str) -> Result<Self, Failure> {
        let kind = ProviderKind::Mock;
        let endpoint = Endpoint::new(kind, kind.default_url(), "scripted demo");
        Ok(Self(Backend::Mock(Script::parse(endpoint, script)?.into())))
    }

    /// The model at `endpoint`, which for a script is this one still.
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

    /// The user's settings, else what the server says, else the catalogue, else a guess.
    pub async fn capabilities(&self) -> Capabilities {
        match &self.0 {
            Backend::Remote(remote) => remote.capabilities().await,
            Backend::Mock(script) => script.capabilities(),
        }
    }

    /// The models that the endpoint offers.
    pub async fn list(&self) -> Result<Vec<ModelInfo>, Failure> {
        match &self.0 {
            Backend::Remote(remote) => remote.list().await,
            Backend::Mock(script) => {
                Ok(vec![ModelInfo { id: script.endpoint.model.clone(), window: None }])
            }
        }
    }

    /// What a search by the provider cost, going by the `reply` to it.
    pub async fn charge_for_search(&self, reply: &serde_json::Value) -> Charge {
        let (Endpoint { kind, model, .. }, mut builder) =
            (self.endpoint(), reply::ReplyBuilder::default());
        let searches = wire::search::read_usage(*kind, reply, &mut builder);
        let priced = self.capabilities().await.price.zip(builder.usage);
        let tokens = priced.map(|(price, usage)| price.of(usage, builder.cache_writes));
        let listed = tokens.zip(catalogue::search_fee(*kind, model, searches));
        Charge {
            usage: builder.usage,
            cost: builder.cost.or(listed.map(|(tokens, fee)| tokens + fee)),
        }
    }

    /// What a response whose body came in `chunks` would amount to. `None` for a script.
    pub fn decode(
        &self,
        request: &Request,
        chunks: &[&[u8]],
    ) -> Option<Result<Completion, Failure>> {
        let Backend::Remote(remote) = &self.0 else { return None };
        Some(remote.decode_body(request, chunks))
    }

    /// One attempt at a reply, which ends with `Done` or an error. Dropping the stream cancels it.
    pub fn stream(&self, request: Request) -> BoxStream<'static, Result<StreamEvent, Failure>> {
        let backend = self.0.clone();
        generate(|mut out| async move {
            let completion = match backend {
                Backend::Remote(remote) => remote.reply(&request, &mut out).await?,
                Backend::Mock(script) => script.reply(&request, &mut out).await?,
            };
            out.send([StreamEvent::Done(completion)]).await;
            Ok(())
        })
    }

    /// One attempt at a reply that nobody watches arrive. It is stopped after `most` bytes of
    /// text, or where its reasoning seems to have no end.
    pub async fn collect(&self, request: Request, most: usize) -> Collected {
        let mut collected = Collected { text: String::new(), usage: None, ending: Ok(None) };
        let (mut pieces, mut reasoned) = (self.stream(request), 0);
        while collected.text.len() < most
            && reasoned < 256 << 10
            && let Some(piece) = pieces.next().await
        {
            match piece {
                Ok(StreamEvent::Text(text)) => collected.text += &text,
                Ok(StreamEvent::Reasoning(text)) => reasoned += text.len(),
                Ok(StreamEvent::Usage { usage, .. }) => collected.usage = Some(usage),
                Ok(StreamEvent::Done(completion)) => collected.ending = Ok(Some(completion)),
                Ok(_) => {}
                Err(failure) => collected.ending = Err(failure),
            }
        }
        collected
    }
}

/// All that came of a request.
pub struct Collected {
    pub text: String,
    pub usage: Option<Usage>,
    /// `None` if it was stopped for its length.
    pub ending: Result<Option<Completion>, Failure>,
}

impl Collected {
    pub fn completion(&self) -> Option<&Completion> {
        self.ending.as_ref().ok()?.as_ref()
    }

    /// The text, even if it was cut, unless there is none or the model refused.
    pub fn any_text(self) -> Result<String, Failure> {
        let refusal = self.ending?.and_then(|it| it.stop.failure());
        refusal.filter(|it| it.kind == FailureKind::Refusal).map_or(Ok(()), Err)?;
        let nothing = || Failure::permanent(FailureKind::EmptyReply, "The model wrote nothing.");
        Some(self.text).filter(|text| !text.trim().is_empty()).ok_or_else(nothing)
    }

    /// The text, if the model brought it to an end.
    pub fn whole_text(self) -> Result<String, Failure> {
        let is_whole = self.completion().is_some_and(|completion| completion.stop == Stop::End);
        let cut =
            || Failure::permanent(FailureKind::OutputLimit, "The model did not finish its draft.");
        Some(self.any_text()?).filter(|_| is_whole).ok_or_else(cut)
    }
}

/// A count of tokens as people say it: "812", "3.4k", "128k", "1.2M".
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..100_000 => format!("{:.1}k", count as f64 / 1e3).replace(".0", ""),
        100_000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{:.1}M", count as f64 / 1e6).replace(".0", ""),
    }
}

/// A cost as people say it. Neither an unknown nor a small one reads as zero.
pub fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "unknown".to_owned(),
        Some(cost) if cost > 0.0 && cost < 0.01 => format!("${:.4}", cost.max(0.0001)),
        Some(cost) => format!("${cost:.2}"),
    }
}

/// Where a [`generate`]d stream's items go.
struct StreamSender<T>(mpsc::Sender<Result<T, Failure>>);

impl<T> StreamSender<T> {
    async fn send(&mut self, items: impl IntoIterator<Item = T>) {
        for item in items {
            // The receiver is dropped only together with the future that sends.
            let _ = self.0.send(Ok(item)).await;
        }
    }
}

/// The items that `produce` sends, then its error. It runs only while the stream is polled.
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
    stream::select(items, driver.map(|()| stream::empty()).flatten_stream()).boxed()
}
