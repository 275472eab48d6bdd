//! The HTTP proxy, which is the only way out of the sandbox.

use std::convert::Infallible;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::Body;
use tokio::net::{TcpListener, TcpStream};

use super::ports::{LOCALHOST, Ports};
use super::upstream::{Connection, Upstream};
use super::{Supervisor, accept};
use crate::config::Host;
use crate::http::is_public;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// Takes `CONNECT` and plain HTTP requests, and passes on those that the supervisor allows.
pub struct Proxy {
    pub supervisor: Arc<dyn Supervisor>,
    pub ports: Arc<Ports>,
    pub upstream: Upstream,
}

/// The supervisor's reason for a refusal.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

impl Proxy {
    pub async fn serve(self, listener: TcpListener) {
        let proxy = Arc::new(self);
        loop {
            let (client, proxy) = (TokioIo::new(accept(&listener).await), proxy.clone());
            let service = hyper::service::service_fn(move |request| proxy.clone().answer(request));
            let mut server = hyper::server::conn::http1::Builder::new();
            server.preserve_header_case(true).auto_date_header(false);
            tokio::spawn(server.serve_connection(client, service).with_upgrades());
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        Ok(self.pass_on(request).await.unwrap_or_else(|error| {
            let mut response = Response::new(format!("Belay's sandbox: {error:#}\n").into());
            *response.status_mut() =
                if error.is::<Refused>() { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
            response
        }))
    }

    async fn pass_on(&self, mut request: Request<Incoming>) -> Result<Response<Body>> {
        let (uri, is_tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        ensure!(
            is_tunnel || uri.scheme_str() == Some("http"),
            "only CONNECT and http:// URLs are passed on"
        );
        let name =
            uri.host().filter(|name| !name.contains('*')).context("the request names no host")?;
        let port = uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });
        let host: Host = format!("{name}:{port}").parse().map_err(|why: String| anyhow!(why))?;
        let connection = self.connect(&host, port, is_tunnel).await?;
        let (Connection::ToHost(server) | Connection::ToProxy(server, _)) = &connection;
        server.set_nodelay(true)?;

        let headers = request.headers_mut();
        headers.remove("proxy-connection");
        headers.remove(PROXY_AUTHORIZATION);
        // A server that is shared by many sites goes by this header, so it must name the allowed one.
        let authority = uri.port().map_or(name.to_owned(), |port| format!("{name}:{port}"));
        headers.insert(HOST, HeaderValue::try_from(authority)?);
        let server = match connection {
            Connection::ToHost(mut server) if is_tunnel => {
                tokio::spawn(async move {
                    let mut client = TokioIo::new(hyper::upgrade::on(request).await?);
                    anyhow::Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await?)
                });
                return Ok(Response::default());
            }
            Connection::ToHost(server) => {
                *request.uri_mut() = uri.path_and_query().map_or("/", |it| it.as_str()).parse()?;
                server
            }
            Connection::ToProxy(server, login) => {
                headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login)));
                server
            }
        };
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, driver) =
            client.preserve_header_case(true).handshake(TokioIo::new(server)).await?;
        tokio::spawn(driver);
        Ok(sender.send_request(request).await?.map(Body::wrap))
    }

    /// Connects to `host` once it is allowed.
    ///
    /// A name is allowed before it is looked up, since a lookup can carry data out too. The connection
    /// then goes to the addresses that were checked, so a second answer from DNS cannot redirect it.
    async fn connect(&self, host: &Host, port: u16, is_tunnel: bool) -> Result<Connection> {
        let addresses: Vec<SocketAddr> = if host.is_localhost() {
            self.ports.update().await;
            if self.ports.has_server(port) {
                return self.ports.connect(port).await.map(Connection::ToHost);
            }
            LOCALHOST.map(|address| (address, port).into()).into()
        } else if let Some(address) = host.address() {
            vec![(address, port).into()]
        } else {
            self.supervisor.authorize(host, false).await.map_err(Refused)?;
            // Behind a company's proxy, only that proxy may be able to look a name up.
            let lookup =
                tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host.name(), port)));
            lookup.await.into_iter().flatten().flatten().collect()
        };
        self.supervisor.authorize(host, addresses.iter().any(is_private)).await.map_err(Refused)?;
        let connecting = async {
            let is_here = addresses.iter().any(|it| it.ip().to_canonical().is_loopback());
            if !is_here && let Some(connection) = self.upstream.connect(host, is_tunnel).await? {
                return Ok(connection);
            }
            ensure!(!addresses.is_empty(), "no address was found for its name");
            Ok(Connection::ToHost(TcpStream::connect(&addresses[..]).await?))
        };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        connected
            .unwrap_or_else(|late| Err(late.into()))
            .with_context(|| format!("cannot reach {host}"))
    }
}

/// Whether `address` is not on the internet, or is one of this machine's own. Only those can be bound.
fn is_private(address: &SocketAddr) -> bool {
    !is_public(address.ip()) || UdpSocket::bind((address.ip().to_canonical(), 0)).is_ok()
}
