//! What must survive: kills, a full disk, other instances, and input past the limits.

mod disk;
mod hosts;
mod instances;
mod kills;
mod limits;

use serde_json::{Value, json};

use crate::support::call::{edit, run, write};
use crate::support::{Run, Scratch, Server, Turn, assert_has};

/// Each step of [`steps`] with the files that it changes. No two share one.
const CHANGED: [&[&str]; 6] = [
    &["edited"],
    &["new/written"],
    &["appended", "removed"],
    &["from", "to"],
    &["deleted"],
    &["made/1", "made/2"],
];

fn project(scratch: Scratch) -> Scratch {
    let present = ["edited", "appended", "removed", "from", "deleted"];
    present.into_iter().fold(scratch, |it, name| it.with(name, format!("{name}\n"))).committed()
}

fn steps() -> Vec<Turn> {
    vec![
        edit("edited", "edited", "changed").with_text("First an edit."),
        write("new/written", &"A line.\n".repeat(2000)),
        run("echo more >>appended; rm removed"),
        Turn::call("move_file", json!({ "from": "from", "to": "to" })),
        Turn::call("delete_file", json!({ "path": "deleted" })),
        run("mkdir made; echo 1 >made/1; echo 2 >made/2"),
        Turn::text("All of it is done."),
    ]
}

/// Checks that all which `shown` told of was kept: the conversation resumes with every result, and
/// every step that has one rewinds.
#[track_caller]
fn assert_nothing_is_lost(scratch: &Scratch, shown: &[Value]) {
    let of_type = |kind: &'static str| shown.iter().filter(move |event| event["type"] == kind);
    let listed = scratch.run(&["conversations", "list", "--json"]).exits(0).stdout;
    if listed.trim() == "[]" {
        assert_eq!(of_type("text").chain(of_type("tool_call")).next(), None);
    } else {
        let server = Server::start(vec![Turn::text("Resumed.")]);
        let resumed = scratch.run_on(&server, &["agent", "Go on", "--resume", "latest"]).exits(0);
        assert_eq!(resumed.stdout, "Resumed.\n");
        let history = server.requests()[0]["messages"].to_string();
        // A result that could not be saved is shown all the same, with the error after it.
        let saved = of_type("tool_result").count().saturating_sub(of_type("error").count());
        of_type("tool_result")
            .take(saved)
            .for_each(|it| assert_has(&history, &it["output"].to_string()));
    }

    // It fails if there is nothing to rewind, or it has to ask about the step that was cut short.
    let Run { stdout, stderr, .. } = scratch.run(&["rewind", "--yes"]);
    let results: Vec<_> = of_type("tool_result").collect();
    let is_told_of = |name: &str| format!("{stdout}{stderr}").contains(&format!("Left {name}"));
    let status = scratch.git(&["status", "--porcelain", "--untracked-files=all"]);
    for name in status.lines().map(|line| line.split_at(3).1) {
        let step = CHANGED.iter().position(|names| names.contains(&name));
        let has_finished =
            step.and_then(|step| results.get(step)).is_some_and(|it| it["ok"] == true);
        assert!(
            !has_finished && is_told_of(name),
            "{name} is not rewound:\n{stdout}{stderr}{shown:#?}"
        );
    }
}
