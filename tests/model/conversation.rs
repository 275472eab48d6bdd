//! Whole conversations, on every wire format.

use belay::protocol::{Effort, Image, Opaque, Source};

use super::*;
use crate::support::server::without_cache_marks;

/// The messages of a request, whatever its format calls them.
fn messages(body: &Value) -> Vec<Value> {
    let list = ["messages", "input", "contents"].iter().find_map(|key| body.get(key)).unwrap();
    without_cache_marks(list).as_array().unwrap().clone()
}

#[tokio::test]
async fn each_request_extends_the_last() {
    for kind in KINDS {
        let server = Server::start(vec![
            Turn::call("read_file", json!({ "path": "é.txt" }))
                .and_call("list_files", json!({}))
                .with_text("I will look.")
                .with_reasoning("Two things to do.")
                .with_usage(120, 30),
            Turn::text("All done.").with_reasoning("Nothing left."),
            Turn::text("Welcome."),
        ]);
        let (model, mut history) = (model(kind, &server), vec![Message::user("hi")]);
        let first = greet(&model).await;
        assert_eq!(first.calls(), json!([["read_file", { "path": "é.txt" }], ["list_files", {}]]));
        assert_eq!(first.text, "I will look.");
        assert_eq!(first.done().reply.reasoning, "Two things to do.");
        assert_eq!(first.usage, Some(Usage { input: 120, output: 30, cached: 0 }));
        first.extend(&mut history);
        hear(&model, request(&history)).await.extend(&mut history);
        history.push(Message::user("thanks"));
        let last = hear(&model, request(&history)).await;
        assert_eq!((last.text.as_str(), last.notices.len()), ("Welcome.", 0));

        assert_eq!(server.rejections(), [""; 0], "{kind:?}");
        let sent: Vec<_> = server.requests().iter().map(messages).collect();
        assert!(sent[1].starts_with(&sent[0]) && sent[2].starts_with(&sent[1]), "{kind:?}");
    }
}

#[tokio::test]
async fn a_model_without_tool_calling_gets_its_tools_in_the_prompt() {
    let server = Server::start(vec![
        Turn::text(r#"{ "name": "read_file", "arguments": {"path": "a"} }"#),
        Turn::text(r#"{ "answer": "It says \"ok\".\n\ud83d\ude00" }"#),
    ]);
    server.serve("/api/show", json!({ "capabilities": ["completion"] }));
    let (model, mut history) = (model(Ollama, &server), vec![Message::user("hi")]);
    assert!(!model.capabilities().await.tool_calling);
    let first = hear(&model, request(&history)).await;
    assert_eq!((first.calls(), first.text.as_str()), (json!([["read_file", { "path": "a" }]]), ""));
    first.extend(&mut history);
    assert_eq!(hear(&model, request(&history)).await.text, "It says \"ok\".\n😀");

    let sent = &server.requests()[1];
    assert!(sent.get("tools").is_none());
    assert_eq!(sent["format"]["anyOf"][0]["properties"]["name"]["enum"], json!(["read_file"]));
    let last = sent["messages"].as_array().unwrap().len() - 1;
    let contents = [0, last - 1, last].map(|at| sent["messages"][at]["content"].as_str().unwrap());
    assert!(contents[0].contains("- read_file {path: string, limit?: integer}: Does read_file."));
    assert_eq!(contents[1], r#"{"name":"read_file","arguments":{"path":"a"}}"#);
    assert!(contents[2].starts_with("Result of read_file:\nok\n\nIf the task is now done"));
}

#[tokio::test]
async fn any_history_is_repaired_for_any_provider() {
    let reply = |reply| Message::Assistant(reply);
    let opaque =
        Opaque { origin: "elsewhere".into(), data: json!([{ "kept": { "x": "secret" } }]) };
    let broken =
        ToolCall { id: "b".into(), name: "no such.tool".into(), arguments: "{\"pa".into() };
    let image = Image { media_type: "image/png".into(), base64: "aGk=".into() };
    let long_id = "x".repeat(70);
    let pool = [
        Message::user("go on"),
        Message::user(" "),
        Message::User { source: Source::User, text: String::new(), images: vec![image] },
        calling(&["a", "b"]),
        calling(&["a", "a", "", "functions.read:0", &long_id]),
        reply(Reply::default()),
        reply(Reply { text: "Hm.".into(), opaque: Some(opaque), ..Reply::default() }),
        reply(Reply { text: "\n".into(), calls: vec![broken], ..Reply::default() }),
        result("a", "done"),
        result("b", ""),
        result("orphan", "secret"),
    ];
    let mut rng = fastrand::Rng::with_seed(29);
    let names = KINDS.map(|kind| (kind, MODEL)).into_iter().chain([(Openai, "mistral-small")]);
    for (kind, name) in names {
        let server = Server::start(Vec::new());
        let model = named(kind, &server, name);
        for _ in 0..25 {
            let mut history = Vec::new();
            for _ in 0..2 {
                history.extend((0..rng.usize(..6)).filter_map(|_| rng.choice(&pool).cloned()));
                server.push(Turn::text("Fine."));
                hear(&model, request(&history)).await.extend(&mut history);
            }
            let sent = server.requests();
            let [.., first, second] = sent.as_slice() else { unreachable!() };
            assert!(messages(second).starts_with(&messages(first)), "{first}\n{second}");
            assert!(!second.to_string().contains("secret"));
        }
        assert_eq!(server.rejections(), [""; 0], "{kind:?}");
    }
}

#[tokio::test]
async fn an_unanswered_call_is_reported_as_interrupted() {
    let server = Server::start(vec![Turn::text("I see.")]);
    let steer = Message::user("stop");
    let history = [Message::user("hi"), calling(&["a", "b"]), steer, result("b", "fine")];
    hear(&model(Openai, &server), request(&history)).await.done();
    let sent = messages(&server.requests()[0]);
    assert!(sent[3]["content"].as_str().unwrap().starts_with("Interrupted, outcome unknown"));
    assert_eq!([&sent[4]["content"], &sent[5]["content"]], ["fine", "stop"]);
}

#[tokio::test]
async fn opaque_data_goes_back_to_its_origin_and_nowhere_else() {
    for kind in [Anthropic, Google, OpenaiResponses] {
        let first = Turn::call("read_file", json!({})).with_reasoning("Let me see.");
        let server = Server::start(vec![first]);
        let mut history = vec![Message::user("hi")];
        greet(&model(kind, &server)).await.extend(&mut history);
        let others = KINDS.map(|other| named(other, &server, "another"));
        for (index, model) in [model(kind, &server)].iter().chain(&others).enumerate() {
            server.push(Turn::text("Done."));
            hear(model, request(&history)).await.done();
            let sent = server.requests().pop().unwrap().to_string();
            assert_eq!(sent.contains("signed"), index == 0, "{sent}");
        }
        assert_eq!(server.rejections(), [""; 0]);
    }
}

#[tokio::test]
async fn fields_of_compatible_servers_go_back_on_the_message_and_the_call() {
    let detail = |key: &str, value| json!({ "type": "reasoning.text", key: value, "index": 0 });
    let extra = json!({ "google": { "thought_signature": "abc" } });
    let call = json!({ "id": "c", "function": { "name": "list_files" }, "extra_content": extra });
    let first = deltas([
        json!({ "reasoning": "Le", "reasoning_details": [detail("text", "Le")] }),
        json!({ "reasoning_content": "t's", "reasoning_details": [detail("text", "t's")] }),
        json!({ "reasoning_details": [detail("signature", "sig")] }),
        json!({ "tool_calls": [call] }),
    ]);
    let server = Server::start(vec![first, Turn::text("Done.")]);
    let (model, mut history) = (model(Openrouter, &server), vec![Message::user("hi")]);
    greet(&model).await.extend(&mut history);
    hear(&model, request(&history)).await.done();
    let sent = &messages(&server.requests()[1])[2];
    let whole =
        json!({ "type": "reasoning.text", "text": "Let's", "index": 0, "signature": "sig" });
    assert_eq!(sent["reasoning_details"], json!([whole]));
    assert_eq!(sent["reasoning_content"], "Let's");
    assert_eq!(sent["tool_calls"][0]["extra_content"], extra);
}

#[tokio::test]
async fn claude_is_asked_to_cache() {
    for (kind, marks) in [(Anthropic, 3), (Openrouter, 2), (Openai, 2)] {
        let server = Server::start(vec![Turn::text("Done.")]);
        let history = [Message::user("hi"), calling(&["a"]), result("a", "ok")];
        hear(&named(kind, &server, "anthropic/claude-x"), request(&history)).await.done();
        assert_eq!(server.requests()[0].to_string().matches("ephemeral").count(), marks);
    }
}

#[tokio::test]
async fn effort_becomes_the_nearest_level_that_the_model_has() {
    let budget = "/generationConfig/thinkingConfig/thinkingBudget";
    let level = "/generationConfig/thinkingConfig/thinkingLevel";
    for (kind, name, effort, pointer, expected) in [
        (Anthropic, "claude-opus-5-5", Effort::Max, "/output_config/effort", json!("max")),
        (Anthropic, "claude-opus-5-5", Effort::Auto, "/output_config", json!(null)),
        (
            Anthropic,
            "claude-haiku-4-5-20251001",
            Effort::Low,
            "/thinking/budget_tokens",
            json!(2048),
        ),
        (OpenaiResponses, "gpt-5.5-2026-04-23", Effort::Max, "/reasoning/effort", json!("xhigh")),
        (OpenaiResponses, "gpt-4o", Effort::High, "/reasoning", json!(null)),
        (Openai, "unheard-of", Effort::Max, "/reasoning_effort", json!("high")),
        (Openrouter, "unheard-of", Effort::Low, "/reasoning/effort", json!("low")),
        (Google, "gemini-4-carbon", Effort::Max, level, json!("HIGH")),
        (Google, "gemini-2.5-flash-lite", Effort::Medium, budget, json!(8192)),
        (Ollama, MODEL, Effort::Medium, "/think", json!("medium")),
    ] {
        let server = Server::start(vec![Turn::text("Hello.")]);
        let endpoint = Endpoint { model: name.into(), effort, ..endpoint(kind, &server) };
        greet(&Model::new(endpoint).unwrap()).await.done();
        assert_eq!(
            server.requests()[0].pointer(pointer).unwrap_or(&Value::Null),
            &expected,
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_request_that_builds_on_the_last_is_the_same_as_one_encoded_afresh() {
    for kind in KINDS {
        let server = Server::start(vec![Turn::text("ok"); 100]);
        let (model, mut rng) = (model(kind, &server), fastrand::Rng::with_seed(1));
        let mut kept = request(&[]);
        for step in 0..50 {
            let id = rng
                .choice(["a", "b", "an id that no server takes, as it is far too long for that"])
                .unwrap();
            match rng.u8(..12) {
                0 => kept.messages.truncate(rng.usize(..=kept.messages.len())),
                1 | 2 => kept.messages.push(Message::user(format!("Step {step}")).into()),
                3 => kept.messages.push(calling(&[id]).into()),
                4 => kept.messages.push(result(id, "late").into()),
                _ => kept.messages.extend([calling(&[id]), result(id, "ok")].map(Arc::new)),
            }
            hear(&model, kept.clone()).await.done();
            hear(&model, Request { cache: Default::default(), ..kept.clone() }).await.done();
        }
        server.requests().chunks(2).for_each(|pair| assert_eq!(pair[0], pair[1], "{kind:?}"));
    }
}
