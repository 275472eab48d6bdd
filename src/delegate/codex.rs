//! Codex: its `app-server`.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};

use super::{
    Ask, Delegate, Member, Outbox, Start, Task, Update, count, failure, items, string, text,
};
use crate::config::Key;
use crate::protocol::{Failure, Usage};
use crate::tools::{Edit, Want};

#[derive(Default)]
pub struct Codex {
    start: Start,
    model: Option<String>,
    key: Option<Key>,
    /// Waits for the thread.
    first: Option<Task>,
    thread: Value,
    turn: Value,
    /// Whether the message under way has come in pieces.
    has_streamed: bool,
    /// By item. A request to change files names only that.
    changes: HashMap<String, Value>,
}

pub fn open(member: &Member, start: Start) -> Box<dyn Delegate> {
    let (model, key) = (member.settings.model.clone(), member.key.clone());
    Box::new(Codex { start, model, key, ..Codex::default() })
}

impl Delegate for Codex {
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
        out.request("turn/start", json!({ "threadId": self.thread, "input": input }));
    }

    fn read(&mut self, message: &Value, out: &mut Outbox) {
        let params = &message["params"];
        // Its subagents have threads of their own.
        let is_main = params["threadId"] == self.thread;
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
                            true => Want::Look { line, folder },
                            false => Want::Command { line, folder },
                        }
                    }
                    None => undescribed(params),
                };
                out.ask(&params["itemId"], vec![wanted], message);
            }
            "item/fileChange/requestApproval" => {
                let changes = self.changes.get(text(&params["itemId"])).map_or(&[][..], items);
                let mut wants: Vec<_> = changes.iter().flat_map(edits).collect();
                wants.extend(wants.is_empty().then(|| undescribed(params)));
                out.ask(&params["itemId"], wants, message);
            }
            "item/agentMessage/delta" if is_main => {
                self.has_streamed = true;
                out.tell(Update::Text(string(&params["delta"])));
            }
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" if is_main => {
                out.tell(Update::Reasoning(string(&params["delta"])));
            }
            "turn/plan/updated" if is_main => out.plan(&params["plan"], "step"),
            "thread/tokenUsage/updated" if params["turnId"] == self.turn || !is_main => {
                let [input, output, cached] = ["inputTokens", "outputTokens", "cachedInputTokens"]
                    .map(|name| count(&params["tokenUsage"]["last"][name]));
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
                    _ => Ok(()),
                }));
            }
            _ => out.decline(message),
        }
    }

    fn answer(&mut self, ask: &Ask, refusal: Option<&str>, out: &mut Outbox) {
        out.respond(&ask.request, json!({ "decision": refusal.map_or("accept", |_| "decline") }));
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        out.request("turn/interrupt", json!({ "threadId": self.thread, "turnId": self.turn }));
    }
}

impl Codex {
    fn response(&mut self, message: &Value, out: &mut Outbox) {
        if let Some(error) = message.get("error") {
            return out.tell(Update::Ended(Err(failure(None, text(&error["message"])))));
        }
        match text(&message["id"]) {
            "initialize" => {
                out.notify("initialized", json!({}));
                match &self.key {
                    Some(key) => {
                        let login = json!({ "type": "apiKey", "apiKey": key.expose() });
                        out.request("account/login/start", login);
                    }
                    None => out.request("account/read", json!({})),
                }
            }
            // Without a login it would spend a while on retries.
            "account/read"
                if message["result"]["requiresOpenaiAuth"] == true
                    && message["result"]["account"].is_null() =>
            {
                out.tell(Update::Ended(Err(failure(None, "Not logged in"))));
            }
            "account/read" | "account/login/start" => self.open_thread(out),
            "thread/start" | "thread/resume" => {
                self.thread = string(&message["result"]["thread"]["id"]).into();
                out.tell(Update::Opened(string(&self.thread)));
                if let Some(task) = self.first.take() {
                    self.prompt(task, out);
                }
            }
            _ => {}
        }
    }

    fn open_thread(&self, out: &mut Outbox) {
        // Its sandbox holds only what it does not ask about: an approved command may leave it.
        let sandbox = if self.start.read_only { "read-only" } else { "workspace-write" };
        let mut params = json!({
            "cwd": self.start.folder.to_string_lossy(),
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

    fn started(&mut self, item: &Value, out: &mut Outbox) {
        let id = &item["id"];
        match text(&item["type"]) {
            "commandExecution" => {
                let line = script(text(&item["command"]));
                let actions = items(&item["commandActions"]);
                let acts = actions.is_empty() || actions.iter().any(|it| it["type"] == "unknown");
                out.call(id, "shell", &json!({ "command": line }), format!("Run {line}"), acts);
            }
            "fileChange" => {
                let changes = &item["changes"];
                let paths: Vec<_> = items(changes).iter().map(|it| text(&it["path"])).collect();
                let title = format!("Edit {}", paths.join(", "));
                out.call(id, "apply_patch", &json!({ "changes": changes }), title, true);
                self.changes.insert(string(id), changes.clone());
            }
            "mcpToolCall" => {
                let title = format!("{}: {}", text(&item["server"]), text(&item["tool"]));
                out.call(id, "mcp", &item["arguments"], title, true);
            }
            "webSearch" => out.call(id, "web_search", item, "Search the web".to_owned(), false),
            _ => {}
        }
    }

    fn completed(&mut self, item: &Value, out: &mut Outbox) {
        if ["commandExecution", "fileChange", "mcpToolCall", "webSearch"]
            .contains(&text(&item["type"]))
        {
            self.changes.remove(text(&item["id"]));
            let ok = item.get("status").is_none_or(|status| status == "completed");
            out.result(&item["id"], ok, string(&item["aggregatedOutput"]));
        }
    }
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

fn edits(change: &Value) -> Vec<Want> {
    let (path, diff) = (text(&change["path"]).into(), string(&change["diff"]));
    match (text(&change["kind"]["type"]), change["kind"]["move_path"].as_str()) {
        ("add", _) => vec![Want::Edit(path, Edit::Content(diff))],
        ("delete", _) => vec![Want::Edit(path, Edit::Delete)],
        (_, None) => vec![Want::Edit(path, Edit::Patch(diff))],
        (_, Some(to)) => {
            vec![Want::Edit(to.into(), Edit::Told(diff)), Want::Edit(path, Edit::Delete)]
        }
    }
}

fn undescribed(params: &Value) -> Want {
    Want::Other { tool: "Codex".to_owned(), details: format!("{params:#}"), writes: true }
}

fn turn_failure(error: &Value) -> Failure {
    let info = &error["codexErrorInfo"];
    let status = info.as_object().and_then(|info| info.values().next()?["httpStatusCode"].as_u64());
    let status = status.or((info == "usageLimitExceeded").then_some(429));
    failure(status, error["additionalDetails"].as_str().unwrap_or(text(&error["message"])))
}
