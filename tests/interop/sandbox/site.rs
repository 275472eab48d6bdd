//! A web server on the machine's loopback, which also plays a registry and a company's proxy.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{Run, Scratch};

/// Serves its pages by their paths, whichever host is asked for. At first, `/` is `WELCOME`.
#[derive(Clone)]
pub struct Site {
    pub port: u16,
    pages: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    heads: Arc<Mutex<String>>,
}

impl Site {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (pages, heads) = Default::default();
        let site = Self { port: listener.local_addr().unwrap().port(), pages, heads };
        site.put("/", "WELCOME");
        let serving = site.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = serving.clone();
                std::thread::spawn(move || site.answer(&stream));
            }
        });
        site
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The first line and the headers of every request so far.
    pub fn heads(&self) -> String {
        self.heads.lock().unwrap().clone()
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.pages.lock().unwrap().insert(path.to_owned(), content.into());
    }

    /// Publishes the npm package `answer`, whose value is 42, for a client that knows the site as `url`.
    pub fn publish(&self, url: &str) {
        let manifest = json!({ "name": "answer", "version": "1.0.0" });
        let source = Scratch::new()
            .with("package/package.json", manifest.to_string())
            .with("package/index.js", "module.exports = 42");
        Run::of(source.command("tar").args(["czf", "a.tgz", "package"])).exits(0);
        self.put("/answer.tgz", std::fs::read(source.path("a.tgz")).unwrap());
        let mut version = manifest;
        version["dist"] = json!({ "tarball": format!("{url}/answer.tgz") });
        let listing = json!({ "name": "answer", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": version } });
        self.put("/answer", listing.to_string());
    }

    /// Takes a SOCKS 5 client's offer of one method, and then its request for a name and a port.
    fn greet_as_socks(&self, mut stream: &TcpStream) -> std::io::Result<()> {
        let mut start = [0; 5];
        stream.read_exact(&mut [0; 3])?;
        stream.write_all(&[5, 0])?;
        stream.read_exact(&mut start)?;
        let mut target = vec![0; usize::from(start[4]) + 2];
        stream.read_exact(&mut target)?;
        *self.heads.lock().unwrap() += &format!("SOCKS {}\n", target.escape_ascii());
        stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
    }

    fn answer(&self, mut stream: &TcpStream) -> Option<()> {
        let mut first = [0];
        if stream.peek(&mut first).ok()? == 1 && first == [5] {
            self.greet_as_socks(stream).ok()?;
        }
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        let head = String::from_iter(lines.take_while(|it| !it.is_empty()).map(|it| it + "\n"));
        *self.heads.lock().unwrap() += &head;
        if head.starts_with("CONNECT") {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
            return self.answer(stream);
        }
        let url = reqwest::Url::parse("http://site").ok()?.join(head.split(' ').nth(1)?).ok()?;
        let page = self.pages.lock().unwrap().get(url.path()).cloned();
        let (status, page) = page.map_or((404, Vec::new()), |page| (200, page));
        let kind = if url.path().starts_with("/simple") { "text/html" } else { "text/plain" };
        let head = format!(
            "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n",
            page.len()
        );
        stream.write_all(&[head.as_bytes(), &page].concat()).ok()
    }
}
