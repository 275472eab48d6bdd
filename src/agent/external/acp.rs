//! Any agent that speaks the Agent Client Protocol.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::presets::Preset;
use super::{
    AgentProtocol, ExternalAgent, Launch, Outbox, PermissionRequest, Start, Task, Update, count,
    failure, items, launch, stopped, string, text, unanswered,
};
use crate::pipeline::{Edit, RequestedAction};
use crate::protocol::{Failure, FailureKind, ToolKind, Usage};
use crate::tools::CallLabel;

const VERSION: u64 = 1;
const READ_ONLY_MODES: [&str; 3] = ["ask", "read-only", "plan"];
const READING: [&str; 4] = ["read", "search", "think", "fetch"];

#[derive(Default)]
pub struct Acp {
    start: Start,
    /// Whether it is known to ask before every change, so that the gate can keep it read-only.
    always_asks: bool,
    /// The way of logging in that it must be told to use.
    auth_method: Option<&'static str>,
    is_gemini: bool,
    can_resume: bool,
    /// Waits for the session.
    first: Option<Task>,
    session: Value,
    /// What is known of each open call, and whether that was passed on.
    calls: HashMap<String, (Map<String, Value>, bool)>,
    turn: Turn,
}

/// What has happened in the turn under way.
#[derive(Default)]
struct Turn {
    /// Whether it has said anything since its latest call.
    has_answered: bool,
    /// Whether the latest of its requests was refused.
    was_refused: bool,
    /// Why the agent's latest request to its model ended. Only opencode tells, through Belay's plugin.
    finish: Option<String>,
}

pub fn open(member: &ExternalAgent, start: Start, _: &Launch) -> Box<dyn AgentProtocol> {
    let &Preset { always_asks, auth_method, .. } = member.preset;
    Box::new(Acp { start, always_asks, auth_method, ..Acp::default() })
}

pub fn open_gemini(_: &ExternalAgent, start: Start, _: &Launch) -> Box<dyn AgentProtocol> {
    Box::new(Acp { start, is_gemini: true, ..Acp::default() })
}

impl AgentProtocol for Acp {
    fn arguments(&self) -> Vec<String> {
        Vec::new()
    }

    fn prompt(&mut self, mut task: Task, out: &mut Outbox) {
        self.turn = Turn::default();
        if self.session.is_null() {
            if self.is_gemini && self.start.resume.is_none() {
                task.text = format!("{}\n\n{}", launch::gemini::NOTE, task.text);
            }
            self.first = Some(task);
            let client = json!({ "name": "belay", "version": env!("CARGO_PKG_VERSION") });
            let params = json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client });
            return out.request("initialize", params);
        }
        let images = task.images.iter().map(
            |image| json!({ "type": "image", "mimeType": image.media_type, "data": image.base64 }),
        );
        let prompt: Vec<_> = images.chain([json!({ "type": "text", "text": task.text })]).collect();
        out.request("session/prompt", json!({ "sessionId": self.session, "prompt": prompt }));
    }

    fn read(&mut self, message: &Value, out: &mut Outbox) {
        let params = &message["params"];
        match text(&message["method"]) {
            "" => {
                if let Err(failure) = self.response(message, out) {
                    out.tell(Update::Ended(Err(failure)));
                }
            }
            // A session that is being loaded retells its past.
            "session/update" if self.first.is_some() => {}
            "session/update" => self.update(&params["update"], out),
            "session/request_permission" => {
                let call = self.track(&params["toolCall"], true, out);
                out.ask(&call["toolCallId"], actions(&call), message);
            }
            "_belay/step" => {
                let tokens = |at: &str| params["tokens"].pointer(at).map_or(0, count);
                let cached = tokens("/cache/read");
                let input = tokens("/input") + tokens("/cache/write") + cached;
                let output = tokens("/output") + tokens("/reasoning");
                out.tell(Update::Usage(Usage { input, output, cached }));
                self.turn.finish = Some(string(&params["reason"]));
            }
            // opencode sends this although it was not offered, and then writes the file itself.
            "fs/write_text_file" => out.refuse(message),
            "cursor/ask_question" => {
                out.respond(message, json!({ "outcome": { "outcome": "skipped" } }))
            }
            // Accepting the plan approves nothing: each of its steps still comes before the gate.
            "cursor/create_plan" => {
                out.tell(Update::Text(string(&params["plan"])));
                out.plan(&params["todos"], "content");
                let outcome = if self.start.read_only { "rejected" } else { "accepted" };
                out.respond(message, json!({ "outcome": { "outcome": outcome } }));
            }
            _ => out.decline(message),
        }
    }

    fn answer(
        &mut self,
        PermissionRequest { request, .. }: &PermissionRequest,
        refusal: Option<&str>,
        out: &mut Outbox,
    ) {
        self.turn.was_refused = refusal.is_some();
        // Never "always": the next request must come here too.
        let kind = refusal.map_or("allow_once", |_| "reject_once");
        let outcome =
            match items(&request["params"]["options"]).iter().find(|it| it["kind"] == kind) {
                Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
                None => json!({ "outcome": "cancelled" }),
            };
        out.respond(request, json!({ "outcome": outcome }));
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        out.notify("session/cancel", json!({ "sessionId": self.session }));
    }
}

impl Acp {
    fn response(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Failure> {
        if let Some(error) = message.get("error") {
            return Err(failure(None, text(&error["message"])));
        }
        let result = &message["result"];
        match text(&message["id"]) {
            "initialize" if result["protocolVersion"] != VERSION => {
                let version = &result["protocolVersion"];
                return Err(unfit(&format!(
                    "it speaks version {version} of ACP. Update it, or Belay"
                )));
            }
            "initialize" => {
                self.can_resume = result["agentCapabilities"]["loadSession"] == true;
                let is_offered =
                    |id: &&str| items(&result["authMethods"]).iter().any(|it| it["id"] == *id);
                match self.auth_method.filter(is_offered) {
                    Some(id) => out.request("authenticate", json!({ "methodId": id })),
                    None => self.open_session(out)?,
                }
            }
            "authenticate" => self.open_session(out)?,
            "session/new" | "session/load" => {
                let id = self.start.resume.clone().unwrap_or(string(&result["sessionId"]));
                self.session = id.into();
                match self.mode_to_set(&result["modes"])? {
                    Some(mode) => {
                        let params = json!({ "sessionId": self.session, "modeId": mode });
                        out.request("session/set_mode", params);
                    }
                    None => self.begin(out),
                }
            }
            "session/set_mode" => self.begin(out),
            "session/prompt" => {
                if result["usage"].is_object() && self.turn.finish.is_none() {
                    out.tell(Update::Usage(usage(&result["usage"], self.is_gemini)));
                }
                self.calls.clear();
                out.tell(Update::Ended(self.ending(text(&result["stopReason"]))));
            }
            _ => {}
        }
        Ok(())
    }

    fn ending(&self, reason: &str) -> Result<(), Failure> {
        let Turn { has_answered, was_refused, finish } = &self.turn;
        let (kind, reason) = match reason {
            "refusal" => (FailureKind::Refusal, reason),
            "max_tokens" => (FailureKind::OutputLimit, reason),
            "max_turn_requests" => (FailureKind::NoProgress, reason),
            // Some agents end their turn this way when they are told no.
            "cancelled" if !was_refused => (FailureKind::Other, reason),
            _ if finish.as_deref() == Some("length") => (FailureKind::OutputLimit, "length"),
            // Gemini CLI says `end_turn` for a reply that was blocked, too.
            _ if self.is_gemini && !has_answered && !was_refused => return Err(unanswered()),
            _ => return Ok(()),
        };
        Err(stopped(kind, reason, None))
    }

    fn open_session(&self, out: &mut Outbox) -> Result<(), Failure> {
        let mut params = json!({ "cwd": self.start.folder.to_string_lossy(), "mcpServers": [] });
        match &self.start.resume {
            None => out.request("session/new", params),
            Some(id) if self.can_resume => {
                params["sessionId"] = id.as_str().into();
                out.request("session/load", params);
            }
            Some(_) => return Err(unfit("it cannot resume a session")),
        }
        Ok(())
    }

    fn mode_to_set<'a>(&self, modes: &'a Value) -> Result<Option<&'a str>, Failure> {
        let mut ids = items(&modes["availableModes"]).iter().map(|mode| text(&mode["id"]));
        let is_read_only = READ_ONLY_MODES.contains(&text(&modes["currentModeId"]));
        match self.start.read_only {
            _ if self.always_asks => Ok(None),
            true => ids.find(|id| READ_ONLY_MODES.contains(id)).map(Some).ok_or_else(|| {
                unfit("it has no read-only mode. Use it in agent mode, or choose another agent")
            }),
            // A session that is resumed may still be in the mode that Belay once set.
            false => Ok(ids.find(|id| is_read_only && ["default", "agent"].contains(id))),
        }
    }

    fn begin(&mut self, out: &mut Outbox) {
        out.tell(Update::Opened(string(&self.session)));
        if let Some(task) = self.first.take() {
            self.prompt(task, out);
        }
    }

    fn update(&mut self, update: &Value, out: &mut Outbox) {
        let piece = || string(&update["content"]["text"]);
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk" => {
                self.turn.has_answered = true;
                out.tell(Update::Text(piece()));
            }
            "agent_thought_chunk" => out.tell(Update::Reasoning(piece())),
            "plan" => out.plan(&update["entries"], "content"),
            "tool_call" | "tool_call_update" => {
                self.turn.has_answered = false;
                // While a call is pending, its arguments may still be on their way.
                let status = text(&update["status"]);
                let call = self.track(update, !["", "pending"].contains(&status), out);
                if ["completed", "failed"].contains(&status) {
                    let parts =
                        items(&call["content"]).iter().map(|it| text(&it["content"]["text"]));
                    out.result(&call["toolCallId"], status == "completed", parts.collect());
                    self.calls.remove(text(&call["toolCallId"]));
                }
            }
            kind if kind.ends_with("_update") || kind == "user_message_chunk" => {}
            kind => out.tell(Update::Unknown(kind.to_owned())),
        }
    }

    /// Adds `news` to what is known of its call, and gives all of that.
    fn track(&mut self, news: &Value, announce: bool, out: &mut Outbox) -> Value {
        let (known, is_announced) = self.calls.entry(string(&news["toolCallId"])).or_default();
        // A request for permission may leave empty what an update has already said.
        let blank = [Value::Null, json!([]), json!({})];
        let given = news.as_object().into_iter().flatten().filter(|(_, it)| !blank.contains(it));
        known.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        let call = Value::Object(known.clone());
        if announce && !std::mem::replace(is_announced, true) {
            let (kind, input) = (call["kind"].as_str().unwrap_or("other"), &call["rawInput"]);
            let title =
                match (kind, input["command"].as_str(), call["locations"][0]["path"].as_str()) {
                    ("execute", Some(line), _) => format!("Run {line}"),
                    ("edit", _, Some(path)) => format!("Edit {path}"),
                    ("read", _, Some(path)) => format!("Read {path}"),
                    _ => string(&call["title"]),
                };
            let acts = ["edit", "delete", "move", "execute"].contains(&kind);
            // Belay's kinds have the protocol's names.
            let label = CallLabel {
                title,
                kind: serde_json::from_value(kind.into())
                    .ok()
                    .filter(|&it| it != ToolKind::Answer)
                    .unwrap_or(ToolKind::Other),
            };
            out.call(&call["toolCallId"], kind, input, label, acts);
        }
        call
    }
}

fn unfit(why: &str) -> Failure {
    Failure::permanent(FailureKind::Config, why)
}

/// Agents differ in whether the input takes in the cache, and the output the thoughts. The total
/// tells, except that Gemini CLI leaves the thoughts out of that too.
fn usage(usage: &Value, is_gemini: bool) -> Usage {
    let [input, output, cached, written, thoughts] =
        ["inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "thoughtTokens"]
            .map(|name| count(&usage[name]));
    let cache = cached + written;
    let (cache, thoughts) = match usage.get("totalTokens").map(count) {
        _ if is_gemini => (0, thoughts),
        Some(total) if total == input + output => (0, 0),
        Some(total) if total == input + output + thoughts => (0, thoughts),
        Some(total) if total == input + output + cache => (cache, 0),
        _ => (cache, thoughts),
    };
    Usage { input: input + cache, output: output + thoughts, cached }
}

/// Gemini CLI tells a command's folder only in words: `[in FOLDER] (DESCRIPTION) [background]`.
fn told_folder(call: &Value) -> Option<&str> {
    let words = text(&call["content"][0]["content"]["text"]).strip_prefix("[in ")?;
    let is_end = |rest: &str| rest == "]" || rest.starts_with("] (") || rest == "] [background]";
    let splits = words.match_indices(']').map(|(end, _)| words.split_at(end));
    splits.filter(|(_, rest)| is_end(rest)).map(|(folder, _)| folder).next()
}

fn actions(call: &Value) -> Vec<RequestedAction> {
    let (kind, input) = (text(&call["kind"]), &call["rawInput"]);
    let details = format!("{}\n{input:#}", text(&call["title"]));
    let diffs = items(&call["content"]).iter().filter(|part| part["type"] == "diff");
    let diffs: Vec<_> = diffs.map(edit).collect();
    let paths = items(&call["locations"]).iter().map(|place| text(&place["path"]).into());
    let mut actions = match kind {
        "edit" if !diffs.is_empty() => Vec::new(),
        // Some agents give the command only as the title.
        "execute" => {
            let line = input["command"].as_str().unwrap_or(text(&call["title"])).to_owned();
            let folder = ["cwd", "workdir"].iter().find_map(|name| input[name].as_str());
            let folder = folder.or_else(|| told_folder(call));
            vec![RequestedAction::Command { line, folder: folder.map(Into::into) }]
        }
        "read" => paths.map(RequestedAction::Read).collect(),
        "delete" => paths.map(|path| RequestedAction::Edit(path, Edit::Delete)).collect(),
        "edit" | "move" => {
            paths.map(|path| RequestedAction::Edit(path, Edit::Opaque(details.clone()))).collect()
        }
        _ => Vec::new(),
    };
    // Where a move leads may be named nowhere that Belay looks.
    if kind == "move" {
        actions.push(RequestedAction::Other {
            tool: kind.to_owned(),
            details: details.clone(),
            writes: true,
        });
    }
    actions.extend(diffs);
    match actions.is_empty() {
        true => {
            vec![RequestedAction::Other {
                tool: kind.to_owned(),
                details,
                writes: !READING.contains(&kind),
            }]
        }
        false => actions,
    }
}

fn edit(diff: &Value) -> RequestedAction {
    let (old, new) = (string(&diff["oldText"]), string(&diff["newText"]));
    let edit =
        if old.is_empty() { Edit::Content(new) } else { Edit::Replace { old, new, all: false } };
    RequestedAction::Edit(text(&diff["path"]).into(), edit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_and_thoughts_are_counted_once() {
        let right = Usage { input: 3900, output: 100, cached: 3600 };
        for (input, output, total, is_gemini) in [
            (3900, 100, 4000, false),
            (3900, 60, 4000, false),
            (300, 100, 4000, false),
            (300, 60, 4000, false),
            (3900, 60, 3960, true),
        ] {
            let told = json!({
                "inputTokens": input, "outputTokens": output, "totalTokens": total,
                "cachedReadTokens": 3600, "thoughtTokens": 40,
            });
            assert_eq!(usage(&told, is_gemini), right, "{told}");
        }
    }

    #[test]
    fn a_folder_that_is_told_in_words_is_found() {
        for words in ["[in app/[id]]", "[in app/[id]] (See [a] (b))", "[in app/[id]] [background]"]
        {
            let call = json!({ "content": [{ "content": { "text": words } }] });
            assert_eq!(told_folder(&call), Some("app/[id]"));
        }
    }

    #[test]
    fn a_diff_hides_no_command_and_a_move_is_no_mere_edit() {
        let diff = json!({ "type": "diff", "path": "b", "newText": "x" });
        let call =
            json!({ "kind": "execute", "rawInput": { "command": "rm a" }, "content": [diff] });
        assert!(matches!(
            actions(&call)[..],
            [RequestedAction::Command { .. }, RequestedAction::Edit(..)]
        ));
        let call = json!({ "kind": "move", "locations": [{ "path": "a" }] });
        assert!(matches!(
            actions(&call)[..],
            [RequestedAction::Edit(..), RequestedAction::Other { writes: true, .. }]
        ));
    }
}
