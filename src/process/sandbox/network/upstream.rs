//! Going on through the user's own proxy.

use anyhow::{Context, Result, bail};
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::TcpStream;
use tower_service::Service;

use crate::config::Host;
use crate::process::{self, Environment};

/// The proxies that the user's environment names.
pub struct Upstream(Matcher);

/// An open connection, by what is at its other end.
pub enum Connection {
    ToHost(TcpStream),
    /// An HTTP proxy, which takes a request with its whole URL, and perhaps with this login.
    ToProxy(TcpStream, Option<HeaderValue>),
}

impl Upstream {
    pub fn new(environment: &Environment) -> Self {
        let value = |name: &str| {
            let names = [name, &name.to_lowercase()];
            let value = names.into_iter().find_map(|name| process::variable(environment, name));
            value.map(|value| value.to_string_lossy().into_owned()).unwrap_or_default()
        };
        let matcher = Matcher::builder().all(value("ALL_PROXY")).no(value("NO_PROXY"));
        Self(matcher.http(value("HTTP_PROXY")).https(value("HTTPS_PROXY")).build_lossy())
    }

    /// Connects towards `host`. `None` if no proxy is set for it.
    pub async fn connect(&self, host: &Host, is_tunnel: bool) -> Result<Option<Connection>> {
        // Some programs ask for a tunnel for plain HTTP too.
        let scheme = if is_tunnel && host.port != Some(80) { "https" } else { "http" };
        let target: Uri = format!("{scheme}://{host}").parse()?;
        let Some(proxy) = self.0.intercept(&target) else { return Ok(None) };
        let (address, login) = (proxy.uri().clone(), proxy.basic_auth().cloned());
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let connecting = async {
            Ok(match address.scheme_str() {
                Some("http") if is_tunnel => {
                    let tunnel = Tunnel::new(address, tcp);
                    let mut tunnel = login.into_iter().fold(tunnel, Tunnel::with_auth);
                    Connection::ToHost(tunnel.call(target).await?.into_inner())
                }
                Some("http") => Connection::ToProxy(tcp.call(address).await?.into_inner(), login),
                Some("socks5" | "socks5h") => {
                    let mut socks = SocksV5::new(address, tcp);
                    if let Some((user, password)) = proxy.raw_auth() {
                        socks = socks.with_auth(user.to_owned(), password.to_owned());
                    }
                    Connection::ToHost(socks.call(target).await?.into_inner())
                }
                _ => bail!("the sandbox can use only an http:// or socks5:// proxy"),
            })
        };
        connecting
            .await
            .map(Some)
            .with_context(|| format!("the user's proxy {} failed", proxy.uri()))
    }
}
