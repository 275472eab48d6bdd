//! A model that plays a script, for tests and demos. `docs/providers.md` gives the format.
//!
//! The next step is found by counting the replies in the request, so a rewound or resumed
//! conversation goes on from the right place.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::reply::{CallFragment, ReplyBuilder};
use super::{
    ASSUMED_WINDOW, Capabilities, Completion, Price, Request, StreamEvent, StreamSender, json,
};
use crate::config::Endpoint;
use crate::protocol::{Failure, FailureKind, Message, Usage};

const END_OF_SCRIPT: &str = "The script is over: this model has nothing more to say.";

/// A parsed script, with the endpoint that named it.
pub struct Script {
    pub endpoint: Endpoint,
    steps: Vec<Step>,
}

/// One reply of the script, or one failure in place of a reply.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    text: String,
    reasoning: String,
    calls: Vec<Call>,
    delay_ms: u64,
    error: Option<Error>,
    /// Text that a message or a tool result since the last reply must contain.
    expect: Option<String>,
    /// What the model says if `expect` is not met, after which the script ends.
    otherwise: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Error {
    kind: FailureKind,
    message: String,
    retry_after_ms: Option<u64>,
    /// Whether the error has been returned. An error leaves no reply in the history to count, so
    /// this flag moves the script on.
    #[serde(skip)]
    played: AtomicBool,
}

impl Script {
    /// Reads the script whose path is the endpoint's model.
    pub fn load(endpoint: Endpoint) -> Result<Self, Failure> {
        let text = crate::project::read_text(endpoint.model.as_ref()).map_err(|error| {
            let path = &endpoint.model;
            let fix = "The mock provider takes the path of a script as its model.";
            let message = format!("Cannot read the script `{path}`: {error}. {fix}");
            Failure::permanent(FailureKind::Config, message)
        })?;
        Self::parse(endpoint, &text)
    }

    pub fn parse(endpoint: Endpoint, text: &str) -> Result<Self, Failure> {
        let steps = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let (path, example) = (&endpoint.model, r#"[{"text": "Hello"}]"#);
            let message = format!("The script `{path}` is not a list like {example}: {error}.");
            Failure::permanent(FailureKind::Config, message)
        })?;
        Ok(Self { endpoint, steps })
    }

    pub fn capabilities(&self) -> Capabilities {
        let window = self.endpoint.context_window.unwrap_or(ASSUMED_WINDOW);
        Capabilities {
            window,
            tool_calling: true,
            vision: None,
            prefers_patch: false,
            price: Some(Price::FREE),
        }
    }

    /// Streams the next step to `out`, word by word.
    pub async fn reply(
        &self,
        request: &Request,
        out: &mut StreamSender<StreamEvent>,
    ) -> Result<Completion, Failure> {
        let (text, step) = match self.next_step(request)? {
            Some(step) if step.is_expectation_met(request) => (step.text.as_str(), step),
            Some(step) => (step.otherwise(), &Step { delay_ms: step.delay_ms, ..Step::default() }),
            None => (END_OF_SCRIPT, &Step::default()),
        };
        let mut builder = ReplyBuilder::default();
        let writers = [ReplyBuilder::reasoning as fn(&mut ReplyBuilder, &str), ReplyBuilder::text];
        for (write, words) in writers.into_iter().zip([&step.reasoning, text]) {
            for word in words.split_inclusive(char::is_whitespace) {
                if step.delay_ms > 0 {
                    tokio::time::sleep(Duration::from_millis(step.delay_ms)).await;
                }
                write(&mut builder, word);
                out.send(builder.take_events()).await;
            }
        }
        for Call { name, arguments } in &step.calls {
            let arguments = &json::raw_arguments(arguments);
            builder.begin_call(CallFragment { name, arguments, ..CallFragment::default() });
        }
        builder.cost = Some(0.0);
        let completion = builder.complete(request, "mock");
        out.send(builder.take_events()).await;
        out.send([StreamEvent::Usage { usage: estimate(request, builder.size), cache_writes: 0 }])
            .await;
        completion
    }

    /// Returns the step after those whose replies are in `request`, or `None` if the script is
    /// over. An error step is returned as `Err`, once.
    fn next_step(&self, request: &Request) -> Result<Option<&Step>, Failure> {
        let mut steps = self.steps.iter();
        for message in &request.messages {
            if let Message::Assistant(reply) = &**message {
                let step = steps.find(|step| step.error.is_none());
                if step.is_none_or(|step| step.expect.is_some() && reply.text == step.otherwise()) {
                    return Ok(None);
                }
            }
        }
        for step in steps {
            match &step.error {
                Some(error) if error.played.swap(true, Ordering::Relaxed) => {}
                Some(error) => return Err(error.failure()),
                None => return Ok(Some(step)),
            }
        }
        Ok(None)
    }
}

impl Step {
    /// Whether a message since the last reply holds the expected text, if the step expects any.
    fn is_expectation_met(&self, request: &Request) -> bool {
        let mut news = request.messages.iter().rev().map_while(|message| match &**message {
            Message::User { text, .. } => Some(text),
            Message::Tool(result) => Some(&result.output),
            Message::Assistant(_) => None,
        });
        self.expect.as_ref().is_none_or(|expected| news.any(|text| text.contains(expected)))
    }

    fn otherwise(&self) -> &str {
        self.otherwise.as_deref().unwrap_or("The script expected something else, and stops here.")
    }
}

impl Error {
    fn failure(&self) -> Failure {
        use FailureKind::*;
        Failure {
            is_busy: false,
            kind: self.kind,
            message: self.message.clone(),
            transient: matches!(self.kind, RateLimit | Server | Network | Timeout | EmptyReply),
            retry_after: self.retry_after_ms.map(Duration::from_millis),
        }
    }
}

/// Estimates usage at four bytes a token, so that meters and budgets work with a script too.
fn estimate(request: &Request, reply_bytes: usize) -> Usage {
    let tools = request.tools.iter().map(|t| t.description.len() + t.parameters.to_string().len());
    let messages = request.messages.iter().map(|message| match &**message {
        Message::User { text, .. } => text.len(),
        Message::Tool(result) => result.output.len(),
        Message::Assistant(reply) => serde_json::to_string(reply).map_or(0, |json| json.len()),
    });
    let input = request.system.len() + tools.chain(messages).sum::<usize>();
    Usage { input: input.div_ceil(4) as u64, output: reply_bytes.div_ceil(4) as u64, cached: 0 }
}
