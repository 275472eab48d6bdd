//! `belay acp` on the wire. `tests/interop` drives it with the official client too.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::call::{edit, run};
use crate::support::{Scratch, Server, Turn, assert_has, assert_lacks, eventually};

struct Editor {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// Every notification and request from Belay so far.
    heard: Vec<Value>,
    /// The kind of option to pick when asked for permission. `None` cancels the turn.
    choice: Option<&'static str>,
}

impl Editor {
    fn start(scratch: &Scratch, server: &Server) -> Self {
        let mut belay = scratch.belay_on(server, &["acp"]);
        let mut child = belay
            .current_dir(&scratch.root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut editor = Self { child, lines, heard: Vec::new(), choice: Some("allow_once") };
        assert_eq!(
            editor.request("initialize", json!({ "protocolVersion": 1 }))["result"]["protocolVersion"],
            1
        );
        editor
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": "mine", "method": method, "params": params }));
        loop {
            let message: Value =
                serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            if message["id"] == "mine" {
                return message;
            }
            if let Some(options) = message["params"]["options"].as_array() {
                let outcome = match options
                    .iter()
                    .find(|option| option["kind"].as_str() == self.choice)
                {
                    Some(option) => {
                        json!({ "outcome": "selected", "optionId": option["optionId"] })
                    }
                    None => {
                        self.send(json!({ "method": "session/cancel", "params": { "sessionId": message["params"]["sessionId"] } }));
                        json!({ "outcome": "cancelled" })
                    }
                };
                self.send(json!({ "id": message["id"], "result": { "outcome": outcome } }));
            }
            self.heard.push(message);
        }
    }

    fn open(&mut self, scratch: &Scratch) -> Value {
        self.request("session/new", json!({ "cwd": scratch.project, "mcpServers": [] }))["result"]["sessionId"].clone()
    }

    fn say(&mut self, session: &Value, text: &str) -> Value {
        self.request(
            "session/prompt",
            json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }),
        )
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        assert!(self.child.wait().unwrap().success() || std::thread::panicking());
    }
}

#[test]
fn an_edit_is_reviewed_replayed_after_a_restart_and_rewound() {
    let scratch = Scratch::new().with("a", "old\n");
    let server =
        Server::start(vec![edit("a", "old", "new").with_reasoning("Hm."), Turn::text("Done.")]);
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    assert_eq!(editor.say(&session, "change it")["result"]["stopReason"], "end_turn");
    let diff = json!({ "type": "diff", "path": scratch.path("a"), "oldText": "old\n", "newText": "new\n" });
    let shown = |message: &&Value| {
        [&message["params"]["toolCall"], &message["params"]["update"]]
            .iter()
            .any(|c| c["content"][0] == diff)
    };
    assert_eq!(
        (editor.heard.iter().filter(shown).count(), scratch.read("a").as_str()),
        (2, "new\n")
    );
    drop(editor);

    let mut editor = Editor::start(&scratch, &server);
    assert_eq!(
        editor.request("session/list", json!({ "cwd": scratch.project }))["result"]["sessions"][0]
            ["title"],
        "change it"
    );
    editor.request(
        "session/load",
        json!({ "sessionId": session, "cwd": scratch.project, "mcpServers": [] }),
    );
    let kinds: Vec<_> = editor
        .heard
        .iter()
        .filter_map(|message| message["params"]["update"]["sessionUpdate"].as_str())
        .collect();
    assert_eq!(
        kinds,
        [
            "user_message_chunk",
            "agent_thought_chunk",
            "tool_call",
            "tool_call_update",
            "agent_message_chunk"
        ]
    );
    editor.say(&session, "/rewind");
    assert_eq!(scratch.read("a"), "old\n");
}

#[test]
fn rejecting_cancelling_and_ask_mode_run_nothing() {
    let scratch = Scratch::new();
    let server = Server::start(vec![
        run("touch a"),
        Turn::text("ok"),
        run("touch b"),
        run("touch c"),
        Turn::text("ok"),
    ]);
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    editor.choice = Some("reject_once");
    editor.say(&session, "one");
    editor.choice = None;
    assert_eq!(editor.say(&session, "two")["result"]["stopReason"], "cancelled");
    editor.choice = Some("allow_once");
    editor.request("session/set_mode", json!({ "sessionId": session, "modeId": "ask" }));
    editor.say(&session, "three");
    assert_eq!(["a", "b", "c"].map(|name| scratch.has(name)), [false; 3]);
}

#[test]
fn embedded_context_reaches_the_model_unless_it_is_sensitive_and_failures_are_errors() {
    let scratch = Scratch::new();
    let server = Server::start(vec![Turn::http(401, "{}")]);
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    let file = |name, text| json!({ "type": "resource", "resource": { "uri": format!("file://{}", scratch.path(name).display()), "text": text } });
    let prompt =
        json!([{ "type": "text", "text": "See" }, file("a.rs", "UNSAVED"), file(".env", "SECRET")]);
    assert_has(&editor.request("session/prompt", json!({ "sessionId": session, "prompt": prompt }))["error"].to_string(), "key");
    assert_has(&server.requests()[0].to_string(), "UNSAVED");
    assert_lacks(&server.requests()[0].to_string(), "SECRET");
    assert_has(&editor.say(&json!("unknown"), "hi")["error"].to_string(), "no session unknown");
}

#[test]
fn an_editor_that_stops_reading_is_no_error() {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut belay = scratch.belay(&["acp"]).stdin(Stdio::piped()).stdout(writer).spawn().unwrap();
    let mut input = belay.stdin.take().unwrap();
    let params = json!({ "protocolVersion": 1 });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    writeln!(input, "{request}").unwrap();
    // `input` stays open, since its end would make Belay exit too.
    eventually("Belay to exit", || belay.try_wait().unwrap().is_some());
    assert!(belay.wait().unwrap().success());
}

#[test]
fn a_session_in_ask_mode_comes_back_in_it_and_a_link_may_have_a_space() {
    let scratch = Scratch::new().with("my notes", "MARKER");
    let server = Server::start(vec![Turn::text("ok")]);
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    editor.request("session/set_mode", json!({ "sessionId": session, "modeId": "ask" }));
    let uri = reqwest::Url::from_file_path(scratch.path("my notes")).unwrap().to_string();
    let link = json!({ "type": "resource_link", "name": "notes", "uri": uri });
    editor.request("session/prompt", json!({ "sessionId": session, "prompt": [link] }));
    assert!(server.requests()[0].to_string().contains("MARKER"));
    drop(editor);

    let load = json!({ "sessionId": session, "cwd": scratch.project, "mcpServers": [] });
    let loaded = Editor::start(&scratch, &server).request("session/load", load);
    assert_eq!(loaded["result"]["modes"]["currentModeId"], "ask");
}

#[test]
fn a_review_belongs_to_its_own_call_while_an_earlier_one_waits() {
    let scratch = Scratch::new();
    let calls = Turn::call("delegate", json!({ "task": "look around" }))
        .and_call("run_command", json!({ "command": "touch a" }));
    let server = Server::start(vec![calls, Turn::text("Nothing here."), Turn::text("Done.")]);
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    editor.say(&session, "go");
    let params: Vec<_> = editor.heard.iter().map(|message| &message["params"]).collect();
    let command =
        params.iter().find(|it| it["update"]["rawInput"]["command"] == "touch a").unwrap();
    let review = params.iter().find(|it| it["options"].is_array()).unwrap();
    assert_eq!(review["toolCall"]["toolCallId"], command["update"]["toolCallId"]);
}

#[test]
fn a_refusal_and_a_cut_answer_have_their_own_stop_reasons() {
    let refusal = r#"data: {"choices": [{"delta": {}, "finish_reason": "content_filter"}]}"#;
    let turns =
        [vec![Turn::raw(format!("{refusal}\n\n"))], vec![Turn::text("and ").cut_by_length(); 9]];
    let (scratch, server) = (Scratch::new(), Server::start(turns.concat()));
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    assert_eq!(editor.say(&session, "go")["result"]["stopReason"], "refusal");
    assert_has(&json!(editor.heard).to_string(), "content_filter");
    assert_eq!(editor.say(&session, "again")["result"]["stopReason"], "max_tokens");
}

#[test]
fn a_template_is_offered_and_filled_in() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("ok")]));
    scratch.write("../home/belay/commands/greet.md", "Say hello to $ARGUMENTS.");
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    assert_eq!(editor.say(&session, "/greet the cat")["result"]["stopReason"], "end_turn");
    assert_has(&server.requests()[0]["messages"].to_string(), "Say hello to the cat.");
    assert_has(&json!(editor.heard).to_string(), r#""name":"greet""#);
}

#[test]
fn init_undo_and_review_work_in_an_editor() {
    let scratch = Scratch::new().committed().with("a", "x\n");
    let finding = r#"{"findings": [{"file": "a", "line": 1, "text": "It is terse."}]}"#;
    let server = Server::start([finding, "Looked.", "Anew."].map(Turn::text).into());
    let mut editor = Editor::start(&scratch, &server);
    let session = editor.open(&scratch);
    for line in ["/review", "/init", "/undo", "hello"] {
        editor.say(&session, line);
    }
    assert_has(&server.requests()[1].to_string(), "It is terse.");
    assert_has(&server.requests()[1].to_string(), "Draft the AGENTS.md");
    assert_lacks(&server.requests()[2].to_string(), "Draft the AGENTS.md");
}
