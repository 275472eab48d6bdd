//! Tools with a grammar, which GPT models call with bare text.

use super::*;

const PATCH: &str = "*** Begin Patch\n*** Add File: é\n+{\"a\": \"\\n\"}\n*** End Patch\n";

fn with_patch(history: &[Message]) -> Request {
    let schema = json!({ "type": "object", "properties": { "input": { "type": "string" } } });
    let patch = ToolSpec { grammar: Some("start: /.+/s".into()), ..tool("apply_patch", schema) };
    let usual = request(history);
    Request { tools: [usual.tools[0].clone(), patch].into(), ..usual }
}

fn patch(text: &str) -> Turn {
    Turn::call("apply_patch", json!({ "input": text }))
}

fn item_types(body: &Value) -> Vec<&str> {
    let types = body["input"].as_array().unwrap().iter().map(|item| item["type"].as_str().unwrap());
    types.filter(|kind| kind.contains("call")).collect()
}

#[tokio::test]
async fn a_custom_call_is_an_ordinary_call_and_goes_back_as_it_came() {
    for (text, reasoning) in [(PATCH, ""), (PATCH, "Hm."), (r#"{"input": 1}"#, "")] {
        let both = patch(text).and_call("read_file", json!({ "path": "a" }));
        let server =
            Server::start(vec![both.with_reasoning(reasoning).split_every(7), Turn::text("ok")]);
        let (model, mut history) =
            (named(OpenaiResponses, &server, "gpt-6.2-sol"), vec![Message::user("go")]);
        let heard = hear(&model, with_patch(&history)).await;
        assert_eq!(
            heard.calls(),
            json!([["apply_patch", { "input": text }], ["read_file", { "path": "a" }]])
        );
        heard.extend(&mut history);
        hear(&model, with_patch(&history)).await.done();

        let body = &server.requests()[1];
        assert!(server.rejections().is_empty() && body["tools"][1]["type"] == "custom");
        assert_eq!(
            item_types(body),
            [
                "custom_tool_call",
                "function_call",
                "custom_tool_call_output",
                "function_call_output"
            ]
        );
        assert!(body["input"].as_array().unwrap().iter().any(|item| item["input"] == text));
    }
}

#[tokio::test]
async fn only_a_model_that_is_trained_on_patches_gets_the_grammar_and_only_through_responses() {
    let (trained, other) = (
        ["gpt-5", "gpt-5.1-codex-max", "openai/gpt-6-luna", "codex-mini"],
        ["gpt-4.1", "gpt-oss-120b", "claude-opus-5"],
    );
    for id in trained.into_iter().chain(other) {
        for kind in KINDS {
            let server = Server::start(vec![patch(PATCH)]);
            let model = named(kind, &server, id);
            assert_eq!(model.capabilities().await.prefers_patch, trained.contains(&id), "{id}");
            let heard = hear(&model, with_patch(&[Message::user("go")])).await;
            assert_eq!(heard.calls(), json!([["apply_patch", { "input": PATCH }]]));
            let has_grammar = server.requests()[0].to_string().contains("lark");
            assert_eq!(
                has_grammar,
                kind == OpenaiResponses && trained.contains(&id),
                "{id} {kind:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_history_of_patches_survives_a_change_of_model() {
    let server = Server::start(vec![patch(PATCH).with_reasoning("Hm."); 4]);
    let mut history = vec![Message::user("go")];
    for (kind, id) in [
        (OpenaiResponses, "gpt-5.5"),
        (OpenaiResponses, "gpt-4.1"),
        (Anthropic, "m"),
        (OpenaiResponses, "gpt-5.5"),
    ] {
        hear(&named(kind, &server, id), with_patch(&history)).await.extend(&mut history);
    }
    let requests = server.requests();
    assert_eq!(server.rejections(), [""; 0]);
    assert_eq!(item_types(&requests[1]), ["function_call", "function_call_output"]);
    assert_eq!(item_types(&requests[3]), ["custom_tool_call", "custom_tool_call_output"].repeat(3));
}

#[tokio::test]
async fn a_cut_patch_is_never_returned() {
    let server = Server::start(vec![patch(PATCH).cut_by_length()]);
    let heard = hear(&named(OpenaiResponses, &server, "gpt-5.5"), with_patch(&[])).await;
    assert_eq!((heard.calls(), heard.done().cut_call.as_deref()), (json!([]), Some("apply_patch")));
}

#[tokio::test]
async fn a_server_without_custom_tools_gets_a_function() {
    for why in ["Invalid value: 'custom'", "tools[1].name: Field required"] {
        let server = Server::start(vec![error(400, why), patch(PATCH)]);
        let heard = hear(&named(OpenaiResponses, &server, "gpt-5.5"), with_patch(&[])).await;
        assert!(heard.notices.is_empty() && heard.done().reply.calls.len() == 1);
        assert_eq!(server.requests()[1]["tools"][1]["type"], "function");
    }
    let server = Server::start(vec![error(400, "Missing header x-customer-id"), patch(PATCH)]);
    hear(&named(OpenaiResponses, &server, "gpt-5.5"), with_patch(&[])).await.failure();
}
