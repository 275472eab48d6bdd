//! Tool calls that a model wrote as text, in the form of its own family.

use serde_json::{Map, Value};

use super::history::is_word;
use super::inline_tags::Expect;
use super::json::{self, split_value};
use crate::protocol::ToolSpec;
use crate::util::json::Lenient;
use crate::util::text;

/// A tool's name and its raw arguments.
pub type Written = (String, String);

/// How calls begin. A space stands for any white space, or none.
const TAGGED: &[&str] = &[
    "<tool_call> {",
    "<tool_call> <function=",
    "<function=",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST] {",
    "<|python_tag|> {",
];
const BARE: &[&str] =
    &[r#"{ "name" :"#, r#"{ "arguments" :"#, r#"{ "type" : "function" , "name" :"#];
const FENCED: &[&str] = &[r#"```json { "name" :"#, r#"``` { "name" :"#];
const OPENING_TAGS: &[&str] =
    &["<tool_call>", "[TOOL_CALLS]", "[TOOL_REQUEST]", "<|python_tag|>", "```json", "```"];
const CLOSING_TAGS: &[&str] = &["</tool_call>", "[END_TOOL_REQUEST]", "<|eom_id|>", "```", ";"];
/// Longer white space within an opening rules it out, so that none is scanned without end.
const MAX_GAP: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// More text will tell.
    Maybe,
    /// With the length of the match.
    Yes(usize),
}

/// Whether `text` begins with `pattern`, in which a space stands for optional white space.
pub fn opens(text: &str, pattern: &str) -> Match {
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

/// A position in Markdown: enough of it to tell whether text there is quoted.
#[derive(Default, Clone, Copy)]
pub struct Prose {
    begun: bool,
    line_begun: bool,
    block_quote: bool,
    /// The length of the run of backticks that opened the current span or fence.
    code: usize,
    /// The backticks just before this position.
    run: usize,
    previous: char,
}

impl Prose {
    /// Moves past the first character of `rest`.
    pub fn step(&mut self, rest: &mut &str) -> Option<char> {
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

    pub fn at_line_start(&self) -> bool {
        !self.line_begun && !self.is_quoted()
    }

    /// Whether a call may begin here, at the start of `rest`.
    pub fn call_opens(&self, rest: &str, expect: &Expect) -> Match {
        if expect.tools.is_empty() || self.is_quoted() || !rest.starts_with(['<', '[', '{', '`']) {
            return Match::No;
        }
        let bare = if !self.line_begun || expect.prompted { BARE } else { &[] };
        let fenced = if !self.begun || expect.prompted { FENCED } else { &[] };
        let patterns = TAGGED.iter().chain(bare).chain(fenced);
        patterns.map(|pattern| opens(rest, pattern)).max().unwrap_or(Match::No)
    }
}

/// Splits the end of a reply, which begins at `prose`, into text and calls.
///
/// Calls with prose both before and after them are examples, unless the prompt asked for them.
pub fn extract(held: &str, mut prose: Prose, expect: &Expect) -> (String, Vec<Written>) {
    let (mut rest, mut text, mut calls) = (held, String::new(), Vec::new());
    let (mut leads, mut ends) = (false, false);
    loop {
        if let Match::Yes(_) = prose.call_opens(rest, expect)
            && let Some((found, after)) = parse(rest, prose, expect)
        {
            calls.extend(found);
            (rest, leads, ends) = (after.trim_start(), leads || !prose.begun, true);
            continue;
        }
        let Some(c) = prose.step(&mut rest) else { break };
        text.push(c);
        ends = false;
    }
    if leads || ends || expect.prompted { (text, calls) } else { (held.into(), Vec::new()) }
}

/// The calls at the start of `source`, and what follows them.
fn parse<'a>(source: &'a str, prose: Prose, expect: &Expect) -> Option<(Vec<Written>, &'a str)> {
    let body = strip_any(source, OPENING_TAGS).unwrap_or(source).trim_start();
    let (calls, after) = if let Some(function) = body.strip_prefix("<function=") {
        let (call, after) = parse_function(function, &expect.tools)?;
        (vec![call], after)
    } else if body.starts_with(['{', '[']) {
        let (value, after) = split_value(body);
        let calls = match json::parse_loosely(value) {
            Some(Value::Array(calls)) => calls.iter().map(from_object).collect::<Option<_>>()?,
            Some(call) => vec![from_object(&call)?],
            // The arguments' own text is no object either, and tells the model what went wrong.
            None => vec![(name_in(value).into(), value.into())],
        };
        (calls, after)
    } else {
        // Mistral: NAME[ARGS]{…}
        let (name, rest) = body.split_at(body.find(|c| !is_word(c))?);
        let rest = rest.strip_prefix("[ARGS]").unwrap_or(rest);
        let (arguments, after) = split_value(Some(rest).filter(|rest| rest.starts_with('{'))?);
        (vec![(name.into(), arguments.into())], after)
    };
    let closed = strip_any(after.trim_start(), CLOSING_TAGS);
    let is_tagged =
        source.starts_with(['<', '[']) || after.trim_start().starts_with("</tool_call>");
    let is_offered = |(name, _): &Written| expect.tools.iter().any(|tool| tool.name == *name);
    // Untagged JSON is often just JSON.
    let is_call = is_tagged
        || (calls.iter().all(is_offered) && (expect.prompted || !prose.begun))
        || (expect.prompted
            && text::head(source, source.len() - after.len()).contains("\"arguments\""));
    is_call.then_some((calls, closed.unwrap_or(after)))
}

fn strip_any<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix))
}

fn from_object(call: &Value) -> Option<Written> {
    let name = call["name"].as_str()?.into();
    match call.get("arguments").or(call.get("parameters")) {
        Some(arguments) => Some((name, json::raw_arguments(arguments))),
        None => (call.as_object()?.len() == 1).then(|| (name, "{}".into())),
    }
}

/// Qwen3-Coder's form, after `<function=`. Llama puts JSON between the same tags.
fn parse_function<'a>(source: &'a str, tools: &[ToolSpec]) -> Option<(Written, &'a str)> {
    let (name, body) = source.split_once('>').filter(|(name, _)| name.chars().all(is_word))?;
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

/// A parameter's value and what follows it. Values are not escaped, and may hold the closing tag.
fn split_parameter(text: &str) -> Option<(&str, &str)> {
    text.match_indices("</parameter>").find_map(|(at, tag)| {
        let after = text.split_at(at + tag.len()).1.trim_start();
        let goes_on = after.starts_with("<parameter=") || after.starts_with("</function>");
        goes_on.then_some((text.split_at(at).0, after))
    })
}

/// The tool that a broken or unfinished call names, or nothing.
pub fn name_in(call: &str) -> &str {
    let after = ["<function=", "\"name\"", "[TOOL_CALLS]"].iter().find_map(|marker| {
        call.split_once(marker).map(|(_, after)| after.trim_start_matches([':', ' ', '"']))
    });
    after.and_then(|after| after.split_once(|c| !is_word(c))).map_or("", |(name, _)| name)
}
