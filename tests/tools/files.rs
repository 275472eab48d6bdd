//! The file and search tools.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use belay::protocol::{Answer, Op, Proposal};
use serde_json::json;

use crate::support::call::{edit, read, write};
use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks, numbered_lines};

/// The output of each call.
fn outputs(scratch: &Scratch, calls: Vec<Turn>) -> Vec<String> {
    let mut driver = Driver::yolo(scratch, calls.into_iter().chain([Turn::text("ok")]).collect());
    driver.prompt("go").finish();
    driver.results().iter().map(|result| result.output.clone()).collect()
}

fn mode(scratch: &Scratch, path: &str) -> u32 {
    scratch.path(path).metadata().unwrap().permissions().mode() & 0o7777
}

#[test]
fn modes_and_links_survive_an_edit_and_its_rewind() {
    let scratch = Scratch::new().with("run.sh", "echo a\n").with("real", "b\n").with("by-hand", "");
    fs::set_permissions(scratch.path("run.sh"), Permissions::from_mode(0o755)).unwrap();
    symlink("real", scratch.path("link")).unwrap();
    outputs(
        &scratch,
        vec![edit("run.sh", " a", " A"), edit("link", "b", "B"), write("deep/new", "c")],
    );
    assert_eq!([scratch.read("run.sh"), scratch.read("real")], ["echo A\n", "B\n"]);
    assert_eq!((mode(&scratch, "run.sh"), scratch.path("link").is_symlink()), (0o755, true));
    assert_eq!(mode(&scratch, "deep/new"), mode(&scratch, "by-hand"));

    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!([scratch.read("run.sh"), scratch.read("real")], ["echo a\n", "b\n"]);
    assert_eq!((mode(&scratch, "run.sh"), scratch.path("link").is_symlink()), (0o755, true));
    assert!(!scratch.has("deep"));
}

#[test]
fn the_review_holds_the_very_bytes_that_are_written() {
    let scratch = Scratch::new().with("a.go", "\u{feff}func f() {\r\n\ta()\r\n}");
    let mut driver =
        Driver::new(&scratch, vec![edit("a.go", "    a()", "    b()\n    c()"), Turn::text("ok")]);
    let Proposal::Edit(shown) = driver.prompt("go").answer(Answer::ACCEPT).proposal else {
        panic!()
    };
    driver.finish();
    assert_eq!(scratch.read("a.go"), "\u{feff}func f() {\r\n\tb()\r\n\tc()\r\n}");
    assert_eq!(*shown.after.unwrap(), *scratch.read("a.go").as_bytes());
}

#[test]
fn touching_a_file_does_not_make_it_unseen_but_changing_it_does() {
    let scratch = Scratch::new().with("a", "old\n");
    let turns = vec![
        read("a"),
        Turn::text("ok"),
        write("a", "new\n"),
        Turn::text("ok"),
        write("a", "newer\n"),
        Turn::text("ok"),
    ];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("read").finish();
    scratch.write("a", "old\n");
    driver.prompt("write").finish();
    assert_eq!(scratch.read("a"), "new\n");
    scratch.write("a", "mine\n");
    driver.prompt("write again").finish();
    assert_eq!(scratch.read("a"), "mine\n");
}

#[test]
fn what_the_user_changes_while_a_review_is_open_stays() {
    let both = numbered_lines(9).replace("line 1", "agent").replace("line 9", "user");
    let clash = numbered_lines(9).replace("line 1", "user");
    for (line, expected) in [("line 9", both), ("line 1", clash)] {
        let scratch = Scratch::new().with("a", numbered_lines(9));
        let mut driver =
            Driver::new(&scratch, vec![edit("a", "line 1", "agent"), Turn::text("ok")]);
        let review = driver.prompt("go").review();
        scratch.write("a", numbered_lines(9).replace(line, "user"));
        driver.send(Op::Answer(review.id, Answer::ACCEPT));
        driver.finish();
        assert_eq!(scratch.read("a"), expected);
        assert_has(&driver.results()[0].output, "meanwhile");
    }
}

#[test]
fn a_file_read_only_in_part_cannot_be_replaced() {
    let scratch = Scratch::new().with("big", numbered_lines(3000));
    let rest = Turn::call("read_file", json!({ "path": "big", "offset": 2001 }));
    let mut driver = Driver::new(
        &scratch,
        vec![read("big"), write("big", "x"), rest, write("big", "x"), Turn::text("ok")],
    );
    let review = driver.prompt("go").answer(Answer::REJECT);
    driver.finish();
    assert_has(driver.results()[0].truncated.as_ref().unwrap(), "offset 2001");
    assert_has(&driver.results()[1].output, "edit_file");
    assert_eq!(review.cautions, ["The file shrinks from 3000 to 1 lines"]);
}

#[test]
fn a_write_that_the_output_limit_cut_is_never_run() {
    let scratch = Scratch::new();
    let mut driver = Driver::yolo(
        &scratch,
        vec![write("a", &numbered_lines(50)).cut_by_length(), Turn::text("ok")],
    );
    driver.prompt("go").finish();
    assert!(!scratch.has("a"));
    assert_has(&driver.last_request(), "cut off by the output limit");
}

#[test]
fn odd_files_are_refused_with_the_cause() {
    let scratch = Scratch::new().with("binary", b"\x7fELF\0\0").with("src/a.rs", "");
    fs::File::create(scratch.path("huge")).unwrap().set_len(5 << 30).unwrap();
    assert!(scratch.command("mkfifo").arg("pipe").status().unwrap().success());
    let calls = ["binary", "huge", "pipe", "src", "/home/user/a.rs"]
        .map(read)
        .into_iter()
        .chain([edit("binary", "ELF", "x")]);
    let causes = [
        "binary file",
        "5 GB, over the limit",
        "not a regular file",
        "src/a.rs",
        "Did you mean \"src/a.rs\"",
        "binary file",
    ];
    for (output, cause) in outputs(&scratch, calls.collect()).iter().zip(causes) {
        assert_has(output, cause);
    }
}

#[test]
fn no_limit_of_a_tool_splits_a_character() {
    let line = "漢🦀é".repeat(40_000);
    let scratch =
        (0..4).fold(Scratch::new(), |s, n| s.with(&format!("f{n}"), "x".repeat(n) + &line));
    let calls = (0..4).flat_map(|n| {
        let path = format!("f{n}");
        [
            read(&path),
            edit(&path, "missing", "x"),
            Turn::call("grep_search", json!({ "pattern": "🦀", "path": path })),
        ]
    });
    for output in outputs(&scratch, calls.collect()) {
        assert_has(&output, "漢🦀é");
        assert!(output.len() < line.len() / 2 && !output.contains('\u{fffd}'));
    }
}

#[test]
fn searches_honour_ignore_files_and_see_dotfiles() {
    let scratch = Scratch::new()
        .with(".gitignore", "target\n")
        .with("target/out.rs", "needle")
        .with(".github/ci.yml", "needle")
        .with("src/a.rs", "hay\r\nthe needle\r\n")
        .with("src/deep/b.rs", "hay");
    let calls = vec![
        Turn::call("grep_search", json!({ "pattern": "needle$" })),
        Turn::call("grep_search", json!({ "pattern": "(?i)NEEDLE", "glob": "*.rs" })),
        Turn::call("glob_search", json!({ "pattern": "*.rs" })),
        Turn::call("glob_search", json!({ "pattern": "src/*.rs" })),
        Turn::call("list_files", json!({ "path": "src", "recursive": true })),
        Turn::call("grep_search", json!({ "pattern": "f(" })),
    ];
    let outputs = outputs(&scratch, calls);
    assert_eq!(outputs[0], ".github/ci.yml:1:needle\nsrc/a.rs:2:the needle");
    assert_eq!(
        outputs[1..5],
        [
            "src/a.rs:2:the needle",
            "src/a.rs\nsrc/deep/b.rs",
            "src/a.rs",
            "src/a.rs\nsrc/deep/\nsrc/deep/b.rs"
        ]
    );
    assert_has(&outputs[5], "backslash");
    assert_lacks(&outputs.concat(), "target");
}

#[test]
fn moving_never_overwrites_and_deleting_a_link_keeps_its_target() {
    let scratch = Scratch::new().with("a", "1").with("b", "2").with("dir/c", "3");
    symlink("b", scratch.path("link")).unwrap();
    let shift = |from, to| Turn::call("move_file", json!({ "from": from, "to": to }));
    let delete = |path| Turn::call("delete_file", json!({ "path": path }));
    let outputs = outputs(
        &scratch,
        vec![shift("a", "b"), delete("dir"), delete("link"), shift("dir", "new/dir"), delete("a")],
    );
    assert_has(&outputs[0], "b exists");
    assert_has(&outputs[1], "not empty");
    assert_eq!([scratch.read("b"), scratch.read("new/dir/c")], ["2", "3"]);
    assert!(!scratch.has("link") && !scratch.has("a"));

    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!([scratch.read("a"), scratch.read("link"), scratch.read("dir/c")], ["1", "2", "3"]);
    assert!(!scratch.has("new"));
}

#[test]
fn a_mentioned_file_is_sent_and_counts_as_read_unless_it_is_sensitive() {
    let scratch =
        Scratch::new().with("src/a.rs", "SHOWN\n").with("b", "UNASKED").with(".env", "SECRET");
    let mut driver = Driver::yolo(&scratch, vec![write("src/a.rs", "new\n"), Turn::text("ok")]);
    driver.prompt("Fix @src/a.rs, b and @.env. Ask @nobody.").finish();
    assert_has(&driver.last_request(), r"1\tSHOWN");
    assert_lacks(&driver.last_request(), "SECRET");
    assert_lacks(&driver.last_request(), "UNASKED");
    assert_has(&driver.remarks(), ".env was not sent");
    assert_eq!(scratch.read("src/a.rs"), "new\n");
}

#[test]
fn nothing_above_the_project_steers_a_search() {
    let scratch = Scratch::new().with("../.gitignore", "*").with(".gitignore", "/src/out");
    let scratch = scratch.with("a.py", "").with("src/b.py", "").with("src/out", "");
    let above = scratch.project.file_name().unwrap().display();
    let calls = vec![
        Turn::call("glob_search", json!({ "pattern": format!("**/{above}/**") })),
        Turn::call("glob_search", json!({ "pattern": "src/*", "path": "src" })),
    ];
    assert_eq!(
        outputs(&scratch, calls),
        ["No file matches. Ignored files are not searched.", "src/b.py"]
    );
}

#[test]
fn credentials_stay_closed_when_the_home_folder_is_worked_in() {
    let scratch = Scratch::new();
    let (home, login) = (scratch.home.to_str().unwrap(), scratch.home.join(".config/gh/hosts.yml"));
    scratch.write(login.to_str().unwrap(), "MARKER-SECRET");
    scratch.write(scratch.home.join("dotfiles/kube/config").to_str().unwrap(), "MARKER-SECRET");
    symlink("dotfiles/kube", scratch.home.join(".kube")).unwrap();
    scratch.write(scratch.home.join("notes").to_str().unwrap(), "MARKER-PLAIN");
    let server = crate::support::Server::start(vec![
        read(login.to_str().unwrap()),
        Turn::call("grep_search", json!({ "pattern": "MARKER", "path": home })),
        Turn::text("ok"),
    ]);
    let said =
        scratch.run_on(&server, &["agent", "--json", "--add-dir", home, "go"]).exits(0).stdout;
    assert_has(&said, "MARKER-PLAIN");
    assert_lacks(&said, "MARKER-SECRET");
}

#[test]
fn a_folder_among_credentials_opens_nothing_beside_it() {
    let scratch = Scratch::new();
    let (added, secret) =
        (scratch.home.join(".claude/commands"), scratch.home.join(".claude/login"));
    fs::create_dir_all(&added).unwrap();
    let project =
        belay::project::Project::discover(&scratch.project, std::slice::from_ref(&added), &[]);
    let project = project.unwrap().with_home(Some(&scratch.home));
    assert!(project.names_sensitive(&secret) && !project.names_sensitive(&added.join("go.md")));
}

#[test]
fn an_edit_and_its_rewind_keep_extended_attributes() {
    let scratch =
        Scratch::within(env!("CARGO_TARGET_TMPDIR").as_ref()).with("a", "old\n").committed();
    xattr::set(scratch.path("a"), "user.origin", b"mail").unwrap();
    let origin = || xattr::get(scratch.path("a"), "user.origin").unwrap().unwrap();
    let server = crate::support::Server::start(vec![edit("a", "old", "new"), Turn::text("ok")]);
    scratch.run_on(&server, &["agent", "go", "--yes"]).exits(0);
    assert_eq!((scratch.read("a"), origin()), ("new\n".into(), b"mail".into()));
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!((scratch.read("a"), origin()), ("old\n".into(), b"mail".into()));
}
