//! What helps a model without tool calling through a task.

use serde_json::{Value, json};

use crate::support::{Run, Scratch, Server, Turn, assert_has, assert_lacks};

fn run(scratch: &Scratch, task: &str, replies: &[Value]) -> (Run, Vec<Value>) {
    let server = Server::start(replies.iter().map(|reply| Turn::text(reply.to_string())).collect());
    let url = server.url();
    scratch.configure(format!("provider = 'p'\n[providers.p]\ntype = 'openai'\nbase_url = '{url}'\nmodel = 'm'\ntool_calling = false"));
    (scratch.run(&["agent", task, "--yes"]).exits(0), server.requests())
}

#[test]
fn a_claim_of_work_that_was_not_done_is_questioned_once() {
    let scratch = Scratch::new();
    let write = json!({ "name": "write_file", "arguments": { "path": "a", "content": "" } });
    let (done, requests) = run(
        &scratch,
        "Make a",
        &[json!({ "answer": "Made." }), write, json!({ "answer": "Now." })],
    );
    assert_has(&requests[1]["messages"].to_string(), "No file has been changed");
    assert_eq!((done.stdout.as_str(), scratch.has("a")), ("Now.\n", true));

    let (done, _) =
        run(&scratch, "6 × 7?", &[json!({ "answer": "42" }), json!({ "answer": "No change." })]);
    assert_eq!(done.stdout, "42\n");
}

#[test]
fn it_gets_the_file_as_it_is_and_cannot_repeat_a_failure_for_ever() {
    let scratch = Scratch::new().with("a.txt", "one\n\ttwo\n");
    let edit = |old| json!({ "name": "edit_file", "arguments": { "path": "a.txt", "old_text": old, "new_text": "1" } });
    let (_, requests) = run(
        &scratch,
        "Mend a.txt",
        &[edit("no"), edit("no"), edit("one"), json!({ "answer": "Done." })],
    );
    assert_has(&requests[0]["messages"].to_string(), r"a.txt:\none\n\ttwo\n\nRequest: Mend a.txt");
    let schemas: Vec<_> =
        requests.iter().map(|request| request["response_format"].to_string()).collect();
    [0, 1, 3].iter().for_each(|&index| assert_has(&schemas[index], r#"["edit_file"]"#));
    assert_lacks(&schemas[2], r#"["edit_file"]"#);
    assert_has(&schemas[0], r#""pattern":"^[^/"#);
}
