//! A model behind an HTTP API.
//!
//! [`Remote`] drives one attempt at a reply: it builds the prompt, sends it, and reads the stream
//! under the endpoint's timeouts. It also remembers what the server has said about the model, and
//! which parts of a request the server has rejected.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use reqwest::Url;
use tokio::time::{Instant, timeout};

use super::api::{Api, RequestError};
use super::body::Body;
use super::catalogue::{self, ModelMetadata, Price};
use super::encoded::Payload;
use super::fallbacks::{Fallbacks, Retry};
use super::frames::{Frame, Framer};
use super::history::Turn;
use super::inline_tags::ExpectedCalls;
use super::json::{merged, overlay};
use super::rejection::Rejection;
use super::reply::ReplyBuilder;
use super::wire::{Prompt, Responses, WireFormat, vertex};
use super::{
    ASSUMED_WINDOW, Capabilities, Completion, ModelInfo, Request, StreamEvent, StreamSender,
};
use crate::config::{Endpoint, ProviderKind};
use crate::protocol::{Failure, FailureKind, Message};
use crate::util::text;

/// How long asking the server about its models may hold up a request.
const METADATA_TIMEOUT: Duration = Duration::from_secs(4);
/// How long to wait before asking about the model again, after a failure or a provisional answer.
const METADATA_RETRY_DELAY: Duration = Duration::from_secs(20);
/// How long to wait for the usage report once the reply itself is complete.
const USAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// The size of a response body at which the reply counts as endless.
const MAX_BODY: usize = 256 << 20;
/// The size of the decoded text, reasoning and calls at which the reply counts as endless.
const MAX_REPLY: usize = 8 << 20;
/// How often a paused reply is resumed before it counts as cut off.
const MAX_RESUMPTIONS: usize = 16;

/// One model at one server, with all that has been learned about the two.
pub struct Remote {
    pub api: Api,
    /// The wire format that goes with the profile's `type`. [`Self::format`] may choose the Responses
    /// API in its place.
    usual_format: &'static dyn WireFormat,
    cached_metadata: tokio::sync::Mutex<CachedMetadata>,
    fallbacks: Mutex<Fallbacks>,
    warned_of_truncation: AtomicBool,
}

/// What the server last said about the model.
struct CachedMetadata {
    metadata: ModelMetadata,
    /// When to ask again, or `None` if the answer is final.
    due: Option<Instant>,
}

impl Remote {
    pub fn new(endpoint: Endpoint, format: &'static dyn WireFormat) -> Result<Self, Failure> {
        // Vertex AI says nothing about its models.
        let is_vertex = vertex::serves(&endpoint);
        let api = Api::new(endpoint, format)?;
        Ok(Self {
            fallbacks: Fallbacks::new(&api.endpoint).into(),
            api,
            usual_format: format,
            cached_metadata: CachedMetadata {
                metadata: ModelMetadata::default(),
                due: (!is_vertex).then(Instant::now),
            }
            .into(),
            warned_of_truncation: AtomicBool::new(false),
        })
    }

    fn fallbacks(&self) -> MutexGuard<'_, Fallbacks> {
        self.fallbacks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the format in which to ask for the next reply.
    fn format(&self) -> &'static dyn WireFormat {
        if self.fallbacks().uses_responses == Some(true) { &Responses } else { self.usual_format }
    }

    /// Returns the wire format, server and model, which are stored with a reply's opaque data. That
    /// data is sent back only where all three are the same.
    fn opaque_origin(&self, format: &dyn WireFormat) -> String {
        format!("{} {} {}", format.name(), self.api.origin(), self.api.endpoint.model)
    }

    pub async fn capabilities(&self) -> Capabilities {
        let ModelMetadata { window, tools, vision, prefers_patch, price, .. } =
            self.metadata().await;
        let window = window.unwrap_or(ASSUMED_WINDOW);
        Capabilities { window, tool_calling: tools != Some(false), vision, prefers_patch, price }
    }

    /// Lists the server's models. A window that the list omits is taken from the catalogue.
    pub async fn list(&self) -> Result<Vec<ModelInfo>, Failure> {
        if vertex::serves(&self.api.endpoint) {
            let message = "Vertex AI has no list of a project's models. Name one with --model.";
            return Err(Failure::permanent(FailureKind::Config, message));
        }
        let info = |(id, metadata): (String, ModelMetadata)| ModelInfo {
            window: metadata.or(catalogue::lookup(&id)).window,
            id,
        };
        Ok(self.usual_format.list(&self.api).await?.into_iter().map(info).collect())
    }

    /// Merges all that is known about the model. Settings and what rejections have revealed come
    /// first, then the server, then the catalogue, then assumptions.
    async fn metadata(&self) -> ModelMetadata {
        let endpoint = &self.api.endpoint;
        let served = self.server_metadata().await;
        let tools = endpoint.tool_calling.or(self.fallbacks().prompted.then_some(false));
        let price = endpoint.prices.get(&endpoint.model).map(Price::from);
        let window = endpoint.context_window.into_iter().chain(self.fallbacks().window).min();
        let chosen = ModelMetadata { window, tools, price, ..ModelMetadata::default() };
        let mut listed = catalogue::lookup(&endpoint.model);
        // Another host may sell the same model at another price.
        listed.price.take_if(|_| !endpoint.is_vendor() && !endpoint.is_loopback());
        // Only Ollama is assumed to be free. Another server on loopback may be a gateway to a paid
        // model, unless its list of models shows otherwise (see `wire::compatible`).
        let is_free = endpoint.kind == ProviderKind::Ollama && runs_locally(endpoint);
        let price = is_free.then_some(Price::FREE);
        let assumed = ModelMetadata {
            window: self.usual_format.assumed_window(),
            price,
            ..ModelMetadata::default()
        };
        chosen.or(served).or(listed).or(assumed)
    }

    /// Returns what the server says about the model, and asks only if the cached answer is due.
    async fn server_metadata(&self) -> ModelMetadata {
        let mut cache = self.cached_metadata.lock().await;
        // The key comes first, so that a slow command does not use up the server's time.
        if cache.due.is_some_and(|due| due <= Instant::now()) && self.api.key(None).await.is_ok() {
            cache.due = match timeout(METADATA_TIMEOUT, self.usual_format.describe(&self.api)).await
            {
                Ok(Ok(metadata)) => {
                    cache.metadata = metadata;
                    cache.metadata.is_provisional.then(|| Instant::now() + METADATA_RETRY_DELAY)
                }
                // On loopback these failures are instant, so asking every time is cheap, and the
                // user is probably about to start the server or pull the model.
                Ok(Err(Failure {
                    kind: FailureKind::Network | FailureKind::ModelNotFound,
                    ..
                })) if self.api.endpoint.is_loopback() => Some(Instant::now()),
                Ok(Err(failure)) if !failure.transient => None,
                _ => Some(Instant::now() + METADATA_RETRY_DELAY),
            };
        }
        cache.metadata.clone()
    }

    /// Streams one reply to `out`.
    ///
    /// If the server rejects the request before any output, and [`Fallbacks::downgrade`] finds a
    /// part to give up, the request is sent again without that part.
    pub async fn reply(
        &self,
        request: &Request,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<Completion, Failure> {
        loop {
            let metadata = self.metadata().await;
            if metadata.vision == Some(false) && ends_with_image(request) {
                let notice = format!("`{}` cannot see images.", self.api.endpoint.model);
                out.send([StreamEvent::Notice(notice)]).await;
            }
            let prompted = metadata.tools == Some(false) && !request.tools.is_empty();
            let format = self.format();
            let origin = self.opaque_origin(format);
            let prompt =
                self.fallbacks().build_prompt(request, &self.api, format, metadata, &origin);
            let mut builder = ReplyBuilder::new(ExpectedCalls::new(request, prompted));
            let exchanged = self.exchange(format, &prompt, &mut builder, out).await;
            if let Err(RequestError::Rejected(rejection)) = &exchanged
                && builder.size == 0
            {
                let retry = self.fallbacks().downgrade(rejection, &prompt, &self.api);
                if let Some(Retry(notice)) = retry {
                    out.send(notice.map(StreamEvent::Notice)).await;
                    continue;
                }
            }
            builder.cost = builder.cost.or_else(|| builder.cost_at(prompt.metadata.price?));
            let outcome = match exchanged {
                Ok(()) => builder.complete(request, &origin),
                Err(error) => Err(self.suggest_model(self.api.explain(error)).await),
            };
            out.send(builder.take_events()).await;
            out.send(self.truncation_warning(&prompt, &builder).map(StreamEvent::Notice)).await;
            out.send(builder.usage_event()).await;
            request.cache.put(prompt.encoded);
            return outcome;
        }
    }

    /// Sends `prompt`, and reads the whole reply into `builder`. A reply that the server pauses takes
    /// further requests.
    async fn exchange(
        &self,
        format: &'static dyn WireFormat,
        prompt: &Prompt,
        builder: &mut ReplyBuilder,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<(), RequestError> {
        let (url, mut body) = prompt.encode(&self.api, format);
        overlay(&mut body.fields, &self.api.endpoint.extra_body);
        self.post(format, url.clone(), &body, builder, out).await?;
        for _ in 0..MAX_RESUMPTIONS {
            let Some(fields) = builder.resume() else { break };
            body.fields = merged(body.fields, &fields);
            out.send_and_wait(StreamEvent::Paused(None)).await;
            let size = builder.size;
            while let Err(error) = self.post(format, url.clone(), &body, builder, out).await {
                let failure = self.api.explain(error);
                if !failure.transient || builder.size > size {
                    return Err(failure.into());
                }
                builder.usage = None;
                out.send_and_wait(StreamEvent::Paused(Some(failure))).await;
            }
        }
        Ok(())
    }

    /// Sends one request, and reads its response into `builder`. If the stream begins by refusing a
    /// key that came from a command, the request is sent once more with a new key.
    async fn post(
        &self,
        format: &'static dyn WireFormat,
        url: Url,
        body: &Payload<'_>,
        builder: &mut ReplyBuilder,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<(), RequestError> {
        let (mut refused, size, body) = (None, builder.size, body.to_bytes().into());
        loop {
            let key = self.api.key(refused.as_ref()).await?;
            let (started, limit) = (Instant::now(), self.api.endpoint.timeouts.first_token);
            let sent = timeout(limit, self.api.send(url.clone(), Some(&body))).await;
            let response = sent.map_err(|_| self.no_first_token())??;
            let may_renew = self.api.endpoint.key_command.is_some() && refused.is_none();
            match self.read(format, Body::new(response), started, builder, out).await {
                Err(RequestError::Rejected(rejection))
                    if may_renew && rejection.is_about_the_key() && builder.size == size =>
                {
                    (refused, builder.stop, builder.closed) = (key, None, false);
                }
                // The reply was complete, and only its usage report was lost.
                Err(RequestError::Failed(failure))
                    if failure.transient && builder.stop.is_some() =>
                {
                    return Ok(());
                }
                Ok(()) if builder.stop.is_none() => return Err(self.broke_off().into()),
                read => return read,
            }
        }
    }

    /// Decodes `body` into `builder` until the reply ends, and forwards the events to `out`.
    /// `started` is when the request was sent, from which the wait for the first token counts.
    async fn read(
        &self,
        format: &'static dyn WireFormat,
        mut body: Body,
        started: Instant,
        builder: &mut ReplyBuilder,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<(), RequestError> {
        let limits = self.api.endpoint.timeouts;
        let (mut framer, mut progressed) = (Framer::default(), started);
        while !builder.closed {
            // Keep-alives hold off the idle limit, but not for longer than a first token may take.
            let remaining = |limit: Duration| limit.saturating_sub(progressed.elapsed());
            let wait = match (&builder.stop, builder.size) {
                (Some(_), _) => limits.idle.min(remaining(USAGE_TIMEOUT)),
                (None, 0) => remaining(limits.first_token),
                (None, _) => limits.idle.min(remaining(limits.first_token.max(limits.idle))),
            };

            let chunk = timeout(wait, body.next()).await.map_err(|_| match builder.size {
                0 => self.no_first_token(),
                _ => self.api.timed_out("paused its reply for over", limits.idle, "idle_timeout"),
            })?;

            let chunk = chunk.map_err(|error| self.api.network_failure(error))?;
            let (before, had_usage) = ((builder.size, builder.stop.is_some()), builder.usage);
            self.decode_chunk(format, chunk.as_deref(), &mut framer, builder)?;
            // Usage is sent before the text, so that a reply which the caller cancels at its first
            // word is still charged for its input.
            out.send(builder.usage_event().filter(|_| builder.usage != had_usage)).await;
            out.send(builder.take_events()).await;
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
        body.release();
        Ok(())
    }

    /// Decodes a whole response body without any I/O.
    pub fn decode_body(&self, request: &Request, chunks: &[&[u8]]) -> Result<Completion, Failure> {
        let prompted = self.api.endpoint.tool_calling == Some(false);
        let mut builder = ReplyBuilder::new(ExpectedCalls::new(request, prompted));
        let format = self.format();
        let mut framer = Framer::default();
        for chunk in chunks.iter().copied().map(Some).chain([None]) {
            self.decode_chunk(format, chunk, &mut framer, &mut builder)
                .map_err(|why| self.api.explain(why))?;
        }
        builder.complete(request, &self.opaque_origin(format))
    }

    /// Adds a chunk of the body to `builder`. `None` is the body's end.
    fn decode_chunk(
        &self,
        format: &dyn WireFormat,
        chunk: Option<&[u8]>,
        framer: &mut Framer,
        builder: &mut ReplyBuilder,
    ) -> Result<(), RequestError> {
        let Some(mut bytes) = chunk else {
            return framer
                .finish()
                .into_iter()
                .try_for_each(|frame| self.decode_frame(format, frame, builder));
        };
        while let Some(frame) = framer.next(&mut bytes)? {
            self.decode_frame(format, frame, builder)?;
        }
        Ok(())
    }

    /// Adds one frame to `builder`. Frames after the end of the reply are ignored.
    fn decode_frame(
        &self,
        format: &dyn WireFormat,
        frame: Frame,
        builder: &mut ReplyBuilder,
    ) -> Result<(), RequestError> {
        match frame {
            _ if builder.closed => {}
            Frame::Event(event) => {
                let decoded = format.decode(&event, builder);
                if let Some(rejection) = Rejection::from_event(&event) {
                    return Err(RequestError::Rejected(rejection));
                }
                if let Err(why) = decoded {
                    builder.stop = None;
                    let message = format!("The model's reply failed: {}.", self.api.quote(why));
                    return Err(Failure::transient(FailureKind::Server, message).into());
                }
            }
            Frame::Done => builder.close(),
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

    /// Adds the closest name from the server's list to a failure about an unknown model.
    async fn suggest_model(&self, mut failure: Failure) -> Failure {
        let wanted = &self.api.endpoint.model;
        if failure.kind == FailureKind::ModelNotFound
            && let Ok(Ok(models)) = timeout(METADATA_TIMEOUT, self.list()).await
            && let others = models.iter().map(|model| model.id.as_str()).filter(|id| id != wanted)
            && let Some(nearest) = text::nearest(wanted, others)
        {
            failure.message += &format!(" Did you mean `{}`?", self.api.quote(nearest));
        }
        failure
    }

    /// Returns a warning, at most once, if the server counted far fewer tokens than `prompt` holds.
    /// Local servers may drop the start of a long prompt, and only their count shows it.
    fn truncation_warning(&self, prompt: &Prompt, builder: &ReplyBuilder) -> Option<String> {
        /// A bound that is far above what any tokenizer averages on code or prose.
        const BYTES_PER_TOKEN: u64 = 8;
        /// Half the smallest window that servers default to: a lower count is no sign of a cut.
        const FEWEST_KEPT: u64 = 1024;
        let read = builder.usage?.input;
        // Counting without white space takes longer, and is seldom needed.
        let exceeds = |size: fn(&str) -> usize| {
            read * BYTES_PER_TOKEN < texts(prompt).map(size).sum::<usize>() as u64
        };
        let is_short = || read >= FEWEST_KEPT && exceeds(str::len) && exceeds(visible_bytes);
        (runs_locally(&self.api.endpoint)
            && !self.warned_of_truncation.load(Ordering::Relaxed)
            && is_short())
        .then(|| {
            self.warned_of_truncation.store(true, Ordering::Relaxed);
            format!(
                "The server read only {read} tokens, and seems to have dropped part of the \
                 conversation. Give it a larger window, or set `context_window` to the one it has."
            )
        })
    }
}

/// Whether the model appears to run on the user's own hardware.
pub fn runs_locally(endpoint: &Endpoint) -> bool {
    match endpoint.kind {
        ProviderKind::Ollama => !super::wire::ollama::is_hosted(endpoint),
        ProviderKind::Openai | ProviderKind::OpenaiResponses => endpoint.is_loopback(),
        _ => false,
    }
}

fn ends_with_image(request: &Request) -> bool {
    let last = request.messages.last().map(|message| &**message);
    matches!(last, Some(Message::User { images, .. }) if !images.is_empty())
}

/// Returns what was said in `prompt`.
fn texts(prompt: &Prompt) -> impl Iterator<Item = &str> {
    let said = prompt.turns().iter().flat_map(|turn| {
        let (answers, texts) = match turn {
            Turn::User(user) => (&user.answers[..], &user.texts[..]),
            Turn::Assistant(reply) => (&[][..], std::slice::from_ref(&reply.text)),
        };
        answers.iter().map(|answer| &answer.output).chain(texts)
    });
    said.chain([&prompt.system]).map(String::as_str)
}

/// Returns the size of `text` without white space, which tokenizers pack tightly.
fn visible_bytes(text: &str) -> usize {
    text.split_whitespace().map(str::len).sum()
}
