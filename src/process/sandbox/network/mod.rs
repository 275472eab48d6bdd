//! The network of one conversation's confined commands.
//!
//! ```text
//!   the sandbox's loopback              Belay                    the machine
//!   a command ──▶ the proxy's port ──▶  proxy, asks first  ──▶   the host, or the user's own proxy
//!   a server  ◀───────────────────────  ports  ◀──────────────   the user's browser
//!   a command ──▶ localhost:5432 ────▶  ports, if opened   ──▶   the user's database
//! ```
//!
//! All of this runs as tasks in Belay's own process, so nothing is left when Belay ends. macOS has
//! only the machine's loopback. There, only the proxy is needed, and the profile closes single ports.

mod listeners;
mod loopback;
mod ports;
mod proxy;
mod upstream;

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::loopback::Loopback;
use self::ports::Ports;
use self::proxy::Proxy;
use self::upstream::Upstream;
use super::IS_MACOS;
use super::layout::Access;
use crate::config::Host;
use crate::process::Environment;

/// Decides for the user what the sandbox may reach, and tells them what they must know.
#[async_trait]
pub trait Supervisor: Send + Sync {
    /// Decides on a connection to `host`, which has a port. `is_private` says that the host is known
    /// to be this machine or on a private network. The error is the reason for a refusal.
    async fn authorize(&self, host: &Host, is_private: bool) -> Result<(), String>;

    /// The ports of the machine's loopback that the user has opened.
    fn opened_ports(&self) -> BTreeSet<u16>;

    /// Tells the user and the model why a port is not forwarded, unless they have been told.
    async fn report(&self, news: String);
}

/// The loopback, the proxy and the forwarded ports. Dropping this stops them all.
#[derive(Debug)]
pub struct Network {
    pub loopback: Arc<Loopback>,
    proxy_port: u16,
    /// The proxy's socket, until [`Self::start`].
    listener: Mutex<Option<TcpListener>>,
    running: OnceLock<(Arc<Ports>, [Task; 2])>,
    /// On macOS, the ports on which the machine listened when no confined command was running.
    services: Mutex<BTreeSet<u16>>,
}

impl Network {
    /// Makes the loopback with the sandbox's `program`. This blocks.
    pub fn new(program: &Path) -> Result<Self> {
        let loopback = Arc::new(Loopback::new(program)?);
        let listener = loopback.listen((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self {
            loopback,
            proxy_port: listener.local_addr()?.port(),
            listener: Mutex::new(Some(listener)),
            running: OnceLock::new(),
            services: Mutex::default(),
        })
    }

    /// Starts the proxy and the forwarding of ports, unless they are running. The user's own proxy
    /// is read from `environment`.
    pub fn start(&self, supervisor: Arc<dyn Supervisor>, environment: &Environment) -> Result<()> {
        let Some(listener) = self.listener.lock().take() else { return Ok(()) };
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let ports =
            Arc::new(Ports::new(self.loopback.clone(), self.proxy_port, supervisor.clone()));
        let proxy =
            Proxy { supervisor, ports: ports.clone(), upstream: Upstream::new(environment) };
        let tasks = [Task::spawn(proxy.serve(listener)), Task::spawn(ports.clone().keep_updated())];
        _ = self.running.set((ports, tasks));
        Ok(())
    }

    /// Brings the forwarded ports up to date at once.
    pub async fn update_ports(&self) {
        if let Some((ports, _)) = self.running.get() {
            ports.update().await;
        }
    }

    /// Whether the machine has a service on `port` that the sandbox keeps closed. This blocks.
    pub fn is_closed_service(&self, port: u16) -> bool {
        !self.is_reachable(port) && listeners::of_machine().is_ok_and(|ports| ports.contains(&port))
    }

    fn is_reachable(&self, port: u16) -> bool {
        self.running.get().is_some_and(|(ports, _)| ports.is_reachable(port))
    }

    /// The access that a command which starts now gets. This blocks.
    pub fn access(&self) -> Result<Access> {
        let mut services = self.services.lock();
        if IS_MACOS && self.loopback.is_idle() {
            *services = listeners::of_machine()?;
        }
        let is_closed = |&&port: &&u16| port != self.proxy_port && !self.is_reachable(port);
        let closed_ports = services.iter().filter(is_closed).copied().collect();
        Ok(Access::Proxy { port: self.proxy_port, closed_ports })
    }
}

/// A task that is stopped when this is dropped.
#[derive(Debug)]
struct Task(#[expect(dead_code, reason = "it acts when it is dropped")] DropGuard);

impl Task {
    fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(work));
        Self(stop.drop_guard())
    }
}

/// The next connection to `listener`. After an error, such as too many open files, this tries again.
async fn accept(listener: &tokio::net::TcpListener) -> tokio::net::TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                _ = stream.set_nodelay(true);
                return stream;
            }
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}
