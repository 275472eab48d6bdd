//! Profiles and their keys. `Scratch` turns the keyring off.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use belay::config::ProviderKind;
use reqwest::Url;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::agent::profile;
use crate::support::call::read;
use crate::support::{Run, Scratch, Server, Turn, assert_has, assert_lacks};

const KEY: &str = "dummy-key-for-tests";

fn own_file(scratch: &Scratch, name: &str) -> String {
    std::fs::read_to_string(scratch.belay_home().join(name)).unwrap()
}

#[test]
fn a_profile_is_added_used_and_removed_and_its_key_is_never_shown() {
    let scratch = Scratch::new().with("leak", KEY);
    let server = Server::start(vec![Turn::text("ok"), read("leak"), Turn::text("ok")]);
    scratch.configure("# mine\nnotify = false\n");
    let say = |line: &str| {
        let run = scratch.run(&line.split(' ').collect::<Vec<_>>()).exits(0);
        assert_lacks(&format!("{run:?}"), KEY);
        run.stdout
    };
    let url = server.url();
    assert_has(
        &say(&format!("provider add work --type openai --base-url {url} --api-key {KEY}")),
        "no keyring",
    );
    let keys = scratch.belay_home().join("keys.toml").metadata().unwrap();
    assert_eq!(keys.permissions().mode() & 0o777, 0o600);
    assert_has(&say("whoami"), "keys.toml");
    assert_has(&say("provider models --json"), "test-model");
    assert_has(&say("ping"), "test-model at `work` answered");
    assert_eq!(server.received()[0].headers["authorization"], format!("Bearer {KEY}"));
    say("agent --json go");

    say("provider add home --type ollama --model small");
    assert_has(&say("provider list"), "* work");
    assert_has(
        &scratch.run(&["provider", "add", "work", "--type", "google"]).exits(1).stderr,
        "exists",
    );
    assert_has(&scratch.run(&["provider", "use", "hme"]).exits(1).stderr, "did you mean `home`");
    say("provider use home");
    assert_has(&say("whoami --json"), r#""model":"small""#);
    say("provider remove work");
    assert_lacks(&own_file(&scratch, "keys.toml"), KEY);
    assert_has(&own_file(&scratch, "config.toml"), "# mine");
    assert_lacks(&say("provider list --json"), "work");
}

#[test]
fn a_top_level_address_stays_with_the_provider_it_was_written_for() {
    let scratch = Scratch::new();
    scratch.configure("provider = 'ollama'\nbase_url = 'http://localhost:1'\nmodel = 'small'\n");
    scratch.run(&["provider", "use", "anthropic"]).exits(0);
    assert_has(&scratch.run(&["whoami"]).exits(0).stdout, "api.anthropic.com");
    scratch.run(&["provider", "use", "ollama"]).exits(0);
    assert_has(&scratch.run(&["whoami"]).exits(0).stdout, "localhost:1/");
}

#[test]
fn without_a_keyring_a_key_goes_in_a_file_only_by_choice() {
    let scratch = Scratch::new().with("key", format!("\u{feff}{KEY}\r\n"));
    let login = |arguments: &[&str]| {
        Run::of(scratch.belay(arguments).stdin(std::fs::File::open(scratch.path("key")).unwrap()))
    };
    assert_has(&login(&["login", "google"]).exits(1).stderr, "Pass --file");
    assert!(!scratch.belay_home().join("keys.toml").exists());
    login(&["login", "google", "--file"]).exits(0);
    assert_has(&own_file(&scratch, "keys.toml"), &format!("key = \"{KEY}\""));
    assert_has(&scratch.run(&["logout", "google"]).exits(0).stdout, "Removed");
    assert!(scratch.run(&["whoami", "google", "--json"]).lines()[0]["key_source"].is_null());
    assert_has(&scratch.run(&["login", "google", "--file"]).exits(2).stderr, "not a key");
}

#[test]
fn openrouter_trades_the_browsers_code_and_the_verifier_for_a_key() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    server.serve("/v1/auth/keys", json!({ "key": KEY }));
    scratch.configure(profile("router", ProviderKind::Openrouter, &server, ""));
    let mut login = scratch.belay(&["login", "router", "--browser", "--file"]);
    let mut child = login.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    let page: Url = said.nth(1).unwrap().unwrap().parse().unwrap();
    let field = |name| page.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    let callback: Url = field("callback_url").parse().unwrap();
    let connect = || TcpStream::connect(("127.0.0.1", callback.port().unwrap())).unwrap();
    let visit = |target: &str| {
        let (mut socket, mut response) = (connect(), String::new());
        write!(socket, "GET {target} HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    let _spare = connect();
    assert_has(&visit("/?code=forged"), "404");
    assert_has(&visit(&format!("{}?code=real", callback.path())), "200");
    assert!(child.wait().unwrap().success());

    let traded = &server.received()[0].body;
    let challenge = Sha256::digest(traded["code_verifier"].as_str().unwrap());
    assert_eq!(traded["code"], "real");
    assert_eq!(BASE64_URL_SAFE_NO_PAD.encode(challenge), field("code_challenge"));
    assert_has(&own_file(&scratch, "keys.toml"), KEY);
}

#[test]
fn a_new_profile_asks_for_a_key_only_if_none_is_saved() {
    for (keys, advice) in [("", "belay login openai"), (KEY, "belay ping")] {
        let scratch = Scratch::new();
        if !keys.is_empty() {
            scratch
                .run(&["provider", "add", "openai", "--type", "openai", "--api-key", keys])
                .exits(0);
            scratch.configure("");
        }
        let added = scratch.run(&["provider", "add", "openai", "--type", "openai"]).exits(0);
        assert_has(&added.stdout, advice);
    }
}

#[test]
fn a_saved_key_does_not_follow_its_profile_to_another_server() {
    let scratch = Scratch::new().with(".belay/config.toml", "base_url = 'https://other.example'");
    scratch.run(&["provider", "add", "work", "--type", "openai", "--api-key", KEY]).exits(0);
    scratch.run(&["trust", "--yes"]).exits(0);
    assert_has(&scratch.run(&["whoami"]).exits(1).stderr, "is not sent to https://other.example");
}
