//! Codex: its `app-server`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{
    AgentProtocol, ExternalAgent, Launch, Outbox, PermissionRequest, Start, Task, Update, count,
    failure, items, string, text, unanswered,
};
use crate::config::Key;
use crate::pipeline::{Edit, RequestedAction};
use crate::protocol::{Failure, FailureKind, ToolKind, Usage};
use crate::tools::CallLabel;

/// The errors with which the vendor declines a request.
const REFUSALS: [&str; 4] =
    ["cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied"];

#[derive(Default)]
pub struct Codex {
    start: Start,
    model: Option<String>,
    key: Option<Key>,
    /// Where the thread begins, and so takes its rules from. Each turn is in the working folder.
    origin: PathBuf,
    /// What the thread has in place of the user's settings that would answer for the gate.
    overrides: Map<String, Value>,
    /// Waits for the thread.
    first: Option<Task>,
    thread: Value,
    turn: Value,
    /// Whether the message under way has come in pieces.
    has_streamed: bool,
    /// Whether its model has been paid in this turn, and whether it has said or done anything.
    has_billed: bool,
    has_answered: bool,
    /// The open calls to MCP servers. A request to make one does not name it.
    server_calls: Vec<Value>,
    /// By item. A request to change files names only that.
    changes: HashMap<String, Value>,
}

pub fn open(member: &ExternalAgent, start: Start, launch: &Launch) -> Box<dyn AgentProtocol> {
    let origin = launch.files().unwrap_or(&start.folder).to_owned();
    let (model, key) = (member.settings.model.clone(), member.key.clone());
    Box::new(Codex { start, model, key, origin, ..Codex::default() })
}

impl AgentProtocol for Codex {
    fn arguments(&self) -> Vec<String> {
        // Or it would copy the key into a file.
        let in_memory =
            self.key.iter().flat_map(|_| ["-c", "cli_auth_credentials_store=ephemeral"]);
        ["app-server"].into_iter().chain(in_memory).map(String::from).collect()
    }

    fn prompt(&mut self, task: Task, out: &mut Outbox) {
        if self.thread.is_null() {
            self.first = Some(task);
            let client = json!({ "name": "belay", "version": env!("CARGO_PKG_VERSION") });
            return out.request("initialize", json!({ "clientInfo": client }));
        }
        let images = task.images.iter().map(|image| {
            let url = format!("data:{};base64,{}", image.media_type, image.base64);
            json!({ "type": "image", "url": url })
        });
        let input: Vec<_> = images.chain([json!({ "type": "text", "text": task.text })]).collect();
        (self.has_billed, self.has_answered) = (false, false);
        let cwd = self.start.folder.to_string_lossy();
        out.request("turn/start", json!({ "threadId": self.thread, "cwd": cwd, "input": input }));
    }

    fn read(&mut self, message: &Value, out: &mut Outbox) {
        let params = &message["params"];
        // Its subagents have threads of their own.
        let is_main = params["threadId"] == self.thread;
        let item = params["item"]["type"].as_str();
        self.has_answered |= item.is_some_and(|it| !["userMessage", "reasoning"].contains(&it));
        match text(&message["method"]) {
            "" => self.response(message, out),
            "item/started" => self.started(&params["item"], out),
            "item/completed" if is_main && params["item"]["type"] == "agentMessage" => {
                if !std::mem::take(&mut self.has_streamed) {
                    out.tell(Update::Text(string(&params["item"]["text"])));
                }
            }
            "item/completed" => self.completed(&params["item"], out),
            "item/commandExecution/requestApproval" => {
                let wanted = match params["command"].as_str() {
                    Some(command) => {
                        let folder = params["cwd"].as_str().map(Into::into);
                        let line = script(command);
                        match self.start.read_only {
                            true => RequestedAction::ReadOnlyCommand { line, folder },
                            false => RequestedAction::Command { line, folder },
                        }
                    }
                    None => undescribed(params),
                };
                out.ask(&params["itemId"], vec![wanted], message);
            }
            "item/fileChange/requestApproval" => {
                let changes = self.changes.get(text(&params["itemId"])).map_or(&[][..], items);
                let mut actions: Vec<_> = changes.iter().flat_map(edits).collect();
                actions.extend(actions.is_empty().then(|| undescribed(params)));
                out.ask(&params["itemId"], actions, message);
            }
            "mcpServer/elicitation/request" => self.elicited(message, out),
            "item/agentMessage/delta" if is_main => {
                (self.has_streamed, self.has_answered) = (true, true);
                out.tell(Update::Text(string(&params["delta"])));
            }
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" if is_main => {
                out.tell(Update::Reasoning(string(&params["delta"])));
            }
            "turn/plan/updated" if is_main => out.plan(&params["plan"], "step"),
            "thread/tokenUsage/updated" if params["turnId"] == self.turn || !is_main => {
                let [input, output, cached] = ["inputTokens", "outputTokens", "cachedInputTokens"]
                    .map(|name| count(&params["tokenUsage"]["last"][name]));
                self.has_billed = true;
                out.tell(Update::Usage(Usage { input, output, cached }));
            }
            "error" if params["willRetry"] == true => {
                out.tell(Update::Retrying(turn_failure(&params["error"])));
            }
            "turn/started" if is_main => self.turn = params["turn"]["id"].clone(),
            "turn/completed" if is_main => {
                out.tell(Update::Ended(match text(&params["turn"]["status"]) {
                    "failed" => Err(turn_failure(&params["turn"]["error"])),
                    "interrupted" => Err(failure(None, "its turn was interrupted")),
                    // It drops a message that holds only a refusal.
                    _ if self.has_billed && !self.has_answered => Err(unanswered()),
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
    fn response(&mut self, message: &Value, out: &mut Outbox) {
        // A version without hooks cannot list them.
        let lacks_hooks = message["id"] == "hooks/list"
            && text(&message["error"]["message"]).contains("unknown variant");
        if let Some(error) = message.get("error").filter(|_| !lacks_hooks) {
            return out.tell(Update::Ended(Err(failure(None, text(&error["message"])))));
        }
        let result = &message["result"];
        match text(&message["id"]) {
            "initialize" => {
                out.notify("initialized", json!({}));
                match result.get("userAgent") {
                    Some(_) => out.request("config/read", json!({})),
                    None => self.log_in(out),
                }
            }
            "config/read" => {
                self.overrides = asking(&result["config"]);
                out.request("hooks/list", json!({ "cwds": [self.start.folder.to_string_lossy()] }));
            }
            "hooks/list" => {
                let hooks = items(&result["data"][0]["hooks"]).iter();
                let answering = hooks.filter(|hook| hook["eventName"] == "permissionRequest");
                let off = answering.map(|hook| (string(&hook["key"]), json!({ "enabled": false })));
                self.overrides.insert("hooks".into(), json!({ "state": Map::from_iter(off) }));
                self.log_in(out);
            }
            // Without a login it would spend a while on retries.
            "account/read"
                if result["requiresOpenaiAuth"] == true && result["account"].is_null() =>
            {
                out.tell(Update::Ended(Err(failure(None, "Not logged in"))));
            }
            "account/read" | "account/login/start" => self.open_thread(out),
            "thread/start" | "thread/resume" => {
                self.thread = string(&result["thread"]["id"]).into();
                out.tell(Update::Opened(string(&self.thread)));
                if let Some(task) = self.first.take() {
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
        // Its sandbox holds only what it does not ask about: an approved command may leave it.
        let sandbox = if self.start.read_only { "read-only" } else { "workspace-write" };
        let mut params = json!({
            "cwd": self.origin.to_string_lossy(),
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

    /// Codex asks this way before a call to an MCP server. A server's own questions are declined.
    fn elicited(&self, message: &Value, out: &mut Outbox) {
        let (params, about) = (&message["params"], &message["params"]["_meta"]);
        if about["codex_approval_kind"] != "mcp_tool_call" {
            return out.respond(message, json!({ "action": "decline" }));
        }
        let (server, arguments) = (text(&params["serverName"]), &about["tool_params"]);
        let calls = || self.server_calls.iter().filter(|call| call["server"] == server);
        let call = calls().find(|call| call["arguments"] == *arguments).or(calls().next_back());
        let call = call.unwrap_or(&Value::Null);
        let tool = format!("mcp__{server}__{}", text(&call["tool"]));
        let details = format!("{}\n{arguments:#}", text(&params["message"]));
        out.ask(&call["id"], vec![RequestedAction::Other { tool, details, writes: true }], message);
    }

    fn started(&mut self, item: &Value, out: &mut Outbox) {
        let id = &item["id"];
        match text(&item["type"]) {
            "commandExecution" => {
                let line = script(text(&item["command"]));
                let actions = items(&item["commandActions"]);
                let acts = actions.is_empty() || actions.iter().any(|it| it["type"] == "unknown");
                let label = CallLabel { title: format!("Run {line}"), kind: ToolKind::Execute };
                out.call(id, "shell", &json!({ "command": line }), label, acts);
            }
            "fileChange" => {
                let changes = &item["changes"];
                let paths: Vec<_> = items(changes).iter().map(|it| text(&it["path"])).collect();
                let title = format!("Edit {}", paths.join(", "));
                let label = CallLabel { title, kind: ToolKind::Edit };
                out.call(id, "apply_patch", &json!({ "changes": changes }), label, true);
                self.changes.insert(string(id), changes.clone());
            }
            "mcpToolCall" => {
                let title = format!("{}: {}", text(&item["server"]), text(&item["tool"]));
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

    fn completed(&mut self, item: &Value, out: &mut Outbox) {
        if ["commandExecution", "fileChange", "mcpToolCall", "webSearch"]
            .contains(&text(&item["type"]))
        {
            self.changes.remove(text(&item["id"]));
            self.server_calls.retain(|call| call["id"] != item["id"]);
            let ok = item.get("status").is_none_or(|status| status == "completed");
            out.result(&item["id"], ok, string(&item["aggregatedOutput"]));
        }
    }
}

/// The settings to lay over `config`, so that it asks before each call to a server and makes no
/// web search, for which it cannot ask.
fn asking(config: &Value) -> Map<String, Value> {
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

/// What Codex has the system's shell run, so that rules see the command itself.
fn script(command: &str) -> String {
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
    let (path, diff) = (text(&change["path"]).into(), string(&change["diff"]));
    match (text(&change["kind"]["type"]), change["kind"]["move_path"].as_str()) {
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

fn undescribed(params: &Value) -> RequestedAction {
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
    let why = error["additionalDetails"].as_str().unwrap_or(text(&error["message"]));
    match REFUSALS.contains(&text(info)) {
        true => Failure::permanent(FailureKind::Refusal, why),
        false => failure(status, why),
    }
}
