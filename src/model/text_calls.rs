//! Parsing tool calls that a model wrote as text.
//!
//! Each model family is trained on its own syntax for calls, and a server that does not know the
//! syntax passes it on as text. These are the main forms:
//!
//! ```text
//! <tool_call>{"name": "f", "arguments": {…}}</tool_call>    Hermes, Qwen
//! <function=f><parameter=x>1</parameter></function>         Qwen3-Coder
//! <function=f>{…}</function>                                Llama
//! [TOOL_CALLS]f[ARGS]{…}                                    Mistral
//! {"name": "f", "arguments": {…}}                           bare, or in a code fence
//! ```
//!
//! A model may also merely quote a call, and that one must not run. So a call never begins within a
//! Markdown quote or code span, and [`extract`] checks where in the reply it stands.

use serde_json::{Map, Value};

use super::history::is_name_char;
use super::inline_tags::ExpectedCalls;
use super::json::{self, split_value};
use crate::protocol::ToolSpec;
use crate::util::json::Lenient;
use crate::util::text;

/// A tool's name and its raw arguments.
pub type TextCall = (String, String);

/// How tagged calls begin. In this list and the next two, a space stands for optional white space.
const TAGGED: &[&str] = &[
    "<tool_call> {",
    "<tool_call> <function=",
    "<function=",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST] {",
    "<|python_tag|> {",
];
/// How calls in plain JSON begin.
const BARE: &[&str] =
    &[r#"{ "name" :"#, r#"{ "arguments" :"#, r#"{ "type" : "function" , "name" :"#];
/// How calls in a code fence begin.
const FENCED: &[&str] = &[r#"```json { "name" :"#, r#"``` { "name" :"#];
const OPENING_TAGS: &[&str] =
    &["<tool_call>", "[TOOL_CALLS]", "[TOOL_REQUEST]", "<|python_tag|>", "```json", "```"];
const CLOSING_TAGS: &[&str] = &["</tool_call>", "[END_TOOL_REQUEST]", "<|eom_id|>", "```", ";"];
/// The most white space that a pattern may skip. Without a limit, endless white space would be held
/// back and scanned again with every chunk.
const MAX_GAP: usize = 256;

/// Whether streamed text begins with a pattern. The best of several matches is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// The text ends within the pattern, so only more text can decide.
    Maybe,
    /// The pattern matches this many bytes.
    Yes(usize),
}

/// Whether `text` begins with `pattern`, in which a space stands for optional white space.
pub fn match_start(text: &str, pattern: &str) -> Match {
    let mut rest = text;
    for (index, word) in pattern.split(' ').enumerate() {
        let next = if index == 0 { rest } else { rest.trim_start() };
        match next.strip_prefix(word) {
            _ if rest.len() - next.len() > MAX_GAP => return Match::No,
            Some(after) => rest = after,
            None if word.starts_with(next) => return Match::Maybe,
            None => return Match::No,
        }
    }
    Match::Yes(text.len() - rest.len())
}

/// A position in streamed Markdown, with just enough state to know whether text there is quoted.
#[derive(Default, Clone, Copy)]
pub struct MarkdownCursor {
    /// Whether anything but white space has been passed.
    begun: bool,
    /// Whether anything but white space has been passed on this line.
    line_begun: bool,
    block_quote: bool,
    /// The length of the run of backticks that opened the current span or fence, or 0 outside code.
    code: usize,
    /// The number of backticks just before this position.
    run: usize,
    previous: char,
}

impl MarkdownCursor {
    /// Removes the first character of `rest`, moves past it, and returns it.
    pub fn advance(&mut self, rest: &mut &str) -> Option<char> {
        let mut chars = rest.chars();
        let c = chars.next()?;
        *rest = chars.as_str();
        if c == '`' {
            self.run += 1;
        } else {
            if self.code == 0 {
                self.code = self.run;
            } else if self.run >= self.code {
                self.code = 0;
            }
            self.run = 0;
        }
        if c == '\n' {
            (self.line_begun, self.block_quote) = (false, false);
            self.code = if self.code < 3 { 0 } else { self.code };
        } else if !c.is_whitespace() {
            self.block_quote |= c == '>' && !self.line_begun;
            (self.begun, self.line_begun) = (true, true);
        }
        self.previous = c;
        Some(c)
    }

    fn is_quoted(&self) -> bool {
        self.code > 0 || self.block_quote || matches!(self.previous, '`' | '"' | '\'' | '“')
    }

    /// Whether only white space precedes this position on its line, outside any quote or code.
    pub fn at_line_start(&self) -> bool {
        !self.line_begun && !self.is_quoted()
    }

    /// Whether a call begins at this position, where `rest` is the text from here on.
    ///
    /// Unless the prompt asked for JSON, a bare call must begin a line, and a fenced one must begin
    /// the reply.
    pub fn match_call_start(&self, rest: &str, expected: &ExpectedCalls) -> Match {
        if expected.tools.is_empty() || self.is_quoted() || !rest.starts_with(['<', '[', '{', '`'])
        {
            return Match::No;
        }
        let bare = if !self.line_begun || expected.prompted { BARE } else { &[] };
        let fenced = if !self.begun || expected.prompted { FENCED } else { &[] };
        let patterns = TAGGED.iter().chain(bare).chain(fenced);
        patterns.map(|pattern| match_start(rest, pattern)).max().unwrap_or(Match::No)
    }
}

/// Splits `held`, the end of a reply from the position `cursor` on, into text and calls.
///
/// Calls count only if one begins or ends the reply, unless the prompt asked for them. So "I will
/// look. CALL" is a call, while "Write CALL to read a file." is an example and stays text.
pub fn extract(
    held: &str,
    mut cursor: MarkdownCursor,
    expected: &ExpectedCalls,
) -> (String, Vec<TextCall>) {
    let (mut rest, mut text, mut calls) = (held, String::new(), Vec::new());
    let (mut leads, mut ends) = (false, false);
    loop {
        if let Match::Yes(_) = cursor.match_call_start(rest, expected)
            && let Some((found, after)) = parse(rest, cursor, expected)
        {
            calls.extend(found);
            (rest, leads, ends) = (after.trim_start(), leads || !cursor.begun, true);
            continue;
        }
        let Some(c) = cursor.advance(&mut rest) else { break };
        text.push(c);
        ends = false;
    }
    if leads || ends || expected.prompted { (text, calls) } else { (held.into(), Vec::new()) }
}

/// Parses the calls at the start of `source`, and returns them with the text that follows.
fn parse<'a>(
    source: &'a str,
    cursor: MarkdownCursor,
    expected: &ExpectedCalls,
) -> Option<(Vec<TextCall>, &'a str)> {
    let body = strip_any(source, OPENING_TAGS).unwrap_or(source).trim_start();
    let (calls, after) = if let Some(function) = body.strip_prefix("<function=") {
        let (call, after) = parse_function(function, &expected.tools)?;
        (vec![call], after)
    } else if body.starts_with(['{', '[']) {
        let (value, after) = split_value(body);
        let calls = match json::parse_loosely(value) {
            Some(Value::Array(calls)) => calls.iter().map(from_object).collect::<Option<_>>()?,
            Some(call) => vec![from_object(&call)?],
            // Broken JSON becomes the call's raw arguments, so that the call fails and the model
            // learns what went wrong.
            None => vec![(name_in(value).into(), value.into())],
        };
        (calls, after)
    } else {
        // This is Mistral's form, NAME[ARGS]{…}.
        let (name, rest) = body.split_at(body.find(|c| !is_name_char(c))?);
        let rest = rest.strip_prefix("[ARGS]").unwrap_or(rest);
        let (arguments, after) = split_value(Some(rest).filter(|rest| rest.starts_with('{'))?);
        (vec![(name.into(), arguments.into())], after)
    };
    let closed = strip_any(after.trim_start(), CLOSING_TAGS);
    let is_tagged =
        source.starts_with(['<', '[']) || after.trim_start().starts_with("</tool_call>");
    let is_offered = |(name, _): &TextCall| expected.tools.iter().any(|tool| tool.name == *name);
    // JSON without a tag is often just data, so it needs further signs of being a call.
    let is_call = is_tagged
        || (calls.iter().all(is_offered)
            && (expected.prompted || !(cursor.begun || expected.wants_json)))
        || (expected.prompted
            && text::head(source, source.len() - after.len()).contains("\"arguments\""));
    is_call.then_some((calls, closed.unwrap_or(after)))
}

fn strip_any<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix))
}

fn from_object(call: &Value) -> Option<TextCall> {
    let name = call["name"].as_str()?.into();
    match call.get("arguments").or(call.get("parameters")) {
        Some(arguments) => Some((name, json::raw_arguments(arguments))),
        None => (call.as_object()?.len() == 1).then(|| (name, "{}".into())),
    }
}

/// Parses the text after `<function=`, which holds `<parameter=…>` tags (Qwen3-Coder) or JSON
/// (Llama). A parameter's text has no type, so the tool's schema decides whether it is a string.
fn parse_function<'a>(source: &'a str, tools: &[ToolSpec]) -> Option<(TextCall, &'a str)> {
    let (name, body) = source.split_once('>').filter(|(name, _)| name.chars().all(is_name_char))?;
    let mut rest = body.trim_start();
    if rest.starts_with('{') {
        let (arguments, after) = split_value(rest);
        let after = after.trim_start().strip_prefix("</function>").unwrap_or(after);
        return Some(((name.into(), arguments.into()), after));
    }
    let schema = tools.iter().find(|tool| tool.name == name).map(|tool| &tool.parameters);
    let mut arguments = Map::new();
    while let Some((key, tail)) = rest.strip_prefix("<parameter=").and_then(|p| p.split_once('>'))
        && let Some((value, after)) = split_parameter(tail)
    {
        let value = value.strip_prefix('\n').unwrap_or(value);
        let value = value.strip_suffix('\n').unwrap_or(value);
        let kind = schema.map_or(&Value::Null, |schema| &schema["properties"][key]["type"]);
        let is_text = kind.is_null() || kind == "string" || kind.items().contains(&"string".into());
        let typed = if is_text { None } else { json::parse_loosely(value) };
        arguments.insert(key.into(), typed.unwrap_or_else(|| value.into()));
        rest = after;
    }
    match rest.strip_prefix("</function>") {
        Some(after) => Some(((name.into(), Value::Object(arguments).to_string()), after)),
        None if rest.is_empty() || rest.starts_with('<') => {
            Some(((name.into(), format!("<function={source}")), ""))
        }
        None => None,
    }
}

/// Splits `text` into a parameter's value and what follows it. Values are not escaped, so a closing
/// tag counts only if another parameter or the end of the function comes next.
fn split_parameter(text: &str) -> Option<(&str, &str)> {
    text.match_indices("</parameter>").find_map(|(at, tag)| {
        let after = text.split_at(at + tag.len()).1.trim_start();
        let goes_on = after.starts_with("<parameter=") || after.starts_with("</function>");
        goes_on.then_some((text.split_at(at).0, after))
    })
}

/// Returns the name of the tool in a broken or unfinished call, or `""` if there is none yet.
pub fn name_in(call: &str) -> &str {
    let after = ["<function=", "\"name\"", "[TOOL_CALLS]"].iter().find_map(|marker| {
        call.split_once(marker).map(|(_, after)| after.trim_start_matches([':', ' ', '"']))
    });
    after.and_then(|after| after.split_once(|c| !is_name_char(c))).map_or("", |(name, _)| name)
}
