//! A loopback model server. It answers in the wire format of the path asked, and rejects what the
//! real service rejects.

#![allow(dead_code, reason = "each test module uses its own part of this")]

mod clouds;
mod formats;
mod rules;
mod turn;

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub use clouds::Cloud;
use formats::Format;
pub use rules::without_cache_marks;
use serde_json::{Value, json};
pub use turn::Turn;
use turn::{Body, Ending};

/// The one model that the server lists. It answers to any name.
pub const MODEL: &str = "test-model";

pub struct Server {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    turns: VecDeque<Turn>,
    documents: HashMap<String, Value>,
    received: Vec<Received>,
    rejections: Vec<String>,
    calls_made: usize,
    hang_ups: usize,
    stopped: bool,
    serves_others: bool,
    is_lenient: bool,
    /// The only key that is accepted, if one is needed.
    key: Option<String>,
    cloud: Option<Cloud>,
}

#[derive(Debug, Clone)]
pub struct Received {
    /// With its query.
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Server {
    /// Each request for a reply takes the next turn. Past the last, it is rejected.
    pub fn start(turns: Vec<Turn>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { turns: turns.into(), ..State::default() }));
        let server = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                if state.lock().unwrap().stopped {
                    break;
                }
                let state = state.clone();
                thread::spawn(move || {
                    if serve(socket, &state).is_err() {
                        state.lock().unwrap().hang_ups += 1;
                    }
                });
            }
        });
        server
    }

    /// For another agent, whose requests are not ours to judge. One without tools takes no turn.
    pub fn for_others() -> Self {
        let server = Self::start(Vec::new());
        server.state.lock().unwrap().serves_others = true;
        server
    }

    /// For requests that are no part of a conversation, such as a search.
    pub fn lenient(self) -> Self {
        self.state.lock().unwrap().is_lenient = true;
        self
    }

    /// Answers 401 to any request without `key` as its Bearer token.
    pub fn wanting_key(self, key: &str) -> Self {
        self.state.lock().unwrap().key = Some(key.into());
        self
    }

    /// Also rejects what `cloud` rejects, at which only `key` is valid.
    pub fn at_cloud(self, cloud: Cloud, key: &str) -> Self {
        self.state.lock().unwrap().cloud = Some(cloud);
        self.wanting_key(key)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn forget_turns(&self) {
        self.state.lock().unwrap().turns.clear();
    }

    pub fn push(&self, turn: Turn) {
        self.state.lock().unwrap().turns.push_back(turn);
    }

    /// Answers requests for `path` with `document`, in place of any default. A path with a query
    /// goes before the same path without one.
    pub fn serve(&self, path: &str, document: Value) {
        self.state.lock().unwrap().documents.insert(path.into(), document);
    }

    /// The bodies of the requests for a reply, rejected ones included.
    pub fn requests(&self) -> Vec<Value> {
        let generations = self.received().into_iter().filter(|r| Format::of(&r.path).is_some());
        generations.map(|request| request.body).collect()
    }

    /// Every request, of any kind.
    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().received.clone()
    }

    /// Why requests were rejected. A rejected request takes no turn.
    pub fn rejections(&self) -> Vec<String> {
        self.state.lock().unwrap().rejections.clone()
    }

    /// How many connections the client closed before their reply was over.
    pub fn hang_ups(&self) -> usize {
        self.state.lock().unwrap().hang_ups
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.stopped = true;
        }
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut socket: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let request = read_request(&socket)?;
    let format = Format::of(&request.path);
    let mut turn = state.lock().unwrap().answer(&request, format);
    while let Body::Computed(compute) = &turn.body {
        turn = compute(&request.body);
    }
    let format = format.unwrap_or(Format::Chat);
    let (status, content_type, chunks): (_, _, Box<dyn Iterator<Item = Vec<u8>>>) = match &turn.body
    {
        Body::Http(status, body) => {
            (*status, "application/json", Box::new([body.clone().into()].into_iter()))
        }
        Body::Raw(bytes) => (200, format.content_type(), Box::new([bytes.clone()].into_iter())),
        Body::Reply(reply) => {
            let first_id = {
                let mut state = state.lock().unwrap();
                state.calls_made += reply.calls.len();
                state.calls_made - reply.calls.len() + 1
            };
            (200, format.content_type(), format.stream(reply, &request, first_id))
        }
        Body::Computed(_) => unreachable!(),
    };
    let mut head = format!("HTTP/1.1 {status} \r\ncontent-type: {content_type}\r\n");
    for (name, value) in &turn.headers {
        head += &format!("{name}: {value}\r\n");
    }
    head += "connection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    socket.write_all(head.as_bytes())?;
    for chunk in chunks.take(turn.chunks) {
        for part in chunk.chunks(turn.split) {
            socket
                .write_all(&[format!("{:x}\r\n", part.len()).as_bytes(), part, b"\r\n"].concat())?;
        }
        thread::sleep(turn.delay);
    }
    match turn.ending {
        Ending::Close => socket.write_all(b"0\r\n\r\n"),
        Ending::Stall => {
            socket.set_read_timeout(Some(Duration::from_secs(600)))?;
            socket.read_exact(&mut [0])
        }
    }
}

fn read_request(socket: &TcpStream) -> io::Result<Received> {
    let mut reader = BufReader::new(socket);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let start = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header =
        |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let path = start.split(' ').nth(1).unwrap_or_default().into();
    Ok(Received { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}

impl State {
    fn answer(&mut self, request: &Received, format: Option<Format>) -> Turn {
        self.received.push(request.clone());
        let token = request.headers.get("authorization").and_then(|it| it.strip_prefix("Bearer "));
        match (self.key.as_deref(), self.cloud) {
            (Some(key), Some(cloud)) if let Err((status, body)) = cloud.check(request, key) => {
                return Turn::http(status, body);
            }
            (Some(key), None) if token != Some(key) => return Turn::http(401, "{}"),
            _ => {}
        }
        let Some(format) = format else {
            return match self.document(&request.path) {
                Some(document) => Turn::http(200, document),
                None => Turn::http(404, "404 page not found"),
            };
        };
        if self.serves_others && request.body["tools"][0].is_null() {
            return Turn::text("An aside");
        }
        let checked = if self.serves_others || self.is_lenient {
            Ok(())
        } else {
            rules::check(format, request)
        };
        let turn = checked.and_then(|()| self.turns.pop_front().ok_or("no turn is left".into()));
        turn.unwrap_or_else(|why| {
            let error = json!({ "error": { "type": "invalid_request_error", "message": why } });
            self.rejections.push(why);
            Turn::http(400, error)
        })
    }

    fn document(&self, target: &str) -> Option<Value> {
        let path = target.split('?').next().unwrap_or_default();
        let chosen = self.documents.get(target).or(self.documents.get(path)).cloned();
        chosen.or_else(|| {
            Some(match path {
                "/v1/models" => json!({ "data": [{ "id": MODEL }], "has_more": false }),
                "/v1beta/models" => json!({ "models": [{
                    "name": format!("models/{MODEL}"),
                    "supportedGenerationMethods": ["generateContent"],
                }] }),
                "/api/tags" => json!({ "models": [{ "name": MODEL }] }),
                "/api/pull" => json!({ "status": "success" }),
                "/api/show" => json!({
                    "capabilities": ["completion", "tools", "thinking", "vision"],
                    "model_info": { "llama.context_length": 131_072 },
                }),
                _ => return None,
            })
        })
    }
}
