//! Claude Code: `stream-json`, with its control protocol.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    AgentProtocol, ExternalAgent, Launch, Outbox, PermissionRequest, Start, Task, Update, count,
    failure, items, stopped, string, text,
};
use crate::pipeline::{Edit, RequestedAction};
use crate::project::sensitive_globs;
use crate::protocol::{Failure, FailureKind, ToolKind, Usage};
use crate::tools::CallLabel;

pub const ENV: [(&str, &str); 3] = [
    // The gate reads each command as run in the working folder.
    ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
    // Work in the background would go on after its turn, where no snapshot follows it.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // It would attach any file that a text names after an `@`.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
];

/// The tools that can change something.
const ACTING: [&str; 4] = ["Bash", "Edit", "Write", "NotebookEdit"];
const ALSO_ASKING: [&str; 6] = ["Read", "Grep", "Glob", "WebFetch", "WebSearch", "mcp__*"];
/// The tools that reach nothing outside its session. What they lead to comes before the gate.
const INWARD: &str = "Agent,Task,Skill,ToolSearch,TodoWrite,TaskCreate,TaskGet,TaskList,\
    TaskUpdate,TaskOutput,TaskStop,ReportFindings,SubagentHandback,WaitForMcpServers";
/// These need its own interface, or would move the work to where or when Belay does not look.
const WITHHELD: &str = "AskUserQuestion,EnterPlanMode,ExitPlanMode,EnterWorktree,ExitWorktree,\
    Monitor,CronCreate,CronDelete,CronList,ScheduleWakeup,RemoteTrigger,Workflow,ListAgents,\
    SendMessage";
/// How long its hook waits for a review, in seconds: about the most that a timer of its can hold.
const HOOK_TIMEOUT: u32 = 2_000_000;

#[derive(Default)]
pub struct Claude {
    start: Start,
    model: Option<String>,
    is_greeted: bool,
    /// Whether the text block under way has come in pieces.
    has_streamed: bool,
    usage: Usage,
    tasks: Vec<Value>,
    /// Whether its latest message said that the output limit was reached.
    is_cut: bool,
    /// The calls that were passed on, and have no result yet.
    open: HashSet<String>,
    /// The tool and the input of each open call that the gate let through at the hook.
    passed: HashMap<String, (Value, Value)>,
}

pub fn open(member: &ExternalAgent, mut start: Start, _: &Launch) -> Box<dyn AgentProtocol> {
    start.servers.take_if(|path| !lists_servers(path));
    Box::new(Claude { start, model: member.settings.model.clone(), ..Claude::default() })
}

impl AgentProtocol for Claude {
    fn arguments(&self) -> Vec<String> {
        // A rule to ask goes before any rule of the user's to allow.
        let asking = [&ACTING[..], &ALSO_ASKING].concat();
        let settings = json!({
            "permissions": { "ask": asking },
            // The user's settings go before its environment.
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
            Some(format!("--disallowedTools={WITHHELD}")),
            // It has these only if they are named, and could else search only through its shell.
            Some("--allowedTools=Grep,Glob".to_owned()),
            self.start.servers.as_ref().map(|path| format!("--mcp-config={}", path.display())),
            self.model.as_ref().map(|model| format!("--model={model}")),
            self.start.resume.as_ref().map(|id| format!("--resume={id}")),
        ];
        fixed.split(' ').map(String::from).chain(varying.into_iter().flatten()).collect()
    }

    fn prompt(&mut self, task: Task, out: &mut Outbox) {
        if !std::mem::replace(&mut self.is_greeted, true) {
            // A hook of the user's can answer a request for permission before Belay does. None can
            // overrule a denial by this one, which also sees the tools that never ask.
            let hook = json!({ "hookCallbackIds": ["gate"], "timeout": HOOK_TIMEOUT });
            control(json!({ "subtype": "initialize", "hooks": { "PreToolUse": [hook] } }), out);
        }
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
        let blocks = items(&message["message"]["content"]).iter();
        // The words of its own subagents are not the answer.
        let speaks = message["parent_tool_use_id"].is_null() && message["error"].is_null();
        if message["type"] == "assistant" {
            self.is_cut = message["error"] == "max_output_tokens";
        }
        match (text(&message["type"]), text(&message["subtype"])) {
            ("system", "init") => out.tell(Update::Opened(string(&message["session_id"]))),
            ("system", "api_retry") => {
                let status = message["error_status"].as_u64();
                out.tell(Update::Retrying(failure(
                    status,
                    &text(&message["error"]).replace('_', " "),
                )));
            }
            ("stream_event", _) if speaks => self.stream(&message["event"], out),
            ("assistant", _) => blocks.for_each(|block| match text(&block["type"]) {
                "tool_use" => self.call(block, out),
                "text" if speaks && !std::mem::take(&mut self.has_streamed) => {
                    out.tell(Update::Text(string(&block["text"])));
                }
                _ => {}
            }),
            ("user", _) => {
                for block in blocks.filter(|block| block["type"] == "tool_result") {
                    let parts = items(&block["content"]).iter().map(|part| text(&part["text"]));
                    let output = parts.chain([text(&block["content"])]).collect();
                    self.open.remove(text(&block["tool_use_id"]));
                    self.passed.remove(text(&block["tool_use_id"]));
                    out.result(&block["tool_use_id"], block["is_error"] != true, output);
                }
            }
            ("control_request", _) => self.request(message, out),
            ("result", _) => {
                self.open.clear();
                self.passed.clear();
                out.tell(Update::Ended(self.ending(message)));
            }
            ("system" | "stream_event" | "control_response" | "control_cancel_request", _) => {}
            ("rate_limit_event" | "tool_progress" | "tool_use_summary" | "keep_alive", _) => {}
            (other, _) => out.tell(Update::Unknown(other.to_owned())),
        }
    }

    fn answer(&mut self, ask: &PermissionRequest, refusal: Option<&str>, out: &mut Outbox) {
        let request = &ask.request["request"];
        let (tool, input) = call_in(request);
        let input = allowed_input(tool, input);
        let response = match (request["subtype"] == "hook_callback", refusal) {
            (true, None) => {
                self.passed.insert(ask.call.clone(), (tool.clone(), input.clone()));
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
        control(json!({ "subtype": "interrupt" }), out);
    }
}

impl Claude {
    fn request(&mut self, message: &Value, out: &mut Outbox) {
        let request = &message["request"];
        let (id, (tool, input)) = (&request["tool_use_id"], call_in(request));
        let is_inward = INWARD.split(',').any(|name| tool == name);
        match text(&request["subtype"]) {
            "hook_callback" if is_inward && input["isolation"].is_string() => {
                respond(message, denial("Work in this folder: leave out `isolation`."), out);
            }
            "hook_callback" if is_inward => respond(message, json!({}), out),
            // The input is the one that was judged, whatever a hook of the user's made of it.
            "can_use_tool"
                if let Some((_, judged)) = self.passed.get(text(id)).filter(|it| it.0 == *tool) =>
            {
                respond(message, json!({ "behavior": "allow", "updatedInput": judged }), out);
            }
            "hook_callback" | "can_use_tool" => {
                // The request of a subagent can arrive before its call.
                if request["subtype"] == "hook_callback" {
                    self.call(&json!({ "id": id, "name": tool, "input": input }), out);
                }
                out.ask(id, vec![want(text(tool), input)], message);
            }
            other => {
                let (id, error) = (&message["request_id"], "Belay does not offer this");
                let response = json!({ "subtype": "error", "request_id": id, "error": error });
                out.send(json!({ "type": "control_response", "response": response }));
                out.tell(Update::Unknown(other.to_owned()));
            }
        }
    }

    /// A failure may well have the subtype "success".
    fn ending(&mut self, result: &Value) -> Result<(), Failure> {
        let (reason, is_cut) = (text(&result["stop_reason"]), std::mem::take(&mut self.is_cut));
        let why = (result["is_error"] == true)
            .then(|| result["result"].as_str().unwrap_or(text(&result["errors"][0])));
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

    fn stream(&mut self, event: &Value, out: &mut Outbox) {
        let delta = &event["delta"];
        match (text(&event["type"]), text(&delta["type"])) {
            ("message_start", _) => {
                let tokens = |name: &str| count(&event["message"]["usage"][name]);
                let cached = tokens("cache_read_input_tokens");
                let input = tokens("input_tokens") + tokens("cache_creation_input_tokens") + cached;
                self.usage = Usage { input, output: 0, cached };
            }
            ("message_delta", _) => {
                let output = count(&event["usage"]["output_tokens"]);
                out.tell(Update::Usage(Usage { output, ..self.usage }));
            }
            (_, "text_delta") => {
                self.has_streamed = true;
                out.tell(Update::Text(string(&delta["text"])));
            }
            (_, "thinking_delta") => out.tell(Update::Reasoning(string(&delta["thinking"]))),
            _ => {}
        }
    }

    fn call(&mut self, block: &Value, out: &mut Outbox) {
        let (name, input) = (text(&block["name"]), &block["input"]);
        match name {
            "TodoWrite" => return out.plan(&input["todos"], "content"),
            "TaskCreate" => self.tasks.push(json!({ "subject": input["subject"] })),
            "TaskUpdate" if input["status"].is_string() => {
                let index =
                    text(&input["taskId"]).parse().ok().and_then(|n: usize| n.checked_sub(1));
                if let Some(task) = index.and_then(|index| self.tasks.get_mut(index)) {
                    task["status"] = input["status"].clone();
                }
            }
            _ if !self.open.insert(string(&block["id"])) => return,
            _ => {
                let fields = ["command", "file_path", "pattern", "url", "query", "description"];
                let subject = fields.iter().find_map(|field| input[field].as_str());
                let verb = if name == "Bash" { "Run" } else { name };
                let title = format!("{verb} {}", subject.unwrap_or_default());
                let label = CallLabel { title, kind: kind_of(name) };
                return out.call(&block["id"], name, input, label, ACTING.contains(&name));
            }
        }
        out.plan(&self.tasks.clone().into(), "subject");
    }
}

/// Claude Code does not start with a file of servers that has any other form.
fn lists_servers(path: &Path) -> bool {
    let file = std::fs::read(path).ok().and_then(|it| serde_json::from_slice::<Value>(&it).ok());
    file.is_some_and(|file| file["mcpServers"].is_object())
}

fn control(request: Value, out: &mut Outbox) {
    let id = &request["subtype"];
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
fn call_in(request: &Value) -> (&Value, &Value) {
    match text(&request["subtype"]) {
        "hook_callback" => (&request["input"]["tool_name"], &request["input"]["tool_input"]),
        _ => (&request["tool_name"], &request["input"]),
    }
}

/// What it asked for, but a search passes over sensitive files.
fn allowed_input(tool: &Value, input: &Value) -> Value {
    let mut input = input.clone();
    if tool == "Grep" && input.is_object() {
        let closed: String = sensitive_globs().map(|glob| format!(" !{glob}")).collect();
        input["glob"] = format!("{}{closed}", text(&input["glob"])).trim_start().into();
    }
    input
}

/// The folder below which a `Glob` lists names. Its pattern may lead out of its path.
fn listed_folder(input: &Value) -> PathBuf {
    let pattern = text(&input["pattern"]);
    let fixed = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    let folder = fixed.trim_end_matches(|c| c != '/');
    Path::new(input["path"].as_str().unwrap_or(".")).join(folder)
}

fn want(tool: &str, input: &Value) -> RequestedAction {
    let (field, path) = (|name: &str| string(&input[name]), text(&input["file_path"]).into());
    match tool {
        "Bash" if input["command"].is_string() => {
            RequestedAction::Command { line: field("command"), folder: None }
        }
        "Read" => RequestedAction::Read(path),
        "Grep" => RequestedAction::Read(input["path"].as_str().unwrap_or(".").into()),
        "Glob" => RequestedAction::Read(listed_folder(input)),
        "Write" => RequestedAction::Edit(path, Edit::Content(field("content"))),
        "Edit" => {
            let (old, new) = (field("old_string"), field("new_string"));
            RequestedAction::Edit(
                path,
                Edit::Replace { old, new, all: input["replace_all"] == true },
            )
        }
        "NotebookEdit" => {
            RequestedAction::Edit(field("notebook_path").into(), Edit::Opaque(format!("{input:#}")))
        }
        _ => RequestedAction::Other {
            tool: tool.to_owned(),
            details: format!("{input:#}"),
            writes: !["WebFetch", "WebSearch"].contains(&tool),
        },
    }
}

/// The kind of one of Claude Code's tools.
fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "Bash" => ToolKind::Execute,
        "Read" | "LS" => ToolKind::Read,
        "Glob" | "Grep" | "WebSearch" => ToolKind::Search,
        "Edit" | "MultiEdit" | "NotebookEdit" | "Write" => ToolKind::Edit,
        "WebFetch" => ToolKind::Fetch,
        _ => ToolKind::Other,
    }
}
