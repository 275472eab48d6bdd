//! Signing in through the user's browser: opening a page, and waiting for its redirect to loopback.

use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
/// The most connections that are served at once.
const MAX_CONNECTIONS: usize = 16;

/// Tries to open `url` in a browser that gets only the variables in `environment`. A failure is
/// silent, so the caller should print the address too.
pub fn open(url: &str, environment: Vec<(OsString, OsString)>) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or(opener.into()));
    browser.env_clear().envs(environment).arg(url);
    _ = browser.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

/// A small HTTP server on loopback, to which a sign-in page redirects the browser.
pub struct Callback {
    /// The address to give to the sign-in page.
    pub url: Url,
    listener: TcpListener,
}

impl Callback {
    /// Starts listening for a request to `path`. Port 0 picks any free port.
    pub async fn listen(port: u16, path: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        let url = format!("http://localhost:{}/{path}", listener.local_addr()?.port());
        Ok(Self { url: url.parse().map_err(io::Error::other)?, listener })
    }

    /// Waits up to ten minutes for the browser, and returns the URL that it asked for, with its
    /// query.
    pub async fn visit(&self) -> Result<Url> {
        // Browsers open spare connections and ask for icons, so several are served at once.
        let (mut connections, deadline) =
            (FuturesUnordered::new(), tokio::time::Instant::now() + SIGN_IN_TIMEOUT);
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    connections.push(self.serve(accepted?.0));
                }
                Some(served) = connections.next() => if let Some(url) = served {
                    return Ok(url);
                },
                () = tokio::time::sleep_until(deadline) => {
                    return None.context("the browser did not come back within ten minutes");
                }
            }
        }
    }

    /// Answers one HTTP request, and returns its URL if it was for the callback's path.
    async fn serve(&self, mut socket: TcpStream) -> Option<Url> {
        let mut lines = BufReader::new((&mut socket).take(64 << 10)).lines();
        let request = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = self.url.join(request.split(' ').nth(1)?).ok()?;
        let is_callback = url.path() == self.url.path();
        let (status, page) = match is_callback {
            true => ("200 OK", "You can close this tab and go back to Belay."),
            false => ("404 Not Found", ""),
        };
        let head = format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close");
        _ = socket.write_all(format!("{head}\r\n\r\n{page}").as_bytes()).await;
        is_callback.then_some(url)
    }
}
