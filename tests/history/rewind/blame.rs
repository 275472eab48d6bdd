//! `belay blame`: which prompt wrote each line.

use serde_json::json;

use super::*;
use crate::support::assert_has;
use crate::support::call::{edit, write};

#[track_caller]
fn blame(scratch: &Scratch, name: &str) -> Vec<Value> {
    scratch.run(&["blame", name, "--json"]).exits(0).lines()[0].as_array().unwrap().clone()
}

#[track_caller]
fn prompts(scratch: &Scratch, name: &str) -> Value {
    blame(scratch, name).iter().map(|line| line["prompt"].clone()).collect()
}

#[test]
fn each_line_has_its_prompt_model_and_step_through_renames_and_the_users_edits() {
    let scratch = Scratch::new().with("a.txt", "one\ntwo\nthree\n").committed();
    turn(&scratch, "Shout", vec![edit("a.txt", "one", "ONE"), edit("a.txt", "three", "THREE")]);
    user(&scratch, "sed -i '1i mine' a.txt");
    command_turn(&scratch, "git mv a.txt b.txt && echo four >> b.txt");
    user(&scratch, "mkdir src; mv b.txt src/c.txt; sed -i s/THREE/3/ src/c.txt");

    let (lines, shout) = (blame(&scratch, "src/c.txt"), checkpoint(&scratch, Some("Shout")));
    assert_eq!(
        prompts(&scratch, "src/c.txt"),
        json!([null, "Shout", null, null, "git mv a.txt b.txt && echo four >> b.txt"])
    );
    let fields = |line: &Value| {
        json!([line["line"], line["text"], line["checkpoint"], line["model"], line["title"]])
    };
    assert_eq!(fields(&lines[0]), json!([1, "mine", null, null, null]));
    assert_eq!(fields(&lines[1]), json!([2, "ONE", format!("{shout}.1"), "m", "Edit a.txt"]));
    let table = Run::of(scratch.belay(&["blame", "c.txt"]).current_dir(scratch.path("src")))
        .exits(0)
        .stdout;
    let second = table.lines().nth(1).unwrap();
    assert!(second.starts_with(&format!("{shout}.1 ")) && second.ends_with("2 │ ONE"), "{table}");
    assert_has(second, "Shout");
}

#[test]
fn a_rewind_a_stash_and_a_pull_write_no_line() {
    let scratch = Scratch::new().with("a.txt", "one\ntwo\n").committed();
    user(
        &scratch,
        "git switch -qc theirs; echo theirs > t.txt; git add t.txt; git commit -qm t; git switch -q -",
    );
    turn(&scratch, "First", vec![edit("a.txt", "one", "1")]);
    turn(&scratch, "Second", vec![edit("a.txt", "1", "uno")]);
    rewind(&scratch).exits(0);
    assert_eq!(prompts(&scratch, "a.txt"), json!(["First", null]));
    turn(
        &scratch,
        "Pull",
        vec![run("git stash -q"), run("git merge -q theirs"), run("git stash pop -q")],
    );
    assert_eq!(prompts(&scratch, "a.txt"), json!(["First", null]));
    assert_eq!(prompts(&scratch, "t.txt"), json!([null]));
}

#[test]
fn a_file_as_users_save_it_keeps_its_authors() {
    let scratch = Scratch::new();
    turn(&scratch, "Write", vec![write("a.txt", "café\ntwo\n")]);
    let utf16: Vec<u8> =
        "\u{feff}café\r\ntwo\r\nmine".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in ["\u{feff}café\r\ntwo\r\nmine".into(), "café\ntwo\nmine".into(), utf16] {
        scratch.write("a.txt", saved);
        assert_eq!(prompts(&scratch, "a.txt"), json!(["Write", "Write", null]));
        assert_eq!(blame(&scratch, "a.txt")[0]["text"], "café");
    }
}

#[test]
fn what_cannot_be_blamed_is_refused_with_its_cause() {
    let scratch = messy().with("empty", "").with("../outside", "x\n");
    assert_eq!(prompts(&scratch, "app.py"), json!([null, null, null, null]));
    assert_eq!(prompts(&scratch, "empty"), json!([]));
    for (name, cause) in [
        ("missing.py", "does not exist"),
        ("dev.sqlite", "binary"),
        ("notes", "folder"),
        (".env", "sensitive"),
        ("../outside", "outside"),
    ] {
        let run = scratch.run(&["blame", name]).exits(1);
        assert_has(&run.stderr, cause);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn a_line_that_a_forced_rewind_has_put_back_has_no_author() {
    let scratch = Scratch::new().with("a.txt", "x=1\n\n\ny=1\n");
    turn(&scratch, "First", vec![run("sed -i s/x=1/x=2/ a.txt")]);
    turn(&scratch, "Second", vec![run("sed -i 's/=./=3/' a.txt")]);
    scratch.run(&["rewind", "--only", "1", "--also", "a.txt", "--yes"]).exits(0);
    assert_eq!(scratch.read("a.txt"), "x=1\n\n\ny=3\n");
    assert_eq!(prompts(&scratch, "a.txt"), json!([null, null, null, "Second"]));
}

#[test]
fn lines_that_the_user_moves_or_stashes_for_a_while_keep_their_authors() {
    let scratch = Scratch::new().with("a.txt", "1\n2\n3\n4\n").committed();
    turn(&scratch, "First", vec![run("sed -i '1i one' a.txt")]);
    user(&scratch, "git stash -q");
    turn(&scratch, "Second", vec![run("echo two >> a.txt")]);
    user(&scratch, "git commit -qam mine; git stash pop -q");
    assert_eq!(prompts(&scratch, "a.txt"), json!(["First", null, null, null, null, "Second"]));
    turn(&scratch, "Third", vec![run("echo three >> a.txt")]);
    scratch.write("a.txt", "one\ntwo\nthree\n1\n2\n3\n4\nmine\n");
    assert_eq!(
        prompts(&scratch, "a.txt"),
        json!(["First", "Second", "Third", null, null, null, null, null])
    );
}
