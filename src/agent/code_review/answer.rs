//! Reading a reviewer's answer, which models wrap in prose and fences, and word in their own ways.

use serde_json::Value;

use crate::protocol::Priority;
use crate::util::text;

/// A finding as the reviewer gave it, whose place is not checked yet.
#[derive(Debug, PartialEq)]
pub struct Remark {
    pub file: String,
    /// 0 if the reviewer named none.
    pub line: usize,
    pub priority: Priority,
    pub text: String,
}

/// The remarks in `answer`, or words that complete "It cannot be read, as …".
pub fn parse(answer: &str) -> Result<Vec<Remark>, &'static str> {
    let items = last_list(answer).ok_or("it holds no JSON with a list of `findings`")?;
    items
        .iter()
        .map(|item| remark(item).ok_or("a finding lacks its `file` or its `text`"))
        .collect()
}

/// The last list of findings in `answer`. An earlier one may be an example or a first try.
fn last_list(answer: &str) -> Option<Vec<Value>> {
    let (mut rest, mut found) = (answer, None);
    while let Some(start) = rest.find(['{', '[']) {
        let from = rest.split_at(start).1;
        let mut values = serde_json::Deserializer::from_str(from).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        rest = from.split_at(if value.is_some() { values.byte_offset() } else { 1 }).1;
        found = match value {
            Some(Value::Object(mut fields)) => match fields.remove("findings") {
                Some(Value::Array(items)) => Some(items),
                _ => found,
            },
            // Prose may well hold `[]`, so an empty list counts only if there is no prose.
            Some(Value::Array(items)) if items.is_empty() && is_only_brackets(answer) => {
                Some(items)
            }
            Some(Value::Array(items)) if items.first().is_some_and(|it| remark(it).is_some()) => {
                Some(items)
            }
            _ => found,
        };
    }
    found
}

fn is_only_brackets(answer: &str) -> bool {
    !answer.replacen("json", "", 1).contains(char::is_alphanumeric)
}

fn remark(item: &Value) -> Option<Remark> {
    let field = |names: &[&str]| names.iter().find_map(|name| item.get(name));
    let words = |names: &[&str]| field(names)?.as_str().map(str::trim).filter(|it| !it.is_empty());
    // A range such as "12-14" or [12, 14] is taken at its start.
    let line = field(&["line", "start_line", "lines"]).map(Value::to_string).unwrap_or_default();
    let line = line.trim_start_matches(['"', '[', 'L']).split(|c: char| !c.is_ascii_digit()).next();
    let priority = match &*words(&["priority", "severity"]).unwrap_or_default().to_lowercase() {
        "high" | "critical" => Priority::High,
        "low" => Priority::Low,
        _ => Priority::Medium,
    };
    let parts = [words(&["title"]), words(&["text", "comment", "message", "body", "description"])];
    let text = text::strip_controls(&Vec::from_iter(parts.into_iter().flatten()).join("\n"));
    let (file, line) = (words(&["file", "path"])?.to_owned(), line?.parse().unwrap_or(0));
    (!text.is_empty()).then_some(Remark { file, line, priority, text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_list_however_it_is_wrapped() {
        let one =
            r#"{"file": "a.rs", "line": 12, "priority": "high", "text": "Off by one in `a[0]`."}"#;
        let loose = r#"{"path": "a.rs", "line": "12-14", "severity": "Critical", "comment": "Off by one in `a[0]`."}"#;
        for answer in [
            format!(r#"{{"findings": [{one}]}}"#),
            format!("[{loose}]"),
            format!(
                "I read {{it}} and [] is fine.\n```json\n{{\"findings\": [{one}]}}\n```\nSee [1]."
            ),
            format!(r#"Not {{"findings": []}}, but {{"findings": [{loose}], "verdict": "no"}}"#),
        ] {
            let (file, text) = ("a.rs".to_owned(), "Off by one in `a[0]`.".to_owned());
            let expected = Remark { file, line: 12, priority: Priority::High, text };
            assert_eq!(parse(&answer), Ok(vec![expected]), "{answer}");
        }
        for clean in [r#"All good. {"findings": []}"#, "```json\n[]\n```"] {
            assert_eq!(parse(clean), Ok(Vec::new()), "{clean}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_never_a_clean_review() {
        for answer in [
            "",
            "`let a = []` is wrong on line 3.",
            r#"{"findings": [{"file": "a.rs", "line": 1, "text": "Cut sh"#,
            r#"{"findings": [{"line": 1, "text": "Where?"}]}"#,
            r#"{"findings": "none"}"#,
            r#"{"issues": 3}"#,
        ] {
            assert!(parse(answer).is_err(), "{answer}");
        }
    }
}
