//! Claude Code: `stream-json`, with its control protocol.

use serde_json::{Value, json};

use super::{
    Ask, Delegate, Member, Outbox, Start, Task, Update, count, failure, items, string, text,
};
use crate::project::sensitive_globs;
use crate::protocol::Usage;
use crate::tools::{Edit, Want};

/// The tools that can change something.
const ACTING: [&str; 4] = ["Bash", "Edit", "Write", "NotebookEdit"];
const ALSO_ASKING: [&str; 5] = ["Read", "Grep", "WebFetch", "WebSearch", "mcp__*"];
/// These need its own interface, or would move the work to where or when Belay does not look.
const WITHHELD: &str = "AskUserQuestion,EnterPlanMode,ExitPlanMode,EnterWorktree,Monitor";

#[derive(Default)]
pub struct Claude {
    start: Start,
    model: Option<String>,
    is_greeted: bool,
    /// Whether the text block under way has come in pieces.
    has_streamed: bool,
    usage: Usage,
    tasks: Vec<Value>,
}

pub fn open(member: &Member, start: Start) -> Box<dyn Delegate> {
    Box::new(Claude { start, model: member.settings.model.clone(), ..Claude::default() })
}

impl Delegate for Claude {
    fn arguments(&self) -> Vec<String> {
        // A rule to ask goes before any rule of the user's to allow.
        let asking = [&ACTING[..], &ALSO_ASKING].concat();
        let fixed = "-p --input-format stream-json --output-format stream-json --verbose \
            --include-partial-messages --permission-mode manual --permission-prompt-tool stdio";
        let varying = [
            Some(format!("--settings={}", json!({ "permissions": { "ask": asking } }))),
            Some(format!("--disallowedTools={WITHHELD}")),
            // It has these only if they are named, and could else search only through its shell.
            Some("--allowedTools=Grep,Glob".to_owned()),
            (!self.start.trusted).then(|| "--setting-sources=user".to_owned()),
            self.model.as_ref().map(|model| format!("--model={model}")),
            self.start.resume.as_ref().map(|id| format!("--resume={id}")),
        ];
        fixed.split(' ').map(String::from).chain(varying.into_iter().flatten()).collect()
    }

    fn prompt(&mut self, task: Task, out: &mut Outbox) {
        if !std::mem::replace(&mut self.is_greeted, true) {
            control("initialize", out);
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
                    out.result(&block["tool_use_id"], block["is_error"] != true, output);
                }
            }
            ("control_request", _) => match &message["request"] {
                request if request["subtype"] == "can_use_tool" => {
                    let wanted = want(text(&request["tool_name"]), &request["input"]);
                    out.ask(&request["tool_use_id"], vec![wanted], message);
                }
                request => {
                    let (id, error) = (&message["request_id"], "Belay does not offer this");
                    let response = json!({ "subtype": "error", "request_id": id, "error": error });
                    out.send(json!({ "type": "control_response", "response": response }));
                    out.tell(Update::Unknown(string(&request["subtype"])));
                }
            },
            // A failure may well have the subtype "success".
            ("result", _) if message["is_error"] == true => {
                let why = message["result"].as_str().unwrap_or(text(&message["errors"][0]));
                out.tell(Update::Ended(Err(failure(message["api_error_status"].as_u64(), why))));
            }
            ("result", _) => out.tell(Update::Ended(Ok(()))),
            ("system" | "stream_event" | "control_response" | "control_cancel_request", _) => {}
            ("rate_limit_event" | "tool_progress" | "tool_use_summary" | "keep_alive", _) => {}
            (other, _) => out.tell(Update::Unknown(other.to_owned())),
        }
    }

    fn answer(&mut self, Ask { request, .. }: &Ask, refusal: Option<&str>, out: &mut Outbox) {
        let verdict = match refusal {
            None => {
                json!({ "behavior": "allow", "updatedInput": allowed_input(&request["request"]) })
            }
            Some(reason) => json!({ "behavior": "deny", "message": reason }),
        };
        let id = &request["request_id"];
        let response = json!({ "subtype": "success", "request_id": id, "response": verdict });
        out.send(json!({ "type": "control_response", "response": response }));
    }

    fn hears_reasons(&self) -> bool {
        true
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        control("interrupt", out);
    }
}

impl Claude {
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
            _ => {
                let fields = ["command", "file_path", "pattern", "url", "query", "description"];
                let subject = fields.iter().find_map(|field| input[field].as_str());
                let verb = if name == "Bash" { "Run" } else { name };
                let title = format!("{verb} {}", subject.unwrap_or_default());
                return out.call(&block["id"], name, input, title, ACTING.contains(&name));
            }
        }
        out.plan(&self.tasks.clone().into(), "subject");
    }
}

fn control(subtype: &str, out: &mut Outbox) {
    let request = json!({ "subtype": subtype });
    out.send(json!({ "type": "control_request", "request_id": subtype, "request": request }));
}

/// What it asked for, but a search passes over sensitive files.
fn allowed_input(request: &Value) -> Value {
    let mut input = request["input"].clone();
    if request["tool_name"] == "Grep" && input.is_object() {
        let closed: String = sensitive_globs().map(|glob| format!(" !{glob}")).collect();
        input["glob"] = format!("{}{closed}", text(&input["glob"])).trim_start().into();
    }
    input
}

fn want(tool: &str, input: &Value) -> Want {
    let (field, path) = (|name: &str| string(&input[name]), text(&input["file_path"]).into());
    match tool {
        "Bash" if input["command"].is_string() => {
            Want::Command { line: field("command"), folder: None }
        }
        "Read" => Want::Read(path),
        "Grep" => Want::Read(input["path"].as_str().unwrap_or(".").into()),
        "Write" => Want::Edit(path, Edit::Content(field("content"))),
        "Edit" => {
            let (old, new) = (field("old_string"), field("new_string"));
            Want::Edit(path, Edit::Replace { old, new, all: input["replace_all"] == true })
        }
        "NotebookEdit" => {
            Want::Edit(field("notebook_path").into(), Edit::Told(format!("{input:#}")))
        }
        _ => Want::Other {
            tool: tool.to_owned(),
            details: format!("{input:#}"),
            writes: !["WebFetch", "WebSearch", "Glob"].contains(&tool),
        },
    }
}
