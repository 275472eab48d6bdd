//! Starting an agent: from settings and options to a [`Client`] that a front end can use.
//!
//! An [`Environment`] is what Belay finds around it, and a [`LaunchSpec`] is what the user asks for.
//! Neither knows of the command line, so `belay acp` and the tests launch agents in the same way as
//! `belay` does.
//!
//! [`Client`]: crate::protocol::Client

mod environment;
mod launch;
pub mod log;
mod workers;

pub use self::environment::Environment;
pub use self::launch::{FrontendKind, LaunchSpec, Launched, launch};
pub(crate) use self::workers::{NO_MODEL, WorkerChoice, implied_model};

/// An error in how Belay was called, as opposed to one in what it did. Its exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
