//! `belay conversations`: listing, searching, renaming, deleting, exporting and importing.

use crate::support::call::{read, write};
use crate::support::{Scratch, Server, Turn, assert_has, assert_lacks};

fn with_conversation() -> Scratch {
    let scratch = Scratch::new().with("a", "seen\n");
    let server = Server::start(vec![read("a"), Turn::text("The Zebra is in a.")]);
    scratch.run_on(&server, &["agent", "--yes", "Find the animal"]).exits(0);
    scratch
}

#[test]
fn are_listed_searched_renamed_shown_and_deleted() {
    let scratch = with_conversation();
    assert_has(
        &scratch.run(&["conversations", "search", "zebra", "is"]).exits(0).stdout,
        "The Zebra is in a.",
    );
    assert_eq!(scratch.run(&["conversations", "search", "100%", "--json"]).stdout, "[]\n");
    scratch.run(&["conversations", "rename", "latest", "Zoo", "work"]).exits(0);
    assert_eq!(
        scratch.run(&["conversations", "list", "--json"]).lines()[0][0]["title"],
        "Zoo work"
    );
    assert!(scratch.run(&["conversations", "export"]).exits(0).stdout.starts_with("# Zoo work\n"));

    assert_has(&scratch.run(&["conversations", "delete", "latest"]).exits(1).stderr, "--yes");
    scratch.run(&["conversations", "delete", "latest", "--yes"]).exits(0);
    assert_eq!(scratch.run(&["conversations", "list", "--all", "--json"]).stdout, "[]\n");
}

#[test]
fn one_exported_here_resumes_under_another_home_and_path_and_brings_no_approval() {
    let (here, there) = (with_conversation(), Scratch::new().with("a", "seen\n"));
    there.write("AGENTS.md", "A rule of this place.");
    let file = here.root.join("handoff.json").display().to_string();
    here.run(&["conversations", "export", "latest", "-o", &file]).exits(0);
    assert_has(
        &here.run(&["conversations", "export", "-o", &file]).exits(1).stderr,
        "as a new file",
    );
    let id = there.run(&["conversations", "import", &file]).exits(0).stdout;

    let server =
        Server::start(vec![write("b", "x"), Turn::text("ok"), write("b", "x"), Turn::text("ok")]);
    there.run_on(&server, &["agent", "Go on", "--resume", id.trim()]).exits(5);
    assert_has(&server.requests()[0].to_string(), "The Zebra is in a.");
    assert_has(&server.requests()[0].to_string(), "A rule of this place.");
    assert_lacks(&server.requests()[0].to_string(), here.project.to_str().unwrap());
    there.run_on(&server, &["agent", "--yes", "Again", "--resume"]).exits(0);
    there.run(&["rewind", "--yes"]).exits(0);
    assert!(!there.has("b") && server.rejections().is_empty());
}

#[test]
fn an_import_that_is_cut_short_newer_or_something_else_is_refused_whole() {
    let scratch = with_conversation();
    let whole = scratch.run(&["conversations", "export", "--format", "portable"]).exits(0).stdout;
    for (content, cause) in [
        (belay::util::text::head(&whole, whole.len() - 40), "cut short"),
        (
            &whole.replace("\"version\": 1", "\"version\": 2").replace("\"prompt\"", "\"novelty\""),
            "a newer Belay",
        ),
        ("# Notes", "not an exported conversation"),
    ] {
        scratch.write("in.json", content);
        assert_has(&scratch.run(&["conversations", "import", "in.json"]).exits(1).stderr, cause);
    }
    assert_eq!(scratch.run(&["conversations", "list"]).stdout.lines().count(), 1);
    scratch.write("in.json", format!("\u{feff}{whole}\n").replace('\n', "\r\n"));
    scratch.run(&["conversations", "import", "in.json"]).exits(0);
}

#[test]
fn a_blank_id_or_the_start_of_another_projects_deletes_nothing() {
    let (scratch, server) =
        (Scratch::new().with("../other/a", ""), Server::start(vec![Turn::text("ok")]));
    let run = scratch.run_on(&server, &["agent", "go", "--json", "-C", "../other"]).exits(0);
    let id = run.events("session")[0]["id"].as_str().unwrap().to_owned();
    for name in ["", " ", id.split_at(1).0] {
        scratch.run(&["conversations", "delete", name, "--yes"]).exits(1);
    }
    scratch.run_on(&server, &["agent", "--resume", ""]).exits(1);
    scratch.run(&["conversations", "delete", &id, "--yes"]).exits(0);
}

#[test]
fn what_an_answer_left_open_swallows_no_later_turn_of_an_export() {
    let answers = [
        "Here:\n```py\nx = 1",
        "~~~~\n```\n",
        "<!-- note",
        "<script>\nlet a",
        "- a\n  ```\n  b",
        "```\nclosed\n```",
    ];
    let (scratch, server) = (Scratch::new(), Server::start(answers.map(Turn::text).into()));
    scratch.run_on(&server, &["agent", "go"]).exits(0);
    (1..answers.len())
        .for_each(|_| _ = scratch.run_on(&server, &["agent", "on", "--resume"]).exits(0));
    let export = scratch.run(&["conversations", "export"]).exits(0).stdout + "\n# End";
    let is_heading =
        |event: &_| matches!(event, pulldown_cmark::Event::End(pulldown_cmark::TagEnd::Heading(_)));
    assert_eq!(
        pulldown_cmark::Parser::new(&export).filter(is_heading).count(),
        2 + 2 * answers.len(),
        "{export}"
    );
}
