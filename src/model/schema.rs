//! Translating tools' JSON Schemas into the subset that every provider accepts.
//!
//! Providers support different parts of JSON Schema, and reject a whole request for one tool that
//! uses another part. The translated schema only guides the model: each tool checks its arguments.

use serde_json::{Map, Value, json};

use super::json::merged;
use crate::util::json::Lenient;

/// Keywords that are copied unchanged. Any keyword that is neither listed nor translated is
/// dropped.
const COPIED_KEYWORDS: &[&str] = &[
    "type",
    "description",
    "enum",
    "required",
    "default",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
];
/// The most references that are inlined in one schema, as nested ones can grow it exponentially.
const MAX_EXPANSIONS: usize = 200;

/// Returns `schema` with a plain object at its root, and without references, `const`, `oneOf`,
/// `allOf`, lists of types or null alternatives.
///
/// Alternatives at the root are merged into one object, which has the properties of all of them and
/// requires those that every one requires.
pub fn portable(schema: &Value) -> Value {
    let mut translator = Translator { root: schema, expanding: vec!["#"], expansions: 0 };
    let mut root = translator.translate(schema);
    let options = root.shift_remove("anyOf").unwrap_or_default();
    let shared =
        |name: &&Value| options.items().iter().all(|o| o["required"].items().contains(name));
    let required: Vec<_> = options[0]["required"].items().iter().filter(shared).collect();
    for option in options.items() {
        merge_into(&mut root, &json!({ "properties": option["properties"], "required": required }));
    }
    root.shift_remove("enum");
    root.insert("type".into(), "object".into());
    let properties = root.entry("properties").or_insert(json!({})).clone();
    if let Some(Value::Array(required)) = root.get_mut("required") {
        required.retain(|name| properties.get(name.text()).is_some());
    }
    root.into()
}

struct Translator<'a> {
    root: &'a Value,
    /// The references being expanded, by which a cycle is detected.
    expanding: Vec<&'a str>,
    expansions: usize,
}

impl<'a> Translator<'a> {
    fn translate(&mut self, schema: &'a Value) -> Map<String, Value> {
        let mut out = Map::new();
        for (key, value) in schema.as_object().into_iter().flatten() {
            let (key, value) = match (key.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    let each = |(name, p): (&String, _)| (name.clone(), self.translate(p).into());
                    ("properties", Value::Object(properties.iter().map(each).collect()))
                }
                ("items" | "additionalProperties", Value::Object(_)) => {
                    (key.as_str(), self.translate(value).into())
                }
                ("const", _) => ("enum", json!([value])),
                ("enum", Value::Array(values)) => {
                    ("enum", values.iter().filter(|value| !value.is_null()).cloned().collect())
                }
                ("type", Value::Array(_)) | ("required", Value::Bool(_)) | (_, Value::Null) => {
                    continue;
                }
                (key, _) if COPIED_KEYWORDS.contains(&key) => (key, value.clone()),
                _ => continue,
            };
            out.insert(key.into(), value);
        }
        if let Some(reference) = schema["$ref"].as_str() {
            merge_into(&mut out, &self.expand(reference));
        }
        for part in schema["allOf"].items() {
            merge_into(&mut out, &self.translate(part).into());
        }
        let listed = schema["anyOf"].items().iter().chain(schema["oneOf"].items());
        let mut options: Vec<Value> = listed.map(|option| self.translate(option).into()).collect();
        options.extend(schema["type"].items().iter().map(|kind| json!({ "type": kind })));
        options.retain(|option| option["type"] != "null");
        match options.as_slice() {
            [] => {}
            [only] => merge_into(&mut out, only),
            _ => drop(out.insert("anyOf".into(), options.into_iter().map(with_items).collect())),
        }
        if out.get("enum").is_some_and(|values| values.items().iter().all(Value::is_string)) {
            out.entry("type").or_insert("string".into());
        }
        if out.get("type").is_some_and(|kind| kind == "array") {
            out.entry("items").or_insert(json!({}));
        }
        out
    }

    /// Returns the translated target of `reference`. A reference that is unknown, cyclic or over
    /// the limit becomes a schema for any object.
    fn expand(&mut self, reference: &'a str) -> Value {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let may_expand = !self.expanding.contains(&reference) && self.expansions < MAX_EXPANSIONS;
        let Some(target) = target.filter(|_| may_expand) else {
            return json!({ "type": "object" });
        };
        self.expansions += 1;
        self.expanding.push(reference);
        let expanded = self.translate(target);
        self.expanding.pop();
        expanded.into()
    }
}

/// Gives an array's schema `items` if it has none, since OpenAI and Gemini refuse it without.
fn with_items(schema: Value) -> Value {
    if schema["type"] == "array" { merged(json!({ "items": {} }), &schema) } else { schema }
}

/// Merges `other` into `schema`. `required`, `enum` and `properties` are united, and for any other
/// keyword that both have, `schema` wins.
fn merge_into(schema: &mut Map<String, Value>, other: &Value) {
    for (key, theirs) in other.as_object().into_iter().flatten() {
        match (key.as_str(), schema.get_mut(key), theirs) {
            (_, _, Value::Null) => {}
            (_, None, _) => drop(schema.insert(key.clone(), theirs.clone())),
            ("required" | "enum", Some(Value::Array(ours)), Value::Array(theirs)) => {
                let new: Vec<_> = theirs.iter().filter(|v| !ours.contains(v)).cloned().collect();
                ours.extend(new);
            }
            ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => {
                for (name, property) in theirs {
                    if let Value::Object(ours) = ours.entry(name).or_insert(json!({})) {
                        merge_into(ours, property);
                    }
                }
            }
            _ => {}
        }
    }
}
