//! OpenAI's Responses API, used without storing anything at the server.
//!
//! Every request therefore carries the whole history, with the model's reasoning in the encrypted
//! form in which it arrived.

use std::collections::HashSet;

use reqwest::Url;
use serde_json::{Value, json};

use super::{Lookup, Prompt, WireFormat, compatible, data_url, set_list};
use crate::model::Stop;
use crate::model::api::Api;
use crate::model::catalogue::{ModelMetadata, Thinking};
use crate::model::history::{Turn, UserTurn};
use crate::model::json::{hash, merged};
use crate::model::layout::{self, Part};
use crate::model::reply::{CallFragment, ReplyBuilder};
use crate::protocol::{Reply, ToolCall, ToolSpec, Usage};
use crate::util::json::Lenient;

/// The format of `POST /v1/responses`.
pub struct Responses;

impl WireFormat for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn has_custom_tools(&self) -> bool {
        true
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn encode_turns(&self, prompt: &Prompt, turns: &[Turn]) -> Vec<Value> {
        let mut custom = CustomCalls { tools: &prompt.tools, ids: HashSet::new() };
        let items = turns.iter().flat_map(|turn| match turn {
            Turn::User(user) => encode_user(user, &custom),
            Turn::Assistant(reply) => encode_assistant(reply, &mut custom),
        });
        items.collect()
    }

    fn encode(&self, api: &Api, prompt: &Prompt, recent: Vec<Value>) -> (Url, Value) {
        let mut body = json!({ "model": api.endpoint.model, "stream": true, "store": false });
        if !prompt.system.is_empty() {
            body["instructions"] = prompt.system.as_str().into();
        }
        set_list(&mut body, "tools", prompt.tools.iter().map(tool));
        set_list(&mut body, "input", recent);
        if prompt.metadata.thinking != Some(Thinking::Never) {
            body["include"] = json!(["reasoning.encrypted_content"]);
            if let Some(level) = prompt.level {
                body["reasoning"]["effort"] = json!(level);
            }
            if !prompt.quirks.no_extras {
                body["reasoning"]["summary"] = "auto".into();
            }
        }
        if let Some(limit) = api.endpoint.max_output {
            body["max_output_tokens"] = limit.into();
        }
        if api.endpoint.is_vendor() {
            // Requests with the same opening get the same key, so a conversation stays on one
            // cache.
            let opening = hash(&(&prompt.system, self.encode_turns(prompt, &prompt.turns()[..1])));
            body["prompt_cache_key"] = format!("{opening:x}").into();
        }
        if let Some(schema) = &prompt.reply_schema {
            let format = json!({
                "type": "json_schema",
                "name": "reply",
                "schema": schema,
                "strict": false,
            });
            body["text"] = json!({ "format": format });
        }
        (api.url("responses"), body)
    }

    fn decode<'a>(&self, event: &'a Value, builder: &mut ReplyBuilder) -> Result<(), &'a str> {
        let (item, delta, index) =
            (&event["item"], event["delta"].text(), event["output_index"].as_u64());
        match event["type"].text().trim_start_matches("response.") {
            "output_item.added" => begin_item(item, index, builder),
            "output_item.done" => end_item(item, index, builder),
            "output_text.delta" => builder.text(delta),
            "refusal.delta" => builder.refusal(delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => builder.reasoning(delta),
            "reasoning_summary_part.added" if event["summary_index"].count() > 0 => {
                builder.reasoning("\n\n");
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                builder.append_arguments(index, delta)
            }
            "completed" | "incomplete" => end(&event["response"], builder),
            "failed" => return Err("the server gave no reason"),
            _ => {}
        }
        if item["type"] == "custom_tool_call" {
            builder.mark_freeform(index);
        }
        Ok(())
    }

    fn list<'a>(&self, api: &'a Api) -> Lookup<'a, Vec<(String, ModelMetadata)>> {
        Box::pin(compatible::list(api))
    }

    fn describe<'a>(&self, api: &'a Api) -> Lookup<'a, ModelMetadata> {
        Box::pin(compatible::describe(api))
    }
}

/// Tells the calls of custom tools, which hold bare text, from those of functions.
struct CustomCalls<'a> {
    tools: &'a [ToolSpec],
    /// The ids of the custom calls so far. A result must be of its call's kind.
    ids: HashSet<String>,
}

impl CustomCalls<'_> {
    /// Returns the text of `call` if it is to be sent as a custom call. An item that has an id keeps
    /// the kind that it came as, because the API checks the one against the other.
    fn input<'c>(&mut self, call: &'c ToolCall, item_id: &str) -> Option<&'c str> {
        let is_offered = self.tools.iter().any(|it| it.name == call.name && it.grammar.is_some());
        let is_custom = item_id.starts_with("ctc") || (is_offered && !item_id.starts_with("fc"));
        let input = call.arguments["input"].as_str().filter(|_| is_custom)?;
        self.ids.insert(call.id.clone());
        Some(input)
    }
}

fn tool(ToolSpec { name, description, parameters, grammar }: &ToolSpec) -> Value {
    if let Some(grammar) = grammar {
        let format = json!({ "type": "grammar", "syntax": "lark", "definition": grammar });
        return json!({ "type": "custom", "name": name, "description": description, "format": format });
    }
    // Unless `strict` is false, the server rewrites the schema into its strict form wherever it
    // can.
    json!({
        "type": "function",
        "name": name,
        "description": description,
        "parameters": parameters,
        "strict": false,
    })
}

fn encode_user(user: &UserTurn, custom: &CustomCalls) -> Vec<Value> {
    let outputs = user.answers.iter().map(|answer| {
        let is_custom = custom.ids.contains(&answer.id);
        let kind = if is_custom { "custom_tool_call_output" } else { "function_call_output" };
        json!({ "type": kind, "call_id": answer.id, "output": answer.output })
    });
    let texts = user.texts.iter().map(|text| json!({ "type": "input_text", "text": text }));
    let images = user.images.iter().map(
        |image| json!({ "type": "input_image", "image_url": data_url(image), "detail": "auto" }),
    );
    let content: Vec<_> = texts.chain(images).collect();
    let message = user
        .has_message()
        .then(|| json!({ "type": "message", "role": "user", "content": content }));
    outputs.chain(message).collect()
}

fn encode_assistant(reply: &Reply, custom: &mut CustomCalls) -> Vec<Value> {
    let mut parts = layout::parts(reply);
    // The API refuses reasoning that no other item follows, so trailing reasoning is dropped.
    while parts.pop_if(|part| matches!(part, Part::Kept(_))).is_some() {}
    let item = |part| match part {
        Part::Kept(reasoning) => reasoning,
        Part::Text(text, extra) if extra.get("id").is_some() => {
            let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
            let message = json!({
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": content,
            });
            merged(message, &extra)
        }
        Part::Text(text, extra) => {
            merged(json!({ "type": "message", "role": "assistant", "content": text }), &extra)
        }
        Part::Call(call, extra) => {
            let (id, name) = (&call.id, &call.name);
            let call = match custom.input(call, extra["id"].text()) {
                Some(input) => {
                    json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
                }
                None => json!({
                    "type": "function_call",
                    "call_id": id,
                    "name": name,
                    "arguments": call.arguments.to_string(),
                }),
            };
            merged(call, &extra)
        }
    };
    parts.into_iter().map(item).collect()
}

fn begin_item(item: &Value, index: Option<u64>, builder: &mut ReplyBuilder) {
    match item["type"].text() {
        "message" => builder.begin_text(),
        "function_call" | "custom_tool_call" => {
            let (id, name) = (item["call_id"].text(), item["name"].text());
            builder.begin_call(CallFragment { index, id, name, arguments: "" });
        }
        _ => return,
    }
    // An id ties an item to the reasoning before it, and the API refuses the id without that
    // reasoning.
    if builder.last_kept_block().is_some() {
        builder.attach("id", &item["id"]);
    }
}

fn end_item(item: &Value, index: Option<u64>, builder: &mut ReplyBuilder) {
    // Nothing is stored at the server, so an item that is only an id cannot go back.
    let is_self_contained =
        item["encrypted_content"].is_string() || !item["content"].items().is_empty();
    match item["type"].text() {
        "reasoning" if is_self_contained => builder.keep_block(item.clone()),
        "message" => builder.attach("phase", &item["phase"]),
        "function_call" => {
            let (id, name) = (item["call_id"].text(), item["name"].text());
            builder.restate_call(CallFragment {
                index,
                id,
                name,
                arguments: item["arguments"].text(),
            });
        }
        "custom_tool_call" => {
            let (id, name) = (item["call_id"].text(), item["name"].text());
            builder.restate_call(CallFragment { index, id, name, arguments: item["input"].text() });
        }
        _ => {}
    }
}

fn end(response: &Value, builder: &mut ReplyBuilder) {
    read_usage(&response["usage"], builder);
    builder.stop = Some(match response["incomplete_details"]["reason"].text() {
        "" => Stop::End,
        reason @ "content_filter" => Stop::refusal(&[reason]),
        _ => Stop::Length,
    });
    builder.closed = true;
}

/// Replaces the builder's tokens and cost with those in `usage`.
pub fn read_usage(usage: &Value, builder: &mut ReplyBuilder) {
    let details = &usage["input_tokens_details"];
    builder.usage = usage.is_object().then(|| Usage {
        input: usage["input_tokens"].count(),
        output: usage["output_tokens"].count(),
        cached: details["cached_tokens"].count(),
    });
    builder.cache_writes = details["cache_write_tokens"].count();
    builder.cost = super::chat::reported_cost(usage);
}
