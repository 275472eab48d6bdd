//! Which tools a request offers, and what the first request costs.

use serde_json::{Value, json};

use super::{Caller, offered, settings};
use crate::support::{Scratch, Server, Turn, assert_has};

/// The first request in a project with more files than its layout can list.
fn first_request(config: &str) -> Value {
    let scratch = Scratch::new().with("pyproject.toml", "pytest").committed();
    (0..60).for_each(|n| scratch.write(&format!("src/package/a_module_{n}.py"), ""));
    scratch.configure(config);
    let server = Server::start(vec![Turn::text("ok")]);
    scratch.run_on(&server, &["agent", "Fix the failing test", "--approval", "trusted"]).exits(0);
    server.requests().remove(0)
}

#[test]
fn the_lean_set_is_the_default_and_both_sets_stay_within_their_size() {
    let (lean, full) = (
        first_request("web.search = 'brave'"),
        first_request("tools = 'full'\nweb.search = 'brave'"),
    );
    assert_eq!(
        offered(&lean),
        [
            "read_file",
            "write_file",
            "edit_file",
            "grep_search",
            "run_command",
            "search_tools",
            "call_tool"
        ]
    );
    assert_eq!(offered(&first_request("tools = 'lean'")), offered(&lean));
    assert!(lean.to_string().len() < 5000, "{}: {lean}", lean.to_string().len());
    assert!(
        offered(&full).len() > 30 && full.to_string().len() < 16_000,
        "{}",
        full.to_string().len()
    );
}

#[test]
fn only_the_plans_schema_is_nested() {
    for tool in first_request("tools = 'full'")["tools"].as_array().unwrap() {
        let (name, fields) =
            (&tool["function"]["name"], &tool["function"]["parameters"]["properties"]);
        let is_nested = fields.to_string().contains("\"properties\"");
        assert_eq!(is_nested, name == "update_todo", "{name}");
    }
}

#[test]
fn a_tool_that_is_not_offered_is_found_and_called() {
    let scratch = Scratch::new().with("a.py", "def total():\n    pass\n").committed();
    let mut agent = Caller::configured(&scratch, settings("tools = 'lean'"));
    for (query, found) in [
        ("git blame", "git_blame"),
        ("outline symbols", "list_symbols"),
        ("rename a file", "move_file"),
    ] {
        let output = agent.call("search_tools", json!({ "query": query }));
        assert!(output.lines().take(6).any(|line| line.starts_with(found)), "{output}");
    }
    assert_has(&agent.call("search_tools", json!({ "query": "xyzzy" })), "git_log");
    let by_name = agent.call("list_symbols", json!({ "path": "a.py" }));
    assert_eq!(
        agent.call("call_tool", json!({ "name": "list_symbols", "arguments": { "path": "a.py" } })),
        by_name
    );
    assert_has(&by_name, "def total");
    let requests = agent.0.server.requests();
    assert!(requests.iter().all(|request| request["tools"] == requests[0]["tools"]));
    assert_has(&requests[0]["tools"].to_string(), "update_todo{items[{text}]}");
}

#[test]
fn a_gpt_model_edits_by_a_patch_in_plain_text() {
    let scratch = Scratch::new().with("a", "old\n");
    let patch = "*** Begin Patch\n*** Update File: a\n-old\n+new\n*** End Patch";
    let turns = vec![Turn::call("apply_patch", json!({ "input": patch })), Turn::text("ok")];
    let server = Server::start(turns);
    let model =
        ["--provider", "openai-responses", "--model", "gpt-5.5", "--base-url", &server.url()];
    scratch.run(&[&["agent", "go", "--yes"], &model[..]].concat()).exits(0);
    assert_eq!((scratch.read("a"), server.rejections()), ("new\n".into(), vec![]));
    let [first, second] = &server.requests()[..] else { panic!() };
    let tools = Vec::from_iter(
        first["tools"].as_array().unwrap().iter().map(|it| json!([it["name"], it["type"]])),
    );
    assert_eq!(
        tools[..3],
        [
            json!(["read_file", "function"]),
            json!(["apply_patch", "custom"]),
            json!(["grep_search", "function"])
        ]
    );
    assert_has(&second["input"].to_string(), "custom_tool_call_output");
}
