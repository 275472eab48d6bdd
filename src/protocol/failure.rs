use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Why a request, or a turn, failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// Names the cause and the fix. Never holds a key.
    pub message: String,
    /// Whether the same request may succeed later.
    pub transient: bool,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn permanent(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), transient: false, retry_after: None }
    }

    pub fn transient(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { transient: true, ..Self::permanent(kind, message) }
    }
}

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
    /// The model repeats itself.
    NoProgress,
    Config,
    Storage,
    Other,
}
