//! The translator for agents that speak the Agent Client Protocol (ACP): Cursor, Gemini CLI,
//! opencode, and any agent that only the config names.
//!
//! The first prompt waits for a handshake, in which each response triggers the next request:
//! `initialize`, `authenticate` if needed, `session/new` or `session/load`, and `session/set_mode`
//! if needed. Each turn is then one `session/prompt`, after a change of model if the user made one.

mod actions;
mod models;

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use self::actions::actions;
use self::models::Models;
use super::presets::Preset;
use super::{
    AgentProtocol, ExternalAgent, Launch, Order, Outbox, PermissionRequest, Start, Task, Update,
    failure, launch, stopped, unanswered,
};
use crate::protocol::{Failure, FailureKind, ToolKind, Usage};
use crate::tools::CallLabel;
use crate::util::json::Lenient;

const VERSION: u64 = 1;
/// The ids that agents give to modes in which they change nothing.
const READ_ONLY_MODES: [&str; 3] = ["ask", "read-only", "plan"];

/// The state of one ACP connection, which carries a single session.
#[derive(Default)]
pub struct Acp {
    start: Start,
    /// Whether the agent is known to ask before every change. If so, the gate can keep the agent
    /// read-only, and no mode needs to be set.
    always_asks: bool,
    /// The method that the agent must be told to authenticate with.
    auth_method: Option<&'static str>,
    is_gemini: bool,
    can_resume: bool,
    /// The order that is held until the session is ready for it.
    pending: Option<Order>,
    /// Whether the session is open, and in the right mode.
    is_ready: bool,
    /// The model that the user has chosen.
    model: Option<String>,
    models: Models,
    /// The agent's own slash commands. `None` while it may yet list them.
    commands: Option<Vec<Value>>,
    /// Whether the agent takes `/compact` although it does not list it.
    has_unlisted_compact: bool,
    /// Whether the agent has said how full its window is.
    tells_context: bool,
    /// Null until the agent has created or loaded the session.
    session_id: Value,
    /// By id, the fields received so far for each open call, and whether the call has been
    /// announced.
    calls: HashMap<String, (Map<String, Value>, bool)>,
    turn: Turn,
}

/// What has happened in the turn under way.
#[derive(Default)]
struct Turn {
    /// Whether the agent has sent any text since its latest call.
    has_answered: bool,
    /// Whether the agent's latest request for permission was refused.
    was_refused: bool,
    /// Why the agent's latest request to its model ended. Only opencode reports this, through
    /// Belay's plugin.
    finish: Option<String>,
    is_compaction: bool,
}

/// Creates the translator for an ACP agent that keeps to the protocol.
pub fn open(agent: &ExternalAgent, start: Start, _: &Launch) -> Box<dyn AgentProtocol> {
    Box::new(Acp::new(agent, start))
}

/// Creates the translator for Gemini CLI, which reports usage and blocked replies in its own way.
pub fn open_gemini(agent: &ExternalAgent, start: Start, _: &Launch) -> Box<dyn AgentProtocol> {
    Box::new(Acp { is_gemini: true, ..Acp::new(agent, start) })
}

/// Creates the translator for opencode.
pub fn open_opencode(agent: &ExternalAgent, start: Start, _: &Launch) -> Box<dyn AgentProtocol> {
    Box::new(Acp { has_unlisted_compact: true, ..Acp::new(agent, start) })
}

impl AgentProtocol for Acp {
    fn arguments(&self) -> Vec<String> {
        Vec::new()
    }

    fn begin(&mut self, mut order: Order, out: &mut Outbox) {
        self.turn = Turn::default();
        if self.is_ready {
            self.pending = Some(order);
            return self.send_pending(out);
        }
        if let (Order::Task(task), true, None) = (&mut order, self.is_gemini, &self.start.resume) {
            task.text = format!("{}\n\n{}", launch::gemini::NOTE, task.text);
        }
        self.pending = Some(order);
        let client = json!({ "name": "belay", "version": env!("CARGO_PKG_VERSION") });
        let params =
            json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client });
        out.request("initialize", params);
    }

    fn set_model(&mut self, name: &str) -> bool {
        self.model = Some(name.to_owned());
        true
    }

    fn read(&mut self, message: &Value, out: &mut Outbox) {
        let params = &message["params"];
        match message["method"].text() {
            "" => {
                if let Err(failure) = self.handle_response(message, out) {
                    out.tell(Update::Ended(Err(failure)));
                }
            }
            "session/update"
                if params["update"]["sessionUpdate"] == "available_commands_update" =>
            {
                let was_awaited = self.awaits_optional();
                self.commands = Some(params["update"]["availableCommands"].items().to_vec());
                if was_awaited {
                    self.send_pending(out);
                }
            }
            // While the agent loads a session, it replays that session's earlier updates.
            "session/update" if self.pending.is_some() => {}
            "session/update" => self.handle_update(&params["update"], out),
            "session/request_permission" => {
                let call = self.merge_call(&params["toolCall"], true, out);
                out.ask(&call["toolCallId"], actions(&call, self.is_gemini), message);
            }
            "_belay/step" => {
                let tokens = |at: &str| params["tokens"].pointer(at).map_or(0, Value::count);
                let cached = tokens("/cache/read");
                let input = tokens("/input") + tokens("/cache/write") + cached;
                let output = tokens("/output") + tokens("/reasoning");
                out.tell(Update::Usage { usage: Usage { input, output, cached }, subagent: None });
                // opencode's own figure, which comes only at the end of a turn, leaves out the output.
                out.context(input, None);
                self.turn.finish = Some(params["reason"].string());
            }
            // opencode sends this request although Belay did not offer the method. Once refused, it
            // writes the file itself.
            "fs/write_text_file" => out.refuse(message),
            "cursor/ask_question" => {
                out.respond(message, json!({ "outcome": { "outcome": "skipped" } }))
            }
            // Accepting the plan approves nothing: each of its steps still comes before the gate.
            "cursor/create_plan" => {
                out.tell(Update::Text(params["plan"].string()));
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
        // An "always" option is never chosen, as the agent would then stop asking the gate.
        let kind = refusal.map_or("allow_once", |_| "reject_once");
        let outcome =
            match request["params"]["options"].items().iter().find(|it| it["kind"] == kind) {
                Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
                None => json!({ "outcome": "cancelled" }),
            };
        out.respond(request, json!({ "outcome": outcome }));
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        out.notify("session/cancel", json!({ "sessionId": self.session_id }));
    }

    fn awaits_optional(&self) -> bool {
        let is_unknown = self.commands.is_none() && !self.has_unlisted_compact;
        self.is_ready && is_unknown && matches!(self.pending, Some(Order::Compact(_)))
    }

    fn stop_waiting(&mut self, out: &mut Outbox) {
        self.commands = Some(Vec::new());
        self.send_pending(out);
    }
}

impl Acp {
    fn new(agent: &ExternalAgent, start: Start) -> Self {
        let &Preset { always_asks, auth_method, .. } = agent.preset;
        let model = agent.settings.model.clone();
        Self { start, always_asks, auth_method, model, ..Self::default() }
    }

    /// Handles the response to one of Belay's requests, whose id is the request's method.
    fn handle_response(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Failure> {
        if let Some(error) = message.get("error") {
            return Err(failure(None, error["message"].text()));
        }
        let result = &message["result"];
        match message["id"].text() {
            "initialize" if result["protocolVersion"] != VERSION => {
                let version = &result["protocolVersion"];
                return Err(unsupported(&format!(
                    "it speaks version {version} of ACP. Update it, or Belay"
                )));
            }
            "initialize" => {
                self.can_resume = result["agentCapabilities"]["loadSession"] == true;
                let is_offered =
                    |id: &&str| result["authMethods"].items().iter().any(|it| it["id"] == *id);
                match self.auth_method.filter(is_offered) {
                    Some(id) => out.request("authenticate", json!({ "methodId": id })),
                    None => self.open_session(out)?,
                }
            }
            "authenticate" => self.open_session(out)?,
            "session/new" | "session/load" => {
                let id = self.start.resume.clone().unwrap_or(result["sessionId"].string());
                (self.session_id, self.models) = (id.into(), Models::of(result));
                out.tell(Update::Models(self.models.offered()));
                if let Some(Order::ListModels { .. }) = self.pending {
                    self.send_pending(out);
                    return Ok(());
                }
                match self.mode_to_set(&result["modes"])? {
                    Some(mode) => {
                        let params = json!({ "sessionId": self.session_id, "modeId": mode });
                        out.request("session/set_mode", params);
                    }
                    None => self.become_ready(out),
                }
            }
            "session/set_mode" => self.become_ready(out),
            "session/set_model" | "session/set_config_option" => self.send_pending(out),
            "session/prompt" => {
                if result["usage"].is_object() && self.turn.finish.is_none() {
                    let usage = usage(&result["usage"], self.is_gemini);
                    out.tell(Update::Usage { usage, subagent: None });
                    if !self.tells_context {
                        out.context(usage.total(), None);
                    }
                }
                self.commands.get_or_insert_default();
                self.calls.clear();
                let ending = self.ending(result["stopReason"].text());
                if self.turn.is_compaction && ending.is_ok() {
                    out.compacted();
                }
                out.tell(Update::Ended(ending));
            }
            _ => {}
        }
        Ok(())
    }

    /// Decides from the agent's stop `reason` whether the turn finished or failed.
    fn ending(&self, reason: &str) -> Result<(), Failure> {
        let Turn { has_answered, was_refused, finish, .. } = &self.turn;
        let (kind, reason) = match reason {
            "refusal" => (FailureKind::Refusal, reason),
            "max_tokens" => (FailureKind::OutputLimit, reason),
            "max_turn_requests" => (FailureKind::NoProgress, reason),
            // Some agents end their turn as cancelled after a refusal, which is no failure.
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
            Some(_) => return Err(unsupported("it cannot resume a session")),
        }
        Ok(())
    }

    /// The mode that the session must switch to, if any. Fails if the agent must be read-only and
    /// has no such mode.
    fn mode_to_set<'a>(&self, modes: &'a Value) -> Result<Option<&'a str>, Failure> {
        let mut ids = modes["availableModes"].items().iter().map(|mode| mode["id"].text());
        let is_read_only = READ_ONLY_MODES.contains(&modes["currentModeId"].text());
        match self.start.read_only {
            _ if self.always_asks => Ok(None),
            true => ids.find(|id| READ_ONLY_MODES.contains(id)).map(Some).ok_or_else(|| {
                unsupported(
                    "it has no read-only mode. Use it in agent mode, or choose another agent",
                )
            }),
            // A resumed session may still be in a read-only mode that Belay set earlier.
            false => Ok(ids.find(|id| is_read_only && ["default", "agent"].contains(id))),
        }
    }

    fn become_ready(&mut self, out: &mut Outbox) {
        self.is_ready = true;
        out.tell(Update::Opened(self.session_id.string()));
        self.send_pending(out);
    }

    /// Sends the order that is held, unless it must wait for the agent's commands or a change of model.
    fn send_pending(&mut self, out: &mut Outbox) {
        let model = self.model.as_ref().filter(|_| self.is_ready && !self.awaits_optional());
        let switches = model.is_some_and(|name| self.models.switch(name, &self.session_id, out));
        if switches || self.awaits_optional() {
            return;
        }
        match self.pending.take() {
            Some(Order::Task(task)) => self.prompt(task, out),
            Some(Order::Compact(focus)) => self.compact(focus, out),
            Some(Order::ListModels { .. }) => out.tell(Update::Ended(Ok(()))),
            None => {}
        }
    }

    fn prompt(&self, task: Task, out: &mut Outbox) {
        let images = task.images.iter().map(
            |image| json!({ "type": "image", "mimeType": image.media_type, "data": image.base64 }),
        );
        let prompt: Vec<_> = images.chain([json!({ "type": "text", "text": task.text })]).collect();
        out.request("session/prompt", json!({ "sessionId": self.session_id, "prompt": prompt }));
    }

    /// ACP has no request for this, so it takes a command of the agent's own.
    fn compact(&mut self, mut focus: Option<String>, out: &mut Outbox) {
        let command = self.commands.iter().flatten().find(|it| it["name"] == "compact");
        if command.is_none() && !self.has_unlisted_compact {
            let words =
                "has no way to be asked for a summary. It makes room in its context by itself.";
            out.tell(Update::Notice(words.to_owned()));
            return out.tell(Update::Ended(Ok(())));
        }
        if command.is_none_or(|it| it["input"].is_null()) {
            out.drop_focus(focus.take());
        }
        self.turn.is_compaction = true;
        let text = focus.map_or("/compact".to_owned(), |focus| format!("/compact {focus}"));
        self.prompt(Task { text, images: Vec::new() }, out);
    }

    fn handle_update(&mut self, update: &Value, out: &mut Outbox) {
        let piece = || update["content"]["text"].string();
        match update["sessionUpdate"].text() {
            "agent_message_chunk" => {
                self.turn.has_answered = true;
                out.tell(Update::Text(piece()));
            }
            "agent_thought_chunk" => out.tell(Update::Reasoning(piece())),
            "usage_update" => {
                self.tells_context = true;
                out.context(update["used"].count(), update["size"].as_u64());
            }
            "plan" => out.plan(&update["entries"], "content"),
            "tool_call" | "tool_call_update" => {
                self.turn.has_answered = false;
                // While a call is pending, its arguments may still be on their way.
                let status = update["status"].text();
                let call = self.merge_call(update, !["", "pending"].contains(&status), out);
                if ["completed", "failed"].contains(&status) {
                    let parts =
                        call["content"].items().iter().map(|it| it["content"]["text"].text());
                    out.result(&call["toolCallId"], status == "completed", parts.collect());
                    self.calls.remove(call["toolCallId"].text());
                }
            }
            kind if kind.ends_with("_update") || kind == "user_message_chunk" => {}
            kind => out.tell(Update::Unknown(kind.to_owned())),
        }
    }

    /// Merges `fields` into what is known of their call, and returns the whole call. With
    /// `announce`, the call is also reported, unless it has been already.
    fn merge_call(&mut self, fields: &Value, announce: bool, out: &mut Outbox) -> Value {
        let (known, is_announced) = self.calls.entry(fields["toolCallId"].string()).or_default();
        // A request for permission may leave empty what an update has already said.
        let blank = [Value::Null, json!([]), json!({})];
        let given = fields.as_object().into_iter().flatten().filter(|(_, it)| !blank.contains(it));
        known.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        let call = Value::Object(known.clone());
        if announce && !std::mem::replace(is_announced, true) {
            let (kind, input) = (call["kind"].as_str().unwrap_or("other"), &call["rawInput"]);
            let title =
                match (kind, input["command"].as_str(), call["locations"][0]["path"].as_str()) {
                    ("execute", Some(line), _) => format!("Run {line}"),
                    ("edit", _, Some(path)) => format!("Edit {path}"),
                    ("read", _, Some(path)) => format!("Read {path}"),
                    _ => call["title"].string(),
                };
            let acts = ["edit", "delete", "move", "execute"].contains(&kind);
            // The names of `ToolKind` are those of ACP, so serde can convert the kind.
            let label = CallLabel {
                title,
                kind: serde_json::from_value(kind.into())
                    .ok()
                    .filter(|&it| it != ToolKind::Answer)
                    .unwrap_or(ToolKind::Other),
            };
            out.call(&call["toolCallId"], kind, input, label, acts, None);
        }
        call
    }
}

fn unsupported(why: &str) -> Failure {
    Failure::permanent(FailureKind::Config, why)
}

/// Converts an agent's token counts so that the input includes the cache, and the output includes
/// the reasoning.
///
/// Agents differ in whether their counts include those already, and the total shows which do. For
/// example, with an input of 300, an output of 100 and 3600 cached tokens, a total of 4000 means
/// that the input leaves out the cache. Gemini CLI is a special case, as it leaves the reasoning
/// out of the total too.
fn usage(usage: &Value, is_gemini: bool) -> Usage {
    let [input, output, cached, written, thoughts] =
        ["inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "thoughtTokens"]
            .map(|name| usage[name].count());
    let cache = cached + written;
    let (cache, thoughts) = match usage.get("totalTokens").map(Value::count) {
        _ if is_gemini => (0, thoughts),
        Some(total) if total == input + output => (0, 0),
        Some(total) if total == input + output + thoughts => (0, thoughts),
        Some(total) if total == input + output + cache => (cache, 0),
        _ => (cache, thoughts),
    };
    Usage { input: input + cache, output: output + thoughts, cached }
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
}
