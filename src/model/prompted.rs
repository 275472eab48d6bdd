//! Tools for a model without tool calling: the prompt describes them, and the model replies in
//! JSON.
//!
//! A reply is either `{"name": …, "arguments": …}` or `{"answer": "…"}`, and is held to that by a
//! JSON Schema where the server supports one. This file rewrites the request, and `inline_tags` and
//! `text_calls` read the reply. Such models tend to be small, so much here guards against their
//! usual mistakes.

use std::mem;

use serde_json::{Value, json};

use super::RULES;
use super::history::{Turn, UserTurn};
use super::wire::Prompt;
use crate::protocol::{Reply, ToolSpec};
use crate::util::json::Lenient;

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/tools.md");
const EXAMPLES: &str = include_str!("../../assets/prompts/examples.md");
const AFTER_EXAMPLES: &str = "That was practice. This is the real project.";
/// Follows each successful result. Without the reminder, a weak model goes on calling tools long
/// after its work is done.
const REMINDER: &str = "\n\nIf the task is now done, reply with {\"answer\": \"…\"}.";

/// The pattern for `path` arguments, which keeps a model from inventing a home folder in front of a
/// path.
const RELATIVE_PATH: &str = r#"^[^/"\\\n][^"\\\n]*$"#;

/// Moves the tools into the system prompt, and their calls and results into the turns' text. If the
/// prompt has no tools, only the calls and results are rewritten.
pub fn rewrite(prompt: &mut Prompt) {
    let tools = mem::take(&mut prompt.tools);
    if tools.is_empty() {
        return flatten(&mut prompt.encoded.history.turns, false);
    }
    let barred = failed_twice(prompt.turns());
    prompt.reply_schema =
        Some(reply_schema(tools.iter().filter(|tool| Some(&*tool.name) != barred)));
    flatten(&mut prompt.encoded.history.turns, true);

    // The text that all conversations share comes first, where a local server has it cached. The
    // rest of the system prompt moves behind the examples, into the first real turn.
    let list: Vec<_> = tools.iter().map(describe).collect();
    let mut project_prompt =
        mem::replace(&mut prompt.system, format!("{INSTRUCTIONS}\n{}", list.join("\n")));
    let rules = format!("\n\n{}", RULES.trim());
    if project_prompt.contains(&rules) {
        project_prompt = project_prompt.replacen(&rules, "", 1);
        prompt.system += &rules;
    }
    if let Some(Turn::User(first)) = prompt.encoded.history.turns.first_mut() {
        first.texts.insert(0, format!("{AFTER_EXAMPLES}\n\n{project_prompt}"));
    }
    prompt.encoded.history.turns.splice(..0, examples());
}

/// Returns a made-up opening for the conversation. A weak model imitates turns that it seems to
/// have taken far better than it obeys rules.
fn examples() -> impl Iterator<Item = Turn> {
    EXAMPLES.trim_end().split("\n---\n").enumerate().map(|(index, text)| match index % 2 {
        0 => Turn::User(UserTurn { texts: vec![text.into()], ..UserTurn::default() }),
        _ => Turn::Assistant(Reply { text: text.into(), ..Reply::default() }),
    })
}

/// Returns the tool whose last two calls were identical, if the latest one failed. That tool is
/// left out of the next reply's schema, as a weak model would repeat the call whatever it is told.
fn failed_twice(turns: &[Turn]) -> Option<&str> {
    let [.., Turn::Assistant(first), _, Turn::Assistant(second), Turn::User(said)] = turns else {
        return None;
    };
    let ([first], [second], [answer]) = (&first.calls[..], &second.calls[..], &said.answers[..])
    else {
        return None;
    };
    let is_repeat = (&first.name, &first.arguments) == (&second.name, &second.arguments);
    (is_repeat && !answer.ok).then_some(&second.name)
}

/// Rewrites calls and results as plain text. With `answers_in_json`, earlier final replies are also
/// wrapped as `{"answer": …}`, so that the history shows only the form that is asked for.
fn flatten(turns: &mut [Turn], answers_in_json: bool) {
    for turn in turns {
        match turn {
            Turn::User(said) => {
                // A weak model heeds the end of a turn most, so the request moves behind its files.
                if answers_in_json {
                    // Each request that is moved to the end shifts the later ones down by one.
                    for (moved, at) in mem::take(&mut said.requests).into_iter().enumerate() {
                        let request = said.texts.remove(at - moved);
                        said.texts.push(format!("Request: {request}"));
                    }
                }
                let results = said.answers.drain(..).map(|answer| {
                    let outcome = if answer.ok { "Result" } else { "Error" };
                    let next = if answer.ok && answers_in_json { REMINDER } else { "" };
                    format!("{outcome} of {}:\n{}{next}", answer.name, answer.output)
                });
                said.texts.splice(..0, results);
            }
            Turn::Assistant(reply) => {
                let calls = reply.calls.drain(..);
                let mut lines: Vec<_> = calls
                    .map(|call| {
                        json!({ "name": call.name, "arguments": call.arguments }).to_string()
                    })
                    .collect();
                if lines.is_empty() && answers_in_json {
                    lines.push(json!({ "answer": reply.text }).to_string());
                } else if !reply.text.trim().is_empty() {
                    lines.insert(0, reply.text.trim_end().into());
                }
                (reply.text, reply.opaque) = (lines.join("\n"), None);
            }
        }
    }
}

/// Returns a tool's entry in the system prompt.
fn describe(tool: &ToolSpec) -> String {
    let mut text = format!("- {} {}: {}", tool.name, shorthand(&tool.parameters), tool.description);
    for (name, property) in tool.parameters["properties"].as_object().into_iter().flatten() {
        if let Some(description) = property["description"].as_str() {
            text.push_str(&format!("\n  {name}: {description}"));
        }
    }
    text
}

/// Writes a schema in the shorthand that models know from TypeScript:
/// `{path: string, n?: integer}`.
fn shorthand(schema: &Value) -> String {
    let either = |options: &Value, show: fn(&Value) -> String| {
        options.items().iter().map(show).collect::<Vec<_>>().join(" | ")
    };
    if let Some(properties) = schema["properties"].as_object() {
        let fields = properties.iter().map(|(name, property)| {
            let is_required = schema["required"].items().iter().any(|required| required == name);
            format!("{name}{}: {}", if is_required { "" } else { "?" }, shorthand(property))
        });
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    } else if let Some(values) = schema.get("enum") {
        either(values, Value::to_string)
    } else if let Some(options) = schema.get("anyOf") {
        either(options, shorthand)
    } else if let Some(items) = schema.get("items") {
        format!("[{}]", shorthand(items))
    } else {
        schema["type"].as_str().unwrap_or("any").into()
    }
}

/// Returns a JSON Schema that allows either one call to one of `tools` or a final answer.
fn reply_schema<'a>(tools: impl Iterator<Item = &'a ToolSpec>) -> Value {
    let object = |properties: Value, required: &[&str]| {
        json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        })
    };
    let calls = tools.map(|tool| {
        let mut arguments = tool.parameters.clone();
        let path = arguments.pointer_mut("/properties/path").and_then(Value::as_object_mut);
        // An MCP server's tool may need an absolute path.
        if let Some(path) = path.filter(|_| !tool.name.starts_with(ToolSpec::MCP_PREFIX)) {
            path.insert("pattern".into(), RELATIVE_PATH.into());
        }
        let properties = json!({ "name": { "enum": [tool.name] }, "arguments": arguments });
        object(properties, &["name", "arguments"])
    });
    let answer = object(json!({ "answer": { "type": "string" } }), &["answer"]);
    json!({ "anyOf": calls.chain([answer]).collect::<Vec<_>>() })
}
