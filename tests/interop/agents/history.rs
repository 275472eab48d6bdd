//! Steps, blame, bisection and commits by turn, on turns that the real Claude Code has made.

use serde_json::{Value, json};

use super::Agent;
use crate::support::{Scratch, Server, Turn, assert_has, assert_lacks};

#[test]
#[ignore = "needs Claude Code"]
fn the_steps_of_claude_code_are_blamed_bisected_taken_back_and_committed() {
    let (scratch, agent) =
        (Scratch::new().with("app.txt", "one\ntwo\nthree\n").committed(), Agent::claude());
    scratch.configure(&agent.config);
    let path = scratch.path("app.txt");
    let read = || Turn::call("Read", json!({ "file_path": path }));
    let edit = |old, new| {
        Turn::call("Edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
    };
    let json = |arguments: &[&str]| scratch.run(arguments).exits(0).lines().remove(0);

    let first =
        [read(), edit("one", "1"), edit("two", "quince"), (agent.shell)("echo medlar > new.txt")];
    agent.run(&scratch, &["agent", "--yes", "First"], first).exits(0);
    scratch.write("app.txt", scratch.read("app.txt") + "mine\n");
    agent
        .run(&scratch, &["agent", "--yes", "--continue", "Second"], [read(), edit("three", "3")])
        .exits(0);

    let list = json(&["rewind", "--list", "--steps", "--json"]);
    let (turn, steps) = (
        list["checkpoints"][0]["id"].as_str().unwrap(),
        list["checkpoints"][0]["steps"].as_array().unwrap(),
    );
    let titles = Value::from_iter(steps.iter().map(|step| step["title"].clone()));
    assert_eq!(
        titles,
        json!(["Edit app.txt", "Edit app.txt", "Run echo medlar > new.txt", "Your own edits"])
    );

    let blame = json(&["blame", "app.txt", "--json"]);
    let lines = blame.as_array().unwrap().iter().map(|line| json!([line["prompt"], line["model"]]));
    let by = |prompt| json!([prompt, "claude-code"]);
    assert_eq!(
        Value::from_iter(lines),
        json!([by("First"), by("First"), by("Second"), [null, null]])
    );

    let found = json(&["bisect", "--json", "--", "grep", "-q", "two", "app.txt"]);
    assert_eq!(
        json!([found["checkpoint"], found["prompt"]]),
        json!([format!("{turn}.2"), "First"])
    );
    scratch.run(&["rewind", "--only", &format!("{turn}.2"), "--yes"]).exits(0);
    assert_eq!(scratch.read("app.txt"), "1\ntwo\n3\nmine\n");
    agent.run(&scratch, &["agent", "--yes", "--continue", "Third"], []).exits(0);
    assert_has(&agent.last_request(), "took back step");

    let drafts = Server::start(vec![Turn::text("One"), Turn::text("Two")]);
    scratch.run_on(&drafts, &["commit", "--by-turn", "--yes"]).exits(0);
    let versions =
        ["HEAD~:app.txt", "HEAD~:new.txt", "HEAD:app.txt"].map(|it| scratch.git(&["show", it]));
    assert_eq!(versions, ["1\ntwo\nthree\n", "medlar\n", "1\ntwo\n3\n"]);

    scratch.run(&["rewind", "--to", &format!("{turn}.1+"), "--yes"]).exits(0);
    assert_eq!(
        (scratch.read("app.txt").as_str(), scratch.has("new.txt")),
        ("1\ntwo\nthree\nmine\n", false)
    );
    agent.run(&scratch, &["agent", "--yes", "--continue", "Fourth"], []).exits(0);
    assert_has(&agent.last_request(), "First");
    ["quince", "medlar", "Second"].iter().for_each(|it| assert_lacks(&agent.last_request(), it));
}
