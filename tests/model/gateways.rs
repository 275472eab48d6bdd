//! The vendors' models behind clouds and gateways, under other names and with other rules.

use std::time::Duration;

use belay::protocol::Effort;

use super::*;
use crate::support::server::Cloud;
use crate::support::{Scratch, assert_has, is_running};

#[tokio::test]
async fn a_model_is_known_by_any_resellers_id_but_has_no_price_there() {
    let server = Server::start(Vec::new());
    for (id, window) in [
        ("anthropic.claude-sonnet-5-5", 1_000_000),
        ("global.anthropic.claude-opus-4-6-v1", 1_000_000),
        ("us-gov.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-5", 1_000_000),
        ("claude-haiku-4-5@20251001", 200_000),
        ("vertex_ai/claude-sonnet-5-5@default", 1_000_000),
        ("anthropic/claude-sonnet-5.5", 1_000_000),
        ("openai.gpt-6.2-sol", 922_000),
        ("azure/gpt-5.4-2026-03-05", 922_000),
        ("models/gemini-3.5-flash", 1_048_576),
        ("qwen3-claude-opus-4-6", 128_000),
    ] {
        let known = named(Openai, &server, id).capabilities().await;
        assert_eq!((known.window, known.price), (window, None), "{id}");
    }
}

#[tokio::test]
async fn claude_thinks_as_hard_as_it_is_told_under_any_id() {
    for id in ["claude-sonnet-5-6", "claude-opus-5-6", "us.anthropic.claude-sonnet-5-5"] {
        let server = Server::start(vec![Turn::text("ok")]);
        let endpoint =
            Endpoint { model: id.into(), effort: Effort::Max, ..endpoint(Anthropic, &server) };
        greet(&Model::new(endpoint).unwrap()).await.done();
        let body = &server.requests()[0];
        assert!(body["output_config"]["effort"] == "max" && body["max_tokens"] == 64_000, "{body}");
    }
}

#[tokio::test]
async fn claude_is_asked_to_cache_at_any_gateway_that_allows_it() {
    for why in [
        "Unknown parameter: 'messages[0].content[0].cache_control'",
        "messages[0].content must be a string",
    ] {
        let server = Server::start(vec![error(400, why), Turn::text("ok")]);
        assert!(greet(&named(Openai, &server, "team/Claude-Sonnet")).await.usage.is_some());
        let marks =
            server.requests().into_iter().map(|it| it.to_string().matches("cache_control").count());
        assert_eq!(Vec::from_iter(marks), [2, 0]);
    }
}

fn paths(server: &Server) -> Vec<String> {
    let posts = server.received().into_iter().filter(|request| !request.body.is_null());
    posts.map(|request| request.path.rsplit('/').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_new_gpt_model_at_azure_is_asked_through_responses() {
    for (id, expected) in [
        ("gpt-6.2-sol", &["responses", "responses"][..]),
        ("our-gpt-6", &["completions", "responses", "responses"]),
        ("DeepSeek-V4", &["completions", "completions"]),
    ] {
        let server = Server::start(vec![Turn::text("ok"); 2]).at_cloud(Cloud::Azure, "k");
        let url = format!("{}/openai/v1/", server.url()).parse().unwrap();
        let key = Some(belay::config::Key::new("k", "test"));
        let model = Model::new(Endpoint { key, ..Endpoint::new(Openai, url, id) }).unwrap();
        for _ in 0..2 {
            greet(&model).await.done();
        }
        assert_eq!(paths(&server), expected, "{id}");
    }
}

#[tokio::test]
async fn a_gateway_without_responses_gets_chat_again() {
    let advice = || error(400, "Tools with reasoning_effort are not supported. Use /v1/responses.");
    let server =
        Server::start(vec![advice(), Turn::http(404, "Not Found"), advice(), Turn::text("ok")]);
    greet(&model(Openai, &server)).await.done();
    assert_eq!(paths(&server), ["completions", "responses", "completions", "completions"]);
}

#[tokio::test]
async fn the_output_limit_takes_the_name_that_the_server_wants() {
    let refusal = error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.");
    let server = Server::start(vec![refusal, Turn::text("ok")]);
    let endpoint = Endpoint { max_output: Some(500), ..endpoint(Openai, &server) };
    greet(&Model::new(endpoint).unwrap()).await.done();
    let body = &server.requests()[1];
    assert!(body["max_completion_tokens"] == 500 && body.get("max_tokens").is_none());
}

#[tokio::test]
async fn a_key_command_that_hangs_is_ended_and_named() {
    let (scratch, server) = (Scratch::new(), Server::start(Vec::new()));
    let key_command = Some(format!("echo $$ >{:?}; exec sleep 900", scratch.path("pid")));
    let model = Model::new(Endpoint { key_command, ..endpoint(Openai, &server) }).unwrap();
    let hurry = async {
        while !scratch.has("pid") || scratch.read("pid").is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(61)).await;
        tokio::time::resume();
    };
    let (listed, ()) = tokio::join!(model.list(), hurry);
    assert_has(&listed.unwrap_err().message, "api_key_command of `openai` did not end within 60s");
    assert!(!is_running(&scratch.read("pid")));
}

#[tokio::test]
async fn a_similar_word_is_no_refusal_and_gives_nothing_up() {
    let coded = |status, error| Turn::http(status, json!({ "error": error }));
    for (turn, kind) in [
        (coded(429, json!({ "code": "rate_limit_policy" })), FailureKind::RateLimit),
        (coded(400, json!({ "param": "routing_policy" })), FailureKind::InvalidRequest),
        (error(400, "messages[3].content: string too long"), FailureKind::InvalidRequest),
    ] {
        let server = Server::start(vec![turn, Turn::text("ok")]);
        assert_eq!(greet(&named(Openai, &server, "claude-sonnet")).await.failure().kind, kind);
    }
}

#[tokio::test]
async fn a_slow_key_command_leaves_the_server_time_to_describe_the_model() {
    let server = Server::start(Vec::new());
    server.serve("/v1/models", json!({ "data": [{ "id": "m", "max_model_len": 8000 }] }));
    let key_command = Some("sleep 5; echo slow-to-come".into());
    let endpoint = Endpoint { key_command, model: "m".into(), ..endpoint(Openai, &server) };
    assert_eq!(Model::new(endpoint).unwrap().capabilities().await.window, 8000);
}
