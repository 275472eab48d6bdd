//! The translator for Codex, which speaks JSON-RPC as `codex app-server`.
//!
//! Codex calls its session a thread. The first prompt waits for a handshake, in which each response
//! triggers the next request: `initialize`, reading the user's config and hooks in order to
//! override them, logging in, and `thread/start` or `thread/resume`. Each turn is then one
//! `turn/start`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{
    AgentProtocol, ExternalAgent, Launch, Outbox, PermissionRequest, Start, Task, Update, failure,
    unanswered,
};
use crate::config::Key;
use crate::pipeline::{Edit, RequestedAction};
use crate::protocol::{Failure, FailureKind, ToolKind, Usage};
use crate::tools::CallLabel;
use crate::util::json::Lenient;

/// The errors with which the vendor declines a request.
const REFUSALS: [&str; 4] =
    ["cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied"];

/// The state of the connection to one Codex process.
#[derive(Default)]
pub struct Codex {
    start: Start,
    model: Option<String>,
    key: Option<Key>,
    /// The folder in which the thread starts, and from which Codex therefore takes its rules. Each
    /// turn runs in the working folder.
    thread_folder: PathBuf,
    /// The settings that replace those of the user's that would bypass the gate.
    overrides: Map<String, Value>,
    /// The first task, which is held until the thread is open.
    pending_task: Option<Task>,
    /// The id of the main thread, or null until it is open.
    thread: Value,
    /// The id of the main thread's latest turn.
    turn: Value,
    /// Whether the current message has been streamed, so that its complete form must be skipped.
    has_streamed: bool,
    /// Whether Codex has reported any usage in this turn.
    has_used_tokens: bool,
    /// Whether Codex has said or done anything in this turn, apart from reasoning.
    has_answered: bool,
    /// The open calls to MCP servers. A request to approve one does not give the call's id, so the
    /// call is looked up here.
    server_calls: Vec<Value>,
    /// The open file changes, by item id. A request to approve a change gives only that id.
    changes: HashMap<String, Value>,
}

/// Creates the translator for Codex.
pub fn open(agent: &ExternalAgent, start: Start, launch: &Launch) -> Box<dyn AgentProtocol> {
    let thread_folder = launch.files().unwrap_or(&start.folder).to_owned();
    let (model, key) = (agent.settings.model.clone(), agent.key.clone());
    Box::new(Codex { start, model, key, thread_folder, ..Codex::default() })
}

impl AgentProtocol for Codex {
    fn arguments(&self) -> Vec<String> {
        // Without this setting, Codex would copy the account's key into a file.
        let in_memory =
            self.key.iter().flat_map(|_| ["-c", "cli_auth_credentials_store=ephemeral"]);
        ["app-server"].into_iter().chain(in_memory).map(String::from).collect()
    }

    fn prompt(&mut self, task: Task, out: &mut Outbox) {
        if self.thread.is_null() {
            self.pending_task = Some(task);
            let client = json!({ "name": "belay", "version": env!("CARGO_PKG_VERSION") });
            return out.request("initialize", json!({ "clientInfo": client }));
        }
        let images = task.images.iter().map(|image| {
            let url = format!("data:{};base64,{}", image.media_type, image.base64);
            json!({ "type": "image", "url": url })
        });
        let input: Vec<_> = images.chain([json!({ "type": "text", "text": task.text })]).collect();
        (self.has_used_tokens, self.has_answered) = (false, false);
        let cwd = self.start.folder.to_string_lossy();
        out.request("turn/start", json!({ "threadId": self.thread, "cwd": cwd, "input": input }));
    }

    fn read(&mut self, message: &Value, out: &mut Outbox) {
        let params = &message["params"];
        // Codex's subagents have threads of their own.
        let is_main = params["threadId"] == self.thread;
        let item = params["item"]["type"].as_str();
        self.has_answered |= item.is_some_and(|it| !["userMessage", "reasoning"].contains(&it));
        match message["method"].text() {
            "" => self.handle_response(message, out),
            "item/started" => self.handle_item_started(&params["item"], out),
            "item/completed" if is_main && params["item"]["type"] == "agentMessage" => {
                if !std::mem::take(&mut self.has_streamed) {
                    out.tell(Update::Text(params["item"]["text"].string()));
                }
            }
            "item/completed" => self.handle_item_completed(&params["item"], out),
            "item/commandExecution/requestApproval" => {
                let action = match params["command"].as_str() {
                    Some(command) => {
                        let folder = params["cwd"].as_str().map(Into::into);
                        let line = unwrap_shell(command);
                        match self.start.read_only {
                            true => RequestedAction::ReadOnlyCommand { line, folder },
                            false => RequestedAction::Command { line, folder },
                        }
                    }
                    None => unknown_action(params),
                };
                out.ask(&params["itemId"], vec![action], message);
            }
            "item/fileChange/requestApproval" => {
                let changes =
                    self.changes.get(params["itemId"].text()).map_or(&[][..], Value::items);
                let mut actions: Vec<_> = changes.iter().flat_map(edits).collect();
                actions.extend(actions.is_empty().then(|| unknown_action(params)));
                out.ask(&params["itemId"], actions, message);
            }
            "mcpServer/elicitation/request" => self.handle_elicitation(message, out),
            "item/agentMessage/delta" if is_main => {
                (self.has_streamed, self.has_answered) = (true, true);
                out.tell(Update::Text(params["delta"].string()));
            }
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" if is_main => {
                out.tell(Update::Reasoning(params["delta"].string()));
            }
            "turn/plan/updated" if is_main => out.plan(&params["plan"], "step"),
            "thread/tokenUsage/updated" if params["turnId"] == self.turn || !is_main => {
                let [input, output, cached] = ["inputTokens", "outputTokens", "cachedInputTokens"]
                    .map(|name| params["tokenUsage"]["last"][name].count());
                self.has_used_tokens = true;
                out.tell(Update::Usage(Usage { input, output, cached }));
            }
            "error" if params["willRetry"] == true => {
                out.tell(Update::Retrying(turn_failure(&params["error"])));
            }
            "turn/started" if is_main => self.turn = params["turn"]["id"].clone(),
            "turn/completed" if is_main => {
                out.tell(Update::Ended(match params["turn"]["status"].text() {
                    "failed" => Err(turn_failure(&params["turn"]["error"])),
                    "interrupted" => Err(failure(None, "its turn was interrupted")),
                    // Codex drops a message that holds only a refusal, so the turn looks empty.
                    _ if self.has_used_tokens && !self.has_answered => Err(unanswered()),
                    _ => Ok(()),
                }));
            }
            _ => out.decline(message),
        }
    }

    fn answer(&mut self, ask: &PermissionRequest, refusal: Option<&str>, out: &mut Outbox) {
        let is_elicited = ask.request["method"] == "mcpServer/elicitation/request";
        let field = if is_elicited { "action" } else { "decision" };
        out.respond(&ask.request, json!({ field: refusal.map_or("accept", |_| "decline") }));
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        out.request("turn/interrupt", json!({ "threadId": self.thread, "turnId": self.turn }));
    }
}

impl Codex {
    fn handle_response(&mut self, message: &Value, out: &mut Outbox) {
        // A version of Codex without hooks rejects `hooks/list`, which is no failure.
        let lacks_hooks = message["id"] == "hooks/list"
            && message["error"]["message"].text().contains("unknown variant");
        if let Some(error) = message.get("error").filter(|_| !lacks_hooks) {
            return out.tell(Update::Ended(Err(failure(None, error["message"].text()))));
        }
        let result = &message["result"];
        match message["id"].text() {
            "initialize" => {
                out.notify("initialized", json!({}));
                match result.get("userAgent") {
                    Some(_) => out.request("config/read", json!({})),
                    None => self.log_in(out),
                }
            }
            "config/read" => {
                self.overrides = config_overrides(&result["config"]);
                out.request("hooks/list", json!({ "cwds": [self.start.folder.to_string_lossy()] }));
            }
            "hooks/list" => {
                let hooks = result["data"][0]["hooks"].items().iter();
                let answering = hooks.filter(|hook| hook["eventName"] == "permissionRequest");
                let off = answering.map(|hook| (hook["key"].string(), json!({ "enabled": false })));
                self.overrides.insert("hooks".into(), json!({ "state": Map::from_iter(off) }));
                self.log_in(out);
            }
            // Fail at once, since Codex would spend a while on retries without a login.
            "account/read"
                if result["requiresOpenaiAuth"] == true && result["account"].is_null() =>
            {
                out.tell(Update::Ended(Err(failure(None, "Not logged in"))));
            }
            "account/read" | "account/login/start" => self.open_thread(out),
            "thread/start" | "thread/resume" => {
                self.thread = result["thread"]["id"].string().into();
                out.tell(Update::Opened(self.thread.string()));
                if let Some(task) = self.pending_task.take() {
                    self.prompt(task, out);
                }
            }
            _ => {}
        }
    }

    fn log_in(&self, out: &mut Outbox) {
        match &self.key {
            Some(key) => {
                let login = json!({ "type": "apiKey", "apiKey": key.expose() });
                out.request("account/login/start", login);
            }
            None => out.request("account/read", json!({})),
        }
    }

    fn open_thread(&self, out: &mut Outbox) {
        // Codex's sandbox confines only what Codex does not ask about. An approved command may
        // leave it.
        let sandbox = if self.start.read_only { "read-only" } else { "workspace-write" };
        let mut params = json!({
            "cwd": self.thread_folder.to_string_lossy(),
            "config": self.overrides,
            "model": self.model,
            "approvalPolicy": "untrusted",
            "approvalsReviewer": "user",
            "sandbox": sandbox,
        });
        let Some(id) = &self.start.resume else { return out.request("thread/start", params) };
        params["threadId"] = id.as_str().into();
        params["excludeTurns"] = true.into();
        out.request("thread/resume", params);
    }

    /// Handles an elicitation, which is how Codex asks before a call to an MCP server. A server's
    /// own questions arrive the same way, and are declined.
    fn handle_elicitation(&self, message: &Value, out: &mut Outbox) {
        let (params, about) = (&message["params"], &message["params"]["_meta"]);
        if about["codex_approval_kind"] != "mcp_tool_call" {
            return out.respond(message, json!({ "action": "decline" }));
        }
        let (server, arguments) = (params["serverName"].text(), &about["tool_params"]);
        let calls = || self.server_calls.iter().filter(|call| call["server"] == server);
        let call = calls().find(|call| call["arguments"] == *arguments).or(calls().next_back());
        let call = call.unwrap_or(&Value::Null);
        let tool = format!("mcp__{server}__{}", call["tool"].text());
        let details = format!("{}\n{arguments:#}", params["message"].text());
        out.ask(&call["id"], vec![RequestedAction::Other { tool, details, writes: true }], message);
    }

    fn handle_item_started(&mut self, item: &Value, out: &mut Outbox) {
        let id = &item["id"];
        match item["type"].text() {
            "commandExecution" => {
                let line = unwrap_shell(item["command"].text());
                let actions = item["commandActions"].items();
                let acts = actions.is_empty() || actions.iter().any(|it| it["type"] == "unknown");
                let label = CallLabel { title: format!("Run {line}"), kind: ToolKind::Execute };
                out.call(id, "shell", &json!({ "command": line }), label, acts);
            }
            "fileChange" => {
                let changes = &item["changes"];
                let paths: Vec<_> = changes.items().iter().map(|it| it["path"].text()).collect();
                let title = format!("Edit {}", paths.join(", "));
                let label = CallLabel { title, kind: ToolKind::Edit };
                out.call(id, "apply_patch", &json!({ "changes": changes }), label, true);
                self.changes.insert(id.string(), changes.clone());
            }
            "mcpToolCall" => {
                let title = format!("{}: {}", item["server"].text(), item["tool"].text());
                out.call(
                    id,
                    "mcp",
                    &item["arguments"],
                    CallLabel { title, kind: ToolKind::Other },
                    true,
                );
                self.server_calls.push(item.clone());
            }
            "webSearch" => {
                let label =
                    CallLabel { title: "Search the web".to_owned(), kind: ToolKind::Search };
                out.call(id, "web_search", item, label, false)
            }
            _ => {}
        }
    }

    fn handle_item_completed(&mut self, item: &Value, out: &mut Outbox) {
        if ["commandExecution", "fileChange", "mcpToolCall", "webSearch"]
            .contains(&item["type"].text())
        {
            self.changes.remove(item["id"].text());
            self.server_calls.retain(|call| call["id"] != item["id"]);
            let ok = item.get("status").is_none_or(|status| status == "completed");
            out.result(&item["id"], ok, item["aggregatedOutput"].string());
        }
    }
}

/// The settings to lay over `config`, so that Codex asks before each call to an MCP server. Web
/// search is turned off, because Codex cannot ask before a search.
fn config_overrides(config: &Value) -> Map<String, Value> {
    let each = |table: &Value, change: &dyn Fn(&Value) -> Value| -> Map<String, Value> {
        let entries = table.as_object().into_iter().flatten();
        entries.map(|(name, entry)| (name.clone(), change(entry))).collect()
    };
    let servers = each(&config["mcp_servers"], &|server| {
        let tools = each(&server["tools"], &|_| json!({ "approval_mode": "prompt" }));
        json!({ "default_tools_approval_mode": "prompt", "tools": tools })
    });
    Map::from_iter([
        ("mcp_servers".into(), servers.into()),
        ("web_search".into(), "disabled".into()),
    ])
}

/// Strips the system shell in which Codex wraps a command, so that the gate's rules see the command
/// itself: `/bin/bash -lc 'ls -a'` becomes `ls -a`.
fn unwrap_shell(command: &str) -> String {
    let is_shell = |program: &Path| {
        let is_among = |part: Option<&str>, all: &[&str]| part.is_some_and(|it| all.contains(&it));
        is_among(program.parent().and_then(Path::to_str), &["/bin", "/usr/bin"])
            && is_among(program.file_name().and_then(|it| it.to_str()), &["sh", "bash", "zsh"])
    };
    match shlex::split(command).as_deref() {
        Some([shell, flag, line])
            if is_shell(shell.as_ref()) && (flag == "-lc" || flag == "-c") =>
        {
            line.clone()
        }
        _ => command.to_owned(),
    }
}

fn edits(change: &Value) -> Vec<RequestedAction> {
    let (path, diff) = (change["path"].text().into(), change["diff"].string());
    match (change["kind"]["type"].text(), change["kind"]["move_path"].as_str()) {
        ("add", _) => vec![RequestedAction::Edit(path, Edit::Content(diff))],
        ("delete", _) => vec![RequestedAction::Edit(path, Edit::Delete)],
        (_, None) => vec![RequestedAction::Edit(path, Edit::Patch(diff))],
        (_, Some(to)) => {
            vec![
                RequestedAction::Edit(to.into(), Edit::Opaque(diff)),
                RequestedAction::Edit(path, Edit::Delete),
            ]
        }
    }
}

/// The action for a request that does not say what it would do. The action is assumed to write.
fn unknown_action(params: &Value) -> RequestedAction {
    RequestedAction::Other {
        tool: "Codex".to_owned(),
        details: format!("{params:#}"),
        writes: true,
    }
}

fn turn_failure(error: &Value) -> Failure {
    let info = &error["codexErrorInfo"];
    let status = info.as_object().and_then(|info| info.values().next()?["httpStatusCode"].as_u64());
    let status = status.or((info == "usageLimitExceeded").then_some(429));
    let why = error["additionalDetails"].as_str().unwrap_or(error["message"].text());
    match REFUSALS.contains(&info.text()) {
        true => Failure::permanent(FailureKind::Refusal, why),
        false => failure(status, why),
    }
}
