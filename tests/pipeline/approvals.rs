//! What asks, what runs and what is refused.

use std::os::unix::fs::symlink;

use belay::protocol::{Answer, Approval, Event, Mode, Op, Proposal};
use serde_json::json;

use crate::support::call::{edit, read, run, write};
use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks};

#[test]
fn every_write_and_command_asks_and_a_rejection_changes_nothing() {
    let scratch = Scratch::new().with("a", "old");
    let turns = vec![
        write("new", "x"),
        edit("a", "old", "new"),
        Turn::call("create_directory", json!({ "path": "new" })),
        Turn::call("move_file", json!({ "from": "a", "to": "new" })),
        Turn::call("delete_file", json!({ "path": "a" })),
        run("touch new"),
        Turn::text("ok"),
    ];
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("go");
    for _ in 0..6 {
        driver.answer(Answer::Reject { reason: Some("not today".into()) });
    }
    driver.finish();
    assert_eq!((scratch.read("a").as_str(), scratch.has("new")), ("old", false));
    assert_eq!(driver.last_request().matches("not today").count(), 6);
}

#[test]
fn accepting_all_covers_one_kind_until_the_turn_ends() {
    let scratch = Scratch::new();
    let turns =
        vec![write("a", "1"), write("b", "2"), run("true"), Turn::text("ok"), write("c", "3")];
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("go").answer(Answer::ACCEPT_ALL);
    assert!(matches!(driver.answer(Answer::ACCEPT).proposal, Proposal::Command { .. }));
    driver.finish();
    assert!(scratch.has("b"));
    assert_eq!(driver.prompt("more").review().title, "Write c");
}

#[test]
fn ask_and_plan_modes_refuse_where_calls_run_whatever_the_approval() {
    for mode in [Mode::Ask, Mode::Plan] {
        let scratch = Scratch::new().with("a", "x");
        let mut driver = Driver::yolo(
            &scratch,
            vec![write("m", "x"), run("touch m"), read("a"), Turn::text("ok")],
        );
        driver.send(Op::SetMode(mode));
        driver.prompt("go").finish();
        assert_eq!(
            driver.results().iter().map(|result| result.is_ok()).collect::<Vec<_>>(),
            [false, false, true]
        );
        assert!(!scratch.has("m"));
    }
}

#[test]
fn an_accepted_plan_fills_the_pane_and_switches_to_agent_mode() {
    let proposals = [
        Turn::call(
            "update_todo",
            json!({ "items": [{ "text": "Write it" }, { "text": "Test it" }] }),
        ),
        Turn::text("I would:\n\n1. Write it\n2. Test it"),
    ];
    for proposal in proposals {
        let scratch = Scratch::new();
        let mut driver = Driver::yolo(&scratch, vec![proposal, write("a", "x"), Turn::text("ok")]);
        driver.send(Op::SetMode(Mode::Plan));
        let amended = Some(b"1. Write it well"[..].into());
        let review =
            driver.prompt("go").answer(Answer::Accept { amended, all: false, comment: None });
        assert_eq!(review.proposal, Proposal::Plan(vec!["Write it".into(), "Test it".into()]));
        driver.finish();
        assert!(scratch.has("a"));
        assert!(
            driver
                .events
                .iter()
                .any(|e| matches!(e, Event::Plan(items) if items[0].text == "Write it well"))
        );
    }
}

#[test]
fn file_tools_stay_inside_the_project_through_links_too() {
    let scratch = Scratch::new().with("a", "x");
    std::fs::write(scratch.root.join("outside"), "MARKER").unwrap();
    symlink(scratch.root.join("outside"), scratch.path("link")).unwrap();
    symlink(&scratch.root, scratch.path("up")).unwrap();
    symlink("../created", scratch.path("dangling")).unwrap();
    let turns = vec![
        read("../outside"),
        read("link"),
        read("missing/../up/outside"),
        read(scratch.root.join("outside").to_str().unwrap()),
        write("dangling", "x"),
        write("up/created", "x"),
        Turn::call("move_file", json!({ "from": "a", "to": "up/created" })),
        Turn::call("delete_file", json!({ "path": "up/outside" })),
        Turn::call("grep_search", json!({ "pattern": "MARK", "path": "up" })),
        Turn::call("grep_search", json!({ "pattern": "MARK" })),
        Turn::text("ok"),
    ];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("go").finish();
    driver.results()[..9]
        .iter()
        .for_each(|result| assert_has(&result.output, "outside the project"));
    assert_lacks(&driver.last_request(), "MARKER");
    assert!(!scratch.root.join("created").exists() && scratch.root.join("outside").exists());
}

#[test]
fn sensitive_paths_are_closed_by_every_file_tool() {
    let scratch = Scratch::new()
        .with(".env", "MARKER")
        .with("conf/id_rsa", "MARKER")
        .with(".env.example", "KEY=");
    symlink(".env", scratch.path("innocent")).unwrap();
    symlink(".env", scratch.path("AGENTS.md")).unwrap();
    let turns = vec![
        read(".env"),
        read("innocent"),
        edit(".env", "nothing like it", "x"),
        write(".git/hooks/pre-commit", "x"),
        Turn::call("move_file", json!({ "from": ".env", "to": "plain" })),
        Turn::call("move_file", json!({ "from": "conf", "to": "plain" })),
        Turn::call("read_multiple_files", json!({ "paths": ["conf/id_rsa"] })),
        Turn::call("grep_search", json!({ "pattern": "MARK", "path": ".env" })),
        Turn::call("grep_search", json!({ "pattern": "MARK" })),
        read(".env.example"),
        Turn::text("ok"),
    ];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("go").finish();
    driver.results()[..8].iter().for_each(|result| assert_has(&result.output, "sensitive path"));
    assert!(driver.results()[9].is_ok());
    assert_lacks(&driver.last_request(), "MARKER");
}

#[test]
fn secrets_in_commands_and_permission_files_ask_even_when_nothing_else_does() {
    let scratch = Scratch::new().with(".env", "MARKER");
    let turns = vec![
        run("cat ./.env"),
        write(".belay/config.toml", "x"),
        write(".belay/memory.md", "x"),
        Turn::text("ok"),
    ];
    let mut driver = Driver::yolo(&scratch, turns);
    assert_has(&driver.prompt("go").answer(Answer::REJECT).cautions[0], ".env");
    assert_eq!(driver.answer(Answer::REJECT).kind, None);
    driver.finish();
    assert!(scratch.has(".belay/memory.md"));
}

#[test]
fn with_nobody_to_ask_actions_are_rejected_and_questions_return() {
    let scratch = Scratch::new();
    let turns = vec![
        write("a", "x"),
        Turn::call("ask_user", json!({ "question": "May I?" })),
        Turn::text("ok"),
    ];
    let mut driver = Driver::with(&scratch, turns, |setup| setup.is_attended = false);
    assert_eq!(driver.prompt("go").finish().exit_code(), 5);
    assert_has(&driver.results()[0].output, "nobody is here");
    assert_has(&driver.results()[1].output, "Nobody is here");
    assert!(!scratch.has("a"));
}

#[test]
fn neither_an_answer_in_words_nor_one_to_an_earlier_request_approves() {
    let scratch = Scratch::new();
    let mut driver =
        Driver::new(&scratch, vec![write("a", "x"), write("b", "x"), Turn::text("ok")]);
    let first = driver.prompt("go").answer(Answer::Text("yes".into()));
    let second = driver.review();
    driver.send(Op::Answer(first.id, Answer::ACCEPT));
    driver.send(Op::Answer(second.id, Answer::REJECT));
    driver.finish();
    assert!(!scratch.has("a") && !scratch.has("b"));
}

#[test]
fn trusted_writes_without_asking_but_asks_before_deleting() {
    let scratch = Scratch::new().with("a", "mine");
    let turns = vec![write("b", "x"), Turn::call("delete_file", json!({ "path": "a" }))];
    let mut driver = Driver::with(&scratch, turns, |setup| setup.approval = Approval::Trusted);
    assert_eq!(driver.prompt("go").review().title, "Delete a");
}

#[test]
fn an_empty_git_folder_above_does_not_widen_the_project() {
    let scratch = Scratch::new().with("../beside.txt", "quince");
    std::fs::create_dir(scratch.path("../.git")).unwrap();
    let mut belay = Driver::new(&scratch, vec![read("../beside.txt"), Turn::text("Done.")]);
    belay.prompt("Go").finish();
    assert_has(&belay.last_request(), "outside the project");
}

#[test]
fn a_file_that_moves_in_from_the_scratch_folder_is_reviewed_with_its_content() {
    let scratch = Scratch::new();
    let mut driver = Driver::new(&scratch, Vec::new());
    let folder = driver.services().project.scratch().unwrap().join("made");
    let file = folder.join("a.js").display().to_string();
    let bring =
        |from: &str| Turn::call("move_file", serde_json::json!({ "from": from, "to": "a.js" }));
    for turn in
        [write(&file, "run()\n"), bring(folder.to_str().unwrap()), bring(&file), Turn::text("ok")]
    {
        driver.server.push(turn);
    }
    let Proposal::Edit(shown) = driver.prompt("go").answer(Answer::ACCEPT).proposal else {
        panic!()
    };
    driver.finish();
    assert_eq!((&*shown.path, &*shown.after.unwrap()), ("a.js", &b"run()\n"[..]));
    assert_has(&driver.results()[1].output, "only a file can move in");
    assert_eq!(scratch.read("a.js"), "run()\n");
}

#[test]
fn a_saved_rule_holds_the_variables_that_the_command_sets() {
    let scratch = Scratch::new();
    let lines = [
        ("PYTHONPATH=src pytest -q", Some(&["env 'PYTHONPATH=src' pytest …"][..])),
        ("PYTHONPATH=src pytest tests/a.py", None),
        ("PYTHONPATH=/elsewhere pytest", Some(&["env 'PYTHONPATH=/elsewhere' pytest …"])),
        (
            "PYTHONPATH=src LD_PRELOAD=x pytest",
            Some(&["env 'PYTHONPATH=src' 'LD_PRELOAD=x' pytest …"]),
        ),
        ("A='b c' touch a", Some(&["env 'A=b c' touch a"])),
        ("PATH=. ls", Some(&["env 'PATH=.' ls"])),
        ("A=$(touch b) pytest", Some(&[])),
        ("A=~/b pytest", Some(&[])),
        ("A=b cd .. && ls", Some(&[])),
        ("A=b", Some(&[])),
    ];
    let turns = lines.iter().map(|(line, _)| run(line)).chain([Turn::text("ok")]).collect();
    let mut driver = Driver::new(&scratch, turns);
    driver.prompt("go");
    for (index, (line, rules)) in lines.into_iter().enumerate() {
        let answer = if index == 0 { Answer::AcceptAndSave } else { Answer::REJECT };
        rules.inspect(|rules| assert_eq!(driver.answer(answer).rules, *rules, "{line}"));
    }
    driver.finish();
}
