//! Anthropic's Messages API.

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Lookup, MAX_PAGES, Prompt, Quirks, WireFormat, set_list, vertex};
use crate::model::Stop;
use crate::model::api::Api;
use crate::model::catalogue::{Level, ModelMetadata, Thinking};
use crate::model::history::{Turn, UserTurn};
use crate::model::layout::{self, Part};
use crate::model::reply::{CallFragment, ReplyBuilder};
use crate::protocol::{Image, Reply, ToolSpec};
use crate::util::json::Lenient;

/// The usual output limit, which the API requires. It is modest because older models count it
/// against the context window.
const OUTPUT: u64 = 32_000;
/// The output limit for models that take an effort level, whose reasoning counts as output.
const OUTPUT_WITH_LEVELS: u64 = 64_000;
/// The smallest thinking budget that the API accepts.
const MIN_BUDGET: u64 = 1024;

/// The format of `POST /v1/messages`.
pub struct Anthropic;

impl WireFormat for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-api-key", "")
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn encode_turns(&self, _: &Prompt, turns: &[Turn]) -> Vec<Value> {
        turns.iter().map(message).collect()
    }

    fn encode(&self, api: &Api, prompt: &Prompt, mut messages: Vec<Value>) -> (Url, Value) {
        let ModelMetadata { thinking, max_output, .. } = prompt.metadata;
        let wanted = if thinking == Some(Thinking::Levels) { OUTPUT_WITH_LEVELS } else { OUTPUT };
        let max_tokens =
            api.endpoint.max_output.unwrap_or(wanted.min(max_output.unwrap_or(OUTPUT)));
        let mut system = Vec::from_iter((!prompt.system.is_empty()).then(|| text(&prompt.system)));
        if !prompt.quirks.no_cache_marks {
            // Cache breakpoints go on the system prompt and the last two user turns. The earlier
            // turn ended the previous request, and needs its own because the API looks back only
            // twenty blocks from a breakpoint.
            let users = messages.iter_mut().rev().step_by(2).take(2);
            let ends = users.filter_map(|user| user["content"].as_array_mut()?.last_mut());
            for block in ends.chain(&mut system) {
                block["cache_control"] = json!({ "type": "ephemeral" });
            }
        }
        let mut body =
            json!({ "model": api.endpoint.model, "max_tokens": max_tokens, "stream": true });
        set_list(&mut body, "system", system);
        set_list(&mut body, "tools", prompt.tools.iter().map(|it| tool(it, prompt.quirks)));
        set_list(&mut body, "messages", messages);
        match (thinking, prompt.level) {
            (Some(Thinking::Budget), Some(level)) => {
                let budget = level.budget().min(max_tokens / 4 * 3);
                if budget >= MIN_BUDGET && may_begin_thinking(prompt.turns()) {
                    body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
                }
            }
            (Some(Thinking::Levels), level) | (None, level @ Some(_)) => {
                body["thinking"] = json!({ "type": "adaptive", "display": "summarized" });
                if let Some(level) = level {
                    body["output_config"] = json!({ "effort": level });
                }
            }
            _ => {}
        }
        address(api, body)
    }

    fn decode<'a>(&self, event: &'a Value, builder: &mut ReplyBuilder) -> Result<(), &'a str> {
        let (block, delta, index) =
            (&event["content_block"], &event["delta"], event["index"].as_u64());
        match (event["type"].text(), block["type"].text(), delta["type"].text()) {
            ("message_start", ..) => read_usage(&event["message"]["usage"], builder),
            (_, "text", _) => builder.text(block["text"].text()),
            (_, "thinking" | "redacted_thinking", _) => {
                builder.keep_block(block.clone());
                builder.reasoning(block["thinking"].text());
            }
            (_, "tool_use", _) => {
                // Anthropic starts with an empty input; its imitators may give all of it here.
                let input = block["input"].as_object().filter(|input| !input.is_empty());
                let arguments = &input.map(|input| json!(input).to_string()).unwrap_or_default();
                let (id, name) = (block["id"].text(), block["name"].text());
                builder.begin_call(CallFragment { index, id, name, arguments });
            }
            (_, _, "text_delta") => builder.text(delta["text"].text()),
            (_, _, "input_json_delta") => {
                builder.append_arguments(index, delta["partial_json"].text())
            }
            (_, _, "signature_delta") => extend_thinking(builder, "signature", delta),
            (_, _, "thinking_delta") => {
                builder.reasoning(delta["thinking"].text());
                extend_thinking(builder, "thinking", delta);
            }
            ("message_delta", ..) => {
                read_usage(&event["usage"], builder);
                builder.stop = match delta["stop_reason"].text() {
                    "" => builder.stop.take(),
                    "max_tokens" | "model_context_window_exceeded" => Some(Stop::Length),
                    reason @ "refusal" => {
                        let [category, explanation] =
                            ["category", "explanation"].map(|it| delta["stop_details"][it].text());
                        Some(Stop::refusal(&[reason, category, explanation]))
                    }
                    reason @ "schema_enforcement_failed" => return Err(reason),
                    _ => Some(Stop::End),
                };
            }
            ("message_stop", ..) => builder.close(),
            _ => {}
        }
        Ok(())
    }

    fn list<'a>(&self, api: &'a Api) -> Lookup<'a, Vec<(String, ModelMetadata)>> {
        Box::pin(async {
            let (mut models, mut after) = (Vec::new(), None::<String>);
            for _ in 0..MAX_PAGES {
                let mut url = api.url("models");
                let cursor = after.map(|id| ("after_id", id));
                url.query_pairs_mut().append_pair("limit", "1000").extend_pairs(cursor);
                let page = api.fetch(url, None).await?;
                models.extend(
                    page["data"].items().iter().map(|m| (m["id"].text().into(), read_metadata(m))),
                );
                after = page["last_id"].as_str().map(String::from);
                if page["has_more"] != true || after.is_none() {
                    break;
                }
            }
            Ok(models)
        })
    }

    fn describe<'a>(&self, api: &'a Api) -> Lookup<'a, ModelMetadata> {
        let url = api.url(&format!("models/{}", api.endpoint.model));
        Box::pin(async { Ok(read_metadata(&api.fetch(url, None).await?)) })
    }
}

/// Returns the URL for a request with `body`, and the body as the server there takes it.
pub fn address(api: &Api, body: Value) -> (Url, Value) {
    match vertex::serves(&api.endpoint) {
        true => vertex::address_claude(api, body),
        false => (api.url("messages"), body),
    }
}

/// Reads an entry of the Models API.
fn read_metadata(model: &Value) -> ModelMetadata {
    let can = &model["capabilities"];
    let supported = |feature: &Value| feature["supported"].as_bool();
    let types = &can["thinking"]["types"];
    let thinking = match (supported(&types["adaptive"]), supported(&types["enabled"])) {
        (Some(true), _) => Some(Thinking::Levels),
        (_, Some(true)) => Some(Thinking::Budget),
        _ => (supported(&can["thinking"]) == Some(false)).then_some(Thinking::Never),
    };
    let efforts = can["effort"].as_object().filter(|_| thinking == Some(Thinking::Levels));
    let efforts = efforts.map(|all| {
        let offered = all.iter().filter(|(_, level)| supported(level) == Some(true));
        offered.flat_map(|(name, _)| Level::deserialize(json!(name))).collect()
    });
    ModelMetadata {
        window: model["max_input_tokens"].as_u64(),
        max_output: model["max_tokens"].as_u64(),
        vision: supported(&can["image_input"]),
        thinking,
        efforts,
        ..ModelMetadata::default()
    }
}

/// Whether a thinking budget may be sent. The API refuses to turn thinking on in the middle of a
/// run of calls whose first reply had none.
fn may_begin_thinking(turns: &[Turn]) -> bool {
    let opening = turns.windows(2).rev().find_map(|pair| match pair {
        [Turn::User(user), Turn::Assistant(reply)] if user.answers.is_empty() => Some(reply),
        _ => None,
    });
    let is_mid_run = matches!(turns.last(), Some(Turn::User(user)) if !user.answers.is_empty());
    !is_mid_run || opening.is_some_and(|reply| reply.opaque.is_some())
}

fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec, quirks: Quirks) -> Value {
    let mut tool = json!({ "name": name, "description": description, "input_schema": parameters });
    if !quirks.no_eager_input {
        // Otherwise the server is silent until an argument is whole, which can take minutes.
        tool["eager_input_streaming"] = true.into();
    }
    tool
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn message(turn: &Turn) -> Value {
    match turn {
        Turn::User(user) => json!({ "role": "user", "content": encode_user(user) }),
        Turn::Assistant(reply) => {
            json!({ "role": "assistant", "content": encode_assistant(reply) })
        }
    }
}

fn encode_user(user: &UserTurn) -> Vec<Value> {
    let results = user.answers.iter().map(|answer| {
        json!({
            "type": "tool_result",
            "tool_use_id": answer.id,
            "content": answer.output,
            "is_error": !answer.ok,
        })
    });
    let images = user.images.iter().map(|Image { media_type, base64 }| {
        let source = json!({ "type": "base64", "media_type": media_type, "data": base64 });
        json!({ "type": "image", "source": source })
    });
    results.chain(images).chain(user.texts.iter().map(|it| text(it))).collect()
}

fn encode_assistant(reply: &Reply) -> Vec<Value> {
    let block = |part| match part {
        Part::Kept(thought) => thought,
        Part::Text(part, _) => text(part),
        Part::Call(call, _) => {
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments })
        }
    };
    layout::parts(reply).into_iter().map(block).collect()
}

/// Appends the delta's `field` to the same field of the latest thinking block.
fn extend_thinking(builder: &mut ReplyBuilder, field: &str, delta: &Value) {
    if let Some(Value::Object(thought)) = builder.last_kept_block()
        && let Value::String(so_far) = thought.entry(field).or_insert("".into())
    {
        so_far.push_str(delta[field].text());
    }
}

/// Updates the builder's usage from `report`. Counts are running totals, and a later report may
/// leave some out. Anthropic's `input_tokens` excludes cached tokens, while Belay's includes them.
pub fn read_usage(report: &Value, builder: &mut ReplyBuilder) {
    if !report.is_object() {
        return;
    }
    let usage = builder.usage.get_or_insert_default();
    let update = |key, old| Some(report[key].count()).filter(|&new| new > 0).unwrap_or(old);
    let fresh = update("input_tokens", usage.input - usage.cached - builder.cache_writes);
    usage.cached = update("cache_read_input_tokens", usage.cached);
    builder.cache_writes = update("cache_creation_input_tokens", builder.cache_writes);
    usage.input = fresh + usage.cached + builder.cache_writes;
    usage.output = update("output_tokens", usage.output);
}
