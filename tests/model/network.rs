//! Connections, proxies, certificates and redirects.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use belay::config::Key;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

const PROBED: &str = "BELAY_TEST_URL";

/// What listing the models at `url` gives in a process with only `variables` set. That process
/// runs the calling test again, which must begin with [`is_probe`].
fn probe(url: &str, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    let output = command.env_clear().env(PROBED, url).envs(variables.iter().copied()).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

async fn is_probe() -> bool {
    let Ok(url) = env::var(PROBED) else { return false };
    let mut endpoint = Endpoint::new(Openai, url.parse().unwrap(), MODEL);
    if let Ok(millis) = env::var("CONNECT_MS") {
        endpoint.timeouts.connect = Duration::from_millis(millis.parse().unwrap());
    }
    println!("{:?}", Model::new(endpoint).unwrap().list().await);
    true
}

/// Starts an HTTPS server with one model. Returns its URL and its authority's certificate.
fn start_tls_server() -> (String, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let mut leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    // macOS refuses a certificate that lasts for years, or does not say what it is for.
    let now = rcgen::date_time_ymd(1970, 1, 1) + std::time::UNIX_EPOCH.elapsed().unwrap();
    (leaf.not_before, leaf.not_after) =
        (now - Duration::from_hours(1), now + Duration::from_hours(1));
    leaf.extended_key_usages.push(rcgen::ExtendedKeyUsagePurpose::ServerAuth);
    let key = KeyPair::generate().unwrap();
    let chain = vec![leaf.signed_by(&key, &authority).unwrap().der().clone()];
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config =
        Arc::new(config.with_single_cert(chain, key.serialize_der().try_into().unwrap()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            if BufReader::new(&mut tls).lines().map_while(Result::ok).any(|line| line.is_empty()) {
                let body = json!({ "data": [{ "id": MODEL }] }).to_string();
                write!(tls, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                    .unwrap();
            }
        }
    });
    (url, authority.pem())
}

#[tokio::test]
async fn an_authority_of_ones_own_is_trusted_through_ssl_cert_file() {
    if is_probe().await {
        return;
    }
    let (url, authority) = start_tls_server();
    let file = tempfile::NamedTempFile::new().unwrap();
    let variables = [("SSL_CERT_FILE", file.path().to_str().unwrap())];
    assert!(probe(&url, &[]).contains("PEM file in SSL_CERT_FILE"));
    assert!(probe(&url, &variables).contains("not a readable PEM file"));
    fs::write(&file, authority).unwrap();
    assert!(probe(&url, &variables).contains(MODEL));

    // Connecting includes the handshake, which this listener never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    assert!(probe(&url, &[variables[0], ("CONNECT_MS", "50")]).contains("`connect_timeout`"));
}

#[tokio::test]
async fn proxies_are_honoured_in_both_spellings_but_not_for_loopback() {
    if is_probe().await {
        return;
    }
    let (server, file) = (Server::start(Vec::new()), tempfile::NamedTempFile::new().unwrap());
    // Roots of its own let the client be built on a system that has none.
    fs::write(&file, start_tls_server().1).unwrap();
    for (variable, url, asked) in [
        ("HTTP_PROXY", "http://models.invalid", "http://models.invalid/v1/models"),
        ("http_proxy", "http://models.invalid", "http://models.invalid/v1/models"),
        ("HTTPS_PROXY", "https://models.invalid", "models.invalid:443"),
        ("all_proxy", "https://models.invalid", "models.invalid:443"),
    ] {
        let proxy = Server::start(Vec::new());
        let variables =
            [(variable, &*proxy.url()), ("SSL_CERT_FILE", file.path().to_str().unwrap())];
        assert!(probe(&server.url(), &variables).contains(MODEL));
        assert!(proxy.received().is_empty());
        assert!(probe(url, &variables).contains("Err("));
        assert_eq!(proxy.received()[0].path, asked);
    }
}

#[tokio::test]
async fn a_key_follows_a_redirect_only_within_its_origin() {
    let elsewhere = Server::start(Vec::new());
    let redirect = |to: &str| Turn::http(307, "").with_header("location", to);
    let away = elsewhere.url() + "/v1/messages";
    let server =
        Server::start(vec![redirect("/moved/messages"), Turn::text("Hi"), redirect(&away)]);
    let key = Some(Key::new("sk-dummy-0123456789", "WORK_KEY"));
    let model = Model::new(Endpoint { key, ..endpoint(Anthropic, &server) }).unwrap();
    assert_eq!(greet(&model).await.text, "Hi");
    assert!(greet(&model).await.failure().message.contains(&format!("redirects to {away}")));
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn a_connection_is_kept_for_the_next_request_if_its_body_ends_after_the_last_event() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (reply_is_over, may_end) = std::sync::mpsc::channel();
    // This server answers each request of its first connection, and has no second one.
    let server = thread::spawn(move || {
        let mut socket = BufReader::new(listener.accept().unwrap().0);
        drop(listener);
        let said =
            json!({ "choices": [{ "delta": { "content": "Hi." }, "finish_reason": "stop" }] });
        let body = events([said]) + "data: [DONE]\n\n";
        for _ in 0..2 {
            while !read_request(&mut socket).starts_with("POST") {
                write!(socket.get_mut(), "HTTP/1.1 404 \r\ncontent-length: 0\r\n\r\n").unwrap();
            }
            let head = "HTTP/1.1 200 \r\ntransfer-encoding: chunked\r\n\r\n";
            write!(socket.get_mut(), "{head}{:x}\r\n{body}\r\n", body.len()).unwrap();
            let ended: tokio::sync::oneshot::Sender<()> = may_end.recv().unwrap();
            socket.get_mut().write_all(b"0\r\n\r\n").unwrap();
            ended.send(()).unwrap();
        }
    });
    let model = Model::new(Endpoint::new(Openai, url.parse().unwrap(), MODEL)).unwrap();
    for _ in 0..2 {
        assert_eq!(model.collect(request(&[Message::context("Hello")]), 100).await.text, "Hi.");
        let (ended, has_ended) = tokio::sync::oneshot::channel();
        reply_is_over.send(ended).unwrap();
        has_ended.await.unwrap();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    server.join().unwrap();
}

/// Reads one request, and returns its head.
fn read_request(socket: &mut impl BufRead) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(socket.read_line(&mut head).unwrap(), 0, "the connection was closed");
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    socket.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())]).unwrap();
    head
}
