//! `run_tests`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use belay::protocol::{Answer, Approval, Proposal};
use serde_json::json;

use super::{Caller, settings};
use crate::support::{Scratch, assert_has, assert_lacks};

#[test]
fn the_runner_is_detected_and_its_command_is_reviewed() {
    let jest = r#"{ "scripts": { "test": "jest" } }"#;
    let scratch = Scratch::new()
        .with("Cargo.toml", "")
        .with("go/go.mod", "")
        .with("go/cart/a_test.go", "")
        .with("py/pytest.ini", "")
        .with("py/.venv/bin/python", "")
        .with("py/test_a.py", "")
        .with("npm/package.json", jest)
        .with("p n/package.json", jest)
        .with("p n/pnpm-lock.yaml", "")
        .with("yarn/package.json", format!("\u{feff}{jest}"))
        .with("yarn/yarn.lock", "");
    let mut agent = Caller::with(&scratch, settings(""), scratch.environment(), Approval::Always);
    for (arguments, expected) in [
        (json!({ "filter": "a; b" }), "cargo test --no-fail-fast 'a; b'"),
        (json!({ "path": "go/cart/a_test.go" }), "cd ./go && go test -v ./cart/..."),
        (
            json!({ "path": "py/test_a.py" }),
            "cd ./py && .venv/bin/python -m pytest -q --tb short ./test_a.py",
        ),
        (json!({ "path": "npm", "filter": "adds" }), "cd ./npm && npm test -- -t adds"),
        (json!({ "path": "p n" }), "cd './p n' && pnpm test"),
        (json!({ "path": "yarn" }), "cd ./yarn && yarn test"),
    ] {
        let review = agent.start("run_tests", arguments).answer(Answer::REJECT);
        agent.0.finish();
        let Proposal::Command { command, .. } = review.proposal else { panic!() };
        assert_eq!(command, expected);
    }
    assert_has(&Caller::new(&Scratch::new()).error("run_tests", json!({})), "no test runner");
}

/// The result of a run in which `cargo` is this script.
fn run(script: &str) -> belay::protocol::ToolResult {
    let scratch =
        Scratch::new().with("Cargo.toml", "").with("bin/cargo", format!("#!/bin/sh\n{script}"));
    fs::set_permissions(scratch.path("bin/cargo"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut environment = scratch.environment();
    environment
        .push(("PATH".into(), format!("{}:/usr/bin:/bin", scratch.path("bin").display()).into()));
    Caller::with(&scratch, settings(""), environment, Approval::Yolo).result("run_tests", json!({}))
}

#[test]
fn counts_and_failures_come_first_even_from_the_middle_of_a_long_output() {
    let passes = "yes 'test fine ... ok' | head -n 3000\n";
    let result = run(&format!(
        "{passes}echo 'test cart::adds ... FAILED'; echo '---- cart::adds stdout ----'; echo 'left: 1'
        echo 'test result: FAILED. 3000 passed; 1 failed; 0 ignored'
        {passes}echo 'test result: ok. 3000 passed; 0 failed; 2 ignored'; exit 101"
    ));
    let start = "6000 passed, 1 failed, 2 skipped [exit code 101]\nFAILED cart::adds\n\n\
        ---- cart::adds stdout ----\nleft: 1\n";
    assert!(!result.is_ok() && result.output.starts_with(start), "{}", result.output);
    assert_lacks(&result.output, "fine");
}

#[test]
fn a_pass_is_one_line_a_build_error_is_whole_and_endless_failures_are_cut() {
    let passed = run("echo 'test a ... ok'; echo 'test result: ok. 1 passed; 0 failed; 0 ignored'");
    assert_eq!((passed.is_ok(), &*passed.output), (true, "1 passed, 0 failed [exit code 0]"));
    assert_eq!(run("echo 'error: no `b`'; exit 101").output, "error: no `b`\n[exit code 101]");
    let long = run("seq 9000; echo 'test result: FAILED. 0 passed; 1 failed'; exit 101");
    assert_has(&long.truncated.unwrap(), "Run fewer");
}
