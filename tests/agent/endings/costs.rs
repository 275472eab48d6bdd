//! The figures are the vendor's, and what cannot be counted is not taken for free.

use belay::config::{Endpoint, ProviderKind};
use belay::model::Model;
use belay::protocol::{Event, Op};
use serde_json::{Value, json};

use super::{events, run_as};
use crate::support::{Driver, Run, Scratch, Server, Turn, assert_has};

fn cost(run: Run) -> Option<f64> {
    run.exits(0).events("done")[0]["cost"].as_f64().map(|cost| (cost * 1e6).round() / 1e6)
}

#[test]
fn a_cap_on_cost_refuses_what_it_cannot_count() {
    let scratch = Scratch::new().committed().with("new", "x");
    scratch.configure(
        "usage.week.cost = 5\n[agents.mine]\ncommand = ['/bin/sh', '-c', 'touch started']",
    );
    let server = Server::start(vec![]);
    for command in [&["agent", "go"][..], &["run", "go"], &["commit", "--all", "--yes"]] {
        assert_has(
            &scratch.run_on(&server, command).exits(1).stderr,
            "`usage.week.cost` cannot work",
        );
        let refused = scratch.run(&[command, &["--with", "mine"]].concat()).exits(1);
        assert_has(&refused.stderr, "what mine costs is unknown");
    }
    assert_has(&scratch.run_on(&server, &["image", "generate", "-p", "a"]).exits(1).stderr, "cap");
    assert!(server.requests().is_empty() && !scratch.has("started"));
}

#[test]
fn a_model_on_loopback_is_free_only_if_its_server_runs_it() {
    for (owner, model, expected) in [
        ("openai", "team-default", None),
        ("llamacpp", "qwen", Some(0.0)),
        ("vllm", "gpt-4o", Some(0.0)),
        ("library", "qwen3:480b-cloud", None),
    ] {
        let server = Server::start(vec![Turn::text("ok")]);
        server.serve("/v1/models", json!({ "data": [{ "id": model, "owned_by": owner }] }));
        let run = run_as(&Scratch::new(), "openai", model, &server, &["agent", "go", "--json"]);
        assert_eq!(cost(run), expected, "{owner}");
    }
}

#[test]
fn with_the_users_own_key_at_openrouter_the_vendors_bill_counts() {
    for (is_byok, expected) in [(true, 1.05), (false, 0.05)] {
        let usage = json!({
            "prompt_tokens": 9, "cost": 0.05, "is_byok": is_byok, "cost_details": { "upstream_inference_cost": 1.0 },
        });
        let choice = json!({ "delta": { "content": "ok" }, "finish_reason": "stop" });
        let server = Server::start(vec![events([json!({ "choices": [choice], "usage": usage })])]);
        assert_eq!(
            cost(run_as(&Scratch::new(), "openrouter", "m", &server, &["agent", "go", "--json"])),
            Some(expected)
        );
    }
}

#[test]
fn a_search_costs_its_tokens_and_its_fee() {
    let searches = json!([{ "type": "web_search_call" }, { "type": "web_search_call", "action": { "type": "open_page" } }]);
    let grounded = json!([{ "groundingMetadata": { "webSearchQueries": ["a", "b"] } }]);
    let cases: [(&str, Value, f64); 4] = [
        (
            "anthropic",
            json!({ "usage": { "input_tokens": 1000, "server_tool_use": { "web_search_requests": 3 } } }),
            0.031,
        ),
        (
            "openai-responses",
            json!({ "usage": { "input_tokens": 1000 }, "output": searches }),
            0.011,
        ),
        (
            "google",
            json!({ "usageMetadata": { "promptTokenCount": 1000 }, "candidates": grounded }),
            0.029,
        ),
        ("openrouter", json!({ "usage": { "prompt_tokens": 1000, "cost": 0.02 } }), 0.02),
    ];
    for (kind, reply, expected) in cases {
        let server = Server::start(vec![Turn::http(200, &reply)]).lenient();
        server.serve("/v1beta/models/m:generateContent", reply);
        let mut endpoint = Endpoint::new(
            serde_json::from_value(json!(kind)).unwrap(),
            server.url().parse().unwrap(),
            "m",
        );
        endpoint.prices = toml::from_str("m = { input = 1, output = 1 }").unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let search = Model::new(endpoint).unwrap().search("a").unwrap();
        let (_, charge) = runtime.block_on(search.send()).unwrap();
        assert!((charge.cost.unwrap() - expected).abs() < 1e-9, "{kind}: {charge:?}");
        assert_eq!(charge.usage.unwrap().input, 1000);
    }
}

#[test]
fn a_search_counts_towards_the_run_and_the_record_of_usage() {
    let found = json!({ "usage": { "input_tokens": 1000, "server_tool_use": { "web_search_requests": 1 } } });
    let search = Turn::call("search_web", json!({ "query": "a" })).with_usage(1000, 1);
    let server =
        Server::start(vec![search, Turn::http(200, found), Turn::text("ok").with_usage(1000, 1)])
            .lenient();
    let scratch = Scratch::new();
    scratch.configure("web.search = 'provider'");
    let run = run_as(
        &scratch,
        "anthropic",
        "claude-haiku-4-5",
        &server,
        &["agent", "go", "--yes", "--json"],
    );
    assert_eq!(cost(run), Some(0.01301));
    assert_has(&scratch.run(&["usage"]).stdout, "3 requests");
}

#[test]
fn an_interrupted_request_is_charged_at_the_price_of_the_cache() {
    let usage =
        json!({ "input_tokens": 0, "cache_read_input_tokens": 200_000, "output_tokens": 1 });
    let begun = events([
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": "Well, " } }),
    ]);
    let scratch = Scratch::new();
    let mut driver = Driver::with(&scratch, vec![begun.stall_after(1)], |setup| {
        let url = setup.selection.model.as_ref().unwrap().endpoint().base_url.clone();
        setup.selection =
            Model::new(Endpoint::new(ProviderKind::Anthropic, url, "claude-haiku-4-5"))
                .unwrap()
                .into();
    });
    driver.prompt("go").until(|event| matches!(event, Event::Text(_)).then_some(()));
    driver.send(Op::Cancel);
    assert!((0.02..0.0201).contains(&driver.finish().cost.unwrap()));
}
