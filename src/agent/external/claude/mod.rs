//! The translator for Claude Code, which speaks `stream-json` with a control protocol.
//!
//! Belay registers a `PreToolUse` hook, so a call reaches it as a `hook_callback` request, and is
//! judged there. If Claude Code then asks about the same call with `can_use_tool`, Belay repeats
//! its approval without asking the gate again.

mod tasks;
mod tokens;
mod tools;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};

use self::tasks::Tasks;
use self::tokens::Tokens;
use self::tools::{
    DISALLOWED_TOOLS, INTERNAL_TOOLS, OTHER_GATED_TOOLS, SUBAGENT_TOOLS, WRITING_TOOLS,
    allowed_input, kind_of, requested_action,
};
use super::{
    AgentProtocol, ExternalAgent, Launch, Order, Outbox, PermissionRequest, Start, Task, Update,
    failure, stopped,
};
use crate::config::{MAX_SETTINGS, read_bytes};
use crate::protocol::{Failure, FailureKind, ModelOption};
use crate::tools::CallLabel;
use crate::util::json::Lenient;

/// The variables that are always set for Claude Code.
pub const ENV: [(&str, &str); 2] = [
    // The gate assumes that each command starts in the working folder.
    ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
    // Claude Code would otherwise attach any file that a prompt names after an `@`.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
];

/// How long the hook waits for a review, in seconds. This is about the most that a timer in Claude
/// Code can hold.
const HOOK_TIMEOUT: u32 = 2_000_000;

/// The state of the connection to one Claude Code process.
#[derive(Default)]
pub struct Claude {
    start: Start,
    model: Option<String>,
    is_initialized: bool,
    /// Whether Claude Code has answered `initialize`, and so can be asked about its context.
    takes_questions: bool,
    has_asked_for_window: bool,
    stage: Stage,
    /// Whether the current text block has been streamed, so that its complete form must be skipped.
    has_streamed: bool,
    tokens: Tokens,
    tasks: Tasks,
    /// The plan, as built by `TaskCreate` and `TaskUpdate` calls.
    plan: Vec<Value>,
    /// Whether the latest assistant message said that the output limit was reached.
    is_cut: bool,
    /// The ids of the calls that have been announced, and have no result yet.
    open_calls: HashSet<String>,
    /// By id, the tool and the input of each open call that the gate approved at the hook.
    approved_calls: HashMap<String, (Value, Value)>,
}

/// What Belay waits for from Claude Code.
#[derive(Default)]
enum Stage {
    /// The end of a turn.
    #[default]
    Working,
    /// The summary that `/compact` makes.
    Compacting,
    /// The figures of its context, after the turn that had this `result`.
    Measuring { result: Value },
    /// Its models, and then whether it takes the `wanted` one if that is not among them.
    Listing { wanted: Option<String>, models: Vec<ModelOption> },
}

/// Creates the translator for Claude Code.
pub fn open(agent: &ExternalAgent, mut start: Start, _: &Launch) -> Box<dyn AgentProtocol> {
    start.servers.take_if(|path| !lists_servers(path));
    Box::new(Claude { start, model: agent.settings.model.clone(), ..Claude::default() })
}

impl AgentProtocol for Claude {
    fn arguments(&self) -> Vec<String> {
        // An `ask` rule takes precedence over the user's `allow` rules.
        let mut asking = [&WRITING_TOOLS[..], &OTHER_GATED_TOOLS].concat();
        asking.extend(self.start.asked.iter().map(String::as_str));
        let settings = json!({
            "permissions": { "ask": asking, "deny": self.start.denied },
            // The user's settings would override the process's environment, so set it here too.
            "env": BTreeMap::from(ENV),
            // No hook is told of the commands in the text of a skill.
            "disableSkillShellExecution": true,
            "sandbox": { "autoAllowBashIfSandboxed": false },
        });
        let fixed = "-p --input-format stream-json --output-format stream-json --verbose \
            --include-partial-messages --permission-mode manual --permission-prompt-tool stdio \
            --setting-sources=user";
        let varying = [
            Some(format!("--settings={settings}")),
            Some(format!("--disallowedTools={DISALLOWED_TOOLS}")),
            // Claude Code has these tools only if they are named. Without them it could search only
            // through its shell.
            Some("--allowedTools=Grep,Glob".to_owned()),
            self.start.servers.as_ref().map(|path| format!("--mcp-config={}", path.display())),
            self.model.as_ref().map(|model| format!("--model={model}")),
            self.start.resume.as_ref().map(|id| format!("--resume={id}")),
        ];
        fixed.split(' ').map(String::from).chain(varying.into_iter().flatten()).collect()
    }

    fn begin(&mut self, order: Order, out: &mut Outbox) {
        if !std::mem::replace(&mut self.is_initialized, true) {
            // A hook of the user's can answer a request for permission before Belay does, but
            // cannot overrule a denial by Belay's hook. Belay's hook also sees the tools that never
            // ask.
            let hook = json!({ "hookCallbackIds": ["gate"], "timeout": HOOK_TIMEOUT });
            let request = json!({ "subtype": "initialize", "hooks": { "PreToolUse": [hook] } });
            control("initialize", request, out);
        }
        let task;
        (self.stage, task) = match order {
            Order::Task(task) => (Stage::Working, task),
            Order::Compact(focus) => {
                let text = format!("/compact {}", focus.unwrap_or_default());
                (Stage::Compacting, Task { text, images: Vec::new() })
            }
            Order::ListModels { wanted } => {
                return self.stage = Stage::Listing { wanted, models: Vec::new() };
            }
        };
        let images = task.images.iter().map(|image| {
            let source =
                json!({ "type": "base64", "media_type": image.media_type, "data": image.base64 });
            json!({ "type": "image", "source": source })
        });
        let content: Vec<_> =
            images.chain([json!({ "type": "text", "text": task.text })]).collect();
        out.send(json!({ "type": "user", "message": { "role": "user", "content": content } }));
    }

    fn read(&mut self, message: &Value, out: &mut Outbox) {
        let blocks = message["message"]["content"].items().iter();
        let parent = message["parent_tool_use_id"].as_str();
        // Error messages and the text of Claude Code's subagents are not part of the answer.
        let is_answer = parent.is_none() && message["error"].is_null();
        if message["type"] == "assistant" {
            self.is_cut = message["error"] == "max_output_tokens";
            if let Some(call) = parent {
                self.tokens.subagent_reply(call, &message["message"], out);
            }
        }
        match (message["type"].text(), message["subtype"].text()) {
            ("system", "init") => out.tell(Update::Opened(message["session_id"].string())),
            ("system", "api_retry") => {
                let status = message["error_status"].as_u64();
                out.tell(Update::Retrying(failure(
                    status,
                    &message["error"].text().replace('_', " "),
                )));
            }
            ("system", "compact_boundary") if parent.is_none() => {
                self.stage = Stage::Working;
                out.compacted();
            }
            ("system", subtype) if subtype.starts_with("task_") => self.tasks.read(message, out),
            ("stream_event", _) if is_answer => self.handle_stream_event(&message["event"], out),
            ("assistant", _) => blocks.for_each(|block| match block["type"].text() {
                "tool_use" => self.handle_tool_use(block, parent.map(String::from), out),
                "text" if is_answer && !std::mem::take(&mut self.has_streamed) => {
                    out.tell(Update::Text(block["text"].string()));
                }
                _ => {}
            }),
            ("user", _) => {
                for block in blocks.filter(|block| block["type"] == "tool_result") {
                    let parts = block["content"].items().iter().map(|part| part["text"].text());
                    let output = parts.chain([block["content"].text()]).collect();
                    let id = &block["tool_use_id"];
                    self.open_calls.remove(id.text());
                    self.approved_calls.remove(id.text());
                    self.tokens.end_call(id.text(), &message["tool_use_result"], out);
                    self.tasks.end_call(id, block["is_error"] != true, output, out);
                }
            }
            ("control_request", _) => self.handle_request(message, out),
            ("control_response", _) => self.handle_response(&message["response"], out),
            ("result", _) => self.handle_result(message, out),
            ("system" | "stream_event" | "control_cancel_request", _) => {}
            ("rate_limit_event" | "tool_progress" | "tool_use_summary" | "keep_alive", _) => {}
            (other, _) => out.tell(Update::Unknown(other.to_owned())),
        }
    }

    fn answer(&mut self, ask: &PermissionRequest, refusal: Option<&str>, out: &mut Outbox) {
        let request = &ask.request["request"];
        let (tool, input) = tool_and_input(request);
        let input = allowed_input(tool, input);
        let response = match (request["subtype"] == "hook_callback", refusal) {
            (true, None) => {
                self.approved_calls.insert(ask.call.clone(), (tool.clone(), input.clone()));
                hook_output(json!({ "permissionDecision": "allow", "updatedInput": input }))
            }
            (true, Some(reason)) => denial(reason),
            (false, None) => json!({ "behavior": "allow", "updatedInput": input }),
            (false, Some(reason)) => json!({ "behavior": "deny", "message": reason }),
        };
        respond(&ask.request, response, out);
    }

    fn passes_reasons(&self) -> bool {
        true
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        control("interrupt", json!({ "subtype": "interrupt" }), out);
    }

    fn awaits_optional(&self) -> bool {
        matches!(self.stage, Stage::Measuring { .. })
    }

    fn stop_waiting(&mut self, out: &mut Outbox) {
        self.end_turn(&Value::Null, out);
    }

    fn can_idle(&self) -> bool {
        !self.tasks.may_start_turn()
    }
}

impl Claude {
    /// Handles the response to one of Belay's control requests.
    fn handle_response(&mut self, response: &Value, out: &mut Outbox) {
        let (id, answer) = (response["request_id"].text(), &response["response"]);
        self.takes_questions |= id == "initialize";
        match (id, &mut self.stage) {
            ("initialize" | "set_model", Stage::Listing { wanted, .. })
                if response["subtype"] == "error" =>
            {
                let what =
                    wanted.as_ref().map_or("list its models".into(), |it| format!("use `{it}`"));
                let why = format!("it cannot {what}: {}", response["error"].text());
                out.tell(Update::Ended(Err(Failure::permanent(FailureKind::Config, why))));
            }
            ("initialize" | "set_model", Stage::Listing { wanted, models }) => {
                match id {
                    "initialize" => *models = listed_models(answer),
                    _ => models.extend(
                        wanted.take().map(|name| ModelOption { name, detail: String::new() }),
                    ),
                }
                // Claude Code lists only aliases. It checks any other name with its provider.
                match wanted.as_ref().filter(|&name| models.iter().all(|it| it.name != *name)) {
                    Some(name) => {
                        control("set_model", json!({ "subtype": "set_model", "model": name }), out);
                    }
                    None => {
                        out.tell(Update::Models(std::mem::take(models)));
                        out.tell(Update::Ended(Ok(())));
                    }
                }
            }
            ("initialize", _) => out.tell(Update::Models(listed_models(answer))),
            ("window", Stage::Working) => self.tokens.learn_window(answer, out),
            ("context", Stage::Measuring { .. }) => self.end_turn(answer, out),
            _ => {}
        }
    }

    /// Handles the `result` of a turn, which ends once Claude Code has said how full its window is.
    fn handle_result(&mut self, result: &Value, out: &mut Outbox) {
        self.tokens.end_turn(result, out);
        let has_failed = result["is_error"] == true;
        if !has_failed && !self.tasks.ends_turn(result) {
            return;
        }
        self.open_calls.clear();
        self.approved_calls.clear();
        // A compaction that fails has the result of a success.
        if matches!(self.stage, Stage::Compacting) && !has_failed {
            let why = result["result"].as_str().unwrap_or("it made no summary");
            return out.tell(Update::Ended(Err(failure(None, why))));
        }
        self.stage = Stage::Measuring { result: result.clone() };
        match self.takes_questions && !has_failed {
            true => ask_for_context("context", out),
            false => self.end_turn(&Value::Null, out),
        }
    }

    /// Ends the turn. `context` is the answer to `get_context_usage`, or null if there was none.
    fn end_turn(&mut self, context: &Value, out: &mut Outbox) {
        let Stage::Measuring { result } = std::mem::take(&mut self.stage) else { return };
        match context.get("totalTokens") {
            Some(_) => self.tokens.measured(context, out),
            None => self.tokens.unmeasured(&result, out),
        }
        self.tasks.end_turn(out);
        out.tell(Update::Ended(self.ending(&result)));
    }

    fn handle_request(&mut self, message: &Value, out: &mut Outbox) {
        let request = &message["request"];
        let (id, (tool, input)) = (&request["tool_use_id"], tool_and_input(request));
        let is_internal = INTERNAL_TOOLS.split(',').any(|name| tool == name);
        match request["subtype"].text() {
            "hook_callback" if is_internal && input["isolation"].is_string() => {
                respond(message, denial("Work in this folder: leave out `isolation`."), out);
            }
            // A subagent would otherwise go to the background, and outlast the turn.
            "hook_callback" if SUBAGENT_TOOLS.contains(&tool.text()) && input.is_object() => {
                let mut input = input.clone();
                input["run_in_background"] = false.into();
                respond(message, hook_output(json!({ "updatedInput": input })), out);
            }
            "hook_callback" if is_internal => respond(message, json!({}), out),
            // Allow the input that the gate judged, even if a hook of the user's has since changed
            // it.
            "can_use_tool"
                if let Some((_, judged)) =
                    self.approved_calls.get(id.text()).filter(|it| it.0 == *tool) =>
            {
                respond(message, json!({ "behavior": "allow", "updatedInput": judged }), out);
            }
            "hook_callback" | "can_use_tool" => {
                // The request of a subagent can arrive before its call.
                if request["subtype"] == "hook_callback" {
                    let call = json!({ "id": id, "name": tool, "input": input });
                    let parent = self.tasks.call_of(&request["input"]["agent_id"]);
                    self.handle_tool_use(&call, parent, out);
                }
                out.ask(id, vec![requested_action(tool.text(), input)], message);
            }
            other => {
                let (id, error) = (&message["request_id"], "Belay does not offer this");
                let response = json!({ "subtype": "error", "request_id": id, "error": error });
                out.send(json!({ "type": "control_response", "response": response }));
                out.tell(Update::Unknown(other.to_owned()));
            }
        }
    }

    /// Decides from a `result` message whether the turn finished or failed. The subtype is ignored,
    /// since it can be "success" for a failure.
    fn ending(&mut self, result: &Value) -> Result<(), Failure> {
        let (reason, is_cut) = (result["stop_reason"].text(), std::mem::take(&mut self.is_cut));
        let why = (result["is_error"] == true)
            .then(|| result["result"].as_str().unwrap_or(result["errors"][0].text()));
        let kind = match reason {
            "refusal" => FailureKind::Refusal,
            "max_tokens" | "model_context_window_exceeded" => FailureKind::OutputLimit,
            _ if is_cut && why.is_some() => FailureKind::OutputLimit,
            _ => {
                let status = result["api_error_status"].as_u64();
                return why.map_or(Ok(()), |why| Err(failure(status, why)));
            }
        };
        Err(stopped(kind, if is_cut { "max_output_tokens" } else { reason }, why))
    }

    fn handle_stream_event(&mut self, event: &Value, out: &mut Outbox) {
        let delta = &event["delta"];
        match (event["type"].text(), delta["type"].text()) {
            ("message_start", _) => self.tokens.begin_reply(&event["message"]),
            ("message_delta", _) => {
                self.tokens.end_reply(event, out);
                if self.takes_questions && !std::mem::replace(&mut self.has_asked_for_window, true)
                {
                    ask_for_context("window", out);
                }
            }
            (_, "text_delta") => {
                self.has_streamed = true;
                out.tell(Update::Text(delta["text"].string()));
            }
            (_, "thinking_delta") => out.tell(Update::Reasoning(delta["thinking"].string())),
            _ => {}
        }
    }

    /// Announces a call, once. A call of a planning tool is reported as a new plan instead.
    fn handle_tool_use(&mut self, block: &Value, parent: Option<String>, out: &mut Outbox) {
        let (name, input) = (block["name"].text(), &block["input"]);
        match name {
            "TodoWrite" => return out.plan(&input["todos"], "content"),
            "TaskCreate" => self.plan.push(json!({ "subject": input["subject"] })),
            "TaskUpdate" if input["status"].is_string() => {
                let index =
                    input["taskId"].text().parse().ok().and_then(|n: usize| n.checked_sub(1));
                if let Some(task) = index.and_then(|index| self.plan.get_mut(index)) {
                    task["status"] = input["status"].clone();
                }
            }
            _ if !self.open_calls.insert(block["id"].string()) => return,
            _ => {
                let fields = ["command", "file_path", "pattern", "url", "query", "description"];
                let subject = fields.iter().find_map(|field| input[field].as_str());
                let verb = if name == "Bash" { "Run" } else { name };
                let title = format!("{verb} {}", subject.unwrap_or_default());
                let label = CallLabel { title, kind: kind_of(name) };
                let acts = WRITING_TOOLS.contains(&name);
                return out.call(&block["id"], name, input, label, acts, parent);
            }
        }
        out.plan(&self.plan.clone().into(), "subject");
    }
}

/// Whether the file at `path` has an `mcpServers` object. Claude Code refuses to start with an MCP
/// config of any other form.
fn lists_servers(path: &Path) -> bool {
    let file = read_bytes(path, MAX_SETTINGS)
        .ok()
        .flatten()
        .and_then(|it| serde_json::from_slice::<Value>(&it).ok());
    file.is_some_and(|file| file["mcpServers"].is_object())
}

/// The models in the `answer` to `initialize`.
fn listed_models(answer: &Value) -> Vec<ModelOption> {
    let model =
        |it: &Value| ModelOption { name: it["value"].string(), detail: it["description"].string() };
    answer["models"].items().iter().map(model).collect()
}

/// Asks for the figures of Claude Code's `/context`. For a summary, it sends no request to its model.
fn ask_for_context(id: &str, out: &mut Outbox) {
    control(id, json!({ "subtype": "get_context_usage", "detail": "summary" }), out);
}

fn control(id: &str, request: Value, out: &mut Outbox) {
    out.send(json!({ "type": "control_request", "request_id": id, "request": request }));
}

fn respond(request: &Value, response: Value, out: &mut Outbox) {
    let id = &request["request_id"];
    let response = json!({ "subtype": "success", "request_id": id, "response": response });
    out.send(json!({ "type": "control_response", "response": response }));
}

fn hook_output(mut decision: Value) -> Value {
    decision["hookEventName"] = "PreToolUse".into();
    json!({ "hookSpecificOutput": decision })
}

fn denial(reason: &str) -> Value {
    hook_output(json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
}

/// The tool and the input that a request is about.
fn tool_and_input(request: &Value) -> (&Value, &Value) {
    match request["subtype"].text() {
        "hook_callback" => (&request["input"]["tool_name"], &request["input"]["tool_input"]),
        _ => (&request["tool_name"], &request["input"]),
    }
}
