//! Ollama's own API, for replies and for downloading models.
//!
//! Ollama also has an OpenAI-compatible API, but that one cannot set the context window.

use futures::stream::BoxStream;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Lookup, Prompt, WireFormat, chat, set_list};
use crate::config::{Endpoint, ProviderKind};
use crate::model::api::Api;
use crate::model::catalogue::{ModelMetadata, Thinking};
use crate::model::frames::{Frame, Framer};
use crate::model::history::Turn;
use crate::model::json::raw_arguments;
use crate::model::reply::{CallFragment, ReplyBuilder};
use crate::model::{Stop, StreamSender, generate};
use crate::protocol::{Failure, FailureKind, Usage};
use crate::util::json::Lenient;

/// The window to ask for. Ollama's default is too small for an agent, and a model's ceiling may
/// not fit in memory.
const WINDOW: u64 = 32_768;

/// The format of `POST /api/chat`.
pub struct Ollama;

impl WireFormat for Ollama {
    fn name(&self) -> &'static str {
        "ollama"
    }

    fn version(&self) -> &'static str {
        "/api"
    }

    fn assumed_window(&self) -> Option<u64> {
        Some(WINDOW)
    }

    fn encode_turns(&self, _: &Prompt, turns: &[Turn]) -> Vec<Value> {
        messages(turns)
    }

    fn encode(&self, api: &Api, prompt: &Prompt, recent: Vec<Value>) -> (Url, Value) {
        let mut body = json!({
            "model": api.endpoint.model,
            "stream": true,
            "options": { "num_ctx": prompt.metadata.window },
            // These two make an overflow an error. By default, Ollama silently drops old messages.
            "truncate": false,
            "shift": false,
        });
        set_list(&mut body, "messages", chat::after_system(prompt, recent));
        set_list(&mut body, "tools", prompt.tools.iter().map(chat::tool));
        if let Some(limit) = api.endpoint.max_output {
            body["options"]["num_predict"] = limit.into();
        }
        if let Some(level) = prompt.level {
            body["think"] = json!(level);
        }
        if let Some(schema) = &prompt.reply_schema {
            body["format"] = schema.clone();
            // At the default of 0.8, a weak model fills the schema with invented paths.
            body["options"]["temperature"] = json!(0.2);
            // An edit has to repeat the file's text, so repeating must cost nothing.
            body["options"]["repeat_penalty"] = json!(1.0);
        }
        (api.url("chat"), body)
    }

    fn decode<'a>(&self, event: &'a Value, builder: &mut ReplyBuilder) -> Result<(), &'a str> {
        let message = &event["message"];
        if !message["thinking"].text().is_empty() && builder.last_kept_block().is_none() {
            // The block only gives the reply opaque data, so that its reasoning goes back to this
            // model and no other.
            builder.keep_block("thinking".into());
        }
        builder.reasoning(message["thinking"].text());
        builder.text(message["content"].text());
        for call in message["tool_calls"].items() {
            builder.begin_call(CallFragment {
                index: None,
                id: call["id"].text(),
                name: call["function"]["name"].text(),
                arguments: &raw_arguments(&call["function"]["arguments"]),
            });
        }
        if event["done"] == true {
            let (input, output) = (event["prompt_eval_count"].count(), event["eval_count"].count());
            builder.usage = (input + output > 0).then_some(Usage { input, output, cached: 0 });
            builder.stop =
                Some(if event["done_reason"] == "length" { Stop::Length } else { Stop::End });
            builder.closed = true;
        }
        Ok(())
    }

    fn list<'a>(&self, api: &'a Api) -> Lookup<'a, Vec<(String, ModelMetadata)>> {
        Box::pin(async {
            let tags = api.fetch(api.url("tags"), None).await?;
            let named =
                |model: &Value| Some((model["name"].as_str()?.into(), ModelMetadata::default()));
            Ok(tags["models"].items().iter().filter_map(named).collect())
        })
    }

    fn describe<'a>(&self, api: &'a Api) -> Lookup<'a, ModelMetadata> {
        Box::pin(async {
            let model = json!({ "model": api.endpoint.model });
            let shown = api.fetch(api.url("show"), Some(&model)).await?;
            let can =
                |what| Some(shown["capabilities"].as_array()?.iter().any(|each| each == what));
            Ok(ModelMetadata {
                window: window(&shown, is_hosted(&api.endpoint)),
                tools: can("tools"),
                vision: can("vision"),
                thinking: can("thinking")
                    .map(|thinks| if thinks { Thinking::Levels } else { Thinking::Never }),
                ..ModelMetadata::default()
            })
        })
    }
}

/// Whether the model runs at ollama.com, perhaps through a local server.
pub fn is_hosted(endpoint: &Endpoint) -> bool {
    endpoint.base_url.host_str() == Some("ollama.com")
        || [":cloud", "-cloud"].iter().any(|tag| endpoint.model.ends_with(tag))
}

/// Chooses the context window from the response of `/api/show`. A hosted model gets its ceiling. A
/// local one gets [`WINDOW`] or its Modelfile's larger `num_ctx`, up to its ceiling.
fn window(shown: &Value, hosted: bool) -> Option<u64> {
    let mut info = shown["model_info"].as_object()?.iter();
    let is_ceiling = |key: &str| matches!(key.split_once('.'), Some((_, "context_length")));
    let ceiling = info.find(|(key, _)| is_ceiling(key))?.1.as_u64()?;
    let mut parameters = shown["parameters"].text().lines();
    let in_modelfile =
        parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    Some(if hosted { ceiling } else { ceiling.min(WINDOW.max(in_modelfile.unwrap_or(0))) })
}

fn messages(turns: &[Turn]) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in turns {
        match turn {
            Turn::User(user) => {
                messages.extend(user.answers.iter().map(|answer| {
                    json!({
                        "role": "tool",
                        "tool_call_id": answer.id,
                        "tool_name": answer.name,
                        "content": answer.output,
                    })
                }));
                if user.has_message() {
                    let mut message = json!({ "role": "user", "content": user.text() });
                    set_list(&mut message, "images", user.images.iter().map(|i| json!(i.base64)));
                    messages.push(message);
                }
            }
            Turn::Assistant(reply) => {
                let mut message = json!({ "role": "assistant", "content": reply.text });
                let calls = reply.calls.iter().map(|call| {
                    let function = json!({ "name": call.name, "arguments": call.arguments });
                    json!({ "id": call.id, "function": function })
                });
                set_list(&mut message, "tool_calls", calls);
                if reply.opaque.is_some() {
                    message["thinking"] = reply.reasoning.as_str().into();
                }
                messages.push(message);
            }
        }
    }
    messages
}

/// One progress report of a [`pull`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PullProgress {
    /// Ollama's description of the current stage, made safe to print.
    pub status: String,
    /// The bytes fetched of the current layer. Between layers, this and `total` are zero.
    pub done: u64,
    pub total: u64,
}

/// Has the Ollama server at `base_url` download `model`. The stream ends without an error only if
/// the download succeeded.
pub fn pull(base_url: Url, model: &str) -> BoxStream<'static, Result<PullProgress, Failure>> {
    let endpoint = Endpoint::new(ProviderKind::Ollama, base_url, model);
    generate(|out| download(endpoint, out))
}

async fn download(endpoint: Endpoint, mut out: StreamSender<PullProgress>) -> Result<(), Failure> {
    let (model, idle) = (endpoint.model.clone(), endpoint.timeouts.idle);
    let api = Api::new(endpoint, &Ollama)?;
    let failed = |why: &str| {
        let fix = "Check the name and the network; another pull resumes this one.";
        let message = format!("Ollama could not pull `{model}`: {}. {fix}", api.quote(why));
        Failure::permanent(FailureKind::Server, message)
    };
    let body = json!({ "model": model }).to_string().into();
    let sent = timeout(idle, api.send(api.url("pull"), Some(&body))).await;
    let mut response = sent.map_err(|_| failed("it stalled"))?.map_err(|why| api.explain(why))?;
    let mut framer = Framer::default();
    loop {
        let chunk = timeout(idle, response.chunk()).await.map_err(|_| failed("it stalled"))?;
        let chunk = chunk.map_err(|error| api.network_failure(error))?;
        let mut bytes = chunk.as_deref().unwrap_or(b"\n");
        while let Some(frame) = framer.next(&mut bytes)? {
            let Frame::Event(event) = frame else { continue };
            if let Some(error) = event["error"].as_str() {
                return Err(failed(error));
            }
            let (done, total) = (event["completed"].as_u64(), event["total"].as_u64());
            let (done, total) = (done.unwrap_or(0), total.unwrap_or(0));
            out.send([PullProgress { status: api.quote(event["status"].text()), done, total }])
                .await;
            if event["status"] == "success" {
                return Ok(());
            }
        }
        if chunk.is_none() {
            return Err(failed("the download broke off"));
        }
    }
}
