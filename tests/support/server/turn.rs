//! What the server does with one request.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone)]
pub struct Turn {
    pub(super) body: Body,
    pub(super) headers: Vec<(String, String)>,
    /// How many chunks to send before the ending.
    pub(super) chunks: usize,
    pub(super) ending: Ending,
    pub(super) split: usize,
    pub(super) delay: Duration,
}

#[derive(Clone)]
pub(super) enum Body {
    Reply(Reply),
    Http(u16, String),
    Raw(Vec<u8>),
    Computed(Arc<dyn Fn(&Value) -> Turn + Send + Sync>),
}

#[derive(Clone, Default)]
pub(super) struct Reply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<(String, Value)>,
    /// Input and output tokens. By default, a quarter of the bytes.
    pub usage: Option<(u64, u64)>,
    pub cut: bool,
    pub endless: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Close,
    Stall,
}

impl Turn {
    fn new(body: Body) -> Self {
        let (chunks, split) = (usize::MAX, usize::MAX);
        Self {
            body,
            headers: Vec::new(),
            chunks,
            ending: Ending::Close,
            split,
            delay: Duration::ZERO,
        }
    }

    /// A reply that arrives a word at a time.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Body::Reply(Reply { text: text.into(), ..Reply::default() }))
    }

    /// A reply with one call. A JSON string stands for raw, perhaps broken, arguments.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::text("").and_call(name, arguments)
    }

    /// A reply that repeats `sentence` until the client hangs up.
    pub fn endless(sentence: &str) -> Self {
        Self::text(sentence)
            .edit(|reply| reply.endless = true)
            .with_delay(Duration::from_micros(200))
    }

    pub fn http(status: u16, body: impl ToString) -> Self {
        Self::new(Body::Http(status, body.to_string()))
    }

    /// These bytes, under status 200.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Body::Raw(bytes.into()))
    }

    /// A turn that depends on the request's body.
    pub fn from_fn(compute: impl Fn(&Value) -> Turn + Send + Sync + 'static) -> Self {
        Self::new(Body::Computed(Arc::new(compute)))
    }

    pub fn and_call(self, name: &str, arguments: Value) -> Self {
        self.edit(|reply| reply.calls.push((name.into(), arguments)))
    }

    pub fn with_text(self, text: impl Into<String>) -> Self {
        self.edit(|reply| reply.text = text.into())
    }

    /// Signed, in the formats that sign.
    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        self.edit(|reply| reply.reasoning = reasoning.into())
    }

    pub fn with_usage(self, input: u64, output: u64) -> Self {
        self.edit(|reply| reply.usage = Some((input, output)))
    }

    /// Ends at the output limit, halfway through the last call if there is one.
    pub fn cut_by_length(self) -> Self {
        self.edit(|reply| reply.cut = true)
    }

    /// Holds the socket open after `chunks`: a chunk is a word, or half of a call.
    pub fn stall_after(self, chunks: usize) -> Self {
        Self { chunks, ending: Ending::Stall, ..self }
    }

    /// Ends the body after `chunks`, without the event that ends a reply.
    pub fn close_after(self, chunks: usize) -> Self {
        Self { chunks, ending: Ending::Close, ..self }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Waits after each chunk.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends at most `bytes` in each HTTP chunk.
    pub fn split_every(self, bytes: usize) -> Self {
        Self { split: bytes, ..self }
    }

    fn edit(mut self, change: impl FnOnce(&mut Reply)) -> Self {
        let Body::Reply(reply) = &mut self.body else { panic!("this turn is not a reply") };
        change(reply);
        self
    }
}
