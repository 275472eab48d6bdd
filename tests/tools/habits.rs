//! Calls in the words of Claude Code, Codex, Gemini CLI and pi.

use belay::protocol::{Answer, Event, Op, PlanStatus, Proposal};
use serde_json::{Value, json};

use super::Caller;
use crate::support::{Driver, Scratch, Server, Turn, assert_has, assert_lacks, numbered_lines};

#[test]
fn each_agents_reads_and_searches_give_what_belays_own_would() {
    let scratch = Scratch::new().with("src/a.py", numbered_lines(9)).with("b.md", "LINE 5\n");
    let (mut agent, absolute) = (Caller::new(&scratch), scratch.path("src/a.py"));
    let (lines, around) =
        ("2\tline 2\n3\tline 3", "src/a.py-4-line 4\nsrc/a.py:5:line 5\n6-line 6");
    for (tool, arguments, expected) in [
        ("Read", json!({ "file_path": absolute, "offset": 2, "limit": 2 }), lines),
        ("read", json!({ "path": "src/a.py", "offset": 2, "limit": 2 }), lines),
        (
            "functions.read_file",
            json!({ "file_path": "src/a.py", "start_line": 2, "end_line": 3 }),
            lines,
        ),
        (
            "call_tool",
            json!({ "name": "Read", "arguments": r#"{"file_path": "b.md"}"# }),
            "1\tLINE 5",
        ),
        (
            "read_many_files",
            json!({ "include": ["*.md"], "recursive": true }),
            "==> b.md <==\n1\tLINE 5\n\n",
        ),
        (
            "Grep",
            json!({ "pattern": "line 5", "output_mode": "content", "-C": 1, "-n": true }),
            around,
        ),
        (
            "Grep",
            json!({ "pattern": "line 5", "-i": true, "output_mode": "files_with_matches" }),
            "b.md\nsrc/a.py",
        ),
        ("Grep", json!({ "pattern": "line", "type": "py", "output_mode": "count" }), "src/a.py:9"),
        (
            "Grep",
            json!({ "pattern": "8.line 9", "multiline": true }),
            "src/a.py:8:line 8\nsrc/a.py:9:line 9",
        ),
        (
            "grep",
            json!({ "pattern": "line 5", "ignoreCase": true, "glob": "*.md" }),
            "b.md:1:LINE 5",
        ),
        (
            "grep_search",
            json!({ "pattern": "line 5", "dir_path": "src", "before": 1, "after": 1 }),
            around,
        ),
        (
            "grep_search",
            json!({ "pattern": "5", "exclude_pattern": "^line", "names_only": true }),
            "b.md",
        ),
        (
            "Grep",
            json!({ "pattern": "line [27]", "-B": 1, "head_limit": 1, "offset": 1 }),
            "src/a.py-6-line 6\nsrc/a.py:7:line 7",
        ),
        (
            "Grep",
            json!({ "pattern": "8\\nline", "glob": "*.py,*.rs", "output_mode": "files_with_matches" }),
            "src/a.py",
        ),
        ("glob", json!({ "pattern": "B.MD", "case_sensitive": false }), "b.md"),
        ("Glob", json!({ "pattern": "**/*.py" }), "src/a.py"),
        ("find", json!({ "pattern": "*.py", "limit": 10 }), "src/a.py"),
        ("list_directory", json!({ "dir_path": "src" }), "src/a.py"),
        ("ls", json!({}), "b.md\nsrc/"),
    ] {
        assert_eq!(agent.call(tool, arguments.clone()), expected, "{tool} {arguments}");
    }
}

#[test]
fn each_agents_edits_are_made() {
    let scratch = Scratch::new();
    let mut agent = Caller::new(&scratch);
    let edits = |old: &str, new: &str| json!([{ old: "a", new: "x" }, { old: "c", new: "" }]);
    for (tool, arguments, expected) in [
        (
            "Edit",
            json!({ "file_path": "f", "old_string": "b", "new_string": "", "replace_all": true }),
            "a  c \r\n",
        ),
        (
            "replace",
            json!({ "file_path": "f", "old_string": "b", "new_string": "y", "expected_replacements": 2, "instruction": "Do" }),
            "a y c y\r\n",
        ),
        (
            "MultiEdit",
            json!({ "file_path": "f", "edits": edits("old_string", "new_string") }),
            "x b  b\r\n",
        ),
        ("edit", json!({ "path": "f", "edits": edits("oldText", "newText") }), "x b  b\r\n"),
        (
            "edit_file",
            json!({ "path": "f", "edits": edits("oldText", "newText").to_string() }),
            "x b  b\r\n",
        ),
    ] {
        scratch.write("f", "a b c b\r\n");
        agent.call(tool, arguments);
        assert_eq!(scratch.read("f"), expected, "{tool}");
    }
    agent.call("Write", json!({ "file_path": "new", "content": "1" }));
    agent.call("replace", json!({ "file_path": "newer", "old_string": "", "new_string": "2" }));
    assert_eq!([scratch.read("new"), scratch.read("newer")], ["1", "2"]);
    assert_has(
        &agent.error("Edit", json!({ "file_path": "new", "old_string": "", "new_string": "3" })),
        "is empty",
    );

    let failing = json!([{ "oldText": "1", "newText": "2" }, { "oldText": "9", "newText": "3" }]);
    assert_has(&agent.error("edit", json!({ "path": "new", "edits": failing })), "In edit 2");
    assert_eq!(scratch.read("new"), "1");
}

#[test]
fn each_agents_commands_are_reviewed_and_reported_as_belays_own() {
    for (tool, arguments, name, expected) in [
        (
            "Bash",
            json!({ "command": "touch a", "timeout": 1500, "run_in_background": false }),
            "run_command",
            json!({ "command": "touch a", "timeout": 2 }),
        ),
        (
            "bash",
            json!({ "command": "touch a", "timeout": 1500 }),
            "run_command",
            json!({ "command": "touch a", "timeout": 1500 }),
        ),
        (
            "shell",
            json!({ "command": ["/bin/bash", "-lc", "touch a"], "timeout_ms": 9000 }),
            "run_command",
            json!({ "command": "touch a", "timeout": 9 }),
        ),
        (
            "shell",
            json!({ "command": ["touch", "a; b", "$c"] }),
            "run_command",
            json!({ "command": "touch 'a; b' '$c'" }),
        ),
        (
            "exec_command",
            json!({ "cmd": "touch a", "yield_time_ms": 1000, "tty": false }),
            "run_command",
            json!({ "command": "touch a" }),
        ),
        (
            "exec_command",
            json!({ "cmd": "touch a", "tty": true }),
            "background_command",
            json!({ "command": "touch a" }),
        ),
        (
            "run_shell_command",
            json!({ "command": "touch a", "is_background": true }),
            "background_command",
            json!({ "command": "touch a" }),
        ),
        (
            "Bash",
            json!({ "command": "touch a", "timeout": 9, "run_in_background": true }),
            "background_command",
            json!({ "command": "touch a" }),
        ),
    ] {
        let scratch = Scratch::new();
        let mut driver =
            Driver::new(&scratch, vec![Turn::call(tool, arguments.clone()), Turn::text("ok")]);
        let review = driver.prompt("go").answer(Answer::REJECT);
        driver.finish();
        assert!(
            matches!(review.proposal, Proposal::Command { command, .. } if command == expected["command"])
        );
        let shown = driver.events.iter().find_map(|event| match event {
            Event::ToolCall { call, .. } => Some((&*call.name, &call.arguments)),
            _ => None,
        });
        assert_eq!(shown, Some((name, &expected)));
        // The model gets its own reply back as it gave it.
        let sent = &driver.server.requests()[1]["messages"][2]["tool_calls"][0]["function"];
        assert_eq!(*sent, json!({ "name": tool, "arguments": arguments.to_string() }));
    }
}

#[test]
fn modes_rules_and_hooks_hold_for_a_foreign_name() {
    let scratch = Scratch::new().with("a", "1").with(".env", "KEY=1");
    scratch.configure(
        "rules.deny = ['mkdir']\n[[hooks]]\nevent = 'pre-tool'\nmatch = 'edit_file'\ncommand = 'cat >>../log; exit 2'",
    );
    let calls = Turn::call("shell", json!({ "command": ["mkdir", "m"] }))
        .and_call("call_tool", json!({ "name": "run_command", "command": "mkdir m" }))
        .and_call("Read", json!({ "file_path": ".env" }))
        .and_call(
            "MultiEdit",
            json!({ "file_path": "a", "edits": [{ "old_string": "1", "new_string": "2" }] }),
        );
    let run = scratch
        .run_on(&Server::start(vec![calls, Turn::text("ok")]), &["agent", "go", "--yes", "--json"]);
    let field =
        |kind, field: &str| Vec::from_iter(run.events(kind).iter().map(|it| it[field].clone()));
    assert_eq!(
        field("tool_call", "name"),
        ["run_command", "run_command", "read_file", "edit_file"]
    );
    assert_eq!(field("tool_result", "ok"), [false; 4]);
    let hooked: Value = serde_json::from_str(&scratch.read("../log")).unwrap();
    assert_eq!(hooked["arguments"], json!({ "path": "a", "old_text": "1", "new_text": "2" }));

    let turns =
        vec![Turn::call("Write", json!({ "file_path": "m", "content": "" })), Turn::text("ok")];
    scratch.run_on(&Server::start(turns), &["agent", "go", "--yes", "--mode", "ask"]);
    assert!(!scratch.has("m") && scratch.read("a") == "1");
}

#[test]
fn each_agents_plan_fills_the_plan() {
    for (tool, arguments) in [
        (
            "update_plan",
            json!({ "explanation": "Why", "plan": [{ "step": "Test", "status": "completed" }] }),
        ),
        (
            "TodoWrite",
            json!({ "todos": [{ "content": "Test", "status": "completed", "activeForm": "Testing" }] }),
        ),
        ("write_todos", json!({ "todos": [{ "description": "Test", "status": "completed" }] })),
    ] {
        let scratch = Scratch::new();
        let mut agent = Caller::new(&scratch);
        let items = agent.start(tool, arguments).until(|event| match event {
            Event::Plan(items) if !items.is_empty() => Some(items.clone()),
            _ => None,
        });
        assert_eq!((&*items[0].text, items[0].status), ("Test", PlanStatus::Done), "{tool}");
    }
}

#[test]
fn several_questions_are_asked_one_after_another() {
    let question = |text| json!({ "question": text, "header": "H", "multiSelect": false, "options": [{ "label": "Yes", "description": "Do it" }] });
    let scratch = Scratch::new();
    let mut agent = Caller::new(&scratch);
    let driver = agent
        .start("AskUserQuestion", json!({ "questions": [question("Red?"), question("Big?")] }));
    for (text, answer) in [("Red?", "Blue"), ("Big?", "Small")] {
        let asked = driver
            .until(|event| if let Event::Question(it) = event { Some(it.clone()) } else { None });
        assert_eq!((&*asked.text, &*asked.options[0]), (text, "Yes: Do it"));
        driver.send(Op::Answer(asked.id, Answer::Text(answer.into())));
    }
    driver.finish();
    assert_eq!(driver.results()[0].output, "The user answered: Blue\nThe user answered: Small");
}

#[test]
fn what_is_not_understood_is_named_with_the_nearest_and_nothing_is_guessed() {
    let scratch = Scratch::new().with("a", "1").with("b", "2");
    let mut agent = Caller::new(&scratch);
    for (unknown, nearest) in [
        ("read_files", "read_file {path"),
        ("terminal_command", "run_command"),
        ("TodoUpdate", "update_todo"),
    ] {
        let error = agent.error(unknown, json!({}));
        assert_has(&error, &format!("The nearest is {nearest}"));
        assert_lacks(&error, "move_file");
    }
    assert_has(
        &agent.error("Read", json!({ "path": "a", "file_path": "b" })),
        "does not take `file_path`",
    );
    assert_has(
        &agent.error("Bash", json!({ "command": "rm a", "dry_run": true })),
        "does not take `dry_run`",
    );
    assert_has(
        &agent.error("Grep", json!({ "pattern": "1", "output_mode": "json" })),
        "`output_mode`",
    );
    assert!(scratch.has("a"));
}
