//! Other agents, played by shell scripts. `tests/interop/agents.rs` runs the real ones.

mod background;
mod commands;
pub mod driving;
mod protocols;
mod steering;
mod subagents;
mod turns;

use serde_json::{Value, json};

use crate::support::{Driver, Scratch};

/// The script of an agent. It logs its arguments, and each line that it hears.
#[derive(Clone, Default)]
pub struct Stub(String);

impl Stub {
    pub fn sh(self, line: &str) -> Self {
        Self(format!("{}{line}\n", self.0))
    }

    pub fn say(self, message: Value) -> Self {
        self.sh(&format!("printf '%s\\n' {}", shlex::try_quote(&message.to_string()).unwrap()))
    }

    /// Reads on to a line that holds `word`, and leaves that in `$line`.
    pub fn hear(self, word: &str) -> Self {
        self.sh(&format!("hear '{word}'"))
    }

    /// Waits for the JSON-RPC request `method`, and responds with `result`.
    pub fn answers(self, method: &str, result: Value) -> Self {
        self.hear(method).say(json!({ "jsonrpc": "2.0", "id": method, "result": result }))
    }

    /// Ends the turn of one of Codex's threads.
    pub fn completes(self, thread: &str) -> Self {
        let params = json!({ "threadId": thread, "turn": { "status": "completed" } });
        self.say(json!({ "method": "turn/completed", "params": params }))
    }

    /// Gives its table for the config.
    pub fn install(self, scratch: &Scratch, name: &str) -> String {
        let (script, log) = (scratch.root.join(name), scratch.root.join(format!("{name}.log")));
        let head = r#"echo "started $$ $*" >>"$log"
            hear() {
                while read -r line; do
                    printf '%s\n' "$line" >>"$log"
                    case $line in *"$1"*) return ;; esac
                done
                exit
            }"#;
        std::fs::write(&script, format!("log={log:?}\n{head}\n{}hear 'no more'", self.0)).unwrap();
        format!("[agents.{name}]\ncommand = ['/bin/sh', {script:?}]\n")
    }

    /// Belay, with this as the agent `name` at work.
    pub fn behind(self, scratch: &Scratch, name: &str) -> Driver {
        scratch.configure(self.install(scratch, name));
        Driver::new(scratch, Vec::new()).choose(name)
    }
}

/// Claude Code's side.
impl Stub {
    pub fn turn(self) -> Self {
        self.hear(r#""role":"user""#)
            .sh(r#"echo "{\"type\":\"system\",\"subtype\":\"init\",\"session_id\":\"s$$\"}""#)
    }

    pub fn text(self, text: &str) -> Self {
        let event = json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": text } });
        self.say(json!({ "type": "stream_event", "event": event }))
    }

    pub fn call(self, tool: &str, input: &Value) -> Self {
        let block = json!({ "type": "tool_use", "id": tool, "name": tool, "input": input });
        self.say(json!({ "type": "assistant", "message": { "content": [block] } }))
    }

    pub fn result(self, tool: &str) -> Self {
        let block = json!({ "type": "tool_result", "tool_use_id": tool, "content": "ok" });
        self.say(json!({ "type": "user", "message": { "content": [block] } }))
    }

    /// Runs `deed` if it is allowed.
    pub fn asks(self, tool: &str, input: Value, deed: &str) -> Self {
        let request = json!({ "subtype": "can_use_tool", "tool_name": tool, "input": input, "tool_use_id": tool });
        self.call(tool, &input)
            .say(json!({ "type": "control_request", "request_id": "r", "request": request }))
            .hear("behavior")
            .sh(&format!(r#"case $line in *'"allow"'*) {deed} ;; esac"#))
            .result(tool)
    }

    pub fn runs(self, command: &str) -> Self {
        self.asks("Bash", json!({ "command": command }), command)
    }

    pub fn ends(self, answer: &str) -> Self {
        self.text(answer).say(json!({ "type": "result", "subtype": "success", "is_error": false }))
    }

    pub fn retries(self, status: u16) -> Self {
        self.say(json!({ "type": "system", "subtype": "api_retry", "error_status": status, "error": "refused" }))
    }
}

pub fn claude() -> Stub {
    Stub::default().turn()
}

/// Codex, which has opened the thread `t` and has been prompted.
pub fn codex() -> Stub {
    Stub::default()
        .answers("initialize", json!({}))
        .answers("account/read", json!({}))
        .answers("thread/start", json!({ "thread": { "id": "t" } }))
        .hear("turn/start")
}

/// An ACP agent that has a session and has been prompted.
pub fn acp() -> Stub {
    Stub::default()
        .answers("initialize", json!({ "protocolVersion": 1 }))
        .answers("session/new", json!({ "sessionId": "s" }))
        .hear("session/prompt")
}

pub fn acp_ends(stub: Stub, answer: &str) -> Stub {
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": answer } });
    stub.say(json!({ "method": "session/update", "params": { "update": update } }))
        .say(json!({ "id": "session/prompt", "result": { "stopReason": "end_turn" } }))
}

pub fn log(scratch: &Scratch, name: &str) -> String {
    scratch.read(&format!("../{name}.log"))
}

/// The id of each process that was started.
pub fn starts(scratch: &Scratch, name: &str) -> Vec<String> {
    let log = log(scratch, name);
    let lines = log.lines().filter_map(|line| line.strip_prefix("started ")?.split(' ').next());
    lines.map(String::from).collect()
}
