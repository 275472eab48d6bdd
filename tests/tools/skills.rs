//! Skills, project memory and nested instruction files.

use serde_json::json;

use crate::support::call::read;
use crate::support::{Driver, Scratch, Server, Turn, assert_has, assert_lacks};

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: >\n  Does {name}\n  things.\n---\n\n{body}\n")
}

#[test]
fn nested_instructions_arrive_once_when_their_folder_is_touched() {
    let scratch = Scratch::new()
        .with("AGENTS.md", "\u{feff}ROOT\r\n")
        .with("CLAUDE.md", "SHADOWED")
        .with("api/CLAUDE.md", "NESTED")
        .with("api/v1/a", "x")
        .with("web/AGENTS.md", "UNTOUCHED");
    let mut driver =
        Driver::new(&scratch, vec![read("api/v1/a"), read("api/v1/a"), Turn::text("ok")]);
    driver.prompt("go").finish();
    assert_lacks(&driver.server.requests()[0].to_string(), "NESTED");
    let counts = ["ROOT", "SHADOWED", "NESTED", "UNTOUCHED"]
        .map(|word| driver.last_request().matches(word).count());
    assert_eq!(counts, [1, 0, 1, 0]);
}

#[test]
fn what_is_remembered_reaches_the_next_conversation() {
    let scratch = Scratch::new();
    scratch.run(&["memory", "Use", "make"]).exits(0);
    let server = Server::start(vec![
        Turn::call("remember", json!({ "note": "Never on Fridays" })),
        Turn::text("ok"),
        Turn::text("ok"),
    ]);
    scratch.run_on(&server, &["agent", "--yes", "go"]).exits(0);
    assert_eq!(scratch.run(&["memory"]).stdout, "- Use make\n- Never on Fridays\n");
    scratch.run_on(&server, &["agent", "new"]).exits(0);
    assert_has(&server.requests()[2].to_string(), "Never on Fridays");
}

#[test]
fn skills_are_named_up_front_and_loaded_on_demand() {
    let scratch = Scratch::new()
        .with(
            ".claude/skills/deploy/SKILL.md",
            format!("\u{feff}{}\n\n", skill("deploy", "PROJECT STEPS")).replace('\n', "\r\n"),
        )
        .with(".claude/skills/deploy/notes.md", "MORE")
        .with(".agents/skills/broken/SKILL.md", "no front matter")
        .with("../home/.agents/skills/deploy/SKILL.md", skill("deploy", "USER STEPS"))
        .with(".env", "SECRET");
    let load = |file| Turn::call("load_skill", json!({ "name": "deploy", "file": file }));
    let server =
        Server::start(vec![load(""), load("notes.md"), load("../../../.env"), Turn::text("ok")]);
    assert_has(
        &scratch.run_on(&server, &["agent", "go"]).exits(0).stderr,
        "broken/SKILL.md is left out",
    );
    let [first, last] = [0, 3].map(|index| server.requests()[index].to_string());
    assert!(first.contains("deploy: Does deploy things.") && !first.contains("STEPS"));
    assert_eq!(
        ["PROJECT STEPS", "MORE", "USER STEPS", "SECRET"].map(|word| last.contains(word)),
        [true, true, false, false]
    );
}

#[test]
fn skills_are_created_and_synced() {
    let catalogue = Scratch::new().with("skills/one/SKILL.md", skill("one", "x")).committed();
    let scratch = Scratch::new();
    let server =
        Server::start(vec![Turn::text(skill("../out", "x")), Turn::text(skill("migrate", "x"))]);
    scratch.run_on(&server, &["skills", "create", "--yes", "migrations"]).exits(1);
    scratch.run_on(&server, &["skills", "create", "--yes", "migrations"]).exits(0);
    scratch.run(&["skills", "sync", &format!("file://{}", catalogue.project.display())]).exits(0);
    catalogue.write("skills/two/SKILL.md", skill("two", "x"));
    catalogue.git(&["add", "."]);
    catalogue.git(&["commit", "-qm", "Add two"]);
    scratch.run(&["skills", "sync"]).exits(0);
    let listed = &scratch.run(&["skills", "list", "--json"]).lines()[0];
    assert_eq!(
        [0, 1, 2].map(|index| listed[index]["name"].as_str()),
        ["migrate", "one", "two"].map(Some)
    );
}
