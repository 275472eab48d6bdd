//! The log file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{Run, Scratch, Server, Turn, assert_has, assert_lacks};

fn log_file(scratch: &Scratch) -> PathBuf {
    belay::host::log::path(&belay::config::Folders::within(&scratch.belay_home()))
}

fn refusing(message: &str) -> Server {
    Server::start(vec![Turn::http(400, json!({ "error": { "message": message } })); 9])
}

#[test]
fn a_failure_is_logged_privately_without_the_prompt_or_a_secret() {
    let scratch = Scratch::new().with(".env", "DB_PASSWORD=plum-quince-4711\n");
    scratch.run_on(&refusing("cannot parse plum-quince-4711"), &["agent", "about zebras"]).exits(1);
    let log = fs::read_to_string(log_file(&scratch)).unwrap();
    assert_has(&log, "cannot parse");
    assert_lacks(&log, "plum-quince-4711");
    assert_lacks(&log, "zebras");
    assert_eq!(log_file(&scratch).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_level_comes_from_a_variable() {
    let (scratch, server) = (Scratch::new(), refusing("no"));
    let at = |level| Run::of(scratch.belay_on(&server, &["agent", "go"]).env("BELAY_LOG", level));
    at("off").exits(1);
    assert!(!log_file(&scratch).exists());
    at("warn").exits(1);
    let log = fs::read_to_string(log_file(&scratch)).unwrap();
    assert!(log.contains("WARN") && !log.contains("INFO"), "{log}");
    assert_has(&at("loud").exits(2).stderr, "must be one of off, error");
}

#[test]
fn a_full_log_replaces_the_one_before_it() {
    let (scratch, full) = (Scratch::new(), "x".repeat(1 << 20));
    let (file, earlier) = (log_file(&scratch), log_file(&scratch).with_extension("log.1"));
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, &full).and_then(|()| fs::write(&earlier, "oldest")).unwrap();
    scratch.run_on(&refusing("no"), &["agent", "go"]).exits(1);
    assert!(fs::read_to_string(earlier).unwrap() == full);
    assert!(file.metadata().unwrap().len() < 10_000);
}

#[test]
fn doctor_names_it() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["doctor"]).stdout, &log_file(&scratch).display().to_string());
}
