//! OpenAI's Chat Completions, as OpenRouter and the compatible servers speak it.

use reqwest::Url;
use serde_json::{Value, json};

use super::{
    FILLER_REPLY, Lookup, PLACEHOLDER_SIGNATURE, Prompt, Quirks, WireFormat, compatible, data_url,
    set_list,
};
use crate::config::{Endpoint, ProviderKind};
use crate::model::Stop;
use crate::model::api::Api;
use crate::model::catalogue::ModelMetadata;
use crate::model::history::{Turn, UserTurn};
use crate::model::json::{merged, raw_arguments};
use crate::model::layout::{self, Part};
use crate::model::reply::{CallFragment, ReplyBuilder};
use crate::protocol::{Reply, ToolSpec, Usage};
use crate::util::json::Lenient;

/// The fields in which servers send the text of reasoning. Some send both.
const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];

/// The format of `POST /v1/chat/completions`.
pub struct Chat;

impl WireFormat for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn accepts_id(&self, id: &str) -> bool {
        id.len() <= 40
    }

    fn encode_turns(&self, prompt: &Prompt, turns: &[Turn]) -> Vec<Value> {
        messages(turns, prompt.quirks)
    }

    fn encode(&self, api: &Api, prompt: &Prompt, recent: Vec<Value>) -> (Url, Value) {
        let endpoint = &api.endpoint;
        let mut messages = after_system(prompt, recent);
        // Claude caches a prompt only up to an explicit breakpoint.
        if endpoint.model.to_lowercase().contains("claude") && !prompt.quirks.no_cache_marks {
            messages.first_mut().map(add_cache_breakpoint);
            messages.last_mut().map(add_cache_breakpoint);
        }
        let mut body = json!({ "model": endpoint.model, "stream": true });
        set_list(&mut body, "messages", messages);
        set_list(&mut body, "tools", prompt.tools.iter().map(tool));
        if !prompt.quirks.no_extras {
            body["stream_options"] = json!({ "include_usage": true });
        }
        if let Some(limit) = endpoint.max_output {
            // Few compatible servers know the newer name, and OpenAI's newer models know no other.
            let is_newer = prompt.quirks.wants_completion_tokens;
            body[if is_newer { "max_completion_tokens" } else { "max_tokens" }] = limit.into();
        }
        match prompt.level {
            Some(level) if is_openrouter(endpoint) => {
                body["reasoning"] = json!({ "effort": level })
            }
            Some(level) => body["reasoning_effort"] = json!(level),
            None => {}
        }
        if let Some(schema) = &prompt.reply_schema {
            let format = json!({ "name": "reply", "schema": schema });
            body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
        }
        (api.url("chat/completions"), body)
    }

    fn decode<'a>(&self, event: &'a Value, builder: &mut ReplyBuilder) -> Result<(), &'a str> {
        read_usage(&event["x_groq"]["usage"], builder);
        read_usage(&event["usage"], builder);
        let choice = &event["choices"][0];
        // A server that ignores `stream` sends the whole message.
        let delta = choice.get("delta").unwrap_or_else(|| &choice["message"]);
        read_reasoning(delta, builder);
        builder.text(delta["content"].text());
        for chunk in delta["content"].items() {
            for thought in chunk["thinking"].items() {
                builder.reasoning(thought["text"].text());
            }
            builder.text(chunk["text"].text());
        }
        builder.refusal(delta["refusal"].text());
        for call in delta["tool_calls"].items() {
            builder.add_fragment(CallFragment {
                index: call["index"].as_u64(),
                id: call["id"].text(),
                name: call["function"]["name"].text(),
                arguments: &raw_arguments(&call["function"]["arguments"]),
            });
            builder.attach("extra_content", &call["extra_content"]);
        }
        match choice["finish_reason"].text() {
            "" => {}
            "length" | "model_length" | "max_tokens" => builder.stop = Some(Stop::Length),
            reason @ ("content_filter" | "refusal" | "sensitive") => {
                let native = Some(choice["native_finish_reason"].text()).filter(|it| *it != reason);
                builder.stop = Some(Stop::refusal(&[reason, native.unwrap_or_default()]));
            }
            reason @ ("error" | "abort" | "insufficient_system_resource") => return Err(reason),
            _ => builder.stop = builder.stop.take().or(Some(Stop::End)),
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

fn is_openrouter(endpoint: &Endpoint) -> bool {
    endpoint.kind == ProviderKind::Openrouter
        || endpoint.base_url.host_str() == Some("openrouter.ai")
}

/// Encodes a tool's definition. Ollama's API takes the same form.
pub fn tool(tool: &ToolSpec) -> Value {
    let ToolSpec { name, description, parameters, .. } = tool;
    let function = json!({ "name": name, "description": description, "parameters": parameters });
    with_function(json!({ "type": "function" }), function)
}

/// Moves `function` into `object`. Nesting it with `json!` would copy it.
fn with_function(mut object: Value, function: Value) -> Value {
    object["function"] = function;
    object
}

/// Puts the system prompt before `messages`. Ollama's API takes the same form.
pub fn after_system(prompt: &Prompt, messages: Vec<Value>) -> Vec<Value> {
    let system = Some(&prompt.system).filter(|text| !text.is_empty());
    let system = system.map(|text| json!({ "role": "system", "content": text }));
    system.into_iter().chain(messages).collect()
}

fn messages(turns: &[Turn], quirks: Quirks) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in turns {
        match turn {
            Turn::Assistant(reply) => messages.push(encode_assistant(reply, quirks)),
            Turn::User(user) => {
                messages.extend(user.answers.iter().map(|answer| {
                    json!({ "role": "tool", "tool_call_id": answer.id, "content": answer.output })
                }));
                if user.has_message() {
                    if quirks.strict_history && !user.answers.is_empty() {
                        let filler = Reply { text: FILLER_REPLY.into(), ..Reply::default() };
                        messages.push(encode_assistant(&filler, quirks));
                    }
                    messages.push(encode_user(user));
                }
            }
        }
    }
    messages
}

fn encode_user(user: &UserTurn) -> Value {
    if user.images.is_empty() {
        return json!({ "role": "user", "content": user.text() });
    }
    let texts = user.texts.iter().map(|text| json!({ "type": "text", "text": text }));
    let images = user.images.iter();
    let images =
        images.map(|image| json!({ "type": "image_url", "image_url": { "url": data_url(image) } }));
    json!({ "role": "user", "content": texts.chain(images).collect::<Vec<_>>() })
}

fn encode_assistant(reply: &Reply, quirks: Quirks) -> Value {
    let text = Some(&reply.text).filter(|text| !text.trim().is_empty());
    let mut message = json!({ "role": "assistant", "content": text });
    if quirks.wants_reasoning {
        message["reasoning_content"] = "".into();
    }
    let mut calls = Vec::new();
    for part in layout::parts(reply) {
        match part {
            Part::Kept(Value::Object(mut fields)) => {
                // OpenRouter's details hold the same text.
                if quirks.no_reasoning_field || fields.contains_key("reasoning_details") {
                    fields.shift_remove("reasoning");
                }
                for (name, value) in fields {
                    let is_text = REASONING.contains(&name.as_str());
                    message[name] = if is_text { reply.reasoning.as_str().into() } else { value };
                }
            }
            Part::Call(call, extra) => {
                let function =
                    json!({ "name": call.name, "arguments": call.arguments.to_string() });
                let call = with_function(json!({ "id": call.id, "type": "function" }), function);
                calls.push(merged(call, &extra));
            }
            Part::Kept(_) | Part::Text(..) => {}
        }
    }
    if quirks.wants_signature
        && let Some(Value::Object(first)) = calls.first_mut()
    {
        let unsigned = json!({ "google": { "thought_signature": PLACEHOLDER_SIGNATURE } });
        first.entry("extra_content").or_insert(unsigned);
    }
    set_list(&mut message, "tool_calls", calls);
    message
}

fn add_cache_breakpoint(message: &mut Value) {
    let content = &mut message["content"];
    if content.is_string() {
        *content = json!([{ "type": "text", "text": content }]);
    }
    if let Some(last) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
        last["cache_control"] = json!({ "type": "ephemeral" });
    }
}

/// Records the tokens and the cost in `usage`, unless it is not a usage report.
pub fn read_usage(usage: &Value, builder: &mut ReplyBuilder) {
    if !usage["prompt_tokens"].is_u64() {
        return;
    }
    let (input, details) = (usage["prompt_tokens"].count(), &usage["prompt_tokens_details"]);
    builder.usage = Some(Usage {
        input,
        // Some servers leave reasoning out of the completion's count, but not out of the total.
        output: usage["completion_tokens"]
            .count()
            .max(usage["total_tokens"].count().saturating_sub(input)),
        cached: details["cached_tokens"].count().max(usage["prompt_cache_hit_tokens"].count()),
    });
    // LiteLLM passes on Anthropic's name.
    builder.cache_writes =
        details["cache_write_tokens"].count().max(usage["cache_creation_input_tokens"].count());
    builder.cost = reported_cost(usage);
}

/// Returns the cost in US dollars that OpenRouter reports. With the user's own vendor key, `cost`
/// is only OpenRouter's fee, so what the vendor bills is added.
pub fn reported_cost(usage: &Value) -> Option<f64> {
    let upstream = match usage["is_byok"] == true {
        true => usage["cost_details"]["upstream_inference_cost"].as_f64()?,
        false => 0.0,
    };
    Some(usage["cost"].as_f64()? + upstream)
}

/// Adds a delta's reasoning to the reply, and keeps the fields in which the server wants it back.
fn read_reasoning(delta: &Value, builder: &mut ReplyBuilder) {
    let field = REASONING.into_iter().find(|&name| !delta[name].text().is_empty());
    let details = &delta["reasoning_details"];
    builder.reasoning(field.map_or("", |name| delta[name].text()));
    if field.is_none() && !details.is_array() {
        return;
    }
    if builder.last_kept_block().is_none() {
        builder.keep_block(json!({}));
    }
    let Some(Value::Object(fields)) = builder.last_kept_block() else { return };
    if let Some(name) = field {
        // The empty field only records that the server uses it. The reply's reasoning is filled in
        // when the message is sent back.
        fields.insert(name.into(), "".into());
    }
    if details.is_array()
        && let Value::Array(kept) = fields.entry("reasoning_details").or_insert(json!([]))
    {
        details.items().iter().for_each(|detail| merge_detail(kept, detail));
    }
}

/// Adds `detail` to the last block of reasoning if it continues that block, or else as a new block.
/// A block is complete once it has its signature, which comes in a late fragment.
fn merge_detail(kept: &mut Vec<Value>, detail: &Value) {
    let continues = |last: &&mut Value| {
        matches!(detail["type"].text(), "reasoning.text" | "reasoning.summary")
            && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
            && last["signature"].text().is_empty()
    };
    let Some(last) = kept.last_mut().filter(continues) else { return kept.push(detail.clone()) };
    for (key, value) in detail.as_object().into_iter().flatten() {
        match (key.as_str(), &mut last[key]) {
            ("text" | "summary", Value::String(text)) => text.push_str(value.text()),
            (_, field) if !value.is_null() => *field = value.clone(),
            _ => {}
        }
    }
}
