//! What the real services reject.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::Received;
use super::formats::Format;

type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($why:tt)*) => {
        if !$condition {
            return Err(format!($($why)*));
        }
    };
}

pub fn check(format: Format, request: &Received) -> Verdict {
    check_tools(format, &request.body)?;
    let mut calls = Calls::default();
    match format {
        Format::Chat | Format::Ollama => chat(format, &request.body, &mut calls),
        Format::Responses => responses(request, &mut calls),
        Format::Anthropic => anthropic(request, &mut calls),
        Format::Google => google(request, &mut calls),
    }?;
    calls.settled()
}

/// Signs `thought` for the model. Anthropic also binds it to the system prompt, the tools and the
/// messages before `position`.
pub fn signature(format: Format, request: &Received, position: usize, thought: &str) -> String {
    let (body, mut hasher) = (&request.body, DefaultHasher::new());
    match format {
        Format::Google => request.path.hash(&mut hasher),
        Format::Anthropic => {
            let earlier = items(&body["messages"]).iter().take(position);
            for part in [&body["model"], &body["system"], &body["tools"]].into_iter().chain(earlier)
            {
                without_cache_marks(part).to_string().hash(&mut hasher);
            }
            thought.hash(&mut hasher);
        }
        _ => body["model"].hash(&mut hasher),
    }
    format!("signed{:x}", hasher.finish())
}

/// `value` as a prompt cache compares it.
pub fn without_cache_marks(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_cache_marks).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| *key != "cache_control");
            kept.map(|(key, value)| (key.clone(), without_cache_marks(value))).collect()
        }
        other => other.clone(),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_word(word: &str) -> bool {
    (1..=64).contains(&word.len())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn holds_object(arguments: &Value) -> bool {
    serde_json::from_str::<Value>(text(arguments)).is_ok_and(|value| value.is_object())
}

/// Pairs calls with their results.
#[derive(Default)]
struct Calls {
    seen: HashSet<String>,
    open: Vec<String>,
}

impl Calls {
    fn call(&mut self, id: &str, name: &Value) -> Verdict {
        require!(is_word(text(name)), "invalid function name {name}");
        require!(!id.is_empty() && self.seen.insert(id.into()), "the id {id:?} is not unique");
        self.open.push(id.into());
        Ok(())
    }

    fn result(&mut self, id: &str) -> Verdict {
        require!(self.open.iter().any(|open| open == id), "the result {id:?} follows no call");
        self.open.retain(|open| open != id);
        Ok(())
    }

    fn settled(&self) -> Verdict {
        require!(self.open.is_empty(), "the calls {:?} have no results after them", self.open);
        Ok(())
    }
}

fn check_tools(format: Format, body: &Value) -> Verdict {
    require!(body.get("tools").is_none_or(|tools| !items(tools).is_empty()), "an empty tool list");
    let tools = body["tools"][0].get("functionDeclarations").unwrap_or(&body["tools"]);
    for (index, tool) in items(tools).iter().enumerate() {
        let tool = tool.get("function").unwrap_or(tool);
        let keys = ["parameters", "input_schema", "parametersJsonSchema"];
        let schema = keys.iter().find_map(|key| tool.get(key)).unwrap_or(&Value::Null);
        let is_union = ["anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some());
        let place = match format {
            Format::Google => format!("tools[0].function_declarations[{index}]"),
            Format::Anthropic => format!("tools.{index}"),
            _ => format!("tools[{index}]"),
        };
        require!(is_word(text(&tool["name"])), "{place}.name does not match the pattern");
        require!(tool.get("grammar").is_none(), "Unknown parameter: '{place}.grammar'");
        if tool["type"] == "custom" {
            custom_tool(format, body, tool)?;
            continue;
        }
        require!(
            schema["type"] == "object" && !is_union,
            "{place}: the root must be a plain object"
        );
    }
    Ok(())
}

fn custom_tool(format: Format, body: &Value, tool: &Value) -> Verdict {
    let is_trained = ["gpt-5", "gpt-6", "codex"].iter().any(|it| text(&body["model"]).contains(it));
    require!(format == Format::Responses && is_trained, "Invalid value: 'custom'");
    for field in ["parameters", "strict"] {
        require!(tool.get(field).is_none(), "Unknown parameter of a custom tool: '{field}'");
    }
    let grammar = &tool["format"];
    let is_lark = grammar["type"] == "grammar" && grammar["syntax"] == "lark";
    require!(is_lark && text(&grammar["definition"]).contains("start:"), "Invalid lark grammar");
    Ok(())
}

/// Models named `mistral…` and `deepseek…` get their vendors' further rules.
fn chat(format: Format, body: &Value, calls: &mut Calls) -> Verdict {
    let is_mistral = text(&body["model"]).starts_with("mistral");
    let is_deepseek = text(&body["model"]).starts_with("deepseek");
    let mut previous = "";
    for message in items(&body["messages"]) {
        let role = text(&message["role"]);
        let may_follow: &[&str] = match role {
            "system" => &[""],
            "user" if is_mistral => &["", "system", "assistant"],
            "user" => &["", "system", "assistant", "tool"],
            "assistant" => &["user", "tool"],
            _ => &["assistant", "tool"],
        };
        require!(
            may_follow.contains(&previous),
            "Unexpected role '{role}' after role '{previous}'"
        );
        previous = role;
        if role == "tool" {
            calls.result(text(&message["tool_call_id"]))?;
            continue;
        }
        calls.settled()?;
        let has_more = ["tool_calls", "images"].iter().any(|key| !items(&message[key]).is_empty());
        let is_empty = message["content"].is_null() || message["content"] == "";
        require!(has_more || !is_empty, "a message of the {role} is empty");
        for call in items(&message["tool_calls"]) {
            let (id, arguments) = (text(&call["id"]), &call["function"]["arguments"]);
            calls.call(id, &call["function"]["name"])?;
            if format == Format::Ollama {
                require!(arguments.is_object(), "arguments must be an object");
                continue;
            }
            require!(holds_object(arguments), "arguments must be an object in a string");
            require!(id.len() <= 40, "the id {id} is too long");
            let is_short = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
            require!(is_short || !is_mistral, "Tool call id was {id} but must have a length of 9");
            let reasons = message["reasoning_content"].is_string();
            require!(reasons || !is_deepseek, "The `reasoning_content` must be passed back");
        }
    }
    require!(
        matches!(previous, "user" | "tool"),
        "the last message must be the user's or a tool's"
    );
    Ok(())
}

fn responses(request: &Received, calls: &mut Calls) -> Verdict {
    let input = items(&request.body["input"]);
    require!(!input.is_empty(), "the input is empty");
    for (position, item) in input.iter().enumerate() {
        for (kind, prefix) in [("function_call", "fc"), ("custom_tool_call", "ctc")] {
            let fits = item["id"].as_str().is_none_or(|id| id.starts_with(prefix));
            require!(fits || item["type"] != kind, "Expected an ID that begins with '{prefix}'");
        }
        match text(&item["type"]) {
            "reasoning" => {
                let expected = signature(Format::Responses, request, position, "");
                require!(
                    item["encrypted_content"] == expected,
                    "The encrypted content could not be verified"
                );
                let next = input.get(position + 1).unwrap_or(&Value::Null);
                let is_followed =
                    text(&next["type"]).ends_with("_call") || next["role"] == "assistant";
                require!(
                    is_followed,
                    "Item of type 'reasoning' was provided without its required following item"
                );
            }
            "function_call" => {
                require!(text(&item["call_id"]).len() <= 64, "call_id is too long");
                require!(
                    holds_object(&item["arguments"]),
                    "arguments must be an object in a string"
                );
                calls.call(text(&item["call_id"]), &item["name"])?;
            }
            "custom_tool_call" => {
                let is_bare = item["input"].is_string() && item.get("arguments").is_none();
                require!(is_bare, "Missing required parameter: 'input[{position}].input'");
                calls.call(text(&item["call_id"]), &item["name"])?;
            }
            kind @ ("function_call_output" | "custom_tool_call_output") => {
                let (id, kind) = (&item["call_id"], kind.trim_end_matches("_output"));
                let has_call = input.iter().any(|it| it["type"] == kind && it["call_id"] == *id);
                require!(has_call, "No {kind} found for the output {id}");
                calls.result(text(id))?;
            }
            _ if item["role"] == "user" => calls.settled()?,
            _ => {}
        }
    }
    Ok(())
}

fn anthropic(request: &Received, calls: &mut Calls) -> Verdict {
    let (body, messages) = (&request.body, items(&request.body["messages"]));
    require!(request.headers.contains_key("anthropic-version"), "anthropic-version is required");
    let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
    require!(body["max_tokens"].as_u64() > Some(budget), "max_tokens is missing or too low");
    require!(body.to_string().matches("\"cache_control\":").count() <= 4, "too many cache marks");
    require!(
        messages.last().is_some_and(|last| last["role"] == "user"),
        "the user must speak last"
    );
    for (position, message) in messages.iter().enumerate() {
        require!(!items(&message["content"]).is_empty(), "messages.{position} is empty");
        for block in items(&message["content"]) {
            match text(&block["type"]) {
                "thinking" => {
                    let expected =
                        signature(Format::Anthropic, request, position, text(&block["thinking"]));
                    require!(
                        block["signature"] == expected,
                        "Invalid `signature`: the block is bound to a different conversation"
                    );
                }
                "tool_use" => {
                    require!(body.get("tools").is_some(), "tool_use blocks need a tool list");
                    require!(is_word(text(&block["id"])), "tool_use.id does not match the pattern");
                    require!(block["input"].is_object(), "tool_use.input must be an object");
                    calls.call(text(&block["id"]), &block["name"])?;
                }
                "tool_result" => calls.result(text(&block["tool_use_id"]))?,
                "text" => {
                    require!(!text(&block["text"]).trim().is_empty(), "a text block is blank")
                }
                _ => {}
            }
            if message["role"] == "user" && block["type"] != "tool_result" {
                calls.settled()?;
            }
        }
        if message["role"] == "user" {
            calls.settled()?;
        }
    }
    Ok(())
}

fn google(request: &Received, calls: &mut Calls) -> Verdict {
    let contents = items(&request.body["contents"]);
    let signed = signature(Format::Google, request, 0, "");
    require!(contents.len() % 2 == 1, "the user must speak first and last");
    for (position, content) in contents.iter().enumerate() {
        let parts = items(&content["parts"]);
        require!(content["role"] == ["user", "model"][position % 2], "roles must take turns");
        require!(!parts.is_empty(), "contents[{position}].parts is empty");
        for signature in parts.iter().filter_map(|part| part["thoughtSignature"].as_str()) {
            let is_valid = signature == signed || signature == "skip_thought_signature_validator";
            require!(is_valid, "Corrupted thought signature");
        }
        // Calls and results are paired by name and order.
        let key = |step: usize, index: usize, name: &Value| format!("{step} {index} {name}");
        for (index, part) in
            parts.iter().filter(|part| part["functionCall"].is_object()).enumerate()
        {
            let (call, is_signed) = (&part["functionCall"], part["thoughtSignature"].is_string());
            require!(index > 0 || is_signed, "Function call is missing a thought_signature");
            require!(call["args"].is_object(), "args must be an object");
            calls.call(&key(position + 1, index, &call["name"]), &call["name"])?;
        }
        for (index, result) in
            parts.iter().filter_map(|part| part.get("functionResponse")).enumerate()
        {
            calls.result(&key(position, index, &result["name"]))?;
        }
        if content["role"] == "user" {
            calls.settled()?;
        }
    }
    Ok(())
}
