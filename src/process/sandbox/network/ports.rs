//! Forwarding ports between the sandbox's loopback and the machine's.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use super::{IS_MACOS, Loopback, Supervisor, Task, accept};
use crate::util::blocking;

/// How often the sandbox's servers are listed while a command runs. Linux announces no new listener.
const PERIOD: Duration = Duration::from_millis(200);
/// How many of the sandbox's servers are forwarded at once. Each costs Belay two file descriptors.
const MAX_SERVERS: usize = 32;
/// The addresses that `localhost` stands for.
pub const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The ports that are forwarded, each under the same number on both sides.
pub struct Ports {
    loopback: Arc<Loopback>,
    proxy_port: u16,
    supervisor: Arc<dyn Supervisor>,
    /// The sandbox's servers, each with the tasks that listen for it on the machine's loopback. A server
    /// has `None` while its port is not forwarded.
    servers: Mutex<BTreeMap<u16, Option<Vec<Task>>>>,
    /// The machine's services that the user has opened, each with the tasks that listen in the sandbox.
    /// The lock is held for a whole update.
    services: tokio::sync::Mutex<BTreeMap<u16, Vec<Task>>>,
}

impl std::fmt::Debug for Ports {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Ports").field(&self.servers).finish()
    }
}

impl Ports {
    pub fn new(loopback: Arc<Loopback>, proxy_port: u16, supervisor: Arc<dyn Supervisor>) -> Self {
        let (servers, services) = Default::default();
        Self { loopback, proxy_port, supervisor, servers, services }
    }

    /// Whether the sandbox has a server on `port`, as of the latest update.
    pub fn has_server(&self, port: u16) -> bool {
        self.servers.lock().contains_key(&port)
    }

    /// Whether a command can connect to `port`: to a server in the sandbox, or to an opened service.
    pub fn is_reachable(&self, port: u16) -> bool {
        self.has_server(port) || self.supervisor.opened_ports().contains(&port)
    }

    /// Connects to the sandbox's server on `port`.
    pub async fn connect(&self, port: u16) -> Result<TcpStream> {
        self.loopback.clone().connect(port).await
    }

    pub async fn keep_updated(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            // The last update before a rest must begin after the last command has ended.
            let was_idle = self.loopback.is_idle();
            self.update().await;
            if was_idle {
                self.loopback.in_use().await;
            }
        }
    }

    pub async fn update(&self) {
        if IS_MACOS {
            return;
        }
        let mut services = self.services.lock().await;
        for port in self.supervisor.opened_ports() {
            if let Entry::Vacant(entry) = services.entry(port) {
                match self.let_in(port).await {
                    Ok(tasks) => _ = entry.insert(tasks),
                    Err(error) => {
                        let news = format!(
                            "In the sandbox, localhost:{port} does not lead to this machine's service: {error:#}."
                        );
                        self.supervisor.report(news).await;
                    }
                }
            }
        }
        let loopback = self.loopback.clone();
        let mut ports = blocking(move || Ok(loopback.listening_ports())).await.unwrap_or_default();
        ports.retain(|port| *port != self.proxy_port && !services.contains_key(port));
        self.servers.lock().retain(|port, _| ports.contains(port));
        for port in ports {
            if matches!(self.servers.lock().get(&port), Some(Some(_))) {
                continue;
            }
            let (tasks, failure) = match self.let_out(port) {
                Ok(tasks) => (Some(tasks), None),
                Err(error) => (None, Some(error)),
            };
            let is_new = self.servers.lock().insert(port, tasks).is_none();
            if let Some(error) = failure.filter(|_| is_new) {
                self.supervisor.report(error.to_string()).await;
            }
        }
    }

    /// Makes the sandbox's server on `port` reachable on the machine's loopback. The error is worded
    /// for the user and the model.
    fn let_out(&self, port: u16) -> Result<Vec<Task>> {
        ensure!(
            self.servers.lock().values().flatten().count() < MAX_SERVERS,
            "Only {MAX_SERVERS} ports of the sandbox can be reached from outside it at once, and more are in use."
        );
        let loopback = self.loopback.clone();
        let listeners = listen_on_localhost(port, std::net::TcpListener::bind);
        let tasks = listeners.and_then(|it| relay(it, move || loopback.clone().connect(port)));
        tasks.map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "Port {port} is taken on this machine, so localhost:{port} outside the sandbox does not \
                 lead to the server that listens on it inside. To be seen, that server needs another port."
            ),
            _ => anyhow!("Port {port} of the sandbox cannot be reached from outside it: {error}."),
        })
    }

    /// Makes the machine's service on `port` reachable on the sandbox's loopback.
    async fn let_in(&self, port: u16) -> Result<Vec<Task>> {
        let loopback = self.loopback.clone();
        let listeners =
            blocking(move || Ok(listen_on_localhost(port, |it| loopback.listen(it))?)).await?;
        let addresses = LOCALHOST.map(|address| SocketAddr::new(address, port));
        Ok(relay(listeners, move || async move { Ok(TcpStream::connect(&addresses[..]).await?) })?)
    }
}

/// Listens at each address of `localhost`. That of IPv6 may be missing, but neither may be taken, as a
/// browser could then reach either server.
fn listen_on_localhost(
    port: u16,
    listen: impl Fn(SocketAddr) -> io::Result<std::net::TcpListener>,
) -> io::Result<Vec<std::net::TcpListener>> {
    let [v4, v6] = LOCALHOST.map(|address| listen(SocketAddr::new(address, port)));
    match v6 {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(error),
        v6 => Ok([v4?].into_iter().chain(v6).collect()),
    }
}

/// Joins each connection to one of `listeners` with a new one from `connect`.
fn relay<F: Future<Output = Result<TcpStream>> + Send + 'static>(
    listeners: Vec<std::net::TcpListener>,
    connect: impl Fn() -> F + Clone + Send + 'static,
) -> io::Result<Vec<Task>> {
    let serve = |listener: std::net::TcpListener| {
        listener.set_nonblocking(true)?;
        let (listener, connect) = (TcpListener::from_std(listener)?, connect.clone());
        Ok(Task::spawn(async move {
            loop {
                let mut client = accept(&listener).await;
                let server = connect();
                tokio::spawn(async move {
                    let mut server = server.await?;
                    server.set_nodelay(true)?;
                    anyhow::Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await?)
                });
            }
        }))
    };
    listeners.into_iter().map(serve).collect()
}
