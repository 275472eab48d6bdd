//! A model behind an HTTP API: what it can do, and one attempt at a reply.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::api::{Api, RequestError};
use super::body::Body;
use super::catalogue::{self, ModelMetadata, Price};
use super::fallbacks::{Conceded, Fallbacks};
use super::frames::{Frame, Framer};
use super::history::Turn;
use super::inline_tags::Expect;
use super::rejection::Rejection;
use super::reply::ReplyBuilder;
use super::wire::{Prompt, Provider};
use super::{
    ASSUMED_WINDOW, Capabilities, Completion, ModelInfo, Request, StreamEvent, StreamSender,
};
use crate::config::limits::Dollars;
use crate::config::{Endpoint, OwnPrice, ProviderKind};
use crate::protocol::{Failure, FailureKind, Message};
use crate::util::text;

/// How long a look at the server's models may hold up a request.
const LOOK: Duration = Duration::from_secs(4);
/// How long a failed look is not repeated.
const LOOK_AGAIN: Duration = Duration::from_secs(20);
/// How long usage may lag behind the end of a reply.
const LINGER: Duration = Duration::from_secs(3);
const MAX_BODY: usize = 256 << 20;
const MAX_REPLY: usize = 8 << 20;

pub struct Remote {
    pub api: Api,
    provider: &'static dyn Provider,
    /// Opaque data goes back only to the origin that made it.
    origin: String,
    look: tokio::sync::Mutex<Look>,
    fallbacks: Mutex<Fallbacks>,
    warned_of_truncation: AtomicBool,
}

/// What the server has said of the model.
struct Look {
    facts: ModelMetadata,
    /// When to ask again, if ever.
    due: Option<Instant>,
}

impl Remote {
    pub fn new(endpoint: Endpoint, provider: &'static dyn Provider) -> Result<Self, Failure> {
        let api = Api::new(endpoint, provider)?;
        Ok(Self {
            origin: format!("{} {} {}", provider.name(), api.origin(), api.endpoint.model),
            api,
            provider,
            look: Look { facts: ModelMetadata::default(), due: Some(Instant::now()) }.into(),
            fallbacks: Mutex::default(),
            warned_of_truncation: AtomicBool::new(false),
        })
    }

    fn fallbacks(&self) -> MutexGuard<'_, Fallbacks> {
        self.fallbacks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn capabilities(&self) -> Capabilities {
        let ModelMetadata { window, tools, vision, price, .. } = self.facts().await;
        let window = window.unwrap_or(ASSUMED_WINDOW);
        Capabilities { window, tool_calling: tools != Some(false), vision, price }
    }

    pub async fn list(&self) -> Result<Vec<ModelInfo>, Failure> {
        let info = |(id, facts): (String, ModelMetadata)| ModelInfo {
            window: facts.or(catalogue::facts(&id)).window,
            id,
        };
        Ok(self.provider.list(&self.api).await?.into_iter().map(info).collect())
    }

    async fn facts(&self) -> ModelMetadata {
        let endpoint = &self.api.endpoint;
        let served = self.served().await;
        let tools = endpoint.tool_calling.or(self.fallbacks().prompted.then_some(false));
        let price =
            endpoint.prices.get(&endpoint.model).map(|&OwnPrice { input, output, cached }| Price {
                input: input.get(),
                output: output.get(),
                cached: cached.map(Dollars::get),
                ..Price::FREE
            });
        let window = endpoint.context_window.into_iter().chain(self.fallbacks().window).min();
        let chosen = ModelMetadata { window, tools, price, ..ModelMetadata::default() };
        let mut listed = catalogue::facts(&endpoint.model);
        // Another host may sell the same model at another price.
        listed.price.take_if(|_| !endpoint.is_vendor() && !endpoint.is_loopback());
        // Any other server on loopback may be a gateway to a paid model, unless it says what it is.
        let is_free = endpoint.kind == ProviderKind::Ollama && runs_locally(endpoint);
        let price = is_free.then_some(Price::FREE);
        let assumed = ModelMetadata {
            window: self.provider.assumed_window(),
            price,
            ..ModelMetadata::default()
        };
        chosen.or(served).or(listed).or(assumed)
    }

    async fn served(&self) -> ModelMetadata {
        let mut look = self.look.lock().await;
        if look.due.is_some_and(|due| due <= Instant::now()) {
            look.due = match timeout(LOOK, self.provider.describe(&self.api)).await {
                Ok(Ok(facts)) => {
                    look.facts = facts;
                    look.facts.is_provisional.then(|| Instant::now() + LOOK_AGAIN)
                }
                // These fail at once, and the user is about to start the server or pull the model.
                Ok(Err(Failure {
                    kind: FailureKind::Network | FailureKind::ModelNotFound,
                    ..
                })) if self.api.endpoint.is_loopback() => Some(Instant::now()),
                Ok(Err(failure)) if !failure.transient => None,
                _ => Some(Instant::now() + LOOK_AGAIN),
            };
        }
        look.facts.clone()
    }

    pub async fn reply(
        &self,
        request: &Request,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<Completion, Failure> {
        loop {
            let facts = self.facts().await;
            if facts.vision == Some(false) && ends_with_image(request) {
                let notice = format!("`{}` cannot see images.", self.api.endpoint.model);
                out.send([StreamEvent::Notice(notice)]).await;
            }
            let prompted = facts.tools == Some(false) && !request.tools.is_empty();
            let prompt =
                self.fallbacks().shape(request, &self.api, self.provider, facts, &self.origin);
            let mut builder = ReplyBuilder::new(Expect { tools: request.tools.clone(), prompted });
            let exchanged = self.exchange(&prompt, &mut builder, out).await;
            if let Err(RequestError::Rejected(rejection)) = &exchanged
                && builder.size == 0
            {
                let conceded = self.fallbacks().downgrade(rejection, &prompt, &self.api);
                if let Some(Conceded(notice)) = conceded {
                    out.send(notice.map(StreamEvent::Notice)).await;
                    continue;
                }
            }
            builder.cost = builder.cost.or_else(|| cost(prompt.facts.price?, &builder));
            let outcome = match exchanged {
                Ok(()) => builder.complete(request, &self.origin),
                Err(setback) => Err(self.suggest_model(self.api.explain(setback)).await),
            };
            out.send(builder.take_pieces()).await;
            out.send(self.truncation_warning(&prompt, &builder).map(StreamEvent::Notice)).await;
            out.send(builder.usage_piece()).await;
            return outcome;
        }
    }

    /// Sends `prompt`, and reads the whole reply into `builder`.
    async fn exchange(
        &self,
        prompt: &Prompt,
        builder: &mut ReplyBuilder,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<(), RequestError> {
        let (url, body) = self.provider.encode(&self.api, prompt);
        let (started, limit) = (Instant::now(), self.api.endpoint.timeouts.first_token);
        let sent = timeout(limit, self.api.send(url, Some(&body))).await;
        let response = sent.map_err(|_| self.no_first_token())??;
        match self.read(Body::new(response), started, builder, out).await {
            // Only the usage was still to come.
            Err(RequestError::Failed(failure)) if failure.transient && builder.stop.is_some() => {
                Ok(())
            }
            Ok(()) if builder.stop.is_none() => Err(self.broke_off().into()),
            read => read,
        }
    }

    async fn read(
        &self,
        mut body: Body,
        started: Instant,
        builder: &mut ReplyBuilder,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<(), RequestError> {
        let limits = self.api.endpoint.timeouts;
        let (mut framer, mut progressed) = (Framer::default(), started);
        while !builder.closed {
            // Keep-alives hold off the idle limit, but not for longer than a first token may take.
            let patience = |limit: Duration| limit.saturating_sub(progressed.elapsed());
            let wait = match (&builder.stop, builder.size) {
                (Some(_), _) => limits.idle.min(patience(LINGER)),
                (None, 0) => patience(limits.first_token),
                (None, _) => limits.idle.min(patience(limits.first_token.max(limits.idle))),
            };

            let chunk = timeout(wait, body.next()).await.map_err(|_| match builder.size {
                0 => self.no_first_token(),
                _ => self.api.timed_out("paused its reply for over", limits.idle, "idle_timeout"),
            })?;

            let chunk = chunk.map_err(|error| self.api.unreachable(error))?;
            let (before, had_usage) = ((builder.size, builder.stop.is_some()), builder.usage);
            self.absorb(chunk.as_deref(), &mut framer, builder)?;
            // It comes first, so that a reply which is stopped at its first word is charged by it.
            out.send(builder.usage_piece().filter(|_| builder.usage != had_usage)).await;
            out.send(builder.take_pieces()).await;
            if (builder.size, builder.stop.is_some()) != before {
                progressed = Instant::now();
            }
            if chunk.is_none() {
                break;
            }
            if builder.size > MAX_REPLY || body.received > MAX_BODY {
                let message = "The reply does not end. Try again, or switch to another model.";
                return Err(Failure::permanent(FailureKind::NoProgress, message).into());
            }
        }
        Ok(())
    }

    pub fn decode_body(&self, request: &Request, chunks: &[&[u8]]) -> Result<Completion, Failure> {
        let prompted = self.api.endpoint.tool_calling == Some(false);
        let mut builder = ReplyBuilder::new(Expect { tools: request.tools.clone(), prompted });
        let mut framer = Framer::default();
        for chunk in chunks.iter().copied().map(Some).chain([None]) {
            self.absorb(chunk, &mut framer, &mut builder).map_err(|why| self.api.explain(why))?;
        }
        builder.complete(request, &self.origin)
    }

    /// Adds a chunk of the body to `builder`. `None` is the body's end.
    fn absorb(
        &self,
        chunk: Option<&[u8]>,
        framer: &mut Framer,
        builder: &mut ReplyBuilder,
    ) -> Result<(), RequestError> {
        let Some(mut bytes) = chunk else {
            return framer.finish().into_iter().try_for_each(|frame| self.decode(frame, builder));
        };
        while let Some(frame) = framer.next(&mut bytes)? {
            self.decode(frame, builder)?;
        }
        Ok(())
    }

    fn decode(&self, frame: Frame, builder: &mut ReplyBuilder) -> Result<(), RequestError> {
        match frame {
            _ if builder.closed => {}
            Frame::Event(event) => {
                let decoded = self.provider.decode(&event, builder);
                if let Some(rejection) = Rejection::of_event(&event) {
                    return Err(RequestError::Rejected(rejection));
                }
                if let Err(why) = decoded {
                    builder.stop = None;
                    let message = format!("The model's reply failed: {}.", self.api.quote(why));
                    return Err(Failure::transient(FailureKind::Server, message).into());
                }
            }
            Frame::Done => builder.closed = true,
            Frame::Garbled(text) if builder.size == 0 && !text.trim_start().starts_with('{') => {
                return Err(self.api.not_an_api(&text).into());
            }
            Frame::Garbled(_) => return Err(self.broke_off().into()),
        }
        Ok(())
    }

    fn no_first_token(&self) -> Failure {
        let limit = self.api.endpoint.timeouts.first_token;
        self.api.timed_out("began no reply within", limit, "first_token_timeout")
    }

    fn broke_off(&self) -> Failure {
        let message = format!("The reply from {} broke off before its end.", self.api.origin());
        Failure::transient(FailureKind::Network, message)
    }

    async fn suggest_model(&self, mut failure: Failure) -> Failure {
        let wanted = &self.api.endpoint.model;
        if failure.kind == FailureKind::ModelNotFound
            && let Ok(Ok(models)) = timeout(LOOK, self.list()).await
            && let others = models.iter().map(|model| model.id.as_str()).filter(|id| id != wanted)
            && let Some(nearest) = text::nearest(wanted, others)
        {
            failure.message += &format!(" Did you mean `{}`?", self.api.quote(nearest));
        }
        failure
    }

    /// Local servers may drop the start of a long prompt, and say so only through their count.
    fn truncation_warning(&self, prompt: &Prompt, builder: &ReplyBuilder) -> Option<String> {
        /// Far more than any tokenizer averages on code or prose.
        const BYTES_PER_TOKEN: u64 = 8;
        /// Half the smallest window that servers default to: a lower count is no sign of a cut.
        const FEWEST_KEPT: u64 = 1024;
        let read = builder.usage?.input;
        let is_short = read >= FEWEST_KEPT && read * BYTES_PER_TOKEN < visible_bytes(prompt) as u64;
        let is_news = || !self.warned_of_truncation.swap(true, Ordering::Relaxed);
        (runs_locally(&self.api.endpoint) && is_short && is_news()).then(|| {
            format!(
                "The server read only {read} tokens, and seems to have dropped part of the \
                 conversation. Give it a larger window, or set `context_window` to the one it has."
            )
        })
    }
}

/// Whether the model itself runs on the user's hardware, as far as can be told.
pub fn runs_locally(endpoint: &Endpoint) -> bool {
    match endpoint.kind {
        ProviderKind::Ollama => !super::wire::ollama::is_hosted(endpoint),
        ProviderKind::Openai | ProviderKind::OpenaiResponses => endpoint.is_loopback(),
        _ => false,
    }
}

fn cost(price: Price, builder: &ReplyBuilder) -> Option<f64> {
    let usage = builder.usage.or((price == Price::FREE).then(Default::default))?;
    Some(price.of(usage, builder.cache_writes))
}

fn ends_with_image(request: &Request) -> bool {
    let last = request.messages.last().map(|message| &**message);
    matches!(last, Some(Message::User { images, .. }) if !images.is_empty())
}

/// The size of the prompt's text, without the white space that tokenizers pack tightly.
fn visible_bytes(prompt: &Prompt) -> usize {
    let texts = prompt.turns.iter().flat_map(|turn| match turn {
        Turn::User(said) => said.answers.iter().map(|a| &a.output).chain(&said.texts).collect(),
        Turn::Assistant(reply) => vec![&reply.text],
    });
    texts.chain([&prompt.system]).flat_map(|text| text.split_whitespace()).map(str::len).sum()
}
