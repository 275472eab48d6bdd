//! Language servers that misbehave. Those that work are in `interop`.

use std::process::Stdio;

use serde_json::json;

use super::{Caller, settings, trusted};
use crate::support::{Scratch, Server, Turn, assert_has, eventually, is_running};

fn project(script: &str) -> Scratch {
    Scratch::new().with("a.py", "def go():\n    go()\n").with("server.sh", script)
}

fn server(timeout: u64) -> String {
    format!("[language_servers.pyright]\ncommand = ['sh', 'server.sh']\ntimeout = {timeout}")
}

/// Why tree-sitter had to answer.
#[track_caller]
fn excuse(agent: &mut Caller) -> String {
    let found =
        agent.call("go_to_definition", json!({ "path": "a.py", "line": 2, "symbol": "go" }));
    let excuse = found.strip_prefix("a.py:1:def go():\n[Matched by name with tree-sitter: ");
    excuse.unwrap_or_else(|| panic!("{found}")).to_owned()
}

#[test]
fn none_starts_in_a_project_that_is_not_trusted() {
    let scratch = project("touch started");
    assert_has(
        &excuse(&mut Caller::configured(&scratch, settings(&server(60)))),
        "trusted project",
    );
    assert!(!scratch.has("started"));
}

#[test]
fn one_that_crashes_is_quoted_and_given_up_after_three_starts() {
    let scratch = project("echo >>starts; echo out of memory >&2; exit 3");
    let mut agent = Caller::configured(&scratch, trusted(&server(60)));
    assert!(!scratch.has("starts"));
    for _ in 0..3 {
        assert_has(&excuse(&mut agent), "pyright ended (exit code 3) out of memory");
    }
    assert_has(&excuse(&mut agent), "not started again");
    assert_eq!(scratch.read("starts"), "\n\n\n");
}

#[test]
fn one_that_hangs_is_ended() {
    let scratch = project("echo $$ >pid; exec sleep 600");
    let mut agent = Caller::configured(&scratch, trusted(&server(2)));
    assert_has(&excuse(&mut agent), "no answer in 2 s");
    eventually("its end", || !is_running(&scratch.read("pid")));
}

#[test]
fn an_edit_does_not_wait_for_one_that_hangs_and_it_ends_with_belay() {
    let scratch = project("echo $$ >pid; trap '' TERM; exec sleep 600");
    let mut agent = Caller::configured(&scratch, trusted(&server(600)));
    let edit = json!({ "path": "a.py", "old_text": "def go", "new_text": "def went" });
    assert_has(&agent.call("edit_file", edit), "pyright is still checking");
    drop(agent);
    assert!(!is_running(&scratch.read("pid")));
}

#[test]
fn one_that_floods_is_ended() {
    for flood in ["exec yes", "printf 'Content-Length: 99999999999\\r\\n\\r\\n'; exec yes"] {
        let scratch = project(flood);
        let mut agent = Caller::configured(&scratch, trusted(&server(60)));
        assert_has(&excuse(&mut agent), "does not speak the protocol");
    }
}

#[test]
fn one_does_not_outlive_a_belay_that_is_killed() {
    let scratch = project("trap '' TERM; echo $$ >started; mv started pid; exec sleep 600");
    scratch.write(".belay/config.toml", server(600));
    scratch.run(&["trust", "--yes"]).exits(0);
    let model = Server::start(vec![Turn::call("get_diagnostics", json!({ "path": "a.py" }))]);
    let mut belay = scratch.belay_on(&model, &["agent", "go"]);
    let mut belay = belay.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("its start", || scratch.has("pid"));
    belay.kill().unwrap();
    belay.wait().unwrap();
    eventually("its end", || !is_running(&scratch.read("pid")));
}

/// A server that calls each line with `bad` in it an error, and reports nothing until `go` exists.
const SLOW_SERVER: &str = r#"
import json, os, sys, time
def send(**message):
    body = json.dumps(message).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.flush()
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    params = message.get("params", {})
    if message["method"] == "initialize":
        send(id=message["id"], result={"capabilities": {}})
    elif message["method"].endswith(("didOpen", "didChange")):
        while not os.path.exists("../go"):
            time.sleep(0.02)
        document = params["textDocument"]
        lines = params.get("contentChanges", [document])[0]["text"].splitlines()
        found = [{"range": {"start": {"line": n}}, "message": line} for n, line in enumerate(lines) if "bad" in line]
        send(method="textDocument/publishDiagnostics", params={**document, "diagnostics": found})
"#;

#[test]
fn what_a_slow_one_finds_comes_with_a_later_result_and_only_if_it_is_new_and_still_there() {
    let scratch = project("exec python3 ../server.py").with("../server.py", SLOW_SERVER);
    scratch.write("a.py", "bad_old\nx\ny\n");
    scratch.write("b.py", "bad_older\nx\n");
    let mut agent = Caller::configured(&scratch, trusted(&server(60)));
    for (path, old, new) in
        [("a.py", "x\ny", "bad_new\nbad_brief"), ("b.py", "x", "fine"), ("a.py", "bad_brief", "y")]
    {
        let edited =
            agent.call("edit_file", json!({ "path": path, "old_text": old, "new_text": new }));
        assert!(edited.contains("still checking") && !edited.contains("New errors"), "{edited}");
    }
    scratch.write("../go", "");
    // This waits its turn behind the edits' checks.
    let next = agent.call("get_diagnostics", json!({ "path": "b.py" }));
    assert!(
        next.ends_with("\nNew errors from your earlier edits:\na.py:2: error: bad_new"),
        "{next}"
    );
    assert_eq!(agent.call("read_file", json!({ "path": "b.py", "offset": 2 })), "2\tfine");
}
