//! When a task starts with a plan.

use belay::protocol::{Answer, Event, Mode};
use serde_json::json;

use crate::support::call::{run, write};
use crate::support::{Driver, Scratch, Server, Turn, assert_has};

const COMPLEX: &str = "Migrate the shop from its own sessions to OAuth. Replace the login form, add \
    a table for tokens with a migration, update every handler that reads the cookie, and write tests.";

fn plan() -> Turn {
    Turn::call("update_todo", json!({ "items": [{ "text": "Write it" }] }))
}

#[test]
fn only_a_complex_task_plans_by_itself() {
    let pasted = format!("Why does this fail?\n```\n{COMPLEX}\n```");
    for (task, plans) in [
        (COMPLEX, true),
        ("Validate the order form and run the tests", false),
        ("Refactor the parser, add a test, fix the typo and update the docs.", false),
        ("The tests fail. Find out why, and fix it.", false),
        (&pasted, false),
    ] {
        let scratch = Scratch::new();
        let mut driver =
            Driver::with(&scratch, vec![Turn::text("ok")], |s| s.plans_complex_tasks = true);
        driver.prompt(task).finish();
        let is_plan = |event: &Event| matches!(event, Event::Control { mode: Mode::Plan, .. });
        assert_eq!(driver.events.iter().any(is_plan), plans, "{task}");
    }
}

#[test]
fn unattended_only_the_flag_plans_and_yes_accepts() {
    for (flags, code, written) in [
        (&["--yes"][..], 0, [true, true]),
        (&["--yes", "--plan"], 0, [false, true]),
        (&["--yes", "--plan", "--no-plan"], 0, [true, true]),
        (&["--plan", "--allow", "sh"], 5, [false, false]),
    ] {
        let scratch = Scratch::new().with("make.sh", "touch early");
        let turns = vec![run("sh make.sh"), plan(), write("late", "x"), Turn::text("ok")];
        scratch.run_on(&Server::start(turns), &[&["agent", COMPLEX], flags].concat()).exits(code);
        assert_eq!(["early", "late"].map(|name| scratch.has(name)), written, "{flags:?}");
    }
}

#[test]
fn a_reason_asks_for_another_plan_and_a_bare_rejection_ends_the_asking() {
    let scratch = Scratch::new();
    let turns = vec![plan(), plan(), Turn::text("It was:\n1. Write it")];
    let mut driver = Driver::with(&scratch, turns, |setup| setup.mode = Mode::Plan);
    driver.prompt("go").answer(Answer::Reject { reason: Some("tests first".into()) });
    driver.answer(Answer::REJECT);
    driver.finish();
    assert_has(&driver.last_request(), "tests first");
    assert!(!driver.events.iter().any(|event| matches!(event, Event::Plan(_))));
}
