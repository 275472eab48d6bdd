//! `belay review`.

use serde_json::{Value, json};

use crate::agent::external::{claude, log};
use crate::support::call::{read, run, write};
use crate::support::{Scratch, Server, Turn, assert_has, assert_lacks, numbered_lines};

fn findings(places: &[(&str, i64)]) -> String {
    let finding =
        |(file, line): &(&str, i64)| json!({ "file": file, "line": line, "text": "Wrong." });
    json!({ "findings": Vec::from_iter(places.iter().map(finding)) }).to_string()
}

fn places(stdout: &str) -> Vec<String> {
    let result: Value = serde_json::from_str(stdout).unwrap();
    let findings = result["findings"].as_array().unwrap().iter();
    findings.map(|it| format!("{}:{}", it["file"].as_str().unwrap(), it["line"])).collect()
}

fn changed() -> Scratch {
    let scratch =
        Scratch::new().with("src/a.py", numbered_lines(20)).with("gone", "x\n").committed();
    scratch.with("src/a.py", numbered_lines(20).replace("line 12", "twelve"))
}

#[test]
fn findings_have_a_file_and_a_line_and_those_on_no_line_are_dropped() {
    let scratch = changed().with("new.py", "one\n").with(".env", "A=1\n");
    std::fs::remove_file(scratch.path("gone")).unwrap();
    let absolute = scratch.path("src/a.py").display().to_string();
    let kept = [("b/src/a.py", 12), ("./new.py", 1), (&absolute, 20)];
    let dropped = [
        ("src/a.py", 21),
        ("src/a.py", 0),
        ("src/a.py", -3),
        ("none.py", 1),
        ("gone", 1),
        (".env", 1),
        ("../home", 1),
        ("src", 1),
    ];
    let answer = Turn::text(findings(&[&kept[..], &dropped].concat()));
    let server = Server::start(vec![answer; 2]);
    let run = scratch.run_on(&server, &["review", "--json"]).exits(0);
    assert_eq!(places(&run.stdout), ["new.py:1", "src/a.py:12", "src/a.py:20"]);
    assert_eq!(
        (&run.lines()[0]["dropped"], &run.lines()[0]["left_out"]),
        (&json!(8), &json!([".env"]))
    );
    assert_has(&server.requests()[0].to_string(), r"  12 + twelve\n");

    let run = scratch.run_on(&server, &["review"]).exits(0);
    assert_has(&run.stdout, "src/a.py:12: medium: Wrong.\n");
    assert_has(&run.stderr, "Dropped 8 findings");
    assert_eq!(scratch.run(&["conversations", "list", "--json"]).stdout.trim(), "[]");
}

#[test]
fn it_reviews_a_branch_a_commit_or_what_is_staged() {
    let scratch = Scratch::new().with("root", "ROOT\n").committed();
    scratch.git(&["switch", "-qc", "work"]);
    scratch.write("a", "COMMITTED\n");
    scratch.git(&["add", "a"]);
    scratch.git(&["commit", "-qm", "a"]);
    scratch.write("b", "STAGED\n");
    scratch.git(&["add", "b"]);
    scratch.write("c", "UNTRACKED\n");
    for (arguments, shown) in [
        (&[][..], "STAGED UNTRACKED"),
        (&["--base", "main"], "COMMITTED STAGED UNTRACKED"),
        (&["HEAD"], "COMMITTED"),
        (&["--commit", "main"], "ROOT"),
        (&["--staged"], "STAGED"),
    ] {
        let server = Server::start(vec![Turn::text(findings(&[]))]);
        scratch.run_on(&server, &[&["review"], arguments].concat()).exits(0);
        let request = server.requests()[0]["messages"].to_string();
        let words = ["ROOT", "COMMITTED", "STAGED", "UNTRACKED"].into_iter();
        assert_eq!(Vec::from_iter(words.filter(|it| request.contains(it))).join(" "), shown);
    }
    let server = Server::start(vec![]);
    assert_has(
        &scratch.run_on(&server, &["review", "--base", "nope"]).exits(1).stderr,
        "names no commit",
    );
    scratch.run_on(&server, &["review", "HEAD", "--base", "main"]).exits(2);
    assert_has(
        &Scratch::new().run_on(&server, &["review"]).exits(1).stderr,
        "not a git repository",
    );
    let clean = Scratch::new().committed().run_on(&server, &["review", "--json"]).exits(0);
    assert_has(&clean.stderr, "nothing to review");
    assert_eq!((places(&clean.stdout), server.requests().len()), (vec![], 0));
}

#[test]
fn the_reviewer_reads_but_changes_nothing_and_its_cost_is_counted() {
    let scratch = changed().with("AGENTS.md", "Never spell out numbers.\n");
    scratch.configure("approval = 'yolo'");
    let turns = [read("gone"), write("src/a.py", ""), run("touch ran"), Turn::text(findings(&[]))];
    let server = Server::start(turns.map(|turn| turn.with_usage(1000, 10)).into());
    scratch.run_on(&server, &["review", "--focus", "the spelling"]).exits(0);
    assert_eq!(scratch.git(&["status", "--porcelain"]), " M src/a.py\n?? AGENTS.md\n");
    assert_has(&scratch.read("src/a.py"), "twelve");
    assert_has(&server.requests()[0]["messages"][0].to_string(), "Never spell out numbers.");
    assert_has(&server.requests()[0].to_string(), "the spelling");
    assert_has(&scratch.run(&["usage", "--json"]).stdout, "4000");

    scratch.configure("usage.week.tokens = 1");
    scratch.run_on(&server, &["review"]).exits(1);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn no_secret_reaches_the_reviewer_and_lines_keep_their_numbers() {
    let body = |letter: &str| format!("MIIE{}\n", format!("{letter}9x").repeat(20)).repeat(9);
    let key = |middle| {
        let [begin, end] = ["BEGIN", "END"].map(|it| format!("-----{it} RSA PRIVATE KEY-----\n"));
        [begin, body("A"), body(middle), body("C"), end].concat()
    };
    let scratch =
        Scratch::new().with("fixture.txt", key("B")).with("old.env", "MOVED=1\n").committed();
    scratch.write("fixture.txt", key("D") + "after the key\n");
    scratch.write(".env", "PASSWORD=correct-horse-91\n");
    scratch.write("app.py", "login('correct-horse-91')\n");
    std::fs::rename(scratch.path("old.env"), scratch.path("notes.txt")).unwrap();
    let server = Server::start(vec![read(".env"), read("app.py"), Turn::text(findings(&[]))]);
    let run = scratch.run_on(&server, &["review"]).exits(0);
    assert_has(&run.stderr, "Not reviewed: .env (sensitive), notes.txt (sensitive).");
    let sent = server.requests()[2].to_string();
    ["correct-horse", "MIIE", "MOVED"].into_iter().for_each(|secret| assert_lacks(&sent, secret));
    assert_has(&sent, "  30 + after the key");
}

#[test]
fn a_malformed_answer_is_asked_for_again_and_then_fails_with_what_was_said() {
    let scratch = changed();
    let prose = || Turn::text("Line twelve looks odd.");
    let server =
        Server::start(vec![prose(), Turn::text(findings(&[("src/a.py", 12)])), prose(), prose()]);
    assert_eq!(
        places(&scratch.run_on(&server, &["review", "--json"]).exits(0).stdout),
        ["src/a.py:12"]
    );
    let failed = scratch.run_on(&server, &["review", "--json"]).exits(1);
    assert_has(&failed.stderr, "cannot be read");
    assert_has(&failed.stderr, "Line twelve looks odd.");
    assert_eq!(failed.stdout, "");
}

#[test]
fn a_large_diff_is_reviewed_in_parts_and_a_huge_one_is_refused() {
    let scratch =
        Scratch::new().committed().with("lock", numbered_lines(20_000)).with("image", "\0");
    scratch.write("a", numbered_lines(8000));
    scratch.write("b", "last\n");
    let echo = Turn::from_fn(|request| {
        let has = |text: &str| request["messages"].to_string().contains(text);
        let found =
            [("a", 1, "   1 + line 1"), ("a", 8000, "8000 + line 8000"), ("b", 1, "+ last")];
        let found = found.into_iter().filter(|it| has(it.2)).map(|it| (it.0, it.1));
        Turn::text(findings(&Vec::from_iter(found)))
    });
    let server = Server::start(vec![echo; 10]);
    let run = scratch.run_on(&server, &["review", "--json"]).exits(0);
    assert_eq!(places(&run.stdout), ["a:1", "a:8000", "b:1"]);
    assert_has(&run.stderr, " parts.");
    assert_has(&run.stderr, "Not reviewed: image (binary), lock (its diff is");

    let requests = server.requests().len();
    (0..8).for_each(|number| scratch.write(&format!("c{number}"), numbered_lines(8000)));
    assert_has(
        &scratch.run_on(&server, &["review"]).exits(1).stderr,
        "Review one commit at a time",
    );
    assert_eq!(server.requests().len(), requests);
}

#[test]
fn another_agent_reviews_and_may_neither_write_nor_read_a_secret() {
    let scratch =
        changed().with(".env", "PASSWORD=correct-horse-91\n").with("b.py", "'correct-horse-91'\n");
    let reads = |name| json!({ "file_path": scratch.path(name) });
    let stub = claude()
        .asks("Read", reads("src/a.py"), "touch ../read")
        .asks("Read", reads("b.py"), "touch ../leaked")
        .runs("touch ran")
        .ends(&findings(&[("src/a.py", 12)]));
    scratch.configure(format!("approval = 'yolo'\n{}", stub.install(&scratch, "claude-code")));
    let run = scratch.run(&["review", "--with", "claude-code", "--json"]).exits(0);
    assert_eq!(places(&run.stdout), ["src/a.py:12"]);
    assert_eq!(["../read", "../leaked", "ran"].map(|it| scratch.has(it)), [true, false, false]);
    assert_has(&log(&scratch, "claude-code"), "12 + twelve");
    assert_lacks(&log(&scratch, "claude-code"), "correct-horse");
}
