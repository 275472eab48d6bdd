//! Tools for a model without tool calling: the prompt describes them, and it replies in JSON.

use std::mem;

use serde_json::{Value, json};

use super::RULES;
use super::history::{Said, Turn};
use super::wire::Prompt;
use crate::protocol::{Message, Reply, ToolSpec};
use crate::util::json::Lenient;

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/tools.md");
const EXAMPLES: &str = include_str!("../../assets/prompts/examples.md");
const AFTER_EXAMPLES: &str = "That was practice. This is the real project.";
/// Without it, a weak model goes on calling tools long after its work is done.
const REMINDER: &str = "\n\nIf the task is now done, reply with {\"answer\": \"…\"}.";

/// Held to this, a model cannot invent a home folder in front of a path.
const RELATIVE_PATH: &str = r#"^[^/"\\\n][^"\\\n]*$"#;

/// Moves the tools into the system prompt, and their calls and results into the text.
pub fn rewrite(prompt: &mut Prompt) {
    let tools = mem::take(&mut prompt.tools);
    if tools.is_empty() {
        return flatten(&mut prompt.turns, false);
    }
    let barred = failed_twice(&prompt.turns);
    prompt.format = Some(reply_schema(tools.iter().filter(|tool| Some(&*tool.name) != barred)));
    flatten(&mut prompt.turns, true);

    // What every conversation shares comes first, where a local server has it cached.
    let list: Vec<_> = tools.iter().map(describe).collect();
    let mut own = mem::replace(&mut prompt.system, format!("{INSTRUCTIONS}\n{}", list.join("\n")));
    let rules = format!("\n\n{}", RULES.trim());
    if own.contains(&rules) {
        own = own.replacen(&rules, "", 1);
        prompt.system += &rules;
    }
    if let Some(Turn::User(first)) = prompt.turns.first_mut() {
        first.texts.insert(0, format!("{AFTER_EXAMPLES}\n\n{own}"));
    }
    prompt.turns.splice(..0, examples());
}

/// A weak model follows turns that it seems to have taken far better than it follows rules.
fn examples() -> impl Iterator<Item = Turn> {
    EXAMPLES.trim_end().split("\n---\n").enumerate().map(|(index, text)| match index % 2 {
        0 => Turn::User(Said { texts: vec![text.into()], ..Said::default() }),
        _ => Turn::Assistant(Reply { text: text.into(), ..Reply::default() }),
    })
}

/// The tool whose last two calls were the same and failed. A weak model would go on like that
/// whatever it is told.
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

fn flatten(turns: &mut [Turn], answers_in_json: bool) {
    for turn in turns {
        match turn {
            Turn::User(said) => {
                // A weak model attends to the end, which would be the files that came with a request.
                if answers_in_json {
                    let requests: Vec<_> =
                        said.texts.extract_if(.., |text| is_request(text)).collect();
                    said.texts.extend(requests.iter().map(|request| format!("Request: {request}")));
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

/// Whether the user wrote this, and not Belay.
fn is_request(text: &str) -> bool {
    let heading = text.lines().next().unwrap_or_default();
    let is_file = heading.starts_with(Message::MENTIONED) && heading.ends_with(':');
    !(is_file || text.starts_with(Message::ATTACHED) || text.starts_with(Message::NOTE))
}

fn describe(tool: &ToolSpec) -> String {
    let mut text = format!("- {} {}: {}", tool.name, shape(&tool.parameters), tool.description);
    for (name, property) in tool.parameters["properties"].as_object().into_iter().flatten() {
        if let Some(description) = property["description"].as_str() {
            text.push_str(&format!("\n  {name}: {description}"));
        }
    }
    text
}

/// A schema in the shorthand that models know from TypeScript.
fn shape(schema: &Value) -> String {
    let either = |options: &Value, show: fn(&Value) -> String| {
        options.items().iter().map(show).collect::<Vec<_>>().join(" | ")
    };
    if let Some(properties) = schema["properties"].as_object() {
        let fields = properties.iter().map(|(name, property)| {
            let is_required = schema["required"].items().iter().any(|required| required == name);
            format!("{name}{}: {}", if is_required { "" } else { "?" }, shape(property))
        });
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    } else if let Some(values) = schema.get("enum") {
        either(values, Value::to_string)
    } else if let Some(options) = schema.get("anyOf") {
        either(options, shape)
    } else if let Some(items) = schema.get("items") {
        format!("[{}]", shape(items))
    } else {
        schema["type"].as_str().unwrap_or("any").into()
    }
}

/// A JSON Schema that allows one call or an answer.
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
        // An MCP server's tool may need an absolute one.
        if let Some(path) = path.filter(|_| !tool.name.starts_with(ToolSpec::MCP_PREFIX)) {
            path.insert("pattern".into(), RELATIVE_PATH.into());
        }
        let properties = json!({ "name": { "enum": [tool.name] }, "arguments": arguments });
        object(properties, &["name", "arguments"])
    });
    let answer = object(json!({ "answer": { "type": "string" } }), &["answer"]);
    json!({ "anyOf": calls.chain([answer]).collect::<Vec<_>>() })
}
