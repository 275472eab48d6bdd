//! Errors as front ends see them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Why a request, an op or a piece of work failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// A sentence that names the cause and the fix. It never holds a key.
    pub message: String,
    /// Whether the same request may succeed later.
    pub transient: bool,
    /// How long the server asked Belay to wait before it tries again.
    pub retry_after: Option<Duration>,
    /// Whether the server is overloaded or limits the rate, which may take minutes to pass.
    #[serde(default)]
    pub is_busy: bool,
}

impl Failure {
    pub fn permanent(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), transient: false, retry_after: None, is_busy: false }
    }

    pub fn transient(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { transient: true, ..Self::permanent(kind, message) }
    }
}

/// The class of a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Auth,
    RateLimit,
    ContextOverflow,
    ModelNotFound,
    InvalidRequest,
    Server,
    Network,
    Timeout,
    /// The reply held neither text nor a call.
    EmptyReply,
    /// The model, or its vendor's filter, declined to answer.
    Refusal,
    /// The answer was cut off by the output limit, and could not be continued.
    OutputLimit,
    /// The answer does not fit the schema that the user gave.
    OutputSchema,
    /// The model repeats itself.
    NoProgress,
    Config,
    Storage,
    Other,
}
