//! Servers that refuse one part of a request.

use belay::protocol::{Effort, Image, Source};

use super::*;

#[tokio::test]
async fn signatures_that_no_longer_fit_are_dropped_once_and_for_all() {
    let step = |thought: &str| Turn::call("read_file", json!({})).with_reasoning(thought);
    let server = Server::start(vec![step("Old."), step("New."), Turn::text("Done.")]);
    let (model, mut history) = (model(Anthropic, &server), vec![Message::user("hi")]);
    greet(&model).await.extend(&mut history);
    for _ in 0..2 {
        let edited = Request { system: "New instructions.".into(), ..request(&history) };
        hear(&model, edited).await.extend(&mut history);
    }
    assert_eq!(server.rejections().len(), 1);
    let last = server.requests().pop().unwrap().to_string();
    assert!(last.contains("New.") && !last.contains("Old."));
}

#[tokio::test]
async fn a_refusal_of_tools_moves_them_into_the_prompt() {
    for refusal in [
        error(500, "tools param requires --jinja flag"),
        error(400, "\"auto\" tool choice requires --enable-auto-tool-choice"),
        error(400, "smol does not support tools"),
    ] {
        let call = Turn::text(r#"{"name": "list_files", "arguments": {}}"#);
        let server = Server::start(vec![refusal, error(400, "response_format is unknown"), call]);
        let model = model(Openai, &server);
        let heard = greet(&model).await;
        assert_eq!((heard.calls(), heard.notices.len()), (json!([["list_files", {}]]), 1));
        assert!(!model.capabilities().await.tool_calling);
        let has = |key| server.requests().iter().map(|r| r.get(key).is_some()).collect::<Vec<_>>();
        assert_eq!(
            [has("tools"), has("response_format")],
            [[true, false, false], [false, true, false]]
        );
    }
}

#[tokio::test]
async fn a_template_error_is_never_retried_unchanged() {
    let template = || error(500, "Jinja: conversation roles must alternate");
    let server = Server::start(vec![template(), template(), Turn::text("unreached")]);
    let (one, two) = (Message::user("one"), Message::user("two"));
    let history = [Message::user("hi"), calling(&["a"]), result("a", "denied"), one, two];
    assert!(!hear(&model(Openai, &server), request(&history)).await.failure().transient);
    let [_, second] = server.requests().try_into().unwrap();
    let roles: Vec<_> = second["messages"].as_array().unwrap().iter().map(|m| &m["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(second["messages"][5]["content"], "one\n\ntwo");
}

#[tokio::test]
async fn fields_that_a_server_demands_are_supplied_for_another_models_calls() {
    let unsigned = error(400, "Function call is missing a thought_signature");
    let server = Server::start(vec![unsigned, Turn::text("Done.")]);
    let history = [Message::user("hi"), calling(&["a"])];
    hear(&named(Openai, &server, "deepseek-x"), request(&history)).await.done();
    let sent = &server.requests()[2]["messages"][2];
    assert_eq!(sent["reasoning_content"], "");
    assert!(sent["tool_calls"][0]["extra_content"]["google"]["thought_signature"].is_string());
}

#[tokio::test]
async fn schemas_are_translated_for_every_provider() {
    let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } });
    let variant = |kind, field: &str, schema| {
        json!({
            "properties": { "kind": { "const": kind }, field: schema },
            "required": ["kind", field],
        })
    };
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": { "node": node },
        "anyOf": [
            variant("a", "tree", json!({
                "anyOf": [{ "$ref": "#/$defs/node" }, { "type": "null" }],
            })),
            variant("b", "const", json!({ "type": ["array", "null"], "description": "Any." })),
        ],
    });
    let expected = json!({
        "properties": {
            "kind": { "enum": ["a", "b"], "type": "string" },
            "tree": { "type": "object", "properties": { "next": { "type": "object" } } },
            "const": { "description": "Any.", "type": "array", "items": {} },
        },
        "required": ["kind"],
        "type": "object",
    });
    for kind in KINDS {
        let server = Server::start(vec![Turn::text("Hi")]);
        let tools = [tool("odd", schema.clone())].into();
        hear(&model(kind, &server), Request { tools, ..request(&[]) }).await.done();
        let sent = server.requests()[0]["tools"].to_string();
        assert!(sent.contains(&expected.to_string()), "{sent}");
    }
}

#[tokio::test]
async fn a_refused_tool_is_turned_off_and_named() {
    for kind in KINDS {
        let server = Server::start(vec![Turn::text("Hi"), Turn::text("Hi")]);
        let model = model(kind, &server);
        let tools = [tool("good", json!({})), tool("bad name", json!({}))].into();
        let request = Request { tools, ..request(&[]) };
        assert!(hear(&model, request.clone()).await.notices[0].contains("`bad name` is off"));
        assert!(hear(&model, request).await.notices.is_empty());
        assert_eq!(server.rejections().len(), 1);
        assert!(server.requests()[2]["tools"].to_string().contains("good"));
    }
}

#[tokio::test]
async fn a_refused_image_becomes_a_note() {
    for kind in KINDS {
        let turns =
            vec![error(400, "Could not process image"), Turn::text("Hm."), Turn::text("Hi")];
        let server = Server::start(turns);
        let model = model(kind, &server);
        let image = |data: &str| Image { media_type: "image/png".into(), base64: data.into() };
        let images = vec![image("R29vZA"), image("QmFk")];
        let mut history = vec![Message::User { source: Source::User, text: "look".into(), images }];
        let heard = hear(&model, request(&history)).await;
        assert_eq!(heard.notices.len(), 1);
        heard.extend(&mut history);
        history.push(Message::user("hi"));
        hear(&model, request(&history)).await.done();
        let [first, _, last] = [0, 1, 2].map(|at| server.requests()[at].to_string());
        assert!(first.contains("QmFk") && !last.contains("QmFk"));
        assert!(last.contains("R29vZA") && last.contains("An image was left out"));
    }
}

#[tokio::test]
async fn refused_options_are_left_out() {
    let refusals = ["Unknown field: stream_options", "`reasoning_effort` is not supported"];
    let server = Server::start(refusals.map(|why| error(400, why)).into());
    server.push(Turn::text("Hi"));
    let endpoint = Endpoint { effort: Effort::High, ..endpoint(Openai, &server) };
    assert_eq!(greet(&Model::new(endpoint).unwrap()).await.notices.len(), 1);
    let sent = server.requests().pop().unwrap();
    assert_eq!([sent.get("stream_options"), sent.get("reasoning_effort")], [None, None]);
}

#[tokio::test]
async fn arguments_are_streamed_eagerly_unless_the_server_refuses_that() {
    for why in [
        "tools.0.custom.eager_input_streaming: Extra inputs are not permitted",
        "tools.0: unknown field",
    ] {
        let server = Server::start(vec![error(400, why), Turn::text("ok")]);
        assert!(greet(&model(Anthropic, &server)).await.notices.is_empty());
        let [first, second] = &server.requests()[..] else { panic!("not two requests") };
        assert_eq!(first["tools"][1]["eager_input_streaming"], true);
        assert_eq!(second["tools"].as_array().unwrap().len(), 2);
        assert!(
            !second.to_string().contains("eager") && second.to_string().contains("cache_control")
        );
    }
}

#[tokio::test]
async fn the_field_reasoning_goes_back_until_the_server_refuses_it() {
    let thought =
        || deltas([json!({ "reasoning": "Hm" }), json!({ "reasoning": "m.", "content": "Hi" })]);
    let refusal = error(400, "'messages.2' : property 'reasoning' is unsupported");
    let server = Server::start(vec![thought(), thought(), refusal, thought(), thought()]);
    let (model, mut history) = (model(Openai, &server), Vec::new());
    for _ in 0..4 {
        history.push(Message::user("go"));
        hear(&model, request(&history)).await.extend(&mut history);
    }
    let sent = server
        .requests()
        .into_iter()
        .map(|it| it.to_string().matches(r#""reasoning":"Hmm.""#).count());
    assert_eq!(Vec::from_iter(sent), [0, 1, 2, 0, 0]);
}
