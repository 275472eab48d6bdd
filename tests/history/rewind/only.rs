//! `belay rewind --only`: taking back one turn or step, and keeping all that came later.

use super::*;
use crate::support::call::{edit, write};
use crate::support::{assert_has, assert_lacks, numbered_lines};

fn only(scratch: &Scratch, id: &str) -> Run {
    scratch.run(&["rewind", "--only", id, "--yes"])
}

fn three_turns() -> Scratch {
    let scratch = Scratch::new().with("a.txt", numbered_lines(4));
    turn(&scratch, "First", vec![edit("a.txt", "line 1", "one"), write("b.txt", "b\n")]);
    turn(&scratch, "Second", vec![edit("a.txt", "line 2", "two")]);
    turn(&scratch, "Third", vec![edit("a.txt", "line 3", "three")]);
    scratch
}

#[test]
fn one_turn_goes_the_later_ones_stay_the_model_is_told_and_redo_undoes_it() {
    let scratch = three_turns();
    user(&scratch, "echo mine >> a.txt");
    let (before, first) = (files(&scratch), checkpoint(&scratch, Some("First")));
    let dry = scratch.run(&["rewind", "--only", &first, "--dry-run"]).exits(0).stdout;
    ["Take back only the turn “First”", "-one", "+line 1"]
        .iter()
        .for_each(|it| assert_has(&dry, it));
    assert_eq!(files(&scratch), before);

    only(&scratch, &first).exits(0);
    assert_eq!(scratch.read("a.txt"), "line 1\ntwo\nthree\nline 4\nmine\n");
    assert!(!scratch.has("b.txt"));
    assert_has(&only(&scratch, &first).exits(1).stderr, "taken back already");
    redo(&scratch).exits(0);
    assert_eq!(files(&scratch), before);

    only(&scratch, &step(&scratch, "Write b.txt")).exits(0);
    assert_eq!((scratch.read("a.txt").starts_with("one\n"), scratch.has("b.txt")), (true, false));
    let request = turn(&scratch, "Go on", vec![]);
    ["Third", "took back step", "b.txt"].iter().for_each(|it| assert_has(&request, it));
    assert_lacks(&request, "took back the turn");
    scratch.run(&["rewind", "--only", &first, "--again", "--yes"]).exits(0);
    assert_eq!(files(&scratch), before);
}

#[test]
fn a_later_change_that_depends_on_it_is_an_overlap() {
    let scratch = three_turns();
    turn(&scratch, "Fourth", vec![edit("a.txt", "two", "TWO"), run("mv b.txt c.txt")]);
    let (before, second) = (files(&scratch), checkpoint(&scratch, Some("Second")));
    assert_has(&only(&scratch, &second).exits(1).stdout, "a.txt  (a later edit overlaps)");
    assert_has(
        &only(&scratch, &step(&scratch, "Write b.txt")).exits(1).stdout,
        "c.txt  (a later edit overlaps)",
    );
    assert_eq!(files(&scratch), before);

    scratch.run(&["rewind", "--only", &second, "--also", "a.txt", "--yes"]).exits(0);
    assert_eq!(scratch.read("a.txt"), "one\nline 2\nthree\nline 4\n");
}

#[test]
fn a_change_is_taken_back_under_the_files_new_name_and_a_rewind_still_finds_it() {
    let scratch = three_turns();
    command_turn(&scratch, "mv a.txt moved.txt");
    let (second, third) =
        (checkpoint(&scratch, Some("Second")), checkpoint(&scratch, Some("Third")));
    only(&scratch, &second).exits(0);
    assert_eq!(
        (scratch.read("moved.txt").as_str(), scratch.has("a.txt")),
        ("one\nline 2\nthree\nline 4\n", false)
    );
    scratch.run(&["rewind", "--to", &third, "--yes"]).exits(0);
    assert_eq!(
        (scratch.read("a.txt").as_str(), scratch.has("moved.txt")),
        ("one\ntwo\nline 3\nline 4\n", false)
    );
}

#[test]
fn a_turn_is_brought_over_from_an_abandoned_branch() {
    let scratch = three_turns();
    let third = checkpoint(&scratch, Some("Third"));
    rewind_to(&scratch, "Second").exits(0);
    turn(&scratch, "Instead", vec![edit("a.txt", "line 4", "four")]);
    assert_has(&only(&scratch, &third).exits(0).stdout, "Bring back the turn “Third”");
    assert_eq!(scratch.read("a.txt"), "one\nline 2\nthree\nfour\n");
    let request = turn(&scratch, "Go on", vec![]);
    ["Instead", "put back the turn"].iter().for_each(|it| assert_has(&request, it));
    assert_lacks(&request, "Second");
}

#[test]
fn the_users_own_edits_can_be_taken_back_but_not_what_git_ignores() {
    let scratch = messy();
    command_turn(&scratch, "echo five >> app.py; echo log >> notes/plan.md");
    user(
        &scratch,
        "sed -i s/one/mine/ app.py; echo x > new.txt; echo more >> notes/plan.md; echo A=1 >> .env",
    );
    command_turn(&scratch, "echo six >> app.py");
    let before = files(&scratch);
    only(&scratch, &step(&scratch, "Your own edits")).exits(0);
    assert_eq!(
        (scratch.read("app.py").as_str(), scratch.has("new.txt")),
        ("one\ntwo\nthree\nfour\nfive\nsix\n", false)
    );
    assert_eq!(scratch.read("notes/plan.md"), "my plan\nlog\nmore\n");
    assert_has(&scratch.read(".env"), "A=1");
    redo(&scratch).exits(0);
    assert_eq!(files(&scratch), before);
}

#[test]
fn a_committed_step_leaves_later_commits_and_is_reversed_in_the_files() {
    let scratch = messy();
    command_turn(&scratch, "sed -i s/one/1/ app.py; git commit -qam one");
    command_turn(&scratch, "sed -i s/four/4/ app.py; git commit -qam four");
    let head = scratch.git(&["rev-parse", "HEAD"]);
    only(&scratch, &checkpoint(&scratch, Some("sed -i s/one/1/ app.py; git commit -qam one")));
    assert_eq!(
        (scratch.read("app.py").as_str(), scratch.git(&["rev-parse", "HEAD"])),
        ("one\ntwo\nthree\n4\n", head)
    );
    assert_eq!(scratch.git(&["status", "--porcelain"]), " M app.py\n");
}

#[test]
fn what_cannot_be_taken_back_is_refused_with_its_cause() {
    let scratch = three_turns();
    turn(&scratch, "Only talk", vec![]);
    let (before, first) = (files(&scratch), checkpoint(&scratch, Some("First")));
    for (id, cause) in [
        ("999", "there is no checkpoint 999"),
        (&format!("{first}.9"), "there is no checkpoint"),
        ("1.2.3", "a checkpoint looks like"),
        (&checkpoint(&scratch, Some("Only talk")), "changed no file"),
    ] {
        assert_has(&only(&scratch, id).exits(1).stderr, cause);
    }
    scratch.run(&["rewind", "--only", &first, "--chat-only"]).exits(2);
    assert_eq!(files(&scratch), before);
}

#[test]
fn after_a_rename_is_taken_back_later_edits_are_found_under_the_old_name() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(6)).committed();
    turn(&scratch, "Rename", vec![run("mv a.txt z.txt")]);
    turn(&scratch, "Edit", vec![edit("z.txt", "line 3", "three")]);
    only(&scratch, &checkpoint(&scratch, Some("Rename"))).exits(0);
    assert_has(&scratch.read("a.txt"), "three");
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!((scratch.read("a.txt"), scratch.has("z.txt")), (numbered_lines(6), false));
}

#[test]
fn going_to_a_checkpoint_brings_a_step_back_under_the_files_new_name() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(6)).committed();
    turn(&scratch, "Edit", vec![edit("a.txt", "line 3", "three")]);
    turn(&scratch, "Rename", vec![run("mv a.txt z.txt")]);
    let [edit, rename] = ["Edit", "Rename"].map(|it| checkpoint(&scratch, Some(it)));
    only(&scratch, &edit).exits(0);
    scratch.run(&["rewind", "--to", &format!("{rename}+"), "--yes"]).exits(0);
    assert_has(&scratch.read("z.txt"), "three");
    assert!(!scratch.has("a.txt"));

    only(&scratch, &edit).exits(0);
    scratch.run(&["rewind", "--to", &format!("{edit}+"), "--yes"]).exits(0);
    assert_has(&scratch.read("a.txt"), "three");
    assert!(!scratch.has("z.txt"));
}

#[test]
fn a_rename_by_the_user_that_no_scan_has_seen_is_followed() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(6)).committed();
    command_turn(&scratch, "sed -i 's/line 3/three/' a.txt");
    user(&scratch, "mv a.txt z.txt");
    only(&scratch, "1").exits(0);
    assert_eq!(scratch.read("z.txt"), numbered_lines(6));
}
