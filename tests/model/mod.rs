//! The `model` module against loopback servers.

mod conversation;
mod custom_tools;
mod discovery;
mod failures;
mod gateways;
mod mock;
mod network;
mod refusals;
mod streams;
mod text_calls;

use std::sync::Arc;

use belay::config::Endpoint;
use belay::config::ProviderKind::{self, *};
use belay::model::{Completion, Model, Request, Stop, StreamEvent};
use belay::protocol::{
    Failure, FailureKind, Message, Reply, ToolCall, ToolResult, ToolSpec, ToolStatus, Usage,
};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::support::server::{MODEL, Server, Turn};

const KINDS: [ProviderKind; 6] = [Openai, OpenaiResponses, Anthropic, Google, Ollama, Openrouter];

fn endpoint(kind: ProviderKind, server: &Server) -> Endpoint {
    Endpoint::new(kind, server.url().parse().unwrap(), MODEL)
}

fn model(kind: ProviderKind, server: &Server) -> Model {
    Model::new(endpoint(kind, server)).unwrap()
}

fn named(kind: ProviderKind, server: &Server, model: &str) -> Model {
    Model::new(Endpoint { model: model.into(), ..endpoint(kind, server) }).unwrap()
}

/// An event stream.
fn events(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// A Chat Completions stream of these deltas.
fn deltas(deltas: impl IntoIterator<Item = Value>) -> Turn {
    let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    Turn::raw(events(chunks.chain([json!({ "choices": [{ "finish_reason": "stop" }] })])))
}

fn error(status: u16, message: &str) -> Turn {
    Turn::http(status, json!({ "error": { "message": message } }))
}

/// A reply of another model, with a call for each id.
fn calling(ids: &[&str]) -> Message {
    let call =
        |&id: &&str| ToolCall { id: id.into(), name: "read_file".into(), arguments: json!({}) };
    Message::Assistant(Reply { calls: ids.iter().map(call).collect(), ..Reply::default() })
}

fn tool(name: &str, parameters: Value) -> ToolSpec {
    ToolSpec { name: name.into(), description: format!("Does {name}."), parameters, grammar: None }
}

fn request(messages: &[Message]) -> Request {
    let properties = json!({ "path": { "type": "string" }, "limit": { "type": "integer" } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["path"] });
    Request {
        system: "Be brief.".into(),
        tools: [tool("read_file", schema.clone()), tool("list_files", schema)].into(),
        messages: messages.iter().cloned().map(Arc::new).collect(),
        ..Request::default()
    }
}

fn result(id: &str, output: &str) -> Message {
    Message::Tool(ToolResult::new(id, ToolStatus::Ok, output))
}

/// All that one attempt yielded.
#[derive(Debug)]
struct Heard {
    text: String,
    notices: Vec<String>,
    usage: Option<Usage>,
    outcome: Result<Completion, Failure>,
}

impl Heard {
    #[track_caller]
    fn done(&self) -> &Completion {
        self.outcome.as_ref().unwrap()
    }

    #[track_caller]
    fn failure(&self) -> &Failure {
        self.outcome.as_ref().unwrap_err()
    }

    #[track_caller]
    fn calls(&self) -> Value {
        self.done().reply.calls.iter().map(|call| json!([call.name, call.arguments])).collect()
    }

    /// Adds the reply to `history`, with a result for each call.
    #[track_caller]
    fn extend(&self, history: &mut Vec<Message>) {
        let reply = &self.done().reply;
        // Through JSON, as a resumed conversation would be.
        history.push(Message::Assistant(serde_json::from_value(json!(reply)).unwrap()));
        history.extend(reply.calls.iter().map(|call| result(&call.id, "ok")));
    }
}

/// Runs one attempt, and checks the contract of its stream.
async fn hear(model: &Model, request: Request) -> Heard {
    let mut stream = model.stream(request);
    let (mut text, mut reasoning) = (String::new(), String::new());
    let (mut notices, mut usage) = (Vec::new(), None);
    let outcome = loop {
        match stream.next().await.expect("a stream ends with Done or an error") {
            Ok(StreamEvent::Done(completion)) => break Ok(*completion),
            Err(failure) => break Err(failure),
            Ok(StreamEvent::Text(piece)) => text += &piece,
            Ok(StreamEvent::Reasoning(piece)) => reasoning += &piece,
            Ok(StreamEvent::Notice(notice)) => notices.push(notice),
            Ok(StreamEvent::Usage { usage: reported, .. }) => usage = Some(reported),
            Ok(StreamEvent::Calling { .. } | StreamEvent::Paused(_)) => {}
        }
    };
    assert!(stream.next().await.is_none());
    if let Ok(Completion { reply, .. }) = &outcome {
        assert_eq!((&reply.text, &reply.reasoning), (&text, &reasoning));
    }
    Heard { text, notices, usage, outcome }
}

/// What a server that plays `turn` is heard to say.
async fn play(kind: ProviderKind, turn: Turn) -> Heard {
    let server = Server::start(vec![turn]);
    greet(&model(kind, &server)).await
}

async fn greet(model: &Model) -> Heard {
    hear(model, request(&[Message::user("hi")])).await
}
