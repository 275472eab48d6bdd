//! A reply as each service streams it.

use serde_json::{Value, json};

use super::turn::Reply;
use super::{Received, rules};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Chat,
    Responses,
    Anthropic,
    Google,
    Ollama,
}

/// A reply's content, in the pieces that each take one chunk.
struct Content<'a> {
    reply: &'a Reply,
    calls: Vec<Call<'a>>,
    signature: String,
    input: u64,
    output: u64,
}

struct Call<'a> {
    id: String,
    name: &'a str,
    arguments: &'a Value,
    /// Whether the tool was offered as a custom one, so that `halves` are those of its bare input.
    is_custom: bool,
    /// The second is missing if the output limit cut it.
    halves: Vec<String>,
}

/// The events of each chunk.
type Chunks = Vec<Vec<Value>>;

impl Format {
    /// The format of a request for a reply.
    pub fn of(target: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            ("/messages", Self::Anthropic),
            (":streamRawPredict", Self::Anthropic),
            (":streamGenerateContent", Self::Google),
            ("/api/chat", Self::Ollama),
        ];
        let path = target.split('?').next()?;
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, format)| format)
    }

    pub fn content_type(self) -> &'static str {
        if self == Self::Ollama { "application/x-ndjson" } else { "text/event-stream" }
    }

    pub fn stream(
        self,
        reply: &Reply,
        request: &Received,
        first_id: usize,
    ) -> Box<dyn Iterator<Item = Vec<u8>>> {
        let content = Content::new(reply, self, request, first_id);
        let chunks = match self {
            Self::Chat => content.chat(request.body["stream_options"]["include_usage"] == true),
            Self::Responses => content.responses(),
            Self::Anthropic => content.anthropic(),
            Self::Google => content.google(),
            Self::Ollama => content.ollama(),
        };
        let bytes = move |events: Vec<Value>| {
            events.iter().map(|event| self.frame(event)).collect::<String>().into_bytes()
        };
        if !reply.endless {
            return Box::new(chunks.into_iter().map(bytes));
        }
        let sentence = chunks.into_iter().take(words(&reply.text).count());
        let again: Chunks =
            sentence.clone().map(|mut events| events.split_off(events.len() - 1)).collect();
        Box::new(sentence.chain(again.into_iter().cycle()).map(bytes))
    }

    fn frame(self, event: &Value) -> String {
        match (self, event.as_str(), event["type"].as_str()) {
            (Self::Ollama, ..) => format!("{event}\n"),
            (Self::Google, ..) => format!("data: {event}\r\n\r\n"),
            (_, Some(marker), _) => format!("data: {marker}\n\n"),
            (_, _, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
            _ => format!("data: {event}\n\n"),
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}

/// Adds a block: a chunk for each delta, with `open` in the first and `close` in the next.
fn block(chunks: &mut Chunks, open: Value, deltas: impl Iterator<Item = Value>, close: Vec<Value>) {
    let mut deltas = deltas.peekable();
    if deltas.peek().is_some() {
        chunks.last_mut().unwrap().push(open);
        for delta in deltas {
            chunks.last_mut().unwrap().push(delta);
            chunks.push(Vec::new());
        }
        chunks.last_mut().unwrap().extend(close);
    }
}

impl<'a> Content<'a> {
    fn new(reply: &'a Reply, format: Format, request: &Received, first_id: usize) -> Self {
        let calls = reply.calls.iter().enumerate().map(|(index, (name, arguments))| {
            let mut tools = request.body["tools"].as_array().into_iter().flatten();
            let is_custom = tools.any(|tool| tool["type"] == "custom" && tool["name"] == *name);
            let raw =
                if is_custom { arguments.get("input").unwrap_or(arguments) } else { arguments };
            let raw = raw.as_str().map_or_else(|| arguments.to_string(), String::from);
            let (first, second) = raw.split_at(raw.floor_char_boundary(raw.len() / 2));
            let is_cut = reply.cut && index + 1 == reply.calls.len();
            let halves =
                [first, second].map(String::from).into_iter().take(if is_cut { 1 } else { 2 });
            Call {
                id: format!("call_{}", first_id + index),
                name,
                arguments,
                is_custom,
                halves: halves.collect(),
            }
        });
        let written =
            reply.text.len() + reply.reasoning.len() + json!(reply.calls).to_string().len();
        let estimate = (request.body.to_string().len() as u64 / 4, written.div_ceil(4) as u64);
        let (input, output) = reply.usage.unwrap_or(estimate);
        let signature = rules::signature(format, request, usize::MAX, &reply.reasoning);
        Self { reply, calls: calls.collect(), signature, input, output }
    }

    fn stop(&self, [plain, calls, length]: [&'static str; 3]) -> &'static str {
        match self.reply.cut {
            true => length,
            false if self.calls.is_empty() => plain,
            false => calls,
        }
    }

    /// For the formats that send a call at once, or not at all.
    fn whole_calls(&self) -> impl Iterator<Item = &Call<'a>> {
        self.calls.iter().filter(|call| call.halves.len() == 2)
    }

    fn chat(&self, with_usage: bool) -> Chunks {
        let mut deltas = Vec::new();
        deltas
            .extend(words(&self.reply.reasoning).map(|word| json!({ "reasoning_content": word })));
        deltas.extend(words(&self.reply.text).map(|word| json!({ "content": word })));
        for (index, Call { id, name, halves, .. }) in self.calls.iter().enumerate() {
            let function = json!({ "name": name, "arguments": halves[0] });
            let first =
                json!({ "index": index, "id": id, "type": "function", "function": function });
            let second = halves
                .get(1)
                .map(|half| json!({ "index": index, "function": { "arguments": half } }));
            deltas.extend(
                [first].into_iter().chain(second).map(|call| json!({ "tool_calls": [call] })),
            );
        }
        let reason = self.stop(["stop", "tool_calls", "length"]);
        let mut end = vec![json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })];
        let usage = json!({ "prompt_tokens": self.input, "completion_tokens": self.output });
        end.extend(with_usage.then(|| json!({ "choices": [], "usage": usage })));
        end.push("[DONE]".into());
        let chunk = |delta| vec![json!({ "choices": [{ "index": 0, "delta": delta }] })];
        deltas.into_iter().map(chunk).chain([end]).collect()
    }

    fn ollama(&self) -> Chunks {
        let thoughts = words(&self.reply.reasoning).map(|word| json!({ "thinking": word }));
        let text = words(&self.reply.text).map(|word| json!({ "content": word }));
        let calls = self.whole_calls().map(|Call { name, arguments, .. }| {
            json!({ "tool_calls": [{ "function": { "name": name, "arguments": arguments } }] })
        });
        let end = json!({
            "done": true,
            "done_reason": self.stop(["stop", "stop", "length"]),
            "prompt_eval_count": self.input,
            "eval_count": self.output,
        });
        let chunk = |message| vec![json!({ "message": message, "done": false })];
        thoughts.chain(text).chain(calls).map(chunk).chain([vec![end]]).collect()
    }

    fn google(&self) -> Chunks {
        let thoughts =
            words(&self.reply.reasoning).map(|word| json!({ "text": word, "thought": true }));
        let text = words(&self.reply.text).map(|word| json!({ "text": word }));
        let call =
            |call: &Call| json!({ "functionCall": { "name": call.name, "args": call.arguments } });
        let mut last: Vec<_> = self.whole_calls().map(call).collect();
        last.push(json!({ "text": "" }));
        last[0]["thoughtSignature"] = self.signature.as_str().into();
        let event =
            |part| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] });
        let mut events: Vec<_> = thoughts.chain(text).chain(last).map(event).collect();
        let end = events.last_mut().unwrap();
        end["candidates"][0]["finishReason"] = self.stop(["STOP", "STOP", "MAX_TOKENS"]).into();
        end["usageMetadata"] =
            json!({ "promptTokenCount": self.input, "candidatesTokenCount": self.output });
        events.into_iter().map(|event| vec![event]).collect()
    }

    fn anthropic(&self) -> Chunks {
        let usage = json!({ "input_tokens": self.input, "output_tokens": 1 });
        let mut chunks =
            vec![vec![json!({ "type": "message_start", "message": { "usage": usage } })]];
        let mut index = 0;
        let mut add = |start: Value, deltas: Vec<Value>, last: Option<Value>| {
            let open =
                json!({ "type": "content_block_start", "index": index, "content_block": start });
            let wrap = move |delta| {
                json!({
                    "type": "content_block_delta",
                    "index": index,
                    "delta": delta,
                })
            };
            let stop = json!({ "type": "content_block_stop", "index": index });
            index += usize::from(!deltas.is_empty());
            let close = last.map(wrap).into_iter().chain([stop]).collect();
            block(&mut chunks, open, deltas.into_iter().map(wrap), close);
        };
        let thought = |word| json!({ "type": "thinking_delta", "thinking": word });
        add(
            json!({ "type": "thinking", "thinking": "", "signature": "" }),
            words(&self.reply.reasoning).map(thought).collect(),
            Some(json!({ "type": "signature_delta", "signature": self.signature })),
        );
        let text =
            words(&self.reply.text).map(|word| json!({ "type": "text_delta", "text": word }));
        add(json!({ "type": "text", "text": "" }), text.collect(), None);
        for Call { id, name, halves, .. } in &self.calls {
            let delta = |half| json!({ "type": "input_json_delta", "partial_json": half });
            let start = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
            add(start, halves.iter().map(delta).collect(), None);
        }
        let delta = json!({ "stop_reason": self.stop(["end_turn", "tool_use", "max_tokens"]) });
        chunks.last_mut().unwrap().extend([
            json!({
                "type": "message_delta",
                "delta": delta,
                "usage": { "output_tokens": self.output },
            }),
            json!({ "type": "message_stop" }),
        ]);
        chunks
    }

    fn responses(&self) -> Chunks {
        let mut chunks = vec![vec![json!({ "type": "response.created", "response": {} })]];
        let mut index = 0;
        let mut add = |start: Value, kind: &str, deltas: Vec<&str>, rest: Value| {
            let mut item = start.clone();
            item.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
            let open = json!({
                "type": "response.output_item.added",
                "output_index": index,
                "item": start,
            });
            let done =
                json!({ "type": "response.output_item.done", "output_index": index, "item": item });
            let kind = format!("response.{kind}.delta");
            let wrap = |delta| json!({ "type": kind, "output_index": index, "delta": delta });
            block(&mut chunks, open, deltas.iter().map(wrap), vec![done]);
            index += usize::from(!deltas.is_empty());
        };
        let Reply { text, reasoning, .. } = self.reply;
        let summary = json!([{ "type": "summary_text", "text": reasoning }]);
        add(
            json!({ "type": "reasoning", "id": "rs_1" }),
            "reasoning_summary_text",
            words(reasoning).collect(),
            json!({ "summary": summary, "encrypted_content": self.signature }),
        );
        add(
            json!({ "type": "message", "id": "msg_1", "role": "assistant", "content": [] }),
            "output_text",
            words(text).collect(),
            json!({ "content": [{ "type": "output_text", "text": text }] }),
        );
        for Call { id, name, halves, is_custom, .. } in &self.calls {
            let (kind, prefix, field) = match is_custom {
                true => ("custom_tool_call", "ctc", "input"),
                false => ("function_call", "fc", "arguments"),
            };
            add(
                json!({
                    "type": kind,
                    "id": format!("{prefix}_{id}"),
                    "call_id": id,
                    "name": name,
                }),
                &format!("{kind}_{field}"),
                halves.iter().map(String::as_str).collect(),
                json!({ field: halves.concat() }),
            );
        }
        let kind = self.stop(["response.completed", "response.completed", "response.incomplete"]);
        let response = json!({
            "id": "resp_1",
            "incomplete_details": self.reply.cut.then(|| json!({ "reason": "max_output_tokens" })),
            "usage": {
                "input_tokens": self.input,
                "output_tokens": self.output,
                "total_tokens": self.input.saturating_add(self.output),
            },
        });
        chunks.last_mut().unwrap().push(json!({ "type": kind, "response": response }));
        chunks
    }
}
