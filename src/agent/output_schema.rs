//! Holding a turn's answer to a JSON Schema, for `--output-schema`.
//!
//! The worker is told the schema in a note, and Belay validates the answer itself. That works alike
//! for every provider and every external agent, and leaves the worker free to call tools.

use anyhow::{Result, anyhow, ensure};
use jsonschema::error::ValidationErrorKind::{AnyOf, OneOfNotValid};
use jsonschema::{Draft, Validator};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::Value;

use super::env::Env;
use crate::protocol::{Failure, FailureKind};
use crate::util::json::escape_controls;
use crate::util::text;

/// How many answers a worker may give in a row that do not fit.
const ATTEMPTS: u32 = 3;
/// The most errors that are named for one answer.
const MAX_ERRORS: usize = 20;
/// The keywords that restrict nothing.
const ANNOTATIONS: [&str; 7] =
    ["$schema", "$id", "$comment", "title", "description", "default", "examples"];

/// A JSON Schema that is known to be valid.
#[derive(Debug)]
pub struct OutputSchema {
    /// What the worker is told.
    pub(super) instruction: String,
    validator: Validator,
}

impl OutputSchema {
    /// Fails if `schema` is not a JSON Schema, or refers to another document. It may be wrapped as
    /// OpenAI's API has it: `{"name": …, "schema": …}`.
    pub fn new(schema: &Value) -> Result<Self> {
        let schema = schema.get("schema").filter(|_| is_other_json(schema)).unwrap_or(schema);
        ensure!(
            !is_other_json(schema),
            "it has no keyword such as `type`, so any answer would fit"
        );
        let options = jsonschema::options().offline().should_validate_formats(true);
        let validator = options.build(schema).map_err(|error| anyhow!(describe(&error)))?;
        let instruction = format!(
            "A program reads the final answer of this turn. When your work is done, answer with one \
             JSON value that fits this JSON Schema, and with no other text:\n{schema}"
        );
        Ok(Self { instruction, validator })
    }

    /// Returns the JSON in `answer` as it was written, or else what is wrong with it.
    fn extract(&self, answer: &str) -> Result<String, String> {
        let parse = |text: &str| Ok((text.parse::<Value>()?, escape_controls(text.trim())));
        let parsed: serde_json::Result<_> = parse(answer)
            .or_else(|error| only_code_block(answer).map_or(Err(error), |it| parse(&it)));
        let (value, json) = parsed.map_err(|error| format!("It is not JSON: {error}"))?;
        let errors = self.validator.iter_errors(&value).take(MAX_ERRORS);
        let errors = Vec::from_iter(errors.map(|error| describe(&error)));
        if errors.is_empty() { Ok(json) } else { Err(errors.join("\n")) }
    }
}

/// Judges the answers of one turn.
pub struct AnswerValidator<'a> {
    env: &'a Env,
    failures: u32,
}

impl<'a> AnswerValidator<'a> {
    /// Tells the worker of the turn's schema, if it has one.
    pub fn begin(env: &'a Env) -> Self {
        if let Some(schema) = &env.options.output_schema {
            env.user.inbox.note(&schema.instruction);
        }
        Self { env, failures: 0 }
    }

    /// Returns the answer to give to the user, or `None` if the worker is to correct it. A note with
    /// the errors is then in the inbox. Fails when the attempts are used up.
    pub async fn validate(&mut self, answer: String) -> Result<Option<String>> {
        let env = self.env;
        let Some(schema) = &env.options.output_schema else { return Ok(Some(answer)) };
        // The user gets the answer without its secrets, so that form is the one that must fit.
        let errors = match schema.extract(&env.services.redactor.redact(answer)) {
            Ok(json) => {
                self.failures = 0;
                return Ok(Some(json));
            }
            Err(errors) => errors,
        };
        self.failures += 1;
        let report = format!(
            "The answer does not fit the schema (attempt {} of {ATTEMPTS}):\n{errors}",
            self.failures
        );
        ensure!(self.failures < ATTEMPTS, Failure::permanent(FailureKind::OutputSchema, report));
        env.user.inbox.note(format!("{report}\n\nAnswer again, with the JSON alone."));
        env.notice(report).await;
        Ok(None)
    }
}

/// Whether `value` is an object with fields that mean nothing in a schema, and none that restricts.
fn is_other_json(value: &Value) -> bool {
    let keys = value.as_object().into_iter().flat_map(|object| object.keys());
    let mut keys = keys.filter(|key| !ANNOTATIONS.contains(&key.as_str())).peekable();
    let drafts = [Draft::Draft7, Draft::Draft201909, Draft::Draft202012];
    keys.peek().is_some() && !keys.any(|key| drafts.iter().any(|it| it.is_known_keyword(key)))
}

/// One line that names an error and its place, such as `At /age: "x" is not of type "integer"`.
fn describe(error: &jsonschema::ValidationError) -> String {
    // A long value would crowd out the reason.
    let value = text::one_line(&error.instance().to_string(), 80);
    let mut reason = text::one_line(&error.masked_with(value).to_string(), 400);
    if let AnyOf { context } | OneOfNotValid { context } = error.kind() {
        let branches = Vec::from_iter(context.iter().filter_map(|it| it.first()).map(describe));
        reason += &format!(" ({})", text::one_line(&branches.join("; or "), 1200));
    }
    match error.instance_path().as_str() {
        "" => reason,
        path => format!("At {path}: {reason}"),
    }
}

/// The content of the Markdown code block in `answer`, if it has exactly one.
fn only_code_block(answer: &str) -> Option<String> {
    let (mut blocks, mut is_inside) = (Vec::new(), false);
    for event in Parser::new(answer) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => {
                blocks.push(String::new());
                is_inside = true;
            }
            Event::End(TagEnd::CodeBlock) => is_inside = false,
            Event::Text(text) if is_inside => blocks.last_mut()?.push_str(&text),
            _ => {}
        }
    }
    blocks.pop().filter(|_| blocks.is_empty())
}
