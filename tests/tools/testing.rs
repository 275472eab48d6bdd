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

#[test]
fn only_what_is_named_is_run_with_the_flags_that_are_given() {
    let script = |test: &str| {
        json!({ "scripts": { "test": test, "unit": "c8 node --test test/*.js" } }).to_string()
    };
    let scratch = Scratch::new()
        .with("bare/pov_test.py", "")
        .with("lone/check.py", "")
        .with("py/pytest.ini", "")
        .with("py/tests/a.py", "")
        .with("rs/Cargo.toml", "")
        .with("rs/tests/api.rs", "")
        .with("rs/src/cart/mod.rs", "")
        .with("go/go.mod", "")
        .with(
            "go/a_test.go",
            "func TestA(t *testing.T) {}\nfunc helper() {}\nfunc TestB(t *testing.T) {}\n",
        )
        .with(
            "m/package.json",
            script("TZ=UTC nyc mocha --require test/env.js --check-leaks test/ && eslint ."),
        )
        .with("m/node_modules/.bin/mocha", "")
        .with("m/test/env.js", "")
        .with("m/test/a.js", "")
        .with("n/package.json", script("npm run lint && npm run unit"))
        .with("n/test/a.js", "");
    let mut agent = Caller::with(&scratch, settings(""), scratch.environment(), Approval::Always);
    for (arguments, end) in [
        (json!({ "path": "bare/pov_test.py" }), "pov_test.py"),
        (json!({ "path": "lone/check.py" }), "check.py"),
        (
            json!({ "path": "py/tests/a.py::TestA::test_b", "args": "-x --lf" }),
            "./tests/a.py::TestA::test_b -x --lf",
        ),
        (json!({ "path": "py", "flags": ["-m", "not slow"] }), "--tb short -m 'not slow'"),
        (json!({ "path": "rs/tests/api.rs::adds" }), "--no-fail-fast --test api adds"),
        (json!({ "path": "rs/src/cart/mod.rs" }), "--no-fail-fast cart::"),
        (json!({ "path": "go/a_test.go" }), "-run '^(TestA|TestB)$'"),
        (json!({ "path": "m" }), "npm test"),
        (
            json!({ "path": "m", "filter": "adds" }),
            "mocha --require test/env.js --check-leaks --grep adds test/",
        ),
        (
            json!({ "path": "m/test/a.js" }),
            "env 'TZ=UTC' node_modules/.bin/mocha --require test/env.js --check-leaks ./test/a.js --ignore '!{./,}**/test/a.js{,/**}'",
        ),
        (
            json!({ "path": "n/test/a.js" }),
            "&& npm exec -c 'npm run lint' && node --test ./test/a.js",
        ),
    ] {
        let review = agent.start("run_tests", arguments).answer(Answer::REJECT);
        agent.0.finish();
        let Proposal::Command { command, .. } = review.proposal else { panic!() };
        assert!(command.ends_with(end), "{command}");
    }
}

#[test]
fn python_tests_whose_name_ends_in_test_are_found() {
    let test = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n    def test_b(self): pass\n";
    let scratch = Scratch::new().with("pov_test.py", test);
    let mut agent = Caller::new(&scratch);
    assert_has(&agent.call("run_tests", json!({})), "2 passed");
    assert_has(&agent.call("run_tests", json!({ "path": "pov_test.py::A::test_b" })), "1 passed");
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
fn a_pass_is_brief_a_build_error_is_whole_and_endless_failures_are_cut() {
    let passed = run("echo 'test a ... ok'; echo 'test result: ok. 1 passed; 0 failed; 0 ignored'");
    let ran = "\n[Ran: cargo test --no-fail-fast]";
    assert_eq!(
        (passed.is_ok(), passed.output),
        (true, format!("1 passed, 0 failed [exit code 0]{ran}"))
    );
    assert_eq!(
        run("echo 'error: no `b`'; exit 101").output,
        format!("error: no `b`\n[exit code 101]{ran}")
    );
    let long = run("seq 9000; echo 'test result: FAILED. 0 passed; 1 failed'; exit 101");
    assert_has(&long.truncated.unwrap(), "Run fewer");
}

#[test]
fn a_command_that_runs_tests_counts_the_lines_of_passes_and_keeps_all_else() {
    let script = "yes '.....s..  [ 10%]' | head -n 9; echo '..F [100%]'; yes 'PASS a.js' | head -n 3; echo '1 failed, 70 passed in 1s'";
    let scratch = Scratch::new().with("t.sh", script);
    let mut agent = Caller::new(&scratch);
    let output = agent.call("run_command", json!({ "command": "sh t.sh" }));
    assert!(
        output.starts_with(
            "[9 lines of passing tests]\n..F [100%]\nPASS a.js\nPASS a.js\nPASS a.js\n1 failed"
        ),
        "{output}"
    );
    for command in ["sh t.sh -v", "sh t.sh >log; cat log"] {
        assert_lacks(&agent.call("run_command", json!({ "command": command })), "passing tests");
    }
}

#[test]
fn the_reason_for_a_failure_is_shown_however_long_the_tests_name_is() {
    for heading in ["_ test_a[long] _", "__ test_a __", "______ test_a ______"] {
        let failed = run(&format!(
            "echo '{heading}'; echo 'E  assert 1 == 2'; echo 'FAILED t.py::test_a'; echo '1 failed in 1s'; exit 1"
        ));
        assert_has(&failed.output, "assert 1 == 2");
    }
}
