//! Deriving a tool's JSON schema, and parsing a model's arguments against that schema.

use anyhow::{Result, anyhow};
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{Tool, habits};
use crate::protocol::ToolSpec;
use crate::util::text;

/// A tool's arguments, as the model is shown them and as they are accepted.
#[derive(Debug)]
pub struct Schema {
    pub spec: ToolSpec,
    /// The parameters of `spec`, and those in [`Tool::UNLISTED`].
    pub accepted: Value,
}

impl Schema {
    pub fn of<T: Tool>() -> Self {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let mut accepted = settings.into_generator().into_root_schema_for::<T>().to_value();
        simplify(&mut accepted);
        let description =
            accepted.as_object_mut().and_then(|root| root.shift_remove("description"));
        let description =
            description.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        let mut parameters = accepted.clone();
        if let Some(fields) = parameters.get_mut("properties").and_then(Value::as_object_mut) {
            fields.retain(|name, _| !T::UNLISTED.contains(&name.as_str()));
        }
        let (name, grammar) = (T::NAME.to_owned(), T::GRAMMAR.map(String::from));
        Self { spec: ToolSpec { name, description, parameters, grammar }, accepted }
    }

    /// Parses a model's `arguments` for the tool `T`. Empty optional fields and losslessly
    /// convertible types are accepted. An error tells the model how to call the tool.
    pub fn parse<T: Tool>(&self, arguments: &Value) -> Result<T> {
        let Self { spec, accepted } = self;
        let wrong = |problem: &dyn std::fmt::Display| {
            let shape = describe_schema(&spec.parameters);
            anyhow!("{problem}. Nothing was run. Call {} with {shape}", spec.name)
        };
        let Some(mut fields) = arguments.as_object().cloned() else {
            return Err(wrong(&"the arguments are not a complete JSON object"));
        };
        // Models often send null or an empty string for a field that they mean to leave out.
        fields
            .retain(|name, field| !field.is_null() && (field != "" || is_required(accepted, name)));
        let mut arguments = Value::Object(T::complete(fields));
        coerce(&mut arguments, accepted);
        let unknown = unknown_fields(&arguments, accepted);
        if !unknown.is_empty() {
            let names =
                text::some_of(unknown.iter().map(|name| format!("`{}`", text::head(name, 80))), 5);
            return Err(wrong(&format!("{} does not take {names}", spec.name)));
        }
        serde_json::from_value(arguments).map_err(|error| wrong(&error))
    }
}

/// Cuts a schema down to the subset that every provider takes, and that costs fewest tokens.
fn simplify(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| {
        ["type", "description", "properties", "required", "items", "enum"].contains(&&**keyword)
            && *value != ""
    });
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            // `["string", "null"]` says no more than leaving it out of `required` does.
            ("type", value @ Value::Array(_)) => *value = value[0].take(),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(simplify),
            ("items", items) => simplify(items),
            _ => {}
        }
    }
}

/// The fields of `value` that `schema` does not have, at any depth. Such a field is an error,
/// because ignoring one such as `dry_run` would do something other than what the model asked.
fn unknown_fields<'a>(value: &'a Value, schema: &Value) -> Vec<&'a str> {
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) => {
            items.iter().flat_map(|item| unknown_fields(item, &schema["items"])).collect()
        }
        (Value::Object(fields), Some(known)) => {
            let unknown = |(name, field): (&'a String, &'a Value)| match known.get(name) {
                Some(schema) => unknown_fields(field, schema),
                None if field.is_null() || habits::is_remark(name) => Vec::new(),
                None => vec![name.as_str()],
            };
            fields.iter().flat_map(unknown).collect()
        }
        _ => Vec::new(),
    }
}

/// Converts `value` to the type that `schema` wants, where that loses nothing. For example, `"3"`
/// becomes `3` for an integer, and `"a"` becomes `["a"]` for an array.
pub fn coerce(value: &mut Value, schema: &Value) {
    let wanted = schema["type"].as_str().unwrap_or_default();
    let converted = match (&*value, wanted) {
        (Value::String(_), "string" | "") => None,
        (Value::String(text), _) => match (serde_json::from_str(text), wanted) {
            (Ok(list @ Value::Array(_)), "array") => Some(list),
            (_, "array") if !text.starts_with('[') => Some(Value::Array(vec![value.clone()])),
            (parsed, _) => parsed.ok(),
        },
        (Value::Number(_) | Value::Bool(_), "string") => Some(value.to_string().into()),
        (Value::Number(number), "integer") if number.is_f64() => {
            number.as_f64().filter(|n| n.fract() == 0.0).map(|n| (n as i64).into())
        }
        _ => None,
    };
    if let Some(converted) = converted {
        *value = converted;
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, &schema["items"])),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| coerce(field, &schema["properties"][name]));
        }
        _ => {}
    }
}

fn is_required(schema: &Value, field: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|name| name == field))
}

/// A tool's name with its required arguments: `update_todo{items[{text}]}`.
pub fn shortest_call(tool: &ToolSpec) -> String {
    fn required(schema: &Value) -> String {
        let names = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let field = |name: &str| match &schema["properties"][name]["items"] {
            items if items["type"] == "object" => format!("{name}[{}]", required(items)),
            _ => name.to_owned(),
        };
        format!("{{{}}}", Vec::from_iter(names.map(field)).join(","))
    }
    tool.name.clone() + &required(&tool.parameters)
}

/// A schema in a few words: `{path: string, limit?: integer}`.
pub fn describe_schema(schema: &Value) -> String {
    if let Some(fields) = schema["properties"].as_object() {
        let field = |(name, field): (&String, &Value)| {
            let optional = if is_required(schema, name) { "" } else { "?" };
            format!("{name}{optional}: {}", describe_schema(field))
        };
        return format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", "));
    }
    match (&schema["enum"], &schema["items"]) {
        (Value::Array(values), _) => {
            values.iter().map(Value::to_string).collect::<Vec<_>>().join("|")
        }
        (_, items @ Value::Object(_)) => format!("[{}]", describe_schema(items)),
        _ => schema["type"].as_str().unwrap_or("any").to_owned(),
    }
}
