//! Base URLs, model lists, windows and the catalogue.

use belay::model::{default_model, pull};
use futures::TryStreamExt;

use super::*;

#[tokio::test]
async fn a_base_url_works_with_or_without_its_version() {
    let gemini = "/v1beta/models/test-model:streamGenerateContent?alt=sse";
    for (kind, bases, path) in [
        (Openai, &["", "/v1", "/v1/", "/v1/chat/completions"][..], "/v1/chat/completions"),
        (Openai, &["/v1beta/openai/"], "/v1beta/openai/chat/completions"),
        (Openrouter, &["/api?x=1", "/api/v1?x=1"], "/api/v1/chat/completions?x=1"),
        (Anthropic, &["/", "/v1"], "/v1/messages"),
        (Google, &["", "/v1beta/"], gemini),
        (Ollama, &["", "/v1", "/api/"], "/api/chat"),
    ] {
        for base in bases {
            let server = Server::start(vec![Turn::text("Hi")]);
            let url = (server.url() + base).parse().unwrap();
            greet(&Model::new(Endpoint::new(kind, url, MODEL)).unwrap()).await.done();
            assert_eq!(server.received().pop().unwrap().path, path);
        }
    }
}

#[tokio::test]
async fn a_gateway_may_have_no_version() {
    let server = Server::start(vec![Turn::http(404, ""), Turn::text("Hi"), Turn::text("Hi")]);
    let url = (server.url() + "/gate").parse().unwrap();
    let model = Model::new(Endpoint::new(Openai, url, MODEL)).unwrap();
    for _ in 0..2 {
        greet(&model).await.done();
        assert_eq!(server.received().pop().unwrap().path, "/gate/chat/completions");
    }
}

#[tokio::test]
async fn ollama_is_told_a_stable_window() {
    for (ceiling, chosen, window) in
        [(131_072, None, 32_768), (8192, None, 8192), (131_072, Some(65_536), 65_536)]
    {
        let server = Server::start(vec![Turn::text("Hi"), Turn::text("Hi")]);
        server.serve("/api/show", json!({ "model_info": { "x.context_length": ceiling } }));
        let model =
            Model::new(Endpoint { context_window: chosen, ..endpoint(Ollama, &server) }).unwrap();
        assert_eq!(model.capabilities().await.window, window);
        greet(&model).await.done();
        greet(&model).await.done();
        let is_told =
            |sent: &Value| sent["options"]["num_ctx"] == window && sent["truncate"] == false;
        assert!(server.requests().iter().all(is_told));
        assert_eq!(server.received().len(), 3, "one look and two replies");
    }
}

#[tokio::test]
async fn silent_truncation_is_pointed_out_once() {
    let server =
        Server::start([12_000, 4096, 4096].map(|read| Turn::text("Hi").with_usage(read, 1)).into());
    let (model, long) = (model(Ollama, &server), [Message::user("words ".repeat(12_000))]);
    assert!(hear(&model, request(&long)).await.notices.is_empty());
    assert!(hear(&model, request(&long)).await.notices[0].contains("only 4096 tokens"));
    assert!(hear(&model, request(&long)).await.notices.is_empty());
}

#[tokio::test]
async fn the_served_window_beats_the_catalogue() {
    let name = "gpt-4.1";
    let window =
        async |server: &Server, kind| named(kind, server, name).capabilities().await.window;
    let loaded = json!([{ "config": { "context_length": 7 } }]);
    for (kind, owner, path, document) in [
        (Openai, "", "/v1/models", json!({ "data": [{ "id": name, "max_model_len": 7 }] })),
        (Openai, "llamacpp", "/props", json!({ "default_generation_settings": { "n_ctx": 7 } })),
        (
            Openai,
            "organization_owner",
            "/api/v1/models",
            json!({ "models": [{ "key": name, "loaded_instances": loaded }] }),
        ),
        (
            Openai,
            "library",
            "/api/ps",
            json!({ "models": [{ "name": name, "context_length": 7 }] }),
        ),
        (Anthropic, "", "/v1/models/gpt-4.1", json!({ "max_input_tokens": 7 })),
        (Google, "", "/v1beta/models/gpt-4.1", json!({ "inputTokenLimit": 7 })),
    ] {
        let server = Server::start(Vec::new());
        server.serve("/v1/models", json!({ "data": [{ "id": name, "owned_by": owner }] }));
        assert_eq!(window(&server, kind).await, 1_047_576);
        assert_eq!(model(kind, &server).capabilities().await.window, 128_000);
        server.serve(path, document);
        assert_eq!(window(&server, kind).await, 7, "{path}");
    }
}

#[tokio::test]
async fn a_failed_look_is_repeated_later() {
    let server = Server::start(Vec::new());
    server.serve("/v1/models", json!({ "data": [{ "id": MODEL, "owned_by": "library" }] }));
    server.serve("/api/ps", json!({ "models": [] }));
    let model = model(Openai, &server);
    assert_eq!(model.capabilities().await.window, 128_000);
    server.serve("/api/ps", json!({ "models": [{ "name": MODEL, "context_length": 4096 }] }));
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(60)).await;
    tokio::time::resume();
    assert_eq!(model.capabilities().await.window, 4096);
}

#[tokio::test]
async fn lists_are_read_to_their_last_page() {
    let server = Server::start(Vec::new());
    server
        .serve("/v1/models", json!({ "data": [{ "id": "a" }], "has_more": true, "last_id": "a" }));
    server.serve("/v1/models?limit=1000&after_id=a", json!({ "data": [{ "id": "b" }] }));
    let gemini = |name, method| json!({ "name": name, "supportedGenerationMethods": [method] });
    let first = [gemini("models/a", "generateContent"), gemini("models/e", "embedContent")];
    server.serve("/v1beta/models", json!({ "models": first, "nextPageToken": "t" }));
    let second = json!({ "models": [gemini("models/b", "generateContent")] });
    server.serve("/v1beta/models?pageSize=1000&pageToken=t", second);
    for kind in [Anthropic, Google] {
        let models = model(kind, &server).list().await.unwrap();
        assert_eq!(models.into_iter().map(|model| model.id).collect::<Vec<_>>(), ["a", "b"]);
    }
}

#[tokio::test]
async fn every_role_has_a_model_that_the_catalogue_prices() {
    let server = Server::start(Vec::new());
    for role in ["fast", "vision", "code", "code-max", "deep"] {
        for kind in [Openai, OpenaiResponses, Anthropic, Google] {
            let known =
                named(kind, &server, default_model(kind, role).unwrap()).capabilities().await;
            assert!(known.price.unwrap().output > 0.0 && known.vision == Some(true));
        }
        assert!(default_model(Openrouter, role).is_some() && default_model(Ollama, role).is_none());
    }
}

#[tokio::test]
async fn a_pull_ends_well_only_on_success() {
    let server = Server::start(Vec::new());
    let run = || pull(server.url().parse().unwrap(), "smol").try_collect::<Vec<_>>();
    assert_eq!(run().await.unwrap()[0].status, "success");
    server.serve("/api/pull", json!({ "error": "file does not exist" }));
    assert!(run().await.unwrap_err().message.contains("`smol`: file does not exist"));
    server.serve("/api/pull", json!({ "status": "pulling", "completed": 1, "total": 2 }));
    let mut stream = pull(server.url().parse().unwrap(), "smol");
    assert_eq!(stream.try_next().await.unwrap().map(|step| (step.done, step.total)), Some((1, 2)));
    assert!(stream.try_next().await.is_err());
}
