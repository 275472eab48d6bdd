//! Working out what a server's error means.
//!
//! Servers disagree on statuses: a prompt that is too long may get 400, 413, 429 or 500. So an
//! error is classified by known phrases in its text as well as by its status. The lists of phrases
//! here are in lower case.

use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::api::Api;
use crate::config::{KEY_COMMAND, ProviderKind};
use crate::protocol::{Failure, FailureKind};
use crate::util::json::Lenient;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt is too long",
    "prompt too long",
    "maximum context length",
    "maximum prompt length",
    "exceeds the context",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "too large for model with",
    "context size has been exceeded",
    "greater than the context length",
    "longer than the context length",
    "available context",
    "input is too long",
    "input too long",
    "too_many_prompt_tokens",
    "longer than the model's context length",
    "maximum context limit",
    "maximum input length",
    "exceed the configured limit",
    "tokens + `max_new_tokens` must be",
    "exceeded model token limit",
    "context window exceeds limit",
];
/// What precedes the window in the overflow errors of OpenAI, Anthropic, Gemini and local servers.
const WINDOW: &[&str] = &[
    "maximum context length is ",
    "tokens > ",
    "tokens allowed (",
    "context size (",
    "context length (",
    "configured limit of ",
];
const BAD_KEY: &[&str] = &[
    "api_key_invalid",
    "invalid_api_key",
    "authentication_error",
    "incorrect api key",
    "token has expired",
    "expiredtoken",
    "security token included",
    "make sure your api key is valid",
];
const NO_SUCH_MODEL: &[&str] =
    &["not found", "not_found", "not exist", "invalid model", "unknown model", "not a valid model"];
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "perday",
    "credit balance",
    "insufficient balance",
    "billing_error",
    "billing_hard_limit",
    "spend_limit",
    "api usage limits",
    "usage_limit_reached",
    "budget_exceeded",
];
/// Phrases in errors by which a vendor declines the content of a request.
const POLICY: &[&str] = &[
    "cyber_policy",
    "bio_policy",
    "content_policy",
    "safety_policy",
    "policy_violation",
    "\"content_filter\"",
    "invalid_prompt",
    "input was flagged",
];
/// Phrases in errors that deny access, for those within a stream, which have no status.
const DENIED: &[&str] =
    &["permission_error", "permission_denied", "accessdenied", "data_residency"];
const OVERLOADED: &[&str] = &["overloaded", "high demand", "capacity", "slow_down", "throttl"];
/// What precedes a wait that an error asks for in its text.
const WAIT: &[&str] = &["try again in ", "retry in ", "retry after "];
/// Phrases in errors that local servers report with status 500, although the same request would
/// fail again.
const UNFIT_REQUEST: &[&str] =
    &["jinja", "template", "must alternate", "image", "mmproj", "more system memory"];
/// Phrases in errors that the model's output caused, so that the same request may yet succeed.
const BAD_GENERATION: &[&str] = &["tool_use_failed", "error parsing tool call"];

/// An error as a server reported it, by status or within a stream.
pub struct Rejection {
    /// The HTTP status, or zero if an error within a stream names none.
    status: u16,
    message: String,
    /// The message and the error's codes in lower case, which is the text searched for phrases.
    search_text: String,
    retry_after: Option<Duration>,
    /// The header `x-should-retry`, which overrides Belay's own judgement.
    should_retry: Option<bool>,
}

impl Rejection {
    /// Reads the error from a response whose status is not a success.
    pub fn from_response(response: &Response, body: &str) -> Self {
        let (status, headers) = (response.status(), response.headers());
        // A gateway's error page adds nothing to its status, and its words would mislead.
        let body = if body.trim_start().starts_with('<') { "" } else { body };
        let mut rejection = Self::new(&serde_json::from_str(body).unwrap_or_else(|_| body.into()));
        if let Some(location) = header(headers, "location").filter(|_| status.is_redirection()) {
            rejection.message = format!("it redirects to {location}");
        } else if rejection.message.trim().is_empty() {
            rejection.message = status.canonical_reason().unwrap_or("no reason given").into();
        }
        Self {
            status: status.as_u16(),
            retry_after: retry_after(headers).or(rejection.retry_after),
            should_retry: header(headers, "x-should-retry").and_then(|value| value.parse().ok()),
            ..rejection
        }
    }

    /// Returns the error that a stream's event reports, if any.
    pub fn from_event(event: &Value) -> Option<Self> {
        let is_error = |error: &Value| error.is_object() || !error.text().is_empty();
        let holder = [event, &event["response"], &event["choices"][0], &event[0]]
            .into_iter()
            .find(|holder| is_error(&holder["error"]));
        let is_flat = event["type"] == "error" || event["object"] == "error";
        holder.or(is_flat.then_some(event)).map(Self::new)
    }

    /// Reads an error's JSON, trying each place where some server puts the message and the codes.
    fn new(body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let places = [
            &error["metadata"]["raw"],
            &error["message"],
            &body["message"],
            &body["Message"],
            &error["detail"],
        ];
        let message = match places.into_iter().find(|place| !place.is_null()).unwrap_or(error) {
            Value::String(message) => message.clone(),
            other => other.to_string(),
        };
        let codes =
            ["type", "code", "param", "status", "details"].map(|key| error[key].to_string());
        let status = ["code", "status_code"].iter().find_map(|key| error[key].as_u64());
        let delay = error["details"].items().iter().find_map(|detail| {
            seconds(detail["retryDelay"].text().strip_suffix('s')?.parse().ok()?)
        });
        Self {
            status: status.filter(|status| (400..600).contains(status)).unwrap_or(0) as u16,
            // An error about a wrong path often quotes it, and "/v1/models" must not be taken for a
            // mention of a model.
            search_text: format!("{message} {}", codes.join(" "))
                .to_lowercase()
                .replace("/v1/models", ""),
            retry_after: delay.or_else(|| wait_in(&message)),
            message,
            should_retry: None,
        }
    }

    /// Whether the error holds any of these lower-case phrases.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.search_text.contains(phrase))
    }

    /// Whether the error holds any of these lower-case words, and not just within a longer one.
    pub fn has_word(&self, words: &[&str]) -> bool {
        self.search_text.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
    }

    /// Returns the number that follows `marker` in the error: 3 for `tools[` in `tools[3]`.
    pub fn number_after(&self, marker: &str) -> Option<usize> {
        let (_, rest) = self.search_text.split_once(marker)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// Returns the context window that the error names, if it reports an overflow.
    pub fn window(&self) -> Option<u64> {
        let window = WINDOW.iter().find_map(|marker| self.number_after(marker))?;
        (window >= 1024 && self.mentions(OVERFLOW)).then_some(window as u64)
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the URL itself was not found, as opposed to a model or an item that the request
    /// names.
    pub fn is_wrong_path(&self) -> bool {
        matches!(self.status, 404 | 405)
            && !self.mentions(&["model", "no endpoints", "item with id"])
    }

    /// Whether the server objects to something in the request.
    pub fn is_about_the_request(&self) -> bool {
        self.classify() == (FailureKind::InvalidRequest, false)
    }

    /// Whether the key is missing, wrong or expired. A valid key that lacks a right is not.
    pub fn is_about_the_key(&self) -> bool {
        self.status == 401
            || (self.status == 403 && self.mentions(&["expired"]))
            || self.mentions(BAD_KEY)
    }

    /// Whether the same request would fail again.
    pub fn is_permanent(&self) -> bool {
        !self.classify().1
    }

    /// Returns the kind of failure, and whether it is transient.
    fn classify(&self) -> (FailureKind, bool) {
        use FailureKind::*;
        let (kind, transient) = match self.status {
            _ if self.is_about_the_key() => (Auth, false),
            _ if self.mentions(NO_CREDIT) => (RateLimit, false),
            // A refused image can be left out.
            _ if self.mentions(&["image_content_policy"]) => (InvalidRequest, false),
            _ if self.mentions(POLICY) => (Refusal, false),
            402 => (RateLimit, self.retry_after.is_some()),
            // This one request exceeds the limit for a whole minute, so waiting cannot help.
            429 if self.mentions(&["request too large"]) => (ContextOverflow, false),
            429 => (RateLimit, true),
            413 if self.mentions(&["image"]) => (InvalidRequest, false),
            413 => (ContextOverflow, false),
            _ if self.mentions(OVERFLOW) => (ContextOverflow, false),
            0 | 400 | 404 | 422 if self.mentions(&["model"]) && self.mentions(NO_SUCH_MODEL) => {
                (ModelNotFound, false)
            }
            404 if self.mentions(&["no endpoints found for"]) => (ModelNotFound, false),
            403 => (Auth, false),
            0 if self.mentions(DENIED) => (Auth, false),
            _ if self.mentions(BAD_GENERATION) => (Server, true),
            status if status <= 500 && self.mentions(UNFIT_REQUEST) => (InvalidRequest, false),
            0 if self.mentions(&["rate_limit", "too_many_requests"]) => (RateLimit, true),
            0 if self.mentions(&["invalid_"]) => (InvalidRequest, false),
            408 => (Timeout, true),
            0 | 409 | 500.. => (Server, true),
            300..400 => (Config, false),
            _ if self.is_wrong_path() => (Config, false),
            _ => (InvalidRequest, false),
        };
        (kind, self.should_retry.unwrap_or(transient))
    }

    /// Returns the failure to show to the user, which quotes the server and names a fix if there is
    /// one.
    pub fn explain(&self, api: &Api) -> Failure {
        let (kind, transient) = self.classify();
        let (origin, endpoint) = (api.origin(), &api.endpoint);
        let (model, reason) = (&endpoint.model, api.quote(&self.message));
        let reason = reason.trim_end_matches('.');
        let status = if self.status == 0 { String::new() } else { format!(" ({})", self.status) };
        let message = match kind {
            FailureKind::Auth if !self.is_about_the_key() => {
                let note = endpoint.key_source().map_or(" No key was sent.", |_| "");
                format!("{origin} denied access{status}: {reason}.{note}")
            }
            FailureKind::Auth => match endpoint.key_source() {
                Some(KEY_COMMAND) => format!(
                    "{origin} refused the key from {KEY_COMMAND}: {reason}. Check that command, and \
                     the login that it uses."
                ),
                Some(source) => format!(
                    "{origin} refused the key from {source}: {reason}. Correct it, or run `belay login`."
                ),
                None => {
                    let variable =
                        endpoint.kind.key_variable().filter(|_| endpoint.owns_vendor_variables());
                    let set = variable.map(|name| format!(", or set {name}")).unwrap_or_default();
                    format!("{origin} needs a key: {reason}. Run `belay login`{set}.")
                }
            },
            FailureKind::ModelNotFound if endpoint.kind == ProviderKind::Ollama => {
                format!("{origin} has no model `{model}`. Get it with `ollama pull {model}`.")
            }
            FailureKind::ModelNotFound => format!(
                "{origin} has no model `{model}`: {reason}. `belay provider models` lists them."
            ),
            FailureKind::RateLimit if transient => format!("{origin} limits the rate: {reason}."),
            FailureKind::RateLimit => format!(
                "The quota at {origin} is used up: {reason}. Add credit or raise the limit, or \
                 switch to another model."
            ),
            FailureKind::Refusal => format!(
                "{origin} declined the request under its policy{status}: {reason}. Rephrase the \
                 task, or use another model."
            ),
            FailureKind::ContextOverflow => {
                format!("The conversation is too long for `{model}`: {reason}.")
            }
            FailureKind::Config => format!(
                "{origin} has no {} API at this URL{status}: {reason}. Check the base URL and the \
                 provider's type.",
                endpoint.kind.name()
            ),
            FailureKind::InvalidRequest => {
                format!("{origin} refused the request{status}: {reason}.")
            }
            _ => format!("{origin} failed{status}: {reason}."),
        };
        let is_busy =
            kind == FailureKind::RateLimit || self.status == 529 || self.mentions(OVERLOADED);
        Failure {
            kind,
            message,
            transient,
            retry_after: self.retry_after,
            is_busy: is_busy && transient,
        }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn seconds(count: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count).ok()
}

/// Reads the wait that an error's text asks for, as in "try again in 1m2.5s" or "retry after 6
/// seconds".
fn wait_in(message: &str) -> Option<Duration> {
    let message = message.to_lowercase();
    let (_, rest) = WAIT.iter().find_map(|marker| message.split_once(marker))?;
    let words = Vec::from_iter(rest.split_whitespace().take(2));
    (1..=words.len()).find_map(|count| {
        let span = words[..count].join(" ");
        let span = span.trim_end_matches(|c: char| c.is_ascii_punctuation());
        span.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
    })
}

/// Reads the delay that the headers ask for, given in milliseconds, in seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let date = || {
        let date = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    let count = number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number("retry-after"));
    count.and_then(seconds).or_else(date)
}
