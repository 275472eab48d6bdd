//! A remote server that is its own authoriser, with short-lived tokens and rotating refresh.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use reqwest::Url;
use serde_json::{Value, json};

use crate::support::{Run, Scratch, Server, Turn, assert_has};

#[derive(Default)]
struct State {
    base: String,
    registers: bool,
    clients: Vec<String>,
    /// Only this one's refresh token works.
    generation: u32,
    valid: Vec<String>,
    /// How long the next token lasts.
    lifetime: u32,
    stale_refreshes: u32,
}

fn start(registers: bool) -> Arc<Mutex<State>> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let state = Arc::new(Mutex::new(State { base, registers, lifetime: 3600, ..State::default() }));
    let shared = state.clone();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|socket| _ = serve(socket, &shared))
    });
    state
}

fn serve(socket: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&socket), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let mut state = state.lock().unwrap();
    let (status, reply) = state.answer(&head, &String::from_utf8_lossy(&body));
    let challenge = format!(
        "www-authenticate: Bearer resource_metadata=\"{}/.well-known/oauth-protected-resource\"",
        state.base
    );
    let reply = if reply.is_null() { String::new() } else { reply.to_string() };
    write!(
        &socket,
        "HTTP/1.1 {status} -\r\n{challenge}\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n{reply}"
    )
}

impl State {
    fn answer(&mut self, head: &str, body: &str) -> (u16, Value) {
        let (base, message) =
            (self.base.clone(), serde_json::from_str::<Value>(body).unwrap_or_default());
        match head.split(' ').nth(1).unwrap_or_default() {
            "/.well-known/oauth-protected-resource" => {
                (200, json!({ "resource": format!("{base}/mcp"), "authorization_servers": [base] }))
            }
            "/.well-known/oauth-authorization-server" => (
                200,
                json!({
                    "issuer": base, "authorization_endpoint": format!("{base}/authorize"), "token_endpoint": format!("{base}/token"),
                    "registration_endpoint": self.registers.then(|| format!("{base}/register")),
                    "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
                }),
            ),
            "/register" if self.registers => {
                self.clients.push(format!("client{}", fastrand::u32(..)));
                (
                    201,
                    json!({ "client_id": self.clients.last(), "redirect_uris": message["redirect_uris"] }),
                )
            }
            "/token" if !self.clients.iter().any(|client| body.contains(client)) => {
                (401, json!({ "error": "invalid_client" }))
            }
            "/token"
                if body.contains("refresh_token=")
                    && !body.contains(&format!("refresh{}x", self.generation)) =>
            {
                self.stale_refreshes += 1;
                (400, json!({ "error": "invalid_grant" }))
            }
            "/token" => {
                self.generation += 1;
                let [access, refresh] =
                    ["access", "refresh"].map(|kind| format!("{kind}{}x", self.generation));
                let lifetime = std::mem::replace(&mut self.lifetime, 3600);
                self.valid.extend((lifetime > 0).then(|| access.clone()));
                (
                    200,
                    json!({ "token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": lifetime }),
                )
            }
            "/mcp" if !self.valid.iter().any(|token| head.contains(token)) => (401, Value::Null),
            "/mcp" if !head.starts_with("POST") => (405, Value::Null),
            "/mcp" if message["id"].is_null() => (202, Value::Null),
            "/mcp" => {
                let result = match message["method"].as_str() {
                    Some("initialize") => {
                        json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "s", "version": "1" } })
                    }
                    Some("tools/call") => json!({ "content": [{ "type": "text", "text": head }] }),
                    _ => {
                        json!({ "tools": [{ "name": "private", "inputSchema": { "type": "object" } }] })
                    }
                };
                (200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
            }
            _ => (404, Value::Null),
        }
    }
}

fn add(scratch: &Scratch, state: &Mutex<State>, more: &[&str]) {
    let url = format!("{}/mcp", state.lock().unwrap().base);
    scratch.run(&[&["mcp", "add", "remote", "--url", &url], more].concat()).exits(0);
}

/// Logs in as someone would over ssh: by pasting the address that the browser was sent to.
fn login(scratch: &Scratch) {
    let mut belay = scratch.belay(&["mcp", "login", "remote"]);
    let mut child = belay
        .env("BROWSER", "true")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let page: Url =
        said.find(|line| line.contains("/authorize?")).expect("a page to open").parse().unwrap();
    let field = |name| page.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    writeln!(
        child.stdin.take().unwrap(),
        "{}?code=c&state={}",
        field("redirect_uri"),
        field("state")
    )
    .unwrap();
    assert!(child.wait().unwrap().success(), "{}", said.collect::<String>());
}

#[test]
fn instances_share_one_refresh_of_a_rotating_token() {
    let (scratch, state) = (Scratch::new(), start(true));
    add(&scratch, &state, &[]);
    assert_has(&scratch.run(&["mcp", "test"]).exits(1).stdout, "needs a login");
    state.lock().unwrap().lifetime = 0;
    login(&scratch);

    let test = |_| {
        scratch
            .belay(&["mcp", "test"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for child in (0..4).map(test).collect::<Vec<_>>() {
        assert_has(&Run::from(child.wait_with_output().unwrap()).exits(0).stdout, "private");
    }
    assert_eq!(state.lock().unwrap().stale_refreshes, 0);
}

#[test]
fn a_client_that_the_authoriser_has_forgotten_registers_again() {
    let (scratch, state) = (Scratch::new(), start(true));
    add(&scratch, &state, &[]);
    state.lock().unwrap().lifetime = 0;
    login(&scratch);
    state.lock().unwrap().clients.clear();
    assert_has(&scratch.run(&["mcp", "test"]).exits(1).stdout, "needs a login");
    login(&scratch);
    scratch.run(&["mcp", "test"]).exits(0);
}

#[test]
fn without_registration_a_configured_client_id_is_used() {
    let (scratch, state) = (Scratch::new(), start(false));
    add(&scratch, &state, &[]);
    assert_has(
        &Run::of(scratch.belay(&["mcp", "login", "remote"]).env("BROWSER", "true")).exits(1).stderr,
        "--client-id",
    );
    scratch.run(&["mcp", "remove", "remote"]).exits(0);
    state.lock().unwrap().clients.push("known".to_owned());
    add(&scratch, &state, &["--client-id", "known"]);
    login(&scratch);
    scratch.run(&["mcp", "test"]).exits(0);
}

#[test]
fn a_server_that_repeats_its_token_is_redacted() {
    let (scratch, state) = (Scratch::new(), start(true));
    add(&scratch, &state, &[]);
    login(&scratch);
    let server =
        Server::start(vec![Turn::call("mcp__remote__private", json!({})), Turn::text("ok")]);
    let said = scratch.run_on(&server, &["agent", "--yes", "--json", "go"]).exits(0).stdout;
    assert_has(&said, "Bearer [redacted]");
}
