//! Parsing the almost valid JSON that models write, and small helpers for building requests.

use std::hash::{DefaultHasher, Hash, Hasher};

use jsonc_parser::ParseOptions;
use serde_json::{Map, Value, json};

/// Returns a quick hash of `value`. It may change with the Rust version, so never store it.
pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Returns `target` with the fields of `extra` laid over it. Unless both are objects, `target` is
/// returned unchanged.
pub fn merged(mut target: Value, extra: &Value) -> Value {
    if let (Some(target), Some(extra)) = (target.as_object_mut(), extra.as_object()) {
        target.extend(extra.clone());
    }
    target
}

/// Lays `fields` over the object `target`. Objects are merged at every depth, and any other value is
/// replaced.
pub fn overlay(target: &mut Value, fields: &Map<String, Value>) {
    for (key, value) in fields {
        match (&mut target[key], value) {
            (inner @ Value::Object(_), Value::Object(fields)) => overlay(inner, fields),
            (old, _) => *old = value.clone(),
        }
    }
}

/// Parses JSON, and allows only mistakes that have one reading, such as single quotes, bare keys,
/// trailing commas and line breaks within strings.
pub fn parse_loosely(text: &str) -> Option<Value> {
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        // Extended escapes would turn the regular expression "\d+" into "d+".
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let loosely = || jsonc_parser::parse_to_serde_value(&escape_controls(text), &options).ok();
    serde_json::from_str(text).ok().or_else(|| is_shallow(text).then(loosely).flatten())
}

/// Whether `text` is nested at most 128 deep, which is serde_json's own limit. The forgiving parser
/// recurses with large frames, so deeper input could overflow the stack.
fn is_shallow(text: &str) -> bool {
    let mut depth = 0;
    quoted_chars(text).filter(|&(_, is_quoted)| !is_quoted).all(|(c, _)| {
        depth += i32::from("[{".contains(c)) - i32::from("]}".contains(c));
        depth <= 128
    })
}

/// Escapes the raw line breaks and tabs within the strings of `text`.
fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (c, is_quoted) in quoted_chars(text) {
        match c {
            '\n' | '\r' | '\t' if is_quoted && !escaped.ends_with('\\') => {
                escaped.extend(c.escape_default())
            }
            c => escaped.push(c),
        }
    }
    escaped
}

/// Splits after the bracket that closes the one at the start of `text`, or else at its end.
pub fn split_value(text: &str) -> (&str, &str) {
    let (mut depth, mut end) = (0, 0);
    for (c, is_quoted) in quoted_chars(text) {
        end += c.len_utf8();
        match c {
            '{' | '[' if !is_quoted => depth += 1,
            '}' | ']' if !is_quoted => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    text.split_at(end)
}

/// Yields each character of `text`, and whether it lies within a single- or double-quoted string.
fn quoted_chars(text: &str) -> impl Iterator<Item = (char, bool)> {
    let (mut quote, mut escaped) = (None, false);
    text.chars().map(move |c| {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == c => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            _ => {}
        }
        (c, quote.is_some())
    })
}

/// Parses a call's arguments into an object. Blank arguments are an empty object.
///
/// Anything else that is not an object is returned as a string that holds `raw`, so that the call
/// fails when it is run and the model learns why.
pub fn arguments(raw: &str) -> Value {
    if matches!(raw.trim(), "" | "null") {
        return json!({});
    }
    let value = match parse_loosely(raw) {
        Some(Value::String(encoded_twice)) => parse_loosely(&encoded_twice),
        value => value,
    };
    value.filter(Value::is_object).unwrap_or_else(|| raw.into())
}

/// Returns a call's arguments as text, whether the server sent them as text or as an object.
pub fn raw_arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(raw) => raw.clone(),
        object => object.to_string(),
    }
}
