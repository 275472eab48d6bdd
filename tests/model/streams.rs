//! Reading replies, however servers cut and spell them.

use super::*;

#[tokio::test]
async fn any_chunking_reads_the_same() {
    let alphabet = ["é", "漢", "👩‍👩‍👧 ", "\n\n", "data: ", "\"", "\\", "<", "{", "`", "\r\n", "word "];
    let mut rng = fastrand::Rng::with_seed(4);
    for kind in KINDS {
        let server = Server::start(Vec::new());
        let model = model(kind, &server);
        for _ in 0..20 {
            let mut prose =
                || (0..8).filter_map(|_| rng.choice(alphabet)).fold("A".to_owned(), |a, b| a + b);
            let (text, reasoning, arguments) = (prose(), prose(), json!({ "path": prose() }));
            let turn = Turn::call("read_file", arguments.clone()).with_text(&text);
            server.push(
                turn.with_reasoning(&reasoning).with_usage(7, 3).split_every(rng.usize(1..40)),
            );
            let heard = greet(&model).await;
            assert_eq!((&heard.text, &heard.done().reply.reasoning), (&text, &reasoning));
            assert_eq!(heard.calls(), json!([["read_file", arguments]]));
            assert_eq!(heard.usage, Some(Usage { input: 7, output: 3, cached: 0 }));
        }
    }
}

#[tokio::test]
async fn parallel_calls_stay_apart_however_they_are_keyed() {
    let (a, b) = (r#"{"path":"a"}"#, r#"{"path":"b"}"#);
    let (open, end_a, end_b) = (r#"{"path":"#, r#""a"}"#, r#""b"}"#);
    let read = "read_file";
    /// Index, id, name and arguments.
    type Fragment = (Option<u8>, &'static str, &'static str, &'static str);
    let variants: [&[Fragment]; 8] = [
        &[(None, "x", read, open), (None, "", "", end_a), (None, "y", read, b)],
        &[(Some(0), "x", read, a), (Some(0), "y", read, open), (Some(0), "", "", end_b)],
        &[(Some(1), "", read, open), (Some(2), "", read, b), (Some(1), "", "", end_a)],
        &[
            (Some(0), "x", "", ""),
            (Some(0), "", read, a),
            (Some(1), "y", "", b),
            (Some(1), "", read, ""),
        ],
        &[(None, "", read, a), (None, "", read, ""), (None, "", "", b)],
        &[(Some(0), "x", read, a), (Some(1), "x", read, b)],
        &[(Some(0), "x", read, open), (Some(0), "x", read, end_a), (Some(0), "x", read, b)],
        &[(Some(0), "w", read, open), (Some(0), "x", "", end_a), (Some(1), "y", read, b)],
    ];
    for variant in variants {
        let turn = deltas(variant.iter().map(|(index, id, name, arguments)| {
            let function = json!({ "name": name, "arguments": arguments });
            json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] })
        }));
        let heard = play(Openai, turn).await;
        let expected = json!([[read, { "path": "a" }], [read, { "path": "b" }]]);
        assert_eq!(heard.calls(), expected, "{variant:?}");
        let calls = &heard.done().reply.calls;
        assert!(calls[0].id != calls[1].id && calls.iter().all(|call| !call.id.is_empty()));
    }
}

#[tokio::test]
async fn an_id_that_the_conversation_already_has_is_replaced() {
    let server = Server::start(vec![Turn::call("read_file", json!({}))]);
    let history = [Message::user("hi"), calling(&["call_1"])];
    let heard = hear(&model(Openai, &server), request(&history)).await;
    assert_ne!(heard.done().reply.calls[0].id, "call_1");
}

#[tokio::test]
async fn arguments_are_read_loosely_only_where_nothing_is_lost() {
    let deep = "{a:".repeat(20_000);
    for (raw, expected) in [
        ("", Some(json!({}))),
        ("{path: 'a',}", Some(json!({ "path": "a" }))),
        ("{\"path\": \"it's\n\tb\"}", Some(json!({ "path": "it's\n\tb" }))),
        (r#""{\"path\": \"a\"}""#, Some(json!({ "path": "a" }))),
        (r#"{"path": "\d+"}"#, None),
        (r#"{"path": "a"#, None),
        (r#"{"path": "a"} and more"#, None),
        ("[1]", None),
        (&deep, None),
    ] {
        let heard = play(Anthropic, Turn::call("read_file", raw.into())).await;
        assert_eq!(heard.calls()[0][1], expected.unwrap_or(raw.into()));
    }
}

#[tokio::test]
async fn a_call_cut_by_the_output_limit_is_never_returned() {
    for kind in [Openai, OpenaiResponses, Anthropic] {
        for cut in [json!({ "path": "long" }), json!("")] {
            let turn = Turn::call("list_files", json!({})).and_call("read_file", cut);
            let heard = play(kind, turn.cut_by_length()).await;
            assert_eq!(heard.calls(), json!([["list_files", {}]]));
            assert_eq!(heard.done().stop, Stop::Length);
            assert_eq!(heard.done().cut_call.as_deref(), Some("read_file"));
        }
    }
}

#[tokio::test]
async fn framing_may_be_sloppy() {
    let whole = r#"{"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}"#;
    let delta = whole.replace("message", "delta");
    for body in [
        format!("\u{feff}: ping\r\n\r\nevent: x\r\ndata:{delta}"),
        format!("data: {}\n\ndata: [DONE]\n\n", delta.replace(", ", ",\ndata: ")),
        whole.replace(", ", ",\n"),
    ] {
        assert_eq!(play(Openai, Turn::raw(body)).await.done().reply.text, "Hi");
    }
}

#[tokio::test]
async fn content_may_be_a_list_or_a_refusal() {
    let thought = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm" }] });
    let list = json!({ "content": [thought, { "type": "text", "text": "4" }] });
    let heard = play(Openai, deltas([list])).await;
    assert_eq!([&heard.done().reply.reasoning, &heard.text], ["Hm", "4"]);
    let heard = play(Openai, deltas([json!({ "refusal": "No." })])).await;
    assert_eq!(
        (&heard.done().stop, heard.text.as_str()),
        (&Stop::Refusal("refusal: No.".into()), "No.")
    );
}

#[tokio::test]
async fn cached_tokens_count_as_input_at_their_own_price() {
    let usage = json!({
        "input_tokens": 1000,
        "cache_read_input_tokens": 20_000,
        "cache_creation_input_tokens": 4000,
    });
    let end = json!({ "stop_reason": "end_turn" });
    let server = Server::start(vec![Turn::raw(events([
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": "Hi" } }),
        json!({ "type": "message_delta", "delta": end, "usage": { "output_tokens": 200 } }),
    ]))]);
    let heard = greet(&named(Anthropic, &server, "claude-haiku-4-5")).await;
    assert_eq!(heard.usage, Some(Usage { input: 25_000, output: 200, cached: 20_000 }));
    assert_eq!(heard.done().cost, Some((1000.0 + 2000.0 + 5000.0 + 1000.0) / 1e6));
}

#[tokio::test]
async fn cost_is_zero_only_for_a_local_model() {
    assert_eq!(play(Ollama, Turn::text("Hi")).await.done().cost, Some(0.0));
    assert_eq!(play(Anthropic, Turn::text("Hi")).await.done().cost, None);
    let choice = json!({ "delta": { "content": "Hi" }, "finish_reason": "stop" });
    let chunk = json!({ "choices": [choice], "usage": { "prompt_tokens": 1, "cost": 0.25 } });
    assert_eq!(play(Openrouter, Turn::raw(events([chunk]))).await.done().cost, Some(0.25));
}

#[tokio::test]
async fn the_last_line_is_a_normal_end_without_a_reason_unless_it_cuts_a_call() {
    let ending = |delta| {
        Turn::raw(events([json!({ "choices": [{ "delta": delta }] })]) + "data: [DONE]\n\n")
    };
    let call = |arguments| json!({ "tool_calls": [{ "function": { "name": "read_file", "arguments": arguments } }] });
    let heard = play(Openai, ending(json!({ "content": "Hi" }))).await;
    assert_eq!((heard.text.as_str(), &heard.done().stop), ("Hi", &Stop::End));
    assert_eq!(
        play(Openai, ending(call(r#"{"path": "a"}"#))).await.calls(),
        json!([["read_file", { "path": "a" }]])
    );
    assert!(play(Openai, ending(call(r#"{"path": "a"#))).await.failure().transient);
}

/// One of Gemini's responses, which used 1,000 tokens of input and 10 of output.
fn gemini_part(text: &str, reason: &str, token: Option<&str>) -> Turn {
    let content = json!({ "parts": [{ "text": text }] });
    let usage = json!({ "promptTokenCount": 1000, "candidatesTokenCount": 10 });
    Turn::raw(events([
        json!({ "candidates": [{ "content": content, "continuationToken": token }] }),
        json!({ "candidates": [{ "finishReason": reason }], "usageMetadata": usage }),
    ]))
}

#[tokio::test]
async fn a_reply_that_gemini_pauses_is_resumed() {
    let server = Server::start(vec![
        gemini_part("One ", "CONTINUATION", Some("t1")),
        gemini_part("two ", "CONTINUATION", Some("t2")),
        gemini_part("three", "MAX_TOKENS", Some("t3")),
    ]);
    let heard = greet(&named(Google, &server, "gemini-4-carbon")).await;
    assert_eq!(heard.done().reply.text, "One two three");
    let mut expected = server.requests().remove(0);
    for (request, token) in server.requests()[1..].iter().zip(["t1", "t2"]) {
        expected["continuationToken"] = token.into();
        assert_eq!(*request, expected);
    }

    // Without a token, or without an end, the reply counts as cut off.
    for token in [None, Some("t")] {
        let server = Server::start(vec![gemini_part("On ", "CONTINUATION", token); 40]);
        assert_eq!(greet(&model(Google, &server)).await.done().stop, Stop::Length);
    }
}

/// Runs a turn in which each of Gemini's `parts` costs a dollar. Returns the `done` event, and the
/// token of each request.
fn run_on_gemini(parts: Vec<Turn>, flags: &[&str]) -> (Value, Vec<Value>) {
    let (scratch, server) = (crate::support::Scratch::new(), Server::start(parts));
    let lines = "model = 'm'\nprices.m = { input = 1000, output = 0 }";
    scratch.configure(crate::agent::profile("p", Google, &server, lines));
    let run = scratch.run(&[&["agent", "go", "--provider", "p", "--json"], flags].concat());
    let tokens = server.requests().into_iter().map(|it| it["continuationToken"].clone());
    (run.events("done")[0].clone(), tokens.collect())
}

#[test]
fn a_budget_ends_a_paused_reply() {
    for flags in [["--max-cost", "1.5"], ["--max-turns", "2"], ["--max-tokens", "1500"]] {
        let parts = vec![gemini_part("On ", "CONTINUATION", Some("t")); 40];
        let (done, tokens) = run_on_gemini(parts, &flags);
        assert!(done["reason"] == "budget" && done["cost"] == 2.0 && tokens.len() == 2, "{done}");
    }
}

#[test]
fn only_the_failed_part_of_a_paused_reply_is_asked_for_again() {
    let first = || gemini_part("One ", "CONTINUATION", Some("t"));
    let busy = || error(503, "Unavailable").with_header("retry-after", "0");
    let (done, tokens) =
        run_on_gemini(vec![first(), busy(), gemini_part("two", "STOP", None)], &[]);
    assert!(done["answer"] == "One two" && done["cost"] == 2.0, "{done}");
    assert_eq!(json!(tokens), json!([null, "t", "t"]));

    let (done, tokens) = run_on_gemini([vec![first()], vec![busy(); 40]].concat(), &[]);
    assert!(done["reason"] == "error" && done["cost"] == 1.0 && tokens.len() == 6, "{done}");
}
