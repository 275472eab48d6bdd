//! Turning a call in another agent's words into one in Belay's own. The data is
//! `assets/habits.toml`.
//!
//! `Bash {command, timeout: 5000}` becomes `run_command {command, timeout: 5}`. The gate, hooks and
//! front ends see only the second form. The conversation keeps the first, since a model's reply must
//! go back to it unchanged.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::arguments::coerce;
use super::builtin::{ApplyPatch, CallTool, RunCommand};
use super::{Registry, Tool};
use crate::project::patch;
use crate::protocol::ToolCall;
use crate::util::text;

static HABITS: LazyLock<Habits> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/habits.toml")).expect("the tests read this file")
});

/// For each of Belay's arguments, its other names.
type Aliases = BTreeMap<String, Vec<String>>;
type Arguments = Map<String, Value>;

/// The content of `assets/habits.toml`, which explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Habits {
    prefixes: Vec<String>,
    remarks: Vec<String>,
    arguments: Aliases,
    tools: BTreeMap<String, ToolHabits>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ToolHabits {
    names: Vec<String>,
    arguments: Aliases,
    ignored: Vec<String>,
    milliseconds: Vec<String>,
    values: Vec<Meaning>,
}

/// What one value of a foreign argument stands for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Meaning {
    argument: String,
    is: Value,
    #[serde(default)]
    sets: Arguments,
    tool: Option<String>,
}

/// Whether an argument changes nothing, and so can be ignored by any tool.
pub fn is_remark(argument: &str) -> bool {
    HABITS.remarks.iter().any(|remark| remark == argument)
}

/// `call` with Belay's own names. What is not understood stays as it is, for the tool to refuse.
pub fn translate(call: &ToolCall, registry: &Registry) -> ToolCall {
    let given =
        HABITS.prefixes.iter().find_map(|it| call.name.strip_prefix(it)).unwrap_or(&call.name);
    let named =
        |name: &str, arguments| ToolCall { id: call.id.clone(), name: name.to_owned(), arguments };
    let Some((name, _)) = names(registry).find(|(_, known)| is_same(known, given)) else {
        return named(given, call.arguments.clone());
    };
    let mut arguments = match &call.arguments {
        Value::Object(arguments) => arguments.clone(),
        Value::String(patch) if name == ApplyPatch::NAME => {
            return named(name, json!({ "input": patch }));
        }
        other => return named(name, other.clone()),
    };
    let none = ToolHabits::default();
    let habits = HABITS.tools.get(name).unwrap_or(&none);
    let other_tool = habits.convert_values(given, &mut arguments);
    habits.rename(&mut arguments, registry.schema(name));
    if let Some(line) =
        arguments.get("command").and_then(Value::as_array).and_then(|it| command_line(it))
    {
        arguments.insert("command".to_owned(), line.into());
    }

    let meant = match name {
        CallTool::NAME => inner_call(&arguments),
        RunCommand::NAME => patch_in(&arguments).map(|patch| (ApplyPatch::NAME, patch)),
        _ => None,
    };
    match (meant, other_tool) {
        (Some((name, arguments)), _) => translate(&named(name, arguments), registry),
        (None, Some(name)) => translate(&named(name, arguments.into()), registry),
        (None, None) => named(name, arguments.into()),
    }
}

/// The tool whose name, or one of whose other names, is most like `unknown`.
pub fn nearest<'a>(unknown: &str, registry: &'a Registry) -> Option<&'a str> {
    let unknown = String::from_iter(folded(text::head(unknown, 80)));
    let likeness = |name: &str| strsim::sorensen_dice(&unknown, &String::from_iter(folded(name)));
    Some(names(registry).max_by(|a, b| likeness(a.1).total_cmp(&likeness(b.1)))?.0)
}

/// The name of the tool that another agent calls `foreign`.
pub fn own_name(foreign: &str) -> Option<&'static str> {
    let mut tools = HABITS.tools.iter();
    Some(tools.find(|(_, habits)| habits.names.iter().any(|name| is_same(name, foreign)))?.0)
}

/// Each tool that works here with a name for it. The tools' own names come first.
fn names(registry: &Registry) -> impl Iterator<Item = (&str, &str)> {
    let others = |name| HABITS.tools.get(name).into_iter().flat_map(|habits| &habits.names);
    let foreign = registry.names().flat_map(move |name| others(name).map(move |it| (name, &**it)));
    registry.names().map(|name| (name, name)).chain(foreign)
}

impl ToolHabits {
    /// Replaces the arguments whose values need converting, in a call of the tool `given`. Returns
    /// the tool that is meant, if an argument asks for another.
    fn convert_values(&self, given: &str, arguments: &mut Arguments) -> Option<&str> {
        for name in &self.milliseconds {
            let name = name.strip_prefix(given).and_then(|it| it.strip_prefix('.')).unwrap_or(name);
            if let Some(milliseconds) = arguments.get(name).and_then(Value::as_f64) {
                arguments.shift_remove(name);
                arguments
                    .insert("timeout".to_owned(), ((milliseconds / 1000.0).ceil() as u64).into());
            }
        }
        let mut other_tool = None;
        for Meaning { argument, is, sets, tool } in &self.values {
            if arguments.get(argument) == Some(is) {
                arguments.shift_remove(argument);
                for (name, value) in sets {
                    arguments.entry(name).or_insert(value.clone());
                }
                other_tool = other_tool.or(tool.as_deref());
            }
        }
        other_tool
    }

    /// Gives `arguments` the names that `schema` has for them, and drops the ignored ones. An
    /// argument that is given under two names, with two values, keeps both.
    fn rename(&self, arguments: &mut Arguments, schema: &Value) {
        let Some(fields) = schema["properties"].as_object() else { return };
        let unknown =
            Vec::from_iter(arguments.keys().filter(|it| !fields.contains_key(*it)).cloned());
        for given in unknown {
            let means = |field: &&String| {
                let aliases = [&self.arguments, &HABITS.arguments].map(|it| it.get(*field));
                aliases
                    .into_iter()
                    .flatten()
                    .flatten()
                    .chain([*field])
                    .any(|it| is_same(it, &given))
            };
            let field = fields.keys().find(means);
            let is_free =
                |field: &&String| arguments.get(*field).is_none_or(|it| *it == arguments[&given]);
            if let Some(field) = field.filter(is_free) {
                arguments.shift_remove(&given).map(|value| arguments.insert(field.clone(), value));
            } else if self.ignored.iter().any(|it| is_same(it, &given)) {
                arguments.shift_remove(&given);
            }
        }
        for (name, value) in arguments {
            if schema["properties"][name]["items"]["type"] == "object" {
                coerce(value, &schema["properties"][name]);
            }
            for item in value.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
            {
                self.rename(item, &schema["properties"][name]["items"]);
            }
        }
    }
}

fn is_same(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

/// The characters of a name, in lower case and without underscores.
fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|&c| c != '_').map(|c| c.to_ascii_lowercase())
}

/// The name and the arguments of the tool that a call of `call_tool` asks to run.
fn inner_call(arguments: &Arguments) -> Option<(&str, Value)> {
    let inner = match arguments.get("arguments") {
        Some(Value::String(json)) => serde_json::from_str(json).ok()?,
        Some(inner) => inner.clone(),
        None => arguments.clone().into_iter().filter(|(name, _)| name != "name").collect(),
    };
    Some((arguments.get("name")?.as_str()?, inner))
}

/// The shell command that runs a program with these arguments.
fn command_line(argv: &[Value]) -> Option<String> {
    let words = argv.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?;
    let is_shell =
        |program: &str| ["bash", "sh", "zsh"].iter().any(|it| Path::new(program).ends_with(it));
    match words[..] {
        [shell, "-c" | "-lc", line] if is_shell(shell) => Some(line.to_owned()),
        // No program has a space in its name, so this is a whole command.
        [line] if line.contains(' ') => Some(line.to_owned()),
        _ => shlex::try_join(words).ok(),
    }
}

/// The arguments for `apply_patch`, if those of a `run_command` run it as a program. A command that
/// does more than that is passed on whole, and `apply_patch` says what is wrong with it.
fn patch_in(arguments: &Arguments) -> Option<Value> {
    let command = arguments.get("command")?.as_str().filter(|it| it.contains(patch::BEGIN))?.trim();
    let (mut command, mut folder) =
        (command.strip_prefix("set -e\n").unwrap_or(command), String::new());
    if let Some((cd, rest)) = command.split_once(['\n', ';', '&'])
        && let [program, argument] = &shlex::split(cd).unwrap_or_default()[..]
        && program == "cd"
    {
        (command, folder) = (rest.trim_start_matches(['&', ' ', '\n']), argument.clone());
    }
    let is_program = |word: &str| is_same(word, ApplyPatch::NAME);
    let (first_line, body) = command.split_once('\n')?;
    let has_document = first_line.contains("<<") && !first_line.contains("\"<<");
    let words = match has_document {
        true => shlex::split(&first_line.replacen("<<-", "<<", 1).replacen("<<", " << ", 1)),
        false => shlex::split(command),
    };
    let words = words.or_else(|| shlex::split(command)).unwrap_or_default();
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let input = match words[..] {
        [program, "<<", tag] | ["cat", "<<", tag, "|", program] if is_program(program) => {
            body.strip_suffix(tag).unwrap_or(body)
        }
        [program, patch] if is_program(program) => patch,
        _ if command.split_once("<<")?.0.trim_end().ends_with(ApplyPatch::NAME) => command,
        _ => return None,
    };
    let workdir = Path::new(arguments.get("workdir").and_then(Value::as_str).unwrap_or_default());
    Some(match workdir.join(folder).to_str()? {
        "" => json!({ "input": input }),
        workdir => json!({ "input": input, "workdir": workdir }),
    })
}
