//! That one read, search or edit is enough, whatever the file is called and wherever it lies.

use std::os::unix::fs::symlink;

use belay::protocol::Event;
use serde_json::json;

use super::Caller;
use crate::support::call::read;
use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks, numbered_lines};

#[test]
fn a_search_takes_context_case_literal_and_files_only() {
    let scratch = Scratch::new().with("a", numbered_lines(20)).with("b", "f(a.b)\r\nF(axb)\r\n");
    let mut agent = Caller::new(&scratch);
    for (arguments, expected) in [
        (
            json!({ "pattern": "e (1|3|20)$", "context": 1 }),
            "a:1:line 1\n2-line 2\na:3:line 3\n4-line 4\na-19-line 19\na:20:line 20",
        ),
        (json!({ "pattern": "f.a", "ignore_case": true }), "b:1:f(a.b)\nb:2:F(axb)"),
        (json!({ "pattern": "(a.b)", "literal": true }), "b:1:f(a.b)"),
        (json!({ "pattern": ".", "files_only": true }), "a\nb"),
        (json!({ "pattern": ".", "files_only": true, "glob": "!a" }), "b"),
        (
            json!({ "pattern": r"axb\|zz" }),
            "b:2:F(axb)\n[Nothing has a plain bar there, so \\| was read as either]",
        ),
        (
            json!({ "pattern": "f(" }),
            "b:1:f(a.b)\n[Not a regular expression, so searched as plain text]",
        ),
    ] {
        assert_eq!(agent.call("grep_search", arguments), expected);
    }
    assert_has(&agent.error("grep_search", json!({ "pattern": "f(?=x)" })), "look-around");
}

#[test]
fn a_common_word_gives_a_short_answer_that_says_where_the_rest_is() {
    let scratch = Scratch::new()
        .with("a.py", "self.a = 1\n".repeat(900))
        .with("z.py", "self.z\n".repeat(2000));
    let found = Caller::new(&scratch).call("grep_search", json!({ "pattern": "self" }));
    assert!(found.len() < 7000, "{}", found.len());
    assert_has(
        &found,
        "There are 2900 lines: narrow the pattern, path or glob. They are in z.py (2000), a.py (900)",
    );
}

#[test]
fn the_match_on_a_minified_line_is_shown() {
    let scratch = Scratch::new()
        .with("a.js", ["é;".repeat(9000), "needle(1)".into(), "é;".repeat(9000)].concat());
    let found = Caller::new(&scratch).call("grep_search", json!({ "pattern": "needle" }));
    assert!(
        found.starts_with("a.js:1:…") && found.contains("é;needle(1)é;") && found.len() < 400,
        "{found}"
    );
}

#[test]
fn the_log_of_a_long_output_can_be_searched() {
    let scratch = Scratch::new();
    let mut agent = Caller::new(&scratch);
    let why = agent.cut("run_command", json!({ "command": "seq 30000" }));
    let log = why
        .split_whitespace()
        .find(|word| word.starts_with('/'))
        .unwrap()
        .trim_end_matches(['.', ',']);
    assert_has(
        &agent.call("grep_search", json!({ "pattern": "^15000", "path": log })),
        ":15000:15000",
    );
}

#[test]
fn an_edit_shows_the_lines_around_it_but_not_all_that_it_added() {
    let source = "import a\n\n\n\n@skip\ndef test_b():\n    pass\n\n\n\nend = 1\n";
    let scratch = Scratch::new().with("t.py", source);
    let new = "def test_new():\n    a = 1\n    b = 2\n    c = 3\n    d = 4\n\ndef test_b():";
    let shown = Caller::new(&scratch)
        .call("edit_file", json!({ "path": "t.py", "old_text": "def test_b():", "new_text": new }));
    assert_eq!(
        shown,
        "Changed t.py (+6).\n3\t\n4\t\n5\t@skip\n6\tdef test_new():\n…\n11\t\n12\tdef test_b():\n13\t    pass\n14\t"
    );
}

#[test]
fn a_name_that_differs_only_invisibly_is_found_and_a_near_one_is_suggested() {
    let scratch = Scratch::new()
        .with("Shot 9.41\u{202f}PM/cafe\u{301} it’s.txt", "a\n")
        .with("src/Config_loader.py", "")
        .with("x\u{a0}y", "")
        .with("x\u{202f}y", "");
    let mut agent = Caller::new(&scratch);
    let typed = "Shot 9.41 PM/café it's.txt";
    agent.call("edit_file", json!({ "path": typed, "old_text": "a", "new_text": "b" }));
    assert_eq!(agent.call("read_file", json!({ "path": typed })), "1\tb");
    for near in ["src/config_loader.py", "lib/config_loadre.py"] {
        assert_has(
            &agent.error("read_file", json!({ "path": near })),
            "Did you mean \"src/Config_loader.py\"?",
        );
    }
    assert_has(&agent.error("read_file", json!({ "path": "x y" })), "does not exist");
}

#[test]
fn brackets_in_a_glob_match_a_routes_folder_and_still_make_a_class() {
    let scratch = Scratch::new()
        .with("app/[id]/page.tsx", "x")
        .with("app/[[...slug]]/a.tsx", "x")
        .with("v1.md", "");
    let mut agent = Caller::new(&scratch);
    for (pattern, found) in [
        ("app/[id]/*.tsx", "app/[id]/page.tsx"),
        ("**/[[...slug]]/*", "app/[[...slug]]/a.tsx"),
        ("v[0-9].md", "v1.md"),
    ] {
        assert_eq!(agent.call("glob_search", json!({ "pattern": pattern })), found);
    }
    assert_eq!(
        agent.call("grep_search", json!({ "pattern": "x", "glob": "app/[id]/*" })),
        "app/[id]/page.tsx:1:x"
    );
}

#[test]
fn a_mention_takes_lines_and_spaces_and_one_that_fails_is_reported() {
    let scratch = Scratch::new()
        .with("a.py", numbered_lines(9))
        .with("Design Notes.md", "Be brief.\nBe kind.")
        .with("odd:1", "odd");
    for (prompt, sent, remark) in [
        ("See @a.py:2-3.", r"a.py:\n2\tline 2\n3\tline 3", ""),
        ("See (@a.py#L4-L4)", r"a.py:\n4\tline 4", ""),
        ("See @\"Design Notes.md\", now", r"Notes.md:\n1\tBe brief.\n2\tBe kind.", ""),
        ("See @\"Design Notes.md\":2", r"Notes.md:\n2\tBe kind.", ""),
        ("See @Design\\ Notes.md", r"Notes.md:\n1\tBe brief.\n2\tBe kind.", ""),
        ("See @odd:1", r"odd:1:\n1\todd", ""),
        ("See @a.py:50", "See @a.py:50", "a.py was not sent. Error: a.py has only 9 lines\n"),
        (
            "See @src/a.py",
            "See @src/a.py",
            "src/a.py was not sent. Error: src/a.py does not exist. Did you mean \"a.py\"?\n",
        ),
        ("Ask @bob about @pytest.fixture in @types/node", "@types/node", ""),
    ] {
        let mut driver = Driver::yolo(&scratch, vec![Turn::text("ok")]);
        driver.prompt(prompt).finish();
        assert!(
            driver.last_request().ends_with(&format!("{sent}\"}}]")),
            "{prompt}: {}",
            driver.last_request()
        );
        assert_eq!(driver.remarks(), remark);
    }
}

#[test]
fn the_source_of_dependencies_can_be_read_and_searched_but_not_changed() {
    let outside = [
        "../.cargo/registry/src/index-0123456789abcdef/serde-1.0/lib.rs",
        "../env/lib/python3.12/site-packages/x/a.py",
        "../go/pkg/mod/x@v1.2.0/a.go",
    ];
    let ignored = [".venv/lib/python3.12/site-packages/x/a.py", "node_modules/x/dist/a.js"];
    let scratch = Scratch::new()
        .with(".gitignore", "node_modules\ndist\n")
        .with(".venv/.gitignore", "*")
        .committed();
    let mut agent = Caller::new(&scratch);
    for path in outside.into_iter().chain(ignored) {
        scratch.write(path, "needle\n");
        let (folder, name) = path.rsplit_once('/').unwrap();
        let above = folder.rsplit_once('/').unwrap().0;
        assert_eq!(agent.call("read_file", json!({ "path": path })), "1\tneedle");
        assert_has(&agent.call("read_file", json!({ "path": folder })), name);
        assert_has(
            &agent.call("grep_search", json!({ "pattern": "needle", "path": above })),
            ":1:needle",
        );
    }
    assert_has(&agent.call("grep_search", json!({ "pattern": "needle" })), "No match");
    assert_eq!(agent.call("glob_search", json!({ "pattern": ".venv/**/a.py" })), ignored[0]);
    assert_has(
        &agent.call("grep_search", json!({ "pattern": "needle", "glob": "node_modules/**" })),
        ignored[1],
    );
    assert_has(
        &agent.error(
            "edit_file",
            json!({ "path": outside[0], "old_text": "needle", "new_text": "x" }),
        ),
        "outside",
    );

    let packages = "../env/lib/python3.12/site-packages";
    for secret in [
        &format!("{packages}/.env"),
        &format!("{packages}/credentials.json"),
        "../notes.txt",
        "node_modules/credentials.json",
    ] {
        scratch.write(secret, "private words\n");
        agent.error("read_file", json!({ "path": secret }));
    }
    symlink(scratch.path("../notes.txt"), scratch.path(&format!("{packages}/link"))).unwrap();
    agent.error("read_file", json!({ "path": format!("{packages}/link") }));
    for (path, no_ignore) in [(packages, false), ("node_modules", false), (".", true)] {
        let found = agent.call(
            "grep_search",
            json!({ "pattern": "private", "path": path, "no_ignore": no_ignore }),
        );
        assert_lacks(&found, "private words");
    }
}

#[test]
fn reads_in_a_row_keep_their_order_and_a_read_after_a_write_sees_it() {
    let scratch = Scratch::new().with("a", "old");
    let reads = |turn: Turn| {
        (0..9).fold(turn, |turn, _| turn.and_call("read_file", json!({ "path": "a" })))
    };
    let edit = json!({ "path": "a", "old_text": "old", "new_text": "new" });
    let mut driver = Driver::yolo(
        &scratch,
        vec![reads(reads(read("missing")).and_call("edit_file", edit)), Turn::text("ok")],
    );
    driver.prompt("go").finish();
    let outputs = Vec::from_iter(driver.results().into_iter().map(|result| &*result.output));
    assert_eq!((&outputs[1..10], &outputs[11..]), (&["1\told"; 9][..], &["1\tnew"; 9][..]));
    let called = driver.events.iter().filter_map(|event| {
        if let Event::ToolCall { call, .. } = event { Some(&call.id) } else { None }
    });
    assert!(called.eq(driver.results().into_iter().map(|result| &result.id)));
}
