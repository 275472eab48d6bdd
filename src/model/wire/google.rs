//! Google's Gemini API.

use reqwest::Url;
use serde_json::{Value, json};

use super::{FILLER_REPLY, Lookup, MAX_PAGES, PLACEHOLDER_SIGNATURE, Prompt, WireFormat, set_list};
use crate::config::Endpoint;
use crate::model::Stop;
use crate::model::api::Api;
use crate::model::catalogue::{ModelMetadata, Thinking};
use crate::model::history::{Turn, UserTurn};
use crate::model::json::{merged, raw_arguments};
use crate::model::layout::{self, Part};
use crate::model::reply::{CallFragment, ReplyBuilder};
use crate::protocol::{Reply, ToolSpec, Usage};
use crate::util::json::Lenient;

const SIGNATURE: &str = "thoughtSignature";

/// The finish reason of a reply that goes on in a further request.
const PAUSED: &str = "CONTINUATION";

/// The finish reasons that mean a refusal. Some also occur with the prefix `IMAGE_`.
const REFUSALS: [&str; 7] =
    ["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"];

/// The format of `POST /v1beta/models/MODEL:streamGenerateContent`.
pub struct Google;

impl WireFormat for Google {
    fn name(&self) -> &'static str {
        "google"
    }

    fn version(&self) -> &'static str {
        "/v1beta"
    }

    fn key_header(&self) -> (&'static str, &'static str) {
        ("x-goog-api-key", "")
    }

    fn history_field(&self) -> &'static str {
        "contents"
    }

    fn encode_turns(&self, _: &Prompt, turns: &[Turn]) -> Vec<Value> {
        contents(turns)
    }

    fn encode(&self, api: &Api, prompt: &Prompt, recent: Vec<Value>) -> (Url, Value) {
        let mut body = json!({});
        set_list(&mut body, "contents", recent);
        if !prompt.system.is_empty() {
            body["systemInstruction"] = json!({ "parts": [{ "text": prompt.system }] });
        }
        let declarations: Vec<_> = prompt.tools.iter().map(declaration).collect();
        let tools =
            (!declarations.is_empty()).then(|| json!({ "functionDeclarations": declarations }));
        set_list(&mut body, "tools", tools);
        if prompt.metadata.thinking != Some(Thinking::Never) {
            let mut config = json!({ "includeThoughts": true });
            match prompt.level {
                Some(level) if prompt.metadata.thinking == Some(Thinking::Budget) => {
                    config["thinkingBudget"] = level.budget().into();
                }
                Some(level) => config["thinkingLevel"] = json!(level).text().to_uppercase().into(),
                None => {}
            }
            body["generationConfig"] = json!({ "thinkingConfig": config });
        }
        if let Some(limit) = api.endpoint.max_output {
            body["generationConfig"]["maxOutputTokens"] = limit.into();
        }
        let mut url = api.url(&format!("{}:streamGenerateContent", resource(&api.endpoint)));
        url.query_pairs_mut().append_pair("alt", "sse");
        (url, body)
    }

    fn decode<'a>(&self, event: &'a Value, builder: &mut ReplyBuilder) -> Result<(), &'a str> {
        let (candidate, feedback) = (&event["candidates"][0], &event["promptFeedback"]);
        read_usage(&event["usageMetadata"], builder);
        for part in candidate["content"]["parts"].items() {
            read_part(part, builder);
        }
        let reason = candidate["finishReason"].text();
        // The token may come before the reason, as a checkpoint of a reply that is never paused.
        if let Some(token) = candidate["continuationToken"].as_str() {
            builder.continuation = Some(json!({ "continuationToken": token }));
        }
        builder
            .continuation
            .take_if(|_| !["", "FINISH_REASON_UNSPECIFIED", PAUSED].contains(&reason));
        builder.stop = match reason {
            "" if let Some(reason) = feedback["blockReason"].as_str() => Some(Stop::refusal(&[
                "the prompt was blocked",
                reason,
                feedback["blockReasonMessage"].text(),
            ])),
            "" | "FINISH_REASON_UNSPECIFIED" => builder.stop.take(),
            "STOP" => Some(Stop::End),
            "MAX_TOKENS" | PAUSED => Some(Stop::Length),
            reason if REFUSALS.contains(&reason.trim_start_matches("IMAGE_")) => {
                Some(Stop::refusal(&[reason, candidate["finishMessage"].text()]))
            }
            reason => return Err(reason),
        };
        Ok(())
    }

    fn list<'a>(&self, api: &'a Api) -> Lookup<'a, Vec<(String, ModelMetadata)>> {
        Box::pin(async {
            let (mut models, mut token) = (Vec::new(), None::<String>);
            for _ in 0..MAX_PAGES {
                let mut url = api.url("models");
                let cursor = token.map(|token| ("pageToken", token));
                url.query_pairs_mut().append_pair("pageSize", "1000").extend_pairs(cursor);
                let page = api.fetch(url, None).await?;
                let generating = page["models"].items().iter().filter(|model| {
                    model["supportedGenerationMethods"].items().contains(&"generateContent".into())
                });
                let id = |model: &Value| model["name"].text().trim_start_matches("models/").into();
                models.extend(generating.map(|model| (id(model), read_metadata(model))));
                token = Some(page["nextPageToken"].text().to_owned()).filter(|t| !t.is_empty());
                if token.is_none() {
                    break;
                }
            }
            Ok(models)
        })
    }

    fn describe<'a>(&self, api: &'a Api) -> Lookup<'a, ModelMetadata> {
        Box::pin(async {
            Ok(read_metadata(&api.fetch(api.url(&resource(&api.endpoint)), None).await?))
        })
    }
}

/// Returns the path of the endpoint's model, whether or not the user wrote `models/` before it.
pub fn resource(endpoint: &Endpoint) -> String {
    format!("models/{}", endpoint.model.trim_start_matches("models/"))
}

fn read_metadata(model: &Value) -> ModelMetadata {
    ModelMetadata {
        window: model["inputTokenLimit"].as_u64(),
        thinking: (model["thinking"] == false).then_some(Thinking::Never),
        ..ModelMetadata::default()
    }
}

fn declaration(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Value {
    json!({ "name": name, "description": description, "parametersJsonSchema": parameters })
}

fn contents(turns: &[Turn]) -> Vec<Value> {
    let content = |role, parts: Vec<Value>| json!({ "role": role, "parts": parts });
    let mut contents = Vec::new();
    for turn in turns {
        match turn {
            Turn::Assistant(reply) => contents.push(content("model", model_parts(reply))),
            Turn::User(user) if user.answers.is_empty() => {
                contents.push(content("user", user_parts(user)))
            }
            Turn::User(user) => {
                let calls = contents.last().map_or(&[][..], |reply| reply["parts"].items());
                contents.push(content("user", responses(user, calls)));
                // Gemini refuses a turn that mixes function responses with other parts.
                if user.has_message() {
                    contents.push(content("model", vec![json!({ "text": FILLER_REPLY })]));
                    contents.push(content("user", user_parts(user)));
                }
            }
        }
    }
    contents
}

fn user_parts(user: &UserTurn) -> Vec<Value> {
    let images = user.images.iter();
    let images =
        images.map(|i| json!({ "inlineData": { "mimeType": i.media_type, "data": i.base64 } }));
    images.chain(user.texts.iter().map(|text| json!({ "text": text }))).collect()
}

/// Encodes the answers to the calls in `reply_parts`, each with its call's id if that has one.
fn responses(user: &UserTurn, reply_parts: &[Value]) -> Vec<Value> {
    let calls = reply_parts.iter().filter_map(|part| part.get("functionCall"));
    let responses = user.answers.iter().zip(calls).map(|(answer, call)| {
        let outcome = json!({ if answer.ok { "output" } else { "error" }: answer.output });
        let mut response = json!({ "name": answer.name, "response": outcome });
        if let Some(id) = call.get("id") {
            response["id"] = id.clone();
        }
        json!({ "functionResponse": response })
    });
    responses.collect()
}

fn model_parts(reply: &Reply) -> Vec<Value> {
    let encode = |part| match part {
        Part::Kept(thought) => thought,
        Part::Text(text, signature) => merged(json!({ "text": text }), &signature),
        Part::Call(call, mut extra) => {
            let mut function = json!({ "name": call.name, "args": call.arguments });
            // Only Gemini's own ids go back: models that give none may refuse them.
            if let Some(id) = extra.as_object_mut().and_then(|extra| extra.shift_remove("id")) {
                function["id"] = id;
            }
            merged(json!({ "functionCall": function }), &extra)
        }
    };
    let mut parts: Vec<_> = layout::parts(reply).into_iter().map(encode).collect();
    if let Some(Value::Object(first)) = parts.iter_mut().find(|p| p.get("functionCall").is_some()) {
        first.entry(SIGNATURE).or_insert(PLACEHOLDER_SIGNATURE.into());
    }
    parts
}

/// Records the tokens in `usage`, unless it is not a usage report. Reasoning counts as output.
pub fn read_usage(usage: &Value, builder: &mut ReplyBuilder) {
    if usage["promptTokenCount"].is_u64() {
        builder.usage = Some(Usage {
            input: usage["promptTokenCount"].count(),
            output: usage["candidatesTokenCount"].count() + usage["thoughtsTokenCount"].count(),
            cached: usage["cachedContentTokenCount"].count(),
        });
    }
}

fn read_part(part: &Value, builder: &mut ReplyBuilder) {
    let signature = &part[SIGNATURE];
    if let Some(call) = part.get("functionCall") {
        let arguments = &raw_arguments(call.get("args").unwrap_or(&json!({})));
        builder.begin_call(CallFragment {
            index: None,
            id: call["id"].text(),
            name: call["name"].text(),
            arguments,
        });
        builder.attach("id", &call["id"]);
    } else if part["thought"] == true {
        builder.reasoning(part["text"].text());
        if !signature.is_null() {
            builder.keep_block(part.clone());
        }
    } else {
        if !signature.is_null() {
            builder.begin_text();
        }
        builder.text(part["text"].text());
    }
    builder.attach(SIGNATURE, signature);
}
