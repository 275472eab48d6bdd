//! Starting an agent, and keeping it in a process of its own.
//!
//! An [`Environment`] is what Belay finds around it, and a [`LaunchSpec`] is what the user asks for.
//! Neither knows of the command line. From the two, [`launch`] starts an agent in this process, as
//! `belay agent`, `belay acp` and the tests do.
//!
//! The workspace instead starts a *host* for each conversation, so that the work outlives the terminal:
//!
//! ```text
//! window                         host, in a session of its own
//! remote.rs  ── HostSpec, ops ─▶ connection.rs ─▶ agent
//!            ◀─ Joined, events ─        ▲           │ events
//!                                       └ server.rs ◀┘   accepts windows, and decides when to exit
//! registry.rs: the folder `live`, with a lock, a socket and a listing for each host
//! ```
//!
//! There is no shared daemon. Each host keeps the environment and the version that started it, and a
//! crash ends one conversation.

mod connection;
mod environment;
mod launch;
mod listing;
pub mod log;
mod registry;
mod remote;
mod server;
mod spec;
mod wire;
mod workers;

pub use self::environment::Environment;
pub use self::launch::{FrontendKind, LaunchSpec, Launched, launch};
pub use self::registry::{LiveHost, Registry};
pub(crate) use self::remote::connect_or_start;
pub use self::remote::{connect, stop};
pub(crate) use self::server::{COMMAND, serve, take_first_window};
pub(crate) use self::spec::{Demo, HostSpec};
pub(crate) use self::workers::{NO_MODEL, WorkerChoice, implied_model};

/// An error in how Belay was called, as opposed to one in what it did. Its exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
