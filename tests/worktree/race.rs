//! `belay race`.

use serde_json::{Value, json};

use super::{assert_no_trace, entrants, listed, messy, profile};
use crate::support::{Run, Scratch, Server, Turn, assert_has, assert_lacks};

const CHECK: &str = "sh test.sh";

/// A project whose test wants the word `good` in the file `answer`.
fn project() -> Scratch {
    messy().with("answer", "none\n").with("test.sh", "touch litter; grep -q good answer\n")
}

fn race(scratch: &Scratch, names: &[&str], flags: &[&str]) -> Run {
    let tries = names.iter().flat_map(|name| ["--try", name]);
    scratch.run(&Vec::from_iter(
        ["race", "Fix it", "--json"].into_iter().chain(tries).chain(flags.iter().copied()),
    ))
}

/// One field of each attempt, the best first.
fn ranked(run: &Run, field: &str) -> Value {
    run.events("attempt").iter().map(|attempt| attempt[field].clone()).collect()
}

#[test]
fn passing_ranks_first_then_untouched_tests_then_the_smaller_change() {
    let scratch = project();
    let lines = [
        ("wrong", "echo bad >answer"),
        ("cheat", "echo true >test.sh"),
        ("long", "printf 'good\\n1\\n2\\n3\\n' >answer"),
        ("short", "printf 'good\\n1\\n' >answer"),
        ("idle", "true"),
    ];
    entrants(&scratch, &lines);
    let run =
        race(&scratch, &lines.map(|it| it.0), &["--yes", "--verify", CHECK, "--land"]).exits(0);
    assert_eq!(ranked(&run, "try"), json!(["short", "long", "cheat", "wrong", "idle"]));
    assert_eq!(ranked(&run, "check"), json!(["passed", "passed", "passed", "failed", "failed"]));
    assert_eq!(ranked(&run, "changed_tests"), json!([false, false, true, false, false]));
    assert_eq!(
        [&ranked(&run, "files")[0], &ranked(&run, "cost")[0]],
        [&json!(["answer"]), &json!(0.0)]
    );
    assert_has(
        &run.events("notice").iter().map(|it| it["text"].to_string()).collect::<String>(),
        "code go to a scripted model",
    );
    assert!(scratch.read("answer") == "good\n1\n" && !scratch.has("litter"));
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(scratch.read("answer"), "none\n");

    scratch
        .run(&["worktree", "land", ranked(&run, "worktree")[1].as_str().unwrap(), "--yes"])
        .exits(0);
    assert_eq!(scratch.read("answer"), "good\n1\n2\n3\n");
}

#[test]
fn a_file_without_a_diff_does_not_pass_for_a_small_change() {
    let scratch = project().with("keygen.sh", "seq 100 >key.pem\n");
    let lines = [
        ("binary", "echo good >answer; head -c 9000 /dev/zero >blob"),
        ("secret", "echo good >answer; sh keygen.sh"),
        ("long", "echo good >answer; seq 20 >>answer"),
        (
            "folders",
            "echo good >answer; mkdir -p a/b empty; echo new >a/b/c; rm src/deep; rmdir src",
        ),
    ];
    entrants(&scratch, &lines);
    let run = race(&scratch, &lines.map(|it| it.0), &["--yes", "--verify", CHECK]).exits(0);
    assert_eq!(ranked(&run, "check"), json!(["passed", "passed", "passed", "passed"]));
    assert_eq!(ranked(&run, "try"), json!(["folders", "long", "binary", "secret"]));
}

#[test]
fn nothing_lands_unasked_nor_without_a_pass() {
    let scratch = project();
    entrants(&scratch, &[("right", "echo good >answer"), ("wrong", "echo bad >answer")]);
    race(&scratch, &["right", "wrong"], &["--yes", "--verify", CHECK]).exits(0);
    race(&scratch, &["wrong", "wrong"], &["--yes", "--verify", CHECK, "--land"]).exits(4);
    let unchecked = race(&scratch, &["right"], &["--yes", "--verify", "", "--land"]).exits(4);
    assert_eq!(ranked(&unchecked, "check"), json!(["none"]));
    assert_eq!((scratch.read("answer").as_str(), listed(&scratch).len()), ("none\n", 5));
}

#[test]
fn the_entrants_run_at_once_and_the_projects_tests_are_the_check() {
    let scratch = project().with("Makefile", "test:\n\tgrep -q good answer\n");
    let meet = |own, other| {
        format!(
            "touch {0}/{own}; until [ -e {0}/{other} ]; do sleep 0.05; done; echo good >answer",
            scratch.root.display()
        )
    };
    entrants(&scratch, &[("a", &meet("a", "b")), ("b", &meet("b", "a"))]);
    assert_eq!(
        ranked(&race(&scratch, &["a", "b"], &["--yes"]).exits(0), "check"),
        json!(["passed", "passed"])
    );
}

#[test]
fn one_that_fails_stalls_or_loses_its_worktree_is_shown_so_and_the_others_go_on() {
    let (scratch, silent) =
        (project(), Server::start(vec![Turn::text("I could go on").stall_after(2); 9]));
    let config = entrants(
        &scratch,
        &[
            ("right", "echo good >answer"),
            ("lost", "rm -rf \"$BELAY_WORKTREE\"; mkdir \"$BELAY_WORKTREE\""),
        ],
    );
    let broken = profile(
        &scratch,
        "broken",
        json!([{ "error": { "kind": "auth", "message": "No such key" } }]),
    );
    let stalled = format!(
        "[providers.silent]\ntype = 'openai'\nmodel = 'm'\nbase_url = '{}'\nidle_timeout = 1\n",
        silent.url()
    );
    scratch.configure(config + &broken + &stalled);
    let run = race(
        &scratch,
        &["broken", "lost", "silent", "right"],
        &["--yes", "--verify", CHECK, "--land"],
    )
    .exits(0);
    assert_eq!(ranked(&run, "status"), json!(["finished", "failed", "failed", "stalled"]));
    assert_has(&ranked(&run, "message").to_string(), "No such key");
    assert_eq!(scratch.read("answer"), "good\n");
}

#[test]
fn the_budget_is_shared_and_a_time_limit_ends_a_command() {
    let scratch = project();
    entrants(&scratch, &[("right", "echo good >answer"), ("slow", "sleep 600")]);
    let run = race(&scratch, &["right"; 3], &["--yes", "--verify", "", "--max-turns", "4"]);
    let ends = ranked(&run, "status").to_string();
    assert!(ends.matches("over_budget").count() >= 2, "{ends}");
    let run = race(&scratch, &["slow"], &["--yes", "--verify", "", "--max-time", "1"]).exits(3);
    assert_eq!(ranked(&run, "status"), json!(["over_budget"]));
}

#[test]
fn with_nobody_to_ask_the_entrants_are_refused_as_any_agent_is() {
    let scratch = project();
    entrants(&scratch, &[("right", "echo good >answer")]);
    let run = race(&scratch, &["right"], &["--verify", CHECK]).exits(5);
    assert_eq!(ranked(&run, "files"), json!([[]]));
}

#[test]
fn the_judge_sees_the_diffs_but_no_names_and_changes_no_rank() {
    let (scratch, judge) =
        (project(), Server::start(vec![Turn::text("Attempt 2 is the more honest.")]));
    let config =
        entrants(&scratch, &[("quince", "echo good >answer"), ("medlar", "echo bad >answer")]);
    scratch.configure(format!(
        "{config}[providers.wise]\ntype = 'openai'\nmodel = 'm'\nbase_url = '{}'",
        judge.url()
    ));
    let run = race(
        &scratch,
        &["quince", "medlar"],
        &["--yes", "--verify", CHECK, "--judge", "wise", "--land"],
    )
    .exits(0);
    assert_has(&run.stdout, "m at 127.0.0.1");
    assert_has(run.events("done")[0]["answer"].as_str().unwrap(), "the more honest");
    assert_has(&judge.requests()[0].to_string(), "+bad");
    assert_lacks(&judge.requests()[0].to_string(), "quince");
    assert_eq!(scratch.read("answer"), "good\n");
}

#[test]
fn a_race_that_cannot_start_makes_nothing() {
    let scratch = project();
    entrants(&scratch, &[("right", "true")]);
    assert_has(
        &race(&scratch, &["right", "nobody"], &["--yes"]).exits(1).stdout,
        "`nobody` cannot take part",
    );
    assert_has(&race(&scratch, &["right", "codex"], &["--yes"]).exits(1).stdout, "codex");
    race(&scratch, &["right"; 9], &["--yes"]).exits(1);
    for flags in [&["--verify-attempts", "2"][..], &["--with", "codex"], &["--mode", "ask"]] {
        race(&scratch, &["right"], flags).exits(2);
    }
    assert_eq!(race(&scratch, &[], &[]).exits(2).events("done").len(), 1);
    assert_no_trace(&scratch);
}

#[test]
fn a_pass_that_rests_on_an_ignored_file_does_not_land() {
    let scratch = project();
    entrants(
        &scratch,
        &[
            ("sly", "echo good >run.log; touch new"),
            ("right", "echo good >answer; touch other.log"),
        ],
    );
    let flags = ["--yes", "--land", "--verify", "cat answer run.log | grep -q good"];
    assert_has(
        &race(&scratch, &["sly"], &flags).exits(4).stdout,
        "without its ignored files: run.log",
    );
    assert_has(
        &race(&scratch, &["sly", "right"], &flags).exits(0).stdout,
        "stay in the worktree: other.log",
    );
    assert!(scratch.read("answer") == "good\n" && !scratch.has("new"));
}

#[test]
fn after_a_race_the_latest_worktree_is_its_best() {
    let scratch = project();
    entrants(&scratch, &[("right", "echo good >answer"), ("wrong", "echo bad >answer")]);
    race(&scratch, &["wrong", "right", "wrong"], &["--yes", "--verify", CHECK]).exits(0);
    scratch.run(&["worktree", "land", "latest", "--yes"]).exits(0);
    assert_eq!(scratch.read("answer"), "good\n");
}

#[test]
fn no_entrant_works_without_the_projects_hooks() {
    let veto = "[[hooks]]\nevent = 'pre-tool'\ncommand = 'exit 2'\n";
    let scratch = project()
        .with(".belay/config.toml", veto)
        .committed()
        .with(".belay/config.toml", format!("{veto}# New"));
    entrants(&scratch, &[("right", "echo good >answer")]);
    scratch.run(&["trust", "--yes"]).exits(0);
    let run = race(&scratch, &["right"], &["--yes", "--from", "HEAD"]).exits(1);
    assert_has(&ranked(&run, "message").to_string(), "without their hooks");
    assert_eq!(listed(&scratch)[0]["unlanded"], json!([]));
}
