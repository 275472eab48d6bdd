//! `belay agent --output-schema`.

use serde_json::json;

use super::external::{claude, log};
use super::{KINDS, profile};
use crate::support::call::read;
use crate::support::{Scratch, Server, Turn, assert_has};

const GO: [&str; 4] = ["agent", "Count", "--output-schema", "schema.json"];
const RIGHT: &str = r#"{"answer": 12345678901234567890123}"#;

fn project() -> Scratch {
    let schema = json!({
        "$defs": { "count": { "type": "integer", "minimum": 1 } },
        "type": "object",
        "properties": { "answer": { "$ref": "#/$defs/count" }, "day": { "format": "date" } },
        "required": ["answer"],
    });
    Scratch::new().with("schema.json", schema.to_string())
}

#[test]
fn every_provider_is_told_the_schema_and_what_was_wrong() {
    for kind in KINDS {
        let turns = [r#"{"answer": 0, "day": "soon"}"#, "It is 3.", RIGHT].map(Turn::text);
        let server = Server::start([&[read("a").with_text("Looking.")], &turns[..]].concat());
        let scratch = project();
        scratch
            .configure(format!("provider = 'p'\n{}", profile("p", kind, &server, "model = 'm'")));
        assert_eq!(scratch.run(&GO).exits(0).stdout, format!("{RIGHT}\n"));
        let requests = server.requests();
        assert_has(&requests[0].to_string(), "#/$defs/count");
        assert_has(&requests[2].to_string(), "At /answer: 0 is less than the minimum of 1");
        assert_has(&requests[2].to_string(), "At /day");
        assert_has(&requests[3].to_string(), "It is not JSON");
    }
}

#[test]
fn the_result_is_the_json_alone_however_it_was_given() {
    let odd = "{\"answer\": 1, \"note\": \"a\u{9b}b\"}";
    for (turn, json) in [
        (Turn::text(format!("Here:\n```json\n{RIGHT}\n```\nDone.")), RIGHT),
        (Turn::call("finish", json!({ "summary": RIGHT })), RIGHT),
        (Turn::text(odd), r#"{"answer": 1, "note": "a\u009bb"}"#),
    ] {
        let run = project().run_on(&Server::start(vec![turn]), &[&GO[..], &["--json"]].concat());
        assert_eq!(run.exits(0).events("done")[0]["answer"], json);
    }
}

#[test]
fn a_model_without_tool_calling_is_held_to_it_too() {
    let (scratch, right) = (project(), json!({ "answer": r#"{"answer": 3}"# }).to_string());
    let server = Server::start(vec![Turn::text(r#"{"answer": "Three"}"#), Turn::text(right)]);
    let weak = profile("p", KINDS[0], &server, "model = 'm'\ntool_calling = false");
    scratch.configure(format!("provider = 'p'\nmode = 'ask'\n{weak}"));
    assert_eq!(scratch.run(&GO).exits(0).stdout, "{\"answer\": 3}\n");
}

#[test]
fn three_wrong_answers_fail_and_print_nothing() {
    let server = Server::start(vec![Turn::text("{}"); 9]);
    let run = project().run_on(&server, &GO).exits(1);
    assert_eq!((run.stdout.as_str(), server.requests().len()), ("", 3));
    assert_has(&run.stderr, r#""answer" is a required property"#);
    let run = project().run_on(&server, &[&GO[..], &["--json"]].concat()).exits(1);
    assert!(
        run.events("error")[0]["kind"] == "output_schema" && run.events("done")[0]["answer"] == ""
    );
}

#[test]
fn another_agent_is_held_to_it() {
    let scratch = project();
    scratch.configure(claude().ends("Three.").turn().ends(RIGHT).install(&scratch, "claude-code"));
    let run = scratch.run(&[&GO[..], &["--with", "claude-code"]].concat()).exits(0);
    assert_eq!(run.stdout, format!("{RIGHT}\n"));
    let log = log(&scratch, "claude-code");
    assert!(log.matches("#/$defs/count").count() == 1 && log.contains("It is not JSON"), "{log}");
}

#[test]
fn a_detached_turn_is_held_to_it() {
    let (scratch, server) = (project(), Server::start(vec![Turn::text("3"), Turn::text(RIGHT)]));
    let id = scratch.run_on(&server, &[&GO[..], &["--detach"]].concat()).exits(0).stdout;
    assert_eq!(scratch.run(&["wait", id.trim()]).exits(0).stdout, format!("{RIGHT}\n"));
}

#[test]
fn a_bad_schema_is_wrong_usage_and_nothing_is_requested() {
    let server = Server::start(Vec::new());
    let remote = json!({ "$ref": format!("{}/schema", server.url()) }).to_string();
    for (content, why) in [
        (None, "No such file"),
        (Some("type: object"), "not JSON"),
        (Some(r#"{"type": "thing"}"#), "not a valid"),
        (Some(r##"{"$ref": "#/$defs/none"}"##), "not a valid"),
        (Some(r#"{"pattern": "("}"#), "not a valid"),
        (Some(r#"{"name": "shop", "description": "A package"}"#), "any answer would fit"),
        (Some(&remote), "self-contained"),
    ] {
        let scratch = Scratch::new();
        content.inspect(|content| scratch.write("schema.json", content));
        let stderr = scratch.run_on(&server, &GO).exits(2).stderr;
        [why, "schema.json"].iter().for_each(|part| assert_has(&stderr, part));
    }
    assert!(server.received().is_empty());
}

#[test]
fn an_answer_is_not_taken_for_a_call_a_wrapper_or_a_loop() {
    let call = json!({ "name": "write_file", "arguments": { "path": "z", "content": "" } });
    let rows = json!({ "rows": vec![json!({ "ok": true }); 400] });
    for (answer, lines) in
        [(call, ""), (rows, ""), (json!({ "answer": "yes", "why": "b" }), "tool_calling = false")]
    {
        let (scratch, answer) = (Scratch::new().with("schema.json", "{}"), format!("{answer:#}"));
        let server = Server::start(vec![Turn::text(&answer)]);
        let profile = profile("p", KINDS[0], &server, &format!("model = 'm'\n{lines}"));
        scratch.configure(format!("provider = 'p'\nmode = 'ask'\n{profile}"));
        assert_eq!(scratch.run(&GO).exits(0).stdout.trim(), answer);
    }
}

#[test]
fn a_wrapped_schema_counts_and_each_branch_gives_its_reason() {
    let either = json!({ "anyOf": [{ "required": ["n"] }, { "type": "null" }] });
    let wrapped = json!({ "name": "x", "strict": true, "schema": either });
    let server = Server::start(vec![Turn::text("{}"), Turn::text("null")]);
    let run = Scratch::new().with("schema.json", wrapped.to_string()).run_on(&server, &GO).exits(0);
    assert_eq!(run.stdout, "null\n");
    assert_has(&run.stderr, r#""n" is a required property; or {} is not of type "null""#);
}

#[test]
fn the_schema_outlasts_a_summary() {
    let words = (0..3000).map(|n| format!("{n} ")).collect::<String>();
    let mut turns = Vec::from(["a", "b", "c"].map(|path| read(path).with_text(&words)));
    turns.push(Turn::http(400, "input is too long"));
    // The summary takes several requests, and the answer one more.
    turns.extend(vec![Turn::text(RIGHT); 9]);
    let server = Server::start(turns);
    project().run_on(&server, &GO).exits(0);
    let last = server.requests().pop().unwrap().to_string();
    assert!(last.contains("12345678901234567890123") && last.matches("#/$defs/count").count() == 1);
}
